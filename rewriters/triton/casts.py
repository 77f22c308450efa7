"""How a cast is spelt in a function, and how to see through one."""

import ast
import copy
from dataclasses import replace

from rewriters.findings import Edit, Span
from rewriters.python.modules import LINE_END, Function, Module, last_name, walk
from rewriters.python.project import LANGUAGE, External, Project
from rewriters.triton.trace import Site

_NEEDS_NO_PARENTHESES = (ast.Name, ast.Call, ast.Subscript, ast.Attribute)
_CONDITIONAL = (ast.IfExp, ast.BoolOp, ast.comprehension, ast.Lambda)


def language_name(project: Project, function: Function) -> str | None:
    """What the function's file calls its language. A file may hold both Triton and Gluon."""
    module, gluon = function.module, _is_gluon(function)
    spellings = [
        f"{name}.language" if definition == External("triton") else name
        for name, imports in module.imports.items()
        if imports[0].module.startswith("triton") or {name, imports[0].name} & {"tl", "gl", "triton"}
        if (definition := project.lookup(module, name)) in (External(LANGUAGE), External("triton"))
        if _names_gluon(module, name) == gluon
    ]
    return min(spellings, key=lambda name: (f"{name}." not in function.text, "." in name), default=None)


def _is_gluon(function: Function) -> bool:
    words = (node for decorator in function.node.decorator_list for node in walk(decorator))
    return any(_names_gluon(function.module, node.id) for node in words if isinstance(node, ast.Name))


def _names_gluon(module: Module, name: str) -> bool:
    sources = (f"{each.module}.{each.name}" for each in module.imports.get(name, ()))
    return "gluon" in name or any("gluon" in source or source.endswith(".gl") for source in sources)


def operands_of(node: ast.expr, *, sums: bool) -> list[ast.expr]:
    """Those of a product, or a sum, that give it their type."""
    match node:
        case ast.BinOp(op=ast.LShift()):
            return [node.left]
        case ast.BinOp(op=ast.Add() | ast.Sub()) if sums:
            return [node.left, node.right]
        case ast.BinOp(op=ast.Mult()):
            return [node.left, node.right]
        case ast.Call(args=[_, _, *_]) if last_name(node.func) in ("mul", *("add", "sub") * sums):
            return node.args[:2]
    return []


def wrapping(project: Project, site: Site, dtype: str, *, has_methods: bool, least: tuple[int, int]) -> Edit:
    """`.to` is the precedented form, but a value that may be a Python int at compile time lacks it.

    `least` is the oldest Triton that must take the cast.
    """
    module, language = site.function.module, language_name(project, site.function)
    span, method = module.span(site.node), f".to({language}.{dtype})"
    if not has_methods and _is_gluon(site.function):
        return Edit(module.path, span, f"{language}.to_tensor(", f"){method}")  # `gl.cast` is new in 3.6
    if not has_methods and least < (2, 2):  # adding a tensor makes one of it
        opening, closing = ("", "") if isinstance(site.node, _NEEDS_NO_PARENTHESES) else ("(", ")")
        first, last = (method, "") if dtype == "int64" else ("", method)
        zero = f"{language}.program_id(0){first} * 0"
        return Edit(module.path, span, f"({zero} + {opening}", f"{closing}){last}")
    if not has_methods and least < (3, 0):
        return Edit(module.path, span, f"{language}.full([], ", f", {language}.{dtype})")
    if not has_methods:
        return Edit(module.path, span, f"{language}.cast(", f", {language}.{dtype})")
    if isinstance(site.node, _NEEDS_NO_PARENTHESES):
        return Edit(module.path, span, suffix=method)
    before = module.lines[span.line - 1][: span.column - 1]
    opens = (
        before.endswith("(") and not before[:-1].rstrip()[-1:].isidentifier() and before[-2:-1] not in ")]"
    )
    if opens and module.lines[span.end_line - 1][span.end_column - 1 :].startswith(")"):
        bracketed = replace(span, column=span.column - 1, end_column=span.end_column + 1)
        return Edit(module.path, bracketed, suffix=method)
    return Edit(module.path, span, "(", f"){method}")


def rebinding(function: Function, use: ast.Name, cast: Edit) -> tuple[Edit, frozenset[ast.expr]] | None:
    """A statement that makes this use's cast just before it instead, with the reads that it reaches."""
    module, name = function.module, use.id
    places = [node for node in function.nodes if isinstance(node, ast.Name) and node.id == name]
    blocks = (getattr(node, field, None) for node in function.nodes for field in ("body", "orelse"))
    block, statement = next(
        ((block, each) for block in blocks if isinstance(block, list) for each in block
         if isinstance(each, ast.Assign | ast.AugAssign | ast.Expr) and use in walk(each)),
        ([], None),
    )  # fmt: skip
    if statement is None or any(isinstance(node, _CONDITIONAL) for node in walk(statement)):
        return None
    later = [node for node in places if node.lineno >= statement.lineno]
    # A branch or a loop may not change the type of a variable from outside it.
    is_own = block is function.node.body or (
        name not in (parameter.arg for parameter in function.parameters)
        and {node for each in block for node in walk(each)}.issuperset(places)
    )
    indent = module.lines[statement.lineno - 1][: statement.col_offset]
    if not is_own or indent.strip() or any(isinstance(node.ctx, ast.Store) for node in later):
        return None
    line = statement.lineno
    ends = (node.end_lineno or 0 for node in function.nodes if isinstance(node, ast.expr))
    last_code = max((end for end in ends if end < line), default=0)  # a string's line may look like a comment
    while line - 1 > last_code and module.lines[line - 2].startswith(f"{indent}#"):
        line -= 1
    ending = found[0] if (found := LINE_END.search(module.text)) else "\n"
    text = f"{indent}{name} = {cast.prefix}{name}{cast.suffix}{ending}"
    return Edit(module.path, Span(line, 1, line, len(indent) + 1), prefix=text), frozenset(later)


def cast_parts(call: ast.Call) -> tuple[ast.expr, str] | None:
    """The operand and the type's name of `x.to(T)`, `x.cast(T)`, `tl.cast(x, T)` or `tl.full([], x, T)`."""
    match call.func, [*call.args, *(keyword.value for keyword in call.keywords)]:
        case (ast.Attribute(attr="cast"), [operand, dtype]) | (
            ast.Attribute(attr="full"),
            [ast.List(elts=[]), operand, dtype],
        ):
            return operand, last_name(dtype)
        case ast.Attribute(ast.Call(ast.Attribute(attr="to_tensor"), [operand]) | operand, "to" | "cast"), [
            dtype
        ]:
            return operand, last_name(dtype)
    return None


class _WithoutCasts(ast.NodeTransformer):
    def __init__(self, types: tuple[str, ...]) -> None:
        self._types = types

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.BinOp(ast.BinOp(ast.Call(), ast.Mult(), ast.Constant(0)), ast.Add(), operand):
                return operand
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        return cast[0] if (cast := cast_parts(node)) and cast[1] in self._types else node


def without_casts(node: ast.AST, *, in_place: bool = False, types: tuple[str, ...] = ("int64",)) -> ast.AST:
    stripped: ast.AST = _WithoutCasts(types).visit(node if in_place else copy.deepcopy(node))
    return stripped
