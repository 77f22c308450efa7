"""Which launches lead to a kernel, and whether anybody can make them."""

import pytest

from rewriters import Confidence, Outcome, analyse
from rewriters.cuda.entries import Entries
from rewriters.cuda.source.project import Project
from tests.support.cpp import PATH, check_marks, shown, source_of, tree_of

KERNEL = "__global__ void k(float* x, int hidden) { int token = blockIdx.x; x[token * hidden] = 0; }\n"
LAUNCHER = "void run(T* x, int num_tokens, int hidden) { k<<<num_tokens, 1>>>(x, hidden); }\n"
PLAIN = LAUNCHER.replace("T*", "float*")


def confidences(source, others=None):
    return [operation.confidence for operation in analyse(tree_of(source_of(source), others)).operations]


@pytest.mark.parametrize(
    ("rest", "confidence"),
    [
        ("", Confidence.LOW),
        ("#if 0\ntemplate void run<float>(float*, int, int);\n#endif\n", Confidence.LOW),
        ("template void run<float>(float*, int, int);\n", Confidence.HIGH),
        ("#define MAKE(T) template void run<T>(T*, int, int);\nMAKE(float)\n", Confidence.HIGH),
    ],
)
def test_a_launchers_template_must_be_instantiated(rest, confidence):
    assert confidences(f"{KERNEL}template <class T> {LAUNCHER}{rest}") == [confidence]


@pytest.mark.parametrize(("rows", "found"), [("1024", []), ("atoi(given[1])", [Confidence.HIGH])])
def test_main_says_how_large_a_programs_sizes_are(rows, found):
    main = f"int main(int, char** given) {{ float* x; int num_tokens = {rows}; run(x, num_tokens, 4096); }}"
    assert confidences(KERNEL + PLAIN + main) == found


def test_a_launch_may_see_only_the_prototype():
    others = {
        "src/k.cuh": "__global__ void k(float* x, int hidden);",
        "src/run.cu": f'#include "k.cuh"\n{PLAIN}',
    }
    assert confidences(KERNEL, others) == [Confidence.HIGH]


def test_a_kernel_is_picked_from_a_table():
    launcher = """
        void run(float* x, int num_tokens, int hidden, int mode) {
          void* kernels[] = {(void*)k};
          void* arguments[] = {&x, &hidden};
          cudaLaunchKernel(kernels[mode], dim3(num_tokens), dim3(1), arguments, 0, 0);
        }
    """
    assert confidences(KERNEL + launcher) == [Confidence.HIGH]


def test_an_offset_that_leaves_by_reference_is_found_and_not_half_fixed():
    source = """
        __device__ void locate(int token, int hidden, int& at) { at = token * hidden; }
        __global__ void k(float* x, int hidden) { int at; locate(blockIdx.x, hidden, at); x[at] = 0; }
    """
    (operation,) = analyse(tree_of(source_of(source + PLAIN))).operations
    assert (operation.first.expression, operation.outcome) == ("token * hidden", Outcome.DECLINED)


def test_a_size_may_be_rounded_up_as_a_float():
    source = (
        "void f(void** p, int tokens, int hidden) { cudaMalloc(p, (size_t)ceil(tokens * hidden / 8.0f)); }"
    )
    assert [finding.expression for finding in shown(tree_of(source_of(source)))] == ["tokens * hidden"]


def test_a_static_launcher_is_called_by_the_file_that_includes_it():
    caller = (
        '#include "kernels.cu"\nvoid f(float* x, int num_tokens, int hidden) { run(x, num_tokens, hidden); }'
    )
    assert confidences(f"{KERNEL}static {PLAIN}", {"src/all.cu": caller}) == [Confidence.HIGH]


