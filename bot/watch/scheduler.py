"""Starts a watch list's runs on the queue and writes their digests. Many processes may do so at once."""

import logging
from dataclasses import replace
from pathlib import Path

import sqlalchemy as sa

from bot.errors import UserError
from bot.jobs.environment import Config
from bot.jobs.job import Job, Kind
from bot.jobs.logs import log
from bot.jobs.queue import Queue
from bot.watch.digest import problems
from bot.watch.folder import folder_for, has_digest, write_digest
from bot.watch.ledger import Ledger, Run
from bot.watch.watch_list import WatchList, load_watch_list

_LOOK_FOR_LOST_JOBS_SECONDS = 60


class Scheduler:
    def __init__(self, config: Config, file: Path, output: Path | None, engine: sa.Engine, queue: Queue):
        self._config, self._file, self._output = config, file, output
        self._engine, self._queue = engine, queue
        self._version = self._file_version()
        self._use(load_watch_list(file, config.host))
        self._next_look = 0.0

    def tick(self, now: float) -> None:
        self._reload()
        watch_list, ledger = self._list, self._ledger
        last = ledger.last_run()
        if last and not last.finished:
            if waiting := ledger.waiting(last.number):
                self._replace_lost_jobs(last.number, waiting, now)
            elif ledger.finish(last.number):
                last = replace(last, finished=True)
        if last and last.number - (not last.finished) > self._written:
            self._write()  # before the next run, which does not begin if this fails

        # However many times were missed, one run makes up for them.
        def is_due(last: Run | None) -> bool:
            return not last or (last.finished and watch_list.schedule.next_after(last.started_at) <= now)

        def enqueue(connection: sa.Connection, run: int) -> None:
            for entry in watch_list.entries:
                self._queue.enqueue(connection, self._job(run, entry.address))

        if is_due(last) and (run := ledger.begin(watch_list.entries, now, is_due, enqueue)):
            log("run started", watch_list=watch_list.name, run=run, repositories=len(watch_list.entries))

    def _write(self) -> None:
        if digest := self._ledger.digest():
            if not has_digest(self.folder, digest):
                write_digest(self.folder, digest, self._list.keep)
                place = {"watch_list": self._list.name, "run": digest["run"], "folder": str(self.folder)}
                log("digest written", **place, **digest["counts"], failed=len(problems(digest)))
            self._written = digest["run"]

    def _replace_lost_jobs(self, run: int, waiting: list[str], now: float) -> None:
        """Such as those of a `--once` that was killed."""
        if now >= self._next_look:
            self._next_look = now + _LOOK_FOR_LOST_JOBS_SECONDS
            live = {job.address for job in self._queue.live_jobs() if job.watch_list == self._list.name}
            self._queue.add(self._job(run, address) for address in waiting if address not in live)

    def _job(self, run: int, address: str) -> Job:
        return Job(Kind.WATCH, number=run, watch_list=self._list.name, address=address, delivery="schedule")

    def _reload(self) -> None:
        if (version := self._file_version()) == self._version:
            return
        self._version = version
        try:
            self._use(load_watch_list(self._file, self._config.host))
            log("watch list read again", watch_list=self._list.name)
        except UserError as error:
            log("the watch list is broken, so the last good one stays", logging.ERROR, reason=str(error))

    def _use(self, watch_list: WatchList) -> None:
        self.folder = folder_for(watch_list, self._config.data_dir, self._output)
        self._list, self._ledger, self._written = watch_list, Ledger(self._engine, watch_list.name), 0

    def _file_version(self) -> bytes | None:
        try:
            return self._file.read_bytes()
        except OSError:
            return None
