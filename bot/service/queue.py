"""Durable jobs. This is the only module that knows DBOS."""

import time
import uuid
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions, WorkflowSerializationFormat

from bot.service.jobs import Job

# Stored with every job. DBOS runs only the jobs of its own version, which by default is a hash of the code.
_APPLICATION, _VERSION, _QUEUE, _WORKFLOW = "int64bot", "v1", "jobs", "job"
_POLL_SECONDS = 0.1
_LIVE = {"running": "PENDING", "ready": "ENQUEUED", "delayed": "DELAYED"}

_RECORD_DELIVERY = sa.text("INSERT INTO deliveries VALUES (:id, :now) ON CONFLICT DO NOTHING")
_WAITING = sa.text("SELECT job_key FROM waiting")
_START_WAITING = sa.text("INSERT INTO waiting VALUES (:key) ON CONFLICT DO NOTHING")
_STOP_WAITING = sa.text("DELETE FROM waiting WHERE job_key = :key")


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
            self._enqueue(connection, replace(job, delivery=delivery), delay)
            return True

    def add(self, jobs: Iterable[Job], delay: float = 0) -> None:
        for job in jobs:
            with self._engine.begin() as connection:
                self._enqueue(connection, job, delay)

    def _enqueue(self, connection: sa.Connection, job: Job, delay: float) -> None:
        # DBOS's own deduplication lasts while a job runs, and so would drop a push made during a scan.
        if not connection.execute(_START_WAITING, {"key": job.key}).rowcount:
            return
        options: EnqueueOptions = {
            "workflow_name": _WORKFLOW,
            "workflow_id": str(uuid.uuid4()),
            "app_version": _VERSION,
            "queue_name": _QUEUE,
            "queue_partition_key": job.partition,
            "serialization_type": WorkflowSerializationFormat.PORTABLE,
        }
        if delay:
            options["delay_seconds"] = delay
        self._client.enqueue_in_transaction(connection, options, job.to_json())

    def work(self, perform: Callable[[Job], None], worker: str, concurrency: int) -> None:
        """Runs jobs on threads, beginning with those that a `worker` of this name left unfinished."""

        # `perform` deals with a job's failures. These retries are for a database that fails it in turn.
        @DBOS.step(name="perform", retries_allowed=True, interval_seconds=5, max_attempts=10)
        def step(data: dict[str, Any]) -> None:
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
        DBOS.launch()
        DBOS.register_queue(
            _QUEUE,
            worker_concurrency=concurrency,
            partition_concurrency=1,
            polling_interval_sec=_POLL_SECONDS,
        )

    def stop(self, patience: int) -> None:
        """Starts no more jobs, and waits for those that run."""
        DBOS.destroy(workflow_completion_timeout_sec=patience)

    def depth(self) -> dict[str, int]:
        jobs = self._client.list_workflows(queues_only=True, load_input=False, load_output=False)
        states = [str(job.status) for job in jobs]
        return {name: states.count(state) for name, state in _LIVE.items()}

    def release_orphans(self) -> None:
        """A job that ended before it began leaves its key, and news would join it for ever."""
        with self._engine.begin() as connection:
            keys = set(connection.execute(_WAITING).scalars())
        # Listed after the keys, so a race can cost a spare job but never lose one.
        for workflow in self._client.list_workflows(status=[*_LIVE.values()], load_output=False):
            if workflow.input:
                keys.discard(Job.from_json(workflow.input["args"][0]).key)
        with self._engine.begin() as connection:
            for key in keys:
                connection.execute(_STOP_WAITING, {"key": key})

    def prune(self) -> None:
        self.release_orphans()
        while ended := self._client.list_workflows(
            status=["SUCCESS", "ERROR"], limit=500, load_input=False, load_output=False
        ):
            self._client.delete_workflows([job.workflow_id for job in ended])
