"""Tells the arithmetic of offsets from that of hashes, by where it goes and what it is made of."""

from enum import auto

from rewriters.ir.graph import TRUTHS, Graph, Node, Op, Use, Width
from rewriters.ir.tags import Tag

RING = (Op.ADD, Op.SUBTRACT, Op.MULTIPLY)
CHOICES = (Op.MERGE, Op.CARRIED, Op.MINIMUM, Op.MAXIMUM)
_MOST_TERMS = 64

Term = tuple[int, ...]  # the value numbers of its factors, in order
Sum = dict[Term, int]


class Offsets:
    def __init__(self, graph: Graph) -> None:
        self._sums: dict[Node, Sum] = {}
        self._factors: dict[int, Node] = {}
        for node in graph.nodes:
            self._sums[node] = self._expanded(node)
        self._offsets: set[int] = set()
        ways = {Use.ADDRESS: _Way.DIRECT, Use.ESCAPE: _Way.DIRECT}
        sinks = [sink for sink in graph.sinks if sink.use is not Use.MASK]
        reduced = self._follow([(sink.node, ways.get(sink.use, _Way.INDIRECT)) for sink in sinks])
        # What a remainder or a mask takes is a hash, unless it is made like an offset.
        reduced += [sink.node for sink in graph.sinks if sink.use is Use.MASK]
        extents = (node.operands[0] for node in graph.nodes if node.op is Op.INDEX)
        limits = (node.operands[1] for node in graph.nodes if node.op in (Op.LESS, Op.AT_MOST))
        sizes = {node.number for node in (*extents, *limits) if node.unwrapped().op is Op.SIZE}
        sizes |= {node.number for node in graph.nodes if node.op is Op.SIZE and self.is_offset(node)}
        self._follow([(node, _Way.INDIRECT) for node in reduced if self._counts_elements(node, sizes)])
        orders = (node.operands for node in graph.nodes if node.op in (Op.LESS, Op.AT_MOST))
        self._follow([(end, _Way.INDIRECT) for offset, end in orders if self._ends_rows_of(end, offset)])

    def is_offset(self, node: Node) -> bool:
        """Whether it is a part of an address or a size. A product that is none may wrap on purpose."""
        return node.number in self._offsets

    def _expanded(self, node: Node) -> Sum:
        """As a sum of products of the values that are no sums or products themselves."""
        if node.op in (Op.COPY, Op.CAST):
            return self._sums[node.operands[0]]
        if node.op is Op.SIZE and node.poly and node.poly.constant is not None:
            return {(): node.poly.constant}
        if node.op in RING and node.width is not Width.POINTER:
            left, right = (self._sums[operand] for operand in node.operands)
            total: Sum = {} if node.op is Op.MULTIPLY else dict(left)
            for term, scale in right.items():
                if node.op is Op.MULTIPLY:
                    for other, factor in left.items():
                        product = tuple(sorted(term + other))
                        total[product] = total.get(product, 0) + scale * factor
                else:
                    total[term] = total.get(term, 0) + (scale if node.op is Op.ADD else -scale)
            if len(total) <= _MOST_TERMS and all(len(t) <= 8 and abs(s) < 2**64 for t, s in total.items()):
                return total
        self._factors.setdefault(node.number, node)
        return {(node.number,): 1}

    def _follow(self, pending: list[tuple[Node, "_Way"]]) -> list[Node]:
        """Notes the parts of these values. Gives those that are reduced by a size on their way."""
        seen, reduced = set(), []
        while pending:
            entry = node, way = pending.pop()
            hashes = (way is not _Way.DIRECT and self.mixes_bits(node)) or (
                way is _Way.SHIFTED and node.op is Op.MULTIPLY and node.shifts
            )
            if entry in seen or node.op in TRUTHS or hashes:
                continue
            seen.add(entry)
            self._offsets.add(node.number)
            constants = [self._sums[operand].get((), 0) for operand in node.operands]
            behind = _Way.INDIRECT if way is _Way.DIRECT else way
            if node.op in (*RING, Op.MERGE, Op.CARRIED, Op.COPY, Op.CAST):
                pending += [(operand, way) for operand in (*node.operands, node.next) if operand]
            elif node.op in (Op.MINIMUM, Op.MAXIMUM, Op.RANGE, Op.BIT_OR) or aligns(node):
                pending += [(operand, behind) for operand in node.operands]
            elif node.op in (Op.DIVIDE, Op.CEIL_DIVIDE) and constants[1] < 2**16:
                pending.append((node.operands[0], _Way.SHIFTED if node.shifts else behind))
            elif node.op is Op.REMAINDER and not constants[1]:
                reduced.append(node.operands[0])
        return reduced

    def _ends_rows_of(self, end: Node, offset: Node) -> bool:
        """The `rows * width` of `row * width + column < rows * width`."""
        if end.unwrapped().op is not Op.MULTIPLY or not self.is_offset(offset):
            return False
        scales = {n for term in self._sums[offset] if len(term) > 1 for n in term if self._factors[n].uniform}
        return all(len(term) > 1 and not scales.isdisjoint(term) for term in self._sums[end])

    def mixes_bits(self, node: Node) -> bool:
        """A large odd constant, or a huge one, fills all 32 bits at once, which no extent does."""
        scales = (abs(scale) for term, scale in self._sums[node].items() if term or scale % 1024)
        return any(scale > 2**26 or (scale > 2**20 and scale % 1024) for scale in scales)

    def _counts_elements(self, node: Node, sizes: set[int]) -> bool:
        """Whether each term is one index at most, times sizes that the kernel has other uses for."""
        for term, scale in self._sums[node].items():
            indices = [number for number in term if self._factors[number].op in (Op.INDEX, Op.RANGE)]
            rest = [number for number in term if number not in indices]
            if len(indices) > 1 or len(set(rest)) < len(rest) or not sizes.issuperset(rest):
                return False
            if term and abs(scale) > 1 and (rest or abs(scale) & abs(scale) - 1):
                return False
        return True


def aligns(node: Node) -> bool:
    """Whether it is a mask that keeps the high bits, as `x & ~7` and `x & ~7u` do."""
    masks = (operand.unwrapped().poly for operand in node.operands if node.op is Op.BIT_AND)
    constants = [mask.constant or 0 for mask in masks if mask]
    return any(-(2**20) < constant < 0 or 2**32 - 2**20 < constant < 2**32 for constant in constants)


class _Way(Tag):
    """From a value to its use."""

    DIRECT = auto()  # through sums and products alone, so that it is an offset whatever it holds
    INDIRECT = auto()  # through a division or a clamp, which can make an offset of a hash
    SHIFTED = auto()  # through `>>`, before which `<<` cuts bits off on purpose
