"""`repro`, as text and as JSON."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from bot.evidence.reproductions import Reproduction
from bot.evidence.runs import Outcome, Run
from bot.text.numbers import counted, gib
from bot.text.terminal import Style, Terminal

VERSION = 1

_LABELS = {
    Outcome.REPRODUCED: ("reproduced", Style.GREEN),
    Outcome.REFUTED: ("refuted", Style.WARNING),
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
    place = f"{each.operation.name} ({entry.path}:{each.operation.first.span.line})"
    yield f"{terminal.paint(label + ':', style)} {terminal.paint(place)}"
    yield from (terminal.paint(f"  {line}") for line in _details(entry))


def _details(entry: Entry) -> Iterator[str]:
    each, run = entry.reproduction, entry.run
    if entry.file is None:
        yield each.reason
        return
    sizes = f"{each.quantity} = {each.sizes['at']:,}"
    yield f"{entry.file}: calls {each.calls} with {sizes}, in about {gib(each.gpu_bytes)}"
    if run and run.obstacle:
        yield run.obstacle
    elif run:
        sides = (("before", run.before), ("after", run.after))
        yield from (f"{side} the fix: {result.detail or 'right'}" for side, result in sides if result)


def text_summary(entries: Sequence[Entry]) -> str:
    if not entries:
        return "Nothing to reproduce: no operation overflows."
    written = sum(entry.file is not None for entry in entries)
    tally = Counter(entry.run.outcome for entry in entries if entry.run)
    outcomes = ", ".join(f"{tally[each]:,} {label}" for each, (label, _) in _LABELS.items() if tally[each])
    hint = " Run them with `pytest`, or with --run." if written else ""
    return f"Wrote {counted(written, 'test')} for {counted(len(entries), 'operation')}" + (
        f": {outcomes}." if outcomes else f".{hint}"
    )


def json_reproductions(entries: Sequence[Entry]) -> dict[str, object]:
    return {"version": VERSION, "reproductions": [_entry(entry) for entry in entries]}


def _entry(entry: Entry) -> dict[str, object]:
    each, finding, run = entry.reproduction, entry.reproduction.operation.first, entry.run
    return {
        "operation": each.operation.name,
        "calls": each.calls or None,
        "rule": finding.rule,
        "path": entry.path,
        "line": finding.span.line,
        "function": finding.function,
        "confidence": finding.confidence.value,
        "fingerprint": finding.fingerprint,
        "file": entry.file and entry.file.as_posix(),
        "reason": each.reason or None,
        "quantity": each.quantity or None,
        "sizes": dict(each.sizes) or None,
        "gpu_bytes": each.gpu_bytes or None,
        **(run.as_data() if run else dict.fromkeys(["outcome", "before", "after"])),
    }
