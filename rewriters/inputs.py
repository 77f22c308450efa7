"""Records what a file's result depends on, so that the cache can tell which results a change spoils."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Hashable, Iterable
from typing import Generic, TypeVar

_Key = TypeVar("_Key", bound=Hashable)
_Value = TypeVar("_Value")

_LISTING = "listing"

Differences = Callable[[str, bytes, bytes], Iterable[str]]  # the notes that a change to a file spoils


class Inputs:
    """A scanner notes here each question that it puts to the files of its language."""

    def __init__(self) -> None:
        # A memo's own notes go in as one element, which keeps a hit cheap.
        self.noted: set[Hashable] = set()

    def file(self, path: str) -> None:
        """Its content, or that it does not exist."""
        self.noted.add(f"file {path}")

    def part(self, path: str, part: str) -> None:
        """One thing about a file, of those that its language's `Differences` compares."""
        self.noted.add(f"{part} {path}")

    def word(self, word: str) -> None:
        """Which files hold this word. In a language with no `Differences`, note those as files too."""
        self.noted.add(f"word {word}")

    def declaration(self, kind: str, name: str) -> None:
        """Which files declare this name."""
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


def spoilt(before: Collection[str], now: Collection[str]) -> set[str]:
    """The notes whose answer may differ between two lists of a language's files."""
    moved = _with_folders(before) ^ _with_folders(now) if before != now else ()
    return {note for path in moved for note in (_LISTING, f"name {_stem(path.rpartition('/')[2])}")}


def changed_words(before: bytes, now: bytes) -> set[str]:
    """The notes on the words that only one of two texts holds."""
    return {f"word {word}" for word in _words(before) ^ _words(now)}


def _words(source: bytes) -> set[str]:
    """A search in bytes sees a word end where a letter outside ASCII follows."""
    return {
        *re.findall(r"\w+", source.decode(errors="replace")),
        *map(bytes.decode, re.findall(rb"\w+", source)),
    }


def _stem(name: str) -> str:
    return name.partition(".")[0]


def _with_folders(paths: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for path in paths:
        while path and path not in found:
            found.add(path)
            path = path.rpartition("/")[0]
    return found
