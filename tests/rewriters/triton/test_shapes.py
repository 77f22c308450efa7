"""What a launch shows of its tensors: their order, their types, and what their sizes count."""

import pytest

from rewriters import analyse
from tests.support.kernels import (
    ROWS,
    STORE,
    check_marks,
    findings_in,
    module,
    only_finding,
    row_kernel,
    tree_of,
)

START = "start = tl.program_id(0) * stride"
TILES = """
@triton.jit
def kernel(c, M, N, stride_m, stride_n, stride_m2, stride_n2):
    rows = tl.program_id(0) * 64 + tl.arange(0, 64)
    cols = tl.program_id(1) * 64 + tl.arange(0, 64)
    {choice}
    c += rows[:, None] * stride_m  # high
    c += cols[None, :] * stride_n  # {mark}
    tl.store(c, 0.0, mask=(rows[:, None] < M) & (cols[None, :] < N))

def packed(function):
    return lambda c: function(c.contiguous())

{decorator}
def launch(c):
    M, N = c.shape
    {statement}
    kernel[(triton.cdiv(M, 64), triton.cdiv(N, 64))](c, M, N, {strides})
"""


def tiles(mark, statement="pass", strides="*c.stride(), 0, 0", choice="pass", decorator=""):
    return module(TILES.format(**locals()))


@pytest.mark.parametrize(
    ("statement", "mark"),
    [
        ("pass", "high"),
        ("c = c.contiguous()", ""),
        ("c = c.new_empty(M, N)", ""),
        ("assert c.is_contiguous()", ""),
        ("if not c.is_contiguous(): raise ValueError", ""),
        ("assert c.stride(1) == 1", ""),
    ],
)
def test_a_callers_matrix_may_be_transposed(statement, mark):
    check_marks(tiles(mark, statement))


def test_an_author_who_widened_one_axis_has_shown_the_order():
    source = tiles("").replace("rows[:, None] * stride_m  # high", "rows[:, None].to(tl.int64) * stride_m")
    assert analyse(tree_of(source)).findings == ()


def test_a_decorator_can_make_the_callers_tensors_contiguous():
    check_marks(tiles("", decorator="@packed"))


def test_either_of_two_strides_that_are_not_followed_may_be_the_outer():
    check_marks(tiles("high", strides="*strides_of(c)"))
    choice = "stride_m, stride_n = tl.where(M > 9, stride_m, stride_m2), tl.where(N > 9, stride_n, stride_n2)"
    check_marks(tiles("high", strides="*strides_of(c)", choice=choice))


def with_line(line):
    return row_kernel(START, STORE, launch=ROWS.replace("    kernel[", f"    {line}\n    kernel["))


@pytest.mark.parametrize(
    ("line", "size"),
    [
        ("pass", None),
        ("assert x.dtype in (torch.float16, torch.bfloat16)", 2),
        ("assert x.dtype in (torch.float16, torch.float32)", None),
        ("if x.dtype not in [torch.float8_e5m2fnuz, torch.float8_e4m3fn]: raise TypeError", 1),
        ("x = torch.zeros(n_rows, n_cols, device='cuda')", 4),
        ("x = torch.zeros(n_rows, n_cols, **options)", None),
        ("x = x.view(torch.uint8)", 1),
    ],
)
def test_the_size_of_an_element(line, size):
    threshold = only_finding(with_line(line)).threshold
    assert (threshold.element_bytes if threshold.element_bytes_known else None) == size
    assert threshold.quantity == "n_rows"


@pytest.mark.parametrize(
    ("body", "reported"),
    [
        ("if len(x) > 64:\n        return False\n    return True", False),
        ("if not x.is_cuda:\n        return False\n    return len(x) <= 64", False),
        ("if x.is_cuda:\n        return True\n    return len(x) <= 64", True),
        ("if len(x) > 64:\n        return True\n    return False", True),
    ],
)
def test_a_dispatch_on_size_through_a_helper(body, reported):
    source = with_line("if not fits(x): return slow(x)") + f"def fits(x):\n    {body}\n"
    assert bool(findings_in(source)) is reported


@pytest.mark.parametrize(
    "line",
    [
        "n_tokens = y.shape[0]; assert n_tokens == n_rows",
        "n_tokens, width = y.shape; assert x.shape == y.shape",
        "width, n_tokens = y.shape; assert y.size(1) == x.size(0)",
        "n_tokens = y.shape[0]; assert len(z) == n_tokens and len(z) == len(x)",
    ],
)
def test_a_limit_reaches_an_equal_size_of_another_tensor(line):
    assert findings_in(with_line(line), limits={"n_tokens": 4096}) == []
    assert findings_in(with_line(line.partition(";")[0]), limits={"n_tokens": 4096}) != []


