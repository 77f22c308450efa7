"""Exact integer polynomials over named sizes, with rounding and comparison kept as opaque atoms.

Every size is taken to be at least 1, which is what makes `(a * n - 1) // n == a - 1` true.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from enum import auto
from functools import lru_cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from rewriters.ir.tags import Tag

if TYPE_CHECKING:
    from rewriters.ir.tensors import Layout

MAX_WEIGHT = 160
_serials = itertools.count()


class Kind(Tag):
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
        role: Tag | None = None,
    ) -> None:
        self.label = label  # for a size that no variable holds, such as `config.hidden_size`
        self.names: list[str] = []  # the variables that hold it
        self.part_of: dict[tuple[str, Poly], None] = {}  # the variables that are computed from it
        self.fences: list[str] = []  # those that hold one less: it counts their bounds
        self.kind = kind
        self.layout = layout
        self.axis = axis
        self.role = role  # what it counts, where structure alone decides that
        self.formula: Poly | None = None  # what the source asserts it to equal
        self.equals: list[Symbol] = []  # the other sizes that the source asserts it to equal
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
    """A function of one or two polynomials that is no polynomial itself."""

    def __init__(self, function: str, *arguments: Poly) -> None:
        self.function = function
        self.arguments = arguments
        self.symbols: frozenset[Symbol] = arguments[0].symbols | arguments[-1].symbols
        self.weight: int = 1 + sum([a.weight for a in arguments])
        first = min(map(_KEY, self.symbols))[0]
        self.key: tuple[Any, ...] = (first, function, tuple(map(_KEY, arguments)))
        self._hash = hash(self.key)

    def evaluate(self, value_of: Callable[[Symbol], int]) -> int:
        return _FUNCTIONS[self.function](*[argument.evaluate(value_of) for argument in self.arguments])

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Call) and self.key == other.key


Atom = Symbol | Call
Monomial = tuple[Atom, ...]


_KEY = attrgetter("key")
_NO_SYMBOLS: frozenset[Symbol] = frozenset()


class Poly:
    """Immutable. The analysis makes millions, so what is derived from the terms is worked out once."""

    __slots__ = ("_hash", "_key", "_symbols", "_weight", "constant", "symbol", "terms")

    def __init__(self, terms: dict[Monomial, int]) -> None:
        if 0 in terms.values():
            terms = {monomial: factor for monomial, factor in terms.items() if factor}
        self.terms = terms
        self.constant: int | None = None if terms else 0
        self.symbol: Symbol | None = None  # if the polynomial is nothing else
        self._symbols: frozenset[Symbol] | None = None
        self._key: tuple[Any, ...] | None = None
        self._hash = self._weight = 0
        if len(terms) == 1:
            ((monomial, factor),) = terms.items()
            if not monomial:
                self.constant = factor
            elif factor == 1 and len(monomial) == 1 and type(atom := monomial[0]) is Symbol:
                self.symbol, self._symbols = atom, atom.symbols

    @staticmethod
    def of(value: Poly | Atom | int) -> Poly:
        if isinstance(value, Poly):
            return value
        return _constant(value) if isinstance(value, int) else Poly({(value,): 1})

    @property
    def symbols(self) -> frozenset[Symbol]:
        if self._symbols is None:
            self._symbols = _NO_SYMBOLS.union(*[atom.symbols for monomial in self.terms for atom in monomial])
        return self._symbols

    @property
    def key(self) -> tuple[Any, ...]:
        if self._key is None:
            self._key = tuple(sorted([(tuple(map(_KEY, m)), factor) for m, factor in self.terms.items()]))
        return self._key

    @property
    def weight(self) -> int:
        if not self._weight:
            weight = 0
            for monomial, factor in self.terms.items():
                weight += 1 + factor.bit_length() // 16
                for atom in monomial:
                    weight += atom.weight
            self._weight = weight
        return self._weight

    @property
    def unwieldy(self) -> bool:
        """Too large to be a size that anybody wrote. Callers give up here, so that nothing explodes."""
        return (self._weight or self.weight) > MAX_WEIGHT

    @property
    def is_open(self) -> bool:
        return Kind.OPEN in [symbol.kind for symbol in self.symbols]

    @property
    def is_extent(self) -> bool:
        """Whether it is made of tensors' and grids' extents alone, and so is not negative."""
        extents = all(symbol.layout or symbol.kind is Kind.OPEN for symbol in self.symbols)
        return extents and min(self.terms.values(), default=0) >= 0

    @property
    def quotients(self) -> list[Call]:
        """Those by a size, innermost first. With one, it may be larger where the sizes are smaller."""
        found = []
        for call in (atom for monomial in self.terms for atom in monomial if isinstance(atom, Call)):
            found += [inner for argument in call.arguments for inner in argument.quotients]
            found += [call] if call.function in ("floor", "cdiv") and call.arguments[1].symbols else []
        return found

    @property
    def ordered_symbols(self) -> list[Symbol]:
        return sorted(self.symbols, key=_KEY)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Poly) and self.terms == other.terms

    def __hash__(self) -> int:
        if not self._hash:
            self._hash = hash(frozenset(self.terms.items()))
        return self._hash

    def __add__(self, other: Poly | int) -> Poly:
        return self._plus(other, 1)

    def __sub__(self, other: Poly | int) -> Poly:
        return self._plus(other, -1)

    def _plus(self, other: Poly | int, sign: int) -> Poly:
        added = (_constant(other) if isinstance(other, int) else other).terms
        if not added:
            return self
        terms = self.terms.copy()
        for monomial, factor in added.items():
            terms[monomial] = terms.get(monomial, 0) + sign * factor
        return Poly(terms)

    def __mul__(self, other: Poly | int) -> Poly:
        if isinstance(other, int):
            other = _constant(other)
        if self.constant == 1 or other.constant == 1:
            return other if self.constant == 1 else self
        terms: dict[Monomial, int] = {}
        for right, b in other.terms.items():
            for left, a in self.terms.items():
                monomial = tuple(sorted(left + right, key=_KEY)) if left and right else left or right
                terms[monomial] = terms.get(monomial, 0) + a * b
        return Poly(terms)

    def __floordiv__(self, other: Poly | int) -> Poly:
        return apply("floor", self, Poly.of(other))

    def evaluate(self, value_of: Callable[[Symbol], int]) -> int:
        total = 0
        for monomial, term in self.terms.items():
            for atom in monomial:
                term *= value_of(atom) if isinstance(atom, Symbol) else atom.evaluate(value_of)
            total += term
        return total

    def substitute(self, replace: Callable[[Atom], Poly | None]) -> Poly:
        """Rebuilt from the inside out, with `replace`'s answer for each atom that it has one for."""
        if self.symbol:
            replacement = replace(self.symbol)
            return self if replacement is None else replacement
        total = ZERO
        for monomial, factor in self.terms.items():
            term = _constant(factor)
            for atom in monomial:
                term *= _substitute_atom(atom, replace)
            total = total + term if total.terms else term
        return total

    def held_by(self, name: str) -> None:
        for symbol in self.symbols if self.symbol is None else ():
            symbol.part_of[name, self] = None

    def divide_terms(self, divisor: Poly) -> tuple[Poly, Poly]:
        """The terms that a one-term `divisor` divides, divided; and the other terms."""
        ((atoms, scale),) = divisor.terms.items()
        quotient, rest = {}, {}
        for monomial, factor in self.terms.items():
            shared, others = _split(monomial, atoms)
            if factor % scale == 0 and len(shared) == len(atoms):
                quotient[others] = factor // scale
            else:
                rest[monomial] = factor
        return Poly(quotient), Poly(rest)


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
    shared = terms[0][0]
    for monomial, _ in terms:
        shared = shared and _split(shared, monomial)[0]
    return Poly({shared: math.gcd(*[factor for _, factor in terms])})


def _split(monomial: Monomial, atoms: Monomial) -> tuple[Monomial, Monomial]:
    """The part of the monomial that is among the atoms, and the other part."""
    unused = list(atoms)
    shared, others = [], []
    for atom in monomial:
        if atom in unused:
            unused.remove(atom)
            shared.append(atom)
        else:
            others.append(atom)
    return tuple(shared), tuple(others)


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
