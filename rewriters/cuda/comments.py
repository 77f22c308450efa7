"""Reads the ignore comments of a C++ file."""

import re
from collections.abc import Iterator

from rewriters.cuda.source.prepass import COMMENT_OR_LITERAL, DIRECTIVE, blanked
from rewriters.cuda.source.units import Function, Unit
from rewriters.ignores import MARK, Comment, Ignores, Scope

_TOKEN = re.compile(rb"\w+|\S")
_BEFORE_A_BLOCK = (b")", b"]", b"else", b"do", b"try", b"const", b"noexcept", b"mutable")
_BEFORE_VALUES = (b"=", b"return", b",", b"{")


def ignores_in(unit: Unit) -> Ignores:
    comments = []
    for found in COMMENT_OR_LITERAL.finditer(re.sub(rb"\r(?!\n)", b"\n", unit.source)):
        if found[0].startswith(b"/") and (mark := MARK.search(found[0])):
            line = unit.line(found.start() + mark.start())
            column = unit.span(found.start(), found.end()).column if line == unit.line(found.start()) else 1
            comments.append(Comment(line, column, found[0].decode(errors="replace")))
    code = DIRECTIVE.sub(lambda directive: blanked(directive[0]), unit.code)
    statements = [[unit.line(offset) for offset in each] for each in _statements(code) if each]
    scopes = [_scope(unit, code, function) for function in unit.functions]
    return Ignores(comments, statements, scopes, unit.source.splitlines())


def _statements(code: bytes) -> Iterator[list[int]]:
    """The offsets of each one's tokens. Lambdas and macros hold blocks, so brackets are counted by block."""
    current, depth, previous = list[int](), 0, b""
    outer: list[int | None] = []  # the depth at each open brace; None for one around a list of values
    for token in _TOKEN.finditer(code):
        current.append(token.start())
        sign, ends = token[0], token[0] == b";" and depth <= 0
        if sign == b"{":
            ends = (
                previous in _BEFORE_A_BLOCK or len(current) == 1 or not (depth or previous in _BEFORE_VALUES)
            )
            outer.append(depth if ends else None)
            depth = 0 if ends else depth
        elif sign == b"}" and outer and (before := outer.pop()) is not None:
            depth, ends = before, True
        depth += (sign in b"([") - (sign in b")]")
        if ends:
            yield current
            current = []
        previous = sign
    yield current


def _scope(unit: Unit, code: bytes, function: Function) -> Scope:
    """Its head starts after the declaration before it, since the parser is not shown `__global__`."""
    syntax = function.syntax
    whole = syntax.parent if syntax.parent and syntax.parent.type == "template_declaration" else syntax
    before = max(code.rfind(sign, 0, whole.start_byte) for sign in (b";", b"{", b"}"))
    start = _TOKEN.search(code, before + 1)
    first, opens = unit.line(start.start() if start else 0), unit.line((function.body or syntax).start_byte)
    return Scope(function.name, range(first, opens + 1), range(first, unit.line(syntax.end_byte - 1) + 1))
