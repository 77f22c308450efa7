"""Plans the call that shows an operation's overflow on a GPU."""

import ast
import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass

from bot.evidence.arguments import Arguments, Call, Tensor
from bot.evidence.rehearsal import Callee, StrictHost, first_reach
from bot.evidence.subjects import Subjects, Unsupported, contained
from rewriters.findings import GIB, Operation
from rewriters.ranking.plausible import DEFAULT_ELEMENT_BYTES

_PERIOD = 7  # of the test's tensors
_LARGEST_SIZE = 2**34


@dataclass(frozen=True)
class Experiment:
    callee: Callee
    call: Call
    small: int
    large: int  # a little past the size at which a product reaches 2^31
    gpu_bytes: int


@contained()
def plan(subjects: Subjects, operation: Operation) -> Experiment:
    """Raises Unsupported, with the reason for the first way that was tried."""
    if not operation.first.rule.startswith("triton-"):
        raise Unsupported("tests are written for Triton only")
    reasons, callees = [], {each: _why_not_called(each) for each in _callees(subjects, operation)}
    for callee in (each for each, why in callees.items() if not why):
        try:
            for call in Arguments(subjects, callee).calls():
                try:
                    return _experiment(subjects, operation, callee, call)
                except Unsupported as reason:
                    reasons.append(reason)
        except Unsupported as reason:
            reasons.append(reason)
    reasons += [Unsupported(why) for why in callees.values() if why]
    raise reasons[0] if reasons else Unsupported("no function was found that a test could import and call")


def _why_not_called(callee: Callee) -> str:
    function = callee.forward
    if (function.owner or function.node) not in function.module.tree.body:
        return f"`{callee.name}` is defined inside a block, so a test may not be able to import it"
    if named := [each.arg for each in callee.required if each in function.node.args.kwonlyargs]:
        return f"`{callee.name}` takes `{named[0]}` only by keyword, and a test passes arguments by position"
    return ""


def _callees(subjects: Subjects, operation: Operation) -> Iterator[Callee]:
    """The operation itself, and failing that the function that launches the kernel which fails first."""
    project, entry, launch = subjects.project, operation.entry, operation.first.launch
    functions = project.module(entry.path).functions.values()
    methods = {f.name: f for f in functions if f.owner and f.owner.lineno == entry.line}
    backward = methods.get("backward")
    if backward and any(isinstance(statement, ast.Raise) for statement in backward.node.body):
        backward = None
    found = [Callee(methods["forward"], backward)] if "forward" in methods else []
    found += [Callee(function) for function in functions if function.node.lineno == entry.line]
    for function in project.module(launch.path).functions.values() if launch else ():
        if launch and function.node.lineno < launch.line <= (function.node.end_lineno or 0):
            found.append(Callee(function))
    for callee in dict.fromkeys(found):
        function = callee.forward
        is_method = function.owner is not None and callee not in found[: "forward" in methods]
        if not is_method and not project.is_jit(function):
            yield callee


def _experiment(subjects: Subjects, operation: Operation, callee: Callee, call: Call) -> Experiment:
    rehearsals = call.rehearsed(subjects, callee, StrictHost)
    products = [subjects.node(finding) for finding in operation.findings]
    small = _PERIOD * (128 if call.axis else 1)  # an inner axis must often be whole tiles
    edges = (
        (each, bisect_left(range(_LARGEST_SIZE), 2**31, key=lambda n: each.number(most, n)))
        for each in rehearsals
        for most in set(each.largest(products))
    )
    sizes = ((each, (edge * 17 // 16 // small + 1) * small) for each, edge in edges if edge < _LARGEST_SIZE)
    large = min((size for each, size in sizes if size > 3 * small and each.happens(size)), default=0)
    if not large:
        raise Unsupported("with the arguments that were tried, no product reaches 2^31")
    rehearsals = [each for each in rehearsals if each.happens(large)]
    memory: dict[object, int] = {}
    for name, given in call.given.items():
        if isinstance(given, Tensor):
            count = math.prod(size.evaluate(lambda _: large) for size in given.shape)
            memory[name] = count * DEFAULT_ELEMENT_BYTES
            if first_reach(name, rehearsals, large) > count:
                raise Unsupported(f"the shape of `{name}` is not known")
    for rehearsal in rehearsals:
        rehearsal.check(large)
        for tensor, count in rehearsal.reach(large).items():
            size = count * (tensor.element.bytes if tensor.element else DEFAULT_ELEMENT_BYTES)
            memory.setdefault(tensor.name or tensor, size)
    needed = (sum(memory.values()) + max(memory.values())) // GIB + 2  # with room for a copy
    if needed > subjects.options.gpu_memory_gib:
        raise Unsupported(f"its tensors would take {needed:,} GiB")
    return Experiment(callee, call, small, large, needed * GIB)
