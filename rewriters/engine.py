"""Runs each language's front end over a source tree."""

import os
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from rewriters.cache import Cache
from rewriters.findings import (
    BadPatch,
    Confidence,
    Declined,
    Family,
    FileChange,
    Finding,
    Options,
    Patch,
    Report,
    Skipped,
)
from rewriters.front_ends import FRONT_ENDS, TRITON_BLOCKS, FrontEnd, front_end_for
from rewriters.pool import Task, scan_all
from rewriters.sources import SourceTree, UnreadableSource

SUFFIXES = tuple(suffix for front_end in FRONT_ENDS for suffix in front_end.suffixes)


def analyse(
    tree: SourceTree,
    targets: Iterable[str] | None = None,
    options: Options | None = None,
    progress: Callable[[int, int], None] | None = None,
    *,
    cache: str | os.PathLike[str] | None = None,
) -> Report:
    """Findings in `targets` (default: every file). Helpers and launches are read from the whole tree.

    `progress` is called with the number of files done and the number to do. `cache` is a folder for this
    tree alone, in which results are kept for the next call.
    """
    options, tree = options or Options(), tree.snapshot()
    ordered = sorted(set(tree.paths if targets is None else targets))
    by_path: dict[str, Report] = {}
    tasks: dict[str, Task] = {}
    caches: dict[FrontEnd, Cache] = {}
    for front_end in FRONT_ENDS:
        paths = [path for path in ordered if path.endswith(front_end.suffixes)]
        if paths and cache is not None:
            kept = caches[front_end] = Cache(Path(cache), front_end, tree, options)
            by_path |= {path: report for path in paths if (report := kept.get(path))}
        sizes = {}
        for path in (path for path in paths if path not in by_path):
            try:
                if front_end.wants(path, source := tree.read(path)):
                    sizes[path] = len(source)
            except UnreadableSource as error:
                by_path[path] = Report(skipped=(Skipped(path, str(error)),))
        if sizes:
            scanner = front_end.scanner(tree, options)
            tasks |= {path: Task(scanner, size) for path, size in sizes.items()}

    for done, (path, report, notes) in enumerate(scan_all(tasks, options.jobs), 1):
        by_path[path] = report
        if caches:
            caches[_front_end(path)].put(path, report, notes)
        if progress:
            progress(done, len(tasks))
    for kept in caches.values():
        kept.save()
    reports = [by_path[path] for path in sorted(by_path)]
    return Report(
        findings=tuple(finding for report in reports for finding in report.findings),
        left_alone=tuple(product for report in reports for product in report.left_alone),
        skipped=tuple(sorted(file for report in reports for file in report.skipped)),
        functions=sum(report.functions for report in reports),
    )


def rewrite(
    tree: SourceTree,
    findings: Iterable[Finding],
    options: Options | None = None,
    line_limit: Callable[[str], int | None] | None = None,
) -> Patch:
    """Applies the findings' edits in memory and checks the result.

    `line_limit` gives the longest line that a path's formatter accepts, or None for no limit.
    """
    wanted, options = list(findings), options or Options()
    casts = _rewrite(tree, [f for f in wanted if f.family is Family.OVERFLOW], options, line_limit)
    misfits = {f.fingerprint: f for f in wanted if f.family is Family.BLOCKS}
    if not misfits:
        return casts
    # The casts have moved the text, so the other fixes are planned again on their result.
    changes = {change.path: change for change in casts.changes}
    tree = tree.with_contents({path: change.after for path, change in changes.items()})
    again = analyse(tree, changes.keys() & {f.path for f in misfits.values()}, options).findings
    current = misfits | {f.fingerprint: f for f in again if f.fingerprint in misfits}
    lost = {key for key, f in misfits.items() if f.path in changes and current[key] is f}
    masks = _rewrite(tree, [f for key, f in current.items() if key not in lost], options, line_limit)
    for change in masks.changes:
        changes[change.path] = replace(changes.get(change.path, change), after=change.after)
    return Patch(
        tuple(changes[path] for path in sorted(changes)),
        (*casts.fixed, *(misfits[finding.fingerprint] for finding in masks.fixed)),
        (
            *casts.declined,
            *(Declined(misfits[each.finding.fingerprint], each.reason) for each in masks.declined),
            *(Declined(misfits[key], "it is not found again after the casts") for key in sorted(lost)),
        ),
        tuple(dict.fromkeys((*casts.checks, *masks.checks))),
    )


