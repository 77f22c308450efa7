"""A job says where to look, never what is there: the worker asks GitHub for that."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from enum import StrEnum
from typing import Any


class Kind(StrEnum):
    SWEEP = "sweep"  # find the App's installations
    SYNC = "sync"  # find an installation's repositories
    SCAN = "scan"  # bring a repository to the wanted state
    REVIEW = "review"  # somebody's pull request
    CHECK = "check"  # a commit that waits for a check run, where the event names no pull request
    COMMAND = "command"  # a comment addressed to the bot
    WATCH = "watch"  # one entry of a watch list


@dataclass(frozen=True)
class Job:
    """Stored as JSON, and read by later releases: give a new field a default. It holds no token."""

    kind: Kind
    installation: int = 0
    repository: int = 0
    number: int = 0  # of the pull request or the issue, or of a watch list's run
    command: str = ""  # with its arguments
    author: str = ""
    comment: int = 0
    thread: int = 0
    rerun: bool = False  # somebody pressed the button on a check run
    delivery: str = ""
    failures: int = 0
    postponed: bool = False
    routine: bool = False  # from a sweep: no event said that anything has changed
    watch_list: str = ""
    address: str = ""  # of the watch list's entry
    commit: str = ""
    gave_up: bool = False  # a review or a command has failed, and this job only says so

    @property
    def key(self) -> str:
        """Jobs with one key do the same work, so only one of them need wait."""
        parts = (
            self.kind,
            self.installation,
            self.repository,
            self.number,
            self.comment,
            int(self.rerun),
            1 + self.failures if self.postponed else 0,  # or news would inherit an old job's long wait
        )
        details = ("routine" * self.routine, self.watch_list, self.address, self.commit, "!" * self.gave_up)
        return ":".join([*map(str, parts), *filter(None, details)])

    @property
    def partition(self) -> str:
        """The jobs of a partition run one at a time."""
        if self.address:
            return f"watched:{self.address}"
        return f"repository:{self.repository}" if self.repository else f"installation:{self.installation}"

    @property
    def priority(self) -> int:
        """Within a partition, the lowest goes first. Strangers can cause reviews and commands."""
        return 2 if self.kind in (Kind.REVIEW, Kind.COMMAND) else 1

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "kind": self.kind.value, "version": 1}

    @staticmethod
    def is_readable(data: Mapping[str, Any]) -> bool:
        """False for a newer release's job, as during a rolling upgrade."""
        return data.get("version") == 1 and data.get("kind") in list(Kind)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Job":
        job = cls(**{field.name: data[field.name] for field in fields(cls) if field.name in data})
        return replace(job, kind=Kind(job.kind))
