"""How the sources of a work tree differ from a commit's.

`git diff` would run the checkout's filters and refresh its index. So its files are hashed here, git only
reads its objects, and the two sides are compared in a scratch repository.
"""

import io
import os
import tempfile
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bot.errors import UserError
from bot.repo.changes import Diff, read_diff
from bot.repo.discovery import list_sources
from bot.repo.git import GitError, check_out_head, holds_blob, is_blob, run_git
from rewriters import SUFFIXES, SourceTree
from rewriters.findings import Skipped
from rewriters.sources import UnreadableSource


@dataclass(frozen=True)
class Change:
    tree: SourceTree  # the work tree
    written: frozenset[str]  # added or modified
    old_blobs: Mapping[str, str]  # of what is modified or deleted


@dataclass(frozen=True)
class Past:
    tree: SourceTree  # the work tree with the change taken back
    unreadable: tuple[Skipped, ...]
    diff: Diff


def find_change(tree: SourceTree, commit: str | None, *, tracked_only: bool) -> Change:
    blobs, links = (_source_blobs(tree.root, commit, mode) if commit else {} for mode in ("100", "120"))
    index = {entry[2:]: entry[0] for entry in _records(tree.root, "ls-files", "-t", "-z")}
    written = {
        path
        for path in tree.paths
        if (path in index or not tracked_only) and not (path in blobs and _holds(tree, path, blobs[path]))
    } - {path for path, blob in links.items() if _is_link(tree.root / path, blob)}
    # What a sparse checkout leaves out is not deleted.
    deleted = {path for path in blobs if index.get(path) != "S" and not _is_plain_file(tree.root / path)}
    return Change(
        tree, frozenset(written), {path: blobs[path] for path in blobs.keys() & (written | deleted)}
    )


def take_back(change: Change, of_interest: Collection[str]) -> Past:
    """Of the modified files, the diff covers only those `of_interest`."""
    tree, old = change.tree, _read_blobs(change.tree.root, change.old_blobs)
    new = {}
    for path in change.written:
        with suppress(UnreadableSource):
            new[path] = tree.read(path) if path in of_interest or path not in old else old[path]
    with tempfile.TemporaryDirectory(prefix="int64bot-") as folder:
        scratch = SourceTree(folder, ())
        diff = _compare(scratch.root, old, new)
        # A scan never saw the launches in a deleted test, so they must not appear now.
        listed = list_sources(scratch.root, tree.paths).sources
        origins = [diff.origins[path] for path in of_interest if path in diff.origins]
        contents, unreadable = {}, []
        for path in {*listed, *origins}:
            try:
                contents[path] = scratch.read(path)
            except UnreadableSource as error:
                unreadable.append(Skipped(path, str(error)))
    unchanged = SourceTree(tree.root, set(tree.paths) - change.written, others=tree.others)
    return Past(unchanged.with_contents(contents), tuple(unreadable), diff)


def _is_plain_file(file: Path) -> bool:
    return os.path.isfile(file) and not os.path.islink(file)


def _records(root: Path, *args: str) -> list[str]:
    return os.fsdecode(run_git(root, *args)).split("\0")[:-1]


def _source_blobs(root: Path, commit: str, mode: str) -> dict[str, str]:
    entries = (record.split("\t", 1) for record in _records(root, "ls-tree", "-r", "-z", commit))
    return {
        path: entry.split()[2]
        for entry, path in entries
        if entry.startswith(mode) and path.endswith(SUFFIXES)
    }


def _is_link(file: Path, blob: str) -> bool:
    return os.path.islink(file) and is_blob(io.BytesIO(os.fsencode(os.readlink(file))), blob)


def _holds(tree: SourceTree, path: str, blob: str) -> bool:
    with suppress(OSError, UnreadableSource):
        return _is_plain_file(tree.root / path) and holds_blob(tree.locate(path), blob)
    return False


def _read_blobs(root: Path, blobs: Mapping[str, str]) -> dict[str, bytes]:
    lacking = UserError(
        "--since: this clone lacks old versions of the changed files; "
        "in a partial clone, `git diff` against the merge base fetches them"
    )
    names = "".join(f"{blob}\n" for blob in blobs.values()).encode()
    try:
        stream = io.BytesIO(run_git(root, "cat-file", "--batch=%(objectsize)", stdin=names))
    except GitError as error:
        raise lacking if "promisor" in error.output else error from None
    contents = {}
    for path in blobs:
        size = stream.readline().strip()
        if not size.isdigit():
            raise lacking
        contents[path] = stream.read(int(size) + 1)[:-1]
    return contents


def _compare(scratch: Path, old: Mapping[str, bytes], new: Mapping[str, bytes]) -> Diff:
    """Also leaves the old files in `scratch`. Git refuses a name that would lead out of it."""
    run_git(scratch, "init", "--quiet", "--template=", "--initial-branch=old")
    run_git(scratch, "fast-import", "--quiet", stdin=_commit(b"old", old) + _commit(b"new", new))
    check_out_head(scratch)
    return read_diff(scratch, "refs/heads/old", "refs/heads/new")


def _commit(branch: bytes, files: Mapping[str, bytes]) -> bytes:
    parts = [b"commit refs/heads/%b\ncommitter <> 0 +0000\ndata 0\n" % branch]
    for path, content in files.items():
        name, data = b"".join(b"\\%03o" % byte for byte in os.fsencode(path)), content.replace(b"\r\n", b"\n")
        parts.append(b'M 100644 inline "%b"\ndata %d\n%b\n' % (name, len(data), data))
    return b"".join(parts)
