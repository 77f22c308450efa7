"""What the engine needs of a language, and the two languages. Parsers are imported on first use."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from rewriters.cuda import files as cuda_files
from rewriters.findings import Edit, Family, Options
from rewriters.inputs import Differences
from rewriters.precedents import Language
from rewriters.python import files as triton_files
from rewriters.sources import SourceTree

if TYPE_CHECKING:
    from rewriters.scanner import Scanner


@dataclass(frozen=True)
class Rewriter:
    module: str  # has `rewritten(path, source, edits, line_limit)`, which raises BadPatch
    checks: tuple[str, ...]  # what a patch has passed, a sentence each

    def rewritten(self, path: str, source: bytes, edits: Sequence[Edit], line_limit: int | None) -> bytes:
        result: bytes = import_module(self.module).rewritten(path, source, edits, line_limit)
        return result


@dataclass(frozen=True, eq=False)
class FrontEnd:
    name: str
    suffixes: tuple[str, ...]
    wants: Callable[[str, bytes], bool]  # without parsing: false for a file with no GPU code
    rules: tuple[str, ...]  # modules of `rewriters.rules`
    rewriters: Mapping[Family, Rewriter]
    trailing_comment: re.Pattern[bytes]
    differences: Differences | None = None  # for a reader that notes parts of files

    def scanner(self, tree: SourceTree, options: Options) -> "Scanner":
        if self is TRITON:
            from rewriters.strings.scanner import PythonScanner

            return PythonScanner(self.rules, tree, options, CUDA.scanner)
        from rewriters.cuda.reader import Reader
        from rewriters.scanner import Scanner

        return Scanner(self.name, self.rules, Reader(tree, options), options)


_PARSES = "Each patched file parses."
_CASTS = (
    _PARSES,
    "A second analysis finds no overflow that is left, at plausible sizes.",
    "Every use of a widened value computes what it did; any other use keeps its 32-bit value.",
)
_BLOCKS = (
    _PARSES,
    "Its syntax tree is unchanged apart from masks, padded ranges and the values of masked lanes.",
    "Analysed again, these findings are gone, and no new one appears.",
)

TRITON = FrontEnd(
    "triton",
    (".py",),
    triton_files.wants,
    ("overflow", "blocks.findings"),
    {
        Family.OVERFLOW: Rewriter("rewriters.strings.rewriting", _CASTS),
        Family.BLOCKS: Rewriter("rewriters.rules.blocks.rewriting", _BLOCKS),
    },
    re.compile(rb"""\s#\s[^"']*$"""),
)
CUDA = FrontEnd(
    "cuda",
    cuda_files.SUFFIXES,
    cuda_files.wants,
    ("overflow", "narrow_size"),
    {Family.OVERFLOW: Rewriter("rewriters.cuda.rewriting", _CASTS)},
    re.compile(rb'\s//[^"]*$'),
    lambda *change: import_module("rewriters.cuda.changes").differences(*change),
)
FRONT_ENDS = (TRITON, CUDA)


def front_end_for(path: str) -> FrontEnd | None:
    return next((front_end for front_end in FRONT_ENDS if path.endswith(front_end.suffixes)), None)


def languages() -> tuple[Language, ...]:
    """As the search for precedents reads them."""
    return tuple(import_module(f"rewriters.{each.name}.precedents").LANGUAGE for each in FRONT_ENDS)


def language_of(path: str) -> Language | None:
    return next((language for language in languages() if path.endswith(language.suffixes)), None)
