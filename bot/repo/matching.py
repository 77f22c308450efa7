"""Tells which findings of two scans are the same one, though code has been moved or renamed."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple


class Marks(NamedTuple):
    rule: str
    path: str
    function: str
    expression: str
    fingerprint: str
    condition: str


# From the surest to the loosest: as it was, reformatted, moved, renamed, with other variables.
_LIKENESSES: Sequence[Callable[[Marks], Hashable]] = (
    lambda marks: (marks.rule, marks.path, marks.function, marks.expression),
    lambda marks: marks.fingerprint,
    lambda marks: (marks.rule, marks.function, marks.expression),
    lambda marks: (marks.rule, marks.path, marks.expression),
    lambda marks: (marks.rule, marks.path, marks.function, marks.condition),
)


def pair_up(old: Sequence[Marks], new: Sequence[Marks]) -> dict[int, int]:
    """For each index of `new` that has a twin, its index in `old`. Among equals, the first come first."""
    twins: dict[int, int] = {}
    for likeness in _LIKENESSES:
        taken, free = set(twins.values()), dict[Hashable, list[int]]()
        for index in reversed(range(len(old))):
            if index not in taken:
                free.setdefault(likeness(old[index]), []).append(index)
        for index, marks in enumerate(new):
            if index not in twins and (alike := free.get(likeness(marks))):
                twins[index] = alike.pop()
    return twins