@pytest.mark.parametrize(("first", "outcome"), [("int64_t(1)", Outcome.MENDED), ("1", Outcome.DECLINED)])
def test_a_product_may_join_an_accumulator_that_every_caller_makes_wide(first, outcome):
    source = f"""
        template <class Sum> __host__ __device__ auto space_size(int tokens, int hidden, Sum so_far) {{
          if (tokens < 0) return space_size(0, hidden, so_far);
          return so_far + tokens * hidden;
        }}
        template <class T> __host__ __device__ auto describe(int tokens, int hidden) {{
          return T(space_size(tokens, hidden, {first}));
        }}
    """
    others = {"old/namesake.cuh": "int space_size(int tokens);"}
    assert [each.outcome for each in analyse(tree_of(source_of(source), others)).operations] == [outcome]


@pytest.mark.parametrize(
    "source",
    [
        """
        __global__ void clear(float* x, int w) {
          for (int j = threadIdx.x; j < w; j += blockDim.x) x[blockIdx.x * w + j] = 0;  // high
        }
        void run(torch::Tensor x) { clear<<<x.size(0), 256>>>(x.data_ptr<float>(), x.size(1)); }
        """,
        """
        __global__ void clear(float* x) { x[(blockIdx.x << 12) + threadIdx.x] = 0; }  // high
        __global__ void pack(uint64_t* keys) { keys[threadIdx.x] = (blockIdx.x << 16) | threadIdx.x; }
        void run(float* x, uint64_t* keys, int rows) { clear<<<rows, 256>>>(x); pack<<<rows, 1>>>(keys); }
        """,
        """
        struct Clear { float* x; int cols; __device__ void operator()(int r) { x[r * cols] = 0; } };  // high
        void run(float* x, int rows, int cols) { library::for_each(rows, Clear{x, cols}); }
        """,
        """
        struct Clear { float* x; int cols; __device__ void operator()(int r) { x[r * cols] = 0; } };
        void run(float* x, int rows) { library::for_each(rows, Clear{x, 3}); }
        """,
        """
        void run(float* x, int rows, int cols) {
          library::for_each(rows, [=] __device__(int r) { x[r * cols] = 0; });  // high
        }
        """,
        """
        __global__ void clear(char* x, int rows, int bytes) {
          const int stride = bytes / sizeof(float);
          for (int r = 0; r < rows; r++) ((float*)x)[r * stride] = 0;  // high
        }
        void run(char* x, int rows, int bytes) { clear<<<1, 1>>>(x, rows, bytes); }
        """,
    ],
    ids=["a letter", "a shift", "a functor", "a narrow functor", "a device lambda", "a pitch in bytes"],
)
def test_what_an_offset_is_made_of(source):
    check_marks(source)


def test_fractions_show_that_a_template_parameter_is_no_integer():
    check_marks(
        """
        template <typename T> __global__ void sample(const T* boxes, T scale, T* x) {
          T start = boxes[blockIdx.x] * scale - (T)0.5;
          x[(int)start] = 0;
        }
        """
    )


def test_a_launch_may_take_its_grid_in_an_object():
    check_marks(
        """
        __global__ void clear(float* x, int hidden) { x[blockIdx.x * hidden] = 0; }  // high
        struct Shape { dim3 a, b; Shape(dim3 a, dim3 b) : a(a), b(b) {} };
        void run(float* x, int tokens, int hidden) { start(clear, Shape(dim3(tokens), dim3(1)), x, hidden); }
        """
    )


def test_a_product_of_data_that_a_shared_helper_compares_is_no_offset():
    check_marks(
        """
        template <class T> __host__ __device__ void keep(T* best, T next) { if (next < *best) *best = next; }
        template <class T> __global__ void least(T* x, T* y) { keep(x, x[blockIdx.x] * y[blockIdx.x]); }
        """
    )


def test_sizes_that_are_too_large_together_do_not_hide_smaller_ones():
    source = """
        __global__ void clear(float* x, int tokens, int hidden, int rows, int channels) {
          x[blockIdx.x * hidden * rows * channels + threadIdx.x] = 0;
        }
        void run(float* x, int tokens, int hidden, int rows, int channels) {
          clear<<<tokens * channels, 32>>>(x, tokens, hidden, rows, channels);
        }
    """
    assert "clear" in [finding.function for finding in shown(tree_of(source_of(source)))]


