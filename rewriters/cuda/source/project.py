"""Finds declarations in the repository's own headers. A file is parsed only once a name leads to it."""

import os
import posixpath
import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cache, cached_property

from rewriters.cuda.files import HEADER_SUFFIXES, SUFFIXES
from rewriters.cuda.source.declared import KINDS, declared
from rewriters.cuda.source.prepass import Macro
from rewriters.cuda.source.units import Record, Unit
from rewriters.inputs import Inputs, Memo
from rewriters.sources import SourceTree, UnreadableSource

_NEIGHBOURS = 120
_MOST_FILES_FOR_A_NAME = 6
INCLUDE = re.compile(rb'#[ \t]*include[ \t]*[<"]([^">\n]+)')


class Project:
    def __init__(self, tree: SourceTree) -> None:
        self._tree = tree
        self.paths = [path for path in tree.paths if path.endswith(SUFFIXES)]
        self._source, self._holding = cache(self._read), cache(self._files_holding)
        # For each kind: the files that declare each name, among those read so far.
        self._declarers: dict[str, tuple[dict[bytes, set[str]], set[str]]] = {k: ({}, set()) for k in KINDS}
        self._others = [path for path in tree.others if path.endswith(SUFFIXES)]
        self.inputs = inputs = Inputs()
        self._includes = Memo(inputs, self._included)
        self._closures = Memo(inputs, self._closure)
        self._nearby = Memo(inputs, self._nearby_headers)
        self.forget()

    def forget(self) -> None:
        self.parsed_bytes = 0
        self._units: dict[str, Unit] = {}
        self._declaring = Memo(self.inputs, self._units_declaring)
        self._macros = Memo(self.inputs, self._macro)
        self._records = Memo(self.inputs, self._records_with)

    def source(self, path: str, part: str = "file") -> bytes:
        """Empty for a file that cannot be read, which its own scan reports. Only `part` may be looked at."""
        self.inputs.part(path, part)
        return self._source(path)

    def _read(self, path: str) -> bytes:
        try:
            return self._tree.read(path)
        except UnreadableSource:
            return b""

    def unit(self, path: str) -> Unit:
        source = self.source(path, "outline")
        if path not in self._units:
            self._units[path] = Unit(path, source, self.inputs)
            self.parsed_bytes += len(source)
        return self._units[path]

    @cached_property
    def _by_file_name(self) -> dict[str, list[str]]:
        paths: dict[str, list[str]] = {}
        for path in self.paths:
            paths.setdefault(posixpath.basename(path), []).append(path)
        return paths

    def _included(self, path: str) -> list[str]:
        return self.included_by(self.source(path, "includes"), path)

    def included_by(self, code: bytes, path: str) -> list[str]:
        """With no include path to go by, the nearest file whose path ends in the name."""
        found = []
        for spelt in INCLUDE.findall(code):
            name = spelt.decode(errors="replace")
            beside = posixpath.normpath(posixpath.join(posixpath.dirname(path), name))
            self.inputs.name(posixpath.basename(name))
            namesakes = self._by_file_name.get(posixpath.basename(name), [])
            fitting = [p for p in namesakes if p != path and f"/{p}".endswith(f"/{name.lstrip('./')}")]
            if beside in namesakes or fitting:
                found.append(beside if beside in namesakes else _by_nearness(fitting, path)[0])
        return found

    def closure(self, path: str) -> list[str]:
        """The file and all that it includes, the most direct first."""
        return self._closures[path]

    def _closure(self, path: str) -> list[str]:
        order, seen = [path], {path}
        for current in order:
            for included in self._includes[current]:
                if included not in seen:
                    seen.add(included)
                    order.append(included)
        return order

    def neighbours(self, path: str) -> list[str]:
        self.inputs.listing()
        at = bisect_left(self.paths, path)
        return _by_nearness(self.paths[max(at - _NEIGHBOURS, 0) : at + _NEIGHBOURS], path)[:_NEIGHBOURS]

    def _nearby_headers(self, path: str) -> list[str]:
        near = self.neighbours(path) if path.endswith(HEADER_SUFFIXES) else []
        return [other for other in near if other.endswith(HEADER_SUFFIXES)]

    def declaring(self, unit: Unit, kind: str, name: str, *, nearby: bool = False) -> list[Unit]:
        """The files that may declare a name: included ones, or those `nearby` that an includer may add."""
        return self._declaring[unit, kind, name, nearby]

    def _units_declaring(self, key: tuple[Unit, str, str, bool]) -> list[Unit]:
        unit, kind, name, nearby = key
        paths = self._nearby[unit.path] if nearby else self.closure(unit.path)[1:]
        found = self._having(name, kind, paths)
        return ([] if nearby else [unit]) + [self.unit(path) for path in found[:_MOST_FILES_FOR_A_NAME]]

    def _having(self, name: str, kind: str, paths: list[str]) -> list[str]:
        """Those of `paths` that seem to declare a name as a thing of this kind."""
        index, indexed = self._declarers[kind]
        for path in paths if not indexed.issuperset(paths) else ():
            if path not in indexed:
                indexed.add(path)
                for word in declared(self._source(path), kind):
                    index.setdefault(word, set()).add(path)
        declarers = index.get(name.encode())
        self.inputs.declaration(kind, name)
        return [path for path in paths if path in declarers] if declarers else []

    def macro(self, unit: Unit, name: str) -> list[Macro]:
        return self._macros[unit, name]

    def _macro(self, key: tuple[Unit, str]) -> list[Macro]:
        unit, name = key
        units = self.declaring(unit, "macro", name)
        return next((found for other in units if (found := other.macros.get(name))), [])

    def records_with(self, unit: Unit, member: str) -> list[Record]:
        """The records in sight, or else nearby, that declare a member of this name."""
        return self._records[unit.path, member]

    def _records_with(self, key: tuple[str, str]) -> list[Record]:
        path, member = key
        in_sight = list(self._records_in(self.closure(path)[:_NEIGHBOURS], member))
        return in_sight or list(self._records_in(self._nearby[path], member))

    def _records_in(self, paths: list[str], member: str) -> Iterator[Record]:
        for path in self._having(member, "member", paths)[:_MOST_FILES_FOR_A_NAME]:
            for record in self.unit(path).records:
                if member in record.members.values or member in record.members.types:
                    yield record

    def mentioning(self, name: str, near: str) -> list[str]:
        """The files in which a word stands, the nearest first."""
        self.inputs.word(name)
        return _by_nearness(self._holding(name), near)

    def naming(self, name: str, near: str) -> list[str]:
        """As `mentioning`, with tests and vendored code, since they must still build."""
        return self.mentioning(name, near) + self._holding(name, others=True)

    def _files_holding(self, name: str, *, others: bool = False) -> list[str]:
        word, paths = name.encode(), self._others if others else self.paths
        whole = re.compile(rb"%s\b(?<!\w%s)" % ((re.escape(word),) * 2))
        return [path for path in paths if word in (source := self._source(path)) and whole.search(source)]


def _by_nearness(paths: list[str], near: str) -> list[str]:
    def differing(path: str) -> tuple[int, str]:
        # The highest bit that differs tells how long the common prefix is, with no loop in Python.
        return (int.from_bytes(os.fsencode(path)[:size].ljust(size, b"\0")) ^ own).bit_length() + 7 >> 3, path

    size, own = len(os.fsencode(near)), int.from_bytes(os.fsencode(near))
    return sorted(paths, key=differing)
