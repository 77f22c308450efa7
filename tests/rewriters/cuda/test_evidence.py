"""What makes a finding certain, and what only looks as if it did."""

import pytest

from rewriters import analyse
from tests.support.cpp import check_marks, shown, source_of, tree_of


def test_a_launcher_may_have_its_kernels_name():
    check_marks("""
        namespace device {
        __global__ void top(float* x, int row_stride) {
          x[blockIdx.x * row_stride] = 0;  // high
        }
        }
        void top(float* x, int num_rows, int row_stride) { device::top<<<num_rows, 32>>>(x, row_stride); }
    """)


def test_a_grid_is_followed_through_a_choice_of_block_shapes():
    check_marks("""
        __global__ void softmax(float* x, int key_len) {
          int row = blockIdx.x * blockDim.y + threadIdx.y;
          x[row * key_len + threadIdx.x] = 0;  // high
        }
        void run(float* x, int num_rows, int key_len) {
          int padded = 1 << log2_ceil(key_len);
          int lanes = padded < PROJECT_WARP_SIZE ? padded : PROJECT_WARP_SIZE;
          int warps = 128 / lanes;
          softmax<<<num_rows / warps, dim3(lanes, warps)>>>(x, key_len);
        }
    """)


def test_one_block_for_each_processor_is_a_small_grid():
    check_marks("""
        __global__ void fill(float* x) {
          int start = blockIdx.x * 8192;
          x[start + threadIdx.x] = 0;
        }
        void run(float* x, int nsm) { fill<<<nsm, 128>>>(x); }
    """)


def test_callers_with_opaque_names_do_not_hide_a_finding():
    check_marks("""
        __global__ void copy(float* x, int stride) {
          int row = blockIdx.x;
          x[row * stride] = 0;  // high
        }
        __global__ void add(float* x, int pitch) {
          x[blockIdx.x * pitch] = 0;  // high
        }
        __global__ void tiled(float* x, int pitch) {
          x[blockIdx.x * 16 * pitch] = 0;  // high
        }
        void run(float* x, int a1, int a2, int num_tokens) {
          copy<<<a1, 32>>>(x, a2);
          add<<<num_tokens, 32>>>(x, a2);
          tiled<<<(a1 + 15) / 16, 32>>>(x, a2);
        }
    """)


def test_a_product_that_the_host_hands_to_a_kernel_is_a_size():
    check_marks("""
        void run(float* x, int num_tokens, int hidden_size) {
          int n = num_tokens * hidden_size;  // high
          relu<<<1024, 256>>>(x, n);
        }
    """)


def test_a_factor_of_unknown_meaning_can_be_large():
    check_marks("""
        __global__ void spread(float* x, int hidden_size, int mystery) {
          int token = blockIdx.x;
          x[token * hidden_size * mystery] = 0;  // high
          x[token * mystery * 64] = 0;  // high
        }
        void run(float* x, int num_tokens, int hidden_size, int mystery) {
          spread<<<num_tokens, 32>>>(x, hidden_size, mystery);
        }
    """)


def test_hips_spellings_of_the_block_index():
    check_marks("""
        __global__ void both(float* x, int hidden_size) {
          x[hipBlockIdx_x * hidden_size] = 0;  // high
          x[__builtin_amdgcn_workgroup_id_x() * hidden_size] = 0;  // high
          x[__builtin_amdgcn_workitem_id_x() * hidden_size] = 0;
        }
        void run(float* x, int num_tokens, int hidden_size) { both<<<num_tokens, 64>>>(x, hidden_size); }
    """)


def test_a_cast_to_an_unseen_type_that_is_named_long_is_believed():
    check_marks("""
        __device__ void step(char* p, int row, int row_stride) { p[LongIndex(row) * row_stride] = 0; }
    """)


def test_a_loop_macro_runs_over_a_tensors_elements():
    check_marks("""
        #define KERNEL_LOOP(i, n) for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < (n); i += 65536)
        #define WIDE_LOOP(i, n) for (int64_t i = blockIdx.x; i < (n); i += gridDim.x)
        __global__ void unfold(int n, float* columns) {
          KERNEL_LOOP(index, n) {
            columns[index * 9] = 0;  // medium
          }
          WIDE_LOOP(index, n) {
            columns[index * 9] = 0;
          }
        }
    """)


def test_a_64_bit_count_shows_that_a_flat_index_may_pass_32_bits():
    check_marks("""
        template <class Count> __global__ void clear(float* y, Count k) {
          const int i = blockDim.x * blockIdx.x + threadIdx.x;  // high
          if (i < k) y[i] = 0;
        }
        __global__ void clear_few(float* y, int k) {
          const int i = blockDim.x * blockIdx.x + threadIdx.x;
          if (i < k) y[i] = 0;
        }
        void run(float* y, int64_t k) { clear<int64_t><<<(k + 255) / 256, 256>>>(y, k); }
        void run_few(float* y, int k) { clear_few<<<(k + 255) / 256, 256>>>(y, k); }
    """)


