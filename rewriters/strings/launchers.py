"""Writes a launch from Python as a C++ function, for the C++ front end to read. Nobody compiles it."""

import re
from collections.abc import Sequence

from rewriters.ir.polynomial import Atom, Kind, Poly, Symbol
from rewriters.ir.tensors import Layout
from rewriters.python.host_values import Thing, Value, as_counted, as_size
from rewriters.strings.launches import Launch

_POINTER = re.compile(r"[*\[]")
_NO_SIZE = re.compile(r"\b(?:float|double|bool|half|complex)\b")
_CALLS = {
    "floor": "(({}) / ({}))",
    "cdiv": "ceil_div({}, {})",
    "min": "min({}, {})",
    "max": "max({}, {})",
    "next_power_of_2": "next_power_of_2({})",
}
_KEYWORDS = re.compile(
    r"auto|bool|case|char|const|default|delete|do|double|float|int|long|new|operator|private|public|register"
    r"|short|signed|static|struct|switch|template|this|union|unsigned|using|void|min|max"
)


def launcher(name: str, launch: Launch, parameters: Sequence[str]) -> list[str]:
    """Its lines. The last ones are the arguments, one a line, and then the closing line."""
    names = _Names(launch.kernel)
    arguments = list(map(names.argument, launch.arguments, parameters))
    shape = ", ".join(map(names.extents, (launch.grid, launch.block)))
    limits = {(v, g.most): None for g in launch.guards for v in (g.value, g.value.substitute(_by_its_axes))}
    checks = [f"TORCH_CHECK({names.size(value)} <= {most}LL);" for value, most in limits if value.symbols]
    return [
        f"void {name}({', '.join(names.parameters)}) {{",
        *names.variables,
        *checks,
        f"{launch.expression}<<<{shape}>>>(",
        *(argument + "," * (at < len(arguments)) for at, argument in enumerate(arguments, 1)),
        "); }",
    ]


def _by_its_axes(atom: Atom) -> Poly | None:
    if isinstance(atom, Symbol) and atom.kind is Kind.COUNT and atom.layout:
        return atom.layout.elements()
    return None


class _Names:
    """Python's integers do not wrap, so every size is 64-bit until the kernel takes it."""

    def __init__(self, kernel: str) -> None:
        self.parameters: list[str] = []
        self.variables: list[str] = []
        self._known: dict[object, str] = {None: kernel}

    def argument(self, value: Value, parameter: str) -> str:
        name = re.findall(r"\w+", f"value {parameter}")[-1]
        if _POINTER.search(parameter):
            layout = value.layout if isinstance(value, Thing) else Layout(name)
            return f"{self._tensor(layout, name)}.data_ptr()"
        if _NO_SIZE.search(parameter) or not isinstance(value, Poly | Thing):
            return self._parameter(object(), name, "double" if _NO_SIZE.search(parameter) else "long long")
        if isinstance(value, Thing) and not value.name:
            value.call_it(name)
        return self.size(as_size(value))

    def extents(self, value: Value) -> str:
        axes = [value] if isinstance(value, Poly) else as_counted(value)
        if not axes:
            return self._parameter(object(), "extents", "dim3")
        return f"dim3({', '.join(self.size(as_size(axis)) for axis in axes[:3])})"

    def size(self, poly: Poly) -> str:
        text = ""
        for monomial, factor in sorted(poly.terms.items(), key=lambda term: (term[1] < 0, not term[0])):
            factors = [*map(self._atom, monomial), *[str(abs(factor))] * (abs(factor) != 1 or not monomial)]
            text += (" - " if factor < 0 else " + ") + " * ".join(factors)
        return text.removeprefix(" + ") or "0"

    def _atom(self, atom: Atom) -> str:
        if not isinstance(atom, Symbol):
            return _CALLS[atom.function].format(*map(self.size, atom.arguments))
        if atom.layout is None or atom.label:
            return self._parameter(atom, atom.name, "long long")
        member = {Kind.SIZE: f"size({atom.axis})", Kind.STRIDE: f"stride({atom.axis})"}.get(
            atom.kind, "numel()"
        )
        read = f"{self._tensor(atom.layout, 'array')}.{member}"
        if atom.kind is Kind.COUNT or not atom.names:
            return read
        if atom not in self._known:
            self.variables.append(f"long long {self._fresh(atom, atom.name)} = {read};")
        return self._known[atom]

    def _tensor(self, layout: Layout, otherwise: str) -> str:
        return self._parameter(layout, layout.name or otherwise, "at::Tensor")

    def _parameter(self, key: object, name: str, kind: str) -> str:
        if key not in self._known:
            self.parameters.append(f"{kind} {self._fresh(key, name)}")
        return self._known[key]

    def _fresh(self, key: object, name: str) -> str:
        name = (
            "_".join(re.findall(r"[A-Za-z_]\w*|(?<=\[)\d+", name.removeprefix("self."), re.ASCII)) or "size"
        )
        while name in self._known.values() or _KEYWORDS.fullmatch(name):
            name += "_"
        self._known[key] = name
        return name
