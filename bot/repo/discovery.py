"""Which files belong to a checkout, and which checkout a path belongs to."""

import contextlib
import os
import re
import subprocess
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pathspec import GitIgnoreSpec

from bot.repo.settings import SETTINGS_PATH
from rewriters import SUFFIXES
from rewriters.sources import SourceTree, UnreadableSource

_NEVER_READ = re.compile(r"\..*|__pycache__|node_modules|(site|dist)-packages", re.IGNORECASE)
_TESTS_OR_VENDORED = re.compile(
    r"""
      _?vendor(ed)? | (third|3rd)[-_]?party | 3rd | extern(als?)?
    | (.*[-_]|unit)?tests? | test[-_]?data
    """,
    re.VERBOSE | re.IGNORECASE,
)
_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")


@dataclass(frozen=True)
class _Ignores:
    """The ignore files that apply in a folder, outermost first, each with the folder that it speaks for."""

    tree: SourceTree
    specs: tuple[tuple[str, GitIgnoreSpec], ...] = ()

    def inside(self, prefix: str) -> "_Ignores":
        lines: list[str] = []
        for name in (".git/info/exclude", ".gitignore"):
            if os.path.isfile(os.path.join(self.tree.root, prefix, name)):
                with contextlib.suppress(UnreadableSource):
                    lines += os.fsdecode(self.tree.read(prefix + name)).removeprefix("\ufeff").splitlines()
        if not lines:
            return self
        spec = GitIgnoreSpec([])
        for line in lines:
            with contextlib.suppress(ValueError, re.error):  # git, too, passes over a malformed pattern
                spec += GitIgnoreSpec.from_lines([line])
        return _Ignores(self.tree, (*self.specs, (prefix, spec)))

    def match(self, path: str) -> bool:
        for prefix, spec in reversed(self.specs):
            verdict = spec.check_file(path.removeprefix(prefix)).include
            if verdict is not None:
                return verdict
        return False


@dataclass(frozen=True)
class Listing:
    sources: list[str]
    others: list[str]  # tests and vendored code
    unreadable: dict[str, str]  # folders, with the reason


def list_sources(root: Path, named: Collection[str] = ()) -> Listing:
    """The source files under `root`. No folder on the way to a `named` path is skipped."""
    tree = SourceTree(root, ())
    entered = _with_parents(named)
    in_checkout = _is_checkout(tree.root)
    tracked = _with_parents(_tracked_sources(tree.root) if in_checkout else ())
    listing = Listing([], [], {})
    pending = [("", _Ignores(tree), listing.sources)]
    while pending:
        prefix, ignores, found = pending.pop()
        ignores = ignores.inside(prefix)
        try:
            entries = list(os.scandir(tree.root / prefix))
        except OSError as error:
            if found is listing.sources:
                listing.unreadable[prefix.rstrip("/") or "."] = f"cannot be read: {error.strerror}"
            continue
        for entry in entries:
            path = prefix + entry.name
            if not entry.is_dir(follow_symlinks=False):
                wanted = path.endswith(SUFFIXES) and (path in tracked or not ignores.match(path))
                if wanted and not _is_alias(entry, tree):
                    found.append(path)
            elif path in entered:
                pending.append((path + "/", _Ignores(tree) if ignores.match(path + "/") else ignores, found))
            elif not _is_never_read(entry) and (path in tracked or not ignores.match(path + "/")):
                is_other = _TESTS_OR_VENDORED.fullmatch(entry.name) or (
                    in_checkout and _is_checkout(Path(entry))
                )
                pending.append((path + "/", ignores, listing.others if is_other else found))
    return listing


def _with_parents(paths: Iterable[str]) -> set[str]:
    return {str(step) for path in map(PurePosixPath, paths) for step in (path, *path.parents)}


def _tracked_sources(root: Path) -> list[str]:
    """An ignore file does not apply to what git tracks. (Not by bot.repo.git, which is slow to import.)"""
    # The checkout's configuration could name a program to watch files with, or a remote to fetch from.
    command = ["git", "--git-dir", str(root / ".git"), "-c", "core.fsmonitor=", "ls-files", "-z"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment["GIT_ALLOW_PROTOCOL"] = "none"
    try:
        names = subprocess.run(command, cwd=root, env=environment, capture_output=True, timeout=60).stdout
    except (OSError, subprocess.TimeoutExpired):
        return []
    return [name for name in os.fsdecode(names).split("\0") if name.endswith(SUFFIXES)]


def root_for(path: Path) -> Path:
    """The folder whose settings, helpers and launch sites count for an absolute `path`."""
    nearest = path if path.is_dir() else path.parent
    current = Path.cwd()
    fallback = current if nearest != path and path.is_relative_to(current) else nearest
    for marks_root in (_is_checkout, _has_settings):
        root = next(filter(marks_root, (nearest, *nearest.parents)), None)
        # A release that was unpacked into an ignored folder is no part of the checkout around it.
        if root and not _ignores_folder(root, fallback):
            return root
    return fallback


def _is_checkout(folder: Path) -> bool:
    return os.path.lexists(folder / ".git")


def _has_settings(folder: Path) -> bool:
    return os.path.lexists(folder / SETTINGS_PATH)


def _ignores_folder(root: Path, folder: Path) -> bool:
    ignores, prefix = _Ignores(SourceTree(root, ())), ""
    for name in folder.relative_to(root).parts if folder.is_relative_to(root) else ():
        ignores = ignores.inside(prefix)
        prefix += name + "/"
        if ignores.match(prefix):
            return True
    return False


def _is_never_read(folder: os.DirEntry[str]) -> bool:
    return bool(_NEVER_READ.fullmatch(folder.name)) or any(
        os.path.lexists(os.path.join(folder.path, marker)) for marker in _ENVIRONMENT_MARKERS
    )


def _is_alias(file: os.DirEntry[str], tree: SourceTree) -> bool:
    """A link to a file of the same tree, which would be reported and fixed twice."""
    return file.is_symlink() and Path(os.path.realpath(file.path)).is_relative_to(tree.root)
