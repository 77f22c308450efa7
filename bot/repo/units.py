"""What is fixed whole or not at all: an operation, or one block that does not fit."""

from collections.abc import Iterable

from rewriters.findings import Finding, Operation, Patch, Report

Unit = Operation | Finding


def findings_of(*units: Unit) -> list[Finding]:
    """Each once, in the order of the units. An operation's first failure leads its own."""
    return list(dict.fromkeys(_every(units)))


def _every(units: Iterable[Unit]) -> Iterable[Finding]:
    """With repeats, since a finding is slow to hash."""
    return (f for unit in units for f in (unit.findings if isinstance(unit, Operation) else (unit,)))


def files_of(*units: Unit) -> set[str]:
    return {edit.path for finding in _every(units) for edit in finding.edits}


def homes_of(*units: Unit) -> set[str]:
    """The files that overflow, without those that only follow a changed signature."""
    return {finding.path for finding in _every(units)}


def all_findings(report: Report) -> list[Finding]:
    """With those of its operations that lie outside the paths that were scanned."""
    return findings_of(*report.findings, *report.operations)


def owners(operations: Iterable[Operation]) -> dict[Finding, Operation]:
    """For each finding, the operation whose name, confidence and outcome it bears; else one that has it."""
    pairs = [(finding, operation) for operation in operations for finding in operation.findings]
    pairs.sort(
        key=lambda p: ((p[0].operation, p[0].confidence) != (p[1].name, p[1].confidence), bool(p[1].reason))
    )
    return dict(reversed(pairs))


def is_mended(unit: Unit, patch: Patch) -> bool:
    return unit in (patch.operations if isinstance(unit, Operation) else patch.fixed)


def why_not_mended(unit: Unit, patch: Patch) -> str:
    """The place and the reason. Of an operation's findings, the others only pass on that of the culprit."""
    if isinstance(unit, Operation) and unit.reason:
        return unit.reason
    own = set(findings_of(unit))
    declined = (each for each in patch.declined if each.finding in own)
    culprit = min(declined, key=lambda each: "cannot be mended whole" in each.reason)
    finding = culprit.finding
    return f"{finding.path}:{finding.span.line}: `{finding.expression}`: {culprit.reason}"
