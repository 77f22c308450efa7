"""The data-flow graph of one kernel, which a front end builds and the shared analysis judges."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import auto
from typing import Any, Final, NamedTuple

from rewriters.ir.polynomial import Poly, Symbol
from rewriters.ir.tags import Tag
from rewriters.ir.tensors import Tensor

MAX_NODES = 150_000


class TooComplex(Exception):
    """The message says why, as it should stand under `skipped`."""


class Width(Tag):
    LITERAL = auto()  # folded by the compiler, in unlimited precision
    INT32 = auto()
    UINT32 = auto()
    UNKNOWN = auto()  # an integer that may be 32-bit
    INT64 = auto()
    POINTER = auto()
    OTHER = auto()  # no integer

    @property
    def narrow(self) -> bool:
        return self in _NARROW


_NARROW = frozenset([Width.INT32, Width.UINT32, Width.UNKNOWN])


class Op(Tag):
    SIZE = auto()  # `poly` is its value
    INDEX = auto()  # runs from 0 to below its one operand
    OPEN = auto()  # loaded, or computed in a way that is not followed; `poly` names its largest value
    COPY = auto()
    CAST = auto()
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    CEIL_DIVIDE = auto()
    REMAINDER = auto()
    BIT_AND = auto()
    BIT_OR = auto()
    MINIMUM = auto()
    MAXIMUM = auto()
    POWER_OF_TWO = auto()
    RANGE = auto()  # a loop variable: start, stop, step
    MERGE = auto()  # the values that the arms of a branch give one variable
    CARRIED = auto()  # at a loop's head: the first value, then `next` for up to `trips` rounds
    LESS = auto()
    AT_MOST = auto()
    NOT = auto()
    TEST = auto()  # any other truth value


TRUTHS = frozenset([Op.LESS, Op.AT_MOST, Op.NOT, Op.TEST])
DIVISIONS = frozenset([Op.DIVIDE, Op.CEIL_DIVIDE, Op.REMAINDER])
_TRANSPARENT = frozenset([Op.COPY, Op.CAST])
_COMMUTATIVE = frozenset([Op.ADD, Op.MULTIPLY])
_UNIQUE = frozenset([Op.OPEN, Op.RANGE, Op.MERGE, Op.CARRIED, Op.TEST, Op.INDEX])
_OPEN = Op.OPEN

Sources = int  # a set of the bits below


class Source:
    """What makes a value differ between programs, lanes or rounds. Plain bits, since `IntFlag` is slow."""

    NONE: Final = 0
    PROGRAM: Final = 1
    LANE: Final = 2
    LOADED: Final = 4
    LOOP: Final = 8


@dataclass(eq=False, slots=True)
class Node:
    op: Op
    operands: tuple[Node, ...]
    serial: int
    number: int  # the same for nodes that are sure to be equal
    ancestry: int  # a bit for each `number` that the value depends on
    sources: Sources
    poly: Poly | None = None
    site: Any = None  # the front end's handle on the source text; only nodes with one are reported
    name: str = ""
    width: Width = Width.UNKNOWN
    bits: int = 32  # of a narrow value. Triton computes in 8 and 16 bits too
    tensor: Tensor | None = None  # for the root of a pointer
    next: Node | None = None
    trips: Node | None = None
    implicit: bool = False  # of a cast: the language's doing, so no sign of what the author meant
    elastic: bool = False  # of an argument: it arrives as 64-bit where its value needs that
    shifts: bool = False  # of a product or a quotient: it is written with `<<` or `>>`
    selects: bool = False  # of a maximum: it stands for a choice, which may take the smaller operand

    @property
    def uniform(self) -> bool:
        return not self.sources

    def unwrapped(self) -> Node:
        node = self
        while node.op in _TRANSPARENT:
            node = node.operands[0]
        return node


class Fact(NamedTuple):
    """`value < limit`, or `value <= limit`."""

    value: Node
    limit: Node
    strict: bool


class Use(Tag):
    ADDRESS = auto()
    ESCAPE = auto()  # an address handed to code that is not followed
    BOUND = auto()  # one side of a mask's comparison
    MASK = auto()  # the side of it that varies, which may be a hash
    SIZE = auto()  # an allocation, a copy or a check on the host
    COUNT = auto()  # the node is a cast that cuts a tensor's count of elements down to 32 bits
    WIDENING = auto()
    NARROWING = auto()  # the node is a cast that cuts a 64-bit size down to a 32-bit field


class Sink(NamedTuple):
    use: Use
    node: Node
    facts: tuple[Fact, ...] = ()
    guess: str = ""  # why the value is taken for an offset or a size, where no use shows it
    optional: bool = False  # under a compile-time flag, which a launch may turn off


class Guard(NamedTuple):
    """The kernel runs only where `value <= most`."""

    value: Poly
    most: int


@dataclass
class Graph:
    nodes: list[Node] = field(default_factory=list)
    sinks: list[Sink] = field(default_factory=list)
    guards: list[Guard] = field(default_factory=list)
    limits: list[Guard] = field(default_factory=list)  # what types and hardware allow, unlike checks
    counts: list[Guard] = field(default_factory=list)  # limits that go once the host's value is widened
    grid: list[Poly] = field(default_factory=list)
    sides: list[Poly] = field(default_factory=list)  # of a matrix that the grid cuts into tiles
    aliases: dict[Symbol, list[str]] = field(default_factory=dict)  # parameters that receive a size
    guessed: set[Symbol] = field(default_factory=set)  # sizes whose role the front end guessed
    constants: set[Symbol] = field(default_factory=set)  # fixed at compile time, so no workload sets them
    extents: set[int] = field(default_factory=set)  # the numbers of a grid's or a block's sides: 1 or more
    launched: bool = False
    _numbers: dict[Hashable, int] = field(default_factory=dict)

    def add(
        self,
        op: Op,
        *operands: Node,
        poly: Poly | None = None,
        source: Sources = Source.NONE,
        site: Any = None,
        name: str = "",
        identity: Hashable = None,
    ) -> Node:
        """`identity` tells apart, or ties together, nodes that their operands do not."""
        serial = len(self.nodes)
        if serial >= MAX_NODES:
            raise TooComplex("a kernel is too large once its helpers are inlined")
        if op in _TRANSPARENT:
            first = operands[0]
            number, ancestry = first.number, first.ancestry
            source |= first.sources
        else:
            ancestry, inputs = 0, []
            for operand in operands:
                inputs.append(operand.number)
                if op is not _OPEN:
                    ancestry |= operand.ancestry
                    source |= operand.sources
            if op in _COMMUTATIVE:
                inputs.sort()
            if identity is None and op in _UNIQUE:
                identity = serial
            number = self._numbers.setdefault((op, poly, identity, *inputs), len(self._numbers))
            ancestry |= 1 << number
        node = Node(op, operands, serial, number, ancestry, source, poly, site, name)
        self.nodes.append(node)
        return node

    def limit(self, value: Poly, most: int) -> None:
        self.limits.append(Guard(value, most))

    def size(self, value: Poly | int, name: str = "") -> Node:
        return self.add(Op.SIZE, poly=Poly.of(value), name=name)


def facts_of(condition: Node, holds: bool = True) -> Iterator[Fact]:
    """The upper limits that follow from a condition being true, or false."""
    pending, seen = [(condition, holds)], set()
    while pending:
        node, true = pending.pop()
        node = node.unwrapped()
        if (node, true) in seen:
            continue
        seen.add((node, true))
        if node.op is Op.NOT:
            pending.append((node.operands[0], not true))
        elif node.op is (Op.BIT_AND if true else Op.BIT_OR):
            pending += [(operand, true) for operand in node.operands]
        elif node.op in (Op.LESS, Op.AT_MOST):
            low, high = node.operands if true else reversed(node.operands)
            yield Fact(low, high, strict := (node.op is Op.LESS) == true)
            limit = high.unwrapped()
            for part in (o.unwrapped() for o in (limit.operands if limit.op is Op.MINIMUM else [limit])):
                # `lane < length - start` holds only where `start < length`.
                if part.op is Op.SUBTRACT and low.sources & Source.LANE and part.operands[0].uniform:
                    yield Fact(part.operands[1], part.operands[0], strict)


def ancestors(roots: Iterable[Node]) -> list[Node]:
    """The roots and what they are computed from, operands first. Stops at values that are not followed."""
    found, pending = set(), list(roots)
    while pending:
        node = pending.pop()
        if node not in found:
            found.add(node)
            if node.op is not _OPEN:
                pending += node.operands
    return sorted(found, key=lambda node: node.serial)
