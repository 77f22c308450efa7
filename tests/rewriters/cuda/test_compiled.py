"""Real compilers judge the rewritten code."""

import subprocess

import pytest

from tests.support.cpp import compile_for_cpu, fixed, nvcc_complaints, source_of

# Each kernel gives the address that it would touch, so that no large buffer is needed.
KERNELS = source_of("""
    #include <cstdlib>
    struct Span { int first; int count; };
    template <typename T> __global__ void added(T* x, T** out, int hidden) {
      int row = blockIdx.x;
      *out = x + row * hidden;
    }
    __global__ void stored(char* x, char** out, int hidden) {
      const int start = blockIdx.x * hidden;
      int next = start + 0;
      *out = &x[next];
    }
    __global__ void late(char* x, char** out, int hidden) {
      int token = blockIdx.x;
      *out = x + static_cast<int64_t>(token * hidden);
    }
    __global__ void shared_with_others(char* x, char** out, int hidden) {
      int start = blockIdx.x * hidden;
      *out = x + start;
      Span span{start, std::min(start, hidden)};
      if (span.count == -1) printf("%d", start);
    }
    __device__ int locate(int row, int hidden) { return row * hidden; }
    __global__ void returned(char* x, char** out, int hidden) { *out = x + locate(blockIdx.x, hidden); }
    __device__ char* advance(char* x, int by) { return x + by; }
    __global__ void passed(char* x, char** out, int hidden) { *out = advance(x, blockIdx.x * hidden); }
    __global__ void loaded(char* x, char** out, int hidden) {
      const int* page_table = reinterpret_cast<const int*>(*out);
      *out = x + page_table[0] * hidden;
    }
""")
NAMES = ["added<char>", "stored", "late", "shared_with_others", "returned", "passed", "loaded"]
MAIN = f"""
int main(int, char** arguments) {{
  int row = atoi(arguments[1]);
  blockIdx.x = static_cast<unsigned>(row);
  char* base = reinterpret_cast<char*>(1L << 40);
  for (auto kernel : {{{", ".join(f"+{name}" for name in NAMES)}}}) {{
    char* out = reinterpret_cast<char*>(&row);
    kernel(base, &out, 5120);
    printf("%ld\\n", out - base);
  }}
}}
"""
SANITISED = ("-fsanitize=undefined", "-Wall", "-Wextra", "-Werror", "-Wconversion", "-Wno-sign-conversion")


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    sources = KERNELS, fixed(KERNELS)
    return [compile_for_cpu(tmp_path_factory.mktemp("cpu"), source + MAIN, *SANITISED) for source in sources]


def run(program, row):
    done = subprocess.run([program, str(row)], capture_output=True, text=True, check=True)
    return [int(line) for line in done.stdout.split()], done.stderr


@pytest.mark.parametrize("row", [419_431, 1_679_999])
def test_offsets_are_wrong_before_the_fix_and_right_after_it(programs, row):
    (before, complaints), after = (run(program, row) for program in programs)
    assert row * 5120 not in before and "signed integer overflow" in complaints
    assert after == ([row * 5120] * len(NAMES), "")


@pytest.mark.parametrize("row", [0, 7, 419_430])
def test_small_offsets_are_unchanged(programs, row):
    assert [run(program, row) for program in programs] == [([row * 5120] * len(NAMES), "")] * 2


def test_nvcc_has_no_complaint_about_the_fix(tmp_path):
    complaints = nvcc_complaints(tmp_path, fixed(KERNELS))
    if complaints is None:
        pytest.skip("nvcc is not installed")
    assert complaints == ""


def test_compile_time_operands_stay_compile_time(tmp_path):
    source = source_of("""
        #include <type_traits>
        namespace lib {
        template <class T, T v> struct integral_constant { constexpr operator T() const { return v; } };
        template <int v> using number = integral_constant<int, v>;
        template <class A, A a, class B, B b>
        constexpr auto operator*(integral_constant<A, a>, integral_constant<B, b>) {
          return integral_constant<decltype(a * b), a * b>{};
        }
        template <class L, class S>
        __host__ __device__ constexpr auto space_size(L rows, S stride, number<0>) {
          return rows * stride;
        }
        long use(int rows, int hidden) { return space_size(rows, hidden, number<0>{}); }
        }
    """)
    checks = """
        using namespace lib;
        static_assert(std::is_same_v<decltype(space_size(number<3>{}, number<4>{}, {})),
                                     integral_constant<int64_t, 12>>);
        static_assert(space_size(8401238, 512, {}) == 4301433856);
    """
    after = fixed(source)
    assert "integral_constant<int64_t, 1>{} * rows * stride" in after
    compile_for_cpu(tmp_path, after + checks, "-fsyntax-only")
