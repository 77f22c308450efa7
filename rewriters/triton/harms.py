"""Finds what a set of trial casts would break, or slow down."""

from collections.abc import Iterator
from dataclasses import dataclass

from rewriters.model.graph import Node, Op, Width
from rewriters.triton.trace import Trace

_SAME_TYPE_AS_OPERANDS = set(Op) - {Op.LESS, Op.AT_MOST, Op.NOT, Op.TEST, Op.CAST, Op.INDEX}
_DIVISIONS = (Op.DIVIDE, Op.CEIL_DIVIDE, Op.REMAINDER)


@dataclass(frozen=True)
class Harm:
    reason: str
    narrow_arms: tuple[Node, ...] = ()  # widening these too would cure it


def harms(trace: Trace) -> Iterator[Harm]:
    widened = _widened(trace)
    for demand in trace.demands:
        if demand.node in widened:
            yield Harm(f"a 64-bit value would reach {demand.reason}")
    for node in trace.graph.nodes:
        if node in trace.joins:
            arms = [*node.operands, *filter(None, [node.next])]
            narrow = tuple(arm for arm in arms if arm.width is not Width.INT64)
            if narrow and widened.intersection(arms):
                place = "inside a loop" if node.op is Op.CARRIED else "in one arm of a branch"
                yield Harm(
                    f"{f'`{node.name}`' if node.name else 'a value'} would change its type {place}", narrow
                )
        elif node.op in _DIVISIONS and node in widened and node in trace.vectors and node.site is not None:
            yield Harm("a division of every element would become 64-bit, which can double the kernel's time")


def _widened(trace: Trace) -> set[Node]:
    """The values that the casts make 64-bit, on some compile-time path, and that may not have been before."""
    widened: set[Node] = set()
    already: set[Node] = set()
    pending = True
    while pending:
        pending = False
        for node in trace.graph.nodes:
            if node in widened or node.width in (Width.POINTER, Width.OTHER) or node in trace.addresses:
                continue
            if node.op in _SAME_TYPE_AS_OPERANDS and node not in trace.declared:
                settled = all if node.op is Op.MERGE else any
                if node.operands and settled(operand in already for operand in node.operands):
                    already.add(node)
                elif widened.intersection(node.operands):
                    widened.add(node)
                elif node.next in widened and node not in trace.joins:
                    # An unrolled loop lets a variable change its type, and its earlier uses see that.
                    widened.add(node)
                    pending = True
            elif node in trace.inserted:
                (already if node.operands[0] in already else widened).add(node)
            elif node.width is Width.INT64:
                already.add(node)
    return widened
