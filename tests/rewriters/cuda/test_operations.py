"""An operation is what its user calls, with every launch that it may make and the checks on the way."""

import pytest

from rewriters import analyse
from tests.support.cpp import check_marks, source_of, tree_of

KERNEL = "__global__ void k(float* x, int hidden) { x[blockIdx.x * hidden] = 0; }\n"
RUN = KERNEL + "void run(float* x, int rows, int hidden) { k<<<rows, 1>>>(x, hidden); }\n"


def operations_of(text, others=None):
    return analyse(tree_of(source_of(text), others)).operations


@pytest.mark.parametrize(
    ("binding", "names"),
    [
        ('m.def("first", &other).def("second", &run);', ("second",)),
        ('m.def("ops::fill(Tensor x, "\n "int n) -> ()", TORCH_FN(run));', ("fill",)),
        ('// m.def("old", &run);\n m.def("new", &run, "its " "manual");', ("new",)),
        ('m.def("a", [](float* x) { if (x) { log(); } run(x, f(), g()); }); m.def("b", [] { });', ("a",)),
        ("BIND(other); BIND(run);", ("run",)),
    ],
)
def test_an_operation_knows_its_names_in_python(binding, names):
    module = f"#define BIND(f) m.def(#f, &f)\nPYBIND11_MODULE(ext, m) {{\n {binding}\n}}"
    (operation,) = operations_of(RUN, {"src/module.cpp": module})
    assert (operation.name, operation.entry.bound_as) == ("run", names)


def test_an_autograd_function_is_one_operation():
    module = """
        void run(float* x, int rows, int hidden);
        void run_back(float* x, int rows, int hidden);
        struct Fill : torch::autograd::Function<Fill> {
          static void forward(AutogradContext* ctx, Tensor x) { run(at(x), x.size(0), x.size(1)); }
          static void backward(AutogradContext* ctx, Tensor x) { run_back(at(x), x.size(0), x.size(1)); }
        };
        void fill(Tensor x) { Fill::apply(x); }
        static auto registry = torch::RegisterOperators().op("ops::fill", &fill);
    """
    back = RUN.replace("run", "run_back").replace(" k", " k_back")
    (operation,) = operations_of(RUN + back, {"src/module.cpp": module})
    assert operation.entry.bound_as == ("fill",)
    assert {finding.function for finding in operation.findings} == {"k", "k_back"}


def test_a_query_of_occupancy_is_no_launch():
    (operation,) = operations_of("""
        template <typename T> __global__ void k(T* x, int hidden) { x[blockIdx.x * hidden] = 0; }
        template <typename T> int resident() {
          int blocks;
          cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, k<T>, 32, 0);
          return blocks;
        }
        template <typename T> void run(T* x, int rows, int hidden) {
          k<T><<<rows, resident<T>()>>>(x, hidden);
        }
    """)
    assert operation.name == "run"


@pytest.mark.parametrize(("check", "fails"), [("x.size(0) <= 1024", False), ("x.dim() == 2", True)])
def test_a_check_in_the_bound_function_holds_for_its_launcher(check, fails):
    wrapper = f"""
        void run(float* x, int rows, int hidden);
        void fill(Tensor x) {{ TORCH_CHECK({check}); run(x.data_ptr<float>(), x.size(0), x.size(1)); }}
    """
    assert bool(operations_of(RUN, {"src/module.cpp": wrapper})) == fails


def test_a_macro_without_arguments_launches():
    check_marks("""
        #define LAUNCH_IT auto kernel = k<TILE>; kernel<<<rows, TILE>>>(x, hidden);
        template <int N> __global__ void k(float* x, int hidden) { x[blockIdx.x * hidden] = 0; }  // high
        void run(float* x, int rows, int hidden) {
          constexpr int TILE = 32;
          LAUNCH_IT
        }
    """)


@pytest.mark.parametrize(
    ("dispatch", "fails"),
    [
        ("if (rows <= 8) LAUNCH;", False),
        ("if (rows <= 8) LAUNCH; else LAUNCH;", True),
        ("if (rows == 1 || rows == 4) LAUNCH;", False),
        ("if (rows == 1) LAUNCH; else LAUNCH;", True),
        ("switch (rows) { case 8: case 1: LAUNCH; break; default: abort(); }", False),
        ("switch (rows) { case 1: LAUNCH; break; default: LAUNCH; }", True),
        ("switch (rows) { default: case 1: LAUNCH; }", True),
    ],
)
def test_a_dispatch_on_a_size_caps_only_its_own_launch(dispatch, fails):
    body = dispatch.replace("LAUNCH", "k<<<rows, 1>>>(x, hidden)")
    assert bool(operations_of(f"{KERNEL}void run(float* x, int rows, int hidden) {{ {body} }}")) == fails


