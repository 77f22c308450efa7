"""What a child process is given for one watched repository."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bot.github.host import Host
from bot.jobs.environment import Limits
from bot.jobs.isolation import Ask
from bot.repo.git import Remote
from bot.watch.entries import Entry
from bot.watch.records import State


@dataclass(frozen=True)
class Assignment:
    entry: Entry
    last: State | None = field(repr=False)
    host: Host
    token: str | None = field(repr=False)
    clones: Path
    limits: Limits

    @property
    def remote(self) -> Remote:
        return Remote.on(self.host, self.entry.url, self.token)


def carry_out(assignment: Assignment, ask: Ask) -> dict[str, Any]:
    # Here, since the parent has no use for the pipeline, and a run that finds nothing changed none at all.
    from bot.watch.inspection import inspect

    return inspect(assignment, ask)
