"""`verify`, with the real nvcc."""

import json
import shutil
import sys
from dataclasses import replace

import pytest

from bot.errors import UserError
from bot.evidence.build_flags import read_database
from bot.evidence.cuda_probes import probed
from bot.evidence.includes import Includes
from bot.evidence.nvcc import Build, Builder, unlinked
from bot.evidence.results import Toolchain
from bot.evidence.verify import verify
from bot.repo.checkout import scan_checkout
from rewriters.findings import Edit
from rewriters.sources import SourceTree
from tests.support.command_line import int64bot, write_files
from tests.support.repositories import snapshot
from tests.support.results import finding, span_of

needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")

TOOLS = Toolchain(sys.executable)
CUDA = {
    "include/rows.cuh": """
template <class T> __global__ void fill(T* out, int n_cols) {
  int row = blockIdx.x;
  out[row * n_cols + threadIdx.x] = VALUE;
}
""",
    "src/launch.cu": """
#include <cstdint>
#include "rows.cuh"
void launch(float* out, int n_tokens, int hidden_size) { fill<<<n_tokens, 128>>>(out, hidden_size); }
""",
}
HELPER = """#include <cstdint>
__device__ float first(float* x, size_t stride) { int at = blockIdx.x * stride; return x[at]; }
__global__ void kernel(float* x, size_t stride) { x[0] = first(x, stride); }
void launch(float* x, size_t stride, int n_tokens) { kernel<<<n_tokens, 1>>>(x, stride); }
"""
ON_THE_HOST = {
    "clear.cpp": """#include <cstdint>
#include <cuda_runtime_api.h>
void clear(char* x, int n_tokens, int hidden_size) { cudaMemset(x, 0, n_tokens * hidden_size); }
""",
    "bind.cpp": """void clear(char* x, int n_tokens, int hidden_size);
void bound(char* x, int n_tokens, int hidden_size) { clear(x, n_tokens, hidden_size); }
""",
}


@needs_nvcc
def test_builds_a_header_through_its_unit_with_the_databases_flags(tmp_path):
    command = "/bin/false -DVALUE=1 --options-file flags.rsp -ccbin /bin/false -c ../src/launch.cu"
    entry = {"directory": str(tmp_path / "build"), "command": command, "file": "../src/launch.cu"}
    built = {"build/compile_commands.json": json.dumps([entry]), "build/flags.rsp": "-I../include"}
    before = snapshot(write_files(tmp_path, CUDA | built))
    done = int64bot(tmp_path, "verify")
    assert done.stdout.startswith(
        "confirmed: fill (include/rows.cuh:4)\n  1 product: 32-bit before, 64-bit after"
    )
    assert "  registers " in done.stdout and snapshot(tmp_path) == before


def test_a_loop_that_the_fix_spells_out_is_not_taken_for_the_product(tmp_path):
    source = """#define EACH(i, n) for (int i = 0; i < (n); i++)
__global__ void k(float* x, int n) { EACH(at, n) { x[blockIdx.x * n + at] = 0; } }"""
    loop = Edit("a.cu", span_of("EACH(at, n)", source), replacement="for (long at = 0; at < n; at += 1 * 1)")
    found = replace(finding(source, "blockIdx.x * n"), path="a.cu", edits=(loop,))
    text = probed(SourceTree(tmp_path, ["a.cu"], {"a.cu": source.encode()}), [found], [loop])["a.cu"]
    assert b"{ for (long at = 0; at < n; at += 1 * 1) { x[int64bot_product0(blockIdx.x * n) + at]" in text


def test_finds_the_include_folders_in_the_tree(tmp_path):
    files = {
        "ops/a.cu": '#include "util.h"\n#include <lib/deep.h>\n#include <math.h>\n#include <torch/all.h>',
        "ops/include/util.h": '#include "../inner.inc"',
        "ops/inner.inc": "",
        "other/util.h": "",
        "other/math.h": "",
        "other/b.cpp": '#include "util.h"',
        "vendor/x/include/lib/deep.h": '#include "lib/deep.h"',
    }
    includes = Includes(
        write_files(tmp_path / "root", files), [write_files(tmp_path / "usr", {"math.h": ""})]
    )
    reach = includes.reach("ops/a.cu")
    assert (reach.folders, reach.outside) == (["ops/include", "vendor/x/include"], {"math.h", "torch/all.h"})
    assert [includes.units_with(p) for p in ("ops/inner.inc", "other/util.h")] == [
        ["ops/a.cu"],
        ["other/b.cpp"],
    ]


