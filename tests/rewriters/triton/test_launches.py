"""What the launch site tells: guards, chunks, flags and layouts."""

import pytest

from rewriters import Confidence
from tests.support.kernels import (
    ROWS,
    STORE,
    check_marks,
    findings_in,
    module,
    only_finding,
    row_kernel,
    shown,
    tree_of,
)


@pytest.mark.parametrize(
    ("guard", "reported"),
    [
        ("pass", True),
        ("assert n_cols % 16 == 0 and x.stride(1) == 1", True),
        ("assert n_cols <= 65536", True),
        ("assert x.numel() < 2**31", False),
        ("assert n_rows * n_cols <= torch.iinfo(torch.int32).max", False),
        ("if x.numel() >= 1 << 31: raise ValueError", False),
        ("if n_rows > 4096: return slow(x)", False),
        ("assert n_cols in (4, 8)", False),
        ("assert n_cols in (64, 128)", True),  # a head to a row, and 2^24 rows in 4 GiB
        ("check(x)", False),
        ("torch._check(x.numel() < 2**31)", False),
        ("assert x.shape == (128, 128)", False),
        ("assert n_cols == top_k * top_k + 2 * top_k", False),
    ],
)
def test_guards_at_the_launch(guard, reported):
    launch = (
        ROWS.replace("    kernel[", f"    {guard}\n    kernel[")
        + "def check(t):\n    assert t.numel() < 2**31\n"
    )
    assert (
        bool(findings_in(row_kernel("start = tl.program_id(0) * stride", STORE, launch=launch))) is reported
    )


@pytest.mark.parametrize(
    "loop",
    [
        "for start in range(0, len(whole), 1024):\n        x = whole[start : start + 1024]",
        "for start in range(0, len(whole), 1024):\n        x = whole[start : min(start + 1024, len(whole))]",
        "for x in whole.split(1024):",
        "for number, x in enumerate(torch.split(whole, 1024)):",
    ],
)
def test_a_launch_for_each_chunk_is_quiet(loop):
    inside = ROWS.partition(":\n")[2].replace("    ", "        ")
    kernel = row_kernel(
        "start = tl.program_id(0) * stride", STORE, launch=f"def launch(whole):\n    {loop}\n{inside}"
    )
    assert findings_in(kernel) == []
    assert findings_in(kernel.replace("1024", "2**20")) != []


def test_a_product_that_bounds_an_early_return():
    lines = (
        "start = tl.program_id(0).to(tl.int64) * stride",
        "if start >= n_rows * n_cols:  # high",
        "    return",
    )
    signature, launch = "x, n_rows, stride, n_cols, BLOCK: tl.constexpr", ROWS.replace("](x,", "](x, n_rows,")
    check_marks(module(row_kernel(*lines, STORE, signature=signature, launch=launch)))


def test_an_ignore_comment_on_the_line_that_would_change():
    assert (
        findings_in(row_kernel("row = tl.program_id(0)  # int64bot: ignore", "start = row * stride", STORE))
        == []
    )


def test_a_guard_covers_only_its_own_launch():
    guarded = ROWS.replace("launch", "careful").replace(
        "    kernel[", "    assert x.numel() < 2**31\n    kernel["
    )
    finding = only_finding(row_kernel("start = tl.program_id(0) * stride", STORE, launch=guarded + ROWS))
    assert finding.launch.line == 17


def test_a_private_launcher_inherits_its_callers_guard():
    caller = "def entry(x):\n    assert x.numel() < 2**31\n    _launch(x)\n"
    kernel = row_kernel("start = tl.program_id(0) * stride", STORE, launch=ROWS + caller)
    assert findings_in(kernel.replace("def launch", "def _launch")) == []
    assert findings_in(kernel.replace("_launch(x)", "launch(x)")) != []


def test_grid_axes_one_and_two_are_short():
    launch = ROWS.replace("(n_rows,)", "(1, n_rows)")
    finding = only_finding(row_kernel("start = tl.program_id(1) * stride", STORE, launch=launch))
    assert finding.confidence is Confidence.HIGH
    assert finding.threshold.edges[0].size <= finding.threshold.example.index + 1 <= 65_535


@pytest.mark.parametrize(
    ("flag", "argument", "mark"),
    [
        ("MODE", "x.numel() >= 2**31", "quiet"),
        ("USE_INT64", "options.wide", "quiet"),
        ("USE_INT64", "False", "high"),
        ("MODE", "True", "quiet"),
        ("MODE", "False", "high"),
        ("MODE", "x.dtype == torch.int64", "high"),
    ],
)
def test_an_existing_64_bit_flag(flag, argument, mark):
    lines = (
        "row = tl.program_id(0)",
        f"if {flag}:",
        "    row = row.to(tl.int64)",
        f"start = row * stride  # {mark}",
    )
    signature = f"x, stride, n_cols, {flag}: tl.constexpr, BLOCK: tl.constexpr"
    launch = ROWS.replace("n_cols, BLOCK", f"n_cols, {argument}, BLOCK")
    check_marks(module(row_kernel(*lines, STORE, signature=signature, launch=launch)))


