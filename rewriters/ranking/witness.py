"""Looks for plausible sizes, fitting one GPU, at which a product overflows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from rewriters.findings import GIB
from rewriters.ir.polynomial import Call, Kind, Poly, Symbol
from rewriters.ranking.plausible import JOINT_LIMITS, Role
from rewriters.ranking.sizes import Sizes
from rewriters.ranking.strides import leading_extent

# What a size is taken to be at least, where the question is whether a launch's tensors can fit.
_LEAST = {Role.HEAD_SIZE: 64, Role.HIDDEN: 64}
_EVERYDAY_LENGTH = 2048
_MOST_HALVINGS = 64
_ROLES = list(Role)


@dataclass(frozen=True)
class Witness:
    driver: Symbol  # the size that grows
    role: Role  # what it is taken to count
    values: Mapping[Symbol, int]  # with the driver at the first size that overflows
    stretched: bool = False  # the other sizes are larger than is typical
    bytes_held: int = 0  # by the launch's tensors, at least


@dataclass(frozen=True)
class NoWitness:
    reason: str
    is_limit: bool = True  # false where the source itself rules such sizes out


def first_reaching(limit: int, value_at: Callable[[int], int], most: int) -> int | None:
    """The smallest size up to `most` at which a value that never shrinks reaches `limit`."""
    top = value_at(most)
    if top < limit:
        return None
    bottom = value_at(1)
    if bottom >= limit:
        return 1
    # Nearly every bound is about linear, so start where the straight line crosses and step outwards.
    low, high, step = 1, most, 1
    probe = 1 - (bottom - limit) * (most - 1) // (top - bottom)
    while low < probe < high or (probe == most and step == 1):
        if value_at(probe) >= limit:
            high, probe = probe, probe - step
        else:
            low, probe = probe, probe + step
        step *= 4
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if value_at(middle) >= limit else (middle, high)
    return high


def with_estimates(poly: Poly, sizes: Sizes) -> Poly:
    def estimate(atom: object) -> Poly | None:
        return sizes.estimates.get(atom) if isinstance(atom, Symbol) and not sizes.given(atom) else None

    return poly.substitute(estimate) if poly.symbols & sizes.estimates.keys() else poly


class Search:
    def __init__(self, sizes: Sizes, extents: Callable[[], set[tuple[Poly, int]]]) -> None:
        """`extents` gives the least number of elements in each tensor, with an element's bytes."""
        self._sizes = sizes
        self._extents = cache(extents)
        self._results: dict[tuple[Poly, int, tuple[Poly, ...]], Witness | NoWitness] = {}

    def find(self, value: Poly, limit: int, arguments: Sequence[Poly] = ()) -> Witness | NoWitness:
        """`arguments` are factors that stay 32-bit only while they fit in 32 bits."""
        key = value, limit, tuple(arguments)
        if key not in self._results:
            expanded = [with_estimates(argument, self._sizes) for argument in arguments]
            self._results[key] = self._find(with_estimates(value, self._sizes), limit, expanded)
        return self._results[key]

    def fails_at_everyday_sizes(self, value: Poly, limit: int) -> bool:
        """Released kernels do not, so the bound is then more likely wrong than the kernel."""

        def everyday(symbol: Symbol) -> int:
            typical = self._sizes.typical(symbol)
            return min(typical, _EVERYDAY_LENGTH) if self._sizes.role(symbol).range.grows else typical

        return with_estimates(value, self._sizes).evaluate(everyday) >= limit

    def _find(self, value: Poly, limit: int, arguments: Sequence[Poly]) -> Witness | NoWitness:
        verdict = NoWitness("it spans one axis, or only sizes of the model")
        if leading_extent(value, self._sizes) in self._sizes.sides:
            return verdict
        quotients = value.quotients
        for start in self._starting_points(value, limit):
            values = dict(start.values)
            for quotient in quotients:
                self._make_it_a_size(quotient, values)
            self._bring_within_guards(values, start.driver)

            def value_at(size: int, values: dict[Symbol, int] = values, driver: Symbol = start.driver) -> int:
                values[driver] = size
                return value.evaluate(values.__getitem__)

            edge = first_reaching(limit, value_at, values[start.driver])
            if edge is not None:
                witness = replace(start, values={**values, start.driver: edge})
                if (objection := self._objection(witness, arguments)) is not None:
                    verdict = objection
                elif not self._breaks_joint_limit(witness, value):
                    return replace(witness, bytes_held=sum(self._bytes(witness.values)))
        return verdict

    def _make_it_a_size(self, quotient: Call, values: dict[Symbol, int]) -> None:
        """One size over another is not zero. The table's values need not go together like that."""
        dividend, divisor = quotient.arguments
        for symbol in dividend.ordered_symbols:
            most = self._sizes.most(symbol)
            while not quotient.evaluate(values.__getitem__) and 2 * values[symbol] <= most:
                values[symbol] *= 2
        for symbol in divisor.ordered_symbols:
            while not quotient.evaluate(values.__getitem__) and values[symbol] > 1:
                values[symbol] //= 2

    def _bring_within_guards(self, values: dict[Symbol, int], driver: Symbol) -> None:
        """A check on the other sizes rules out the table's values, and not the overflow."""
        sizes = self._sizes
        for value, most in sizes.guards:
            if driver not in value.symbols and not value.symbols.isdisjoint(values):
                free = [s for s in value.ordered_symbols if s in values and not (s.choices or sizes.given(s))]
                while value.evaluate(lambda s: values.get(s, 1)) > most and any(values[s] > 1 for s in free):
                    values[max(free, key=values.__getitem__)] //= 2

    def _starting_points(self, value: Poly, limit: int) -> Iterator[Witness]:
        """Each driver at its most, beside ever less ordinary values of the other sizes."""
        sizes, symbols = self._sizes, value.symbols
        drivers = {
            s: sizes.role(s) for s in value.ordered_symbols if sizes.role(s).range.grows or sizes.given(s)
        }
        drivers = dict(sorted(drivers.items(), key=lambda driver: _ROLES.index(driver[1])))
        given = {symbol: found[0] for symbol in symbols if (found := sizes.given(symbol))}
        levels = ((sizes.typical, False), (sizes.large, True)) * (
            sizes.reach(value) >= limit or bool(value.quotients)
        )
        for level, stretched in levels:
            for fixed in [given, {}] if given else [given]:
                for driver, role in drivers.items():
                    values = {symbol: fixed.get(symbol) or level(symbol) for symbol in symbols}
                    values[driver] = max(sizes.most(driver) if role.range.grows else 1, fixed.get(driver, 0))
                    yield Witness(driver, role, values, stretched)
                    if stretched:
                        # A large model, but not also a large batch of long sequences.
                        others = [s for s in drivers if s is not driver and s not in fixed]
                        yield Witness(driver, role, values | {s: sizes.typical(s) for s in others}, stretched)
        # An extent of unknown meaning can grow, whatever its place or its letter suggested.
        of_planes = sizes.spans_planes(value)
        drivers = {
            s: role for s, role in drivers.items() if role in (Role.TOKENS, Role.SEQUENCE) or of_planes
        }
        drivers |= {s: most for s in value.ordered_symbols if (most := sizes.may_count(s, value))}

        def each_at_its_most(values: dict[Symbol, int], stretched: bool) -> Iterator[Witness]:
            for driver, role in drivers.items():
                yield Witness(driver, role, values | {driver: sizes.most(driver, role)}, stretched)

        for level, stretched in ((sizes.typical, False), (sizes.large, True), (sizes.widest, True)):
            yield from each_at_its_most({symbol: level(symbol) for symbol in symbols}, stretched)
        if whole_rows := sizes.unsplit_rows(value):
            yield from each_at_its_most({s: sizes.typical(s) for s in symbols} | whole_rows, True)
        # A workload may be cut into one share only.
        shares = {q.arguments[1].symbol for q in value.quotients if q.function == "cdiv"} - {None}
        if whole := [s for s in symbols & shares if sizes.role(s) is Role.UNKNOWN and not s.choices]:
            yield from each_at_its_most({s: sizes.widest(s) for s in symbols} | dict.fromkeys(whole, 1), True)
        yield from self._scaled_down(value, limit)

    def _scaled_down(self, value: Poly, limit: int) -> Iterator[Witness]:
        """Typical sizes may be too much together for the GPU or the grid, where smaller ones overflow too."""
        sizes = self._sizes
        values = {symbol: sizes.typical(symbol) for symbol in value.ordered_symbols}
        free = [symbol for symbol in values if not (symbol.choices or sizes.given(symbol))]
        for step in range(_MOST_HALVINGS if free else 0):
            if value.evaluate(values.__getitem__) < 2 * limit:
                grown = (s for s in free if step and sizes.role(s).range.grows)
                yield from (Witness(s, sizes.role(s), values | {s: sizes.most(s)}, True) for s in grown)
                return
            largest = max(free, key=values.__getitem__)
            values[largest] = max(values[largest] // 2, 1)

    def _objection(self, witness: Witness, arguments: Sequence[Poly]) -> NoWitness | None:
        """Why nobody can run at these sizes."""
        sizes, values = self._sizes, witness.values
        for guard in sizes.guards:
            guarded = with_estimates(guard.value, sizes)
            if guarded.symbols & values.keys() and self._least(guarded, values, {}) > guard.most:
                # Where it leaves a size free, a larger one than the table's may still overflow.
                free = (s for s in values if s not in guarded.symbols and sizes.role(s) is not Role.TILE)
                return NoWitness("the launch does not allow such a size", is_limit=any(free))
        if any(argument.evaluate(lambda symbol: values.get(symbol, 1)) >= 2**31 for argument in arguments):
            return NoWitness("a factor that large is 64-bit already", is_limit=False)
        if max(self._bytes(values), default=0) > sizes.options.gpu_memory_gib * GIB:
            return NoWitness(
                f"a tensor of the launch would not fit in {sizes.options.gpu_memory_gib} GiB at that size"
            )
        return None

    def _bytes(self, values: Mapping[Symbol, int]) -> list[int]:
        return [size * self._least(count, values, _LEAST) for count, size in self._extents()]

    def _least(self, count: Poly, values: Mapping[Symbol, int], least: Mapping[Role, int]) -> int:
        """A size that the witness leaves free is small, or large where it divides."""
        sizes, count = self._sizes, with_estimates(count, self._sizes)
        free = [symbol for symbol in count.ordered_symbols if symbol not in values]
        least = {} if sizes.spans_planes(count) else least  # an image may have one channel
        wide = {s: least.get(sizes.role(s), 1) for s in count.symbols if not sizes.is_guessed(s)}
        chosen = {s: values.get(s) or min(sizes.typical(s), wide.get(s, 1)) for s in count.symbols}
        for symbol in free:
            options = chosen, {**chosen, symbol: sizes.most(symbol)}
            chosen = min(options, key=lambda option: count.evaluate(option.__getitem__))
        return count.evaluate(chosen.__getitem__)

    def _breaks_joint_limit(self, witness: Witness, value: Poly) -> bool:
        sizes = self._sizes
        loaded = {s for s in value.symbols if s.kind is Kind.OPEN and sizes.is_guessed(s)}
        for monomial in value.terms:
            symbols = {symbol for atom in monomial for symbol in atom.symbols} - loaded
            multiplied = [atom for atom in monomial if isinstance(atom, Symbol)]
            for (first_role, second_role), most in JOINT_LIMITS.items():
                for first in (s for s in symbols if sizes.role(s) is first_role):
                    for second in (s for s in symbols if sizes.role(s) is second_role):
                        divided = second not in multiplied and not second_role.range.grows
                        users = sizes.given(first), sizes.given(second)
                        allowed = max(most, users[0][0] * users[1][0]) if users[0] and users[1] else most
                        # A table with a row for each slot of a pool is padded to the longest sequence.
                        pooled = (
                            witness.stretched and first.kind is Kind.OPEN and second_role is Role.SEQUENCE
                        )
                        if (
                            not divided
                            and not pooled
                            and witness.values[first] * witness.values[second] > allowed
                        ):
                            return True
        return False
