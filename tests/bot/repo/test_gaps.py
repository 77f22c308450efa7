import os

import pytest

from bot.repo.checkout import scan_checkout
from bot.repo.settings import SETTINGS_PATH, Settings
from tests.support.command_line import FAULTY, FIXED, KERNEL, int64bot, scan_json, write_files

CUDA, PADDING = "__global__ void clear(float* x) {}\n", " " * 2**21
FILES = {
    "syntax.py": (KERNEL + "def (", True),
    "large.py": (KERNEL + PADDING, True),
    "large.h": (PADDING + CUDA, True),
    "wide.h": (CUDA.encode("utf-16"), True),
    "stray.py": (KERNEL + "\0", True),
    "kernel.cu.in": (CUDA, True),
    "table.py": ("x = 1" + PADDING, False),
    "resource.h": ("#define ICON 1".encode("utf-16"), False),
    "._kernel.cu": (b"\0\5\26\7", False),
    "README.md": (KERNEL, False),
    "Makefile": ("all:", False),
}


@pytest.mark.parametrize("name", FILES)
def test_only_gpu_code_is_a_gap_and_exclude_accepts_it_even_when_named(tmp_path, name):
    content, is_gap = FILES[name]
    scan = scan_checkout(write_files(tmp_path, {name: content}), [name], jobs=1)
    assert [each.path for each in scan.report.skipped] == [name] and bool(scan.gaps) == is_gap
    assert not scan_checkout(tmp_path, [name], settings=Settings(exclude=(name,)), jobs=1).gaps


def test_a_link_out_may_hide_anything_and_a_pipe_is_not_opened(tmp_path):
    root = write_files(tmp_path, {"outside.py": "", "repo/a.py": ""}) / "repo"
    (root / "link.py").symlink_to("../outside.py")
    os.mkfifo(root / "pipe.py")
    assert [each.path for each in scan_checkout(root, jobs=1).gaps] == ["link.py"]


@pytest.mark.parametrize(
    "command", ["scan", "scan --format=json", "scan --format=sarif", "fix", "fix --diff"]
)
def test_a_gap_fails_the_command_until_it_is_excluded(tmp_path, command):
    write_files(tmp_path, {"good.py": FIXED, "bad.py": KERNEL + "def (", "icon.h": b"\0"})
    done = int64bot(tmp_path, *command.split())
    assert done.returncode == 1
    assert "not analysed in 1 place. To accept that, add the path to `exclude`" in done.stdout + done.stderr
    write_files(tmp_path, {SETTINGS_PATH: 'exclude = ["bad.py"]'})
    assert int64bot(tmp_path, *command.split()).returncode == 0


def test_tests_and_vendored_files_are_counted_unless_named(tmp_path):
    write_files(
        tmp_path, {".git/HEAD": "", "a.py": "", "tests/b.py": FAULTY, "src/vendor/c.cu": "", ".tox/d.py": ""}
    )
    done = int64bot(tmp_path, "scan")
    assert done.returncode == 0 and "Passed over 2 files of tests or vendored code." in done.stdout
    assert [scan_json(tmp_path, path)["passed_over"] for path in (".", "src", "a.py", "tests")] == [
        2,
        1,
        0,
        0,
    ]
    assert scan_checkout(tmp_path, ["a.py"]).tree.others == ("src/vendor/c.cu", "tests/b.py")
