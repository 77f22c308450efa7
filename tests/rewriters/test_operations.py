"""An operation has one confidence, one first failing size and one outcome, and is mended whole."""

from dataclasses import replace

import pytest

from rewriters import Confidence, Outcome, analyse, rewrite
from rewriters.analysis.operations import operations
from rewriters.findings import LeftAlone
from tests.support.kernels import PATH, check_marks, module, tree_of

KERNEL = """
@triton.jit
def {name}(x, stride, n_cols, BLOCK: tl.constexpr):
    row, cols = tl.program_id(0), tl.arange(0, BLOCK)
    tl.store(x + {offset} + cols, 0.0, mask=cols < n_cols)
"""
LAUNCHER = """
def {name}(x):
    n_rows, n_cols = x.shape
    {kernel}[(n_rows,)](x, x.stride(0), n_cols, 1024)
"""
FUNCTION = """
from backward import run_backward

class ScaleFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        run_forward(x)

    @staticmethod
    def backward(ctx, grad):
        run_backward(grad)

def scale(x):
    return ScaleFunction.apply(x)
"""


def launched(launcher, kernel="kernel", offset="row * stride"):
    return KERNEL.format(name=kernel, offset=offset) + LAUNCHER.format(name=launcher, kernel=kernel)


def two_passes(offset="row * stride"):
    backward = module(launched("run_backward", "backward_kernel", offset))
    return tree_of(module(launched("run_forward", "forward_kernel") + FUNCTION), backward=backward)


def test_forward_and_backward_are_one_operation_whichever_file_is_asked_about():
    tree = two_passes()
    for targets in (None, [PATH], ["backward.py"]):
        report = analyse(tree, targets)
        (operation,) = report.operations
        assert (operation.name, operation.outcome) == ("scale", Outcome.MENDED)
        assert {finding.function for finding in operation.findings} == {"forward_kernel", "backward_kernel"}
        assert {finding.path for finding in report.findings} == set(targets or tree.paths)
        assert [change.path for change in rewrite(tree, [operation]).changes] == ["backward.py", PATH]


def test_an_excluded_file_is_no_part_of_an_operation():
    (operation,) = analyse(two_passes(), [PATH], within=[]).operations
    assert [finding.function for finding in operation.findings] == ["forward_kernel"]


def test_one_offset_without_a_fix_declines_all_of_its_operation():
    tree = two_passes("(row * stride).to(tl.int32)")
    report = analyse(tree)
    (operation,) = report.operations
    assert operation.outcome is Outcome.DECLINED
    assert operation.reason.startswith("backward.py:8: `row * stride`: the result is cast to 32 bits")
    assert [finding.fixable for finding in report.findings] == [False, False]
    assert rewrite(tree, [operation]).changes == ()


def test_a_kernel_that_was_not_analysed_declines_its_operation():
    (operation,) = analyse(two_passes("{0: row * stride}[0]")).operations
    assert "`backward_kernel` at line 6 was not analysed" in operation.reason


def test_a_fix_that_fails_its_check_takes_the_rest_of_its_operation_along():
    tree = two_passes()
    (operation,) = analyse(tree).operations
    first, second = operation.findings
    spoilt = replace(second, edits=tuple(replace(edit, suffix=".to(tl.int32)") for edit in second.edits))
    patch = rewrite(tree, [replace(operation, findings=(first, spoilt))])
    assert (patch.changes, patch.operations, len(patch.declined)) == ((), (), 2)


def test_an_ignored_line_is_taken_to_be_safe():
    tree = two_passes("(row * stride).to(tl.int32)  # int64bot: ignore\n")
    (operation,) = analyse(tree).operations
    assert (operation.outcome, len(operation.findings)) == (Outcome.MENDED, 1)


def test_a_shared_kernel_is_mended_once_for_all_its_operations():
    tree = tree_of(module(launched("first") + LAUNCHER.format(name="second", kernel="kernel")))
    report = analyse(tree)
    assert [operation.name for operation in report.operations] == ["first", "second"]
    (change,) = rewrite(tree, report.operations).changes
    assert change.after.count(b"int64") == 1


