"""Recognises casts that people have already written: in a change, and in kernels like a given one."""

import re
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass

from rewriters.findings import Shape

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


@dataclass(frozen=True)
class Cast:
    """A widening to 64 bits that takes effect before an index is multiplied."""

    function: str
    line: int
    text: str  # the cast expression, on one line
    shape: Shape  # of the product that it widens
    at_definition: bool  # written where the index is defined, rather than inside the product


@dataclass(frozen=True)
class Kernel:
    """A kernel or device helper. A product is named by its text with every cast taken out."""

    name: str
    identifiers: frozenset[str]  # its own parameters and variables
    narrow: frozenset[str]  # index products computed in 32 bits
    widened: Mapping[str, Cast]  # index products that a cast makes 64-bit


@dataclass(frozen=True)
class Language:
    name: str
    suffixes: tuple[str, ...]
    may_hold_kernels: Callable[[bytes], bool]  # without parsing: false for a file that has none
    may_widen: Callable[[bytes], bool]  # without parsing: false for lines that have no cast
    kernels: Callable[[bytes], list[Kernel]]  # empty for a file that does not parse


def may_add_casts(language: Language, before: bytes, after: bytes) -> bool:
    """Rules out most changes without parsing them."""
    if not (language.may_hold_kernels(before) and language.may_widen(after)):
        return False
    new_lines = set(after.splitlines()) - set(before.splitlines())
    return language.may_widen(b"\n".join(new_lines))


def added_casts(language: Language, before: bytes, after: bytes) -> list[Cast]:
    """The casts of `after` that widen a product which the same function computed in 32 bits before."""
    earlier: dict[str, set[str]] = {}
    for kernel in language.kernels(before):
        earlier.setdefault(kernel.name, set()).update(kernel.narrow - kernel.widened.keys())
    if not any(earlier.values()):
        return []
    casts = (
        cast
        for kernel in language.kernels(after)
        for product, cast in kernel.widened.items()
        if product in earlier.get(kernel.name, ())
    )
    return list(dict.fromkeys(casts))


def words(name: str) -> frozenset[str]:
    """The lower-case words of an identifier or a path. Single letters and digits say too little."""
    return frozenset(word.lower() for word in _WORD.findall(name) if len(word) > 1)


def overlap(first: Set[str], second: Set[str]) -> float:
    """From 0 for nothing in common to 1 for the same."""
    return 2 * len(first & second) / (len(first) + len(second)) if first or second else 0.0


def likeness(first: Kernel, second: Kernel) -> float:
    """From 0 to 1: how much of their names, variables and index arithmetic two kernels share."""
    products = overlap(first.narrow | first.widened.keys(), second.narrow | second.widened.keys())
    names = overlap(words(first.name), words(second.name))
    return 0.5 * overlap(first.identifiers, second.identifiers) + 0.25 * products + 0.25 * names
