"""Nothing is lost to a missed event, a passing refusal, or what an earlier job left behind."""

import sqlite3
from contextlib import closing
from random import Random

import pytest
import requests

from bot.jobs import database
from bot.jobs.job import Job, Kind
from bot.jobs.queue import Queue
from tests.support.github.kernels import faulty, fixed
from tests.support.service import payloads
from tests.support.service.process import until

FAULTY, FIXED = {"a.py": faulty("a")}, {"a.py": fixed("a")}


@pytest.mark.parametrize(("status", "times"), [(422, 1), (404, 2)])
def test_a_refused_token_is_not_taken_for_an_uninstall(world, status, times):
    repository = world.installed(FIXED)
    world.github.fail("POST .*/access_tokens", status, times=times)
    world.push(repository, FAULTY)
    assert len(repository.pulls) == 1
    assert repository.full_name in world.server.get("/")


def test_the_sweep_at_start_scans_only_after_a_missed_push_or_an_upgrade(own_world):
    world = own_world()
    pushed, idle, outdated = (world.installed(FIXED) for _ in range(3))
    world.server.kill()
    pushed.commit(FAULTY)
    with closing(sqlite3.connect(world.server.data / "int64bot.sqlite")) as database, database:
        older = "UPDATE repositories SET snapshot = json_set(snapshot, '$.analyser', 'older') WHERE id = ?"
        database.execute(older, [outdated.id])
    world.server.start()
    world.server.settle()
    assert len(pushed.pulls) == 1
    assert [len(world.server.logged("scanning", repository=each.id)) for each in (idle, outdated)] == [1, 2]


def test_the_sweep_on_a_timer_catches_a_missed_push(own_world):
    world = own_world(sweep_seconds=2)
    repository = world.quietly_installed(FIXED)
    until(lambda: world.server.logged("job ended", repository=repository.id))
    repository.commit(FAULTY)
    until(lambda: repository.pulls, "the pull request")
    assert world.server.logged("scanning", repository=repository.id)[-1]["delivery"] == "timer"


def test_a_clone_is_deleted_after_an_uninstall_even_if_the_database_was_lost(own_world):
    world = own_world()
    clone = world.server.data / f"clones/{world.installed(FIXED).id}"
    world.server.kill()
    assert clone.exists()
    for file in world.server.data.glob("int64bot.sqlite*"):
        file.unlink()
    world.app.installations.clear()
    world.server.start()
    world.server.settle()
    assert not clone.exists()


def test_a_key_without_a_job_is_released_and_one_with_a_job_is_kept(own_world):
    world = own_world()
    repository = world.installed(FIXED)
    world.server.kill()
    scan = Job(Kind.SCAN, world.app.installation_of(repository).id, repository.id)
    later = Job(Kind.REVIEW, scan.installation, repository.id, number=7)
    engine = database.connect(f"sqlite:///{world.server.data}/int64bot.sqlite")
    Queue(engine).add([later], delay=3600)
    with engine.begin() as connection:
        for job in (scan, Job(Kind.SWEEP)):
            connection.exec_driver_sql("INSERT INTO waiting VALUES (?)", (job.key,))

    world.server.start()
    until(lambda: world.server.logged("job ended", delivery="start", repository=repository.id), "the sweep")
    world.push(repository, FAULTY, wait=False)
    until(lambda: repository.pulls, "the pull request")
    with engine.begin() as connection:
        assert connection.exec_driver_sql("SELECT job_key FROM waiting").scalars().all() == [later.key]
    engine.dispose()


def test_a_job_that_the_database_failed_is_not_ended_by_that(own_world):
    world = own_world(takeover_seconds=3)
    pull = world.propose(world.installed(FIXED), {"README.md": ""})
    with closing(sqlite3.connect(world.server.data / "int64bot.sqlite", timeout=60)) as database:
        database.execute("CREATE TRIGGER bad BEFORE DELETE ON waiting BEGIN SELECT RAISE(FAIL, 'bad'); END")
        world.comment(pull, "/int64bot help", wait=False)
        until(lambda: world.server.logged("job lost"))
        database.execute("DROP TRIGGER bad")
    world.server.settle()
    assert len(world.answers(pull)) == 1


