"""Chooses the cast that a repository would write, with a type that the file can see."""

import codecs
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import PurePosixPath

from rewriters.cuda.casts import Cast
from rewriters.cuda.source import types
from rewriters.cuda.source.resolver import Context, Resolver
from rewriters.cuda.source.syntax import Part
from rewriters.cuda.source.types import Type
from rewriters.cuda.source.units import Function, Place, Unit
from rewriters.findings import Edit
from rewriters.inputs import Memo

_FEWEST_CASTS = 3
_CLEAR_SHARE = 0.6
_NAME = rb"[\w:]*(?:64\w*|size_t|long\w*)|long long"
_WRITTEN = (
    ("static_cast<{}>", re.compile(rb"static_cast<(%s)>\(" % _NAME)),
    ("({})", re.compile(rb"\((%s)\) ?[\w(]" % _NAME)),
    ("{}()", re.compile(rb" (u?int64_t|size_t)\(\w")),
)
_C_FORM = "({type}){value}"
_MOST_HEADERS = 12
_HAS_INTEGER_TYPES = re.compile(
    rb"include\s*<(?:cuda\.h|cstdint|stdint\.h|cinttypes|inttypes\.h|(?:torch|ATen|c10|cutlass|cute|cub|thrust|hip)/)"
)
# A header's guard, or else the comments above its first directive.
_OPENING = re.compile(
    rb"\s*(#\s*(?:pragma\s+once|ifndef\s+(\w+)\s*#\s*define\s+\2)[ \t\r]*\n)|(\s*\n)(?=#\s*(?:include|if))"
)
_DECLARES = re.compile(rb"\b(?:(unsigned(?: int)?|uint(?:32_t)?)|int|int32_t) \w+ ?[=,;)]")
_ONLY_CPP = re.compile(rb"::|<<<|_cast\s*<|\b(?:auto|nullptr|new)\b")


@dataclass(frozen=True)
class Spelling:
    """How one function's casts and 64-bit types are written."""

    form: str
    signed: str
    unsigned: str
    prefers_signed: bool
    constant_one: str  # keeps a product of compile-time operands compile-time; empty if there is none
    include: Edit | None  # that its types need

    def wide(self, *, signed: bool) -> str:
        return self.signed if signed else self.unsigned

    def cast(self, kind: str) -> Cast:
        return Cast(Cast.form if " " in kind and self.form.startswith("{type}") else self.form, kind)


def may_be_c(function: Function) -> bool:
    """Whether it stands in a `.h` file, and nothing in it shows that only C++ compilers read it."""
    place = function.place
    is_cpp = place.namespace or place.record or place.template or function.on_device
    return place.unit.path.endswith(".h") and not is_cpp and not _ONLY_CPP.search(function.code)


def include_for(kind: str, unit: Unit) -> Edit:
    """For a declaration that must spell a standard type as another file does."""
    header = "cstddef" if kind.endswith(("size_t", "ptrdiff_t")) else "cstdint"
    header = header if "::" in kind or not unit.path.endswith(".h") else f"{header[1:]}.h"
    opening = _OPENING.match(unit.code)
    start = opening.end() if opening and opening.lastindex else 0
    if unit.source.rfind(b"/*", 0, start) > unit.source.rfind(b"*/", 0, start) or not start:
        start = len(codecs.BOM_UTF8) * unit.source.startswith(codecs.BOM_UTF8)
    return Edit(unit.path, unit.span(start, start), prefix=f"#include <{header}>{unit.newline}")


def _includes_in_braces(source: bytes) -> bool:
    """As in a namespace, where no standard header may go."""
    starts = (found.start() for found in re.finditer(rb"#\s*include", source))
    return any(source.count(b"{", 0, at) > source.count(b"}", 0, at) for at in starts)


