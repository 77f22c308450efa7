import numpy as np
import pytest

from rewriters import analyse, rewrite
from tests.support.blocks import interpret, mended, misfits
from tests.support.kernels import module, tree_of
from tests.support.releases import release

LAUNCH = "kernel[(rows, triton.cdiv(heads, BLOCK))](x, heads, x.stride(0), x.stride(1), BLOCK=BLOCK)"
ADVANCE = "x += tl.program_id(0).to(tl.int64) * row_stride + block * BLOCK * head_stride"
LOAD = "v = tl.load(x + lanes * head_stride, mask=lanes < heads)"
STORE = "tl.store(x + lanes * head_stride, 1.0, mask=mask)"


def source(*lines, before="", launch=LAUNCH, block="8"):
    body = "".join(f"    {line}\n" for line in lines or (ADVANCE, "mask = lanes < heads", STORE))
    return f"""
@triton.jit
def kernel(x, heads, row_stride, head_stride, BLOCK: tl.constexpr):
    block = tl.program_id(1)
    lanes = tl.arange(0, BLOCK)
{body}

def launch(x):
    rows, heads, width = x.shape
    BLOCK = {block}
    {before}
    {launch}
"""


def test_says_where_and_at_which_sizes_the_last_block_overruns():
    (finding,) = misfits(source())
    assert (finding.rule, finding.span.line, finding.confidence) == ("triton-block-mask", 10, "high")
    assert finding.threshold.condition == "heads > 8 and heads % 8 != 0"
    assert finding.threshold.case == "heads = 12"
    assert finding.threshold.consequence == "the last block runs 4 past the end of 12"


@pytest.mark.parametrize(("assumed", "case"), [(20, "heads = 20"), (16, "heads = 12")])
def test_the_example_takes_the_users_size_if_it_fails(assumed, case):
    (finding,) = misfits(source(), assume={"heads": assumed})
    assert finding.threshold.case == case


@pytest.mark.parametrize(
    ("lines", "fixed"),
    [
        ((ADVANCE, "mask = lanes < heads", STORE), "mask = block * BLOCK + lanes < heads"),
        ((ADVANCE, "mask = heads > lanes", STORE), "mask = heads > block * BLOCK + lanes"),
        ((ADVANCE, "mask = lanes <= heads - 1", STORE), "mask = block * BLOCK + lanes <= heads - 1"),
        (
            (ADVANCE, "at = lanes * head_stride", "tl.store(x + at, 1.0, at < heads * head_stride)"),
            "block * BLOCK * head_stride + at < heads * head_stride",
        ),
        (
            (
                "for start in range(0, heads, BLOCK):",
                "    tl.store(x + (start + lanes) * head_stride, 1.0, mask=lanes < heads)",
            ),
            "mask=start + lanes < heads",
        ),
        (
            (
                "for step in range((heads + BLOCK - 1) // BLOCK):",
                "    tl.store(x + lanes * head_stride, 1.0, mask=lanes < heads)",
                "    x += BLOCK * head_stride",
            ),
            "mask=step * BLOCK + lanes < heads",
        ),
        (
            (
                "for start in tl.range(0, heads, BLOCK, num_stages=2):",
                "    tl.store(x + (start + lanes) * head_stride, 1.0, mask=lanes < heads)",
            ),
            "mask=start + lanes < heads",
        ),
        (
            (
                ADVANCE,
                "at = x + lanes * head_stride",
                "tl.store(at, tl.load(at, lanes < heads) + 1, lanes < heads)",
            ),
            "tl.load(at, block * BLOCK + lanes < heads) + 1, block * BLOCK + lanes < heads)",
        ),
    ],
)
def test_the_fix_keeps_the_last_block_inside(lines, fixed, tmp_path):
    after = mended(source(*lines))
    assert fixed in after
    for text, written in ((module(source(*lines)), 16), (after, 12)):
        memory = np.zeros(64, np.float32)
        interpret(text, tmp_path, (1, 2), memory, 12, 24, 2, BLOCK=8)
        assert np.flatnonzero(memory).tolist() == list(range(0, 2 * written, 2))


@pytest.mark.parametrize(
    "text",
    [
        source(ADVANCE, "mask = block * BLOCK + lanes < heads", STORE),
        source(ADVANCE, "mask = lanes < heads - block * BLOCK", STORE),
        source(ADVANCE, "mask = (lanes < heads) & (block * BLOCK + lanes < heads)", STORE),
        source(ADVANCE, "mask = lanes < heads", "if block * BLOCK + BLOCK <= heads:", f"    {STORE}"),
        source(ADVANCE, "tl.static_assert(heads % BLOCK == 0)", "mask = lanes < heads", STORE),
        source("x += block * row_stride", "mask = lanes < heads", STORE),
        source(ADVANCE, "mask = lanes < heads  # int64bot: ignore", STORE),
        source(before="assert heads % BLOCK == 0"),
        source(before="assert x.shape[0] > 0 and heads % 16 == 0"),
        source(before="if heads % BLOCK: raise ValueError"),
        source(before="assert heads in (8, 16, 32)"),
        source(before="assert heads <= BLOCK"),
        source(before="heads = 24"),
        source(before="assert x.shape[1] % BLOCK == 0"),
        source(before="assert x.size(-2) % BLOCK == 0"),
        source(before="while heads % BLOCK: BLOCK //= 2"),
        source(before="if heads % 8: BLOCK = 1"),
        source(block="8 if heads % 8 == 0 else 1"),
        source(block="math.gcd(heads, 8)"),
        source(block="heads & -heads"),
        source(ADVANCE, "tl.assume(heads % BLOCK == 0)", "mask = lanes < heads", STORE),
        source(ADVANCE, "mask = lanes < heads", "if block != tl.num_programs(1) - 1:", f"    {STORE}"),
        source(block="triton.next_power_of_2(heads)"),
        source(launch=LAUNCH.replace("triton.cdiv(heads, BLOCK)", "heads // BLOCK")),
        source(launch=LAUNCH.replace("triton.cdiv(heads, BLOCK)", "width")),
    ],
)
def test_is_quiet_where_no_block_overruns(text):
    assert misfits(text) == []


