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
    by_path: dict[str, list[Finding]] = {}
    for finding in findings:
        if finding.fixable:
            by_path.setdefault(finding.path, []).append(finding)
        else:
            declined.append(Declined(finding, finding.unfixable_reason))

    changes: dict[str, FileChange] = {}
    checks: dict[str, tuple[str, ...]] = {}
    for path, wanted in sorted(by_path.items()):
        front_end = front_end_for(path)
        assert front_end is not None, "a front end made the finding"
        checks[path] = front_end.checks
        try:
            before = tree.read(path)
            edits = sorted({edit for finding in wanted for edit in finding.edits})
            changes[path] = FileChange(
                path, before, front_end.rewritten(path, before, edits, line_limit and line_limit(path))
            )
        except (BadPatch, UnreadableSource) as error:
            declined += [Declined(finding, str(error)) for finding in wanted]
        except RecursionError:
            declined += [Declined(finding, "the file is nested too deeply to check") for finding in wanted]

    for path, reason in _failures(tree, changes, by_path, options or Options()).items():
        del changes[path]
        declined += [Declined(finding, reason) for finding in by_path[path]]
    fixed = tuple(finding for path in changes for finding in by_path[path])
    passed = tuple(dict.fromkeys(check for path in changes for check in checks[path]))
    return Patch(tuple(changes.values()), fixed, tuple(declined), passed)


def _failures(
    tree: SourceTree, changes: dict[str, FileChange], by_path: dict[str, list[Finding]], options: Options
) -> dict[str, str]:
    """The patched files that a second analysis objects to, with the reason."""
    patched = tree.with_contents({path: change.after for path, change in changes.items()})
    after = analyse(patched, changes, options)
    meant = {finding.fingerprint for path in changes for finding in by_path[path]}
    shown = [finding for finding in after.findings if finding.confidence.at_least(Confidence.MEDIUM)]
    others = {finding.path for finding in shown if finding.fingerprint not in meant}
    before = analyse(tree, others | {file.path for file in after.skipped}, options)
    known = {finding.fingerprint for finding in before.findings}
    # A function that could not be read before is no fault of the patch.
    newly_skipped = Counter(file.path for file in after.skipped) - Counter(
        file.path for file in before.skipped
    )
    failures = {
        file.path: f"the patched file cannot be analysed: {file.reason}"
        for file in after.skipped
        if file.path in newly_skipped
    }
    for finding in after.findings:
        if finding.fingerprint in meant:
            failures[finding.path] = f"`{finding.expression}` still overflows after the patch"
        elif finding in shown and finding.fingerprint not in known:
            failures[finding.path] = f"the patch would make `{finding.expression}` overflow"
    return failures
