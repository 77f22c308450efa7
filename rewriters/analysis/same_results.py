"""Shows that a use computes the same from a 64-bit value as it did from the 32-bit one.

This is the one rule behind every fix, in every language: a value stays wide only where this module shows
that. At any other use a planner gives the 32-bit value back, or declines.

Sums and products differ between the widths only where they wrap. Wherever the old code was right, an offset
did not wrap, and nor did a sum of indices and sizes. Any other sum or product may be a hash.
"""

from collections import Counter
from collections.abc import Iterable
from enum import auto

from rewriters.analysis.offsets import CHOICES, RING, Offsets, Sum, Term
from rewriters.ir.graph import DIVISIONS, TRUTHS, Graph, Node, Op, Source, Width
from rewriters.ir.tags import Tag

_ORDERS = (Op.LESS, Op.AT_MOST)
_TAKE_A_SIZE = (*_ORDERS, *DIVISIONS, Op.RANGE)  # as their second operand
_KEEP_A_SIZE = (Op.DIVIDE, Op.CEIL_DIVIDE, Op.MERGE, Op.MINIMUM)
_LARGEST_SCALE = 128  # of an index, by a constant that is no tile's size
_LARGEST_TERM = 2**24  # a constant that is added to an index
_UNSIGNED = "an unsigned value"


class Reading(Tag):
    """How a use may take a value that has become 64-bit."""

    WIDE = auto()
    UNSIGNED = auto()  # as 64 bits without a sign, so that it still rejects a negative value
    NARROW = auto()  # only as the 32-bit value that it had


