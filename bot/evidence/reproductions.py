"""Writes reproductions, and runs them before and after their fix."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import chain, count
from pathlib import Path

from bot.evidence import sandbox
from bot.evidence.experiment_source import source_of
from bot.evidence.experiments import plan
from bot.evidence.mirror import mirrored
from bot.evidence.results import Toolchain
from bot.evidence.subjects import Subjects, Unsupported
from bot.evidence.usage import functions_in
from bot.repo.checkout import Scan
from bot.text.templating import TEMPLATES
from rewriters.findings import Finding, Patch, Threshold

_OWN_PART = re.compile(r"# The kernel: begin\n.*# The kernel: end\n", re.DOTALL)
_RESULT = re.compile(r"^int64bot-result: (\{.*\})$", re.MULTILINE)
_CASES = ("below", "at", "ordinary")


@dataclass(frozen=True)
class Reproduction:
    finding: Finding
    reaches: frozenset[tuple[str, str]] = frozenset()  # the file and name of each function that it runs
    file_name: str = ""
    text: str = ""  # empty where none could be written
    reason: str = ""  # why not
    sizes: Mapping[str, int] = field(default_factory=dict)  # by case
    gpu_bytes: int = 0

    def fixes(self, findings: Iterable[Finding]) -> list[Finding]:
        """Those of the findings whose fixes it needs in order to pass."""
        alike = (f for f in findings if f.fixable and f.family is self.finding.family)
        return [finding for finding in alike if (finding.path, finding.function) in self.reaches]

    @property
    def quantity(self) -> str:
        threshold = self.finding.threshold
        return threshold.quantity if isinstance(threshold, Threshold) else threshold.sizes[0].name


@dataclass(frozen=True)
class CaseResult:
    outcome: str  # passed, failed, skipped or error
    detail: str = ""
    device: str = ""
    milliseconds: float | None = None


class Outcome(StrEnum):
    REPRODUCED = "reproduced"  # right below the size, wrong at it, and right with the fix if there is one
    REFUTED = "refuted"  # right at the size
    EARLIER = "fails-earlier"
    NOT_FIXED = "not-fixed"
    NOT_RUN = "not-run"


@dataclass(frozen=True)
class Run:
    before: Mapping[str, CaseResult]
    after: Mapping[str, CaseResult]  # empty where there is no fix, or nothing ran

    @property
    def obstacle(self) -> str:
        stopped = (
            r for r in (*self.before.values(), *self.after.values()) if r.outcome in ("skipped", "error")
        )
        return next((result.detail for result in stopped), "")

    @property
    def outcome(self) -> Outcome:
        if any(result.outcome in ("skipped", "error") for result in self.before.values()):
            return Outcome.NOT_RUN
        if any(result.outcome in ("failed", "error") for result in self.after.values()):
            return Outcome.NOT_FIXED
        if self.obstacle:
            return Outcome.NOT_RUN
        if self.before["below"].outcome == "failed":
            return Outcome.EARLIER
        return Outcome.REPRODUCED if self.before["at"].outcome == "failed" else Outcome.REFUTED


def reproductions(scan: Scan, findings: Iterable[Finding], names: set[str]) -> Iterator[Reproduction]:
    """One for each function and rule. Nothing of the project's is run. `names` are the file names in use."""
    groups: dict[tuple[str, str, str], list[Finding]] = {}
    by_function: dict[tuple[str, str], list[Finding]] = {}
    for finding in findings:
        by_function.setdefault((finding.path, finding.function), []).append(finding)
        groups.setdefault((finding.path, finding.function, finding.rule), []).append(finding)
    subjects, paths = Subjects(scan.tree, scan.options), set(scan.tree.paths)
    template = (TEMPLATES / "reproduction.py").read_text()
    for (path, function, rule), group in groups.items():
        try:
            if not rule.startswith("triton-"):
                raise Unsupported("reproductions are written for Triton only")
            experiment = plan(subjects, group, [f for f in by_function[path, function] if f.rule != rule])
        except Unsupported as reason:
            yield Reproduction(group[0], reason=str(reason))
            continue
        start, end = _OWN_PART.split(template)
        yield Reproduction(
            experiment.finding,
            frozenset((f.module.path, f.name) for f in functions_in(experiment.subject.trace)),
            _file_name(experiment.finding, names),
            _formatted(start + source_of(experiment, paths) + end),
            sizes={case: experiment.size(case) for case in _CASES},
            gpu_bytes=experiment.gpu_bytes,
        )


def _file_name(finding: Finding, taken: set[str]) -> str:
    words = re.findall(
        r"[A-Za-z0-9]+", f"{Path(finding.path).stem[:60]} {finding.function[:100]} {finding.rule}"
    )
    stem = "_".join(["test", *(word for word in words if word not in ("triton", "offset"))]).lower()
    numbered = (f"{stem}_{number}.py" for number in count(2))
    name = next(name for name in chain([f"{stem}.py"], numbered) if name not in taken)
    taken.add(name)
    return name


def _formatted(text: str) -> str:
    command = [sys.executable, "-P", "-m", "ruff", "format", "--isolated", "--line-length", "110", "-"]
    done = subprocess.run(command, input=text.encode(), capture_output=True, check=False)
    return done.stdout.decode() if done.returncode == 0 else text


def run_reproduction(file: Path, root: Path, patch: Patch, tools: Toolchain) -> Run:
    """The fix is tried in a mirror of the checkout."""
    before = _pytest(file, root, tools)
    if not patch.changes or any(result.outcome in ("skipped", "error") for result in before.values()):
        return Run(before, {})
    with mirrored(root, {change.path: change.after for change in patch.changes}) as patched:
        return Run(before, _pytest(file, patched, tools))


def _pytest(file: Path, root: Path, tools: Toolchain) -> dict[str, CaseResult]:
    alone = ["-c", os.devnull, "--rootdir", str(file.parent), "--noconftest", "-p", "no:cacheprovider"]
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONSAFEPATH": "1"}
    env |= {name: os.environ[name] for name in ("TRITON_INTERPRET",) if name in os.environ}
    limits = sandbox.Limits(seconds=tools.seconds, memory_bytes=16 * 2**30)
    done = sandbox.run([tools.python, "-m", "pytest", "-s", "-q", *alone, file], limits, cwd=root, env=env)
    last_words = "" if done.exceeded else done.stderr.strip().rpartition("\n")[2]
    results = dict.fromkeys(_CASES, CaseResult("error", last_words[-200:] or f"pytest {done.ending}"))
    for line in _RESULT.findall(done.stdout):
        with suppress(ValueError, TypeError, KeyError):
            fields = json.loads(line)
            case = fields.pop("case")
            results[case] = CaseResult(**fields)
    return results
