"""`int64bot: ignore` comments: the lines and rules that each speaks for, and which of them did nothing."""

import difflib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rewriters.findings import RULES, Span, UnusedIgnore

IGNORED = "a comment says to ignore it"
_MARK = r"int64bot(?:\s*:|[\s_-]+(?:ignore|disable)\b)|(?:noqa|nolint)\W+int64bot"  # and its misspellings
MARK = re.compile(_MARK.encode(), re.IGNORECASE)

_RULE = r"(?:triton|cuda)-[\w-]+"
_IGNORE = re.compile(
    rf"int64bot\s*:\s*ignore\b(?:\s*\[(?P<listed>[^\]\n]*)|[\s:=(]*(?P<bare>{_RULE}(?:[\s,]+{_RULE})*))?",
    re.IGNORECASE,
)
_MEANT_AS_ONE = re.compile(rf"(?:#|//|/\*)\W*(?:{_MARK})", re.IGNORECASE)


class Comment(NamedTuple):
    line: int
    column: int
    text: str


class Scope(NamedTuple):
    """A function. A comment on its `head`, which has its decorators and its signature, speaks for all."""

    name: str
    head: range
    lines: range


@dataclass(eq=False)
class Ignore:
    comment: Comment
    lines: range
    rules: Sequence[str]  # none means every rule
    function: str  # the one that it stands in
    used_for: set[str] = field(default_factory=set)


class Ignores:
    """Those of one file. A statement is given as its lines that hold code; a block's header is one."""

    def __init__(
        self,
        comments: Iterable[Comment] = (),
        statements: Iterable[Sequence[int]] = (),
        scopes: Sequence[Scope] = (),
        text: Sequence[str | bytes] = (),
    ) -> None:
        self._all = []
        reach = _reach(statements, scopes)
        for comment in comments:
            found, line = _IGNORE.search(comment.text), comment.line
            if not found and not _MEANT_AS_ONE.search(comment.text):
                continue
            # On a line of its own, it speaks as one on the code right below it would.
            end = line + comment.text.count("\n", found.start() if found else 0)
            while line not in reach and line <= len(text) and (line < end or text[line - 1].strip()):
                line += 1
            lines = reach.get(line, range(0)) if found else range(0)
            if lines and lines.start < comment.line < line and not any(line in s.head for s in scopes):
                lines = range(line, line + 1)  # it stands inside the statement, above its last line
            around = [scope for scope in scopes if line in scope.lines]
            function = min(around, key=lambda scope: len(scope.lines)).name if around else ""
            listed = (found["listed"] or found["bare"] or "") if found else ""
            self._all.append(Ignore(comment, lines, re.findall(r"[^\s,]+", listed.lower()), function))

    def on(self, span: Span, rule: str) -> Ignore | None:
        """The nearest comment that speaks for the rule there."""
        touching = (e for e in self._all if e.lines.start <= span.end_line and span.line < e.lines.stop)
        found = (each for each in touching if not each.rules or rule in each.rules)
        return min(found, key=lambda each: len(each.lines), default=None)

    def silences(self, span: Span, rule: str) -> bool:
        """The comment that does so then counts as used."""
        if nearest := self.on(span, rule):
            nearest.used_for.add(rule)
        return nearest is not None

    def unused(self, path: str, unread: Iterable[str]) -> Iterator[UnusedIgnore]:
        """Nothing is known of those in the `unread` functions."""
        for each in (each for each in self._all if each.function not in set(unread)):
            for reason in _reasons(each, "triton" if path.endswith(".py") else "cuda"):
                yield UnusedIgnore(path, each.comment.line, each.comment.column, reason)


def _reach(statements: Iterable[Sequence[int]], scopes: Sequence[Scope]) -> dict[int, range]:
    """What a comment on each line of code speaks for. In the middle of a statement, that is its line."""
    reach: dict[int, range] = {}
    for lines in statements:
        for line in set(lines):
            own = range(lines[0], lines[-1] + 1) if line in (lines[0], lines[-1]) else range(line, line + 1)
            other = reach.get(line, own)
            reach[line] = range(min(own.start, other.start), max(own.stop, other.stop))
    for scope in sorted(scopes, key=lambda scope: -len(scope.lines)):
        reach |= dict.fromkeys(scope.head, scope.lines)
    return reach


def _reasons(ignore: Ignore, language: str) -> Iterator[str]:
    if not _IGNORE.search(ignore.comment.text):
        yield "this comment does nothing; write `int64bot: ignore` or `int64bot: ignore[RULE]`"
    elif not ignore.rules and not ignore.used_for:
        yield "this ignore comment silences no finding"
    for rule in (rule for rule in ignore.rules if rule not in ignore.used_for):
        if rule in RULES:
            yield f"this ignore comment silences no finding of `{rule}`"
        else:
            whole = rule if re.search(_RULE, rule) else f"{language}-{rule}"
            close = difflib.get_close_matches(whole, RULES, n=1, cutoff=0)
            yield f"this ignore comment names `{rule}`, which is no rule; did you mean `{close[0]}`?"
