"""The element types that host code states in a call, in a field's stores or in a branch's test."""

import ast
import re
from collections.abc import Callable

from rewriters.ir.tensors import Element
from rewriters.python.host_values import ELEMENTS, Thing, Value, as_element
from rewriters.python.modules import Function, Module, last_name
from rewriters.python.project import Class, External, Project

_PLAIN_BASES = ("object", "ABC", "Generic", "Protocol", "Module", "Function")  # which set no tensors


def stated_element(project: Project, node: ast.expr | None, module: Module) -> Element | None:
    """Of `torch.zeros(..., dtype=torch.int32)`, `x.to(torch.long)` or `x.long()`, whatever `x` is."""
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)):
        return None
    if node.func.attr in ELEMENTS or node.func.attr in ("cuda", "contiguous"):
        return ELEMENTS.get(node.func.attr) or stated_element(project, node.func.value, module)
    given = [keyword.value for keyword in node.keywords if keyword.arg == "dtype"]
    given += node.args * (node.func.attr == "to")
    types = (project.resolve(module, each) for each in given if last_name(each) in ELEMENTS)
    return next((as_element(each) for each in types if isinstance(each, External)), None)


def element_of_field(project: Project, name: str, function: Function | None) -> Element | None:
    """Where all that set it give one type: in its file, its bases' files, and its class's importers."""
    if function is None or (owner := function.outermost.owner) is None or name not in function.module.stores:
        return None
    family = [Class(function.module, owner)]
    for each in family:
        for base in (b.value if isinstance(b, ast.Subscript) else b for b in each.node.bases):
            found = project.resolve(each.module, base)
            if isinstance(found, Class):
                family += [found] * (found not in family)
            elif last_name(base) not in _PLAIN_BASES:
                return None
    elements = {
        stated_element(project, value, module)
        for module in dict.fromkeys(each.module for each in family)
        for value in (*module.stores.get(name, ()), *module.stores.get("*", ()))
    }
    if len(elements) != 1 or None in elements:
        return None
    sources = map(project.tree.read, project.importing(owner.name))
    stores = re.compile(rf"\.{name} *[=:]|^ +{name} *:".encode(), re.M)
    return None if any(map(stores.search, sources)) else elements.pop()


def shown_by(
    test: ast.expr, scope: dict[str, Value], evaluate: Callable[[ast.expr], Value], *, holds: bool
) -> dict[str, Value]:
    """The tensors whose type or contiguity follows from this outcome of a test, as they then are."""
    match test:
        case ast.UnaryOp(ast.Not(), operand):
            return shown_by(operand, scope, evaluate, holds=not holds)
        case ast.BoolOp(op, parts) if isinstance(op, ast.And) == holds:
            return {k: v for part in parts for k, v in shown_by(part, scope, evaluate, holds=holds).items()}
        case ast.BoolOp(_, [ast.Compare(ast.Name(name), [none_test], [ast.Constant(None)]), rest]) if (
            isinstance(none_test, (ast.Is, ast.Eq) if holds else (ast.IsNot, ast.NotEq))
        ):
            return {k: v for k, v in shown_by(rest, scope, evaluate, holds=holds).items() if k == name}
        case ast.Call(ast.Attribute(ast.Name(name), "is_contiguous"), [], []) if holds:
            return {name: tensor.packed()} if isinstance(tensor := scope.get(name), Thing) else {}
        case ast.Compare(ast.Attribute(ast.Name(name), "dtype"), [ast.Eq() | ast.NotEq() as is_], [dtype]):
            tensor, element = scope.get(name), as_element(evaluate(dtype))
            if isinstance(tensor, Thing) and element and isinstance(is_, ast.Eq) == holds:
                typed = Thing(tensor.name, tensor.layout, element)
                typed.is_packed = tensor.is_packed
                return {name: typed}
    return {}
