"""Compiles a patch's kernels before and after it, and the other kernels of its operations."""

from collections.abc import Callable, Iterator

from bot.evidence.cuda_check import check_cuda
from bot.evidence.results import Check, KernelResult, Status, Toolchain, Unchanged, by_kernel
from bot.evidence.triton_check import check_triton
from bot.repo.checkout import Scan
from rewriters.findings import Patch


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
    triton = [finding for finding in patch.fixed if finding.rule.startswith("triton-")]
    cpp = [finding for finding in patch.fixed if not finding.path.endswith(".py")]
    for finding in set(patch.fixed).difference(triton, cpp):
        yield Check(finding, Status.NOT_CHECKABLE, "C++ in a Python string is not built")
    if triton:
        yield from check_triton(scan, patch, triton, tools)
    if cpp:
        yield from check_cuda(scan, patch, cpp, tools)
