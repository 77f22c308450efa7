"""The schedule's way into the reconcile loop: a branch in the operator's fork, or pull requests at home."""

from dataclasses import replace
from urllib.parse import quote

from bot.errors import UserError
from bot.github import api
from bot.github.api import State
from bot.jobs.workspace import Workspace
from bot.propose.selection import candidates
from bot.publish.branch import remote_tip
from bot.publish.decision import Action
from bot.publish.delivery import Delivery
from bot.publish.policy import Policy
from bot.publish.reconcile import Reconciler
from bot.repo.checkout import Scan
from bot.watch.records import Offer

_WORKFLOW_LOGIN = "github-actions[bot]"


def push_to_fork(work: Workspace, scan: Scan, commit: str) -> Offer:
    """Writes nothing that upstream can see."""
    client, upstream = work.client, work.repository
    if not api.get_user(client):
        raise UserError('`mode = "fork"` needs a user\'s token, not that of an App or a workflow')
    delivery = Delivery.for_token(client, upstream.full_name, fork=True)
    step = Reconciler(work.site(delivery, scan, commit), Policy(opens=False), delivery.pull_requests()).run()
    action, pull, head = step.decision.action, step.decision.pull, delivery.fork or upstream
    if action is Action.OPEN:
        compare = (
            f"compare/{quote(upstream.default_branch)}...{head.owner}:{head.name}:{step.branch}?expand=1"
        )
        return {
            "kind": "branch",
            "url": f"{client.host.web_url}/{upstream.full_name}/{compare}",
            "note": None,
        }
    if pull and pull.state is State.OPEN:
        return {"kind": "pull request", "url": pull.url, "note": "`int64bot pr --fork` updates it"}
    if action is Action.LEAVE_TO_PEOPLE:
        return {"kind": "none", "url": None, "note": f"somebody committed to `{step.branch}`"}
    why = "what has a fix was refused, or is in an open pull request" if candidates(scan.report) else None
    return {"kind": "none", "url": None, "note": why}


def keep_pull_requests(work: Workspace, scan: Scan, commit: str) -> Offer:
    """As the App does, in a repository that is the token holder's own."""
    client, repository = work.client, work.repository
    user = api.get_user(client)
    # A token that stands for no person can write only where the owner has put it.
    if user and not (api.same_name(user.login, repository.owner) or repository.is_admin):
        raise UserError(
            f'{user.login} neither owns nor administers it, so `mode = "pr"` does not apply; '
            f'use `mode = "fork"`, or send one yourself with `int64bot pr`'
        )
    if repository.archived or not repository.takes_pull_requests:
        return {"kind": "none", "url": None, "note": "it takes no pull requests"}
    delivery = Delivery(client, repository)
    pulls = delivery.pull_requests()
    if remote_tip(work.remote, repository.default_branch) != commit:
        raise UserError("the default branch moved during the scan; the next run goes on")
    site = replace(work, login=user.login if user else _WORKFLOW_LOGIN).site(delivery, scan, commit)
    loop = Reconciler(site, Policy(tends=True), pulls)
    loop.run()
    url = next((pull.url for pull in loop.pulls if pull.state is State.OPEN), None)
    return {"kind": "pull request" if url else "none", "url": url, "note": None}
