"""Evidence for or against a verdict that only this front end has."""

from dataclasses import replace

from rewriters.findings import Confidence
from rewriters.ir.graph import Node, Op, Source, ancestors
from rewriters.ir.polynomial import Symbol
from rewriters.python.launches import Launch
from rewriters.ranking import names
from rewriters.ranking.judge import Judgement, Verdict, tensor_of
from rewriters.ranking.plausible import Role
from rewriters.triton.trace import Trace

_FEW_ROWS = 256


def weighed(judgement: Judgement, trace: Trace, launch: Launch | None) -> Judgement:
    overflows: dict[Node, Verdict] = {}
    for node, verdict in judgement.overflows.items():
        guesses = _guesses(verdict, trace, launch) if verdict.confidence is Confidence.HIGH else ()
        overflows[node] = (
            replace(verdict, confidence=Confidence.MEDIUM, guesses=guesses) if guesses else verdict
        )
    return replace(judgement, overflows=overflows)


def _guesses(verdict: Verdict, trace: Trace, launch: Launch | None) -> tuple[str, ...]:
    if verdict.driver is None:
        return ()
    driver, role = verdict.driver
    receivers = [n for n in trace.declared if n.name and n.poly is not None and n.poly.symbol is driver]
    if role in (Role.TOKENS, Role.ELEMENTS) and receivers and trace.static.issuperset(receivers):
        # Each new value costs a compilation, which nobody pays for sizes that a workload sets.
        return (f"`{receivers[0].name}` is a compile-time constant, so it may only ever be small",)
    tuning = launch.tuning if launch and role is Role.TOKENS else []
    steps = {g.most for g in tuning if g.most > 0 and g.value.symbol and g.value.symbol.name == driver.name}
    if len(steps) > 1 and max(steps) <= _FEW_ROWS:
        return (f"the launch is tuned for `{driver.name}` up to {max(steps)}, so it may only ever be small",)
    if _is_unrolled(verdict.node, driver, trace):
        return ("its index runs in an unrolled loop, so it may only ever be small",)
    if role is Role.ELEMENTS:
        indexed = (
            tensor_of(sink.node)
            for sink in trace.graph.sinks
            if sink.node.ancestry >> verdict.node.number & 1
        )
        for tensor in indexed:
            if tensor and names.holds_indices(tensor.name):
                return (f"`{tensor.name}` is named like a small tensor",)
    return ()


def _is_unrolled(product: Node, driver: Symbol, trace: Trace) -> bool:
    """Whether the size that grows gets into the product only as the end of a `static_range`."""
    if product.sources & (Source.PROGRAM | Source.LOADED):
        return False
    loops = [node for node in ancestors([product]) if node.op is Op.RANGE]
    scales = ancestors(operand for operand in product.operands if operand.uniform)
    in_scale = any(node.poly and (driver in node.poly.symbols or not node.poly.symbol) for node in scales)
    return bool(loops) and trace.static.issuperset(loops) and not in_scale
