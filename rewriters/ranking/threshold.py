"""Turns a witness into the arithmetic that a maintainer reads: condition, first failing size, example."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, islice

from rewriters.findings import GIB, UNUSUAL, Basis, Edge, Example, Origin, Size, Threshold
from rewriters.ir.notation import written, written_product
from rewriters.ir.polynomial import Atom, Call, Kind, Monomial, Poly, Symbol, apply, next_power_of_two
from rewriters.ir.tensors import Element
from rewriters.ranking import names
from rewriters.ranking.plausible import DEFAULT_ELEMENT_BYTES, Role
from rewriters.ranking.sizes import Sizes
from rewriters.ranking.strides import leading_extent, unpadded
from rewriters.ranking.witness import Witness, first_reaching, with_estimates

AS_WRITTEN = "<expression>"  # in a limit whose own source text says it better than the launch's sizes do
_LARGEST_SIZE = 2**62
_PLAIN_WEIGHT = 24
_CROWDED_GIB = 40, 80  # tensors of that size leave a common GPU little room, or none
_ESTIMATE_DOUBT = 4  # how far off a stride may be that only the kernel's walk shows
_ANY_SIZE = 256  # two launches may read one size differently, so offsets are compared at this
_SQUARE = 46_341  # the side of the least square that overflows
_LONGEST_CONDITION = 80
_LONG_ROLES = (Role.TOKENS, Role.SEQUENCE, Role.BLOCKS, Role.PAGES, Role.ELEMENTS)
_SMALL_ROLES = (Role.TILE, Role.FEW, Role.PROCESSORS)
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
        size = first_reaching(2**bits, lambda size: at(grown_total, size), _LARGEST_SIZE)
        if size is not None:
            edges.append(Edge(bits, size, at(grown_index, size), tensor_bytes(size)))
    limit = 1 << overflow.bits - overflow.signed
    failing = first_reaching(limit, lambda size: at(grown_index * grown_stride, size), _LARGEST_SIZE)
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
    condition = _condition(index, stride, total, edges[0].bits, driver, alone)
    factors, divisors = _sway(total, alone | {driver: edges[0].size})
    is_plain = not (overflow.loose or divisors)
    roughly = _roughly(total, condition, limit, alone | {driver: edges[0].size}, sizes) * is_plain
    is_legible = is_plain and len(roughly or condition) <= _LONGEST_CONDITION
    # A condition on an index that is loaded only repeats the expression.
    basis = Basis.CONDITION if is_legible and not total.is_open else Basis.LIMIT
    unfollowed = driver.kind is Kind.OPEN and not overflow.loaded  # so its name is all that is known of it
    known = (
        is_legible and not unfollowed and _are_known([s for s in factors if s not in twins], witness, sizes)
    )
    if is_users or known:
        basis = Basis.SIZES
    oddities = _oddities(tied[2], witness, sizes) + unfollowed + 2 * (overflow.loose or overflow.idle)
    oddities += overflow.as_view + _stays_small(overflow.tensor, factors, sizes)
    rarity = edges[0].size / role.range.large
    if role is Role.PAGES and overflow.loaded and overflow.is_term:
        rarity = min(rarity, 1)  # a pool is made as large as the GPU allows, whatever the workload
    doubt = 1 if parts[2] == overflow.total else _ESTIMATE_DOUBT
    is_trusted = is_plain and not (total.is_open and _has_two_lengths(tied[2], sizes))
    return Threshold(
        condition=condition,
        quantity=" = ".join([" * ".join(symbol.name for symbol in grown), *(s.name for s in twins)]),
        unit="blocks" if driver.name.startswith("gridDim.") else role.range.unit,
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
        load=total.evaluate((alone | dict.fromkeys(factors, _ANY_SIZE)).__getitem__)
        / limit
        / doubt
        * is_trusted,
        untyped=overflow.untyped,
        ends_unsigned=overflow.ends_unsigned,
    )


def _roughly(total: Poly, condition: str, limit: int, at_edge: Mapping[Symbol, int], sizes: Sizes) -> str:
    """The leading product alone, where it is much easier to read, or holds for a batch of one too."""
    extent = leading_extent(total, sizes)
    text = f"{written(extent)} >= 2**{limit.bit_length() - 1}"
    error = abs(extent.evaluate(at_edge.__getitem__) / limit - 1)
    has_few = any(sizes.role(symbol) in (Role.BATCH, Role.HEADS) for symbol in extent.symbols)
    if has_few and " - 1)" in condition and not extent.quotients and 1 / 4096 < error <= 1:
        return text
    return text if error < 1 / 16 and len(text) + 12 < len(condition) else ""


def _sway(total: Poly, values: Mapping[Symbol, int]) -> tuple[list[Symbol], list[Symbol]]:
    """The sizes that it grows with, and those that it shrinks with, by more than rounding."""
    now = total.evaluate(values.__getitem__)
    doubled = {s: total.evaluate({**values, s: 2 * values[s]}.__getitem__) for s in total.ordered_symbols}
    return [s for s in doubled if doubled[s] > 1.01 * now], [s for s in doubled if doubled[s] < 0.9 * now]


def _are_known(factors: list[Symbol], witness: Witness, sizes: Sizes) -> bool:
    """Whether the table's values for them are an example that the project would recognise."""

    def is_known(symbol: Symbol) -> bool:
        # A letter tells little, but for its place in a whole shape.
        told = any(len(name) > 2 for name in symbol.names or sizes.roles.names_of(symbol))
        placed = symbol.layout is not None and (symbol.layout.rank is not None or symbol.axis == 0)
        return bool(symbol.choices) or ((told or placed) and not sizes.is_guessed(symbol))

    as_read = witness.role in (sizes.role(witness.driver), Role.ROWS) and not witness.stretched
    as_read &= not names.is_stride(witness.driver.name)  # no user knows a size by its stride
    roles = [sizes.role(symbol) for symbol in factors]
    # Heads are the parts of a row, so one of the two is misread where a whole row stands beside them.
    as_read &= not (Role.HIDDEN in roles and (Role.HEADS in roles or Role.HEAD_SIZE in roles))
    long = sum(role in _LONG_ROLES for role in roles)
    return factors == [witness.driver] or (all(map(is_known, factors)) and as_read and long < 2)


