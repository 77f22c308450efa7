"""What a person should know before opening a pull request in somebody else's repository."""

from collections.abc import Callable
from pathlib import Path

from bot.errors import UserError
from bot.github.delivery import Delivery
from bot.github.policy import find_policy
from bot.github.rivals import find_rivals
from bot.proposal import Proposal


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
