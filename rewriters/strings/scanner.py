"""Scans a Python file's Triton functions, and the CUDA source in its strings."""

from collections.abc import Callable, Sequence

from rewriters.findings import LeftAlone, Options, Report
from rewriters.ignores import IGNORED
from rewriters.python.files import holds_cuda
from rewriters.scanner import Scanner
from rewriters.sources import SourceTree
from rewriters.triton.reader import Reader


class PythonScanner(Scanner):
    def __init__(
        self,
        rules: Sequence[str],
        tree: SourceTree,
        options: Options,
        cuda_scanner: Callable[[SourceTree, Options], Scanner],
    ) -> None:
        self._python, self._cuda_scanner = Reader(tree, options), cuda_scanner
        super().__init__("triton", rules, self._python, options)

    def _scan(self, path: str) -> Report:
        own, project = super()._scan(path), self._python.project
        if not holds_cuda(project.tree.read(path)):
            return own
        from rewriters.strings.program import Program

        strings = Program(self._python, project.module(path), self._options).report(self._cuda_scanner)
        # A Python comment may speak for a whole string.
        ignores = self._python.ignores(path)
        kept = tuple(
            f
            for f in strings.findings
            if not any(ignores.silences(at, f.rule) for at in (f.span, *(edit.span for edit in f.edits)))
        )
        silenced = tuple(
            LeftAlone(path, f.span, f.function, f.expression, IGNORED, ignored=True)
            for f in strings.findings
            if f not in kept
        )
        unused = ignores.unused(path, [gap.function for gap in own.skipped])
        return Report(
            findings=tuple(sorted(own.findings + kept, key=lambda f: (f.span, f.rule))),
            left_alone=own.left_alone + strings.left_alone + silenced,
            skipped=own.skipped + strings.skipped,
            functions=own.functions + strings.functions,
            entries=own.entries + strings.entries,
            unused_ignores=tuple(sorted([*unused, *strings.unused_ignores])),
            size_names=own.size_names | strings.size_names,
        )
