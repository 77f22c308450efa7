from dataclasses import replace

import numpy as np
import pytest

from rewriters import Options, analyse, rewrite
from rewriters.findings import Edit
from tests.support.blocks import interpret, mended, misfits
from tests.support.compiler import triton_ir
from tests.support.kernels import module, tree_of

COPY = "cols = tl.arange(0, DIM)", "tl.store(out_ptr + cols, 2 * tl.load(x_ptr + cols))"


def source(*lines, before="", dim="head_dim", shape="rows, head_dim", above=""):
    body = "".join(f"    {line}\n" for line in lines or COPY)
    return f"""
{above}
@triton.jit
def kernel(x_ptr, out_ptr, DIM: tl.constexpr, ROWS: tl.constexpr):
{body}

def launch(x, out):
    {shape} = x.shape
    {before}
    kernel[(1,)](x, out, ROWS=rows{f", DIM={dim}" if dim else ""})
"""


@pytest.mark.parametrize(
    ("text", "options", "origin", "condition"),
    [
        (source(), {"assume": {"head_dim": 96}}, "assumed", "head_dim is not a power of two"),
        (source(), {"assume": {"DIM": 0}}, "assumed", "head_dim is 0"),
        (source(), {"sizes": {"head_dim": 96}}, "settings", "head_dim is not a power of two"),
        (
            source(dim="head_dim // 2"),
            {"assume": {"head_dim": 96}},
            "assumed",
            "head_dim // 2 is not a power of two",
        ),
        (source(dim="96"), {}, None, "DIM is not a power of two"),
        (
            source(dim="", above="@triton.autotune([triton.Config({'DIM': d}) for d in (64, 96)], [])"),
            {},
            "source",
            "DIM is not a power of two",
        ),
    ],
)
def test_a_size_that_is_supplied_gives_high_confidence(text, options, origin, condition):
    (finding,) = misfits(text, **options)
    assert (finding.rule, finding.confidence, finding.fixable) == ("triton-arange-size", "high", True)
    assert finding.threshold.condition == condition
    assert [size.origin for size in finding.threshold.sizes] == [origin] * bool(origin)


@pytest.mark.parametrize("text", [source(), source(dim="96", above="import torch_npu")])
def test_without_a_size_that_fails_here_it_is_low(text):
    (finding,) = misfits(text)
    assert (finding.confidence, finding.fixable) == ("low", False)


@pytest.mark.parametrize(
    ("text", "size"),
    [
        (source(), 128),
        (source(dim="head_dim - 128"), 96),
        (source(before="if head_dim & (head_dim - 1): head_dim = triton.next_power_of_2(head_dim)"), 96),
        (source(dim="triton.next_power_of_2(head_dim)"), 96),
        (source(before="assert head_dim & (head_dim - 1) == 0"), 96),
        (source(before="assert head_dim == triton.next_power_of_2(head_dim)"), 96),
        (source(before="if head_dim == 0: return"), 0),
        (source("if DIM > 0:", *(f"    {line}" for line in COPY)), 0),
        (source("if DIM:", *(f"    {line}" for line in COPY)), 0),
    ],
)
def test_is_quiet_where_the_size_compiles_or_never_arrives(text, size):
    assert misfits(text, assume={"head_dim": size}) == []


@pytest.mark.parametrize("size", [0, 5, 8])
def test_the_padded_kernel_compiles_and_touches_only_its_extent(size, tmp_path):
    after = mended(source(), assume={"head_dim": 0 if size == 0 else 5})
    assert "tt.store" in triton_ir(after.replace("import torch\n", ""), tmp_path, DIM=size, ROWS=1)
    out = np.zeros(16, np.float32)
    interpret(after, tmp_path, (1,), np.ones(16, np.float32), out, DIM=size, ROWS=1)
    assert out.tolist() == [2] * size + [0] * (16 - size)


