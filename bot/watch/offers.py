"""What `mode` allows: a branch in the operator's fork, or pull requests in the operator's own repository."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from urllib.parse import quote

from bot.errors import UserError
from bot.github import api
from bot.github.api import PullRequest, State
from bot.jobs.workspace import Visit
from bot.propose.proposal import Published, propose
from bot.propose.selection import candidates
from bot.publish.branch import Author, remote_tip
from bot.publish.decision import Action, decide
from bot.publish.delivery import Delivery, our_pull_requests
from bot.publish.outsiders import not_to_offer
from bot.publish.reconcile import Round
from bot.repo.checkout import Scan
from bot.watch.records import Offer
from rewriters.findings import Finding

_WORKFLOW_LOGIN = "github-actions[bot]"


def push_to_fork(
    visit: Visit, scan: Scan, commit: str, rivals: Mapping[Finding, Sequence[PullRequest]]
) -> Offer:
    """Writes nothing that upstream can see, so it leaves the branch of an open pull request alone."""
    client, root = visit.client, visit.clone.root
    if not api.get_user(client):
        raise UserError('`mode = "fork"` needs a user\'s token, not that of an App or a workflow')
    delivery = Delivery.for_token(client, visit.repository.full_name, fork=True)
    assert delivery.user
    observed = delivery.observe(root)
    if pull := observed.open_pull:
        return {"kind": "pull request", "url": pull.url, "note": "`int64bot pr --fork` updates it"}
    answered = not_to_offer(delivery, root, observed, scan.report.findings)
    withheld = {*answered, *(finding.fingerprint for finding in rivals)}
    proposal = propose(scan, Published(visit.web, commit), candidates(scan.report, withheld))
    if not proposal:
        why = "what has a fix was refused, or is in an open pull request" if withheld else None
        return {"kind": "none", "url": None, "note": why}
    wanted = delivery.prepare(root, commit, proposal, Author(delivery.user.name, delivery.user.private_email))
    action = decide(observed, wanted).action
    if action is Action.OPEN:
        action = delivery.push_only(root, wanted).action
    if action is not Action.OPEN:
        theirs = action is Action.LEAVE_TO_PEOPLE
        why = f"somebody committed to `{delivery.branch}`" if theirs else "this change was offered already"
        return {"kind": "none", "url": None, "note": why}
    assert delivery.head
    head = f"{delivery.head.owner}:{delivery.head.name}:{delivery.branch}"
    compare = f"{visit.repository.full_name}/compare/{quote(visit.repository.default_branch)}...{head}"
    return {"kind": "branch", "url": f"{client.host.web_url}/{compare}?expand=1", "note": None}


def keep_pull_requests(visit: Visit, scan: Scan, commit: str) -> Offer:
    """By the App's rules, in a repository that is the token holder's own."""
    client, repository = visit.client, visit.repository
    user = api.get_user(client)
    # A token that stands for no person can write only where the owner has put it.
    if user and not (api.same_name(user.login, repository.owner) or repository.is_admin):
        raise UserError(
            f'{user.login} neither owns nor administers it, so `mode = "pr"` does not apply; '
            f'use `mode = "fork"`, or send one yourself with `int64bot pr`'
        )
    if repository.archived or not repository.takes_pull_requests:
        return {"kind": "none", "url": None, "note": "it takes no pull requests"}
    pulls = our_pull_requests(client, repository)
    if remote_tip(visit.clone.root, visit.remote, repository.default_branch) != commit:
        raise UserError("the default branch moved during the scan; the next run goes on")
    Round(
        replace(visit, login=user.login if user else _WORKFLOW_LOGIN), scan, commit, pulls, asked=False
    ).run()
    url = next((pull.url for pull in our_pull_requests(client, repository) if pull.state is State.OPEN), None)
    return {"kind": "pull request" if url else "none", "url": url, "note": None}
