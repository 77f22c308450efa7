"""Has nvcc build each changed C++ file, before and after the patch."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bot.evidence import cuda_probes, sandbox
from bot.evidence.build_flags import find_database, read_database
from bot.evidence.mirror import mirrored
from bot.evidence.results import Check, Resources, Status, Toolchain, Widths
from bot.repo.checkout import Scan
from rewriters.findings import BadPatch, Finding, Patch

_MOST_UNITS = 3  # that are tried for a header
_LONGEST_MESSAGE = 200
# nvcc hands its arguments to a shell, which would act on these.
_SHELL_SIGNS = re.compile(r"[$`\\\n]")


def check_cuda(scan: Scan, patch: Patch, findings: Sequence[Finding], tools: Toolchain) -> Iterator[Check]:
    home = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    nvcc = shutil.which("nvcc") or shutil.which("nvcc", path=os.path.join(home, "bin"))
    if nvcc is None or not tools.machine_code:
        reason = "nvcc was not found" if tools.machine_code else "C++ is not built with --no-machine-code"
        yield from (Check(finding, Status.NOT_CHECKABLE, reason) for finding in findings)
        return
    builder = _Builder(scan, patch, tools, nvcc)
    by_path: dict[str, list[Finding]] = {}
    for finding in findings:
        by_path.setdefault(finding.path, []).append(finding)
    with ThreadPoolExecutor(tools.jobs) as pool:
        for checks in (pool.map if tools.jobs > 1 else map)(builder.check_file, by_path.values()):
            yield from checks


class _Builder:
    def __init__(self, scan: Scan, patch: Patch, tools: Toolchain, nvcc: str) -> None:
        self._tree, self._patch, self._tools, self._nvcc = scan.tree, patch, tools, nvcc
        self._root = (tools.build_root or scan.tree.root).resolve()
        database = tools.compile_commands or find_database(self._root)
        self._database = read_database(database, self._root) if database else {}
        self._includers = cuda_probes.includers(scan.tree)
        release = re.search(r"release ([\d.]+)", sandbox.run([nvcc, "--version"], sandbox.Limits(60)).stdout)
        self._name = f"nvcc {release[1] + ' ' if release else ''}for sm_{tools.architecture}"

    def check_file(self, findings: Sequence[Finding]) -> list[Check]:
        path = findings[0].path
        units = cuda_probes.units_with(path, self._includers)
        units.sort(key=lambda unit: (unit != path, unit not in self._database, not unit.endswith(".cu")))
        units.sort(key=set(self._tree.others).__contains__)  # a test may be all that instantiates a template
        checks: list[Check] = []
        for unit in units[:_MOST_UNITS] or [path]:
            checks += self._check_unit(unit, findings)
            if {check.finding for check in checks if check.status is not Status.NOT_CHECKABLE} >= {*findings}:
                break
        return checks

    def _check_unit(self, unit: str, findings: Sequence[Finding]) -> Iterator[Check]:
        def all_end(status: Status, reason: str) -> Iterator[Check]:
            return (Check(finding, status, reason, self._name) for finding in findings)

        words = [unit, self._tree.root.name, *self._database.get(unit, ())]
        if any(map(_SHELL_SIGNS.search, words)):
            return all_end(
                Status.NOT_CHECKABLE, "a path or a flag has a sign that nvcc would give to a shell"
            )
        before = self._build(unit, {})
        if not before.ok:
            return all_end(
                Status.NOT_CHECKABLE, f"`{unit}` does not build without the patch: {_error(before)}"
            )
        after = self._build(unit, {change.path: change.after for change in self._patch.changes})
        if not after.ok:
            return all_end(Status.NOT_CHECKABLE if after.exceeded else Status.BROKEN, _error(after))
        unseen = f"it builds, but `{unit}` does not instantiate the product"
        try:
            fixes = [edit for f in self._patch.fixed for edit in f.edits if not edit.path.endswith(".py")]
            sides = [cuda_probes.probed(self._tree, findings, edits) for edits in ((), fixes)]
        except BadPatch:
            sides, unseen = [], "it builds, but the product's width cannot be asked for"
        header = cuda_probes.probe_header(len(findings))
        widths = Widths(*(cuda_probes.widths_in(self._build(unit, side, header).stderr) for side in sides))
        return (
            Check(
                f,
                *_judge(f, widths, n, unseen),
                self._name,
                True,
                _resources(before, f),
                _resources(after, f),
            )
            for n, f in enumerate(findings)
        )

    def _build(self, unit: str, contents: Mapping[str, bytes], header: str = "") -> sandbox.Outcome:
        with mirrored(self._tree.root, contents) as root, tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "probes.h").write_text(header)
            own = [f"-arch=sm_{self._tools.architecture}", "-Xptxas", "-v", "-include", f"{scratch}/probes.h"]
            usual = ["-std=c++17", "--expt-relaxed-constexpr", "--extended-lambda"]
            usual += ["-I", str(root), "-I", str(root / "include")]
            flags = [self._moved(flag, root) for flag in self._database.get(unit, usual)]
            flags += [self._moved(flag, root) for flag in self._tools.nvcc_flags]
            is_host_file = unit in self._database and unit.endswith((".cc", ".cpp", ".cxx"))
            source = [*([] if is_host_file else ["-x", "cu"]), "-c", f"./{unit}", "-o", f"{scratch}/unit.o"]
            limits = sandbox.Limits(seconds=self._tools.seconds)
            return sandbox.run([self._nvcc, *own, *flags, *source], limits, cwd=root, env={"LC_ALL": "C"})

    def _moved(self, flag: str, mirror: Path) -> str:
        """What only the user's checkout has, such as generated headers, is read from there."""
        if not Path(flag).is_relative_to(self._root):
            return flag
        moved = mirror / Path(flag).relative_to(self._root)
        return str(moved) if moved.exists() else flag


def _judge(finding: Finding, widths: Widths, number: int, unseen: str) -> tuple[Status, str]:
    status, reason = widths.judge(number, unseen)
    # In `int at = row * wide_stride`, the fault is the variable's type, which the probe does not see.
    if status is Status.REFUTED and any(edit.replacement for edit in finding.edits):
        return Status.NOT_CHECKABLE, "it builds; the product is 64-bit, and the fix widens what receives it"
    return status, reason


def _resources(outcome: sandbox.Outcome, finding: Finding) -> Resources | None:
    used = cuda_probes.resources_in(outcome.stderr + outcome.stdout, finding.function)
    return Resources(*used) if used else None


def _error(outcome: sandbox.Outcome) -> str:
    found = re.search(r"\b(?:error|fatal)\b[^:\n]*:\s*(.+)", outcome.stderr)
    return found[1].strip()[:_LONGEST_MESSAGE] if found and not outcome.exceeded else f"nvcc {outcome.ending}"
