"""`repro`: what it writes, and, where PyTorch is installed, what that finds under Triton's interpreter."""

import ast
import importlib.util
import json
import sys
from dataclasses import replace
from pathlib import Path
from textwrap import indent
from types import SimpleNamespace

import pytest

from bot.evidence.gathering import Examiner
from bot.evidence.reproductions import reproductions
from bot.evidence.results import Toolchain
from bot.evidence.runs import Result, Run, run_reproduction
from bot.propose.proposal import propose
from bot.propose.selection import candidates
from bot.repo.checkout import scan_checkout
from bot.repo.origin import Published
from rewriters.findings import FileChange, Patch
from tests.support.command_line import FAULTY, KERNEL, LAUNCH, int64bot, write_files
from tests.support.kernels import module
from tests.support.releases import release

TOOLS = Toolchain(sys.executable)
NORM = module("""
import torch

@triton.jit
def scale(x_ptr, w_ptr, gain_ptr, y_ptr, row_stride, hidden_size, eps, NEG, BLOCK: tl.constexpr):
    row, cols = tl.program_id(0), tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * row_stride + cols, mask=cols < hidden_size) + eps
    if NEG:
        x = -x
    y = x * tl.load(w_ptr + cols, mask=cols < hidden_size) * tl.load(gain_ptr + row)
    tl.store(y_ptr + row * row_stride + cols, y, mask=cols < hidden_size)

def _scaled(x, w, gain, eps, negate):
    n_tokens, hidden_size = x.shape
    y = torch.empty_like(x)
    block = triton.next_power_of_2(hidden_size)
    scale[(n_tokens,)](x, w, gain, y, x.stride(0), hidden_size, eps, negate, block)
    return y

class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, w, gain, eps, negate, mode, bias=None):
        ctx.save_for_backward(w, gain)
        return _scaled(x, w, gain, eps, negate)

    @staticmethod
    def backward(ctx, grad):
        w, gain = ctx.saved_tensors
        return _scaled(grad, w, gain, 0.0, False), None, None, None, None, None

def scaled(x, w, gain, mode="it's"):
    return Scale.apply(x, w, gain, 1e-5, False, mode)
""")
RAGGED = module("""
@triton.jit
def ragged(x_ptr, lengths, row_stride):
    for at in range(tl.load(lengths + tl.program_id(0))):
        tl.store(x_ptr + tl.program_id(0) * row_stride + at, 0.0)

def launch(x, lengths):
    n_tokens, hidden_size = x.shape
    ragged[(n_tokens,)](x, lengths, x.stride(0))
""")


def written(root, *args):
    done = int64bot(root, "repro", "--format", "json", "-o", root / "out", *args)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["reproductions"]


def arguments_in(text, size):
    """With each tensor's shape in its place."""
    function = next(node for node in ast.parse(text).body if getattr(node, "name", "") == "arguments")
    names = {"tensor": lambda *shape, dtype=None: shape, "torch": SimpleNamespace(int32=None)}
    exec(ast.unparse(function), names)
    return names["arguments"](size)


def test_calls_the_operation_just_past_the_edge(tmp_path):
    write_files(tmp_path, {"src/pkg/__init__.py": "", "src/pkg/ops/norm.py": NORM})
    (entry,) = written(tmp_path, "--assume", "hidden_size=5120")
    text, rows = Path(entry["file"]).read_text(), entry["sizes"]["at"]
    assert entry["file"].endswith("/out/test_scaled_large.py") and entry["quantity"] == "x.shape[0]"
    assert "\nfrom pkg.ops.norm import Scale\n" in text and "Scale.apply(" in text and ".backward(" in text
    assert 2**31 < (rows - 64) * 5120 < 1.1 * 2**31 and rows % entry["sizes"]["below"] == 0
    shapes = {"x": (rows, 5120), "w": (5120,), "gain": (rows,)}
    assert arguments_in(text, rows) == {**shapes, "eps": 1e-5, "negate": False, "mode": "it's"}
    assert 4 * rows * 5120 * 2 < entry["gpu_bytes"] < 32 * 2**30


