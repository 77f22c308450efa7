"""A patched view of a checkout, which itself stays as it is."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def mirrored(root: Path, contents: Mapping[str, bytes]) -> Iterator[Path]:
    """Real folders that hold a link to each file, so that `..` in an include stays inside."""
    with tempfile.TemporaryDirectory(prefix="int64bot-mirror-", ignore_cleanup_errors=True) as temporary:
        copy = Path(temporary, root.name or "root")
        for folder, folders, files in os.walk(root):
            here = copy / os.path.relpath(folder, root)
            here.mkdir(exist_ok=True)
            whole = [name for name in folders if _is_left_whole(Path(folder, name), root, contents)]
            folders[:] = [name for name in folders if name not in whole and Path(folder, name) != copy.parent]
            for name in (*files, *whole):
                (here / name).symlink_to(Path(folder, name))
        for path, content in contents.items():
            (copy / path).unlink(missing_ok=True)
            (copy / path).write_bytes(content)
        yield copy


def _is_left_whole(folder: Path, root: Path, contents: Mapping[str, bytes]) -> bool:
    inside = f"{folder.relative_to(root).as_posix()}/"
    bulky = folder.name.startswith(".") or (folder / "pyvenv.cfg").exists()
    return folder.is_symlink() or (bulky and not any(path.startswith(inside) for path in contents))
