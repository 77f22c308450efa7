"""Whether the database takes writes. One that is full still answers every read."""

import time

import sqlalchemy as sa

from bot.jobs.job import Job, Kind
from bot.jobs.queue import Queue
from bot.jobs.store import Store


class Health:
    def __init__(self, store: Store, queue: Queue, *, has_webhook: bool) -> None:
        self._store, self._queue, self._has_webhook = store, queue, has_webhook
        self.cannot_store = False

    def status(self) -> str:
        if not self._store.is_reachable():
            return "no database"
        return "cannot store" if self.cannot_store else "ok"

    def probe(self) -> None:
        """On a timer, so that no stranger's request causes a write."""
        try:
            self._queue.rehearse()
            self._store.set_timer("health", time.time())  # SQLite touches the disk only to commit
            if self.cannot_store and self._has_webhook:
                # GitHub does not resend what was refused meanwhile.
                self._queue.add([Job(Kind.SWEEP, delivery="recovery")])
        except sa.exc.SQLAlchemyError:
            self.cannot_store = True
            raise
        self.cannot_store = False