def test_calls_the_launcher_where_the_operation_takes_something_unknown(tmp_path):
    (entry,) = written(write_files(tmp_path, {"norm.py": NORM.replace("mode, bias", "config, bias")}))
    assert entry["calls"] == "_scaled" and ".backward(" not in Path(entry["file"]).read_text()


def test_a_backward_pass_that_only_raises_is_not_called(tmp_path):
    source = NORM.replace("w, gain = ctx.saved_tensors", "raise NotImplementedError")
    (entry,) = written(write_files(tmp_path, {"norm.py": source}))
    assert entry["calls"] == "Scale" and ".backward(" not in Path(entry["file"]).read_text()


def with_line(line):
    return FAULTY.replace("x.shape\n", f"x.shape\n    {line}\n").replace("scale(x)", "scale(x, bias=None)")


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"a.py": KERNEL}, "no function was found"),
        ({"a.py": FAULTY.replace("scale(x)", "scale(x, *, lr)")}, "takes `lr` only by keyword"),
        ({"a.py": KERNEL + "if triton:" + indent(LAUNCH, "    ")}, "`scale` is defined inside a block"),
        ({"a.py": RAGGED}, "`lengths` holds lengths or offsets"),
        ({"a.py": FAULTY.replace("scale(x)", "scale(x, config)")}, "for its parameter `config`"),
        ({"a.py": with_line("assert hidden_size == 3 * n_tokens")}, "would fail at a.py:16"),
        ({"a.py": with_line("width = bias.shape")}, "would fail at a.py:16"),
        ({"a.py": with_line("scale_kernel[(1,)](bias, 0, 1, 1)")}, "no value is known for `x_ptr`"),
        ({"a.py": with_line("x.view(n_tokens, 3)")}, "would fail at a.py:16"),
        ({"a.py": with_line("scale_kernel[(1, n_tokens)](x, 0, 1, 1)")}, "grid"),
        ({"a'\"\n$x.py": FAULTY}, "cannot be imported"),
        ({"a.py": FAULTY.replace("def scale(", "def tensor(")}, "a `tensor` of its own"),
        ({"a.cu": "__global__ void k(float* x, int n_cols) { x[blockIdx.x * n_cols] = 0; }"}, "Triton only"),
    ],
)
def test_says_why_there_is_no_test(tmp_path, files, reason):
    (entry,) = written(write_files(tmp_path, files), "--confidence=low")
    assert entry["file"] is None and reason in entry["reason"]
    assert not (tmp_path / "out").exists()


def test_replaces_its_own_files_only(tmp_path):
    (entry,) = written(write_files(tmp_path, {"scale.py": FAULTY}), "scale.py")
    assert written(tmp_path, "scale.py")
    write_files(tmp_path, {entry["file"]: "mine"})
    done = int64bot(tmp_path, "repro", "-o", "out", "scale.py")
    assert done.returncode == 2 and (tmp_path / entry["file"]).read_text() == "mine"


def test_an_output_that_is_a_file_is_a_clear_error(tmp_path):
    done = int64bot(write_files(tmp_path, {"scale.py": FAULTY}), "repro", "-o", "scale.py")
    assert (done.returncode, done.stderr) == (2, "error: --output: scale.py is not a folder\n")


def test_ligers_rms_norm(tmp_path):
    done = int64bot(release("liger-kernel==0.5.10"), "repro", "-o", tmp_path, "liger_kernel/ops/rms_norm.py")
    (file,) = tmp_path.iterdir()
    assert "calls LigerRMSNormFunction with X.shape[0] = 557,060" in done.stdout
    assert arguments_in(file.read_text(), 7) == {"X": (7, 4096), "W": (4096,), "eps": 1e-5}


