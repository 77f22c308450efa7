"""A patch changes what the large tensor needs, all of that, and nothing else."""

import pytest

from rewriters import analyse
from tests.support.cpp import fixed, source_of, tree_of

FLAT = """
    __global__ void k(float* x, int rows, int cols) {
      int at = blockIdx.x * blockDim.x + threadIdx.x;
      if (at >= rows * cols) return;
      x[at] = 0; USE
    }
    HELPER
    void run(float* x, int rows, int cols) { HOST k<<<GRID, 256>>>(x, rows, cols); }
"""


def flat(use="", helper="", host="", grid="(rows * cols + 255) / 256"):
    text = FLAT.replace("USE", use).replace("HELPER", helper).replace("HOST", host)
    return source_of(text.replace("GRID", grid))


def test_a_count_of_blocks_keeps_its_type():
    helper = "int blocks_for(int n) { return (n + 255) / 256; }"
    after = fixed(flat(helper=helper, host="int blocks = blocks_for(rows * cols);", grid="blocks"))
    assert "int blocks_for(int64_t n)" in after
    assert "int blocks = blocks_for(static_cast<int64_t>(rows) * cols);" in after
    after = fixed(flat(host="int blocks = (rows * cols + 255) / 256; dim3 grid(blocks, 1);", grid="grid"))
    assert "int blocks = (static_cast<int64_t>(rows) * cols + 255) / 256;" in after


@pytest.mark.parametrize(
    ("body", "divisor"),
    [("(((a) + (b) - 1) / (b))", "256"), ("at::ceil_div(a, b)", "static_cast<int64_t>(256)")],
)
def test_a_constant_is_cast_only_for_the_compiler(body, divisor):
    after = fixed(flat(helper=f"#define DIV_UP(a, b) {body}", grid="DIV_UP(rows * cols, 256)"))
    assert f"DIV_UP(static_cast<int64_t>(rows) * cols, {divisor})" in after


@pytest.mark.parametrize("use", ["if (at % 2 == 0) x[0] = 1;", "x[0] = (at % cols) * 0.5f;"])
def test_a_remainder_is_not_narrowed_where_either_width_does(use):
    assert use in fixed(flat(use))


@pytest.mark.parametrize(
    "body",
    [
        "int a, b; a = blockIdx.x * hidden; b = a; x[b * 3] = x[a];",
        "int a = blockIdx.x * hidden; x[a / 4 * 3] = x[a];",
    ],
)
def test_what_the_patch_makes_wide_gets_no_cast(body):
    assert fixed(source_of(f"__global__ void k(float* x, int hidden) {{ {body} }}")).count("static_cast") == 1


def test_a_wide_index_has_no_narrow_product():
    after = fixed(
        source_of("""
        __global__ void k(float* x, int hidden) {
          int row = blockIdx.x * blockDim.y + threadIdx.y;
          x[row * hidden] = x[row * hidden + 1] + x[row * hidden + 2];
        }
        void run(float* x, int tokens, int hidden) { k<<<tokens / 4, dim3(32, 4)>>>(x, hidden); }
    """)
    )
    assert "int64_t row = static_cast<int64_t>(blockIdx.x) * blockDim.y" in after
    assert after.count("static_cast") == 1


def test_the_divisor_of_a_flat_index_is_widened_with_it():
    after = fixed(
        source_of("""
        __global__ void k(float* x, float* y, int batch, int tokens, int hidden) {
          int at = blockIdx.x * blockDim.x + threadIdx.x;
          int b = at / (tokens * hidden);
          if (b < batch) x[at] = y[b];
        }
        void run(float* x, float* y, int batch, int tokens, int hidden) {
          k<<<(batch * tokens * hidden + 255) / 256, 256>>>(x, y, batch, tokens, hidden);
        }
    """)
    )
    assert "at / (static_cast<int64_t>(tokens) * hidden)" in after


def test_a_file_that_launches_gets_the_header_of_int64_t():
    kernel = "__global__ void k(float* x, int hidden) { x[blockIdx.x * hidden] = 0; }\n"
    after = fixed(
        f"#include <stdio.h>\n{kernel}void run(float* x, int n, int hidden) {{ k<<<n, 1>>>(x, hidden); }}"
    )
    assert after.startswith("#include <cstdint>\n#include <stdio.h>\n") and "static_cast<int64_t>" in after
    assert "static_cast<long long>" in fixed(f"#include <stdio.h>\n{kernel}")


@pytest.mark.parametrize(("kind", "wide"), [("int", "int64_t"), ("unsigned", "size_t")])
def test_casts_and_new_types_have_one_spelling(kind, wide):
    body = f"{kind} at = blockIdx.x * hidden; x[at] = x[blockIdx.x * hidden];"
    habit = {"src/other.cu": "size_t f(int a) { return (size_t)a + (size_t)a + (size_t)a; }"}
    after = fixed(source_of(f"__global__ void k(float* x, {kind} hidden) {{ {body} }}"), habit)
    assert f"{wide} at = ({wide})blockIdx.x * hidden; x[at] = x[({wide})blockIdx.x * hidden];" in after


def test_no_limit_is_stated_that_the_patch_lifts():
    source = source_of("""
        __global__ void k(float* x, float* y, int hidden) {
          int row = blockIdx.x;
          x[row * hidden] = x[row * hidden + 1] + y[row * 3];
        }
        void run(float* x, float* y, int tokens, int hidden) { k<<<tokens, 1>>>(x, y, hidden); }
    """)
    (operation,) = analyse(tree_of(source)).operations
    assert "int64_t row" in fixed(source) and operation.limits == ()
