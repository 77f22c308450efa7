"""The integer type that a project gives its tensors of one name, wherever it makes or checks them."""

import re
from collections.abc import Iterable

from rewriters.inputs import Inputs
from rewriters.sources import SourceTree, UnreadableSource

_DTYPE = re.compile(rb"torch\.(int32|int64|long|int)\b")
_CHECKED = re.compile(rb"(\w+)\.dtype (?:==|is|!=) $")
# Read backwards from the dtype, a line each: the arguments before it, the callee, and what is assigned.
_ASSIGNED = re.compile(
    rb"""(?: =epytd (?: [^()] | \) (?: [^()] | \)[^()]*\( )* \( )*+ )? \s* \(
    (?: [\w.] | \)[^()]*\( | \][^\[\]]*\[ )++
    \ ?=\ ? (?: [^\s:]+\ : )? (\w+)""",
    re.VERBOSE,
)
_LOOK_BACK = 300
_LEAST_PLACES_FOR_ONE_WORD = 3  # `indices` may mean anything, unlike `page_indices`


class Conventions:
    def __init__(self, tree: SourceTree, paths: Iterable[str], inputs: Inputs) -> None:
        self._inputs = inputs
        self._places: dict[str, list[tuple[str, bool]]] = {}
        for path in paths:
            try:
                source = tree.read(path)
            except UnreadableSource:
                continue
            for dtype in _DTYPE.finditer(source):
                before = source[max(dtype.start() - _LOOK_BACK, 0) : dtype.start()]
                checked = _CHECKED.search(before, max(len(before) - 60, 0))
                assigned = None if checked else _ASSIGNED.match(before[::-1])
                if name := (checked and checked[1]) or (assigned and assigned[1][::-1]):
                    self._places.setdefault(name.decode(), []).append((path, dtype[1] in (b"int32", b"int")))

    def is_int32(self, tensor: str) -> bool:
        """Whether at least two in three of the places say so."""
        name = tensor.rpartition(".")[2]
        places = self._places.get(name, [])
        self._inputs.word(name)
        for path, _ in places:
            self._inputs.file(path)
        narrow = sum(is_narrow for _, is_narrow in places)
        least = 1 if "_" in name.strip("_") else _LEAST_PLACES_FOR_ONE_WORD
        return narrow >= least and 3 * narrow >= 2 * len(places)
