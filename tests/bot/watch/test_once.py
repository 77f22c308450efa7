"""Runs from cron, over repositories on disk and on the stand-in."""

import fcntl
import os
import signal
import socket
import subprocess
from pathlib import Path

from bot.repo.checkout import scan_checkout
from bot.repo.origin import Published
from bot.watch import once as once_module
from bot.watch.fixes import prepare_fixes
from bot.watch.folder import has_digest
from tests.support.command_line import INT64BOT
from tests.support.github.kernels import faulty, fixed
from tests.support.github.operations import autograd, widened
from tests.support.repositories import commit_files, git

LOCAL = 'repositories = ["./one"]\n'


def test_a_faulty_commit_is_new_then_open_and_its_patch_makes_it_fixed(once):
    commit_files("one", {"a.py": faulty("a")})
    first = once(LOCAL)
    assert (first.status, first.news) == (0, {"a_kernel": ("new", "first scan")})
    assert first.out.startswith("1 new operation, 0 fixed, 0 still open. Repositories: 1 scanned.\n")

    commit_files("one", {"ops/b é.py": faulty("b").replace("\n", "\r\n")})
    second = once()
    assert second.news == {"b_kernel": ("new", "commit")}
    old, new = second.digest["findings"]
    assert (old["patch"], old["first_seen"]) == tuple(
        map(first.digest["findings"][0].get, ["patch", "first_seen"])
    )
    assert "b_kernel" in (second.folder / new["description"]).read_text()

    third = once()
    assert (third.news, third.outcomes) == ({}, {"one": "unchanged"})

    git("one", "apply", third.folder / new["patch"])
    commit_files("one", {})
    assert once().news == {"b_kernel": ("fixed", "commit")}
    trend = once().digest["trend"]
    assert [(run["new"], run["open"], run["fixed"]) for run in trend] == [
        (1, 0, 0),
        (1, 1, 0),
        (0, 2, 0),
        (0, 1, 1),
        (0, 1, 0),
    ]


def test_what_only_looks_fixed_or_new_is_not_called_so(once):
    names = ("moved", "renamed", "broken", "deleted", "silenced", "excluded")
    commit_files("one", {f"{name}.py": faulty(name) for name in names} | {"hidden.py": faulty("hidden")})
    once(f'{LOCAL}exclude = ["hidden.py"]')
    changes = {
        "moved.py": None,
        "ops/moved.py": "# A comment.\n" + faulty("moved"),
        "renamed.py": faulty("other"),
        "broken.py": faulty("broken") + "def (",
        "deleted.py": None,
        "silenced.py": faulty("silenced").replace("+ cols\n", "+ cols  # int64bot: ignore\n"),
    }
    commit_files("one", changes)
    assert once(f'{LOCAL}exclude = ["excluded.py"]').news == {
        "broken_kernel": ("open", "not analysed"),
        "deleted_kernel": ("fixed", "removed"),
        "silenced_kernel": ("dropped", "left out"),
        "excluded_kernel": ("dropped", "left out"),
        "hidden_kernel": ("new", "settings or analyser"),
    }
    commit_files("one", {"broken.py": faulty("broken")})
    assert once().news == {}


def test_other_settings_or_another_analyser_mean_another_scan(once, monkeypatch):
    commit_files("one", {"a.py": faulty("a")})
    once(LOCAL)
    assert once(f'schedule = "@weekly"\n{LOCAL}').outcomes == {"one": "unchanged"}
    assert once(f"gpu_memory_gib = 1\n{LOCAL}").digest["counts"] == {
        "new": 0,
        "open": 0,
        "fixed": 0,
        "dropped": 1,
    }
    monkeypatch.setattr("bot.watch.records.analyser_digest", lambda: "another build")
    assert once().outcomes == {"one": "scanned"}


