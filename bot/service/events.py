"""From a webhook event to the job that it calls for. Nothing here reads or writes."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

from bot.github.checks import pull_request_of
from bot.jobs.job import Job, Kind
from bot.publish.branch import is_our_branch

COMMANDS = ("rescan", "ignore")

_COMMAND = re.compile(r"^ {0,3}/int64bot(?:[ \t]+(\S+)|[ \t\r]*$)", re.MULTILINE | re.IGNORECASE)
_QUOTED = re.compile(r"^ {0,3}(```|~~~).*?(?:^ {0,3}\1|\Z)|<!--.*?(?:-->|\Z)", re.MULTILINE | re.DOTALL)
_REPOSITORY_CHANGES = ("archived", "deleted", "edited", "renamed", "transferred", "unarchived")

T = TypeVar("T")


class MalformedEvent(Exception):
    """The message names the field."""


def job_for(event: str, payload: Any) -> Job | None:
    """None for an event that is unknown, needs nothing, or was not sent to an installation."""
    if not isinstance(payload, dict):
        raise MalformedEvent("the body is not a JSON object")
    handler = _HANDLERS.get(event)
    return handler(payload) if handler and payload.get("installation") is not None else None


def _installation(payload: Any) -> Job:
    return Job(Kind.SYNC, _id(payload, "installation.id"))


def _push(payload: Any) -> Job | None:
    default = f"refs/heads/{_field(payload, 'repository.default_branch', str)}"
    return _job(Kind.SCAN, payload) if _field(payload, "ref", str) == default else None


def _repository(payload: Any) -> Job | None:
    return _job(Kind.SCAN, payload) if payload.get("action") in _REPOSITORY_CHANGES else None


def _pull_request(payload: Any) -> Job | None:
    action = payload.get("action")
    from_here = _find(payload, "pull_request.head.repo.id") == _id(payload, "repository.id")
    if from_here and is_our_branch(_field(payload, "pull_request.head.ref", str)):
        # A merge queue is a bot too, but its merges count.
        news = not _by_a_bot(payload) or _find(payload, "pull_request.merged")
        return _job(Kind.SCAN, payload) if news and action in ("closed", "reopened") else None
    retargeted = action == "edited" and _find(payload, "changes.base")
    if retargeted or action in ("opened", "reopened", "synchronize", "ready_for_review"):
        return _job(Kind.REVIEW, payload, number=_id(payload, "pull_request.number"))
    return None


def _check_run(payload: Any) -> Job | None:
    if payload.get("action") != "rerequested":
        return None
    number = pull_request_of(str(_find(payload, "check_run.external_id")))
    kind = Kind.REVIEW if number else Kind.SCAN
    return None if number is None else _job(kind, payload, number=number, rerun=True)


def _issue_comment(payload: Any) -> Job | None:
    on_pull_request = _find(payload, "issue.pull_request") is not None
    return _command(payload, _id(payload, "issue.number") if on_pull_request else 0, thread=0)


def _review_comment(payload: Any) -> Job | None:
    first = "comment.in_reply_to_id" if _find(payload, "comment.in_reply_to_id") else "comment.id"
    return _command(payload, _id(payload, "pull_request.number"), thread=_id(payload, first))


def _command(payload: Any, number: int, thread: int) -> Job | None:
    if payload.get("action") != "created" or _by_a_bot(payload):
        return None
    said = _COMMAND.search(_QUOTED.sub("", _field(payload, "comment.body", str)))
    author = _field(payload, "sender.login", str)
    if not said or not re.fullmatch(r"\w[\w-]{0,99}", author, re.ASCII):
        return None
    word = (said[1] or "").lower().rstrip(".,!:")
    command, comment = word if word in COMMANDS else "help", _id(payload, "comment.id")
    return _job(
        Kind.COMMAND, payload, number=number, thread=thread, command=command, author=author, comment=comment
    )


def _job(kind: Kind, payload: Any, **details: Any) -> Job:
    """Only ids are taken. Names and addresses come from the configured host when the job runs."""
    return Job(kind, _id(payload, "installation.id"), _id(payload, "repository.id"), **details)


def _by_a_bot(payload: Any) -> bool:
    return bool(_find(payload, "sender.type") == "Bot")


def _find(value: Any, path: str) -> Any:
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _field(payload: Any, path: str, kind: type[T]) -> T:
    value = _find(payload, path)
    if type(value) is not kind:
        raise MalformedEvent(f"`{path}` is missing or of the wrong type")
    return value


def _id(payload: Any, path: str) -> int:
    if not 0 < (number := _field(payload, path, int)) < 2**63:
        raise MalformedEvent(f"`{path}` is out of range")
    return number


_HANDLERS: dict[str, Callable[[Any], Job | None]] = {
    "check_run": _check_run,
    "installation": _installation,
    "installation_repositories": _installation,
    "issue_comment": _issue_comment,
    "pull_request": _pull_request,
    "pull_request_review_comment": _review_comment,
    "push": _push,
    "repository": _repository,
}
