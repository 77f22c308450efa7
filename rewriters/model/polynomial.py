"""Exact integer polynomials over named sizes, with rounding and comparison kept as opaque atoms.

Every size is taken to be at least 1, which is what makes `(a * n - 1) // n == a - 1` true.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from enum import Enum, auto
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rewriters.model.plausible import Role
    from rewriters.model.tensors import Layout

MAX_WEIGHT = 160
_serials = itertools.count()


class Kind(Enum):
    SIZE = auto()
    STRIDE = auto()
    COUNT = auto()  # all the elements of a tensor
    OPEN = auto()  # how far an index runs, where the source does not say


class Symbol:
    """One unknown size, with what the source says about it."""

    weight = 1

    def __init__(
        self,
        label: str = "",
        kind: Kind = Kind.SIZE,
        *,
        layout: Layout | None = None,
        axis: int | None = None,
        role: Role | None = None,
    ) -> None:
        self.label = label  # for a size that no variable holds, such as `config.hidden_size`
        self.names: list[str] = []  # the variables that hold it
        self.kind = kind
        self.layout = layout
        self.axis = axis
        self.role = role  # set where structure alone decides it
        self.formula: Poly | None = None  # what the source asserts it to equal
        self.ceiling: int | None = None  # the length of the slice that it was cut to
        self.choices: tuple[int, ...] = ()  # the values that an autotuner tries
        self.key: tuple[Any, ...] = (next(_serials), "", ())
        self.symbols = frozenset([self])

    @property
    def name(self) -> str:
        if self.names:
            return self.names[0]
        if self.layout is None or self.label:
            return self.label
        member = {
            Kind.SIZE: f"shape[{self.axis}]",
            Kind.STRIDE: f"stride({self.axis})",
            Kind.COUNT: "numel()",
        }
        return f"{self.layout.name or 'tensor'}.{member[self.kind]}"

    def __repr__(self) -> str:
        return self.name


class Call:
    """A function of polynomials that is no polynomial itself."""

    def __init__(self, function: str, *arguments: Poly) -> None:
        self.function = function
        self.arguments = arguments
        self.symbols: frozenset[Symbol] = frozenset().union(*(a.symbols for a in arguments))
        self.weight: int = 1 + sum(a.weight for a in arguments)
        first = min(symbol.key[0] for symbol in self.symbols)
        self.key: tuple[Any, ...] = (first, function, tuple(a.key for a in arguments))
        self._hash = hash(self.key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Call) and self.key == other.key


Atom = Symbol | Call
Monomial = tuple[Atom, ...]


def _monomial(atoms: Iterable[Atom]) -> Monomial:
    return tuple(sorted(atoms, key=lambda atom: atom.key))


class Poly:
    def __init__(self, terms: Mapping[Monomial, int]) -> None:
        self.terms = {monomial: factor for monomial, factor in terms.items() if factor}
        self._symbols: frozenset[Symbol] | None = None

    @staticmethod
    def of(value: Poly | Atom | int) -> Poly:
        if isinstance(value, Poly):
            return value
        return _constant(value) if isinstance(value, int) else Poly({(value,): 1})

    @property
    def symbols(self) -> frozenset[Symbol]:
        if self._symbols is None:
            self._symbols = frozenset().union(*[atom.symbols for monomial in self.terms for atom in monomial])
        return self._symbols

    @cached_property
    def key(self) -> tuple[Any, ...]:
        return tuple(sorted((tuple(a.key for a in m), factor) for m, factor in self.terms.items()))

    @cached_property
    def weight(self) -> int:
        return sum(1 + f.bit_length() // 16 + sum(a.weight for a in m) for m, f in self.terms.items())

    @property
    def unwieldy(self) -> bool:
        """Too large to be a size that anybody wrote. Callers give up here, so that nothing explodes."""
        return self.weight > MAX_WEIGHT

    @property
    def is_open(self) -> bool:
        return any(symbol.kind is Kind.OPEN for symbol in self.symbols)

    @property
    def ordered_symbols(self) -> list[Symbol]:
        return sorted(self.symbols, key=lambda symbol: symbol.key)

    @property
    def constant(self) -> int | None:
        if not self.terms:
            return 0
        return self.terms.get(()) if len(self.terms) == 1 else None

    @property
    def symbol(self) -> Symbol | None:
        """The symbol, if the polynomial is nothing else."""
        if len(self.terms) == 1:
            ((monomial, factor),) = self.terms.items()
            if factor == 1 and len(monomial) == 1 and isinstance(monomial[0], Symbol):
                return monomial[0]
        return None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Poly) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(frozenset(self.terms.items()))

    def __add__(self, other: Poly | int) -> Poly:
        terms = dict(self.terms)
        for monomial, factor in Poly.of(other).terms.items():
            terms[monomial] = terms.get(monomial, 0) + factor
        return Poly(terms)

    def __sub__(self, other: Poly | int) -> Poly:
        return self + Poly({m: -factor for m, factor in Poly.of(other).terms.items()})

    def __mul__(self, other: Poly | int) -> Poly:
        terms: dict[Monomial, int] = {}
        for right, b in Poly.of(other).terms.items():
            for left, a in self.terms.items():
                monomial = _monomial(left + right) if left and right else left or right
                terms[monomial] = terms.get(monomial, 0) + a * b
        return Poly(terms)

    def __floordiv__(self, other: Poly | int) -> Poly:
        return apply("floor", self, Poly.of(other))

    def evaluate(self, value_of: Callable[[Symbol], int]) -> int:
        total = 0
        for monomial, term in self.terms.items():
            for atom in monomial:
                if isinstance(atom, Symbol):
                    term *= value_of(atom)
                else:
                    term *= _FUNCTIONS[atom.function](*(a.evaluate(value_of) for a in atom.arguments))
            total += term
        return total

    def substitute(self, replace: Callable[[Atom], Poly | None]) -> Poly:
        """Rebuilt from the inside out, with `replace`'s answer for each atom that it has one for."""
        total = ZERO
        for monomial, factor in self.terms.items():
            term = Poly.of(factor)
            for atom in monomial:
                term *= _substitute_atom(atom, replace)
            total += term
        return total

    def divide_terms(self, divisor: Poly) -> tuple[Poly, Poly]:
        """The terms that a one-term `divisor` divides, divided; and the other terms."""
        ((atoms, scale),) = divisor.terms.items()
        needed = Counter(atoms)
        quotient, rest = {}, {}
        for monomial, factor in self.terms.items():
            present = Counter(monomial)
            if factor % scale == 0 and needed <= present:
                quotient[_monomial((present - needed).elements())] = factor // scale
            else:
                rest[monomial] = factor
        return Poly(quotient), Poly(rest)

    def __repr__(self) -> str:
        from rewriters.model.notation import written

        return written(self)