def test_a_grid_that_a_loop_multiplies_up():
    check_marks("""
        __global__ void softmax(float* x, int hidden) {
          x[blockIdx.x * hidden] = 0;  // high
        }
        void run(at::Tensor t, float* x, int hidden) {
          int64_t outer_size = 1;
          for (int axis = 0; axis < t.dim() - 1; ++axis) outer_size *= t.size(axis);
          softmax<<<outer_size, 256>>>(x, hidden);
        }
    """)


def only_finding(source):
    (finding,) = analyse(tree_of(source)).findings
    return finding


@pytest.mark.parametrize(("name", "count"), [("row_offset", 1), ("rng_offset", 0)])
def test_an_offset_into_random_numbers_is_no_address(name, count):
    source = f"""
        __global__ void drop(int hidden_size) {{
          int {name} = (int)blockIdx.x * hidden_size;
          consume({name});
        }}
    """
    assert len(analyse(tree_of(source)).findings) == count


def test_a_cast_pointer_counts_its_new_elements():
    finding = only_finding("""
        __global__ void copy(float* x, int hidden_size) {
          int row = blockIdx.x;
          float4* vectors = reinterpret_cast<float4*>(x);
          vectors[row * hidden_size].x = 0;
        }
        void run(float* x, int num_rows, int hidden_size) { copy<<<num_rows, 32>>>(x, hidden_size); }
    """)
    assert finding.threshold.element_bytes == 16


def test_one_less_divided_plus_one_rounds_up():
    finding = only_finding("""
        __global__ void fill(float* x, int hidden_size, int pieces) {
          int row = blockIdx.x / pieces;
          x[row * hidden_size] = 0;
        }
        void run(float* x, int num_rows, int hidden_size) {
          int pieces = (hidden_size - 1) / 1024 + 1;
          fill<<<num_rows * pieces, 32>>>(x, hidden_size, pieces);
        }
    """)
    assert finding.threshold.condition == "(num_rows - 1) * hidden_size >= 2**31"


@pytest.mark.parametrize(
    ("check", "mark"),
    [("num_rows == 1 || num_rows == 3", ""), ("num_rows == 1 || hidden_size == 4096", "high")],
)
def test_a_check_that_lists_the_sizes_limits_them(check, mark):
    check_marks(f"""
        __global__ void fill(float* x, int hidden_size) {{
          x[blockIdx.x * hidden_size] = 0;  // {mark}
        }}
        void run(float* x, int num_rows, int hidden_size) {{
          TORCH_CHECK({check});
          fill<<<num_rows, 32>>>(x, hidden_size);
        }}
    """)


def test_a_wide_product_that_is_cut_short_has_its_launch_too():
    check_marks("""
        __global__ void fill(float* x, size_t row_stride) {
          int row = blockIdx.x;
          int at = row * row_stride;  // high
          x[at + threadIdx.x] = 0;
        }
        void run(float* x, int num_rows, int row_stride) { fill<<<num_rows, 32>>>(x, row_stride); }
    """)


@pytest.mark.parametrize(("limit", "mark"), [("slot_bytes", "medium"), ("total", "high")])
def test_a_size_that_must_fit_a_buffer_may_be_small(limit, mark):
    check_marks(f"""
        __global__ void fill(float* x, int hidden_size) {{
          x[blockIdx.x * hidden_size] = 0;  // {mark}
        }}
        void run(float* x, int num_rows, int hidden_size, int64_t {limit}) {{
          TORCH_CHECK(int64_t(num_rows) * hidden_size * 4 <= {limit});
          fill<<<num_rows, 32>>>(x, hidden_size);
        }}
    """)


@pytest.mark.parametrize(("check", "mark"), [("num_rows <= 4096", ""), ("num_rows >= 1", "// high")])
def test_a_check_may_be_the_constructor_of_a_struct(check, mark):
    check_marks(f"""
        struct RuntimeCheck {{ RuntimeCheck(bool holds, const char* message); }};
        __global__ void fill(float* x, int hidden_size) {{
          x[blockIdx.x * hidden_size] = 0;  {mark}
        }}
        void run(float* x, int num_rows, int hidden_size) {{
          RuntimeCheck({check}, "rows");
          fill<<<num_rows, 32>>>(x, hidden_size);
        }}
    """)


