"""`scan --since`, through the command's own entrance, on real repositories."""

import json
import os
import subprocess
import tempfile
from contextlib import chdir
from dataclasses import dataclass

import pytest

from bot.cli import main
from tests.support.command_line import FAULTY, FIXED, KERNEL, LAUNCH, write_files
from tests.support.gaps import TOO_MANY, USES_HELPER, helper
from tests.support.github.kernels import faulty, fixed
from tests.support.github.operations import autograd, widened
from tests.support.repositories import commit_files, git, snapshot

A, B = faulty("a"), faulty("b")
HOST = f"import triton\nfrom kernel import scale_kernel\n{LAUNCH}"
GUARDED = HOST.replace("    scale_kernel[", "    assert x.numel() < 2**31\n    scale_kernel[")
CUDA = """\
#include "types.h"
__global__ void clear(float* out, index_t hidden_size) {
  int token = blockIdx.x;
  out[token * hidden_size] = 0;
}
void run(float* out, int num_tokens, index_t hidden_size) { clear<<<num_tokens, 1>>>(out, hidden_size); }
"""
# Nothing calls its own launcher, so that its confidence comes from another file.
PRIVATE = KERNEL + LAUNCH.replace("def scale", "def _scale")
NORM = autograd("norm")
WIDE, NARROW = "typedef long long index_t;\n", "typedef int index_t;\n"


@dataclass
class Outcome:
    status: int
    found: list
    skipped: list
    said: str


@pytest.fixture
def since(capsys):
    def run(folder, revision, *options):
        with chdir(folder):
            status = main(["scan", "-j1", "--format=json", f"--since={revision}", *options])
        out, err = capsys.readouterr()
        report = json.loads(out) if status < 2 else {"findings": [], "skipped": []}
        found = [f"{finding['path']}:{finding['function']}" for finding in report["findings"]]
        assert status == 2 or status == bool(found or [s for s in report["skipped"] if not s["accepted"]])
        return Outcome(status, found, [file["path"] for file in report["skipped"]], err)

    return run


def change(folder, files):
    for name, content in files.items():
        (folder / name).unlink() if content is None else write_files(folder, {name: content})


CHANGES = {
    "nothing": ({"a.py": A}, {}, []),
    "a new file": ({"a.py": A}, {"b.py": B}, ["b.py:b_kernel"]),
    "a cast removed": ({"a.py": A, "b.py": fixed("b")}, {"b.py": B}, ["b.py:b_kernel"]),
    "a second kernel": ({"a.py": A}, {"a.py": B + A}, ["a.py:b_kernel"]),
    "moved lines": ({"a.py": A}, {"a.py": "# note\n" * 9 + A}, []),
    "a renamed file": ({"a.py": A}, {"a.py": None, 'ops/ö \n".py': A}, []),
    "file and kernel renamed": ({"a.py": A}, {"a.py": None, "b.py": A.replace("a_kernel", "k")}, []),
    "moved to another file": ({"a.py": A, "b.py": ""}, {"a.py": "", "b.py": A}, []),
    "moved out of the tests": ({"tests/a.py": A}, {"tests/a.py": None, "a.py": A}, []),
    "a folder in a file's place": ({"a.py": A}, {"a.py": None, "a.py/a.py": A}, []),
    "a copy": ({"a.py": A}, {"b.py": A}, ["b.py:a_kernel"]),
    "line endings": ({"a.py": A}, {"a.py": (B + A).replace("\n", "\r\n")}, ["a.py:b_kernel"]),
    "a guard removed": (
        {"kernel.py": KERNEL, "host.py": GUARDED},
        {"host.py": HOST},
        ["kernel.py:scale_kernel"],
    ),
    "a launch reworded": ({"kernel.py": KERNEL, "host.py": HOST}, {"host.py": HOST + "# note\n"}, []),
    "a deleted test's launch": ({"kernel.py": KERNEL, "tests/t.py": GUARDED}, {"tests/t.py": None}, []),
    "a narrower header": ({"k.cu": CUDA, "types.h": WIDE}, {"types.h": NARROW}, ["k.cu:clear"]),
    "a header reworded": ({"k.cu": CUDA, "types.h": NARROW}, {"types.h": NARROW + "// note\n"}, []),
    "medium confidence": ({"a.py": A}, {"kernel.py": KERNEL}, ["kernel.py:scale_kernel"]),
    "a syntax error mended": ({"a.py": A + "def ("}, {"a.py": A}, []),
    "small enough to read now": ({"a.py": A + "\0"}, {"a.py": A}, []),
    "no longer excluded": (
        {"a.py": A, ".github/int64bot.toml": 'exclude = ["a.py"]'},
        {".github/int64bot.toml": None, "b.py": ""},
        [],
    ),
    "a caller in another file": ({"kernel.py": PRIVATE, "host.py": HOST}, {"kernel.py": PRIVATE + "#\n"}, []),
    "dead code gets a caller": ({"kernel.py": PRIVATE}, {"host.py": HOST}, ["kernel.py:scale_kernel"]),
    "one more in an old operation": (
        NORM | {"norm_backward.py": widened(NORM["norm_backward.py"])},
        NORM,
        ["norm_backward.py:norm_backward_kernel"],
    ),
    "an ignored file": ({".gitignore": "b.py"}, {"b.py": B}, []),
}


