import pytest

from benchmarks.cuda_fuzz import check, mutants
from rewriters import analyse
from tests.support.cpp import tree_of

SEED = b"""
#include "self.cuh"
#define CEIL(a, b) (((a) + (b) - 1) / (b))
#define LAUNCH(T) k<T, 4><<<grid, 256>>>(p, "a\\"b", R"x(y)x")
template <typename T> struct Params { using index_t = T; index_t row_stride; float* out; int rows; };
__device__ int locate(int row, int width) { return row * width; }  /* a comment */
template <typename T, int N = 2>
__global__ void __launch_bounds__(256) k(Params<T> p, const char*, const char*) {
  extern __shared__ float tile[];
#if A
  int start = blockIdx.x * p.row_stride;
#else
  auto start = locate(blockIdx.x, p.row_stride);
#endif
  for (int i = threadIdx.x; i < N * 64; i += blockDim.x) p.out[start + i] = i > 1'0 ? tile[i << 1] : 'x';
  switch (N) { case 1: { auto f = [&](int j) { return p.out + j * start; }; *f(2) = 0; } }
}
void run(Params<int> p, at::Tensor t, int hidden) {
  p.rows = t.numel();
  dim3 grid(CEIL(t.size(0), 2));
  TORCH_CHECK(p.rows * hidden > 0);
  TYPE_SWITCH(t, T, LAUNCH(int););
}
"""


@pytest.mark.parametrize("seed", range(3))
def test_mutated_source_crashes_nothing(seed):
    assert sum(check(mutant) for mutant in mutants([SEED], seed, 20)) > 0


@pytest.mark.parametrize(
    "body",
    [
        "x[blockIdx.x * hidden" + " + 1" * 2000 + "] = 0;",
        "if (hidden == 0) {}" + " else if (hidden == 1) {}" * 1000 + " else x[blockIdx.x * hidden] = 0;",
        "int64_t a0 = blockIdx.x * hidden;"
        + "".join(f"int64_t a{n + 1} = a{n} + a{n} - a{n};" for n in range(500))
        + "x[a500] = 0;",
    ],
    ids=["long sum", "long else-if", "long chain"],
)
def test_long_code_is_analysed(body):
    report = analyse(tree_of(f"__global__ void k(float* x, int hidden) {{ {body} }}"))
    assert (report.skipped, [finding.expression for finding in report.findings]) == (
        (),
        ["blockIdx.x * hidden"],
    )


def test_code_that_is_nested_too_deeply_is_skipped():
    report = analyse(
        tree_of(f"__global__ void k(float* x) {{ x[{'(' * 3000}blockIdx.x * 2{')' * 3000}] = 0; }}")
    )
    assert ["nested too deeply" in item.reason for item in report.skipped] == [True]


def test_definitions_in_terms_of_themselves_end():
    source = """
        #include "kernels.cu"
        #define A (B + B)
        #define B (A + A)
        #define F(x) F(x) + F(x)
        using P = Q; using Q = P;
        struct S : S { S::T t; using T = S::T; };
        constexpr int C = C + C;
        __device__ int r(int n) { return r(n) + r(n); }
        __global__ void k(float* x, int hidden, P p, S s) {
          x[blockIdx.x * hidden + A + F(p) + s.t + C + r(1)] = 0;
        }
    """
    assert [finding.expression for finding in analyse(tree_of(source)).findings] == ["blockIdx.x * hidden"]


def test_deeply_nested_loops_that_carry_one_variable():
    loops = "".join(f"for (int i{n} = 0; i{n} < 4; i{n}++) {{ row += i{n};" for n in range(30))
    body = f"int row = blockIdx.x; {loops} x[row * hidden] = 0; {'}' * 30}"
    report = analyse(tree_of(f"__global__ void k(float* x, int hidden) {{ {body} }}"))
    assert (report.skipped, report.functions) == ((), 1)


def test_a_variable_with_hundreds_of_uses_is_retyped():
    body = "int start = blockIdx.x * hidden;" + "x[start] = 0;" * 300
    (finding,) = analyse(tree_of(f"__global__ void k(float* x, int hidden) {{ {body} }}")).findings
    assert [edit.replacement for edit in finding.edits] == ["long long", ""]


def test_a_fault_in_one_file_does_not_cost_the_others(monkeypatch):
    def judge(graph, options):
        raise KeyError("odd")

    monkeypatch.setattr("rewriters.ranking.judge._judge", judge)
    report = analyse(tree_of("__global__ void k(float* x, int hidden) { x[blockIdx.x * hidden] = 0; }"))
    assert ["a fault in int64bot" in item.reason for item in report.skipped] == [True]