def test_branches_that_read_one_shape_in_two_layouts_do_not_mix():
    check_marks(
        module("""
        @triton.jit
        def kernel(gate, T, H: tl.constexpr):
            for t in range(T):
                tl.store(gate + t * H + tl.program_id(0), 0.0)

        def launch(k, gate, heads_first):
            if heads_first:
                B, H, T, K = k.shape
            else:
                B, T, H, K = k.shape
            kernel[(H,)](gate, T, H)
        """)
    )


def test_a_narrow_slice_keeps_its_parents_stride():
    launch = """
def launch(packed):
    n_rows, hidden = packed.shape
    x = packed[:, :8]
    kernel[(n_rows,)](x, x.stride(0), 8, 8)
"""
    finding = only_finding(row_kernel("start = tl.program_id(0) * stride", STORE, launch=launch))
    assert finding.threshold.condition == "(n_rows - 1) * hidden >= 2**31"


@pytest.mark.parametrize(("kind", "count"), [("LongTensor", 0), ("IntTensor", 1)])
def test_a_typed_constructor_gives_the_width_of_its_indices(kind, count):
    findings = findings_in(f"""
        @triton.jit
        def kernel(x, rows, n_cols):
            row = tl.load(rows + tl.program_id(0))
            tl.store(x + row * n_cols + tl.arange(0, 128), 0.0)

        def launch(x, last):
            kernel[(2,)](x, torch.{kind}([0, last]).to(x.device), x.shape[1])
    """)
    assert len(findings) == count


def opened_under(api, exports=""):
    """The findings of a launcher in a package, whose callers are in `api`."""
    inner = module(row_kernel("start = tl.program_id(0) * stride", STORE))
    head = "from pkg.inner import launch\nMOST = 16\n"
    tree = tree_of("", pkg__inner=inner, pkg__api=head + api)
    return shown(tree.with_contents({"pkg/__init__.py": exports.encode()}))


CHECKED = "def entry(x):\n    if x.shape[0] <= MOST:\n        launch(x)\n"
LAYER = """
class Layer:
    def fits(self, x):
        return self.enabled and {}
    def forward(self, x):
        if self.fits(x):
            return launch(x=x)
"""


@pytest.mark.parametrize(
    ("api", "is_open"),
    [
        (CHECKED, False),
        (CHECKED.replace("<=", ">"), True),
        (CHECKED.replace("entry", "test_launch"), True),
        (CHECKED + "    else:\n        launch(x)\n", True),
        (CHECKED + "    return launch\n", True),
        (CHECKED + "def other(x):\n    launch(x)\n", True),
        (CHECKED + "def other(x):\n    assert len(x) < 64\n    launch(x)\n", False),
        (CHECKED + f"def other(x):\n    assert len(x) < {2**24}\n    launch(x)\n", True),
        ("def entry(x, y):\n    assert len(y) <= MOST\n    launch(x)\n", True),
        ("def entry(x):\n    a, b = x.shape\n    assert a * b < 2**31\n    launch(x)\n", False),
        ("def step(x):\n    launch(x)\ndef entry(x):\n    assert len(x) <= MOST\n    step(x)\n", False),
        (LAYER.format("2 <= x.shape[0] <= MOST"), False),
        (LAYER.format("x.shape == (1, self.width)"), False),
        (
            LAYER.format("len(x) < 9") + "class Any(Layer):\n    def fits(self, x):\n        return True\n",
            True,
        ),
    ],
)
def test_a_limit_that_every_caller_checks_is_a_guard(api, is_open):
    assert bool(opened_under(api)) is is_open


@pytest.mark.parametrize(("other", "size"), [("torch.int8", 1), ("torch.float64", 2)])
def test_a_type_that_every_caller_passes_is_known(other, size):
    api = "import torch\n" + "".join(
        f"def {name}(n):\n    launch(torch.empty((n, n), dtype={dtype}))\n"
        for name, dtype in (("one", "torch.int8"), ("two", other))
    )
    assert [finding.threshold.element_bytes for finding in opened_under(api)] == [size]


def test_an_exported_launcher_has_callers_out_of_sight():
    assert opened_under(CHECKED, "from pkg.inner import launch\n")


