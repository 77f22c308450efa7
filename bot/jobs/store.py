"""What the service remembers. GitHub holds all that decisions rest on, so this may be lost."""

import json
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import sqlalchemy as sa

from bot.jobs.database import Rows, query, storable
from bot.jobs.job import Job
from rewriters.version import analyser_digest

# GitHub offers a redelivery for 3 days.
KEEP_SECONDS = 7 * 24 * 3600


class Store:
    def __init__(self, engine: sa.Engine) -> None:
        self._run = partial(query, engine)

    def is_reachable(self) -> bool:
        try:
            return bool(self._run("SELECT version FROM schema_version"))
        except sa.exc.SQLAlchemyError:
            return False

    def served_by(self, installation: int) -> dict[int, bool]:
        """Its repositories by id, each with whether it is served and has been looked at."""
        rows = self._run("SELECT * FROM repositories WHERE installation = :id", id=installation)
        return {row.id: not row.suspended and row.scanned_at is not None for row in rows}

    def installations(self) -> set[int]:
        return {row.installation for row in self._run("SELECT DISTINCT installation FROM repositories")}

    def serve(self, installation: int, repository: int, full_name: str) -> None:
        self._run(
            """INSERT INTO repositories (id, installation, full_name, suspended)
            VALUES (:id, :installation, :name, FALSE) ON CONFLICT (id)
            DO UPDATE SET installation = :installation, full_name = :name, suspended = FALSE""",
            id=repository,
            installation=installation,
            name=full_name,
        )

    def suspend(self, job: Job) -> None:
        self._run(
            """UPDATE repositories SET suspended = TRUE
            WHERE id = :repository AND installation = :installation""",
            **job.to_json(),
        )

    def has_moved(self, job: Job) -> bool:
        """Whether another installation has taken the job's repository over."""
        query = "SELECT id FROM repositories WHERE id = :repository AND installation != :installation"
        return bool(self._run(query, **job.to_json()))

    def forget(self, repository: int) -> None:
        self._run("DELETE FROM failures WHERE repository = :id", id=repository)
        self._run("DELETE FROM repositories WHERE id = :id", id=repository)

    def record_scan(self, repository: int, snapshot: Mapping[str, Any]) -> None:
        self._run(
            "UPDATE repositories SET scanned_at = :now, snapshot = :snapshot WHERE id = :id",
            id=repository,
            snapshot=json.dumps(snapshot),
        )

    def settled_commit(self, job: Job) -> str | None:
        """The commit that this analyser scanned last, unless a scan has failed and none succeeded since."""
        rows = self._run(
            """SELECT snapshot FROM repositories WHERE id = :id AND snapshot IS NOT NULL
            AND NOT EXISTS (SELECT 1 FROM failures WHERE subject = :subject)""",
            id=job.repository,
            subject=_subject(job),
        )
        last = json.loads(rows[0].snapshot) if rows else {}
        return last["commit"] if last.get("analyser") == analyser_digest() else None

    def record_success(self, job: Job) -> None:
        self._run("DELETE FROM failures WHERE subject = :subject", subject=_subject(job))

    def record_failure(self, job: Job, reason: str, retry_in: float | None) -> None:
        self._run(
            """INSERT INTO failures VALUES (:subject, :installation, :repository, :kind, :number,
                :delivery, :reason, :failures + 1, :now, :retry_at)
            ON CONFLICT (subject) DO UPDATE SET delivery = excluded.delivery, reason = excluded.reason,
                attempts = excluded.attempts, failed_at = :now, retry_at = excluded.retry_at""",
            **job.to_json(),
            subject=_subject(job),
            reason=storable(reason),
            retry_at=None if retry_in is None else round(time.time() + retry_in),
        )

    def rate_limited_for(self, installation: int) -> int:
        """Seconds, or 0."""
        query = "SELECT ends_at - :now AS seconds FROM rate_limits WHERE installation = :id"
        return max([0, *(row.seconds for row in self._run(query, id=installation))])

    def record_rate_limit(self, installation: int, seconds: float) -> None:
        self._run(
            """INSERT INTO rate_limits VALUES (:id, :ends_at)
            ON CONFLICT (installation) DO UPDATE SET ends_at = excluded.ends_at""",
            id=installation,
            ends_at=int(time.time()) + int(seconds) + 1,
        )

    def has_delivery(self, delivery: str) -> bool:
        return bool(self._run("SELECT id FROM deliveries WHERE id = :id", id=delivery))

    def timer(self, name: str) -> float:
        """When it was last set, or 0."""
        rows = self._run("SELECT fired_ms FROM timers WHERE name = :name", name=name)
        return float(rows[0].fired_ms / 1000) if rows else 0

    def set_timer(self, name: str, moment: float) -> None:
        statement = "INSERT INTO timers VALUES (:name, :ms) ON CONFLICT (name) DO UPDATE SET fired_ms = :ms"
        self._run(statement, name=name, ms=int(1000 * moment))

    def prune(self) -> None:
        self._run("DELETE FROM deliveries WHERE received_at < :now - :keep", keep=KEEP_SECONDS)
        self._run("DELETE FROM failures WHERE failed_at < :now - :keep", keep=KEEP_SECONDS)
        self._run("DELETE FROM rate_limits WHERE ends_at < :now")

    def repository_ids(self) -> set[int]:
        return {row.id for row in self._run("SELECT id FROM repositories")}

    def repositories(self) -> list[dict[str, Any]]:
        rows = self._run("SELECT * FROM repositories ORDER BY lower(full_name)")
        return [{**row._asdict(), "snapshot": json.loads(row.snapshot or "null")} for row in rows]

    def failures(self) -> Rows:
        """The jobs whose last attempt failed, newest first."""
        return self._run(
            """SELECT failures.*, full_name FROM failures LEFT JOIN repositories ON id = repository
            ORDER BY failed_at DESC"""
        )


def _subject(job: Job) -> str:
    return replace(job, rerun=False, postponed=False, routine=False).key
