"""Guesses and doubts about a verdict that only this front end knows of."""

import re
from dataclasses import replace

from rewriters.cuda import library, naming
from rewriters.cuda.syntax import last_name, sides
from rewriters.cuda.trace import Trace
from rewriters.findings import Confidence, Origin
from rewriters.ir.graph import Node, Use, Width
from rewriters.ranking.judge import Verdict


def weighed(verdict: Verdict, trace: Trace) -> Verdict:
    sizes = [size.name for size in verdict.threshold.sizes if size.origin is Origin.TABLE]
    guesses = [f"`{name}` depends on a branch that is not followed" for name in sizes if name in trace.chosen]
    if verdict.driver and (peers := naming.count_of_peers_in(trace.target.code)):
        guesses.append(f"`{peers}` suggests an exchange between GPUs, whose buffers have a fixed size")
    if capacity := _capacity_for(verdict, trace):
        guesses.append(f"a check holds it to `{capacity}`, whose value is not visible")
    if trace.target.broken:
        guesses.append("a part of the function could not be parsed")
    doubts = [f"`{trace.deliberate}` suggests that 32 bits are chosen on purpose"] if trace.deliberate else []
    if state := _random_state_fed_by(verdict.node, trace):
        doubts.append(f"it reaches no address, and `{state}` is named like a random generator's state")
    dispatch = library.deliberate(trace.target.place.unit.code)
    if dispatch and verdict.node.width is Width.UNKNOWN:
        doubts.append(f"`{dispatch}` suggests that its type is chosen by size")
    for factor in sides(verdict.node.site):
        kind = trace.values[factor].type if factor in trace.values else None
        name = (kind.name or last_name(factor) * (factor.type == "call_expression")) if kind else ""
        if kind and kind.is_unknown and re.search("(?i)long|64", name):
            doubts.append(f"`{name}` is not visible, and is named like a 64-bit type")
    if verdict.stretched and (guesses or len(verdict.guesses) > 1):
        doubts.append("it takes unusual sizes as well as guesses")
    if verdict.tensor and naming.is_thin(verdict.tensor.name):
        (doubts if guesses or verdict.guesses else guesses).append(
            f"`{verdict.tensor.name}` is named like a small tensor"
        )
    confidence = Confidence.LOW if doubts else Confidence.MEDIUM if guesses else Confidence.HIGH
    threshold = verdict.threshold
    return replace(
        verdict,
        threshold=replace(threshold, unit="blocks")
        if threshold.quantity.startswith("gridDim.")
        else threshold,
        confidence=confidence if verdict.confidence.at_least(confidence) else verdict.confidence,
        guesses=tuple(dict.fromkeys([*doubts, *verdict.guesses, *guesses])),
    )


def _random_state_fed_by(product: Node, trace: Trace) -> str | None:
    if not naming.mentions_random_state(trace.target.code):
        return None
    # By operands, since an equal product elsewhere has the same number.
    fed = {product: None}
    for node in trace.graph.nodes[product.serial :]:
        if any(operand in fed for operand in node.operands):
            fed[node] = None
    if any(sink.node in fed and sink.use is not Use.WIDENING for sink in trace.graph.sinks):
        return None
    holder = next((node.name for node in fed if node.name), "")
    return holder if naming.is_random_state(holder) else None


def _capacity_for(verdict: Verdict, trace: Trace) -> str | None:
    """The limit on a product of the growing size and another: a buffer with a value a row limits nothing."""
    grows = verdict.driver[0].name if verdict.driver else ""
    sizes = {size.name for size in verdict.threshold.sizes}
    return next((limit for held, limit in trace.capacities if grows in held and len(held & sizes) > 1), None)
