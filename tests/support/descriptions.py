"""Hand-built findings and patches for the tests of precedents and descriptions, and GitHub's own parser."""

from dataclasses import dataclass, field, replace
from html.parser import HTMLParser

import cmarkgfm
from cmarkgfm.cmark import Options

from bot.propose.description import describe
from bot.repo.settings import Settings
from bot.repo.units import findings_of
from bot.text.links import WebRepository
from rewriters.findings import (
    Confidence,
    Edge,
    Edit,
    Entry,
    Example,
    FileChange,
    Finding,
    Location,
    Operation,
    Origin,
    Outcome,
    Patch,
    Report,
    Shape,
    Size,
    Span,
    Threshold,
)
from rewriters.sources import SourceTree

REPOSITORY = WebRepository("https://github.com", "acme", "kernels")
COMMIT = "0123456789abcdef0123456789abcdef01234567"
CAST = ".to(tl.int64)"

THRESHOLD = Threshold(
    condition="(batch * seq_len - 1) * width >= 2**31",
    quantity="batch * seq_len",
    unit="rows",
    edges=(Edge(31, 419_432, 419_431, 419_432 * 5_120 * 2),),
    example=Example(1_679_999, 5_120, 8_601_594_880, 11_660_288, 1_680_000 * 5_120 * 2),
    sizes=(
        Size("batch", 4, Origin.ASSUMED),
        Size("seq_len", 420_000, Origin.SETTINGS),
        Size("width", 5_120, Origin.TABLE),
    ),
    element_bytes=2,
    element_bytes_known=False,
)


def kernel_source(name="scale_rows", cast=""):
    return f"""import triton
import triton.language as tl


@triton.jit
def {name}(x_ptr, row_stride, factor, BLOCK: tl.constexpr):
    row = tl.program_id(0){cast}
    pointers = x_ptr + row * row_stride + tl.arange(0, BLOCK)
    tl.store(pointers, tl.load(pointers) * factor)
"""


def finding(path="ops/scale.py", function="scale_rows", **changes):
    """The finding in `kernel_source()`."""
    plain = Finding(
        rule="triton-offset-overflow",
        path=path,
        span=Span(8, 24, 8, 40),
        function=function,
        expression="row * row_stride",
        confidence=Confidence.HIGH,
        fingerprint=f"{path}:{function}",
        shape=Shape.PROGRAM_ID,
        threshold=THRESHOLD,
        launch=Location(path, 20),
        edits=(Edit(path, Span(7, 11, 7, 27), suffix=CAST),),
    )
    return replace(plain, **changes)


def operation(*findings, name=None, **changes):
    first, functions = findings[0], tuple(dict.fromkeys((f.path, f.function) for f in findings))
    entry = Entry(name or first.function, first.path, 20, functions)
    return replace(Operation(entry, first.confidence, (), findings, (), Outcome.MENDED), **changes)


def patch_of(*units, **changes):
    """A finding is an operation by itself."""
    operations = tuple(each if isinstance(each, Operation) else operation(each) for each in units)
    findings = tuple(findings_of(*units))
    before, after = kernel_source().encode(), kernel_source(cast=CAST).encode()
    files = tuple(FileChange(path, before, after) for path in dict.fromkeys(f.path for f in findings))
    return replace(
        Patch(files, findings, checks=("Every changed file parses.",), operations=operations), **changes
    )


def described(root, patch=None, **changes):
    arguments = {
        "tree": SourceTree(root, ()),
        "report": Report(),
        "patch": patch or patch_of(finding()),
        "remaining": (),
        "precedents": (),
        "repository": REPOSITORY,
        "commit": COMMIT,
        "settings": Settings(),
    }
    return describe(**arguments | changes)


@dataclass
class Page:
    tags: list[str] = field(default_factory=list)
    links: list[str] = field(default_factory=list)
    text: str = ""
    live_text: str = ""  # outside code and links: where GitHub looks for mentions and references


def page(markdown):
    """What cmark-gfm makes of it, with raw HTML let through as GitHub does."""
    result, open_tags = Page(), []

    class Reader(HTMLParser):
        def handle_starttag(self, tag, attributes):
            result.tags.append(tag)
            result.links += [value for key, value in attributes if key in ("href", "src")]
            open_tags.append(tag)

        def handle_endtag(self, tag):
            while open_tags and open_tags.pop() != tag:
                pass

        def handle_comment(self, data):
            result.tags.append("comment")

        def handle_data(self, data):
            result.text += data
            result.live_text += " " if {"code", "a"} & set(open_tags) else data

    reader = Reader()
    options = Options.CMARK_OPT_UNSAFE | Options.CMARK_OPT_FOOTNOTES
    reader.feed(cmarkgfm.github_flavored_markdown_to_html(markdown, options))
    reader.close()
    return result
