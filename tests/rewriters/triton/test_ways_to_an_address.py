"""An offset is one on any way to an access. What cuts or mixes bits on purpose is none."""

import pytest

from rewriters import Confidence, Outcome, analyse
from tests.support.kernels import PATH, check_marks, fixed, module, row_kernel, shown, tree_of

ROW = "row = tl.program_id(0)"


def store(offset, mask="cols < n_cols"):
    return f"tl.store(x + ({offset}) + cols, 0.0, mask={mask})"


@pytest.mark.parametrize(
    "offset",
    [
        "(row * stride) & ~7",
        "(row * stride) | 1",
        "(row * stride) ^ 1",
        "(row * stride) >> 1",
        "(row * n_cols) % (n_cols * 4096)",
    ],
)
def test_a_product_is_followed_through(offset):
    assert b"tl.program_id(0).to(tl.int64)" in fixed(module(row_kernel(ROW, store(offset))))


def test_a_product_that_only_bounds_an_access_is_widened_with_it():
    launch = "def launch(x):\n    rows, width = x.shape\n    kernel[(rows,)](x, x.numel(), width, 1024)\n"
    line = store("row.to(tl.int64) * n_cols", "row * n_cols + cols < count") + "  # high"
    signature = "x, count: tl.int64, n_cols, BLOCK: tl.constexpr"
    check_marks(module(row_kernel(ROW, line, signature=signature, launch=launch)))


@pytest.mark.parametrize(
    "use",
    [
        "tl.store(x + ((at << 20) >> 24), 1.0)",
        "tl.store(x + (at * 268435456) // 1024, 1.0)",
    ],
)
def test_bits_that_are_cut_off_on_purpose_stay_cut_off(use):
    after = fixed(module(row_kernel(ROW, "at = row * stride", store("at"), use))).decode()
    assert use.replace("(at ", "(at.to(tl.int32) ") in after


def test_rows_that_are_one_tile_wide_can_be_many():
    launch = "def launch(x):\n    kernel[(x.shape[0],)](x, x.stride(0), 0, BLOCK=128)\n"
    check_marks(module(row_kernel(ROW, "tl.store(x + row * stride + cols, 0.0)  # high", launch=launch)))


def test_a_check_of_the_count_does_not_cover_a_view_with_a_wider_stride():
    launch = """
def launch(x):
    n_rows, width = x.shape
    half = x[:, : width // 8]
    assert half.numel() < 2**31
    kernel[(n_rows,)](half, half.stride(0), width // 8, BLOCK=1024)
"""
    assert shown(tree_of(module(row_kernel(ROW, store("row * stride"), launch=launch))))


def test_the_bounds_of_sequences_are_as_many_as_the_sequences():
    launch = """
def launch(x, bounds):
    batch_size = bounds.shape[0] - 1
    kernel[(batch_size,)](x, 1024, 0, BLOCK=16)
"""
    kernel = row_kernel(ROW, "tl.store(x + row * stride + cols, 0.0)", launch=launch)
    assert not shown(tree_of(module(kernel)))
    assert shown(tree_of(module(kernel.replace("batch_size", "n_tokens"))))


def test_a_block_pointers_offset_that_overflows_is_declined():
    lines = (
        "block = tl.make_block_ptr(x, (stride,), (1,), (row * n_cols,), (BLOCK,), (0,))",
        "tl.store(block, tl.zeros((BLOCK,), tl.float32), boundary_check=(0,))",
    )
    launch = "def launch(x):\n    rows, width = x.shape\n    kernel[(rows,)](x, x.numel(), width, 1024)\n"
    (operation,) = analyse(tree_of(module(row_kernel(ROW, *lines, launch=launch)))).operations
    assert (operation.confidence, operation.outcome) == (Confidence.HIGH, Outcome.DECLINED)


def test_an_operation_that_imports_an_unreadable_file_is_not_called_mended():
    caller = "from backward import more\n\ndef run(x):\n    launch(x)\n    more(x)\n"
    source = module(row_kernel(ROW, store("row * stride"), launch=row_kernel().partition("BLOCK)\n")[2]))
    source = source.replace("def launch", "def _launch") + caller.replace("launch(", "_launch(")
    (operation,) = analyse(
        tree_of(source, backward="import triton\n@triton.jit\ndef more(:\n"), [PATH]
    ).operations
    assert operation.outcome is Outcome.DECLINED and "backward.py" in operation.reason


def test_a_quotient_times_its_divisor_is_proved():
    lines = ROW, "part = row // stride", "tl.store(x + (row - part * stride) + part, 0.0)"
    report = analyse(tree_of(module(row_kernel(*lines))))
    assert not report.findings


def test_a_parameter_that_a_flag_makes_a_number_or_a_table_is_widened():
    lines = (
        "if BLOCK > 8:",
        "    step = stride",
        "else:",
        "    step = tl.load(stride)",
        store("tl.program_id(0) * step"),
    )
    assert b"tl.program_id(0).to(tl.int64) * step" in fixed(module(row_kernel(*lines)))


