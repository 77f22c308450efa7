"""Turns a witness into the arithmetic that a maintainer reads: condition, first failing size, example."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from rewriters.findings import UNUSUAL, Basis, Edge, Example, Origin, Size, Threshold
from rewriters.ir.polynomial import Atom, Call, Kind, Monomial, Poly, Symbol, apply, next_power_of_two
from rewriters.ir.tensors import Element
from rewriters.ranking import credibility
from rewriters.ranking.plausible import DEFAULT_ELEMENT_BYTES, LARGEST_SIZE, Role
from rewriters.ranking.sizes import Sizes
from rewriters.ranking.witness import Witness, first_reaching
from rewriters.ranking.wording import condition_text, rough_text

_ESTIMATE_DOUBT = 4  # how far off a stride may be that only the kernel's walk shows
_ANY_SIZE = 256  # two launches may read one size differently, so offsets are compared at this
_SQUARE = 46_341  # the side of the least square that overflows
_LONGEST_CONDITION = 80
_ROW_ROLES = (Role.BATCH, Role.SEQUENCE)


@dataclass(frozen=True)
class Overflow:
    """`index * stride` is the product; `total` is the 32-bit sum that it leads, or the product again."""

    index: Poly
    stride: Poly
    total: Poly
    signed: bool
    element: Element | None
    bits: int = 32
    tensor: str = ""
    is_term: bool = True
    loose: bool = False  # no run may reach its bound
    idle: bool = False  # no address and no size in sight is made of it
    loaded: bool = False  # its index comes from memory
    untyped: str = ""
    as_view: bool = False
    ends_unsigned: bool = False


def wrapped(value: int, *, signed: bool, bits: int = 32) -> int:
    half = 1 << bits - 1 if signed else 0
    return (value + half) % (1 << bits) - half


def threshold(overflow: Overflow, witness: Witness, sizes: Sizes) -> Threshold | None:
    """With the user's sizes wherever they leave a size at which the product overflows.

    None where a mask on the sum keeps the product from every overflowing value.
    """
    found = _threshold(overflow, witness, sizes, use_given=True)
    if found and found.example.true_value == found.example.wrapped_value:
        return replace(found, failing=_threshold(overflow, witness, sizes, use_given=True, grow=True))
    return found or _threshold(overflow, witness, sizes, use_given=False)


def _threshold(
    overflow: Overflow, witness: Witness, sizes: Sizes, *, use_given: bool, grow: bool = False
) -> Threshold | None:
    driver = witness.driver

    def spelt_out(atom: Atom) -> Poly | None:
        # A stride keeps its own name unless the size that grows is inside it.
        estimate = sizes.estimates.get(atom) if isinstance(atom, Symbol) else None
        return estimate if estimate and driver in estimate.symbols else None

    parts = [poly.substitute(spelt_out) for poly in (overflow.index, overflow.stride, overflow.total)]
    symbols = sorted({symbol for poly in parts for symbol in poly.symbols}, key=lambda symbol: symbol.key)
    chosen = {symbol: _choose(symbol, witness, sizes, use_given=use_given) for symbol in symbols}
    if driver not in chosen:
        return None
    values = {symbol: size.value for symbol, size in chosen.items()}
    index, stride, total = parts
    if (total - index * stride).evaluate(values.__getitem__) > (index * stride).evaluate(values.__getitem__):
        total = index * stride  # another term leads the sum, and has a finding of its own

    twins = _twins(driver, overflow.total, values, sizes)
    tied = [
        poly.substitute(lambda atom: Poly.of(driver) if atom in twins else None)
        for poly in (index, stride, total)
    ]
    grown, (grown_index, grown_stride, grown_total) = _rows_together(driver, tied, sizes)
    element_bytes = overflow.element.bytes if overflow.element else DEFAULT_ELEMENT_BYTES

    def at(poly: Poly, size: int) -> int:
        return poly.evaluate(lambda symbol: size if symbol is driver else values[symbol])

    def tensor_bytes(size: int) -> int:
        if total != index * stride:
            return (at(grown_total, size) + 1) * element_bytes
        return (at(grown_index, size) + 1) * at(grown_stride, size) * element_bytes

    edges = []
    for bits in range(overflow.bits - overflow.signed, overflow.bits + 1):
        size = first_reaching(2**bits, lambda size: at(grown_total, size), LARGEST_SIZE)
        if size is not None:
            edges.append(Edge(bits, size, at(grown_index, size), tensor_bytes(size)))
    limit = 1 << overflow.bits - overflow.signed
    failing = first_reaching(limit, lambda size: at(grown_index * grown_stride, size), LARGEST_SIZE)
    if not edges or failing is None:
        return None

    others = 1
    for symbol in grown:
        others *= values[symbol] if symbol is not driver else 1
    least = -(-max(failing, edges[0].size) // others)
    is_users = any(size.origin is not Origin.TABLE for size in chosen.values())
    if is_users and not sizes.within_limits(values | {driver: least}):
        return None  # beside the user's example sizes it fails only past the declared limits
    if chosen[driver].origin is Origin.TABLE or grow:
        round_size = max(min(next_power_of_two(least), sizes.most(driver, witness.role)), least)
        allowed = sizes.within_limits(values | dict.fromkeys([driver, *twins], round_size), sizes.guards)
        chosen[driver] = Size(driver.name, round_size if allowed else least, Origin.TABLE)
    chosen |= {twin: replace(chosen[driver], name=twin.name) for twin in twins}
    example_size = chosen[driver].value * others
    example_index, example_stride = at(grown_index, example_size), at(grown_stride, example_size)
    true_value = example_index * example_stride
    role = Role.TOKENS if len(grown) > 1 else witness.role
    alone = values | dict.fromkeys(set(grown) - {driver}, 1) | dict.fromkeys(twins, edges[0].size)
    condition = condition_text(index, stride, total, edges[0].bits, driver, alone)
    factors, divisors = credibility.sway(total, alone | {driver: edges[0].size})
    is_plain = not (overflow.loose or divisors)
    roughly = rough_text(total, condition, limit, alone | {driver: edges[0].size}, sizes) * is_plain
    is_legible = is_plain and len(roughly or condition) <= _LONGEST_CONDITION
    # A condition on an index that is loaded only repeats the expression.
    basis = Basis.CONDITION if is_legible and not total.is_open else Basis.LIMIT
    unfollowed = driver.kind is Kind.OPEN and not overflow.loaded  # so its name is all that is known of it
    known = (
        is_legible
        and not unfollowed
        and credibility.are_known([s for s in factors if s not in twins], witness, sizes)
    )
    if is_users or known:
        basis = Basis.SIZES
    oddities = (
        credibility.oddities(tied[2], witness, sizes) + unfollowed + 2 * (overflow.loose or overflow.idle)
    )
    oddities += overflow.as_view + credibility.stays_small(overflow.tensor, factors, sizes)
    rarity = edges[0].size / role.range.large
    if role is Role.PAGES and overflow.loaded and overflow.is_term:
        rarity = min(rarity, 1)  # a pool is made as large as the GPU allows, whatever the workload
    doubt = 1 if parts[2] == overflow.total else _ESTIMATE_DOUBT
    is_trusted = is_plain and not (total.is_open and credibility.has_two_lengths(tied[2], sizes))
    counts_blocks = role is Role.PAGES and driver.kind is Kind.SIZE
    share = total.evaluate((alone | dict.fromkeys(factors, _ANY_SIZE)).__getitem__) / limit
    return Threshold(
        condition=condition,
        quantity=" = ".join([" * ".join(symbol.name for symbol in grown), *(s.name for s in twins)]),
        unit="blocks" if driver.name.startswith("gridDim.") or counts_blocks else role.range.unit,
        edges=tuple(edges),
        example=Example(
            example_index,
            example_stride,
            true_value,
            wrapped(true_value, signed=overflow.signed, bits=overflow.bits),
            tensor_bytes(example_size),
        ),
        sizes=tuple(chosen[s] for s in symbols if s in total.symbols | index.symbols | stride.symbols),
        element_bytes=element_bytes,
        element_bytes_known=overflow.element is not None,
        rarity=rarity * doubt + (UNUSUAL + 1) ** oddities - 1,
        basis=basis,
        roughly=roughly,
        tensor=overflow.tensor * overflow.is_term,
        is_term=overflow.is_term,
        factors=frozenset(symbol.name for symbol in factors),
        load=share / doubt * is_trusted,
        untyped=overflow.untyped,
        ends_unsigned=overflow.ends_unsigned,
    )


def _choose(symbol: Symbol, witness: Witness, sizes: Sizes, *, use_given: bool) -> Size:
    if use_given and (given := sizes.given(symbol)):
        return Size(symbol.name, *given)
    if symbol in sizes.estimates and not sizes.given(symbol):
        parts = {s: _choose(s, witness, sizes, use_given=use_given) for s in sizes.estimates[symbol].symbols}
        origins = {part.origin for part in parts.values()}
        value = sizes.estimates[symbol].evaluate(lambda part: parts[part].value)
        return Size(symbol.name, value, origins.pop() if len(origins) == 1 else Origin.TABLE)
    return Size(symbol.name, witness.values.get(symbol) or sizes.typical(symbol), Origin.TABLE)


def _twins(driver: Symbol, total: Poly, values: Mapping[Symbol, int], sizes: Sizes) -> list[Symbol]:
    """The keys' length beside the queries' in one tensor's shape. In self-attention they grow as one."""
    lengths = [s for s in total.ordered_symbols if sizes.role(s) is Role.SEQUENCE and s.kind is Kind.SIZE]
    if not (len(lengths) == 2 and driver in lengths and any({*lengths} <= {*m} for m in total.terms)):
        return []
    are_free = not any(sizes.is_guessed(s) or sizes.given(s) or sizes.most(s) < _SQUARE for s in lengths)
    allowed = are_free and sizes.within_limits({**values, **dict.fromkeys(lengths, _SQUARE)}, sizes.guards)
    return [s for s in lengths if s is not driver and allowed]


