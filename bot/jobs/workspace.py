"""What a job has at hand in one repository."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from bot.github.api import Repository
from bot.github.checks import Check, publish_check
from bot.github.client import Client
from bot.github.conversation import Conversation
from bot.jobs.clones import Clone
from bot.repo.checkout import Scan, scan_checkout
from bot.repo.git import Remote
from bot.repo.origin import web_repository
from bot.repo.settings import Settings
from bot.text.links import WebRepository

_MOST_PROCESSES = 4  # each holds its own syntax trees, and all count towards the job's memory


def scan_clone(clone: Clone, settings: Settings, paths: Sequence[str] = ()) -> Scan:
    jobs = min(os.cpu_count() or 1, _MOST_PROCESSES)
    return scan_checkout(clone.root, paths, settings=settings, jobs=jobs, cache=clone.analysis)


@dataclass
class Journal:
    """What the server is told: the log at once, the rest when the job ends."""

    log: Callable[[str, Mapping[str, object]], None]
    actions: list[str] = field(default_factory=list)
    snapshot: dict[str, Any] | None = None

    def note(self, message: str, **fields: object) -> None:
        self.log(message, fields)

    def did(self, action: str, **fields: object) -> None:
        self.actions.append(action)
        self.note("action", action=action, **fields)


@dataclass(frozen=True)
class Visit:
    client: Client
    repository: Repository
    clone: Clone
    app_id: str
    login: str
    journal: Journal
    occasion: str = ""

    @property
    def remote(self) -> Remote:
        return Remote.on(self.client.host, self.repository.clone_url, self.client.token)

    @property
    def web(self) -> WebRepository:
        return web_repository(self.client.host, self.repository.full_name)

    def fetch_branch(self, branch: str) -> str:
        name = "default" if branch == self.repository.default_branch else "base"
        return self.clone.fetch(self.remote, f"refs/heads/{branch}", name)

    def scan(self, settings: Settings, paths: Sequence[str] = ()) -> Scan:
        self.journal.note("scanning")
        return scan_clone(self.clone, settings, paths)

    def conversation(self, number: int) -> Conversation:
        return Conversation(self.client, self.repository, number, self.login)

    def publish(self, check: Check) -> None:
        publish_check(self.client, self.repository, self.app_id, replace(check, occasion=self.occasion))
