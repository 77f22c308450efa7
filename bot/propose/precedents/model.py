"""What a precedent is, and what makes one relevant to a set of findings."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from pathlib import PurePosixPath

from rewriters.findings import Finding
from rewriters.front_ends import language_of
from rewriters.precedents import Cast, overlap, words

# Every other kernel has these in its name.
_COMMON_WORDS = frozenset(
    {"kernel", "kernels", "triton", "fused", "fwd", "bwd", "forward", "backward", "utils"}
)


class Kind(StrEnum):
    HISTORY = "history"  # an earlier commit of this repository
    TWIN = "twin"  # a similar kernel in this tree
    CATALOGUE = "catalogue"  # a merged fix in a public project


@dataclass(frozen=True)
class Precedent:
    """Fields that do not apply to the kind, and addresses that are not known, are None."""

    kind: Kind
    summary: str | None = None  # the commit's subject, or the catalogue's sentence
    commit: str | None = None
    pull_request: int | None = None
    repository: str | None = None  # OWNER/NAME, where the catalogue knows the fix
    path: str | None = None
    line: int | None = None
    function: str | None = None
    cast: str | None = None
    twin_of: str | None = None  # the function with a finding that `function` resembles
    url: str | None = None  # of the commit, or of the twin's line
    pull_request_url: str | None = None


def topics(path: str, function: str = "") -> frozenset[str]:
    return (words(PurePosixPath(path).stem) | words(function)) - _COMMON_WORDS


@dataclass(frozen=True)
class Wanted:
    """The findings that precedents are sought for."""

    findings: Sequence[Finding]

    @cached_property
    def languages(self) -> frozenset[str]:
        return frozenset(language.name for f in self.findings if (language := language_of(f.path)))

    @cached_property
    def topics(self) -> frozenset[str]:
        return frozenset[str]().union(*(topics(f.path, f.function) for f in self.findings))

    @cached_property
    def _paths(self) -> frozenset[str]:
        return frozenset(finding.path for finding in self.findings)

    def nearness(self, path: str) -> float:
        """From 0 to 1: a shared word in the file's name counts twice as much as a shared folder."""
        named = topics(path)
        folders = set(path.split("/")[:-1])
        by_folder = max(overlap(folders, set(other.split("/")[:-1])) for other in self._paths)
        return (2 * len(named & self.topics) / max(len(named), 1) + by_folder) / 3

    def fit(self, cast: Cast) -> float:
        """From 0 to 1: whether the cast widens the same shape of product, and stands in the same place."""
        return max(
            (2 + (cast.at_definition == _casts_at_definition(finding))) / 3
            if cast.shape == finding.shape
            else 0
            for finding in self.findings
        )


def _casts_at_definition(finding: Finding) -> bool:
    return any(edit.span.line < finding.span.line for edit in finding.edits)
