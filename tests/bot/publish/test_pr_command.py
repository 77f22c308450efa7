"""`int64bot pr` as a person uses it: previews, checkouts, the question, and bad input."""

import os
import pty
import re

import pytest

from bot.publish.branch import BRANCH
from tests.support.command_line import write_files
from tests.support.github.kernels import faulty, fixed
from tests.support.github.operations import autograd, sharing
from tests.support.repositories import commit_files, git, snapshot

CAST = "+    row = tl.program_id(0).to(tl.int64)\n"


@pytest.fixture
def checkout(github, upstream, tmp_path):
    git(tmp_path, "clone", "--quiet", upstream.folder, "work")
    git(tmp_path / "work", "remote", "set-url", "origin", f"{github.url}/acme/kernels.git")
    return tmp_path / "work"


@pytest.fixture
def keyboard(monkeypatch):
    typing, reading = pty.openpty()
    with open(reading) as stdin:
        monkeypatch.setattr("sys.stdin", stdin)
        yield lambda text: os.write(typing, text.encode())
    os.close(typing)


def test_a_dry_run_needs_no_token_or_network_and_touches_nothing(pr, github, checkout, monkeypatch):
    monkeypatch.delenv("GITHUB_TOKEN")
    git(checkout, "checkout", "--quiet", "--detach")
    before = snapshot(checkout)
    result = pr(checkout, "--dry-run")
    assert result.status == 0 and CAST in result.out
    assert f"/acme/kernels/blob/{git(checkout, 'rev-parse', 'HEAD')}/scale.py#L" in result.out
    assert (snapshot(checkout), github.requests) == (before, [])


def test_a_dry_run_links_no_line_of_an_edited_file(pr, checkout):
    (checkout / "scale.py").write_text("\n\n" + faulty("scale"))
    result = pr(checkout, "--dry-run")
    assert CAST in result.out and "/blob/" not in result.out


def test_a_dry_run_links_no_line_of_a_twin_that_was_never_pushed(pr, checkout):
    commit_files(checkout, {"other/scale.py": fixed("scale")})
    out = pr(checkout, "--dry-run").out
    assert "other/scale.py" in out and "/scale.py#L" in out and "other/scale.py#L" not in out


def test_a_dry_run_takes_a_plain_folder_and_paths(pr, tmp_path):
    (tmp_path / "release/ops").mkdir(parents=True)
    for name in ("scale", "shift"):
        (tmp_path / f"release/ops/{name}.py").write_text(faulty(name))
    for path in ("ops/shift.py", "release/ops/shift.py", tmp_path / "release/ops/shift.py"):
        out = pr("release", "--dry-run", "--path", path).out
        assert "+++ b/ops/shift.py" in out and "+++ b/ops/scale.py" not in out
    assert "no such file" in pr("release", "--dry-run", "--path", "gone.py").error
    assert "outside" in pr("release", "--dry-run", "--path", "..").error
    assert "no remote" in pr("release", "--yes").error


def test_a_path_stands_for_its_operation_though_the_kernels_are_elsewhere(pr, tmp_path):
    write_files(tmp_path / "release", autograd("norm") | sharing("other", "norm") | autograd("gate"))
    out = pr("release", "--dry-run", "--path", "norm.py").out
    assert re.findall(r"^\+\+\+ b/(.*)", out, re.MULTILINE) == ["norm_backward.py", "norm_forward.py"]


def test_a_dry_run_takes_a_sparse_checkout(pr, checkout):
    commit_files(checkout, {"ops/shift.py": faulty("shift"), "docs/old.py": faulty("old")})
    git(checkout, "sparse-checkout", "set", "ops")
    out = pr(checkout / "ops", "--dry-run").out
    assert [line for line in out.splitlines() if line.startswith("+++")] == ["+++ b/ops/shift.py"]


def test_a_dry_run_of_a_public_repository_needs_no_token(pr, github, upstream, monkeypatch):
    monkeypatch.delenv("GITHUB_TOKEN")
    assert CAST in pr(f"{github.url}/acme/kernels.git", "--dry-run").out
    assert github.take_writes() == []


def test_sending_from_a_checkout_sends_none_of_its_own_work(pr, upstream, checkout):
    commit_files(checkout, {"private.py": faulty("private")}, "Unrelated work")
    (checkout / "scale.py").write_text(faulty("scale") + "# unfinished\n")
    (checkout / ".github").mkdir()
    (checkout / ".github/int64bot.toml").write_text("[pull_request]\nsign_off = true\n")
    git(checkout, "config", "user.name", "sender")
    git(checkout, "config", "user.email", "sender@example.invalid")
    before = snapshot(checkout)

    result = pr(checkout, "--yes")
    assert result.last_line.startswith("Opened") and "your files differ" in result.err
    assert snapshot(checkout) == before
    assert git(upstream.folder, "rev-parse", f"{BRANCH}^") == upstream.branches()["main"]
    assert upstream.changed_by(BRANCH) == ["scale.py"]
    assert upstream.read(BRANCH, "scale.py").decode() == fixed("scale")
    assert "Signed-off-by: sender <sender@example.invalid>" in git(upstream.folder, "log", BRANCH)


def test_a_checkout_of_another_host_is_not_sent_to_its_namesake(pr, github, checkout):
    git(checkout, "remote", "set-url", "origin", "https://me:secret-x@elsewhere.invalid/acme/kernels")
    assert "no repository on 127.0.0.1" in pr(checkout, "--yes").error
    assert github.requests == []


def test_shows_the_change_and_writes_nothing_before_a_yes(pr, github, upstream, keyboard):
    keyboard("\n")
    result = pr("acme/kernels", "--fork")
    assert CAST in result.out and "[y/N]" in result.err
    assert (result.status, github.take_writes()) == (1, [])
    keyboard("y\n")
    assert pr("acme/kernels", "--fork").last_line.startswith("Opened")


def test_the_preview_shows_control_characters_as_text(pr, github, keyboard):
    source = faulty("scale").replace("    cols =", "    # \x1b[2J \u202e\n    cols =")
    github.create("sender/odd", {"scale.py": source})
    keyboard("n\n")
    out = pr("sender/odd").out
    assert "\\x1b[2J \\u202e" in out and "\x1b" not in out


def test_without_a_terminal_it_refuses(pr, github, upstream):
    assert "--yes" in pr("acme/kernels").error
    assert github.requests == []


@pytest.mark.parametrize(
    ("token", "target", "message"),
    [
        ("", "acme/kernels", "needs a token"),
        ("secret-wrong", "acme/kernels", "refused the token"),
        ("secret-two\nlines", "acme/kernels", "characters that no token has"),
        (None, "acme/gone", "no such repository"),
        (None, "./gone/away", "no such file"),
    ],
)
def test_bad_input_gets_one_line(pr, github, monkeypatch, token, target, message):
    if token is not None:
        monkeypatch.setenv("GITHUB_TOKEN", token)
    assert message in pr(target, "--yes").error


def test_a_network_failure_gets_one_line(pr, github):
    github.fail(".", None, times=100)
    assert "cannot reach" in pr("acme/kernels", "--yes").error
    assert "cannot clone" in pr("acme/kernels", "--dry-run").error
