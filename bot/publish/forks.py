"""Finds, creates and syncs a user's fork."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from bot.errors import UserError
from bot.github.api import Repository, get_repository, same_name
from bot.github.client import Client, GitHubError
from bot.publish.branch import remote_of, remote_tip
from bot.repo.git import GitError, is_ancestor

FORK_PATIENCE_SECONDS = 300


def find_fork(client: Client, upstream: Repository, login: str, hints: Iterable[str]) -> Repository | None:
    """The user's fork, if it has upstream's name or one of the hinted ones. Writes nothing."""
    network = {upstream.full_name, *upstream.ancestors}
    for full_name in dict.fromkeys([*hints, f"{login}/{upstream.name}"]):
        candidate = get_repository(client, full_name)
        if candidate and same_name(candidate.owner, login) and network & set(candidate.ancestors):
            return candidate
    return None


def create_fork(client: Client, upstream: Repository, login: str) -> Repository:
    """Returns once git can use it. GitHub answers with the fork that exists, whatever its name."""
    path = f"/repos/{upstream.full_name}/forks"
    try:
        # There is nothing to look for first: asking twice gives the same fork.
        data = client.write("POST", path, {"default_branch_only": True}, look=lambda: None)
    except GitHubError as error:
        # Gitea refuses a second fork, and does not name the first.
        forks = client.pages(path) if error.status == 409 else ()
        if not (data := next((fork for fork in forks if same_name(fork["owner"]["login"], login)), None)):
            raise
    fork = Repository.parse(data)
    remote = remote_of(client, fork)
    waited = 0
    while waited < FORK_PATIENCE_SECONDS:
        with suppress(GitError):
            if remote_tip(remote, fork.default_branch):
                return fork
        if not waited:
            client.notify(f"waiting for GitHub to create {fork.full_name}")
        pause = min(max(waited, 1), 15)
        client.wait(pause)
        waited += pause
    raise UserError(f"the fork {fork.full_name} is not ready after 5 minutes; run this again later")


def sync_fork(client: Client, fork: Repository, branch: str, root: Path, commit: str) -> None:
    """Fast-forwards the fork's `branch`, since a stale fork may refuse commits that touch workflows.

    A branch with commits of the user's own is left as it is: a sync would merge into it.
    """
    remote = remote_of(client, fork)
    tip = remote_tip(remote, branch)
    if tip is None or tip == commit or not is_ancestor(root, tip, commit):
        return
    try:
        client.write(
            "POST",
            f"/repos/{fork.full_name}/merge-upstream",
            {"branch": branch},
            look=lambda: remote_tip(remote, branch) != tip or None,
        )
    except GitHubError as error:
        # The push does not always need it, and says so when it does.
        client.notify(f"{fork.full_name} was not synced: {error}")
