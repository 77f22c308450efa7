"""What a person means by `OWNER/REPO or PATH`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bot.errors import UserError
from bot.github.host import Host, is_network_address, parse_full_name
from bot.repo.checkout import group_by_root
from bot.repo.origin import find_origin


@dataclass(frozen=True)
class Target:
    host: Host
    paths: tuple[str, ...]  # relative to the repository's root
    named: str | None = None  # OWNER/REPO
    checkout: Path | None = None

    def full_name(self) -> str:
        if not self.checkout:
            return str(self.named)
        origin = find_origin(self.checkout)
        if not origin:
            raise UserError(f"{self.checkout} has no remote to send to; name OWNER/REPO, or use --dry-run")
        return _on_host(self.host, origin.address, f"the remote of {self.checkout}")


def resolve_target(text: str, paths: Sequence[str]) -> Target:
    """A path that exists wins over a repository of the same name."""
    host = Host.from_environment()
    if os.path.lexists(text):
        ((root, (inside,)),) = group_by_root([text]).items()
        return Target(host, tuple(_in_checkout(root, inside, p) for p in paths) or (inside,), checkout=root)
    named = _on_host(host, text, "that address") if is_network_address(text) else parse_full_name(text)
    if not named:
        raise UserError(f"{text or repr(text)}: no such file or directory, and not OWNER/REPO")
    for path in paths:
        if os.path.isabs(path) or os.path.normpath(path).split(os.sep)[0] == "..":
            raise UserError(f"--path {path} is outside the repository")
    return Target(host, tuple(paths), named=named)


def _on_host(host: Host, address: str, what: str) -> str:
    if full_name := host.repository_at(address):
        return full_name
    raise UserError(f"{what} is no repository on {host.name}; name OWNER/REPO, or set INT64BOT_API_URL")


def _in_checkout(root: Path, inside: str, path: str) -> str:
    """`--path` may start at the named folder, at the checkout's root, or where the shell completes it."""
    found = [p for p in (root / inside / path, root / path, Path(path)) if path and os.path.lexists(p)]
    for real in (Path(os.path.realpath(candidate)) for candidate in found):
        if real.is_relative_to(root):
            return real.relative_to(root).as_posix()
    raise UserError(f"--path {path} is outside {root}" if found else f"{path}: no such file or directory")
