"""The life of a pull request, through the command line, against the stand-in."""

import pytest

from bot.publish.branch import BRANCH
from tests.support.command_line import KERNEL
from tests.support.github.kernels import faulty, fixed
from tests.support.github.operations import autograd, widened
from tests.support.repositories import git

PUSH = "POST /acme/kernels.git/git-receive-pack"
OPEN = "POST /repos/acme/kernels/pulls"
EDIT = "PATCH /repos/acme/kernels/pulls/1"
SETTINGS = ".github/int64bot.toml"


@pytest.fixture
def send(pr, upstream):
    return lambda *args: pr("acme/kernels", "--yes", *args)


@pytest.fixture
def pull(send, github, upstream):
    assert send().last_line == f"Opened {github.url}/acme/kernels/pull/1"
    assert github.take_writes() == [PUSH, OPEN]
    return upstream.pulls[0]


def test_opens_one_commit_and_then_writes_nothing_though_upstream_moves(send, github, upstream, pull):
    base = upstream.branches()["main"]
    assert upstream.read(BRANCH, "scale.py").decode() == fixed("scale")
    assert git(upstream.folder, "log", "--format=%P %an", f"main..{BRANCH}") == f"{base} sender"
    assert "Signed-off-by" not in git(upstream.folder, "log", BRANCH)
    assert f"{github.url}/acme/kernels/blob/{base}/scale.py#L" in pull.body

    upstream.commit({"README.md": "Kernels\n"})
    assert send().last_line.startswith("Already up to date")
    assert github.take_writes() == []


def test_updates_in_place_and_keeps_what_people_wrote(send, github, upstream, pull):
    pull.title, pull.body = "[Bugfix] Retitled", f"Ran it.\r\n\r\n{pull.body}\r\n\r\nThanks!"
    upstream.commit({"shift.py": faulty("shift")})
    assert send().last_line.startswith("Updated")
    assert github.take_writes() == [PUSH, EDIT]
    assert upstream.changed_by(BRANCH) == ["scale.py", "shift.py"]
    assert pull.title == "[Bugfix] Retitled"
    assert pull.body.startswith("Ran it.") and pull.body.endswith("Thanks!") and "shift_kernel" in pull.body


def test_other_sizes_change_the_description_but_not_the_branch(send, github, pull):
    send("--assume", "seq_len=777777")
    assert github.take_writes() == [EDIT]
    assert "777,777" in pull.body


def test_leaves_a_branch_that_a_person_committed_to(send, github, upstream, pull):
    upstream.commit({"test_scale.py": "assert True\n"}, BRANCH)
    upstream.commit({"shift.py": faulty("shift")})
    result = send()
    assert (result.status, github.take_writes()) == (1, [])
    assert "somebody committed" in result.last_line


def test_a_commit_that_arrives_during_the_run_survives(send, github, upstream, pull):
    upstream.commit({"shift.py": faulty("shift")})
    upstream_fetches = "GET /acme/kernels.git/info/refs"
    theirs = []

    def commit_just_before_the_push():
        if github.requests[-1].query["service"] == "git-receive-pack":
            theirs.append(upstream.commit({"notes.md": "mine\n"}, BRANCH))
        else:
            github.before(upstream_fetches, commit_just_before_the_push)

    github.before(upstream_fetches, commit_just_before_the_push)
    assert "somebody pushed" in send().error
    assert [upstream.branches()[BRANCH]] == theirs
    assert "shift_kernel" not in pull.body


def test_what_was_closed_unmerged_is_not_offered_again_even_if_moved(send, github, upstream, pull):
    pull.close()
    upstream.commit({"scale.py": f"# Scales rows.\n{faulty('scale')}", "shift.py": faulty("shift")})
    assert send().last_line.endswith("/pull/2")
    assert upstream.changed_by(BRANCH) == ["shift.py"]

    upstream.pulls[1].close()
    github.largest_page = 1
    github.take_writes()
    result = send("--fork")
    assert "Nothing to propose" in result.out and result.err.count("was closed unmerged") == 2
    assert github.take_writes() == []


