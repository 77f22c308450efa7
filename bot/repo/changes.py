"""What a change does to the sources, and which findings it brings: for reviews and `scan --since`.

The diff comes from our own clone, since GitHub's list of files is cut short and may lack patches.
"""

import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bot.repo.git import git_text, run_git
from bot.repo.matching import Marks, pair_up
from rewriters import SUFFIXES
from rewriters.findings import Confidence, Finding, Report, Skipped

_HUNK = re.compile(rb"^@@ -\S+ \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
_REGULAR = ("100644", "100755")


@dataclass(frozen=True)
class Diff:
    """Source files only. Lines are those of the new side."""

    origins: Mapping[str, str]  # for a changed file that was there before, what it was called
    old_paths: frozenset[str]  # changed, renamed or deleted
    hunks: Mapping[str, Sequence[range]]  # as GitHub shows them, with three lines around each change
    added: Mapping[str, Sequence[range]]

    def shows(self, path: str, first: int, last: int) -> bool:
        """Whether a review comment can be anchored there."""
        return any(first in hunk and last in hunk for hunk in self.hunks.get(path, ()))

    def adds(self, finding: Finding) -> bool:
        span = finding.span
        return any(a.start <= span.end_line and span.line < a.stop for a in self.added.get(finding.path, ()))

    def bears_on(self, finding: Finding) -> bool:
        places = [finding.path, *(edit.path for edit in finding.edits)]
        return any(path in self.hunks for path in [*places, finding.launch and finding.launch.path])


def read_diff(root: Path, old: str, new: str) -> Diff:
    listing = os.fsdecode(run_git(root, "diff", "--raw", "--no-abbrev", "--find-renames", "-z", old, new))
    fields = iter(listing.split("\0")[:-1])
    origins, old_paths, hunks, added = {}, set(), {}, {}
    for record in fields:
        old_mode, new_mode, old_blob, new_blob, status = record[1:].split()
        old_path = next(fields)
        path = next(fields) if status[0] in "RC" else old_path
        if existed := old_mode in _REGULAR and old_path.endswith(SUFFIXES):
            old_paths.add(old_path)
        if new_mode not in _REGULAR or not path.endswith(SUFFIXES):
            continue
        if existed:
            origins[path] = old_path
            hunks[path], added[path] = (_hunks(root, old_blob, new_blob, context) for context in (3, 0))
        else:
            lines = run_git(root, "cat-file", "blob", new_blob).removesuffix(b"\n").count(b"\n") + 1
            hunks[path] = added[path] = [range(1, lines + 1)]
    return Diff(origins, frozenset(old_paths), hunks, added)


def renames(root: Path, old: str, new: str) -> list[tuple[str, dict[str, str]]]:
    """Each commit after `old` that renames files, newest first, with the earlier name for each later one."""
    options = ("--first-parent", "-m", "--find-renames", "--diff-filter=R", "--name-status", "--format=%H")
    listing = git_text(root, "log", *options, "-z", "--end-of-options", f"{old}..{new}", "--")
    fields = iter((listing or "").split("\0")[:-1])
    found: list[tuple[str, dict[str, str]]] = []
    for field in fields:
        if field.lstrip().startswith("R"):
            earlier, later = next(fields), next(fields)
            found[-1][1][later] = earlier
        else:
            found.append((field.strip(), {}))
    return found


def _hunks(root: Path, old_blob: str, new_blob: str, context: int) -> list[range]:
    options = ("--text", f"--unified={context}", "--inter-hunk-context=0", "--diff-algorithm=myers")
    found = _HUNK.findall(run_git(root, "diff", *options, old_blob, new_blob))
    return [range(int(start), int(start) + int(count or 1)) for start, count in found if count != b"0"]


def introduced(
    before: Report, after: Sequence[Finding], diff: Diff, least: Confidence = Confidence.HIGH
) -> list[Finding]:
    """The findings of `after`, from `least` up, that were not there before, under any name or in any file.

    One that was too doubtful for `scan` to show, and no longer is, counts as new: unless its operation has
    gained a finding, whose confidence it may merely share.
    """
    unseen = set(_unmatched(before, after, diff, Confidence.LOW))
    shown = _unmatched(before, after, diff, Confidence.MEDIUM)
    grown = {finding.operation for finding in unseen.intersection(shown)} - {""}
    new = [finding for finding in shown if finding in unseen or finding.operation not in grown]
    new += [finding for finding in unseen if finding.confidence is Confidence.LOW]
    return sorted((f for f in new if f.confidence.at_least(least)), key=lambda finding: finding.seriousness)


def as_it_was(
    now: Report, suspects: Sequence[Finding], paths: Collection[str], scan: Callable[[set[str]], Report]
) -> Report:
    """The old side's findings in `paths`. The suspects' callers are scanned too: they set the confidence."""
    new = set(suspects)
    touched = (operation for operation in now.operations if not new.isdisjoint(operation.findings))
    report = scan({*paths, *(operation.entry.path for operation in touched)})
    return replace(report, findings=tuple(finding for finding in report.findings if finding.path in paths))


def gaps_brought(before: Report, after: Sequence[Skipped], touched: Collection[str]) -> list[Skipped]:
    """All in the files that a change touches, and in other files those that were not there before."""
    old = {(gap.path, gap.line) for gap in before.skipped}
    return [gap for gap in after if gap.path in touched or (gap.path, gap.line) not in old]


def _unmatched(before: Report, after: Sequence[Finding], diff: Diff, least: Confidence) -> list[Finding]:
    def origin(finding: Finding) -> str:
        return diff.origins.get(finding.path, finding.path)

    def marks(finding: Finding, path: str) -> Marks:
        condition = finding.threshold.condition
        return Marks(finding.rule, path, finding.function, finding.expression, finding.fingerprint, condition)

    old = [finding for finding in before.findings if finding.confidence.at_least(least)]
    # Of two equal products, the one on an untouched line is the old one.
    new = sorted((f for f in after if f.confidence.at_least(least)), key=diff.adds)
    twins = pair_up([marks(f, f.path) for f in old], [marks(f, origin(f)) for f in new])
    new = [finding for index, finding in enumerate(new) if index not in twins]
    unknown = {skipped.path for skipped in before.skipped}
    return [finding for finding in new if origin(finding) not in unknown or diff.adds(finding)]
