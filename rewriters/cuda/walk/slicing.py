"""Which statements a walk can pass over: those that neither feed a value of interest nor are fed by one.

Host functions are long and say little about any one product, so this is most of the scan's speed.
Along a chain of calls, each function is summed up by the parameters that the last one's products depend on,
and its caller computes only those.
"""

import re
from collections import Counter
from collections.abc import Mapping
from enum import Enum, auto
from functools import partial
from itertools import compress
from typing import NamedTuple

from rewriters.cuda.source.macros import multiplies, spellings
from rewriters.cuda.source.project import Project
from rewriters.cuda.source.resolver import parameter_name
from rewriters.cuda.source.syntax import (
    Syntax,
    child,
    declarator,
    items,
    last_name,
    matches,
    products_in,
    text,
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
_MAY_STORE_A_SIZE = re.compile(rb"(?i)(?:size|range|bytes|len|numel|count|num_|stride)\w*\s*(?:=[^=]|[({,}])")
_COUNT = re.compile(rb"\b(?:numel|nbytes)\(")
_WIDE_SIZE = re.compile(rb"\b(?:u?int64_t|size_t|long)\s+\w+\s*[,)=]|size\(\)")
_MACRO = re.compile(rb"\b([A-Z]\w+)(\s*\()?")
_TYPE_OF_A_VARIABLE = re.compile(rb",\s*decltype\((\w+)\)(?=\s*[,>])")  # which is not resolved there
_GIVES_A_STATUS = re.compile(rb"=\s*(?:cuda|hip)[A-Z]\w+\(")
_TUNES = re.compile(rb"(?:cuda|hip)(?:FuncSet|Occupancy)")
_SHARED_AND_STREAM = re.compile(rb"<<<[\w\s]+,[\w\s]+,([^>]*)>>>")
_PARAMETER = re.compile(rb"\b(\w+)\s*[,)=]")
_KEYWORDS = frozenset(b"if else for while const constexpr auto int return static_cast sizeof std".split())
_CHECK = re.compile(library.CHECK.pattern.encode())
_COMPARES = re.compile(rb"<|[^-]>|_L[ET]\b|==\s*\d")


class Aim(Enum):
    """What a walk along a chain of calls is to find out about the last function."""

    ENTRY = auto()  # whether it gets there
    PRODUCTS = auto()
    RESULT = auto()  # besides, what the callers do with the product that it gives out


class Slice(NamedTuple):
    passed_over: frozenset[Syntax]
    needs: set[bytes]  # the names that the rest reads


Chain = tuple[Function, ...]
# A function, the names to follow (None for its own products), its callee and the parameters that that needs.
_Key = tuple[Function, frozenset[bytes] | None, Function | None, tuple[bool, ...], Aim]


class Slices:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._outlines = Memo(project.inputs, partial(Outline, project=project))
        self._seeds = Memo(project.inputs, self._find_seeds)
        self._slices = Memo(project.inputs, self._slice)
        self._inputs = Memo(project.inputs, self._needed_parameters)

    def seeds(self, function: Function) -> list[Step] | None:
        """The statements with a product or a stored size that may be large. None if nothing is."""
        return self._seeds[function]

    def _find_seeds(self, function: Function) -> list[Step] | None:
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
        words = frozenset(name.encode() for name in names if len(chain) > 1)
        return self._slices[self._key(chain, words, aim)].passed_over

    def in_a_helper(self, function: Function, names: set[str]) -> frozenset[Syntax]:
        """What it can pass over on the trail of `names` and of what is returned."""
        return self._slices[function, frozenset(map(str.encode, names)), None, (), Aim.RESULT].passed_over

    def _key(self, chain: Chain, names: frozenset[bytes], aim: Aim) -> _Key:
        if len(chain) == 1:
            return chain[0], None, None, (), Aim.ENTRY if aim is Aim.ENTRY else Aim.PRODUCTS
        names = frozenset(names & self._outlines[chain[0]].readers.keys())
        return chain[0], names, chain[1], self._inputs[chain[1:], aim], aim

    def _needed_parameters(self, key: tuple[Chain, Aim]) -> tuple[bool, ...]:
        """For each parameter of the first function, whether the last one's products depend on it."""
        (function, *rest), aim = key
        leads = spellings(function.place.unit, rest[0].named_by) if rest else ()
        needs = self._slices[self._key(key[0], frozenset(map(str.encode, leads)), aim)].needs
        taken = [declarator(child(each, "declarator")).name.encode() in needs for each in function.parameters]
        # Any argument may be the one that a template parameter is deduced from.
        needs = needs.union(
            *(WORD.findall(each.text or b"") for each in compress(function.parameters, taken))
        )
        needs.update(WORD.findall(text(function.returns).encode()))
        generic = {name for name in map(parameter_name, function.place.template) if name.encode() in needs}
        deduces = (text(child(each, "type")) in generic for each in function.parameters)
        return tuple(map(max, taken, deduces))

    def _slice(self, key: _Key) -> Slice:
        function, words, callee, needed, aim = key
        outline, names = self._outlines[function], set(words or ())
        if words is None and aim is Aim.ENTRY:
            return Slice(frozenset([function.body] if function.body else []), set())
        seeds = self.seeds(function) or [] if words is None else []
        # A host function may give out the kernel itself.
        ends = callee.name.encode() if callee and function.on_device and aim is not Aim.RESULT else b""
        wanted = [
            step for step in _fed_by(outline, seeds, names, ends) if not (callee and _tunes(step, callee))
        ]
        if words is not None and callee is None:
            wanted += [step for step in outline.steps if step.kind == "return_statement"]
        kept, needs = _feeding(outline, wanted, {})
        if callee and not all(needed):
            idle = {step: _idle_words(outline, step, callee, needed, names) for step in wanted}
            checks = filter(_limits_values, kept if aim is not Aim.ENTRY else ())
            kept, needs = _feeding(outline, [*wanted, *checks], idle)
        return Slice(_without(outline, kept), needs)

    def calls_at_run_time(self, caller: Function, callee: Function) -> bool:
        """Where the compiler computes a value, an overflow is an error."""
        steps = self._outlines[caller].readers.get(callee.name.encode())
        return callee.is_kernel or not steps or any(s.children or not at_compile_time(s) for s in steps)


def _without(outline: Outline, kept: set[Step]) -> frozenset[Syntax]:
    return frozenset(step.syntax for step in outline.steps if step not in kept)


def _tunes(step: Step, callee: Function) -> bool:
    """Whether it names a kernel only to set it up."""
    return callee.is_kernel and _TUNES.search(step.text) is not None


def _idle_words(
    outline: Outline, step: Step, callee: Function, needed: tuple[bool, ...], leads: set[bytes]
) -> set[bytes]:
    """Those that stand only in arguments of which the callee needs nothing."""
    if callee.name.encode() not in step.words and not callee.is_kernel:
        return set()
    idle: Counter[bytes] = Counter(_TYPE_OF_A_VARIABLE.findall(step.text))
    idle.update(WORD.findall(b" ".join(_SHARED_AND_STREAM.findall(step.text))))
    for call in matches(step.syntax, "(call_expression) @it"):
        given = _arguments(call, callee, leads) if outline.holding(call) is step else []
        for argument, is_needed in zip(given, needed, strict=False):
            words = WORD.findall(argument.text or b"")
            if not is_needed and leads.isdisjoint(words) and b";" not in (argument.text or b""):
                idle.update(words)
    return idle.keys() - (Counter(WORD.findall(step.text)) - idle).keys()


def _arguments(call: Syntax, callee: Function, leads: set[bytes]) -> list[Syntax]:
    """For the callee's parameters, if this call is to it or launches it."""
    given, name, count = items(child(call, "arguments")), last_name(call), len(callee.parameters)
    if any("variadic" in each.type for each in callee.parameters):
        return []
    if not callee.is_kernel or any(part.type == "kernel_call_syntax" for part in call.children):
        means_it = name == callee.name or (callee.is_kernel and name.encode() in leads)
        return given if means_it and callee.takes(len(given)) else []
    return given[-count:] if any(last_name(each).encode() in leads for each in given[:-count]) else []


def _may_store_a_size(step: Step) -> bool:
    """In a field: by assignment, or between braces."""
    return (
        b"constexpr" not in step.words
        and _MAY_STORE_A_SIZE.search(step.text) is not None
        and (b"{" in step.text or (step.kind == "expression_statement" and bool(step.writes)))
    )


def _fed_by(outline: Outline, seeds: list[Step], names: set[bytes], ends: bytes) -> set[Step]:
    """Adds to `names` those that it follows. What the function `ends` returns is not followed."""
    fed, carrying = set(seeds), set()
    new_names, carriers = list(names), list(seeds)
    while new_names or carriers:
        found: set[bytes] = set()
        if carriers:
            if (step := carriers.pop()) in carrying:
                continue
            carrying.add(step)
            if not (_FLOAT.match(step.text) or _GIVES_A_STATUS.search(step.text)):
                found |= step.writes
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


def _lambda_around(step: Step) -> Step | None:
    outer = step.parent
    while outer and outer.kind not in ("declaration", "expression_statement"):
        outer = outer.parent
    return outer


def _carries(step: Step, name: bytes) -> bool:
    if b"[" not in step.text or _ADDRESS_OF.search(step.text):
        return True
    return name in WORD.findall(_SUBSCRIPT.sub(b"", step.text)) or name not in step.text


def _feeding(
    outline: Outline, steps: list[Step], idle: Mapping[Step, set[bytes]]
) -> tuple[set[Step], set[bytes]]:
    """The steps with all that they depend on, and the names that those read."""
    wanted, kept = list(steps), set()
    needed: set[bytes] = set()
    while wanted:
        if (step := wanted.pop()) in kept:
            continue
        kept.add(step)
        wanted += [step.parent] if step.parent else []
        if step.children and step.writes and step.kind in ("declaration", "expression_statement"):
            wanted += _returns_in(step)
        for word in step.words.difference(needed, idle.get(step, ())):
            needed.add(word)
            wanted += outline.writers.get(word, ())
            if word in outline.writers or word not in _KEYWORDS:
                wanted += [reader for reader in outline.readers[word] if _limits_values(reader)]
    return kept, needed


def _returns_in(step: Step) -> list[Step]:
    inside = list(step.children)
    for inner in inside:
        inside += inner.children
    return [inner for inner in inside if inner.kind == "return_statement"]


def _limits_values(step: Step) -> bool:
    """A check, or a branch that leaves, with a comparison in it."""
    if step.kind in BRANCHES:
        leaves = any(inner.kind in EXITS for inner in step.children)
        return leaves and b"constexpr" not in step.words and _COMPARES.search(step.text) is not None
    return (
        step.kind == "expression_statement"
        and _CHECK.search(step.text, 0, 60) is not None
        and (_COMPARES.search(step.text) is not None or b"numel" in step.words or step.text[:1].islower())
    )
