"""Two `int64bot serve` processes on one database get deliveries while things fail at random.

python -m benchmarks.service_faults sqlite
python -m benchmarks.service_faults postgresql

Their data and the database are on a small tmpfs in a mount namespace, so no real disk is filled.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from random import Random

import psutil
import requests

from bot.jobs.database import connect
from bot.publish.branch import BRANCH
from tests.support.disk import full, with_disk
from tests.support.github import StandIn
from tests.support.github.kernels import faulty, fixed
from tests.support.postgresql import PostgreSQL, find_programs
from tests.support.repositories import git
from tests.support.service.process import Server
from tests.support.service.world import World

INSTALLATIONS, CONNECTIONS, DISK_MIB, FULL_SECONDS = 10, 8, 512, 20
BAD_GATEWAYS, RATE_LIMITS, REDELIVERIES = 0.01, 0.002, 0.02  # shares of the requests, and of the deliveries
STUCK_SECONDS = 400  # with no job ending; longer than the fourth wait between attempts
MOST_GROWTH = 1.1


class Unreliable(StandIn):
    def __init__(self, folder, random):
        super().__init__(folder)
        self.random, self.failing, self.faults = random, False, Counter()

    def create(self, *args, **attributes):
        with self._lock:  # strangers fork from several threads
            return super().create(*args, **attributes)

    def answer(self, request):
        self.requests.clear()
        luck = self.random.random() if self.failing else 1
        if luck < BAD_GATEWAYS:
            self.faults["502"] += 1
            if luck < BAD_GATEWAYS / 2:  # after the request has had its effect
                super().answer(request)
            return 502, {}, b"Bad Gateway"
        if luck < BAD_GATEWAYS + RATE_LIMITS:
            self.faults["rate limit"] += 1
            return 429, {"Retry-After": "3"}, b'{"message": "You have exceeded a secondary rate limit"}'
        return super().answer(request)


@dataclass
class Delivery:
    event: str
    repository: int
    id: str
    sent_at: float
    acknowledged: bool


class Traffic(World):
    """As GitHub behind a load balancer: one attempt, at a process that is up, and a line in the log."""

    def __init__(self, servers, random):
        super().__init__(servers[0])
        self.up, self.random, self.deliveries = [*servers], random, []

    def send(self, event, sent, wait=False, guid=None):
        guid, body, status, start = guid or str(uuid.uuid4()), json.dumps(sent).encode(), 0, time.time()
        with suppress(requests.RequestException, IndexError):
            server = self.random.choice(self.up)
            headers = server.headers(event, body, guid)
            status = requests.post(f"{server.url}/webhook", body, headers=headers, timeout=10).status_code
        self.app.log_delivery(event, sent, status, guid)
        self.deliveries.append(Delivery(event, sent["repository"]["id"], guid, start, 200 <= status < 300))
        return guid

    def life_of(self, repository, count, proposed):
        """Sends one delivery at each step. One push brings a faulty kernel; a stranger may bring another."""
        steps = ["comment" if proposed and self.random.random() < 0.1 else "push" for _ in range(count)]
        steps[self.random.randrange(1, count)] = "fault"
        steps[0], last = "propose" if proposed else "push", None
        for step in steps:
            if step == "propose":
                pull = self.propose(repository, {"b.py": faulty("b")})
            elif step == "comment":
                self.comment(pull, "/int64bot help")
            elif step == "fault":
                self.push(repository, {"a.py": faulty("a")})
            else:
                again = last if self.random.random() < REDELIVERIES else None
                last = self.send("push", self.push_event(repository), guid=again)
            yield


class Faults:
    """The first server is killed only with the database of SQLite, early on, so that its memory can tell."""

    def __init__(self, traffic, disk, postgresql):
        self.traffic, self.disk, self.postgresql = traffic, disk, postgresql
        self.servers, self.random = [*traffic.up], traffic.random

    def run(self, seconds):
        planned = [(0.05, self.restart_database), (self.random.uniform(0.3, 0.6), self.fill_disk)]
        planned += [(self.random.uniform(0.7, 0.9), self.restart_database)] if self.postgresql else []
        for fault, count in ((self.kill_server, 6), (self.kill_server_for_good, 2), (self.kill_job, 20)):
            planned += [(self.random.random(), fault) for _ in range(count)]
        start = time.monotonic()
        for share, fault in sorted(planned, key=lambda pair: pair[0]):
            time.sleep(max(0, start + share * seconds - time.monotonic()))
            if fault() is not False:
                self.traffic.github.faults[fault.__name__.replace("_", " ")] += 1

    def kill_job(self):
        server = self.random.choice(self.servers)
        with suppress(psutil.Error, IndexError):
            return self.random.choice([p for p in server.children() if p.ppid() != server.process.pid]).kill()
        return False

    def kill_server(self):
        self._restart(self.servers[1:])

    def kill_server_for_good(self):
        """Its successor has another name, so its jobs must be taken over."""
        shutil.rmtree(Path(self.servers[1].environment["INT64BOT_DATA_DIR"], "workers"))
        self.kill_server()

    def restart_database(self):
        if not self.postgresql:
            return self._restart(self.servers)
        self.postgresql.stop()
        time.sleep(5)
        return self.postgresql.start()

    def fill_disk(self):
        with full(self.disk) as fill:
            for _ in range(10 * FULL_SECONDS):
                time.sleep(0.1)
                fill()
            said = [requests.get(f"{server.url}/healthz").json()["status"] for server in self.servers]
            print(f"/healthz with the disk full: {said}", flush=True)
        if self.postgresql and not self.postgresql.is_running():  # it stops if it cannot write its log
            self.postgresql.start()

    def _restart(self, servers):
        for server in servers:
            server.process.kill()
            self.traffic.up.remove(server)
        for server in servers:
            server.kill()
            server.start()
            self.traffic.up.append(server)


def send_all(traffic, repositories, count, seconds):
    each = count // len(repositories)
    lives = [(traffic.life_of(r, each, r.id % 4 == 0), threading.Lock()) for r in repositories] * each
    traffic.random.shuffle(lives)
    start = time.monotonic()

    def step(number, life):
        time.sleep(max(0, start + seconds * number / len(lives) - time.monotonic()))
        with life[1]:
            next(life[0])

    with ThreadPoolExecutor(CONNECTIONS) as pool:
        list(pool.map(step, range(len(lives)), lives))


def drain(servers, sample):
    """The jobs that are left when none has ended for too long."""
    progress, since = 0, time.monotonic()
    while (left := servers[0].metric("int64bot_queued_jobs")) and time.monotonic() - since < STUCK_SECONDS:
        if progress < (progress := sum(server.metric("int64bot_jobs_total") for server in servers)):
            since = time.monotonic()
        sample()
        time.sleep(3)
    return int(left)


def last_scans(servers):
    """By repository: when the last job began that read its default branch and ended well."""
    began = defaultdict(float)
    for server in servers:
        running = {}
        for line in map(json.loads, server.log_file.read_text().splitlines()):
            message, repository = line["message"], line.get("job") == "scan" and line["repository"]
            if message == "job started":
                running[repository] = [datetime.fromisoformat(line["time"]).timestamp(), False]
            elif message == "scanning":
                running[repository][1] = True
            elif message == "job ended" and line["result"] == "done" and running[repository][1]:
                began[repository] = max(began[repository], running[repository][0])
    return began


def audit(traffic, servers, repositories, url):
    """Counts of what must not happen."""
    engine = connect(url)
    with engine.begin() as connection:
        stored = set(connection.exec_driver_sql("SELECT id FROM deliveries").scalars())
        wrong = Counter(stuck=connection.exec_driver_sql("SELECT count(*) FROM waiting").scalar())
    engine.dispose()
    scans, first_sent = last_scans(servers), {}
    for delivery in traffic.deliveries:
        sent_at = first_sent.setdefault(delivery.id, delivery.sent_at)
        unscanned = delivery.event == "push" and scans[delivery.repository] < sent_at - 0.001
        kind = "acknowledged and lost" if delivery.acknowledged else "refused and never made up for"
        wrong[kind] += delivery.id not in stored or unscanned

    for repository in repositories:
        ours = [pull for pull in repository.pulls if pull.author == traffic.app.login]
        moves = git(repository.folder, "reflog", BRANCH).splitlines() if ours else []
        counts = [len(ours), len(moves), len(repository.issues)]
        for pull in (pull for pull in repository.pulls if pull not in ours):
            answers, checks = traffic.answers(pull), [run["head_sha"] for run in repository.check_runs]
            asked = (comment["id"] for comment in pull.comments if comment["body"] not in answers)
            counts += [sum(f"comment={number} " in answer for answer in answers) for number in asked]
            counts += [len(pull.reviews), len(pull.line_comments), checks.count(pull.commit)]
        wrong["never written"] += counts.count(0)
        wrong["written twice"] += sum(count > 1 for count in counts)
    return wrong


def measure(args, stack):
    random, disk = Random(args.seed), args.inside / "disk"
    postgresql, url = None, f"sqlite:///{disk}/int64bot.sqlite"
    if args.database == "postgresql":
        postgresql = stack.enter_context(PostgreSQL(find_programs(), durable=True, parent=disk))
        url = postgresql.new_database()
    github = stack.enter_context(Unreliable(args.inside / "github", random))
    servers = []
    for name in ("first", "second"):
        server = Server(
            github, args.inside / name, forked=False, database_url=url, data_dir=disk / name, settle_seconds=1
        )
        server.may_log_tracebacks = True  # DBOS does, for a database that fails
        servers.append(stack.enter_context(server))
    traffic = Traffic(servers, random)
    repositories = [
        traffic.create({"a.py": fixed("a")}, f"org-{n % INSTALLATIONS}/k{n}")
        for n in range(args.repositories)
    ]
    for repository in repositories:
        git(repository.folder, "config", "core.logAllRefUpdates", "true")
    for first in range(INSTALLATIONS):
        traffic.app.install(*repositories[first::INSTALLATIONS])

    memory = defaultdict(list)  # of the first server, by process

    def sample():
        with suppress(psutil.Error):
            process = psutil.Process(servers[0].process.pid)
            memory[process.pid].append((process.memory_info().rss / 2**20, process.num_fds()))

    start, github.failing = time.monotonic(), True
    with ThreadPoolExecutor() as pool:
        faults = pool.submit(Faults(traffic, disk, postgresql).run, args.seconds)
        sending = pool.submit(send_all, traffic, repositories, args.deliveries, args.seconds)
        while not (faults.done() and sending.done()):
            sample()
            time.sleep(3)
        faults.result(), sending.result()
    sent, github.failing = time.monotonic() - start, False
    time.sleep(15)  # for a sweep that the last fault calls for
    left = drain(servers, sample)
    wrong = audit(traffic, servers, repositories, url)
    wrong["stuck"] += left

    acknowledged = sum(delivery.acknowledged for delivery in traffic.deliveries)
    print(f"{len(traffic.deliveries):,} deliveries in {sent:.0f} s, {acknowledged:,} acknowledged")
    print(f"faults: {dict(github.faults)}")
    ended = Counter(entry["result"] for server in servers for entry in server.logged("job ended"))
    print(f"jobs: {dict(ended)}, the last {time.monotonic() - start - sent:.0f} s after that")
    for message in ("lost jobs put back", "jobs taken over"):
        print(f"{message}: {sum(entry['jobs'] for server in servers for entry in server.logged(message))}")
    samples = memory[servers[0].process.pid]
    marks = [samples[quarter * (len(samples) - 1) // 4] for quarter in range(1, 5)]
    print("at each quarter:", "; ".join(f"{size:.0f} MiB, {files} descriptors" for size, files in marks))
    print(f"its idle helpers: {sum(p.memory_info().rss for p in servers[0].children()) / 2**20:.0f} MiB")
    wrong["memory grew"] = int(marks[-1][0] > MOST_GROWTH * marks[0][0])
    print(dict(wrong))
    return wrong.total()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("database", choices=["sqlite", "postgresql"])
    parser.add_argument("--deliveries", type=int, default=10_000)
    parser.add_argument("--repositories", type=int, default=200)
    parser.add_argument("--seconds", type=int, default=240, help="over which the deliveries are spread")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.inside:
        with ExitStack() as stack:
            failed = measure(args, stack)
        raise SystemExit(bool(failed))
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)  # PostgreSQL may run as another user
        again = [sys.executable, "-m", __spec__.name, *sys.argv[1:], "--inside", folder]
        raise SystemExit(subprocess.call(with_disk(Path(folder, "disk"), DISK_MIB, again)))


if __name__ == "__main__":
    main()
