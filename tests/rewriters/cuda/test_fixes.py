from dataclasses import replace

import pytest

from rewriters import analyse, rewrite
from rewriters.findings import Edit
from tests.support.cpp import PATH, fixed, patch_of, source_of, tree_of


def kernel(body, before=""):
    return source_of(f"{before}\n__global__ void k(float* x, int hidden, int n, Other o) {{\n  {body}\n}}\n")


WIDE = "static_cast<int64_t>(blockIdx.x) * hidden"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("x[blockIdx.x * hidden] = 0;", f"x[{WIDE}] = 0;"),
        ("x += blockIdx.x * hidden * 2;", f"x += {WIDE} * 2;"),
        ("x[2 * blockIdx.x * hidden] = 0;", "x[2 * static_cast<int64_t>(blockIdx.x) * hidden] = 0;"),
        ("x[(blockIdx.x + 1) * hidden] = 0;", "x[static_cast<int64_t>(blockIdx.x + 1) * hidden] = 0;"),
        ("x[(int)blockIdx.x * hidden] = 0;", "x[(int64_t)blockIdx.x * hidden] = 0;"),
        ("auto a = blockIdx.x * hidden; x[a] = 0;", f"auto a = {WIDE.replace('int64', 'uint64')}; x[a] = 0;"),
        (
            "const int a = blockIdx.x * hidden; int b; b = a + 1; if (b > n) x[b / 4] = 0;",
            f"const int64_t a = {WIDE}; int64_t b; b = a + 1; if (b > n) x[b / 4] = 0;",
        ),
        (
            "int a = blockIdx.x * size_t(hidden); x[a] = 0;",
            "int64_t a = blockIdx.x * size_t(hidden); x[a] = 0;",
        ),
        (
            'int a = blockIdx.x * hidden; x[a] = 0; printf("%d", a);',
            f'int64_t a = {WIDE}; x[a] = 0; printf("%d", static_cast<int>(a));',
        ),
        (
            "const int a = blockIdx.x * hidden; x[a] = deduce(a);",
            f"const int64_t a = {WIDE}; x[a] = deduce(static_cast<int>(a));",
        ),
        (
            "int a = blockIdx.x * hidden, b = 0; a++; x[a] = std::min(b, n);",
            f"int64_t a = {WIDE};\n  int b = 0; a++; x[a] = std::min(b, n);",
        ),
        ("x[(blockIdx.x - n) * hidden] = 0;", "x[(static_cast<int64_t>(blockIdx.x) - n) * hidden] = 0;"),
        (
            "x[int64_t(blockIdx.x * hidden) + 1] = 0;",
            "x[int64_t(blockIdx.x) * hidden + 1] = 0;",
        ),
    ],
)
def test_the_smallest_edit_is_made(before, after):
    assert fixed(kernel(before)) == kernel(after)


@pytest.mark.parametrize(
    "use",
    [
        "Other p{a};",
        "atomicAdd(&a, 1);",
        "int& r = a;",
        "deduce(a);",
        "o.field = a;",
        "x[a ^ 1] = 1;",
        "auto f = [&] { return a; };",
        'asm("" : "+r"(a));',
        "USE_A;",
        "decltype(a) b = 0;",
        "\n#ifdef A\n n = 0;\n#else\n deduce(a);\n#endif\n",
    ],
)
def test_a_variable_keeps_its_type_if_one_use_needs_it(use):
    source = kernel(
        f"int a = blockIdx.x * hidden + threadIdx.x; a += 1; x[a] = 0; {use}", "#define USE_A f(a)"
    )
    patch = patch_of(source)
    assert patch.changes == () and [bool(item.reason) for item in patch.declined] == [True]


@pytest.mark.parametrize(
    "body",
    [
        "x[(int)(blockIdx.x * int64_t(hidden))] = 0;",
        "int a = blockIdx.x * hidden; hidden = 1; x[a] = 0; deduce(a);",
        "\n#define ROW n + blockIdx.x\n x[ROW * hidden] = 0;",
    ],
)
def test_an_edit_that_could_change_other_results_is_declined(body):
    patch = patch_of(kernel(body))
    assert patch.changes == () and len(patch.declined) == 1


