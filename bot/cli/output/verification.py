"""`verify`, as text and as JSON."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace

from bot.evidence.results import Check, KernelResult, Product, Resources, Status
from bot.repo.results import Result, width
from bot.text.numbers import counted
from bot.text.terminal import Style, Terminal
from rewriters.findings import Family

VERSION = 1

_LABELS = {
    Status.CONFIRMED: ("confirmed", Style.GREEN),
    Status.REFUTED: ("refuted", Style.WARNING),
    Status.BROKEN: ("broken by the patch", Style.ERROR),
    Status.NOT_CHECKABLE: ("not checkable", Style.NOTE),
}

_Verified = Sequence[tuple[Result, KernelResult]]


def text_verification(verified: _Verified, terminal: Terminal) -> Iterator[str]:
    for result, kernel in verified:
        verdict = kernel.verdict
        label, style = _LABELS[verdict.status]
        place = f"{result.display(kernel.path)}:{verdict.finding.span.line}"
        yield f"{terminal.paint(label + ':', style)} {terminal.paint(f'{kernel.function} ({place})')}"
        yield from (terminal.paint(f"  {line}") for line in _details(kernel))
        for other in kernel.unchanged:
            what = f"{other.function} ({result.display(other.path)}:{other.line})"
            yield f"{terminal.paint('unchanged:', Style.NOTE)} {terminal.paint(what)}"
            yield terminal.paint(f"  {other.reason or 'searched for unaccounted products'}")
    for product in (unaccounted := _unaccounted(verified)):
        what = f"`{product.expression}` in {product.function} ({product.path}:{product.span.line})"
        yield f"{terminal.paint('unaccounted:', Style.ERROR)} {terminal.paint(what)}"
    if not verified:
        yield "Nothing to verify: no finding has a fix."
        return
    tally = Counter(kernel.verdict.status for _, kernel in verified)
    counts = ", ".join(f"{tally[status]:,} {label}" for status, (label, _) in _LABELS.items())
    compilers = sorted({kernel.verdict.compiler for _, kernel in verified if kernel.compiled})
    compiled = f"{sum(kernel.compiled for _, kernel in verified):,} compiled"
    yield terminal.paint(f"{counted(len(verified), 'changed kernel')}: {counts}.", Style.BOLD)
    yield terminal.paint(f"{compiled}{' with ' if compilers else ''}{' and '.join(compilers)}.")
    if unaccounted:
        products = counted(len(unaccounted), "32-bit product")
        yield terminal.paint(
            f"The analysis did not account for {products} on the way to an address.", Style.ERROR
        )


def _unaccounted(verified: _Verified) -> list[Product]:
    """Each once, though several kernels may hold it, with its path as it is shown."""
    return sorted({replace(p, path=result.display(p.path)) for result, k in verified for p in k.unaccounted})


def _details(kernel: KernelResult) -> Iterator[str]:
    verdict = kernel.verdict
    if kernel.confirmed and verdict.finding.family is Family.OVERFLOW:
        share = "" if kernel.confirmed == len(kernel.checks) else f"{kernel.confirmed:,} of "
        bits = max(width(check.finding.overflow) for check in kernel.checks)
        yield f"{share}{counted(len(kernel.checks), 'product')}: {bits}-bit before, 64-bit after"
    elif kernel.confirmed:
        yield "compiles at the failing size only with the patch"
    lines: dict[str, list[str]] = {}
    for check in (check for check in kernel.checks if check.reason):
        lines.setdefault(check.reason, []).append(str(check.finding.span.line))
    for reason, numbers in lines.items():
        whole = len(numbers) == len(kernel.checks)
        yield reason if whole else f"line {', '.join(dict.fromkeys(numbers))}: {reason}"
    if verdict.before and verdict.after:
        (registers, spilled), (registers_after, spilled_after) = verdict.before, verdict.after
        yield f"registers {registers} -> {registers_after}, spilled bytes {spilled:,} -> {spilled_after:,}"
    yield from (f"new warning in {warning}" for warning in kernel.warnings)


def json_verification(verified: _Verified) -> dict[str, object]:
    kernels = [
        {
            "path": result.display(kernel.path),
            "function": kernel.function,
            "status": kernel.verdict.status.value,
            "reason": kernel.verdict.reason or None,
            "compiler": kernel.verdict.compiler or None,
            "compiled": kernel.compiled,
            "before": _resources(kernel.verdict.before),
            "after": _resources(kernel.verdict.after),
            "warnings": kernel.warnings,
            "findings": [_finding(check) for check in kernel.checks],
        }
        for result, kernel in verified
    ]
    unaccounted = [
        {"path": each.path, **asdict(each.span), "function": each.function, "expression": each.expression}
        for each in _unaccounted(verified)
    ]
    unchanged = [
        {"path": result.display(k.path), "line": k.line, "function": k.function, "reason": k.reason or None}
        for result, kernel in verified
        for k in kernel.unchanged
    ]
    return {"version": VERSION, "kernels": kernels, "unaccounted": unaccounted, "unchanged": unchanged}


def _resources(used: Resources | None) -> dict[str, int] | None:
    return {"registers": used.registers, "spill_bytes": used.spill_bytes} if used else None


def _finding(check: Check) -> dict[str, object]:
    finding = check.finding
    place = {"rule": finding.rule, "line": finding.span.line, "fingerprint": finding.fingerprint}
    return {**place, "status": check.status.value, "reason": check.reason or None}
