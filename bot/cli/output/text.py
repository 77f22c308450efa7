"""`scan` for people: one diagnostic a kernel, in the manner of a compiler."""

import functools
import os
import shlex
import textwrap
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

from bot.cli.output.excerpts import changed_lines, excerpts, source_lines
from bot.repo.gaps import gaps_sentence
from bot.repo.results import (
    Result,
    in_all,
    limits_of,
    remedy,
    replacements,
    rests_on,
    when_it_strikes,
    width,
    worked_example,
)
from bot.text.numbers import counted, listed, thousands
from bot.text.terminal import Style, Terminal, columns, printable
from rewriters.findings import Confidence, Finding, Misfit, Origin, Threshold

STYLES = {Confidence.HIGH: Style.ERROR, Confidence.MEDIUM: Style.WARNING, Confidence.LOW: Style.NOTE}
_ORIGINS = {
    Origin.ASSUMED: "--assume",
    Origin.SETTINGS: "settings",
    Origin.SOURCE: "the source",
    Origin.TABLE: "plausible sizes",
}

_TITLES = {
    "cuda-narrow-size": ("size", "can overflow 32 bits"),
    "triton-block-mask": ("mask", "can let the last block overrun"),
    "triton-arange-size": ("range", "cannot be compiled"),
    "triton-block-too-large": ("block", "as wide as a vocabulary"),
}

_Note = tuple[str, str]


def text_report(results: Sequence[Result], terminal: Terminal, fix: str = "int64bot fix") -> Iterator[str]:
    """`fix` is the command that takes the same findings."""
    for result in results:
        lines_of = functools.lru_cache(4)(functools.partial(source_lines, result.scan.tree))
        kernels = defaultdict(list)
        for finding in result.findings:
            kernels[finding.path, finding.function, finding.rule].append(finding)
        for findings in kernels.values():
            yield from _Diagnostic(result, findings, lines_of, terminal).lines()
            yield ""
    yield from skipped_lines(results, terminal)
    yield from summary(results, terminal)
    if fixable := sum(finding.fixable for result in results for finding in result.findings):
        yield terminal.paint(f"`{fix}` rewrites {fixable:,}.")


def command_line(verb: str, *options: str, paths: Sequence[str]) -> str:
    # A URL may hold a password.
    safe = ["URL" if "@" in p and not os.path.lexists(p) else f"./{p}" if p[0] == "-" else p for p in paths]
    return shlex.join(["int64bot", verb, *safe, *options])


def skipped_lines(results: Sequence[Result], terminal: Terminal) -> list[str]:
    label = terminal.paint("skipped:", Style.WARNING)
    files = ((result.display(file.path), file) for result in results for file in result.scan.report.skipped)
    return [f"{label} {terminal.paint(f'{path}: {file.reason}')}" for path, file in files]


class _Diagnostic:
    """A kernel's products, each with its own notes; then the notes that they share, and their fix."""

    def __init__(
        self,
        result: Result,
        findings: Sequence[Finding],
        lines_of: Callable[[str], list[str]],
        terminal: Terminal,
    ) -> None:
        self.result, self.findings, self.lines_of = result, findings, lines_of
        self.paint, self.width = terminal.paint, terminal.width
        spans = [span for f in findings for span in (f.span, *(edit.span for edit in f.edits))]
        self.margin = len(str(max(span.end_line for span in spans)))

    def lines(self) -> Iterator[str]:
        first = self.findings[0]
        surest = min(self.findings, key=lambda finding: finding.seriousness).confidence
        widths = sorted({width(f.threshold) for f in self.findings if isinstance(f.threshold, Threshold)})
        overflows = f"can overflow {' or '.join(map(str, widths))} bits"
        noun, fault = _TITLES.get(first.rule, ("product", overflows))
        title = f": {counted(len(self.findings), noun)} {fault} in {first.function}"
        yield self.paint(f"{surest}[{first.rule}]", STYLES[surest]) + self.paint(title, Style.BOLD)

        notes = {finding: self._notes(finding, surest) for finding in self.findings}
        shared = [note for note in notes[first] if all(note in each for each in notes.values())]
        alike = defaultdict(list)
        for finding in self.findings:
            alike[tuple(note for note in notes[finding] if note not in shared)].append(finding)
        for own, findings in alike.items():
            yield from self._products(findings)
            yield from self._noted(own)
        if shared and len(alike) > 1:
            yield self._gutter("", "|")
            if any(name not in ("launch", "operation", "rests on") for name, _ in shared):
                yield self._gutter("", "=", self.paint("for all of these:", Style.DIM))
        yield from self._noted(shared)
        yield from self._fix()

    def _notes(self, finding: Finding, surest: Confidence) -> list[_Note]:
        threshold, launch = finding.threshold, finding.launch
        operation = self.result.owners.get(finding)
        notes = [
            ("when", threshold.condition),
            ("example", worked_example(threshold)),
            ("edges", _edges(threshold) if isinstance(threshold, Threshold) else ""),
            ("sizes", _sizes(threshold)),
            ("launch", f"{self.result.display(launch.path)}:{launch.line}" if launch else ""),
            ("operation", operation.name + in_all(operation) if operation else ""),
            ("rests on", rests_on(operation) if operation else ""),
            ("confidence", finding.confidence if finding.confidence != surest else ""),
            *(("guess", guess) for guess in finding.guesses),
            ("no fix", finding.unfixable_reason),
            ("advice", remedy(finding) if isinstance(threshold, Misfit) and not finding.fixable else ""),
        ]
        return [note for note in notes if note[1]]

    def _products(self, findings: Sequence[Finding]) -> Iterator[str]:
        first = findings[0]
        place = f"{self.result.display(first.path)}:{first.span.line}:{first.span.column}"
        yield f"{' ' * self.margin}{self.paint('-->', Style.GUTTER)} {self.paint(place)}"
        previous, said = None, ""
        for finding in findings:
            style = STYLES[finding.confidence]
            label = f"fails {when_it_strikes(finding)}"
            for excerpt in excerpts(self.lines_of(finding.path), finding.span):
                if previous and excerpt.number > previous.number + 1:
                    yield self._gutter("", ":")
                if not previous or (excerpt.number, excerpt.text) != (previous.number, previous.text):
                    yield self._gutter(str(excerpt.number), "|", excerpt.text)
                previous, marks = excerpt, [excerpt.marks]
                if excerpt.number == finding.span.end_line and label != said:
                    said, marks = label, self._labelled(excerpt.marks, label)
                yield from (self._gutter("", "|", self.paint(line, style)) for line in marks if line.strip())

    def _labelled(self, marks: str, label: str) -> list[str]:
        room = self.width - self.margin - 3 if self.width else None
        if room is None or len(marks) + 1 + columns(label) <= room:
            return [f"{marks} {label}"]
        return [marks, label.rjust(min(len(marks), room))]

    def _noted(self, notes: Sequence[_Note]) -> Iterator[str]:
        for name, text in notes:
            indent = self.margin + len(name) + 5
            parts = [printable(text)]
            if self.width:
                room = max(self.width - indent, 30)
                parts = textwrap.wrap(parts[0], room, break_long_words=False, break_on_hyphens=False)
            yield self._gutter("", "=", f"{self.paint(name + ':', Style.BOLD)} {parts[0]}")
            yield from (" " * indent + part for part in parts[1:])

    def _fix(self) -> Iterator[str]:
        for path, splices in replacements(edit for f in self.findings for edit in f.edits).items():
            elsewhere = "" if path == self.findings[0].path else f", in {self.result.display(path)}"
            yield f"{self.paint('fix:', Style.NOTE)} {self.paint(remedy(self.findings[0]) + elsewhere)}"
            for number, old, new in changed_lines(self.lines_of(path), splices):
                yield self._gutter(str(number), "", self.paint(f"- {old}", Style.RED))
                yield from (
                    self._gutter(str(number), "", self.paint(f"+ {line}", Style.GREEN)) for line in new
                )

    def _gutter(self, number: str, sign: str, painted: str = "") -> str:
        gutter = self.paint(f"{number:>{self.margin}} {sign}".rstrip(), Style.GUTTER)
        return f"{gutter} {painted}".rstrip()


