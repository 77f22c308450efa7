"""A loop that is written as `FOR_EACH(i, n) { ... }`, which the pre-pass makes `while (i, n) { ... }`."""

import re
from typing import NamedTuple

from rewriters.cuda.source import types
from rewriters.cuda.source.project import Project
from rewriters.cuda.source.syntax import Syntax, child, sides
from rewriters.cuda.source.types import Type
from rewriters.cuda.source.units import Unit

# Without blanks and brackets, and with the parameters called `i` and `n`.
_OVER_THE_GRID = re.compile(
    r"for\w+i=(?:blockIdx.x\*blockDim.x|blockDim.x\*blockIdx.x)\+threadIdx.x;i<n;"
    r"i\+=(?:gridDim.x\*blockDim.x|blockDim.x\*gridDim.x)"
)


class MacroLoop(NamedTuple):
    name: str
    counter: Syntax
    end: Syntax
    kind: Type  # of the counter
    strides_over_the_grid: bool  # and does nothing else, so that it can be written out


def macro_loop(loop: Syntax | None, unit: Unit, project: Project) -> MacroLoop | None:
    listed = child(child(loop, "condition"), "value")
    if loop is None or listed is None or listed.type != "comma_expression":
        return None
    counter, end = sides(listed)
    name = unit.code[loop.start_byte : listed.start_byte].partition(b"(")[0].strip().decode(errors="replace")
    if counter.type != "identifier" or end.type == "comma_expression" or name == "while":
        return None
    macros = project.macro(unit, name)
    if not macros or len(parameters := macros[0].parameters or ()) != 2:
        return MacroLoop(name, counter, end, types.UNKNOWN, False)
    names = dict(zip(parameters, "in", strict=True))
    body = re.sub(r"\w+", lambda word: names.get(word[0], word[0]), macros[0].body)
    declared = re.search(r"(\w+)\s+i\s*=", body)
    plain = len(macros) == 1 and _OVER_THE_GRID.fullmatch(re.sub(r"[\s()]", "", body)) is not None
    return MacroLoop(name, counter, end, (declared and types.built_in(declared[1])) or types.UNKNOWN, plain)
