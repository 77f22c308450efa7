"""`scan` on a whole repository: one row an operation, by rank."""

import math
import os
from collections.abc import Iterator, Sequence

from bot.cli.output.text import STYLES, command_line, skipped_lines, summary
from bot.repo.results import Result, first_failure
from bot.repo.units import Unit
from bot.text.numbers import counted
from bot.text.terminal import Style, Terminal, columns, printable
from rewriters.findings import Confidence, Family, Finding, Operation, Outcome

_ROWS, _SKIPPED = 10, 2  # with the rest, they fit in 24 lines
_HEADINGS = ("Operation", "Confidence", "Fails from", "Fix", "Where")
_FIXES = {Outcome.MENDED: "yes", Outcome.GUARDED: "guard", Outcome.DECLINED: "no"}

_Row = tuple[Result, Unit]


def rows_of(results: Sequence[Result]) -> list[_Row]:
    """A mask or a range is no part of an operation, so each has a row of its own."""
    operations = sorted(((r, o) for r in results for o in r.operations), key=lambda row: row[1].rank)
    blocks: list[_Row] = [(r, f) for r in results for f in r.findings if f.family is Family.BLOCKS]
    return sorted(operations + blocks, key=lambda row: list(Confidence).index(row[1].confidence))


def overview(
    results: Sequence[Result], terminal: Terminal, sources: Sequence[str], *, one_screen: bool
) -> Iterator[str]:
    rows, skipped = rows_of(results), skipped_lines(results, terminal)
    shown, told = (rows[:_ROWS], skipped[:_SKIPPED]) if one_screen else (rows, skipped)
    named = [source for source in sources if source != "."]

    def command(*words: str) -> str:
        return terminal.paint(command_line(*words, paths=named), Style.CYAN)

    if rows:
        yield from _table(shown, terminal)
    if more := _counts(rows[len(shown) :], len(skipped) - len(told)):
        yield f"... and {more}: {command('scan', '--format', 'overview')}"
    yield from [""] * bool(rows)
    yield from told
    yield from summary(results, terminal)
    if operations := [(result, unit) for result, unit in rows if isinstance(unit, Operation)]:
        result, first = min(operations, key=lambda row: bool(row[1].reason))
        option, is_local = ("--operation", first.name), result.label is None
        if is_local and sum(other.name == first.name for _, other in operations) > 1:
            named = [result.display(first.entry.path)]
        yield ""
        yield f"See one:  {command('scan', *option)}"
        if is_local and not first.reason:
            yield f"Mend it:  {command('fix', *option)}"


def _table(rows: Sequence[_Row], terminal: Terminal) -> Iterator[str]:
    cells = [list(_HEADINGS), *([printable(cell) for cell in _cells(*row)] for row in rows)]
    widths = dict(enumerate(max(map(columns, column)) for column in zip(*cells, strict=True)))

    def is_too_wide() -> bool:
        return sum(widths.values()) + 2 * (len(widths) - 1) > (terminal.width or math.inf)

    # A narrow terminal loses folders, then a confidence that all rows share, and then places.
    if is_too_wide():
        cells = [[*row[:-1], os.path.basename(row[-1])] for row in cells]
        widths[4] = max(columns(row[-1]) for row in cells)
    for spare in (1, 4) if len({unit.confidence for _, unit in rows}) == 1 else (4,):
        if is_too_wide():
            del widths[spare]
    for row, unit in zip(cells, [None, *(unit for _, unit in rows)], strict=True):
        styles = {0: Style.BOLD, 1: STYLES[unit.confidence]} if unit else dict.fromkeys(widths, Style.DIM)
        yield "  ".join(
            terminal.paint(row[at], styles.get(at, Style.PLAIN)) + " " * (width - columns(row[at]))
            for at, width in widths.items()
        ).rstrip()


def _cells(result: Result, unit: Unit) -> list[str]:
    if isinstance(unit, Finding):
        fails, place = first_failure(unit.threshold), f"{result.display(unit.path)}:{unit.span.line}"
        return [unit.function, unit.confidence, fails, "yes" if unit.fixable else "no", place]
    place = f"{result.display(unit.entry.path)}:{unit.entry.line}"
    return [unit.name, unit.confidence, first_failure(unit.first.threshold), _FIXES[unit.outcome], place]


def _counts(rows: Sequence[_Row], skipped: int) -> str:
    operations = sum(isinstance(unit, Operation) for _, unit in rows)
    counts = {"more operation": operations, "block": len(rows) - operations, "skipped place": skipped}
    return ", ".join(counted(count, noun) for noun, count in counts.items() if count)
