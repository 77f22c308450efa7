"""Has GitHub make the bot's commit again. It signs what an App commits through the API."""

import base64
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from bot.github.api import Repository
from bot.github.client import Client, GitHubError, RateLimited
from bot.publish.branch import Commit, fetch_tip, read_commit, remote_of
from bot.repo.git import GitError, run_git
from rewriters.findings import FileChange


def signed(
    client: Client, repository: Repository, root: Path, commit: Commit, changes: Iterable[FileChange]
) -> Commit:
    """The same tree, parent and message, now in the clone. Failing that, `commit` itself."""

    def create(kind: str, fields: Mapping[str, object]) -> Any:
        # An object that no branch leads to is seen by nobody, so a repeat does no harm.
        path = f"/repos/{repository.full_name}/git/{kind}"
        return client.write("POST", path, fields, look=lambda: None)["sha"]

    def entry(change: FileChange) -> dict[str, str]:
        listed = run_git(root, "ls-tree", commit.id, "--", change.path, env={"GIT_LITERAL_PATHSPECS": "1"})
        place = {"path": change.path, "mode": listed[:6].decode(), "type": "blob"}
        try:
            return {**place, "content": change.after.decode()}
        except UnicodeDecodeError:
            encoded = base64.b64encode(change.after).decode()
            return {**place, "sha": create("blobs", {"content": encoded, "encoding": "base64"})}

    parent, base_tree = run_git(root, "rev-parse", f"{commit.id}^", f"{commit.id}^^{{tree}}").decode().split()
    message = run_git(root, "cat-file", "commit", commit.id).partition(b"\n\n")[2].decode()
    try:
        tree = create("trees", {"base_tree": base_tree, "tree": [entry(change) for change in changes]})
        made = create("commits", {"message": message, "tree": tree, "parents": [parent]})
        twin = read_commit(root, fetch_tip(root, remote_of(client, repository), made))
    except (GitError, GitHubError) as error:
        if isinstance(error, RateLimited):
            raise
        client.notify(f"the commit goes unsigned: {error}")
        return commit
    # GitHub makes the token's user the author, and a sign-off by anybody else fails a DCO check.
    author = run_git(root, "log", "-1", "--format=%an <%ae>", made).decode()
    if "\nSigned-off-by: " in message and f"\nSigned-off-by: {author}" not in message:
        client.notify(f"the commit goes unsigned: GitHub would name {author.strip()} as its author")
        return commit
    return twin if twin.content == commit.content else commit