@pytest.mark.parametrize(
    ("check", "is_open"),
    [
        ("assert n_cols == 4 or n_cols == 8", False),
        ("assert n_cols == 4 or x.is_cuda", True),
        ("if n_cols not in frozenset({4, 8}): raise ValueError", False),
        ("if x.is_cuda: assert n_cols <= 8\n    else: assert n_cols <= 4", False),
        ("try: assert n_cols <= 8\n    except AssertionError: pass", True),
        ("before_a_choice(x)", False),
        ("after_a_return(x)", True),
    ],
)
def test_a_guard_holds_on_every_way(check, is_open):
    launch = ROWS.replace("    kernel[", f"    {check}\n    kernel[") + (
        "def before_a_choice(t):\n    assert t.numel() < 2**31\n    if t.is_cuda: return 1\n    return 2\n"
        "def after_a_return(t):\n    if t.is_cuda: return\n    assert t.numel() < 2**31\n"
    )
    assert bool(findings_in(row_kernel("start = tl.program_id(0) * stride", STORE, launch=launch))) is is_open


def test_what_forward_checks_holds_in_backward():
    launch = """
class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        n_rows, n_cols = x.shape
        assert n_cols in {16, 32, 256}
        ctx.save_for_backward(x)
    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        kernel[(x.shape[0],)](x, x.stride(0), x.shape[1], BLOCK=256)
"""
    finding = only_finding(row_kernel("start = tl.program_id(0) * stride", STORE, launch=launch))
    assert {size.name: size.value for size in finding.threshold.sizes}["n_cols"] == 256


@pytest.mark.parametrize(
    ("step", "argument"), [("pass", "x.view(torch.uint8)"), ("pass", "x[:, :]"), ("x = scaled(x)", "x")]
)
def test_a_tensor_goes_by_its_name_in_the_launcher(step, argument):
    launch = ROWS.replace("](x,", f"]({argument},").replace("    n_rows, n", f"    {step}\n    n_rows, n")
    launch += "def scaled(t):\n    result = torch.empty_like(t)\n    return result\n"
    source = row_kernel(
        "tl.store(data + tl.program_id(0) * stride + cols, 0.0)",
        signature="data, stride, n_cols, BLOCK: tl.constexpr",
        launch=launch,
    )
    assert only_finding(source).threshold.tensor == "x"


def test_a_float_is_no_factor_of_a_size():
    launch = ROWS.replace("launch(x)", "launch(x, share=1.0)").replace("x.stride(0)", "width")
    launch = launch.replace("    kernel[", "    width = int(n_cols * share)\n    kernel[")
    source = row_kernel("start = tl.program_id(0) * stride", STORE, launch=launch)
    finding = only_finding(source.replace("stride", "width"))
    assert finding.threshold.condition == "(n_rows - 1) * width >= 2**31"


def test_a_kernel_with_an_undefined_name_is_in_doubt():
    finding = only_finding(row_kernel("row = tl.program_id(0)", "start = row * stride + shfit", STORE))
    assert finding.confidence is Confidence.MEDIUM
    assert finding.guesses == ("`kernel` uses `shfit`, which is not defined",)


@pytest.mark.parametrize(("most", "confidence"), [("2**31 // 16", "medium"), ("2**27", "high")])
def test_a_cap_that_is_worked_out_from_32_bits_may_cover_what_is_not_followed(most, confidence):
    launch = ROWS.replace(
        "launch(x):", f"launch(points):\n    assert len(points) <= {most}\n    x = tree(points)"
    )
    finding = only_finding(row_kernel("start = tl.program_id(0) * stride", STORE, launch=launch))
    assert finding.confidence == confidence


@pytest.mark.parametrize(
    "tile",
    [
        "tl.load(x + start + tl.arange(0, 16)[:, None] * D + tl.arange(0, D)[None, :])",
        "tl.load(tl.make_block_ptr(x + start, (16, D), (D, 1), (0, 0), (16, D), (1, 0)))",
    ],
)
def test_a_side_of_a_matrix_product_fits_in_shared_memory(tile):
    finding = only_finding(f"""
        @triton.jit
        def kernel(x, D: tl.constexpr):
            start = tl.program_id(0) * 16 * D
            tile = {tile}
            tl.store(x, tl.sum(tl.dot(tile, tl.trans(tile))))
        def launch(x):
            n_rows, hidden = x.shape
            kernel[(n_rows // 16,)](x, hidden)
        """)
    assert {size.name: size.value for size in finding.threshold.sizes}["hidden"] == 1024


def test_what_a_search_returns_keeps_the_limit_that_it_was_tested_for():
    launch = ROWS.replace("x.stride(0)", "divisor(n_cols)")
    launch += "def divisor(n):\n    for d in ALL:\n        if n % d == 0 and d <= 8:\n            return d\n"
    source = row_kernel("start = tl.program_id(0) * stride", STORE, launch=launch)
    assert findings_in(source.replace("stride", "step")) == []
