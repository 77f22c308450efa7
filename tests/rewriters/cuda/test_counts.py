"""A tensor's count is followed from the host to the flat index: widened all the way, or else guarded."""

import subprocess

import pytest

from rewriters import Confidence, Outcome, analyse, rewrite
from tests.support.cpp import check_marks, compile_for_cpu, fixed, shown, source_of, tree_of

SCALE = """
    __global__ void scale(float* x, int n) {
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i < n) BODY;
    }
    void run(torch::Tensor t) {
      HOST
    }
"""
DIRECTLY = "scale<<<(t.numel() + 255) / 256, 256>>>(t.data_ptr<float>(), t.numel());"
BY_A_LOCAL = "int n = COUNT; scale<<<(n + 255) / 256, 256>>>(t.data_ptr<float>(), n);"
BY_A_LIBRARY = "x[library::offset(x, i)] = 0"


def program(host=DIRECTLY, body="x[i] = 0"):
    return source_of(SCALE.replace("HOST", host).replace("BODY", body))


def patched(source):
    """The operation, and the file after its patch."""
    tree = tree_of(source)
    (operation,) = analyse(tree).operations
    patch = rewrite(tree, [operation])
    assert patch.declined == ()
    after = patch.changes[0].after.decode()
    assert shown(tree_of(after)) == []
    return operation, after


@pytest.mark.parametrize(
    "host",
    [DIRECTLY, *(BY_A_LOCAL.replace("COUNT", c) for c in ("t.numel()", "static_cast<int>(t.numel())"))],
)
def test_a_count_is_widened_with_its_parameter_and_the_flat_index(host):
    operation, after = patched(program(host))
    assert (operation.confidence, operation.outcome) == (Confidence.HIGH, Outcome.MENDED)
    assert operation.first.overflow.edges[0].size == 2**31
    assert "scale(float* x, int64_t n)" in after and "int64_t i = static_cast<int64_t>(blockIdx.x)" in after
    assert "int n" not in after and "<int>(t.numel())" not in after


@pytest.mark.parametrize("count", ["t.size(0)", "t.numel() / t.size(-1)", "(t.numel() + 255) / 256"])
def test_rows_and_blocks_are_no_count_of_elements(count):
    assert shown(tree_of(program(BY_A_LOCAL.replace("COUNT", count)))) == []


def test_a_count_that_is_checked_is_quiet():
    assert shown(tree_of(program(f'TORCH_CHECK(t.numel() <= INT_MAX, "too large"); {DIRECTLY}'))) == []


def test_what_cannot_be_widened_is_guarded_once_and_nothing_else_changes():
    source = program(f"{DIRECTLY}\n      if (t.dim() > 1) {DIRECTLY}", BY_A_LIBRARY)
    operation, after = patched(source)
    assert operation.outcome is Outcome.GUARDED
    added = [line.strip() for line in after.splitlines() if line not in source.splitlines()]
    assert added == ["TORCH_CHECK(t.numel() < (1LL << 31),", '"t.numel() must be less than 2^31");']


def test_a_guard_stays_in_the_branch_that_went_wrong():
    _, after = patched(program(f"if (t.dim() > 1) {DIRECTLY}", BY_A_LIBRARY))
    assert "if (t.dim() > 1) { TORCH_CHECK(t.numel() < (1LL << 31)," in after


@pytest.mark.parametrize("count", ["t.dim() ? t.numel() : 0", "next(t).numel()"])
def test_no_guard_computes_what_the_code_might_not_or_has_an_effect(count):
    operations = analyse(tree_of(program(BY_A_LOCAL.replace("COUNT", count), BY_A_LIBRARY))).operations
    assert Outcome.GUARDED not in [operation.outcome for operation in operations]


def test_a_binding_is_guarded_where_its_launcher_takes_an_int():
    source = source_of("""
        void launch(float* x, int n, cudaStream_t stream);
        void run(torch::Tensor t) {
          launch(t.data_ptr<float>(), t.numel(), at::cuda::getCurrentCUDAStream());
        }
    """)
    assert patched(source)[0].outcome is Outcome.GUARDED


SORTS = source_of("""
    #include <cstdlib>
    #define MY_CHECK(holds, message) if (!(holds)) { puts(message); exit(0); }
    void library_sort(float* keys, int count);
    void sort_rows(float* keys, int num_tokens, int hidden) {
      MY_CHECK(hidden > 0, "no columns");
      library_sort(keys, num_tokens * hidden + 1);
      cudaMemset(keys, 0, 1);
    }
""")


