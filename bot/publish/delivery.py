"""Where the bot's branches and pull requests are: in upstream, or in a user's fork of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bot.errors import UserError
from bot.github import api
from bot.github.api import PullRequest, Repository, User, same_name
from bot.github.client import Client
from bot.github.markers import Text
from bot.publish.branch import (
    BRANCH,
    Commit,
    fetch_branch,
    numbered_branches,
    push_with_lease,
    remote_of,
    remote_tip,
)
from bot.publish.decision import Observed
from bot.publish.forks import create_fork, find_fork, sync_fork
from bot.repo.git import Remote


@dataclass
class Delivery:
    """`root` is always a full clone of upstream's default branch."""

    client: Client
    upstream: Repository
    user: User | None = None
    forked: bool = False
    first_branch: str = BRANCH
    fork: Repository | None = None  # once it is found or made

    @classmethod
    def for_token(cls, client: Client, full_name: str, *, fork: bool, branch: str = BRANCH) -> "Delivery":
        """Finds out whose token it is, and refuses at once what that token could not finish."""
        user = api.get_user(client)
        upstream = api.get_repository(client, full_name)
        if not upstream:
            raise UserError(
                f"{full_name}: no such repository on {client.host.name}, or the token cannot see it"
            )
        if fork and not user:
            raise UserError("--fork needs a user's token, not that of an App or a workflow")
        # `permissions` speaks of people. For an App it says nothing, and the push will tell.
        upstream = upstream if user else replace(upstream, can_push=True)
        forked = bool(fork and user and not same_name(user.login, upstream.owner))
        if fork and not forked and upstream.ancestors:
            raise UserError(
                f"{upstream.full_name} is your own fork: name {upstream.ancestors[0]}, or leave out --fork"
            )
        if why := _obstacle(upstream, forked):
            raise UserError(why)
        return cls(client, upstream, user, forked, branch)

    @property
    def head_owner(self) -> str:
        return self.user.login if self.user and self.forked else self.upstream.owner

    @property
    def remote(self) -> Remote:
        return remote_of(self.client, self.upstream)

    def pull_requests(self) -> list[PullRequest]:
        """From all the bot's branches in upstream, and the user's fork. For each, the newest is first."""
        pulls: list[PullRequest] = []
        owners = [self.upstream.owner]
        if self.user and not same_name(self.user.login, self.upstream.owner):
            owners.append(self.user.login)
        for owner in owners:
            for branch in numbered_branches(self.first_branch):
                pulls += (found := api.pull_requests_from(self.client, self.upstream, owner, branch))
                if not found and branch != self.first_branch:
                    break
        return pulls

    def pulls_from(self, branch: str, known: Sequence[PullRequest]) -> list[PullRequest]:
        return [p for p in known if p.head_branch == branch and same_name(p.head_owner, self.head_owner)]

    def observe(self, root: Path, branch: str, known: Sequence[PullRequest]) -> Observed:
        pulls = self.pulls_from(branch, known)
        if self.forked and not self.fork:
            hints = [
                pull.head_repository
                for pull in known
                if pull.head_repository and same_name(pull.head_owner, self.head_owner)
            ]
            self.fork = find_fork(self.client, self.upstream, self.head_owner, hints)
        head = self.fork if self.forked else self.upstream
        commit = fetch_branch(root, remote_of(self.client, head), branch) if head else None
        return Observed(commit, tuple(pulls), tuple(pull for pull in known if pull not in pulls))

    def make_head(self) -> None:
        if self.forked:
            self.fork = self.fork or create_fork(self.client, self.upstream, self.head_owner)
            if self.fork.archived:
                raise UserError(_obstacle(self.fork, forked=True))

    def push(self, root: Path, branch: str, commit: Commit, over: Commit | None, base: str) -> None:
        if self.fork:
            sync_fork(self.client, self.fork, self.upstream.default_branch, root, base)
        remote = remote_of(self.client, self.fork or self.upstream)
        self.client.persist(
            lambda: push_with_lease(root, remote, branch, commit.id, over.id if over else None),
            look=lambda: commit.id if remote_tip(remote, branch) == commit.id else None,
        )

    def open(self, branch: str, text: Text) -> str:
        head = self.fork or self.upstream
        return api.open_pull_request(self.client, self.upstream, head, branch, text.title, text.section)


def _obstacle(repository: Repository, forked: bool) -> str | None:
    if repository.archived:
        return f"{repository.full_name} is archived or disabled, so it takes no pull requests"
    if not repository.takes_pull_requests:
        return f"{repository.full_name} has turned pull requests off"
    if repository.collaborators_only and not repository.can_push:
        return f"{repository.full_name} takes pull requests from its collaborators only"
    if not forked and not repository.can_push:
        return f"you may not push to {repository.full_name}; add --fork to send from a fork"
    return None
