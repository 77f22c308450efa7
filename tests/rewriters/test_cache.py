import os
import pickle
import random

import pytest

from rewriters import Options, SourceTree, analyse
from rewriters.cache import _unpickled
from tests.support.command_line import FAULTY, FIXED, KERNEL, LAUNCH, write_files

IMPORTS = "import triton\nfrom ops.kernel import scale_kernel\n"
GUARDED = LAUNCH.replace("    scale_kernel[", "    assert x.numel() < 2**31\n    scale_kernel[")
HELPER = "import triton\nimport triton.language as tl\n\n@triton.jit\ndef row_of():\n    return {}\n"
WITH_HELPER = "from ops import row_of\n" + KERNEL.replace("tl.program_id(0)", "row_of()")
CUDA = """\
#include "index.h"
__global__ void scale(float* x, int hidden_size) {
  index_t token = blockIdx.x;
  x[token * hidden_size + threadIdx.x] *= 2;
}
"""
CUDA_LAUNCH = """\
#include "scale.cuh"
void run(float* x, int num_tokens) {{ scale<<<{}, 128>>>(x, 4096); }}
"""
# What each file may hold. None is a file that does not exist.
STATES = {
    "ops/kernel.py": [KERNEL, WITH_HELPER, "def broken(:\nimport triton", None],
    "ops/__init__.py": ["from .rows import row_of", "from .rows import *", "", None],
    "ops/rows.py": [HELPER.format("tl.program_id(0)"), HELPER.format("tl.program_id(0).to(tl.int64)"), None],
    "ops/rows/__init__.py": [HELPER.format("tl.program_id(0) % 4"), None, None],
    "host.py": [IMPORTS + LAUNCH, IMPORTS + GUARDED, "import triton", b"\0", None],
    "dotted.py": ["from ops import kernel\n" + LAUNCH.replace("scale_k", "kernel.scale_k"), "", None],
    "alone.py": [FAULTY, FIXED],
    "src/scale.cuh": [CUDA, CUDA.replace("token *", "token +"), None],
    "src/run.cu": [CUDA_LAUNCH.format("num_tokens"), CUDA_LAUNCH.format("8"), "", None],
    "src/index.h": ["using index_t = int;", "using index_t = long long;", None],
    "src/near.h": ["using index_t = int;", "using index_t = long long;", "void log(index_t);", None],
    "include/index.h": ["using index_t = unsigned;", "using index_t = long long;", None],
}


def tree_of(root):
    return SourceTree(root, [path.relative_to(root).as_posix() for path in root.rglob("*.*")])


def scanned(root, cache, options=None):
    """The report, and how many files it took a scan of."""
    counts = [0]
    report = analyse(tree_of(root), None, options, lambda done, total: counts.append(done), cache=cache)
    return report, counts[-1]


@pytest.fixture
def root(tmp_path):
    files = {"ops/kernel.py": KERNEL, "host.py": IMPORTS + LAUNCH, "other.py": FAULTY.replace("scale", "add")}
    return write_files(tmp_path / "project", files)


def test_after_any_run_of_changes_the_report_is_that_of_a_cold_scan(tmp_path):
    root, choose, reports = tmp_path / "project", random.Random(7).choice, set()
    write_files(root, {name: states[0] for name, states in STATES.items()})
    for _ in range(250):
        name = choose(list(STATES))
        if (content := choose(STATES[name])) is None:
            (root / name).unlink(missing_ok=True)
        else:
            write_files(root, {name: content})
        cold = analyse(tree_of(root))
        assert scanned(root, tmp_path / "cache")[0] == cold, name
        reports.add(cold)
    assert len(reports) > 20


def test_only_the_files_that_a_change_reaches_are_scanned_again(root, tmp_path):
    first, count = scanned(root, tmp_path / "cache")
    assert count == 3
    assert scanned(root, tmp_path / "cache") == (first, 0)

    write_files(root, {"host.py": IMPORTS + GUARDED, "new/unrelated.py": "x = 1"})
    report, count = scanned(root, tmp_path / "cache")
    assert count == 2
    assert [finding.path for finding in first.findings] == ["ops/kernel.py", "other.py"]
    assert [finding.path for finding in report.findings] == ["other.py"]


SHARED = """\
{blank}#include "{header}"
#define ROW {row}
{qualifier} inline {result} first_row() {{ return {first}; }}
__device__ inline void clear(float* x, int at) {{ {clear} }}
__device__ inline int unrelated(int n) {{ return n + {unrelated}; }}
{declared}
"""
KERNELS = """\
#include "shared.cuh"
__global__ void scale(float* x, int hidden_size) { clear(x, first_row() * hidden_size); }
__global__ void shift(float* x, int hidden_size) { index_t row = ROW; x[row * hidden_size] = 0; }
"""
LAUNCHERS = """\
{gap}#include "kernels.cuh"
void run(float* x, int num_tokens) {{ scale<<<{grid}, 128>>>(x, 4096); {also} }}
void other(float* x, int num_tokens) {{ {other} }}
"""
PIECES = {
    "blank": ["", "\n"],
    "header": ["narrow.h", "wide.h"],
    "row": ["blockIdx.x", "1"],
    "qualifier": ["__device__", "__host__ __device__"],
    "result": ["int", "long long"],
    "first": ["blockIdx.x", "2"],
    "clear": ["x[at] = 0;", "", "x[at & 15] = 0;", "x[at] = unrelated(at);"],
    "unrelated": ["1", "2", "(size_t)n + (size_t)n + (size_t)n"],
    "declared": ["", "using index_t = long long;"],
    "gap": ["", "// shift\n"],
    "grid": ["num_tokens", "8"],
    "also": ["", "other(x, 4);", "shift<<<8, 1>>>(x, 4096);"],
    "other": ["", "shift<<<num_tokens, 1>>>(x, 4096);"],
}
FIRST_PIECES = {name: choices[0] for name, choices in PIECES.items()}


