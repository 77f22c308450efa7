import base64
import os
import select

import pytest

from bot.repo.git import GitError, Remote, head_commit, run_git, temporary_clone
from tests.support.github import StandIn
from tests.support.repositories import commit_files, git


@pytest.fixture
def github(tmp_path, monkeypatch):
    with StandIn(tmp_path / "github") as stand_in:
        monkeypatch.setenv("INT64BOT_API_URL", stand_in.api_url)
        monkeypatch.setenv("GH_TOKEN", stand_in.token_for("acme"))
        stand_in.create("acme/private", {"a.py": "a\n"}, private=True)
        yield stand_in


@pytest.fixture
def tripwire(tmp_path):
    """A program that leaves `tripwire.ran` behind."""
    program = tmp_path / "tripwire"
    program.write_text(f'#!/bin/sh\ntouch "{program}.ran"\n')
    program.chmod(0o755)
    return program


def test_a_checkout_cannot_make_git_run_its_programs(tmp_path, tripwire):
    root = tmp_path / "work"
    commit_files(root, {"a.py": "a\n", ".gitattributes": "* diff=own\n"})
    for key in ("diff.own.textconv", "diff.external", "core.fsmonitor"):
        git(root, "config", key, tripwire)
    (root / ".git/hooks").mkdir()
    (root / ".git/hooks/reference-transaction").symlink_to(tripwire)

    assert b"+a\n" in run_git(root, "log", "--patch")
    for command in (["show"], ["blame", "a.py"], ["ls-files"], ["branch", "other"]):
        run_git(root, *command)
    assert not tripwire.with_suffix(".ran").exists()
    git(root, "show")
    assert tripwire.with_suffix(".ran").exists()


def test_a_clone_holds_the_bytes_of_the_blobs_and_runs_no_filter(tmp_path, tripwire, monkeypatch):
    commit_files(tmp_path / "work", {"a.py": "$Id$\n", ".gitattributes": "*.py filter=lfs ident eol=crlf\n"})
    (tmp_path / "config").write_text(f'[core]\nautocrlf = true\n[filter "lfs"]\nsmudge = {tripwire}\n')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    with temporary_clone((tmp_path / "work").as_uri()) as root:
        assert (root / "a.py").read_bytes() == b"$Id$\n"
    assert not root.exists() and not tripwire.with_suffix(".ran").exists()


def test_the_variables_of_a_calling_hook_do_not_redirect_git(tmp_path, monkeypatch):
    ours = commit_files(tmp_path / "ours", {"a.py": "a\n"})
    commit_files(tmp_path / "other", {"b.py": "b\n"})
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "other/.git"))
    assert head_commit(tmp_path / "ours") == ours


def test_a_time_out_ends_gits_children_too(tmp_path):
    os.mkfifo(tmp_path / "held")
    held = os.open(tmp_path / "held", os.O_RDONLY | os.O_NONBLOCK)
    with pytest.raises(GitError, match="did not finish"):
        run_git(tmp_path, "-c", "alias.stall=!sleep 60 >held", "stall", timeout=1)
    select.select([held], [], [], 30)
    assert os.read(held, 1) == b""  # no writer is left
    os.close(held)


def test_there_is_no_network_unless_asked_for(github, tmp_path):
    with pytest.raises(GitError, match="not allowed"):
        run_git(tmp_path, "ls-remote", f"{github.url}/acme/private.git")
    assert github.requests == []


@pytest.mark.parametrize("in_the_url", [False, True])
def test_the_token_is_written_nowhere(github, tmp_path, monkeypatch, in_the_url):
    token, source = os.environ["GH_TOKEN"], "acme/private"
    if in_the_url:
        monkeypatch.delenv("GH_TOKEN")
        source = f"{github.url}/{source}".replace("//", f"//x-access-token:{token}@")
    monkeypatch.setenv("GIT_TRACE_CURL", str(tmp_path / "trace"))
    monkeypatch.setenv("GIT_TRACE_REDACT", "0")
    with temporary_clone(source) as root:
        assert (root / "a.py").exists()
        written = b"".join(p.read_bytes() for p in [*root.rglob("*"), *tmp_path.iterdir()] if p.is_file())
    assert token.encode() not in written
    assert base64.b64encode(f"x-access-token:{token}".encode()) not in written


def test_the_token_goes_to_no_other_host(github, tmp_path):
    with StandIn(tmp_path / "other") as other:
        other.create("acme/private", {"a.py": "a\n"})
        address = f"{other.url}/acme/private.git"
        with temporary_clone(address):
            pass
        github.fail("info/refs", 301, headers={"Location": f"{address}/info/refs?service=git-upload-pack"})
        with pytest.raises(GitError, match="has moved"), temporary_clone("acme/private"):
            pass
    assert other.requests and not any("Authorization" in request.headers for request in other.requests)


def test_a_wrong_token_is_explained_without_a_prompt(github, tripwire, monkeypatch):
    monkeypatch.setenv("GIT_ASKPASS", str(tripwire))
    remote = Remote(f"{github.url}/acme/private.git", "secret-wrong")
    with pytest.raises(GitError, match="token is missing, wrong") as caught, temporary_clone(remote):
        pass
    assert "secret" not in f"{caught.value} {caught.value.output} {remote}"
    assert not tripwire.with_suffix(".ran").exists()
