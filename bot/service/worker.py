"""The server's side of a job: it holds the key and the database, and never opens a repository."""

import logging
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial

import sqlalchemy as sa

from bot.errors import UserError
from bot.github.app import Absence, Access, App
from bot.jobs import clones
from bot.jobs.child import Failure, run_in_child
from bot.jobs.environment import MIB, Config
from bot.jobs.isolation import Interrupted
from bot.jobs.job import Job, Kind
from bot.jobs.lease import Lease, Term
from bot.jobs.logs import hidden, log, log_context, redact
from bot.jobs.pacing import book_write, prune_writes
from bot.jobs.queue import Queue
from bot.jobs.store import Store
from bot.service.events import MalformedEvent, job_for
from bot.service.metrics import Metrics
from bot.watch.ledger import prune_unlisted, watched_clones
from bot.watch.watcher import check_entry

_PRUNE_EVERY_SECONDS = 600
_DELIVERY_LOG_SECONDS = 3 * 24 * 3600
_DELIVERY_OVERLAP_SECONDS = 900  # GitHub's log lags, and its clock is not ours
_CHECK_WAITS_SECONDS = 60  # for the next attempt at a review. A required one holds up the merge meanwhile
WATCH_RETRY_SECONDS = [10, 60]  # few, since the digest waits for them