@pytest.mark.parametrize(
    "body",
    [
        "int64_t rng_offset = {0}; load_row(x + rng_offset);",
        "int64_t rand_offset = {0}; load_row(x, rand_offset);",
    ],
)
def test_random_numbers_in_memory_are_addressed_like_any_others(body):
    check_marks(f"""
        __global__ void drop(float* x, int hidden_size) {{
          {body.format("blockIdx.x * hidden_size")}  // high
        }}
        void run(float* x, int num_rows, int hidden_size) {{ drop<<<num_rows, 32>>>(x, hidden_size); }}
    """)


@pytest.mark.parametrize(
    "line", ["TORCH_CHECK(num_rows * sizeof(float) <= workspace_bytes);", "checkpoint(num_rows <= 4096);"]
)
def test_what_does_not_limit_the_product_costs_no_confidence(line):
    check_marks(f"""
        __global__ void fill(float* x, int hidden_size) {{
          x[blockIdx.x * hidden_size] = 0;  // high
        }}
        void run(float* x, int num_rows, int hidden_size, size_t workspace_bytes) {{
          {line}
          fill<<<num_rows, 32>>>(x, hidden_size);
        }}
    """)


def test_a_macro_for_noexcept_does_not_hide_a_methods_type():
    check_marks("""
        #define __rows_noexcept noexcept
        struct Rows {
          using count_type = size_t;
          constexpr count_type size() const __rows_noexcept { return count; }
          count_type count;
        };
        void grow(Rows rows, unsigned hidden) { cudaMalloc(&buffer, hidden * rows.size()); }
    """)


def test_an_accessor_of_unseen_type_is_named_as_such():
    source = "void grow(Matrix x, int hidden, float* p) { cudaMalloc(&p, x.rows() * hidden); }"
    (finding,) = shown(tree_of(source_of(source)))
    assert (finding.overflow.untyped, finding.confidence) == ("x.rows()", "medium")


def test_no_bytes_are_claimed_for_elements_of_unseen_size():
    source = """
        __global__ void k(float* x, int hidden) { ((glm::vec3*)x)[blockIdx.x * hidden].x = 0; }
        void run(float* x, int num_tokens, int hidden) { k<<<num_tokens, 1>>>(x, hidden); }
    """
    (finding,) = shown(tree_of(source_of(source)))
    assert (finding.overflow.tensor, finding.overflow.element_bytes_known) == ("x", False)


@pytest.mark.parametrize(("guard", "found"), [("#if 1", 0), ("#ifndef HIDDEN", 1)])
def test_a_default_that_the_build_may_replace_proves_nothing(guard, found):
    source = f"""
        {guard}
        #define HIDDEN 8
        #endif
        __global__ void k(float* x) {{ int token = blockIdx.x; x[token * HIDDEN] = 0; }}
        void run(float* x, int num_tokens) {{ assert(num_tokens <= 4000000); k<<<num_tokens, 1>>>(x); }}
    """
    assert len(shown(tree_of(source_of(source)))) == found


def test_checks_of_each_factor_do_not_cover_their_product():
    check_marks("""
        __global__ void k(float* x, unsigned pitch) { x[blockIdx.x * pitch] = 0; }  // high
        void run(float* x, size_t n0, size_t pitch) {
          assert(n0 <= UINT32_MAX);
          assert(pitch <= UINT32_MAX);
          k<<<n0, 1>>>(x, pitch);
        }
    """)


def test_the_shape_of_a_python_buffer_is_wide():
    check_marks("""
        void send(py::array_t<float> data, float* to) {
          auto info = data.request();
          int num_tokens = info.shape[0], hidden = info.shape[1];
          cudaMalloc(&to, info.shape[0] * info.shape[1]);
          cudaMalloc(&to, num_tokens * hidden);  // high
        }
    """)


def test_a_count_of_blocks_is_a_size_though_a_macro_hides_its_launch():
    check_marks("""
        void run(float* x, int num_tokens, int hidden) {
          int blocks = (num_tokens * hidden + 256 - 1) / 256;  // high
          config.gridDim = {(unsigned)blocks, 1, 1};
        }
    """)


def test_a_share_of_a_constant_that_the_build_sets_is_not_zero():
    check_marks("""
        __global__ void k(float* x, int num_tokens, int hidden) {
          int token = blockIdx.z * blockDim.z + threadIdx.z;
          x[token * hidden] = 0;  // high
        }
        void run(float* x, int num_tokens, int hidden) {
          dim3 threads(32, 16, BLOCK_THREADS / 2048);
          dim3 blocks(1, 1, (num_tokens + BLOCK_THREADS / 2048 - 1) / (BLOCK_THREADS / 2048));
          k<<<blocks, threads>>>(x, num_tokens, hidden * 16);
        }
    """)
