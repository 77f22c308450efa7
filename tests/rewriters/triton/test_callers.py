"""What an inner launcher's callers show about its tensors, its name and its use."""

import pytest

from rewriters import Confidence, analyse
from tests.rewriters.test_operations import launched
from tests.support.kernels import STORE, fixed, module, only_finding, row_kernel, tree_of

PER_HEAD = """
@triton.jit
def kernel(x, stride_b, stride_h, stride_s, S, D: tl.constexpr):
    base = tl.program_id(0).to(tl.int64) * stride_b + tl.program_id(1).to(tl.int64) * stride_h
    for s in range(S):
        tl.store(x + base + s * stride_s + tl.arange(0, D), 0.0)
def run(x):
    B, H, S, D = x.shape
    kernel[(B, H)](x, x.stride(0), x.stride(1), x.stride(2), S, D)
"""
GATHER = """
@triton.jit
def kernel(x, index, stride, BLOCK: tl.constexpr):
    row = tl.load(index + tl.program_id(0))
    tl.store(x + row * stride + tl.arange(0, BLOCK), 0.0)
def run(x, index):
    n_rows, n_cols = x.shape
    kernel[(index.numel(),)](x, index, x.stride(0), 1024)
"""
RUN = "from pkg.ops.inner import run\n"


def operations(inner, api, exports="", **more):
    files = {"__init__": exports, "ops/__init__": "", "ops/inner": module(inner), "api": module(api)}
    files |= {name.replace("__", "/"): text for name, text in more.items()}
    tree = tree_of("").with_contents({f"pkg/{name}.py": text.encode() for name, text in files.items()})
    return analyse(tree).operations


def attend(inner, body):
    return operations(inner, f"{RUN}def attend(q, k, n):\n    {body}\n", "from pkg.api import attend\n")


@pytest.mark.parametrize(
    ("body", "may_be_a_view"),
    [
        ("run(q)", True),
        ("run(q.contiguous())", False),
        ("run(q.contiguous().to(torch.float16))", False),
        ("run(q.contiguous())\n    run(k)", True),
        ("if not q.is_contiguous():\n        q = q.contiguous()\n    run(q)", False),
        ("if q is not None and not q.is_contiguous():\n        q = q.contiguous()\n    run(q)", False),
        ("if n and not q.is_contiguous():\n        q = q.contiguous()\n    run(q)", True),
        ("if q.stride(-1) != 1:\n        q = q.contiguous()\n    run(q)", True),
        ("run(q if q.is_contiguous() else q.contiguous())", False),
        ("assert all(t.is_contiguous() for t in (q, k))\n    run(q)", False),
        ("q, k = (t.contiguous() for t in (q, k))\n    run(k)", False),
        ("run(torch.nn.functional.pad(q, [0, 0, 0, n]))", False),
        ("run(q.contiguous().transpose(1, 2))", True),
    ],
)
def test_a_tensor_that_every_caller_makes_contiguous_is_no_view(body, may_be_a_view):
    found = [finding.expression for each in attend(PER_HEAD, body) for finding in each.findings]
    assert found == ["s * stride_s"] * may_be_a_view


def test_a_tensor_goes_by_the_operations_name_for_it():
    (operation,) = attend(launched("run", "kernel"), "assert k.ndim == 2\n    run(k)")
    assert operation.first.overflow.tensor == "k"


def untyped(found):
    """None where the index is 64-bit, and else the name of one whose type is not known."""
    return found[0].first.overflow.untyped if found else None


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        ("k", "index"),
        ("torch.sort(k)[1]", None),
        ("k.topk(4).indices", None),
        ("k.int().sort().values", ""),
        ("torch.searchsorted(k, k)", None),
        ("torch.searchsorted(k, k, out_int32=True)", ""),
        ("torch.stack([k.long(), k.int()]) - 1", None),
        ("torch.cat([k, k.int()])", "index"),
        ("(k.long() - k.int()).clamp(min=0)", None),
        ("torch.full((4,), q.shape[0])", None),
        ("k.int().to(q.device, non_blocking=n)", ""),
    ],
)
def test_torch_functions_fix_the_type_of_an_index(index, expected):
    assert untyped(attend(GATHER, f"run(q, {index})")) == expected


@pytest.mark.parametrize(
    ("later", "expected"),
    [("None", None), ("self.rows.long()", None), ("rows", "index"), ("rows.int()", "index")],
)
def test_an_attribute_that_is_set_only_one_way_has_that_type(later, expected):
    layer = f"""
class Layer:
    def __init__(self, n):
        self.rows = torch.zeros(n, dtype=torch.int64)
    def reset(self, rows):
        self.rows = {later}
    def forward(self, x):
        run(x, self.rows)
"""
    assert untyped(operations(GATHER, RUN + layer)) == expected


def test_an_import_is_a_use_only_of_the_module_that_it_names():
    source = launched("run", "kernel")
    api = "from pkg.ops.other import run  # not the inner one\n"
    found = operations(source, api, ops__other=module(source))
    assert {each.entry.path: (each.entry.users, each.confidence) for each in found} == {
        "pkg/ops/inner.py": (0, Confidence.MEDIUM),
        "pkg/ops/other.py": (1, Confidence.HIGH),
    }