@pytest.mark.parametrize(
    ("source", "confidence"),
    [
        (launched("run"), Confidence.HIGH),
        (launched("_run") + "def run(x):\n    _run(x)\n", Confidence.HIGH),
        (launched("_run"), Confidence.LOW),
        ("import pytest\n" + launched("test_kernel"), Confidence.LOW),
        (launched("test_time_scale"), Confidence.HIGH),
        (KERNEL.format(name="kernel", offset="row * stride"), Confidence.MEDIUM),
        (KERNEL.format(name="_kernel", offset="row * stride"), Confidence.LOW),
        (
            KERNEL.format(name="_kernel", offset="row * stride") + "import other\nother.k = _kernel",
            Confidence.HIGH,
        ),
    ],
)
def test_who_can_reach_it_decides_its_confidence(source, confidence):
    (finding,) = analyse(tree_of(module(source))).findings
    assert finding.confidence is confidence


def test_what_only_constants_reach_has_no_finding():
    launch = "def run():\n    kernel[(128,)](torch.empty(128, 1024), 1024, 1024, 1024)\n"
    assert (
        analyse(tree_of(module(KERNEL.format(name="kernel", offset="row * stride") + launch))).findings == ()
    )


def test_a_much_used_operation_comes_before_an_unused_one_and_that_before_a_second_back_end():
    files = {name: module(launched(name.rpartition("__")[2])) for name in ("backends__npu", "lone", "used")}
    tree = tree_of("from used import used\nimport torch\n", **files)
    assert [operation.name for operation in analyse(tree).operations] == ["used", "lone", "npu"]


@pytest.mark.parametrize("names", ["n_rows, n_cols", "R, C", "a, b", "G, W"])
def test_an_extent_of_unknown_meaning_can_grow(names):
    rows, columns = names.split(", ")
    launcher = LAUNCHER.format(name="run", kernel="kernel").replace("n_rows", rows).replace("n_cols", columns)
    (finding,) = analyse(
        tree_of(module(KERNEL.format(name="kernel", offset="row * stride") + launcher))
    ).findings
    assert (finding.confidence, finding.threshold.edges[0].size) == (Confidence.HIGH, 524_289)


THIN = """
@triton.jit
def gate(dt, stride, n_heads):
    heads = tl.arange(0, 128)
    tl.store(dt + tl.program_id(0) * stride + heads, 0.0, mask=heads < n_heads)  # {mark}

def run_gate(dt):
    n_tokens, n_heads = dt.shape
    gate[(n_tokens,)](dt, dt.stride(0), n_heads)

def layer(x, hidden, n_heads):
    {statement}
    run_gate(dt)
"""


@pytest.mark.parametrize(
    ("statement", "mark"),
    [
        ("z, dt = torch.split(x, [hidden, n_heads], dim=-1)", "high"),
        ("z, dt = x.split([hidden, n_heads], -1)", "high"),
        ("z, dt = x.chunk(2, dim=-1)", "high"),
        ("dt = x[..., hidden:]", "high"),
        ("dt = x[:, hidden:]", "high"),
        ("dt = x[:, hidden:].reshape(-1, n_heads)", "high"),
        ("dt = rearrange(x[..., hidden:], 'b l h -> (b l) h')", "high"),
        ("dt = x[..., hidden:].contiguous()", ""),
        ("dt = torch.empty_like(x[..., hidden:])", ""),
        ("dt = x", ""),
    ],
)
def test_a_view_has_the_rows_of_the_tensor_that_it_was_cut_from(statement, mark):
    check_marks(module(THIN.format(statement=statement, mark=mark)))


BOTH = """
@triton.jit
def scale(x, dt, x_stride, dt_stride, n_heads):
    row, lanes = tl.program_id(0), tl.arange(0, 128)
    gate = tl.load(dt + row * dt_stride + lanes, mask=lanes < n_heads)  # {mark}
    tl.store(x + row * x_stride + lanes, gate)  # high

def _launch(x, dt):
    n_tokens, hidden = x.shape
    n_tokens, n_heads = dt.shape
    scale[(n_tokens,)](x, dt, x.stride(0), dt.stride(0), n_heads)

class Scale(torch.autograd.Function):
    def forward(ctx, x, dt):
        ctx.save_for_backward({saved})

    def backward(ctx, grad):
        (dt,) = ctx.saved_tensors
        _launch(grad, dt)
"""


