"""Edits to the calls of `tl.load` and `tl.store`."""

import ast
from dataclasses import replace

from rewriters.findings import Edit
from rewriters.python.modules import Module, last_name

_BINDS_LOOSER_THAN_AND = (ast.Compare, ast.BoolOp, ast.IfExp)


class Objection(Exception):
    """The message says why there is no safe fix."""


def called(call: ast.Call) -> str:
    return last_name(call.func)


def argument(call: ast.Call, position: int, *names: str) -> ast.expr | None:
    if position < len(call.args):
        return call.args[position]
    return next((keyword.value for keyword in call.keywords if keyword.arg in names), None)


def mask_of(call: ast.Call) -> ast.expr | None:
    return argument(call, 1 if called(call) == "load" else 2, "mask")


def with_keyword(module: Module, call: ast.Call, keyword: str) -> Edit:
    """Adds it right after the last argument, and the brackets around that."""
    ends = [module.span(node) for node in (*call.args, *(each.value for each in call.keywords))]
    whole = module.span(call)
    line, column = end = max((span.end_line, span.end_column) for span in ends)
    while (line, column) < (whole.end_line, whole.end_column - 1):
        sign = module.lines[line - 1][column - 1 : column]
        if sign == ",":
            break
        line, column = (line + 1, 1) if sign in ("", "#") else (line, column + 1)
        end = (line, column) if sign == ")" else end
    return Edit(module.path, replace(whole, end_line=end[0], end_column=end[1]), suffix=f", {keyword}")


def with_conditions(module: Module, call: ast.Call, conditions: list[str]) -> Edit:
    mask, joined = mask_of(call), " & ".join(f"({condition})" for condition in conditions)
    if mask is None:
        return with_keyword(module, call, f"mask={joined if conditions[1:] else conditions[0]}")
    loose = isinstance(mask, _BINDS_LOOSER_THAN_AND) or isinstance(
        getattr(mask, "op", 0), ast.BitOr | ast.BitXor | ast.Not
    )
    return Edit(module.path, module.span(mask), "(" * loose, f"{')' * loose} & {joined}")
