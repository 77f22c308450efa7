"""What `pr --verify` and `pr --repro` add to a pull request, and take out of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

from bot.evidence.reproductions import Reproduction, reproductions
from bot.evidence.results import KernelResult, Status, Toolchain
from bot.evidence.runs import Outcome, Run, run_reproduction
from bot.evidence.verify import verify
from bot.repo.checkout import Scan
from bot.repo.units import Unit, findings_of
from rewriters.findings import Declined, Finding, Operation, Patch

_MOST_REPRODUCTIONS = 3  # as many as a description shows unfolded
_AGAINST = {Outcome.REFUTED: "its test passes unfixed", Outcome.NOT_FIXED: "its test fails with the fix"}


@dataclass(frozen=True)
class Evidence:
    kernels: Sequence[KernelResult] = ()
    reproductions: Sequence[tuple[Reproduction, Run]] = ()
    dropped: Sequence[Declined] = ()


class Examiner:
    """Stands in for `Scan.rewrite`. `evidence` is about the last patch that it gave, if that was examined."""

    def __init__(self, tools: Toolchain, *, compiles: bool, runs: bool, adds_tests: bool = False) -> None:
        self._tools, self._compiles, self._runs, self.adds_tests = tools, compiles, runs, adds_tests
        self._dropped: dict[Finding, Declined] = {}
        self._ran: dict[Operation, Run] = {}
        self.evidence: Evidence | None = None

    def rewrite(self, scan: Scan, units: Sequence[Unit]) -> Patch:
        """A finding that is dropped takes its operations along."""
        while True:
            patch = scan.rewrite(u for u in units if self._dropped.keys().isdisjoint(findings_of(u)))
            known = len(self._dropped)
            kernels = self._compiled(scan, patch) if self._compiles else []
            ran = self._reproduced(scan, patch) if self._runs and len(self._dropped) == known else []
            if len(self._dropped) == known:
                if self._compiles or self._runs:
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
        written = (test for test in reproductions(scan, patch.operations, set()) if test.text)
        tests = list(islice(written, _MOST_REPRODUCTIONS))
        for test in (test for test in tests if test.operation not in self._ran):
            fix = scan.rewrite([test.operation])
            run = self._ran[test.operation] = run_reproduction(test, scan.tree.root, fix, self._tools)
            if reason := _AGAINST.get(run.outcome):
                self._dropped[test.operation.first] = Declined(test.operation.first, reason)
        return [(test, self._ran[test.operation]) for test in tests]