class SameResults(Offsets):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self._indices: dict[Node, bool] = {}
        self._signs: dict[Node, bool] = {}
        self._unseen: dict[Node, frozenset[str]] = {}
        for node in graph.nodes:
            self._unseen[node] = self._unseen_tensors(node)
        self._scaled: dict[int, Sum] = {}  # the terms of offsets, under each of their factors
        offsets = (self._sums[node].items() for node in filter(self.is_offset, graph.nodes))
        for term, scale in set().union(*offsets):
            for terms in (self._scaled.setdefault(factor, {}) for factor in term):
                terms[term] = max(abs(scale), terms.get(term, 0))
        self._scales = _scales(filter(self.is_offset, graph.nodes))
        limits = [node.operands[1].unwrapped() for node in graph.nodes if node.op in _TAKE_A_SIZE]
        limits += [limit.operands[0] for limit in limits if limit.op is Op.SUBTRACT]  # `lane < count - start`
        self._limits = {limit.number for limit in limits}
        self._tiles = {node.operands[0].number for node in graph.nodes if node.op is Op.INDEX}
        self._extents = graph.extents
        self._divisors = {node.operands[1].number for node in graph.nodes if node.op in DIVISIONS}
        self._tile_sizes = {self._sums[node].get(()) for node in graph.nodes if node.number in self._tiles}
        for node in graph.nodes:  # in order, so that nothing recurses
            self._indices[node], self._signs[node] = self._counts(node), self._has_no_sign(node)

    def reading(self, user: Node) -> Reading:
        """Of an operand of `user` that is exact, and now a signed 64-bit value."""
        operands = user.operands
        if user.op is Op.MULTIPLY and user.shifts and not self.is_offset(user):
            return Reading.NARROW  # it may be there to cut bits off
        if user.op in RING or user.op in (Op.COPY, Op.MERGE, Op.CARRIED):
            return Reading.WIDE if self.is_exact(user) and not _steps_a_marker(user) else Reading.NARROW
        if user.op not in (*TRUTHS, *DIVISIONS, Op.MINIMUM, Op.MAXIMUM, Op.RANGE, Op.BIT_AND, Op.BIT_OR):
            return Reading.NARROW
        if user.op is Op.CEIL_DIVIDE and _may_be_a_marker(operands[0].unwrapped()):
            return Reading.NARROW  # rounding up steps over it
        unsigned = [operand for operand in operands if _may_be_unsigned(operand)]
        if not unsigned:
            return Reading.WIDE
        if len(frozenset().union(*(self._unseen[operand] for operand in operands))) > 1:
            return Reading.NARROW  # one tensor may be signed, and hold -1, and the other unsigned
        if all(operand.width is Width.UNKNOWN for operand in unsigned):
            # It would take both an unsigned tensor and a negative limit or divisor to change the result.
            sizes = operands[1:] if user.op in _TAKE_A_SIZE else ()
            operands = tuple(operand for operand in operands if not (operand in sizes and _is_given(operand)))
        if all(map(self.not_negative, operands)):
            return Reading.WIDE
        certain = user.op in _ORDERS and any(operand.width is Width.UINT32 for operand in operands)
        return Reading.UNSIGNED if certain and not any(map(_is_marker, operands)) else Reading.NARROW

    def is_exact(self, node: Node) -> bool:
        """Whether it did not wrap wherever the old code was right, unless below zero as an unsigned value."""
        return node.number in self._offsets or node.unwrapped().op not in RING or self._indices[node]

    def extends(self, node: Node) -> bool:
        """Whether a 32-bit operand keeps its meaning beside a 64-bit one. An unsigned -1 does not."""
        mixed = len(self._unseen[node]) > 1 and _UNSIGNED in self._unseen[node]
        return not mixed and (node.width is not Width.UINT32 or self.not_negative(node))

    def not_negative(self, node: Node) -> bool:
        """As a whole number, before any wrapping. A size that scales an index is taken to be positive."""
        return self._signs[node]

    def _unseen_tensors(self, node: Node) -> frozenset[str]:
        """Those that it is loaded from, and takes its type from, where that type is not in sight."""
        if node.width is not Width.UNKNOWN:
            return frozenset([_UNSIGNED] * (node.width is Width.UINT32))
        if node.op is Op.OPEN and node.poly and node.poly.symbol and node.sources & Source.LOADED:
            return frozenset([node.poly.symbol.label])
        return frozenset().union(*(self._unseen[operand] for operand in node.operands))

    def _counts(self, node: Node) -> bool:
        """Whether it is an index or a size: as small as the tensors are. Data can be anything."""
        known = self._indices
        if node.op in (Op.COPY, Op.CAST):
            return known[node.operands[0]]
        if node.op in RING and (node.number,) not in self._sums[node]:
            return all(self._is_modest(term, scale) for term, scale in self._sums[node].items())
        if node.op is Op.SIZE:
            constant = node.poly.constant if node.poly else None
            if constant is not None:
                return abs(constant) <= _LARGEST_TERM
            return any(node.number in sizes for sizes in (self._scaled, self._limits, self._tiles))
        if node.op is Op.CARRIED:
            step = self._sums[node.next] if node.next else {}
            return node.number in self._offsets or (
                known[node.operands[0]]
                and step.get((node.number,)) == 1
                and all(self._is_modest(term, s) for term, s in step.items() if term != (node.number,))
            )
        if node.op in (Op.REMAINDER, Op.DIVIDE, Op.CEIL_DIVIDE):
            operand = node.operands[node.op is Op.REMAINDER]
            return known[operand] or (operand.number in self._offsets and operand.unwrapped().op in RING)
        if node.op in (*CHOICES, Op.RANGE):
            return node.number in self._offsets or all(known[operand] for operand in node.operands)
        return node.op is Op.INDEX or node.op in TRUTHS

    def _is_modest(self, term: Term, scale: int) -> bool:
        if not term:
            return abs(scale) <= _LARGEST_TERM
        wholes = self._scaled.get(term[0], {}) if len(term) > 1 or abs(scale) > 1 else {}
        if wholes.get(term, 0) >= abs(scale) or any(
            most >= abs(scale) and Counter(term) <= Counter(whole) for whole, most in wholes.items()
        ):
            return True
        if abs(scale) > _LARGEST_SCALE and abs(scale) not in self._tile_sizes:
            return False
        others = [number for number in term if number not in self._tiles]
        counted = all(self._indices.get(self._factors[number], False) for number in term)
        return counted and len(others) <= 1 and len(term) <= 2

    def _has_no_sign(self, node: Node) -> bool:
        known = self._signs
        if node.op is Op.SIZE and node.poly and node.poly.constant is not None:
            return 0 <= node.poly.constant < 2**31
        if node.number in self._scales and node.uniform and node.unwrapped().op in _KEEP_A_SIZE:
            return True
        if node.number in self._extents or (node.op is Op.SUBTRACT and self._is_one_less(*node.operands)):
            return True
        if node.op in (Op.SIZE, Op.OPEN):
            scales = node.op is Op.SIZE and node.number in self._scales
            extent = node.op is Op.SIZE and node.poly is not None and node.poly.is_extent
            loaded = node.op is Op.OPEN and node.width is Width.UNKNOWN  # if it is signed, so is its use
            return node.width is Width.UINT32 or scales or extent or loaded or node.number in self._tiles
        if node.op is Op.CARRIED:
            step = self._sums[node.next] if node.next else {}
            return known[node.operands[0]] and all(
                scale >= 0 and all(n == node.number or known.get(self._factors[n], False) for n in term)
                for term, scale in step.items()
            )
        if node.op is Op.RANGE:
            start, _, step_by = node.operands
            return known[start] and (known[step_by] or node.width is Width.UINT32)
        if node.op is Op.CAST and node.width is Width.INT32 and node.unwrapped().op is Op.OPEN:
            return known[node.operands[0]] and node.operands[0].width is not Width.UINT32  # it may be -1 now
        if node.op is Op.DIVIDE and node.width is Width.UINT32:
            return True
        if node.op in (Op.MINIMUM, Op.BIT_AND) and node.width is Width.UINT32 and not node.selects:
            return any(known[operand] for operand in node.operands)
        if node.op is Op.REMAINDER:
            return known[node.operands[0]] or node.width is Width.UINT32
        if node.op in (Op.MAXIMUM, Op.BIT_AND) and node.width is Width.INT32 and not node.selects:
            return any(known[operand] for operand in node.operands)
        if node.op is Op.INDEX or node.op in TRUTHS:
            return True
        return node.op is not Op.SUBTRACT and all(known[operand] for operand in node.operands)

    def _is_one_less(self, whole: Node, taken: Node) -> bool:
        """The `n + d - 1` of a division that rounds up, where `d` cannot be zero."""
        terms = whole.operands if whole.op is Op.ADD else ()
        not_zero = (term.number in self._divisors or term.number in self._extents for term in terms)
        return self._sums[taken] == {(): 1} and self._signs[whole] and any(not_zero)