FILL = """
@triton.jit
def kernel(x, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + at, 0.0, mask=at < n)
def run(x):
    kernel[(triton.cdiv(x.numel(), 1024),)](x, x.numel(), 1024)
"""


def test_a_probe_on_tensors_of_a_fixed_size_is_no_operation():
    probe = FILL + "def works():\n    run(torch.rand(4096))\n"
    assert operations(probe, "from pkg.ops.inner import works\ndef check(device):\n    works()\n") == ()
    assert len(operations(probe, "")) == 1  # a script only shows how others would call it


def test_a_dead_kernel_asks_nothing_of_a_helper():
    source = """
@triton.jit
def _fill(x, row, stride):
    tl.store(x + row * stride + tl.arange(0, 64), 0.0)
@triton.jit
def _old(x, stride):
    _fill(x, tl.program_id(0), stride)
@triton.jit
def _new(x, stride):
    _fill(x, tl.program_id(0).to(tl.int64), stride)
def run(x):
    _new[(x.shape[0],)](x, x.stride(0))
"""
    assert operations(source, RUN) == ()


@pytest.mark.parametrize(("callers", "name"), [(["pack"], "pack"), (["pack", "squeeze"], "_run")])
def test_a_private_op_goes_by_its_one_public_caller(callers, name):
    inner = launched("_run", "kernel").replace("def _run", '@torch.library.custom_op("p::f")\ndef _run')
    api = "from pkg.ops.inner import _run\n" + "".join(f"def {each}(x):\n    _run(x)\n" for each in callers)
    assert [each.name for each in operations(inner, api)] == [name]


@pytest.mark.parametrize(
    ("calls", "together"),
    [("a(x), b(x)", True), ("a(x), b(y)", False), ("a(x), b(x), c(x), d(x), e(x)", False)],
)
def test_launchers_that_one_step_runs_on_one_tensor_serve_it_together(calls, together):
    inner = "".join(launched(name, f"{name}_kernel") for name in "abcde")
    api = f"from pkg.ops.inner import a, b, c, d, e\ndef step(x, y):\n    return {calls}\n"
    serves = {each.name: each.entry.serves for each in operations(inner, api)}
    assert bool(serves["a"] & serves["b"]) == together


@pytest.mark.parametrize(("checked", "confidence"), [("n_rows * n_cols", "medium"), ("n_cols", "high")])
def test_a_forward_pass_that_checks_the_limit_speaks_for_its_backward(checked, confidence):
    source = f"""
@triton.jit
def kernel(x, n_cols, BLOCK: tl.constexpr):
    tl.store(x + tl.program_id(0) * n_cols + tl.arange(0, BLOCK), 0.0)
@torch.library.custom_op("p::f")
def scale(x):
    n_rows, n_cols = x.shape
    if {checked} > 2**31 - 1:
        raise ValueError
    kernel[(n_rows,)](x, n_cols, 1024)
def _backward(ctx, grad):
    n_rows, n_cols = grad.shape
    kernel[(n_rows,)](grad, n_cols, 1024)
scale.register_autograd(_backward)
"""
    assert [each.confidence.value for each in analyse(tree_of(module(source))).operations] == [confidence]


@pytest.mark.parametrize(("annotation", "count"), [("", 1), (": tl.int32", 0)])
def test_a_parameter_declared_as_32_bits_limits_the_launch(annotation, count):
    source = f"""
@triton.jit
def kernel(x, n{annotation}, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + at, 0.0, mask=at < n)
def run(x):
    kernel[(triton.cdiv(x.numel(), 1024),)](x, x.numel(), 1024)
"""
    assert len(analyse(tree_of(module(source))).operations) == count


def test_a_scalar_argument_is_cast_once():
    source = """
@triton.jit
def kernel(x, n, BLOCK: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + 2 * n + at, 0.0, mask=at < n)
    tl.store(x + 3 * n + at, 0.0, mask=at < n)
def run(x):
    out = x.new_empty((4, x.numel()))
    kernel[(triton.cdiv(x.numel(), 1024),)](out, x.numel(), 1024)
"""
    once = source.replace("    tl.store(x + 2", "    n = tl.cast(n, tl.int64)\n    tl.store(x + 2")
    assert fixed(module(source)).decode() == module(once)


def test_a_cut_of_the_sequence_axis_is_none_of_the_last_axis():
    launch = """
def launch(x, keep):
    seq_len = x.shape[2]
    tail = x[:, :, -keep:]
    batch, n_heads, _, head_dim = x.shape
    kernel[(batch * n_heads * seq_len,)](x, head_dim, head_dim, 128)
"""
    finding = only_finding(row_kernel("start = tl.program_id(0) * stride", STORE, launch=launch))
    assert {size.name: size.value for size in finding.overflow.sizes}["head_dim"] == 128
