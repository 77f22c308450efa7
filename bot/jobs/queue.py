"""Durable jobs. This is the only module that knows DBOS."""

import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions, WorkflowSerializationFormat

from bot.jobs.database import clock
from bot.jobs.job import Job, Kind

# Stored with every job. DBOS runs only the jobs of its own version, which by default is a hash of the code.
_APPLICATION, _VERSION, _WORKFLOW = "int64bot", "v1", "job"
# Apart, so that a process without the App takes none of its jobs, and a long watch list holds none up.
APP_JOBS, WATCH_JOBS = "jobs", "watch"
_POLL_SECONDS = {APP_JOBS: 0.1, WATCH_JOBS: 0.5}
_UNREADABLE_WAITS_SECONDS = 60
_LIVE = {"running": "PENDING", "ready": "ENQUEUED", "delayed": "DELAYED"}
_ENDED = ["SUCCESS", "ERROR", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"]

_RECORD_DELIVERY = sa.text("INSERT INTO deliveries VALUES (:id, :now) ON CONFLICT DO NOTHING")
_WAITING = sa.text("SELECT job_key FROM waiting")
_START_WAITING = sa.text("INSERT INTO waiting VALUES (:key) ON CONFLICT DO NOTHING")
_STOP_WAITING = sa.text("DELETE FROM waiting WHERE job_key = :key")
_SET_TIMER = """INSERT INTO timers VALUES (:name, {now}) ON CONFLICT (name)
    DO UPDATE SET fired_ms = excluded.fired_ms WHERE timers.fired_ms + :period <= excluded.fired_ms"""


class Queue:
    """A job runs at least once, and never beside another of its partition."""

    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._client = DBOSClient(
            system_database_engine=engine,
            serializer=DBOSPortableJSONSerializer(),
            application_name=_APPLICATION,
        )

    def accept(self, delivery: str, job: Job, delay: float = 0) -> bool:
        """False for a redelivery. The id and the job are committed together, or neither is."""
        with self._engine.begin() as connection:
            if not connection.execute(_RECORD_DELIVERY, {"id": delivery, "now": int(time.time())}).rowcount:
                return False
            self.enqueue(connection, replace(job, delivery=delivery), delay)
            return True

    def add(self, jobs: Iterable[Job], delay: float = 0) -> None:
        for job in jobs:
            with self._engine.begin() as connection:
                self.enqueue(connection, job, delay)

    def add_every(self, seconds: int, job: Job) -> None:
        """Does nothing if any process has added a job of its kind in this way within `seconds`."""
        statement = sa.text(_SET_TIMER.format(now=clock(self._engine)))
        with self._engine.begin() as connection:
            if connection.execute(statement, {"name": job.kind.value, "period": 1000 * seconds}).rowcount:
                self.enqueue(connection, job)

    def enqueue(self, connection: sa.Connection, job: Job, delay: float = 0) -> None:
        """As part of the caller's transaction."""
        # DBOS's own deduplication lasts while a job runs, and so would drop a push made during a scan.
        if connection.execute(_START_WAITING, {"key": job.key}).rowcount:
            queue = WATCH_JOBS if job.kind is Kind.WATCH else APP_JOBS
            options = _options(queue, job.partition, job.priority, delay)
            self._client.enqueue_in_transaction(connection, options, job.to_json())

    def work(
        self, perform: Callable[[Job], None], worker: str, concurrency: int, queues: Sequence[str]
    ) -> None:
        """Runs jobs on threads, beginning with those that a `worker` of this name left unfinished."""

        # `perform` deals with a job's failures. These retries are for a database that fails it in turn.
        @DBOS.step(name="perform", retries_allowed=True, interval_seconds=5, max_attempts=10)
        def step(data: dict[str, Any]) -> None:
            (status,) = self._client.list_workflows(workflow_ids=[str(DBOS.workflow_id)], load_input=False)
            if (status.executor_id, status.status) != (worker, _LIVE["running"]):
                return  # taken over while the database was out of reach
            if not Job.is_readable(data):
                place = str(status.queue_name), str(status.queue_partition_key), status.priority or 1
                self._client.enqueue(_options(*place, _UNREADABLE_WAITS_SECONDS), data)
                return
            job = Job.from_json(data)
            with self._engine.begin() as connection:  # from here on, news needs a job of its own
                connection.execute(_STOP_WAITING, {"key": job.key})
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
        running = self._client.list_workflows(status=_LIVE["running"], load_input=False, load_output=False)
        return {job.executor_id for job in running if job.executor_id}

    def take_over(self, worker: str) -> int:
        """Puts its running jobs back at the head of their partitions, and counts them."""
        return len(DBOS.recover_workflows([worker]))

    def stop(self, patience: int) -> None:
        """Starts no more jobs, and waits for those that run."""
        DBOS.destroy(workflow_completion_timeout_sec=patience)

    def depth(self) -> dict[str, int]:
        jobs = self._client.list_workflows(queues_only=True, load_input=False, load_output=False)
        states = [str(job.status) for job in jobs]
        return {name: states.count(state) for name, state in _LIVE.items()}

    def live_jobs(self) -> list[Job]:
        workflows = self._client.list_workflows(status=[*_LIVE.values()], load_output=False)
        stored = (workflow.input["args"][0] for workflow in workflows if workflow.input)
        return [Job.from_json(data) for data in stored if Job.is_readable(data)]

    def release_orphans(self) -> None:
        """A job that ended before it began leaves its key, and news would join it for ever."""
        with self._engine.begin() as connection:
            keys = set(connection.execute(_WAITING).scalars())
        # Listed after the keys, so a race can cost a spare job but never lose one.
        keys -= {job.key for job in self.live_jobs()}
        with self._engine.begin() as connection:
            for key in keys:
                connection.execute(_STOP_WAITING, {"key": key})

    def prune(self) -> None:
        while ended := self._client.list_workflows(
            status=_ENDED, limit=500, load_input=False, load_output=False
        ):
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
