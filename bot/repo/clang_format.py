"""Lays out the C++ lines that a fix changed as the repository's clang-format would, if that is installed."""

import shutil
import subprocess
import tempfile
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import Path, PurePosixPath

from rewriters.findings import FileChange
from rewriters.sources import SourceTree, UnreadableSource

_SECONDS = 30


def laid_out(tree: SourceTree, change: FileChange) -> FileChange:
    """Unchanged unless those lines were formatted before, and nothing but white space differs after."""
    program = None if change.path.endswith(".py") else shutil.which("clang-format")
    style = program and _style(tree, change.path)
    if not program or not style:
        return change
    versions = change.before.splitlines(keepends=True), change.after.splitlines(keepends=True)
    hunks = [h for h in SequenceMatcher(None, *versions).get_opcodes() if h[0] == "replace"]
    old = [f"--lines={start + 1}:{end}" for _, start, end, _, _ in hunks]
    new = [f"--lines={start + 1}:{end}" for _, _, _, start, end in hunks]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, ".clang-format").write_bytes(style)
        # The ending says the language. The rest of the name is untrusted, and not needed.
        name = f"--assume-filename={folder}/source{PurePosixPath(change.path).suffix}"
        command = [program, name, "--style=file", "--sort-includes=false"]
        if not hunks or _run([*command, *old], change.before) != change.before:
            return change
        after = _run([*command, *new], change.after)
    return (
        replace(change, after=after) if b"".join(after.split()) == b"".join(change.after.split()) else change
    )


def _style(tree: SourceTree, path: str) -> bytes:
    for folder in PurePosixPath(path).parents:
        for name in (".clang-format", "_clang-format"):
            try:
                style = tree.read((folder / name).as_posix())
            except UnreadableSource:
                continue
            return b"" if b"inheritparentconfig" in style.lower() else style
    return b""


def _run(command: list[str], source: bytes) -> bytes:
    """Empty where clang-format fails, as it does on settings from a later version."""
    try:
        done = subprocess.run(command, input=source, capture_output=True, timeout=_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return b""
    return b"" if done.returncode else done.stdout
