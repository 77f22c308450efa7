"""Which products are reported. A line with no `# high` or `# medium` must stay quiet."""

import pytest

from rewriters import Confidence, analyse
from rewriters.findings import Shape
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
    "line",
    [
        "start = tl.program_id(0) * stride  # high",
        "start = stride * tl.program_id(axis=0)  # high",
        "start = (tl.program_id(0) * stride).to(tl.int64)  # high",
        "start = tl.cast(tl.program_id(0) * stride, tl.int64)  # high",
        "start = tl.program_id(0).to(tl.uint32) * stride  # high",
        "start = tl.program_id(0).to(tl.int64).to(tl.int32) * stride  # high",
        "start = tl.multiple_of(tl.program_id(0) * stride, 16)  # high",
        "start = tl.where(cols > 0, tl.program_id(0) * stride, 0)  # high",
        "start = (tl.program_id(0).to(tl.int64) * stride).to(tl.int32)  # medium",
        "start = tl.program_id(0).to(tl.int64) * stride",
        "start = tl.cast(tl.program_id(0), tl.int64) * stride",
        "start = tl.program_id(0).cast(tl.uint64) * stride",
        "start = tl.program_id(0) * stride.to(tl.int64)",
        "start = (tl.program_id(0) % 8) * stride",
        "start = tl.minimum(tl.program_id(0), 7) * stride",
        "start = (tl.program_id(0) * 1103515245) % 1024",
        "start = tl.program_id(0) * stride  # int64bot: ignore",
    ],
)
def test_width_and_bound_of_one_expression(line):
    check_marks(module(row_kernel(line, STORE)))


@pytest.mark.parametrize("annotation", ["tl.int64", "'i64'", "tl.uint64"])
def test_an_annotated_parameter_is_wide(annotation):
    signature = f"x, stride: {annotation}, n_cols, BLOCK: tl.constexpr"
    assert findings_in(row_kernel("start = tl.program_id(0) * stride", STORE, signature=signature)) == []


def test_an_annotated_local_is_not_wide():
    check_marks(module(row_kernel("row: tl.int64 = tl.program_id(0)", "start = row * stride  # high", STORE)))


def test_a_product_that_reaches_no_address_is_quiet():
    assert findings_in(row_kernel("seed = tl.program_id(0) * stride", "tl.store(x + cols, seed)")) == []


def test_follows_tuple_and_augmented_assignments():
    lines = "row, one = tl.program_id(0), 1", "start = row", "start *= stride  # high", STORE
    check_marks(module(row_kernel(*lines)))


@pytest.mark.parametrize(
    ("header", "language", "decorator"),
    [
        ("import triton as t\nimport triton.language as lang", "lang.", "@t.jit"),
        ("from triton import jit as compiled, language as L", "L.", "@compiled(debug=True)"),
        ("import triton", "triton.language.", "@triton.jit"),
        ("import triton\nfrom triton.language import arange, program_id, store", "", "@triton.jit"),
        ("from project.shims import tl, triton", "tl.", "@triton.jit"),
    ],
)
def test_any_import_alias(header, language, decorator):
    kernel = row_kernel("start = tl.program_id(0) * stride  # high", STORE).replace(": tl.constexpr", "")
    check_marks(f"{header}\n" + kernel.replace("tl.", language).replace("@triton.jit", decorator))


def test_jit_applied_by_a_call():
    kernel = row_kernel("start = tl.program_id(0) * stride  # high", STORE, launch="")
    check_marks(
        module(kernel.replace("@triton.jit\ndef kernel", "def body") + "kernel = triton.jit(body)" + ROWS)
    )


def test_another_librarys_jit_is_no_kernel():
    kernel = row_kernel("start = tl.program_id(0) * stride", STORE).replace(
        "@triton.jit", "@torch.jit.script"
    )
    assert findings_in(kernel) == []


def test_only_the_outer_axis_of_a_large_tensor_is_reported():
    check_marks(
        module("""
        @triton.jit
        def kernel(q, lse, weight, token_stride, head_stride, H: tl.constexpr, D: tl.constexpr):
            token, head = tl.program_id(0), tl.program_id(1)
            d = tl.arange(0, D)
            q += token * token_stride  # high
            q += head * head_stride
            scaled = tl.load(q + d) * tl.load(weight + head * D + d)
            tl.store(lse + token * H + head, tl.sum(scaled))

        def launch(q, weight):
            tokens, heads, head_dim = q.shape
            lse = torch.empty(tokens, heads)
            kernel[(tokens, heads)](q, lse, weight, q.stride(0), q.stride(1), heads, head_dim)
        """)
    )


