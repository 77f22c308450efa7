"""Source lines made ready for a terminal, with the cells that a span covers."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bot.text.terminal import columns, printable
from rewriters.findings import Span
from rewriters.sources import SourceTree, UnreadableSource

_CONTEXT = 100  # characters kept on each side of a span, and of the span itself; generated lines are endless
_MOST_LINES = 6


@dataclass(frozen=True)
class Excerpt:
    number: int
    text: str
    marks: str  # spaces, then carets under the span


def source_lines(tree: SourceTree, path: str) -> list[str]:
    try:
        content = tree.read(path)
    except UnreadableSource:  # removed since the scan
        return []
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = content.decode("latin-1")  # keeps the columns of any one-byte encoding
    return re.split(r"\r\n|\r|\n", text)


def excerpts(lines: Sequence[str], span: Span) -> Iterator[Excerpt]:
    numbers = list(range(span.line, min(span.end_line, len(lines)) + 1))
    if len(numbers) > _MOST_LINES:
        numbers[_MOST_LINES - 2 : -2] = []
    for number in numbers:
        line = lines[number - 1].rstrip()
        start = span.column - 1 if number == span.line else len(line) - len(line.lstrip())
        stop = span.end_column - 1 if number == span.end_line else len(line)
        before, inside = _shown(_end_of(line[:start])), _shown(_start_of(line[start:stop]))
        marks = " " * columns(before) + "^" * columns(inside)
        yield Excerpt(number, before + inside + _shown(_start_of(line[stop:])), marks)


def changed_lines(
    lines: Sequence[str], splices: Sequence[tuple[Span, str]]
) -> Iterator[tuple[int, str, list[str]]]:
    """The number, the old text and the new lines of each line that the replacements change."""
    changed = dict(enumerate(lines, 1))
    first_change: dict[int, int] = {}
    for span, text in reversed([splice for splice in splices if splice[0].end_line <= len(lines)]):
        tail = changed[span.end_line][span.end_column - 1 :]
        changed.update(dict.fromkeys(range(span.line + 1, span.end_line + 1), ""))
        changed[span.line] = changed[span.line][: span.column - 1] + text + tail
        first_change |= dict.fromkeys(range(span.line + 1, span.end_line + 1), 0) | {
            span.line: span.column - 1
        }
    for number, at in sorted(first_change.items()):
        old, *new = (
            _shown(_end_of(line[:at]) + _start_of(line[at:], 2 * _CONTEXT))
            for line in (lines[number - 1], *re.split(r"\r\n|\r|\n", changed[number]))
        )
        yield number, old, new


def _shown(text: str) -> str:
    return printable(text.replace("\t", "    "))


def _start_of(text: str, length: int = _CONTEXT) -> str:
    return text if len(text) <= length + 3 else text[:length] + "..."


def _end_of(text: str) -> str:
    return text if len(text) <= _CONTEXT + 3 else "..." + text[-_CONTEXT:]
