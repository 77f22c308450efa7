"""How a cast to 64 bits is spelt in a file, and how to see through one."""

import ast
import copy
from dataclasses import replace

from rewriters.findings import Edit
from rewriters.python.modules import Module
from rewriters.python.project import LANGUAGE, External, Project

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


def _last_name(node: ast.AST) -> str:
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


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
        arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
        if not arguments or _last_name(arguments[-1]) != "int64" or not isinstance(node.func, ast.Attribute):
            return node
        if node.func.attr == "cast" and len(arguments) == 2:
            return arguments[0]
        return node.func.value if node.func.attr in ("to", "cast") and len(arguments) == 1 else node


def without_casts(node: ast.AST, *, in_place: bool = False) -> ast.AST:
    stripped: ast.AST = _WithoutCasts().visit(node if in_place else copy.deepcopy(node))
    return stripped
