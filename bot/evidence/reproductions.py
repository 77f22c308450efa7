"""Writes an operation's test. The project's text goes in only as identifiers, or through `repr`."""

import keyword
import re
import subprocess
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, count
from string import Template

from bot.evidence.arguments import Tensor
from bot.evidence.experiments import Experiment, plan
from bot.evidence.subjects import Subjects, Unsupported
from bot.repo.checkout import Scan
from bot.text.templating import TEMPLATES
from rewriters.findings import GIB, Operation
from rewriters.ir.notation import written
from rewriters.ir.polynomial import Poly, Symbol
from rewriters.python.modules import Module

MARK = b"Written by int64bot."  # in the first line
_SIZE = Poly.of(Symbol("size"))
_BACKWARD = re.compile(r" *# backward: begin\n(.*?) *# backward: end\n", re.DOTALL)


@dataclass(frozen=True)
class Reproduction:
    operation: Operation
    file_name: str = ""
    text: str = ""  # empty where none could be written
    reason: str = ""  # why not
    calls: str = ""  # the function or class
    folder: str = ""  # of the checkout, from which that is imported
    quantity: str = ""  # the size that grows
    sizes: Mapping[str, int] = field(default_factory=dict)  # "below" the overflow, and "at" it
    gpu_bytes: int = 0


def reproductions(scan: Scan, operations: Iterable[Operation], names: set[str]) -> Iterator[Reproduction]:
    """Nothing of the project's is run. `names` are the file names in use."""
    subjects, paths = Subjects(scan.tree, scan.options), set(scan.tree.paths)
    for operation in operations:
        try:
            experiment = plan(subjects, operation)
            folder, module = _import_path(experiment.callee.forward.module, paths)
            words = "_".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z0-9]+", operation.name[:100])).lower()
            text = _source(experiment, module, words)
        except Unsupported as reason:
            yield Reproduction(operation, reason=str(reason))
            continue
        stems = chain([f"test_{words}_large"], (f"test_{words}_large_{number}" for number in count(2)))
        names.add(name := next(f"{stem}.py" for stem in stems if f"{stem}.py" not in names))
        yield Reproduction(
            operation,
            name,
            _formatted(text, scan.settings.line_length or 110),
            calls=experiment.callee.name,
            folder=folder,
            quantity=f"{experiment.call.tensor}.shape[{experiment.call.axis}]",
            sizes={"below": experiment.small, "at": experiment.large},
            gpu_bytes=experiment.gpu_bytes,
        )


def _source(experiment: Experiment, module: str, words: str) -> str:
    callee, template = experiment.callee, (TEMPLATES / "reproduction.py.in").read_text()
    if callee.name in re.findall(r"^(?:def|import) (\w+)", template, re.MULTILINE):
        raise Unsupported(f"the test has a `{callee.name}` of its own")
    return Template(_BACKWARD.sub(r"\1" if callee.backward else "", template)).substitute(
        name=callee.name,
        module=module,
        words=words,
        call=f"{callee.name}.apply" if callee.forward.owner else callee.name,
        small=f"{experiment.small:_}",
        large=f"{experiment.large:_}",
        gib=experiment.gpu_bytes // GIB,
        arguments=", ".join(f"{name}={_literal(value)}" for name, value in experiment.call.given.items()),
        differentiated=".requires_grad_(dtype.is_floating_point)" if callee.backward else "",
    )


def _literal(value: object) -> str:
    if isinstance(value, Tensor):
        dtype = [f"dtype=torch.{value.dtype}"] if value.dtype else []
        return f"tensor({', '.join([*map(_literal, value.shape), *dtype])})"
    if isinstance(value, Poly):  # the size that grows has taken on the project's names for it
        return written(value.substitute(lambda atom: _SIZE if isinstance(atom, Symbol) else None))
    return repr(value)


def _import_path(module: Module, paths: Collection[str]) -> tuple[str, str]:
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
    if not all(part.isidentifier() and not keyword.iskeyword(part) for part in parts[start:]):
        raise Unsupported("its file has a name that cannot be imported")
    return "/".join(parts[:start]) or ".", ".".join(parts[start:])


def _formatted(text: str, length: int) -> str:
    options = ["--isolated", "--line-length", str(min(length, 320))]
    command = [sys.executable, "-P", "-m", "ruff", "format", *options, "-"]
    return subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout.decode()
