"""`scan --format concise` and `github`: one line a finding."""

from collections.abc import Iterator, Sequence
from urllib.parse import quote

from bot.repo.results import Result, explanation, headline
from bot.text.terminal import printable
from rewriters.findings import Confidence

_LEVELS = {Confidence.HIGH: "error", Confidence.MEDIUM: "warning", Confidence.LOW: "notice"}


def concise_report(results: Sequence[Result]) -> Iterator[str]:
    for result in results:
        lines = [(n.path, n.line, n.column, f"{n.level}[{n.rule}] {n.message}") for n in result.notices]
        for f in result.findings:
            text = f"{f.confidence}[{f.rule}] {headline(f)}, in {f.operation or f.function}"
            lines.append((f.path, f.span.line, f.span.column, text))
        for path, line, column, text in sorted(lines):
            yield printable(f"{result.display(path)}:{line}:{column}: {text}")


def github_report(results: Sequence[Result]) -> Iterator[str]:
    """GitHub shows only a step's first annotations, so the most serious lead."""
    for result in results:
        for n in result.notices:
            yield _command(n.level, n.rule, n.message, result.display(n.path), line=n.line)
        for finding in sorted(result.findings, key=lambda finding: finding.seriousness):
            span, message = finding.span, explanation(finding, result.owners.get(finding))
            place = {"line": span.line, "endLine": span.end_line}
            if span.line == span.end_line:  # else GitHub refuses columns
                place |= {"col": span.column, "endColumn": span.end_column}
            level = _LEVELS[finding.confidence]
            yield _command(level, finding.rule, message, result.display(finding.path), **place)


def _command(level: str, rule: str, message: str, file: str, **place: int) -> str:
    properties = {"title": f"int64bot ({rule})", "file": file, **place}
    listed = ",".join(f"{name}={_escaped(str(value), ':,')}" for name, value in properties.items())
    message = f"{file}:{place['line']}: {message}"  # the log shows the message alone
    return f"::{level} {listed}::{_escaped(printable(message))}"


def _escaped(text: str, special: str = "") -> str:
    """The runner decodes only these."""
    return printable("".join(quote(sign) if sign in f"%\r\n{special}" else sign for sign in text))
