"""Where a folder on disk came from. Read offline, and nothing in it is written."""

import functools
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from bot.github.host import Host, is_network_address
from bot.repo.git import git_text, head_commit, holds_blob
from bot.text.links import WebRepository


@dataclass(frozen=True)
class Origin:
    address: str  # may hold credentials: never show it
    clones: tuple[Path, ...]  # the checkout, then each clone on disk that it was made from


@dataclass(frozen=True)
class Published:
    """Where a reader can see the checkout. No line is linked in a file that `differs` from `commit`."""

    repository: WebRepository | None = None
    commit: str | None = None
    differs: Callable[[str], bool] = lambda path: False


def find_origin(root: Path) -> Origin | None:
    """The checkout's remote on the network: `upstream`, else `origin`, else any."""
    return next(_origins((root,)), None) if os.path.lexists(root / ".git") else None


def web_repository(host: Host, full_name: str) -> WebRepository:
    return WebRepository(host.web_url, *full_name.split("/"))


def web_repository_at(host: Host, address: str) -> WebRepository | None:
    """The layout of an unknown host's pages cannot be guessed."""
    return next((web_repository(h, name) for h in (host, Host()) if (name := h.repository_at(address))), None)


def published_as(root: Path, host: Host) -> Published:
    """The newest commit of the checkout that others can see too."""
    origin = find_origin(root)
    if not origin or not (commit := _newest_pushed(origin, head_commit(root))):
        return Published()
    repository = web_repository_at(host, origin.address)
    return Published(repository, commit, functools.cache(lambda path: differs(root, commit, path)))


def differs(root: Path, commit: str, path: str) -> bool:
    """Whether the file is not as in `commit`, line endings aside. `git status` would run filters."""
    blob = git_text(root, "rev-parse", "--verify", "--quiet", f"{commit}:{path}")
    return not (blob and (root / path).is_file() and holds_blob(root / path, blob))


def has_every_object(root: Path) -> bool:
    """Only such a clone can lend its objects to another."""
    partial = git_text(root, "config", "--get-regexp", r"\.promisor$|^extensions\.partialclone$")
    return not partial and git_text(root, "rev-parse", "--is-shallow-repository") == "false"


def _origins(clones: tuple[Path, ...]) -> Iterator[Origin]:
    here = clones[-1]
    names = (git_text(here, "remote") or "").splitlines()
    for name in sorted(names, key=lambda name: (name != "upstream", name != "origin")):
        written = git_text(here, "config", "--get", f"remote.{name}.url") or ""
        # `get-url` expands the user's shorthands, but would also swap a real address for a mirror's.
        address = written if "://" in written else git_text(here, "remote", "get-url", "--", name) or ""
        if is_network_address(address):
            yield Origin(address, clones)
            continue
        path = unquote(re.sub("^file://", "", address)) if address.startswith("file://") else address
        source = Path(os.path.realpath(here / path))
        if source not in clones and any(os.path.lexists(source / part) for part in (".git", "HEAD")):
            yield from _origins((*clones, source))


def _newest_pushed(origin: Origin, commit: str | None) -> str | None:
    for clone in origin.clones:
        # Without remote branches, as in a mirror or after a fetch of one commit, there is no telling.
        if commit and git_text(clone, "rev-parse", "--remotes"):
            unpushed = git_text(clone, "rev-list", "--boundary", commit, "--not", "--remotes")
            if unpushed != "":
                commit = next((line[1:] for line in (unpushed or "").split() if line[0] == "-"), None)
    return commit
