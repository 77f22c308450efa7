"""A fix changes no result at small sizes, breaks no build and adds no warning. Otherwise it is declined."""

import subprocess

import pytest

from tests.support.cpp import compile_for_cpu, fixed, nvcc_complaints, shown, source_of, tree_of

MACROS = """
#define smaller() std::min(lower, 1)
#define INNER std::min(nested, 1)
#define OUTER INNER
#define ROW (blockIdx.x) + 1
#define AT(r, c) ((r) * hidden + (c))
constexpr size_t kEnd = 4096;
struct Cursor { int row; __device__ void advance() { ++row; } };
"""
HEAD = "__global__ void k(float* x, int hidden, int dx, unsigned total, unsigned seed, Cursor c)"
SIGNED = "int row = blockIdx.x; int off = row * hidden; "
UNSIGNED = "unsigned off = blockIdx.x * hidden; "
STORED = SIGNED + "x[off] += 1; "
BELOW_ZERO = "int row = blockIdx.x; int off = row * hidden - 3; x[off + 3] += 1; "
PRINTED = 'x[off] = 0; printf("%d", off);'


def kernel(body):
    return source_of(f"{MACROS}{HEAD} {{\n{body}\n}}\n")


# Each has a use that a careless widening would change, and a piece of its fix.
MENDED = {
    "negative term in an unsigned sum": (
        "int row = blockIdx.x; x[row * hidden + (threadIdx.x + dx)] = 0;",
        "(static_cast<int64_t>(threadIdx.x) + dx)",
    ),
    "negative term in the factor": (
        "int off = (blockIdx.x + dx) * hidden; if (off >= 0) x[off] = 0; else x[1] = 0;",
        "(static_cast<int64_t>(blockIdx.x) + dx) * hidden",
    ),
    "wrapped variable": (
        "auto col = threadIdx.x - 1; int off = blockIdx.x * hidden + col; x[off] = 0;",
        "uint64_t col = static_cast<uint64_t>(threadIdx.x) - 1",
    ),
    "unsigned bounds check": (
        UNSIGNED + "unsigned before = off - 1; if (before < total) x[before] = 0;",
        "uint64_t before = off - 1;",
    ),
    "unsigned bound": (BELOW_ZERO + "if (off < total) x[off] = 0;", "static_cast<uint64_t>(off) < total"),
    "cast for a bound": (BELOW_ZERO + "if ((unsigned)off < total) x[off] = 0;", "(uint64_t)off < total"),
    "unsigned remainder": (BELOW_ZERO + "x[off % blockDim.x] = 0;", "static_cast<int>(off) % blockDim.x"),
    "counting down": (UNSIGNED + "off--; if (off < total) x[off] = 0;", "uint64_t off"),
    "negative marker": (
        UNSIGNED + "if (dx) off = -1; if (off != seed) x[off + 1] = 0;",
        "static_cast<unsigned>(off) != seed",
    ),
    "unsigned marker": (
        SIGNED + "if (dx) off = 0xffffffffu; if (off != -1) x[off] = 0;",
        "off = static_cast<int>(0xffffffffu)",
    ),
    "unsigned data": (SIGNED + "if (dx) off = seed; x[off + 1] = 0;", "off = static_cast<int>(seed)"),
    "compared marker": (UNSIGNED + "if (off != ~0u) x[off] = 0;", "uint64_t off"),
    "hash": (
        UNSIGNED + "unsigned h = off * 1664525u + 1013904223u; x[off] = h > total;",
        "static_cast<unsigned>(off) * 1664525u",
    ),
    "hash by a seed": (
        UNSIGNED + "unsigned h = off * seed; x[off] = h;",
        "static_cast<unsigned>(off) * seed",
    ),
    "hash beside a 64-bit limit": (
        STORED + "int h = off; h <<= 31; x[1] = h >= sizeof(int);",
        "int h = static_cast<int>(off)",
    ),
    "marker in a choice": (
        STORED + "x[1] = (dx ? seed : off) == dx;",
        "static_cast<unsigned>(dx ? seed : off)",
    ),
    "hash in a variable": (STORED + "int h = off; h ^= seed; x[1] = h;", "int h = static_cast<int>(off)"),
    "alias of a factor": (SIGNED + "int& r = row; r++;" + PRINTED, '"%d", static_cast<int>(off)'),
    "member that changes": ("int off = c.row * hidden; c.advance();" + PRINTED, "int64_t off"),
    "hidden factor": (SIGNED + "{ int row = dx; x[row] = 1;" + PRINTED + "}", "int64_t off"),
    "factor not captured": (SIGNED + "[x, off] {" + PRINTED + "}();", "int64_t off"),
    "remainder of a flat index": (
        SIGNED + "x[off] = (off + int(threadIdx.x)) % dx;",
        "static_cast<int>((off + int(threadIdx.x)) % dx)",
    ),
    "quotient": (STORED + "x[off / hidden] = 0;", "x[off / hidden]"),
    "bound of a thread's index": (
        "int i = threadIdx.x, tokens = dx; if (i < tokens * hidden) x[i] = 0;",
        "int i = threadIdx.x, tokens = dx; if (i < static_cast<int64_t>(tokens) * hidden)",
    ),
    "bound of a counter": (STORED + "for (int i = 0; i < off; i += 2) x[i] = 0;", "for (int64_t i = 0;"),
    "minimum": (STORED + "x[std::min(off, dx)] = 0;", "std::min(off, static_cast<int64_t>(dx))"),
    "unsigned minimum": (STORED + "x[std::min(off + threadIdx.x, total - 1)] = 0;", "uint64_t>(total) - 1"),
    "minimum in a parameter": (
        STORED + "dx = std::min(off, dx); x[1] = dx;",
        "dx = static_cast<int>(std::min(",
    ),
    "mask": (STORED + "x[off & 7] = 0;", "x[static_cast<int>(off) & 7]"),
    "braces": (STORED + "Cursor d{off}; x[1] = d.row;", "d{static_cast<int>(off)}"),
    "32-bit memory": (STORED + "((int*)x)[3] = off;", "= static_cast<int>(off)"),
    "lambda": (STORED + "auto put = [&](int i) { x[i] = 0; }; put(off); put(dx);", "[&](int64_t i)"),
    "shared declaration": (
        "const int start = blockIdx.x * hidden, lane = threadIdx.x; x[start + lane] = 0;",
        "* hidden;\nconst int lane = threadIdx.x;",
    ),
    "shared with a pointer": (
        "int *p = &dx, a = blockIdx.x * hidden, b = a + *p; x[b] = 0;",
        "int *p = &dx;\nint64_t a = static_cast<int64_t>(blockIdx.x) * hidden, b =",
    ),
    "index macro": ("int row = blockIdx.x; x[AT(row, dx)] = 0;", "AT(static_cast<int64_t>(row), dx)"),
}
DECLINED = {
    "lower-case macro": "int lower = blockIdx.x * hidden; x[lower] = smaller();",
    "macro in a macro": "int nested = blockIdx.x * hidden; x[nested] = OUTER;",
    "macro without brackets": "x[ROW * hidden] = 0;",
    "float in another arm": "#if A\nint row = blockIdx.x;\n#else\nfloat row = 0.5f;\n#endif\n"
    "int off = row * hidden; x[off] = 0;",
    "copy that becomes an alias": SIGNED + "const int64_t& old = off; off += 4; x[old] = 0;",
    "check of a zero-extended value": "int64_t at = blockIdx.x * hidden + dx; if (at > 0) x[at] = 0;",
    "hash that is stored as 64 bits": "int row = blockIdx.x; ((int64_t*)x)[0] = row * hidden + seed * dx;",
    "offset for code out of sight": "const int off = blockIdx.x * hidden; x[off] = 0; store(x, off);",
    "negative value beside unsigned data": STORED + "if (3 - off >= seed) x[1] = 0;",
    "comparison that guards no address": BELOW_ZERO + "x[1] = seed > off;",
    "loaded marker": "int page = ((int*)x)[0]; unsigned off = page * hidden; x[off] = off > total;",
    "mask of 32 bits": UNSIGNED + "x[off] = 0; x[off & ~3u] = 1;",
}

