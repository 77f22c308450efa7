"""Scans a Python file's Triton functions, and the CUDA source in its strings."""

from collections.abc import Callable, Sequence

from rewriters.findings import Options, Report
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
        return Report(
            findings=tuple(sorted(own.findings + strings.findings, key=lambda f: (f.span, f.rule))),
            left_alone=own.left_alone + strings.left_alone,
            skipped=own.skipped + strings.skipped,
            functions=own.functions + strings.functions,
            entries=own.entries + strings.entries,
        )
