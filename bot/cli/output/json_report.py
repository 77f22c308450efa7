"""`scan --format json`. Fields are named one by one, since none may ever change or go."""

from collections.abc import Sequence

from bot.repo.results import Result, limits_of
from rewriters.findings import Finding, Misfit, Operation, Size, Threshold

VERSION = 1


def json_report(results: Sequence[Result]) -> dict[str, object]:
    return {
        "version": VERSION,
        "findings": [_finding(result, finding) for result in results for finding in result.findings],
        "skipped": [
            {
                "path": result.display(skipped.path),
                "reason": skipped.reason,
                "line": skipped.line or None,
                "accepted": skipped.path in result.scan.accepted,
            }
            for result in results
            for skipped in result.scan.report.skipped
        ],
        "unused_ignores": [
            {
                "path": result.display(each.path),
                "line": each.line,
                "column": each.column,
                "reason": each.reason,
            }
            for result in results
            for each in result.scan.report.unused_ignores
        ],
        "passed_over": sum(result.scan.passed_over for result in results),
        "operations": [json_operation(result, each) for result in results for each in result.operations],
    }


def json_operation(result: Result, operation: Operation) -> dict[str, object]:
    first, threshold = operation.first, operation.first.overflow
    return {
        "name": operation.name,
        "path": result.display(operation.entry.path),
        "line": operation.entry.line,
        "confidence": operation.confidence.value,
        "guesses": list(operation.guesses),
        "outcome": operation.outcome.value,
        "reason": operation.reason or None,
        "first_failure": {
            "path": result.display(first.path),
            "line": first.span.line,
            "condition": threshold.condition,
            "quantity": threshold.quantity,
            "unit": threshold.unit,
            "size": threshold.edges[0].size,
            "tensor_bytes": threshold.edges[0].tensor_bytes,
            "basis": threshold.basis.value,
        },
        "limits": list(operation.limits),
        "declared_limits": limits_of(operation.trusted),
        "ignored": [
            {"path": result.display(e.path), "line": e.span.line} for e in operation.trusted if e.ignored
        ],
        "fingerprints": [finding.fingerprint for finding in operation.findings],
    }


def json_membership(result: Result, finding: Finding) -> dict[str, object]:
    owner = result.owners.get(finding)
    return {"operation": owner and owner.name, "outcome": owner and owner.outcome.value}


def _finding(result: Result, finding: Finding) -> dict[str, object]:
    launch = finding.launch
    return {
        "rule": finding.rule,
        "path": result.display(finding.path),
        "line": finding.span.line,
        "column": finding.span.column,
        "end_line": finding.span.end_line,
        "end_column": finding.span.end_column,
        "function": finding.function,
        "expression": finding.expression,
        "confidence": finding.confidence.value,
        "guesses": list(finding.guesses),
        "launch": {"path": result.display(launch.path), "line": launch.line} if launch else None,
        "fixable": finding.fixable,
        "unfixable_reason": finding.unfixable_reason or None,
        "fingerprint": finding.fingerprint,
        "threshold": _threshold(finding.threshold),
        **json_membership(result, finding),
    }


def _threshold(threshold: Threshold | Misfit) -> dict[str, object]:
    if isinstance(threshold, Misfit):
        return {
            "condition": threshold.condition,
            "case": threshold.case,
            "consequence": threshold.consequence,
            "remedy": threshold.remedy,
            "sizes": _sizes(threshold.sizes),
        }
    example = threshold.example
    return {
        "condition": threshold.condition,
        "quantity": threshold.quantity,
        "unit": threshold.unit,
        "edges": [
            {"bits": edge.bits, "size": edge.size, "index": edge.index, "tensor_bytes": edge.tensor_bytes}
            for edge in threshold.edges
        ],
        "example": {
            "index": example.index,
            "stride": example.stride,
            "true_value": example.true_value,
            "wrapped_value": example.wrapped_value,
            "tensor_bytes": example.tensor_bytes,
        },
        "sizes": _sizes(threshold.sizes),
        "basis": threshold.basis.value,
        "tensor": threshold.tensor or None,
        "element_bytes": threshold.element_bytes,
        "element_bytes_known": threshold.element_bytes_known,
    }


def _sizes(sizes: Sequence[Size]) -> list[dict[str, object]]:
    return [{"name": size.name, "value": size.value, "origin": size.origin.value} for size in sizes]
