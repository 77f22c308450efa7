"""`watch --once`: one run in this process, with no queue and no App."""

import fcntl
import logging
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from bot.errors import UserError
from bot.jobs import clones, database, isolation
from bot.jobs.environment import MIB, Config, drop_secret_variables, make_data_dir
from bot.jobs.logs import hidden, redact
from bot.jobs.pacing import prune_writes
from bot.text.numbers import counted, thousands
from bot.text.terminal import Style, printable, tell
from bot.watch.digest import Digest, problems
from bot.watch.entries import Entry
from bot.watch.folder import LATEST, folder_for, has_digest, write_digest
from bot.watch.ledger import Ledger, prune_unlisted, watched_clones
from bot.watch.outline import outline
from bot.watch.watch_list import WatchList
from bot.watch.watcher import check_entry, end_questions

EXIT_SOME_FAILED = 1


def run_once(config: Config, watch_list: WatchList, output: Path | None) -> int:
    make_data_dir(config.data_dir)
    folder = folder_for(watch_list, config.data_dir, output)
    alone = _alone(config.data_dir, watch_list.name)
    with alone, hidden(config.token or ""), database.opened(config.database_url) as engine:
        drop_secret_variables()
        isolation.prepare()
        logging.getLogger("int64bot").addHandler(_Bugs())
        ledger = Ledger(engine, watch_list.name)
        if (unwritten := ledger.digest()) and not has_digest(folder, unwritten):
            write_digest(folder, unwritten, watch_list.keep)  # or a full disk would have cost its news
        run = ledger.begin(watch_list.entries, time.time())
        assert run is not None
        _check_all(config, engine, watch_list, run)
        ledger.finish(run)
        digest = ledger.digest()
        if not digest or digest["run"] < run:
            raise UserError(f"another process has begun {watch_list.name} again, and will finish it")
        write_digest(folder, digest, watch_list.keep)
        prune_unlisted(engine)
        prune_writes(engine)
        clones.delete_all_but(config.clones, watched_clones(engine), among="watched-*")
    _summarise(digest, folder)
    return EXIT_SOME_FAILED if problems(digest) else 0


def _check_all(config: Config, engine: sa.Engine, watch_list: WatchList, run: int) -> None:
    stop = threading.Event()

    def check(entry: Entry) -> None:
        started = time.monotonic()
        outcome = check_entry(config, engine, watch_list.name, run, entry.address, stop)
        if outcome != "unchanged":
            clones.evict(config.clones, config.cache_mib * MIB)
        if sys.stderr.isatty():
            tell(str(outcome), f"{entry.name} ({time.monotonic() - started:.1f} s)", Style.NOTE)

    with ThreadPoolExecutor(config.concurrency) as pool:
        try:
            list(pool.map(check, watch_list.entries))
        finally:  # after Ctrl-C, what has been scanned is kept for the next run
            stop.set()
            pool.shutdown(wait=False, cancel_futures=True)
            end_questions()


def _summarise(digest: Digest, folder: Path) -> None:
    for name, reason in problems(digest):
        tell("failed", f"{name}: {reason}", Style.ERROR)
    outcomes = [item["outcome"] for item in digest["repositories"]]
    done = ", ".join(f"{outcomes.count(o)} {o}" for o in ("scanned", "unchanged", "failed") if o in outcomes)
    counts = outline(digest)["counts"]
    print(
        f"{counted(counts['new'], 'new operation')}, {thousands(counts['fixed'])} fixed, "
        f"{thousands(counts['open'])} still open. Repositories: {done}."
    )
    for item in digest["repositories"]:
        if item["offer"] and item["offer"]["url"]:
            print(printable(f"{item['name']}: {item['offer']['url']}"))
    print(printable(f"Digest: {folder / LATEST}.html (also .md and .json)"))


class _Bugs(logging.Handler):
    """Failures are in the summary. Only a bug has more to tell."""

    def emit(self, record: logging.LogRecord) -> None:
        if trace := getattr(record, "fields", {}).get("traceback"):
            print(printable(redact(trace), keep="\n"), end="", file=sys.stderr)


@contextmanager
def _alone(data_dir: Path, name: str) -> Iterator[None]:
    """cron starts the next run whether or not the last has ended."""
    with (data_dir / f"watch-{name}.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"an earlier `int64bot watch --once` is still running the list {name}") from None
        yield