# Prints memory after each thread. One that faults, as a stray index makes it, prints nothing.
MAIN = """
#include <sys/wait.h>
#include <unistd.h>
float memory[200];
int main() {
  for (auto kernel : {KERNELS})
    for (int run = 0; run < 24; ++run) {
      if (!fork()) {
        for (int i = 0; i < 200; ++i) memory[i] = i + 0.5f;
        float* x = memory + 50;
        *(int*)x = run % 3 - 1;
        blockIdx.x = run % 3, threadIdx.x = run / 3 % 2, blockDim.x = 7;
        kernel(x, 8, run / 6 % 2 ? -1 : 2, 20, run / 12 ? ~0u : 3, Cursor{run % 3});
        for (float value : memory) printf(" %a", value);
        return 0;
      }
      wait(nullptr);
      printf("\\n"), fflush(stdout);
    }
}
"""


@pytest.fixture(scope="module")
def mended():
    return {name: fixed(kernel(body)).partition(HEAD)[2] for name, (body, _) in MENDED.items()}


def together(bodies):
    kernels = (HEAD.replace(" k(", f" k{number}(") + body for number, body in enumerate(bodies))
    return source_of(MACROS + "".join(kernels))


@pytest.mark.parametrize("case", MENDED)
def test_the_odd_use_keeps_its_meaning(case, mended):
    assert MENDED[case][1] in mended[case]


