"""All that the entrances to the reconcile loop differ in."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from bot.github.api import PullRequest
from bot.propose.proposal import Proposal
from bot.publish.branch import Author
from bot.publish.decision import Decision
from bot.publish.delivery import Delivery
from bot.repo.checkout import Scan
from rewriters.findings import Confidence, Family, Finding, Operation

if TYPE_CHECKING:
    from bot.evidence.gathering import Examiner


@dataclass(frozen=True)
class Site:
    """A repository as an entrance has it: a full clone with the default branch checked out, and its scan."""

    delivery: Delivery
    scan: Scan
    commit: str
    author: Callable[[], Author]
    check_out: Callable[[str], None]
    did: Callable[..., None] = lambda action, branch: None

    @property
    def root(self) -> Path:
        return self.scan.tree.root


@dataclass(frozen=True)
class Step:
    """What is to be done, or was done, with one branch."""

    branch: str
    decision: Decision
    proposal: Proposal | None = None
    overlaps: dict[Finding, list[PullRequest]] = field(default_factory=dict)  # people's, on its new lines
    url: str | None = None


@dataclass(frozen=True)
class Policy:
    # It keeps `max_open` pull requests going by itself: it closes what is fixed, never turns one into
    # another, has GitHub sign its commits, and lets the backlog wait after a refusal. Else it has one branch.
    tends: bool = False
    opens: bool = True  # else it only makes the branch ready, and leaves that of a pull request alone
    asked: bool = False  # a maintainer called for the next batch, so the backlog does not wait
    requested: Collection[Operation] = ()  # to be offered now, whatever held them
    # A person who sees each step first. Without one, what overlaps somebody's pull request waits.
    approve: Callable[[Step], bool] | None = None
    family: Family = Family.OVERFLOW
    least: Confidence = Confidence.HIGH
    chosen_by_hand: bool = False
    examiner: "Examiner | None" = None
