"""The parent's side of a watched repository: passes over one that has not changed, and records the result."""

import logging
import os
import signal
from contextlib import suppress
from functools import partial

import psutil
import sqlalchemy as sa

from bot.errors import UserError
from bot.jobs.child import Failure, run_in_child
from bot.jobs.environment import Config
from bot.jobs.isolation import Interrupted, Stop
from bot.jobs.logs import log, log_context, redact
from bot.jobs.pacing import OPERATOR, book_write
from bot.publish.branch import remote_refs
from bot.repo.git import GitError, Remote, why_no_clone
from bot.watch.entries import Entry
from bot.watch.ledger import Ledger
from bot.watch.records import Outcome, settled_key


def check_entry(
    config: Config, engine: sa.Engine, name: str, run: int, address: str, stop: Stop, may_retry: bool = False
) -> Outcome | None:
    """None if it is still to be done: `may_retry`, and the failure could pass."""
    ledger = Ledger(engine, name)
    if not (waiting := ledger.waiting_entry(run, address)):
        return "unchanged"  # another worker has done it
    (entry, last), state, failure = waiting, None, None
    with log_context(name=entry.name):
        try:
            settled = settled_key(entry, _head(config, entry), bool(config.token))
            if not (last and last["settled"] == settled):
                log("scanning")
                book = partial(book_write, engine, OPERATOR)
                state, _, failure = run_in_child(
                    "bot.watch.inspection:inspect", waiting, config, stop, config.token or "", book
                )
        except Exception as error:
            if stop.is_set():  # see `end_questions`
                raise Interrupted from error
            failure = Failure.of(error)
        if not failure:
            outcome: Outcome = "scanned" if state else "unchanged"
            ledger.record(run, address, outcome, state)
            return outcome
        trace = {"traceback": failure.trace} if failure.trace else {}
        log("repository not scanned", logging.ERROR, reason=failure.reason, **trace)
        if may_retry and not failure.lasting:
            return None
        ledger.record(run, address, "failed", error=redact(failure.reason))
        return "failed"


def end_questions() -> None:
    """Ends the git of each `_head`. Ctrl-C does not reach it, and a silent host would hold it for minutes."""
    for child in psutil.Process().children():
        with suppress(psutil.Error, ProcessLookupError):
            if "ls-remote" in child.cmdline():
                os.killpg(child.pid, signal.SIGKILL)


def _head(config: Config, entry: Entry) -> str:
    """Asked without a clone or a child process, which is what makes an idle repository cheap."""
    if os.path.isabs(entry.url) and not os.path.exists(entry.url):
        raise UserError(f"{entry.url}: no such folder")
    try:
        commit = remote_refs(Remote.on(config.host, entry.url, config.token), entry.ref).get(entry.ref)
    except GitError as error:
        raise UserError(f"cannot read {entry.url}: {why_no_clone(error)}") from None
    if not commit:
        raise UserError(
            f"it has no branch {entry.branch}" if entry.branch else "its default branch has no commits"
        )
    return commit