def _rewrite(
    tree: SourceTree,
    findings: list[Finding],
    options: Options,
    line_limit: Callable[[str], int | None] | None,
) -> Patch:
    """For findings of one family."""
    declined: list[Declined] = []
    pending: dict[str, list[Finding]] = {}
    for finding in findings:
        if finding.fixable:
            pending.setdefault(finding.path, []).append(finding)
        else:
            declined.append(Declined(finding, finding.unfixable_reason))

    accepted: dict[str, tuple[FileChange, list[Finding]]] = {}
    while pending:
        changes = {}
        for path, wanted in sorted(pending.items()):
            try:
                changes[path] = _change(tree, path, wanted, line_limit and line_limit(path))
            except (BadPatch, UnreadableSource) as error:
                declined += [Declined(finding, str(error)) for finding in wanted]
        failures = _failures(tree, changes, pending, options)
        declined += [Declined(finding, reason) for finding, reason in failures.items()]
        spoilt = {finding.path for finding in failures}
        accepted |= {path: (change, pending[path]) for path, change in changes.items() if path not in spoilt}
        # One fix that fails its check does not cost a file its others: they are tried again without it.
        rest = {path: [finding for finding in pending[path] if finding not in failures] for path in spoilt}
        pending = {path: wanted for path, wanted in rest.items() if wanted}

    paths = sorted(accepted)
    return Patch(
        tuple(accepted[path][0] for path in paths),
        tuple(finding for path in paths for finding in accepted[path][1]),
        tuple(declined),
        tuple(dict.fromkeys(check for path in paths for check in _rewriter(accepted[path][1][0]).checks)),
    )


def _front_end(path: str) -> FrontEnd:
    front_end = front_end_for(path)
    assert front_end is not None, "a front end wanted the file"
    return front_end


def _rewriter(finding: Finding) -> FrontEnd:
    return TRITON_BLOCKS if finding.family is Family.BLOCKS else _front_end(finding.path)


def _change(tree: SourceTree, path: str, findings: list[Finding], line_limit: int | None) -> FileChange:
    before, edits = tree.read(path), sorted({edit for finding in findings for edit in finding.edits})
    try:
        return FileChange(path, before, _rewriter(findings[0]).rewritten(path, before, edits, line_limit))
    except RecursionError as error:
        raise BadPatch("the file is nested too deeply to check") from error


def _failures(
    tree: SourceTree, changes: dict[str, FileChange], by_path: dict[str, list[Finding]], options: Options
) -> dict[Finding, str]:
    """The fixes that a second analysis objects to, with the reason."""
    patched = tree.with_contents({path: change.after for path, change in changes.items()})
    after = analyse(patched, changes, options)
    meant = {finding.fingerprint: finding for path in changes for finding in by_path[path]}
    others = [
        f for f in after.findings if f.confidence.at_least(Confidence.MEDIUM) and f.fingerprint not in meant
    ]
    before = analyse(
        tree, {finding.path for finding in others} | {file.path for file in after.skipped}, options
    )
    known = {finding.fingerprint for finding in before.findings}
    # A function that could not be read before is no fault of the patch.
    newly_skipped = Counter(file.path for file in after.skipped) - Counter(
        file.path for file in before.skipped
    )
    whole_files = {
        file.path: f"the patched file cannot be analysed: {file.reason}"
        for file in after.skipped
        if file.path in newly_skipped
    }
    for finding in others:
        if finding.fingerprint not in known:
            whole_files[finding.path] = f"the patch would make `{finding.expression}` {_fault(finding)}"
    failures = {finding: reason for path, reason in whole_files.items() for finding in by_path[path]}
    for finding in after.findings:
        if finding.fingerprint in meant:
            failures[meant[finding.fingerprint]] = (
                f"`{finding.expression}` still {_fault(finding)}s after the patch"
            )
    return failures


def _fault(finding: Finding) -> str:
    return "overflow" if finding.family is Family.OVERFLOW else "fail"
