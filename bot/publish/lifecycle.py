"""Which operations a branch gets, and what becomes of a tended pull request. Nothing here reads or writes."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import PurePath

from bot.github.api import PullRequest, State
from bot.github.markers import has_section, is_withdrawn
from bot.propose.description import fingerprints_in
from bot.propose.selection import candidates
from bot.publish.decision import Action, Decision, Observed, Wanted, decide
from bot.publish.policy import Policy
from bot.repo.units import Unit, files_of, findings_of
from rewriters.findings import Confidence, Report


@dataclass(frozen=True)
class Situation:
    """What holds for the whole repository."""

    report: Report
    default_branch: str
    policy: Policy
    held: frozenset[str] = frozenset()  # fingerprints that keep their operations out
    ignored: frozenset[str] = frozenset()  # those that are no reason to keep a pull request open
    changed_since_refusal: frozenset[str] | None = None  # None unless a refusal holds the backlog


def standing_refusal(pulls: Iterable[PullRequest]) -> PullRequest | None:
    """The next batch follows a merge. So if the last answer was no, the backlog waits."""
    answered = (pull for pull in pulls if pull.state in (State.MERGED, State.REFUSED))
    answered = (pull for pull in answered if pull.state is State.MERGED or not is_taken_back(pull))
    last = max(answered, key=lambda pull: (pull.closed_at, pull.number), default=None)
    return last if last and last.state is State.REFUSED else None


def is_taken_back(refused: PullRequest) -> bool:
    return has_section(refused.body) and not fingerprints_in(refused.body)


def is_revived(pull: PullRequest, report: Report) -> bool:
    """The bot closed it, a person reopened it, and the bot's reason no longer holds."""
    present = {f.fingerprint for f in report.findings if f.confidence.at_least(Confidence.MEDIUM)}
    return pull.state is State.OPEN and is_withdrawn(pull.body) and bool(present & fingerprints_in(pull.body))


def share(situation: Situation, observed: Observed, busy: Collection[str]) -> list[Unit]:
    """What this branch may fix, in order. `busy` files belong to other open pull requests."""
    pull, policy, changed = observed.open_pull, situation.policy, situation.changed_since_refusal
    offered = candidates(situation.report, {*observed.withheld, *situation.held}, policy.family, policy.least)
    offered = [unit for unit in offered if files_of(unit).isdisjoint(busy)]
    # An open pull request keeps its files, so that it never turns into another under a reviewer's eyes.
    files = observed.branch.paths if pull and observed.branch else frozenset()
    own = [unit for unit in offered if files_of(unit) & files]
    if pull and policy.tends and not own:
        return []

    def is_due(unit: Unit) -> bool:
        if unit in policy.requested:  # it gets a pull request of its own
            return not pull
        return changed is None or any(finding.path in changed for finding in findings_of(unit))

    return own + [unit for unit in offered if not files_of(unit) & files and is_due(unit)]


def next_step(
    situation: Situation, observed: Observed, wanted: Wanted | None, changed: Collection[str] = ()
) -> Decision:
    """`changed` since the branch was made: the files into which its kernels may have moved."""
    pull, branch = observed.open_pull, observed.branch
    if not pull:
        return decide(observed, wanted)
    # Reopening what the bot closed is a person's decision too.
    if not branch or not branch.sealed or branch.merged or is_withdrawn(pull.body):
        return Decision(Action.LEAVE_TO_PEOPLE, pull)
    if pull.base != situation.default_branch:
        return Decision(Action.RETARGETED, pull)
    if wanted:
        return decide(observed, wanted)
    unread = [skipped.path for skipped in situation.report.skipped]
    if any(PurePath(path).is_relative_to(place) for path in {*branch.paths, *changed} for place in unread):
        return Decision(Action.SCAN_INCOMPLETE, pull)
    # A launch in an unreadable file leaves a finding unsure, which is not the same as fixed.
    least = Confidence.LOW if situation.report.skipped else Confidence.MEDIUM
    present = {
        finding.fingerprint for finding in situation.report.findings if finding.confidence.at_least(least)
    }
    still_there = (present - situation.ignored) & fingerprints_in(pull.body)
    return Decision(Action.NOTHING_TO_OFFER if still_there else Action.CLOSE, pull)
