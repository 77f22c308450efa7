"""The cache of clones: one folder a repository, used by one job at a time.

An installed repository's folder is named by its id, a watched one's by a hash of its address.
"""

import fcntl
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from bot.errors import UserError
from bot.repo.git import GitError, Remote, check_out_head, run_git
from bot.text.numbers import gib

# Written when a job leaves in good order. Without it git may have been killed, and the clone is not trusted.
_SIZE_FILE = "size"

T = TypeVar("T")


class TooLarge(UserError):
    def __init__(self, limit: int) -> None:
        super().__init__(f"the clone would pass the limit of {gib(limit)} (INT64BOT_CLONE_MIB)")


@dataclass(frozen=True)
class Clone:
    root: Path
    limit: int
    reused: bool = False  # it may hold what earlier jobs fetched

    # What was worked out from its files is counted, evicted and deleted with the clone.
    @property
    def analysis(self) -> Path:
        return self.root / ".git/int64bot/analysis"

    @property
    def precedents(self) -> Path:
        return self.root / ".git/int64bot/precedents.json"

    def fetch(self, remote: Remote, ref: str, name: str) -> str:
        """The commit that `ref` leads to, with its history. It is kept under `name`, to shorten the next."""
        local = f"refs/fetched/{name}"
        try:
            options = ("--quiet", "--no-tags", "--update-shallow")
            run_git(self.root, "fetch", *options, "--", remote.url, f"+{ref}:{local}", remote=remote)
        except GitError:
            self._require_room(0)  # git dies where a file reaches the job's limit
            raise
        return run_git(self.root, "rev-parse", local).decode().strip()

    def check_out(self, commit: str) -> None:
        # A small pack can stand for a huge tree.
        entries = run_git(self.root, "ls-tree", "-r", "-l", "-z", commit).split(b"\0")[:-1]
        sizes = (entry.split(maxsplit=4)[3] for entry in entries)
        self._require_room(sum(max(int(size), 512) for size in sizes if size.isdigit()))
        run_git(self.root, "update-ref", "--no-deref", "HEAD", commit)
        check_out_head(self.root)

    def _require_room(self, more: int) -> None:
        if _size(self.root / ".git") + more >= self.limit:
            raise TooLarge(self.limit)


@contextmanager
def cached_clone(cache: Path, repository: int | str, limit: int) -> Iterator[Clone]:
    folder = cache / str(repository)
    root, size_file = folder / "checkout", folder / _SIZE_FILE
    with _locked(folder, wait=True):
        if not size_file.exists():
            shutil.rmtree(root, ignore_errors=True)
        size_file.unlink(missing_ok=True)
        if not (reused := root.exists()):
            run_git(folder, "init", "--quiet", "--template=", root.name)
        sound = True
        try:
            yield Clone(root, limit, reused)
            run_git(root, "-c", "gc.auto=2000", "-c", "gc.autoDetach=false", "gc", "--auto", "--quiet")
        except BaseException as error:
            sound = isinstance(error, Exception) and not isinstance(error, GitError | TooLarge | OSError)
            raise
        finally:
            if sound:
                size_file.write_text(str(_size(root)))
            else:
                shutil.rmtree(root, ignore_errors=True)


def with_clone(cache: Path, repository: int | str, limit: int, work: Callable[[Clone], T]) -> T:
    """Where a cached clone passes the limit, `work` starts again on a fresh one."""
    reused = False
    try:
        with cached_clone(cache, repository, limit) as clone:
            reused = clone.reused
            return work(clone)
    except TooLarge:
        if not reused:
            raise
    # The clone is deleted by now. Other people's pull requests may have been what filled it.
    with cached_clone(cache, repository, limit) as clone:
        return work(clone)


def delete_clone(cache: Path, repository: int) -> None:
    with _locked(cache / str(repository), wait=True):
        shutil.rmtree(cache / str(repository))


def delete_all_but(cache: Path, repositories: Iterable[int | str], among: str = "*") -> None:
    kept = set(map(str, repositories))
    for folder in cache.glob(among):
        if folder.name not in kept:
            _delete_unless_in_use(folder)


def evict(cache: Path, budget: int) -> int:
    """Deletes the clones that were used longest ago until the rest fit. Returns the size of the rest."""
    clones = []
    for folder in cache.glob("*"):
        try:
            file = folder / _SIZE_FILE
            clones.append((file.stat().st_mtime, int(file.read_text()), folder))
        except (OSError, ValueError):
            _delete_if_abandoned(folder)
    total = sum(size for _, size, _ in clones)
    for _, size, folder in sorted(clones):
        if total > budget and _delete_unless_in_use(folder):
            total -= size
    return total


def _delete_if_abandoned(folder: Path) -> None:
    with suppress(OSError), _locked(folder, wait=False):
        if not (folder / _SIZE_FILE).exists():  # else its job has just ended
            shutil.rmtree(folder)


def _delete_unless_in_use(folder: Path) -> bool:
    with suppress(OSError), _locked(folder, wait=False):
        shutil.rmtree(folder)
        return True
    return False


@contextmanager
def _locked(folder: Path, *, wait: bool) -> Iterator[None]:
    """The lock also keeps a job out until the last process of a killed one is gone."""
    while True:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            descriptor = os.open(folder, os.O_RDONLY)
        except FileNotFoundError:
            continue
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            if _still_names(folder, descriptor):  # else it was evicted while we waited
                yield
                return
        finally:
            os.close(descriptor)


def _still_names(folder: Path, descriptor: int) -> bool:
    try:
        return os.path.samestat(folder.stat(), os.fstat(descriptor))
    except FileNotFoundError:
        return False


def _size(folder: Path) -> int:
    return sum(os.lstat(f"{parent}/{name}").st_size for parent, _, names in os.walk(folder) for name in names)
