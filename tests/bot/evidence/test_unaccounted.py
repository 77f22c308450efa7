"""The 32-bit products that Triton's IR shows in addresses, against reports that are made by hand."""

import json
import sys
from dataclasses import replace

import pytest

from bot.cli import main
from bot.evidence.results import Toolchain
from bot.evidence.verify import verify
from bot.repo.checkout import scan_checkout
from rewriters.findings import FileChange, LeftAlone, Location, Patch, Report
from tests.support.command_line import FAULTY, write_files
from tests.support.github.operations import autograd, widened
from tests.support.results import finding, span_of

pytest.importorskip("triton", reason="Triton has no wheel for this platform")

TOOLS = Toolchain(sys.executable, machine_code=False)
SOURCE = """\
import triton
import triton.language as tl
from vendor.lib import vendored

@triton.jit
def helper(u, v):
    return u * v, u * 3  # found: u * v

@triton.jit
def early(u):
    if u > 1:
        return u * 5  # found: u * 5
    return u

@triton.jit
def kernel(x_ptr, ids, stride, a, b, BLOCK: tl.constexpr, MODE: tl.constexpr):
    row = tl.program_id(0)
    cols = tl.arange(0, BLOCK)
    x_ptr += row * stride
    x_ptr += (row * a).to(tl.int64) + row.to(tl.int64) * b  # found: row * a
    x_ptr += row << 4  # found: row << 4
    x_ptr += tl.mul(row, b)  # found: tl.mul(row, b)
    used, unused = helper(row, a)
    x_ptr += used + early(row) + vendored(row, a)
    carried = row * 6  # found: row * 6
    for i in range(row * 7, row * 8):  # found: row * 7
        tl.store(x_ptr + carried + i, 0.0)
        carried *= b  # found: carried *= b
    count = 0
    while count < row * 9:
        count += a * b  # found: a * b
    arm = 0
    if row * 10 > a:
        arm = row * 11  # found: row * 11
    x_ptr += count + arm + tl.sum(cols * a)  # found: cols * a
    x_ptr += tl.cdiv(row * 12, a) + tl.where(tl.cdiv(row * 13, a) > 0, 1, 2)  # found: row * 12
    x_ptr += tl.load(ids + row, mask=row * 14 < a, other=row * 15)
    tl.store((tl.load(ids).to(tl.int64) + row * 16).to(tl.pointer_type(tl.int8)), 0)  # found: row * 16
    never_used = x_ptr + row * 23
    four = 4
    TWICE: tl.constexpr = BLOCK * 2
    x_ptr += TWICE * 2 + four * BLOCK + tl.swizzle2d(row, row, a, b, 4)[0]
    x_ptr += row * 17  # int64bot: ignore
    x_ptr += 1 + row * 18 * a
    if MODE == "first":
        x_ptr += row * 19  # found: row * 19
    elif MODE == "second":
        x_ptr += row * 20  # found: row * 20
    elif MODE == "third":
        x_ptr += row * 21  # found: row * 21
    tile = cols[:, None] * b + cols[None, :]  # found: cols[:, None] * b
    tl.store(x_ptr + tile, (unused * 22).to(tl.float32) * 2.0)

def run(x, ids, a, b, mode):
    kernel[(len(x),)](x, ids, x.stride(0), a, b, 16, mode)
"""
VENDORED = "import triton\n\n@triton.jit\ndef vendored(u, v):\n    return u * v\n"


@pytest.mark.parametrize("more", ["", "    extra = a + stride\n"], ids=["a cast", "new arithmetic too"])
def test_every_narrow_product_in_an_address_and_no_other(tmp_path, more):
    scan = scan_checkout(write_files(tmp_path, {"k.py": SOURCE, "vendor/lib.py": VENDORED}), jobs=1)
    found = finding(SOURCE, "row * stride", launch=Location("k.py", SOURCE.count("\n")))
    proved = LeftAlone("k.py", span_of("row * 18 * a", SOURCE), "kernel", "", "")
    elsewhere = LeftAlone("other.py", span_of("row * a", SOURCE), "kernel", "", "")
    after = SOURCE.replace("    x_ptr += row * stride", f"{more}    x_ptr += row.to(tl.int64) * stride")
    patch = Patch((FileChange("k.py", SOURCE.encode(), after.encode()),), (found,))
    (kernel,) = verify(replace(scan, report=Report((found,), (proved, elsewhere))), patch, TOOLS)
    assert (kernel.verdict.status, kernel.verdict.reason) == ("confirmed", "")
    lines = enumerate(SOURCE.splitlines(), 1)
    expected = [(number, line.partition("# found: ")[2]) for number, line in lines if "# found" in line]
    assert [(each.span.line, each.expression) for each in kernel.unaccounted] == expected


def test_they_are_shown_and_fail_the_command(tmp_path, monkeypatch, capsys):
    def forgetful(*args, **options):
        scan = scan_checkout(*args, **options)
        kept = tuple(each for each in scan.report.findings if each.expression == "row * row_stride")
        return replace(scan, report=Report(kept, operations=scan.report.operations))

    monkeypatch.chdir(
        write_files(tmp_path, {"a.py": FAULTY.replace("store(start + cols", "store(start + cols * 2")})
    )
    command = ["verify", "-j1", "--no-cache", "--no-machine-code"]
    assert main(command) == 0 and "unaccounted" not in capsys.readouterr().out
    monkeypatch.setattr("bot.cli.scanning.scan_checkout", forgetful)
    assert main(command) == 1
    assert "\nunaccounted: `cols * 2` in scale_kernel (a.py:11)\n" in capsys.readouterr().out
    assert main([*command, "--format=json"]) == 1
    place = {"path": "a.py", "line": 11, "column": 22, "end_line": 11, "end_column": 30}
    assert json.loads(capsys.readouterr().out)["unaccounted"] == [
        {**place, "function": "scale_kernel", "expression": "cols * 2"}
    ]


def test_a_helper_in_a_file_that_was_not_asked_about_is_analysed_too(tmp_path):
    helper = "import triton\n\n@triton.jit\ndef column(step):\n    return tl.program_id(0) * step\n"
    source = "from helper import column\n" + FAULTY.replace("load(start", "load(start + column(row_stride)")
    write_files(tmp_path, {"a.py": source, "helper.py": "import triton.language as tl\n" + helper})
    scan = scan_checkout(tmp_path, ["a.py"], jobs=1)
    (kernel,) = verify(scan, scan.rewrite(scan.report.findings), TOOLS)
    assert (kernel.verdict.status, kernel.unaccounted) == ("confirmed", ())


def test_an_operations_kernel_that_is_not_changed_is_searched_too(tmp_path):
    files = autograd("norm")
    files["norm_backward.py"] = widened(files["norm_backward.py"]).replace("+ cols", "+ cols * 2")
    scan = scan_checkout(write_files(tmp_path, files), ["norm_forward.py"], jobs=1)
    patch = scan.rewrite(scan.report.operations)
    (kernel,) = verify(scan, patch, TOOLS)
    assert [(each.function, each.reason) for each in kernel.unchanged] == [("norm_backward_kernel", "")]
    assert kernel.unaccounted == ()
    (kernel,) = verify(replace(scan, report=replace(scan.report, left_alone=())), patch, TOOLS)
    assert [(each.path, each.expression) for each in kernel.unaccounted] == [("norm_backward.py", "cols * 2")]
