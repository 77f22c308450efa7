"""Narrows a scan to what a change introduces, by the rules of the App's reviews."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from bot.repo.changes import as_it_was, gaps_brought, introduced
from bot.repo.checkout import Scan
from bot.repo.since.change import Change, take_back
from rewriters import Confidence, Finding, Report, analyse
from rewriters.front_ends import front_end_for


def narrowed(scan: Scan, change: Change, least: Confidence, progress: Callable[[int, int], None]) -> Scan:
    """Keeps the new findings down to `least`, and what the change touches or brings of what was skipped."""
    # Any file of a language may hold a launch or a type that bears on any other.
    languages = {front_end_for(path) for path in (*change.written, *change.old_blobs)}
    suspects = [
        finding
        for finding in scan.report.findings
        if finding.confidence.at_least(least) and front_end_for(finding.path) in languages
    ]
    new = _new(scan, change, suspects, least, progress) if suspects else set()
    skipped = [
        each
        for each in scan.report.skipped
        if each.path in scan.tree.paths and front_end_for(each.path) in languages
    ]
    untouched = {each.path for each in skipped} - change.written
    before = analyse(take_back(change, ()).tree, untouched, scan.options) if untouched else Report()
    report = replace(
        scan.report,
        findings=tuple(finding for finding in suspects if finding in new),
        skipped=tuple(gaps_brought(before, skipped, change.written)),
        unused_ignores=tuple(each for each in scan.report.unused_ignores if each.path in change.written),
    )
    return replace(scan, report=report)


def _new(
    scan: Scan,
    change: Change,
    suspects: Sequence[Finding],
    least: Confidence,
    progress: Callable[[int, int], None],
) -> set[Finding]:
    # A finding may have come from a file that is not reported on. If it is still there too, this is a copy.
    elsewhere = analyse(scan.tree, change.written - set(scan.targets), scan.options).findings
    after = [*suspects, *elsewhere]
    paths = {finding.path for finding in after}
    past = take_back(change, paths)
    before = as_it_was(
        scan.report,
        suspects,
        paths | change.old_blobs.keys(),
        lambda wanted: analyse(past.tree, wanted.intersection(past.tree.paths), scan.options, progress),
    )
    before = replace(before, skipped=(*before.skipped, *past.unreadable))
    return set(introduced(before, after, past.diff, least))
