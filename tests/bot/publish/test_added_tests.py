"""A pull request carries a test for its operations only where that is asked for."""

import subprocess

from bot.publish.branch import BRANCH
from tests.support.command_line import FAULTY, FIXED, write_files

SETTING = {".github/int64bot.toml": "[pull_request]\nadd_tests = true"}


def test_the_setting_commits_a_test_beside_the_projects_own(pr, github):
    files = {"scale.py": FAULTY, "test/test_scale_large.py": "theirs", **SETTING}
    upstream = github.create("acme/kernels", files, writers={"sender"})
    said = pr("acme/kernels", "--yes").out
    assert "`test/test_scale_large_2.py` is new. It calls `scale`" in said and "has not been run" in said
    assert b"\nfrom scale import scale\n" in upstream.read(BRANCH, "test/test_scale_large_2.py")
    assert [upstream.read(BRANCH, path).decode() for path in list(files)[:2]] == [FIXED, "theirs"]
    assert pr("acme/kernels", "--yes").last_line.startswith("Already up to date")


def test_the_flag_gives_a_diff_that_applies(pr, tmp_path):
    root = write_files(tmp_path / "work", {"scale.py": FAULTY})
    assert "tests/" not in pr(root, "--dry-run").out
    asked = pr(root, "--dry-run", "--add-tests")
    assert "runs the project's code" not in asked.err
    subprocess.run(
        ["git", "apply"], cwd=root, input=asked.out[asked.out.index("--- a/") :].encode(), check=True
    )
    assert "def test_scale_on_large_tensors" in (root / "tests/test_scale_large.py").read_text()


def test_none_goes_through_a_link(pr, tmp_path):
    root = write_files(tmp_path / "work", {"scale.py": FAULTY, "elsewhere/a.txt": "", **SETTING})
    (root / "tests").symlink_to("elsewhere")
    said = pr(root, "--dry-run").out
    assert "+++ b/scale.py" in said and "test_scale" not in said
