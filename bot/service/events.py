"""From a webhook event to the job that it calls for. Nothing here reads or writes."""

import re
import shlex
import zlib
from collections.abc import Callable
from typing import Any, TypeVar

from bot.github.checks import pull_request_of
from bot.github.markers import DASHBOARD, ticked_in
from bot.jobs.job import Job, Kind
from bot.publish.branch import is_our_branch
from bot.text.terminal import printable

COMMANDS = ("rescan", "ignore")

_COMMAND = re.compile(r"^ {0,3}/int64bot(?:[ \t]+(\S+)(.*)|[ \t\r]*$)", re.MULTILINE | re.IGNORECASE)
_ARGUMENT = re.compile(r"""`[^`]+`\S*|"[^"]+"\S*|\S+""")
_LONGEST_COMMAND = 2000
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
    """With a new permission there may be a dashboard to open."""
    rerun = payload.get("action") == "new_permissions_accepted"
    return Job(Kind.SYNC, _id(payload, "installation.id"), rerun=rerun)


def _push(payload: Any) -> Job | None:
    default = f"refs/heads/{_field(payload, 'repository.default_branch', str)}"
    ref = _field(payload, "ref", str)
    # `merge_group` needs one more permission, but every installation hears of this push.
    if ref.startswith("refs/heads/gh-readonly-queue/") and not payload.get("deleted"):
        return _check(payload, "after")
    return _job(Kind.SCAN, payload) if ref == default else None


def _merge_group(payload: Any) -> Job | None:
    return _check(payload, "merge_group.head_sha") if payload.get("action") == "checks_requested" else None


def _repository(payload: Any) -> Job | None:
    return _job(Kind.SCAN, payload) if payload.get("action") in _REPOSITORY_CHANGES else None


def _pull_request(payload: Any) -> Job | None:
    action = payload.get("action")
    from_here = _find(payload, "pull_request.head.repo.id") == _id(payload, "repository.id")
    ours = from_here and is_our_branch(_field(payload, "pull_request.head.ref", str))
    if ours and action in ("closed", "reopened"):
        # A merge queue is a bot too, but its merges count.
        news = not _by_a_bot(payload) or _find(payload, "pull_request.merged")
        return _job(Kind.SCAN, payload) if news else None
    retargeted = action == "edited" and _find(payload, "changes.base")
    if retargeted or action in ("opened", "reopened", "synchronize", "ready_for_review"):
        return _job(Kind.REVIEW, payload, number=_id(payload, "pull_request.number"))
    return None


def _check_run(payload: Any) -> Job | None:
    if payload.get("action") != "rerequested":
        return None
    if _find(payload, "check_run.conclusion") == "skipped":
        return _check(payload, "check_run.head_sha", rerun=True)
    number = pull_request_of(str(_find(payload, "check_run.external_id")))
    kind = Kind.REVIEW if number else Kind.SCAN
    return None if number is None else _job(kind, payload, number=number, rerun=True)


def _check_suite(payload: Any) -> Job | None:
    """The button that re-runs all checks. It clears them first."""
    if payload.get("action") != "rerequested":
        return None
    if _find(payload, "check_suite.head_branch") == _field(payload, "repository.default_branch", str):
        return _job(Kind.SCAN, payload, rerun=True)
    return _check(payload, "check_suite.head_sha", rerun=True)


def _check(payload: Any, path: str, *, rerun: bool = False) -> Job:
    if not re.fullmatch(r"[0-9a-f]{40,64}", commit := _field(payload, path, str)):
        raise MalformedEvent(f"`{path}` is not a commit")
    return _job(Kind.CHECK, payload, commit=commit, rerun=rerun)


def _issues(payload: Any) -> Job | None:
    """The boxes that this very edit ticked: a scan may rewrite the dashboard before the job runs."""
    if payload.get("action") == "reopened" and _find(payload, "issue.user.type") == "Bot":
        return _job(Kind.SCAN, payload) if str(_find(payload, "issue.body")).startswith(DASHBOARD) else None
    if payload.get("action") != "edited" or not (author := _person(payload)):
        return None
    now, before = (ticked_in(str(_find(payload, path))) for path in ("issue.body", "changes.body.from"))
    if _find(payload, "changes.body") is None or not now - before:
        return None
    command, number = " ".join(["tick", *sorted(now - before)]), _id(payload, "issue.number")
    # An edit has no id, and the job needs one to be told from the next, and answered once.
    edit = zlib.crc32(ascii([command, _find(payload, "issue.updated_at")]).encode())
    return _job(Kind.COMMAND, payload, number=number, command=command, author=author, comment=edit)


def _issue_comment(payload: Any) -> Job | None:
    return _command(payload, _id(payload, "issue.number"), thread=0)


def _review_comment(payload: Any) -> Job | None:
    first = "comment.in_reply_to_id" if _find(payload, "comment.in_reply_to_id") else "comment.id"
    return _command(payload, _id(payload, "pull_request.number"), thread=_id(payload, first))


def _command(payload: Any, number: int, thread: int) -> Job | None:
    if payload.get("action") != "created" or not (author := _person(payload)):
        return None
    said = _COMMAND.findall(_QUOTED.sub("", _field(payload, "comment.body", str)))
    if not (commands := [*dict.fromkeys(_spoken(word, rest) for word, rest in said)]):
        return None
    # Lines that each name something to ignore add up. To obey only one of other lines would be a guess.
    if all(verb == "ignore" and names for verb, *names in commands):
        commands = [("ignore", *(name for each in commands for name in each[1:]))]
    command, comment = shlex.join(commands[0]), _id(payload, "comment.id")
    if commands[1:] or len(command) > _LONGEST_COMMAND:
        command = "help"
    return _job(
        Kind.COMMAND, payload, number=number, thread=thread, command=command, author=author, comment=comment
    )


def _spoken(word: str, rest: str) -> tuple[str, ...]:
    """The command with its arguments. Only after a full stop is the rest of the line a remark."""
    words = [word.lower().rstrip(".,!:")]
    for each in [] if word.endswith((".", "!")) else _ARGUMENT.findall(rest):
        words.append(printable(each.rstrip(".,").strip("`'\"") or each))
        if each.endswith(".") and each.strip("./"):
            break
    return tuple(words) if words[0] in COMMANDS else ("help",)


def _job(kind: Kind, payload: Any, **details: Any) -> Job:
    """Only ids are taken. Names and addresses come from the configured host when the job runs."""
    return Job(kind, _id(payload, "installation.id"), _id(payload, "repository.id"), **details)


def _person(payload: Any) -> str | None:
    login = "" if _by_a_bot(payload) else _field(payload, "sender.login", str)
    return login if re.fullmatch(r"\w[\w-]{0,99}", login, re.ASCII) else None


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
    "check_suite": _check_suite,
    "installation": _installation,
    "installation_repositories": _installation,
    "issue_comment": _issue_comment,
    "issues": _issues,
    "merge_group": _merge_group,
    "pull_request": _pull_request,
    "pull_request_review_comment": _review_comment,
    "push": _push,
    "repository": _repository,
}
