"""A function of any language, as the scanner and the rules see it."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from rewriters.findings import Confidence, Edit, Entry, Location, Plan, Span
from rewriters.ignores import Ignores
from rewriters.ir.graph import Graph, Node

Syntax = Any  # the front end's handle on an expression

NO_LAUNCH = "no launch of this kernel was found"


@dataclass(eq=False)
class Lowering:
    """One way to a function: a launch, with the helpers between."""

    graph: Graph
    launch: Location | None = None
    doubt: str = ""  # why it may stay small this way, or why the way is not understood
    at_best: Confidence = Confidence.MEDIUM  # with that doubt
    detail: Any = None  # what the rules of one language need besides
    results: dict[str, Any] = field(default_factory=dict)  # of rules, since a kernel's helpers share it


class Spelling(NamedTuple):
    span: Span
    text: str  # on one line
    identity: tuple[str, int]  # without layout and casts, and which of the function's equal ones it is


class Routine(Protocol):
    path: str
    name: str
    line: int

    def lowerings(self) -> Sequence[Lowering]: ...

    def gap(self) -> str:
        """Why an overflow in it could go unreported; empty if none could."""

    def entries(self) -> Sequence[Entry]:
        """The operations that it is a part of."""

    def syntax_of(self, node: Node) -> Syntax | None:
        """None for a value that another function computes."""

    def around(self, syntax: Syntax) -> Iterator[Syntax]:
        """The arithmetic that an expression stands in, from the inside out."""

    def spelling(self, syntax: Syntax) -> Spelling: ...

    def ignores(self, path: str) -> Ignores:
        """Of any file that its fix may change."""

    def rule_for(self, *, is_size: bool, in_a_tensor: bool) -> str: ...

    def plan(self, parts: Sequence[Syntax]) -> Plan:
        """Widens an expression, which comes first, and the open ones inside it."""

    def widened_by(self, edits: set[Edit]) -> Collection[Syntax]:
        """What its plans' edits are known to make 64-bit along the way."""

    def guard(self, syntax: Syntax, limit: int) -> tuple[Edit, ...]:
        """Refuses the sizes at which the expression reaches `limit`, if the language has a way to."""
