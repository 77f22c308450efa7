"""Three workers on PostgreSQL serve 200 repositories of the stand-in, and one is killed for good part-way.

python -m benchmarks.cluster_kill
"""

import argparse
import os
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

import psutil
import psycopg

from tests.support.github import StandIn
from tests.support.github.kernels import faulty
from tests.support.postgresql import PostgreSQL, find_programs
from tests.support.service.process import Server, until
from tests.support.service.world import World

WORKERS, INSTALLATIONS = 3, 10


def measure(github, url, front, workers, count):
    world = World(front)
    repositories = [
        world.create({"a.py": faulty("a")}, f"org-{n % INSTALLATIONS}/k{n}") for n in range(count)
    ]

    def opened():
        return sum(bool(repository.pulls) for repository in repositories)

    def wait_for(share):
        while (before := opened()) < share * count:  # each step has the tests' patience
            until(lambda: opened() > before, "another pull request")
            github.take_writes()

    start = time.perf_counter()
    for first in range(INSTALLATIONS):
        world.tell_installation(world.app.install(*repositories[first::INSTALLATIONS]), "created", wait=False)
    wait_for(0.3)
    # At the worst moment: GitHub has opened a pull request, and the worker has not heard.
    with github.hold("POST .*/pulls$", after_effect=True):
        time.sleep(3)  # for the other jobs that have a pull request to end
        has_pull = {repository.id for repository in repositories if repository.pulls}
        victim = next(worker for worker in workers if running(worker) & has_pull)
        lost, killed_at = running(victim), time.time()
        victim.kill()
        print(f"killed a worker with {len(lost)} jobs running, after {opened()} pull requests", flush=True)
    wait_for(1)
    front.settle()
    seconds = time.perf_counter() - start

    takeovers = [entry for process in (front, *workers) for entry in process.logged("jobs taken over")]
    delay = datetime.fromisoformat(takeovers[0]["time"]).timestamp() - killed_at
    with psycopg.connect(url) as database:
        scanned, size, connections = database.execute(
            """SELECT (SELECT count(*) FROM repositories WHERE scanned_at IS NOT NULL),
            pg_database_size(current_database()),
            (SELECT count(*) - 1 FROM pg_stat_activity WHERE datname = current_database())"""
        ).fetchone()
    pulls = Counter(len(repository.pulls) for repository in repositories)
    done = [len(worker.logged("job ended", job="scan", result="done")) for worker in workers]
    print(
        f"{seconds:.0f} s; scanned {scanned} of {count}; repositories by their pull requests: {dict(pulls)}"
    )
    print(
        f"scans by worker: {done}; {sum(entry['jobs'] for entry in takeovers)} taken over after {delay:.0f} s"
    )
    print(f"failed attempts: {sum(len(worker.logged('job failed')) for worker in workers)}")
    survivor = next(worker for worker in workers if worker is not victim)
    idle = [psutil.Process(process.process.pid).memory_info().rss for process in (front, survivor)]
    helpers = sum(child.memory_info().rss for child in survivor.children())
    print(
        f"idle MiB: webhook {idle[0] / 2**20:.0f}, worker {(idle[1] + helpers) / 2**20:.0f} with its helpers"
    )
    print(f"database: {size / 2**20:.0f} MiB, {connections} connections")
    return scanned == count and pulls == {1: count}


def running(worker):
    started, ended = (
        Counter(entry["repository"] for entry in worker.logged(message, job="scan"))
        for message in ("job started", "job ended")
    )
    return set(started - ended)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repositories", type=int, default=200)
    count = parser.parse_args().repositories
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}", flush=True)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = stack.enter_context(PostgreSQL(find_programs(), durable=True)).new_database()
        github = stack.enter_context(StandIn(folder / "github"))
        front, *workers = (
            stack.enter_context(
                Server(github, folder / str(n), command=command, hurried=False, database_url=url)
            )
            for n, command in enumerate([["serve", "--no-worker"], *[["worker"]] * WORKERS])
        )
        front.settle()
        sound = measure(github, url, front, workers, count)
    raise SystemExit(not sound)


if __name__ == "__main__":
    main()