def test_an_operation_leads_with_the_product_that_contains_the_others():
    source = """
        __global__ void clear(float* x, int tokens, int span) {
          const int line = blockIdx.y * tokens + blockIdx.x;
          x[line * span * 2] = 0;
        }
        void run(float* x, int tokens, int hidden, int span) {
          clear<<<dim3(tokens, hidden), 1>>>(x, tokens, span);
        }
    """
    (operation,) = analyse(tree_of(source_of(source))).operations
    assert [finding.expression for finding in operation.findings] == [
        "line * span * 2",
        "blockIdx.y * tokens",
    ]


def test_a_macro_may_declare_the_kernel():
    source = """
        #define DEFINE(name, ...) template <__VA_ARGS__> __global__ void name(Params p)
        struct Params { float* x; int hidden; };
        DEFINE(fill, bool Even, bool Causal) { int token = blockIdx.x; p.x[token * p.hidden] = 0; }
        void run(Params p, int num_tokens) { fill<true, true><<<num_tokens, 1>>>(p); }
    """
    (operation,) = analyse(tree_of(source_of(source))).operations
    assert (operation.name, operation.first.function) == ("run", "fill")
    assert (operation.confidence, operation.outcome) == (Confidence.HIGH, Outcome.MENDED)


BINDING = """
    #include "ops.h"
    void both(float* x, int num_tokens, int hidden) {
      run(x, num_tokens, hidden); again(x, num_tokens, hidden);
    }
    PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("both", &both, "Runs it twice"); }
"""
BOUND = {
    "src/ops.h": "void run(float*, int, int);\nvoid again(float*, int, int);",
    "src/again.cu": (KERNEL + PLAIN).replace("run", "again").replace(" k", " k2"),
    "src/module.cpp": BINDING,
}


def test_an_operation_is_the_bound_function_with_all_of_its_launchers():
    (operation,) = analyse(tree_of(source_of(KERNEL + PLAIN), BOUND), ["src/again.cu"]).operations
    assert (operation.name, operation.confidence) == ("both", Confidence.HIGH)
    assert sorted(finding.function for finding in operation.findings) == ["k", "k2"]


@pytest.mark.parametrize(
    ("more", "confidence"),
    [
        ("", Confidence.MEDIUM),
        ("void unused(float* x, int a, int b) { run(x, a, b); }", Confidence.MEDIUM),
        ("static Launcher table[] = {run};", Confidence.HIGH),
        ('extern "C" void call(float* x, int a, int b) { run(x, a, b); }', Confidence.HIGH),
    ],
)
def test_a_launcher_that_no_binding_reaches_is_doubted(more, confidence):
    others = BOUND | {"src/module.cpp": BINDING.replace("run(x, num_tokens, hidden); ", "")}
    operations = analyse(tree_of(source_of(KERNEL + PLAIN + more), others)).operations
    assert {each.name: each.confidence for each in operations} == {"both": Confidence.HIGH, "run": confidence}


def test_a_kernel_with_no_launch_gains_nothing_from_a_helper_that_it_shares():
    source = """
        __device__ void clear(float* x, int token, int hidden) { x[token * hidden] = 0; }
        __global__ void k(float* x, int hidden) { clear(x, blockIdx.x, hidden); }
        __global__ void spare(float* x, int hidden) { clear(x + blockIdx.y * hidden * 65536, 0, hidden); }
    """
    operations = analyse(tree_of(source_of(source + PLAIN))).operations
    assert {each.name: each.confidence.value for each in operations} == {"run": "high", "spare": "medium"}


