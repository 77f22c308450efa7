"""Runs and their results, in the service's database. Any number of processes may use it at once."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import sqlalchemy as sa

from bot.jobs.database import Sql, execute, query, storable, transaction
from bot.watch.digest import Digest, Result, build_digest
from bot.watch.entries import Entry, clone_name
from bot.watch.records import VERSION, Outcome, State, reported

KEPT_RUNS = 60  # for the trend
FORGOTTEN_AFTER_SECONDS = 90 * 24 * 3600  # so that a repository can be taken off the list for a while

# A write, so that it holds until the transaction ends.
_LOCK = "INSERT INTO watch_lists VALUES (:name, NULL) ON CONFLICT (name) DO UPDATE SET name = :name"
_OF_THE_RUN = "watch_list = :name AND run = :run"


@dataclass(frozen=True)
class Run:
    number: int
    started_at: int
    finished: bool


class Ledger:
    """Of the watch list with this name."""

    def __init__(self, engine: sa.Engine, name: str) -> None:
        self._engine, self._name, self._sql = engine, name, partial(query, engine, name=name)

    def last_run(self) -> Run | None:
        return _last_run(self._sql)

    def begin(
        self,
        entries: Sequence[Entry],
        now: float,
        is_due: Callable[[Run | None], bool] = lambda last: True,
        enqueue: Callable[[sa.Connection, int], None] = lambda connection, run: None,
    ) -> int | None:
        """The new run's number. An unfinished run is begun again, and loses none of its news."""
        with self._engine.begin() as connection:
            sql = partial(execute, connection, name=self._name, now=int(now))
            sql(_LOCK)
            if not is_due(last := _last_run(sql)):
                return None
            run = last.number + last.finished if last else 1
            sql(
                """INSERT INTO watch_runs VALUES (:name, :run, :now, NULL)
                ON CONFLICT (watch_list, number) DO UPDATE SET started_at = :now""",
                run=run,
            )
            sql("UPDATE watched SET run = 0 WHERE watch_list = :name")
            listing = """INSERT INTO watched VALUES (:name, :address, :run, :now, :entry, NULL, NULL, NULL)
                ON CONFLICT (watch_list, address) DO UPDATE
                SET run = :run, listed_at = :now, entry = :entry, outcome = NULL, error = NULL"""
            for entry in entries:
                sql(listing, run=run, address=entry.address, entry=entry.to_json())
            enqueue(connection, run)
            return run

    def waiting(self, run: int) -> list[str]:
        rows = self._sql(f"SELECT address FROM watched WHERE {_OF_THE_RUN} AND outcome IS NULL", run=run)
        return [row.address for row in rows]

    def waiting_entry(self, run: int, address: str) -> tuple[Entry, State | None] | None:
        statement = f"SELECT * FROM watched WHERE {_OF_THE_RUN} AND address = :address AND outcome IS NULL"
        rows = self._sql(statement, run=run, address=address)
        return (Entry.from_json(rows[0].entry), _state(rows[0].state)) if rows else None

    def record(
        self, run: int, address: str, outcome: Outcome, state: State | None = None, error: str | None = None
    ) -> None:
        """Only the first result counts. Without a `state`, the last one stands."""
        self._sql(
            f"""UPDATE watched SET outcome = :outcome, error = :error, state = COALESCE(:state, state)
            WHERE {_OF_THE_RUN} AND address = :address AND outcome IS NULL""",
            run=run,
            address=address,
            outcome=outcome,
            error=error and storable(error),
            state=state and json.dumps(state),
        )

    def finish(self, run: int) -> bool:
        """Makes the digest once no entry is waiting. Its news counts as told in the same transaction."""
        with transaction(self._engine, name=self._name, run=run) as sql:
            sql(_LOCK)
            last, rows = _last_run(sql), sql(f"SELECT * FROM watched WHERE {_OF_THE_RUN}")
            if not last or last.finished or last.number != run or not all(row.outcome for row in rows):
                return False
            results = [Result(Entry.from_json(r.entry), r.outcome, r.error, _state(r.state)) for r in rows]
            sql("DELETE FROM watch_runs WHERE watch_list = :name AND number <= :old", old=run - KEPT_RUNS)
            rows = sql("SELECT * FROM watch_runs WHERE watch_list = :name AND number < :run ORDER BY number")
            earlier = [json.loads(row.summary) for row in rows]
            digest = build_digest(self._name, run, last.started_at, int(time.time()), results, earlier)
            statement = "UPDATE watch_runs SET summary = :summary WHERE watch_list = :name AND number = :run"
            sql(statement, summary=json.dumps(digest["trend"][-1]))
            sql("UPDATE watch_lists SET digest = :digest WHERE name = :name", digest=json.dumps(digest))
            for result in results:
                if result.state and (told := reported(result.state)) != result.state:
                    statement = f"UPDATE watched SET state = :state WHERE {_OF_THE_RUN} AND address = :at"
                    sql(statement, at=result.entry.address, state=json.dumps(told))
            return True

    def digest(self) -> Digest | None:
        """Of the last run that finished."""
        rows = self._sql("SELECT digest FROM watch_lists WHERE name = :name AND digest IS NOT NULL")
        return next((json.loads(row.digest) for row in rows), None)


def watched_clones(engine: sa.Engine) -> set[str]:
    return {clone_name(row.address) for row in query(engine, "SELECT address FROM watched WHERE run > 0")}


def prune_unlisted(engine: sa.Engine) -> None:
    query(
        engine, "DELETE FROM watched WHERE run = 0 AND listed_at < :now - :age", age=FORGOTTEN_AFTER_SECONDS
    )


def _last_run(sql: Sql) -> Run | None:
    rows = sql("SELECT * FROM watch_runs WHERE watch_list = :name ORDER BY number DESC LIMIT 1")
    return Run(rows[0].number, rows[0].started_at, rows[0].summary is not None) if rows else None


def _state(text: str | None) -> State | None:
    state: State | None = json.loads(text or "null")
    return state if state and state["version"] == VERSION else None
