"""Kernels that cut a matrix into tiles: what is widened, what stays 32-bit, and what is said of both."""

import pytest

from rewriters import analyse
from tests.support.kernels import findings_in, fixed, module, tree_of

TILES = """
    {decorators}
    @triton.jit
    def kernel(out, n, width, B1: tl.constexpr, B2: tl.constexpr, WIDE: tl.constexpr = False):
        across = tl.cdiv(width, B2)
        rows = tl.program_id(0) // across * B1 + tl.arange(0, B1)
        if WIDE:
            rows = rows.to(tl.int64)
        cols = tl.program_id(0) % across * B2 + tl.arange(0, B2)
        inside = (rows[:, None] < n) & (cols[None, :] < width)
        tl.store(out + (rows[:, None] * width + cols[None, :]), 0.0, mask=inside)

    def project(points, weight):
        n, width = points.shape[0], weight.shape[0]
        out = torch.empty((n, width))
        grid = lambda meta: (triton.cdiv(n, meta["B1"]) * triton.cdiv(width, meta["B2"]),)
        kernel[grid](out, n, width, {arguments})
"""


def operation_in(text):
    (operation,) = analyse(tree_of(module(text))).operations
    return operation


@pytest.mark.parametrize(
    ("decorators", "arguments"), [("@tuned(elsewhere.table)", ""), ("", "WIDE=False, **weight.tiles")]
)
def test_tiles_of_unknown_size_do_not_let_the_grid_rule_an_overflow_out(decorators, arguments):
    (finding,) = findings_in(TILES.format(decorators=decorators, arguments=arguments))
    assert (finding.expression, finding.confidence) == ("rows[:, None] * width", "high")


def test_a_weights_rows_are_the_width_of_the_output():
    (finding,) = findings_in(TILES.format(decorators="", arguments="64, 64"))
    assert finding.threshold.quantity == "n"
    assert {size.name: size.value for size in finding.threshold.sizes}["width"] == 4096


def test_the_side_of_a_matrix_needs_no_cast_before_the_projects_own_switch():
    assert findings_in(TILES.format(decorators="", arguments="64, 64, WIDE=n * width >= 2**31")) == []


def test_an_activation_leads_rather_than_a_weight_whose_rows_are_its_columns():
    operation = operation_in("""
        @triton.jit
        def kernel(y, w, stride_ym, stride_yn, stride_w, n_tokens, outer, R: tl.constexpr):
            cols = tl.program_id(0) * 64 + tl.arange(0, 64)
            tl.store(w + cols[:, None] * stride_w + tl.arange(0, R)[None, :], 0.0, mask=cols[:, None] < outer)
            for row in range(n_tokens):
                tl.store(y + row * stride_ym + cols * stride_yn, 0.0, mask=cols < outer)

        def launch(y, w, u):
            outer = w.size(0)
            strides = y.stride(0), y.stride(1), w.stride(0)
            kernel[(triton.cdiv(outer, 64),)](y, w, *strides, y.size(0), outer, u.size(0))
    """)
    assert operation.first.expression == "row * stride_ym"


@pytest.mark.parametrize("body", ["tl.store(x + k // steps + k % steps, 1.0)", "tl.store(x + k, 1.0)"])
def test_a_cast_does_not_reach_a_loops_counter(body):
    source = module(f"""
        @triton.jit
        def kernel(x, out, n_rows, n_cols, steps):
            part = tl.program_id(0)
            for k in range(part, steps):
                {body}
            tl.store(out + part * n_cols + tl.arange(0, 64), 0.0)

        def launch(x, out):
            n_rows, n_cols = out.shape
            kernel[(n_rows,)](x, out, n_rows, n_cols, 27)
    """)
    assert fixed(source).decode() == source.replace("part * n_cols", "part.to(tl.int64) * n_cols")