def test_a_method_is_a_part_of_every_operation_that_hands_its_object_to_a_kernel():
    source = """
        struct Adder {
          float* x; int hidden;
          __device__ void add(int token) { x[token * hidden] += 1; }
          __device__ void spare(int token) { x[token * hidden] = 0; }
        };
        template <class Step> __global__ void each(Step step) { step.add(blockIdx.x); }
        template <class Step> void start(Step step, int num_tokens) { each<<<num_tokens, 1>>>(step); }
        void once(float* x, int num_tokens, int hidden) { start(Adder{x, hidden}, num_tokens); }
        void again(float* x, int num_tokens, int hidden) { start(Adder{x, hidden}, num_tokens); }
        PYBIND11_MODULE(ops, m) { m.def("once", &once); m.def("again", &again); }
    """
    entries = Entries(project := Project(tree_of(source_of(source))))
    for root in (f for f in project.unit(PATH).functions if f.name in ("once", "again")):
        assert {name for _, name in entries.of([root]).functions} == {root.name, "start", "each", "add"}


def test_a_grid_that_a_helper_returns_is_understood():
    grid = "dim3 grid_for(int rows) { return dim3(rows); }\n"
    assert confidences(KERNEL + grid + PLAIN.replace("<<<num_tokens", "<<<grid_for(num_tokens)")) == ["high"]


@pytest.mark.parametrize(
    "setting",
    [
        "dim3 grid(1); if (num_tokens) grid = dim3(num_tokens);",
        "dim3 grid(num_tokens); if (!num_tokens) grid = dim3(1);",
        "dim3 grid; getApplyGrid(num_tokens, grid, 0);",
        "dim3 grid(1); while (grid.x < num_tokens) grid.x *= 2;",
    ],
)
def test_a_grid_that_is_set_later_does_not_stay_one_block(setting):
    launcher = PLAIN.replace("k<<<num_tokens", f"{setting} k<<<grid")
    assert [each.expression for each in shown(tree_of(source_of(KERNEL + launcher)))] == ["token * hidden"]


def test_a_product_of_unknown_numbers_that_sizes_no_tensor_gets_no_pull_request():
    source = "bool fits(int full, int stage) { return full * stage > 98304; }"
    assert confidences(source) == [Confidence.MEDIUM]


@pytest.mark.parametrize(("width", "confidence"), [("1", Confidence.HIGH), ("4", Confidence.MEDIUM)])
def test_a_fix_must_lift_the_size_past_the_limits_that_stay(width, confidence):
    source = f"""
        void pack(const float* x, int amount, char* out) {{ out[amount * {width}] = 0; }}
        void run(torch::Tensor x, char* out) {{
          int amount = x.numel();
          pack(x.data_ptr<float>(), amount, out);
        }}
        PYBIND11_MODULE(ops, m) {{ m.def("run", &run); }}
    """
    assert confidences(source) == [confidence]


@pytest.mark.parametrize(("use", "confidence"), [("", "medium"), ('.def("run", &Model::run)', "high")])
def test_a_method_that_nothing_names_is_left_out_of_the_bindings(use, confidence):
    module = f'PYBIND11_MODULE(ops, m) {{ py::class_<Model>(m, "Model"){use}; }}'
    assert confidences(f"{KERNEL}struct Model {{ {PLAIN} }};\n{module}") == [confidence]


@pytest.mark.parametrize(("kind", "confidence"), [("int", "medium"), ("int64_t", "high")])
def test_a_last_step_that_needs_a_count_at_its_types_end_gets_no_pull_request(kind, confidence):
    source = f"""
        __global__ void k(float* x, {kind} n_elements) {{
          for (int i = blockIdx.x * 256 + threadIdx.x; i < n_elements; i += gridDim.x * 256) x[i] = 0;
        }}
        void run(float* x, {kind} n_elements) {{
          k<<<max(1, min((n_elements + 255) / 256, 1024)), 256>>>(x, n_elements);
        }}
    """
    assert confidences(source) == [confidence]
