"""Lays out again the statements that casts pushed past the line limit, and nothing else."""

import ast
import re
import subprocess
import sys
import tokenize
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rewriters.triton.line_breaks import (
    TAB_WIDTH,
    break_lines,
    code_tokens,
    ending_of,
    split_lines,
    tokens_of,
    width,
)

_FORMATTER_OFF = re.compile(r"#\s*(fmt:\s*off|yapf:\s*disable)\b")
_FORMATTER_ON = re.compile(r"#\s*(fmt:\s*on|yapf:\s*enable)\b")
_FORMATTER_SKIP = re.compile(r"\b(fmt:\s*skip|yapf:\s*disable)\b")
_LONG_ON_PURPOSE = re.compile(r"#\s*noqa\b(?!\s*:)|#\s*noqa\s*:[\w\s,]*\bE501\b", re.IGNORECASE)
_SEPARATOR = "__int64bot_statement__\n"


@dataclass(frozen=True)
class _Statement:
    """A logical line: a simple statement, or the header of a compound one."""

    rows: range
    depth: int
    indent: str
    keyword: str
    is_header: bool

    @property
    def indent_step(self) -> str:
        return self.indent[: len(self.indent) // self.depth] if self.depth else " " * 4

    def lines_in(self, file: Sequence[str]) -> Sequence[str]:
        return file[self.rows.start : self.rows.stop]

    def surroundings(self) -> tuple[str, str]:
        """What must stand before and after the statement to make it a module at the same indentation."""
        above = "".join(f"{self.indent_step * level}if 1:\n" for level in range(self.depth))
        body = f"{self.indent}{self.indent_step}pass\n"
        if self.keyword in ("elif", "else"):
            above += f"{self.indent}if 1:\n{body}"
        return above, body if self.is_header else ""

    def module(self, lines: Sequence[str]) -> str:
        above, below = self.surroundings()
        return above + "".join(line.rstrip("\r\n") + "\n" for line in lines) + below

    def meaning(self, lines: Sequence[str]) -> str | None:
        """The syntax tree of one layout, or None if it does not parse."""
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.dump(ast.parse(self.module(lines)))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None


def wrap_changed_statements(before: str, after: str, limit: int) -> str:
    """`after`, which is `before` with casts added, with the lines that they made too long wrapped.

    A statement that was laid out as ruff and black do gets their layout again. Any other is only broken.
    """
    mark = "\ufeff" if after.startswith("\ufeff") else ""
    old, new = (split_lines(text.removeprefix("\ufeff")) for text in (before, after))
    if len(old) != len(new):
        raise ValueError("casts must not add or remove lines")
    grown = [row for row, line in enumerate(new) if line != old[row] and width(line) > limit]
    if not grown:
        return after

    tokens = tokens_of(new)
    comments = {token.start[0] - 1: token.string for token in tokens if token.type == tokenize.COMMENT}
    pushed = {row for row in grown if _was_pushed(old[row], new[row], comments.get(row, ""), limit)}
    touched = (statement for statement in _formattable(tokens) if pushed.intersection(statement.rows))
    meanings = {statement: statement.meaning(statement.lines_in(new)) for statement in touched}
    statements = [statement for statement, meaning in meanings.items() if meaning]
    layouts = _ruff_layouts(statements, old, new, limit)
    usual_ending = ending_of(new[0]) or "\n"

    for statement in reversed(statements):
        lines = statement.lines_in(new)
        ending = ending_of(lines[0]) or usual_ending
        if statement in layouts:
            *first, last = layouts[statement]
            candidates = [[*(line + ending for line in first), last + ending_of(lines[-1])]]
        else:
            too_long = {row - statement.rows.start for row in pushed.intersection(statement.rows)}
            candidates = break_lines(lines, too_long, limit, statement.indent_step, ending)
        wrapped = next((each for each in candidates if statement.meaning(each) == meanings[statement]), lines)
        new[statement.rows.start : statement.rows.stop] = wrapped
    return mark + "".join(new)


def _was_pushed(old: str, new: str, comment: str, limit: int) -> bool:
    if _LONG_ON_PURPOSE.search(comment):
        return False
    # Formatters do not count a pragma such as `# type: ignore`, so the code alone can pass the limit, too.
    old_code, new_code = (line.rstrip("\r\n").removesuffix(comment).rstrip() for line in (old, new))
    return width(old) <= limit or width(old_code) <= limit < width(new_code)


def _formattable(tokens: Sequence[tokenize.TokenInfo]) -> Iterator[_Statement]:
    """The logical lines that no comment shields from formatters."""
    depth = 0
    off_at: int | None = None  # the column of a `fmt: off`, which holds to the end of its block
    line: list[tokenize.TokenInfo] = []
    for token in tokens:
        if token.type in (tokenize.INDENT, tokenize.DEDENT):
            depth += 1 if token.type == tokenize.INDENT else -1
        elif token.type == tokenize.COMMENT and not line:
            if off_at is None and _FORMATTER_OFF.match(token.string):
                off_at = token.start[1]
            elif _FORMATTER_ON.match(token.string):
                off_at = None
        elif token.type == tokenize.NEWLINE and line:
            row, column = line[0].start
            if off_at is not None and column < off_at:
                off_at = None
            notes = " ".join(each.string for each in line if each.type == tokenize.COMMENT)
            if off_at is None and not _FORMATTER_SKIP.search(notes) and not _FORMATTER_OFF.search(notes):
                indent = line[0].line[:column].rpartition("\f")[2]
                is_header = code_tokens(line)[-1].string == ":"
                yield _Statement(range(row - 1, token.start[0]), depth, indent, line[0].string, is_header)
            line = []
        elif line or token.type not in (tokenize.NL, tokenize.NEWLINE):
            line.append(token)


def _ruff_layouts(
    statements: Sequence[_Statement], old: Sequence[str], new: Sequence[str], limit: int
) -> dict[_Statement, list[str]]:
    """Ruff's new lines for those statements whose old ones it would leave as they are."""
    by_step = defaultdict(list)
    for statement in statements:
        by_step[statement.indent_step].append(statement)

    layouts = {}
    for step, group in by_step.items():
        modules = [statement.module(statement.lines_in(lines)) for statement in group for lines in (old, new)]
        formatted = _run_ruff(_SEPARATOR.join(modules), limit, step).split(_SEPARATOR)
        if len(formatted) != len(modules):
            continue
        for statement, was, becomes in zip(group, formatted[::2], formatted[1::2], strict=True):
            if was.strip("\n") + "\n" == statement.module(statement.lines_in(old)):
                above, below = statement.surroundings()
                text = (becomes.strip("\n") + "\n").removeprefix(above).removesuffix(below)
                layouts[statement] = text.split("\n")[:-1]
    return layouts


def _run_ruff(source: str, limit: int, indent_step: str) -> str:
    """The formatted source, or nothing where ruff refuses it or the settings."""
    tabs = indent_step == "\t"
    settings = {
        "line-length": limit,
        "indent-width": TAB_WIDTH if tabs else len(indent_step),
        "format.indent-style": "'tab'" if tabs else "'space'",
        "format.quote-style": "'preserve'",
        "format.line-ending": "'lf'",
    }
    # -P: a `ruff.py` in the current directory, which may be the scanned one, must not run.
    command = [sys.executable, "-P", "-m", "ruff", "format", "--isolated", "--no-cache"]
    command += [f"--config={key}={value}" for key, value in settings.items()]
    done = subprocess.run([*command, "-"], input=source.encode(errors="replace"), capture_output=True)
    return done.stdout.decode() if done.returncode == 0 else ""