def test_settings_shape_the_batch_and_the_next_follows_a_merge(send, upstream):
    settings = '[pull_request]\nmax_files = 1\ntitle_prefix = "[Kernel]"\nsign_off = true\n'
    upstream.commit({SETTINGS: settings, "shift.py": faulty("shift")})
    send()
    (first,) = upstream.pulls
    assert first.title.startswith("[Kernel] ") and upstream.changed_by(BRANCH) == ["scale.py"]
    shown = "--format=%an <%ae>%n%(trailers:key=Signed-off-by,valueonly)"
    author, signer = git(upstream.folder, "log", "-1", shown, BRANCH).splitlines()
    assert author == signer

    upstream.commit({"notes.md": "A maintainer's addition\n"}, BRANCH)
    first.merge()
    assert send().last_line.endswith("/pull/2")
    assert upstream.changed_by(BRANCH) == ["shift.py"]


def test_a_file_that_no_longer_parses_is_not_dropped_from_the_pull_request(send, github, upstream, pull):
    upstream.commit({"scale.py": faulty("scale") + "def (", "shift.py": faulty("shift")})
    assert "skipped a file" in send().last_line
    assert github.take_writes() == []


def test_a_lost_answer_to_any_write_never_repeats_it(send, github, upstream):
    for write in (PUSH, OPEN, EDIT):
        github.fail(write, 502, after_effect=True)
    assert send().last_line.endswith("/pull/1")
    assert send("--assume", "seq_len=777777").last_line.startswith("Updated")
    assert github.take_writes() == [PUSH, OPEN, EDIT]


def test_a_write_that_had_no_effect_is_repeated(send, github, upstream):
    github.fail(PUSH, 502)
    github.fail(OPEN, None)
    assert send().last_line.endswith("/pull/1")
    assert github.take_writes() == [PUSH, PUSH, OPEN, OPEN]


def test_a_run_that_died_after_its_push_is_finished_by_the_next(send, github, upstream):
    github.fail(OPEN, 503, times=4)
    assert "503" in send().error
    github.take_writes()
    assert send().last_line.endswith("/pull/1")
    assert github.take_writes() == [OPEN]


def test_follows_a_rename_and_a_default_branch_of_any_name(pr, github):
    repository = github.create(
        "sender/old", {"scale.py": faulty("scale")}, default_branch="dev", private=True
    )
    github.rename(repository, "sender/new")
    assert pr("sender/old", "--yes", "--fork").last_line.endswith("/sender/new/pull/1")
    assert repository.pulls[0].base_branch == "dev"


def test_a_workflow_token_can_send_but_not_fork(send, github, upstream, monkeypatch):
    upstream.writers.add("actions[bot]")
    monkeypatch.setenv("GITHUB_TOKEN", github.token_for("actions[bot]"))
    assert "needs a user's token" in send("--fork").error
    assert send().last_line.startswith("Opened")


@pytest.mark.parametrize(
    ("fields", "options", "message"),
    [
        ({"archived": True}, ["--fork"], "is archived"),
        ({"has_pull_requests": False}, ["--fork"], "turned pull requests off"),
        ({"pull_request_creation_policy": "collaborators_only"}, ["--fork"], "collaborators only"),
        ({}, [], "add --fork"),
        ({}, ["--fork"], "acme/closed is empty"),
    ],
)
def test_a_repository_that_cannot_take_it_gets_one_line(pr, github, fields, options, message):
    github.create("acme/closed", fields=fields)
    assert message in pr("acme/closed", "--yes", *options).error
    assert github.take_writes() == []


def test_a_half_fix_that_is_open_is_finished_in_place_and_a_refusal_covers_the_operation(pr, github):
    files = autograd("norm")
    half = {**files, "norm_backward.py": widened(files["norm_backward.py"])}
    repository = github.create("sender/norm", half | {SETTINGS: "[pull_request]\nmax_files = 1\n"})
    assert pr("sender/norm", "--yes").last_line.startswith("Opened")
    repository.commit(files)
    assert pr("sender/norm", "--yes").last_line.startswith("Updated")
    (pull,) = repository.pulls
    assert repository.changed_by(BRANCH) == ["norm_backward.py", "norm_forward.py"]

    pull.close()
    another = "    tl.store(x_ptr + tl.program_id(0) * n_cols, 0.0)\n"
    repository.commit({"norm_forward.py": widened(files["norm_forward.py"]) + another})
    assert "Nothing to propose" in pr("sender/norm", "--yes", "--path", "norm_forward.py").out


def test_medium_confidence_is_sent_on_request_with_its_doubt(pr, github):
    repository = github.create("sender/unseen", {"a.py": KERNEL})
    assert "Nothing to propose" in pr("sender/unseen", "--yes").out
    assert pr("sender/unseen", "--yes", "--confidence", "medium").last_line.startswith("Opened")
    assert "**Uncertain:** no launch of this kernel was found" in repository.pulls[0].body