def test_a_failing_repository_is_reported_keeps_its_findings_and_stops_no_other(once, github):
    good, flaky = (github.create(f"acme/{name}", {"a.py": faulty(name)}) for name in ("good", "flaky"))
    good.commit({"b.py": faulty("b")}, "next")
    github.create("acme/empty")
    github.create("acme/misset", {".github/int64bot.toml": "exclud = []\n"})
    text = f"""repositories = [
        "{github.url}/acme/good.git", "acme/flaky.git", "acme/missing", "acme/empty",
        "acme/misset", "./nowhere",
        {{repo = "acme/good", branch = "next"}}, {{repo = "acme/good", branch = "gone"}},
    ]"""
    first = once(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert (first.status, first.digest["counts"]["new"]) == (1, 4)
    for name, reason in {
        "acme/missing": "no such repository",
        "acme/empty": "has no commits",
        "acme/misset": "unknown key `exclud`",
        "nowhere": "no such folder",
        "acme/good (gone)": "has no branch gone",
    }.items():
        assert reason in first.repository(name)["error"] and f"failed: {name}: " in first.err
    assert github.take_writes() == []

    flaky.private = True
    second = once('repositories = ["acme/flaky", "acme/good"]')
    assert second.outcomes == {"acme/flaky": "failed", "acme/good": "unchanged"}
    assert second.digest["counts"] == {"new": 0, "open": 2, "fixed": 0, "dropped": 0}
    assert not any(b"command=fetch" in request.body for request in github.requests)
    assert len(os.listdir("data/clones")) == 2


def test_news_outlasts_a_run_that_is_cut_short_and_a_rewritten_history(once, monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    commit_files("one", {"a.py": faulty("a"), "b.py": faulty("b")})
    once(LOCAL)
    commit_files("one", {"a.py": fixed("a"), "b.py": fixed("b"), "c.py": faulty("c")})
    with monkeypatch.context() as patch:
        patch.setattr(once_module.Ledger, "finish", interrupt)
        assert once().status == 130
    git("one", "checkout", "--orphan", "rewritten")
    commit_files("one", {"b.py": faulty("b")})
    with monkeypatch.context() as patch:
        patch.setattr(once_module, "write_digest", interrupt)
        assert once().status == 130
    last = once()
    (second,) = last.folder.glob("*-run-2.md")
    assert "**1 new, 1 fixed, 1 still open.**" in second.read_text() and last.news == {}


def test_ctrl_c_does_not_wait_for_a_silent_host():
    with socket.create_server(("127.0.0.1", 0)) as host:
        Path("kernels.toml").write_text(f'repositories = ["http://127.0.0.1:{host.getsockname()[1]}/a/b"]')
        host.settimeout(60)
        # A shell leaves the signal ignored in what it starts in the background.
        command = ["env", "--default-signal=INT", *INT64BOT, "watch", "kernels.toml", "--once"]
        with subprocess.Popen(command) as process, host.accept()[0]:
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 130


def test_a_digest_from_a_lost_database_does_not_pass_for_the_new_one_of_its_number(once):
    commit_files("one", {"README.md": ""})
    run = once(LOCAL)
    assert has_digest(run.folder, run.digest)
    assert not has_digest(run.folder, run.digest | {"finished_at": "later"})


def test_old_digests_and_their_patches_are_deleted_and_nothing_else(once):
    commit_files("one", {"a.py": faulty("a")})
    folder = once(f"keep = 2\n{LOCAL}").folder
    for name in ("notes.json", "patches/mine.patch"):
        (folder / name).touch()
    commit_files("one", {"a.py": fixed("a")})
    once()
    assert len(os.listdir(folder / "patches")) == 3
    once()
    assert os.listdir(folder / "patches") == ["mine.patch"]
    assert sorted(file.name[-10:] for file in folder.glob("*.json")) == [
        "atest.json",
        "notes.json",
        "run-2.json",
        "run-3.json",
    ]


def test_two_runs_of_one_list_do_not_overlap(once):
    Path("data").mkdir()
    with open("data/watch-kernels.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        run = once(LOCAL)
    assert run.status == 2 and "is still running the list kernels" in run.err


def test_a_finding_without_a_patch_says_why_and_so_does_one_without_time(once):
    commit_files("one", {"a.py": faulty("a"), ".github/int64bot/body.md.j2": "{{ nonsense }}"})
    (finding,) = once(LOCAL).digest["findings"]
    assert finding["patch"] is None and "body.md.j2:1: UndefinedError" in finding["no_fix"]

    scan = scan_checkout(Path("one").resolve())
    fixes = prepare_fixes(scan, Published(), scan.report.operations, [], None, "", deadline=0)
    assert not fixes.complete and [*fixes.why_none.values()] == ["time ran out; the next run goes on"]


def test_each_finding_of_an_operation_has_the_patch_for_all_of_it(once):
    files = autograd("norm")
    commit_files("one", files | {".github/int64bot.toml": "[pull_request]\nmax_files = 1\n"})
    run = once(LOCAL)
    (patch,) = {finding["patch"] for finding in run.digest["findings"]}
    git("one", "apply", run.folder / patch)
    assert [Path("one", name).read_text() for name in files] == list(map(widened, files.values()))
