"""Arguments have the types that they have at the failing size. The findings are made by hand."""

import sys
from dataclasses import replace

import pytest

from bot.evidence.results import Toolchain
from bot.evidence.verify import verify
from bot.repo.checkout import scan_checkout
from rewriters.findings import Edge, FileChange, Location, Origin, Patch, Size
from tests.support.command_line import write_files
from tests.support.results import THRESHOLD, finding

pytest.importorskip("triton", reason="Triton has no wheel for this platform")

SOURCE = """\
import triton
import triton.language as tl

@triton.jit
def kernel(x_ptr, n, BLOCK: tl.constexpr):
    for block in range(tl.program_id(0), tl.cdiv(n, BLOCK), tl.num_programs(0)):
        offsets = block * BLOCK + tl.arange(0, BLOCK)
        tl.store(x_ptr + offsets, 0.0, mask=offsets < n)

def run(x, batch, seq_len, hidden):
    kernel[(132,)](x, ARGUMENT, BLOCK=1024)
"""
CAST = "block * BLOCK", "tl.cast(block, tl.int64) * BLOCK"


def verdict(root, argument, quantity, size, source=SOURCE, fix=CAST):
    source = source.replace("ARGUMENT", argument)
    sizes = [Size(name, 2**32, Origin.TABLE) for name in quantity.split(" * ")]
    sizes += [Size("hidden", 4096, Origin.TABLE)]
    threshold = replace(THRESHOLD, quantity=quantity, edges=(Edge(31, size, 0, 0),), sizes=tuple(sizes))
    launch = Location("k.py", source.count("\n"))
    found = finding(source, "block * BLOCK", threshold=threshold, launch=launch)
    patch = Patch((FileChange("k.py", source.encode(), source.replace(*fix).encode()),), (found,))
    scan = scan_checkout(write_files(root, {"k.py": source}), jobs=1)
    (kernel,) = verify(scan, patch, Toolchain(sys.executable, machine_code=False))
    return kernel.verdict.status, kernel.verdict.reason


@pytest.mark.parametrize(
    ("argument", "quantity", "size", "status"),
    [
        ("x.numel()", "x.numel()", 2**31, "refuted"),
        ("x.numel()", "x.numel()", 2**31 - 1, "confirmed"),
        ("batch * seq_len * hidden", "batch * seq_len", 2**19, "refuted"),
        ("seq_len * hidden", "batch * seq_len", 2**19, "confirmed"),  # narrow where the batch is what grows
    ],
)
def test_an_argument_of_2_to_the_31_is_wide(tmp_path, argument, quantity, size, status):
    assert verdict(tmp_path, argument, quantity, size)[0] == status


def test_a_fix_must_compile_at_small_sizes_too(tmp_path):
    fix = "        offsets =", "        n = n.to(tl.int64)\n        offsets ="
    assert verdict(tmp_path, "x.numel()", "x.numel()", 2**31, fix=fix)[0] == "broken"


def test_a_kernel_that_takes_no_wide_argument_is_not_confirmed(tmp_path):
    source = SOURCE.replace("    for", "    last = 0\n    for").replace(
        "        tl.st", "        last = n\n        tl.st"
    )
    status, reason = verdict(tmp_path, "x.numel()", "x.numel()", 2**31, source)
    assert status == "not-checkable" and "at the failing size, with a 64-bit `n`" in reason
