"""Turns changes that are held in memory into a diff, or into files."""

import contextlib
import difflib
import io
import itertools
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from bot.errors import UserError
from rewriters.findings import FileChange
from rewriters.sources import SourceTree, UnreadableSource


def unified_diff(changes: Iterable[FileChange]) -> bytes:
    """A patch for `git apply` or `patch -p1`, exact to the byte."""
    patch = []
    for change in changes:
        before, after = (io.BytesIO(side).readlines() for side in (change.before, change.after))
        old_name, new_name = (_header_name(side + os.fsencode(change.path)) for side in (b"a/", b"b/"))
        old_name = old_name if change.before else b"/dev/null"
        lines = list(difflib.diff_bytes(difflib.unified_diff, before, after, old_name, new_name))
        for line in (*lines[:2], *_tightened(lines[2:])):
            patch.append(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n")
    return b"".join(patch)


def _tightened(hunks: list[bytes]) -> Iterator[bytes]:
    """difflib takes a line that is common in the file, such as `}`, for changed when its neighbours are."""
    for is_change, group in itertools.groupby(hunks, key=lambda line: line[:1] in b"-+"):
        lines = list(group)
        old, new = ([line[1:] for line in lines if line[:1] == sign] for sign in (b"-", b"+"))
        yield from () if is_change else lines
        for tag, a, b, c, d in difflib.SequenceMatcher(None, old, new).get_opcodes():
            yield from ((b" " if tag == "equal" else b"-") + line for line in old[a:b])
            yield from (b"+" + line for line in new[c:d] if tag != "equal")


def _header_name(name: bytes) -> bytes:
    """As git spells it: in C quotes if a byte is unusual, and closed by a tab if there is a space."""
    plain = b"".join(b"%c" % c if 32 <= c < 127 and c not in b'"\\' else b"\\%03o" % c for c in name)
    if plain != name:
        return b'"%s"' % plain
    return name + b"\t" if b" " in name else name


def write_changes(tree: SourceTree, changes: Iterable[FileChange]) -> None:
    """Replaces each file atomically, and none until all are ready and still as they were read."""
    staged: list[tuple[FileChange, Path, Path]] = []
    with contextlib.ExitStack() as cleanup:
        try:
            for change in changes:
                file = tree.locate(change.path)
                staged.append((change, file, _stage(file, change.after, cleanup)))
            for change, file, _ in staged:
                if file.read_bytes() != change.before:
                    raise UserError(f"{change.path} changed during the scan, so nothing was written")
            for change, file, draft in staged:  # noqa: B007 (an error names the change)
                draft.replace(file)
        except UnreadableSource as error:
            raise UserError(f"cannot write {change.path}: {error}") from error
        except OSError as error:
            raise UserError(f"cannot write {change.path}: {error.strerror}") from error


def _stage(file: Path, content: bytes, cleanup: contextlib.ExitStack) -> Path:
    """Writes the new content beside the file, with the file's owner and mode."""
    status = file.stat()
    descriptor, name = tempfile.mkstemp(dir=file.parent, prefix=".int64bot-")
    draft = Path(name)
    cleanup.callback(draft.unlink, missing_ok=True)
    with open(descriptor, "wb") as stream:
        stream.write(content)
        stream.flush()
        os.fsync(descriptor)
    if hasattr(os, "chown"):
        with contextlib.suppress(PermissionError):
            os.chown(draft, status.st_uid, status.st_gid)
    shutil.copymode(file, draft)
    return draft
