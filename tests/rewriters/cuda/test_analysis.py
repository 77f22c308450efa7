import subprocess
import sys

import pytest

from rewriters import Options, analyse
from tests.support.cpp import check_marks, fixed, shown, source_of, tree_of

KERNEL = """
template <typename T> __global__ void scale(T* x, int hidden) {
  const int token = blockIdx.x;
  x[token * hidden + threadIdx.x] *= 2;  // MARK
}
"""


def test_shapes_of_offset_are_found_without_a_launch():
    check_marks("""
        __global__ void k(float* x, const int* page_table, int hidden, int page_stride) {
          float* row = x + blockIdx.x * hidden;  // medium
          int start = blockIdx.x * hidden;  // medium
          int64_t late = blockIdx.x * hidden;  // medium
          x[start] = x[late] + row[0];
          x[page_table[blockIdx.x] * page_stride] = 0;  // medium
          x[static_cast<int64_t>(blockIdx.x) * hidden] = 0;
          x[size_t(blockIdx.x) * hidden] = x[1LL * blockIdx.x * hidden];
        }
    """)


def test_tiles_shared_memory_registers_and_hashes_are_quiet():
    check_marks("""
        #define TILE 64
        __global__ void k(float* x, float* lse, uint64_t* out, int hidden, int top_k) {
          extern __shared__ float buffer[];
          float own[16];
          float* inside = buffer + 4;
          const int token = blockIdx.x;
          inside[token * hidden] = own[token * hidden];
          x[threadIdx.y * TILE + threadIdx.x] = x[token * top_k];
          lse[token * hidden] = 0;  // medium
          out[0] = token * 2654435761u + hidden;
          x[(token * hidden) & (TILE - 1)] = x[(token * 40503u + hidden) % TILE];
          x[(token * hidden) % TILE] = 0;  // medium
        }
    """)


@pytest.mark.parametrize(
    "launch",
    [
        "scale<float><<<num_tokens, 256>>>(p, hidden_size);",
        "dim3 grid(num_tokens, 1); scale<<<grid, 256, 0, stream>>>(p, hidden_size);",
        "auto kernel = &scale<float>; kernel<<<num_tokens, 256>>>(p, hidden_size);",
        "hipLaunchKernelGGL((scale<float>), dim3(num_tokens), dim3(256), 0, stream, p, hidden_size);",
        'AT_DISPATCH(t.type(), "s", [&] { scale<scalar_t><<<num_tokens, 256>>>(p, hidden_size); });',
        "TYPE_SWITCH(t.type(), T, scale<T><<<num_tokens, 256>>>(p, hidden_size););",
        "LAUNCH(float);",
        "void* args[] = {(void*)&p, &hidden_size}; "
        "cudaLaunchKernel((void*)scale<float>, num_tokens, 256, args, 0, s);",
        "PROJECT_LAUNCH_KERNEL((scale<float>), num_tokens, 256, 0, stream, p, hidden_size);",
        "timed_launch(settings, scale<float>, dim3(num_tokens), dim3(256), 0, p, hidden_size);",
        "Launcher(num_tokens, 256, device).early(true)(scale<float>, p, hidden_size);",
        "start(scale<float>, num_tokens, p, hidden_size);",
        "cudaLaunchConfig_t c = {}; c.gridDim = dim3(num_tokens); "
        "cudaLaunchKernelEx(&c, scale<float>, p, hidden_size);",
    ],
)
def test_a_launch_in_any_form_gives_high_confidence(launch):
    check_marks(
        KERNEL.replace("MARK", "high")
        + f"""
#define LAUNCH(T) \\
  scale<T><<<num_tokens, 256>>>(p, hidden_size)
template <class K> void start(K k, int rows, float* p, int n) {{ k<<<rows, 256>>>(p, n); }}
void run(torch::Tensor t, float* p) {{
  int hidden_size = t.size(-1);
  int num_tokens = t.numel() / hidden_size;
  {launch}
}}
"""
    )


