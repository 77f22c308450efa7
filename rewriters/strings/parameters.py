"""What Python must pass once a kernel's parameter is 64-bit. CuPy copies an argument's bytes, unchecked."""

import ast
import re
from collections.abc import Sequence

from rewriters.findings import Edit
from rewriters.ir.polynomial import Poly
from rewriters.python.modules import Module, last_name, walk
from rewriters.python.project import Project
from rewriters.strings.launches import Launch

KERNEL_NAME = re.compile(r"(?:\w+::)*(\w+)(?:<.*)?")
_LOOKUPS = ("RawKernel", "get_function")
_WIDER = {"int32": "int64", "uint32": "uint64", "intc": "int64", "int64": "int64", "uint64": "uint64"}


class Declined(Exception):
    """The message says why the fix cannot be made in Python's text."""


def passing_wide(
    project: Project, home: Module, all_launches: Sequence[Launch], kernel: str, position: int
) -> list[Edit]:
    launches = [launch for launch in all_launches if launch.kernel == kernel]
    of_others = {launch.call for launch in all_launches if launch.kernel != kernel}
    if not launches or not _are_all(project, home, launches):
        raise Declined("it widens a kernel's parameter, and not every launch of that kernel is in sight")
    edits = []
    for launch in launches:
        match launch.written[position : position + 1]:
            case [ast.Call(ast.Attribute(attr=kind) as function, [_])] if (
                kind in _WIDER and launch.call not in of_others
            ):
                _, end = home.offsets(home.span(function))
                span = home.span_between(end - len(kind), end)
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
            nodes = list(walk(launch.way[-1]))
            bound = [n for n in nodes if getattr(n, "arg", None) == name or _stores(n, name)]
            values = [
                n.value
                for n in nodes
                if isinstance(n, ast.Assign) and any(t in bound for t in walk(n.targets[0]))
            ]
            return len(bound) == len(values) == 1 and _is_an_int(values[0], launch, depth + 1)
    return False


def _stores(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store)


def _are_all(project: Project, home: Module, launches: Sequence[Launch]) -> bool:
    """Follows the kernel from each place that names it. It may be kept in a variable, handed to a function of
    this file or returned by one, but must end in a launch that is known."""
    kernel, callees = launches[0].kernel, {launch.call.func for launch in launches}
    parents = {child: node for node in home.nodes for child in ast.iter_child_nodes(node)}
    shared = {kernel}

    def scope_of(node: ast.AST) -> ast.AST:
        while not isinstance(node := parents[node], ast.FunctionDef | ast.ClassDef | ast.Module):
            pass
        return node

    def uses(name: str, scope: ast.AST) -> list[ast.AST]:
        if scope is home.tree or any(isinstance(n, ast.Global | ast.Nonlocal) for n in walk(scope)):
            shared.add(name)
            scope = home.tree
        return [n for n in walk(scope) if getattr(n, "id", "") == name and not _stores(n, name)]

    def lookups(call: ast.Call) -> list[ast.AST] | None:
        """The call itself if it names this kernel, and None if it names none."""
        given = [*call.args, *(keyword.value for keyword in call.keywords)]
        spelt = [
            each.value for each in given if isinstance(each, ast.Constant) and isinstance(each.value, str)
        ]
        if names := [name for each in spelt if (name := KERNEL_NAME.fullmatch(each))]:
            return [call] * any(name[1] == kernel for name in names)
        return None

    pending: list[ast.AST] = []
    for call in (node for node in parents if isinstance(node, ast.Call) and last_name(node.func) in _LOOKUPS):
        found, helper = [lookups(call)], scope_of(call)
        if found == [None] and isinstance(helper, ast.FunctionDef):
            calls = (parents[use] for use in uses(helper.name, home.tree))
            found = [lookups(each) if isinstance(each, ast.Call) else None for each in calls] or [None]
            shared.remove(helper.name)  # another file that gives it this kernel has to name the kernel
        if None in found:
            return False
        pending += [node for nodes in found for node in nodes or ()]
    for node in pending:
        scope, further = scope_of(node), []
        match parents[node]:
            case ast.Attribute() | ast.Compare() | ast.Expr():
                pass
            case ast.Call() if node in callees:
                pass
            case ast.Call(ast.Name(name), given) if node in given and len(home.named.get(name, ())) == 1:
                (wrapper,) = home.named[name]
                if given.index(node) >= len(wrapper.parameters):
                    return False
                further = uses(wrapper.parameters[given.index(node)].arg, wrapper.node)
            case ast.Assign([ast.Name(name)]) if not isinstance(scope, ast.ClassDef):
                further = uses(name, scope)
            case ast.Return() if isinstance(scope, ast.FunctionDef) and not home.functions[scope].owner:
                further = [parents[use] for use in uses(scope.name, home.tree)]
            case _:
                return False
        pending += [each for each in further if each not in pending]
    named = re.compile(rf"\b(?:{'|'.join(shared)})\b")
    users = project.users(home, [*home.globals, *home.named], in_tests=True)
    return callees <= {*pending} and not any(named.search(user.text) for user in users)
