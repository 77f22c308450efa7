"""What a launch shows of sizes that nothing names: which are pitches, are small or have no sign."""

import pytest

from rewriters import Outcome, SourceTree, analyse
from rewriters.findings import Basis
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
        void run(float* x, int rows, int n, int hidden) {
          k<<<dim3((n + 255) / 256, rows), 256>>>(x, n, hidden);
        }
    """
    (operation,) = analyse(tree_of(source_of(source.replace("hidden", "batch_stride")))).operations
    assert operation.outcome is Outcome.MENDED and "n < 1_073_741_825" in operation.limits


def test_a_row_that_the_host_passes_is_an_index():
    check_marks("""
        __global__ void k(float* x, int c, int w) { x[c * w + threadIdx.x] = 0; }  // high
        void run(float* x, int c, int w) { k<<<1, 256>>>(x, c, w); }
    """)


ROWS = """
    __global__ void k(float* x, float* y, int hidden) {
      int token = blockIdx.x;
      y[token * hidden] = x[token * hidden] MORE;
    }
    void run(float* x, float* y, int num_tokens, int hidden) { k<<<num_tokens, 1>>>(x, y, hidden); }
"""


def test_an_index_that_several_products_scale_gets_one_new_type():
    source = source_of(ROWS.replace("MORE", ""))
    assert fixed(source) == source.replace("int token", "int64_t token")


@pytest.mark.parametrize("more", ["+ x[token / hidden]", "+ (token * 2654435761u >> 24)"])
def test_an_index_keeps_its_type_where_that_would_cost_or_need_a_cast_back(more):
    after = fixed(source_of(ROWS.replace("MORE", more)))
    assert "int token" in after and after.count("static_cast<int64_t>(token) * hidden") == 2


def test_the_outermost_term_leads_and_letters_give_no_example():
    source = """
        __global__ void k(float* x, int T, int V) {
          x[blockIdx.y * V] = 0;
          x[blockIdx.x * (T * V)] = 1;
        }
        void run(float* x, int N, int T, int V) { k<<<dim3(N, T), 1>>>(x, T, V); }
    """
    (operation,) = analyse(tree_of(source_of(source))).operations
    assert operation.first.expression == "blockIdx.x * (T * V)"
    assert (operation.first.overflow.basis, operation.first.overflow.tensor) == (Basis.CONDITION, "x")


def test_a_quotient_of_sizes_is_not_zero():
    check_marks("""
        __global__ void k(float* x, int per_block, int hidden) {
          int token = blockIdx.x * per_block + threadIdx.y;
          x[token * hidden] = 0;  // high
        }
        void run(float* x, int num_tokens, int hidden, int block_size) {
          int per_block = block_size / hidden;
          k<<<num_tokens / per_block, dim3(hidden, per_block)>>>(x, per_block, hidden);
        }
    """)


def test_a_guessed_width_does_not_rule_a_tensor_out():
    check_marks("""
        __global__ void step(float* u, float* x, int length, int ncols, int k) {
          u[(length - 1) * ncols * k + blockIdx.x * k] = 0;  // high
          x[(length - 1) * ncols + blockIdx.x] = 0;  // high
        }
        void run(float* u, float* x, int length, int batch_size, int hidden_size, int k) {
          step<<<batch_size * hidden_size, 1>>>(u, x, length, batch_size * hidden_size, k);  // high
        }
    """)


def test_every_axis_of_a_32_bit_accessor_is_small():
    check_marks("""
        __global__ void k(at::PackedTensorAccessor32<float, 2> x, int rows, int hidden) {
          x[0][blockIdx.x * hidden] = 0;
        }
        void run(at::Tensor x, int rows, int hidden) {
          k<<<rows, 1>>>(x.packed_accessor32<float, 2>(), rows, hidden);
        }
    """)


def test_a_row_that_is_one_block_is_short_and_still_overflows():
    source = """
        __global__ void k(float* x, int hidden) { int row = blockIdx.x; x[row * hidden + threadIdx.x] = 0; }
        void run(float* x, int num_tokens, int hidden) { k<<<num_tokens, hidden>>>(x, hidden); }
    """
    (operation,) = analyse(tree_of(source_of(source))).operations
    assert operation.first.overflow.edges[0].size == 2**21 + 1


def test_a_blocks_shared_memory_is_small():
    check_marks("""
        __global__ void k(float* x) {}
        void run(float* x, int rows, int hidden) { k<<<1, 256, rows * hidden * sizeof(float)>>>(x); }
    """)


@pytest.mark.parametrize(("viewed", "mark"), [("float", ""), ("float2", ""), ("char", "  // high")])
def test_a_32_bit_accessors_data_is_small_unless_it_is_counted_in_bytes(viewed, mark):
    check_marks(f"""
        __global__ void k(at::PackedTensorAccessor32<float, 2> x, int hidden) {{
          {viewed}* data = reinterpret_cast<{viewed}*>(x.data());
          data[blockIdx.x * hidden] = data[0];{mark}
        }}
        void run(at::Tensor x, int rows, int hidden) {{
          k<<<rows, 1>>>(x.packed_accessor32<float, 2>(), hidden);
        }}
    """)


def test_a_default_argument_gives_the_grid():
    source = """
        inline int blocks_for(int64_t n, int threads = 512) { return (n - 1) / threads + 1; }
        __global__ void k(float* x) { x[blockIdx.x * blockDim.x + threadIdx.x] = 0; }
        void run(at::Tensor x) { k<<<blocks_for(x.numel()), 512>>>(x.data_ptr<float>()); }
    """
    (operation,) = analyse(tree_of(source_of(source))).operations
    assert operation.first.overflow.condition == "x.numel() > 2**32"


def test_an_index_that_a_pitch_scales_counts_rows_and_no_elements():
    check_marks("""
        __global__ void k(char* x, int64_t s) {
          int tile = blockIdx.x;
          x[tile * 8 * s] = 0;
        }
        void run(char* x, const tensor* t) { k<<<(t->ne[1] + 7) / 8, 8>>>(x, t->nb[1] / 4); }
    """)


def test_a_loaded_bound_of_unknown_meaning_grows_beside_a_batch():
    check_marks("""
        __global__ void k(const int* bounds, float* x, int batch_size, int heads) {
          x[bounds[blockIdx.x] * batch_size] = heads;  // high
        }
        void run(at::Tensor bounds, float* x, int batch_size, int heads) {
          k<<<heads, 1>>>(bounds.data_ptr<int>(), x, batch_size, heads);
        }
    """)


def test_a_sum_with_a_retyped_term_needs_no_cast():
    after = fixed(
        source_of("""
        __global__ void k(float* x, int hidden) {
          int at = blockIdx.x;
          at = hidden * at + threadIdx.x % 32;
          int end = at + hidden - threadIdx.x % 32;
          for (; at < end; at += 32) x[at] = 0;
        }
        void run(float* x, int rows, int hidden) { k<<<rows, 32>>>(x, hidden); }
    """)
    )
    assert "int64_t end = at + hidden - threadIdx.x % 32;" in after


def test_a_padded_condition_is_also_told_roughly_and_a_tile_of_the_models_rows_is_no_limit():
    source = """
        __global__ void k(float* x, int hidden) {
          int row = blockIdx.x * 24, column = blockIdx.y * 256 + threadIdx.x;
          float* own = &x[hidden * row + column];
          own[hidden * 5] = own[hidden * 23];
        }
        void run(float* x, int rows, int hidden) {
          k<<<dim3((rows + 23) / 24, (hidden + 255) / 256), 256>>>(x, hidden);
        }
    """
    (operation,) = analyse(tree_of(source_of(source))).operations
    assert "cdiv" in operation.first.overflow.condition
    assert operation.first.overflow.roughly == "rows * hidden >= 2**31"
    assert operation.limits == ()


def test_a_remainder_needs_no_cast_where_an_int_or_a_pointer_takes_it():
    after = fixed(
        source_of("""
        void use(int);
        __global__ void k(float* x, const float* bias, int64_t n, int width) {
          int at = blockIdx.x * blockDim.x + threadIdx.x;
          int column = at % width, lane = at & 31;
          auto same = at % width;
          if (at < n) x[at] = bias[at % width] + *(bias + (at % width)) + column + lane + same;
        }
        void run(at::Tensor x, float* bias, int width) {
          k<<<(x.numel() + 255) / 256, 256>>>(x.data_ptr<float>(), bias, x.numel(), width);
        }
    """)
    )
    assert "int column = at % width, lane = at & 31;" in after
    assert "bias[at % width] + *(bias + (at % width))" in after
    assert "auto same = static_cast<int>(at % width);" in after


def test_bytes_that_overflow_before_and_after_their_sizeof_are_mended_in_both_places():
    after = fixed(
        source_of("""
        void run(float** buffer, int num_tokens, int hidden) {
          int bytes = num_tokens * hidden * sizeof(float);
          cudaMalloc(buffer, bytes);
        }
    """)
    )
    assert "int64_t bytes = static_cast<int64_t>(num_tokens) * hidden * sizeof(float);" in after


@pytest.mark.parametrize(("macro", "size"), [("TYPES", 4), ("TYPES_AND_HALF", 2)])
def test_a_dispatch_gives_the_smallest_element(macro, size):
    source = f"""
        template <typename T> __global__ void k(T* x, int n_steps) {{ x[blockIdx.x * n_steps] = 0; }}
        void run(at::Tensor x) {{
          AT_DISPATCH_FLOATING_{macro}(x.scalar_type(), "k", [&] {{
            k<scalar_t><<<x.size(0), 1>>>(x.data_ptr<scalar_t>(), x.size(1));
          }});
        }}
    """
    (operation,) = analyse(tree_of(source_of(source))).operations
    assert operation.first.overflow.element_bytes == size


@pytest.mark.parametrize(
    "blocks",
    ["ceil(1.0f * rows / 256)", "rows / 256 + (rows & 255)", "rows / 256 + rows % 256", "planned(rows)"],
)
def test_a_grid_is_understood_however_it_is_rounded_or_named(blocks):
    check_marks(f"""
        __global__ void k(float* x, int rows, int hidden) {{
          int row = blockIdx.x * 256 + threadIdx.x;
          if (row < rows) x[row * hidden] = 0;  // high
        }}
        #define CHECK_DEVICE(x) check(x)
        void run(float* x, int rows, int hidden) {{
          unsigned block = {blocks};
          k<<<block, 256>>>(x, rows, hidden);
        }}
    """)


def test_a_flat_index_over_two_accessors_is_larger_than_either():
    after = fixed(
        source_of("""
        __global__ void k(at::PackedTensorAccessor32<float, 1> x, int num_tokens, int hidden) {
          int pair = blockIdx.x * blockDim.x + threadIdx.x;
          int token = pair / hidden;
          if (token < num_tokens) x[token] = 0;
        }
        void run(at::Tensor x, int num_tokens, int hidden) {
          k<<<(num_tokens * hidden + 255) / 256, 256>>>(x.packed_accessor32<float, 1>(), num_tokens, hidden);
        }
    """)
    )
    assert "int64_t pair = static_cast<int64_t>(blockIdx.x)" in after


def test_an_offset_that_goes_through_shared_memory_declines_its_operation():
    source = """
        __global__ void k(const int* rows, float* x, float* out, int hidden) {
          __shared__ int starts[32];
          starts[threadIdx.x] = rows[blockIdx.x] * hidden;
          __syncthreads();
          out[blockIdx.x * hidden] = x[starts[0] + threadIdx.x];
        }
        void run(int* rows, float* x, float* out, int n_rows, int hidden) {
          k<<<n_rows, 32>>>(rows, x, out, hidden);
        }
    """
    (operation,) = analyse(tree_of(source_of(source))).operations
    assert operation.outcome is Outcome.DECLINED and "rows[blockIdx.x] * hidden" in operation.reason


@pytest.mark.parametrize(
    "rest", ["at + 32 <= n_rows ? 32 : n_rows - at", "at + 32 > n_rows ? n_rows - at : 32"]
)
def test_the_rest_of_a_tile_is_no_larger_than_the_tile(rest):
    check_marks(f"""
        __global__ void k(float* x, int at, int n_rows, int hidden) {{
          int rows = {rest};
          for (int i = threadIdx.x; i < rows * hidden; i += 32) x[i] = 0;
        }}
        void run(float* x, int at, int n_rows, int hidden) {{ k<<<1, 32>>>(x, at, n_rows, hidden); }}
    """)


def test_a_check_on_the_other_sizes_leaves_the_rows_free():
    check_marks("""
        __global__ void k(float* x, int width, int depth) {
          x[blockIdx.x * width * depth] = 0;  // high
        }
        void run(at::Tensor x, int64_t width, int64_t depth) {
          if (width * depth < 200) k<<<x.size(0), 1>>>(x.data_ptr<float>(), width, depth);
        }
    """)


def test_a_chunks_first_row_that_cannot_widen_is_a_limit():
    source = """
        __global__ void k(float* x, unsigned rows) {}
        void run(float* x, unsigned num_rows, unsigned hidden, int n_tokens) {
          for (int i = 0; i < num_rows; ++i) {
            int first = i * n_tokens;
            asm volatile("" ::"r"(first));
            k<<<1, 1>>>(x + first * hidden, n_tokens);
          }
        }
    """
    (operation,) = analyse(tree_of(source_of(source))).operations
    assert operation.limits == ("i * n_tokens < 2**31",)
    assert "static_cast<int64_t>(first) * hidden" in fixed(source_of(source))


def test_a_matrix_is_large_whatever_letters_its_sides_have():
    after = fixed(
        source_of("""
        __global__ void k(char* x, int n) {
          int at = blockIdx.x * blockDim.x + threadIdx.x;
          if (at < n) x[at] = 0;
        }
        void run(at::Tensor x) {
          int h = x.size(0), w = x.size(1);
          Py_BEGIN_ALLOW_THREADS
          int n = h * w;
          k<<<(n + 255) / 256, 256>>>(x.data_ptr<char>(), n);
          Py_END_ALLOW_THREADS
        }
    """)
    )
    assert "int64_t n = static_cast<int64_t>(h) * w;" in after and "char* x, int64_t n" in after


def test_a_helper_that_splits_a_flat_index_gets_all_of_it():
    after = fixed(
        source_of("""
        __device__ void split(int flat, int width, int* row, int* column) {
          *row = flat / width;
          *column = flat % width;
        }
        __global__ void k(float* x, int64_t n, int width) {
          int at = blockIdx.x * blockDim.x + threadIdx.x;
          int row, column;
          split(at, width, &row, &column);
          if (at < n) x[at] = row + column;
        }
        void run(at::Tensor x, int width) {
          k<<<(x.numel() + 255) / 256, 256>>>(x.data_ptr<float>(), x.numel(), width);
        }
    """)
    )
    assert "void split(int64_t flat," in after and "split(at, width" in after


def test_the_repositorys_own_rounding_division_gets_the_whole_count():
    after = fixed(
        source_of("""
        inline unsigned int cdiv(unsigned int a, unsigned int b) { return (a + b - 1) / b; }
        __global__ void k(char* x, int n) {
          int at = blockIdx.x * blockDim.x + threadIdx.x;
          if (at < n) x[at] = 0;
        }
        void run(at::Tensor x) {
          const auto numel = x.numel();
          k<<<cdiv(numel, 256), 256>>>(x.data_ptr<char>(), numel);
        }
    """)
    )
    assert "cdiv(uint64_t a," in after


@pytest.mark.parametrize(
    "body",
    [
        "int starts[2] = {(int)blockIdx.x * hidden, 0}; y[blockIdx.x * hidden] = x[starts[0]];",
        "int starts[2][2]; starts[0][0] = blockIdx.x * hidden; y[blockIdx.x * hidden] = x[starts[0][0]];",
        "int starts[2]; starts[0] = blockIdx.x * hidden; x[starts[0]] = 0; y[blockIdx.x * hidden] = 0;",
        "int at = blockIdx.x * hidden + threadIdx.x; y[at] = FlatTensorAccessor{x}[at];",
        'int at = blockIdx.x * hidden + threadIdx.x; asm volatile("" ::"r"(at)); y[at] = x[at * by];',
    ],
)
def test_an_offset_that_would_stay_32_bit_declines_its_operation(body):
    source = f"""
        struct FlatTensorAccessor {{ float* p; __device__ float& operator[](int i) {{ return p[i]; }} }};
        __global__ void k(float* x, float* y, int hidden, int by) {{ {body} }}
        void run(float* x, float* y, int num_tokens, int hidden, int by) {{
          k<<<num_tokens, 32>>>(x, y, hidden, by);
        }}
    """
    (operation,) = analyse(tree_of(source_of(source))).operations
    assert operation.outcome is Outcome.DECLINED


def test_a_quotient_that_is_stored_in_32_bits_is_a_stated_limit():
    source = """
        __device__ void split(int flat, int n, int* row) { *row = flat / n; }
        __global__ void k(float* x, float* y, int hidden) {
          int at = blockIdx.x * hidden + threadIdx.x, row;
          split(at, 2, &row);
          x[at] = y[row];
        }
        void run(float* x, float* y, int num_tokens, int hidden) { k<<<num_tokens, 32>>>(x, y, hidden); }
    """
    (operation,) = analyse(tree_of(source_of(source))).operations
    assert operation.limits == ("flat / n < 2**31",)


@pytest.mark.parametrize(
    "python",
    [
        "# Function run_rows\ntype X = int\ny = " + "lambda: " * 5000 + "1",
        "class A(a" + ".b" * 1500 + ".Function):\n  run_rows",
    ],
    ids=["newer and deep", "a long base"],
)
def test_python_beside_a_binding_stops_no_scan(python):
    source = """
        __global__ void k(float* x, int hidden) { x[blockIdx.x * hidden] = 0; }
        void run(float* x, int rows, int hidden) { k<<<rows, 1>>>(x, hidden); }
        PYBIND11_MODULE(ext, m) { m.def("run_rows", &run); }
    """
    (operation,) = analyse(tree_of(source_of(source), {"ops.py": python})).operations
    assert operation.entry.bound_as == ("run_rows",)


def test_an_inner_term_that_cannot_widen_is_a_limit():
    source = """
        __global__ void k(const int* rows, float* x, int n_rows, int hidden) {
          int starts[2];
          starts[0] = rows[threadIdx.x] * hidden;
          x[blockIdx.x * n_rows * hidden + starts[0]] = 0;
        }
        void run(int* rows, float* x, int batch, int n_rows, int hidden) {
          k<<<batch, 32>>>(rows, x, n_rows, hidden);
        }
    """
    (operation,) = analyse(tree_of(source_of(source))).operations
    assert operation.outcome is Outcome.MENDED
    assert "rows[threadIdx.x] * hidden < 2**31" in operation.limits


def test_no_long_long_meets_what_may_be_a_half():
    after = fixed(
        "template <typename T> __global__ void k(T* x, int hidden) {\n"
        "  T scale = T(0.5);\n"
        "  int at = blockIdx.x * hidden;\n"
        "  x[at] = at * scale;\n"
        "}\n"
    )
    assert "long long at =" in after and "static_cast<int>(at) * scale" in after


def test_a_product_that_bounds_a_wide_counter_can_grow():
    check_marks("""
        struct Box { int a, b, c; };
        __global__ void k(Box box, float* x) {
          for (size_t i = threadIdx.x; i < box.a * box.b * box.c; i += 256) x[i] = 0;  // high
        }
        void run(Box box, float* x) { k<<<1, 256>>>(box, x); }
    """)


def test_a_limit_on_a_formula_is_told_as_the_kernel_writes_it():
    source = """
        __global__ void k(float* x, int heads, int kept) {
          int row = blockIdx.x, size = heads * kept;
          x[row * size + (int)threadIdx.x] = 0;
        }
        void run(float* x, int num_tokens, int num_heads, int head_dim, int rope_dim) {
          k<<<num_tokens, 128>>>(x, num_heads, (head_dim + rope_dim) / 3);
        }
    """
    (operation,) = analyse(tree_of(source_of(source))).operations
    assert operation.limits == ("heads * kept < 2**31",)


def test_a_product_is_told_whole_though_only_its_part_has_believable_sizes():
    source = """
        __global__ void k(float* x, int c, int m) {
          int batch_index = blockIdx.x;
          x += batch_index * m * c;
          for (int i = threadIdx.x; i < c; i += 256) x[i] = 0;
        }
        void run(float* x, int b, int c, int m) { k<<<b, 256>>>(x, c, m); }
    """
    (operation,) = analyse(tree_of(source_of(source))).operations
    assert operation.first.overflow.factors == {"b", "c", "m"}


def test_a_launch_that_only_few_rows_take_leaves_no_limit_on_the_rows():
    source = """
        __global__ void few(float* x, int hidden) { int row = blockIdx.x; x[row * hidden] = 0; }
        __global__ void many(float* x, int hidden) { int row = blockIdx.x; x[row * hidden] = 1; }
        void run(float* x, int num_tokens, int hidden) {
          if (num_tokens <= 48) few<<<num_tokens, 1>>>(x, hidden);
          else many<<<num_tokens, 1>>>(x, hidden);
        }
    """
    (operation,) = analyse(tree_of(source_of(source))).operations
    assert [each.function for each in operation.findings] == ["many"] and operation.limits == ()


def test_a_share_of_the_rows_may_be_all_of_them():
    check_marks("""
        __global__ void k(float* x, unsigned steps) { x[blockIdx.x * steps + threadIdx.x] = 0; }  // high
        void run(float* x, unsigned rows, unsigned steps, int shares) {
          int each = (rows + shares - 1) / shares;
          for (int i = 0; i < shares; ++i) k<<<each, 128>>>(x + (size_t)i * each * steps, steps);
        }
    """)


def test_a_global_variable_is_no_constant():
    check_marks("""
        __constant__ int pitch;
        __global__ void k(float* x) { x[blockIdx.x * pitch + threadIdx.x] = 0; }  // high
        void run(float* x, int rows) { k<<<rows, 256>>>(x); }
    """)


@pytest.mark.parametrize(("kind", "mark"), [("int", "medium"), ("int64_t", "high")])
def test_a_grid_of_unknown_size_alone_is_no_large_tensor(kind, mark):
    check_marks(f"""
        __global__ void k(float* x, {kind} n) {{
          int at = blockIdx.x * blockDim.x + threadIdx.x;  // {mark}
          x[at] = at < n;
          if (at < n) x[at] = 1;
        }}
        void run(float* x, {kind} n, int nblocks) {{ k<<<nblocks, 512>>>(x, n); }}
    """)


def test_both_sides_of_an_equality_of_products_widen():
    after = fixed(
        source_of("""
        void run(at::Tensor packed, at::Tensor scales, int block_size) {
          const int bytes = packed.numel(), num_scales = scales.numel();
          assert(bytes * 2 == num_scales * block_size);
          torch::empty({bytes * 2});
        }
    """)
    )
    assert "static_cast<int64_t>(num_scales) * block_size" in after or "int64_t num_scales" in after


def test_an_include_goes_below_the_licence():
    after = fixed(
        "/* Licence */\n\n#ifdef USE_CUDA\n#include <cuda_runtime.h>\n"
        "__global__ void k(float* x, int hidden) { int row = blockIdx.x; x[row * hidden] = 0; }\n"
        "void run(float* x, int rows, int hidden) { k<<<rows, 1>>>(x, hidden); }\n#endif\n"
    )
    assert after.startswith("/* Licence */\n\n#include <cstdint>\n#ifdef")


def test_a_binding_that_the_package_does_not_wrap_is_doubtful():
    names = ("blur", "crop", "demo")
    kernels = "".join(
        f"__global__ void {n}_k(float* x, int hidden) {{ int row = blockIdx.x; x[row * hidden] = 0; }}\n"
        f"void {n}(float* x, int rows, int hidden) {{ {n}_k<<<rows, 1>>>(x, hidden); }}\n"
        for n in names
    )
    module = "PYBIND11_MODULE(ext, m) {" + "".join(f'm.def("{n}", &{n});' for n in names) + "}\n"
    files = {
        "ext.cu": (kernels + module).encode(),
        "ops.py": b"import ext\next.blur(1)\next.crop(1)  # demo\n",
    }
    found = analyse(SourceTree("p", files, files)).operations
    assert {o.name: o.confidence.value for o in found} == {"blur": "high", "crop": "high", "demo": "medium"}


def test_the_sides_that_a_flat_index_is_split_by_are_no_shares():
    after = fixed(
        source_of("""
        __global__ void k(int count, float* x, const float* taps, int height, int width, int channels,
                          int group_size, int kernel_size, int zoom) {
          for (int at = blockIdx.x * blockDim.x + threadIdx.x; at < count; at += blockDim.x * gridDim.x) {
            int y = at / width % height / zoom, c = at / width / height % channels;
            int tap = (c / (channels / group_size) * kernel_size + y) * kernel_size;
            x[at] = taps[tap];
          }
        }
        void run(at::Tensor x, float* taps, int group_size, int kernel_size, int zoom) {
          int count = x.numel(), channels = x.size(1), height = x.size(2), width = x.size(3);
          k<<<4096, 512>>>(count, x.data_ptr<float>(), taps, height, width, channels, group_size,
                           kernel_size, zoom);
        }
    """)
    )
    assert "int tap = (c / " in after


@pytest.mark.parametrize("included", ["body.cuh", "middle.cuh"])
def test_no_standard_header_goes_into_one_that_a_namespace_includes(included):
    files = {
        "body.cuh": b'#include "traits.h"\n'
        b"__global__ void k(float* x, int hidden) { int row = blockIdx.x; x[row * hidden] = 0; }\n"
        b"void run(float* x, int rows, int hidden) { k<<<rows, 1>>>(x, hidden); }\n",
        "middle.cuh": b'#include "body.cuh"\n',
        "all.cu": b'namespace f32 {\n#include "%s"\n}\n' % included.encode(),
    }
    (finding,) = analyse(SourceTree("p", files, files)).findings
    assert [edit.prefix for edit in finding.edits] == ["static_cast<long long>("]
