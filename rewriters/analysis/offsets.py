"""Tells the arithmetic of offsets from that of hashes, by where it goes and what it is made of."""

from rewriters.ir.graph import TRUTHS, Graph, Node, Op, Use, Width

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
        self._offsets = self._offset_parts(graph)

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

    def _offset_parts(self, graph: Graph) -> set[int]:
        """A term of an address is one whatever it holds. Behind a division or a clamp it may be a hash."""
        pending = [(sink.node, sink.use in (Use.ADDRESS, Use.ESCAPE)) for sink in graph.sinks]
        seen, parts = set(), set()
        while pending:
            entry = node, direct = pending.pop()
            if entry in seen or node.op in TRUTHS or (not direct and self._mixes_bits(node)):
                continue
            seen.add(entry)
            parts.add(node.number)
            if node.op in (*RING, *CHOICES, Op.COPY, Op.CAST, Op.RANGE):
                direct &= node.op not in (Op.MINIMUM, Op.MAXIMUM, Op.RANGE)
                pending += [(operand, direct) for operand in (*node.operands, node.next) if operand]
            elif node.op in (Op.DIVIDE, Op.CEIL_DIVIDE) and self._sums[node.operands[1]].get((), 0) < 2**16:
                pending.append((node.operands[0], False))
        return parts

    def _mixes_bits(self, node: Node) -> bool:
        """A large odd constant fills all 32 bits at once, which no extent does."""
        return any(abs(scale) > 2**20 and scale % 1024 for scale in self._sums[node].values())
