"""Adds nodes to a trace, keeping track of what is compile-time, a tensor, or a vector."""

import operator
from collections.abc import Callable, Hashable, Sequence

from rewriters.ir.graph import Fact, Node, Op, Sink, Source, Sources, Use, Width, ancestors, facts_of
from rewriters.ir.polynomial import Kind, Poly, Symbol
from rewriters.python.host_values import Literal
from rewriters.triton.trace import Demand, Handle, Site, Trace, Value, nodes_in

_FOLDS: dict[Op, Callable[[int, int], int]] = {
    Op.ADD: operator.add,
    Op.SUBTRACT: operator.sub,
    Op.MULTIPLY: operator.mul,
    Op.DIVIDE: lambda a, b: a // (b or 1),
    Op.REMAINDER: lambda a, b: a % (b or 1),
    Op.MINIMUM: min,
    Op.MAXIMUM: max,
    Op.BIT_AND: operator.and_,
    Op.BIT_OR: operator.or_,
    Op.LESS: operator.lt,
    Op.AT_MOST: operator.le,
}


def constant(value: Value | None) -> int | None:
    if not isinstance(value, Node):
        return None
    inner = value.unwrapped()
    return inner.poly.constant if inner.op is Op.SIZE and inner.poly is not None else None


def truth(value: Value) -> bool | None:
    if isinstance(value, Literal):
        return bool(value.value)
    number = constant(value)
    return None if number is None else bool(number)


class Builder:
    def __init__(self) -> None:
        self.trace = Trace()
        self.optional = False  # whether a compile-time flag encloses the current statement
        self._limits: set[Node] = set()
        self.facts: tuple[Fact, ...] = ()  # of the branches and loops that enclose the current statement

    def add(
        self, op: Op, *operands: Node, site: Site | None = None, source: Sources = Source.NONE, name: str = ""
    ) -> Node:
        trace = self.trace
        static = not source and trace.static.issuperset(operands)
        if static and op in _FOLDS:
            left, right = map(constant, operands)
            if left is not None and right is not None and max(abs(left), abs(right)) < 2**64:
                return self.literal(int(_FOLDS[op](left, right)))
        node = trace.graph.add(op, *operands, site=site, source=source, name=name)
        if static:
            trace.static.add(node)
        if trace.tensors.issuperset(operands) if op is Op.MERGE else not trace.tensors.isdisjoint(operands):
            trace.tensors.add(node)
        if not trace.vectors.isdisjoint(operands):
            trace.vectors.add(node)
        return node

    def literal(self, value: Poly | int, name: str = "") -> Node:
        node = self.trace.graph.size(value, name)
        self.trace.declared[node] = Width.LITERAL
        self.trace.static.add(node)
        return node

    def index(
        self, extent: Node, source: Sources, site: Site | None = None, identity: Hashable = None
    ) -> Node:
        node = self.trace.graph.add(Op.INDEX, extent, source=source, site=site, identity=identity)
        self.trace.declared[node] = Width.INT32
        self.trace.tensors.add(node)
        if source == Source.LANE:
            self.trace.vectors.add(node)
        return node

    def open(
        self, *inputs: Node, label: str = "", width: Width | None = None, site: Site | None = None
    ) -> Node:
        """A value that is not followed. Without `width`, it is as wide as its inputs."""
        trace = self.trace
        static = width is None and bool(inputs) and trace.static.issuperset(inputs)
        poly = Poly.of(Symbol(label or "index", Kind.OPEN))
        node = trace.graph.add(
            Op.OPEN, *inputs, poly=poly, source=Source.NONE if static else Source.LOADED, site=site
        )
        if width is not None:
            trace.declared[node] = width
        if static:
            trace.static.add(node)
        if not trace.vectors.isdisjoint(inputs):
            trace.vectors.add(node)
        return node

    def unknown(self, *inputs: Node) -> Node:
        """Of a type that cannot be told: never reported as 32-bit, and never relied on to be 64-bit."""
        node = self.open(*inputs, width=Width.INT64)
        self.trace.dispatches.add(node)
        return node

    def cast(self, operand: Node, width: Width | None) -> Node:
        """A type that is chosen elsewhere, None here, is how kernels switch to 64 bits on purpose."""
        node = self.add(Op.CAST, operand)
        self.trace.declared[node] = width or Width.INT64
        if width is None:
            self.trace.dispatches.add(node)
        self.trace.static.discard(node)
        self.trace.tensors.add(node)
        return node

    def node(self, value: Value | None) -> Node:
        if isinstance(value, Node):
            return value
        node = self.open(width=Width.OTHER) if isinstance(value, Literal) else self.unknown()
        self.demand(value, "a tuple that is not followed")
        if not isinstance(value, Handle | list):
            self.trace.static.add(node)
        return node

    def merge(self, arms: Sequence[Value], *, at_run_time: bool, name: str = "") -> Value:
        first = arms[0]
        if all(arm is first for arm in arms):
            return first
        if all(isinstance(arm, list) for arm in arms):
            columns = zip(*(arm for arm in arms if isinstance(arm, list)), strict=False)
            return [self.merge(column, at_run_time=at_run_time, name=name) for column in columns]
        nodes = [arm for arm in arms if isinstance(arm, Node)]
        if not nodes:
            handle = next((arm for arm in arms if isinstance(arm, Handle)), None)
            return handle or (
                first if all(arm == first for arm in arms) else self.literal(Poly.of(Symbol(name)))
            )
        node = self.add(Op.MERGE, *nodes, name=name)
        if at_run_time:
            self.trace.joins.add(node)
            self.trace.static.discard(node)
        return node

    def demand(self, value: Value | None, reason: str) -> None:
        self.trace.demands += [Demand(node, reason) for node in nodes_in(value)]

    def access(self, address: Node, mask: Value | None = None, use: Use = Use.ADDRESS) -> None:
        masked = tuple(facts_of(mask)) if isinstance(mask, Node) else ()
        sinks = self.trace.graph.sinks
        facts = self.facts + masked
        sinks.append(Sink(use, address, facts, optional=self.optional))
        limits = [fact.limit for fact in facts if fact.limit.uniform and fact.limit not in self._limits]
        self._limits.update(limits)
        sinks += [Sink(Use.BOUND, limit) for limit in limits]
        indices = [f.value for f in facts if f.value not in self._limits and constant(f.limit) is None]
        # The `start` of what is left, `count - start`, however that is clamped on its way to the mask.
        rests = ancestors(f.limit for f in facts if not f.limit.uniform)
        starts = (n.operands[1] for n in rests if n.op is Op.SUBTRACT and n.operands[0].uniform)
        self.trace.counts += [Sink(Use.BOUND, start) for start in starts]
        self._limits.update(indices)
        sinks += [Sink(Use.MASK, index) for index in indices]
