"""What every process does on timers. Each chore is safe when many processes do it at once."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from bot.jobs.lease import Lease
from bot.jobs.logs import log
from bot.jobs.queue import Queue


@contextmanager
def repeating(
    name: str, seconds: float, chore: Callable[[], object], *, at_once: bool = False
) -> Iterator[None]:
    """On a thread of its own, so that a slow chore delays no other."""
    stopping = threading.Event()

    def repeat() -> None:
        pause, complained_at = 0 if at_once else seconds, -60.0
        while not stopping.wait(pause):
            pause = seconds
            try:
                chore()
            except Exception as error:  # it must outlive a database that is full, locked or away
                if time.monotonic() - complained_at >= 60:
                    complained_at = time.monotonic()
                    log("upkeep failed", logging.ERROR, chore=name, reason=f"{type(error).__name__}: {error}")

    thread = threading.Thread(target=repeat, name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join(5)


def take_over_from_the_dead(queue: Queue, lease: Lease) -> None:
    # In this order, since a worker has its lease before it takes a job.
    busy = queue.busy_workers()
    for worker in sorted(busy - lease.living()) if busy else ():
        if jobs := queue.take_over(worker):
            log("jobs taken over", logging.WARNING, worker=worker, jobs=jobs)