def test_a_middle_axis_of_unknown_meaning_that_the_grid_walks_can_grow():
    check_marks(
        module("""
        @triton.jit
        def kernel(x, zp, BLOCK: tl.constexpr):
            at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
            lanes = tl.arange(0, BLOCK)
            tl.store(x + lanes, 0.0, mask=lanes < zp)
            tl.store(x + at[:, None] * zp + lanes[None, :], 0.0)  # high

        def launch(x):
            _, _, zq, _ = x.shape
            kernel[(triton.cdiv(zq, 64),)](x, zq, 64)
    """)
    )


@pytest.mark.parametrize("turn", ["source = out + t * step", "source = out + t * step if t else first"])
def test_a_pointer_that_moves_to_another_tensor_is_not_bounded_by_the_first(turn):
    check_marks(
        module(f"""
        @triton.jit
        def kernel(first, out, step, seq_len, BLOCK: tl.constexpr):
            source = first
            for t in range(seq_len):
                last = tl.load(source + tl.arange(0, BLOCK))
                tl.store(out + t.to(tl.int64) * step + tl.arange(0, BLOCK), last)
                {turn}  # high

        def launch(out):
            seq_len, hidden = out.shape
            first = torch.zeros((hidden,))
            assert hidden <= 8192
            kernel[(1,)](first, out, hidden, seq_len, BLOCK=8192)
        """)
    )


PLANES = """
@triton.jit
def kernel(x, means, n_channels, seq_len, count: tl.int64, warmth, BLOCK: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    weight = tl.load(means + at // seq_len % n_channels)
    tl.store(x + at, {value}, mask=at < count)

def launch(x, means, n_tokens):
    batch, n_channels, seq_len = x.shape
    kernel[(triton.cdiv(x.numel(), 1024),)](x, means, n_channels, seq_len, x.numel(), n_tokens, BLOCK=1024)
"""


@pytest.mark.parametrize("value", ["tl.load(means + at // (SIZE))", "weight / (SIZE)"])
def test_a_count_that_splits_an_index_or_divides_a_sum_is_widened(value):
    after = fixed(module(PLANES.format(value=value.replace("SIZE", "n_channels * seq_len")))).decode()
    assert "(tl.cast(n_channels, tl.int64) * seq_len)" in after


@pytest.mark.parametrize(
    "value",
    [
        "weight / (warmth * n_channels)",
        "at % (warmth * n_channels)",
        "tl.load(x + at, mask=tl.arange(0, BLOCK) < seq_len - (tl.program_id(1) + warmth * n_channels))",
    ],
)
def test_a_number_that_may_be_a_float_is_not_cast(value):
    assert shown(tree_of(module(PLANES.format(value=value)))) == []


@pytest.mark.parametrize("arms", ["x + at, few + at", "few + at, x + at"])
def test_an_offset_into_either_of_two_tensors_is_judged_for_both(arms):
    check_marks(
        module(f"""
        @triton.jit
        def kernel(few, x, n_cols):
            at = tl.program_id(0) * n_cols  # high
            tl.store(tl.where(tl.program_id(0) > 0, {arms}), 0.0)

        def launch(x):
            n_rows, n_cols = x.shape
            kernel[(n_rows,)](torch.zeros(1024), x, n_cols)
        """)
    )


def test_a_tensor_that_fills_an_unused_place_does_not_bound_the_real_one():
    check_marks(
        module("""
        @triton.jit
        def kernel(state, n_cols):
            tl.store(state + tl.program_id(0) * n_cols, 0.0)  # high

        def launch(x, state, has_state):
            n_rows, n_cols = x.shape
            spare = torch.empty(n_rows)
            kernel[(n_rows,)](state if has_state else spare, n_cols)
        """)
    )


def test_a_start_that_only_says_how_much_is_left_is_widened_too():
    source = module("""
        @triton.jit
        def kernel(x, means, count, n_blocks, BLOCK: tl.constexpr, PART: tl.constexpr):
            for block in range(tl.program_id(0), n_blocks, tl.num_programs(0)):
                at = block * BLOCK + tl.arange(0, BLOCK)  # high
                tl.store(x + at, 0.0, mask=at < count)
                for part in tl.static_range(BLOCK // PART):
                    start = block * BLOCK + part * PART  # high
                    left = tl.maximum(0, tl.minimum(PART, count - start))
                    tl.store(means + part, 0.0, mask=left > 0)

        def launch(x, means, block, part):
            kernel[(132,)](x, means, x.numel(), triton.cdiv(x.numel(), block), block, part)
        """)
    check_marks(source)
    assert b"int32" not in fixed(source)


def test_a_batch_of_whole_rows_is_not_spared_for_the_letter_of_its_width():
    check_marks(
        module("""
        @triton.jit
        def kernel(x, T, D, n_heads, BLOCK: tl.constexpr):
            tl.store(x + tl.program_id(0) * (T * D) + tl.arange(0, BLOCK), n_heads)  # high

        def launch(x, n_heads):
            batch, t, d = x.shape
            kernel[(batch,)](x, t, d, n_heads, 64)
        """)
    )
