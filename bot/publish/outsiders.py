"""What a person should know before opening a pull request in somebody else's repository."""

from collections.abc import Callable, Sequence
from pathlib import Path

from bot.errors import UserError
from bot.github.api import PullRequest, State
from bot.propose.description import fingerprints_in
from bot.propose.proposal import Proposal
from bot.publish.decision import Observed
from bot.publish.delivery import Delivery
from bot.publish.overlaps import changed_in, find_rivals
from bot.repo.contribution_rules import find_policy
from rewriters.findings import Finding


def not_to_offer(
    delivery: Delivery, root: Path, observed: Observed, findings: Sequence[Finding]
) -> dict[str, PullRequest]:
    """Fingerprints, each with the pull request that was refused or already offers it.

    One that a person opened from a fork's compare link lists no fingerprints, so its lines speak for it.
    """
    unmarked = [p for p in observed.pulls if p.state is State.REFUSED and not fingerprints_in(p.body)]
    if not (unmarked and delivery.forked):
        return observed.withheld
    remote = delivery.remote(delivery.upstream)
    refused = changed_in(root, remote, unmarked, findings, kept_under="refs/fetched/refused")
    return {finding.fingerprint: pulls[0] for finding, pulls in refused.items()} | observed.withheld


def mention_policy(root: Path, tell: Callable[[str], None]) -> None:
    if policy := find_policy(root):
        tell(f'read {policy.path}:{policy.line} first, which speaks of bots or AI: "{policy.quote}"')


def mention_rivals(delivery: Delivery, root: Path, proposal: Proposal, tell: Callable[[str], None]) -> bool:
    """Whether an open pull request already changes the proposal's lines."""
    try:
        rivals = find_rivals(delivery.client, delivery.upstream, root, proposal.patch.fixed)
    except UserError as error:
        tell(f"open pull requests were not compared: {error}")
        return False
    places: dict[str, str] = {}
    for finding, pulls in rivals.of.items():
        for pull in pulls:
            places.setdefault(pull.url, f"{finding.path}:{finding.span.line}")
    for url, place in places.items():
        tell(f"{url} is open, and already changes the lines of the fix for {place}")
    if rivals.note:
        tell(rivals.note)
    return bool(places)