@pytest.mark.parametrize(("before", "after", "new"), CHANGES.values(), ids=CHANGES)
def test_only_what_the_change_brings_is_shown_committed_or_not(tmp_path, since, before, after, new):
    old = commit_files(tmp_path, before)
    change(tmp_path, after)
    assert since(tmp_path, old).found == new
    commit_files(tmp_path, {})
    assert since(tmp_path, old).found == new


def test_what_the_other_branch_did_meanwhile_does_not_count(tmp_path, since):
    commit_files(tmp_path, {"a.py": A})
    git(tmp_path, "branch", "topic")
    commit_files(tmp_path, {"a.py": fixed("a"), "b.py": B})
    git(tmp_path, "switch", "--quiet", "topic")
    commit_files(tmp_path, {"b.py": B})
    outcome = since(tmp_path, "main")
    assert outcome.found == ["b.py:b_kernel"]
    assert outcome.said == "note: --since leaves out 1 finding that the change did not bring\n"


def test_what_an_unfinished_merge_brings_in_is_not_new(tmp_path, since):
    commit_files(tmp_path, {})
    git(tmp_path, "branch", "topic")
    commit_files(tmp_path, {"a.py": A})
    git(tmp_path, "switch", "--quiet", "topic")
    commit_files(tmp_path, {"b.py": B})
    git(tmp_path, "merge", "--quiet", "--no-commit", "main")
    write_files(tmp_path, {"scale.py": FAULTY})
    assert since(tmp_path, "HEAD").found == ["scale.py:scale_kernel"]
    assert since(tmp_path, "main").found == ["b.py:b_kernel", "scale.py:scale_kernel"]


def test_before_the_first_commit_all_is_new_but_tracked_leaves_out_the_rest(tmp_path, since):
    git(write_files(tmp_path, {"a.py": A, "b.py": B}), "init", "--quiet")
    git(tmp_path, "add", "a.py")
    assert since(tmp_path, "HEAD").found == ["a.py:a_kernel", "b.py:b_kernel"]
    assert since(tmp_path, "HEAD", "--tracked").found == ["a.py:a_kernel"]


def test_a_named_path_is_told_a_move_from_a_copy(tmp_path, since):
    commit_files(tmp_path, {"a.py": A, "b.py": B})
    change(tmp_path, {"a.py": "", "b.py": B + "# note\n", "ops/both.py": A + B, "scale.py": FAULTY})
    assert since(tmp_path / "ops", "HEAD", "both.py").found == ["both.py:b_kernel"]


def test_all_shows_new_findings_of_low_confidence_and_no_old_ones(tmp_path, since):
    doubtful = KERNEL + "    return x\n"  # a helper that nothing calls
    commit_files(tmp_path, {"old.py": doubtful})
    write_files(tmp_path, {"new.py": doubtful.replace("scale_", "other_")})
    assert since(tmp_path, "HEAD").found == []
    assert since(tmp_path, "HEAD", "--all").found == ["new.py:other_kernel"]
    write_files(tmp_path, {"old.py": FAULTY})
    assert since(tmp_path, "HEAD", "--all").found == ["new.py:other_kernel", "old.py:scale_kernel"]


def test_only_a_changed_file_is_listed_as_skipped(tmp_path, since):
    commit_files(tmp_path, {"old.py": KERNEL + "def (", "large.h": "/" * 2**22, "binary.h": "\0"})
    assert since(write_files(tmp_path, {"new.py": KERNEL + "def ["}), "HEAD").skipped == ["new.py"]


def test_an_old_link_out_of_the_checkout_is_no_change(tmp_path, since):
    root = write_files(tmp_path, {"outside.py": A, "repo/a.py": ""}) / "repo"
    (root / "old.py").symlink_to("../outside.py")
    commit_files(root, {"a.py": FIXED})
    git(root, "add", "old.py")
    git(root, "commit", "--quiet", "--allow-empty", "--message=Link")
    (root / "new.py").symlink_to("../outside.py")
    assert since(root, "HEAD").skipped == ["new.py"]


def test_a_gap_that_a_change_brings_to_an_untouched_file_counts(tmp_path, since):
    commit_files(tmp_path, {"kernel.py": USES_HELPER, "helper.py": helper(1)})
    assert since(tmp_path, "HEAD").status == 0
    write_files(tmp_path, {"helper.py": helper(TOO_MANY)})
    assert "kernel.py" in since(tmp_path, "HEAD").skipped
    commit_files(tmp_path, {"helper.py": helper(TOO_MANY)})
    assert since(write_files(tmp_path, {"other.py": FIXED}), "HEAD").status == 0


