"""Records what a file's result depends on, so that the cache can tell which results a change spoils."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Generic, TypeVar

_Key = TypeVar("_Key", bound=Hashable)
_Value = TypeVar("_Value")

_LISTING = "listing"

Declarations = Callable[[bytes], Iterable[tuple[str, str]]]  # the kind and name of each that a source holds


class Inputs:
    """A scanner notes here each question that it puts to the files of its language."""

    def __init__(self) -> None:
        # A memo's own notes go in as one element, which keeps a hit cheap.
        self.noted: set[Hashable] = set()

    def file(self, path: str) -> None:
        """Its content, or that it does not exist."""
        self.noted.add(f"file {path}")

    def word(self, word: str) -> None:
        """Which files hold this word. Note those that matched as files too."""
        self.noted.add(f"word {word}")

    def declaration(self, kind: str, name: str) -> None:
        """Which files declare this name. Note those that do as files too."""
        self.noted.add(f"declaration {kind} {name}")

    def name(self, name: str) -> None:
        """Which files or folders have this name, up to its first dot."""
        self.noted.add(f"name {_stem(name)}")

    def listing(self) -> None:
        """Which files there are."""
        self.noted.add(_LISTING)

    def take(self) -> frozenset[str]:
        """All that was noted since the last call."""
        pending, self.noted = list(self.noted), set()
        seen = set(pending)
        while pending:
            if isinstance(group := pending.pop(), frozenset):
                pending += group - seen
                seen |= group
        return frozenset(note for note in seen if isinstance(note, str))


class Memo(Generic[_Key, _Value]):
    """Computes a value once. Each later use depends on all that computing it did."""

    def __init__(self, inputs: Inputs, compute: Callable[[_Key], _Value]) -> None:
        self._inputs = inputs
        self._compute = compute
        self._entries: dict[_Key, tuple[_Value, frozenset[Hashable]]] = {}

    def __getitem__(self, key: _Key) -> _Value:
        inputs = self._inputs
        entry = self._entries.get(key)
        if entry is None:
            outer, inputs.noted = inputs.noted, set()
            try:
                entry = self._entries[key] = self._compute(key), frozenset(inputs.noted)
            except BaseException:
                self._entries.pop(key, None)
                outer |= inputs.noted
                raise
            finally:
                inputs.noted = outer
        inputs.noted.add(entry[1])
        return entry[0]

    def meanwhile(self, key: _Key, value: _Value) -> None:
        """What a computation gets if it comes round to its own key."""
        self._entries[key] = value, frozenset()

    def clear(self) -> None:
        self._entries.clear()


def spoilt(
    before: Mapping[str, bytes],
    now: Mapping[str, bytes],
    read: Callable[[str], bytes],
    declarations: Declarations,
) -> set[str]:
    """The notes whose answer may differ between two states of a language's files, given as digests."""
    changed = {path for path, _ in before.items() ^ now.items()}
    notes = {f"file {path}" for path in changed}
    for path in changed & now.keys():
        source = read(path)
        words = {*re.findall(r"\w+", source.decode(errors="replace")), *_ascii_words(source)}
        notes.update(f"word {word}" for word in words)
        notes.update(f"declaration {kind} {name}" for kind, name in declarations(source))
    if before.keys() != now.keys():
        moved = _with_folders(before) ^ _with_folders(now)
        notes |= {_LISTING, *(f"name {_stem(path.rpartition('/')[2])}" for path in moved)}
    return notes


def _ascii_words(source: bytes) -> Iterable[str]:
    """A search in bytes sees a word end where a letter outside ASCII follows."""
    return () if source.isascii() else (word.decode() for word in re.findall(rb"\w+", source))


def _stem(name: str) -> str:
    return name.partition(".")[0]


def _with_folders(paths: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for path in paths:
        while path and path not in found:
            found.add(path)
            path = path.rpartition("/")[0]
    return found
