"""Compiles a patch's kernels before and after it, and the other kernels of its operations."""

from collections.abc import Callable, Iterator, Sequence

from bot.evidence.results import Check, KernelResult, Toolchain, Unchanged, by_kernel
from bot.repo.checkout import Scan
from rewriters.findings import Finding, Patch
from rewriters.front_ends import TRITON


def verify(
    scan: Scan, patch: Patch, tools: Toolchain, progress: Callable[[int, int], None] | None = None
) -> list[KernelResult]:
    """The patch holds fixes of one family. `progress` counts files."""
    checks: list[Check] = []
    unchanged: list[Unchanged] = []
    files: set[str] = set()
    for check in _checks(scan, patch, tools):
        if isinstance(check, Unchanged):
            unchanged.append(check)
            continue
        checks.append(check)
        files.add(check.finding.path)
        if progress:
            progress(len(files), len(patch.changes))
    return by_kernel(checks, unchanged)


def _checks(scan: Scan, patch: Patch, tools: Toolchain) -> Iterator[Check | Unchanged]:
    python: Sequence[Finding] = [f for f in patch.fixed if f.path.endswith(TRITON.suffixes)]
    if python:
        from bot.evidence.triton_check import check_triton

        yield from check_triton(scan, patch, python, tools)
    if others := [finding for finding in patch.fixed if not finding.path.endswith(TRITON.suffixes)]:
        from bot.evidence.cuda_check import check_cuda

        yield from check_cuda(scan, patch, others, tools)