def test_the_fixes_compute_the_same_and_add_no_warning(mended, tmp_path):
    main = MAIN.replace("KERNELS", ", ".join(f"k{number}" for number in range(len(MENDED))))
    sources = together(f" {{\n{body}\n}}\n" for body, _ in MENDED.values()), together(mended.values())
    results, warnings = [], []
    for source in sources:
        program = compile_for_cpu(tmp_path, source + main, "-fwrapv")
        results.append(subprocess.run([program], capture_output=True, text=True).stdout.splitlines())
        flags = ["-Wall", "-Wextra", "-Wconversion", "-Wno-float-conversion", "-fsyntax-only"]
        said = subprocess.run(["g++", *flags, "program.cpp"], cwd=tmp_path, capture_output=True, text=True)
        warnings.append(said.stderr.count("warning:") + (nvcc_complaints(tmp_path, source) or "").count("#"))
    names = [name for name in MENDED for _ in range(24)]
    compared = [(name, old == new) for name, old, new in zip(names, *results, strict=True) if old]
    assert {name for name, _ in compared} == set(MENDED)
    assert [name for name, same in compared if not same] == []
    assert warnings[1] <= warnings[0]


@pytest.mark.parametrize("harm", DECLINED)
def test_a_harmful_edit_is_not_offered(harm):
    findings = shown(tree_of(kernel(DECLINED[harm])))
    assert findings and all(finding.unfixable_reason and not finding.fixable for finding in findings)


def test_an_unsigned_variable_stays_unsigned_beside_an_unsigned_constant():
    assert "uint64_t off = static_cast<uint64_t>" in fixed(kernel(UNSIGNED + "x[off] = off > kEnd;"))


def test_long_is_never_adopted_since_it_has_32_bits_on_windows():
    body = "x[blockIdx.x * hidden] = (long)x[0] + (long)x[1] + (long)x[2];"
    assert "x[static_cast<int64_t>(blockIdx.x) * hidden]" in fixed(kernel(body))


def test_the_reason_names_the_real_obstacle_whatever_the_house_style():
    (finding,) = shown(tree_of(kernel(SIGNED + "x[off] = 0; atomicAdd(&off, 1);")), cpp_cast="(size_t)")
    assert "`&off`" in finding.unfixable_reason
