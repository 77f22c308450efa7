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
