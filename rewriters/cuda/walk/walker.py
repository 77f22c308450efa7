"""Walks a chain of calls into the shared data-flow graph."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from rewriters.cuda.source.resolver import Resolver
from rewriters.cuda.source.units import Function
from rewriters.cuda.walk import calls, expansions, expressions, library, naming, statements
from rewriters.cuda.walk.launches import TurnOver
from rewriters.cuda.walk.slicing import Aim, Slices
from rewriters.cuda.walk.state import Walk
from rewriters.cuda.walk.trace import Trace


class _Walker(Walk):
    evaluate = expressions.evaluate
    function_or_macro = expansions.function_or_macro
    call = calls.evaluate_call
    statement = statements.run_statement
    run = statements.run
    run_closure = statements.run_closure


def trace_chain(
    resolver: Resolver,
    chain: Sequence[Function],
    slices: Slices | None = None,
    turn: int = 0,
    bindings: dict[str, Any] | None = None,
    aim: Aim = Aim.RESULT,
) -> Trace:
    """Walks the first function of `chain` and the calls that lead on to the last, which is reported on.

    Without `slices`, no statement is passed over.
    """
    trace = Trace(chain[-1], turn=turn, whole=slices is None)
    with suppress(TurnOver):
        walker = _Walker(resolver, trace, tuple(chain), slices, aim)
        walker.run(chain[0], bindings or {}, [], None, chain[0].on_device)
    # Host code needs no launch: its sizes have the names that its author gave them.
    target = trace.target
    trace.graph.launched |= not target.on_device or (target.on_host and naming.is_count(target.name))
    for function in chain:
        if sign := library.deliberate(function.code):
            trace.deliberate = sign
    if slices and (trace.graph.sinks or trace.returns_a_product):
        naming.assign_roles(trace)
    return trace
