"""Writes conditions and limits as a person would."""

from collections.abc import Mapping
from functools import partial
from itertools import accumulate, islice

from rewriters.ir.notation import written, written_product
from rewriters.ir.polynomial import Call, Poly, Symbol
from rewriters.ranking.plausible import LARGEST_SIZE, LONG_ROLES, Role
from rewriters.ranking.sizes import Sizes
from rewriters.ranking.strides import leading_extent, unpadded
from rewriters.ranking.witness import first_reaching, with_estimates

AS_WRITTEN = "<expression>"  # in a limit whose own source text says it better than the launch's sizes do
_SMALL_ROLES = (Role.TILE, Role.FEW, Role.PROCESSORS)


def condition_text(
    index: Poly, stride: Poly, total: Poly, bits: int, driver: Symbol, values: Mapping[Symbol, int]
) -> str:
    """The shortest form that turns true at the same size."""

    uneven = {
        symbol: 5 * value // 4 + (value > 1) for symbol, value in values.items()
    }  # powers of two hide rounding

    def edge(poly: Poly) -> list[int | None]:
        at = (partial(_value_at, poly, others, driver) for others in (values, uneven))
        return [first_reaching(2**bits, value_at, LARGEST_SIZE) for value_at in at]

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


def rough_text(total: Poly, condition: str, limit: int, at_edge: Mapping[Symbol, int], sizes: Sizes) -> str:
    """The leading product alone, where it is much easier to read, or holds for a batch of one too."""
    extent = leading_extent(total, sizes)
    text = f"{written(extent)} >= 2**{limit.bit_length() - 1}"
    error = abs(extent.evaluate(at_edge.__getitem__) / limit - 1)
    has_few = any(sizes.role(symbol) in (Role.BATCH, Role.HEADS) for symbol in extent.symbols)
    if has_few and " - 1)" in condition and not extent.quotients and 1 / 4096 < error <= 1:
        return text
    return text if error < 1 / 16 and len(text) + 12 < len(condition) else ""


def limit_text(value: Poly, limit: int, sizes: Sizes) -> str:
    """Such as `heads * head_dim < 2**31`. Empty where a user could make nothing of it."""
    extent = leading_extent(with_estimates(value, sizes), sizes)
    capped = (
        s for s in extent.symbols if sizes.role(s) in LONG_ROLES and sizes.most(s) <= Role.TILE.range.most
    )
    axes = [s for s in extent.symbols.difference(capped) if sizes.role(s) not in _SMALL_ROLES]
    calls = [atom for atoms in extent.terms for atom in atoms if isinstance(atom, Call)]
    # A tile's rows times one width of the model, or a part of one axis, is met only after any other limit.
    is_a_width = len(axes) == 1 and sizes.roles[axes[0]].definite and not sizes.role(axes[0]).range.grows
    is_slight = (len(axes) == 1 and calls) or (is_a_width and not extent.symbol)
    if not axes or is_slight or (extent.is_open and (extent.symbol or len(value.symbols) > 1)):
        return ""
    text = " * ".join(sorted(written(extent).split(" * "), key=lambda part: (part.isdigit(), part)))
    if calls or extent.is_open:
        is_plain = all(argument.symbol or argument.constant for call in calls for argument in call.arguments)
        text = written(extent) if calls and is_plain else AS_WRITTEN
    return f"{text} < 2**{limit.bit_length() - 1}"


def _value_at(poly: Poly, others: Mapping[Symbol, int], driver: Symbol, size: int) -> int:
    return poly.evaluate({**others, driver: size}.__getitem__)


def _left_side(index: Poly, stride: Poly, total: Poly) -> str:
    as_product = written_product(index, stride)
    rest = total - index * stride
    if not rest.terms:
        return as_product
    return min(f"{as_product} + {written(rest)}".replace("+ -", "- "), written(total), key=len)
