"""Turns the faults that the launches show into one finding a place."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import replace

from rewriters.findings import Confidence, Finding, Options, Shape
from rewriters.fingerprints import fingerprint
from rewriters.ir.routines import Routine
from rewriters.python.modules import Function
from rewriters.rules.blocks.masks import mask_faults
from rewriters.rules.blocks.padding import Padding, extent_of
from rewriters.rules.blocks.ranges import SIZE_RULE, range_faults
from rewriters.rules.blocks.scene import Fault, Scene
from rewriters.rules.registry import rule
from rewriters.triton.casts import without_casts
from rewriters.triton.reader import Kernel


@rule("triton")
def misfits(routine: Routine, options: Options) -> Iterator[Finding]:
    assert isinstance(routine, Kernel)
    for lowering in routine.lowerings():
        if __name__ not in lowering.results:
            kernel, launch, trace = lowering.detail
            scene = Scene(routine.project, kernel, launch, trace, options)
            lowering.results[__name__] = (
                [*mask_faults(scene), *range_faults(scene)] if scene.trace.ranges else []
            )
    return _findings(routine.function, (f for each in routine.lowerings() for f in each.results[__name__]))


def _findings(function: Function, faults: Iterable[Fault]) -> Iterator[Finding]:
    module = function.module
    surest: dict[tuple[str, str, int], Fault] = {}
    for fault in sorted((f for f in faults if f.function is function), key=_rank):
        surest.setdefault((fault.rule, *_identity(fault)), fault)
    wanted = {key: f for key, f in surest.items() if not module.ignores.silences(module.span(f.node), f.rule)}
    for (_, *identity), fault in zip(wanted, _with_padding(function, list(wanted.values())), strict=True):
        if any(module.ignores.silences(edit.span, fault.rule) for edit in fault.edits):
            fault = replace(fault, edits=(), objection="it would change a line that is to be ignored")
        yield Finding(
            rule=fault.rule,
            path=module.path,
            span=module.span(fault.node),
            function=function.name,
            expression=ast.unparse(fault.node),
            confidence=fault.confidence,
            fingerprint=fingerprint(fault.rule, module.path, function.name, *identity),  # type: ignore[arg-type]
            shape=Shape.TILE,
            threshold=fault.misfit,
            launch=fault.launch,
            guesses=fault.guesses,
            edits=fault.edits,
            unfixable_reason=fault.objection,
        )


def _rank(fault: Fault) -> tuple[int, int, int]:
    return list(Confidence).index(fault.confidence), fault.node.lineno, fault.node.col_offset


def _identity(fault: Fault) -> tuple[str, int]:
    """A range is known by its extent; a mask by its limit, which the fix leaves as it is."""
    function = fault.function
    twin = function.module.named[function.name].index(function)
    if not isinstance(fault.node, ast.Compare):
        return ast.unparse(fault.node).partition("(")[2], twin
    limit = _limit(fault.node)
    alike = [n for n in function.nodes if isinstance(n, ast.Compare) and _limit(n) == limit]
    return f"{twin} {limit}", sorted(alike, key=function.module.span).index(fault.node)


def _limit(comparison: ast.Compare) -> str:
    side = comparison.left if isinstance(comparison.ops[0], ast.Gt | ast.GtE) else comparison.comparators[0]
    return ast.unparse(without_casts(side))


def _with_padding(function: Function, faults: list[Fault]) -> Iterator[Fault]:
    extents = {
        fault: extent_of(fault.node)
        for fault in faults
        if fault.rule == SIZE_RULE and not fault.objection and isinstance(fault.node, ast.Call)
    }
    if not extents:
        yield from faults
        return
    padding = Padding(function, {e: f.misfit.condition.endswith(" is 0") for f, e in extents.items() if e})
    edits = padding.edits()
    for fault in faults:
        if fault in extents:
            extent = extents[fault]
            objection = padding.objections.get(extent, "") if extent else "the range does not start at 0"
            fault = replace(fault, edits=() if objection else edits, objection=objection)
        yield fault
