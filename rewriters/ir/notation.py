"""Writes polynomials as Python expressions that a maintainer can paste into a prompt."""

from collections import Counter

from rewriters.ir.polynomial import ONE, Atom, Monomial, Poly, Symbol, common_factor


def written(poly: Poly) -> str:
    common = common_factor(poly)
    if len(poly.terms) > 1 and common.symbols:
        return written_product(poly.divide_terms(common)[0], common)
    expanded = _expanded(poly)
    counts = Counter(atom for monomial in poly.terms for atom in dict.fromkeys(monomial))
    shared = max(counts, key=lambda atom: (counts[atom], atom.key), default=None)
    if shared is None or counts[shared] < 2:
        return expanded
    quotient, rest = poly.divide_terms(Poly.of(shared))
    nested = f"{written_product(quotient, Poly.of(shared))} + {written(rest)}".replace("+ -", "- ")
    return min(expanded, nested, key=len)


def _expanded(poly: Poly) -> str:
    terms = sorted(poly.terms.items(), key=lambda t: (t[1] < 0, -len(t[0]), [a.key for a in t[0]]))
    text = ""
    for monomial, factor in terms:
        sign = (" - " if text else "-") if factor < 0 else (" + " if text else "")
        text += sign + _term(monomial, abs(factor), alone=len(terms) == 1 and factor > 0)
    return text or "0"


def written_product(*factors: Poly) -> str:
    shown = [factor for factor in factors if factor != ONE]
    if len(shown) < 2:
        return written(shown[0]) if shown else "1"
    return " * ".join(_factor(factor) for factor in shown)


def _factor(poly: Poly) -> str:
    if len(poly.terms) == 1:
        ((monomial, factor),) = poly.terms.items()
        if factor > 0:
            return _term(monomial, factor, alone=False)
    already_a_product = len(poly.terms) > 1 and common_factor(poly).symbols
    return written(poly) if already_a_product else f"({written(poly)})"


def _term(monomial: Monomial, factor: int, *, alone: bool) -> str:
    bare = alone and len(monomial) == 1 and factor == 1
    parts = [_atom(atom, bare=bare) for atom in monomial]
    return " * ".join([*parts, str(factor)] if factor != 1 or not parts else parts)


def _atom(atom: Atom, *, bare: bool) -> str:
    if isinstance(atom, Symbol):
        return atom.name
    if atom.function != "floor":
        return f"{atom.function}({', '.join(map(written, atom.arguments))})"
    dividend, divisor = atom.arguments
    below = written(divisor) if divisor.symbol or not divisor.symbols else f"({written(divisor)})"
    text = f"{_factor(dividend)} // {below}"
    return text if bare else f"({text})"
