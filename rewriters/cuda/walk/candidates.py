"""Which of a function's products are worth a walk. The others are sure to be small, or are no integers."""

import re

from rewriters.cuda.source.resolver import parameter_name
from rewriters.cuda.source.syntax import Syntax, bare, sides
from rewriters.cuda.source.units import Function, Place, is_constant
from rewriters.cuda.walk import naming
from rewriters.cuda.walk.outline import Outline, Step

_COMPILE_TIME = re.compile(rb"(?:static\s+)?constexpr\b|static_assert\b|using\b|typedef\b")
_FLOAT_VARIABLE = re.compile(rb"\b(?:float|double)\s+(?:const\s+)?(\w+)")
_DECLARED = re.compile(rb"\b(\w++)\s++(\w++)\s*+[=;,)]")
_BEFORE_A_FLOAT = (b"float", b"double", b"return")
_FLOAT = re.compile(rb"-?\d*\.\d*(?:e[-+]?\d+)?f?$|\(float\)|(?:static_cast<)?(?:float|double)>?\(")
_ACCUMULATES = re.compile(rb"[-+*<]=|\+\+")
# Each of these is passed over whole. A plain name is captured.
_OPERAND = re.compile(
    rb"""sizeof\s*\([^()]*\) | (?:threadIdx|blockDim)\s*\.\s*[xyz] | static_cast\s*<[^<>]*>
    | \w+\s*<[^<>()]*>\s*\{\} | (?:\w+::)+\w+\b(?!\s*[(<:]) | \d[\w.']* | ([A-Za-z_]\w*(?:\s*\()?)""",
    re.VERBOSE,
)
_HARMLESS = frozenset(b"const int unsigned auto uint int32_t uint32_t size_t int64_t for warpSize".split())


def worth_a_walk(function: Function, outline: Outline, products: list[Syntax]) -> list[Syntax]:
    floats = _floats(function.code)
    small = _Small(function, outline)
    return [
        product
        for product in products
        if not small.holds(product.text or b"")
        and not any(_is_float(s, floats) for s in sides(product))
        and not at_compile_time(outline.holding(product))
    ]


def _floats(code: bytes) -> set[bytes]:
    """The names that are declared as nothing else, in any scope or `#if` arm."""
    floats = set(_FLOAT_VARIABLE.findall(code))
    return floats and floats - {name for kind, name in _DECLARED.findall(code) if kind not in _BEFORE_A_FLOAT}


def _is_float(operand: Syntax, floats: set[bytes]) -> bool:
    spelt = bare(operand).text or b""
    return spelt in floats or (_FLOAT.match(spelt) is not None and operand.type != "binary_expression")


def at_compile_time(step: Step | None) -> bool:
    return step is not None and _COMPILE_TIME.match(step.text) is not None


class _Small:
    """Whether a value is made of constants and threads' indices alone."""

    def __init__(self, function: Function, outline: Outline) -> None:
        self._function, self._outline = function, outline
        self._known: dict[bytes, bool] = {}
        self._depth = 0

    def holds(self, code: bytes, but: bytes = b"") -> bool:
        names = (name for name in _OPERAND.findall(code) if name and name != but)
        return all(name.rstrip(b"( ") in _HARMLESS or self._is_small(name) for name in names)

    def _is_small(self, name: bytes) -> bool:
        if name not in self._known:
            self._known[name] = False
            self._depth += 1
            self._known[name] = self._depth < 40 and not name.endswith(b"(") and self._decide(name)
            self._depth -= 1
        return self._known[name]

    def _decide(self, name: bytes) -> bool:
        if name in self._function.parameter_words:
            return False
        if writers := self._outline.writers.get(name):
            declared = any(step.kind == "declaration" for step in writers)
            return declared and all(self._writes_small(step, name) for step in writers)
        return _is_constant(name.decode(), self._function.place)

    def _writes_small(self, step: Step, name: bytes) -> bool:
        if at_compile_time(step):
            return True
        if step.kind == "for_statement":
            return b"<" in step.text and self.holds(step.text, name)
        _, equals, value = step.text.partition(b"=")
        plain = step.kind in ("declaration", "expression_statement") and not _ACCUMULATES.search(step.text)
        return plain and bool(equals) and self.holds(value)


def _is_constant(name: str, place: Place) -> bool:
    outer: Place | None = place
    while outer is not None:
        if any(parameter_name(parameter) == name for parameter in outer.template):
            return True
        if outer.record and (members := outer.record.members.values.get(name)):
            return all(map(is_constant, members))
        outer = outer.record.place if outer.record else None
    return naming.is_constant(name)
