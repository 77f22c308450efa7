"""How a cast to 64 bits is spelt in a file, and how to see through one."""

import ast
import copy
from dataclasses import replace

from rewriters.findings import Edit
from rewriters.triton.modules import Module
from rewriters.triton.project import LANGUAGE, External, Project

_NEEDS_NO_PARENTHESES = (ast.Name, ast.Call, ast.Subscript, ast.Attribute)


def language_name(project: Project, module: Module) -> str | None:
    """What the file calls `triton.language`."""
    names = {
        name: project.lookup(module, name)
        for name, imported in module.imports.items()
        if _may_be_triton(name, imported.module, imported.name)
    }
    language = [name for name, definition in names.items() if definition == External(LANGUAGE)]
    package = [f"{name}.language" for name, definition in names.items() if definition == External("triton")]
    return next(iter(sorted(language, key=lambda name: -module.text.count(f"{name}.")) + package), None)


def _may_be_triton(*spellings: str | None) -> bool:
    return any(s and (s in ("tl", "gl", "language") or s.startswith("triton")) for s in spellings)


def type_argument(node: ast.AST) -> ast.expr | None:
    """The type in `x.to(type)`, `tl.cast(x, type)`, `tl.zeros(shape, type)` or `tl.full(shape, x, type)`."""
    if isinstance(node, ast.Call):
        candidates = [
            *node.args[-1:],
            *(keyword.value for keyword in node.keywords if keyword.arg == "dtype"),
        ]
        return next((c for c in reversed(candidates) if "int" in _last_name(c)), None)
    return None


def _last_name(node: ast.AST) -> str:
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def retyping(module: Module, dtype: ast.expr, language: str) -> Edit:
    return Edit(module.path, module.span(dtype), replacement=f"{language}.int64")


def wrapping(module: Module, node: ast.expr, language: str, *, has_methods: bool) -> Edit:
    """`.to` is the precedented form, but a value that may be a Python int at compile time lacks it."""
    span = module.span(node)
    if not has_methods:
        return Edit(module.path, span, f"{language}.cast(", f", {language}.int64)")
    if isinstance(node, _NEEDS_NO_PARENTHESES):
        return Edit(module.path, span, suffix=f".to({language}.int64)")
    before = module.lines[span.line - 1][: span.column - 1]
    if before.endswith("(") and module.lines[span.end_line - 1][span.end_column - 1 :].startswith(")"):
        bracketed = replace(span, column=span.column - 1, end_column=span.end_column + 1)
        return Edit(module.path, bracketed, suffix=f".to({language}.int64)")
    return Edit(module.path, span, "(", f").to({language}.int64)")


class _WithoutCasts(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        dtype = type_argument(node)
        if dtype is None or _last_name(dtype) not in ("int32", "uint32", "int64"):
            return node
        operands = [argument for argument in node.args if argument is not dtype]
        if _last_name(node.func) == "cast" and operands:
            return operands[0]
        if isinstance(node.func, ast.Attribute) and node.func.attr in ("to", "cast"):
            return node.func.value
        node.args = operands
        node.keywords = [keyword for keyword in node.keywords if keyword.value is not dtype]
        return node


def without_casts(node: ast.AST, *, in_place: bool = False) -> ast.AST:
    stripped: ast.AST = _WithoutCasts().visit(node if in_place else copy.deepcopy(node))
    return stripped
