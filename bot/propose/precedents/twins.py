"""Kernels in the tree that are much like one with a finding, and already have the cast."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from bot.propose.precedents.memory import Memory
from bot.propose.precedents.model import Kind, Precedent, Wanted
from bot.text.links import WebRepository
from rewriters.front_ends import language_of
from rewriters.precedents import Kernel, likeness
from rewriters.sources import SourceTree, UnreadableSource

MIN_LIKENESS = 0.4
MIN_SHARED_NAMES = 0.4  # of a faulty kernel's; a file with fewer is not worth parsing
MAX_PARSED_BYTES = 3 * 2**20  # of the files nearest to the findings
_NAME = re.compile(r"[A-Za-z_]\w*")


def twins(
    tree: SourceTree, wanted: Wanted, repository: WebRepository | None, commit: str | None, memory: Memory
) -> list[Precedent]:
    """The closest twin of each function that has one, the closest pair first."""
    shapes: dict[tuple[str, str], set[str]] = {}
    for finding in wanted.findings:
        shapes.setdefault((finding.path, finding.function), set()).add(finding.shape)
    faulty = [
        (path, kernel)
        for path in sorted({path for path, _ in shapes})
        for kernel in _kernels(path, _read(tree, path), memory)
        if (path, kernel.name) in shapes
    ]

    pairs: list[tuple[float, Precedent]] = []
    for path, candidate in _kernels_with_casts(tree, wanted, faulty, memory):
        if (path, candidate.name) in shapes:
            continue
        for faulty_path, kernel in faulty:
            casts = [c for c in candidate.widened.values() if c.shape in shapes[faulty_path, kernel.name]]
            if casts and (score := likeness(kernel, candidate)) >= MIN_LIKENESS:
                cast = max(casts, key=wanted.fit)
                twin = Precedent(Kind.TWIN, path=path, line=cast.line, function=cast.function, cast=cast.text)
                url = repository.permalink(commit, path, cast.line) if repository and commit else None
                pairs.append((score, replace(twin, twin_of=kernel.name, url=url)))

    best: list[Precedent] = []
    for _, twin in sorted(pairs, key=lambda pair: -pair[0]):
        if not any(
            twin.twin_of == b.twin_of or (twin.path, twin.function) == (b.path, b.function) for b in best
        ):
            best.append(twin)
    return best


def _kernels_with_casts(
    tree: SourceTree, wanted: Wanted, faulty: Sequence[tuple[str, Kernel]], memory: Memory
) -> Iterator[tuple[str, Kernel]]:
    budget = MAX_PARSED_BYTES
    for path in sorted(tree.paths, key=lambda path: -wanted.nearness(path)):
        language = language_of(path)
        if language is None or language.name not in wanted.languages:
            continue
        source = _read(tree, path)
        if not (language.may_hold_kernels(source) and language.may_widen(source)):
            continue
        names = set(_NAME.findall(source.decode("latin-1")))
        alike = (kernel.identifiers for other, kernel in faulty if language_of(other) is language)
        if any(len(own & names) >= MIN_SHARED_NAMES * len(own) for own in alike):
            yield from ((path, k) for k in memory.kernels_in(language, source) if k.widened)
            budget -= len(source)
            if budget <= 0:
                return


def _kernels(path: str, source: bytes, memory: Memory) -> list[Kernel]:
    language = language_of(path)
    return memory.kernels_in(language, source) if language else []


def _read(tree: SourceTree, path: str) -> bytes:
    try:
        return tree.read(path)
    except UnreadableSource:
        return b""
