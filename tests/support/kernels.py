"""Analyses and fixes Triton source that a test writes inline."""

import textwrap

from rewriters import Confidence, Options, SourceTree, analyse, rewrite

HEADER = "import torch\nimport triton\nimport triton.language as tl\n"
PATH = "kernels.py"


def module(text):
    return HEADER + textwrap.dedent(text)


def tree_of(source, **others):
    """`others` are more files, with `__` for a slash and no suffix."""
    files = {PATH: source} | {f"{name.replace('__', '/')}.py": text for name, text in others.items()}
    contents = {path: text if isinstance(text, bytes) else text.encode() for path, text in files.items()}
    return SourceTree("project", contents, contents)


def overflows(report):
    return [finding for finding in report.findings if finding.family == "overflow"]


def shown(tree, targets=None, **options):
    report = analyse(tree, targets, Options(**options))
    assert report.skipped == ()
    return [f for f in overflows(report) if f.confidence.at_least(Confidence.MEDIUM)]


def findings_in(text, **options):
    return shown(tree_of(module(text)), **options)


def only_finding(text, **options):
    (finding,) = findings_in(text, **options)
    return finding


def check_marks(source, **others):
    """Lines that end in `# high` or `# medium` have findings of that confidence, and no others do."""
    tree = tree_of(source, **others)
    expected = {
        (path, number, mark)
        for path in tree.paths
        for number, line in enumerate(tree.read(path).decode().splitlines(), 1)
        if (mark := line.rpartition("  # ")[2]) in ("high", "medium")
    }
    found = {(f.path, f.span.line, f.confidence.value) for f in shown(tree)}
    assert found == expected, found ^ expected


def fixed(source, limit=None, **others):
    """The bytes of the first file with everything that `scan` shows fixed."""
    tree = tree_of(source, **others)
    patch = rewrite(tree, shown(tree, [PATH]), line_limit=lambda path: limit)
    assert patch.declined == ()
    (change,) = patch.changes
    assert shown(tree.with_contents({PATH: change.after}), [PATH]) == []
    return change.after


ROWS = """
def launch(x):
    n_rows, n_cols = x.shape
    kernel[(n_rows,)](x, x.stride(0), n_cols, BLOCK=triton.next_power_of_2(n_cols))
"""


def row_kernel(*lines, signature="x, stride, n_cols, BLOCK: tl.constexpr", launch=ROWS):
    body = "".join(f"    {line}\n" for line in ("cols = tl.arange(0, BLOCK)", *lines))
    return f"@triton.jit\ndef kernel({signature}):\n{body}{launch}"


STORE = "tl.store(x + start + cols, 0.0, mask=cols < n_cols)"
