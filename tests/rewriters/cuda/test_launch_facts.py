"""What a launch shows of the sizes that nothing names: which are pitches, which are small, which have no sign."""

import pytest

from rewriters import Outcome, analyse
from tests.support.cpp import check_marks, fixed, source_of, tree_of


@pytest.mark.parametrize("pitch", ["t->nb[1]", "t->nb[1] / 4", "half ? t->nb[1] / 2 : t->nb[1]"])
def test_a_pitch_in_other_units_spans_a_row(pitch):
    check_marks(f"""
        struct View {{ float* data; int64_t ne[4]; size_t nb[4]; }};
        __global__ void k(float* x, int a, int b) {{
          int j = blockIdx.y * blockDim.y + threadIdx.y;
          if (j < a) x[j * b] = 0;  // high
        }}
        void run(View* t, bool half) {{
          k<<<dim3(1, (t->ne[1] + 31) / 32), dim3(1, 32)>>>(t->data, t->ne[1], {pitch});
        }}
    """)


def test_an_accessor_of_32_bits_limits_its_own_tensor_alone():
    check_marks("""
        __global__ void k(float* table, at::PackedTensorAccessor32<int, 1> rows, int hidden) {
          int row = rows[blockIdx.x];
          table[row * hidden] = 0;  // high
        }
        void run(at::Tensor table, at::Tensor rows, int hidden) {
          k<<<rows.size(0), 1>>>(table.data_ptr<float>(), rows.packed_accessor32<int, 1>(), hidden);
        }
    """)


def test_a_processor_holds_few_blocks():
    check_marks("""
        __global__ void k(float* x) {}
        void run(float* x, int sm_count) {
          int resident;
          cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, k, 1024, 0);
          cudaMemset(x, 0, resident * sm_count * 1024 * 32);
        }
    """)


def test_a_grids_side_is_not_negative():
    after = fixed(
        source_of("""
        void run(float* x, int num_tokens, int hidden, bool few) {
          dim3 grid;
          grid.x = few ? estimate() - 1 : num_tokens;
          if (!few) grid.x = num_tokens;
          cudaMemset(x, 0, grid.x * hidden * sizeof(float));
        }
    """).replace("estimate()", "hidden")
    )
    assert "static_cast<int64_t>(grid.x) * hidden" in after


def test_rounding_up_does_not_wrap_below_zero():
    source = """
        __global__ void k(float* x, int hidden) {
          x[(blockIdx.x * hidden + gridDim.y - 1) / gridDim.y] = 0;
        }
        void run(float* x, int num_tokens, int hidden) { k<<<num_tokens, 1>>>(x, hidden); }
    """
    assert "64_t>(blockIdx.x) * hidden + gridDim.y - 1) / gridDim.y" in fixed(source_of(source))


def test_a_counter_along_one_axis_that_cannot_widen_is_a_limit():
    source = """
        __global__ void k(float* x, int n, int hidden) {
          float* row = x + blockIdx.y * hidden;
          for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x)
            library::store(row, i);
        }
        void run(float* x, int rows, int n, int hidden) { k<<<dim3((n + 255) / 256, rows), 256>>>(x, n, hidden); }
    """
    (operation,) = analyse(tree_of(source_of(source.replace("hidden", "batch_stride")))).operations
    assert operation.outcome is Outcome.MENDED and "n < 1_073_741_825" in operation.limits
