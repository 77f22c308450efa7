"""Reads which products of a C++ file are 32-bit, and which a cast or a declaration has widened."""

import re
from collections.abc import Iterator

from rewriters.cuda import files
from rewriters.cuda.casts import WIDE_TYPE, without_casts
from rewriters.precedents import Cast, Kernel, Language

_PATH = "kernel.cu"
_WIDE = re.compile(rf"\b{WIDE_TYPE}\b".encode())


def kernels(source: bytes) -> list[Kernel]:
    try:
        return list(_kernels(source))
    except RecursionError:
        return []


def _kernels(source: bytes) -> Iterator[Kernel]:
    # Imported here, so that a search of a Python project's history loads no C++ parser.
    from rewriters.cuda.source.project import Project
    from rewriters.cuda.source.resolver import Resolver
    from rewriters.cuda.source.syntax import text
    from rewriters.cuda.walk.walker import trace_chain
    from rewriters.cuda.widenings import widening_of
    from rewriters.ir.graph import Op, TooComplex, Width
    from rewriters.sources import SourceTree

    project = Project(SourceTree(".", [_PATH], {_PATH: source}))
    resolver = Resolver(project)
    for function in project.unit(_PATH).functions:
        if function.body is None or b"*" not in (function.body.text or b""):
            continue
        try:
            trace = trace_chain(resolver, [function])
        except TooComplex:
            continue
        narrow: set[str] = set()
        widened: dict[str, Cast] = {}
        for node in trace.graph.nodes:
            if node.op is Op.MULTIPLY and node.site is not None:
                product = without_casts(text(node.site))
                if cast := widening_of(node, trace):
                    widened.setdefault(product, cast)
                elif node.width is not Width.INT64:
                    narrow.add(product)
        yield Kernel(function.name, frozenset(map(text, trace.declared)), frozenset(narrow), widened)


LANGUAGE = Language(
    name="cuda",
    suffixes=files.SUFFIXES,
    may_hold_kernels=files.holds_gpu_code,
    may_widen=lambda lines: bool(_WIDE.search(lines)),
    kernels=kernels,
)
