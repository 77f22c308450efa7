"""What is kept of a watched repository. It is stored as JSON, so a new field must be optional."""

import hashlib
import json
from typing import Literal, NotRequired, TypedDict

from bot.watch.entries import Entry
from rewriters.version import analyser_digest

VERSION = 1

Status = Literal["new", "open", "fixed", "dropped"]
Outcome = Literal["scanned", "unchanged", "failed"]


class Link(TypedDict):
    number: int
    url: str


class Owner(TypedDict):
    """An operation that a finding is a part of."""

    name: str
    path: str
    line: int
    url: str | None
    rank: int  # in its repository, from 1
    fails: str
    outcome: str  # mended, guarded or declined
    confidence: str
    fix: str | None  # a key of State.fixes
    no_fix: str | None


class Record(TypedDict):
    """A finding."""

    status: Status
    reason: str | None  # for the status
    first_seen: int
    fingerprint: str
    operations: NotRequired[list[Owner]]  # none for a mask or a range
    rule: str
    confidence: str
    path: str
    line: int
    end_line: int
    url: str | None
    function: str
    expression: str
    condition: str
    fails: str
    example: str
    tensor_bytes: int | None  # None for a fault that no size of tensor is to blame for
    fix: str | None  # a key of State.fixes
    no_fix: str | None
    pull_requests: list[Link]  # open ones that change its lines


class Fix(TypedDict):
    title: str
    description: str
    patch: str  # bytes that are not UTF-8 are surrogate escapes


class Offer(TypedDict):
    """What came of `mode`."""

    kind: Literal["branch", "pull request", "none", "failed"]
    url: str | None
    note: str | None


class Policy(TypedDict):
    path: str
    line: int
    quote: str
    url: str | None


class State(TypedDict):
    version: int
    settled: str | None  # see `settled_key`; None if there is work left
    analysis: str  # differs where the same code could give other findings
    commit: str
    url: str | None
    commit_url: str | None
    scanned_at: int
    findings: list[Record]
    gone: list[Record]  # since the last digest
    fixes: dict[str, Fix]
    skipped: list[dict[str, str]]
    policy: Policy | None
    offer: Offer | None
    notes: list[str]


def settled_key(entry: Entry, commit: str, has_token: bool) -> str:
    """While this stays the same, another scan would too."""
    return short_hash([entry.to_json(), commit, analyser_digest(), has_token and bool(entry.full_name)])


def short_hash(value: object) -> str:
    """The same in every process, though a set's order is not."""
    text = json.dumps(value, sort_keys=True, default=lambda members: sorted(map(repr, members)))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def reported(state: State) -> State:
    """The state once a digest has told its news."""
    findings: list[Record] = [
        {**record, "status": "open", "reason": None} if record["status"] == "new" else record
        for record in state["findings"]
    ]
    return {**state, "findings": findings, "gone": []}
