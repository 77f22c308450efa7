"""What one walk yields: the shared graph, and what the planner needs to know of each expression."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import auto
from typing import Any

from rewriters.cuda.source.resolver import Context
from rewriters.cuda.source.syntax import Syntax
from rewriters.cuda.source.types import Type
from rewriters.cuda.source.units import Declared, Function
from rewriters.findings import Location
from rewriters.ir.graph import Graph, Node, Sink
from rewriters.ir.polynomial import Symbol
from rewriters.ir.tags import Tag
from rewriters.ir.tensors import Layout


class Provenance(Tag):
    """Where a symbol comes from, which decides how its name is read."""

    CONSTANT = auto()
    SIZE = auto()
    INDEX = auto()  # a parameter or a member that is named like an index
    ITEM = auto()  # the index with which a library calls a functor
    LOADED = auto()
    RESULT = auto()  # of code that is not followed
    GRID_X = auto()
    GRID_YZ = auto()


@dataclass(eq=False)
class Thing:
    """An object, with the members that have been read or written so far."""

    label: str
    origin: Provenance | None = None  # of one that is loaded, or that a call gives
    fields: dict[str, Value] = field(default_factory=dict)
    layout: Layout | None = None
    length: Node | None = None  # of a local or shared array, at most; a constant
    listed: list[Value] = field(default_factory=list)  # of an array of pointers: what they point to


@dataclass(frozen=True, eq=False)
class Callee:
    """The overloads of a name, with the template arguments that were written after it."""

    functions: tuple[tuple[Function, dict[str, Any]], ...]
    this: Value | None = None


@dataclass(eq=False)
class Closure:
    syntax: Syntax
    frame: Frame
    calls: int = 0


@dataclass(slots=True, eq=False)
class Value:
    """Never changed, though not frozen, which would slow every expression down."""

    type: Type
    node: Node
    static: bool = False  # known to the compiler
    on_chip: bool = False  # a pointer into shared memory or registers
    thing: Thing | None = None
    callee: Callee | Closure | None = None


@dataclass(eq=False)
class Variable:
    name: str
    type: Type


@dataclass
class Frame:
    function: Function
    context: Context
    scopes: list[dict[str, Variable]]
    this: Value
    on_device: bool
    observed: bool  # its expressions are those of the function that is reported on
    returned: list[Value] = field(default_factory=list)
    closures: list[Closure] = field(default_factory=list)
    passed_over: frozenset[Syntax] = frozenset()
    line: int | None = None  # of the macro call, while its expansion is walked
    macro: Syntax | None = None  # where the reported function uses the macro that is being expanded

    def variable(self, name: str) -> Variable | None:
        for scope in reversed(self.scopes):
            if name in scope:
                return scope[name]
        return None


@dataclass
class Trace:
    target: Function
    graph: Graph = field(default_factory=Graph)
    reached: bool = False
    launch: Location | None = None
    values: dict[Syntax, Value] = field(default_factory=dict)  # of the target's expressions
    declared: dict[Syntax, Type] = field(default_factory=dict)  # by the declarator's name
    callees: dict[Syntax, list[tuple[Function, list[Type]]]] = field(default_factory=dict)  # by call
    returns: Type | None = None
    returns_a_product: bool = False
    leaves_the_chain: bool = False  # a product is given out by its first function, or put in a field
    provenance: dict[Symbol, Provenance] = field(default_factory=dict)
    indexed_as: dict[Symbol, list[str]] = field(
        default_factory=dict
    )  # a grid's extent, and its index's names
    element_counts: set[Symbol] = field(default_factory=set)  # ends of flat indices
    wide_in_a_branch: set[int] = field(
        default_factory=set
    )  # the numbers of values handed on as 64 bits there
    macro_counters: set[Syntax] = field(default_factory=set)  # whose step a launch could make too long
    in_fields: dict[Sink, Declared] = field(default_factory=dict)  # they count if a kernel reads the field
    entered: set[Function] = field(default_factory=set)  # of the chain
    capacity: str = ""  # a run-time limit that a check holds a product of sizes to
    deliberate: str = ""  # what shows that 32 bits were chosen on purpose
    sizes: dict[object, int] = field(
        default_factory=dict
    )  # of the launches that were met, each with its turn
    turn: int = 0  # which of them is entered
    gap: str = ""  # a limit that the walk met, behind which an overflow may lie

    # The rest is filled only by a `whole` walk, which passes over nothing and guesses no use from a name.
    whole: bool = False
    repeats: dict[Syntax, list[Value]] = field(default_factory=dict)  # the values after an expression's first
    stored: dict[Syntax, Value] = field(default_factory=dict)  # what a variable or a field made of its source
    stored_in: dict[Syntax, Declared] = field(default_factory=dict)  # the field that takes each source
    fields: dict[Syntax, Declared] = field(default_factory=dict)  # that each use of a member means
    casts: set[Syntax] = field(default_factory=set)
    library: set[Syntax] = field(default_factory=set)  # calls whose meaning is known, such as `min`
    handed: list[Node] = field(default_factory=list)  # values that other code may use as offsets or sizes
    result: Node | None = None