class Styles:
    def __init__(self, resolver: Resolver, setting: str) -> None:
        self._resolver, self._project = resolver, resolver.project
        self._setting = Cast.read(setting)
        self._counts: dict[str, Counter[Cast]] = {}
        self._in_headers = Memo(self._project.inputs, self._is_in_a_header)
        self._takes_an_include = Memo(self._project.inputs, self._may_include)

    def spelling(self, function: Function) -> Spelling:
        unit, context = function.place.unit, self._resolver.inside(function)
        house = self._setting or self._habit([unit.path], context) or self._default(unit, context)
        own = [house.type] if not (may_be_c(function) and "::" in house.type) else []
        prefers_signed, end = self._type(house.type, context).signed, function.syntax.end_byte
        lacks = not self.is_visible("int64_t", unit, end) and self._takes_an_include[unit]

        def first_visible(*names: str) -> str:
            return next(n for n in names if (lacks and n.endswith("64_t")) or self.is_visible(n, unit, end))

        signed = first_visible(*own * prefers_signed, "int64_t", "long long")
        unsigned = first_visible(*own * (not prefers_signed), "uint64_t", "unsigned long long")
        form = _C_FORM if may_be_c(function) else house.form
        one, include = self._constant_one(function, signed), include_for(signed, unit) if lacks else None
        return Spelling(form, signed, unsigned, prefers_signed, one, include)

    def _may_include(self, unit: Unit) -> bool:
        """If it has includes and is built with a launch. Others may be fragments, or built at run time."""
        if b"RTC" in unit.code or not re.search(rb"#\s*include", unit.code):
            return False
        built = [unit.path]
        for header in built:
            if len(built) > _MOST_HEADERS * 4:
                return False
            users = self._project.mentioning(PurePosixPath(header).stem, header)
            built += (path for path in users if path not in built and header in self._project.closure(path))
        sources = [self._project.source(path) for path in built]
        return any(b"<<<" in each for each in sources) and not any(map(_includes_in_braces, sources[1:]))

    def _default(self, unit: Unit, context: Context) -> Cast:
        """Its neighbours' habit, with the sign of its own variables, which their new types will keep."""
        habit = self._habit(self._project.neighbours(unit.path), context) or Cast()
        signs = Counter(map(bool, _DECLARES.findall(unit.code)))
        is_signed = signs[False] >= signs[True]
        if self._type(habit.type, context).signed == is_signed:
            return habit
        return Cast(habit.form, "int64_t" if is_signed else "uint64_t")

    def is_visible(self, name: str, unit: Unit, offset: int) -> bool:
        """A standard type is, if code that is always compiled before the offset names it."""
        if name.endswith("long") or not types.built_in(name.rpartition("::")[2]):
            return True  # a keyword, or an alias that was looked up or that the user chose
        before = unit.prepared.always[:offset]
        if _shows(name, before):
            return True
        return any(self._in_headers[path, name] for path in self._project.included_by(before, unit.path))

    def _is_in_a_header(self, key: tuple[str, str]) -> bool:
        paths, name = [key[0]], key[1]
        for path in paths:
            code = self._project.unit(path).prepared.always
            if _shows(name, code):
                return True
            paths += [p for p in self._project.included_by(code, path) if p not in paths]
            del paths[_MOST_HEADERS:]
        return False

    def _type(self, spelling: str, context: Context) -> Type:
        path = [Part(name) for name in spelling.split("::") if name]
        return types.built_in(spelling) or self._resolver.named(path, context)

    def _habit(self, paths: list[str], context: Context) -> Cast | None:
        """The form and the type, each where one clearly leads."""
        counts: Counter[Cast] = sum(map(self._casts_in, paths), Counter())
        outside = self._resolver.context(Place(context.place.unit, context.place.namespace))
        forms: Counter[str] = Counter()
        kinds: Counter[str] = Counter()
        for cast, count in counts.items():
            if self._is_usable(cast.type, context) and self._is_usable(cast.type, outside):
                forms[cast.form] += count
                kinds[cast.type] += count
        if forms.total() < _FEWEST_CASTS:
            return None
        return Cast(_leader(forms) or Cast.form, _leader(kinds) or Cast.type)

    def _is_usable(self, spelling: str, context: Context) -> bool:
        """An alias must be declared in a file that this one includes, and in a namespace around it."""
        name, place = spelling.rpartition("::")[2], context.place
        if not name or not self._type(spelling, context).is_wide:
            return False
        if types.built_in(name) or types.built_in(spelling):
            return True
        found = [
            d
            for u in self._project.declaring(place.unit, "type", name)
            for d in u.members.types.get(name, ())
        ]
        return any(
            "::" in spelling or d.place.namespace == place.namespace[: len(d.place.namespace)] for d in found
        )

    def _casts_in(self, path: str) -> Counter[Cast]:
        source = self._project.source(path, "casts")
        if path not in self._counts:
            self._counts[path] = casts_in(source)
        return self._counts[path]

    def _constant_one(self, function: Function, kind: str) -> str:
        unit, name = function.place.unit, "integral_constant"
        found = [
            d for u in self._project.declaring(unit, "type", name) for d in u.members.types.get(name, ())
        ]
        around = function.place.namespace
        visible = any(
            d.place.namespace and d.place.namespace == around[: len(d.place.namespace)] for d in found
        )
        return f"{name}<{kind}, 1>{{}}" if visible else ""


def casts_in(source: bytes) -> Counter[Cast]:
    spelt = (form.format(name.decode()) for form, pattern in _WRITTEN for name in pattern.findall(source))
    return Counter(filter(None, map(Cast.read, spelt)))


def _shows(name: str, code: bytes) -> bool:
    # Whoever declares `uint32_t` in the standard way declares its siblings, but a file may define it itself.
    siblings = name.endswith("64_t") and not re.search(rb"(?:using\s+u?int\d+_t|\bu?int\d+_t\s*;)", code)
    spelt = re.sub("u?int64_t", "u?int(?:32|64)_t", name) if siblings else name
    included = _HAS_INTEGER_TYPES.search(code)
    if included and (not name.startswith("std::") or not included[0].endswith(b".h")):
        return name.endswith(("64_t", "size_t"))
    return re.search(rb"(?<![\w:])%s\b" % spelt.encode(), code) is not None


def _leader(counts: Counter[str]) -> str | None:
    name, count = counts.most_common(1)[0]
    return name if count >= _CLEAR_SHARE * counts.total() else None
