"""Edits that would change a result at small sizes, break a build or add a warning are not offered."""

import pytest

from tests.support.cpp import fixed, shown, source_of, tree_of

MACROS = """
#define smaller() std::min(lower, 1)
#define INNER std::min(nested, 1)
#define OUTER INNER
#define ROW (blockIdx.x) + 1
constexpr size_t kEnd = 4096;
struct Cursor { int row; __device__ void advance() { ++row; } };
"""
SIGNED = "int row = blockIdx.x; int off = row * hidden; "
UNSIGNED = "unsigned off = blockIdx.x * hidden; "
PRINTED = 'x[off] = 0; printf("%d", off);'


def kernel(body):
    head = "__global__ void k(float* x, int hidden, int dx, unsigned total, unsigned seed, Cursor c)"
    return source_of(f"{MACROS}{head} {{\n{body}\n}}\n")


HARMS = {
    "negative term in an unsigned sum": "int row = blockIdx.x; x[row * hidden + (threadIdx.x + dx)] = 0;",
    "negative term in the factor": "int off = (blockIdx.x + dx) * hidden; if (off >= 0) x[off] = 0;",
    "wrapped variable": "auto col = threadIdx.x - 1; int off = blockIdx.x * hidden + col; x[off] = 0;",
    "unsigned bounds check": UNSIGNED + "unsigned before = off - 1; if (before < total) x[before] = 0;",
    "counting down": UNSIGNED + "off--; if (off < total) x[off] = 0;",
    "negative marker": UNSIGNED + "if (dx) off = -1; if (off != total) x[off] = 0;",
    "unsigned marker": SIGNED + "if (dx) off = 0xffffffffu; if (off != -1) x[off] = 0;",
    "compared marker": UNSIGNED + "if (off != ~0u) x[off] = 0;",
    "loaded marker": "int page = ((int*)x)[0]; unsigned off = page * hidden; x[off] = off > total;",
    "hash": UNSIGNED + "unsigned h = off * 1664525u + 1013904223u; x[off] = h > total;",
    "hash by a seed": UNSIGNED + "unsigned h = off * seed; x[off] = h > total;",
    "alias of a factor": SIGNED + "int& r = row; r++;" + PRINTED,
    "member that changes": "int off = c.row * hidden; c.advance();" + PRINTED,
    "hidden factor": SIGNED + "{ int row = 0;" + PRINTED + "}",
    "factor not captured": SIGNED + "[x, off] {" + PRINTED + "}();",
    "wrapped value still divided": SIGNED + "x[off] = (off + int(threadIdx.x)) % dx;",
    "bound of a narrow index": "int i = threadIdx.x, tokens = dx; if (i < tokens * hidden) x[i] = 0;",
    "lower-case macro": "int lower = blockIdx.x * hidden; x[lower] = smaller();",
    "macro in a macro": "int nested = blockIdx.x * hidden; x[nested] = OUTER;",
    "macro without brackets": "x[ROW * hidden] = 0;",
    "float in another arm": "#if A\nint row = blockIdx.x;\n#else\nfloat row = 0.5f;\n#endif\n"
    "int off = row * hidden; x[off] = 0;",
    "copy that becomes an alias": SIGNED + "const int64_t& old = off; off += 4; x[old] = 0;",
}


@pytest.mark.parametrize("harm", HARMS)
def test_a_harmful_edit_is_not_offered(harm):
    findings = shown(tree_of(kernel(HARMS[harm])))
    assert findings and all(finding.unfixable_reason and not finding.fixable for finding in findings)


def test_an_unsigned_variable_stays_unsigned_beside_an_unsigned_constant():
    assert "size_t off = static_cast<size_t>" in fixed(kernel(UNSIGNED + "x[off] = off > kEnd;"))


def test_a_variable_named_like_an_offset_is_widened_at_its_use():
    assert "x[static_cast<int64_t>(row) * hidden] = 0;" in fixed(kernel(SIGNED + PRINTED))


def test_long_is_never_adopted_since_it_has_32_bits_on_windows():
    body = "x[blockIdx.x * hidden] = (long)x[0] + (long)x[1] + (long)x[2];"
    assert "x[static_cast<int64_t>(blockIdx.x) * hidden]" in fixed(kernel(body))


def test_the_reason_names_the_real_obstacle_whatever_the_house_style():
    (finding,) = shown(tree_of(kernel(SIGNED + "x[off] = 0; atomicAdd(&off, 1);")), cpp_cast="(size_t)")
    assert "`&off`" in finding.unfixable_reason
