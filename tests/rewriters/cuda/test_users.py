"""A patch builds for every user of the code."""

import subprocess

import pytest

from rewriters import SourceTree, analyse, rewrite
from tests.support.cpp import fixed, shown

KERNEL = "__global__ void k(float* x, int hidden) { x[blockIdx.x * hidden] = 0; }\n"
HELPER = "__device__ inline int at(int r, int s) { return r * s; }\n"
HELPER += KERNEL.replace("blockIdx.x * hidden", "at(blockIdx.x, hidden)")
HARDWARE = "#define __global__\nextern struct I { unsigned x; } blockIdx;\n"


def written(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


def fix_and_build(folder, files, *command, **options):
    written(folder, files)
    tree = SourceTree(folder, [name for name in files if not name.endswith(".c")])
    (change,) = rewrite(tree, shown(tree, **options)).changes
    (folder / change.path).write_bytes(change.after)
    subprocess.run([*command, "-fsyntax-only", "-Wall", "-Werror"], cwd=folder, check=True)
    return change.after.decode()


@pytest.mark.parametrize(
    ("head", "kind"),
    [
        ("// Note\n\n", "long long"),
        ("#include <vector>\n", "long long"),
        ("#include <stdint.h>\n", "int64_t"),
        ("#include <torch/extension.h>\n", "int64_t"),
        ('#include "types.h"\n', "int64_t"),
        ("uint32_t count;\n", "int64_t"),
        ("typedef unsigned uint32_t;\n", "long long"),
        ("#include <cuda/std/cstdint>\ncuda::std::int64_t count;\n", "long long"),
        (
            "#pragma once\n#ifdef HOST\n#include <cstdint>\n#endif\n",
            "long long",
        ),
        ("#ifndef __CUDACC_RTC__\n#include <cstdint>\n#endif\n", "long long"),
    ],
)
def test_the_type_is_one_that_the_file_can_see_and_no_include_is_added(head, kind):
    after = fixed(head + KERNEL, {"src/types.h": "#ifndef T\n#define T\n#include <cstdint>\n#endif\n"})
    assert after == head + KERNEL.replace("blockIdx.x", f"static_cast<{kind}>(blockIdx.x)")


@pytest.mark.parametrize("setting", ["", "static_cast<int64_t>"])
def test_a_c_header_stays_c(tmp_path, setting):
    header = "#include <stddef.h>\nint cudaMalloc(void**, size_t);\nstatic inline void make(void** p, "
    header += "int tokens, int hidden) { cudaMalloc(p, tokens * hidden * sizeof(float)); }\n"
    files = {"buf.h": header, "main.c": '#include "buf.h"\n'}
    assert "(long long)tokens * hidden" in fix_and_build(tmp_path, files, "gcc", "main.c", cpp_cast=setting)


def test_source_for_a_run_time_compiler_needs_no_header_whatever_its_neighbours_use(tmp_path):
    habit = "#include <cstdint>\nauto n = (int64_t)1 + (int64_t)2 + (int64_t)3;\n"
    files = {"k.cu": HARDWARE + KERNEL, "host.cpp": habit}
    assert "(long long)blockIdx.x" in fix_and_build(tmp_path, files, "g++", "-nostdinc", "-xc++", "k.cu")


def test_a_header_may_be_included_inside_a_namespace(tmp_path):
    files = {
        "body.cuh": '#include "traits.cuh"\n' + KERNEL,
        "traits.cuh": "using real = float;\n",
        "k.cu": HARDWARE + "".join(f'namespace {name} {{\n#include "body.cuh"\n}}\n' for name in "ab"),
    }
    assert fix_and_build(tmp_path, files, "g++", "-xc++", "k.cu").count("#include") == 1


def test_a_caller_in_a_test_keeps_a_signature_and_the_cache_knows(tmp_path):
    for test, fixable in (("int other;", True), ("int n = max(at(2, 3), 0);", False), ("int other;", True)):
        written(tmp_path, {"src/util.cuh": HELPER, "tests/t.cu": KERNEL + test})
        tree = SourceTree(tmp_path, ["src/util.cuh"], others=["tests/t.cu"])
        (finding,) = analyse(tree, cache=tmp_path / "cache").findings
        assert (finding.path, finding.fixable) == ("src/util.cuh", fixable)
