"""The bot's branch: one sealed commit on top of the default branch."""

import hashlib
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from bot.errors import UserError
from bot.github.api import Repository
from bot.github.client import Client, NoAnswer
from bot.github.markers import without_commit
from bot.repo.git import GitError, Remote, git_text, is_ancestor, run_git
from rewriters.findings import FileChange

BRANCH = "int64bot/offset-overflow"
BLOCKS_BRANCH = "int64bot/block-fit"

_SEAL = re.compile(rb"^Int64bot-Seal: v1 ([0-9a-f]{16})\n", re.MULTILINE)
_LOST_ANSWER = re.compile(
    r"returned error: 5|HTTP 5\d\d|hung up|unexpected disconnect|Empty reply|Failed to connect"
    r"|Could not resolve|Connection reset|too slow|did not finish"
)


@dataclass(frozen=True)
class Author:
    name: str
    email: str

    def __str__(self) -> str:
        return f"{self.name} <{self.email}>"


@dataclass(frozen=True)
class Commit:
    id: str
    sealed: bool  # exactly as the bot made it
    paths: frozenset[str]
    content: str  # equal for two commits that make the same change with the same message
    on_default_branch: bool = True  # its parent is
    merged: bool = False  # it is itself on the default branch


def numbered_branches(first: str) -> Iterator[str]:
    """Each pull request that is open, or was refused, has a branch of its own."""
    yield first
    yield from (f"{first}-{number}" for number in count(2))


def is_our_branch(name: str) -> bool:
    return re.fullmatch(rf"{BRANCH}(-[0-9]+)?", name) is not None


def make_commit(
    root: Path, changes: Iterable[FileChange], message: str, author: Author, sign_off: bool
) -> str:
    """A child of HEAD, made from blobs, so that no filter or file system can alter bytes or modes."""
    parent = _line(run_git(root, "rev-parse", "HEAD"))
    with tempfile.TemporaryDirectory(prefix="int64bot-") as folder:
        env = {"GIT_INDEX_FILE": f"{folder}/index", "GIT_LITERAL_PATHSPECS": "1"}
        run_git(root, "read-tree", parent, env=env)
        for change in changes:
            mode = run_git(root, "ls-tree", parent, "--", change.path, env=env)[:6].decode()
            mode = mode if change.before else mode or "100644"  # a new file
            if mode not in ("100644", "100755"):
                raise UserError(f"{change.path} is not a regular file of the repository")
            blob = _line(run_git(root, "hash-object", "-w", "--no-filters", "--stdin", stdin=change.after))
            run_git(root, "update-index", "--add", "--cacheinfo", mode, blob, change.path, env=env)
        tree = _line(run_git(root, "write-tree", env=env))

    text = f"{message.strip()}\n\n".encode(errors="backslashreplace")
    signature = f"Signed-off-by: {author}\n".encode(errors="backslashreplace") if sign_off else b""
    seal = f"Int64bot-Seal: v1 {_seal(tree, [parent], text + signature)}\n".encode()
    identity = {
        f"GIT_{role}_{part}": value
        for role in ("AUTHOR", "COMMITTER")
        for part, value in (("NAME", author.name), ("EMAIL", author.email))
    }
    command = ("commit-tree", "--no-gpg-sign", "-p", parent, tree)
    return _line(run_git(root, *command, stdin=text + seal + signature, env=identity))


def read_commit(root: Path, commit: str) -> Commit:
    """Authors cannot tell the bot from the person whose token it uses. Any edit breaks the seal."""
    header, _, message = run_git(root, "cat-file", "commit", commit).partition(b"\n\n")
    tree, *parents = (name.decode() for name in re.findall(rb"^(?:tree|parent) (\w+)$", header, re.MULTILINE))
    message = message.removesuffix(b"\n") + b"\n"  # a server that signs a commit may trim it
    unsealed = _SEAL.sub(b"", message)
    merged = is_ancestor(root, commit, "HEAD")
    if _SEAL.findall(message) != [_seal(tree, parents, unsealed).encode()]:
        return Commit(commit, sealed=False, paths=frozenset(), content=commit, merged=merged)
    change = os.fsdecode(run_git(root, "diff-tree", "-r", "-z", "--raw", "--no-renames", parents[0], commit))
    return Commit(
        commit,
        sealed=True,
        paths=frozenset(change.split("\0")[1::2]),
        content=change + without_commit(unsealed.decode(errors="replace"), parents[0]),
        on_default_branch=is_ancestor(root, parents[0], "HEAD"),
        merged=merged,
    )


def remote_of(client: Client, repository: Repository) -> Remote:
    return Remote.on(client.host, repository.clone_url, client.token)


def remote_refs(remote: Remote, pattern: str) -> dict[str, str]:
    """Commits by ref. It needs no clone."""
    with tempfile.TemporaryDirectory(prefix="int64bot-") as folder:
        listing = run_git(folder, "ls-remote", "--", remote.url, pattern, remote=remote, timeout=120)
    return {
        ref: commit for commit, ref in (line.split("\t") for line in os.fsdecode(listing).split("\n")[:-1])
    }


def remote_tip(remote: Remote, branch: str) -> str | None:
    return remote_refs(remote, ref := f"refs/heads/{branch}").get(ref)


def fetch_branch(root: Path, remote: Remote, branch: str) -> Commit | None:
    if not (tip := remote_tip(remote, branch)):
        return None
    is_here = git_text(root, "cat-file", "-e", tip) is not None
    return read_commit(root, tip if is_here else fetch_tip(root, remote, f"refs/heads/{branch}"))


def fetch_tip(root: Path, remote: Remote, ref: str) -> str:
    run_git(root, "fetch", "--quiet", "--no-tags", "--", remote.url, ref, remote=remote)
    return _line(run_git(root, "rev-parse", "FETCH_HEAD"))


def push_with_lease(root: Path, remote: Remote, branch: str, commit: str, expected: str | None) -> str:
    """Moves the branch only if it is still at `expected`, or still absent."""
    ref = f"refs/heads/{branch}"
    options = ("--quiet", "--no-follow-tags", "--no-signed", f"--force-with-lease={ref}:{expected or ''}")
    try:
        run_git(root, "push", *options, "--", remote.url, f"{commit}:{ref}", remote=remote)
    except GitError as error:
        said = f"{error}\n{error.output}"
        if "stale info" in said:
            raise UserError(f"somebody pushed to {branch} just now, so it was left alone") from None
        if re.search(r"refusing to allow .* workflow", said):
            raise UserError(
                f"{remote.url} lacks upstream's newer workflow files, which this token may not push: "
                "sync the fork on GitHub, or give the token the `workflow` scope"
            ) from None
        if "Unable to determine if workflow" in said:  # often passes, and needs no workflow in the push
            raise NoAnswer(
                "GitHub timed out checking the push for workflow files: "
                "try again, or give the token the `workflow` scope"
            ) from None
        if "returned error: 403" in said:
            raise UserError(f"the token may not push to {remote.url}: it needs to write contents") from None
        if _LOST_ANSWER.search(said):
            raise NoAnswer(str(error)) from None
        raise
    return commit


def _seal(tree: str, parents: list[str], message: bytes) -> str:
    return hashlib.sha256(" ".join([tree, *parents, ""]).encode() + message).hexdigest()[:16]


def _line(output: bytes) -> str:
    return output.decode().strip()