class Worker:
    def __init__(
        self, config: Config, app: App | None, engine: sa.Engine, queue: Queue, metrics: Metrics, lease: Lease
    ) -> None:
        self._config, self._queue, self._metrics, self._lease = config, queue, metrics, lease
        self._engine, self._store, self._optional_app = engine, Store(engine), app
        self._next_pruning = 0.0

    @property
    def _app(self) -> App:
        assert self._optional_app, "a process without the App takes none of its jobs"
        return self._optional_app

    def perform(self, job: Job) -> None:
        started = time.monotonic()
        subject = {"installation": job.installation, "repository": job.repository, "number": job.number}
        named = {key: value for key, value in subject.items() if value}
        with log_context(delivery=job.delivery, job=job.kind.value, **named), ExitStack() as secrets:
            log("job started")
            try:
                term = self._lease.term
                result = (
                    self._watch(job, term) if job.kind is Kind.WATCH else self._attempt(job, term, secrets)
                )
            except Interrupted:
                result = self._postpone(job, 0)
            except Exception as error:
                result = self._fail(job, Failure.of(error))
            self._evict()
            seconds = time.monotonic() - started
            self._metrics.jobs.labels(job.kind, result).inc()
            self._metrics.job_seconds.labels(job.kind).observe(seconds)
            log("job ended", result=result, seconds=round(seconds, 3))

    def tidy(self) -> None:
        """Each process has clones of its own, and another may have learnt that their repository is gone."""
        known: list[int | str] = [*self._store.repository_ids(), *watched_clones(self._engine)]
        clones.delete_all_but(self._config.clones, known)
        self._evict()
        self._queue.release_orphans()
        if time.monotonic() >= self._next_pruning:
            self._next_pruning = time.monotonic() + _PRUNE_EVERY_SECONDS
            for table in (self._store, self._queue, self._lease):
                table.prune()
            prune_writes(self._engine)
            prune_unlisted(self._engine)

    def _watch(self, job: Job, term: Term) -> str:
        may_retry = job.failures < len(WATCH_RETRY_SECONDS)
        outcome = check_entry(
            self._config, self._engine, job.watch_list, job.number, job.address, term, may_retry
        )
        if not outcome:
            self._postpone(replace(job, failures=job.failures + 1), WATCH_RETRY_SECONDS[job.failures])
        return "done" if outcome in ("scanned", "unchanged") else "failed"

    def _attempt(self, job: Job, term: Term, secrets: ExitStack) -> str:
        if seconds := self._store.rate_limited_for(job.installation):
            return self._postpone(job, seconds)
        if job.kind is Kind.SWEEP:
            self._sweep(job)
        elif job.kind is Kind.SYNC:
            self._sync(job)
        elif isinstance(access := self._access(job), Absence):
            self._leave(job, access)
        elif failure := self._run_in_child(job, access, term, secrets):
            return self._fail(job, failure)
        self._store.record_success(job)
        return "done"

    def _sweep(self, job: Job) -> None:
        installations = {item["id"] for item in self._app.installations()} | self._store.installations()
        self._queue.add(
            Job(Kind.SYNC, number, delivery=job.delivery, routine=True) for number in installations
        )
        self._make_up_for_deliveries()

    def _make_up_for_deliveries(self) -> None:
        """Only an event tells of a command, or of a push to somebody's pull request."""
        now = time.time()
        since = max(self._store.timer("deliveries") - _DELIVERY_OVERLAP_SECONDS, now - _DELIVERY_LOG_SECONDS)
        for delivery, event, payload in self._app.failed_deliveries(since, self._store.has_delivery):
            with suppress(MalformedEvent):
                if (job := job_for(event, payload)) and self._queue.accept(delivery, job):
                    log("missed delivery queued", missed=delivery, event=event)
        self._store.set_timer("deliveries", now)

    def _access(self, job: Job) -> Access | Absence:
        # A review reads strangers' code, and pushes nothing.
        may_push = job.kind not in (Kind.REVIEW, Kind.CHECK)
        return self._app.access(job.installation, job.repository, may_push=may_push)

    def _sync(self, job: Job) -> None:
        """Each repository that came or went gets a job, which asks GitHub again. So order does not matter."""
        granted, known = self._app.repositories(job.installation), self._store.served_by(job.installation)
        for number in granted.keys() - known.keys():
            self._store.serve(job.installation, number, granted[number])
        for number in sorted({*granted, *known}):
            is_news = job.rerun or not (number in granted and known.get(number))
            if is_news or job.routine:
                scan = Job(Kind.SCAN, job.installation, number, delivery=job.delivery, routine=not is_news)
                self._queue.add([scan])

    def _leave(self, job: Job, absence: Absence) -> None:
        if absence is Absence.SUSPENDED:
            self._store.suspend(job)
            log("the installation is suspended")
        elif not self._store.has_moved(job):
            clones.delete_clone(self._config.clones, job.repository)
            self._store.forget(job.repository)
            self._next_pruning = 0
            log("the App no longer has this repository; its clone and data are deleted")

    def _run_in_child(self, job: Job, access: Access, term: Term, secrets: ExitStack) -> Failure | None:
        def renew_token() -> str:
            fresh = self._access(job)
            if isinstance(fresh, Absence):
                raise UserError("the App lost access to the repository during the job")
            secrets.enter_context(hidden(fresh.token))
            return fresh.token

        secrets.enter_context(hidden(access.token))
        self._store.serve(job.installation, job.repository, access.full_name)
        arguments = job, access, self._config.forks, self._store.settled_commit(job) if job.routine else None
        book = partial(book_write, self._engine, job.installation)
        with log_context(name=access.full_name):
            snapshot, actions, failure = run_in_child(
                "bot.service.task:run_task", arguments, self._config, term, access.token, book, renew_token
            )
        for action in actions:
            self._metrics.actions.labels(action).inc()
        if snapshot:
            self._store.record_scan(job.repository, snapshot)
        return failure

    def _fail(self, job: Job, failure: Failure) -> str:
        delay = failure.retry_in(job.failures)
        self._store.record_failure(job, redact(failure.reason), delay)
        trace = {"traceback": failure.trace} if failure.trace else {}
        log("job failed", logging.ERROR, reason=failure.reason, retry_in=delay, **trace)
        if failure.rate_limited_for:
            self._store.record_rate_limit(job.installation, failure.rate_limited_for)
            return self._postpone(job, failure.rate_limited_for)
        self._tell_those_who_wait(job, delay)
        if delay is not None:
            self._postpone(replace(job, failures=job.failures + 1), delay)
        return "failed"

    def _tell_those_who_wait(self, job: Job, delay: float | None) -> None:
        notice = replace(job, gave_up=True, failures=0, postponed=False)
        if job.gave_up or (delay is not None and delay <= _CHECK_WAITS_SECONDS):
            return
        if job.kind is Kind.REVIEW or (job.kind is Kind.CHECK and job.rerun):
            self._queue.add([replace(notice, kind=Kind.CHECK)])
        elif job.kind is Kind.COMMAND and delay is None:  # once it is answered, it is not tried again
            self._queue.add([notice])

    def _postpone(self, job: Job, seconds: float) -> str:
        self._queue.add([replace(job, postponed=True)], seconds)
        return "postponed"

    def _evict(self) -> None:
        self._metrics.cache_bytes.set(clones.evict(self._config.clones, self._config.cache_mib * MIB))
