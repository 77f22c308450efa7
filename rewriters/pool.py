"""Scans files on every core."""

import gc
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from rewriters.findings import Report

if TYPE_CHECKING:
    from rewriters.scanner import Scanner

_LEAST_BYTES_FOR_A_POOL = 100_000  # less is scanned sooner than processes start
_BATCHES_FOR_A_PROCESS = 12
_MOST_NEW_OBJECTS = 1_000_000
_MOST_PARSED_BYTES = 4_000_000  # in memory, with what is derived, source takes about 90 times its size


class Task(NamedTuple):
    scanner: "Scanner"
    size: int


class Scanned(NamedTuple):
    path: str
    report: Report
    notes: frozenset[str]


def scan_all(tasks: Mapping[str, Task], jobs: int) -> Iterator[Scanned]:
    """Each path's result, in no fixed order."""
    total = sum(task.size for task in tasks.values())
    if jobs < 2 or len(tasks) < 3 or total < _LEAST_BYTES_FOR_A_POOL or not hasattr(os, "fork"):
        yield from _scan(tasks, tasks)
        return
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    for scanner in dict.fromkeys(task.scanner for task in tasks.values()):
        scanner.reader.prepare()
    batches = _batches(tasks, total // (jobs * _BATCHES_FOR_A_PROCESS))
    # Forked, since a spawned worker would import from the current directory, which is the untrusted checkout.
    context = multiprocessing.get_context("fork")
    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(min(jobs, len(batches)), context, _adopt, (tasks,))
    try:
        for batch in pool.map(_scan_batch, batches):
            yield from batch
    except KeyboardInterrupt:
        for worker in set(multiprocessing.active_children()) - others:
            worker.terminate()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _scan(paths: Iterable[str], tasks: Mapping[str, Task]) -> Iterator[Scanned]:
    readers = {task.scanner.reader for task in tasks.values()}
    for path in paths:
        if sum(reader.parsed_bytes for reader in readers) > _MOST_PARSED_BYTES:
            for reader in readers:
                reader.forget()
            gc.collect()
        scanner = tasks[path].scanner
        yield Scanned(path, scanner.scan(path), scanner.reader.inputs.take())
        if gc.get_count()[0] > _MOST_NEW_OBJECTS:
            gc.collect(0)  # what walks left behind; what lives on is not looked at again


def _batches(tasks: Mapping[str, Task], most_bytes: int) -> list[list[str]]:
    """Neighbours share helpers and headers, so they go together. The large go first, to end together."""
    batches: list[list[str]] = []
    room = 0
    for path, task in tasks.items():
        if task.size > room or not batches:
            batches.append([])
            room = most_bytes
        batches[-1].append(path)
        room -= task.size
    return sorted(batches, key=lambda batch: -sum(tasks[path].size for path in batch))


_worker_tasks: Mapping[str, Task] = {}


def _adopt(tasks: Mapping[str, Task]) -> None:
    global _worker_tasks
    _worker_tasks = tasks
    gc.freeze()  # what the parent holds stays shared
    gc.disable()  # syntax trees live until the scanner forgets them, so collecting sooner only costs time


def _scan_batch(paths: list[str]) -> list[Scanned]:
    return list(_scan(paths, _worker_tasks))
