"""The parent's side of a watched repository: passes over one that has not changed, and records the result."""

import logging
import os
import signal
from contextlib import suppress
from tempfile import TemporaryDirectory
from typing import Any

import psutil

from bot.errors import UserError
from bot.jobs.environment import Config
from bot.jobs.failures import Failure
from bot.jobs.isolation import Interrupted, Stop, run_isolated
from bot.jobs.logs import log, log_context, redact
from bot.jobs.pacing import OPERATOR, Pacing
from bot.repo.git import GitError, run_git, why_no_clone
from bot.watch.assignment import Assignment, carry_out
from bot.watch.ledger import Ledger
from bot.watch.records import Outcome, State, settled_key


class Watcher:
    def __init__(self, config: Config, ledger: Ledger, pacing: Pacing) -> None:
        self._config, self._ledger, self._pacing = config, ledger, pacing

    def check(
        self, name: str, run: int, address: str, stop: Stop, *, may_retry: bool = False
    ) -> Outcome | None:
        """None if it is still to be done: `may_retry`, and the failure could pass."""
        if not (waiting := self._ledger.waiting_entry(name, run, address)):
            return "unchanged"  # another worker has done it
        (entry, last), config = waiting, self._config
        assignment = Assignment(entry, last, config.host, config.token, config.clones, config.limits)
        with log_context(name=entry.name):
            try:
                settled = settled_key(entry, _head(assignment), bool(config.token))
                result = None if last and last["settled"] == settled else self._inspect(assignment, stop)
            except Interrupted:
                raise
            except Exception as error:
                if stop.is_set():  # see `end_questions`
                    raise Interrupted from error
                result = Failure.of(error)
            if not isinstance(result, Failure):
                outcome: Outcome = "scanned" if result else "unchanged"
                self._ledger.record(name, run, address, outcome, state=result)
                return outcome
            trace = {"traceback": result.trace} if result.trace else {}
            log("repository not scanned", logging.ERROR, reason=result.reason, **trace)
            if may_retry and not result.lasting:
                return None
            self._ledger.record(name, run, address, "failed", error=redact(result.reason))
            return "failed"

    def _inspect(self, assignment: Assignment, stop: Stop) -> State | Failure:
        def answer(question: Any) -> float | None:
            if "write" in question:
                return self._pacing.book(OPERATOR, question["write"])
            log(str(question["message"]), **question["fields"])
            return None

        log("scanning")
        result = run_isolated(carry_out, assignment, assignment.limits, answer, stop)
        state: State | None = result.get("state")
        return state or Failure(**result["failure"])


def end_questions() -> None:
    """Ends the git of each `_head`. Ctrl-C does not reach it, and a silent host would hold it for minutes."""
    for child in psutil.Process().children():
        with suppress(psutil.Error, ProcessLookupError):
            if "ls-remote" in child.cmdline():
                os.killpg(child.pid, signal.SIGKILL)


def _head(assignment: Assignment) -> str:
    """Asked without a clone or a child process, which is what makes an idle repository cheap."""
    remote, ref = assignment.remote, assignment.entry.ref
    if os.path.isabs(remote.url) and not os.path.exists(remote.url):
        raise UserError(f"{remote.url}: no such folder")
    try:
        with TemporaryDirectory() as folder:
            listing = run_git(folder, "ls-remote", "--", remote.url, ref, remote=remote, timeout=120)
    except GitError as error:
        raise UserError(f"cannot read {remote.url}: {why_no_clone(error)}") from None
    for line in listing.decode(errors="replace").splitlines():
        if line.endswith(f"\t{ref}"):
            return line.split()[0]
    branch = assignment.entry.branch
    raise UserError(f"it has no branch {branch}" if branch else "its default branch has no commits")
