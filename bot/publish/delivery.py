"""Brings a repository's pull request to the wanted state: observe, decide, act."""

from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from bot.errors import UserError
from bot.github import api
from bot.github.api import PullRequest, Repository, User, same_name
from bot.github.client import Client
from bot.github.markers import Text
from bot.propose.proposal import Proposal
from bot.publish.branch import (
    BLOCKS_BRANCH,
    BRANCH,
    Author,
    fetch_branch,
    make_commit,
    numbered_branch,
    push_with_lease,
    read_commit,
    remote_tip,
)
from bot.publish.decision import Action, Decision, Observed, Obstacle, Wanted, decide, obstacle
from bot.publish.forks import create_fork, find_fork, sync_fork
from bot.repo.git import Remote


@dataclass(frozen=True)
class Outcome:
    decision: Decision
    url: str | None


def our_pull_requests(client: Client, upstream: Repository) -> list[PullRequest]:
    """From all the bot's branches in upstream, in any state. For each branch, the newest is first."""
    pulls: list[PullRequest] = []
    for number in count(1):
        found = api.pull_requests_from(client, upstream, upstream.owner, numbered_branch(number))
        if not found and number > 1:
            break
        pulls += found
    return pulls


class Delivery:
    """Only `send`, `push_only` and `act` write. `root` is a full clone of upstream's default branch."""

    def __init__(
        self,
        client: Client,
        upstream: Repository,
        branch: str = BRANCH,
        user: User | None = None,
        head_owner: str | None = None,
    ) -> None:
        self.client, self.upstream, self.branch, self.user = client, upstream, branch, user
        self.head_owner = head_owner or upstream.owner
        self.forked = not same_name(self.head_owner, upstream.owner)
        self.head: Repository | None = None if self.forked else upstream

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
        delivery = cls(client, upstream, branch, user, user.login if fork and user else None)
        if fork and not delivery.forked and upstream.ancestors:
            raise UserError(
                f"{upstream.full_name} is your own fork: name {upstream.ancestors[0]}, or leave out --fork"
            )
        if found := obstacle(upstream, delivery.forked):
            raise UserError(found.value.format(repository=upstream.full_name))
        return delivery

    def remote(self, repository: Repository) -> Remote:
        return Remote.on(self.client.host, repository.clone_url, self.client.token)

    def observe(self, root: Path) -> Observed:
        if self.branch == BLOCKS_BRANCH:
            known = api.pull_requests_from(self.client, self.upstream, self.upstream.owner, self.branch)
        else:
            known = our_pull_requests(self.client, self.upstream)
        if self.user and not same_name(self.user.login, self.upstream.owner):
            known += api.pull_requests_from(self.client, self.upstream, self.user.login, self.branch)
        pulls = [
            p for p in known if p.head_branch == self.branch and same_name(p.head_owner, self.head_owner)
        ]
        others = [pull for pull in known if pull not in pulls]
        hints = [pull.head_repository for pull in pulls if pull.head_repository]
        self.head = self.head or find_fork(self.client, self.upstream, self.head_owner, hints)
        branch = fetch_branch(root, self.remote(self.head), self.branch) if self.head else None
        return Observed(branch, tuple(pulls), tuple(others))

    def prepare(self, root: Path, base: str, proposal: Proposal, author: Author) -> Wanted:
        """Commits the proposal in the clone, whose HEAD is `base`."""
        description, scan = proposal.description, proposal.scan
        sign_off = scan.settings.pull_request.sign_off
        commit = make_commit(root, proposal.patch.changes, description.commit_message, author, sign_off)
        return Wanted(
            commit=read_commit(root, commit),
            text=Text(description.title, description.body, base),
            base_branch=self.upstream.default_branch,
            fingerprints=frozenset(finding.fingerprint for finding in proposal.patch.fixed),
            unread=frozenset(skipped.path for skipped in scan.report.skipped if not skipped.line),
            partly_read=frozenset(skipped.path for skipped in scan.report.skipped if skipped.line),
        )

    def send(self, root: Path, wanted: Wanted) -> Outcome:
        """Decides afresh, since minutes may have passed. After a crash at any step, a rerun finishes."""
        observed = self._observe_with_head(root)
        return self.act(root, observed, decide(observed, wanted), wanted)

    def push_only(self, root: Path, wanted: Wanted) -> Decision:
        """Makes the branch ready, where `send` would go on to open a pull request."""
        observed = self._observe_with_head(root)
        decision = decide(observed, wanted)
        if decision.action is Action.OPEN and decision.push:
            self._push(root, observed, wanted)
        return decision

    def act(self, root: Path, observed: Observed, decision: Decision, wanted: Wanted) -> Outcome:
        head = self.head or self.upstream
        url = decision.pull.url if decision.pull else None
        if decision.push:
            self._push(root, observed, wanted)
        if decision.action is Action.OPEN:
            text = wanted.text
            url = api.open_pull_request(
                self.client, self.upstream, head, self.branch, text.title, text.section
            )
        elif decision.pull and decision.edits:
            api.edit_pull_request(self.client, self.upstream, decision.pull.number, decision.edits)
        return Outcome(decision, url)

    def _observe_with_head(self, root: Path) -> Observed:
        head = self.head = self.head or create_fork(self.client, self.upstream, self.head_owner, root)
        if head.archived:
            raise UserError(Obstacle.ARCHIVED.value.format(repository=head.full_name))
        return self.observe(root)

    def _push(self, root: Path, observed: Observed, wanted: Wanted) -> None:
        head = self.head or self.upstream
        if self.forked:
            sync_fork(self.client, head, self.upstream.default_branch, root, wanted.text.commit)
        remote, commit = self.remote(head), wanted.commit.id
        expected = observed.branch.id if observed.branch else None
        self.client.persist(
            lambda: push_with_lease(root, remote, self.branch, commit, expected),
            look=lambda: commit if remote_tip(root, remote, self.branch) == commit else None,
        )
