"""Reads commits and old file contents from a clone that may lack any of its objects."""

import os
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from io import BytesIO
from pathlib import Path

from bot.repo.git import GitError, run_git
from rewriters.sources import MAX_FILE_BYTES

MAX_COMMITS = 10_000

_SQUASHED = re.compile(r"\s*\(#([1-9]\d{0,8})\)\s*$", re.ASCII)
_MERGED = re.compile(r"Merge pull request #([1-9]\d{0,8}) ", re.ASCII)
_SOUNDS_LIKE_A_FIX = re.compile(
    r"overflow|int-?(32|64)|\bi64\b|(32|64).bit|illegal.memory|out.of.bound|\b(IMA|OOB)\b", re.IGNORECASE
)
_REVERT = re.compile(r'This reverts commit ([0-9a-f]{40,64})|\ARevert "(.+)"')


@dataclass(frozen=True)
class Modified:
    path: str
    before: str  # blob ids
    after: str


@dataclass(frozen=True)
class Commit:
    id: str
    message: str
    files: list[Modified] = field(default_factory=list)

    @cached_property
    def subject(self) -> str:
        return self.message.strip().partition("\n")[0]

    @cached_property
    def title(self) -> str:
        """The subject without the number that a squash merge adds."""
        return _SQUASHED.sub("", self.subject[:1000])

    @cached_property
    def hints_of_a_fix(self) -> int:
        """Only ranks commits. What makes one a precedent is its diff."""
        return sum(bool(_SOUNDS_LIKE_A_FIX.search(text)) for text in (self.subject, self.message))

    @cached_property
    def reverts(self) -> list[str]:
        """Ids and subjects."""
        return [name for match in _REVERT.findall(self.message) for name in match if name]


class History:
    """The past of `tip`. Every method raises GitError where git fails or the time is used up."""

    def __init__(self, root: Path, tip: str, seconds: float) -> None:
        self._root = root
        self._tip = tip
        self._deadline = time.monotonic() + seconds

    def is_own(self) -> bool:
        """False for a folder that merely lies inside some other project's checkout."""
        return not self._git("rev-parse", "--show-prefix").strip()

    def commits(self) -> list[Commit]:
        """The newest commits that modified a file, newest first."""
        options = (
            "--raw",
            "-z",
            "--no-abbrev",
            "--no-renames",
            "--no-merges",
            "--diff-filter=M",
            "--encoding=UTF-8",
        )
        output = self._git("log", *options, f"-{MAX_COMMITS}", "--format=%H%x00%B", self._tip, "--")
        fields = output.split(b"\0")
        commits: list[Commit] = []
        for head, text in zip(fields[::2], fields[1::2], strict=False):
            if head.lstrip().startswith(b":"):
                _, _, before, after, _ = head.decode().split()
                commits[-1].files.append(Modified(os.fsdecode(text), before, after))
            else:
                commits.append(Commit(head.decode().strip(), text.decode(errors="replace")))
        return commits

    def blobs(self, ids: Iterable[str]) -> dict[str, bytes]:
        """The contents of those that this clone has, and that are small enough to analyse."""
        # Unlike cat-file, rev-list does not ask a partial clone's remote for what is missing.
        list_present = ("rev-list", "--objects", "--missing=allow-any", "--ignore-missing", "--stdin")
        present = self._git(*list_present, stdin="".join(f"{id}\n" for id in ids).encode()).split()
        listing = self._git("cat-file", "--batch-check", stdin=b"".join(id + b"\n" for id in present))
        small = [
            row[0]
            for row in map(bytes.split, listing.splitlines())
            if row[1] == b"blob" and int(row[2]) <= MAX_FILE_BYTES
        ]
        stream = BytesIO(self._git("cat-file", "--batch", stdin=b"".join(id + b"\n" for id in small)))
        contents = {}
        while header := stream.readline().split():
            contents[header[0].decode()] = stream.read(int(header[2]) + 1)[:-1]
        return contents

    def pull_request(self, commit: Commit) -> int | None:
        """The number that GitHub wrote when it squashed the commit, or merged its branch."""
        if squashed := _SQUASHED.search(commit.subject[:1000]):
            return int(squashed[1])
        options = ("--ancestry-path", "--topo-order", "--reverse", "--format=%H%x00%P%x00%s")
        containing = {commit.id}
        for line in self._git("log", *options, f"{commit.id}..{self._tip}", "--").split(b"\n")[:-1]:
            id, parents, subject = line.decode(errors="replace").split("\0")
            if merged := _MERGED.match(subject):
                # A merge into a line that already had the commit did not bring it in.
                return None if parents.split()[0] in containing else int(merged[1])
            containing.add(id)
        return None

    def _git(self, *args: str, stdin: bytes = b"") -> bytes:
        seconds = self._deadline - time.monotonic()
        if seconds <= 0:
            raise GitError("the search of the history ran out of time")
        return run_git(self._root, *args, stdin=stdin, timeout=seconds)
