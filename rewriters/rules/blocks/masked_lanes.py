"""A lane that a load leaves out is undefined. A mask's fix leaves out more, so they must do no harm."""

import ast
from collections.abc import Collection, Iterable, Iterator, Sequence

from rewriters.findings import Edit
from rewriters.ir.graph import Node, Op, Source
from rewriters.ir.polynomial import ZERO
from rewriters.rules.blocks.scene import Scene
from rewriters.rules.blocks.syntax import Objection, argument, called, with_keyword
from rewriters.triton.trace import Access

_ZERO_IS_NEUTRAL = ("sum", "cumsum", "dot", "xor_sum", "reduce_or")
_OTHER_REDUCTIONS = (
    *("max", "min", "argmax", "argmin", "softmax", "sort", "topk", "histogram"),
    *("cumprod", "reduce", "associative_scan"),
)
_ZERO_FROM_ZEROS = (Op.COPY, Op.CAST, Op.ADD, Op.SUBTRACT, Op.MERGE, Op.CARRIED)


def zeros_for_masked_lanes(
    scene: Scene, comparison: ast.Compare, accesses: Sequence[Access]
) -> Iterator[Edit]:
    """Raises Objection."""
    flow = _Flow(scene, comparison)
    calls = [access.site.node for access in accesses if isinstance(access.site.node, ast.Call)]
    loads = [call for call in calls if called(call) == "load"]
    bare = [load for load in loads if argument(load, 2, "other") is None]
    zeros = set(flow.values(load for load in loads if _is_zero_or_absent(argument(load, 2, "other"))))
    for load in bare:
        results, place = set(flow.values([load])), f"the load on line {load.lineno}"
        if results & flow.inputs(flow.operands(_OTHER_REDUCTIONS)):
            raise Objection(f"{place} feeds a reduction, and has no `other` value")
        summed = [term for term in flow.operands(_ZERO_IS_NEUTRAL) if results & flow.inputs([term])]
        if not all(flow.is_zero(term, zeros) for term in summed):
            raise Objection(f"{place} feeds a sum, to which its masked lanes would still add")
        for access in scene.trace.accesses:
            masked = isinstance(access.mask, Node) and access.mask.sources & Source.LANE
            if not masked and results & flow.inputs(flow.values(_parts(access.site.node))):
                raise Objection(
                    f"{place} feeds the access on line {access.site.node.lineno}, which has no mask"
                )
        if summed:
            yield with_keyword(scene.kernel.module, load, "other=0.0")


class _Flow:
    def __init__(self, scene: Scene, comparison: ast.Compare) -> None:
        self._scene = scene
        syntax = scene.kernel.nodes
        self._calls = [node for node in syntax if isinstance(node, ast.Call)]
        self._quotients = set(self.values(n for n in syntax if isinstance(getattr(n, "op", None), ast.Div)))
        tests = set(self.values([comparison]))
        choices = (call for call in self._calls if called(call) == "where")
        self._ends: set[Node] = set()
        self._ends = {
            *self.values(call for call in choices if tests & self.inputs(self.values(call.args[:1]))),
            *self.values(call for call in self._calls if called(call) in _ZERO_IS_NEUTRAL),
        }

    def values(self, syntax: Iterable[ast.AST]) -> list[Node]:
        return [node for each in syntax for node in self._scene.trace.values.get(each, ())]

    def operands(self, names: Collection[str]) -> list[Node]:
        return self.values(part for call in self._calls if called(call) in names for part in _parts(call))

    def inputs(self, nodes: Iterable[Node]) -> set[Node]:
        """Back to the loads, but not through a sum, or a `where` that picks by the mask."""
        pending, found = list(nodes), set[Node]()
        while pending:
            node = pending.pop()
            if node not in found and node not in self._ends:
                found.add(node)
                pending += [] if node in self._scene.trace.addresses else _sources(node)
        return found

    def is_zero(self, term: Node, zeros: Collection[Node]) -> bool:
        """In the lanes where `zeros` are. Every value is taken for zero until shown otherwise, for loops."""
        nodes = sorted(self.inputs([term]), key=lambda node: node.serial)
        others: set[Node] = set()
        while found := [n for n in nodes if n not in others and n not in zeros and self._escapes(n, others)]:
            others.update(found)
        return term not in others

    def _escapes(self, node: Node, others: Collection[Node]) -> bool:
        if node.op is Op.MULTIPLY:
            return all(operand in others for operand in node.operands)
        if node in self._quotients:
            return node.operands[0] in others
        if node.op in _ZERO_FROM_ZEROS:
            return any(source in others for source in _sources(node))
        return node.op is not Op.SIZE or node.poly != ZERO


def _sources(node: Node) -> list[Node]:
    return [*node.operands, *filter(None, [node.next])]


def _parts(call: ast.AST) -> list[ast.expr]:
    if not isinstance(call, ast.Call):
        return []
    owner = [call.func.value] if isinstance(call.func, ast.Attribute) else []
    return [*owner, *call.args, *(keyword.value for keyword in call.keywords)]


def _is_zero_or_absent(other: ast.expr | None) -> bool:
    return other is None or (isinstance(other, ast.Constant) and other.value == 0)
