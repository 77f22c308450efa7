"""The largest value of each node, as a polynomial, under the masks and conditions of one access."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rewriters.analysis.proofs import dividend_of
from rewriters.ir.graph import TRUTHS, Fact, Node, Op, Source, Width, ancestors
from rewriters.ir.polynomial import ZERO, Call, Kind, Poly, Symbol, apply
from rewriters.ranking.plausible import Role
from rewriters.ranking.sizes import Sizes

_DEEPEST_RECURSION = 60
_MOST_INNER_ROUNDS = 300  # each loop is bounded again for every loop around it
_SAME_VALUE = frozenset([Op.COPY, Op.CAST])


class Bound(NamedTuple):
    poly: Poly
    loose: bool = False  # no run may reach it, since it treats related values as unrelated


class _Cap(NamedTuple):
    fact: Fact
    direct: bool  # false for one term of the sum that the fact is about


class Bounds:
    """Hands out one `View` for each set of facts, and lets them share what the facts do not touch."""

    def __init__(self, sizes: Sizes) -> None:
        self.sizes = sizes
        self.plain = View(self, (), extents=False)
        self._views: dict[tuple[frozenset[Fact], bool], View] = {}
        self._unknowns: dict[Node, Bound] = {}
        self.inner_rounds = 0

    def under(self, facts: Sequence[Fact], *, extents: bool = False) -> View:
        """With `extents`, an index is taken to run all the way to its mask's limit."""
        if not facts:
            return self.plain
        key = frozenset(facts), extents
        if key not in self._views:
            self._views[key] = View(self, facts, extents=extents)
        return self._views[key]

    def unknown(self, node: Node, role: Role | None = Role.UNKNOWN) -> Bound:
        if node not in self._unknowns:
            symbol = Symbol(node.name or "index", Kind.OPEN, role=role)
            self._unknowns[node] = Bound(Poly.of(symbol), loose=role is not None)
        return self._unknowns[node]


