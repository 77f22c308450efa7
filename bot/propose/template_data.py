"""A patch as the plain data that templates see. Repositories rely on these names: only add to them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any

from bot.propose.precedents import Precedent
from bot.repo.results import limits_of, width
from bot.repo.units import findings_of
from bot.text.links import WebRepository
from rewriters.findings import (
    NOT_WHOLE,
    ONE_AXIS,
    UNUSUAL,
    Basis,
    Confidence,
    Declined,
    Edit,
    Family,
    FileChange,
    Finding,
    LeftAlone,
    Misfit,
    Operation,
    Origin,
    Patch,
    Report,
)
from rewriters.front_ends import front_end_for

if TYPE_CHECKING:
    from bot.evidence.gathering import Evidence
    from bot.evidence.reproductions import Reproduction

Data = dict[str, Any]

_WIDENS = re.compile("64|size_t|long")
_NARROWS = re.compile(r"\.int32\b")
_FOR_TRITON_2 = re.compile(r"\.full\(| \* 0 \+ ")


@dataclass(frozen=True)
class Variables:
    report: Report
    patch: Patch
    remaining: Sequence[Finding]
    precedents: Sequence[Precedent]
    repository: WebRepository | None
    commit: str | None
    evidence: "Evidence | None" = None
    tests: "Sequence[Reproduction]" = ()

    @property
    def family(self) -> Family:
        return self.patch.fixed[0].family if self.patch.fixed else Family.OVERFLOW

    def with_lists_up_to(self, limit: int) -> Data:
        """The counts are always those of the whole patch."""
        declined, remaining = self._not_fixed
        products = self.report.left_alone if self.family is Family.OVERFLOW else ()
        left_alone = [item for item in products if (item.path, item.function) in self._kernels]
        named, also, partly, waiting = self._operations
        widths = (width(f.overflow) for f in self.patch.fixed if f.family is Family.OVERFLOW)
        edits = {edit for finding in self.patch.fixed for edit in finding.edits}
        narrowed = sorted({(e.path, e.span.line) for e in edits if _NARROWS.search(e.suffix)})
        trusted = [each for operation in (*named, *also) for each in operation.trusted]
        ignored = sorted({(each.path, each.span.line) for each in trusted if each.ignored})
        still_narrow = list(dict.fromkeys(f.function for f in remaining if f.path in self._changed))
        return {
            "commit": self.commit,
            "declared_limits": limits_of(trusted)[:limit],
            "ignored": [self._line(path, line) for path, line in ignored[:limit]],
            "bits": max(widths, default=32),
            "operations": [self._operation(operation, limit) for operation in named[:limit]],
            "still_narrow": still_narrow[:limit],
            "also_mended": [operation.name for operation in also[:limit]],
            "partly_mended": [self._told_apart(operation) for operation in partly[:limit]],
            "narrowed": [self._line(path, line) for path, line in narrowed[:limit]],
            "for_triton_2": any(_FOR_TRITON_2.search(edit.prefix) for edit in edits),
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
            "tests": [
                {"path": test.file_name, "calls": test.calls, "gpu_bytes": test.gpu_bytes}
                for test in self.tests[:limit]
            ],
            "count": {
                "operations": len(named),
                "also_mended": len(also),
                "partly_mended": len(partly),
                "remaining_operations": len(partly) + len(waiting),
                "narrowed": len(narrowed),
                "declared_limits": len(limits_of(trusted)),
                "ignored": len(ignored),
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
                "guards": sum(finding.guarded for finding in self.patch.fixed),
                "masks": sum(finding.rule == "triton-block-mask" for finding in self.patch.fixed),
            },
        }

    def _told_apart(self, operation: Operation) -> str:
        has_a_namesake = any(other.name == operation.name for other in self._operations[0])
        return f"{operation.entry.path}: {operation.name}" if has_a_namesake else operation.name

    def _evidence(self, limit: int) -> Data | None:
        if self.evidence is None:
            return None
        from bot.evidence.template_data import evidence_data

        return evidence_data(self.evidence, limit)

    @cached_property
    def _operations(self) -> tuple[list[Operation], ...]:
        """By rank: the mended; those that are mended with them; the partly mended; and the untouched.

        That depends on what was fixed and not on the order of choosing, so a second run writes the same.
        """
        fixed, told = set(self.patch.fixed), set[Finding]()
        named, also, partly, waiting = groups = tuple(list[Operation]() for _ in range(4))
        shown = (each for each in self.report.operations if each.confidence.at_least(Confidence.MEDIUM))
        every = dict.fromkeys([*shown, *self.patch.operations]) if self.family is Family.OVERFLOW else {}
        for operation in sorted(every, key=lambda operation: operation.rank):
            if operation.reason or not fixed.issuperset(operation.findings):
                (waiting if fixed.isdisjoint(operation.findings) else partly).append(operation)
            else:
                if not told.issuperset(operation.findings):
                    named.append(operation)
                elif operation.confidence is Confidence.HIGH and all(o.name != operation.name for o in named):
                    also.append(operation)
                told.update(operation.findings)
        return groups

    @cached_property
    def _kernels(self) -> dict[tuple[str, str], list[Finding]]:
        """Operation by operation, and the most serious first."""
        kernels: dict[tuple[str, str], list[Finding]] = {}
        by_seriousness = sorted(self.patch.fixed, key=lambda finding: finding.seriousness)
        for finding in findings_of(*self._operations[0], *by_seriousness):
            kernels.setdefault((finding.path, finding.function), []).append(finding)
        return kernels

    @cached_property
    def _changed(self) -> set[str]:
        return {change.path for change in self.patch.changes}

    @cached_property
    def _not_fixed(self) -> tuple[list[Declined], list[Finding]]:
        """Those with a reason to give, and those that are only counted."""
        applied = {edit for finding in self.patch.fixed for edit in finding.edits}
        told = {*self.patch.fixed, *(item.finding for item in self.patch.declined)}
        alike = (finding for finding in self.report.findings if finding.family is self.family)
        shown = (finding for finding in alike if finding.confidence.at_least(Confidence.MEDIUM))
        dropped = self.evidence.dropped if self.evidence else ()
        declined, remaining = [item for item in self.patch.declined if item not in dropped], []
        for finding in dict.fromkeys([*self.remaining, *shown]):
            if finding in told or (finding.fixable and applied.issuperset(finding.edits)):
                continue
            if not finding.fixable and finding.path in self._changed and finding.rule != "cuda-narrow-size":
                declined.append(Declined(finding, finding.unfixable_reason))
            else:
                remaining.append(finding)
        # The others of a declined operation only repeat its reason.
        echoes = [each for each in declined if NOT_WHOLE in each.reason]
        return [d for d in declined if d not in echoes], remaining + [d.finding for d in echoes]

    @cached_property
    def _rewritten(self) -> dict[str, tuple[list[bytes], dict[int, str]]]:
        return {
            change.path: (change.before.splitlines(), _rewritten_lines(change))
            for change in self.patch.changes
        }

    def _by_reason(self, items: Sequence[LeftAlone]) -> list[Data]:
        """An expression that a function repeats is listed once."""
        groups: dict[str, dict[tuple[str, str, str], Data]] = {}
        for item in items:
            places = groups.setdefault(item.reason, {})
            places.setdefault((item.path, item.function, item.expression), self._place(item))
        return [{"reason": reason, "places": list(places.values())} for reason, places in groups.items()]

    def _operation(self, operation: Operation, limit: int) -> Data:
        kernels = list(dict.fromkeys((finding.path, finding.function) for finding in operation.findings))
        first, into = operation.first, [f for f in operation.findings if f.overflow.tensor]
        beside = (
            f for f in into if (f.function, f.overflow.tensor) == (first.function, first.overflow.tensor)
        )
        untyped = (f.overflow.untyped for f in operation.findings)
        alternatives, product = _alternatives(operation), self._product(first, limit)
        own = first.overflow
        is_surely_first = not alternatives and all(
            f.overflow.factors <= own.factors or f.overflow.edges == own.edges for f in into
        )
        is_plain = own.basis is Basis.SIZES and not own.untyped and " = " not in own.quantity
        return {
            "name": operation.name,
            "has_a_namesake": any(
                o.name == operation.name and o not in self._operations[0] for o in self.report.operations
            ),
            **self._line(operation.entry.path, operation.entry.line),
            "confidence": operation.confidence.value,
            "guesses": list(operation.guesses[:limit]),
            "outcome": operation.outcome.value,
            "guards": [self._place(finding) for finding in operation.findings if finding.guarded][:limit],
            "first": product,
            "repeats": operation is not next(o for o in self._operations[0] if o.first == operation.first),
            "launch": self._launch(operation.first),
            "fixes": next(filter(None, (self._fixes([f]) for f in operation.findings if not f.guarded)), [])[
                :limit
            ],
            "kernels": [name for _, name in kernels[:limit]],
            "beside": [e for e in dict.fromkeys(f.expression for f in beside) if e != first.expression][
                :limit
            ],
            "is_surely_first": is_surely_first,
            "has_an_example": is_surely_first
            and is_plain
            and product["is_example"]
            and product["stride"] != 1,
            "has_doubtful_casts": any(f.overflow.rarity >= UNUSUAL for f in operation.findings[1:]),
            "alternatives": [self._product(finding, limit) for finding in alternatives[:limit]],
            "tensors": list(dict.fromkeys(f.overflow.tensor for f in into))[:limit],
            "untyped": list(dict.fromkeys(filter(None, untyped)))[:limit],
            "limits": list(operation.limits[:limit]),
            "only_axes_limit_it": all(ONE_AXIS.fullmatch(each) for each in operation.limits),
            "count": {
                "kernels": len(kernels),
                "products": len(operation.findings),
                "limits": len(operation.limits),
            },
        }

    def _fixes(self, findings: Iterable[Finding]) -> list[str]:
        # A cast to 64 bits shows the fix better than one back to 32, or a line of a signature.
        edits = sorted(
            (e for f in findings for e in f.edits), key=lambda e: (not _WIDENS.search(e.prefix + e.suffix), e)
        )
        quoted = (self._quoted(edit) for edit in edits if "#include" not in edit.prefix)
        return list(dict.fromkeys(filter(None, quoted)))

    def _quoted(self, edit: Edit) -> str:
        before, rewritten = self._rewritten.get(edit.path, ([], {}))
        first, last = edit.span.line, edit.span.end_line
        if first in rewritten or last not in rewritten:
            return rewritten.get(first, "")
        return _joined([*before[first - 1 : last - 1], rewritten[last].encode()])

    def _launch(self, finding: Finding) -> Data | None:
        return self._line(finding.launch.path, finding.launch.line) if finding.launch else None

    def _kernel(self, findings: list[Finding], limit: int) -> Data:
        fixes, example = self._fixes(findings), findings[0]
        others = sorted((finding for finding in findings if finding is not example), key=lambda f: f.span)
        kernel = {
            "name": example.function,
            "path": example.path,
            "launch": self._launch(example),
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
        threshold = finding.overflow.evidence
        # A tile's size that changes no figure is noise.
        told = [s for s in threshold.sizes if s.name in threshold.condition or s.origin is not Origin.TABLE]
        sizes = {
            origin.value: [{"name": s.name, "value": s.value} for s in told if s.origin is origin]
            for origin in (Origin.ASSUMED, Origin.SETTINGS, Origin.TABLE)
        }
        return {
            **self._place(finding),
            **asdict(threshold.example),
            "overflows": threshold.example.true_value != threshold.example.wrapped_value,
            "rule": finding.rule,
            "bits": width(threshold),
            "condition": threshold.condition,
            "roughly": threshold.roughly,
            "basis": threshold.basis.value,
            "is_example": any(s["name"] not in threshold.growing for s in sizes["table"]),
            "tensor": threshold.tensor,
            "is_term": threshold.is_term,
            "untyped": threshold.untyped,
            "ends_unsigned": threshold.ends_unsigned,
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

    def _line(self, path: str, line: int) -> Data:
        return {
            "path": path,
            "file_name": PurePosixPath(path).name,
            "line": line,
            "url": self._url(path, line),
        }

    def _url(self, path: str, line: int, end_line: int | None = None) -> str | None:
        if self.repository is None or self.commit is None:
            return None
        return self.repository.permalink(self.commit, path, line, end_line)


def _alternatives(operation: Operation) -> list[Finding]:
    """One for each other condition that is as likely to be met as the first one's."""
    found = [operation.first]
    for each in sorted(filter(operation.entry.has, operation.findings), key=lambda f: -f.overflow.load):
        new = each.overflow
        is_as_likely = new.rarity < max(UNUSUAL, 2 * operation.first.overflow.rarity)
        is_covered = any(new.factors <= f.overflow.factors and not new.precedes(f.overflow) for f in found)
        found += [each] * (new.basis is not Basis.LIMIT and is_as_likely and not is_covered)
    return found[1:]


def _precedent(precedent: Precedent) -> Data:
    return asdict(precedent) | {"kind": precedent.kind.value}


def _rewritten_lines(change: FileChange) -> dict[int, str]:
    """What each changed line has become, by its number before the change."""
    before, after = change.before.splitlines(), change.after.splitlines()
    front_end = front_end_for(change.path)
    rewritten: dict[int, str] = {}
    for tag, start, end, new_start, new_end in SequenceMatcher(None, before, after).get_opcodes():
        if tag not in ("replace", "insert"):
            continue
        lines = after[new_start:new_end]
        if front_end:
            lines = [front_end.trailing_comment.sub(b"", line) for line in lines]
        if len(lines) == end - start:
            rewritten |= {number: _joined([line]) for number, line in enumerate(lines, start + 1)}
        else:
            rewritten |= dict.fromkeys(range(start + 1, max(end, start + 1) + 1), _joined(lines))
    return rewritten


def _joined(lines: Iterable[bytes]) -> str:
    text = "\n".join(line.strip().decode(errors="replace") for line in lines)
    return re.sub(r"(?<=[(\[])\n|\n(?=[)\]])", "", text).replace("\n", " ")
