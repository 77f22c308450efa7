"""Measures the real `int64bot serve`, with its default settings, against the stand-in on loopback.

python -m benchmarks.service_load
"""

import argparse
import json
import os
import sqlite3
import statistics
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from tests.support.github import StandIn
from tests.support.github.kernels import faulty
from tests.support.releases import release
from tests.support.repositories import git
from tests.support.service.process import Server, until
from tests.support.service.world import World

DELIVERIES, CONNECTIONS, REPOSITORIES, PUSHES = 1000, 16, 20, 3
LARGE_RELEASE = "liger-kernel==0.8.1"


def large_repository(world, clone):
    if not clone:
        root = release(LARGE_RELEASE)
        return world.quietly_installed({str(f.relative_to(root)): f.read_bytes() for f in root.rglob("*.py")})
    repository = world.quietly_installed({})
    git(repository.folder, "fetch", "--quiet", "--no-tags", clone.resolve(), "HEAD:refs/heads/main")
    return repository


def deliveries(world, clone):
    """Pushes to 20 repositories, sent while both job slots scan a large one."""
    server = world.server
    small = [world.quietly_installed({"a.py": faulty("a")}) for _ in range(REPOSITORIES)]
    bodies = [json.dumps(world.push_event(repository)).encode() for repository in small]
    large = [large_repository(world, clone) for _ in range(2)]
    for repository in large:
        world.push(repository, {}, wait=False)
    until(lambda: len(server.logged("scanning")) == len(large))

    def send(numbers):
        with closing(HTTPConnection(urlsplit(server.url).netloc)) as connection:
            return [timed(connection, bodies[number % len(bodies)]) for number in numbers]

    def timed(connection, body):
        delivery = str(uuid.uuid4())
        headers, start = server.headers("push", body, delivery), time.perf_counter()
        connection.request("POST", "/webhook", body, headers)
        reply = connection.getresponse()
        reply.read()
        return time.perf_counter() - start, reply.status, delivery

    start = time.perf_counter()
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        shares = [range(first, DELIVERIES, CONNECTIONS) for first in range(CONNECTIONS)]
        answers = [answer for share in pool.map(send, shares) for answer in share]
    elapsed, running = time.perf_counter() - start, server.metric("int64bot_queued_jobs", state="running")
    server.settle()
    with closing(sqlite3.connect(server.data / "int64bot.sqlite")) as database:
        stored = {row[0] for row in database.execute("SELECT id FROM deliveries")}
    times = sorted(1000 * seconds for seconds, _, _ in answers)
    slow = times[len(times) * 99 // 100 - 1]
    print(f"deliveries: {len(answers)} of {len(bodies[0]):,} bytes in {elapsed:.1f} s, {running:.0f} jobs on")
    print(f"  lost: {sum(status != 202 or delivery not in stored for _, status, delivery in answers)}")
    print(f"  ms: median {statistics.median(times):.0f}, 99% {slow:.0f}, worst {times[-1]:.0f}")
    print(f"  with exactly one pull request: {sum(len(r.pulls) == 1 for r in small)} of {len(small)}")


def latency(world, clone):
    """From a push's delivery to a new pull request: with no clone cached, and then after a merge."""
    world.installed({"a.py": faulty("a")})  # the stand-in builds its validators at first use

    def spent():
        processes = [psutil.Process(world.server.process.pid), *world.server.children()]
        return sum(sum(process.cpu_times()[:4]) for process in processes)

    def timed(label, repository):
        time.sleep(10)  # so that the limit on writes has forgotten the last run
        known, start, cpu = len(repository.pulls), time.perf_counter(), spent()
        world.push(repository, {}, wait=False)
        until(lambda: repository.pulls[known:])
        first = time.perf_counter() - start
        world.server.settle()
        whole = f"{time.perf_counter() - start:.1f} s in all, {spent() - cpu:.1f} s of CPU"
        print(f"{label}: {first:.1f} s to a pull request, {whole}, load {os.getloadavg()[0]:.1f}", flush=True)

    for _ in range(PUSHES):
        repository = large_repository(world, clone)
        timed("first", repository)
        repository.pulls[0].merge()
        timed("warm", repository)
    files = git(repository.folder, "ls-tree", "-r", "--name-only", "main").splitlines()
    print(f"  {len(files)} files, {git(repository.folder, 'rev-list', '--count', 'main')} commits")


def main():
    measures = {measure.__name__: measure for measure in (deliveries, latency)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=measures, action="append")
    parser.add_argument(
        "--clone", type=Path, help=f"the large repository (default: the files of {LARGE_RELEASE})"
    )
    args = parser.parse_args()
    for name in args.only or measures:
        print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}", flush=True)
        with (
            tempfile.TemporaryDirectory() as folder,
            StandIn(Path(folder, "github")) as github,
            Server(github, Path(folder), hurried=False) as server,
        ):
            server.settle()
            measures[name](World(server), args.clone)


if __name__ == "__main__":
    main()
