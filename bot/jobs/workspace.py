"""What a job has at hand in one repository."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from urllib.parse import quote

from bot.github.api import Repository, parse_user
from bot.github.checks import Check, publish_check
from bot.github.client import Client
from bot.github.conversation import Conversation
from bot.jobs.child import Child
from bot.jobs.clones import Clone
from bot.publish.branch import Author, remote_of
from bot.publish.delivery import Delivery
from bot.publish.policy import Site
from bot.repo.checkout import Scan, scan_checkout
from bot.repo.git import Remote
from bot.repo.origin import web_repository
from bot.repo.settings import Settings
from bot.text.links import WebRepository

_MOST_PROCESSES = 4  # each holds its own syntax trees, and all count towards the job's memory


def scan_clone(clone: Clone, settings: Settings, paths: Sequence[str] = ()) -> Scan:
    jobs = min(os.cpu_count() or 1, _MOST_PROCESSES)
    return scan_checkout(clone.root, paths, settings=settings, jobs=jobs, cache=clone.analysis)


@dataclass(frozen=True)
class Workspace:
    child: Child
    client: Client
    repository: Repository
    clone: Clone
    login: str = ""  # whose token it is
    app_id: str = ""
    writes_issues: bool = False
    occasion: str = ""

    @property
    def remote(self) -> Remote:
        return remote_of(self.client, self.repository)

    @property
    def web(self) -> WebRepository:
        return web_repository(self.client.host, self.repository.full_name)

    def fetch_branch(self, branch: str) -> str:
        name = "default" if branch == self.repository.default_branch else "base"
        return self.clone.fetch(self.remote, f"refs/heads/{branch}", name)

    def scan(self, settings: Settings, paths: Sequence[str] = ()) -> Scan:
        self.child.note("scanning")
        return scan_clone(self.clone, settings, paths)

    def site(self, delivery: Delivery, scan: Scan, commit: str) -> Site:
        @cache
        def author() -> Author:
            user = delivery.user or parse_user(self.client, self.client.get(f"/users/{quote(self.login)}"))
            return Author(user.name if delivery.user else user.login, user.private_email)

        return Site(delivery, scan, commit, author, self.clone.check_out, self.child.did)

    def conversation(self, number: int) -> Conversation:
        return Conversation(self.client, self.repository, number, self.login)

    def publish(self, check: Check) -> None:
        publish_check(self.client, self.repository, self.app_id, replace(check, occasion=self.occasion))