def test_a_guard_in_the_projects_own_style_refuses_exactly_what_wrapped(tmp_path):
    operation, after = patched(SORTS)
    main = """
        void library_sort(float*, int count) { printf("%d\\n", count); }
        int main(int, char** given) { sort_rows(nullptr, atoi(given[1]), 2); }
    """
    built = compile_for_cpu(tmp_path, after.replace("cudaMemset(keys, 0, 1);", "") + main, "-Wall", "-Werror")
    printed = [subprocess.check_output([built, str(rows)], text=True) for rows in (2**30 - 1, 2**30)]
    assert printed == [f"{2**31 - 1}\n", "num_tokens * hidden + 1 must be less than 2^31\n"]
    assert operation.outcome is Outcome.GUARDED


def test_with_no_check_to_call_it_is_declined():
    (operation,) = analyse(tree_of(SORTS.replace('MY_CHECK(hidden > 0, "no columns");', ""))).operations
    assert operation.outcome is Outcome.DECLINED


LOOP = """
    #define EACH_ITEM(i, n) for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < (n); i += STEP)
    __global__ void small(float* x) { EACH_ITEM(at, 64) { x[at] = 0; } }
    __global__ void scale(float* x, int n) { EACH_ITEM(at, n) { x[at] = 0; } }
    void run(torch::Tensor t) { scale<<<4096, 256>>>(t.data_ptr<float>(), t.numel()); }
"""


def test_a_loop_macro_is_written_out_for_the_one_use_that_needs_64_bits():
    operation, after = patched(source_of(LOOP.replace("STEP", "blockDim.x * gridDim.x")))
    assert operation.outcome is Outcome.MENDED and "EACH_ITEM(at, 64)" in after
    assert "for (int64_t at = static_cast<int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;" in after
    assert "at < n; at += static_cast<int64_t>(blockDim.x) * gridDim.x) { x[at] = 0; }" in after


def test_a_loop_macro_that_does_something_else_is_guarded():
    assert patched(source_of(LOOP.replace("STEP", "77")))[0].outcome is Outcome.GUARDED


@pytest.mark.parametrize(
    ("blocks", "mark"), [("(n + 255) / 256", "high"), ("min((n + 255) / 256, 4096)", "")]
)
def test_one_step_over_a_whole_grid_doubles_the_counter(blocks, mark):
    check_marks(f"""
        __global__ void k(float* x, int n) {{
          for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n;
               i += blockDim.x * gridDim.x) x[i] = 0;  // {mark}
        }}
        void run(float* x, int n) {{ k<<<{blocks}, 256>>>(x, n); }}
    """)


def test_a_quotient_that_cannot_widen_is_a_limit():
    source = source_of("""
        __global__ void k(float* x, int64_t n, int width) {
          int i = blockIdx.x * blockDim.x + threadIdx.x;
          int row = i / width;
          if (i < n) x[i] = x[library::offset(x, row)];
        }
        void run(torch::Tensor t, float* x) { k<<<(t.numel() + 255) / 256, 256>>>(x, t.numel(), t.size(1)); }
    """)
    operation, after = patched(source)
    assert "row < 2**31" in operation.limits and "int row = i / width;" in after


def test_the_cast_of_an_images_offset_goes_on_the_outermost_index():
    after = fixed(
        source_of("""
        __global__ void k(float* x, int h, int w, int c) {
          x[((blockIdx.z * h + blockIdx.y) * w + blockIdx.x) * c] = 0;
        }
        void run(float* x, int batch_size, int h, int w, int c) {
          k<<<dim3(w, h, batch_size), 1>>>(x, h, w, c);
        }
    """)
    )
    assert "x[((static_cast<int64_t>(blockIdx.z) * h + blockIdx.y) * w + blockIdx.x) * c]" in after


def test_a_padding_in_the_grids_formula_does_not_grow():
    check_marks("""
        __global__ void k(float* x) { x[blockIdx.x * 16 + threadIdx.x] = 0; }
        void run(torch::Tensor t, float* x, int scale, int padding) {
          k<<<(t.size(1) * scale + padding) / 16, 16>>>(x);
        }
    """)


def test_a_count_is_not_cut_short_again_for_a_use_that_is_no_offset():
    operation, after = patched(program(body="x[i] = library::inverse(n)"))
    assert operation.outcome is Outcome.GUARDED and "static_cast<int>(n)" not in after


def test_a_function_of_floats_takes_the_whole_count():
    operation, after = patched(program(body="x[i] *= rsqrtf(n)"))
    assert operation.outcome is Outcome.MENDED and "rsqrtf(n)" in after


@pytest.mark.parametrize(
    "definition",
    ["if (holds) { puts(message); exit(0); }", "if (!(holds)) return;", "if (!(holds)) puts(message);"],
)
def test_a_macro_that_does_not_stop_a_false_condition_is_no_guard(definition):
    source = SORTS.replace("if (!(holds)) { puts(message); exit(0); }", definition)
    assert [operation.outcome for operation in analyse(tree_of(source)).operations] == [Outcome.DECLINED]


