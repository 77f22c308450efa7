"""`repro`, as text and as JSON."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from bot.evidence.reproductions import CaseResult, Outcome, Reproduction, Run
from bot.text.numbers import counted, gib
from bot.text.terminal import Style, Terminal

VERSION = 1

_LABELS = {
    Outcome.REPRODUCED: ("reproduced", Style.GREEN),
    Outcome.REFUTED: ("refuted", Style.WARNING),
    Outcome.EARLIER: ("fails earlier", Style.WARNING),
    Outcome.NOT_FIXED: ("not fixed", Style.ERROR),
    Outcome.NOT_RUN: ("not run", Style.NOTE),
}


@dataclass(frozen=True)
class Entry:
    path: str  # as it is shown
    reproduction: Reproduction
    file: Path | None
    run: Run | None


def text_entry(entry: Entry, terminal: Terminal) -> Iterator[str]:
    each, run = entry.reproduction, entry.run
    unrun = ("written", Style.NOTE) if entry.file else ("no test", Style.WARNING)
    label, style = _LABELS[run.outcome] if run else unrun
    place = f"{each.finding.function} ({entry.path}:{each.finding.span.line})"
    yield f"{terminal.paint(label + ':', style)} {terminal.paint(place)}"
    yield from (terminal.paint(f"  {line}") for line in _details(entry))


def _details(entry: Entry) -> Iterator[str]:
    each, run = entry.reproduction, entry.run
    if entry.file is None:
        yield each.reason
        return
    sizes = f"{each.quantity} = {each.sizes['below']:,} and {each.sizes['at']:,}"
    yield f"{entry.file}: {sizes}, in about {gib(each.gpu_bytes)}"
    if run and run.outcome is Outcome.NOT_RUN:
        yield run.obstacle
    elif run:
        for side, results in (("before the fix", run.before), ("after the fix", run.after)):
            yield from [f"{side}: {_said(each, results)}"] if results else ()


def _said(each: Reproduction, results: Mapping[str, CaseResult]) -> str:
    parts = [f"{results[case].detail or 'right'} at {each.sizes[case]:,}" for case in ("below", "at")]
    if (time := results["ordinary"].milliseconds) is not None:
        parts.append(f"{time:.4g} ms at {each.sizes['ordinary']:,}")
    return "; ".join(parts)


def text_summary(entries: Sequence[Entry]) -> str:
    if not entries:
        return "Nothing to reproduce: there are no findings."
    written = sum(entry.file is not None for entry in entries)
    tally = Counter(entry.run.outcome for entry in entries if entry.run)
    outcomes = ", ".join(f"{tally[each]:,} {label}" for each, (label, _) in _LABELS.items() if tally[each])
    hint = " Run them with `pytest -s` from the project's root, or with --run." if written else ""
    return f"Wrote {counted(written, 'test')} for {counted(len(entries), 'kernel')}" + (
        f": {outcomes}." if outcomes else f".{hint}"
    )


def json_reproductions(entries: Sequence[Entry]) -> dict[str, object]:
    return {"version": VERSION, "reproductions": [_entry(entry) for entry in entries]}


def _entry(entry: Entry) -> dict[str, object]:
    each, finding, run = entry.reproduction, entry.reproduction.finding, entry.run
    sides = {"before": run.before, "after": run.after} if run else {}
    return {
        "rule": finding.rule,
        "path": entry.path,
        "line": finding.span.line,
        "function": finding.function,
        "confidence": finding.confidence.value,
        "fingerprint": finding.fingerprint,
        "file": entry.file and entry.file.as_posix(),
        "reason": each.reason or None,
        "quantity": each.quantity if entry.file else None,
        "sizes": dict(each.sizes) or None,
        "gpu_bytes": each.gpu_bytes or None,
        "outcome": run and run.outcome.value,
        **{
            side: {case: asdict(result) for case, result in sides.get(side, {}).items()} or None
            for side in ("before", "after")
        },
    }
