"""Which files of a checkout a C++ file includes, and through which folders, told without its build system."""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

UNIT_SUFFIXES = (".cu", ".cc", ".cpp", ".cxx")
_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*(["<])([^">\n]+)[">]', re.M)
_LARGEST_FILE = 2**24


class Reach(NamedTuple):
    files: list[str]  # the unit first
    folders: list[str]  # that the compiler must search
    outside: set[str]  # the headers that the checkout does not have


class Includes:
    def __init__(self, root: Path, installed: Sequence[Path]) -> None:
        """A header in one of the `installed` folders is not looked for in the checkout."""
        self._root, self._installed = root, installed
        self.paths = set(_files(root))
        self._by_name: dict[str, list[str]] = {}
        for path in sorted(self.paths):
            self._by_name.setdefault(posixpath.basename(path), []).append(path)
        self.reach, self._named_in = cache(self._reach), cache(self._read_includes)

    def text(self, path: str) -> bytes:
        file = self._root / path
        return file.read_bytes() if file.is_file() and file.stat().st_size < _LARGEST_FILE else b""

    def units_with(self, path: str) -> list[str]:
        """The translation units that hold a file. Those that include it directly come first."""
        units = sorted(unit for unit in self.paths if unit.endswith(UNIT_SUFFIXES))
        holding = [unit for unit in units if path in self.reach(unit).files]
        return sorted(holding, key=lambda unit: self.reach(unit).files.index(path))

    def _read_includes(self, path: str) -> list[tuple[bool, str]]:
        return [(sign == b'"', os.fsdecode(name)) for sign, name in _INCLUDE.findall(self.text(path))]

    def _reach(self, unit: str) -> Reach:
        reach, seen = Reach([unit], [], set()), {unit}
        for file in reach.files:
            for is_quoted, name in self._named_in(file):
                folders = [posixpath.dirname(file)] * is_quoted + reach.folders
                places = (posixpath.normpath(posixpath.join(folder, name)) for folder in folders)
                found = next((place for place in places if place in self.paths), None)
                if not found and (found := self._nearest(name, unit)):
                    reach.folders.append(found.removesuffix(name).rstrip("/"))
                if not found:
                    reach.outside.add(name)
                elif found not in seen:
                    seen.add(found)
                    reach.files.append(found)
        return reach

    def _nearest(self, name: str, unit: str) -> str | None:
        alike = [p for p in self._by_name.get(posixpath.basename(name), ()) if f"/{p}".endswith(f"/{name}")]
        if not alike or any((folder / name).exists() for folder in self._installed):
            return None
        return max(alike, key=lambda path: (len(posixpath.commonpath([path, unit])), -path.count("/")))


def _files(root: Path) -> Iterator[str]:
    """Submodules and generated headers too, which a scan passes over."""
    for folder, folders, files in os.walk(root):
        folders[:] = [f for f in folders if f[0] != "." and not Path(folder, f, "pyvenv.cfg").exists()]
        yield from (Path(folder, name).relative_to(root).as_posix() for name in files)