@pytest.mark.parametrize(
    ("body", "fails"),
    [("kept[i] = 0;", False), ("if (i < 8) kept[i] = 0;", True), ("if (i == 8) break; kept[i] = 0;", True)],
)
def test_a_local_array_caps_the_loop_that_fills_it(body, fails):
    operations = operations_of(f"""
        __global__ void k(float* x, int hidden) {{
          float kept[8];
          for (int i = 0; i < hidden; i++) {{ {body} }}
          x[blockIdx.x * hidden] = kept[0];
        }}
        void run(float* x, int rows, int hidden) {{ k<<<rows, 1>>>(x, hidden); }}
    """)
    assert bool(operations) == fails


@pytest.mark.parametrize(
    ("allocation", "size"),
    [
        ("cudaMalloc(&x, rows * hidden * sizeof(double));", 8),
        ("std::vector<float> copy(rows * hidden);", 4),
        ("cudaMemset(x, 0, rows * hidden * 4);", 1),
    ],
)
def test_an_allocation_knows_the_size_of_its_elements(allocation, size):
    (operation,) = operations_of(
        f"__global__ void k() {{}}\nvoid run(void* x, int rows, int hidden) {{ {allocation} }}"
    )
    assert (operation.first.overflow.element_bytes, operation.first.overflow.element_bytes_known) == (
        size,
        True,
    )


def test_what_bounds_a_row_counts_rows():
    check_marks("""
        __global__ void k(float* x, int n1, int n2) {
          int row = blockIdx.y * ((n1 + 15) / 16) + threadIdx.y;
          if (row < n1) x[row * n2 + threadIdx.x] = 0;  // high
        }
        void run(float* x, int n1, int n2) { k<<<dim3(1, 16), dim3(32, 4)>>>(x, n1, n2); }
    """)


def test_one_guard_serves_equal_products():
    (operation,) = operations_of("""
        extern "C" void launch(float* x, int n);
        __global__ void k(float* x) {}
        void run(at::Tensor x, int rows, int hidden) {
          launch(x.data_ptr<float>(), rows * hidden);
          launch(x.data_ptr<float>(), rows * hidden);
        }
    """)
    assert len(operation.findings) == 2 and len({finding.guard for finding in operation.findings}) == 1


TABLE = """
    class Table {
     public:
      Table(int rows, int hidden);
      void load(const float* from);
      void clear();
      void other(float* x, int rows, int hidden);
     private:
      int rows_, hidden_;
      thrust::device_vector<float> cells_;
    };
"""
METHODS = f"""
    #include "table.h"
    {KERNEL}
    Table::Table(int rows, int hidden) {{ cells_.resize(rows * hidden); }}
    void Table::clear() {{ k<<<rows_, 1>>>(raw(cells_), hidden_); }}
    void Table::other(float* x, int rows, int hidden) {{ cudaMemset(x, 0, rows * hidden); }}
"""


def test_the_methods_that_share_a_buffer_are_one_operation():
    load = """
        #include "table.h"
        void Table::load(const float* from) { thrust::copy(from, from + rows_ * hidden_, cells_.begin()); }
    """
    found = operations_of(METHODS, {"src/table.h": TABLE, "src/load.cu": load})
    functions = {each.name: {finding.function for finding in each.findings} for each in found}
    assert functions == {"Table": {"Table", "load", "k"}, "Table::other": {"other"}}


def test_a_class_without_buffers_is_no_operation():
    found = operations_of(f"""
        {KERNEL}
        struct Tools {{
          int hidden;
          void clear(float* x, int rows) {{ k<<<rows, 1>>>(x, hidden); }}
          void wipe(float* x, int rows) {{ cudaMemset(x, 0, rows * hidden); }}
        }};
    """)
    assert {each.name for each in found} == {"Tools::clear", "Tools::wipe"}


@pytest.mark.parametrize(("name", "shown"), [("run", "norm::run"), ("run_norm", "run_norm")])
def test_a_name_of_one_word_carries_its_namespace(name, shown):
    (operation,) = operations_of(f"namespace lib {{ namespace norm {{ {RUN.replace('run', name)} }} }}")
    assert operation.name == shown


def test_a_launch_in_a_macro_is_found_among_tabs():
    (operation,) = operations_of(
        KERNEL + "#define ARM(N) case N: k<<<rows, N>>>(x, hidden); break;\n"
        "void run(float* x, int rows, int hidden, int n) {\n\tswitch (n) {\n\t\tARM(1)\n\t\tARM(2)\n\t}\n}"
    )
    assert operation.name == "run"


def test_namesakes_in_two_namespaces_are_two_operations():
    half = "namespace %s { void run(float*, int, int); void go(float* x) { run(x, f(), g()); } }\n"
    module = half % "a" + half % "b" + 'PYBIND11_MODULE(ext, m) { m.def("a", &a::go); m.def("b", &b::go); }'
    others = {"src/module.cpp": module, "src/b.cu": f"namespace b {{ {RUN} }}"}
    found = operations_of(f"namespace a {{ {RUN} }}", others)
    paths = {each.name: [finding.path for finding in each.findings] for each in found}
    assert paths == {"a::go": ["src/kernels.cu"], "b::go": ["src/b.cu"]}


def test_the_end_of_a_copied_range_is_a_size():
    check_marks("void send(float* p, float* to, int p0, int q0) { std::copy(p, p + p0 * q0, to); }  // high")
