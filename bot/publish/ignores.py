"""Findings that a maintainer told the bot to ignore, kept as refs so that GitHub alone remembers them."""

from collections.abc import Iterable
from pathlib import Path

from bot.repo.git import Remote, run_git

PREFIX = "refs/int64bot/v1/ignored/"


def ignored(root: Path, remote: Remote) -> set[str]:
    listing = run_git(root, "ls-remote", "--", remote.url, f"{PREFIX}*", remote=remote, timeout=120)
    return {line.partition(PREFIX)[2] for line in listing.decode(errors="replace").splitlines()}


def ignore(root: Path, remote: Remote, commit: str, fingerprints: Iterable[str]) -> None:
    """Only a ref's name matters. It points at `commit`, which the repository already has."""
    if refs := [f"{commit}:{PREFIX}{name}" for name in sorted(set(fingerprints) - ignored(root, remote))]:
        options = ("--quiet", "--no-follow-tags", "--no-signed")
        run_git(root, "push", *options, "--", remote.url, *refs, remote=remote)
