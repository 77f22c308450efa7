"""How far a witness's sizes can be believed."""

from collections.abc import Mapping

from rewriters.findings import GIB
from rewriters.ir.polynomial import Kind, Poly, Symbol
from rewriters.ranking import names
from rewriters.ranking.plausible import LONG_ROLES, Role
from rewriters.ranking.sizes import Sizes
from rewriters.ranking.witness import Witness

_PLAIN_WEIGHT = 24
_CROWDED_GIB = 40, 80  # tensors of that size leave a common GPU little room, or none


def sway(total: Poly, values: Mapping[Symbol, int]) -> tuple[list[Symbol], list[Symbol]]:
    """The sizes that it grows with, and those that it shrinks with, by more than rounding."""
    now = total.evaluate(values.__getitem__)
    doubled = {s: total.evaluate({**values, s: 2 * values[s]}.__getitem__) for s in total.ordered_symbols}
    return [s for s in doubled if doubled[s] > 1.01 * now], [s for s in doubled if doubled[s] < 0.9 * now]


def are_known(factors: list[Symbol], witness: Witness, sizes: Sizes) -> bool:
    """Whether the table's values for them are an example that the project would recognise."""

    def is_known(symbol: Symbol) -> bool:
        # A letter tells little, but for its place in a whole shape.
        told = any(len(name) > 2 for name in symbol.names or sizes.roles.names_of(symbol))
        placed = symbol.layout is not None and (symbol.layout.rank is not None or symbol.axis == 0)
        if sizes.role(symbol) is Role.TILE and not symbol.layout:
            return bool(symbol.choices)  # the project has its own, and would not know the table's
        return bool(symbol.choices) or ((told or placed) and not sizes.is_guessed(symbol))

    as_read = witness.role in (sizes.role(witness.driver), Role.ROWS) and not witness.stretched
    as_read &= not names.is_stride(witness.driver.name)  # no user knows a size by its stride
    roles = [sizes.role(symbol) for symbol in factors]
    # Heads are the parts of a row, so one of the two is misread where a whole row stands beside them.
    as_read &= not (Role.HIDDEN in roles and (Role.HEADS in roles or Role.HEAD_SIZE in roles))
    long = sum(role in LONG_ROLES for role in roles)
    return factors == [witness.driver] or (all(map(is_known, factors)) and as_read and long < 2)


def oddities(total: Poly, witness: Witness, sizes: Sizes) -> int:
    """Reasons why these sizes may not occur together. An operation leads with an example that has few."""
    unknown = any(sizes.role(symbol) is Role.UNKNOWN for symbol in total.symbols)
    # A load's range is a guess, as is a size that has to count something else than it seems to.
    driver, read = witness.driver, sizes.role(witness.driver)
    as_read = witness.role in (read, Role.TOKENS if read is Role.UNKNOWN else Role.ROWS)
    guessed = (driver.kind is Kind.OPEN and sizes.is_guessed(driver)) or not as_read
    crowded = sum(witness.bytes_held > gib * GIB for gib in _CROWDED_GIB)
    tangled = total.weight > _PLAIN_WEIGHT
    return guessed + witness.stretched + has_two_lengths(total, sizes) + unknown + tangled + crowded


def stays_small(tensor: str, factors: list[Symbol], sizes: Sizes) -> bool:
    """One layer's weight, or a few values for each token, is seldom the largest tensor."""
    is_a_stack = any(sizes.role(symbol) in (Role.EXPERTS, Role.VOCABULARY) for symbol in factors)
    return names.is_thin_tensor(tensor) or (names.is_weight(tensor) and not is_a_stack)


def has_two_lengths(total: Poly, sizes: Sizes) -> bool:
    """Whether a term multiplies two sizes that the workload sets, which need not be large together."""
    terms = ({symbol for atom in atoms for symbol in atom.symbols} for atoms in total.terms)
    return any(sum(sizes.role(symbol) in LONG_ROLES for symbol in term) > 1 for term in terms)