def test_each_way_to_a_launch_is_guarded():
    _, after = patched(program(f"if (t.dim() > 1) return {DIRECTLY}\n      {DIRECTLY}", BY_A_LIBRARY))
    assert after.count("TORCH_CHECK(t.numel() < (1LL << 31)") == 2


BINDING = """
    void launch(float* x, int n);
    void launch_wide(float* x, int64_t n);
    void run(torch::Tensor t, float* x, bool large) {
      HOST
      cudaMemset(x, 0, 1);
    }
"""


@pytest.mark.parametrize(
    ("host", "check"),
    [
        ("unsigned n = t.numel(); launch(x, n);", "t.numel() < (1LL << 31)"),
        ("int a = t.numel(); launch(x, a + a);", "static_cast<int64_t>(a) + a < (1LL << 31)"),
    ],
)
def test_a_guard_is_as_tight_as_the_narrowest_use(host, check):
    assert f"TORCH_CHECK({check}" in patched(source_of(BINDING.replace("HOST", host)))[1]


@pytest.mark.parametrize(
    "host",
    [
        "int n = t.numel(); if (large) launch_wide(x, t.numel()); else launch(x, n);",
        "\n#pragma omp critical\nlaunch(x, t.numel());",
    ],
)
def test_no_guard_refuses_a_way_that_works_or_takes_a_statements_pragma(host):
    (operation,) = analyse(tree_of(source_of(BINDING.replace("HOST", host)))).operations
    assert operation.outcome is Outcome.DECLINED


@pytest.mark.parametrize(
    "check", ["TORCH_CHECK(t.numel() == 1);", "check_size(t);", "TORCH_CHECK(n == t.numel());"]
)
def test_other_checks_of_a_count_are_believed(check):
    helper = "void check_size(torch::Tensor t) { TORCH_CHECK(t.numel() <= INT_MAX); }"
    host = f"int n = t.numel(); {check} launch(x, n);"
    assert shown(tree_of(source_of(f"    {helper}" + BINDING.replace("HOST", host)))) == []


def test_a_guard_does_not_stand_for_a_multiple_of_the_count_or_a_macros_step():
    _, after = patched(program(body="x[3 * i] = x[library::offset(x, i)]"))
    assert "x[3 * static_cast<int64_t>(i)]" in after
    covering = LOOP.replace("STEP", "blockDim.x * gridDim.x").replace("<<<4096", "<<<(t.numel() + 255) / 256")
    operation, after = patched(source_of(covering))
    assert operation.first.overflow.edges[0].size <= 2**30 + 1 and "for (int64_t at" in after


@pytest.mark.parametrize(
    "host",
    [
        "void run(float* x, size_t n) { LAUNCH }",
        "void run(float* x, const std::vector<float>& v) { int n = v.size(); LAUNCH }",
        "void run(float* x, long* dims) { int n = 1; for (int i = 0; i < 4; i++) n *= dims[i]; LAUNCH }",
    ],
)
def test_what_gets_a_thread_for_each_item_is_a_count(host):
    kernel = SCALE.partition("void run")[0].replace("BODY", "x[i] = 0")
    _, after = patched(source_of(kernel + host.replace("LAUNCH", "scale<<<(n + 255) / 256, 256>>>(x, n);")))
    assert "scale(float* x, int64_t n)" in after and "int n" not in after


def test_a_count_in_a_table_of_the_launch_is_guarded():
    source = """
        struct Table { float* data[8]; int sizes[8]; };
        __global__ void scale(Table table) {
          for (int i = threadIdx.x; i < table.sizes[blockIdx.x]; i += 256) table.data[blockIdx.x][i] = 0;
        }
        void run(torch::Tensor t) {
          Table table;
          table.sizes[0] = t.numel();
          scale<<<1, 256>>>(table);
        }
    """
    assert patched(source_of(source))[0].outcome is Outcome.GUARDED


def test_a_helper_that_counts_blocks_takes_the_whole_count():
    helper = "inline int blocks_for(int n) { int all = (n + 255) / 256; return std::min(all, 4096); }\n"
    host = "int n = t.numel(); scale<<<blocks_for(n), 256>>>(t.data_ptr<float>(), n);"
    operation, after = patched(program(host).replace("__global__", helper + "__global__"))
    assert operation.outcome is Outcome.MENDED and "blocks_for(int64_t n)" in after


def test_a_product_over_all_axes_is_a_size_wherever_it_goes():
    check_marks(
        """
        int volume(const int* shape, int rank) {
          int all = 1;
          for (int i = 0; i < rank; i++) all *= shape[i];  // high
          return all;
        }
        """
    )


