"""Describes, as plain data, what the process in `triton_process` is to compile."""

import ast
from collections.abc import Sequence
from typing import Any

from bot.evidence.failing_size import wide_arguments
from bot.evidence.signatures import Argument, Signature, Sort
from bot.evidence.subjects import Subject, Subjects, Unsupported, contained
from bot.evidence.triton_process.marks import arithmetic, definitions
from bot.evidence.values import Values
from rewriters.findings import Family, Finding, Misfit
from rewriters.ir.graph import Op
from rewriters.ir.polynomial import Poly, next_power_of_two
from rewriters.python.modules import Function
from rewriters.rules.blocks.ranges import SIZE_RULE

_UNROLLED_ROUNDS = 2
_LARGEST_SIZE = 1024  # wider blocks have the same types, and take long to compile
_SMALL_SIZE = 32  # for blocks with two or three such sides

Job = dict[str, Any]


@contained()
def compile_job(subjects: Subjects, subject: Subject, findings: Sequence[Finding]) -> Job:
    """For findings that one launch reaches. The replies number their products in this order."""
    if any("gluon" in ast.unparse(decorator) for decorator in subject.kernel.node.decorator_list):
        raise Unsupported("Gluon kernels are not compiled")
    signature = Signature(subject)
    misfits = [finding for finding in findings if finding.family is Family.BLOCKS]
    chosen = {size.name: size.value for finding in misfits for size in finding.threshold.sizes}
    chosen = {**_short_loops(subject), **chosen}
    usual = Values(subject.trace.graph, subjects.options, chosen, lambda role: _LARGEST_SIZE)
    small = Values(subject.trace.graph, subjects.options, chosen, lambda role: _SMALL_SIZE)
    first, *others = signature.variants()
    variants = [(first, usual), *((each, usual) for each in others[:1]), (first, small)]
    variants += [(each, small) for each in others]
    # Some backends take any extent. Another one changes no type, unless the extent is what is tested.
    extents = {node.unwrapped().name for _, node in subject.trace.ranges if not misfits}
    ranges = (finding.threshold for finding in misfits if finding.rule == SIZE_RULE)
    fitting = {each.sizes[0].name: each.fits[0] for each in ranges if isinstance(each, Misfit) and each.fits}
    control = Values(subject.trace.graph, subjects.options, chosen | fitting, lambda role: _SMALL_SIZE)
    overflows = [finding for finding in findings if finding.family is Family.OVERFLOW]
    wide = [wide_arguments(subject, signature, finding.overflow, subjects.options) for finding in overflows]
    return {
        "kernel": _place(subject.kernel),
        "products": [_site(subjects, finding) for finding in overflows],
        "follow": not misfits,
        "failing": [
            [arguments, [number for number, each in enumerate(wide) if each == arguments]]
            for position, arguments in enumerate(wide)
            if wide.index(arguments) == position
        ],
        "constexprs": sorted(signature.constexprs),
        "never_specialised": sorted(signature.never_specialised),
        "variants": [
            {name: _plain(argument, values, padded=name in extents) for name, argument in variant.items()}
            for variant, values in variants
        ],
        "control": fitting and {name: _plain(argument, control) for name, argument in first.items()},
    }


def _site(subjects: Subjects, finding: Finding) -> list[Any]:
    """The position is -1 for what is no arithmetic, and so has no instruction to measure."""
    function, node = subjects.function(finding), subjects.node(finding)
    position = next((n for n, each in enumerate(arithmetic(function.node)) if each is node), -1)
    return [*_place(function), position]


def _place(function: Function) -> list[Any]:
    """Names a function in a way that a patch does not change."""
    module = function.module
    return [module.path, function.name, definitions(module.tree, function.name).index(function.node)]


def _short_loops(subject: Subject) -> dict[str, int]:
    """Few rounds for each loop that the compiler unrolls, where the launch leaves that open."""
    unrolled = (node for node in subject.trace.static if node.op is Op.RANGE)
    stops = (node.operands[1].unwrapped().poly for node in unrolled)
    symbols = (stop.symbol for stop in stops if stop and stop.symbol)
    return {symbol.name: _UNROLLED_ROUNDS for symbol in symbols if not symbol.choices}


def _plain(argument: Argument, values: Values, *, padded: bool = False) -> list[Any]:
    value = argument.value
    if isinstance(value, Poly):
        number = values.number(value)
        return [Sort.INTEGER, next_power_of_two(number) if padded and number > 0 else number]
    if isinstance(value, tuple):
        return [Sort.TUPLE, [_plain(item, values) for item in value]]
    return [argument.sort, _place(value) if isinstance(value, Function) else value]
