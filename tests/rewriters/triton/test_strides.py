"""Strides that the launch does not give are estimated from the axes inside them."""

import pytest

from tests.support.kernels import findings_in


@pytest.mark.parametrize(("first", "second"), ["kv", "vk"])
def test_the_strides_of_two_tensors_in_one_address_keep_the_order_of_their_axes(first, second):
    findings = findings_in(f"""
        @triton.jit
        def kernel(k, cu_seqlens, stride_kt, stride_kh, stride_vt, BLOCK: tl.constexpr, D: tl.constexpr):
            start = tl.load(cu_seqlens + tl.program_id(0))
            end = tl.load(cu_seqlens + tl.program_id(0) + 1)
            rows = start + tl.arange(0, BLOCK)
            keys = k + rows[:, None] * stride_vt + tl.program_id(1) * stride_kh + tl.arange(0, D)[None, :]
            for _ in range(0, end - start, BLOCK):
                tl.store(keys, 0.0)
                keys += BLOCK * stride_kt

        def launch(k, v, cu_seqlens, batch, n_heads, head_dim):
            strides = {first}.stride(0), {first}.stride(1), {second}.stride(0)
            kernel[(batch, n_heads)](k, cu_seqlens, *strides, 64, head_dim)
    """)
    (finding,) = findings
    assert finding.expression == "rows[:, None] * stride_vt"
    assert finding.threshold.example.stride == 32 * 128


def test_a_term_that_steps_over_whole_axes_does_not_count_them_twice():
    findings = findings_in("""
        @triton.jit
        def kernel(states, stride_b, stride_k, stride_v, K: tl.constexpr, V: tl.constexpr):
            base = states + tl.program_id(0) * stride_b + tl.program_id(1) * K * V
            block = tl.make_block_ptr(base, (K, V), (stride_k, stride_v), (0, 0), (K, V), (1, 0))
            tl.store(block, tl.zeros((K, V), tl.float32))

        def launch(states, batch, n_chunks, head_dim, v_head_dim):
            strides = states.stride(0), states.stride(1), states.stride(2)
            kernel[(batch, n_chunks)](states, *strides, head_dim, v_head_dim)
    """)
    (outer,) = (each for each in findings if "stride_b" in each.expression)
    assert (outer.confidence, outer.threshold.example.stride) == ("high", 64 * 128 * 128)


def test_an_axis_whose_extent_is_a_sum_is_no_trouble():
    assert findings_in("""
        @triton.jit
        def kernel(x, stride, n_cols, BLOCK: tl.constexpr):
            row = tl.program_id(0) // tl.cdiv(n_cols, BLOCK)
            tl.store(x + row * stride + tl.arange(0, BLOCK), 0.0)

        def launch(x, n_rows, extra, n_cols):
            block = triton.next_power_of_2(n_cols)
            kernel[((n_rows + extra) * triton.cdiv(n_cols, block) + 5,)](x, x.stride(0), n_cols, block)
    """)


@pytest.mark.parametrize(("packed", "is_open"), [("", True), ("q = q.contiguous()", False)])
def test_the_heads_of_a_callers_tensor_may_lie_outside_its_tokens(packed, is_open):
    findings = findings_in(f"""
        @triton.jit
        def kernel(q, stride_b, stride_s, stride_h, D: tl.constexpr):
            batch, token, head = tl.program_id(1), tl.program_id(0), tl.program_id(2)
            tl.store(q + batch * stride_b + token * stride_s + head * stride_h + tl.arange(0, D), 0.0)

        def launch(q):
            {packed}
            batch, seq_len, n_heads, head_dim = q.shape
            kernel[(seq_len, batch, n_heads)](q, q.stride(0), q.stride(1), q.stride(2), head_dim)
    """)
    assert ("head * stride_h" in [each.expression for each in findings]) == is_open


def test_a_size_from_the_keyword_table_goes_by_its_key():
    (finding,) = findings_in("""
        @triton.jit
        def kernel(x, **meta):
            tl.store(x + tl.program_id(0) * meta["hidden_size"], 0.0)

        def launch(x, n_rows):
            kernel[(n_rows,)](x, hidden_size=x.shape[1])
    """)
    assert "hidden_size" in finding.overflow.condition
