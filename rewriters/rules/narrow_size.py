"""A 64-bit size is stored in a 32-bit field."""

from collections.abc import Iterator

from rewriters.findings import Finding, Options, Plan
from rewriters.ir.routines import Routine
from rewriters.ranking.judge import narrowings
from rewriters.rules.overflow import finding
from rewriters.rules.registry import rule

_RULE = "cuda-narrow-size"
_NO_CAST = Plan(objection="a cast cannot help: widen the field, or check or clamp the size")


@rule("cuda")
def narrow_sizes(routine: Routine, options: Options) -> Iterator[Finding]:
    for lowering in routine.lowerings():
        for verdict in narrowings(lowering.graph, options):
            syntax = routine.syntax_of(verdict.obligation.node)
            ignores = routine.ignores(routine.path)
            if syntax is not None and not ignores.silences(routine.spelling(syntax).span, _RULE):
                yield finding(_RULE, routine, syntax, verdict, lowering, _NO_CAST)
