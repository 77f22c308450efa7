"""A parameter, a result or a field is widened with all that depends on it, in every file."""

import re
import subprocess
import textwrap

import pytest

from rewriters import Outcome, SourceTree, analyse, rewrite
from tests.support.cpp import ON_THE_CPU, shown

# What the tests' programs need of PyTorch. A launch becomes a call of the grid's last thread.
TORCH = """
#pragma once
#include <cstdio>
#include <stdexcept>
#define TORCH_CHECK(holds, why) if (!(holds)) throw std::runtime_error(why)
namespace torch { struct Tensor {
  long count;
  long numel() const { return count; }
  template <class T> T* data_ptr() const { return nullptr; }
}; }
#define LAST(blocks, threads) gridDim.x = blocks, blockDim.x = threads, blockIdx.x = gridDim.x - 1, \\
  threadIdx.x = threads - 1
""" + ON_THE_CPU.replace("Index3 blockIdx", "inline Index3 blockIdx")
MAIN = "void run(torch::Tensor t);\nint main() { run({3L << 30}); }\n"
KERNEL = """
    #include <cstdint>
    #include "ops.h"
    template <typename T> __global__ void fill(T* x, int n) {
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i < n) printf("%p", (void*)(x + i));
    }
    template <typename T> void launch(T* x, int n) { fill<<<(n + 255) / 256, 256>>>(x, n); }
"""
FILES = {
    "ops.h": "#pragma once\n\n// Fills.\ntemplate <typename T> void launch(T* x, int);\n",
    "ops.cu": KERNEL + "    template void launch<char>(char*, int);\n",
    "bind.cpp": """
        #include "ops.h"
        // CUDA
        void run(torch::Tensor t) { launch(t.data_ptr<char>(), t.numel()); }
    """,
}
RECORD = {
    "params.h": """
        #pragma once
        struct Params {
          char* x;
          int rows, n, flags;
        };
        void launch(Params p);
    """,
    "ops.cu": """
        #include <cstdint>
        #include "params.h"
        __global__ void fill(Params p) {
          int i = blockIdx.x * blockDim.x + threadIdx.x;
          if (i < p.n) printf("%p", (void*)(p.x + i));
        }
        void launch(Params p) { fill<<<(p.n + 255) / 256, 256>>>(p); }
        void report(const Params& p) { fprintf(stderr, "%d", p.n); }
    """,
    "bind.cpp": """
        #include "params.h"
        // CUDA
        void run(torch::Tensor t) {
          Params p;
          p.x = t.data_ptr<char>();
          p.n = t.numel();
          launch(p);
        }
    """,
}


def tree_with(files, others=()):
    contents = {path: textwrap.dedent(text).encode() for path, text in files.items()}
    return SourceTree("project", contents.keys() - set(others), contents, others)


def patched(files, outcome=Outcome.MENDED, others=()):
    tree = tree_with(files, others)
    operations = analyse(tree).operations
    assert {operation.outcome for operation in operations} == {outcome}
    patch = rewrite(tree, operations)
    assert patch.declined == ()
    after = {path: tree.read(path).decode() for path in files}
    after |= {change.path: change.after.decode() for change in patch.changes}
    assert shown(tree_with(after, others)) == []
    return after


def last_address(folder, files):
    """Builds each file apart, links them, and runs them on 3 * 2**30 elements."""
    for name, text in (files | {"torch.h": TORCH, "main.cpp": MAIN}).items():
        as_cpp = re.sub(r"(\w+)<<<(.*?)>>>", r"LAST(\2), \1", textwrap.dedent(text))
        (folder / name).write_text(as_cpp)
    units = [name for name in (*files, "main.cpp") if name.endswith((".cu", ".cpp"))]
    flags = ["-std=c++17", "-Wformat", "-Werror", "-include", "torch.h", "-xc++"]
    subprocess.run(["g++", *flags, *units, "-o", "program"], cwd=folder, check=True)
    return subprocess.run([folder / "program"], capture_output=True, text=True).stdout


LAST = hex((3 << 30) - 1)
IN_A_MACRO = "    #define MAKE(T) \\\n      template void launch<T>(T*, \\\n int);\n    MAKE(char)\n"
SPECIALISED = "    template <> void launch<char>(char* x, int n) { fill<<<(n + 255) / 256, 256>>>(x, n); }\n"


@pytest.mark.parametrize("ending", ["    template void launch<char>(char*, int);\n", IN_A_MACRO, SPECIALISED])
def test_a_count_is_widened_through_a_prototype_and_its_instantiations(tmp_path, ending):
    files = FILES | {"ops.cu": KERNEL + ending}
    after = patched(files)
    assert after["ops.h"] == (
        "#pragma once\n#include <stdint.h>\n\n// Fills.\ntemplate <typename T> void launch(T* x, int64_t);\n"
    )
    assert last_address(tmp_path, after) == LAST


def test_the_program_is_wrong_before_its_patch(tmp_path):
    assert last_address(tmp_path, FILES) != LAST


