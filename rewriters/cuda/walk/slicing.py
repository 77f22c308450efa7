"""Which statements a walk can pass over: those that neither feed a value of interest nor are fed by one.

Host functions are long and say little about any one product, so this is most of the scan's speed.
"""

import re
from enum import Enum, auto
from functools import partial

from rewriters.cuda.source.macros import multiplies
from rewriters.cuda.source.project import Project
from rewriters.cuda.source.syntax import (
    Syntax,
    products_in,
)
from rewriters.cuda.source.units import Function
from rewriters.cuda.walk import library
from rewriters.cuda.walk.candidates import at_compile_time, worth_a_walk
from rewriters.cuda.walk.outline import BRANCHES, EXITS, MACRO_LOOP, WORD, Outline, Step
from rewriters.inputs import Memo

# What an offset selects does not carry the offset on, unless its address is taken.
_SUBSCRIPT = re.compile(rb"(?<=[\w\])])\[[^\[\]]*\]")
_ADDRESS_OF = re.compile(rb"[^&\w\s)\]]\s*&\s*\(?\w")
_FLOAT = re.compile(rb"(?:const\s+)?(?:float|double|bool)\s+\w")
_SETS_AN_ELEMENT = re.compile(rb"(\w+)\[[^=;]*\]\s*=[^=]")
_UP_TO_A_SIZE = re.compile(rb"for\b[^<]*<=?\s*(?!k[A-Z])[a-z]\w*\s*;")
_HOLDS_FLOATS = re.compile(rb"(?:\w+\s+){0,2}(?:float|double|half)")
_MAY_STORE_A_SIZE = re.compile(rb"(?i)(?:size|range|bytes|len|numel|count|num_|stride)\w*\s*(?:=[^=]|[({,}])")
_COUNT = re.compile(rb"\b(?:numel|nbytes)\(")
_WIDE_SIZE = re.compile(rb"\b(?:u?int64_t|size_t|long)\s+\w+\s*[,)=]|size\(\)")
_MACRO = re.compile(rb"\b([A-Z]\w+)(\s*\()?")
_GIVES_A_STATUS = re.compile(rb"=\s*(?:cuda|hip)[A-Z]\w+\(")
_PARAMETER = re.compile(rb"\b(\w+)\s*[,)=]")
_KEYWORDS = frozenset(b"if else for while const constexpr auto int return static_cast sizeof std".split())
_CHECK = re.compile(library.CHECK.pattern.encode())
_COMPARES = re.compile(rb"<|[^-]>|_L[ET]\b|==\s*\d")


class Aim(Enum):
    """What a walk along a chain of calls is to find out about the last function."""

    ENTRY = auto()  # whether it gets there
    PRODUCTS = auto()
    RESULT = auto()  # besides, what the callers do with the product that it gives out


Chain = tuple[Function, ...]


class Slices:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._outlines = Memo(project.inputs, partial(Outline, project=project))
        self.seeds = Memo(project.inputs, self._find_seeds)
        self._slices = Memo(project.inputs, self._slice)

    def _find_seeds(self, function: Function) -> list[Step] | None:
        """The statements with a product or a stored size that may be large. None if nothing is."""
        products = products_in(function.syntax) if b"*" in function.code or b"<<" in function.code else []
        stores = function.on_host and _MAY_STORE_A_SIZE.search(function.code)
        macros = self._macros_that_multiply(function) if function.on_device else set()
        counts = not function.on_device and _COUNT.search(function.code)
        launches = not function.on_device and b"<<<" in function.code and _WIDE_SIZE.search(function.code)
        if not (products or stores or macros or counts or launches):
            return None
        outline = self._outlines[function]
        holders = [outline.holding(product) for product in worth_a_walk(function, outline, products)]
        holders += [step for step in outline.steps if stores and _may_store_a_size(step)]
        holders += [step for step in outline.steps if counts and _COUNT.search(step.text)]
        holders += [step for step in outline.steps if launches and b"<<<" in step.text]
        holders += [step for step in outline.steps if macros and MACRO_LOOP.match(step.text)]
        holders += [step for name in macros for step in outline.readers.get(name, ())]
        return [step for step in holders if step] if holders else None

    def _macros_that_multiply(self, function: Function) -> set[bytes]:
        unit, found = function.place.unit, set()
        for name, called in set(_MACRO.findall(function.code)):
            own = unit.macros.get(name.decode(), [])
            for macro in self._project.macro(unit, name.decode()) if called else own:
                if multiplies(macro) and (called or re.search(r"\b[a-z]", macro.body)):
                    found.add(name)
        return found

    def along(self, chain: Chain, names: set[str], aim: Aim) -> frozenset[Syntax]:
        """What a walk can pass over in the first function, on the trail of `names` and on to the last one."""
        function = chain[0]
        if len(chain) == 1 and aim is Aim.ENTRY and function.body:
            return frozenset([function.body])
        if len(chain) == 1:
            return self._slices[function, None, b"", False]
        # A host function may give out the kernel itself.
        ends = chain[1].name.encode() if function.on_device and aim is not Aim.RESULT else b""
        words = frozenset(self._outlines[function].readers.keys() & map(str.encode, names))
        return self._slices[function, words, ends, False]

    def in_a_helper(self, function: Function, names: set[str]) -> frozenset[Syntax]:
        """What it can pass over on the trail of `names` and of what is returned."""
        return self._slices[function, frozenset(map(str.encode, names)), b"", True]

    def _slice(self, key: tuple[Function, frozenset[bytes] | None, bytes, bool]) -> frozenset[Syntax]:
        function, names, ends, for_result = key
        outline, seeds = self._outlines[function], self.seeds[function] if names is None else None
        returns = [step for step in outline.steps if for_result and step.kind == "return_statement"]
        fed = _fed_by(outline, seeds or [], set(names or ()), ends)
        kept = _feeding(outline, [*fed, *returns])
        return frozenset(step.syntax for step in outline.steps if step not in kept)

    def calls_at_run_time(self, caller: Function, callee: Function) -> bool:
        """Where the compiler computes a value, an overflow is an error."""
        steps = self._outlines[caller].readers.get(callee.name.encode())
        return callee.is_kernel or not steps or any(s.children or not at_compile_time(s) for s in steps)