def _scales(offsets: Iterable[Node]) -> set[int]:
    """The factors of products. The `dx` of `(row + dx) * width` is none, and may well be negative."""
    products = (node for node in offsets if node.op is Op.MULTIPLY)
    return {factor.number for product in products for factor in product.operands}


def _may_be_unsigned(node: Node) -> bool:
    return node.width in (Width.UINT32, Width.UNKNOWN) or _is_marker(node)


def _is_marker(node: Node) -> bool:
    """A constant such as 0xffffffff, which equals -1 in 32 bits and not in 64."""
    poly = node.unwrapped().poly
    return poly is not None and 2**31 <= (poly.constant or 0) < 2**32 and node.width is not Width.INT64


def _is_given(node: Node) -> bool:
    inner = node.unwrapped()
    return inner.op is Op.SIZE and inner.poly is not None and inner.poly.constant is None


def _may_be_a_marker(node: Node) -> bool:
    return node.op is Op.OPEN and bool(node.sources & Source.LOADED) and _may_be_unsigned(node)


def _steps_a_marker(user: Node) -> bool:
    """`slot + 1` turns the marker for "none" into 0, where a loaded `slot` is unsigned."""
    terms = [operand.unwrapped() for operand in user.operands] if user.op is Op.ADD else []
    loaded = any(map(_may_be_a_marker, terms))
    unsigned = any(term.op is Op.OPEN and term.width is Width.UINT32 for term in terms)
    return loaded and any((t.poly and t.poly.constant) or (unsigned and t.op is Op.INDEX) for t in terms)
