"""Evidence as the plain data that templates see."""

from dataclasses import asdict
from typing import Any

from bot.evidence.gathering import Evidence
from bot.evidence.results import KernelResult
from bot.evidence.runs import Outcome
from bot.text.markdown import fenced


def evidence_data(evidence: Evidence, limit: int) -> dict[str, Any]:
    shown = [each for each, run in evidence.reproductions if run.before.outcome != "error"]
    return {
        "verified": [_kernel(kernel) for kernel in evidence.kernels[:limit]],
        "unaccounted": [
            {**asdict(each), "line": each.span.line}
            for each in sorted({p for kernel in evidence.kernels for p in kernel.unaccounted})[:limit]
        ],
        "compilers": sorted({kernel.verdict.compiler for kernel in evidence.kernels if kernel.compiled}),
        "reproductions": [
            {"name": test.operation.name, "quantity": test.quantity, "sizes": dict(test.sizes)}
            | {"obstacle": run.obstacle, **run.as_data()}
            for test, run in evidence.reproductions
        ],
        "test": {"name": shown[0].file_name, "code": fenced("python", shown[0].text.rstrip())}
        if shown and limit > 1
        else None,
        "ran": any(run.outcome is not Outcome.NOT_RUN for _, run in evidence.reproductions),
        "dropped": [
            {"function": each.finding.function, "expression": each.finding.expression, "reason": each.reason}
            for each in evidence.dropped[:limit]
        ],
    }


def _kernel(kernel: KernelResult) -> dict[str, Any]:
    verdict = kernel.verdict
    return {
        "name": kernel.function,
        "status": verdict.status.value,
        "reason": verdict.reason,
        "warnings": kernel.warnings[:3],
        "findings": len(kernel.checks),
        "confirmed": kernel.confirmed,
        "before": verdict.before._asdict() if verdict.before else None,
        "after": verdict.after._asdict() if verdict.after else None,
    }
