"""`verify`, with the real Triton compiler."""

import json
import sys
from dataclasses import replace

import pytest

from bot.evidence.gathering import Examiner
from bot.evidence.results import Toolchain
from bot.evidence.verify import verify
from bot.propose.proposal import propose
from bot.propose.selection import candidates
from bot.repo.checkout import scan_checkout
from bot.repo.origin import Published
from rewriters.findings import FileChange, Patch
from tests.support.command_line import FAULTY, int64bot, write_files
from tests.support.github.operations import autograd, widened
from tests.support.repositories import snapshot

pytest.importorskip("triton", reason="Triton has no wheel for this platform")

TOOLS = Toolchain(sys.executable)
FIRST_IR = replace(TOOLS, machine_code=False)  # enough for widths and types
PACKAGE = {
    "pkg/__init__.py": "import a_compiled_extension",
    "pkg/helpers.py": """
import os
import triton
import triton.language as tl
import not_installed

if not_installed.has_gpu():
    WIDTH = not_installed.width()
else:
    WIDTH = tl.constexpr(64 if "GITHUB_TOKEN" not in os.environ else 63)

@triton.jit
def start_of(row, row_stride):
    return row * row_stride
""",
    "pkg/kernel.py": """
import triton
import triton.language as tl
from pkg.helpers import WIDTH, start_of
open("ran", "w").close(); raise SystemExit

@triton.autotune([triton.Config({}, num_warps=4)], [])
@triton.jit
def fill(x_ptr, row_stride, MODE: tl.constexpr):
    if MODE == "rows":
        tl.store(x_ptr + start_of(tl.program_id(0), row_stride) + tl.arange(0, WIDTH), 0.0)
    elif MODE == "none":
        tl.store(x_ptr, 0.0)

def launch(x, mode):
    n_rows, n_cols = x.shape
    fill[(n_rows,)](x, x.stride(0), mode)
""",
}


def verdict_on(root, before, after):
    """For the finding in FAULTY, as if the compiler met `before`, and the fix made it `after`."""
    scan = scan_checkout(write_files(root, {"scale.py": FAULTY}), jobs=1)
    scan = replace(scan, tree=scan.tree.with_contents({"scale.py": FAULTY.encode()}))
    write_files(root, {"scale.py": before})
    patch = Patch((FileChange("scale.py", before.encode(), after.encode()),), scan.report.findings)
    (kernel,) = verify(scan, patch, FIRST_IR)
    return kernel.verdict.status, kernel.verdict.reason


def test_confirms_a_helper_without_the_projects_packages_or_our_token(tmp_path):
    before = snapshot(write_files(tmp_path, PACKAGE))
    done = int64bot(tmp_path, "verify", "--format", "json", env={"GITHUB_TOKEN": "secret"})
    (kernel,) = json.loads(done.stdout)["kernels"]
    assert (done.returncode, kernel["function"], kernel["status"]) == (0, "start_of", "confirmed")
    assert 0 < kernel["before"]["registers"] < 32 and kernel["after"]["spill_bytes"] == 0
    assert "runs the project's code" in done.stderr
    assert snapshot(tmp_path) == before


def test_a_helpers_other_caller_does_not_refute_its_finding(tmp_path):
    wide = """
@triton.jit
def wide(x_ptr, row_stride):
    tl.store(x_ptr + start_of(tl.program_id(0).to(tl.int64), row_stride), 0.0)
"""
    write_files(
        tmp_path, {**PACKAGE, "pkg/kernel.py": PACKAGE["pkg/kernel.py"].replace("0.0", "missing") + wide}
    )
    done = int64bot(tmp_path, "verify", "--format", "json", "--no-machine-code")
    (kernel,) = json.loads(done.stdout)["kernels"]
    assert (done.returncode, kernel["status"]) == (1, "not-checkable")


WIDE = FAULTY.replace("program_id(0)", "program_id(0).to(tl.int64)")
NEVER = FAULTY.replace("x * 2", "x * missing")


@pytest.mark.parametrize(
    ("before", "after", "status", "reason"),
    [
        (WIDE, WIDE, "refuted", "64-bit without the patch"),
        (
            FAULTY,
            FAULTY.replace("row * row_stride", "(row * row_stride).to(tl.int64)"),
            "broken",
            "still 32-bit",
        ),
        (FAULTY, FAULTY.replace("* row_stride", "* row_stride.to(tl.int64)"), "broken", "with integers of 1"),
        (NEVER, NEVER, "not-checkable", "missing is not defined"),
    ],
    ids=["refuted", "late cast", "method on an argument of 1", "never compiled"],
)
def test_tells_what_is_wrong(tmp_path, before, after, status, reason):
    verdict = verdict_on(tmp_path, before, after)
    assert verdict[0] == status and reason in verdict[1]


