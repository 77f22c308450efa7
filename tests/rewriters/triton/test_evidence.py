"""What the code shows of how large its sizes get."""

import pytest

from tests.support.kernels import check_marks, module


def test_rows_that_one_block_covers_are_few():
    check_marks(
        module("""
            @triton.jit
            def total(x, n_rows, ROWS: tl.constexpr):
                rows = tl.arange(0, ROWS)
                tl.load(x + rows * 4096, mask=rows < n_rows)

            def run(x, n_rows):
                total[(1,)](x, n_rows, triton.next_power_of_2(n_rows))
        """)
    )


def test_the_leading_axis_of_stacked_weights_counts_experts():
    check_marks(
        module("""
            @triton.jit
            def grouped(w, stride, K, N, NUM_GROUPS: tl.constexpr):
                for group in range(NUM_GROUPS):
                    tl.load(w + group * stride)  # high

            def run(mat):
                E, K, N = mat.shape
                grouped[(1,)](mat, mat.stride(0), K, N, E)
        """)
    )


def test_a_pools_table_is_padded_to_the_longest_sequence():
    check_marks(
        module("""
            @triton.jit
            def copy(table, req_indices, max_context_len):
                req_index = tl.load(req_indices + tl.program_id(0))
                tl.load(table + req_index * max_context_len)  # high

            def run(table, req_indices, max_context_len):
                copy[(len(req_indices),)](table, req_indices.int(), max_context_len)
        """)
    )


@pytest.mark.parametrize("mask", ["rows < T - base", "(rows < T - base) & (rows < WIDTH)"])
def test_a_size_that_one_block_spans_is_a_tile_whatever_its_use(mask):
    check_marks(
        module(f"""
            @triton.jit
            def chunk(x, T, H: tl.constexpr, K: tl.constexpr, WIDTH: tl.constexpr):
                base = tl.program_id(0).to(tl.int64) * WIDTH
                rows = tl.arange(0, WIDTH)
                tl.store(x + base * H * K + rows * (H * K), 0.0, mask={mask})

            def run(x, scores):
                B, T, H, K = x.shape
                rows = scores.shape[-1]
                chunk[(triton.cdiv(T, rows),)](x, T, H, K, rows)
        """)
    )


@pytest.mark.parametrize(
    ("test", "mark"),
    [
        ("TRACK", ""),
        ("TRACK and row > 0", ""),
        ("not TRACK", "high"),
        ("OTHER", "high"),
        ("TRACK or OTHER", "high"),
    ],
)
def test_a_flag_that_is_tested_twice_has_one_value(test, mark):
    check_marks(
        module(f"""
            @triton.jit
            def copy(x, ids, row_stride, TRACK: tl.constexpr, OTHER: tl.constexpr):
                if TRACK:
                    row = tl.load(ids + tl.program_id(0)).to(tl.int64)
                else:
                    row = tl.program_id(0)
                if {test}:
                    tl.store(x + row * row_stride, 0.0)  # {mark}
                tl.store(x + 1 + row * row_stride, 0.0)  # high

            def run(x, ids, track, other):
                n_rows, n_cols = x.shape
                copy[(n_rows,)](x, ids, x.stride(0), track, other)
        """)
    )


@pytest.mark.parametrize(("test", "mark"), [("SECOND", ""), ("not SECOND", "high")])
def test_a_flag_from_an_elif_has_one_value_too(test, mark):
    check_marks(
        module(f"""
            @triton.jit
            def copy(x, ids, row_stride, FIRST: tl.constexpr, SECOND: tl.constexpr):
                if FIRST:
                    row = tl.load(ids).to(tl.int64)
                elif SECOND:
                    row = tl.load(ids + 1).to(tl.int64)
                else:
                    row = tl.program_id(0)
                if {test}:
                    tl.store(x + row * row_stride, 0.0)  # {mark}

            def run(x, ids, first, second):
                n_rows, n_cols = x.shape
                copy[(n_rows,)](x, ids, x.stride(0), first, second)
        """)
    )
