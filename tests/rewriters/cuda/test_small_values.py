"""What the code shows to be small keeps 32 bits, and what it shows of a tensor is known."""

import pytest

from rewriters import Options
from rewriters.cuda.reader import Reader
from rewriters.ir.graph import Use
from rewriters.ir.tensors import Element, Tensor
from tests.support.cpp import PATH, check_marks, fixed, shown, source_of, tree_of

STAGED = """
    __global__ void k(const float* x, float* out, int rows, int hidden) {
      extern __shared__ char bytes[];
      float* staged = %s;
      for (int first = 0; first < rows; first += 32) {
        const int count = (min(first + 32, rows) - first) * hidden;
        for (int i = threadIdx.x; i < count; i += blockDim.x) {
          const int row = first + i / hidden;
          staged[i] = x[row * hidden + i %% hidden];
        }
      }
    }
    void run(float* x, float* out, int rows, int hidden) { k<<<1, 128>>>(x, out, rows, hidden); }
"""


def test_a_loop_that_fills_shared_memory_keeps_32_bits():
    source = source_of(STAGED % "reinterpret_cast<float*>(bytes)")
    assert fixed(source) == source.replace("x[row *", "x[static_cast<int64_t>(row) *")


def test_a_loop_that_fills_global_memory_does_not():
    assert "int64_t count" in fixed(source_of(STAGED % "out"))


@pytest.mark.parametrize(("test", "mark"), [("", ""), ("if (row < 8)", "  // high")])
def test_shared_memory_caps_the_size_that_every_round_indexes_it_by(test, mark):
    check_marks(f"""
        __global__ void k(float* x, int rows, int rounds) {{
          extern __shared__ float weights[];
          for (int round = 0; round < rounds; ++round) {{
            for (int row = 0; row < rows; ++row) {{
              float cell = x[row * 1024 + threadIdx.x];{mark}
              {test} weights[row] += x[row * 2];
            }}
            if (weights[0] > 1) break;
          }}
        }}
        void run(float* x, int rows, int rounds) {{ k<<<1, 1024>>>(x, rows, rounds); }}
    """)


def test_a_short_counter_is_not_widened_for_a_comparison():
    assert "for (int i = 0;" in fixed(
        source_of("""
            __global__ void k(float* x, int hidden) {
              int start = blockIdx.x * hidden;
              for (int i = 0; i < min(8, hidden); ++i) if (i < start) x[start] += 1;
            }
            void run(float* x, int rows, int hidden) { k<<<rows, 1>>>(x, hidden); }
        """)
    )


def test_a_size_that_only_tests_alignment_needs_no_width():
    source = source_of("""
        void pick(int rows, int hidden) { int size = rows * hidden; if (size % 8 == 0) fast(); }
        void send(int rows, int hidden) { int size = rows * hidden; if (size % 8 == 0) use(size); }
    """)
    assert [finding.function for finding in shown(tree_of(source))] == ["send"]


def test_a_product_that_is_checked_to_equal_an_int_fits():
    check_marks("""
        void narrow(int rows, int hidden, int n) { assert(rows * hidden == n); }
        void wide(int rows, int hidden, int64_t n) { assert(rows * hidden == n); }  // high
        void shaped(at::Tensor x, int n) { int a = x.size(0), b = x.size(1); assert(a * b == n); }  // high
    """)


def test_a_name_that_nothing_declares_is_a_constant_of_the_build():
    check_marks("""
        __global__ void k(float* x, int heads) { x[blockIdx.x % heads * _W_ * _W_] = 0; }
        void run(float* x, int rows, int heads) { k<<<rows, 1>>>(x, heads); }
    """)


def test_a_table_of_handles_is_small():
    check_marks("""
        void wait(cudaStream_t* all, int rows, int hidden) { cudaStreamSynchronize(all[rows * hidden]); }
        void drop(float** all, int rows, int hidden) { cudaFree(all[rows * hidden]); }
        void wipe(float* all, int rows, int hidden) { all[rows * hidden] = 0; }  // high
    """)


