"""Applies edits to a C++ file byte for byte, and checks that nothing else changed."""

import re
from collections.abc import Sequence
from itertools import accumulate

from rewriters.cuda.source.prepass import without_comments
from rewriters.cuda.source.units import Unit
from rewriters.findings import BadPatch, Edit

_CONTINUATION = 4
_BREAK = re.compile(rb"(?<=[,;?:+*/%&|<>=-]) (?=\S)|[(\[)\]]")
_STRENGTH = {
    ord(sign): rank for rank, signs in enumerate((";", "=", ",", "?:&|<>", "+-", "*/%")) for sign in signs
}


def rewritten(path: str, source: bytes, edits: Sequence[Edit], line_limit: int | None) -> bytes:
    lines = source.splitlines(keepends=True)
    starts, plain = [0, *accumulate(map(len, lines))], [line.isascii() for line in lines]

    def offset(line: int, column: int) -> int:
        if line <= len(lines) and plain[line - 1] and column <= len(lines[line - 1]) + 1:
            return starts[line - 1] + column - 1
        text = lines[line - 1].decode(errors="surrogateescape") if line <= len(lines) else None
        if text is None or column > len(text) + 1:
            raise BadPatch("the file has changed since it was analysed")
        column += text.startswith("\ufeff")
        return starts[line - 1] + len(text[: column - 1].encode(errors="surrogateescape"))

    # Where edits meet, inner casts close first, then outer ones open, and a replacement comes last.
    splices = []
    for edit in edits:
        start, end = (
            offset(edit.span.line, edit.span.column),
            offset(edit.span.end_line, edit.span.end_column),
        )
        splices += [(start, 1, -end, start, edit.prefix), (end, 0, -start, end, edit.suffix)]
        splices += [(start, 2, 0, end, edit.replacement)] if edit.replacement else []
    pieces, done = [], 0
    for start, _, _, end, text in sorted(splices):
        if start < done:
            raise BadPatch("two of the file's fixes change the same text")
        pieces += [source[done:start], text.encode()]
        done = end
    after = b"".join([*pieces, source[done:]])
    if line_limit is not None:
        after = wrapped(lines, after, line_limit)
    if _outline(Unit(path, after)) != _outline(Unit(path, source)):
        raise BadPatch("the patched file does not parse as it did before")
    return after


def _outline(unit: Unit) -> tuple[list[tuple[str, int, bool]], int]:
    return [(f.name, len(f.parameters), f.broken) for f in unit.functions], len(unit.unread)


def wrapped(before: list[bytes], source: bytes, limit: int) -> bytes:
    """Breaks the lines that an edit made too long."""
    lines, code = source.splitlines(keepends=True), without_comments(source).splitlines()
    if b"clang-format off" in source or len(lines) != len(code):
        return source
    old = set(before)
    # A line that was too long already stays whole. Edits that add a line shift the rest.
    added = len(lines) - len(before)
    for number, line in enumerate(lines):
        if (
            line not in old
            and len(line.rstrip()) > limit
            and all(len(was.rstrip()) <= limit for was in before[max(number - added, 0) : number + 1])
        ):
            lines[number] = _broken(line, code[number].rstrip(), limit)
    return b"".join(lines)


def _broken(line: bytes, code: bytes, limit: int) -> bytes:
    """At the loosest operator that leaves both halves within the limit; in brackets, aligned with them."""
    length = len(line.rstrip())
    if length <= limit or b"\t" in line or code.endswith(b"\\") or code.lstrip().startswith(b"#"):
        return line
    indent = len(line) - len(line.lstrip())
    opened: list[int] = []
    choices = []
    for match in _BREAK.finditer(code):
        at = match.start()
        if match[0] in b"([":
            opened.append(at + 1)
        elif match[0] in b")]":
            opened = opened[:-1]
        elif indent < at <= limit and (code[at - 2 : at - 1] == b" " or code[at - 1] in b",;"):
            columns = [*opened[-1:], indent + _CONTINUATION]
            column = next((column for column in columns if column + length - at - 1 <= limit), None)
            if column is not None:
                choices.append((len(opened), _STRENGTH[code[at - 1]], -at, column))
    if not choices:
        return line
    _, _, at, column = min(choices)
    newline = line[len(line.rstrip(b"\r\n")) :] or b"\n"
    return line[:-at] + newline + b" " * column + line[1 - at :]
