"""Has Triton compile each kernel of the patch's operations, before and after it."""

import json
import tempfile
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from bot.errors import UserError
from bot.evidence import sandbox, triton_process
from bot.evidence.compile_jobs import Job, compile_job
from bot.evidence.results import Check, Resources, Status, Toolchain, Unchanged, Widths
from bot.evidence.subjects import Subject, Subjects, Unsupported, contained
from bot.evidence.unaccounted import Accounts
from bot.repo.checkout import Scan
from rewriters.findings import Family, Finding, Patch
from rewriters.front_ends import TRITON
from rewriters.python.modules import Function

_KERNELS_A_PROCESS = 24
_MOST_OTHER_CALLERS = 4
# Loads the package by its path, so that the other Python needs no int64bot and sees none of our libraries.
_START = """
import importlib, importlib.util, sys
spec = importlib.util.spec_from_file_location("int64bot_triton", sys.argv[1])
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
importlib.import_module("int64bot_triton.main").main(*sys.argv[2:])
"""

_Reply = dict[str, Any]


@dataclass(frozen=True)
class _Task:
    findings: Sequence[Finding]
    job: Job
    own: Collection[Finding]  # those that were reported for this launch, which alone can refute them
    unchanged: Unchanged | None = None  # in place of findings


def check_triton(
    scan: Scan, patch: Patch, findings: Sequence[Finding], tools: Toolchain
) -> Iterator[Check | Unchanged]:
    subjects = Subjects(scan.tree, scan.options)
    groups: dict[Subject, list[Finding]] = {}
    reported: dict[Finding, Subject] = {}
    for finding in findings:
        try:
            for subject in _subjects_for(subjects, finding):
                reported.setdefault(finding, subject)
                groups.setdefault(subject, []).append(finding)
        except Unsupported as reason:
            yield Check(finding, Status.NOT_CHECKABLE, str(reason))
    tasks = []
    for subject, group in groups.items():
        own = [finding for finding in group if reported[finding] is subject]
        try:
            tasks.append(_Task(group, compile_job(subjects, subject, group), own))
        except Unsupported as reason:
            yield from (Check(finding, Status.NOT_CHECKABLE, str(reason)) for finding in group)
    for kernel, (unchanged, entered_in) in _others(scan, patch, subjects, {s.kernel for s in groups}).items():
        try:
            with contained():
                job = compile_job(subjects, subjects.as_launched_from(kernel, entered_in), ())
            tasks.append(_Task((), job, (), unchanged))
        except Unsupported as reason:
            yield replace(unchanged, reason=str(reason))
    size = max(1, min(_KERNELS_A_PROCESS, -(-len(tasks) // tools.jobs)))
    batches = [tasks[start : start + size] for start in range(0, len(tasks), size)]
    accounts = Accounts(scan, subjects.project)
    with ThreadPoolExecutor(tools.jobs) as pool:
        # One job needs no thread, and Ctrl-C then reaches the process at once.
        answers = (pool.map if tools.jobs > 1 else map)(partial(_run, scan, patch, tools), batches)
        for task, reply in zip(tasks, chain.from_iterable(answers), strict=True):
            yield from _checks(task, reply, accounts)


def _others(
    scan: Scan, patch: Patch, subjects: Subjects, compiled: Collection[Function]
) -> dict[Function, tuple[Unchanged, str]]:
    """The operations' kernels that no finding leads to, each with its operation's file."""
    changed = {(finding.path, finding.function) for finding in patch.fixed}
    return {
        kernel: (Unchanged(path, kernel.node.lineno, name, operation.first), operation.entry.path)
        for operation in reversed(patch.operations)
        for path, name in operation.entry.functions
        if path.endswith(TRITON.suffixes) and (path, name) not in changed and scan.covers(path)
        for kernel in subjects.launched(path, name)
        if kernel not in compiled
    }


@contained()
def _subjects_for(subjects: Subjects, finding: Finding) -> list[Subject]:
    """A changed helper can break any kernel that calls it."""
    own = subjects.of(finding)
    others = {s.kernel: s for s in subjects.reaching(finding) if s.kernel is not own.kernel}
    return [own, *list(others.values())[:_MOST_OTHER_CALLERS]]


def _run(scan: Scan, patch: Patch, tools: Toolchain, tasks: Sequence[_Task]) -> list[_Reply]:
    with tempfile.TemporaryDirectory(prefix="int64bot-verify-") as temporary:
        folder = Path(temporary)
        patched = {change.path: folder / f"{number}.py" for number, change in enumerate(patch.changes)}
        for change in patch.changes:
            patched[change.path].write_bytes(change.after)
        request = {
            "root": str(scan.tree.root),
            "paths": [path for path in (*scan.tree.paths, *scan.tree.others) if path.endswith(".py")],
            "patched": {path: str(file) for path, file in patched.items()},
            "architecture": tools.architecture,
            "seconds": tools.seconds,
            "machine_code": tools.machine_code,
            "jobs": [task.job for task in tasks],
        }
        files = folder / "request.json", folder / "replies.jsonl"
        files[0].write_text(json.dumps(request))
        files[1].touch()
        limits = sandbox.Limits(seconds=tools.seconds * (len(tasks) + 1))
        outcome = sandbox.run([tools.python, "-c", _START, triton_process.__file__, *files], limits)
        lines = files[1].read_text().split("\n")[:-1]
    head, *replies = map(json.loads, lines or ["{}"])
    if "version" not in head:
        why = head.get("unusable") or outcome.stderr.strip().rpartition("\n")[2] or f"it {outcome.ending}"
        raise UserError(
            f"{tools.python} cannot run Triton 3.4 or later ({why}); install it, or name --python"
        )
    compiler = f"Triton {head['version']} for sm_{tools.architecture}"
    merged: list[_Reply] = [{"compiler": compiler} for _ in tasks]
    for reply in replies:
        merged[reply["job"]] |= reply
    for count, reply in enumerate(merged, 1):
        if "widths" not in reply and "failure" not in reply:
            reply["failure"] = f"the compiler's process {outcome.ending}"
            return merged[:count] + (_run(scan, patch, tools, tasks[count:]) if tasks[count:] else [])
    return merged


def _checks(task: _Task, reply: _Reply, accounts: Accounts) -> Iterator[Check | Unchanged]:
    before, after = (Resources(*each) if each else None for each in reply.get("resources", (None, None)))
    unaccounted = accounts.missing(reply.get("addressing", ()))
    if unchanged := task.unchanged:
        if broken := reply.get("broken"):  # through a helper
            yield Check(unchanged.beside, Status.BROKEN, f"in `{unchanged.function}`: {broken}")
        error = reply.get("error") and f"it does not compile: {reply['error']}"
        yield replace(
            unchanged, reason=reply.get("failure") or broken or error or "", unaccounted=unaccounted
        )
    for number, finding in enumerate(task.findings):
        status, reason = _judge(finding, number, reply)
        if status is Status.REFUTED and finding not in task.own:
            status, reason = Status.NOT_CHECKABLE, "only a kernel that passes it 64-bit values was compiled"
        if "failure" in reply and not reason:
            reason = f"the search for unaccounted products was cut short: {reply['failure']}"
        yield Check(finding, status, reason, reply["compiler"], after is not None, before, after, unaccounted)


def _judge(finding: Finding, number: int, reply: _Reply) -> tuple[Status, str]:
    if "widths" not in reply:
        by_patch = reply.get("crashed") and reply.get("side") == 1
        return Status.BROKEN if by_patch else Status.NOT_CHECKABLE, reply["failure"]
    if reply["broken"]:
        return Status.BROKEN, reply["broken"]
    before, after = (each is not None for each in reply["resources"])
    if finding.rule == "triton-arange-size" and after:
        if before:
            return Status.NOT_CHECKABLE, "it compiles both ways, with the arguments that were tried"
        return Status.CONFIRMED, ""
    if not before:
        return Status.NOT_CHECKABLE, f"it does not compile without the patch: {reply['error']}"
    if finding.family is Family.BLOCKS:
        return Status.NOT_CHECKABLE, "it compiles; only a run can show a block's overrun"
    widths = Widths(*({int(key): bits for key, bits in side.items()} for side in reply["widths"]))
    if error := reply["too_wide"].get(str(number)):
        return widths.judge(number, f"it does not compile at the failing size, {error}")
    return widths.judge(number, "it compiles, but no arguments that were tried reach the product")
