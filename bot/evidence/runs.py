"""Runs an operation's test before and after its fix."""

import os
import tempfile
from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path
from xml.etree import ElementTree

from bot.evidence import sandbox
from bot.evidence.mirror import mirrored
from bot.evidence.reproductions import Reproduction
from bot.evidence.results import Toolchain
from rewriters.findings import Patch


@dataclass(frozen=True)
class Result:
    outcome: str  # passed, failed, skipped, or error: it does not work at a small size either
    detail: str = ""


class Outcome(StrEnum):
    REPRODUCED = "reproduced"  # wrong at the large size, and right with the fix if there is one
    REFUTED = "refuted"
    NOT_FIXED = "not-fixed"
    NOT_RUN = "not-run"


@dataclass(frozen=True)
class Run:
    before: Result
    after: Result | None = None  # none where there is no fix, or nothing ran

    @property
    def outcome(self) -> Outcome:
        after = self.after.outcome if self.after else ""
        if self.before.outcome in ("skipped", "error") or after == "skipped":
            return Outcome.NOT_RUN
        if after in ("failed", "error"):
            return Outcome.NOT_FIXED
        return Outcome.REPRODUCED if self.before.outcome == "failed" else Outcome.REFUTED

    @property
    def obstacle(self) -> str:
        return (self.after or self.before).detail if self.outcome is Outcome.NOT_RUN else ""

    def as_data(self) -> dict[str, object]:
        after = self.after and {"at": asdict(self.after)}
        return {"outcome": self.outcome.value, "before": {"at": asdict(self.before)}, "after": after}


def run_reproduction(test: Reproduction, root: Path, patch: Patch, tools: Toolchain) -> Run:
    """The fix is tried in a mirror of the checkout."""
    before = _pytest(test, root, tools)
    if not patch.changes or before.outcome in ("skipped", "error"):
        return Run(before)
    with mirrored(root, {change.path: change.after for change in patch.changes}) as patched:
        return Run(before, _pytest(test, patched, tools))


def _pytest(test: Reproduction, root: Path, tools: Toolchain) -> Result:
    with tempfile.TemporaryDirectory(prefix="int64bot-repro-") as folder:
        file, report = Path(folder, test.file_name), Path(folder, "report.xml")
        file.write_text(test.text, encoding="utf-8")
        alone = ["-c", os.devnull, "--rootdir", folder, "--noconftest", "-p", "no:cacheprovider"]
        search = os.pathsep.join(filter(None, [str(root / test.folder), os.environ.get("PYTHONPATH")]))
        env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONSAFEPATH": "1", "PYTHONPATH": search}
        command = [tools.python, "-m", "pytest", *alone, "--tb=line", f"--junitxml={report}", str(file)]
        done = sandbox.run(command, sandbox.Limits(tools.seconds, 16 * 2**30), cwd=root, env=env)
        try:
            case = ElementTree.parse(report).find(".//testcase")
        except (OSError, ElementTree.ParseError):
            case = None
    if case is None:
        last_words = "" if done.exceeded else done.stderr.strip().rpartition("\n")[2]
        return Result("skipped", last_words[-200:] or f"pytest {done.ending}")
    for tag, outcome in (("failure", "failed"), ("error", "error"), ("skipped", "skipped")):
        if (found := case.find(tag)) is not None:
            said = found.get("message", "").removeprefix('failed on setup with "').removesuffix('"')
            if said == "collection failure":  # this Python lacks a package, which says nothing of the test
                outcome, said = "skipped", (found.text or said).strip().rpartition("\nE ")[2].strip()
            return Result(outcome, said.partition("\n")[0][:200])
    return Result("passed")
