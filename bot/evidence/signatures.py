"""Arguments for a kernel: the launch's own where it has them, and else whatever the kernel's use allows."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from bot.evidence.subjects import Subject, Unsupported
from bot.evidence.usage import Usage, Usages
from rewriters.ir.graph import Op
from rewriters.ir.polynomial import Poly, Symbol
from rewriters.ir.tensors import Element
from rewriters.python import host_values as host
from rewriters.python.modules import Function, is_constexpr
from rewriters.python.project import External
from rewriters.ranking import names

_MOST_OPTIONS = 4
_MOST_VARIANTS = 48


class Sort(StrEnum):
    POINTER = "pointer"  # the value is PyTorch's name of the element type, or "" for some float
    INTEGER = "integer"
    CONSTANT = "constant"  # None, a truth value, a string or a float
    LIBRARY = "library"  # a dotted name, such as `triton.language.float32`
    FUNCTION = "function"
    TUPLE = "tuple"


@dataclass(frozen=True)
class Argument:
    sort: Sort
    value: "str | Poly | bool | float | Function | tuple[Argument, ...] | None"


Arguments = dict[str, Argument]


class Signature:
    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._usages = Usages(subject.trace).read()
        self._sizes: dict[str, Poly] = {}
        for node in subject.trace.graph.nodes:
            if node.op is Op.SIZE and node.poly:
                self._sizes.setdefault(node.name, node.poly)
        parameters = subject.kernel.parameters
        self.constexprs = {p.arg for p in parameters if p.annotation and is_constexpr(p.annotation)}
        self.options = {p.arg: self._options(p.arg)[:_MOST_OPTIONS] for p in parameters}

    def variants(self) -> Iterator[Arguments]:
        """Every open choice on, every one off, and then those two with one choice changed."""
        plain, full = ({name: each[end] for name, each in self.options.items()} for end in (0, -1))
        bases = [plain] if plain == full else [full, plain]
        changed = (
            {**base, name: option}
            for base in bases
            for name, options in self.options.items()
            for option in options
            if option != base[name]
        )
        distinct = {tuple(variant.values()): variant for variant in (*bases, *changed)}
        yield from list(distinct.values())[:_MOST_VARIANTS]

    @property
    def never_specialised(self) -> set[str]:
        parameters = [parameter.arg for parameter in self._subject.kernel.parameters]
        listed = [
            item.value
            for decorator in self._subject.kernel.node.decorator_list
            for keyword in getattr(decorator, "keywords", ())
            if keyword.arg == "do_not_specialize"
            for item in ast.walk(keyword.value)
            if isinstance(item, ast.Constant)
        ]
        return {name for position, name in enumerate(parameters) if name in listed or position in listed}

    def given(self, name: str) -> host.Value | None:
        launch, default = self._subject.launch, self._subject.kernel.defaults.get(name)
        if launch is None and isinstance(default, ast.Constant) and isinstance(default.value, str | float):
            return host.Literal(default.value)
        return launch.arguments.get(name) if launch else None

    def _options(self, name: str) -> list[Argument]:
        """The plainest first."""
        given, usage = self.given(name), self._usages[name]
        if known := _known(given, name):
            return [known]
        absent = [Argument(Sort.CONSTANT, None)] if usage.optional else []
        size = self._sizes.get(name) or Poly.of(Symbol(name))
        element = given.element if isinstance(given, host.Thing) else None
        if usage.pointer and host.as_int(given) is None:
            return [*absent, Argument(Sort.POINTER, _element_type(element, usage))]
        if usage.items:
            return [Argument(Sort.TUPLE, tuple(_items(given, name, usage.items)))]
        if usage.dtype:
            types = ("float8e4nv",) if "fp8" in name.lower() else ("float32", "bfloat16")
            return [Argument(Sort.LIBRARY, f"triton.language.{each}") for each in types]
        if usage.word is not None:
            return [Argument(Sort.CONSTANT, usage.word)]
        if words := [option for option in usage.compared_with if isinstance(option, str)]:
            return [*absent, *(Argument(Sort.CONSTANT, word) for word in words)]
        if isinstance(given, Poly):
            choices = given.symbol.choices if given.symbol and not usage.indexes else ()
            return [Argument(Sort.INTEGER, Poly.of(c)) for c in sorted(set(choices))] or [
                Argument(Sort.INTEGER, size)
            ]
        if isinstance(given, host.Test) or (usage.tested and not usage.indexes):
            return [Argument(Sort.CONSTANT, False), Argument(Sort.CONSTANT, True)]
        if not usage.indexes and name in self.constexprs and usage.compared_with:
            numbers = sorted({0, *(int(option) for option in usage.compared_with)})
            return [Argument(Sort.INTEGER, Poly.of(number)) for number in numbers]
        if usage.whole or names.is_stride(name) or names.is_tile(name) or names.role_of_size(name):
            return [*absent, Argument(Sort.INTEGER, size)]
        return [*absent, Argument(Sort.CONSTANT, 0.5)]


def _known(given: host.Value | None, name: str) -> Argument | None:
    if isinstance(given, host.Literal):
        if not isinstance(given.value, bool | float | str | None):
            raise Unsupported(f"the launch gives `{name}` a value that is not understood")
        return Argument(Sort.CONSTANT, given.value)
    if isinstance(given, External) and given.name.startswith("triton."):
        return Argument(Sort.LIBRARY, given.name)
    if isinstance(given, Function | host.Kernels):
        return Argument(Sort.FUNCTION, given if isinstance(given, Function) else given.functions[0])
    if isinstance(given, list) and given and all(isinstance(item, Poly) for item in given):
        return Argument(Sort.TUPLE, tuple(_items(given, name, len(given))))
    return None


def _items(given: host.Value | None, name: str, count: int) -> Iterator[Argument]:
    for position in range(count):
        item = given[position] if isinstance(given, host.Axes) else None
        if isinstance(given, list) and position < len(given):
            item = host.as_size(given[position])
        yield Argument(Sort.INTEGER, item or Poly.of(Symbol(f"{name}[{position}]")))


def _element_type(element: Element | None, usage: Usage) -> str:
    if element is None:
        return "int64" if usage.addresses else "int32" if usage.whole else ""
    if element.integer:
        return f"{'' if element.signed and element.bytes > 1 else 'u'}int{8 * element.bytes}"
    return {1: "float8_e4m3fn", 2: "bfloat16", 4: "float32", 8: "float64"}[element.bytes]
