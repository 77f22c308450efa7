"""A job in a child process: what it is given, what it may ask of the server, and how it ends."""

import traceback
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from bot.errors import UserError
from bot.github.client import JOB_PATIENCE_SECONDS, Client, GitHubError, RateLimited
from bot.github.host import Host
from bot.jobs.clones import TooLarge
from bot.jobs.environment import Config, Limits
from bot.jobs.isolation import Ask, OverLimit, Stop, out_of_memory, run_isolated
from bot.jobs.logs import hidden, log, start_logging

# The first is short, since most failures are races that are over by then.
RETRY_SECONDS = [1, 10, 60, 300, 1800, 7200]


@dataclass(frozen=True)
class Failure:
    reason: str
    lasting: bool = False  # another attempt would fail too
    rate_limited_for: float = 0
    trace: str = ""  # of a bug

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        if isinstance(error, RateLimited):
            return cls(str(error), rate_limited_for=max(error.seconds, 1))
        if isinstance(error, UserError):
            refused = isinstance(error, GitHubError) and error.status in (403, 410, 451)
            return cls(str(error), lasting=refused or isinstance(error, OverLimit | TooLarge))
        return cls(f"{type(error).__name__}: {error}", trace="".join(traceback.format_exception(error)))

    def retry_in(self, earlier_failures: int) -> float | None:
        if self.rate_limited_for:
            return self.rate_limited_for
        if self.lasting or earlier_failures >= len(RETRY_SECONDS):
            return None
        return RETRY_SECONDS[earlier_failures]


@dataclass
class Child:
    """It has one token, and neither the App's key nor the database."""

    host: Host
    token: str = field(repr=False)
    clones: Path
    limits: Limits
    ask: Ask = field(init=False, repr=False)
    actions: list[str] = field(default_factory=list)
    result: Any = None  # reaches the server even if the job fails later

    def note(self, message: str, **fields: object) -> None:
        self.ask(["log", message, fields])

    def did(self, action: str, **fields: object) -> None:
        self.actions.append(action)
        self.note("action", action=action, **fields)

    def client(self) -> "closing[Client]":
        renew, pace = (lambda: self.ask(["token"])), (lambda path: self.ask(["write", path]))
        return closing(Client(self.host, self.token, self.note, renew, pace, JOB_PATIENCE_SECONDS))


def run_in_child(
    function: str,
    arguments: tuple[object, ...],
    config: Config,
    stop: Stop,
    token: str,
    book_write: Callable[[str], float],
    renew_token: Callable[[], str] | None = None,
) -> tuple[Any, list[str], Failure | None]:
    """The result, actions and failure of `function(child, *arguments)`.

    It goes by name, so that the server need not import the analysis.
    """
    answers: dict[str, Callable[..., object]] = {
        "log": lambda message, fields: log(str(message), **fields),
        "token": renew_token or (lambda: token),
        "write": book_write,
    }
    task = function, Child(config.host, token, config.clones, config.limits), arguments
    result, actions, failure = run_isolated(
        _perform, task, config.limits, lambda question: answers[question[0]](*question[1:]), stop
    )
    return result, actions, failure and Failure(**failure)


def _perform(task: tuple[str, Child, tuple[object, ...]], ask: Ask) -> Any:
    function, child, arguments = task
    child.ask, failure = ask, None
    start_logging()  # for a library's warning
    try:
        with hidden(child.token):
            resolve_name(function)(child, *arguments)
    except Exception as error:
        failure = asdict(Failure.of(out_of_memory(child.limits) if isinstance(error, MemoryError) else error))
    return child.result, child.actions, failure
