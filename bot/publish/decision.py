"""From what was observed to what is to be done. Nothing here reads or writes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from bot.github.api import PullRequest, State
from bot.github.markers import Text, has_section
from bot.propose.description import fingerprints_in
from bot.publish.branch import Commit


class Action(Enum):
    OPEN = auto()
    UPDATE = auto()
    REBASE = auto()
    CLOSE = auto()
    UP_TO_DATE = auto()
    NOTHING_TO_OFFER = auto()
    ALREADY_ANSWERED = auto()
    LEAVE_TO_PEOPLE = auto()
    RETARGETED = auto()
    SCAN_INCOMPLETE = auto()
    NOT_APPROVED = auto()


@dataclass(frozen=True)
class Observed:
    branch: Commit | None = None
    pulls: tuple[PullRequest, ...] = ()  # from the branch, newest first
    other_pulls: tuple[PullRequest, ...] = ()  # from the bot's other branches, in upstream or in the fork

    @property
    def open_pull(self) -> PullRequest | None:
        return next((pull for pull in self.pulls if pull.state is State.OPEN), None)

    @property
    def withheld(self) -> dict[str, PullRequest]:
        """Fingerprints not to offer, each with the pull request that was refused or already offers it."""
        answered = [pull for pull in self.pulls if pull.state is State.REFUSED]
        answered += [pull for pull in self.other_pulls if pull.state in (State.OPEN, State.REFUSED)]
        return {fingerprint: pull for pull in answered for fingerprint in fingerprints_in(pull.body)}


@dataclass(frozen=True)
class Wanted:
    commit: Commit
    text: Text
    base_branch: str
    fingerprints: frozenset[str]
    unread: frozenset[str] = frozenset()  # files that the scan skipped
    partly_read: frozenset[str] = frozenset()  # files of which it skipped a function


@dataclass(frozen=True)
class Decision:
    action: Action
    pull: PullRequest | None = None
    push: bool = False
    edits: Mapping[str, str] = field(default_factory=dict)

    @property
    def writes(self) -> bool:
        return self.action in (Action.OPEN, Action.UPDATE, Action.REBASE, Action.CLOSE)


def decide(observed: Observed, wanted: Wanted | None) -> Decision:
    branch, pull = observed.branch, observed.open_pull
    if wanted is None:
        return Decision(Action.NOTHING_TO_OFFER, pull)
    if answered := sorted(wanted.fingerprints & observed.withheld.keys()):
        return Decision(Action.ALREADY_ANSWERED, observed.withheld[answered[0]])

    ended = next((p for p in observed.pulls if branch and not pull and p.head_commit == branch.id), None)
    merged = bool(branch and branch.merged) or bool(ended and ended.state is State.MERGED)
    if branch and not branch.sealed and not merged:
        return Decision(Action.LEAVE_TO_PEOPLE, pull)

    same = branch is not None and branch.on_default_branch and branch.content == wanted.commit.content
    if not pull:
        # The branch still tells of a refusal whose description was wiped.
        if same and ended and ended.state is State.REFUSED and not (merged or has_section(ended.body)):
            return Decision(Action.ALREADY_ANSWERED, ended)
        return Decision(Action.OPEN, push=merged or not same)
    if pull.base != wanted.base_branch:
        return Decision(Action.RETARGETED, pull)
    offered = fingerprints_in(pull.body)
    hiding_places = wanted.unread | (wanted.partly_read if offered - wanted.fingerprints else set())
    if branch and branch.paths & hiding_places:
        return Decision(Action.SCAN_INCOMPLETE, pull)
    edits = wanted.text.edits(pull.title, pull.body, new_change=not same)
    if same and not edits:
        return Decision(Action.UP_TO_DATE, pull)
    moved = not same and offered == wanted.fingerprints
    return Decision(Action.REBASE if moved else Action.UPDATE, pull, push=not same, edits=edits)