def test_a_column_that_a_loop_reads_keeps_its_32_bits():
    source = """
        __global__ void mix(float* x, int64_t width, int64_t numel) {
          const int64_t at = blockIdx.x * blockDim.x + threadIdx.x;
          const int64_t column = at % width;
          if (at < numel) for (int i = 0; i < 9; i++) x[at] += x[i + column];
        }
        void run(float* x, int64_t w, int64_t numel) { mix<<<(numel + 255) / 256, 256>>>(x, w, numel); }
    """
    operation, after = patched(source_of(source))
    assert "column = static_cast<unsigned>(at % width);" in after and "width <= 2**32" in operation.limits


def test_a_variable_that_one_fix_widens_needs_no_cast_for_another():
    body = "x[i] = x[i * 2]"
    assert "x[i * 2]" in patched(program(body=body))[1]


def test_a_product_that_ends_a_macros_loop_is_widened_with_its_counter():
    source = """
        #define FOR_EACH(i, n) for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < (n); \\
                                i += blockDim.x * gridDim.x)
        __global__ void pairs(float* x, int m, int n) {
          FOR_EACH(at, m * n) { x[at * 2] = 0; }
        }
        void run(Tensor a, Tensor b, float* x) { pairs<<<4096, 256>>>(x, a.size(0), b.size(0)); }
    """
    after = patched(source_of(source))[1]
    assert (
        "for (int64_t at =" in after and "at < static_cast<int64_t>(m) * n" in after and "x[at * 2]" in after
    )


def test_a_check_that_takes_no_message_guards_too(tmp_path):
    source = source_of("""
        #include <cstdlib>
        [[noreturn]] void my_abort(const char* why) { puts(why); exit(0); }
        #define MY_ASSERT(x) if (!(x)) my_abort(#x)
        extern "C" void library_sort(float* keys, int count);
        void sort_rows(float* keys, int num_tokens, int hidden) {
          MY_ASSERT(hidden > 0);
          library_sort(keys, num_tokens * hidden);
        }
    """)
    main = """
        void library_sort(float*, int count) { printf("%d\\n", count); }
        int main(int, char** given) { sort_rows(nullptr, atoi(given[1]), 2); }
    """
    built = compile_for_cpu(tmp_path, patched(source)[1] + main, "-Wall", "-Werror")
    fits, wraps = (subprocess.check_output([built, str(rows)], text=True) for rows in (2**30 - 1, 2**30))
    assert (fits, wraps) == (f"{2**31 - 2}\n", "static_cast<int64_t>(num_tokens) * hidden < (1LL << 31)\n")


def test_a_guard_in_a_branch_stands_for_no_kernel():
    operation, after = patched(
        source_of("""
        __global__ void k(float* x, int rows, int hidden) {
          int count = rows * hidden;
          x[count - 1] = 0;
        }
        extern "C" void library_sort(float* keys, int count);
        void run(torch::Tensor x, int rows, int hidden, bool sorted) {
          if (sorted) library_sort(x.data_ptr<float>(), rows * hidden);
          k<<<1, 1>>>(x.data_ptr<float>(), rows, hidden);
        }
    """)
    )
    assert operation.outcome is Outcome.GUARDED and "int64_t count =" in after


@pytest.mark.parametrize(
    "failure",
    [
        "#ifndef NDEBUG\n#define FAIL() abort()\n#else\n#define FAIL()\n#endif",
        "void maybe_abort();\n#define FAIL() maybe_abort()",
    ],
)
def test_a_check_that_may_go_on_is_no_guard(failure):
    source = f"{failure}\n" + SORTS.replace("exit(0);", "FAIL();")
    (operation,) = analyse(tree_of(source)).operations
    assert operation.outcome is Outcome.DECLINED


@pytest.mark.parametrize("mean", ["sum / (num_tokens * hidden)", "1.f / (float)(num_tokens * hidden + 1.f)"])
def test_a_count_that_a_mean_is_taken_over_is_widened(mean):
    source = source_of(f"""
        __global__ void k(float* out, float sum, int num_tokens, int hidden) {{ *out = {mean}; }}
        void run(float* out, int num_tokens, int hidden) {{ k<<<1, 1>>>(out, 0, num_tokens, hidden); }}
    """)
    assert "(static_cast<int64_t>(num_tokens) * hidden" in fixed(source)


@pytest.mark.parametrize("divisor", ["(float)(mixed % 100 + 101)", "__int_as_float(mixed)", "(mixed & 7)"])
def test_a_hash_inside_a_divisor_is_no_count(divisor):
    check_marks(f"""
        __global__ void k(float* out, int seed, int num_tokens, int hidden) {{
          int mixed = seed * num_tokens * hidden;
          *out = 1.0f / {divisor};
        }}
        void run(float* out, int num_tokens, int hidden) {{ k<<<1, 1>>>(out, 7, num_tokens, hidden); }}
    """)
