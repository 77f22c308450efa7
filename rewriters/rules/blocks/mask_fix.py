"""Adds the block's start to the side of a mask that counts lanes."""

import ast
from collections import Counter
from collections.abc import Sequence

from rewriters.findings import Edit
from rewriters.ir.polynomial import ONE, ZERO, Poly, apply
from rewriters.python.modules import assigned_names, walk
from rewriters.rules.blocks.masked_lanes import zeros_for_masked_lanes
from rewriters.rules.blocks.scene import Scene
from rewriters.rules.blocks.syntax import Objection, called
from rewriters.triton.trace import Access, Site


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
    return (edit, *dict.fromkeys(zeros_for_masked_lanes(scene, comparison, accesses)))


def _spelt(factors: Sequence[Poly], spellings: dict[Poly, str]) -> list[str]:
    words = [spellings.get(f) or ("" if f.constant is None else str(f.constant)) for f in factors]
    return words if all(words) else []


def _spellings(scene: Scene, comparison: ast.Compare) -> dict[Poly, str]:
    """The values that have a name at the comparison, which nothing assigns again."""
    kernel, values = scene.kernel.node, scene.trace.values
    names = [node for node in walk(kernel) if isinstance(node, ast.Name)]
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
    for call in (node for node in walk(kernel) if isinstance(node, ast.Call) and node in values):
        if called(call) == "program_id" and call.lineno == call.end_lineno:
            spellings.setdefault(scene.forms[values[call][0]], scene.kernel.module.source_of(call))
    return spellings


def _loop_variable(scene: Scene, loop: ast.For) -> dict[Poly, str]:
    """It has no value in the trace where the body only advances pointers."""
    call, target = loop.iter, loop.target
    if not isinstance(call, ast.Call) or not isinstance(target, ast.Name) or not call.args:
        return {}
    if any(keyword.arg in (None, "arg2", "step") for keyword in call.keywords):
        return {}
    if target.id in assigned_names(loop.body) or not all(arg in scene.trace.values for arg in call.args):
        return {}
    nodes = [scene.trace.values[arg][0] for arg in call.args]
    given = [scene.forms[node] for node in nodes]
    start, stop, step = (*([ZERO] if len(given) == 1 else []), *given, ONE)[:3]
    return {start + scene.forms.rounds(apply("cdiv", stop - start, step), nodes[0]) * step: target.id}