@pytest.mark.parametrize("shape", ["-1, n_heads, head_dim", "1, x.shape[0], n_heads, head_dim"])
def test_heads_that_are_cut_from_one_row_lie_within_it(shape):
    launch = f"""
def launch(x, n_heads, head_dim):
    q = x[:, : n_heads * head_dim].view({shape})
    kernel[(q.shape[-3],)](q, q.stride(-3), head_dim, 128)
"""
    threshold = only_finding(row_kernel(START, STORE, launch=launch)).threshold
    assert threshold.example.stride == 4096


def test_arithmetic_on_an_unknown_result_goes_by_its_variable():
    launch = ROWS.replace("    kernel[", "    width = (isqrt(n_cols) - 2) // 2\n    kernel[")
    finding = only_finding(row_kernel(START, STORE, launch=launch.replace("x.stride(0)", "width * n_cols")))
    assert {size.name for size in finding.threshold.sizes} == {"n_rows", "n_cols", "width"}


def test_no_grid_has_2_to_the_31_programs():
    kernel = "@triton.jit\ndef kernel(x):\n    tl.store(x + (tl.program_id(0) {}), 0.0)\n"
    launch = "def launch(x, y):\n    kernel[(len(y),)](x)\n"
    assert findings_in(kernel.format("+ 1") + launch) == []
    assert findings_in(kernel.format("* 4096") + launch) != []


def test_the_leading_axis_of_a_stack_of_weights_counts_experts():
    finding = only_finding("""
        @triton.jit
        def kernel(w, done, stride, N, K):
            for g in range(tl.num_programs(0)):
                tl.store(w + g * stride, 0.0)

        def launch(w, done):
            G, N, K = w.shape
            kernel[(G,)](w, done, w.stride(0), N, K)
        """)
    assert (finding.threshold.quantity, finding.threshold.unit) == ("G", "experts")


def test_a_position_beside_a_page_stays_small():
    check_marks(
        module("""
        @triton.jit
        def append(cache, pages, places, stride_page, stride_place):
            token = tl.program_id(0)
            block_idx, pos = tl.load(pages + token), tl.load(places + token)
            cache += block_idx * stride_page  # high
            cache += pos * stride_place
            tl.store(cache + tl.arange(0, 4096), 0.0)

        def launch(cache, pages, places):
            append[(len(pages),)](cache, pages, places, cache.stride(0), cache.stride(1))
        """)
    )


def test_the_axis_after_the_heads_is_one_heads():
    launch = ROWS.replace("n_rows, n_cols = ", "n_rows, num_heads, n_cols = ")
    source = row_kernel(START, STORE, launch=launch).replace("n_cols", "h_dim")
    assert only_finding(source).threshold.example.stride == 32 * 128


def test_backward_knows_the_sizes_that_forward_kept():
    check_marks(
        module("""
        @triton.jit
        def kernel(w, H, I):
            tl.store(w + tl.program_id(0) * I + tl.arange(0, 64), 0.0)

        class Layer(torch.autograd.Function):
            def forward(ctx, x, w):
                n_tokens, ctx.H = x.shape
                ctx.I = w.shape[2]

            def backward(ctx, grad):
                kernel[(ctx.H,)](grad, ctx.H, ctx.I)
        """)
    )


def test_an_address_from_a_table_is_no_part_of_an_offset():
    lines = "x = tl.load(x).to(tl.pointer_type(tl.float16))", START, STORE
    source = row_kernel(*lines, launch=ROWS.replace("x.stride(0)", "pitch_of(x)"))
    assert only_finding(source).threshold.condition == "(n_rows - 1) * stride >= 2**31"
    assert only_finding(source).threshold.example.stride == 4096


def test_half_of_a_named_size_has_its_role():
    launch = """
def launch(x, cos):
    head_dim = cos.shape[-1] * 2
    kernel[(x.shape[0],)](x, head_dim * 32, head_dim, 128)
"""
    threshold = only_finding(
        row_kernel(START, STORE, signature="x, step, n, BLOCK: tl.constexpr", launch=launch)
        .replace("* stride", "* step")
        .replace("n_cols", "n")
    ).threshold
    assert threshold.example.stride == 2 * 128 * 32


def test_the_example_can_be_launched():
    threshold = only_finding("""
        @triton.jit
        def kernel(x, n_heads):
            tl.store(x + tl.program_id(1) * 40960, 0.0)

        def launch(x, batch, n_heads):
            kernel[(1, batch * n_heads)](x, n_heads)
        """).threshold
    assert threshold.example.true_value >= 2**31 and threshold.example.index < 65_535
