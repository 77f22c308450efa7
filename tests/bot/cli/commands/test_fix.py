import subprocess
import sys

from tests.support.command_line import FAULTY, FIXED, KERNEL, int64bot, write_files
from tests.support.github.operations import autograd, unmendable, widened


def windows(text):
    return b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()


def test_fix_adds_the_cast_alone_and_only_once(tmp_path):
    file = write_files(tmp_path, {"a.py": windows(FAULTY)}) / "a.py"
    first, second = int64bot(tmp_path, "fix"), int64bot(tmp_path, "fix")
    assert file.read_bytes() == windows(FIXED)
    assert (first.returncode, first.stderr) == (
        0,
        "fixed: a.py\nmended: scale (a.py:14): 1 finding\ndone: fixed 1 finding in 1 file\n",
    )
    assert (second.returncode, second.stderr) == (0, "done: nothing to fix\n")


def test_a_diff_changes_nothing_and_applies_where_it_was_made(tmp_path):
    file = write_files(tmp_path, {"ops/a b.py": windows(FAULTY)}) / "ops/a b.py"
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    diff = int64bot(file.parent, "fix", "--diff", text=False).stdout
    assert file.read_bytes() == windows(FAULTY)
    subprocess.run(["git", "apply"], input=diff, cwd=file.parent, check=True, capture_output=True)
    assert file.read_bytes() == windows(FIXED)


def test_a_diff_of_another_checkout_is_relative_to_that_checkout(tmp_path):
    write_files(tmp_path, {"here/notes": "", "there/ops/a.py": FAULTY})
    assert int64bot(tmp_path / "here", "fix", "--diff", "../there").stdout.startswith("--- a/ops/a.py\n")


def test_confidence_high_leaves_a_kernel_whose_launch_was_not_seen(tmp_path):
    write_files(tmp_path, {"launched.py": FAULTY, "unseen.py": KERNEL.replace("scale_", "other_")})
    assert "fixed: launched.py\nmended" in int64bot(tmp_path, "fix", "--confidence", "high").stderr
    assert int64bot(tmp_path, "fix").stderr.startswith("fixed: unseen.py\n")


def test_the_repository_s_formatter_accepts_the_result(tmp_path):
    source = FAULTY.replace("tl.program_id(0)", "tl.program_id(0)  # a program takes one whole row of x")
    write_files(tmp_path, {"a.py": source, "ruff.toml": "line-length = 70"})
    ruff = [sys.executable, "-m", "ruff", "format", "--no-cache", "a.py"]
    subprocess.run(ruff, cwd=tmp_path, check=True, capture_output=True)
    assert int64bot(tmp_path, "fix").stderr.startswith("fixed: a.py")
    assert subprocess.run([*ruff, "--check"], cwd=tmp_path, capture_output=True).returncode == 0


def test_a_link_out_of_the_checkout_is_not_written_even_when_named(tmp_path):
    write_files(tmp_path, {"outside.py": FAULTY, "repo/.git/HEAD": ""})
    (tmp_path / "repo/link.py").symlink_to("../outside.py")
    done = int64bot(tmp_path / "repo", "fix", "link.py")
    assert "skipped: link.py: links to a place outside the checkout" in done.stderr
    assert (tmp_path / "outside.py").read_text() == FAULTY


def test_an_operation_is_finished_outside_the_named_path_and_that_is_said(tmp_path):
    write_files(tmp_path, files := autograd("norm") | autograd("other"))
    done = int64bot(tmp_path, "fix", "norm_forward.py")
    assert "mended: Norm (norm.py:6): 2 findings\nnote: norm_backward.py is outside the paths" in done.stderr
    assert {name: (tmp_path / name).read_text() for name in files} == {
        name: widened(source) if name.startswith("norm") else source for name, source in files.items()
    }


def test_an_operation_that_cannot_be_finished_is_declined_with_no_edit(tmp_path):
    write_files(tmp_path, files := unmendable("drop"))
    done = int64bot(tmp_path, "fix")
    assert (done.returncode, done.stderr.splitlines()) == (
        1,
        [
            "declined: Drop (drop.py:6): drop_backward.py:10: `tl.load(x_ptr + row) * row_stride`: "
            "a 64-bit value would reach `rand`",
            "done: fixed 0 findings in 0 files; 2 left",
        ],
    )
    assert {name: (tmp_path / name).read_text() for name in files} == files


def test_a_finding_that_is_left_beside_a_mended_operation_is_told_and_counted(tmp_path):
    source = """
        struct Params { float* x; uint32_t batch_stride; };
        __global__ void fill(Params params) { params.x[blockIdx.x * params.batch_stride] = 0; }
        void run(torch::Tensor x) {
          Params params;
          params.x = x.data_ptr<float>();
          params.batch_stride = x.stride(0);
          fill<<<x.size(0), 1>>>(params);
        }
    """
    done = int64bot(write_files(tmp_path, {"k.cu": source}), "fix")
    assert "not fixed: k.cu:7: `x.stride(0)`: a cast cannot help" in done.stderr
    assert (done.returncode, done.stderr.splitlines()[-1]) == (1, "done: fixed 1 finding in 1 file; 1 left")
