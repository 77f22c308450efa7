"""The App's rules for its pull requests, on top of the CLI's. Nothing here reads or writes."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from bot.github.api import PullRequest, State
from bot.github.markers import is_withdrawn
from bot.propose.description import fingerprints_in
from bot.propose.selection import candidates
from bot.publish.decision import Action, Decision, Observed, Wanted, decide
from bot.repo.units import Unit, files_of, findings_of
from rewriters.findings import Confidence, Report


@dataclass(frozen=True)
class Situation:
    """What holds for the whole repository."""

    report: Report
    default_branch: str
    max_open: int
    ignored: frozenset[str] = frozenset()
    changed_since_refusal: frozenset[str] | None = None  # None unless a refusal holds the backlog


def standing_refusal(pulls: Iterable[PullRequest]) -> PullRequest | None:
    """The next batch follows a merge. So if the last answer was no, the backlog waits."""
    answered = (pull for pull in pulls if pull.state in (State.MERGED, State.REFUSED))
    last = max(answered, key=lambda pull: (pull.closed_at, pull.number), default=None)
    return last if last and last.state is State.REFUSED else None


def is_revived(pull: PullRequest, report: Report) -> bool:
    """The bot closed it, a person reopened it, and the bot's reason no longer holds."""
    present = {f.fingerprint for f in report.findings if f.confidence.at_least(Confidence.MEDIUM)}
    return pull.state is State.OPEN and is_withdrawn(pull.body) and bool(present & fingerprints_in(pull.body))


def share(situation: Situation, observed: Observed, busy: Collection[str]) -> list[Unit]:
    """What this branch may fix, in order. `busy` files belong to other open pull requests."""
    pull, changed = observed.open_pull, situation.changed_since_refusal
    # A finding that outlives its merged fix was reverted, or taken out before the merge.
    merged = (other for other in (*observed.pulls, *observed.other_pulls) if other.state is State.MERGED)
    undone = {fingerprint for other in merged for fingerprint in fingerprints_in(other.body)}
    offered = candidates(situation.report, {*observed.withheld, *situation.ignored, *undone})
    offered = [unit for unit in offered if files_of(unit).isdisjoint(busy)]
    # An open pull request keeps its files, so that it never turns into another under a reviewer's eyes.
    files = observed.branch.paths if pull and observed.branch else frozenset()
    own = [unit for unit in offered if files_of(unit) & files]
    if pull and not own:
        return []
    if not pull and sum(other.state is State.OPEN for other in observed.other_pulls) >= situation.max_open:
        return []
    rest = (unit for unit in offered if not files_of(unit) & files)
    return own + [u for u in rest if changed is None or any(f.path in changed for f in findings_of(u))]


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
    if _any_skipped({*branch.paths, *changed}, situation.report):
        return Decision(Action.SCAN_INCOMPLETE, pull)
    # A launch in an unreadable file leaves a finding unsure, which is not the same as fixed.
    least = Confidence.LOW if situation.report.skipped else Confidence.MEDIUM
    present = {
        finding.fingerprint for finding in situation.report.findings if finding.confidence.at_least(least)
    }
    still_there = (present - situation.ignored) & fingerprints_in(pull.body)
    return Decision(Action.NOTHING_TO_OFFER if still_there else Action.CLOSE, pull)


def _any_skipped(paths: Collection[str], report: Report) -> bool:
    unread: Sequence[str] = [skipped.path for skipped in report.skipped]
    return any(place in (".", path) or path.startswith(f"{place}/") for path in paths for place in unread)
