"""Has nvcc build the translation units that a patch changes, before and after it."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from bot.evidence import cuda_probes
from bot.evidence.libraries import remedy
from bot.evidence.nvcc import Build, Builder, find_nvcc, unlinked
from bot.evidence.results import Check, Status, Toolchain, Widths
from bot.repo.checkout import Scan
from rewriters.findings import BadPatch, Finding, Patch

_MOST_UNITS = 3  # that are tried for a header
_MOST_LINKED = 8  # unchanged units, built to see that they still link


def check_cuda(scan: Scan, patch: Patch, findings: Sequence[Finding], tools: Toolchain) -> Iterator[Check]:
    nvcc = find_nvcc()
    if nvcc is None or not tools.machine_code:
        reason = "nvcc was not found" if tools.machine_code else "C++ is not built with --no-machine-code"
        yield from (Check(finding, Status.NOT_CHECKABLE, reason) for finding in findings)
    else:
        yield from _Checker(scan, patch, findings, Builder(scan.tree.root, tools, nvcc), tools.jobs).run()


class _Checker:
    def __init__(
        self, scan: Scan, patch: Patch, findings: Sequence[Finding], builder: Builder, jobs: int
    ) -> None:
        self._tree, self._findings, self._builder, self._jobs = scan.tree, findings, builder, jobs
        self._patched = {change.path: change.after for change in patch.changes}
        self._operations = patch.operations
        self._builds: dict[str, tuple[Build, Build]] = {}

    def run(self) -> Iterator[Check]:
        """A header gets another unit while it has not been built, or a product in it has not been met."""
        paths = {path for f in self._findings for path in (f.path, *(edit.path for edit in f.edits))}
        waiting = {path: self._units_for(path) for path in sorted(paths)}
        unmet = {finding for finding in self._findings if not finding.guarded}
        while units := {each.pop(0) for each in waiting.values() if each}:
            for check in self._each(units):
                yield check
                unmet -= {check.finding} if check.status is not Status.NOT_CHECKABLE else set()
            built = {p for u, (before, _) in self._builds.items() if not before.error for p in self._files(u)}
            open_paths = (paths - built) | {finding.path for finding in unmet}
            waiting = {
                p: [u for u in waiting[p] if u not in self._builds] for p in waiting if p in open_paths
            }
        yield from self._each(self._builder.linked_with(self._builds)[:_MOST_LINKED])
        for unit, symbol, home in unlinked(self._builds):
            yield from self._broken(
                [unit, home], f"`{unit}` calls `{symbol}`, which `{home}` no longer defines"
            )

    def _files(self, unit: str) -> list[str]:
        return self._builder.includes.reach(unit).files

    def _units_for(self, path: str) -> list[str]:
        """Those that are built anyway come first. A test may be all that instantiates a template."""
        units, tests = self._builder.includes.units_with(path), set(self._tree.others)
        units.sort(
            key=lambda u: (u in tests, u != path, u not in self._patched, u not in self._builder.database)
        )
        return units[:_MOST_UNITS] or [path]

    def _each(self, units: Iterable[str]) -> Iterator[Check]:
        with ThreadPoolExecutor(self._jobs) as pool:
            for checks in (pool.map if self._jobs > 1 else map)(self._check, sorted(units)):
                yield from checks

    def _broken(self, units: Sequence[str], reason: str) -> list[Check]:
        files = {file for unit in units for file in self._files(unit)}
        changing = (f for f in self._findings if any(edit.path in files for edit in f.edits))
        return [Check(finding, Status.BROKEN, reason, self._builder.name) for finding in changing]

    def _check(self, unit: str) -> list[Check]:
        own, name = [f for f in self._findings if f.path in self._files(unit)], self._builder.name
        before = self._builder.build(unit, {})
        is_changed = not before.error and not self._patched.keys().isdisjoint(self._files(unit))
        after = self._builder.build(unit, self._patched) if is_changed else before
        self._builds[unit] = before, after
        if before.error:
            reason = f"`{unit}` does not build without the patch: {before.error}; {remedy(before.error)}"
            return [Check(f, Status.NOT_CHECKABLE, reason.removesuffix("; "), name) for f in own]
        if after.cut_short:
            return [Check(finding, Status.NOT_CHECKABLE, after.error, name) for finding in own]
        if after.error:
            return self._broken([unit], f"`{unit}` no longer builds: {after.error}")
        guard = "it builds; only a run can show that the check refuses a size"
        verdicts = self._verdicts(unit, [finding for finding in own if not finding.guarded])
        warnings = tuple(after.warnings_since(before))
        checks = []
        for finding in own:
            kernels = [finding.function]
            if not before.resources(kernels):  # a helper or a launcher costs its operation's kernels
                entries = (each.entry for each in self._operations if finding in each.findings)
                kernels = [function for entry in entries for _, function in entry.functions]
            verdict = verdicts.get(finding, (Status.NOT_CHECKABLE, guard))
            used = before.resources(kernels), after.resources(kernels)
            checks.append(Check(finding, *verdict, name, True, *used, warnings=warnings))
        return checks

    def _verdicts(self, unit: str, findings: Sequence[Finding]) -> dict[Finding, tuple[Status, str]]:
        def widths(received: set[int], *, fixed: bool) -> dict[int, set[int]]:
            fixes = [e for f in self._findings for e in f.edits if fixed and e.path in self._files(unit)]
            contents = cuda_probes.probed(self._tree, findings, fixes)
            header = cuda_probes.probe_header(len(findings), received)
            return cuda_probes.widths_in(self._builder.build(unit, contents, header).said) if findings else {}

        try:
            before = widths(set(), fixed=False)
            # In `int count = x.numel()`, the fault is the type that receives the value.
            retyped = (n for n, finding in enumerate(findings) if any(e.replacement for e in finding.edits))
            if received := {number for number in retyped if before.get(number) == {64}}:
                asked = widths(received, fixed=False)
                before = {n: bits for n, bits in before.items() if n not in received}
                before |= {n: asked[n] for n in received if 32 in asked.get(n, ())}
            found = Widths(before, widths(received, fixed=True))
        except BadPatch:
            return dict.fromkeys(findings, (Status.NOT_CHECKABLE, "it builds; its width cannot be asked for"))
        unseen = f"it builds, but `{unit}` does not instantiate the product"
        wide = "it builds; the value is 64-bit, and the fix widens what receives it"
        return {f: found.judge(n, wide if n in received else unseen) for n, f in enumerate(findings)}