UNSTATED = """
import torch
import triton
import triton.language as tl

def is_hip():
    import not_installed
    return not_installed.is_hip

WIDTH = tl.constexpr(64 if is_hip() else 32)

@triton.jit
def fill(x_ptr: torch.Tensor, row_stride, locks, table, FP8_TYPE: tl.constexpr, CACHING: tl.constexpr):
    x = tl.load(x_ptr + tl.program_id(0) * row_stride + tl.arange(0, WIDTH), cache_modifier=CACHING)
    out_ptr = tl.load(table).to(tl.pointer_type(tl.uint8))
    tl.store(out_ptr + tl.arange(0, WIDTH), x.to(FP8_TYPE).to(tl.uint8, bitcast=True))
    tl.atomic_xchg(locks, 0)

def launch(x, locks, table, options):
    n_rows, n_cols = x.shape
    fill[(n_rows,)](x, x.stride(0), locks, table, options.type, options.caching)
"""


def test_what_the_launch_does_not_state_follows_from_its_use(tmp_path):
    scan = scan_checkout(write_files(tmp_path, {"fill.py": UNSTATED}), jobs=1)
    (kernel,) = verify(scan, scan.rewrite(scan.report.findings), TOOLS)
    assert (kernel.verdict.status, kernel.verdict.reason) == ("confirmed", "")


UNEVEN = """
import triton
import triton.language as tl

@triton.jit
def fill(x_ptr, DIM: tl.constexpr):
    tl.store(x_ptr + tl.arange(0, DIM), 0.0)

def launch(x):
    (head_dim,) = x.shape
    fill[(1,)](x, head_dim)
"""


@pytest.mark.parametrize(
    ("old", "new", "status", "reason"),
    [
        (b"", b"", "confirmed", ""),
        (b"triton.next_power_of_2(DIM)", b"DIM", "broken", "still, at the failing size: arange"),
        (b"triton.next_power_of_2(DIM)", b"DIM + 32", "broken", "at a size that compiled before: arange"),
    ],
)
def test_a_padded_range_must_compile_at_both_sizes(tmp_path, old, new, status, reason):
    settings = {".github/int64bot.toml": "[sizes]\nhead_dim = 96"}
    scan = scan_checkout(write_files(tmp_path, {"fill.py": UNEVEN, **settings}), jobs=1)
    patch = scan.rewrite(scan.report.findings)
    changes = tuple(replace(change, after=change.after.replace(old, new)) for change in patch.changes)
    (kernel,) = verify(scan, replace(patch, changes=changes), FIRST_IR)
    assert kernel.verdict.status == status and kernel.verdict.reason.startswith(reason)


def test_the_exit_status_is_0_only_where_something_was_checked_or_nothing_needs_to_be(tmp_path):
    write_files(
        tmp_path, {"clean.py": WIDE, "never.py": NEVER, "syntax.py": FAULTY + "def (", "good.py": FAULTY}
    )
    expected = {"clean.py": 0, "never.py": 1, "syntax.py": 1, "never.py good.py": 0}
    assert {
        n: int64bot(tmp_path, "verify", "--no-machine-code", *n.split()).returncode for n in expected
    } == expected


def test_a_python_without_triton_is_a_clear_error(tmp_path):
    write_files(tmp_path, {"scale.py": FAULTY, "bare/triton.py": "raise ImportError('no Triton here')"})
    done = int64bot(tmp_path, "verify", "scale.py", env={"PYTHONPATH": str(tmp_path / "bare")})
    assert done.returncode == 2 and "cannot run Triton 3.4 or later (no Triton here)" in done.stderr


def test_a_pull_request_drops_what_the_compiler_refutes(tmp_path):
    # The analysis reads one text, and the compiler another.
    scan = scan_checkout(
        write_files(tmp_path, {"scale.py": FAULTY, "wide.py": FAULTY.replace("scale", "wide")}), jobs=1
    )
    scan = replace(scan, tree=scan.tree.with_contents({"wide.py": scan.tree.read("wide.py")}))
    write_files(tmp_path, {"wide.py": WIDE.replace("scale", "wide")})
    proposal = propose(
        scan, Published(), candidates(scan.report), None, Examiner(TOOLS, compiles=True, runs=False)
    )
    assert [change.path for change in proposal.patch.changes] == ["scale.py"]
    body = proposal.description.body
    assert "- `scale_kernel`: 1 product went from 32 to 64 bits. Registers " in body
    assert "in `wide_kernel`: the compiler refutes it" in body
    assert "not compiled" not in body and "no safe automatic fix" not in body


def test_a_refuted_finding_takes_all_of_its_operation_out_of_the_pull_request(tmp_path):
    files = autograd("norm") | {"scale.py": FAULTY}
    scan = scan_checkout(write_files(tmp_path, files), jobs=1)
    scan = replace(scan, tree=scan.tree.with_contents({name: scan.tree.read(name) for name in files}))
    write_files(tmp_path, {"norm_backward.py": widened(files["norm_backward.py"])})
    examiner = Examiner(FIRST_IR, compiles=True, runs=False)
    proposal = propose(scan, Published(), candidates(scan.report), None, examiner)
    assert [change.path for change in proposal.patch.changes] == ["scale.py"]
    assert [each.finding.path for each in examiner.evidence.dropped] == ["norm_backward.py"]
