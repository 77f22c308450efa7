"""Durable jobs. This is the only module that knows DBOS."""

import logging
import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions, WorkflowSerializationFormat

from bot.jobs.database import execute, query
from bot.jobs.job import Job, Kind
from bot.jobs.logs import log

# Stored with every job. DBOS runs only the jobs of its own version, which by default is a hash of the code.
_APPLICATION, _VERSION, _WORKFLOW = "int64bot", "v1", "job"
# Apart, so that a process without the App takes none of its jobs, and a long watch list holds none up.
APP_JOBS, WATCH_JOBS = "jobs", "watch"
_POLL_SECONDS = {APP_JOBS: 0.1, WATCH_JOBS: 0.5}
_UNREADABLE_WAITS_SECONDS = 60
_LIVE = {"running": "PENDING", "ready": "ENQUEUED", "delayed": "DELAYED"}
_ENDED = ["SUCCESS", "ERROR", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"]

_RECORD_DELIVERY = "INSERT INTO deliveries VALUES (:id, :now) ON CONFLICT DO NOTHING RETURNING id"
_START_WAITING = "INSERT INTO waiting VALUES (:key) ON CONFLICT DO NOTHING RETURNING job_key"
_STOP_WAITING = "DELETE FROM waiting WHERE job_key = :key"
_SET_TIMER = """INSERT INTO timers VALUES (:name, CLOCK_MS) ON CONFLICT (name) DO UPDATE
    SET fired_ms = excluded.fired_ms WHERE timers.fired_ms + :period <= excluded.fired_ms RETURNING name"""


class _Lost(BaseException):
    """Leaves the job marked as running, to be put back. DBOS would end it for good on an Exception."""


class Queue:
    """A job runs at least once, and never beside another of its partition."""

    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._in_hand: list[str] = []  # the jobs that a thread of this process is running
        self._suspects: set[str] = set()
        self._client = DBOSClient(
            system_database_engine=engine,
            serializer=DBOSPortableJSONSerializer(),
            application_name=_APPLICATION,
        )
        self._list = partial(self._client.list_workflows, load_input=False, load_output=False)

    def accept(self, delivery: str, job: Job, delay: float = 0) -> bool:
        """False for a redelivery. The id and the job are committed together, or neither is."""
        with self._engine.begin() as connection:
            if not execute(connection, _RECORD_DELIVERY, id=delivery):
                return False
            self.enqueue(connection, replace(job, delivery=delivery), delay)
            return True

    def rehearse(self) -> None:
        """Fails where `accept` would, and leaves nothing. A full PostgreSQL still takes smaller writes."""
        with self._engine.connect() as connection:
            execute(connection, _RECORD_DELIVERY, id=str(uuid.uuid4()))
            options = _options(APP_JOBS, "rehearsal", 1, 0)
            self._client.enqueue_in_transaction(connection, options, Job(Kind.SWEEP).to_json())
            connection.rollback()

    def add(self, jobs: Iterable[Job], delay: float = 0) -> None:
        for job in jobs:
            with self._engine.begin() as connection:
                self.enqueue(connection, job, delay)

    def add_every(self, seconds: int, job: Job) -> None:
        """Does nothing if any process has added a job of its kind in this way within `seconds`."""
        with self._engine.begin() as connection:
            if execute(connection, _SET_TIMER, name=job.kind.value, period=1000 * seconds):
                self.enqueue(connection, job)

    def enqueue(self, connection: sa.Connection, job: Job, delay: float = 0) -> None:
        """As part of the caller's transaction."""
        # DBOS's own deduplication lasts while a job runs, and so would drop a push made during a scan.
        if execute(connection, _START_WAITING, key=job.key):
            queue = WATCH_JOBS if job.kind is Kind.WATCH else APP_JOBS
            options = _options(queue, job.partition, job.priority, delay)
            self._client.enqueue_in_transaction(connection, options, job.to_json())

    def work(
        self, perform: Callable[[Job], None], worker: str, concurrency: int, queues: Sequence[str]
    ) -> None:
        """Runs jobs on threads, beginning with those that a `worker` of this name left unfinished."""

        @DBOS.step(name="perform")
        def step(data: dict[str, Any]) -> None:
            self._in_hand.append(name := str(DBOS.workflow_id))
            try:
                attempt(name, data)
            except (sa.exc.SQLAlchemyError, OSError) as error:  # `perform` could not even note a failure
                log("job lost", logging.ERROR, reason=str(error), delivery=data.get("delivery"))
                raise _Lost from None
            finally:
                self._in_hand.remove(name)

        def attempt(name: str, data: dict[str, Any]) -> None:
            (status,) = self._list(workflow_ids=[name])
            if (status.executor_id, status.status) != (worker, _LIVE["running"]):
                return  # taken over while the database was out of reach
            if not Job.is_readable(data):
                place = str(status.queue_name), str(status.queue_partition_key), status.priority or 1
                self._client.enqueue(_options(*place, _UNREADABLE_WAITS_SECONDS), data)
                return
            job = Job.from_json(data)
            query(self._engine, _STOP_WAITING, key=job.key)  # from here on, news needs a job of its own
            perform(job)

        @DBOS.workflow(name=_WORKFLOW, serialization_type=WorkflowSerializationFormat.PORTABLE)
        def workflow(data: dict[str, Any]) -> None:
            step(data)

        DBOS(
            config={
                "name": _APPLICATION,
                "application_version": _VERSION,
                "executor_id": worker,
                "system_database_url": self._engine.url.render_as_string(hide_password=False),
                "system_database_engine": self._engine,
                "serializer": DBOSPortableJSONSerializer(),
                "log_level": "WARNING",
            }
        )
        DBOS.listen_queues(queues)
        DBOS.launch()
        for name in queues:
            DBOS.register_queue(
                name,
                worker_concurrency=concurrency,
                partition_concurrency=1,
                polling_interval_sec=_POLL_SECONDS[name],
            )

    def busy_workers(self) -> set[str]:
        return {job.executor_id for job in self._list(status=_LIVE["running"]) if job.executor_id}

    def take_over(self, worker: str) -> int:
        """Puts its running jobs back at the head of their partitions, and counts them."""
        return len(DBOS.recover_workflows([worker]))

    def put_back_lost(self, worker: str) -> int:
        """The jobs that count as this worker's, but that none of its threads had at this call or the last.

        Each would block its partition for as long as the worker lives.
        """
        running = self._list(status=_LIVE["running"], executor_id=worker)
        idle = {job.workflow_id for job in running}.difference(self._in_hand)
        # Seen once, it may be just starting or ending.
        lost, self._suspects = idle & self._suspects, idle - self._suspects
        if lost:
            self._client.resume_workflows(sorted(lost))
        return len(lost)

    def stop(self, patience: int) -> None:
        """Starts no more jobs, and waits for those that run."""
        DBOS.destroy(workflow_completion_timeout_sec=patience)

    def depth(self) -> dict[str, int]:
        states = [str(job.status) for job in self._list(queues_only=True)]
        return {name: states.count(state) for name, state in _LIVE.items()}

    def live_jobs(self) -> list[Job]:
        workflows = self._list(status=[*_LIVE.values()], load_input=True)
        stored = (workflow.input["args"][0] for workflow in workflows if workflow.input)
        return [Job.from_json(data) for data in stored if Job.is_readable(data)]

    def release_orphans(self) -> None:
        """A job that ended before it began leaves its key, and news would join it for ever."""
        keys = {row.job_key for row in query(self._engine, "SELECT job_key FROM waiting")}
        # Listed after the keys, so a race can cost a spare job but never lose one.
        for key in keys - {job.key for job in self.live_jobs()}:
            query(self._engine, _STOP_WAITING, key=key)

    def prune(self) -> None:
        while ended := self._list(status=_ENDED, limit=500):
            self._client.delete_workflows([job.workflow_id for job in ended])


def _options(queue: str, partition: str, priority: int, delay: float) -> EnqueueOptions:
    options: EnqueueOptions = {
        "workflow_name": _WORKFLOW,
        "workflow_id": str(uuid.uuid4()),
        "app_version": _VERSION,
        "queue_name": queue,
        "queue_partition_key": partition,
        "priority": priority,
        "serialization_type": WorkflowSerializationFormat.PORTABLE,
    }
    if delay:
        options["delay_seconds"] = delay
    return options