@pytest.mark.parametrize(
    "change",
    [
        {"other.cpp": '#include "ops.h"\nvoid (*table)(char*, int) = launch<char>;\n'},
        {"ops.h": FILES["ops.h"] + "void launch(float* x, short n);\n"},
        {"other.cpp": "void warm() { extern bool launch(char* x, int n); }\n"},
        {"ops.h": FILES["ops.h"] + "class Buffer { template <class T> friend void launch(T* x, int); };\n"},
        {"ops.cu": KERNEL + "    template void launch<char>(ARGUMENTS(char));\n"},
        {"ops.cu": FILES["ops.cu"] + "    void pick(bool b) { auto k = fill<char>; if (b) k = other; }\n"},
        {"ops.h": 'extern "C" {\n' + FILES["ops.h"] + "}\n"},
        {"ops.h": FILES["ops.h"].replace("void", "MY_API void")},
    ],
)
def test_a_signature_that_others_rely_on_stays_and_is_guarded(change):
    after = patched(FILES | change, Outcome.GUARDED)
    assert "TORCH_CHECK(t.numel() < (1LL << 31)" in after["bind.cpp"] and "int64_t" not in after["ops.h"]


def test_a_prototype_in_vendored_code_is_not_edited():
    files = FILES | {"vendor/use.cpp": "template <typename T> void launch(T* x, int);\n"}
    assert "TORCH_CHECK" in patched(files, Outcome.GUARDED, ["vendor/use.cpp"])["bind.cpp"]


@pytest.mark.parametrize(
    "header",
    [
        "#pragma once\n#ifndef CPU_ONLY\nHEAD;\n#endif\nvoid other();\n",
        "#pragma once /* one\n two */\nHEAD;\n",
        "#define NOTHING \\\n\nHEAD;\n",
        "\ufeff// Licence\n\n#ifndef OPS_H\r\n#define OPS_H\r\nHEAD;\r\n#endif\r\n",
    ],
)
def test_an_include_comes_before_the_declaration_and_outside_comments(tmp_path, header):
    files = FILES | {"ops.h": header.replace("HEAD", "template <class T> void launch(T*, int = sizeof(int))")}
    files["ops.cu"] = files["ops.cu"].replace('#include "ops.h"', "")
    assert last_address(tmp_path, patched(files)) == LAST


def test_a_default_argument_and_an_included_instantiation(tmp_path):
    files = FILES | {
        "ops.h": FILES["ops.h"].replace("int);", "int, void* stream = nullptr);"),
        "ops.cu": KERNEL.replace("int n) { fill", "int n, void*) { fill") + '    #include "all.inc"\n',
        "all.inc": "template void launch<char>(char*, int, void*);\n",
    }
    assert last_address(tmp_path, patched(files)) == LAST


def test_a_method_that_may_override_keeps_its_signature():
    header = "struct Base { virtual void launch(char* x, int n); };\n"
    header += "struct Fill : Base { void launch(char* x, int n); };\n"
    files = {
        "ops.h": header,
        "ops.cu": KERNEL.replace("template <typename T> void launch(T*", "void Fill::launch(char*"),
        "bind.cpp": FILES["bind.cpp"].replace("{ launch", "{ Fill fill; fill.launch"),
    }
    assert patched(files, Outcome.GUARDED)["ops.h"] == header


@pytest.mark.parametrize(
    ("old", "new", "last"),
    [
        ("(x + i)", "(x + (i + n - 1) % n)", hex((3 << 30) - 2)),
        ("blockIdx.x * blockDim.x + threadIdx.x", "(blockIdx.x << 8) | threadIdx.x", LAST),
        ("(n + 255) / 256", "BLOCKS(n)", LAST),
        ("(n + 255) / 256", "(int)ceil(n / 256.0f)", LAST),
    ],
)
def test_what_the_count_reaches_stays_right(tmp_path, old, new, last):
    head = "    #include <cmath>\n    #define BLOCKS(n) (n + 255) / 256\n"
    assert (
        last_address(tmp_path, patched(FILES | {"ops.cu": head + FILES["ops.cu"].replace(old, new)})) == last
    )


def test_an_index_that_is_computed_out_of_sight_is_guarded():
    kernel = FILES["ops.cu"].replace("blockIdx.x * blockDim.x", "__umul24(blockIdx.x, blockDim.x)")
    assert "TORCH_CHECK" in patched(FILES | {"ops.cu": kernel}, Outcome.GUARDED)["bind.cpp"]


def test_a_namesake_in_another_library_is_left_alone():
    helper = "struct Rows { static __device__ int get(int row, int width) { return row * width; } };"
    other = "int foreign = library::detail::Offsets<int>::get(1, 2); x[foreign] = 0;"
    user = USER.replace("WHERE;", f"Rows::get(blockIdx.x, hidden); {other}")
    files = {"at.cuh": f"#include <cstdint>\n{helper}\n", "ops.cu": user, "cpu.h": "struct Offsets {};\n"}
    assert other in patched(files)["ops.cu"]