@pytest.mark.parametrize(
    "launch",
    [
        "scale<<<8, 256>>>(p, hidden);",
        "assert(tokens <= 1024); scale<<<tokens, 256>>>(p, hidden);",
        "TORCH_CHECK(tokens * hidden <= std::numeric_limits<int>::max()); scale<<<tokens, 256>>>(p, hidden);",
        "if (tokens * hidden < INT_MAX) scale<<<tokens, 256>>>(p, hidden);",
        "if (canUse32BitIndexMath(t)) scale<<<tokens, 256>>>(p, hidden);",
    ],
)
def test_a_small_or_guarded_launch_is_quiet(launch):
    check_marks(KERNEL + f"void run(float* p, int64_t tokens, int64_t hidden) {{ {launch} }}")


def test_the_threshold_is_in_the_hosts_names_and_follows_signedness():
    signed, unsigned = shown(
        tree_of(
            source_of("""
                __global__ void k(float* x, int width) {
                  int row = blockIdx.x;
                  x[row * width] = 0;
                  x[blockIdx.x * width] = 1;
                }
                void run(float* x, int num_tokens, int hidden) { k<<<num_tokens, 1>>>(x, hidden); }
            """)
        ),
        assume={"hidden": 5120},
    )
    assert signed.threshold.condition == "(num_tokens - 1) * hidden >= 2**31"
    assert [(edge.bits, edge.size) for edge in signed.threshold.edges] == [(31, 419_432), (32, 838_862)]
    assert [(edge.bits, edge.size) for edge in unsigned.threshold.edges] == [(32, 838_862)]
    assert signed.launch.line == signed.span.line + 3


@pytest.mark.parametrize(("alias", "mark"), [("int32_t", "high"), ("uint32_t", "high"), ("long", "none")])
def test_types_come_from_the_repositorys_headers(alias, mark):
    check_marks(
        f"""
        #include "lib/params.h"
        template <typename Params> __global__ void k(Params p) {{
          int token = blockIdx.x;
          p.out[token * p.row_stride] = 0;  // {mark}
          p.out[token * p.width()] = 0;  // {mark}
        }}
        void run(lib::Forward& p, int num_tokens) {{ k<<<num_tokens, 1>>>(p); }}
        """,
        {
            "include/lib/params.h": """
                #include "types.h"
                namespace lib {
                struct Base { index_t row_stride; float* out; };
                struct Forward : Base { __device__ index_t width() const { return row_stride; } };
                }
            """,
            "include/lib/types.h": f"namespace lib {{ typedef {alias} index_t; }}",
            "other/types.h": "namespace lib { using index_t = unsigned long long; }",
        },
    )


@pytest.mark.parametrize(("argument", "mark"), [("int", "high"), ("int64_t", "none"), ("Foreign", "high")])
def test_a_template_parameter_takes_its_type_from_the_instantiation(argument, mark):
    check_marks(f"""
        template <typename I> __global__ void k(float* x, I hidden) {{
          I row = blockIdx.x;
          x[row * hidden] = 0;  // {mark}
        }}
        void run(float* x, int rows, {argument} hidden) {{ k<{argument}><<<rows, 1>>>(x, hidden); }}
    """)


def test_an_inner_scope_hides_an_outer_variable():
    check_marks("""
        __global__ void k(float* x, int hidden) {
          int64_t row = blockIdx.x;
          {
            auto row = blockIdx.x;
            x[row * hidden] = 0;  // medium
          }
          x[row * hidden] = 0;
        }
    """)


def test_a_helper_is_judged_by_what_its_callers_pass():
    check_marks("""
        __device__ int locate(int a, int b) { return a * b; }  // high
        __device__ int within(int a, int b) { return a * b; }
        __global__ void k(float* x, int hidden) {
          x[locate(blockIdx.x, hidden)] = x[within(threadIdx.x, hidden)];
        }
        void run(float* x, int rows, int hidden) { k<<<rows, 128>>>(x, hidden); }
    """)


