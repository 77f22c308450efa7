"""Adds the block's start to the side of a mask that counts lanes."""

import ast
from collections import Counter
from collections.abc import Iterator, Sequence

from rewriters.findings import Edit
from rewriters.model.graph import Node
from rewriters.model.polynomial import ONE, ZERO, Poly, apply
from rewriters.triton.blocks.conditions import called
from rewriters.triton.blocks.scene import Scene
from rewriters.triton.blocks.syntax import Objection, argument, with_keyword
from rewriters.triton.modules import assigned_names
from rewriters.triton.trace import Access, Site

_ZERO_IS_NEUTRAL = ("sum", "cumsum", "dot")
_OTHER_REDUCTIONS = (
    "max",
    "min",
    "argmax",
    "argmin",
    "softmax",
    "sort",
    "cumprod",
    "reduce",
    "associative_scan",
)


def absolute_mask(
    scene: Scene, site: Site, block: Poly, width: Poly, scale: Poly, accesses: Sequence[Access]
) -> tuple[Edit, ...]:
    """Raises Objection."""
    comparison, module = site.node, site.function.module
    assert isinstance(comparison, ast.Compare)
    if any(other.function is not scene.kernel for other in (site, *(access.site for access in accesses))):
        raise Objection("the mask is made or used in a helper, which other kernels may call")
    if len(comparison.ops) > 1:
        raise Objection("the comparison is chained")
    spellings = _spellings(scene, comparison)
    start = _spelt([block * width], spellings) or _spelt([block, width], spellings)
    scaled = _spelt([scale], spellings) if scale != ONE else []
    if not start or (scale != ONE and not scaled):
        raise Objection("the block's start has no name where the mask is made")
    lanes = comparison.left if isinstance(comparison.ops[0], ast.Lt | ast.LtE) else comparison.comparators[0]
    edit = Edit(module.path, module.span(lanes), prefix=f"{' * '.join(start + scaled)} + ")
    return (edit, *dict.fromkeys(_zeros_for_masked_lanes(scene, accesses)))


def _spelt(factors: Sequence[Poly], spellings: dict[Poly, str]) -> list[str]:
    words = [spellings.get(f) or ("" if f.constant is None else str(f.constant)) for f in factors]
    return words if all(words) else []


def _spellings(scene: Scene, comparison: ast.Compare) -> dict[Poly, str]:
    """The values that have a name at the comparison, which nothing assigns again."""
    kernel, values = scene.kernel.node, scene.trace.values
    names = [node for node in ast.walk(kernel) if isinstance(node, ast.Name)]
    stores = Counter(name.id for name in names if isinstance(name.ctx, ast.Store))
    steady = {parameter.arg for parameter in scene.kernel.parameters if not stores[parameter.arg]}
    spellings: dict[Poly, str] = {}
    body: Sequence[ast.stmt] = kernel.body
    while body:
        around = next((s for s in body if s.lineno <= comparison.lineno <= (s.end_lineno or 0)), None)
        earlier = [
            s
            for s in body
            if isinstance(s, ast.Assign | ast.AnnAssign) and s.lineno < getattr(around, "lineno", 0)
        ]
        steady |= {name for name in assigned_names(list(earlier)) if stores[name] == 1}
        if isinstance(around, ast.For):
            spellings |= _loop_variable(scene, around)
        body = [*getattr(around, "body", ()), *getattr(around, "orelse", ())]
        if isinstance(around, ast.If):
            body = around.body if comparison.lineno <= (around.body[-1].end_lineno or 0) else around.orelse
    for name in (name for name in names if name.id in steady and name in values):
        spellings.setdefault(scene.forms[values[name][0]], name.id)
    for call in (node for node in ast.walk(kernel) if isinstance(node, ast.Call) and node in values):
        if called(call) == "program_id" and call.lineno == call.end_lineno:
            spellings.setdefault(scene.forms[values[call][0]], scene.kernel.module.source_of(call))
    return spellings


def _loop_variable(scene: Scene, loop: ast.For) -> dict[Poly, str]:
    """It has no value in the trace where the body only advances pointers."""
    call, target = loop.iter, loop.target
    if not isinstance(call, ast.Call) or not isinstance(target, ast.Name) or call.keywords or not call.args:
        return {}
    if target.id in assigned_names(loop.body) or not all(arg in scene.trace.values for arg in call.args):
        return {}
    nodes = [scene.trace.values[arg][0] for arg in call.args]
    given = [scene.forms[node] for node in nodes]
    start, stop, step = (*([ZERO] if len(given) == 1 else []), *given, ONE)[:3]
    return {start + scene.forms.rounds(apply("cdiv", stop - start, step), nodes[0]) * step: target.id}


def _zeros_for_masked_lanes(scene: Scene, accesses: Sequence[Access]) -> Iterator[Edit]:
    """A lane that a load leaves out is undefined, which matters once lanes are combined."""
    calls = [node for node in ast.walk(scene.kernel.node) if isinstance(node, ast.Call)]
    summed, reduced = (_inputs(scene, calls, names) for names in (_ZERO_IS_NEUTRAL, _OTHER_REDUCTIONS))
    for load in (access.site.node for access in accesses):
        if isinstance(load, ast.Call) and called(load) == "load" and argument(load, 2, "other") is None:
            results = scene.trace.values.get(load, ())
            if not reduced.isdisjoint(results):
                raise Objection(f"the load on line {load.lineno} feeds a reduction, and has no `other` value")
            if not summed.isdisjoint(results):
                yield with_keyword(scene.kernel.module, load, "other=0.0")


def _inputs(scene: Scene, calls: Sequence[ast.Call], names: Sequence[str]) -> set[Node]:
    parts = (
        p for call in calls if called(call) in names for p in (*call.args, getattr(call.func, "value", call))
    )
    pending = [node for part in parts for node in scene.trace.values.get(part, ())]
    found: set[Node] = set()
    while pending:
        node = pending.pop()
        if node not in found:
            found.add(node)
            pending += [] if node in scene.trace.addresses else [*node.operands, *filter(None, [node.next])]
    return found
