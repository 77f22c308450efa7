"""A kernel's graph, with what only Triton cares about: types, compile-time values, and fussy consumers."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from rewriters.ir.graph import Fact, Graph, Node, Sink, Use, Width, ancestors
from rewriters.python.host_values import Literal
from rewriters.python.modules import Function
from rewriters.python.project import External, Package


class Site(NamedTuple):
    function: Function
    node: ast.expr | ast.AugAssign


@dataclass(frozen=True)
class Handle:
    """A block pointer or a tensor descriptor."""

    base: Node
    sides: tuple[Node, ...] = ()  # of its block


Value = Node | Literal | Handle | Function | External | Package | list["Value"]


class Demand(NamedTuple):
    """A use of a value that does not tolerate its becoming 64-bit."""

    node: Node
    reason: str


class Gap(NamedTuple):
    """Code that may hide an offset."""

    function: Function
    what: str


class Access(NamedTuple):
    """A load, a store or an atomic, through a plain pointer."""

    site: Site
    address: Node
    mask: Value | None
    facts: tuple[Fact, ...]  # of the enclosing branches and loops


@dataclass
class Trace:
    graph: Graph = field(default_factory=Graph)
    declared: dict[Node, Width] = field(default_factory=dict)  # widths that do not follow from operands
    as_wide_as: dict[Node, list[Node]] = field(default_factory=dict)  # inputs that are no operands
    static: set[Node] = field(default_factory=set)  # known at compile time
    tensors: set[Node] = field(default_factory=set)  # sure to be Triton tensors, which have `.to`
    vectors: set[Node] = field(default_factory=set)
    addresses: dict[Node, Node] = field(default_factory=dict)  # of each load
    parameters: dict[Node, str] = field(default_factory=dict)
    joins: set[Node] = field(default_factory=set)  # merges at run time, whose arms must agree in type
    dispatches: set[Node] = field(default_factory=set)  # taken to be 64-bit, though a launch may differ
    # Merges at compile time: the condition, and the values where it holds and where it does not.
    choices: dict[Node, tuple[Node, Value, Value]] = field(default_factory=dict)
    counts: list[Sink] = field(default_factory=list)  # divisors and starts, which may yet be floats
    demands: list[Demand] = field(default_factory=list)
    expressions: dict[Node, Site] = field(default_factory=dict)  # in a trace for planning, a node for each
    unread: dict[Node, Gap] = field(default_factory=dict)  # results of code that is not followed
    values: dict[ast.AST, list[Node]] = field(default_factory=dict)  # what each expression gave
    unfollowed: set[Function] = field(default_factory=set)  # used in a way that was not traced
    fault: str = ""  # why it does not compile
    accesses: list[Access] = field(default_factory=list)
    ranges: list[tuple[Site, Node]] = field(default_factory=list)  # each `arange`, with its extent

    def gaps(self) -> list[Gap]:
        """The code that was not followed, and that is given a pointer or has a part in an address."""
        addressed = (
            set(ancestors(s.node for s in self.graph.sinks if s.use is Use.ADDRESS)) if self.unread else ()
        )
        return [
            gap
            for node, gap in self.unread.items()
            if node in addressed or any(operand.width is Width.POINTER for operand in node.operands)
        ]


def nodes_in(value: Value | None) -> Iterator[Node]:
    if isinstance(value, Node):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from nodes_in(item)