def test_a_flat_index_overflows_only_if_the_count_can_be_that_large():
    check_marks("""
        __global__ void wide(float* x, int64_t n) {
          int64_t i = blockIdx.x * blockDim.x + threadIdx.x;  // high
          if (i < n) x[i] = 0;
        }
        __global__ void narrow(float* x, int n) {
          int i = blockIdx.x * blockDim.x + threadIdx.x;
          if (i < n) x[i] = 0;
        }
        __global__ void striding(float* x, int64_t n) {
          for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n;
               i += blockDim.x * gridDim.x) x[i] = 0;  // high
        }
        void run(torch::Tensor t, float* x, int n) {
          wide<<<(t.numel() + 255) / 256, 256>>>(x, t.numel());
          narrow<<<(n + 255) / 256, 256>>>(x, n);
          striding<<<1024, 256>>>(x, t.numel());
        }
    """)


def test_a_loaded_chunk_of_a_flat_tensor_can_be_far():
    check_marks("""
        __device__ void step(float* x, const int* chunks, int chunk_size) {
          int chunk_idx = chunks[blockIdx.x];
          x += chunk_idx * chunk_size;  // medium
        }
    """)


def test_a_chain_of_factors_is_one_finding():
    source = "__global__ void k(float* x, int hidden) { x[blockIdx.x * hidden * 2 * 3 * 4] = 0; }"
    assert [finding.expression for finding in shown(tree_of(source))] == ["blockIdx.x * hidden * 2 * 3 * 4"]


@pytest.mark.parametrize(("flag", "mark"), [("needs_64bit_indexing", "none"), ("is_fused", "medium")])
def test_an_index_type_that_the_file_chooses_by_size_is_quiet(flag, mark):
    check_marks(f"""
        bool {flag};
        template <class index_t> __device__ void step(float* x, index_t hidden) {{
          index_t row = blockIdx.x;
          x[row * hidden] = 0;  // {mark}
        }}
    """)


def test_a_grid_stride_loop_blames_its_counter():
    source = source_of("""
        __global__ void k(float* x, int64_t n) {
          for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x) x[i] = 0;
        }
        void run(float* x, int64_t n) { k<<<1024, 256>>>(x, n); }
    """)
    assert [finding.expression for finding in shown(tree_of(source))] == ["i += blockDim.x * gridDim.x"]
    assert fixed(source) == source.replace(
        "int i = blockIdx.x", "int64_t i = static_cast<int64_t>(blockIdx.x)"
    ).replace("+= blockDim.x", "+= static_cast<int64_t>(blockDim.x)")


def test_a_grid_that_is_not_followed_is_a_guess_and_counts_blocks():
    launch = "void run(float* p, int hidden) { scale<<<plan(hidden, 1), 256>>>(p, hidden); }"
    (finding,) = shown(tree_of(KERNEL + launch))
    assert (finding.confidence, finding.threshold.unit) == ("medium", "blocks")


def test_host_sizes_have_a_rule_of_their_own():
    text = """
        void run(void** p, size_t count, int tokens, int hidden, int top_k) {
          assert(count == tokens * hidden / 64);  // high
          cudaMalloc(p, tokens * hidden * sizeof(float));  // high
          std::vector<float> host(tokens * hidden);  // high
          cudaMalloc(p, sizeof(float) * tokens * hidden);
          cudaMalloc(p, tokens * top_k * sizeof(float));
        }
    """
    check_marks(text)
    assert {finding.rule for finding in shown(tree_of(source_of(text)))} == {"cuda-size-overflow"}


@pytest.mark.parametrize(
    ("statement", "found"),
    [
        ("buffer.range = t.numel() * sizeof(float);", True),
        ("Buffer other{nullptr, t.nbytes()};", True),
        ("buffer.range = t.size(0);", False),
        ("buffer.wide_size = t.numel();", False),
        ("TORCH_CHECK(t.numel() < INT_MAX); buffer.range = t.numel();", False),
        ("buffer.range = std::min<int64_t>(t.numel(), 4096);", False),
    ],
)
def test_a_wide_size_in_a_narrow_field_gets_advice_and_no_fix(statement, found):
    source = f"""
        struct Buffer {{ void* base; uint32_t range; int64_t wide_size; }};
        void describe(Buffer& buffer, at::Tensor t) {{ {statement} }}
    """
    findings = shown(tree_of(source_of(source)))
    assert [(f.rule, f.fixable) for f in findings] == [("cuda-narrow-size", False)] * found


