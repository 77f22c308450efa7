"""What Python must pass once a kernel's parameter is 64-bit. CuPy copies an argument's bytes, unchecked."""

import ast
from collections.abc import Sequence

from rewriters.findings import Edit, Span
from rewriters.ir.polynomial import Poly
from rewriters.python.modules import Module
from rewriters.python.project import Project
from rewriters.strings.launches import Launch

_LOOKUPS = ("RawKernel", "get_function")
_WIDER = {"int32": "int64", "uint32": "uint64", "intc": "int64", "int64": "int64", "uint64": "uint64"}


class Declined(Exception):
    """The message says why the fix cannot be made in Python's text."""


def passing_wide(project: Project, home: Module, launches: Sequence[Launch], position: int) -> list[Edit]:
    """`launches` are those of one kernel."""
    if not launches or not _are_all(project, home, launches):
        raise Declined("it widens a kernel's parameter, and not every launch of that kernel is in sight")
    edits = []
    for launch in launches:
        match launch.written[position : position + 1]:
            case [ast.Call(ast.Attribute(attr=kind) as function, [_])] if kind in _WIDER:
                _, _, line, end = vars(home.span(function)).values()
                span = Span(line, end - len(kind), line, end)
                edits += [Edit(home.path, span, replacement=_WIDER[kind])] * (_WIDER[kind] != kind)
            case [written] if isinstance(launch.arguments[position], Poly) and _is_an_int(written, launch):
                pass  # CuPy passes Python's own integers as `long long`
            case _:
                raise Declined(
                    f"it widens a kernel's parameter, and line {launch.call.lineno} may pass 32 bits"
                )
    return edits


def _is_an_int(node: ast.expr, launch: Launch, depth: int = 0) -> bool:
    """Whether it is made of arrays' extents and constants alone, by variables that are set once."""
    match node:
        case ast.Constant(int()) | ast.Attribute(attr="size" | "shape"):
            return True
        case ast.Call(ast.Name("int" | "len") | ast.Attribute(attr="numel" | "nelement" | "size")):
            return True
        case ast.Subscript(value):
            return getattr(value, "attr", "") == "shape"
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.FloorDiv(), right):
            return _is_an_int(left, launch, depth) and _is_an_int(right, launch, depth)
        case ast.Name(name) if launch.way and depth < 8:
            nodes = list(ast.walk(launch.way[-1]))
            bound = [n for n in nodes if getattr(n, "arg", None) == name or _stores(n, name)]
            values = [
                n.value
                for n in nodes
                if isinstance(n, ast.Assign) and any(t in bound for t in ast.walk(n.targets[0]))
            ]
            return len(bound) == len(values) == 1 and _is_an_int(values[0], launch, depth + 1)
    return False


def _stores(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store)


def _are_all(project: Project, home: Module, launches: Sequence[Launch]) -> bool:
    """Whether each lookup that may give the kernel is called at once, or kept in a variable that only is."""
    if any(launch.module is not home for launch in launches) or project.users(
        home, home.globals, in_tests=True
    ):
        return False
    kernel, callees = launches[0].kernel, {launch.call.func for launch in launches}
    parents = {child: node for node in ast.walk(home.tree) for child in ast.iter_child_nodes(node)}
    seen: set[ast.AST] = set()
    for call in (node for node in parents if isinstance(node, ast.Call)):
        if (lookup := getattr(call.func, "attr", getattr(call.func, "id", ""))) not in _LOOKUPS:
            continue
        names = [*call.args[lookup == "RawKernel" :], *(k.value for k in call.keywords if k.arg == "name")]
        if not names or not isinstance(names[0], ast.Constant):
            return False
        if str(names[0].value).partition("<")[0].rpartition("::")[2] != kernel:
            continue
        match parents[call]:
            case ast.Assign([ast.Name(variable)]) as scope:
                around: ast.AST = scope
                while not isinstance(around, ast.FunctionDef | ast.ClassDef | ast.Module):
                    around = parents[around]
                if isinstance(around, ast.ClassDef):
                    return False
                is_global = any(isinstance(n, ast.Global | ast.Nonlocal) for n in ast.walk(around))
                uses = (n for n in ast.walk(home.tree if is_global else around) if isinstance(n, ast.Name))
                seen |= {n for n in uses if n.id == variable and isinstance(n.ctx, ast.Load)}
            case _:
                seen.add(call)
    return seen == callees
