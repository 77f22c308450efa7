"""`repro`: what it writes, and, where PyTorch is installed, what that finds under Triton's interpreter."""

import importlib.util
import json
import runpy

import pytest

from bot.evidence.reproductions import CaseResult, Run
from tests.support.command_line import FAULTY, KERNEL, int64bot, write_files
from tests.support.kernels import module
from tests.support.releases import release

GATHER = module("""
@triton.jit
def gather(table_ptr, ids_ptr, out_ptr, row_stride, BLOCK: tl.constexpr):
    token = tl.program_id(0).to(tl.int64)
    cols = tl.arange(0, BLOCK)
    page = tl.load(ids_ptr + token)
    tl.store(out_ptr + token * BLOCK + cols, tl.load(table_ptr + page * row_stride + cols))

def launch(cache, ids, out):
    num_pages, hidden_size = cache.shape
    gather[(ids.numel(),)](cache, ids.int(), out, cache.stride(0), BLOCK=triton.next_power_of_2(hidden_size))
""")
RAGGED = module("""
@triton.jit
def ragged(x_ptr, cu_seqlens, row_stride):
    for token in range(tl.load(cu_seqlens + tl.program_id(0)), tl.load(cu_seqlens + tl.program_id(0) + 1)):
        tl.store(x_ptr + token * row_stride, 0.0)

def launch(x, cu_seqlens, batch):
    n_tokens, hidden_size = x.shape
    ragged[(batch,)](x, cu_seqlens.int(), x.stride(0))
""")
STRIDE = module("""
@triton.jit
def copy(x_ptr, out_ptr, batch_size, seq_len, hidden_size: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * 128 + tl.arange(0, 128)
    tl.store(out_ptr + at, tl.load(x_ptr + tl.program_id(1).to(tl.int64) * (seq_len * hidden_size) + at))

def launch(x, out):
    batch_size, seq_len, hidden_size = x.shape
    copy[(seq_len * hidden_size // 128, batch_size)](x, out, batch_size, seq_len, hidden_size)
""")
MASKED = module("""
@triton.jit
def double(x_ptr, out_ptr, heads, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + at, mask=tl.arange(0, BLOCK) < heads, other=0.0)
    {store}

def launch(x, out, heads):
    double[(triton.cdiv(heads, 8),)](x.float(), out.float(), heads, BLOCK=8)
""")


def written(root, output, *args):
    done = int64bot(root, "repro", "--format", "json", "-o", output, *args)
    assert done.returncode == 0, done.stderr
    entries = json.loads(done.stdout)["reproductions"]
    return [(entry, runpy.run_path(entry["file"]) if entry["file"] else None) for entry in entries]


def test_launches_the_real_kernel_on_both_sides_of_the_edge(tmp_path):
    write_files(tmp_path, {"src/pkg/__init__.py": "", "src/pkg/ops/scale.py": FAULTY})
    ((_, test),) = written(tmp_path, tmp_path / "out", "--assume", "hidden_size=5120")
    assert (test["FOLDER"], test["MODULE"], test["KERNEL"]) == ("src", "pkg.ops.scale", "scale_kernel")
    assert [case["n_tokens"] for case in test["CASES"].values()] == [8192, 419_431, 419_432]
    grid, arguments = test["launch"](419_432)
    tensor = test["Tensor"](419_432 * 5120)
    assert grid == (419_432,)
    assert arguments == {
        "x_ptr": tensor,
        "row_stride": 5120,
        "hidden_size": 5120,
        "BLOCK": 8192,
        "num_warps": 16,
    }


def test_each_test_steers_clear_of_the_kernels_other_faults(tmp_path):
    text = MASKED.format(store="tl.store(out_ptr + tl.arange(0, DIM), 0.0)")
    text = text.replace("constexpr)", "constexpr, DIM: tl.constexpr)").replace("=8)", "=8, DIM=head_dim)")
    write_files(tmp_path, {"double.py": text.replace("out, heads)", "out, heads, head_dim)")})
    failing = {}
    for entry, test in written(tmp_path, tmp_path / "out", "--assume=head_dim=96", "--assume=heads=12"):
        arguments = test["launch"](**test["CASES"]["at"])[1]
        failing[entry["rule"]] = arguments["heads"], arguments["DIM"]
    assert failing == {"triton-block-mask": (12, 64), "triton-arange-size": (8, 96)}


def test_an_index_tensor_reaches_the_last_row(tmp_path):
    ((_, test),) = written(write_files(tmp_path, {"gather.py": GATHER}), tmp_path / "out")
    below, at = (test["launch"](**test["CASES"][case])[1] for case in ("below", "at"))
    assert below["ids_ptr"].largest_index * 4096 < 2**31 == at["ids_ptr"].largest_index * 4096
    assert at["table_ptr"].count == 2**31 + 4096