def test_strides_of_unknown_shapes_follow_from_how_the_kernel_walks_them():
    check_marks(
        module("""
        @triton.jit
        def kernel(a, b, a_stride, b_stride, n_cols, BLOCK: tl.constexpr):
            row, cols = tl.program_id(0), tl.arange(0, BLOCK)
            factor = tl.load(b + row * b_stride)
            tl.store(a + row * a_stride + cols, factor, mask=cols < n_cols)  # high

        def launch(a, b):
            kernel[(a.shape[0],)](a, b, a.stride(0), b.stride(0), a.shape[-1], 1024)
        """)
    )


def test_tile_vectors_of_a_swizzled_matrix_product():
    source = module("""
        @triton.autotune(configs=[triton.Config({"BM": m, "BN": 64}) for m in [64, 128]], key=["M"])
        @triton.heuristics({"EVEN": lambda args: args["N"] % args["BN"] == 0})
        @triton.jit
        def kernel(c, M, N, stride_cm, stride_cn, BM: tl.constexpr, BN: tl.constexpr, EVEN: tl.constexpr):
            pid = tl.program_id(0)
            across = tl.cdiv(N, BN)
            pid_m = pid // across
            pid_n = pid - pid_m * across
            rows = pid_m * BM + tl.arange(0, BM)
            cols = pid_n * BN + tl.arange(0, BN)
            c += rows[:, None] * stride_cm  # high
            c += cols[None, :] * stride_cn
            tl.store(c, 0.0, mask=(rows[:, None] < M) & (cols[None, :] < N))

        def launch(c):
            M, N = c.shape
            assert c.is_contiguous()
            grid = lambda meta: (triton.cdiv(M, meta["BM"]) * triton.cdiv(N, meta["BN"]),)
            kernel[grid](c, M, N, *c.stride())
        """)
    check_marks(source)
    (finding,) = shown(tree_of(source))
    assert (finding.shape, finding.threshold.condition) == (Shape.TILE, "(M - 1) * N >= 2**31")


@pytest.mark.parametrize(
    "loop",
    [
        ["for row in range(tl.program_id(0), n_rows, tl.num_programs(0)):"],
        ["for row in tl.range(0, n_rows):"],
        ["row = tl.program_id(0)", "while row < n_rows:"],
    ],
)
def test_loop_variables(loop):
    launch = ROWS.replace("(n_rows,)](x,", "(128,)](x, n_rows,")
    step = ["    row += tl.num_programs(0)"] if "while" in loop[-1] else []
    lines = [*loop, "    start = row * stride", f"    {STORE}", *step]
    finding = only_finding(
        row_kernel(*lines, signature="x, n_rows, stride, n_cols, BLOCK: tl.constexpr", launch=launch)
    )
    assert (finding.confidence, finding.shape) == (Confidence.HIGH, Shape.LOOP)
    assert finding.threshold.condition == "(n_rows - 1) * n_cols >= 2**31"


def test_a_running_sum_of_loaded_sizes():
    check_marks(
        module("""
        @triton.jit
        def kernel(x, sizes, G: tl.constexpr, hidden, BLOCK: tl.constexpr):
            first_row = 0
            for group in range(G):
                tl.store(x + first_row * hidden + tl.arange(0, BLOCK), 0.0)  # high
                rows = tl.load(sizes + group)
                first_row += rows

        def launch(x, sizes):
            kernel[(1,)](x, sizes.int(), 8, x.shape[1], 128)
        """)
    )


@pytest.mark.parametrize(
    ("preparation", "mark"),
    [
        ("slots = slots.to(torch.int32)", "high"),
        ("assert slots.dtype == torch.int32", "high"),
        ("slots = torch.zeros(8, dtype=torch.int32)", "high"),
        ("slots = slots.contiguous()", "high"),
        ("slots = slots.long()", "quiet"),
        ("slots = torch.arange(8)", "quiet"),
        ("if slots.dtype != torch.int64: raise TypeError", "quiet"),
        ("if slots.dtype != torch.int64: slots = slots.to(torch.int64)", "quiet"),
    ],
)
def test_a_loaded_index_has_its_tensors_dtype(preparation, mark):
    check_marks(
        module(f"""
        @triton.jit
        def kernel(cache, slots, hidden, BLOCK: tl.constexpr):
            slot = tl.load(slots + tl.program_id(0))
            tl.store(cache + slot * hidden + tl.arange(0, BLOCK), 0.0)  # {mark}

        def launch(cache, slots):
            {preparation}
            kernel[(len(slots),)](cache, slots, cache.shape[1], 128)
        """)
    )