@pytest.mark.parametrize(
    ("saved", "mark"), [("dt", "high"), ("dt.contiguous()", ""), ("torch.empty_like(dt)", "")]
)
def test_a_thin_tensor_that_the_caller_may_have_cut_is_mended_with_the_rest(saved, mark):
    check_marks(module(BOTH.format(saved=saved, mark=mark)))


def test_an_offset_that_grows_by_steps_is_widened_where_it_starts():
    source = module("""
        @triton.jit
        def clear(x, n_rows, stride):
            offset = 0
            for _ in range(n_rows):
                tl.store(x + offset, 0.0)
                offset += stride  # high

        def run(x):
            n_rows, n_cols = x.shape
            clear[(1,)](x, n_rows, x.stride(0))
        """)
    check_marks(source)
    (change,) = rewrite(tree_of(source), analyse(tree_of(source)).operations).changes
    assert change.after.decode() == source.replace("offset = 0", "offset = tl.cast(0, tl.int64)")


def test_what_is_left_alone_is_proved_or_has_its_limit():
    source = module("""
        @triton.jit
        def clear(x, n_heads, head_dim):
            lanes = tl.arange(0, 64) * 2
            tl.store(x + tl.program_id(0) * n_heads * head_dim + tl.program_id(1) * head_dim + lanes, 0.0)

        def run(x):
            n_tokens, n_heads, head_dim = x.shape
            clear[(n_tokens, n_heads)](x, n_heads, head_dim)
        """)
    report = analyse(tree_of(source))
    assert [(each.expression, each.limit) for each in report.left_alone] == [
        ("tl.arange(0, 64) * 2", ""),
        ("tl.program_id(1) * head_dim", "head_dim * n_heads < 2**31"),
    ]
    assert report.left_alone[0].reason == "it is at most 126"
    assert report.operations[0].limits == ("head_dim * n_heads < 2**31",)


def test_a_size_is_not_named_after_a_helpers_parameter():
    source = module("""
        def must_match(lhs, rhs):
            assert lhs == rhs

        @triton.jit
        def clear(x):
            tl.store(x + tl.program_id(0) * 4096, 0.0)

        def run(x, y):
            must_match(x.shape[0], y.shape[0])
            clear[(x.shape[0],)](x)
        """)
    assert analyse(tree_of(source)).findings[0].threshold.quantity == "x.shape[0]"


def test_chunks_do_not_run_past_the_sequence_that_their_mask_names():
    source = module("""
        @triton.jit
        def clear(x, seqlen, chunk_size, stride):
            chunk, rows = tl.program_id(0), tl.arange(0, 64)
            x += chunk * chunk_size * stride
            tl.store(x + rows * stride, 0.0, mask=rows < min(chunk_size, seqlen - chunk * chunk_size))

        def run(x, dt):
            (seqlen, hidden), (nchunks, chunk_size) = x.shape, dt.shape
            clear[(nchunks,)](x, seqlen, chunk_size, x.stride(0))
        """)
    assert analyse(tree_of(source)).findings[0].threshold.condition == "(seqlen - 1) * hidden >= 2**31"


STATES = """
@triton.jit
def scan(k, gate, h, T, H: tl.constexpr, K: tl.constexpr, BT: tl.constexpr):
    sequence, head, lanes = tl.program_id(0), tl.program_id(1), tl.arange(0, 64)
    tl.store(h + lanes, 0.0)
    tl.store(k + (sequence * T * H + head) * K + lanes, 0.0)  # high
    tl.store(gate + sequence * T * H + head, 0.0)

def run(k, gate, chunk):
    B, T, H, K = k.shape
    h = k.new_empty(B, triton.cdiv(T, chunk), H, K, K)
    scan[(B, H)](k, gate, h, T, H, K, chunk)
"""


def test_memory_limits_a_thin_tensor_but_a_divisor_of_unknown_size_fills_no_gpu():
    check_marks(module(STATES))


def test_a_limit_on_a_cube_is_not_stated_as_one_on_a_square():
    report = analyse(tree_of(module(KERNEL.format(name="k", offset="row * stride"))))
    (operation,), (finding,) = report.operations, report.findings
    limits = "side * side * side < 2**31", "side * side < 2**31"
    left = [LeftAlone(PATH, finding.span, "k", "", "", limit) for limit in limits]
    assert operations([operation.entry], [finding], left, ())[0].limits == limits[:1]
