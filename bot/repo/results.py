"""What every output format starts from."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from bot.repo.checkout import Scan
from bot.repo.gaps import HOW_TO_ACCEPT
from bot.repo.units import Unit, owners
from bot.text.numbers import gib, listed, thousands
from rewriters.findings import (
    Basis,
    Confidence,
    Edit,
    Family,
    Finding,
    LeftAlone,
    Misfit,
    Operation,
    Span,
    Threshold,
    together,
)

NOT_ANALYSED = "not-analysed"


class Notice(NamedTuple):
    """What is reported beside the findings. An error fails the scan, and a warning does not."""

    level: str
    rule: str
    message: str
    path: str
    line: int
    column: int = 1


@dataclass(frozen=True)
class Result:
    """One checkout's scan, as it is shown."""

    scan: Scan
    least: Confidence = Confidence.MEDIUM
    label: str | None = None  # stands for the root in paths; None means the way there from here

    @property
    def findings(self) -> list[Finding]:
        return [finding for finding in self.scan.report.findings if finding.confidence.at_least(self.least)]

    @property
    def operations(self) -> list[Operation]:
        """Those that the shown findings are a part of."""
        shown = set(self.findings)
        sure = (each for each in self.scan.report.operations if each.confidence.at_least(self.least))
        return [operation for operation in sure if not shown.isdisjoint(operation.findings)]

    @property
    def notices(self) -> list[Notice]:
        gaps = [(f"Not analysed: {gap.reason}. {HOW_TO_ACCEPT}", gap) for gap in self.scan.gaps]
        return [Notice("error", NOT_ANALYSED, text, gap.path, gap.line or 1) for text, gap in gaps] + [
            Notice("warning", "unused-ignore", each.reason, each.path, each.line, each.column)
            for each in self.scan.report.unused_ignores
        ]

    @cached_property
    def owners(self) -> dict[Finding, Operation]:
        """The operation that each finding is named after. A block has none."""
        return owners(self.scan.report.operations)

    def mendable(self, family: Family | None = None) -> list[Unit]:
        """What `fix` rewrites: whole operations, and blocks."""
        blocks = [
            f
            for f in self.findings
            if f.fixable and f.family is Family.BLOCKS and family is not Family.OVERFLOW
        ]
        whole = [each for each in self.operations if not each.reason and family is not Family.BLOCKS]
        return [*whole, *blocks]

    def display(self, path: str) -> str:
        if self.label is not None:
            return Path(self.label, path).as_posix()
        return Path(os.path.relpath(self.scan.tree.root / path)).as_posix()


def when_it_strikes(finding: Finding) -> str:
    """For any rule, to follow "fails": "from 419,432 rows (4 GiB)", or "at heads = 12, BLOCK_H = 8"."""
    threshold = finding.threshold
    return f"{'at' if isinstance(threshold, Misfit) else 'from'} {first_failure(threshold)}"


def headline(finding: Finding) -> str:
    fault = f"overflows {width(finding.overflow)} bits" if finding.family is Family.OVERFLOW else "fails"
    return f"`{finding.expression}` {fault} {when_it_strikes(finding)}"


def explanation(finding: Finding, operation: Operation | None) -> str:
    sentences = [
        headline(finding),
        f"It fails when `{finding.threshold.condition}`",
        f"Example: {worked_example(finding.threshold)}",
        *([f"It is a part of `{operation.name}`{in_all(operation)}"] if operation else []),
        *([f"The operation's fix rests on {rests_on(operation)}"] if operation and operation.trusted else []),
        *(f"Guess: {guess}" for guess in finding.guesses),
        *([f"No safe fix: {finding.unfixable_reason}"] if finding.unfixable_reason else []),
    ]
    return " ".join(f"{sentence.rstrip('.')}." for sentence in sentences)


def rests_on(operation: Operation) -> str:
    """What the project has said, for which a part of the operation stays 32-bit. Empty if nothing."""
    limits = [f"`{limit}`" for limit in limits_of(operation.trusted)]
    ignored = list(
        dict.fromkeys(f"{each.path}:{each.span.line}" for each in operation.trusted if each.ignored)
    )
    parts = {f"the limit{'s' * (len(limits) > 1)}": limits, "ignoring": ignored}
    return ", and ".join(f"{lead} {listed(items)}" for lead, items in parts.items() if items)


def limits_of(products: Iterable[LeftAlone]) -> list[str]:
    return sorted({limit for product in products for limit in product.declared})


def in_all(operation: Operation) -> str:
    """To follow its name, beside one of its findings: whose size and fix need not be the operation's."""
    count = len(operation.findings)
    return f", which fails {when_it_strikes(operation.first)} and has {count:,} findings" if count > 1 else ""


def first_failure(threshold: Threshold | Misfit) -> str:
    if isinstance(threshold, Misfit):
        return threshold.case
    edge = threshold.edges[0]
    if threshold.basis is not Basis.SIZES:
        held = gib(threshold.element_bytes << edge.bits)
        return f"2^{edge.bits} elements ({held})" if threshold.tensor else f"a size of 2^{edge.bits}"
    return f"{thousands(edge.size)} {threshold.unit}" + f" ({gib(edge.tensor_bytes)})" * threshold.is_term


def width(threshold: Threshold) -> int:
    """The bits of the arithmetic that wraps. A signed one's first edge is one bit short of them."""
    return (threshold.edges[0].bits + 1) // 2 * 2


def worked_example(threshold: Threshold | Misfit) -> str:
    if isinstance(threshold, Misfit):
        return threshold.consequence
    example = threshold.example
    factors = f"{thousands(example.index)} × {thousands(example.stride)} = " * (example.stride != 1)
    product = f"{factors}{thousands(example.true_value)}"
    fits = example.wrapped_value == example.true_value
    outcome = "which still fits" if fits else f"which wraps to {thousands(example.wrapped_value)}"
    return f"{product}, {outcome} ({gib(example.tensor_bytes)})"


def remedy(finding: Finding) -> str:
    if isinstance(finding.threshold, Misfit):
        return finding.threshold.remedy
    if finding.guarded:
        return "refuse the sizes that it gets wrong, since it cannot be widened"
    return "keep 64 bits" if finding.threshold.example.stride == 1 else "multiply in 64 bits"


def replacements(edits: Iterable[Edit]) -> dict[str, list[tuple[Span, str]]]:
    """By path, the edits as replacements that are in order and do not touch one another."""
    ordered = defaultdict(list)
    for edit in together(edits):
        whole = edit.span
        for span, text in edit.splices():
            # Where casts meet at one place, inner ones close first and outer ones open first.
            if span == whole:
                order = (2, 0, 0)
            elif (span.line, span.column) == (whole.end_line, whole.end_column):
                order = (0, -whole.line, -whole.column)
            else:
                order = (1, -whole.end_line, -whole.end_column)
            ordered[edit.path].append((span, order, text))
    return {path: _joined(sorted(ordered[path])) for path in sorted(ordered)}


def _joined(splices: Sequence[tuple[Span, object, str]]) -> list[tuple[Span, str]]:
    joined: list[tuple[Span, str]] = []
    for span, _, text in splices:
        if joined and (joined[-1][0].end_line, joined[-1][0].end_column) == (span.line, span.column):
            first, first_text = joined.pop()
            span, text = Span(first.line, first.column, span.end_line, span.end_column), first_text + text
        joined.append((span, text))
    return joined
