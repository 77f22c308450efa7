"""`verify`, with the real nvcc."""

import json
import shutil
import sys
from dataclasses import replace

import pytest

from bot.errors import UserError
from bot.evidence.build_flags import read_database
from bot.evidence.includes import Includes
from bot.evidence.nvcc import Builder
from bot.evidence.results import Toolchain
from bot.evidence.verify import verify
from bot.repo.checkout import scan_checkout
from rewriters.findings import FileChange
from tests.support.command_line import int64bot, write_files
from tests.support.repositories import snapshot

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
COUNTED = """#include <cstdint>
void clear(float* x, size_t stride, int rows);
__global__ void kernel(float* x, size_t stride) { int at = blockIdx.x * stride; x[at] = 0; }
void clear(float* x, size_t stride, int rows) { kernel<<<rows, 1>>>(x, stride); }
"""
CALLER = """#include <cstddef>
void clear(float* x, size_t stride, int rows);
void bound(float* x, size_t stride, int n_rows) { clear(x, stride, n_rows); }
"""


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


def verified(root, old=b"", new=b""):
    """The verdict on the fix of `clear.cu`, after one more change to it."""
    scan = scan_checkout(write_files(root, {"clear.cu": COUNTED, "bind.cpp": CALLER}), ["clear.cu"], jobs=1)
    patch = scan.rewrite(scan.report.findings)
    after = next(change.after for change in patch.changes if change.path == "clear.cu").replace(old, new)
    (kernel,) = verify(scan, replace(patch, changes=(FileChange("clear.cu", b"", after),)), TOOLS)
    return kernel.verdict


@needs_nvcc
def test_confirms_a_wide_value_in_a_narrow_variable_and_tells_of_a_new_warning(tmp_path):
    verdict = verified(tmp_path, b"{ kernel", b"{ int idle; kernel")
    assert (verdict.status, verdict.compiled) == ("confirmed", True)
    assert verdict.warnings == ('clear.cu: variable "idle" was declared but never referenced',)


@needs_nvcc
def test_a_helper_shows_the_registers_of_its_kernel(tmp_path):
    source = """#include <cstdint>
    __device__ float first(float* x, int n_cols) { return x[blockIdx.x * n_cols]; }
    __global__ void kernel(float* x, int n_cols) { x[0] = first(x, n_cols); }
    void launch(float* x, int n_tokens, int hidden_size) { kernel<<<n_tokens, 1>>>(x, hidden_size); }"""
    scan = scan_checkout(write_files(tmp_path, {"first.cu": source}), jobs=1)
    (result,) = verify(scan, scan.rewrite(scan.report.operations), TOOLS)
    assert (result.function, result.verdict.status) == ("first", "confirmed")
    assert result.verdict.before.registers > 0 and result.verdict.after.registers > 0


@needs_nvcc
@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        (b"x[at]", b"x[gone]", '`clear.cu` no longer builds: identifier "gone" is undefined'),
        (
            b"int rows",
            b"long rows",
            "`bind.cpp` calls `clear(float*, unsigned long, int)`, which",
        ),
    ],
    ids=["error", "prototype left behind"],
)
def test_a_patch_that_does_not_build_or_link_is_broken(tmp_path, old, new, reason):
    verdict = verified(tmp_path, old, new)
    assert verdict.status == "broken" and verdict.reason.startswith(reason)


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
