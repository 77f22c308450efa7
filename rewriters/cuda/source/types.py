"""C++'s types as far as widths go, for the LP64 platforms that GPUs are programmed on."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import auto
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from rewriters.ir.graph import Width
from rewriters.ir.tags import Tag

if TYPE_CHECKING:
    from rewriters.cuda.source.units import Record
ACCESSORS = ("Accessor32", "Accessor64")  # how the names of PyTorch's packed accessors end


class Sort(Tag):
    INTEGER = auto()
    FLOAT = auto()
    POINTER = auto()
    RECORD = auto()
    UNKNOWN = auto()


@dataclass(unsafe_hash=True)
class Type:
    """Never changed, though not frozen, which would slow every expression down."""

    sort: Sort
    bits: int = 0
    signed: bool = True
    element: Type | None = None  # of a pointer or a container
    name: str = ""  # of a record, or of what could not be resolved
    record: Record | None = None
    bindings: Mapping[str, Any] = field(default_factory=dict, compare=False)  # a record's template arguments
    constant: int | None = None  # the value that a type such as `integral_constant<int, 1>` stands for

    def __post_init__(self) -> None:
        self.is_integer = self.sort is Sort.INTEGER
        self.is_pointer = self.sort is Sort.POINTER
        self.is_unknown = self.sort is Sort.UNKNOWN
        self.is_wide = self.is_integer and self.bits >= 64
        self.width = self._width()

    def _width(self) -> Width:
        if self.is_integer:
            unsigned = self.bits == 32 and not self.signed
            return Width.INT64 if self.is_wide else Width.UINT32 if unsigned else Width.INT32
        return Width.POINTER if self.is_pointer else Width.UNKNOWN if self.is_unknown else Width.OTHER

    @property
    def most(self) -> int:
        return (1 << (self.bits - self.signed)) - 1


@cache
def integer(bits: int, *, signed: bool = True) -> Type:
    return Type(Sort.INTEGER, bits, signed)


def pointer_to(element: Type, depth: int = 1) -> Type:
    for _ in range(depth):
        element = Type(Sort.POINTER, 64, element=element)
    return element


UNKNOWN = Type(Sort.UNKNOWN)
SOME_INTEGER = Type(Sort.UNKNOWN, name="integer")
OPAQUE = Type(Sort.RECORD)
BOOL = integer(1, signed=False)
INT, UNSIGNED = integer(32), integer(32, signed=False)
LONG, SIZE = integer(64), integer(64, signed=False)
FLOAT = Type(Sort.FLOAT, 32)
SOME_FLOAT = Type(Sort.FLOAT)
DIM3 = Type(Sort.RECORD, element=UNSIGNED, name="dim3")
TENSOR = Type(Sort.RECORD, name="Tensor")

_NAMED = {
    **dict.fromkeys(("size_t", "uintptr_t", "ulong", "uintmax_t", "CUdeviceptr"), SIZE),
    **dict.fromkeys(("ssize_t", "ptrdiff_t", "intptr_t", "intmax_t", "off_t"), LONG),
    **dict.fromkeys(("half", "__half", "Half", "BFloat16", "_Float16"), Type(Sort.FLOAT, 16)),
    **dict.fromkeys(("nv_bfloat16", "__nv_bfloat16", "__hip_bfloat16"), Type(Sort.FLOAT, 16)),
    **dict.fromkeys(("float", "half2", "__half2", "nv_bfloat162", "__nv_bfloat162"), FLOAT),
    **dict.fromkeys(("dim3", "uint3"), DIM3),
    "double": Type(Sort.FLOAT, 64),
    "bool": BOOL,
    "uint": UNSIGNED,
    "ushort": integer(16, signed=False),
    "void": OPAQUE,
}
_WORDS = {"signed", "unsigned", "char", "short", "int", "long"}
_EXACT = re.compile(r"_{0,2}(u?)int(8|16|32|64|128)_t")
_VECTOR = re.compile(r"(u?)(char|short|int|long|longlong|float|double)([1-4])")
_LITERAL = re.compile(r"([-+]?)(0x[0-9a-f]{1,32}|0b[01]{1,64}|0[0-7]{0,32}|[1-9][0-9]{0,32})([ulz]*)")


@lru_cache(maxsize=8192)
def built_in(spelling: str) -> Type | None:
    if spelling in _NAMED:
        return _NAMED[spelling]
    if exact := _EXACT.fullmatch(spelling):
        return integer(int(exact[2]), signed=not exact[1])
    if vector := _VECTOR.fullmatch(spelling):
        element = built_in("unsigned " * len(vector[1]) + vector[2].replace("longlong", "long")) or FLOAT
        return Type(Sort.RECORD, element.bits * int(vector[3]), element=element, name="vector type")
    words = set(spelling.split()) - {"const", "volatile"}
    if words and words <= _WORDS:
        bits = 8 if "char" in words else 16 if "short" in words else 64 if "long" in words else 32
        return integer(bits, signed="unsigned" not in words)
    return _NAMED["double"] if "double" in words else None


def by_name(name: str) -> Type | None:
    """For an index type that is declared out of sight, and whose name states its width."""
    return LONG if re.fullmatch(r"(?i)long_?index(_t)?|(index|idx|int|i)_?64(_t)?", name) else None


@lru_cache(maxsize=1024)
def literal(spelling: str) -> tuple[int, Type] | None:
    """An integer literal has the first type that its suffix allows and its value fits."""
    match = _LITERAL.fullmatch(spelling.lower().replace("'", ""))
    if match is None:
        return None
    sign, digits, suffix = match.groups()
    decimal = digits[0] != "0"
    value = int(digits, 0 if decimal or digits[1:2] in ("x", "b") else 8)
    allowed = [
        kind
        for kind in (INT, UNSIGNED, LONG, SIZE)
        if (kind.is_wide or not suffix.strip("u"))
        and (not kind.signed if "u" in suffix else kind.signed or not decimal)
    ]
    return -value if sign == "-" else value, next((kind for kind in allowed if value <= kind.most), SIZE)


def promoted(kind: Type) -> Type:
    if not kind.is_integer:
        return kind
    return INT if kind.bits < 32 else integer(kind.bits, signed=kind.signed)


def common(left: Type, right: Type) -> Type:
    """The usual arithmetic conversions. Beside a 64-bit integer, an unresolved type makes no difference."""
    left, right = promoted(left), promoted(right)
    if left.is_integer and right.is_integer:
        return max(left, right, key=lambda kind: (kind.bits, not kind.signed))
    for sort in (Sort.POINTER, Sort.FLOAT):
        if found := [kind for kind in (left, right) if kind.sort is sort]:
            return max(found, key=lambda kind: kind.bits)
    if Sort.RECORD in (left.sort, right.sort):
        return OPAQUE
    return next((kind for kind in (left, right) if kind.is_wide), UNKNOWN)


def agreed(candidates: list[Type]) -> Type | None:
    """The type that all of several declarations give, if they give one."""
    if not candidates:
        return None
    first = candidates[0]
    if all(kind == first for kind in candidates):
        return first
    if all(kind.is_pointer for kind in candidates):
        return pointer_to(UNKNOWN)
    if all(kind.is_wide for kind in candidates):
        return LONG
    if all(kind.is_integer or kind == SOME_INTEGER for kind in candidates):
        return SOME_INTEGER
    return first if all(kind.record for kind in candidates) else UNKNOWN
