"""What the engine needs of a language, and the two languages. Parsers are imported on first use."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from rewriters.cuda import files as cuda_files
from rewriters.findings import Edit, Options, Report
from rewriters.inputs import Declarations, Inputs
from rewriters.python import files as triton_files
from rewriters.sources import SourceTree


class Scanner(Protocol):
    inputs: Inputs

    def prepare(self) -> None:
        """Builds what every file's scan needs, so that worker processes inherit it."""

    def scan(self, path: str) -> Report: ...

    @property
    def parsed_bytes(self) -> int:
        """How much source it holds as syntax trees."""

    def forget(self) -> None:
        """Lets go of those trees and of all that was derived from them. No result changes by it."""


@dataclass(frozen=True)
class FrontEnd:
    name: str
    suffixes: tuple[str, ...]
    wants: Callable[[str, bytes], bool]  # without parsing: false for a file with no GPU code
    scanner: Callable[[SourceTree, Options], Scanner]
    rewritten: Callable[[str, bytes, Sequence[Edit], int | None], bytes]  # raises BadPatch
    trailing_comment: re.Pattern[bytes]
    checks: tuple[str, ...]  # what a patch has passed, a sentence each
    declarations: Declarations = lambda source: ()  # for a scanner that notes them


def _triton_scanner(tree: SourceTree, options: Options) -> Scanner:
    from rewriters.triton.scanner import Scanner

    return Scanner(tree, options)


def _triton_rewritten(path: str, source: bytes, edits: Sequence[Edit], line_limit: int | None) -> bytes:
    from rewriters.triton.rewriting import rewritten

    return rewritten(path, source, edits, line_limit)


def _blocks_rewritten(path: str, source: bytes, edits: Sequence[Edit], line_limit: int | None) -> bytes:
    from rewriters.rules.blocks.rewriting import rewritten

    return rewritten(path, source, edits, line_limit)


def _cuda_scanner(tree: SourceTree, options: Options) -> Scanner:
    from rewriters.cuda.scanner import Scanner

    return Scanner(tree, options)


def _cuda_declarations(source: bytes) -> list[tuple[str, str]]:
    from rewriters.cuda.declared import KINDS, declared

    return [(kind, name.decode()) for kind in KINDS for name in declared(source, kind)]


def _cuda_rewritten(path: str, source: bytes, edits: Sequence[Edit], line_limit: int | None) -> bytes:
    from rewriters.cuda.rewriting import rewritten

    return rewritten(path, source, edits, line_limit)


_PARSES = "Each patched file parses."
_ANALYSED_AGAIN = "Analysed again, the fixed products are 64-bit up to their use, and no new finding appears."

TRITON = FrontEnd(
    "triton",
    (".py",),
    triton_files.wants,
    _triton_scanner,
    _triton_rewritten,
    re.compile(rb"""\s#\s[^"']*$"""),
    (
        _PARSES,
        "Apart from casts, its syntax tree is unchanged.",
        _ANALYSED_AGAIN,
        "No widened value reaches a use that needs 32 bits, or a per-element division, "
        "in any compile-time branch.",
    ),
)
CUDA = FrontEnd(
    "cuda",
    cuda_files.SUFFIXES,
    cuda_files.wants,
    _cuda_scanner,
    _cuda_rewritten,
    re.compile(rb'\s//[^"]*$'),
    (
        _PARSES,
        _ANALYSED_AGAIN,
        "Every use of a widened value computes what it did in 32 bits, or is given the 32-bit value back.",
    ),
    _cuda_declarations,
)
# The same files and scanner as TRITON, for the fixes that are no casts.
TRITON_BLOCKS = replace(
    TRITON,
    rewritten=_blocks_rewritten,
    checks=(
        _PARSES,
        "Its syntax tree is unchanged apart from masks, padded ranges and the values of masked lanes.",
        "Analysed again, these findings are gone, and no new one appears.",
    ),
)
FRONT_ENDS = (TRITON, CUDA)


def front_end_for(path: str) -> FrontEnd | None:
    return next((front_end for front_end in FRONT_ENDS if path.endswith(front_end.suffixes)), None)
