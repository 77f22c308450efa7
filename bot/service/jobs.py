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
    COMMAND = "command"  # a comment addressed to the bot


@dataclass(frozen=True)
class Job:
    """Stored as JSON, and read by later releases: give a new field a default. It holds no token."""

    kind: Kind
    installation: int = 0
    repository: int = 0
    number: int = 0  # of the pull request; 0 for a command on an issue
    command: str = ""
    author: str = ""
    comment: int = 0
    thread: int = 0
    rerun: bool = False  # somebody pressed the button on a check run
    delivery: str = ""
    failures: int = 0
    postponed: bool = False
    routine: bool = False  # from a sweep: no event said that anything has changed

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
        return ":".join(map(str, parts)) + (":routine" if self.routine else "")

    @property
    def partition(self) -> str:
        """The jobs of a partition run one at a time."""
        return f"repository:{self.repository}" if self.repository else f"installation:{self.installation}"

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "kind": self.kind.value, "version": 1}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Job":
        job = cls(**{field.name: data[field.name] for field in fields(cls) if field.name in data})
        return replace(job, kind=Kind(job.kind))


class Outdated(Exception):
    """The repository changed under the job, which must start again."""