def test_a_cast_does_not_reach_a_division_in_each_round():
    source = module("""
        @triton.jit
        def kernel(x, out, n_cols, steps):
            part = tl.program_id(0)
            for k in range(steps):
                tl.store(x + (part + k) % steps, 1.0)
            tl.store(out + part * n_cols + tl.arange(0, 64), 0.0)

        def launch(x, out):
            n_rows, n_cols = out.shape
            kernel[(n_rows,)](x, out, n_cols, 27)
    """)
    assert fixed(source).decode() == source.replace("part * n_cols", "part.to(tl.int64) * n_cols")


SCORES = """
    @triton.jit
    def kernel(q, out, stride_q, stride_out, DIM: tl.constexpr):
        row = tl.program_id(0)
        tl.store(q + row * stride_q + tl.arange(0, DIM), 0.0)
        tl.store(out + row * stride_out + tl.program_id(1), 0.0)

    def scores(q, k):
        q_len, n_heads, head_dim = q.shape
        k_len = k.shape[0]
        {check}
        out = torch.empty(q_len, k_len)
        kernel[(q_len, k_len)](q, out, q.stride(0), out.stride(0), head_dim)
"""


def test_both_lengths_of_a_matrix_of_scores_grow():
    threshold = operation_in(SCORES.format(check="")).first.threshold
    assert (threshold.tensor, threshold.edges[0].size) == ("out", 46_342)
    assert sorted(threshold.growing) == ["k_len", "q_len"]
    (length,) = {size.value for size in threshold.sizes}
    assert length <= 65_535  # the grid's second axis


def test_a_length_that_the_launch_limits_does_not_grow_with_the_other():
    findings = operation_in(SCORES.format(check="assert k_len <= 2048")).findings
    assert [finding.threshold.growing for finding in findings] == [["q_len"], ["q_len"]]


def test_an_axis_in_the_place_of_heads_can_grow_where_the_heads_go_by_another_name():
    findings = findings_in("""
        @triton.jit
        def kernel(q, stride_i, stride_j, n_heads, DIM: tl.constexpr):
            tl.store(q + tl.program_id(0) * stride_i + tl.program_id(1) * stride_j + tl.arange(0, DIM), 0.0)

        def launch(q, n_heads):
            _, _, n, dim = q.shape
            pairs = torch.empty(1, n, n, dim)
            kernel[(n, n)](pairs, pairs.stride(1), pairs.stride(2), n_heads, dim)
    """)
    assert "tl.program_id(0) * stride_i" in [finding.expression for finding in findings]


def test_the_limits_are_those_of_what_the_casts_leave_narrow():
    operation = operation_in("""
        @triton.jit
        def kernel(x, norms, w, stride_w, n_heads, head_dim, bits, BLOCK: tl.constexpr):
            row, head = tl.program_id(0), tl.program_id(1)
            tl.store(x + row * n_heads * head_dim + tl.arange(0, BLOCK), 0.0)
            tl.store(norms + row * n_heads + head, 0.0)
            tl.store(w + tl.arange(0, head_dim // bits) * n_heads, 0.0)

        def launch(x, norms, w, bits):
            n_tokens, n_heads, head_dim = x.shape
            kernel[(n_tokens, n_heads)](x, norms, w, w.stride(0), n_heads, head_dim, bits, 128)
    """)
    assert operation.limits == ("n_heads * (head_dim // bits) < 2**31",)


def test_a_limit_on_a_stride_is_stated_in_the_sizes_inside_it():
    operation = operation_in("""
        @triton.jit
        def kernel(x, stride_t, stride_h, DIM: tl.constexpr):
            tl.store(x + tl.program_id(0) * stride_t + tl.program_id(1) * stride_h + tl.arange(0, DIM), 0.0)

        def launch(x, n_tokens, n_heads, head_dim):
            kernel[(n_tokens, n_heads)](x, x.stride(0), x.stride(1), head_dim)
    """)
    assert operation.limits == ("head_dim * n_heads < 2**31",)
