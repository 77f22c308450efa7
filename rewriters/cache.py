"""Keeps each file's result from one analysis to the next, for as long as all that it read is unchanged."""

import contextlib
import hashlib
import io
import os
import pickle
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from rewriters import findings
from rewriters.findings import Options, Report
from rewriters.front_ends import FrontEnd
from rewriters.inputs import changed_words, spoilt
from rewriters.sources import SourceTree, UnreadableSource
from rewriters.version import analyser_digest


@dataclass
class _Contents:
    digests: dict[str, bytes] = field(default_factory=dict)
    sources: dict[str, bytes] = field(default_factory=dict)  # compressed, for a language that compares them
    notes: dict[str, int] = field(default_factory=dict)  # each note's number
    results: dict[str, tuple[int, bytes]] = field(default_factory=dict)  # a bit a note; the pickled report


class Cache:
    """One language's results for one tree. A cache that cannot be read or written only costs time."""

    def __init__(self, folder: Path, front_end: FrontEnd, tree: SourceTree, options: Options) -> None:
        self._file = folder / f"{front_end.name}.results"
        self._tree = tree
        self._context = repr((analyser_digest(), tree.root.name, replace(options, jobs=1))).encode()
        self._contents = contents = self._load()
        paths = (path for path in (*tree.paths, *tree.others) if path.endswith(front_end.suffixes))
        now = {path: _digest(self._read(path)) for path in paths}
        self._changed = now != contents.digests
        notes = spoilt(contents.digests.keys(), now.keys())
        for path in {path for path, _ in contents.digests.items() ^ now.items()}:
            source = self._read(path) if path in now else b""
            source, packed = b"" if source[:1] == b"\0" else source, contents.sources.pop(path, None)
            before = zlib.decompress(packed) if packed else b""
            try:
                if contents.results:
                    notes |= {f"file {path}", *changed_words(before, source)}
                    notes.update(front_end.differences(path, before, source) if front_end.differences else ())
            except RecursionError:
                contents.results = {}
            if front_end.differences and source:
                contents.sources[path] = zlib.compress(source, 1)
        stale = self._bits(notes & contents.notes.keys())
        contents.results = {path: kept for path, kept in contents.results.items() if not kept[0] & stale}
        if not contents.results:
            contents.notes = {}
        contents.digests = now

    def get(self, path: str) -> Report | None:
        if path not in self._contents.results:
            return None
        report = _unpickled(self._contents.results[path][1])
        return report if isinstance(report, Report) else None

    def put(self, path: str, report: Report, notes: Iterable[str]) -> None:
        if path in self._contents.digests:
            self._contents.results[path] = self._bits([f"file {path}", *notes]), pickle.dumps(report)
            self._changed = True

    def save(self) -> None:
        if not self._changed:
            return
        body = pickle.dumps(vars(self._contents))
        draft = self._file.with_suffix(f".{os.getpid()}")
        try:
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            draft.write_bytes(self._seal(body) + body)
            draft.replace(self._file)
        except OSError:
            with contextlib.suppress(OSError):
                draft.unlink()

    def _load(self) -> _Contents:
        try:
            stored = self._file.read_bytes()
        except OSError:
            return _Contents()
        seal, body = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        fields = _unpickled(body) if seal == self._seal(body) else None
        return _Contents(**fields) if isinstance(fields, dict) else _Contents()

    def _seal(self, body: bytes) -> bytes:
        """Differs for a damaged file, and for one from another analyser or other options."""
        return _digest(self._context + body)

    def _read(self, path: str) -> bytes:
        try:
            return self._tree.read(path)
        except UnreadableSource as error:
            return f"\0{error}".encode()

    def _bits(self, notes: Iterable[str]) -> int:
        known = self._contents.notes
        numbers = [known.setdefault(note, len(known)) for note in notes]
        bits = bytearray(len(known) // 8 + 1)
        for number in numbers:
            bits[number >> 3] |= 1 << (number & 7)
        return int.from_bytes(bits, "little")


_DIGEST_BYTES = hashlib.sha256().digest_size


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


class _PlainData(pickle.Unpickler):
    """Builds the classes of `findings` alone, so a cache that someone else wrote cannot run code."""

    def find_class(self, module: str, name: str) -> type:
        found = vars(findings).get(name) if module == findings.__name__ else None
        if not isinstance(found, type) or found.__module__ != findings.__name__:
            raise pickle.UnpicklingError(f"{module}.{name} is not plain data")
        return found


def _unpickled(content: bytes) -> object:
    try:
        return _PlainData(io.BytesIO(content)).load()
    except Exception:  # pickle names no bound on what bad input raises
        return None
