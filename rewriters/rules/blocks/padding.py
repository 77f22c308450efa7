"""Pads a `tl.arange` to a power of two, where its lanes only go from loads through arithmetic to stores."""

import ast
import re
from collections.abc import Iterable, Sequence
from itertools import permutations
from typing import NamedTuple

from rewriters.findings import Edit
from rewriters.python.modules import LINE_END, Function, assigned_names, is_constexpr
from rewriters.rules.blocks.syntax import argument, called, mask_of, with_conditions

_LANE_BY_LANE = {
    *(
        "to",
        "cast",
        "where",
        "minimum",
        "maximum",
        "abs",
        "exp",
        "exp2",
        "log",
        "log2",
        "sqrt",
        "rsqrt",
        "sin",
    ),
    *("cos", "tanh", "sigmoid", "erf", "floor", "ceil", "clamp", "fma", "fdiv", "zeros_like"),
}


class _Axis(NamedTuple):
    extent: str  # as `extent_of` writes it
    place: int  # among the value's axes, from the last


_Axes = frozenset[_Axis]
_NONE: _Axes = frozenset()


def extent_of(call: ast.Call) -> str | None:
    """Of an `arange` from 0."""
    start, end = argument(call, 0, "start"), argument(call, 1, "end")
    from_zero = isinstance(start, ast.Constant) and start.value == 0
    return ast.unparse(end) if called(call) == "arange" and from_zero and end else None


