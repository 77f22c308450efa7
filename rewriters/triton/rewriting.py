"""Applies edits to a Python file through LibCST, and checks that nothing else changed."""

import ast
from collections.abc import Sequence
from dataclasses import replace

import libcst as cst
from libcst.helpers import parse_template_expression
from libcst.metadata import MetadataWrapper, PositionProvider

from rewriters.findings import BadPatch, Edit, Span
from rewriters.python.editing import editable, with_text
from rewriters.triton.casts import without_casts
from rewriters.triton.line_breaks import split_lines
from rewriters.triton.wrapping import wrap_changed_statements


def rewritten(path: str, source: bytes, edits: Sequence[Edit], line_limit: int | None) -> bytes:
    module = editable(path, source)
    text = module.text
    statements = sorted((edit for edit in edits if edit.prefix.endswith(("\n", "\r"))), reverse=True)
    edits = [edit for edit in edits if edit not in statements]
    # LibCST is slow, so it sees only the outermost expressions that change.
    for outer, inside in reversed(_by_outermost(edits).items()):
        begin, end = module.offsets(outer)
        text = text[:begin] + _rewritten_expression(text[begin:end], outer, inside) + text[end:]
    if len({edit.span for edit in edits}) < len(edits):
        raise BadPatch("two of the file's fixes change the same text")
    if statements:
        module, text = with_text(module, _inserted(module.text, statements)), _inserted(text, statements)
    if line_limit is not None:
        text = wrap_changed_statements(module.text, text, line_limit)
    if _differs_beyond_casts(module.tree, with_text(module, text).tree):
        raise BadPatch("the patch changes more than casts")
    return text.encode(module.encoding)


def _inserted(text: str, statements: Sequence[Edit]) -> str:
    lines = split_lines(text)
    for edit in statements:
        lines.insert(edit.span.line - 1, edit.prefix)
    return "".join(lines)


def _contains(outer: Span, inner: Span) -> bool:
    starts_first = (outer.line, outer.column) <= (inner.line, inner.column)
    return starts_first and (inner.end_line, inner.end_column) <= (outer.end_line, outer.end_column)


def _by_outermost(edits: Sequence[Edit]) -> dict[Span, list[Edit]]:
    groups: dict[Span, list[Edit]] = {}
    outer = None
    for edit in sorted(
        edits, key=lambda e: (e.span.line, e.span.column, -e.span.end_line, -e.span.end_column)
    ):
        outer = outer if outer and _contains(outer, edit.span) else edit.span
        groups.setdefault(outer, []).append(edit)
    return groups


def _rewritten_expression(text: str, at: Span, edits: Sequence[Edit]) -> str:
    # Brackets let an expression that spans lines parse alone; the padding keeps its columns.
    head = "[\n" + " " * (at.column - 1)
    transformer = _Casts(edits, line_shift=at.line - 2)
    try:
        code = MetadataWrapper(cst.parse_module(f"{head}{text}]\n")).visit(transformer).code
    except cst.ParserSyntaxError as error:
        raise BadPatch("LibCST cannot parse the expression") from error
    if transformer.pending:
        raise BadPatch("the file has changed since it was analysed")
    return code[len(head) : -2]


class _Casts(cst.CSTTransformer):
    METADATA_DEPENDENCIES = (PositionProvider,)

    def __init__(self, edits: Sequence[Edit], line_shift: int) -> None:
        super().__init__()
        self.pending = {edit.span: edit for edit in edits}
        self._line_shift = line_shift

    def on_leave(self, original_node: cst.CSTNodeT, updated_node: cst.CSTNodeT) -> cst.CSTNodeT:
        if not isinstance(updated_node, cst.BaseExpression):
            return updated_node
        place = self.get_metadata(PositionProvider, original_node)
        start, end, shift = place.start, place.end, self._line_shift
        bare = Span(start.line + shift, start.column + 1, end.line + shift, end.column + 1)
        bracketed = replace(bare, column=bare.column - 1, end_column=bare.end_column + 1)
        result: cst.BaseExpression = updated_node
        if edit := self.pending.pop(bare, None):
            cast = _edited(result.with_changes(lpar=(), rpar=()), edit)
            result = cast.with_changes(lpar=result.lpar or cast.lpar, rpar=result.rpar or cast.rpar)
        elif result.lpar and (edit := self.pending.pop(bracketed, None)):
            result = _edited(result, edit)
        return result  # type: ignore[return-value]


def _edited(operand: cst.BaseExpression, edit: Edit) -> cst.BaseExpression:
    prefix, suffix = edit.prefix, edit.suffix
    if prefix == "(":  # a template drops the brackets around its hole
        operand = operand.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
        prefix, suffix = "", suffix.removeprefix(")")
    return parse_template_expression(f"{prefix}{{operand}}{suffix}", operand=operand)


def _differs_beyond_casts(before: ast.Module, after: ast.Module) -> bool:
    sides = (without_casts(side, in_place=True, types=("int64", "int32")) for side in (before, after))
    return len(set(map(ast.dump, sides))) > 1