HELPERS = """
__device__ int locate(int row, int hidden) { return row * hidden; }
__device__ float fetch(float* x, int at) { return x[at]; }
"""
CALLS = "x[locate(blockIdx.x, hidden)] = fetch(x, blockIdx.x * hidden);"


def test_a_private_helpers_parameter_and_return_type_are_widened():
    after = fixed(kernel(CALLS, HELPERS))
    assert "int64_t locate(int row, int hidden) { return static_cast<int64_t>(row) * hidden; }" in after
    assert "fetch(float* x, int64_t at)" in after and f"fetch(x, {WIDE})" in after


def test_a_signature_whose_address_another_file_takes_is_kept():
    patch = patch_of(
        kernel(CALLS, HELPERS),
        {"src/other.h": "int locate(int, int); float fetch(float*, int); auto l = locate, f = fetch;"},
    )
    assert patch.changes == () and all("signature" in item.reason for item in patch.declined)
    assert len(patch.declined) == 2


@pytest.mark.parametrize(
    ("habit", "expected"),
    [
        ("(size_t)n", "(size_t)blockIdx.x"),
        ("int64_t(n)", "int64_t(blockIdx.x)"),
        ("static_cast<long_offset>(n)", "static_cast<long_offset>(blockIdx.x)"),
        ("static_cast<long_foreign>(n)", "static_cast<int64_t>(blockIdx.x)"),
    ],
)
def test_the_repositorys_own_cast_is_used(habit, expected):
    before = f"using long_offset = long;\nlong f(int n) {{ return {habit} + {habit} + {habit}; }}"
    assert f"x[{expected} * hidden]" in fixed(kernel("x[blockIdx.x * hidden] = 0;", before))


def test_the_setting_overrides_the_habit():
    source = kernel("x[blockIdx.x * hidden] = (size_t)n + (size_t)n + (size_t)n;")
    assert "x[(long long)blockIdx.x * hidden]" in fixed(source, cpp_cast="(long long)")


def test_an_unsigned_habit_gives_way_where_the_sign_matters():
    source = kernel("int row = blockIdx.x; int a = row * hidden; if (a >= 0) x[a] = 0;")
    assert "int64_t a = (int64_t)row * hidden" in fixed(source, cpp_cast="(size_t)")


def test_every_other_byte_stays():
    source = b"\xef\xbb\xbf#include <cstdint>\r\n__global__ void k(float* x, int hidden) {\r\n"
    source += b"\t/* \xe9 \xc3\xa9 */ x[blockIdx.x  *hidden] = 0;\r\n}"
    after = fixed(source).encode(errors="surrogateescape")
    assert after == source.replace(b"blockIdx.x", b"static_cast<int64_t>(blockIdx.x)")


def test_a_line_that_a_cast_makes_too_long_is_broken():
    after = fixed(kernel("float* row = x + blockIdx.x * hidden + threadIdx.x;"), limit=70)
    assert f"  float* row =\n      x + {WIDE} + threadIdx.x;\n" in after


def test_a_fixed_file_has_nothing_left_to_fix():
    after = fixed(kernel(CALLS, HELPERS))
    assert analyse(tree_of(after), [PATH]).findings == ()


def test_a_fix_that_fails_its_check_does_not_cost_the_file_its_others():
    tree = tree_of(kernel("x[blockIdx.x * hidden] = 0; x[(blockIdx.x + 1) * hidden] = 1;"))
    good, other = analyse(tree).findings
    useless = replace(other, edits=(Edit(PATH, other.span, "(", ")"),))
    patch = rewrite(tree, [good, useless])
    assert patch.fixed == (good,) and [item.finding for item in patch.declined] == [useless]
    assert b"x[(blockIdx.x + 1) * hidden]" in patch.changes[0].after


def test_an_unsigned_index_that_may_be_below_zero_keeps_its_sign():
    source = """
        __device__ unsigned quotient(unsigned n, uint3 d);
        __global__ void k(float* x, unsigned tokens, unsigned hidden, uint3 d) {
          const unsigned row = blockIdx.x - quotient(blockIdx.x, d) * d.z, other = row ^ 1;
          asm("" :: "r"(row));
          x[row * hidden + hidden] = other;
        }
    """
    assert "x[static_cast<int64_t>(static_cast<int>(row)) * hidden + hidden]" in fixed(source_of(source))
