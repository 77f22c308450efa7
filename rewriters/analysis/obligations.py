"""Finds the narrow values that reach an address, a bound or a size. Each needs a verdict."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import NamedTuple

from rewriters.analysis.offsets import CHOICES, RING, Offsets, aligns
from rewriters.ir.graph import DIVISIONS, TRUTHS, Graph, Node, Op, Sink, Use, Width
from rewriters.ir.tensors import Tensor

_NOT_FOLLOWED = (Op.OPEN, Op.INDEX, *TRUTHS)
_SHRINKING = (*DIVISIONS, Op.BIT_AND, Op.SUBTRACT, Op.MINIMUM)


class Obligation(NamedTuple):
    node: Node  # a product or a shift, or a sum: the step of a loop, or the whole of an offset
    total: Node  # the largest 32-bit sum that it is a term of
    narrowed_by: Node | None  # a cast to 32 bits between it and its use
    sink: Sink
    is_term: bool = True  # false where it is divided or reduced on its way, and so may exceed its tensor
    tensor: Tensor | None = None  # that it is an offset into, where that is one and the same on every path

    @property
    def signed(self) -> bool:
        return self.node.width is Width.INT32 or (self.narrowed_by or self.node).width is not Width.UINT32

    @property
    def bits(self) -> int:
        return (self.narrowed_by or self.node).bits

    @property
    def limit(self) -> int:
        """The first value that does not fit."""
        return 1 << self.bits - self.signed


def obligations(graph: Graph) -> list[Obligation]:
    """Once for each use; those of accesses first. Arithmetic that wraps on purpose is none."""
    narrows = any(node.op is Op.CAST and node.width.narrow for node in graph.nodes)
    suspects = 0  # a bit for the number of each value that may be one
    for node in graph.nodes:
        written = node.site is not None and node.op in (Op.MULTIPLY, Op.ADD)
        if (written and (narrows or node.width.narrow)) or node.next is not None:
            suspects |= 1 << node.number
    sinks = sorted(graph.sinks, key=lambda sink: (bool(sink.guess), sink.use.value))
    offsets = cache(partial(Offsets, graph))
    computed = (sink for sink in sinks if sink.use not in (Use.NARROWING, Use.COUNT))
    counts = [
        Obligation(sink.node, sink.node, None, sink, tensor=sink.node.tensor)
        for sink in sinks
        if sink.use is Use.COUNT
    ]
    return [each for sink in computed for each in _behind(sink, suspects, offsets)] + counts


def _behind(sink: Sink, suspects: int, offsets: Callable[[], Offsets]) -> Iterator[Obligation]:
    pending: list[tuple[Node, Node | None, Node | None, bool, Node]] = [
        (sink.node, None, None, True, sink.node)
    ]
    seen, tensor_of = set(), cache(tensor_behind)
    while pending:
        node, total, narrowed_by, is_term, address = pending.pop()
        address = node if node.width is Width.POINTER else address
        if not node.ancestry & suspects or (node, tensor := tensor_of(address)) in seen:
            continue
        if node.op in _NOT_FOLLOWED or node.width in (Width.LITERAL, Width.OTHER):
            continue
        if node.op is Op.BIT_AND and not aligns(node):
            continue  # the low bits are right whether it wraps or not
        if node.op in RING and node.width is not Width.POINTER and not offsets().is_offset(node):
            continue
        if node.op is Op.MULTIPLY and node.shifts and sink.use is Use.WIDENING:
            continue  # it packs bits, for all that is known
        seen.add((node, tensor))
        whole_sum = node.op is Op.ADD and (total or node).unwrapped() is node
        if node.site is not None and (node.op is Op.MULTIPLY or whole_sum):
            if node.width.narrow:
                yield Obligation(node, total or node, narrowed_by, sink, is_term, tensor)
            elif narrowed_by and node.width is Width.INT64 and node.op is Op.MULTIPLY:
                yield Obligation(node, node, narrowed_by, sink, is_term, tensor)
        if node.op is Op.CAST and node.width.narrow:
            narrowed_by = node
        elif node.op in _SHRINKING:
            narrowed_by = None  # what is narrowed is the smaller result
        total = (total or node) if node.op in (Op.ADD, Op.COPY) and node.width.narrow else None
        operands = node.operands[:1] if node.op in DIVISIONS or _takes_a_remainder(node) else node.operands
        divides = node.op in DIVISIONS
        pending += [(operand, total, narrowed_by, is_term and not divides, address) for operand in operands]
        if node.next is not None:
            pending.append((node.next, None, narrowed_by, is_term, address))


def _takes_a_remainder(node: Node) -> bool:
    """`n - quotient * d`, with a quotient from a fast division. That product is no larger than `n`."""
    multiple = node.operands[1].unwrapped() if node.op is Op.SUBTRACT else node
    factors = (operand.unwrapped() for operand in multiple.operands if multiple is not node)
    return multiple.op is Op.MULTIPLY and any(f.op is Op.OPEN and f.name == "value" for f in factors)


def tensors_behind(address: Node) -> list[Tensor | None]:
    """Those that it may be an offset into: a branch or a loop can point it at another."""
    found: list[Tensor | None] = []
    pending, seen = [address] * (address.width is Width.POINTER), {address}
    for node in pending:
        pointers = [each for each in (*node.operands, node.next) if each and each.width is Width.POINTER]
        if node.tensor or not pointers:
            found += [node.tensor] * (node.tensor not in found)
        else:
            ways = pointers if node.op in CHOICES else pointers[:1]
            pending += (each for each in ways if each not in seen)
            seen.update(ways)
    return found


def tensor_behind(address: Node) -> Tensor | None:
    found = tensors_behind(address)
    return found[0] if len(found) == 1 else None
