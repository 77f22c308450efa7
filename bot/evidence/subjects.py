"""Leads from a Triton finding back to its kernel, its launch and its syntax."""

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

from rewriters.findings import Finding, Options
from rewriters.ir.graph import TooComplex
from rewriters.python.launches import Launch
from rewriters.python.modules import Function
from rewriters.sources import SourceTree, UnreadableSource
from rewriters.triton.reader import Reader
from rewriters.triton.trace import Trace
from rewriters.triton.tracing import trace_kernel


class Unsupported(Exception):
    """The message says why no evidence can be had. `code` stands in backticks."""


@contextmanager
def contained() -> Iterator[None]:
    """One odd kernel must not cost the user all the others."""
    try:
        yield
    except Unsupported:
        raise
    except (TooComplex, UnreadableSource) as error:
        raise Unsupported(str(error)) from error
    except RecursionError as error:
        raise Unsupported("it is nested too deeply") from error
    except Exception as error:
        raise Unsupported(f"a fault in int64bot ({error!r}); please report it") from error


@dataclass(frozen=True, eq=False)
class Subject:
    kernel: Function  # the finding's function, or a kernel that calls it
    launch: Launch | None
    trace: Trace


class Subjects:
    def __init__(self, tree: SourceTree, options: Options) -> None:
        self.options = options
        self._reader = Reader(tree, options)
        self.project = self._reader.project
        self._traced = cache(self._trace)

    def _trace(self, kernel: Function) -> list[Subject]:
        launches: list[Launch | None] = [*self._reader.launches.of(kernel)]
        return [
            Subject(kernel, e, trace_kernel(self.project, kernel, e, self.options))
            for e in launches or [None]
        ]

    def function(self, finding: Finding) -> Function:
        named = self.project.module(finding.path).named.get(finding.function, [])
        for function in reversed(named):
            if function.node.lineno <= finding.span.line <= (function.node.end_lineno or 0):
                return function
        raise Unsupported("the file has changed since it was analysed")

    def node(self, finding: Finding) -> ast.AST:
        function = self.function(finding)
        for node in ast.walk(function.node):
            on_line = isinstance(node, ast.expr | ast.AugAssign) and node.lineno == finding.span.line
            if on_line and function.module.span(node) == finding.span:  # type: ignore[arg-type]
                return node
        raise Unsupported("the file has changed since it was analysed")

    def of(self, finding: Finding) -> Subject:
        """The launch that the finding names, as it reaches the finding's code."""
        for subject in self.reaching(finding):
            if (subject.launch and subject.launch.location) == finding.launch:
                return subject
        raise Unsupported("no kernel was found that reaches this code")

    def launched(self, path: str, name: str) -> list[Function]:
        """The kernels of that name, without helpers."""
        named = self.project.module(path).named.get(name, [])
        return [f for f in named if self.project.is_jit(f) and self._reader.launches.of(f)]

    def as_launched_from(self, kernel: Function, path: str) -> Subject:
        """With a launch in that file, if there is one."""
        return min(
            self._traced(kernel), key=lambda each: not each.launch or each.launch.location.path != path
        )

    def reaching(self, finding: Finding) -> Iterator[Subject]:
        node = self.node(finding)
        for kernel in self._reader.kernels_reaching(self.function(finding))[0]:
            yield from (subject for subject in self._traced(kernel) if node in subject.trace.values)
