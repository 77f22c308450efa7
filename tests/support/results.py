"""Hand-built scan results, so that a test of an output format does not depend on the analysis."""

from dataclasses import replace
from pathlib import Path

from bot.repo.checkout import Scan
from bot.repo.results import Result
from bot.repo.settings import Settings
from rewriters import Confidence, Finding, Options, Report, SourceTree
from rewriters.findings import Edge, Edit, Example, Location, Origin, Shape, Size, Span, Threshold

THRESHOLD = Threshold(
    condition="(tokens - 1) * hidden >= 2**31",
    quantity="tokens",
    unit="rows",
    edges=(Edge(31, 419_432, 419_431, 419_432 * 5_120 * 2),),
    example=Example(1_679_999, 5_120, 8_601_594_880, 11_660_288, 1_680_000 * 5_120 * 2),
    sizes=(Size("tokens", 1_680_000, Origin.ASSUMED), Size("hidden", 5_120, Origin.TABLE)),
    element_bytes=2,
    element_bytes_known=False,
)


def span_of(text, source):
    def position(offset):
        return source.count("\n", 0, offset) + 1, offset - source.rfind("\n", 0, offset)

    start = source.index(text)
    return Span(*position(start), *position(start + len(text)))


def finding(source, product, cast=None, path="k.py", **changes):
    edits = (Edit(path, span_of(cast, source), suffix=".to(tl.int64)"),) if cast else ()
    plain = Finding(
        rule="triton-offset-overflow",
        path=path,
        span=span_of(product, source),
        function="kernel",
        expression=" ".join(product.split()),
        confidence=Confidence.HIGH,
        fingerprint="f00d",
        shape=Shape.PROGRAM_ID,
        threshold=THRESHOLD,
        launch=Location(path, 9),
        edits=edits,
    )
    return replace(plain, **changes)


def result(source, *findings, path="k.py", skipped=()):
    tree = SourceTree(Path.cwd(), [path], {path: source if isinstance(source, bytes) else source.encode()})
    report = Report(findings, skipped=tuple(skipped), functions=1)
    return Result(Scan(tree, Settings(), Options(), report, (path,)), Confidence.MEDIUM)
