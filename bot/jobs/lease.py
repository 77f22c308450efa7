"""Which workers are alive. One that cannot prove it ends its jobs before another may take them over."""

import fcntl
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import sqlalchemy as sa

from bot.jobs.database import clock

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
        self._engine, self.name, self._seconds = engine, name, seconds
        self.renewal_seconds = seconds / _RENEWALS_A_LEASE
        self.stopping = threading.Event()  # running jobs are ended and put back
        self.term = Term(0, self.stopping)

    def renew(self) -> None:
        ends = _now() + _TRUSTED_SHARE * self._seconds
        statement = f"""INSERT INTO workers VALUES (:name, {clock(self._engine)} + :ms)
            ON CONFLICT (name) DO UPDATE SET lease_ends_ms = excluded.lease_ends_ms"""
        with self._engine.begin() as connection:
            connection.execute(sa.text(statement), {"name": self.name, "ms": 1000 * self._seconds})
        if self.term.is_set():  # its jobs may be another worker's by now
            self.term = Term(ends, self.stopping)
        else:
            self.term.ends = ends

    def release(self) -> None:
        with self._engine.begin() as connection:
            connection.execute(sa.text("DELETE FROM workers WHERE name = :name"), {"name": self.name})

    def living(self) -> set[str]:
        with self._engine.begin() as connection:
            query = f"SELECT name FROM workers WHERE lease_ends_ms > {clock(self._engine)}"
            return set(connection.execute(sa.text(query)).scalars())

    def prune(self) -> None:
        with self._engine.begin() as connection:
            connection.execute(sa.text(f"DELETE FROM workers WHERE lease_ends_ms < {clock(self._engine)}"))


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
