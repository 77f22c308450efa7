"""All that one walk remembers, and the six steps by which its parts recurse into each other."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from rewriters.cuda.source import macros
from rewriters.cuda.source.resolver import Resolver
from rewriters.cuda.source.syntax import Part, Syntax
from rewriters.cuda.source.units import Declared, Function, Unit
from rewriters.cuda.walk.builder import Builder
from rewriters.cuda.walk.slicing import Aim, Chain, Slices
from rewriters.cuda.walk.trace import Closure, Frame, Trace, Value, Variable
from rewriters.ir.graph import Node
from rewriters.ir.polynomial import Poly


class Walk(ABC):
    def __init__(
        self, resolver: Resolver, trace: Trace, chain: Chain, slices: Slices | None, aim: Aim
    ) -> None:
        self.resolver, self.trace, self.build, self.slices = resolver, trace, Builder(trace), slices
        self.chain = chain  # from where the walk starts to the function that is reported on
        self.aim = aim
        self.leads_on = {  # the names by which one function of the chain reaches the next
            spelling
            for caller, callee in pairwise(chain)
            for spelling in macros.spellings(caller.place.unit, callee.named_by)
        }
        self.variables: dict[Variable, Value] = {}
        self.held: dict[Variable, Value] = {}  # a product that was put in an array, and may be read back
        self.ends: dict[Syntax, Value] = {}  # of a counter, until its loop's test takes the same value
        self.globals: dict[Declared, Value] = {}
        self.constants: dict[object, Value] = {}
        self.constant_depth = 0

        self.stack: list[Function] = []
        self.calls_of: Counter[Function] = Counter()
        self.seen: set[object] = set()  # each function with the integers that it was called with
        self.written: dict[int, Value] = {}  # what the last call left in its reference parameters

        self.launches: set[object] = set()
        self.hardware: dict[str, Value] = {}  # `blockIdx.x` and its like, in the current launch
        self.formulas: dict[Node, Poly | None] = {}

        self.expanding: list[str] = []
        self.expansions = 0
        self.macro_constants: dict[tuple[Unit, str], Value] = {}

    def noted(self, node: Syntax, value: Value, frame: Frame) -> Value:
        if frame.observed and self.trace.values.setdefault(node, value) is not value and self.trace.whole:
            self.trace.repeats.setdefault(node, []).append(value)
        return value

    @abstractmethod
    def evaluate(self, node: Syntax | None, frame: Frame) -> Value: ...

    @abstractmethod
    def function_or_macro(self, node: Syntax, path: list[Part], frame: Frame) -> Value | None: ...

    @abstractmethod
    def call(self, node: Syntax, frame: Frame) -> Value: ...

    @abstractmethod
    def statement(self, node: Syntax, frame: Frame) -> bool: ...

    @abstractmethod
    def run(
        self,
        function: Function,
        bindings: dict[str, Any],
        arguments: Sequence[Value],
        this: Value | None,
        device: bool,
    ) -> Value: ...

    @abstractmethod
    def run_closure(self, closure: Closure, arguments: Sequence[Value]) -> Value: ...
