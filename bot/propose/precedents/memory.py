"""Keeps what reading history and parsing kernels gave, by content, so that later searches need not."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any

from bot.propose.precedents.commits import Commit
from rewriters.findings import Shape
from rewriters.precedents import Cast, Kernel, Language
from rewriters.version import analyser_digest

_FORMAT = 1
_MOST_KEPT = 10_000  # of each kind; the oldest go first


@dataclass(frozen=True)
class Change:
    """From one version of a file to the next."""

    parsed_bytes: int = 0
    new_lines: int = 0
    casts: tuple[Cast, ...] = ()


@dataclass
class Memory:
    changes: dict[str, Change] = field(default_factory=dict)
    kernels: dict[str, list[Kernel]] = field(default_factory=dict)
    commits: dict[tuple[Path, str], list[Commit]] = field(default_factory=dict)  # by tip; never saved

    def kernels_in(self, language: Language, source: bytes) -> list[Kernel]:
        key = f"{language.name}:{hashlib.sha256(source).hexdigest()}"
        if key not in self.kernels:
            self.kernels[key] = language.kernels(source)
        return self.kernels[key]


_current: ContextVar[Memory | None] = ContextVar("memory of precedents", default=None)


def current_memory() -> Memory:
    return _current.get() or Memory()


@contextmanager
def remembering(file: Path) -> Iterator[None]:
    """Searches within share one memory, which `file` keeps. It changes no result, and may be lost."""
    memory = _load(file)
    known = len(memory.changes), len(memory.kernels)
    outer = _current.set(memory)
    try:
        yield
    finally:
        _current.reset(outer)
        if (len(memory.changes), len(memory.kernels)) != known:
            with suppress(OSError):
                _save(file, memory)


def _save(file: Path, memory: Memory) -> None:
    changes = {key: astuple(change) for key, change in list(memory.changes.items())[-_MOST_KEPT:]}
    kernels = {
        key: [
            (k.name, [*k.identifiers], [*k.narrow], {product: astuple(c) for product, c in k.widened.items()})
            for k in found
        ]
        for key, found in list(memory.kernels.items())[-_MOST_KEPT:]
    }
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps([[_FORMAT, analyser_digest()], changes, kernels]))


def _load(file: Path) -> Memory:
    try:
        version, changes, kernels = json.loads(file.read_bytes())
        if version != [_FORMAT, analyser_digest()]:
            return Memory()
        return Memory(
            {key: Change(size, new, tuple(map(_cast, casts))) for key, (size, new, casts) in changes.items()},
            {key: [_kernel(*kernel) for kernel in found] for key, found in kernels.items()},
        )
    except (OSError, ValueError, TypeError, AttributeError):
        return Memory()


def _kernel(name: str, identifiers: list[str], narrow: list[str], widened: dict[str, Any]) -> Kernel:
    casts = {product: _cast(cast) for product, cast in widened.items()}
    return Kernel(name, frozenset(identifiers), frozenset(narrow), casts)


def _cast(fields: list[Any]) -> Cast:
    function, line, text, shape, at_definition = fields
    return Cast(function, line, text, Shape(shape), at_definition)