@needs_nvcc
def test_takes_the_installed_pytorchs_headers_and_flags_without_importing_it(tmp_path, monkeypatch):
    wanted = "__cplusplus > 201703 && defined(WITH_CUDA) && defined(__CUDA_NO_HALF_OPERATORS__)"
    installed = {
        "torch/__init__.py": "raise SystemExit",
        "torch/utils/cpp_extension.py": "flags = ['-std=c++20']",
        "torch/include/torch/extension.h": f"#if {wanted}\n#include <cublas_stub.h>\n#endif",
        "nvidia/cu13/include/cublas_stub.h": "int TORCH_EXTENSION_NAME() { return 0; }",
    }
    monkeypatch.setenv("PYTHONPATH", str(write_files(tmp_path / "site", installed)))
    root = write_files(tmp_path / "root", {"a.cpp": "#ifdef WITH_CUDA\n#include <torch/extension.h>\n#endif"})
    build = Builder(root, TOOLS, shutil.which("nvcc")).build("a.cpp", {})
    assert (build.error, build.defined) == ("", {"extension()"})


@needs_nvcc
def test_a_file_that_does_not_build_says_what_would_help(tmp_path):
    kernel = "__global__ void k(float* x, int n_cols) { x[blockIdx.x * n_cols] = 0; }"
    missing = {f"{n}.cu": f"#include <{h}>\n{kernel}" for n, h in (("a", "cute/x.hpp"), ("b", "odd/x.h"))}
    done = int64bot(write_files(tmp_path, CUDA | missing), "verify")
    assert done.returncode == 1 and "none of them could be checked" in done.stderr
    assert '"VALUE" is undefined; if the build defines it, add `--nvcc-flags=-DVALUE=...`' in done.stdout
    assert "cute/x.hpp: No such file or directory; run `pip install nvidia-cutlass`" in done.stdout
    assert "name its folder with `--nvcc-flags=-IFOLDER`" in done.stdout


def verified(root, files, old, new):
    """The result for the fix of the first file, after one more change to it."""
    scan = scan_checkout(write_files(root, files), jobs=1)
    patch = scan.rewrite(scan.report.operations)
    change = next(change for change in patch.changes if change.path == next(iter(files)))
    (kernel,) = verify(
        scan, replace(patch, changes=(replace(change, after=change.after.replace(old, new)),)), TOOLS
    )
    return kernel


@needs_nvcc
def test_a_wide_value_in_a_helpers_narrow_variable_with_its_kernels_registers_and_a_new_warning(tmp_path):
    kernel = verified(tmp_path, {"first.cu": HELPER}, b"{ kernel", b"{ int idle; kernel")
    assert (kernel.function, kernel.verdict.status) == ("first", "confirmed")
    assert kernel.verdict.before.registers > 0 and kernel.verdict.after.registers > 0
    assert kernel.warnings == ['first.cu: variable "idle" was declared but never referenced']


@needs_nvcc
@pytest.mark.parametrize(
    ("old", "new", "status", "reason"),
    [
        (b"", b"", "confirmed", ""),
        (b"(x, 0", b"(gone, 0", "broken", "`clear.cpp` no longer builds: 'gone' was not declared"),
        (b"int n_tokens", b"long n_tokens", "broken", "`bind.cpp` calls `clear(char*, int, int)`, which"),
    ],
    ids=["as it is", "error", "prototype left behind"],
)
def test_a_patch_must_build_and_link(tmp_path, old, new, status, reason):
    verdict = verified(tmp_path, ON_THE_HOST, old, new).verdict
    assert verdict.status == status and verdict.reason.startswith(reason)


@pytest.mark.parametrize(
    "content",
    [
        "",
        "{",
        "[1]",
        '[{"directory": ".", "file": "a.cu", "command": null}]',
        '[{"file": "a.cu"}]',
        '{"a": 1}',
        "[" * 100_000,
    ],
)
def test_a_bad_database_is_a_clear_error(tmp_path, content):
    write_files(tmp_path, {"compile_commands.json": content})
    with pytest.raises(UserError, match="is not a compilation database"):
        read_database(tmp_path / "compile_commands.json", tmp_path)


def test_an_overload_that_no_built_unit_ever_defined_is_not_called_unlinked():
    calls = Build(needed=frozenset(["fill(float*, int)", "fill(half*, int)"]))
    defines = Build(defined=frozenset(["fill(float*, int)"]))
    assert list(unlinked({"a.cu": (calls, calls), "b.cu": (defines, defines)})) == []
    widened = Build(defined=frozenset(["fill(float*, long)"]))
    lost = unlinked({"a.cu": (calls, calls), "b.cu": (defines, widened)})
    assert list(lost) == [("a.cu", "fill(float*, int)", "b.cu")]
