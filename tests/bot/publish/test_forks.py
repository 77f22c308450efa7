import pytest

from bot.publish.branch import BRANCH
from tests.support.github.kernels import fixed

FORK = "POST /repos/acme/kernels/forks"
OPEN = "POST /repos/acme/kernels/pulls"
WORKFLOW = {".github/workflows/ci.yml": "on: push\n"}


@pytest.fixture
def send(pr, upstream):
    upstream.writers.clear()
    return lambda: pr("acme/kernels", "--fork", "--yes")


def test_waits_for_a_new_fork_even_if_the_answer_was_lost(send, github, upstream):
    github.new_forks_unready_for = 3
    github.fail(FORK, 502, after_effect=True)
    assert send().last_line.startswith("Opened")
    (pull,) = upstream.pulls
    assert pull.head.full_name == "sender/kernels" and len(github.repositories) == 2
    assert pull.head.read(BRANCH, "scale.py").decode() == fixed("scale")
    assert list(upstream.branches()) == ["main"]


def test_gives_up_on_a_fork_after_five_minutes(send, github, waits):
    github.new_forks_unready_for = 1000
    assert "not ready" in send().error
    assert 300 <= sum(waits) < 320


def test_a_namesake_that_is_no_fork_is_never_touched(send, github, upstream):
    namesake = github.create("sender/kernels", {"notes.md": "mine\n"})
    send()
    assert upstream.pulls[0].head.full_name == "sender/kernels-1"
    assert list(namesake.branches()) == ["main"]

    github.take_writes()
    assert send().last_line.startswith("Already up to date")
    assert github.take_writes() == []


def test_a_stale_fork_of_another_name_is_reused_and_synced(send, github, upstream):
    fork = github.fork(upstream, "sender", "my-kernels")
    head = upstream.commit(WORKFLOW)
    assert send().last_line.startswith("Opened")
    assert (upstream.pulls[0].head, fork.branches()["main"]) == (fork, head)


def test_a_fork_with_commits_of_its_own_is_not_merged_into(send, github, upstream):
    fork = github.fork(upstream, "sender")
    own = fork.commit({"notes.md": "mine\n"})
    upstream.commit(WORKFLOW)
    assert "sync the fork on GitHub, or give the token the `workflow` scope" in send().error
    assert fork.branches() == {"main": own}


def test_a_persons_branch_in_a_fork_that_is_found_late_is_left_alone(send, github, upstream):
    fork = github.fork(upstream, "sender", "my-kernels")
    own = fork.commit({"notes.md": "mine\n"}, BRANCH)
    assert "somebody committed" in send().last_line
    assert fork.branches()[BRANCH] == own


def test_naming_ones_own_fork_points_to_upstream(pr, github, upstream):
    github.fork(upstream, "sender")
    assert "name acme/kernels" in pr("sender/kernels", "--fork", "--yes").error