@pytest.mark.parametrize(
    ("before", "after", "outcome"),
    [
        ("failed", "passed", "reproduced"),
        ("failed", None, "reproduced"),
        ("passed", "passed", "refuted"),
        ("failed", "failed", "not-fixed"),
        ("failed", "error", "not-fixed"),
        ("error", None, "not-run"),
        ("failed", "skipped", "not-run"),
    ],
)
def test_outcomes(before, after, outcome):
    assert Run(Result(before), after and Result(after)).outcome == outcome


def test_runs_a_test_in_the_checkout_and_then_with_the_patch(tmp_path):
    scan = scan_checkout(write_files(tmp_path, {"src/scale.py": FAULTY, "src/state.py": "FIXED = 0"}), jobs=1)
    (test,) = reproductions(scan, scan.report.operations, set())
    test = replace(test, text="import state\ndef test_it():\n    assert state.FIXED, 'wrong'")
    run = run_reproduction(test, tmp_path, Patch((FileChange("src/state.py", b"", b"FIXED = 1"),)), TOOLS)
    assert run == Run(Result("failed", "AssertionError: wrong"), Result("passed"))


def test_without_pytorch_a_pull_request_offers_the_test_and_claims_no_run(tmp_path, monkeypatch):
    write_files(tmp_path, {"work/scale.py": FAULTY, "bare/torch.py": "raise ImportError('no torch')"})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "bare"))
    done = int64bot(tmp_path, "pr", "work", "--dry-run", "--repro")
    assert "- `scale`: a test was written, but not run: ImportError: no torch." in done.stdout
    assert "not compiled and not run on a GPU" in done.stdout and "+++ b/tests" not in done.stdout
    assert arguments_in(done.stdout.partition("```python\n")[2].partition("\n```\n")[0], 7)


@pytest.mark.parametrize(
    ("results", "paths", "said"),
    [
        (
            ("failed", "passed"),
            ["scale.py", "tests/test_scale_large.py"],
            "With this change the test passes.",
        ),
        (("error",), ["scale.py"], "a test was written, but not run"),
        (("failed", "failed"), None, ""),
    ],
)
def test_a_run_decides_what_a_pull_request_holds(tmp_path, monkeypatch, results, paths, said):
    monkeypatch.setattr("bot.evidence.gathering.run_reproduction", lambda *_: Run(*map(Result, results)))
    scan = scan_checkout(write_files(tmp_path, {"scale.py": FAULTY}), jobs=1)
    examiner = Examiner(TOOLS, compiles=False, runs=True, adds_tests=True)
    proposal = propose(scan, Published(), candidates(scan.report), None, examiner)
    assert (proposal and [change.path for change in proposal.patch.changes]) == paths
    assert not proposal or (
        said in proposal.description.body and "not been run" not in proposal.description.body
    )


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed")
def test_the_test_sees_a_silent_wrong_result(tmp_path):
    """On a CPU, with rows that wrap at 32 in place of offsets that wrap at 2^31."""
    scan = scan_checkout(write_files(tmp_path, {"norm.py": NORM}), assume={"hidden_size": 16}, jobs=1)
    (test,) = reproductions(scan, scan.report.operations, set())
    on_a_cpu = {
        "import torch\n": "import os, torch\nos.environ['TRITON_INTERPRET'] = '1'\n",
        f"{test.sizes['at']:_}": "42",
        '"cuda"': '"cpu"',
        "bfloat16": "float32",
        "not torch.cuda.is_available()": "False",
        "torch.cuda.mem_get_info()[0]": "2**50",
        "torch.cuda.synchronize()": "",
    }
    for old, new in on_a_cpu.items():
        test = replace(test, text=test.text.replace(old, new))
    write_files(tmp_path, {"norm.py": NORM.replace("x_ptr + row", "x_ptr + row % 32")})
    run = run_reproduction(test, tmp_path, Patch((FileChange("norm.py", b"", NORM.encode()),)), TOOLS)
    assert run == Run(
        Result("failed", "AssertionError: wrong at the end: output 0, gradient of x"), Result("passed")
    )
