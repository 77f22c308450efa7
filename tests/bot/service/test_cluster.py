"""Several processes on one PostgreSQL, each with a data directory of its own, as on several machines."""

import json
import shutil
import signal
from contextlib import ExitStack

import pytest

from bot.jobs import database
from bot.jobs.job import Job, Kind
from bot.jobs.queue import Queue
from tests.support.github.kernels import faulty
from tests.support.service.process import REPOSITORY_ROOT, Server, until
from tests.support.service.world import World

FAULTY = {"a.py": faulty("a")}


@pytest.fixture
def url(postgresql):
    return postgresql.new_database()


@pytest.fixture
def start(github, url, tmp_path):
    """Starts a process for each command, all at once."""

    def start(*commands, **settings):
        fresh = []
        for command in commands:
            folder = tmp_path / f"machine-{len(started) + len(fresh)}"
            fresh.append(Server(github, folder, command=command.split(), database_url=url, **settings))
            fresh[-1].launch()
            servers.callback(fresh[-1].kill)
            servers.callback(lambda server=fresh[-1]: print(server.log_file.read_text()[-4000:]))
        started.extend(map(servers.enter_context, fresh))
        return fresh

    started = []
    with ExitStack() as servers:
        yield start


def at_work(workers, repository):
    return [worker for worker in workers if worker.logged("job started", repository=repository.id)]


def test_jobs_are_shared_and_taken_over_from_a_frozen_and_from_a_dead_worker(github, start):
    front, *workers = start("serve --no-worker", "worker", "worker", takeover_seconds=4, concurrency=1)
    world = World(front)
    front.settle()
    assert front.metric("int64bot_workers") == 2

    # Its job goes on while the worker is frozen, up to the next write, which needs the worker's leave.
    frozen_in = world.quietly_installed(FAULTY)
    gate = github.hold("POST .*/git/trees")
    world.push(frozen_in, {}, wait=False)
    with gate:
        (frozen,) = at_work(workers, frozen_in)
        frozen.process.send_signal(signal.SIGSTOP)
    until(lambda: frozen_in.pulls, "the takeover")
    frozen.process.send_signal(signal.SIGCONT)
    until(lambda: frozen.logged("job ended", repository=frozen_in.id, result="postponed"))
    front.settle()
    assert sum(write.endswith(("/git/commits", "/pulls")) for write in world.take_writes()) == 2

    killed_in, others = world.quietly_installed(FAULTY), [world.quietly_installed(FAULTY) for _ in range(2)]
    gate = github.hold("POST .*/pulls$", after_effect=True)
    world.push(killed_in, {}, wait=False)
    with gate:
        (doomed,) = at_work(workers, killed_in)
        for repository in (killed_in, *others):
            world.push(repository, {}, wait=False)
        until(lambda: all(repository.pulls for repository in others))
        assert at_work(workers, killed_in) == [doomed]  # its second push waits, though a worker is free
        doomed.kill()
    front.settle()
    assert [len(repository.pulls) for repository in (frozen_in, killed_in, *others)] == [1, 1, 1, 1]
    assert at_work(workers, killed_in) == workers and not front.logged("job started")


def test_running_and_waiting_jobs_outlast_an_upgrade_and_a_restart_of_the_database(
    github, postgresql, start, url, tmp_path
):
    (old,) = start("serve", takeover_seconds=3, concurrency=1)
    world = World(old)
    repository = world.installed({"README.md": ""})
    pull = world.propose(repository, {"README.md": "Hello\n"})
    # Only the queue knows of these two commands: no sweep would bring them back.
    gate = github.hold("GET .*/permission")
    world.comment(pull, "/int64bot help", wait=False)
    with gate:
        world.comment(pull, "/int64bot help", wait=False)
        old.kill()

    release = tmp_path / "release"
    shutil.copytree(REPOSITORY_ROOT / "bot", release / "bot")
    (release / "templates").symlink_to(REPOSITORY_ROOT / "templates")
    edit(release / "bot/jobs/queue.py", "            step(data)", "            step({**data})")
    edit(
        release / "bot/jobs/database.py",
        "\n)\n_MIGRATION",
        "\n    ('CREATE TABLE later (n INT)',),\n)\n_MIGRATION",
    )
    new = Server(
        github, tmp_path / "new", command=["worker"], forked=False, database_url=url, takeover_seconds=3
    )
    new.environment["PYTHONPATH"] = f"{release}:{REPOSITORY_ROOT}"
    with new:
        new.settle()
        assert len(world.answers(pull)) == 2
        engine = database.connect(url)
        assert database.migrate(engine, [*database.MIGRATIONS, ["NOT RUN AGAIN"]])

        new.may_log_tracebacks = True  # DBOS does, for a lost connection
        postgresql.stop()
        try:
            until(lambda: new.logged("upkeep failed", chore="lease"))
        finally:
            postgresql.start()
        repository.commit(FAULTY)
        queue, scan = Queue(engine), Job(Kind.SCAN, world.app.installation_of(repository).id, repository.id)
        queue.add([scan])
        until(lambda: len(repository.pulls) == 2, "the work to go on")

        # During a rolling upgrade an old worker leaves a new kind of job for the others.
        unknown = scan.to_json() | {"kind": "of a later release"}
        queue.add([type("Later", (Job,), {"to_json": lambda self: unknown})(Kind.SCAN, 1, 999)])
        until(lambda: queue.depth() == {"running": 0, "ready": 0, "delayed": 1}, "the job to be put back")
        engine.dispose()


def edit(file, old, new):
    assert file.read_text().count(old) == 1
    file.write_text(file.read_text().replace(old, new))


def test_a_schedule_fires_once_for_all_and_once_after_downtime(github, start, url, tmp_path):
    repositories = [github.create(f"acme/watched-{number}", FAULTY) for number in range(3)]
    names = [repository.full_name for repository in repositories] + ["acme/missing"]
    file = tmp_path / "kernels.toml"
    file.write_text(f'schedule = "0 0 1 1 *"\nrepositories = {json.dumps(names)}\n')
    processes = start(f"serve --watch {file}", f"watch {file}")

    def digests(run):
        until(lambda: all(process.logged("digest written", run=run) for process in processes), "the digests")
        assert sum(len(process.logged("run started", run=run)) for process in processes) == 1
        first, second = (json.loads(process.get("/digests/latest.json")) for process in processes)
        assert first == second and first["run"] == run
        return first

    assert digests(1)["counts"]["new"] == 3
    assert sum(len(process.logged("scanning")) for process in processes) == 3
    assert "acme/missing" in processes[0].get("/digests/") and 'href="digests/"' in processes[0].get("/")

    file.write_text("repositories = [")
    until(
        lambda: all(
            process.logged("the watch list is broken, so the last good one stays") for process in processes
        )
    )
    repositories[0].commit({"b.py": faulty("b")})
    engine = database.connect(url)
    with engine.begin() as connection:  # as if five of its times had passed since
        connection.exec_driver_sql("UPDATE watch_runs SET started_at = started_at - 5 * 366 * 86400")
    engine.dispose()
    assert digests(2)["counts"] == {"new": 1, "open": 3, "fixed": 0, "dropped": 0}
    processes[0].settle()
    assert not any(process.logged("run started", run=3) for process in processes)
    assert not any(repository.pulls for repository in repositories)
