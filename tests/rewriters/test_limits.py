"""Declared limits count as guards. Examples do not."""

import pytest

from rewriters import Options, SourceTree, analyse, rewrite

TRITON = """
import triton
import triton.language as tl

@triton.jit
def kernel(x, table, rows, stride, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    tl.store(x + row * stride + tl.arange(0, BLOCK), 0)
    SECOND

def run(x, table):
    batch, seq_len, hidden_size = x.shape
    n_tokens = batch * seq_len
    kernel[(n_tokens,)](x, table, n_tokens, hidden_size, BLOCK=1024)
"""
CUDA = """
__global__ void kernel(float* x, float* table, const int* slots, int rows, int stride) {
  int row = blockIdx.x;
  x[row * stride + threadIdx.x] = 0;
  SECOND
}
void run(float* x, float* table, const int* slots, int batch, int seq_len, int hidden_size) {
  int n_tokens = batch * seq_len;
  kernel<<<n_tokens, 256>>>(x, table, slots, n_tokens, hidden_size);
}
"""
LOOK_UPS = {
    "k.py": "slot = tl.load(table + row).to(tl.int32); tl.store(table + slot * stride, 0)",
    "k.cu": "int slot = slots[blockIdx.x]; table[slot * stride] = 0;",
}


@pytest.fixture(params=LOOK_UPS)
def path(request):
    return request.param


def tree(path, second=""):
    source = (TRITON if path == "k.py" else CUDA).replace("SECOND", second)
    return SourceTree("project", [path], {path: source.encode()})


@pytest.mark.parametrize(
    "rows",
    [{"batch": 8, "seq_len": 2**14}, {"batch * seq_len": 2**17}, {"n_tokens": 2**17}, {"rows": 2**17}],
    ids=["each factor", "their product", "a variable", "a parameter"],
)
def test_a_limit_rules_a_product_out_exactly_as_far_as_it_fits(path, rows):
    fitting = analyse(tree(path), options=Options(limits=rows | {"hidden_size": 2**13}))
    assert fitting.findings == ()
    assert {limit for each in fitting.left_alone for limit in each.declared} == {
        "hidden_size <= 8,192",
        *(f"{name} <= {most:,}" for name, most in rows.items()),
    }
    (finding,) = analyse(tree(path), options=Options(limits=rows | {"hidden_size": 2**15})).findings
    example = finding.threshold.example
    assert example.index < 2**17 and example.stride <= 2**15 and example.true_value >= 2**31


def test_a_small_limit_on_one_size_hides_no_overflow_of_another(path):
    (finding,) = analyse(tree(path), options=Options(limits={"hidden_size": 1024})).findings
    assert finding.confidence == "high" and finding.threshold.example.stride == 1024


def test_a_role_is_no_name_for_a_limit(path):
    assert analyse(tree(path), options=Options(limits={"sequence": 8, "tokens": 8, "hidden": 8})).findings


def test_what_is_left_is_mended_and_its_operation_rests_on_the_limit(path):
    both, options = tree(path, LOOK_UPS[path]), Options(limits={"n_tokens": 4096})
    (operation,) = analyse(both, options=options).operations
    assert [finding.expression for finding in operation.findings] == ["slot * stride"]
    assert {each.declared for each in operation.trusted} == {("n_tokens <= 4,096",)}
    assert rewrite(both, [operation], options).operations == (operation,)


def test_nothing_rests_on_a_limit_that_changes_nothing(path):
    (operation,) = analyse(tree(path), options=Options(limits={"seq_len": 2**40})).operations
    assert (operation.confidence, operation.trusted) == ("high", ())


def test_an_example_hides_nothing_and_has_a_twin_that_fails(path):
    sizes = {"batch": 2, "seq_len": 100, "hidden_size": 5120}
    (finding,) = analyse(tree(path), options=Options(sizes=sizes)).findings
    small, failing = finding.threshold, finding.threshold.evidence
    assert small.example.true_value == 199 * 5120
    assert (failing.edges, failing.example.stride) == (small.edges, 5120)
    assert failing.example.true_value >= 2**31


@pytest.mark.parametrize("sizes", [{"hidden_size": 64}, {"seq_len": 2**22}])
def test_an_example_never_leads_past_a_limit(path, sizes):
    options = Options(sizes=sizes, limits={"batch": 1, "seq_len": 2**20})
    (finding,) = analyse(tree(path), options=options).findings
    assert finding.threshold.edges[0].size <= 2**20 and finding.threshold.evidence.example.index < 2**20


def test_the_cache_is_keyed_by_the_limits(path, tmp_path):
    limits = [{}, {"n_tokens": 4096}, {"n_tokens": 2**21}, {}]
    found = [
        len(analyse(tree(path), options=Options(limits=each), cache=tmp_path).findings) for each in limits
    ]
    assert found == [1, 0, 1, 1]


def test_a_field_answers_to_its_own_name():
    source = b"""
        struct Params { float* x; int n_tokens, hidden_size; };
        __global__ void kernel(Params p) { int row = blockIdx.x; p.x[row * p.hidden_size] = 0; }
        void run(Params params) { kernel<<<params.n_tokens, 1>>>(params); }
    """
    own = SourceTree("project", ["k.cu"], {"k.cu": source})
    assert analyse(own).findings and not analyse(own, options=Options(limits={"n_tokens": 4096})).findings