def test_a_stride_that_wraps_gets_a_second_row(tmp_path):
    ((_, test),) = written(write_files(tmp_path, {"copy_rows.py": STRIDE}), tmp_path / "out")
    assert test["launch"](**test["CASES"]["at"])[1]["batch_size"] >= 2


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"a.py": KERNEL}, "no launch of this kernel was found"),
        ({"a.py": RAGGED}, "`cu_seqlens` holds lengths or offsets"),
        (
            {"a.py": GATHER.replace("    page =", "    tl.atomic_cas(ids_ptr, 0, 1)\n    page =")},
            "uses a lock",
        ),
        (
            {"a.py": GATHER.replace("(out_ptr +", "(tl.load(out_ptr).to(tl.pointer_type(tl.float32)) +")},
            "holds addresses",
        ),
        ({"a.py": FAULTY.replace("(n_tokens,)", "grid_for(x)")}, "grid is not understood"),
        ({"a.cu": "__global__ void k(float* x, int n_cols) { x[blockIdx.x * n_cols] = 0; }"}, "Triton only"),
    ],
)
def test_says_why_there_is_no_true_reproduction(tmp_path, files, reason):
    ((entry, test),) = written(write_files(tmp_path, files), tmp_path / "out")
    assert test is None and reason in entry["reason"]
    assert not (tmp_path / "out").exists()


def test_a_files_name_stays_text(tmp_path):
    write_files(tmp_path, {"""a'"\n{x}.py""": FAULTY})
    ((entry, test),) = written(tmp_path, tmp_path / "out")
    assert entry["file"].endswith("/out/test_a_x_scale_kernel_overflow.py")
    assert test["FINDING"].startswith("""a'"\n{x}.py:9""")


def test_replaces_its_own_files_only(tmp_path):
    ((entry, _),) = written(write_files(tmp_path, {"scale.py": FAULTY}), tmp_path / "out", "scale.py")
    assert written(tmp_path, tmp_path / "out", "scale.py")
    write_files(tmp_path, {entry["file"]: "mine"})
    done = int64bot(tmp_path, "repro", "-o", "out", "scale.py")
    assert done.returncode == 2 and (tmp_path / entry["file"]).read_text() == "mine"


def test_an_output_that_is_a_file_is_a_clear_error(tmp_path):
    done = int64bot(write_files(tmp_path, {"scale.py": FAULTY}), "repro", "-o", "scale.py")
    assert (done.returncode, done.stderr) == (2, "error: --output: scale.py is not a folder\n")


def test_without_a_gpu_a_pull_request_offers_the_test_and_claims_no_run(tmp_path):
    write_files(tmp_path, {"work/scale.py": FAULTY, "bare/torch.py": "raise ImportError(name='torch')"})
    done = int64bot(
        tmp_path, "pr", "work", "--dry-run", "--repro", env={"PYTHONPATH": str(tmp_path / "bare")}
    )
    assert "- `scale_kernel`: a test was written, but not run: torch is not installed." in done.stdout
    assert "not compiled and not run on a GPU" in done.stdout
    compile(done.stdout.partition("```python\n")[2].partition("\n```\n")[0], "offered", "exec")


def test_ligers_rotary_kernels(tmp_path):
    files = [f"liger_kernel/ops/{name}.py" for name in ("llama4_rope", "qwen2vl_mrope")]
    sizes = [f"--assume={size}" for size in ("n_q_heads=40", "n_q_head=40", "head_dim=128")]
    entries = written(release("liger-kernel==0.8.1"), tmp_path, *files, *sizes)
    assert [(entry["sizes"]["below"], entry["sizes"]["at"]) for entry, _ in entries] == [
        (419_431, 419_432)
    ] * 2


@pytest.mark.parametrize(
    ("before", "after", "outcome"),
    [
        ("passed failed", "passed passed", "reproduced"),
        ("passed failed", "", "reproduced"),
        ("passed passed", "passed passed", "refuted"),
        ("failed failed", "passed passed", "fails-earlier"),
        ("passed failed", "passed failed", "not-fixed"),
        ("passed failed", "error error", "not-fixed"),
        ("passed skipped", "", "not-run"),
        ("passed failed", "passed skipped", "not-run"),
    ],
)
def test_outcomes(before, after, outcome):
    sides = (zip(("below", "at"), side.split(), strict=False) for side in (before, after))
    assert Run(*({case: CaseResult(word, word) for case, word in side} for side in sides)).outcome == outcome


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed")
@pytest.mark.parametrize(
    ("store", "detail"),
    [
        (
            "tl.store(out_ptr + at, x, mask=tl.arange(0, BLOCK) < heads)",
            "wrote 4 elements past the end of out_ptr",
        ),
        ("tl.atomic_add(out_ptr, tl.sum(x))", "computed out_ptr from memory outside"),
    ],
)
def test_sees_a_silent_wrong_result_and_quotes_it(tmp_path, store, detail):
    write_files(tmp_path, {"double.py": MASKED.format(store=store)})
    done = int64bot(
        tmp_path, "pr", ".", "--dry-run", "--fixes=blocks", "--repro", env={"TRITON_INTERPRET": "1"}
    )
    assert "at `heads` = 8: right. At 12: `silently " + detail in done.stdout
    assert "With this change it is right at both." in done.stdout
