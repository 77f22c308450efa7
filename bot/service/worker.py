"""The server's side of a job: it holds the key and the database, and never opens a repository."""

import logging
import threading
import time
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from bot.errors import UserError
from bot.github.app import Absence, Access, App
from bot.service import clones
from bot.service.config import Config
from bot.service.failures import Failure
from bot.service.isolation import Interrupted, run_isolated
from bot.service.jobs import Job, Kind
from bot.service.logs import hidden, log, log_context, redact
from bot.service.metrics import Metrics
from bot.service.queue import Queue
from bot.service.store import Store
from bot.service.task import Task, run_task

_PRUNE_EVERY_SECONDS = 600


class Worker:
    def __init__(self, config: Config, app: App, store: Store, queue: Queue, metrics: Metrics) -> None:
        self._config, self._app, self._store, self._queue, self._metrics = config, app, store, queue, metrics
        self.stop = threading.Event()  # running jobs are ended and put back
        self._login = ""
        self._next_pruning = 0.0

    def perform(self, job: Job) -> None:
        started = time.monotonic()
        subject = {"installation": job.installation, "repository": job.repository, "number": job.number}
        named = {key: value for key, value in subject.items() if value}
        with log_context(delivery=job.delivery, job=job.kind.value, **named), ExitStack() as secrets:
            log("job started")
            try:
                result = self._attempt(job, secrets)
            except Interrupted:
                result = self._postpone(job, 0)
            except Exception as error:
                result = self._fail(job, Failure.of(error))
            self._tidy()
            seconds = time.monotonic() - started
            self._metrics.jobs.labels(job.kind, result).inc()
            self._metrics.job_seconds.labels(job.kind).observe(seconds)
            log("job ended", result=result, seconds=round(seconds, 3))

    def _attempt(self, job: Job, secrets: ExitStack) -> str:
        if seconds := self._store.rate_limited_for(job.installation):
            return self._postpone(job, seconds)
        if job.kind is Kind.SWEEP:
            self._sweep(job)
        elif job.kind is Kind.SYNC:
            self._sync(job)
        elif isinstance(access := self._app.access(job.installation, job.repository), Absence):
            self._leave(job, access)
        elif failure := self._run_in_child(job, access, secrets):
            return self._fail(job, failure)
        self._store.record_success(job)
        return "done"

    def _sweep(self, job: Job) -> None:
        # With a lost database, nothing else would tell of the clone of a repository that has gone.
        clones.delete_all_but(self._config.clones, (row["id"] for row in self._store.repositories()))
        installations = {item["id"] for item in self._app.installations()} | self._store.installations()
        self._queue.add(
            Job(Kind.SYNC, number, delivery=job.delivery, routine=True) for number in installations
        )

    def _sync(self, job: Job) -> None:
        """Each repository that came or went gets a job, which asks GitHub again. So order does not matter."""
        granted, known = self._app.repositories(job.installation), self._store.served_by(job.installation)
        changed = sorted(
            number for number in {*granted, *known} if not (number in granted and known.get(number))
        )
        for number in granted.keys() - known.keys():
            self._store.serve(job.installation, number, granted[number])
        self._queue.add(Job(Kind.SCAN, job.installation, number, delivery=job.delivery) for number in changed)
        if job.routine:
            self._queue.add(
                Job(Kind.SCAN, job.installation, number, delivery=job.delivery, routine=True)
                for number in sorted(granted.keys() - changed)
            )

    def _leave(self, job: Job, absence: Absence) -> None:
        if absence is Absence.SUSPENDED:
            self._store.suspend(job)
            log("the installation is suspended")
        elif not self._store.has_moved(job):
            clones.delete_clone(self._config.clones, job.repository)
            self._store.forget(job.repository)
            self._next_pruning = 0
            log("the App no longer has this repository; its clone and data are deleted")

    def _run_in_child(self, job: Job, access: Access, secrets: ExitStack) -> Failure | None:
        def answer(question: Any) -> str | None:
            if question != "token":
                log(str(question["message"]), **question["fields"])
                return None
            fresh = self._app.access(job.installation, job.repository)
            if isinstance(fresh, Absence):
                raise UserError("the App lost access to the repository during the job")
            secrets.enter_context(hidden(fresh.token))
            return fresh.token

        config = self._config
        secrets.enter_context(hidden(access.token))
        self._store.serve(job.installation, job.repository, access.full_name)
        self._login = self._login or f"{self._app.describe()['slug']}[bot]"
        settled = self._store.settled_commit(job) if job.routine else None
        task = Task(
            job,
            access,
            config.host,
            config.app_id,
            self._login,
            config.clones,
            config.limits,
            config.forks,
            settled,
        )
        with log_context(name=access.full_name):
            result = run_isolated(run_task, task, config.limits, answer, self.stop)
        for action in result["actions"]:
            self._metrics.actions.labels(action).inc()
        if result["snapshot"]:
            self._store.record_scan(job.repository, result["snapshot"])
        return Failure(**result["failure"]) if result["failure"] else None

    def _fail(self, job: Job, failure: Failure) -> str:
        delay = failure.retry_in(job.failures)
        self._store.record_failure(job, redact(failure.reason), delay)
        trace = {"traceback": failure.trace} if failure.trace else {}
        log("job failed", logging.ERROR, reason=failure.reason, retry_in=delay, **trace)
        if failure.rate_limited_for:
            self._store.record_rate_limit(job.installation, failure.rate_limited_for)
            return self._postpone(job, failure.rate_limited_for)
        if delay is not None:
            self._postpone(replace(job, failures=job.failures + 1), delay)
        return "failed"

    def _postpone(self, job: Job, seconds: float) -> str:
        self._queue.add([replace(job, postponed=True)], seconds)
        return "postponed"

    def _tidy(self) -> None:
        self._metrics.cache_bytes.set(clones.evict(self._config.clones, self._config.cache_bytes))
        if time.monotonic() >= self._next_pruning:
            self._next_pruning = time.monotonic() + _PRUNE_EVERY_SECONDS
            self._store.prune()
            self._queue.prune()
