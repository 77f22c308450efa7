"""Runs each language's front end over a source tree."""

import gc
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from rewriters.findings import (
    BadPatch,
    Confidence,
    Declined,
    FileChange,
    Finding,
    Options,
    Patch,
    Report,
    Skipped,
)
from rewriters.front_ends import FRONT_ENDS, FrontEnd, Scanner, front_end_for
from rewriters.sources import SourceTree, UnreadableSource

SUFFIXES = tuple(suffix for front_end in FRONT_ENDS for suffix in front_end.suffixes)

_FEWEST_FILES_FOR_A_POOL = 8


def analyse(
    tree: SourceTree,
    targets: Iterable[str] | None = None,
    options: Options | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Report:
    """Findings in `targets` (default: every file). Helpers and launches are read from the whole tree.

    `progress` is called with the number of files done and the number to do.
    """
    options = options or Options()
    wanted: dict[FrontEnd, list[str]] = {}
    skipped = []
    for path in sorted(set(tree.paths if targets is None else targets)):
        try:
            if (front_end := front_end_for(path)) and front_end.wants(path, tree.read(path)):
                wanted.setdefault(front_end, []).append(path)
        except UnreadableSource as error:
            skipped.append(Skipped(path, str(error)))
    by_path: dict[str, Report] = {}
    for front_end, paths in wanted.items():
        scanned = _scan_all(front_end.scanner(tree, options), paths, options.jobs)
        for path, report in zip(paths, scanned, strict=True):
            by_path[path] = report
            if progress:
                progress(len(by_path), sum(map(len, wanted.values())))
    reports = [by_path[path] for path in sorted(by_path)]
    return Report(
        findings=tuple(finding for report in reports for finding in report.findings),
        left_alone=tuple(product for report in reports for product in report.left_alone),
        skipped=tuple(sorted([*skipped, *(file for report in reports for file in report.skipped)])),
        functions=sum(report.functions for report in reports),
    )


_worker_scanner: Scanner | None = None


def _adopt(scanner: Scanner) -> None:
    global _worker_scanner
    _worker_scanner = scanner
    gc.disable()  # syntax trees live to the end, so collecting only costs time


def _scan_in_worker(path: str) -> Report:
    assert _worker_scanner is not None
    return _worker_scanner.scan(path)


def _scan_all(scanner: Scanner, paths: Sequence[str], jobs: int) -> Iterator[Report]:
    if jobs < 2 or len(paths) < _FEWEST_FILES_FOR_A_POOL or not hasattr(os, "fork"):
        yield from map(scanner.scan, paths)
        return
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    scanner.prepare()
    # Forked, since a spawned worker would import from the current directory, which is the untrusted checkout.
    context = multiprocessing.get_context("fork")
    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(min(jobs, len(paths)), context, _adopt, (scanner,))
    try:
        yield from pool.map(_scan_in_worker, paths, chunksize=max(1, min(8, len(paths) // (4 * jobs))))
    except KeyboardInterrupt:
        for worker in set(multiprocessing.active_children()) - others:
            worker.terminate()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def rewrite(
    tree: SourceTree,
    findings: Iterable[Finding],
    options: Options | None = None,
    line_limit: Callable[[str], int | None] | None = None,
) -> Patch:
    """Applies the findings' edits in memory and checks the result.

    `line_limit` gives the longest line that a path's formatter accepts, or None for no limit.
    """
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
        failures = _failures(tree, changes, pending, options or Options())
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
        tuple(dict.fromkeys(check for path in paths for check in _front_end(path).checks)),
    )


def _front_end(path: str) -> FrontEnd:
    front_end = front_end_for(path)
    assert front_end is not None, "a front end made the finding"
    return front_end


def _change(tree: SourceTree, path: str, findings: list[Finding], line_limit: int | None) -> FileChange:
    before, edits = tree.read(path), sorted({edit for finding in findings for edit in finding.edits})
    try:
        return FileChange(path, before, _front_end(path).rewritten(path, before, edits, line_limit))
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
            whole_files[finding.path] = f"the patch would make `{finding.expression}` overflow"
    failures = {finding: reason for path, reason in whole_files.items() for finding in by_path[path]}
    for finding in after.findings:
        if finding.fingerprint in meant:
            failures[meant[finding.fingerprint]] = f"`{finding.expression}` still overflows after the patch"
    return failures
