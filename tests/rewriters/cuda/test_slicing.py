"""Passing over statements must change no finding."""

import pytest

from rewriters import analyse
from rewriters.cuda.walk import slicing
from tests.support.cpp import shown, tree_of

LAUNCH = "void run(float* x, int num_tokens, int hidden) {{ {} k<<<num_tokens, 32>>>(x, hidden); }}"
KERNEL = "#define HERE x[at]\n__device__ void put(float* p, int i) {{ float z = 0; int j = i; p[j] = z; }}\n"
KERNEL += "__global__ void k(float* x, int hidden) {{ int token = blockIdx.x; {} }}\n"
BODIES = [
    "int at = token * hidden; int other = 3; int moved = at + other; x[moved] = 0;",
    "int at; if (hidden > 0) { at = token * hidden; } else { at = 0; } x[at] = 0;",
    "int at = token * hidden; HERE = 0;",
    "int at = token * hidden; put(x, at);",
    "auto store = [&](int i) { x[i] = 0; }; store(token * hidden);",
    "auto where = [&]() { return token * hidden; }; x[where()] = 0;",
    "int at = token; at *= hidden; float* p = &x[at]; *p = 0;",
    "using I = int; I row = token; x[row * hidden] = 0;",
    "int row = 0; while (row < token) { x[row * hidden] = 0; row += 1; }",
    "int row = 0; row = token; x[row * hidden] = 0;",
    "switch (hidden & 1) { case 0: x[token * hidden] = 0; break; default: break; }",
]


@pytest.mark.parametrize("body", BODIES)
@pytest.mark.parametrize(
    ("guard", "reported"),
    [("", True), ("if (num_tokens > 64) return;", False), ("TORCH_CHECK(num_tokens <= 64);", False)],
)
def test_a_sliced_walk_finds_what_a_whole_one_does(body, guard, reported, monkeypatch):
    tree = tree_of(KERNEL.format(body) + LAUNCH.format(guard))
    sliced = analyse(tree)
    assert bool(shown(tree)) is reported
    monkeypatch.setattr(slicing.Slices, "_slice", lambda *_: frozenset())
    monkeypatch.setattr(slicing, "worth_a_walk", lambda function, outline, products: products)
    assert analyse(tree).findings == sliced.findings


HELPER = "__device__ constexpr int scaled(int a, int b) { return a * b; }\n"
IDLE = [
    "constexpr int n = scaled(ROWS, COLUMNS); x[n] = 0;",
    "printf(FORMAT, scaled(blockIdx.x, hidden));",
]
USED = """
__device__ int row(int hidden) { return scaled(blockIdx.x, hidden); }
__global__ void last(float* x, int hidden) { x[row(hidden)] = 0; }
void run(float* x, int num_tokens, int hidden) { last<<<num_tokens, 1>>>(x, hidden); }
"""


@pytest.mark.parametrize(
    ("middle", "call"),
    [
        (
            "template <class P> __device__ void step(P p, int n) { p += scaled(blockIdx.x, n); p[0] = 0; }",
            "step(x, hidden);",
        ),
        (
            "struct S { int at; }; __device__ void fill(S* s, int n) { s->at = scaled(blockIdx.x, n); }",
            "S s; fill(&s, hidden); x[s.at] = 0;",
        ),
    ],
)
def test_a_caller_counts_if_only_its_own_caller_shows_the_use(middle, call):
    kernel = f"__global__ void k(float* x, int hidden) {{ {call} }}"
    launch = "void run(float* x, int num_tokens, int hidden) { k<<<num_tokens, 1>>>(x, hidden); }"
    findings = analyse(tree_of("\n".join([HELPER, middle, kernel, launch]))).findings
    assert [finding.expression for finding in findings] == ["a * b"]


@pytest.mark.parametrize("idle", IDLE)
def test_callers_that_make_no_use_of_a_product_do_not_crowd_out_one_that_does(idle):
    kernels = "".join(f"__global__ void k{n}(float* x, int hidden) {{ {idle} }}\n" for n in range(40))
    report = analyse(tree_of(HELPER + kernels + USED))
    assert ([finding.expression for finding in report.findings], report.skipped) == (["a * b"], ())
