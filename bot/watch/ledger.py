"""Runs and their results, in the service's database. Any number of processes may use it at once."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from bot.jobs.database import storable
from bot.watch.digest import Digest, Result, build_digest
from bot.watch.entries import Entry, clone_name
from bot.watch.records import VERSION, Outcome, State, reported
from bot.watch.watch_list import WatchList

KEPT_RUNS = 60  # for the trend
FORGOTTEN_AFTER_SECONDS = 90 * 24 * 3600  # so that a repository can be taken off the list for a while


@dataclass(frozen=True)
class Run:
    number: int
    started_at: int
    finished: bool


class Ledger:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine

    def last_run(self, name: str) -> Run | None:
        with self._engine.begin() as connection:
            return _last_run(connection, name)

    def begin(
        self,
        watch_list: WatchList,
        now: float,
        is_due: Callable[[Run | None], bool] = lambda last: True,
        enqueue: Callable[[sa.Connection, int], None] = lambda connection, run: None,
    ) -> int | None:
        """The new run's number. An unfinished run is begun again, and loses none of its news."""
        name = watch_list.name
        with self._engine.begin() as connection:
            _lock(connection, name)
            if not is_due(last := _last_run(connection, name)):
                return None
            number = last.number + last.finished if last else 1
            values = {"name": name, "run": number, "now": int(now)}
            _run(
                connection,
                """INSERT INTO watch_runs VALUES (:name, :run, :now, NULL)
                ON CONFLICT (watch_list, number) DO UPDATE SET started_at = :now""",
                **values,
            )
            _run(connection, "UPDATE watched SET run = 0 WHERE watch_list = :name", name=name)
            for entry in watch_list.entries:
                _run(
                    connection,
                    """INSERT INTO watched VALUES (:name, :address, :run, :now, :entry, NULL, NULL, NULL)
                    ON CONFLICT (watch_list, address) DO UPDATE
                    SET run = :run, listed_at = :now, entry = :entry, outcome = NULL, error = NULL""",
                    **values,
                    address=entry.address,
                    entry=entry.to_json(),
                )
            enqueue(connection, number)
            return number

    def waiting(self, name: str, run: int) -> list[str]:
        with self._engine.begin() as connection:
            return [row.address for row in _run(connection, f"SELECT address {_WAITING}", name=name, run=run)]

    def waiting_entry(self, name: str, run: int, address: str) -> tuple[Entry, State | None] | None:
        query = f"SELECT entry, state {_WAITING} AND address = :address"
        with self._engine.begin() as connection:
            rows = _run(connection, query, name=name, run=run, address=address)
        return (Entry.from_json(rows[0].entry), _state(rows[0].state)) if rows else None

    def record(
        self,
        name: str,
        run: int,
        address: str,
        outcome: Outcome,
        state: State | None = None,
        error: str | None = None,
    ) -> None:
        """Only the first result counts. Without a `state`, the last one stands."""
        with self._engine.begin() as connection:
            _run(
                connection,
                """UPDATE watched SET outcome = :outcome, error = :error, state = COALESCE(:state, state)
                WHERE watch_list = :name AND run = :run AND address = :address AND outcome IS NULL""",
                name=name,
                run=run,
                address=address,
                outcome=outcome,
                error=error and storable(error),
                state=state and json.dumps(state),
            )

    def finish(self, name: str, run: int) -> bool:
        """Makes the digest once no entry is waiting. Its news counts as told in the same transaction."""
        values = {"name": name, "run": run}
        with self._engine.begin() as connection:
            _lock(connection, name)
            last = _last_run(connection, name)
            if not last or last.finished or last.number != run:
                return False
            if _run(connection, f"SELECT address {_WAITING}", **values):
                return False
            rows = _run(connection, "SELECT * FROM watched WHERE watch_list = :name AND run = :run", **values)
            results = [Result(Entry.from_json(r.entry), r.outcome, r.error, _state(r.state)) for r in rows]
            _run(
                connection,
                "DELETE FROM watch_runs WHERE watch_list = :name AND number <= :oldest",
                name=name,
                oldest=run - KEPT_RUNS,
            )
            query = (
                "SELECT summary FROM watch_runs WHERE watch_list = :name AND number < :run ORDER BY number"
            )
            earlier = [json.loads(row.summary) for row in _run(connection, query, **values)]
            digest = build_digest(name, run, last.started_at, int(time.time()), results, earlier)
            _run(
                connection,
                "UPDATE watch_runs SET summary = :summary WHERE watch_list = :name AND number = :run",
                **values,
                summary=json.dumps(digest["trend"][-1]),
            )
            statement = "UPDATE watch_lists SET digest = :digest WHERE name = :name"
            _run(connection, statement, name=name, digest=json.dumps(digest))
            for result in results:
                if result.state and (told := reported(result.state)) != result.state:
                    statement = (
                        "UPDATE watched SET state = :state WHERE watch_list = :name AND address = :address"
                    )
                    _run(
                        connection, statement, name=name, address=result.entry.address, state=json.dumps(told)
                    )
            return True

    def digest(self, name: str) -> Digest | None:
        """Of the last run that finished."""
        with self._engine.begin() as connection:
            rows = _run(connection, "SELECT digest FROM watch_lists WHERE name = :name", name=name)
        digest: Digest | None = json.loads(rows[0].digest) if rows and rows[0].digest else None
        return digest

    def clone_names(self) -> set[str]:
        with self._engine.begin() as connection:
            return {
                clone_name(row.address)
                for row in _run(connection, "SELECT address FROM watched WHERE run > 0")
            }

    def prune(self) -> None:
        with self._engine.begin() as connection:
            oldest = int(time.time()) - FORGOTTEN_AFTER_SECONDS
            _run(connection, "DELETE FROM watched WHERE run = 0 AND listed_at < :oldest", oldest=oldest)


_WAITING = "FROM watched WHERE watch_list = :name AND run = :run AND outcome IS NULL"


def _lock(connection: sa.Connection, name: str) -> None:
    """A write, so that it holds until the transaction ends."""
    statement = "INSERT INTO watch_lists VALUES (:name, NULL) ON CONFLICT (name) DO UPDATE SET name = :name"
    _run(connection, statement, name=name)


def _last_run(connection: sa.Connection, name: str) -> Run | None:
    query = "SELECT * FROM watch_runs WHERE watch_list = :name ORDER BY number DESC LIMIT 1"
    rows = _run(connection, query, name=name)
    return Run(rows[0].number, rows[0].started_at, rows[0].summary is not None) if rows else None


def _state(text: str | None) -> State | None:
    state: State | None = json.loads(text or "null")
    return state if state and state["version"] == VERSION else None


def _run(connection: sa.Connection, statement: str, /, **values: object) -> Sequence[sa.Row[Any]]:
    result = connection.execute(sa.text(statement), values)
    return result.all() if result.returns_rows else ()