class View:
    def __init__(self, shared: Bounds, facts: Iterable[Fact], *, extents: bool) -> None:
        self._shared = shared
        self._sizes = shared.sizes
        self._extents = extents
        self._known: dict[Node, Bound] = {}
        self._caps: dict[int, list[_Cap]] = {}
        self._depth = 0
        self._at_zero: set[Node] = set()
        for fact in facts:
            if not fact.value.uniform:
                self._add_caps(fact)
        self._capped = sum(1 << number for number in self._caps)

    def _add_caps(self, fact: Fact) -> None:
        pending = [(fact.value, True)]
        while pending:
            node, direct = pending.pop()
            if not node.uniform and not any(cap.fact is fact for cap in self._caps.get(node.number, ())):
                self._caps.setdefault(node.number, []).append(_Cap(fact, direct))
                if (inner := node.unwrapped()).op is Op.ADD:
                    pending += [(operand, False) for operand in inner.operands]

    def __getitem__(self, node: Node) -> Bound:
        if (known := self._known.get(node)) is not None:
            return known
        if not node.ancestry & self._capped and self is not self._shared.plain:
            return self._shared.plain[node]
        if self._depth > _DEEPEST_RECURSION:
            depth, self._depth = self._depth, 0
            for earlier in ancestors([node])[:-1]:
                self[earlier]
            self._depth = depth
        self._depth += 1
        if node.op in _SAME_VALUE and node not in self._at_zero:
            is_a_base = node.width is Width.POINTER and node.operands[0].unwrapped().op is Op.OPEN
            bound = Bound(ZERO) if is_a_base else self[node.operands[0]]  # an address from a table
        else:
            bound = self._compute(node)
            if node.number in self._caps:
                bound = self._capped_bound(node, bound)
            if bound.poly.unwieldy:
                bound = self._shared.unknown(node)
        self._depth -= 1
        self._known[node] = bound
        return bound

    def _capped_bound(self, node: Node, bound: Bound) -> Bound:
        for cap in self._caps[node.number]:
            limit = self._shared.plain[cap.fact.limit]
            limit = Bound(limit.poly - int(cap.fact.strict), limit.loose)
            if self._extents and cap.direct and len(self._caps[node.number]) == 1:
                bound = max(bound, limit, key=lambda b: self._sizes.reach(b.poly) * (1 + 3 * (b is limit)))
            if not (self._extents and cap.direct and bound is limit):
                bound = self._masked(bound, limit, direct=cap.direct)
        return bound

    def _masked(self, own: Bound, limit: Bound, *, direct: bool) -> Bound:
        own_soft, limit_soft = self._sizes.is_soft(own.poly), self._sizes.is_soft(limit.poly)
        guessed = self._sizes.guessed
        if direct and guessed & own.poly.symbols and not guessed & limit.poly.symbols:
            return limit
        if limit_soft and not own_soft:
            return own
        if direct and own_soft and not limit_soft and own.poly.is_open:
            return limit
        # A padded grid overshoots the limit by a little; a term of a sum stays a little below it.
        slack = 2 if direct else 0.5
        return limit if self._sizes.reach(limit.poly) <= slack * self._sizes.reach(own.poly) else own

    def _compute(self, node: Node) -> Bound:
        if node in self._at_zero or node.op in TRUTHS:
            return Bound(ZERO if node in self._at_zero else Poly.of(1))
        if node.op in (Op.SIZE, Op.OPEN):
            if node.width is Width.POINTER:
                return Bound(ZERO)
            return Bound(self._sizes.settle(node.poly)) if node.poly else self._shared.unknown(node, None)
        if node.op is Op.MERGE:
            return self._merge(node)
        if node.op is Op.CARRIED:
            return self._carried(node)
        if node.op is Op.SUBTRACT:
            return self._difference(*node.operands)
        if node.op is Op.RANGE:
            return self._range(*node.operands)
        operands = [self[operand] for operand in node.operands]
        first, last = operands[0], operands[-1]
        loose = first.loose or last.loose
        match node.op:
            case Op.INDEX:
                return Bound(first.poly - 1, loose)
            case Op.ADD | Op.BIT_OR:
                if (whole := _rejoined(*node.operands) or _rejoined(*node.operands[::-1])) is not None:
                    return self[whole]
                if (end := _end_of_share(*node.operands) or _end_of_share(*node.operands[::-1])) is not None:
                    return Bound(self[end].poly - 1, self[end].loose)
                return Bound(first.poly + last.poly, loose)
            case Op.MULTIPLY:
                first = self._within_axis(first, node.operands[1])
                last = self._within_axis(last, node.operands[0])
                return Bound(first.poly * last.poly, first.loose or last.loose)
            case Op.DIVIDE:
                if (group := _last_group(first.poly, last.poly)) is not None:
                    return first if self._sizes.is_soft(group) else Bound(group, loose)
                return Bound(first.poly // last.poly, loose)
            case Op.CEIL_DIVIDE:
                return Bound(apply("cdiv", first.poly, last.poly), loose)
            case Op.POWER_OF_TWO:
                return Bound(apply("next_power_of_2", first.poly), loose)
            case Op.REMAINDER:
                return self._smaller(first, Bound(last.poly - 1, last.loose))
            case Op.MINIMUM | Op.BIT_AND:
                return self._smaller(first, last) if self._sizes.reach(last.poly) >= 0 else first
            case Op.MAXIMUM:
                return self._largest(operands)
        return first

    def factor(self, node: Node, other: Node) -> Bound:
        """The bound of `node` as a factor of a product with `other`."""
        return self._within_axis(self[node], other)

    def _within_axis(self, index: Bound, stride: Node) -> Bound:
        """An index that the source leaves open still stays inside the axis whose stride it multiplies."""
        poly = stride.unwrapped().poly
        symbol = poly.symbol if poly else None
        is_free = index.loose or index.poly.is_open
        if is_free and symbol and symbol.kind is Kind.STRIDE and symbol.layout and symbol.axis is not None:
            if symbol.axis > 1:
                return Bound(self._sizes.settle(symbol.layout.size(symbol.axis)) - 1)  # two axes enclose it
            if size := symbol.layout.sizes.get(symbol.layout.axis(symbol.axis)):
                size = self._sizes.settle(size)
                if all(self._sizes.roles.names_of(s) for s in size.symbols) and not self._sizes.is_soft(size):
                    return Bound(size - 1)
        return index

    def _smaller(self, left: Bound, right: Bound) -> Bound:
        if left.poly.is_open != right.poly.is_open:
            closed = right if left.poly.is_open else left
            if not self._sizes.is_soft(closed.poly):
                return closed
        return right if self._sizes.reach(right.poly) <= self._sizes.reach(left.poly) else left

    def _largest(self, bounds: Sequence[Bound]) -> Bound:
        """Among bounds of about the same reach, one that the source ties down is the better evidence."""
        most = max(bounds, key=lambda bound: self._sizes.reach(bound.poly))
        enough = self._sizes.reach(most.poly) // 2
        firm = (b for b in bounds if not b.loose and not self._sizes.is_soft(b.poly))
        return max(
            (b for b in firm if self._sizes.reach(b.poly) >= enough),
            key=lambda bound: self._sizes.reach(bound.poly),
            default=most,
        )

    def _merge(self, node: Node) -> Bound:
        # A product with this value is 32-bit only after the arms that are.
        arms = [arm for arm in node.operands if arm.width is not Width.INT64] or node.operands
        return self._largest([self[arm] for arm in arms])

    def _difference(self, left: Node, right: Node) -> Bound:
        if (divisor := _divisor_of_remainder(left, right)) is not None:
            return self._smaller(self[left], Bound(self[divisor].poly - 1))
        whole = left.unwrapped()
        if whole.op is Op.ADD:
            for same, other in (whole.operands, whole.operands[::-1]):
                if same.number == right.number:
                    return self[other]
        if right.uniform:
            difference = Bound(self[left].poly - self[right].poly, self[left].loose)
            sensible = difference.poly.constant is not None or self._sizes.reach(difference.poly) > 0
            return difference if sensible else Bound(self[left].poly, loose=True)
        related = left.sources & right.sources & ~Source.LOADED
        return Bound(self[left].poly, self[left].loose or bool(related))

    def _range(self, start: Node, stop: Node, step: Node) -> Bound:
        stride = self[step].poly
        if self._sizes.reach(stride) < 0:
            return self[start]
        last = Bound(self[stop].poly - 1, self[stop].loose)
        if start.uniform and step.uniform and not self._extents:
            first = self[start].poly
            return Bound(first + (last.poly - first) // stride * stride, last.loose)
        return last

    def _carried(self, node: Node) -> Bound:
        first = self[node.operands[0]]
        if node.next is None or node.next.number == node.number:
            return first
        self._shared.inner_rounds += len(self._at_zero) > 1
        if len(self._at_zero) > (3 if self._shared.inner_rounds <= _MOST_INNER_ROUNDS else 1):
            return self._shared.unknown(node)
        one_round = View(self._shared, (), extents=False)
        one_round._at_zero = {*self._at_zero, node}
        one_round._capped = sum(1 << carried.number for carried in one_round._at_zero) | -(2 << node.number)
        step = one_round[node.next]
        if not node.next.ancestry >> node.number & 1 or not _accumulates(node):
            return self._largest([first, step])
        if step.poly.is_open:
            # A running sum of loaded counts is itself a count of that kind.
            return self._largest([first, step])
        if self._sizes.reach(step.poly) <= 0:
            return first
        if node.trips is None:
            return self._shared.unknown(node, None)
        rounds = self[node.trips]
        return Bound(first.poly + (rounds.poly - 1) * step.poly, first.loose or rounds.loose or step.loose)


def _last_group(index: Poly, members: Poly) -> Poly | None:
    """`(heads - 1) // (heads // groups)` is `groups - 1`, for groups of one size."""
    calls = (atom for atoms in members.terms for atom in atoms if isinstance(atom, Call))
    whole = (c for c in calls if c.function == "floor" and members == Poly.of(c))
    return next((c.arguments[1] - 1 for c in whole if c.arguments[0] == index + 1), None)


def _accumulates(carried: Node) -> bool:
    """Whether the next value is the carried one plus something, on some path."""
    assert carried.next is not None
    pending, seen = [(carried.next, False)], set()
    while pending:
        node, added = pending.pop()
        if node is carried and added:
            return True
        if (node, added) not in seen and node.serial > carried.serial:
            seen.add((node, added))
            if node.op in (Op.ADD, Op.COPY, Op.CAST, Op.MERGE, Op.MAXIMUM, Op.CARRIED):
                pending += [(operand, added or node.op is Op.ADD) for operand in node.operands]
    return False


def _divisor_of_remainder(left: Node, right: Node) -> Node | None:
    """The `n` of `x - x // n * n`."""
    divided = dividend_of(right)
    return divided[1] if divided and divided[0].number == left.number else None


def _end_of_share(start: Node, step: Node) -> Node | None:
    """The `end` of `start + i`, where `i` runs up to `end - start` or to the lesser of that and a share."""
    loop = step.unwrapped()
    if loop.op is Op.RANGE:
        stop = loop.operands[1].unwrapped()
        for length in (o.unwrapped() for o in (stop.operands if stop.op is Op.MINIMUM else [stop])):
            if length.op is Op.SUBTRACT and length.operands[1].number == start.number:
                return length.operands[0]
    return None


def _rejoined(multiple: Node, remainder: Node) -> Node | None:
    """The `x` of `x // n * n + x % n`."""
    rest = remainder.unwrapped()
    if rest.op is Op.REMAINDER:
        divisor = _divisor_of_remainder(rest.operands[0], multiple)
        if divisor is not None and divisor.number == rest.operands[1].number:
            return rest.operands[0]
    return None
