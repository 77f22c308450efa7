"""Safe, read-only access to the files of an untrusted checkout."""

import os
import stat
from collections.abc import Iterable, Mapping
from pathlib import Path

MAX_FILE_BYTES = 2 * 2**20


class UnreadableSource(Exception):
    """The message says why, as it should stand under `skipped`."""


class SourceTree:
    """The files under `root` that the analysis may read, as relative POSIX paths.

    `others` are tests and vendored code. They say nothing of sizes and are never changed, but a fix must
    not break them.
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        paths: Iterable[str],
        overlay: Mapping[str, bytes] | None = None,
        others: Iterable[str] = (),
    ) -> None:
        self.root = Path(root).resolve()
        self.paths = tuple(sorted(set(paths)))
        self.others = tuple(sorted(set(others) - set(self.paths)))
        self._overlay = dict(overlay or {})

    def with_contents(self, contents: Mapping[str, bytes]) -> "SourceTree":
        """The same tree as it would be with these files rewritten."""
        return SourceTree(self.root, [*self.paths, *contents], {**self._overlay, **contents}, self.others)

    def locate(self, path: str) -> Path:
        """Where the file really is. Refuses a link, or a `..`, that leads out of the tree."""
        real = Path(os.path.realpath(self.root / path))
        if not real.is_relative_to(self.root):
            raise UnreadableSource("links to a place outside the checkout")
        return real

    def snapshot(self) -> "SourceTree":
        """The same tree, in which each file stays as it was when first read."""
        return _Snapshot(self.root, self.paths, self._overlay, self.others)

    def read(self, path: str) -> bytes:
        if path in self._overlay:
            return self._overlay[path]
        try:
            real, status = self._find(path)
            if not stat.S_ISREG(status.st_mode):
                raise UnreadableSource("not a regular file")
            if status.st_size > MAX_FILE_BYTES:
                raise UnreadableSource(f"larger than {MAX_FILE_BYTES // 2**20} MiB")
            with open(real, "rb", buffering=0) as file:
                content = file.readall()
        except OSError as error:
            raise UnreadableSource(f"cannot be read: {error.strerror}") from error
        if content.startswith((b"\xff\xfe", b"\xfe\xff")):
            raise UnreadableSource("encoded as UTF-16, which compilers do not read")
        if b"\0" in content:
            raise UnreadableSource("a binary file")
        return content

    def _find(self, path: str) -> tuple[str, os.stat_result]:
        real = self.locate(path)
        return str(real), real.stat()


class _Snapshot(SourceTree):
    def __init__(
        self, root: Path, paths: Iterable[str], overlay: Mapping[str, bytes], others: Iterable[str]
    ) -> None:
        super().__init__(root, paths, overlay, others)
        self._folders: dict[str, str] = {}

    def read(self, path: str) -> bytes:
        if path not in self._overlay:
            self._overlay[path] = super().read(path)
        return self._overlay[path]

    def _find(self, path: str) -> tuple[str, os.stat_result]:
        """Following links costs more than reading, so it is done once a folder."""
        folder, slash, name = path.rpartition("/")
        if folder + slash not in self._folders:
            self._folders[folder + slash] = str(self.locate(folder + slash))
        real = f"{self._folders[folder + slash]}/{name}"
        status = os.lstat(real)
        return (real, status) if stat.S_ISREG(status.st_mode) else super()._find(path)