def test_a_mask_bound_of_two_arguments():
    source = """
        @triton.jit
        def kernel(x, rows, hidden, BLOCK: tl.constexpr):
            offsets = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
            tl.store(x + offsets, 0.0, mask=offsets < rows * hidden)

        def launch(x):
            rows, hidden = x.shape
            kernel[(triton.cdiv(rows * hidden, 256),)](x, rows, hidden, 256)
        """
    finding = only_finding(source)
    assert (finding.expression, finding.shape) == ("rows * hidden", Shape.ARGUMENTS)
    assert (
        findings_in(
            source.replace("rows, hidden, BLOCK:", "rows: tl.constexpr, hidden: tl.constexpr, BLOCK:")
        )
        == []
    )


def test_only_one_compile_time_branch_is_wide():
    check_marks(
        module("""
        @triton.heuristics({"VARLEN": lambda args: args["cu_seqlens"] is not None})
        @triton.jit
        def kernel(q, cu_seqlens, T, H: tl.constexpr, K: tl.constexpr, VARLEN: tl.constexpr):
            batch = tl.program_id(0)
            if VARLEN:
                first = tl.load(cu_seqlens + batch).to(tl.int64)
            else:
                first = batch * T
            tl.store(q + first * H * K + tl.arange(0, K), 0.0)  # high

        def launch(q, cu_seqlens=None):
            B, T, H, K = q.shape
            kernel[(B,)](q, cu_seqlens, T, H, K)
        """)
    )


def test_a_block_pointers_base_is_a_sink_and_its_offsets_are_not():
    check_marks(
        module("""
        @triton.jit
        def kernel(x, T, hidden, BT: tl.constexpr):
            i_t, i_b = tl.program_id(0), tl.program_id(1)
            base = x + i_b * T * hidden  # high
            block = tl.make_block_ptr(base, (T, hidden), (hidden, 1), (i_t * BT, 0), (BT, 64), (1, 0))
            tl.store(block, tl.zeros((BT, 64), tl.float32))

        def launch(x):
            B, T, hidden = x.shape
            kernel[(triton.cdiv(T, 64), B)](x, T, hidden, 64)
        """)
    )


HELPER = module("""
    @triton.jit
    def row_start(row, stride):
        return row * stride  # high
    """)
CALLER = row_kernel("start = first(tl.program_id(0), stride=stride)", STORE, launch="")


@pytest.mark.parametrize(
    "imports",
    [
        "from ops.helpers import row_start as first\n",
        "from .ops import helpers\nfirst = helpers.row_start\n",
    ],
)
def test_helper_kernel_and_launch_in_three_files(imports):
    others = {"ops__helpers": HELPER, "host": module("from kernels import kernel" + ROWS)}
    source = module(
        imports + (CALLER if " as " in imports else CALLER.replace("first(", "helpers.row_start("))
    )
    check_marks(source, **others)
    (finding,) = shown(tree_of(source, **others), ["ops/helpers.py"])
    assert (finding.function, finding.launch.path) == ("row_start", "host.py")


def test_a_helper_is_quiet_when_its_caller_passes_a_wide_index():
    caller = CALLER.replace("first(tl.program_id(0)", "row_start(tl.program_id(0).to(tl.int64)")
    assert shown(tree_of(HELPER + caller + ROWS)) == []


def test_a_helper_with_no_caller_is_low_confidence():
    helper = "@triton.jit\ndef row(x, stride):\n    return tl.load(x + tl.program_id(0) * stride)\n"
    (finding,) = analyse(tree_of(module(helper))).findings
    assert finding.confidence is Confidence.LOW


def test_without_a_launch_the_guess_is_stated():
    finding = only_finding(row_kernel("start = tl.program_id(0) * stride", STORE, launch=""))
    assert (finding.confidence, finding.guesses) == (
        Confidence.MEDIUM,
        ("no launch of this kernel was found",),
    )


def test_a_smaller_gpu_rules_a_witness_out():
    kernel = row_kernel("start = tl.program_id(0) * stride", STORE)
    assert findings_in(kernel, gpu_memory_gib=5) != []
    assert findings_in(kernel, gpu_memory_gib=3) == []


def test_a_fingerprint_survives_moves_and_reformatting_and_tells_twins_apart():
    line = "start = tl.program_id(0) * stride"
    before = findings_in(row_kernel(line, STORE, line, STORE))
    moved = row_kernel("pass", "start = (tl.program_id( 0 )", "    *stride)  # why", STORE, line, STORE)
    assert [f.fingerprint for f in findings_in(moved)] == [f.fingerprint for f in before]
    assert before[0].fingerprint != before[1].fingerprint


def test_fingerprints_are_a_stored_format():
    assert (
        only_finding(row_kernel("start = tl.program_id(0) * stride", STORE)).fingerprint == "6df7ddbe68586d98"
    )


def test_columns_count_characters():
    finding = only_finding(row_kernel("größe = 1; start = tl.program_id(0) * stride", STORE))
    assert (finding.span.column, finding.expression) == (24, "tl.program_id(0) * stride")