def test_a_static_namesake_is_left_alone():
    other = "static void launch(float* x, int n) {}\nvoid use() { launch(nullptr, 1); }\n"
    assert patched(FILES | {"other.cpp": other})["other.cpp"] == other


@pytest.mark.parametrize(
    "store",
    ["p.n = t.numel();", "p.n = (int)t.numel();", "p = Params{p.x, 1, static_cast<int>(t.numel()), 0};"],
)
def test_a_count_is_widened_through_a_field(tmp_path, store):
    after = patched(RECORD | {"bind.cpp": RECORD["bind.cpp"].replace("p.n = t.numel();", store)})
    assert "  int rows;\n  int64_t n;\n  int flags;\n" in after["params.h"]
    assert last_address(tmp_path, after) == LAST


@pytest.mark.parametrize(
    "user",
    [
        "static_assert(sizeof(Params) == 24);",
        "#define COUNT(p) p.n",
        "int* place(Params& p) { return &p.n; }",
        "auto member = &Params::n;",
        "Params one; static_assert(sizeof(one) == 24);",
        'extern "C" void launch_from_c(const Params*);',
        "namespace copy { struct Params { char* x; int rows, n, flags; }; }",
        "int third(Params p) { auto [x, rows, n, flags] = p; return n; }",
        "Params* view(char* bytes) { return reinterpret_cast<Params*>(bytes); }",
    ],
)
def test_a_field_whose_type_others_rely_on_stays_and_is_guarded(user):
    after = patched(RECORD | {"other.cpp": f'#include "params.h"\n{user}\n'}, Outcome.GUARDED)
    assert after["params.h"] == textwrap.dedent(RECORD["params.h"])


def test_a_header_that_counts_on_its_includer_follows_the_field(tmp_path):
    files = RECORD | {
        "last.cuh": "template <class P> __device__ char* end(P p) { int at = p.n - 1; return p.x + at; }\n"
    }
    files["ops.cu"] = (
        files["ops.cu"]
        .replace("p.x + i", "end(p)")
        .replace("__global__", '#include "last.cuh"\n        __global__')
    )
    assert last_address(tmp_path, patched(files)) == LAST


@pytest.mark.parametrize("member", ["int last{n};", "int count() { return COUNT; }"])
def test_a_field_that_is_read_outside_any_function_stays(member):
    header = "#define COUNT n\n" + RECORD["params.h"].replace("flags;", f"flags; {member}")
    assert "TORCH_CHECK" in patched(RECORD | {"params.h": header}, Outcome.GUARDED)["bind.cpp"]


def test_two_neighbouring_fields_widen_together(tmp_path):
    files = RECORD | {
        "bind.cpp": RECORD["bind.cpp"].replace("p.n =", "p.flags = t.numel(); p.n ="),
        "ops.cu": RECORD["ops.cu"].replace("i < p.n", "i < p.n && i < p.flags"),
    }
    assert last_address(tmp_path, patched(files)) == LAST


def test_a_count_that_a_constructor_cuts_short_is_guarded():
    files = RECORD | {
        "params.h": RECORD["params.h"].replace("char* x;", "Params(char* x, int n) : x(x), n(n) {} char* x;"),
        "bind.cpp": '#include "params.h"\n// CUDA\nvoid run(torch::Tensor t) {\n'
        "  launch(Params(t.data_ptr<char>(), t.numel()));\n}\n",
    }
    assert "TORCH_CHECK" in patched(files, Outcome.GUARDED)["bind.cpp"]


def test_a_count_in_a_field_that_no_kernel_works_with_is_quiet():
    assert shown(tree_with(RECORD | {"bind.cpp": RECORD["bind.cpp"].replace("p.n =", "p.flags =")})) == []


USER = """
    #include <cstdint>
    #include "at.cuh"
    __global__ void fill(char* x, int hidden) {
      int at = WHERE;
      printf("%p", (void*)(x + at));
    }
    void launch(char* x, int tokens, int hidden) { fill<<<tokens, 1>>>(x, hidden); }
    void run(torch::Tensor t) { launch(nullptr, 3 << 18, 4096); }
"""


@pytest.mark.parametrize(
    ("helper", "where"),
    [
        (
            "__device__ inline int place(int row, int width) { return row * width; }",
            "place(blockIdx.x, hidden)",
        ),
        (
            "struct Rows { int width; __device__ int place(int row) const { return row * width; } };",
            "Rows{hidden}.place(blockIdx.x)",
        ),
        (
            "template <class I> __device__ I place(I start, I step) { return start + step; }",
            "place(int(blockIdx.x) * hidden, 0)",
        ),
        (
            "template <class I> __device__ I place(int row, I width) { return row * width; }",
            "place(blockIdx.x, hidden)",
        ),
        ("", "0; auto place = [&](int row) { return row * hidden; }; at = place(blockIdx.x)"),
    ],
)
def test_an_offset_is_widened_through_what_returns_it(tmp_path, helper, where):
    after = patched({"at.cuh": f"#include <cstdint>\n{helper}\n", "ops.cu": USER.replace("WHERE", where)})
    assert last_address(tmp_path, after) == hex((3 << 30) - 4096)