def _edges(threshold: Threshold) -> str:
    """For a size of the user's own that is past both: there the offset may look right again."""
    assumed = any(size.origin is Origin.ASSUMED for size in threshold.sizes)
    bits = width(threshold)
    if not assumed or len(threshold.edges) < 2 or threshold.example.true_value < 2**bits:
        return ""
    flip, wrap = (
        f"index {thousands(e.index)} ({thousands(e.size)} {threshold.unit})" for e in threshold.edges
    )
    return f"the sign flips at 2^{bits - 1} from {flip}; it wraps at 2^{bits} from {wrap}"


def _sizes(threshold: Threshold | Misfit) -> str:
    groups = [
        f"{' '.join(named)} ({source})"
        for origin, source in _ORIGINS.items()
        if (named := [f"{s.name}={thousands(s.value)}" for s in threshold.sizes if s.origin == origin])
    ]
    if isinstance(threshold, Misfit):
        return "; ".join(groups)
    guessed = "" if threshold.element_bytes_known else " (dtype not seen)"
    return "; ".join([*groups, f"{threshold.element_bytes}-byte elements{guessed}"])


def summary(results: Sequence[Result], terminal: Terminal) -> Iterator[str]:
    findings = [finding for result in results for finding in result.findings]
    scans = [result.scan for result in results]
    files = sum(
        len(set(scan.targets) - {f.path for f in scan.report.skipped if not f.line}) for scan in scans
    )
    functions = sum(scan.report.functions for scan in scans)
    scanned = f"Scanned {counted(files, 'file')} with {counted(functions, 'GPU function')}"
    by_confidence = Counter(finding.confidence for finding in findings)
    tally = ", ".join(f"{by_confidence[each]:,} {each}" for each in Confidence if by_confidence[each])
    found = f"{counted(len(findings), 'finding')} (confidence: {tally})" if findings else "no findings"
    yield terminal.paint(f"{scanned}: {found}.", Style.BOLD)

    if gaps := sum(len(scan.gaps) for scan in scans):
        yield terminal.paint(gaps_sentence(gaps), Style.ERROR)
    if others := sum(scan.passed_over for scan in scans):
        yield f"Passed over {counted(others, 'file')} of tests or vendored code. Name a folder to scan it."
    trusted = [each for scan in scans for each in scan.report.left_alone if each.on_trust]
    ignored, limited = (
        len({(e.path, e.span.line) for e in trusted if e.ignored is by}) for by in (True, False)
    )
    told = [f"Ignore comments silence {counted(ignored, 'line')}."] * bool(ignored)
    told += [f"The limits {listed(limits_of(trusted))} rule out {counted(limited, 'line')}."] * bool(limited)
    if told:
        yield terminal.paint(" ".join(told))
    if hidden := [f for r in results for f in r.scan.report.findings if not f.confidence.at_least(r.least)]:
        kinds = [each for each in Confidence if any(f.confidence is each for f in hidden)]
        option = "--all" if Confidence.LOW in kinds else "--confidence medium"
        more = "more " if findings else ""
        yield f"`{option}` shows {len(hidden):,} {more}of {' or '.join(kinds)} confidence."
