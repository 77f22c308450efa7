"""What `pr --verify` and `pr --repro` add to a pull request, and take out of it."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bot.evidence.reproductions import Outcome, Reproduction, Run, reproductions, run_reproduction
from bot.evidence.results import KernelResult, Status, Toolchain
from bot.evidence.verify import verify
from bot.repo.checkout import Scan
from bot.repo.units import Unit, findings_of
from rewriters.findings import Declined, Finding, Patch

_MOST_REPRODUCTIONS = 3  # as many as a description shows unfolded


@dataclass(frozen=True)
class Evidence:
    kernels: Sequence[KernelResult] = ()
    reproductions: Sequence[tuple[Reproduction, Run]] = ()
    dropped: Sequence[Declined] = ()


class Examiner:
    """Stands in for `Scan.rewrite`. `evidence` is about the last patch that it gave."""

    def __init__(self, tools: Toolchain, *, compiles: bool, runs: bool) -> None:
        self._tools, self._compiles, self._runs = tools, compiles, runs
        self._dropped: dict[Finding, Declined] = {}
        self._ran: dict[tuple[str, tuple[Finding, ...]], Run] = {}
        self.evidence = Evidence()

    def rewrite(self, scan: Scan, units: Sequence[Unit]) -> Patch:
        """A finding that is dropped takes its operations along."""
        while True:
            patch = scan.rewrite(u for u in units if self._dropped.keys().isdisjoint(findings_of(u)))
            known = len(self._dropped)
            kernels = self._compiled(scan, patch) if self._compiles else []
            ran = self._reproduced(scan, patch) if self._runs and len(self._dropped) == known else []
            if len(self._dropped) == known:
                self.evidence = Evidence(kernels, ran, list(self._dropped.values()))
                dropped = [self._dropped[f] for f in findings_of(*units) if f in self._dropped]
                return replace(patch, declined=(*patch.declined, *dropped))

    def _compiled(self, scan: Scan, patch: Patch) -> list[KernelResult]:
        kernels = verify(scan, patch, self._tools)
        for check in (check for kernel in kernels for check in kernel.checks if check.status.rejects):
            label = "the compiler refutes it" if check.status is Status.REFUTED else "its fix is broken"
            self._dropped[check.finding] = Declined(check.finding, f"{label}: {check.reason}")
        return kernels

    def _reproduced(self, scan: Scan, patch: Patch) -> list[tuple[Reproduction, Run]]:
        ran: list[tuple[Reproduction, Run]] = []
        by_seriousness = sorted(patch.fixed, key=lambda finding: finding.seriousness)
        leading = (operation.first for operation in patch.operations)  # whose sizes the description gives
        for each in reproductions(scan, findings_of(*leading, *by_seriousness), set()):
            if each.text:
                ran.append((each, run := self._run(scan, each, patch)))
                if reason := _AGAINST.get(run.outcome):
                    own = (
                        f
                        for f in patch.fixed
                        if (f.path, f.function) == (each.finding.path, each.finding.function)
                    )
                    self._dropped |= {finding: Declined(finding, reason) for finding in own}
            if len(ran) == _MOST_REPRODUCTIONS:
                break
        return ran

    def _run(self, scan: Scan, each: Reproduction, patch: Patch) -> Run:
        key = each.text, tuple(each.fixes(patch.fixed))
        if key not in self._ran:
            with tempfile.TemporaryDirectory(prefix="int64bot-repro-") as folder:
                Path(folder, each.file_name).write_text(each.text, encoding="utf-8")
                self._ran[key] = run_reproduction(
                    Path(folder, each.file_name), scan.tree.root, patch, self._tools
                )
        return self._ran[key]


_AGAINST = {
    Outcome.REFUTED: "when run, the kernel was right at the size that should fail",
    Outcome.NOT_FIXED: "when run, the kernel still failed with the fix",
}
