"""Fixes to masks and ranges have a pull request of their own."""

from bot.publish.branch import BLOCKS_BRANCH, BRANCH
from tests.support.github.kernels import faulty, fixed
from tests.support.kernels import module

MASKED = module("""
@triton.jit
def clear(x_ptr, heads, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    tl.store(x_ptr + tl.program_id(0) * BLOCK + lanes, 0.0, mask=lanes < heads)

def launch(x, heads):
    clear[(triton.cdiv(heads, 8),)](x, heads, BLOCK=8)
""")


def test_each_family_has_its_own_branch_and_words(pr, github):
    upstream = github.create(
        "acme/kernels", {"scale.py": faulty("scale"), "clear.py": MASKED}, writers={"sender"}
    )
    assert "`--fixes blocks` offers them" in pr("acme/kernels", "--yes").err
    blocks = pr("acme/kernels", "--yes", "--fixes", "blocks")
    assert blocks.last_line == f"Opened {github.url}/acme/kernels/pull/2"
    assert blocks.out.startswith("Fix the last block's mask in clear\n")
    assert "**This changes what the kernel does**" in blocks.out

    files = {
        branch: [upstream.read(branch, p).decode() for p in ("scale.py", "clear.py")]
        for branch in (BRANCH, BLOCKS_BRANCH)
    }
    assert files[BRANCH] == [fixed("scale"), MASKED]
    assert files[BLOCKS_BRANCH] == [
        faulty("scale"),
        MASKED.replace("=lanes", "=tl.program_id(0) * BLOCK + lanes"),
    ]
    assert pr("acme/kernels", "--yes", "--fixes", "blocks").last_line.startswith("Already up to date")
