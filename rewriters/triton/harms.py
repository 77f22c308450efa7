"""Finds what a set of trial casts would break, or slow down."""

from collections.abc import Iterator
from dataclasses import dataclass

from rewriters.ir.graph import Node, Op, Width
from rewriters.triton.trace import Trace

_SAME_TYPE_AS_OPERANDS = set(Op) - {Op.LESS, Op.AT_MOST, Op.NOT, Op.TEST, Op.CAST, Op.INDEX}
_DIVISIONS = (Op.DIVIDE, Op.CEIL_DIVIDE, Op.REMAINDER)


@dataclass(frozen=True)
class Harm:
    reason: str
    narrow_arms: tuple[Node, ...] = ()  # widening these too would cure it


def harms(trace: Trace) -> Iterator[Harm]:
    widened, wide = _widened(trace), surely_wide(trace)
    for demand in trace.demands:
        if demand.node in widened:
            yield Harm(f"a 64-bit value would reach {demand.reason}")
    indices = _index_arithmetic(trace)
    for node in trace.graph.nodes:
        if node.op is Op.MULTIPLY and node in widened and node not in indices:
            yield Harm("a product that may wrap on purpose would become 64-bit")
        elif node in trace.joins:
            arms = [*node.operands, *filter(None, [node.next])]
            narrow = tuple(arm for arm in arms if arm not in wide)
            if narrow and widened.intersection(arms):
                place = "inside a loop" if node.op is Op.CARRIED else "in one arm of a branch"
                yield Harm(
                    f"{f'`{node.name}`' if node.name else 'a value'} would change its type {place}", narrow
                )
        elif node.op in _DIVISIONS and node in widened and node in trace.vectors and node.site is not None:
            yield Harm("a division of every element would become 64-bit, which can double the kernel's time")


def _index_arithmetic(trace: Trace) -> set[Node]:
    """What goes into addresses, comparisons and loop limits, where wrapping is never wanted."""
    pending = [sink.node for sink in trace.graph.sinks]
    pending += [node for node in trace.graph.nodes if node.op in (Op.LESS, Op.AT_MOST, Op.RANGE)]
    found: set[Node] = set()
    while pending:
        node = pending.pop()
        if node not in found and node.op not in (Op.OPEN, Op.BIT_AND):
            found.add(node)
            # A hash is a product that wraps and is then reduced.
            pending += node.operands[1:] if node.op is Op.REMAINDER else node.operands
            pending += filter(None, [node.next])
    return found


def surely_wide(trace: Trace, *, with_trial_casts: bool = True) -> set[Node]:
    """The values that are 64-bit for every launch and in every compile-time branch."""
    wide: set[Node] = set()
    for node in trace.graph.nodes:
        if node.width is not Width.INT64:
            continue
        if node in trace.inserted and not with_trial_casts:
            sure = node.operands[0] in wide
        elif node in trace.declared:
            sure = node not in trace.dispatches
        else:
            sure = (all if node.op is Op.MERGE else any)(operand in wide for operand in node.operands)
        if sure:
            wide.add(node)
    return wide


def _widened(trace: Trace) -> set[Node]:
    """The values that the casts make 64-bit, on some compile-time path, and that may not have been before."""
    already = surely_wide(trace, with_trial_casts=False)
    widened = trace.inserted - already
    followers = [
        node
        for node in trace.graph.nodes
        if node.op in _SAME_TYPE_AS_OPERANDS
        and node.width not in (Width.POINTER, Width.OTHER)
        and not (node in already or node in trace.declared or node in trace.addresses)
    ]
    count = -1
    while count < len(widened):
        count = len(widened)
        for node in followers:
            # An unrolled loop lets a variable change its type, and its earlier uses see that.
            if not widened.isdisjoint(node.operands) or (node.next in widened and node not in trace.joins):
                widened.add(node)
    return widened