def written(root, pieces):
    files = {
        "shared.cuh": SHARED.format(**pieces),
        "kernels.cuh": KERNELS,
        "run.cu": LAUNCHERS.format(**pieces),
    }
    return write_files(root, files | {"narrow.h": "using index_t = int;", "wide.h": "using index_t = long;"})


def test_after_changes_to_parts_of_files_the_report_is_that_of_a_cold_scan(tmp_path):
    pieces, choose, reports = dict(FIRST_PIECES), random.Random(3).choice, set()
    for _ in range(120):
        name = choose(list(PIECES))
        pieces[name] = choose([piece for piece in PIECES[name] if piece != pieces[name]])
        root = written(tmp_path / "project", pieces)
        reports.add(cold := analyse(tree_of(root)))
        assert scanned(root, tmp_path / "cache")[0] == cold, name
    assert len(reports) > 10


@pytest.mark.parametrize(
    ("change", "count"),
    [
        ({"blank": "\n"}, 1),
        ({"unrelated": "2"}, 1),
        ({"first": "blockIdx.y"}, 2),
    ],
)
def test_a_change_to_a_header_spoils_only_those_who_read_that_part(tmp_path, change, count):
    pieces = FIRST_PIECES | {"also": "shift<<<8, 1>>>(x, 4096);", "grid": "8"}
    scanned(written(tmp_path / "project", pieces), tmp_path / "cache")
    assert scanned(written(tmp_path / "project", pieces | change), tmp_path / "cache")[1] == count


def test_a_nearby_header_matters_once_it_declares_a_name_and_not_for_using_it(tmp_path):
    options = Options(cpp_cast="(size_t)")  # or the neighbours would be read for their casts
    kernel = CUDA.replace('#include "index.h"', "")
    files = {"scale.cuh": kernel, "near.h": "void log(index_t token);"}
    root, cache = write_files(tmp_path / "project", files), tmp_path / "cache"
    first, _ = scanned(root, cache, options)
    assert len(first.findings) == 1
    write_files(root, {"near.h": "void trace(index_t token);"})
    assert scanned(root, cache, options) == (first, 0)
    write_files(root, {"near.h": "using index_t = long long;"})
    report, count = scanned(root, cache, options)
    assert (report.findings, count) == ((), 1)


def test_other_options_get_their_own_results_but_the_number_of_processes_does_not(root, tmp_path):
    scanned(root, tmp_path / "cache")
    assert scanned(root, tmp_path / "cache", Options(jobs=4))[1] == 0
    options = Options(assume={"hidden_size": 5120})
    assert scanned(root, tmp_path / "cache", options) == (analyse(tree_of(root), None, options), 3)


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-9], lambda b: b.replace(b"row", b"cow")])
def test_a_damaged_cache_is_passed_over(root, tmp_path, damage):
    first, _ = scanned(root, tmp_path / "cache")
    (file,) = (tmp_path / "cache").iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert scanned(root, tmp_path / "cache") == (first, 3)


def test_a_cache_that_cannot_be_written_is_no_error(root, tmp_path):
    (tmp_path / "file").touch()
    assert scanned(root, tmp_path / "file" / "cache")[0] == analyse(tree_of(root))


def test_a_cache_holds_data_and_never_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    assert _unpickled(pickle.dumps(MakesAFolder())) is None
    assert not (tmp_path / "made").exists()


def test_the_report_does_not_depend_on_the_number_of_processes(tmp_path):
    padding = "#" * 20_000 + "\n"
    files = {f"ops/k{n}.py": padding + FAULTY for n in range(6)} | {
        "scale.cu": CUDA,
        "index.h": "using index_t = int;",
    }
    tree = tree_of(write_files(tmp_path, files))
    alone = analyse(tree)
    assert len(alone.findings) == 7
    assert analyse(tree, None, Options(jobs=3)) == alone


def test_a_scanner_that_forgets_after_every_file_reports_the_same(tmp_path, monkeypatch):
    files = {path: states[0] for path, states in STATES.items()} | {"ops/kernel.py": WITH_HELPER}
    root = write_files(tmp_path / "project", files)
    expected = analyse(tree_of(root))
    assert {finding.rule.partition("-")[0] for finding in expected.findings} == {"triton", "cuda"}
    monkeypatch.setattr("rewriters.pool._MOST_PARSED_BYTES", 0)
    assert scanned(root, tmp_path / "cache")[0] == expected
    write_files(root, {"src/index.h": STATES["src/index.h"][1]})
    assert scanned(root, tmp_path / "cache")[0] == analyse(tree_of(root)) != expected