def test_qualifiers_pragmas_and_conditional_arms_hide_nothing():
    check_marks("""
        LIB_HOST_DEVICE static inline int twice(int a) { return a + a; }
        [[maybe_unused]]
        __global__ void __launch_bounds__(256, (1 + 1)) k(float* LIB_RESTRICT x, int hidden) {
        #pragma unroll
          LIB_PRAGMA_UNROLL
          for (int i = 0; i < 4; ++i) asm volatile("nop;" ::: "memory");
        #if defined(A)
          if (hidden) { x[blockIdx.x * hidden] = 1;  // medium
        #elif 1
        #ifdef B
          if (x) { x[blockIdx.x * hidden] = 2;  // medium
        #else
          { x[blockIdx.x * hidden] = 3;  // medium
        #endif
        #endif
          }
        #if 0
          x[blockIdx.x * hidden] = 4;
        #endif
          x[blockIdx.x * hidden] = 5;  /* int64bot: ignore */
        }
    """)


def test_a_function_that_does_not_parse_is_skipped_and_its_neighbours_are_not():
    source = "__global__ void odd(float* x) { x[0] = = a * b; }\n" + KERNEL
    report = analyse(tree_of(source))
    assert [(item.line, "`odd`" in item.reason) for item in report.skipped] == [(1, True)]
    assert ([finding.function for finding in report.findings], report.functions) == (["scale"], 1)


def test_a_parse_error_that_holds_no_product_hides_nothing():
    assert analyse(tree_of("__global__ void odd(float* x) { x[0] = = ; x[2 * 3] = 0; }")).skipped == ()


def test_a_kernel_inside_a_macro_is_not_taken_as_clean():
    report = analyse(tree_of("#define MAKE(n) __global__ void n(float* x, int h) { x[blockIdx.x * h] = 0; }"))
    assert ["inside a macro" in item.reason for item in report.skipped] == [True]


def test_cpp_without_gpu_code_is_not_scanned():
    plain = "void f(void** p, int tokens, int hidden) { *p = malloc(tokens * hidden); }"
    assert analyse(tree_of("", {"src/plain.cpp": plain})).findings == ()


def test_a_generic_descriptor_shows_both_edges():
    source = """
        template <class Lengths, class Strides>
        __host__ __device__ long space_size(Lengths lengths, Strides strides, int i) {
          return 1L + (lengths[i] - 1) * strides[i];
        }
    """
    (finding,) = shown(tree_of(source_of(source)), assume={"lengths[i]": 8_401_239, "strides[i]": 512})
    example = finding.threshold.example
    assert (example.true_value, example.wrapped_value) == (4_301_433_856, 6_466_560)
    assert [(edge.bits, edge.index) for edge in finding.threshold.edges] == [(31, 4_194_304), (32, 8_388_608)]


def test_a_fingerprint_survives_layout_and_tells_equal_products_apart():
    one = "__global__ void k(float* x, int hidden) { x[blockIdx.x * hidden] = x[blockIdx.x * hidden]; }"
    prints = [[f.fingerprint for f in shown(tree_of(s))] for s in (one, "\n\n" + one.replace(" * ", "*\n"))]
    assert prints[0] == prints[1] and len(set(prints[0])) == 2


def test_the_number_of_processes_changes_nothing():
    tree = tree_of(KERNEL, {f"src/k{n}.cu": KERNEL.replace("scale", f"k{n}") for n in range(9)})
    assert analyse(tree, None, Options(jobs=2)) == analyse(tree) and len(analyse(tree).findings) == 10


def test_a_scan_of_python_loads_no_cpp_parser(tmp_path):
    (tmp_path / "k.py").write_text("import triton\n@triton.jit\ndef k(x): pass\n")
    script = (
        "import sys; from bot.repo.checkout import scan_checkout; from pathlib import Path;"
        "print(scan_checkout(Path(sys.argv[1])).report.functions, 'tree_sitter' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True) == "1 False\n"
