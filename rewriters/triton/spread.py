"""Follows a cast to 64 bits through one kernel: what becomes wide, and which uses need their 32 bits back."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from rewriters.analysis.same_results import Reading, SameResults
from rewriters.ir.graph import DIVISIONS, TRUTHS, Node, Op, Source, Use, Width
from rewriters.triton.trace import Site, Trace

_PLAIN_STEPS = (Op.COPY, Op.ADD, Op.SUBTRACT, Op.MERGE, Op.CARRIED, Op.MINIMUM, Op.MAXIMUM)


@dataclass
class Spread:
    changed: set[Node] = field(default_factory=set)  # 64-bit now, in some compile-time branch
    wide: set[Node] = field(default_factory=set)  # in all of them
    narrowed: set[Node] = field(default_factory=set)  # expressions that must be cast back
    lagging: list[Node] = field(default_factory=list)  # narrow values of a variable that has a wide one too
    slow: set[Node] = field(default_factory=set)  # 64-bit counters, and divisions in each lane or round
    tiles: set[Node] = field(default_factory=set)  # masks that each round now computes in 64 bits
    objection: str = ""


class Uses:
    """Every use of every value in a trace that has a node for each expression."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self._rule = SameResults(trace.graph)
        self.wide: set[Node] = set()  # 64-bit already, for every launch and in every compile-time branch
        self._users: dict[Node, list[Node]] = {}
        int32: set[Node] = set()
        for node in trace.graph.nodes:
            for operand in _inputs(node):
                self._users.setdefault(operand, []).append(node)
            if node.width is Width.INT64 and self._is_wide(node, self.wide):
                self.wide.add(node)
            typed = node in trace.declared or node in trace.addresses or node.op in TRUTHS
            certain = typed or int32.issuperset(node.operands)
            if certain and node.width in (Width.LITERAL, Width.INT32) and node.bits == 32:
                int32.add(node)
        self._offsets = self._parts_of_offsets()
        self._refusals: dict[Node, str] = {}
        # A cast to 32 bits here would cut an offset short, change a type, or undo a compile-time value.
        self.uncastable = {
            site
            for node, site in trace.expressions.items()
            if node in self._offsets or node not in int32 or node in trace.static
        }

    def spread(self, seeds: Iterable[Node]) -> Spread:
        seeds = [seed for seed in seeds if seed not in self.wide]
        result = Spread(set(seeds), set(seeds))
        result.objection = next((self._refusals[seed] for seed in seeds if seed in self._refusals), "")
        pending = [] if result.objection else list(seeds)
        while pending:
            for user in self._users.get(pending.pop(), ()):
                if user in self._refusals and self._passes_on(user):
                    result.narrowed.add(user)
                elif user not in result.changed and self._passes_on(user):
                    result.changed.add(user)
                    pending.append(user)
        known = _Either(self.wide, result.wide)
        in_order = sorted(result.changed, key=lambda node: node.serial)
        for node in in_order:
            if node in self.trace.joins or self._is_wide(node, known):
                result.wide.add(node)
            repeats = node in self.trace.vectors or node.sources & Source.LOOP
            if node.op is Op.RANGE or (node.op in DIVISIONS and node.site and repeats):
                result.slow.add(node)
            result.tiles.update(filter(self._spans_a_tile_in_a_loop, self._users.get(node, ())))
        joins = filter(self.trace.joins.__contains__, in_order)
        result.lagging = [arm for join in joins for arm in _inputs(join) if arm not in known]
        return result

    def _spans_a_tile_in_a_loop(self, node: Node) -> bool:
        """As the `rows[:, None] >= columns[None, :]` of a causal mask does."""
        if node.op not in (Op.LESS, Op.AT_MOST, Op.SUBTRACT) or not node.sources & Source.LOOP:
            return False
        return self.trace.vectors.issuperset(node.operands) and self.wide.isdisjoint(node.operands)

    def _is_wide(self, node: Node, wide: "set[Node] | _Either") -> bool:
        if node in self.trace.declared:
            return node.width is Width.INT64 and node not in self.trace.dispatches
        return (all if node.op is Op.MERGE else any)(operand in wide for operand in node.operands)

    def _passes_on(self, user: Node) -> bool:
        """Whether it takes the type of a 64-bit operand."""
        trace = self.trace
        settled = user in trace.declared or user in trace.addresses or user in self.wide
        return not settled and user.op not in TRUTHS and user.width not in (Width.POINTER, Width.OTHER)

    def _parts_of_offsets(self) -> set[Node]:
        """The values that a wrapped address or bound would be computed from, if they were cast back."""
        nodes = self.trace.graph.nodes
        pending = [sink.node for sink in self.trace.graph.sinks if sink.use is not Use.MASK]
        pending += [side for node in nodes if node.op in (Op.LESS, Op.AT_MOST) for side in node.operands]
        found: set[Node] = set()
        while pending:
            if (node := pending.pop()) not in found:
                found.add(node)
                scales = node.op in (Op.MULTIPLY, Op.DIVIDE, Op.CEIL_DIVIDE, Op.RANGE)
                if node.op in _PLAIN_STEPS or (scales and self._rule.is_offset(node)):
                    pending += _inputs(node)
                elif node.op is Op.BIT_OR and self._rule.is_offset(node):
                    pending += filter(self._rule.is_offset, node.operands)
        return found

    def find_refusals(self, can_be_cast_back: Callable[[Site], bool]) -> None:
        """Goes back from each use that needs 32 bits, as far as an expression that can be cast back."""
        pending = [
            (demand.node, f"a 64-bit value would reach {demand.reason}") for demand in self.trace.demands
        ]
        for user in self.trace.graph.nodes:
            if reason := self._fault_of(user):
                pending += [(operand, reason) for operand in _inputs(user)]
            elif self._passes_on(user) or user.op in TRUTHS:
                # One operand is extended when the other widens.
                short = [operand for operand in user.operands if not self._rule.extends(operand)]
                others = (o for o in user.operands if any(each is not o for each in short))
                pending += [(other, "an unsigned value beside it may rely on wrapping") for other in others]
            elif user.width is not Width.UINT32:
                below_zero = (operand for operand in user.operands if not self._rule.extends(operand))
                pending += [(operand, "it is unsigned, and may rely on wrapping") for operand in below_zero]
        while pending:
            node, reason = pending.pop()
            if node not in self._refusals and node not in self.wide and node.width is not Width.POINTER:
                self._refusals[node] = reason
                site = self.trace.expressions.get(node)
                if self._passes_on(node) and not (site and can_be_cast_back(site)):
                    pending += [(operand, reason) for operand in _inputs(node)]

    def _fault_of(self, user: Node) -> str:
        if user in self.trace.joins and self._offsets.isdisjoint(_inputs(user)):
            place = "inside a loop" if user.op is Op.CARRIED else "in one arm of a branch"
            return f"{f'`{user.name}`' if user.name else 'a value'} would change its type {place}"
        if not (self._passes_on(user) or user.op in TRUTHS):
            return ""
        if user.op in DIVISIONS and all(o.width in (Width.UINT32, Width.UNKNOWN) for o in user.operands):
            return "Triton does not divide a signed value by one that may be unsigned"
        if self._rule.reading(user) is not Reading.WIDE:
            return "it also goes into arithmetic that may rely on wrapping at 32 bits"
        return ""


@dataclass(frozen=True)
class _Either:
    """The union of two sets, without the copy that would make planning quadratic."""

    first: set[Node]
    second: set[Node]

    def __contains__(self, node: Node) -> bool:
        return node in self.first or node in self.second


def _inputs(node: Node) -> Iterator[Node]:
    yield from node.operands
    if node.next is not None:
        yield node.next