@pytest.mark.parametrize(
    ("text", "confidence", "guess"),
    [
        (source(launch="pass"), "low", "padded on purpose"),
        (source(before="assert divides(heads, BLOCK)"), "medium", "`divides(heads, BLOCK)` may rule"),
        (source(before="check_shapes(heads, BLOCK)"), "medium", "`check_shapes(heads, BLOCK)` may rule"),
        (source(before="x = F.pad(x, (0, 0, 0, -heads % BLOCK))"), "medium", "F.pad"),
        (source(block="planner.block_for(heads)"), "medium", "may be chosen to divide it"),
    ],
)
def test_says_what_it_guesses(text, confidence, guess):
    (finding,) = misfits(text)
    assert finding.confidence == confidence
    assert guess in finding.guesses[0]


def test_a_block_that_is_chosen_by_the_size_may_still_overrun():
    (finding,) = misfits(source(block="8 if heads % 8 == 0 else 4"))
    extent, block = (size.value for size in finding.threshold.sizes)
    assert (finding.confidence, block) == ("high", 4)
    assert extent % 4


@pytest.mark.parametrize("term", ["v * v", "-v / heads", "v.to(tl.float32) * tl.exp(v)", "v + v"])
def test_a_term_that_is_zero_for_zero_may_be_summed(term):
    assert "heads, other=0.0)" in mended(source(ADVANCE, LOAD, f"tl.store(x, tl.sum({term}))"))


def test_lanes_that_the_mask_picks_need_no_other_value():
    lines = "mask = lanes < heads", "v = tl.where(mask, tl.load(x + lanes * head_stride, mask), -1e9)"
    assert "other" not in mended(source(ADVANCE, *lines, "tl.store(x, tl.max(v))"))


def test_masked_lanes_of_a_sum_become_zero():
    lines = ADVANCE, "tl.store(x, tl.sum(tl.load(x + lanes * head_stride, mask=(lanes < heads))))"
    assert "mask=(block * BLOCK + lanes < heads), other=0.0)" in mended(source(*lines))


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        (
            (ADVANCE, "tl.store(x, tl.max(tl.load(x + lanes * head_stride, lanes < heads)))"),
            "feeds a reduction",
        ),
        ((ADVANCE, LOAD, "tl.store(x, tl.sum(tl.exp(v)))"), "would still add"),
        ((ADVANCE, LOAD, "tl.store(x, tl.sum((v - 3) * (v - 3)))"), "would still add"),
        ((ADVANCE, LOAD, "tl.store(x + v.to(tl.int32), 1.0)"), "line 11, which has no mask"),
        ((ADVANCE, LOAD, "tl.atomic_add(x + lanes % 2, val=v)"), "line 11, which has no mask"),
        (("mask = lanes < heads", STORE, ADVANCE, STORE), "does not move with the block"),
        (
            (
                "mask = lanes < heads",
                "for at in range(0, heads, BLOCK):",
                "    tl.store(x + at + lanes, 1.0, mask)",
            ),
            "has no name where the mask is made",
        ),
    ],
)
def test_declines_a_fix_that_is_not_mechanical(lines, reason):
    (finding,) = misfits(source(*lines))
    assert not finding.fixable
    assert reason in finding.unfixable_reason


def test_casts_and_masks_go_into_one_file_together():
    tree = tree_of(module(source(ADVANCE.replace(".to(tl.int64)", ""), "mask = lanes < heads", STORE)))
    findings = analyse(tree).findings
    patch = rewrite(tree, findings)
    assert {finding.family for finding in patch.fixed} == {"overflow", "blocks"}
    assert set(patch.fixed) == set(findings)
    (change,) = patch.changes
    assert change.before == tree.read(change.path)
    assert analyse(tree.with_contents({change.path: change.after})).findings == ()


def test_megatron_has_five_such_masks_and_two_ranges_a_kernel():
    from rewriters import Options, SourceTree

    path = "megatron/core/fusions/fused_mla_yarn_rope_apply.py"
    tree = SourceTree(release("megatron-core==0.16.1"), [path])
    options = Options(assume={"k_dim": 192, "v_dim": 0, "head_num": 20})
    found = [
        f for f in analyse(tree, None, options).findings if f.family == "blocks" and f.confidence == "high"
    ]
    assert [f.span.line for f in found if f.rule == "triton-block-mask"] == [117, 195, 439, 538, 557]
    assert [f.span.line for f in found if f.rule == "triton-arange-size"] == [440, 441, 539, 540]
    assert found[0].threshold.case == "head_num = 20, BLOCK_H = 16"
    assert set(rewrite(tree, found, options).fixed) == set(found)
