"""A patch as the plain data that templates see. Repositories rely on these names: only add to them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any

from bot.links import WebRepository
from bot.precedents import Precedent
from rewriters.findings import (
    Confidence,
    Declined,
    Family,
    FileChange,
    Finding,
    LeftAlone,
    Misfit,
    Origin,
    Patch,
    Report,
)
from rewriters.front_ends import front_end_for

if TYPE_CHECKING:
    from bot.evidence.gathering import Evidence

Data = dict[str, Any]


@dataclass(frozen=True)
class Variables:
    report: Report
    patch: Patch
    remaining: Sequence[Finding]
    precedents: Sequence[Precedent]
    repository: WebRepository | None
    commit: str | None
    evidence: "Evidence | None" = None

    @property
    def family(self) -> Family:
        return self.patch.fixed[0].family if self.patch.fixed else Family.OVERFLOW

    def with_lists_up_to(self, limit: int) -> Data:
        """The counts are always those of the whole patch."""
        declined, remaining = self._not_fixed
        products = self.report.left_alone if self.family is Family.OVERFLOW else ()
        left_alone = [item for item in products if (item.path, item.function) in self._kernels]
        return {
            "commit": self.commit,
            "files": [
                {"path": change.path, "name": PurePosixPath(change.path).name}
                for change in self.patch.changes[:limit]
            ],
            "kernels": [self._kernel(findings, limit) for findings in list(self._kernels.values())[:limit]],
            "precedents": [_precedent(precedent) for precedent in self.precedents[:limit]],
            "left_alone": [self._place(item) | {"reason": item.reason} for item in left_alone[:limit]],
            "left_alone_by_reason": self._by_reason(left_alone[:limit]),
            "declined": [self._place(d.finding) | {"reason": d.reason} for d in declined[:limit]],
            "checks": list(self.patch.checks[:limit]),
            "evidence": self._evidence(limit),
            "count": {
                "files": len(self.patch.changes),
                "kernels": len(self._kernels),
                "products": len(self.patch.fixed),
                "left_alone": len(left_alone),
                "declined": len(declined),
                "remaining": len(remaining),
                "remaining_high": sum(finding.confidence is Confidence.HIGH for finding in remaining),
                "remaining_files": len({finding.path for finding in remaining}),
                "skipped": len({file.path for file in self.report.skipped}),
                "sizes": sum(finding.rule == "cuda-size-overflow" for finding in self.patch.fixed),
                "masks": sum(finding.rule == "triton-block-mask" for finding in self.patch.fixed),
            },
        }

    def _evidence(self, limit: int) -> Data | None:
        if self.evidence is None:
            return None
        from bot.evidence.variables import evidence_data

        return evidence_data(self.evidence, limit)

    @cached_property
    def _kernels(self) -> dict[tuple[str, str], list[Finding]]:
        """The most serious first."""
        kernels: dict[tuple[str, str], list[Finding]] = {}
        for finding in sorted(self.patch.fixed, key=lambda finding: finding.seriousness):
            kernels.setdefault((finding.path, finding.function), []).append(finding)
        return kernels

    @cached_property
    def _not_fixed(self) -> tuple[list[Declined], list[Finding]]:
        """Those with a reason to give, and those that are only counted."""
        applied = {edit for finding in self.patch.fixed for edit in finding.edits}
        changed = {change.path for change in self.patch.changes}
        told = {*self.patch.fixed, *(item.finding for item in self.patch.declined)}
        alike = (finding for finding in self.report.findings if finding.family is self.family)
        shown = (finding for finding in alike if finding.confidence.at_least(Confidence.MEDIUM))
        dropped = self.evidence.dropped if self.evidence else ()
        declined, remaining = [item for item in self.patch.declined if item not in dropped], []
        for finding in dict.fromkeys([*self.remaining, *shown]):
            if finding in told or (finding.fixable and applied.issuperset(finding.edits)):
                continue
            if not finding.fixable and finding.path in changed:
                declined.append(Declined(finding, finding.unfixable_reason))
            else:
                remaining.append(finding)
        return declined, remaining

    @cached_property
    def _rewritten(self) -> dict[str, dict[int, str]]:
        return {change.path: _rewritten_lines(change) for change in self.patch.changes}

    def _by_reason(self, items: Sequence[LeftAlone]) -> list[Data]:
        """An expression that a function repeats is listed once."""
        groups: dict[str, dict[tuple[str, str, str], Data]] = {}
        for item in items:
            places = groups.setdefault(item.reason, {})
            places.setdefault((item.path, item.function, item.expression), self._place(item))
        return [{"reason": reason, "places": list(places.values())} for reason, places in groups.items()]

    def _kernel(self, findings: list[Finding], limit: int) -> Data:
        edited = sorted({(edit.path, edit.span.line) for finding in findings for edit in finding.edits})
        fixes = list(dict.fromkeys(filter(None, (self._rewritten.get(p, {}).get(n) for p, n in edited))))
        example = min(findings, key=_as_example) if self.family is Family.OVERFLOW else findings[0]
        others = sorted((finding for finding in findings if finding is not example), key=lambda f: f.span)
        launch = example.launch
        kernel = {
            "name": example.function,
            "path": example.path,
            "launch": launch and asdict(launch) | {"url": self._url(launch.path, launch.line)},
            "fixes": fixes[:limit],
            "count": {"others": len(others), "fixes": len(fixes)},
        }
        if self.family is Family.BLOCKS:
            return {**kernel, "misfits": [self._misfit(finding) for finding in findings[:limit]]}
        listed = [self._product(finding, limit) for finding in others[:limit]]
        return {**kernel, "example": self._product(example, limit), "others": listed}

    def _misfit(self, finding: Finding) -> Data:
        misfit = finding.threshold
        assert isinstance(misfit, Misfit)
        sizes = [
            {"name": size.name, "value": size.value, "origin": size.origin.value} for size in misfit.sizes
        ]
        facts = {"rule": finding.rule, "condition": misfit.condition, "consequence": misfit.consequence}
        return {**self._place(finding), **facts, "sizes": sizes}

    def _product(self, finding: Finding, limit: int) -> Data:
        threshold = finding.overflow
        sizes = {
            origin.value: [{"name": s.name, "value": s.value} for s in threshold.sizes if s.origin is origin]
            for origin in (Origin.ASSUMED, Origin.SETTINGS, Origin.TABLE)
        }
        return {
            **self._place(finding),
            **asdict(threshold.example),
            "overflows": threshold.example.true_value != threshold.example.wrapped_value,
            "rule": finding.rule,
            "condition": threshold.condition,
            "quantity": threshold.quantity,
            "unit": threshold.unit,
            "edges": [asdict(edge) for edge in threshold.edges],
            "sizes": {origin: named[: max(limit, 10)] for origin, named in sizes.items()},
            "element_bytes": threshold.element_bytes,
            "element_bytes_known": threshold.element_bytes_known,
            "guesses": list(finding.guesses[:limit]),
        }

    def _place(self, item: Finding | LeftAlone) -> Data:
        return {
            "path": item.path,
            "file_name": PurePosixPath(item.path).name,
            "line": item.span.line,
            "url": self._url(item.path, item.span.line, item.span.end_line),
            "function": item.function,
            "expression": item.expression,
        }

    def _url(self, path: str, line: int, end_line: int | None = None) -> str | None:
        if self.repository is None or self.commit is None:
            return None
        return self.repository.permalink(self.commit, path, line, end_line)


def _as_example(finding: Finding) -> tuple[object, ...]:
    """Sorts first the product that overflows at sizes a person chose, then the one that fails soonest."""
    threshold = finding.overflow
    guessed = sum(size.origin is Origin.TABLE for size in threshold.sizes)
    chosen = guessed < len(threshold.sizes)
    harmless = threshold.example.true_value == threshold.example.wrapped_value
    return harmless, not chosen, guessed if chosen else 0, threshold.edges[0].size, finding.span


def _precedent(precedent: Precedent) -> Data:
    return asdict(precedent) | {"kind": precedent.kind.value}


def _rewritten_lines(change: FileChange) -> dict[int, str]:
    """What each changed line has become, by its number before the change."""
    before, after = change.before.splitlines(), change.after.splitlines()
    front_end = front_end_for(change.path)
    rewritten: dict[int, str] = {}
    for tag, start, end, new_start, new_end in SequenceMatcher(None, before, after).get_opcodes():
        if tag != "replace":
            continue
        lines = after[new_start:new_end]
        if front_end:
            lines = [front_end.trailing_comment.sub(b"", line) for line in lines]
        if len(lines) == end - start:
            rewritten |= {number: _joined([line]) for number, line in enumerate(lines, start + 1)}
        else:
            rewritten |= dict.fromkeys(range(start + 1, end + 1), _joined(lines))
    return rewritten


def _joined(lines: Iterable[bytes]) -> str:
    text = "\n".join(line.strip().decode(errors="replace") for line in lines)
    return re.sub(r"(?<=[(\[])\n|\n(?=[)\]])", "", text).replace("\n", " ")