def test_a_pointer_from_a_table_is_not_the_table():
    source = source_of("""
        __global__ void k(float** layers, int hidden) { float* p = layers[1]; p[blockIdx.x * hidden] = 0; }
        void run(float** layers, int rows, int hidden) { k<<<rows, 1>>>(layers, hidden); }
    """)
    (finding,) = shown(tree_of(source))
    assert finding.overflow.tensor == "layers[1]"


@pytest.mark.parametrize(("rank", "mark"), [(1, "  // high"), (2, "")])
def test_an_accessor_tells_an_axis_from_all_the_elements(rank, mark):
    check_marks(f"""
        __global__ void k(torch::PackedTensorAccessor64<float, {rank}> x) {{
          for (int i = threadIdx.x; i < x.size(0); i += blockDim.x * gridDim.x){mark}
            x[i]{"[0]" * (rank - 1)} = 0;
        }}
        void run(torch::Tensor x) {{ k<<<64, 256>>>(x.packed_accessor64<float, {rank}>()); }}
    """)


def test_a_loop_may_end_at_an_offset_plus_a_loaded_length():
    assert "for (int64_t j = " in fixed(
        source_of("""
            __global__ void k(float* x, const int* lengths, int hidden) {
              int row = blockIdx.x;
              for (int j = row * hidden; j < row * hidden + lengths[row]; ++j) x[j] = 0;
            }
            void run(float* x, int* lengths, int rows, int hidden) { k<<<rows, 1>>>(x, lengths, hidden); }
        """)
    )


def test_a_written_template_argument_is_widened_with_its_value():
    after = fixed(
        source_of("""
            #ifndef __CUDACC__
            inline int min(int a, int b) { return a < b ? a : b; }
            #endif
            template <typename T> T ceil_div(T a, T b) { return (a + b - 1) / b; }
            __global__ void k(float* x, int64_t n) { if (blockIdx.x < n) x[blockIdx.x] = 0; }
            void run(torch::Tensor x, int rows, int hidden) {
              int count = rows * hidden;
              k<<<min(4096, ceil_div<int>(count, 256)), 256>>>(x.data_ptr<float>(), count);
            }
        """)
    )
    assert "min(static_cast<int64_t>(4096), ceil_div<int64_t>(count, 256))" in after
    assert "TORCH_CHECK" not in after


def test_a_cut_count_knows_its_tensor():
    source = source_of("""
        __global__ void k(float* x, int n) { if (threadIdx.x < n) x[threadIdx.x] = 0; }
        void run(torch::Tensor a) { int n = a.numel(); k<<<1, 256>>>(a.data_ptr<float>(), n); }
    """)
    bodies, _ = Reader(tree_of(source), Options()).routines(PATH)
    sinks = [sink for body in bodies for each in body.lowerings() for sink in each.graph.sinks]
    assert {sink.node.tensor for sink in sinks if sink.use is Use.COUNT} == {Tensor("a", None, Element(4))}


@pytest.mark.parametrize(
    "short_way",
    [
        "if (row == 0 && cols <= 8) for (int c = 0; c < cols; ++c) few[c] = 0;",
        "if (cols > 8) goto all; for (int c = 0; c < cols; ++c) few[c] = 0; all:;",
        "for (int c = 0; c < cols; ++c) { if (c == 8) goto all; few[c] = 0; } all:;",
    ],
)
def test_an_array_caps_no_size_that_can_go_round_it(short_way):
    check_marks(f"""
        __global__ void k(float* x, int cols) {{
          int row = blockIdx.x; float few[8];
          {short_way}
          x[row * cols] = few[0];  // high
        }}
        void run(float* x, int rows, int cols) {{ assert(rows <= 65535); k<<<rows, 1>>>(x, cols); }}
    """)