@lru_cache(maxsize=1024)
def _constant(value: int) -> Poly:
    return Poly({(): int(value)})


ZERO = Poly.of(0)
ONE = Poly.of(1)


def product(factors: Iterable[Poly]) -> Poly:
    result = ONE
    for factor in factors:
        result *= factor
    return result


def common_factor(*polys: Poly) -> Poly:
    """The largest single term that divides every term of them all."""
    terms = [term for poly in polys for term in poly.terms.items()]
    if not terms:
        return ONE
    shared = Counter(terms[0][0])
    for monomial, _ in terms:
        shared &= Counter(monomial)
    return Poly({_monomial(shared.elements()): math.gcd(*(factor for _, factor in terms))})


def next_power_of_two(value: int) -> int:
    return 1 << max(value - 1, 0).bit_length()


_FUNCTIONS: Mapping[str, Callable[..., int]] = {
    "floor": lambda a, b: a // (b or 1),
    "cdiv": lambda a, b: -(-a // (b or 1)),
    "next_power_of_2": next_power_of_two,
    "min": min,
    "max": max,
}


def apply(function: str, *arguments: Poly) -> Poly:
    """One of floor, cdiv, next_power_of_2, min and max, simplified only where that is exact."""
    constants = [argument.constant for argument in arguments]
    if None not in constants:
        return Poly.of(_FUNCTIONS[function](*constants))
    if function in ("min", "max") and arguments[0] == arguments[1]:
        return arguments[0]
    if function in ("floor", "cdiv"):
        return _divide(function, *arguments)
    return Poly.of(Call(function, *arguments))


def _divide(function: str, dividend: Poly, divisor: Poly) -> Poly:
    if dividend == divisor:
        return ONE
    if function == "floor" and () not in (rounded := dividend - divisor + 1).terms and _is_plain(rounded):
        return _divide("cdiv", rounded, divisor)
    if len(divisor.terms) == 1 and min(divisor.terms.values()) > 0:
        below = int(function == "floor" and dividend.terms.get(()) == -1)
        whole = dividend + below
        if not whole.terms:
            return whole - below
        common = common_factor(whole, divisor)
        dividend, divisor = whole.divide_terms(common)[0] - below, divisor.divide_terms(common)[0]
        if divisor == ONE:
            return dividend
        if not dividend.symbols and not divisor.symbols:
            return apply(function, dividend, divisor)
    return Poly.of(Call(function, dividend, divisor))


def _is_plain(poly: Poly) -> bool:
    return bool(poly.terms) and min(poly.terms.values()) > 0


def _substitute_atom(atom: Atom, replace: Callable[[Atom], Poly | None]) -> Poly:
    if isinstance(atom, Call):
        arguments = tuple(argument.substitute(replace) for argument in atom.arguments)
        if arguments != atom.arguments:
            rebuilt = apply(atom.function, *arguments)
            lone = next(iter(rebuilt.terms), ())
            if len(lone) != 1 or isinstance(lone[0], Symbol) or rebuilt != Poly.of(lone[0]):
                return rebuilt
            atom = lone[0]
    replacement = replace(atom)
    return Poly.of(atom) if replacement is None else replacement