def _may_store_a_size(step: Step) -> bool:
    """In a field: by assignment, or between braces."""
    return (
        b"constexpr" not in step.words
        and _MAY_STORE_A_SIZE.search(step.text) is not None
        and (b"{" in step.text or (step.kind == "expression_statement" and bool(step.writes)))
    )


def _fed_by(outline: Outline, seeds: list[Step], names: set[bytes], ends: bytes) -> set[Step]:
    """What the function `ends` returns is not followed."""
    fed, carrying = set(seeds), set()
    new_names, carriers = list(names), list(seeds)
    while new_names or carriers:
        found: set[bytes] = set()
        if carriers:
            if (step := carriers.pop()) in carrying:
                continue
            carrying.add(step)
            if not (_FLOAT.match(step.text) or _GIVES_A_STATUS.search(step.text)):
                found |= step.writes | _array_set_by(outline, step)
            # A lambda gives on what it computes, and takes its parameters from the statements that call it.
            holder = _lambda_around(step)
            carriers += [holder] if holder else []
            for word in step.words & outline.lambdas.keys():
                heads = (definition.text.partition(b"]")[2] for definition in outline.lambdas[word])
                found.update(*map(_PARAMETER.findall, heads))
        else:
            name = new_names.pop()
            for step in outline.readers.get(name, ()):
                fed.add(step)
                if step not in carrying and _carries(step, name) and (name != ends or _lambda_around(step)):
                    carriers.append(step)
        new_names += found - names
        names |= found
    return fed


def _array_set_by(outline: Outline, step: Step) -> set[bytes]:
    """One of the function's own, unless it holds floats."""
    if not (array := _SETS_AN_ELEMENT.match(step.text)):
        return set()
    holds_integers = any(not _HOLDS_FLOATS.match(each.text) for each in outline.writers.get(array[1], ()))
    return {array[1]} if holds_integers else set()


def _lambda_around(step: Step) -> Step | None:
    outer = step.parent
    while outer and outer.kind not in ("declaration", "expression_statement"):
        outer = outer.parent
    return outer


def _carries(step: Step, name: bytes) -> bool:
    if b"[" not in step.text or _ADDRESS_OF.search(step.text):
        return True
    return name in WORD.findall(_SUBSCRIPT.sub(b"", step.text)) or name not in step.text


def _feeding(outline: Outline, wanted: list[Step]) -> set[Step]:
    kept: set[Step] = set()
    needed: set[bytes] = set()
    while wanted:
        if (step := wanted.pop()) in kept:
            continue
        kept.add(step)
        wanted += [step.parent] if step.parent else []
        if step.children and step.writes and step.kind in ("declaration", "expression_statement"):
            wanted += _returns_in(step)
        for word in step.words - needed:
            needed.add(word)
            wanted += outline.writers.get(word, ())
            if word in outline.writers or word not in _KEYWORDS:
                wanted += [
                    reader
                    for reader in outline.readers[word]
                    if _limits_values(reader) or _fills_an_array(outline, reader)
                ]
    return kept


def _returns_in(step: Step) -> list[Step]:
    inside = list(step.children)
    for inner in inside:
        inside += inner.children
    return [inner for inner in inside if inner.kind == "return_statement"]


def _fills_an_array(outline: Outline, step: Step) -> bool:
    """A local one, in a loop up to a size, which the array's length then caps."""
    array = _SETS_AN_ELEMENT.match(step.text)
    if not (array and step.parent and _UP_TO_A_SIZE.match(step.parent.text)):
        return False
    return any(b"%s[" % array[1] in each.text for each in outline.writers.get(array[1], ()))


def _limits_values(step: Step) -> bool:
    """A check or a branch that leaves, with a comparison in it; or an accessor, which checks the count."""
    if step.kind in BRANCHES:
        leaves = any(inner.kind in EXITS for inner in step.children)
        return leaves and b"constexpr" not in step.words and _COMPARES.search(step.text) is not None
    return b"packed_accessor32" in step.words or (
        step.kind == "expression_statement"
        and _CHECK.search(step.text, 0, 60) is not None
        and (_COMPARES.search(step.text) is not None or b"numel" in step.words or step.text[:1].islower())
    )