def _stays_small(tensor: str, factors: list[Symbol], sizes: Sizes) -> bool:
    """One layer's weight, or a few values for each token, is seldom the largest tensor."""
    is_a_stack = any(sizes.role(symbol) in (Role.EXPERTS, Role.VOCABULARY) for symbol in factors)
    return names.is_thin_tensor(tensor) or (names.is_weight(tensor) and not is_a_stack)


def _has_two_lengths(total: Poly, sizes: Sizes) -> bool:
    """Whether a term multiplies two sizes that the workload sets, which need not be large together."""
    terms = ({symbol for atom in atoms for symbol in atom.symbols} for atoms in total.terms)
    return any(sum(sizes.role(symbol) in _LONG_ROLES for symbol in term) > 1 for term in terms)


def _oddities(total: Poly, witness: Witness, sizes: Sizes) -> int:
    """Reasons why these sizes may not occur together. An operation leads with an example that has few."""
    unknown = any(sizes.role(symbol) is Role.UNKNOWN for symbol in total.symbols)
    # A load's range is a guess, as is a size that has to count something else than it seems to.
    driver, read = witness.driver, sizes.role(witness.driver)
    as_read = witness.role in (read, Role.TOKENS if read is Role.UNKNOWN else Role.ROWS)
    guessed = (driver.kind is Kind.OPEN and sizes.is_guessed(driver)) or not as_read
    crowded = sum(witness.bytes_held > gib * GIB for gib in _CROWDED_GIB)
    tangled = total.weight > _PLAIN_WEIGHT
    return guessed + witness.stretched + _has_two_lengths(total, sizes) + unknown + tangled + crowded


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


def limit_text(value: Poly, limit: int, sizes: Sizes) -> str:
    """Such as `heads * head_dim < 2**31`. Empty where a user could make nothing of it."""
    extent = leading_extent(with_estimates(value, sizes), sizes)
    capped = (
        s for s in extent.symbols if sizes.role(s) in _LONG_ROLES and sizes.most(s) <= Role.TILE.range.most
    )
    axes = [s for s in extent.symbols.difference(capped) if sizes.role(s) not in _SMALL_ROLES]
    calls = [atom for atoms in extent.terms for atom in atoms if isinstance(atom, Call)]
    # A tile's rows times one width of the model, or a part of one axis, is met only after any other limit.
    is_slight = len(axes) == 1 and (calls or not (extent.symbol or sizes.role(axes[0]).range.grows))
    if not axes or extent.is_open or is_slight:
        return ""
    text = " * ".join(sorted(written(extent).split(" * "), key=lambda part: (part.isdigit(), part)))
    if calls:
        is_plain = all(argument.symbol or argument.constant for call in calls for argument in call.arguments)
        text = written(extent) if is_plain else AS_WRITTEN
    return f"{text} < 2**{limit.bit_length() - 1}"


def _condition(
    index: Poly, stride: Poly, total: Poly, bits: int, driver: Symbol, values: Mapping[Symbol, int]
) -> str:
    """The shortest form that turns true at the same size."""

    uneven = {
        symbol: 5 * value // 4 + (value > 1) for symbol, value in values.items()
    }  # powers of two hide rounding

    def edge(poly: Poly) -> list[int | None]:
        at = (partial(_value_at, poly, others, driver) for others in (values, uneven))
        return [first_reaching(2**bits, value_at, _LARGEST_SIZE) for value_at in at]

    forms = [f"{_left_side(index, stride, total)} >= 2**{bits}"]
    terms = (unpadded(Poly({atoms: scale})) for atoms, scale in total.terms.items())
    largest = sorted(terms, key=lambda term: -abs(_value_at(term, values, driver, values[driver])))
    edges = edge(total)
    for leading in islice(accumulate(largest), 3):
        forms += [
            f"{written(leading)} {sign} 2**{bits}"
            for sign, less in ((">=", 0), (">", 1))
            if edge(leading - less) == edges
        ]
    return min(forms, key=lambda form: len(form.replace(">=", ">")))


def _value_at(poly: Poly, others: Mapping[Symbol, int], driver: Symbol, size: int) -> int:
    return poly.evaluate({**others, driver: size}.__getitem__)


def _left_side(index: Poly, stride: Poly, total: Poly) -> str:
    as_product = written_product(index, stride)
    rest = total - index * stride
    if not rest.terms:
        return as_product
    return min(f"{as_product} + {written(rest)}".replace("+ -", "- "), written(total), key=len)
