"""Turns a checked patch into one click, where that can be done without leaving half a fix."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from bot.repo.changes import Diff
from rewriters.findings import Operation, Patch

MOST_LINES = 40


@dataclass(frozen=True)
class Suggestion:
    """`text` replaces every line from `first` to `last`."""

    path: str
    first: int
    last: int
    text: str


def group_by_fix(operations: Iterable[Operation]) -> list[list[Operation]]:
    """Operations whose edits share a line go together, since a click on one would outdate the other."""
    groups: list[tuple[list[Operation], set[tuple[str, int]]]] = []
    for operation in operations:
        lines = _lines(operation)
        meeting = [group for group in groups if group[1] & lines]
        if not meeting:
            groups.append(([operation], lines))
            continue
        (members, covered), *merged = meeting
        members += [*(other for others, _ in merged for other in others), operation]
        covered.update(lines, *(more for _, more in merged))
        groups = [group for group in groups if not any(group is each for each in merged)]
    return [members for members, _ in groups]


def suggestion_for(patch: Patch, diff: Diff) -> Suggestion | None:
    """The whole patch as one block inside one hunk, or nothing: people may click only one of two."""
    if len(patch.changes) != 1 or patch.declined:
        return None
    (change,) = patch.changes
    before, after = (side.removesuffix(b"\n").split(b"\n") for side in (change.before, change.after))
    # At least one line must be left to anchor to, even where the patch only inserts.
    room = min(len(before), len(after)) - 1
    same_start = _shared(before, after, room)
    same_end = _shared(before[::-1], after[::-1], room - same_start)
    first, last = same_start + 1, len(before) - same_end
    if last - first >= MOST_LINES or not diff.shows(change.path, first, last):
        return None
    try:
        text = "\n".join(
            line.removesuffix(b"\r").decode() for line in after[same_start : len(after) - same_end]
        )
    except UnicodeDecodeError:
        return None
    # Markdown would not carry these through unchanged.
    return (
        None if re.search(r"[\x00-\x08\x0b-\x1f\ufeff]", text) else Suggestion(change.path, first, last, text)
    )


def _shared(one: list[bytes], other: list[bytes], most: int) -> int:
    return next((count for count in range(most) if one[count] != other[count]), most)


def _lines(operation: Operation) -> set[tuple[str, int]]:
    """From a file's first edit to its last, as a suggestion would cover them."""
    covered: set[tuple[str, int]] = set()
    edits = [] if operation.reason else [edit for finding in operation.findings for edit in finding.edits]
    for path in {edit.path for edit in edits}:
        spans = [edit.span for edit in edits if edit.path == path]
        first, last = min(span.line for span in spans), max(span.end_line for span in spans)
        covered.update((path, line) for line in range(first, last + 1))
    return covered
