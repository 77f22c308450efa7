"""Finds declarations in the repository's own headers. A file is parsed only once a name leads to it."""

import posixpath
import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property

from rewriters.cuda.files import HEADER_SUFFIXES, SUFFIXES
from rewriters.cuda.prepass import Macro
from rewriters.cuda.units import Record, Unit
from rewriters.sources import SourceTree, UnreadableSource

_NEIGHBOURS = 120
_MOST_FILES_FOR_A_NAME = 6
_INCLUDE = re.compile(rb'#[ \t]*include[ \t]*[<"]([^">\n]+)')
# What may declare a name. Each begins with a literal, which lets `re` skip ahead.
_DECLARING = {
    "type": [
        *(rb"%s\s+(?:\w+\([\w ]*\)\s+)?(\w+)\s*[:{=<f]" % word for word in (b"struct", b"class", b"using")),
        rb"typedef\b[^;{]{1,200}?(\w+)\s*;",
        rb"\n\}\s*(\w+)\s*;",
    ],
    "value": [rb"\n(?:static |inline |__device__ )*const(?:expr)?\s[\w\s:]{1,60}?(\w+)\s*[={]"],
    "macro": [rb"define[ \t]+(\w+)"],
    "function": [rb"\n(?:[A-Za-z_][^\n(;=]{0,200}[ *&])?(\w+)\s*\("],
}
_PATTERNS = {kind: [re.compile(pattern) for pattern in patterns] for kind, patterns in _DECLARING.items()}


class Project:
    def __init__(self, tree: SourceTree) -> None:
        self._tree = tree
        self.paths = [path for path in tree.paths if path.endswith(SUFFIXES)]
        self._sources: dict[str, bytes] = {}
        self._units: dict[str, Unit] = {}
        self._includes: dict[str, list[str]] = {}
        self._closures: dict[str, list[str]] = {}
        self._names: dict[tuple[str, str], frozenset[bytes]] = {}
        self._declaring: dict[tuple[str, str, str, bool], list[Unit]] = {}
        self._records: dict[tuple[str, str], list[Record]] = {}

    def source(self, path: str) -> bytes:
        """Empty for a file that cannot be read, which its own scan reports."""
        if path not in self._sources:
            try:
                self._sources[path] = self._tree.read(path)
            except UnreadableSource:
                self._sources[path] = b""
        return self._sources[path]

    def unit(self, path: str) -> Unit:
        if path not in self._units:
            self._units[path] = Unit(path, self.source(path))
        return self._units[path]

    @cached_property
    def _by_file_name(self) -> dict[str, list[str]]:
        paths: dict[str, list[str]] = {}
        for path in self.paths:
            paths.setdefault(posixpath.basename(path), []).append(path)
        return paths

    def _included(self, path: str) -> list[str]:
        """With no include path to go by, the nearest file whose path ends in the name."""
        if path not in self._includes:
            found = self._includes[path] = []
            for spelt in _INCLUDE.findall(self.source(path)):
                name = spelt.decode(errors="replace")
                beside = posixpath.normpath(posixpath.join(posixpath.dirname(path), name))
                namesakes = self._by_file_name.get(posixpath.basename(name), [])
                fitting = [p for p in namesakes if p != path and f"/{p}".endswith(f"/{name.lstrip('./')}")]
                if beside in namesakes or fitting:
                    found.append(beside if beside in namesakes else _by_nearness(fitting, path)[0])
        return self._includes[path]

    def closure(self, path: str) -> list[str]:
        """The file and all that it includes, the most direct first."""
        if path not in self._closures:
            order, seen = [path], {path}
            for current in order:
                for included in self._included(current):
                    if included not in seen:
                        seen.add(included)
                        order.append(included)
            self._closures[path] = order
        return self._closures[path]

    def neighbours(self, path: str) -> list[str]:
        at = bisect_left(self.paths, path)
        return _by_nearness(self.paths[max(at - _NEIGHBOURS, 0) : at + _NEIGHBOURS], path)[:_NEIGHBOURS]

    def declaring(self, unit: Unit, kind: str, name: str, *, nearby: bool = False) -> list[Unit]:
        """The files that may declare a name: included ones, or those `nearby` that an includer may add."""
        key = unit.path, kind, name, nearby
        if key not in self._declaring:
            word = name.encode()
            paths = self._nearby_headers(unit.path) if nearby else self.closure(unit.path)[1:]
            found = [path for path in paths if word in self._declared_names(path, kind)]
            own = [] if nearby else [unit]
            self._declaring[key] = own + [self.unit(path) for path in found[:_MOST_FILES_FOR_A_NAME]]
        return self._declaring[key]

    def _nearby_headers(self, path: str) -> list[str]:
        key = f"{path}\0nearby"
        if key not in self._closures:
            fragment = path.endswith(HEADER_SUFFIXES)
            self._closures[key] = [
                p for p in self.neighbours(path) if fragment and p.endswith(HEADER_SUFFIXES)
            ]
        return self._closures[key]

    def _declared_names(self, path: str, kind: str) -> frozenset[bytes]:
        if (path, kind) not in self._names:
            source = b"\n" + self.source(path)
            self._names[path, kind] = frozenset(n for p in _PATTERNS[kind] for n in p.findall(source))
        return self._names[path, kind]

    def macro(self, unit: Unit, name: str) -> list[Macro]:
        units = self.declaring(unit, "macro", name)
        return next((found for other in units if (found := other.prepared.macros.get(name))), [])

    def records_with(self, unit: Unit, member: str) -> list[Record]:
        """The records in sight, or else nearby, that declare a member of this name."""
        key = unit.path, member
        if key not in self._records:
            self._records[key] = []
            for paths in (self.closure(unit.path)[:_NEIGHBOURS], self._nearby_headers(unit.path)):
                self._records[key] = self._records[key] or list(self._records_in(paths, member))
        return self._records[key]

    def _records_in(self, paths: list[str], member: str) -> Iterator[Record]:
        declares = re.compile(rb"%s(?<=[ *&]%s)\s*[;,={\[]" % ((re.escape(member.encode()),) * 2))
        found = [path for path in paths if declares.search(self.source(path))]
        for path in found[:_MOST_FILES_FOR_A_NAME]:
            for record in self.unit(path).records:
                if member in record.members.values or member in record.members.types:
                    yield record

    def mentioning(self, name: str, near: str) -> list[str]:
        """The files in which a word stands, the nearest first."""
        word = name.encode()
        whole = re.compile(rb"%s\b(?<!\w%s)" % ((re.escape(word),) * 2))
        found = [
            path for path in self.paths if word in (source := self.source(path)) and whole.search(source)
        ]
        return _by_nearness(found, near)


def _by_nearness(paths: list[str], near: str) -> list[str]:
    return sorted(paths, key=lambda path: (-len(posixpath.commonprefix([path, near])), path))
