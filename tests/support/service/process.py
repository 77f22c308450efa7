"""Starts, stops and watches a server process."""

import hashlib
import hmac
import json
import os
import subprocess
import sys
import time
import uuid
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import psutil
import requests
from prometheus_client.parser import text_string_to_metric_families

from bot.service.registration import manifest
from tests.support.command_line import INT64BOT
from tests.support.github.apps import App, pem, private_key
from tests.support.github.server import PATIENCE_SECONDS
from tests.support.service.forks import Forked

HURRIED = [sys.executable, "-P", "-c", "from tests.support.service.hurried import run; run()"]
# Only these, since every request and every run of git goes through the whole environment.
INHERITED = ("PATH", "HOME", "TMPDIR", "LANG", "LC_ALL", "LD_LIBRARY_PATH", "XDG_CACHE_HOME")
OPERATOR_TOKEN = "secret-of-the-operator"
REPOSITORY_ROOT = Path(__file__).resolve().parents[3]


def until(condition, what="the condition", pause=0.05):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
    return value


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


def app_environment(github, folder):
    """Registers an App with just what our manifest asks for. These variables are all that `serve` needs."""
    wanted = manifest("int64bot", "https://bot.example.invalid")
    github.app = github.app or App(wanted["default_permissions"], wanted["default_events"])
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "key.pem").write_text(pem(private_key()))
    return {
        "INT64BOT_APP_ID": str(github.app.id),
        "INT64BOT_PRIVATE_KEY_FILE": str(folder / "key.pem"),
        "INT64BOT_WEBHOOK_SECRET": github.app.webhook_secret,
        "INT64BOT_API_URL": github.api_url,
        "INT64BOT_DATA_DIR": str(folder / "data"),
    }


class Server:
    """A context manager. `settings` are INT64BOT_ variables; unless `hurried`, the rest are the defaults."""

    def __init__(self, github, folder, *, command=("serve",), hurried=True, forked=True, **settings):
        self.github, self.folder, self.data = github, folder, folder / "data"
        settings = (
            {"operator_token": OPERATOR_TOKEN, "settle_seconds": 0, **settings} if hurried else settings
        )
        self.environment = {
            **{name: os.environ[name] for name in INHERITED if name in os.environ},
            **app_environment(github, folder),
            **{f"INT64BOT_{name.upper()}": str(value) for name, value in settings.items()},
            "PYTHONPATH": str(REPOSITORY_ROOT),
            "GIT_CONFIG_GLOBAL": os.devnull,
            "PYTHONDONTWRITEBYTECODE": "",  # or each of many starts would compile everything
        }
        self.log_file = folder / "log"
        self.log_file.touch()
        self._read, self._entries = 0, defaultdict(list)
        self.process, self.may_log_tracebacks, self.forked = None, False, forked and hurried
        self.command = [*(HURRIED if hurried else INT64BOT), *map(str, command), "--port", "0"]

    def __enter__(self):
        if not self.process:
            self.launch()
        self.await_listening()
        return self

    def __exit__(self, error_type, error, trace):
        self.kill()
        text = self.log_file.read_text()
        if error:
            print(text[-6000:])
        assert "secret-" not in text and "PRIVATE KEY" not in text
        assert error or self.may_log_tracebacks or "Traceback" not in text, text

    def start(self):
        self.launch()
        self.await_listening()

    def launch(self):
        self.earlier, self._cut_short = len(self.logged("listening")), self._unended()
        if self.forked:
            self.process = Forked(self.command[len(HURRIED) :], self.folder, self.environment, self.log_file)
            return
        with self.log_file.open("a") as log:
            self.process = subprocess.Popen(self.command, cwd=self.folder, env=self.environment, stderr=log)

    def _unended(self):
        ended = len(self.logged("job ended") + self.logged("job lost"))
        return len(self.logged("job started")) - ended

    def await_listening(self):
        until(
            lambda: len(self.logged("listening")) > self.earlier or self.process.poll() is not None,
            "the server",
        )
        assert self.process.poll() is None, self.log_file.read_text()
        self.url = f"http://127.0.0.1:{self.logged('listening')[-1]['port']}"
        self.token = (
            self.environment.get("INT64BOT_OPERATOR_TOKEN")
            or (self.data / "operator-token").read_text().strip()
        )

    def kill(self):
        """`kill -9` of the server alone. Its children must go by themselves."""
        children = self.children() if self.process.poll() is None else []
        self.process.kill()
        self.process.wait()
        until(lambda: all(map(has_ended, children)), "the orphans to end")

    def children(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def job(self):
        (process,) = (child for child in self.children() if child.ppid() != self.process.pid)
        return process

    def logged(self, message, **fields):
        """Every line must be JSON."""
        with self.log_file.open("rb") as log:
            log.seek(self._read)
            for line in log.read().split(b"\n")[:-1]:
                assert line.startswith(b"{"), self.log_file.read_text()
                entry = json.loads(line)
                self._entries[entry["message"]].append(entry)
                self._read += len(line) + 1
        return [entry for entry in self._entries[message] if entry.items() >= fields.items()]

    def headers(self, event, body, delivery=None):
        digest = hmac.new(self.github.app.webhook_secret.encode(), body, hashlib.sha256).hexdigest()
        return {
            "X-GitHub-Event": event,
            "X-GitHub-Delivery": delivery or str(uuid.uuid4()),
            "X-Hub-Signature-256": f"sha256={digest}",
            "Content-Type": "application/json",
        }

    def post(self, body, headers):
        return requests.post(f"{self.url}/webhook", data=body, headers=headers, timeout=PATIENCE_SECONDS)

    def deliver(self, event, payload, delivery=None):
        """What the webhook made of it."""
        body = json.dumps(payload).encode()
        return self.post(body, self.headers(event, body, delivery)).json()["result"]

    def get(self, path):
        headers = {"Authorization": f"Bearer {self.token}"}
        reply = requests.get(self.url + path, headers=headers, timeout=PATIENCE_SECONDS)
        reply.raise_for_status()
        return reply.text

    def metric(self, name, **labels):
        lines = "".join(line for line in self.get("/metrics").splitlines(True) if line.startswith(name))
        samples = (s for family in text_string_to_metric_families(lines) for s in family.samples)
        return sum(s.value for s in samples if s.name == name and s.labels.items() >= labels.items())

    def settle(self):
        """Waits until no job is left, repeats included."""

        def idle():
            assert not self.github.violations, self.github.violations[0]
            for failure in self.logged("job failed"):
                assert "traceback" not in failure and (failure["retry_in"] or 0) < 60, failure
            # To ask costs the server as much as a job does, so the log is read first.
            return self._unended() <= self._cut_short and not self.metric("int64bot_queued_jobs")

        until(idle, "the jobs to end")
