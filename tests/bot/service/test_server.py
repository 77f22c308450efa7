"""Starting, stopping and being killed."""

import pytest

from tests.support.command_line import int64bot
from tests.support.github.kernels import faulty
from tests.support.service.process import app_environment, until

FAULTY = {"a.py": faulty("a")}


def kill_at_each(world, stages, begin):
    """One job, killed a step further on each time. The request has had its effect, and is not answered."""
    step = begin
    for stage in stages:
        gate = world.github.hold(stage, after_effect=True)
        step()
        with gate:
            world.server.kill()
        step = world.server.start
    step()
    world.server.settle()


def test_kill_9_at_each_stage_ends_in_one_pull_request(own_world):
    world = own_world()
    repository = world.quietly_installed(FAULTY)
    stages = [
        "/access_tokens",
        "upload-pack fetch",
        "GET /users/",
        "/git/commits",
        "POST .*receive-pack",
        "POST .*/pulls$",
    ]
    kill_at_each(world, stages, lambda: world.push(repository, {}, wait=False))
    writes = world.take_writes()
    assert [pull.state for pull in repository.pulls] == ["open"]
    assert sum(write.endswith(("/pulls", "receive-pack")) for write in writes) == 2


def test_kill_9_at_each_write_of_a_review_repeats_no_comment(own_world):
    world = own_world()
    repository = world.quietly_installed({"README.md": ""})
    pull = world.propose(repository, FAULTY, draft=True)
    pull.head.commit({"README.md": "Ready\n"}, "feature")
    pull.draft = False
    # Nothing but the durable queue remembers this command: the look around at each start would not find it.
    stages = ["POST .*/check-runs", "POST .*/reviews", "POST .*/issues/1/comments"]
    kill_at_each(world, stages, lambda: world.comment(pull, "/int64bot rescan", wait=False))
    assert [run["head_sha"] for run in repository.check_runs].count(pull.commit) == 1
    assert len(pull.reviews) == len(pull.line_comments) == len(world.answers(pull)) == 1


def test_sigterm_lets_a_job_finish_and_puts_back_one_that_will_not(own_world):
    world = own_world(shutdown_seconds=600)
    server, repository = world.server, world.installed({"README.md": ""})
    gate = world.github.hold("POST .*/git/commits")
    world.push(repository, FAULTY, wait=False)
    with gate:
        server.process.terminate()
        until(lambda: server.logged("stopping"))
    assert (server.process.wait(), len(repository.pulls)) == (0, 1)

    server.environment["INT64BOT_SHUTDOWN_SECONDS"] = "0"
    server.start()
    gate = world.github.hold("GET .*/pulls/2$")
    pull = world.propose(repository, {"b.py": faulty("b")}, wait=False)
    with gate:
        server.process.terminate()
        assert server.process.wait() == 0
    server.start()
    server.settle()
    assert len(pull.reviews) == 1 and not server.logged("job failed")


def test_a_job_whose_process_is_killed_is_tried_again(world):
    gate = world.github.hold("POST .*/git/commits")
    repository = world.installed(FAULTY, wait=False)
    with gate:
        world.server.job().kill()
    world.server.settle()
    (failure,) = world.server.logged("job failed", repository=repository.id)
    assert "died" in failure["reason"] and len(repository.pulls) == 1


@pytest.mark.parametrize("secret", ["", "  "])
def test_it_refuses_to_start_without_a_secret(github, tmp_path, secret):
    done = int64bot(
        tmp_path, "serve", env=app_environment(github, tmp_path) | {"INT64BOT_WEBHOOK_SECRET": secret}
    )
    assert done.returncode == 2
    assert done.stderr == "error: set INT64BOT_WEBHOOK_SECRET, or run `int64bot app create`\n"