def test_the_health_shows_that_no_job_fits_before_any_delivery_comes(own_world):
    server = own_world(takeover_seconds=3).server
    with closing(sqlite3.connect(server.data / "int64bot.sqlite", timeout=60)) as database:
        database.execute(
            "CREATE TRIGGER bad BEFORE INSERT ON workflow_status BEGIN SELECT RAISE(FAIL, 'bad'); END"
        )
        until(lambda: requests.get(f"{server.url}/healthz").status_code == 503)
        database.execute("DROP TRIGGER bad")
        until(lambda: server.logged("job ended", delivery="recovery"), "the sweep")
        assert not database.execute("SELECT * FROM deliveries").fetchall()
    assert len(server.logged("job started", job="sweep")) == 2


def test_a_new_push_does_not_wait_for_the_retry_of_an_old_one(own_world):
    world = own_world()
    repository = world.installed(FIXED)
    old = Job(Kind.SCAN, world.app.installation_of(repository).id, repository.id, failures=6, postponed=True)
    engine = database.connect(f"sqlite:///{world.server.data}/int64bot.sqlite")
    Queue(engine).add([old], delay=7200)
    engine.dispose()
    world.github.fail(f"GET /repos/{repository.full_name}$", 403, headers={"Retry-After": "2"})
    world.push(repository, FAULTY, wait=False)
    until(lambda: repository.pulls, "the pull request")
    assert world.server.logged("job ended", result="postponed")


def test_a_required_check_does_not_wait_for_a_late_retry(own_world):
    world = own_world()
    repository = world.quietly_installed(FIXED)
    repository.commit(FAULTY, "feature")
    pull = repository.open_pull("maintainer", repository, "feature")
    world.github.fail("upload-pack fetch", 502)
    engine = database.connect(f"sqlite:///{world.server.data}/int64bot.sqlite")
    Queue(engine).add(
        [Job(Kind.REVIEW, world.app.installation_of(repository).id, repository.id, 1, failures=3)]
    )
    engine.dispose()
    until(lambda: repository.meets_required_check(pull.commit), "the check")
    assert world.server.logged("job failed", retry_in=300)


@pytest.mark.parametrize("fault", ["push", "fetch"])
def test_a_refusal_by_the_server_does_not_cost_the_clone(world, fault):
    repository = world.installed(FIXED)
    (mark := world.server.data / f"clones/{repository.id}/checkout/.git/mark").touch()
    if fault == "push":
        repository.refuse_pushes("GH013: Repository rule violations found")
    else:
        world.github.fail("upload-pack fetch", 502)
    world.push(repository, FAULTY)
    assert len(world.server.logged("job failed", repository=repository.id)) == len(repository.pulls) == 1
    assert mark.exists()


def test_what_a_stranger_left_in_the_clone_does_not_fail_a_push(own_world):
    world = own_world(clone_mib=2)
    repository = world.installed(FIXED)
    world.propose(repository, {"blob": Random(0).randbytes(850_000)})
    world.push(repository, FAULTY | {"data": Random(1).randbytes(750_000)})
    assert not world.server.logged("job failed")
    assert "open" in world.actions(repository)


def test_without_the_example_payloads_a_test_is_skipped_with_the_reason(monkeypatch):
    monkeypatch.setattr(payloads, "examples", list)
    with pytest.raises(pytest.skip.Exception, match="npm is not on PATH"):
        payloads.payload("push")


def test_the_sweep_makes_up_for_a_missed_pull_request_and_command(own_world):
    world = own_world()
    repository = world.installed(FIXED)
    world.server.kill()
    world.github.largest_page = 2
    world.send = lambda event, sent, wait=True: world.app.log_delivery(event, sent, status=502)
    pull = world.propose(repository, {"b.py": faulty("b")})
    world.comment(pull, "/int64bot help")
    world.app.log_delivery("push", {"installation": {"id": 1}}, status=400)
    world.app.log_delivery("push", world.push_event(repository), status=202)
    for _ in range(2):
        world.server.start()
        world.server.settle()
        world.server.kill()
    assert len(pull.reviews) == len(world.answers(pull)) == 1
    assert len(world.server.logged("missed delivery queued")) == 2
