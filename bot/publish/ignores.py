"""Findings that a maintainer told the bot to ignore, kept as refs so that GitHub alone remembers them."""

from collections.abc import Iterable
from pathlib import Path

from bot.publish.branch import remote_refs
from bot.repo.git import Remote, run_git

PREFIX = "refs/int64bot/v1/ignored/"


def ignored(remote: Remote) -> set[str]:
    return {ref.partition(PREFIX)[2] for ref in remote_refs(remote, f"{PREFIX}*")}


def ignore(root: Path, remote: Remote, commit: str, fingerprints: Iterable[str]) -> None:
    """Only a ref's name matters. It points at `commit`, which the repository already has."""
    _push(root, remote, commit, set(fingerprints) - ignored(remote))


def unignore(root: Path, remote: Remote, fingerprints: Iterable[str]) -> None:
    _push(root, remote, "", set(fingerprints))


def _push(root: Path, remote: Remote, commit: str, fingerprints: set[str]) -> None:
    if refs := [f"{commit}:{PREFIX}{name}" for name in sorted(fingerprints)]:
        options = ("--quiet", "--no-follow-tags", "--no-signed")
        run_git(root, "push", *options, "--", remote.url, *refs, remote=remote)
