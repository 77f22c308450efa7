"""A check of the analysis: the 32-bit products in addresses that its report does not mention."""

from collections.abc import Iterable

from bot.evidence.results import Product
from bot.evidence.triton_process.marks import Site, arithmetic, definitions
from bot.repo.checkout import Scan
from rewriters import analyse
from rewriters.findings import Family, Report, Span
from rewriters.python.project import Project


class Accounts:
    def __init__(self, scan: Scan, project: Project) -> None:
        self._scan, self._project = scan, project
        self._reports: dict[str, Report] = dict.fromkeys(scan.targets, scan.report)

    def missing(self, sites: Iterable[Site]) -> tuple[Product, ...]:
        """Vendored code is not reported on, and an ignored line is the maintainer's word that it is safe."""
        found = []
        for path, name, which, position in (site for site in sites if site[0] not in self._scan.tree.others):
            module = self._project.module(path)
            node = arithmetic(definitions(module.tree, name)[which])[position]
            span = module.span(node)
            ignored = module.ignores.on(span, "triton-offset-overflow")
            if not ignored and not any(_within(span, each) for each in self._spans(path)):
                found.append(Product(path, span, name, " ".join(module.source_of(node).split())))
        return tuple(found)

    def _spans(self, path: str) -> list[Span]:
        if path not in self._reports:  # a helper, in a file that was not asked about
            self._reports[path] = analyse(self._scan.tree, [path], self._scan.options)
        reports = self._scan.report, self._reports[path]  # the first has all the kernels of its operations
        overflows = (f for report in reports for f in report.findings if f.family is Family.OVERFLOW)
        left_alone = (each for report in reports for each in report.left_alone)
        return [f.span for f in overflows if f.path == path] + [p.span for p in left_alone if p.path == path]


def _within(inner: Span, outer: Span) -> bool:
    starts = (outer.line, outer.column) <= (inner.line, inner.column)
    return starts and (inner.end_line, inner.end_column) <= (outer.end_line, outer.end_column)
