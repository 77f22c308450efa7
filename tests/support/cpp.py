"""Analyses, fixes, compiles and runs C++ that a test writes inline."""

import shutil
import subprocess
import textwrap

from rewriters import Confidence, Options, SourceTree, analyse, rewrite

PATH = "src/kernels.cu"
HEADER = (
    "#include <algorithm>\n#include <cassert>\n#include <climits>\n#include <cstdint>\n#include <cstdio>\n"
)

# Lets g++ compile a kernel, and a test call it as one thread of one block.
ON_THE_CPU = """
#define __global__
#define __device__
#define __host__
#define __shared__ static
struct Index3 { unsigned x, y, z; };
Index3 blockIdx, threadIdx, blockDim = {1, 1, 1}, gridDim = {1, 1, 1};
"""


def source_of(text):
    return HEADER + textwrap.dedent(text)


def tree_of(source, others=None):
    files = {PATH: source} | {path: textwrap.dedent(text) for path, text in (others or {}).items()}
    contents = {path: text if isinstance(text, bytes) else text.encode() for path, text in files.items()}
    return SourceTree("project", contents, contents)


def shown(tree, **options):
    report = analyse(tree, None, Options(**options))
    assert report.skipped == ()
    return [finding for finding in report.findings if finding.confidence.at_least(Confidence.MEDIUM)]


def check_marks(text, others=None):
    """Lines that end in `// high` or `// medium` have findings of that confidence, and no others do."""
    tree = tree_of(source_of(text), others)
    expected = {
        (path, number, mark)
        for path in tree.paths
        for number, line in enumerate(tree.read(path).decode().splitlines(), 1)
        if (mark := line.rpartition("  // ")[2]) in ("high", "medium")
    }
    found = {(f.path, f.span.line, f.confidence.value) for f in shown(tree)}
    assert found == expected, found ^ expected


def patch_of(source, others=None, limit=None, **options):
    tree = tree_of(source, others)
    return rewrite(tree, shown(tree, **options), Options(**options), lambda path: limit)


def fixed(source, others=None, limit=None, **options):
    """The first file with everything that `scan` shows fixed."""
    patch = patch_of(source, others, limit, **options)
    assert [item.reason for item in patch.declined] == []
    (change,) = patch.changes
    return change.after.decode(errors="surrogateescape")


def compile_for_cpu(folder, source, *flags):
    (folder / "program.cpp").write_text(ON_THE_CPU + source)
    command = ["g++", "-std=c++17", *flags, "program.cpp", "-o", "program"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder / "program"


def nvcc_complaints(folder, source):
    """None where nvcc is not installed."""
    if not shutil.which("nvcc"):
        return None
    (folder / "program.cu").write_text(source)
    command = ["nvcc", "-std=c++17", "--expt-relaxed-constexpr", "-ptx", "program.cu"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stderr