def test_two_padded_axes_share_an_access(tmp_path):
    lines = (
        "at = tl.arange(0, ROWS)[:, None] * DIM + tl.arange(0, DIM)[None, :]",
        "x = tl.load(x_ptr + at, mask=at >= 1, other=7.0)",
        "tl.store(",
        "    out_ptr + at,",
        "    (x + 1),  # the last",
        ")",
    )
    after = mended(source(*lines), limit=88, assume={"rows": 3, "head_dim": 5})
    assert max(map(len, after.splitlines())) <= 88
    out = np.zeros(64, np.float32)
    interpret(after, tmp_path, (1,), np.ones(64, np.float32), out, DIM=5, ROWS=3)
    assert out.tolist() == [8] + [2] * 14 + [0] * 49


def test_a_new_line_ends_as_the_others_do():
    tree, options = tree_of(module(source()).replace("\n", "\r\n")), Options(assume={"head_dim": 5})
    (change,) = rewrite(tree, analyse(tree, None, options).findings[:1], options).changes
    assert b"DIM_PADDED: tl.constexpr = triton.next_power_of_2(DIM)\r\n    cols" in change.after


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("tl.store(out_ptr, tl.sum(tl.load(x_ptr + cols)))", "reach `sum`"),
        ("tl.store(out_ptr + cols, tl.zeros((DIM,), tl.float32))", "reach `zeros`"),
        ("tl.store(out_ptr + tl.arange(0, 8), cols)", "meet those of `8`"),
        ("tl.store(out_ptr, cols)", "not in its address"),
        ("tl.store(out_ptr + cols, 1.0, mask=None)", "may be None"),
    ],
)
def test_advises_where_added_lanes_would_change_the_result(line, reason):
    (finding,) = misfits(source(COPY[0], line), assume={"head_dim": 96})
    assert not finding.fixable
    assert reason in finding.unfixable_reason


def test_the_patch_check_refuses_any_other_change():
    tree, options = tree_of(module(source())), Options(assume={"head_dim": 5})
    finding = analyse(tree, None, options).findings[0]
    value = replace(finding.span, line=9, end_line=9, column=30, end_column=31)
    harmful = replace(finding, edits=(*finding.edits, Edit(finding.path, value, replacement="3")))
    (declined,) = rewrite(tree, [harmful], options).declined
    assert declined.reason == "the patch changes more than masks and ranges"
    (declined,) = rewrite(tree, [replace(finding, edits=finding.edits[:1])], options).declined
    assert declined.reason == "`tl.arange(0, DIM)` still fails after the patch"


def test_a_block_as_wide_as_a_vocabulary_gets_advice():
    (finding,) = misfits(source(shape="rows, vocab_size", dim="triton.next_power_of_2(vocab_size)"))
    assert (finding.rule, finding.confidence, finding.fixable) == ("triton-block-too-large", "medium", False)
    assert finding.threshold.case == "vocab_size = 131,072"
    assert finding.threshold.remedy == "loop over blocks of a fixed size"


@pytest.mark.parametrize(
    ("arguments", "assume"),
    [
        ({"dim": "min(8192, triton.next_power_of_2(vocab_size))"}, {}),
        ({"dim": "triton.next_power_of_2(vocab_size)", "before": "assert vocab_size <= 65536"}, {}),
        ({"dim": "triton.next_power_of_2(vocab_size)"}, {"vocab_size": 32_000}),
        ({"dim": "triton.next_power_of_2(rows)"}, {}),
    ],
)
def test_a_block_that_is_kept_small_gets_none(arguments, assume):
    assert misfits(source(shape="rows, vocab_size", **arguments), assume=assume) == []


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        (("SAME: tl.constexpr = DIM", "v = tl.zeros([SAME], tl.float32) + cols"), "meet those of `SAME`"),
        (("SAME: tl.constexpr = DIM", "v = cols", "v += tl.arange(0, SAME)"), "meet those of `SAME`"),
        (("square = cols[:, None] + cols[None, :]", "v = square @ square"), "reach `square @ square`"),
    ],
)
def test_no_range_is_padded_without_those_that_it_meets(lines, reason):
    (finding,) = misfits(source(COPY[0], *lines), assume={"head_dim": 96})
    assert reason in finding.unfixable_reason


def test_a_negated_mask_gets_brackets():
    text = source(COPY[0], "tl.store(out_ptr + cols, 1.0, mask=not ROWS)")
    assert "mask=(not ROWS) & (" in mended(text, assume={"head_dim": 96})