def test_a_sparse_linked_work_tree_with_sha256_has_lost_no_files(tmp_path, since):
    main, linked = tmp_path / "main", tmp_path / "linked"
    git(tmp_path, "init", "--quiet", "--object-format=sha256", main)
    commit_files(main, {"away/a.py": A, "here/b.py": B})
    git(main, "worktree", "add", "--quiet", linked)
    git(linked, "sparse-checkout", "set", "here")
    assert since(write_files(linked, {"here/a.py": A}), "HEAD").found == ["here/a.py:a_kernel"]


def test_a_url_is_cloned_with_its_history(tmp_path, since):
    commit_files(tmp_path / "upstream", {"a.py": A})
    commit_files(tmp_path / "upstream", {"b.py": B})
    assert since(tmp_path, "HEAD~", (tmp_path / "upstream").as_uri()).found == ["b.py:b_kernel"]


def test_nothing_of_the_checkout_runs_or_changes(tmp_path, since, monkeypatch):
    root, trace = tmp_path / "checkout", tmp_path / "ran"
    commit_files(root, {"a.py": A, "scale.py": FIXED, ".gitattributes": "* filter=own diff=own\n"})
    hooks = ("post-checkout", "post-index-change", "reference-transaction")
    for name in hooks:
        write_files(root, {f".git/hooks/{name}": f"#!/bin/sh\ntouch {trace}\ncat\n"})
        (root / ".git/hooks" / name).chmod(0o755)
    for key in (
        "filter.own.clean",
        "filter.own.smudge",
        "diff.own.textconv",
        "diff.external",
        "core.fsmonitor",
    ):
        git(root, "config", key, root / ".git/hooks" / hooks[0])
    write_files(root, {"scale.py": FAULTY})

    def state():
        return snapshot(root), {path: path.stat().st_mtime_ns for path in root.rglob("*")}

    before = state()
    # As git sets them for a hook.
    monkeypatch.setenv("GIT_DIR", str(root / ".git"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(root / ".git/index"))
    assert since(root, "HEAD").found == ["scale.py:scale_kernel"]
    assert state() == before and not trace.exists()


def refusal(outcome):
    assert outcome.status == 2 and outcome.said.count("\n") == 1
    return outcome.said


@pytest.mark.parametrize("revision", ["mian", "", "--output=x", "HEAD..HEAD", "^HEAD", "HEAD:a.py", "a\nb"])
def test_a_bad_revision_is_named(tmp_path, since, revision):
    commit_files(tmp_path, {"a.py": A})
    assert f"no commit {revision!r}" in refusal(since(tmp_path, revision))
    assert sorted(os.listdir(tmp_path)) == [".git", "a.py"]


def test_a_clone_that_lacks_the_past_says_how_to_get_it(tmp_path, since):
    upstream = tmp_path / "upstream"
    first = commit_files(upstream, {"scale.py": FIXED})
    git(upstream, "branch", "release")
    commit_files(upstream, {"scale.py": FAULTY})
    git(upstream, "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "--quiet", "--depth=1", "--no-single-branch", upstream.as_uri(), "shallow")
    git(tmp_path, "clone", "--quiet", "--filter=blob:none", upstream.as_uri(), "partial")
    for revision in ("HEAD~", "origin/release"):
        assert "git fetch --unshallow" in refusal(since(tmp_path / "shallow", revision))
    assert since(tmp_path / "shallow", "HEAD").status == 0
    assert "partial clone" in refusal(since(tmp_path / "partial", first))
    git(tmp_path / "partial", "diff", first)
    assert since(tmp_path / "partial", first).status == 1


def test_no_checkout_and_no_common_commit_are_one_line_each(tmp_path, since):
    assert "not in a git checkout" in refusal(since(tmp_path, "HEAD"))
    commit_files(tmp_path, {"a.py": A})
    git(tmp_path, "switch", "--quiet", "--orphan", "other")
    commit_files(tmp_path, {"b.py": B})
    assert "no commit in common" in refusal(since(tmp_path, "main"))
    assert "not a git repository" in refusal(since(write_files(tmp_path / "in", {".git/x": ""}), "HEAD"))


def test_an_old_name_that_leads_out_of_the_checkout_is_refused(tmp_path, since, monkeypatch):
    root, scratch = tmp_path / "checkout", tmp_path / "scratch"
    commit_files(root, {"a.py": A})
    listing = f"040000 tree {git(root, 'rev-parse', 'HEAD^{tree}')}\t..\n"
    tree = subprocess.run(["git", "mktree"], cwd=root, input=listing, capture_output=True, text=True).stdout
    git(root, "update-ref", "HEAD", git(root, "commit-tree", "-m", "odd", tree.strip()))
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    assert "../a.py" in refusal(since(root, "HEAD"))
    assert list(scratch.iterdir()) == []


def test_tracked_needs_since(capsys):
    assert main(["scan", "--tracked"]) == 2 and "needs --since" in capsys.readouterr().err
