"""Which of a launch's integers arrive as 64-bit at the size where a finding says that the kernel fails."""

from collections.abc import Sequence
from typing import Any

from bot.evidence.signatures import Argument, Signature, Sort
from bot.evidence.subjects import Subject
from bot.evidence.values import Values
from rewriters.findings import Options, Threshold
from rewriters.ir.polynomial import Poly

_WIDE, _NARROW = 2**31, 2  # only the type matters


def wide_arguments(
    subject: Subject, signature: Signature, threshold: Threshold, options: Options
) -> dict[str, list[Any]]:
    """Only those that must be wide: with 1 for each open size, and whichever factor it is that grows."""
    sizes = {size.name: size.value for size in threshold.sizes}
    growing = threshold.growing
    least = sizes | dict.fromkeys(growing, 1)
    ways = [
        Values(subject.trace.graph, options, least | {name: threshold.edges[0].size}, lambda role: 1)
        for name in growing
    ]
    return {
        name: _typed(argument, ways)
        for name, arguments in signature.options.items()
        for argument in arguments
        if name not in signature.constexprs and _is_wide(argument, ways)
    }


def _is_wide(argument: Argument, ways: Sequence[Values]) -> bool:
    value = argument.value
    if isinstance(value, tuple):
        return any(_is_wide(item, ways) for item in value)
    return isinstance(value, Poly) and all(values.number(value) >= _WIDE for values in ways)


def _typed(argument: Argument, ways: Sequence[Values]) -> list[Any]:
    if isinstance(argument.value, tuple):
        return [Sort.TUPLE, [_typed(item, ways) for item in argument.value]]
    return [Sort.INTEGER, _WIDE if _is_wide(argument, ways) else _NARROW]
