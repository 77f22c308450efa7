"""Looks for plausible sizes, fitting one GPU, at which a product overflows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from rewriters.findings import GIB
from rewriters.ir.polynomial import Kind, Poly, Symbol
from rewriters.ir.tensors import Tensor
from rewriters.ranking.plausible import DEFAULT_ELEMENT_BYTES, JOINT_LIMITS, Role
from rewriters.ranking.sizes import Sizes

_INNER_SIZE_FOR_MEMORY = 64
_EVERYDAY_LENGTH = 2048
_ROLES = list(Role)
# Plausible beyond this too, but seldom enough that a finding there is not certain to matter.
_FRINGE = {Role.ELEMENTS: 3 * 2**31, Role.TOKENS: 2_000_000, Role.PAGES: 2**24}


@dataclass(frozen=True)
class Witness:
    driver: Symbol  # the size that grows
    values: Mapping[Symbol, int]  # with the driver at the first size that overflows
    stretched: bool = False  # the other sizes are larger than is typical


@dataclass(frozen=True)
class NoWitness:
    reason: str
    for_want_of_size: bool = False  # nothing rules it out but the table of plausible sizes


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
    def __init__(self, sizes: Sizes, tensors: Sequence[Tensor]) -> None:
        self._sizes = sizes
        self._tensors = [
            (sizes.settle(elements), tensor.element.bytes if tensor.element else DEFAULT_ELEMENT_BYTES)
            for tensor in tensors
            if tensor.layout and (elements := tensor.layout.elements()) and not elements.unwieldy
        ]
        self._results: dict[tuple[Poly, int, tuple[Poly, ...]], Witness | NoWitness] = {}

    def find(self, value: Poly, limit: int, arguments: Sequence[Poly] = ()) -> Witness | NoWitness:
        """`arguments` are factors that stay 32-bit only while they fit in 32 bits."""
        key = value, limit, tuple(arguments)
        if key not in self._results:
            expanded = [with_estimates(argument, self._sizes) for argument in arguments]
            result = self._find(with_estimates(value, self._sizes), limit, expanded)
            if isinstance(result, Witness):
                # A rough stride stays among the values, so that the finding names it as a guess.
                rough = value.symbols & self._sizes.rough_estimates & self._sizes.estimates.keys()
                strides = {
                    s: with_estimates(Poly.of(s), self._sizes).evaluate(result.values.__getitem__)
                    for s in rough
                }
                result = replace(result, values={**result.values, **strides})
            self._results[key] = result
        return self._results[key]

    def holds_without(self, guessed: Sequence[Symbol], value: Poly, witness: Witness, limit: int) -> bool:
        """Whether the product overflows at typical sizes however wrong the guesses are."""
        if witness.driver in guessed or not self._sizes.estimates.keys().isdisjoint(guessed):
            return False
        value = with_estimates(value, self._sizes)
        for symbol in guessed:

            def fixed(size: int, symbol: Symbol = symbol, value: Poly = value) -> Poly:
                return value.substitute(lambda atom: Poly.of(size) if atom is symbol else None)

            extremes = fixed(1), fixed(self._sizes.large(symbol))
            value = min(extremes, key=lambda poly: poly.evaluate(witness.values.__getitem__))
        found = self._find(value, limit, ())
        return isinstance(found, Witness) and not found.stretched and not self.is_at_the_fringe(found)

    def is_at_the_fringe(self, witness: Witness) -> bool:
        size = witness.values[witness.driver]
        return size > _FRINGE.get(self._sizes.role(witness.driver), size) and not self._sizes.given(
            witness.driver
        )

    def fails_at_everyday_sizes(self, value: Poly, limit: int) -> bool:
        """Released kernels do not, so the bound is then more likely wrong than the kernel."""

        def everyday(symbol: Symbol) -> int:
            typical = self._sizes.typical(symbol)
            return min(typical, _EVERYDAY_LENGTH) if self._sizes.role(symbol).range.grows else typical

        return with_estimates(value, self._sizes).evaluate(everyday) >= limit

    def _find(self, value: Poly, limit: int, arguments: Sequence[Poly]) -> Witness | NoWitness:
        sizes = self._sizes
        drivers = [s for s in value.ordered_symbols if sizes.role(s).range.grows or sizes.given(s)]
        drivers.sort(key=lambda symbol: _ROLES.index(sizes.role(symbol)))
        if not drivers:
            return NoWitness("none of its factors grows with the input", for_want_of_size=True)
        reason = small = f"it stays below 2^{limit.bit_length() - 1} at every plausible size"
        if sizes.reach(value) < limit and not value.divides:
            return NoWitness(reason, for_want_of_size=True)
        for start in self._starting_points(value.symbols, drivers):
            values = dict(start.values)

            def value_at(size: int, values: dict[Symbol, int] = values, driver: Symbol = start.driver) -> int:
                values[driver] = size
                return value.evaluate(values.__getitem__)

            edge = first_reaching(limit, value_at, start.values[start.driver])
            if edge is not None:
                witness = replace(start, values={**values, start.driver: edge})
                objection = self._objection(witness, value, arguments)
                if objection is None:
                    return witness
                reason = objection or reason
        return NoWitness(reason, for_want_of_size=reason is small)

    def _starting_points(self, symbols: frozenset[Symbol], drivers: list[Symbol]) -> Iterator[Witness]:
        """Each driver at its most, beside ever less ordinary values of the other sizes."""
        sizes = self._sizes
        given = {symbol: found[0] for symbol in symbols if (found := sizes.given(symbol))}
        for level, stretched in ((sizes.typical, False), (sizes.large, True)):
            for fixed in [given, {}] if given else [given]:
                for driver in drivers:
                    most = sizes.most(driver) if sizes.role(driver).range.grows else 1
                    values = {symbol: fixed.get(symbol) or level(symbol) for symbol in symbols}
                    values[driver] = max(most, fixed.get(driver, 0))
                    yield Witness(driver, values, stretched)
                    if stretched:
                        # A large model, but not also a large batch of long sequences.
                        others = [s for s in drivers if s is not driver and s not in fixed]
                        yield Witness(driver, values | {s: sizes.typical(s) for s in others}, stretched)
        for driver in drivers:
            if sizes.role(driver) in (Role.TOKENS, Role.SEQUENCE):
                values = {
                    s: sizes.most(s) if sizes.role(s) is Role.HIDDEN else sizes.large(s) for s in symbols
                }
                yield Witness(driver, values | {driver: sizes.most(driver)}, stretched=True)

    def _objection(self, witness: Witness, value: Poly, arguments: Sequence[Poly]) -> str | None:
        """Why nobody can run at these sizes; empty where they are merely implausible."""
        sizes, values = self._sizes, witness.values

        def least(symbol: Symbol) -> int:
            return values.get(symbol, 1)

        def modest(symbol: Symbol) -> int:
            grows = sizes.role(symbol).range.grows or sizes.roles[symbol].guessed
            return values.get(symbol, 1 if grows else min(sizes.typical(symbol), _INNER_SIZE_FOR_MEMORY))

        def generous(symbol: Symbol) -> int:
            return values.get(symbol) or (sizes.large(symbol) if sizes.role(symbol) is Role.TILE else 1)

        for guard in sizes.guards:
            guarded = with_estimates(guard.value, sizes)
            if guarded.symbols & values.keys() and guarded.evaluate(generous) > guard.most:
                return "the launch does not allow such a size"
        if any(argument.evaluate(least) >= 2**31 for argument in arguments):
            return "a factor that large is 64-bit already"
        if self._breaks_joint_limit(witness, value):
            return ""
        memory = sum(count.evaluate(modest) * size for count, size in set(self._tensors))
        if memory > sizes.options.gpu_memory_gib * GIB:
            return f"the launch's tensors would not fit in {sizes.options.gpu_memory_gib} GiB at that size"
        return None

    def _breaks_joint_limit(self, witness: Witness, value: Poly) -> bool:
        sizes = self._sizes
        for monomial in value.terms:
            symbols = {symbol for atom in monomial for symbol in atom.symbols}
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
