"""Measures the real `int64bot serve`, with its default settings, against the stand-in on loopback.

python -m benchmarks.service_load [deliveries] [latency] [memory]
"""

import json
import os
import sqlite3
import statistics
import sys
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
from tests.support.github.kernels import faulty, fixed
from tests.support.releases import release
from tests.support.service.process import Server, until
from tests.support.service.world import World

DELIVERIES, CONNECTIONS, REPOSITORIES, JOBS, PUSHES = 1000, 16, 20, 500, 3
LARGE_RELEASE = "liger-kernel==0.8.1"


def large_files():
    root = release(LARGE_RELEASE)
    return {str(file.relative_to(root)): file.read_bytes() for file in root.rglob("*.py")}


def deliveries(world):
    """Pushes to 20 repositories, sent while both job slots scan a large one."""
    server = world.server
    small = [world.quietly_installed({"a.py": faulty("a")}) for _ in range(REPOSITORIES)]
    bodies = [json.dumps(world.push_event(repository)).encode() for repository in small]
    large = [world.quietly_installed(large_files()) for _ in range(2)]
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


def latency(world):
    """From the push's delivery to the first pull request. No clone is cached."""
    world.installed({"a.py": faulty("a")})  # the stand-in builds its validators at first use
    files = large_files()
    for _ in range(PUSHES):
        repository = world.quietly_installed(files)
        start = time.perf_counter()
        world.push(repository, {}, wait=False)
        until(lambda: repository.pulls)  # noqa: B023
        first = time.perf_counter() - start
        world.server.settle()
        print(f"latency: {first:.1f} s to the first pull request, {time.perf_counter() - start:.1f} s in all")
    print(f"  {len(files)} files, {sum(content.count(10) for content in files.values()):,} lines")


def memory(world):
    """Each job fetches and scans in a child process. Measured when none runs."""
    server = world.server
    repositories = [world.quietly_installed({"a.py": fixed("a")}) for _ in range(REPOSITORIES)]
    process = psutil.Process(server.process.pid)
    for round_number in range(1, JOBS // REPOSITORIES + 1):
        for repository in repositories:
            world.push(repository, {}, wait=False)
        server.settle()
        world.github.take_writes()
        if round_number == 1 or round_number % 5 == 0:
            done = server.metric("int64bot_jobs_total", kind="scan", result="done")
            own, helpers = (
                process.memory_info().rss,
                sum(child.memory_info().rss for child in server.children()),
            )
            print(
                f"memory after {done:.0f} jobs: server {own / 2**20:.1f} MiB, "
                f"its helpers {helpers / 2**20:.1f} MiB, "
                f"{process.num_fds()} descriptors, {process.num_threads()} threads"
            )


def main(names):
    measures = {measure.__name__: measure for measure in (deliveries, latency, memory)}
    for name in names or measures:
        print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}", flush=True)
        with (
            tempfile.TemporaryDirectory() as folder,
            StandIn(Path(folder, "github")) as github,
            Server(github, Path(folder), hurried=False) as server,
        ):
            server.settle()
            measures[name](World(server))


if __name__ == "__main__":
    main(sys.argv[1:])