class Padding:
    """The extents are planned together, since one access may need the masks of several."""

    def __init__(self, function: Function, extents: dict[str, bool]) -> None:
        """`extents` says of each whether it may be 0."""
        self._function, self._extents = function, extents
        self.objections: dict[str, str] = {}
        self._ranges: dict[ast.Call, str] = {}
        self._accesses: dict[ast.Call, _Axes] = {}
        self._scope: dict[str, _Axes] = {}
        self._maybe_none = {parameter.arg for parameter in function.parameters}
        self._block(function.node.body)
        for extent in extents:
            self._check_declaration(extent)

    def edits(self) -> tuple[Edit, ...]:
        module = self._function.module
        ranges = {call: extent for call, extent in self._ranges.items() if extent not in self.objections}
        padded = self._names(dict.fromkeys(ranges.values()))
        edits = []
        for extent, name in padded.items():
            first = next(call for call in ranges if ranges[call] == extent)
            edits.append(self._declaration(first, name, extent))
        for call, extent in ranges.items():
            end = argument(call, 1, "end")
            assert end is not None
            edits.append(Edit(module.path, module.span(end), replacement=padded[extent]))
        spelt = {extent: ast.unparse(call.func) for call, extent in ranges.items()}
        for call, axes in self._accesses.items():
            conditions = [
                f"{spelt[extent]}(0, {padded[extent]}){_spread(place)} < {_operand(extent)}"
                for extent, place in sorted(axes)
                if extent in padded
            ]
            edits += [with_conditions(module, call, conditions)] if conditions else []
        return tuple(edits)

    def _names(self, extents: Iterable[str]) -> dict[str, str]:
        taken, names = set(self._function.words), dict[str, str]()
        for extent in extents:
            stem = "_".join(re.findall(r"\w+", extent.replace("// 2", "half")))
            name = f"{stem}_PADDED" if stem.isupper() else f"{stem}_padded"
            name = name if name.isidentifier() else f"lanes_{name}"
            while name in taken:
                name += "_"
            taken.add(names.setdefault(extent, name))
        return names

    def _statement_of(self, call: ast.Call) -> ast.stmt:
        return next(s for s in self._function.node.body if call.lineno <= (s.end_lineno or 0))

    def _declaration(self, first: ast.Call, name: str, extent: str) -> Edit:
        module, language = self._function.module, ast.unparse(first.func).rpartition(".")[0]
        span = module.span(self._statement_of(first))
        size = f"triton.next_power_of_2({extent})"
        size += f" if {_operand(extent)} > 0 else 1" if self._extents[extent] else ""
        newline = match[0] if (match := LINE_END.search(module.text)) else "\n"
        indent = module.lines[span.line - 1][: span.column - 1]
        return Edit(module.path, span, prefix=f"{name}: {language}.constexpr = {size}{newline}{indent}")

    def _check_declaration(self, extent: str) -> None:
        function = self._function
        first = next((call for call, each in self._ranges.items() if each == extent), None)
        if (
            first is None
            or not isinstance(first.func, ast.Attribute)
            or "triton" not in function.module.imports
        ):
            self.objections.setdefault(extent, "the file does not import `triton` and its language by name")
            return
        statement = self._statement_of(first)
        earlier = [s for s in function.node.body if s.lineno < statement.lineno]
        declared = assigned_names(
            [s for s in earlier if isinstance(s, ast.AnnAssign) and is_constexpr(s.annotation)]
        )
        unsteady = set(assigned_names(function.node.body)) - set(declared)
        if unsteady & set(re.findall(r"\w+", extent)):
            self.objections.setdefault(extent, f"`{extent}` is computed inside the kernel")
        if function.module.lines[statement.lineno - 1][: function.module.span(statement).column - 1].strip():
            self.objections.setdefault(extent, "its statement shares a line with another")

    def _refuse(self, axes: Iterable[_Axis], reason: str) -> _Axes:
        for axis in axes:
            self.objections.setdefault(axis.extent, reason)
        return _NONE

    def _block(self, body: Sequence[ast.stmt]) -> None:
        for statement in body:
            match statement:
                case ast.Assign(targets=[ast.Name(name)]) | ast.AnnAssign(target=ast.Name(name)) if (
                    statement.value
                ):
                    self._scope[name] = self._axes(statement.value)
                    if any(isinstance(n, ast.Constant) and n.value is None for n in _arms(statement.value)):
                        self._maybe_none.add(name)
                case ast.AugAssign(target=ast.Name(name)):
                    self._scope[name] = self._union([statement.target, statement.value])
                case ast.Expr():
                    self._axes(statement.value)
                case ast.If() | ast.While() | ast.For():
                    self._nested(statement)
                case _:
                    parts = (node for node in ast.iter_child_nodes(statement) if isinstance(node, ast.expr))
                    self._refuse(
                        self._union(parts), f"its lanes reach line {statement.lineno}, which is not followed"
                    )
                    self._block(getattr(statement, "body", ()))

    def _nested(self, statement: ast.If | ast.While | ast.For) -> None:
        head = statement.iter if isinstance(statement, ast.For) else statement.test
        self._refuse(self._axes(head), f"its lanes reach the test on line {statement.lineno}")
        before, ends = self._scope, []
        for body in (statement.body, statement.orelse):
            self._scope = dict(before)
            self._block(body)
            ends.append(self._scope)
        for name in ends[0].keys() & ends[1].keys():
            self._refuse(ends[0][name] ^ ends[1][name], f"`{name}` has these lanes on some paths only")
        self._scope = ends[0] | ends[1]

    def _union(self, parts: Iterable[ast.expr | None]) -> _Axes:
        axes = _NONE.union(*[self._axes(part) for part in parts if part])
        for axis, other in permutations(sorted(axes), 2):
            if axis.place == other.place:
                self._refuse(
                    [axis], f"its lanes meet those of `{other.extent}`, which is written differently"
                )
        return axes

    def _axes(self, node: ast.expr) -> _Axes:
        match node:
            case ast.Name():
                return self._scope.get(node.id, _NONE)
            case ast.Call():
                return self._call(node)
            case ast.Subscript():
                return self._indexed(self._axes(node.value), node)
            case ast.Attribute(attr="dtype" | "element_ty"):
                return _NONE
        axes = self._union(part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr))
        is_product_of_matrices = isinstance(getattr(node, "op", None), ast.MatMult)
        if (
            isinstance(node, ast.BinOp | ast.UnaryOp | ast.Compare | ast.BoolOp)
            and not is_product_of_matrices
        ):
            return axes
        return self._refuse(axes, f"its lanes reach `{ast.unparse(node)}`")

    def _indexed(self, axes: _Axes, node: ast.Subscript) -> _Axes:
        parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        spelt = [ast.unparse(part) for part in reversed(parts)]
        places = [place for place, part in enumerate(spelt) if part == ":"]
        if set(spelt) <= {":", "None"} and all(axis.place < len(places) for axis in axes):
            return frozenset(axis._replace(place=places[axis.place]) for axis in axes)
        return self._refuse(axes, f"its lanes reach `{ast.unparse(node)}`")

    def _call(self, call: ast.Call) -> _Axes:
        name, extent = called(call), extent_of(call)
        if extent in self._extents:
            self._ranges[call] = extent
        if extent:
            return _shaped([extent])
        given = [*call.args, *(keyword.value for keyword in call.keywords)]
        axes = self._union([*given, getattr(call.func, "value", None)])
        if name in _LANE_BY_LANE:
            return axes
        if name in ("load", "store") or (name.startswith("atomic_") and name != "atomic_cas"):
            return self._access(call, axes)
        shapes = [item for each in given for item in getattr(each, "elts", [each])]
        if name != "arange" and "assert" not in name and name not in ("range", "static_range", "cdiv"):
            axes |= {_Axis(text, 0) for text in map(ast.unparse, shapes) if text in self._extents}
        self._refuse(axes, f"its lanes reach `{name}`, where added ones would count")
        shape = argument(call, 0, "shape") if name in ("zeros", "full") else None
        return _shaped([ast.unparse(side) for side in getattr(shape, "elts", ())])

    def _access(self, call: ast.Call, every: _Axes) -> _Axes:
        address, mask = self._union([argument(call, 0, "pointer")]), mask_of(call)
        self._refuse(
            every - address, f"line {call.lineno} has these lanes in a value, but not in its address"
        )
        if any(ast.unparse(arm) in ("None", *self._maybe_none) for arm in _arms(mask)):
            self._refuse(address, f"the mask on line {call.lineno} may be None")
        self._accesses[call] = address
        return address


def _shaped(extents: Sequence[str]) -> _Axes:
    return frozenset(_Axis(extent, place) for place, extent in enumerate(reversed(extents)) if extent != "1")


def _arms(node: ast.expr | None) -> list[ast.expr]:
    return _arms(node.body) + _arms(node.orelse) if isinstance(node, ast.IfExp) else [node] if node else []


def _operand(extent: str) -> str:
    return f"({extent})" if re.search(r" (if|or|and|[<>=!]=?) ", extent) else extent


def _spread(place: int) -> str:
    return f"[:{', None' * place}]" if place else ""
