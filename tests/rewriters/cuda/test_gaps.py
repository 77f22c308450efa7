"""Silence means that the code was analysed."""

import pytest

from rewriters import Confidence, analyse
from rewriters.cuda.plan import planner
from tests.support.cpp import check_marks, fixed, shown, source_of, tree_of

LAUNCH = "void run(float* x, int num_tokens, int hidden) { k<<<num_tokens, 32>>>(x, hidden); }\n"


def kernel(body, before=""):
    return source_of(f"{before}\n__global__ void k(float* x, int hidden) {{\n{body}\n}}\n{LAUNCH}")


def high(source):
    return [f.expression for f in shown(tree_of(source)) if f.confidence is Confidence.HIGH]


def helpers(depth, innermost, head="void f{}(float* x, int a, int b)", call="f{}(x, a, b);"):
    bodies = [innermost, *(call.format(n) for n in range(depth))]
    return "".join(f"__device__ {head.format(n)} {{ {body} }}\n" for n, body in enumerate(bodies))


@pytest.mark.parametrize("depth", [6, 15])
def test_deep_helpers_are_followed(depth):
    below = kernel(f"f{depth}(x, blockIdx.x, hidden);", helpers(depth, "x[a * b] = 0;"))
    above = kernel(f"f{depth}(x, blockIdx.x * hidden, 0);", helpers(depth, "x[a] = 0;"))
    returned = helpers(depth, "return a * b;", "int f{}(int a, int b)", "return f{}(a, b);")
    returned = kernel(f"x[f{depth}(blockIdx.x, hidden)] = 0;", returned)
    assert [high(source) for source in (below, above, returned)] == [
        ["a * b"],
        ["blockIdx.x * hidden"],
        ["a * b"],
    ]
    assert fixed(above).count("int64_t a") == fixed(returned).count("int64_t f") == depth + 1


def test_helpers_past_the_limit_are_listed():
    source = kernel("f40(x, blockIdx.x * hidden, 0);", helpers(40, "x[a] = 0;"))
    assert ["nested more than" in item.reason for item in analyse(tree_of(source)).skipped] == [True]


@pytest.mark.parametrize(("callers", "found", "listed"), [(8, ["a * b"], 0), (40, [], 1)])
def test_small_callers_do_not_hide_a_large_one(callers, found, listed):
    small = "".join(f"__global__ void s{n}(float* x) {{ f0(x, threadIdx.x, 4); }}\n" for n in range(callers))
    report = analyse(tree_of(kernel("f0(x, blockIdx.x, hidden);", helpers(0, "x[a * b] = 0;") + small)))
    assert ([finding.expression for finding in report.findings], len(report.skipped)) == (found, listed)


def test_a_small_launch_does_not_hide_a_large_one():
    source = kernel("x[blockIdx.x * hidden] = 0;").replace("{ k<<<", "{ k<<<1, 32>>>(x, 4); k<<<")
    assert high(source) == ["blockIdx.x * hidden"]


@pytest.mark.parametrize(
    ("before", "body", "expression"),
    [
        ("#define AT(r, n) ((r) * (n))", "x[AT(blockIdx.x, hidden)] = 0;", "AT(blockIdx.x, hidden)"),
        ("#define START (blockIdx.x * hidden)", "x[START] = 0;", "START"),
        ("#define PUT(r) do { x[(r) * hidden] = 0; } while (0)", "PUT(blockIdx.x);", "PUT(blockIdx.x)"),
        ("#define GET(i) x[i]", "GET(blockIdx.x * hidden) = 0;", "blockIdx.x * hidden"),
        (
            "__device__ void put(int* p, int i) { p[i] = 0; }\n"
            "__device__ void put(float* p, int i) { p[i] = 0; }",
            "put(x, blockIdx.x * hidden);",
            "blockIdx.x * hidden",
        ),
        (
            "",
            "auto f = [&](int i) { x[i] = 0; }; f(0); f(1); f(2); f(blockIdx.x * hidden);",
            "blockIdx.x * hidden",
        ),
        ("", "int row = cg::this_grid().block_rank(); x[row * hidden] = 0;", "row * hidden"),
        ("", "cg::grid_group g = cg::this_grid(); int t = g.thread_rank(); x[t * hidden] = 0;", "t * hidden"),
    ],
)
def test_it_is_read(before, body, expression):
    assert high(kernel(body, before)) == [expression]


@pytest.mark.parametrize(
    "index", ["this_grid().thread_rank()", "this_grid().block_rank()", "this_thread_block().thread_rank()"]
)
def test_a_groups_rank_is_wide_or_small(index):
    assert shown(tree_of(kernel(f"auto row = cg::{index}; x[row * hidden] = 0;"))) == []


def test_a_32_bit_accessor_checks_its_tensor():
    check_marks("""
        __global__ void k(torch::PackedTensorAccessor32<float, 2> x, int n_cols) {
          int row = blockIdx.x;
          (&x[0][0])[row * n_cols] = 0;
        }
        void run(torch::Tensor x) {
          int n_rows = x.size(0), n_cols = x.size(1);
          k<<<n_rows, 256>>>(x.packed_accessor32<float, 2>(), n_cols);
        }
    """)


def test_a_16_bit_index_is_promoted_and_overflows_with_a_large_stride():
    after = fixed(kernel("const uint16_t page = ((uint16_t*)x)[blockIdx.x]; x[page * 131072] = 0;"))
    assert "x[static_cast<int64_t>(page) * 131072]" in after


def test_carriage_returns_end_lines():
    source = kernel("// A row\nconst int a = blockIdx.x * hidden, b = 1;\nx[a + b] = 0;")
    assert shown(tree_of(source.replace("\n", "\r")))[0].span == shown(tree_of(source))[0].span
    assert fixed(source.replace("\n", "\r"), limit=50) == fixed(source, limit=50).replace("\n", "\r")


@pytest.mark.parametrize(
    "statement",
    [
        "*AS(const uint4, x) = {};",
        "if (false) {}\n  CALL_IF(4)\n  CALL_IF(8)\n  else { return; }",
        "switch (hidden) { case 1: RUN(1) break; default: RUN(2)\n  break; }",
        "if (hidden)\n  RUN(true)\n  else\n  RUN(false)\n  ",
        "RUN(true,\n  uint8_t);",
        "f(ROCM_ONLY((void*)) k, 1);",
        "auto v = decltype(f(x)){};",
    ],
)
def test_macros_and_rare_syntax_leave_a_function_readable(statement):
    assert high(kernel(f"x[blockIdx.x * hidden] = 0; {statement}")) == ["blockIdx.x * hidden"]


@pytest.mark.parametrize(
    "line", ["int o# = ids[#] * hidden; x[o#] = 0;", "off = ids[#] * hidden; x[off] = 0;"]
)
def test_planning_takes_the_same_work_for_each_product(line, monkeypatch):
    tasks, run = [], planner._run
    monkeypatch.setattr(planner, "_run", lambda task: tasks.append(task) or run(task))
    counts = []
    for products in (20, 40, 60):
        body = "int* ids = (int*)x; int off;" + "".join(line.replace("#", str(n)) for n in range(products))
        assert sum(finding.fixable for finding in shown(tree_of(kernel(body)))) == products
        counts.append(len(tasks))
        tasks.clear()
    assert counts[2] - counts[1] == counts[1] - counts[0]
