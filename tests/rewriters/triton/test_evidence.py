"""What makes a finding certain, and what only looks as if it did."""

import pytest

from tests.support.kernels import check_marks, module

GATHER = """
    @triton.jit
    def gather(cache, table, row_stride):
        page = tl.load(table + tl.program_id(0))
        tl.store(cache + page * row_stride + tl.arange(0, 4096), 0.0)  # MARK

    def run(cache, batch, n):
        gather[(n,)](cache, batch.page_table, cache.stride(0))
"""


@pytest.mark.parametrize(
    ("elsewhere", "mark"),
    [
        ("page_table = torch.zeros((n, max(m, 1)), device=d, dtype=torch.int32)", "high"),
        ("self.page_table: torch.Tensor = pages[:n].clone().to(torch.int32)", "high"),
        ("Batch(page_table=torch.empty(\n    n,\n    dtype=torch.int,\n))", "high"),
        ("assert page_table.dtype == torch.int32", "high"),
        (
            "page_table = torch.zeros(n, dtype=torch.int32)\npage_table = torch.ones(n, dtype=torch.long)",
            "medium",
        ),
        ("page_table = pick(torch.zeros(n, dtype=torch.int32))", "medium"),
        ("other_table = torch.zeros(n, dtype=torch.int32)", "medium"),
    ],
)
def test_the_project_tells_the_type_of_a_tensor_by_its_name(elsewhere, mark):
    check_marks(module(GATHER.replace("MARK", mark)), scheduler=elsewhere)


@pytest.mark.parametrize(("annotation", "mark"), [("", "high"), (": tl.constexpr", "medium")])
def test_rows_that_are_compiled_in_may_be_few(annotation, mark):
    check_marks(
        module(f"""
            @triton.jit
            def norm(x, n_rows{annotation}, hidden):
                row = tl.program_id(0)
                tl.store(x + row * hidden, 0.0, mask=row < n_rows)  # {mark}

            def run(x):
                n_rows, hidden = x.shape
                norm[(n_rows,)](x, n_rows, hidden)
        """)
    )


@pytest.mark.parametrize(("name", "mark"), [("activations", "high"), ("expert_ids", "medium")])
def test_a_flat_index_into_a_table_of_indices(name, mark):
    check_marks(
        module(f"""
            @triton.jit
            def clear(x, n):
                at = tl.program_id(0) * 1024 + tl.arange(0, 1024)  # {mark}
                tl.store(x + at, 0, mask=at < n)

            def run({name}, n_elements):
                clear[(triton.cdiv(n_elements, 1024),)]({name}, n_elements)
        """)
    )


@pytest.mark.parametrize(("name", "mark"), [("x", "high"), ("qweight", "medium")])
def test_a_weight_matrix_seldom_has_as_many_rows_as_a_batch_has_tokens(name, mark):
    check_marks(
        module(f"""
            @triton.jit
            def unpack(p, n_cols):
                tl.store(p + tl.program_id(0) * n_cols, 0)  # {mark}

            def run({name}):
                n_rows, n_cols = {name}.shape
                unpack[(n_rows,)]({name}, n_cols)
        """)
    )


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
                tl.load(table + req_index * max_context_len)  # medium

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


@pytest.mark.parametrize(("count", "mark"), [("num_layers", "high"), ("num_splits", "medium")])
def test_work_is_not_split_at_large_sizes(count, mark):
    check_marks(
        module(f"""
            @triton.jit
            def merge(parts, part_stride):
                tl.store(parts + tl.program_id(1) * part_stride, 0.0)  # {mark}

            def run(parts):
                {count}, num_tokens, hidden = parts.shape
                merge[(num_tokens, {count})](parts, parts.stride(0))
        """)
    )


@pytest.mark.parametrize(("loop", "mark"), [("range", "high"), ("tl.static_range", "medium")])
def test_an_unrolled_loop_is_short(loop, mark):
    check_marks(
        module(f"""
            @triton.jit
            def score(q, n_rows, hidden, PADDED: tl.constexpr):
                for start in {loop}(0, PADDED, 16):
                    rows = start + tl.arange(0, 16)
                    tl.store(q + rows * hidden, 0.0, mask=rows < n_rows)  # {mark}

            def run(q):
                n_rows, hidden = q.shape
                score[(1,)](q, n_rows, hidden, triton.next_power_of_2(n_rows))
        """)
    )


@pytest.mark.parametrize(("width", "mark"), [(2048, "high"), (1024, "medium")])
def test_millions_of_rows_are_not_certain_to_come(width, mark):
    check_marks(
        module(f"""
            @triton.jit
            def fill(x):
                tl.store(x + tl.program_id(0) * {width}, 0.0)  # {mark}

            def run(x, num_tokens):
                fill[(num_tokens,)](x)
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


@pytest.mark.parametrize(("output", "mark"), [("out", "high"), ("topk_ids", "medium")])
def test_a_flat_index_is_as_small_as_any_tensor_that_it_runs_over(output, mark):
    check_marks(
        module(f"""
            @triton.jit
            def unpack(packed, {output}, numel, BLOCK: tl.constexpr):
                at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)  # {mark}
                tl.store({output} + at, tl.load(packed + at, mask=at < numel), mask=at < numel)

            def run(packed, {output}):
                unpack[(triton.cdiv(packed.numel(), 1024),)](packed, {output}, packed.numel(), 1024)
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


@pytest.mark.parametrize(
    ("first", "second", "after", "mark"),
    [
        ("warps = 1 if m == 1 else 2 if m <= 16 else 4", "", "", "medium"),
        ("warps = 1 if m == 0 else 2 if m <= 16 else 4", "", "", "high"),
        ("warps = 1 if m == 16 else 2 if m <= 4096 else 4", "", "", "high"),
        ("if m <= 16: warps = 1", "if m <= 256: stages = 2", "", "medium"),
        ("if m <= 16: return tiny(x)", "if m <= 256: return small(x)", "", "high"),
        ("assert m > 1", "assert m >= 128", "", "high"),
        ("if m // 1024 <= 4: warps = 1", "if m // 1024 <= 128: stages = 2", "", "high"),
        ("", "", "kind = 1 if m <= 16 else 2 if m <= 64 else 3", "high"),
    ],
)
def test_only_a_choice_among_few_rows_before_the_launch_is_tuning(first, second, after, mark):
    check_marks(
        module(f"""
            @triton.jit
            def combine(x, hidden):
                tl.store(x + tl.program_id(0) * hidden, 0.0)  # {mark}

            def run(x):
                m, hidden = x.shape
                warps = 4
                {first}
                {second}
                combine[(m,)](x, hidden, num_warps=warps)
                {after}
        """)
    )
