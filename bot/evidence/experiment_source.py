"""Writes an experiment as Python. The project's text goes in as identifiers or through `repr`."""

from collections.abc import Collection

from bot.evidence.experiments import Buffer, Experiment
from bot.evidence.signatures import Argument, Sort
from rewriters.findings import Family
from rewriters.ir.notation import written
from rewriters.ir.polynomial import Poly
from rewriters.python.modules import Function, Module


def source_of(experiment: Experiment, paths: Collection[str]) -> str:
    """The part of a reproduction that is about its kernel. `paths` are the tree's files."""
    finding, kernel = experiment.finding, experiment.subject.kernel
    folder, dotted = import_path(kernel.module, paths)
    assert finding.launch is not None
    fault = "overflows" if finding.family is Family.OVERFLOW else "fails"
    place = f"{finding.path}:{finding.span.line}"
    variables = ", ".join(symbol.name for symbol in experiment.cases["at"])
    lines = [
        f"FINDING = {f'{place}: {finding.expression} {fault} when {finding.threshold.condition}'!r}",
        *([f"GUESSES = {list(finding.guesses)!r}"] if finding.guesses else []),
        f"FOLDER, MODULE, KERNEL = {folder!r}, {dotted!r}, {kernel.name!r}",
        "CASES = {",
        *(
            f"    {name!r}: dict({', '.join(f'{symbol.name}={value:_}' for symbol, value in case.items())}),"
            for name, case in experiment.cases.items()
        ),
        "}",
        "",
        "",
        f"def launch({variables}):",
        f"    {f'The grid and the arguments, as at {finding.launch.path}:{finding.launch.line}.'!r}",
        f"    grid = ({''.join(f'{written(axis)}, ' for axis in experiment.grid).rstrip()})",
        "    return grid, dict(",
        *(
            f"        {name}={_argument(experiment, argument, experiment.buffers.get(name), paths)},"
            for name, argument in experiment.arguments.items()
        ),
        *([] if "num_warps" in experiment.arguments else [f"        num_warps={_warps(experiment)},"]),
        "    )",
    ]
    return "\n".join(lines) + "\n"


def import_path(module: Module, paths: Collection[str]) -> tuple[str, str]:
    """The folder to import from, and the module's name there."""
    parts = module.path.removesuffix(".py").removesuffix("/__init__").split("/")
    # A package need not have an `__init__.py`, but the file's own imports may name it.
    imported = {each.module.partition(".")[0] for each, *_ in module.imports.values() if not each.level}
    packages = (
        at
        for at, part in enumerate(parts[:-1])
        if part in imported - {"triton", "torch"} or "/".join([*parts[: at + 1], "__init__.py"]) in paths
    )
    start = next(packages, len(parts) - 1)
    return "/".join(parts[:start]) or ".", ".".join(parts[start:])


def _warps(experiment: Experiment) -> int:
    return 4 if experiment.widest_block <= 2048 else 16


def _argument(
    experiment: Experiment, argument: Argument, buffer: Buffer | None, paths: Collection[str]
) -> str:
    value = argument.value
    if buffer:
        parts = [written(buffer.count), *([repr(value)] if value else [])]
        if buffer.indexes and "int" in str(value):
            parts.append(f"largest_index={written(buffer.largest_index or Poly.of(0))}")
        return f"Tensor({', '.join(parts)})"
    if isinstance(value, Poly):
        return written(experiment.formulas[value])
    if isinstance(value, tuple):
        return f"({''.join(f'{_argument(experiment, item, None, paths)}, ' for item in value).rstrip()})"
    if isinstance(value, Function):
        return f"function({import_path(value.module, paths)[1]!r}, {value.name!r})"
    if argument.sort is Sort.LIBRARY:
        return "function({!r}, {!r})".format(*str(value).rpartition(".")[::2])
    return (
        f"float({str(value)!r})"
        if str(value) in ("inf", "-inf", "nan") and type(value) is float
        else repr(value)
    )
