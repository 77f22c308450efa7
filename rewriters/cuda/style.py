"""Chooses the cast that a repository would write, and the include that it needs."""

import re
from collections import Counter
from dataclasses import replace

from rewriters.cuda import types
from rewriters.cuda.casts import Cast
from rewriters.cuda.files import HEADER_SUFFIXES
from rewriters.cuda.resolver import Context, Resolver
from rewriters.cuda.syntax import Part
from rewriters.cuda.types import Type
from rewriters.cuda.units import Function, Place, Unit
from rewriters.findings import Edit

_FEWEST_CASTS = 3
_CLEAR_SHARE = 0.6
_NAME = rb"[\w:]*(?:64\w*|size_t|long\w*)|long long"
_WRITTEN = (
    ("static_cast<{}>", re.compile(rb"static_cast<(%s)>\(" % _NAME)),
    ("({})", re.compile(rb"\((%s)\) ?[\w(]" % _NAME)),
    ("{}()", re.compile(rb" (u?int64_t|size_t)\(\w")),
)
_DECLARES_INT64 = re.compile(
    rb"int64_t|<cstdint>|<stdint\.h>|<(?:torch|ATen|c10|cutlass|cute|cub|thrust|hip)/"
)


class Styles:
    def __init__(self, resolver: Resolver, setting: str) -> None:
        self._resolver, self._project = resolver, resolver.project
        self._setting = Cast.read(setting)
        self._counts: dict[str, Counter[Cast]] = {}

    def choices(self, function: Function) -> list[tuple[Cast, bool]]:
        """The casts to try, each with whether it is signed. Later ones serve where the first does harm."""
        unit = function.place.unit
        context = self._resolver.inside(function)
        first = self._setting or self._habit([unit.path], context)
        first = first or self._habit(self._project.neighbours(unit.path), context) or Cast()
        # It may be a fragment, or source for a run-time compiler, where an include would break the build.
        stands_alone = unit.path.endswith(HEADER_SUFFIXES) and b"#include" not in unit.code
        if stands_alone and not self._setting and self._lacks_int64(unit):
            return [(Cast(type="long long"), True), (Cast(type="size_t"), False)]
        casts = dict.fromkeys([first, replace(first, type="int64_t"), replace(first, type="size_t")])
        kinds = [(cast, self._type(cast.type, context)) for cast in casts]
        return [(cast, kind.signed) for cast, kind in kinds if kind.is_wide or kind.is_unknown]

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
        form, kind = _leader(forms) or Cast.form, _leader(kinds) or Cast.type
        return Cast(Cast.form if " " in kind and form.startswith("{type}") else form, kind)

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
        source = self._project.source(path)
        if path not in self._counts:
            spelt = (
                form.format(name.decode()) for form, pattern in _WRITTEN for name in pattern.findall(source)
            )
            self._counts[path] = Counter(filter(None, map(Cast.read, spelt)))
        return self._counts[path]

    def _lacks_int64(self, unit: Unit) -> bool:
        included = map(self._project.source, self._project.closure(unit.path)[1:])
        return not any(map(_DECLARES_INT64.search, [unit.code, *included]))

    def include(self, function: Function, cast: Cast) -> list[Edit]:
        unit = function.place.unit
        if "int64_t" not in cast.type or not self._lacks_int64(unit):
            return []
        newline = "\r\n" if b"\r\n" in unit.source else "\n"
        code = re.search(rb"(?m)^[ \t]*[^#\s]", unit.prepared.variants[0].text)
        leading = [span for span in unit.prepared.includes if code is None or span[0] < code.start()]
        system = [span for span in leading if b"<" in unit.code[span[0] : span[1]]]
        later = [s for s in system if unit.code[s[0] : s[1]].partition(b"<")[2] > b"cstdint>"]
        if later or not system:
            # Before an include, or else before the first line that is no comment.
            first = re.search(rb"(?m)^[ \t]*\S", unit.code)
            start = (later or leading)[0][0] if leading else first.start() if first else 0
            return [Edit(unit.path, unit.span(start, start), prefix=f"#include <cstdint>{newline}")]
        end = system[-1][1] - unit.source[: system[-1][1]].endswith(b"\r")
        return [Edit(unit.path, unit.span(end, end), prefix=f"{newline}#include <cstdint>")]

    def wide_constant(self, function: Function, cast: Cast) -> str:
        """A 64-bit 1 that keeps a product of compile-time operands compile-time; empty if there is none."""
        unit, name = function.place.unit, "integral_constant"
        found = [
            d for u in self._project.declaring(unit, "type", name) for d in u.members.types.get(name, ())
        ]
        around = function.place.namespace
        visible = any(
            d.place.namespace and d.place.namespace == around[: len(d.place.namespace)] for d in found
        )
        return f"{name}<{cast.type}, 1>{{}}" if visible else ""


def _leader(counts: Counter[str]) -> str | None:
    name, count = counts.most_common(1)[0]
    return name if count >= _CLEAR_SHARE * counts.total() else None