def _rows_together(driver: Symbol, polys: list[Poly], sizes: Sizes) -> tuple[list[Symbol], list[Poly]]:
    """Batch and sequence length count as one size, the rows, where only their product matters.

    Gives the sizes that grow, and the polynomials with the driver standing for their product.
    """
    if sizes.role(driver) in _ROW_ROLES:
        for partner in polys[0].ordered_symbols:
            if sizes.role(partner) in _ROW_ROLES and sizes.role(partner) is not sizes.role(driver):
                pair = sorted([driver, partner], key=lambda symbol: symbol.key)
                merged = [m for poly in polys if (m := _merged(poly, pair, driver)) is not None]
                if len(merged) == len(polys):
                    return pair, merged
    return [driver], polys


def _merged(poly: Poly, pair: list[Symbol], quantity: Symbol) -> Poly | None:
    """With `quantity` in place of the pair's product; None if one of the two also stands alone."""
    total = Poly.of(0)
    for monomial, factor in poly.terms.items():
        term = _merged_term(monomial, pair, quantity)
        if term is None:
            return None
        total += term * factor
    return total


def _merged_term(monomial: Monomial, pair: list[Symbol], quantity: Symbol) -> Poly | None:
    if monomial.count(pair[0]) != monomial.count(pair[1]):
        return None
    term = Poly.of(1)
    for atom in monomial:
        if isinstance(atom, Call):
            arguments = [m for a in atom.arguments if (m := _merged(a, pair, quantity)) is not None]
            if len(arguments) < len(atom.arguments):
                return None
            term *= apply(atom.function, *arguments)
        elif atom is not pair[1]:
            term *= Poly.of(quantity if atom is pair[0] else atom)
    return term
