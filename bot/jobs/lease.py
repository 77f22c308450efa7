"""Which workers are alive. One that cannot prove it ends its jobs before another may take them over."""

import fcntl
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path

import sqlalchemy as sa

from bot.jobs.database import query

_RENEWALS_A_LEASE = 6
_TRUSTED_SHARE = 0.75  # the rest is the time that a job has to die in


@dataclass
class Term:
    """An unbroken stretch of the lease. Once it `is_set`, the jobs that began in it must end."""

    ends: float
    stopping: threading.Event

    def is_set(self) -> bool:
        return self.stopping.is_set() or _now() >= self.ends


class Lease:
    def __init__(self, engine: sa.Engine, name: str, seconds: int) -> None:
        self._sql, self.name, self._seconds = partial(query, engine, name=name), name, seconds
        self.renewal_seconds = seconds / _RENEWALS_A_LEASE
        self.stopping = threading.Event()  # running jobs are ended and put back
        self.term = Term(0, self.stopping)

    def renew(self) -> None:
        ends = _now() + _TRUSTED_SHARE * self._seconds
        self._sql(
            """INSERT INTO workers VALUES (:name, CLOCK_MS + :ms)
            ON CONFLICT (name) DO UPDATE SET lease_ends_ms = excluded.lease_ends_ms""",
            ms=1000 * self._seconds,
        )
        if self.term.is_set():  # its jobs may be another worker's by now
            self.term = Term(ends, self.stopping)
        else:
            self.term.ends = ends

    def release(self) -> None:
        with suppress(sa.exc.SQLAlchemyError):  # it runs out by itself too
            self._sql("DELETE FROM workers WHERE name = :name")

    def living(self) -> set[str]:
        return {row.name for row in self._sql("SELECT name FROM workers WHERE lease_ends_ms > CLOCK_MS")}

    def prune(self) -> None:
        self._sql("DELETE FROM workers WHERE lease_ends_ms < CLOCK_MS")


@contextmanager
def worker_name(data_dir: Path) -> Iterator[str]:
    """No two living processes share one. A restart gets its old name, and with it its jobs at once."""
    folder = data_dir / "workers"
    folder.mkdir(exist_ok=True)
    for number in count(1):
        with (folder / str(number)).open("a+") as slot:
            try:
                fcntl.flock(slot, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            if not slot.tell():
                slot.write(secrets.token_hex(4))
            slot.seek(0)
            yield f"{socket.gethostname()}-{slot.read()}"  # a copy of the folder may be on another machine
            return


def _now() -> float:
    """Unlike the monotonic clock, this one goes on while the machine is suspended."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))
