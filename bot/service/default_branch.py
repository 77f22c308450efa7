"""The App's way into the reconcile loop: scan the default branch, and keep its pull requests going."""

from collections.abc import Collection

from bot.errors import UserError
from bot.jobs.workspace import Workspace
from bot.publish.branch import remote_tip
from bot.publish.dashboard import box_of, update_dashboard
from bot.publish.delivery import Delivery
from bot.publish.policy import Policy
from bot.publish.reconcile import Reconciler
from bot.repo.settings import load_settings
from bot.service.snapshot import scan_snapshot, snapshot
from bot.service.template_data import blames_settings, settings_check


def tend(work: Workspace, *, asked: bool = False, ticked: Collection[str] = ()) -> Reconciler | None:
    """None where it did not come to pull requests. The snapshot says why."""
    repository, root, child = work.repository, work.clone.root, work.child
    delivery = Delivery(work.client, repository)
    pulls = delivery.pull_requests() if repository.takes_pull_requests else []
    if not remote_tip(work.remote, repository.default_branch):
        child.result = snapshot("empty")
        return None
    commit = work.fetch_branch(repository.default_branch)
    work.clone.check_out(commit)
    try:
        scan = work.scan(load_settings(root))
        if not repository.takes_pull_requests:
            child.result = scan_snapshot(scan.report, work.web, commit, None)
            return None
        requested = [operation for operation in scan.report.operations if box_of(operation) in ticked]
        loop = Reconciler(
            work.site(delivery, scan, commit), Policy(tends=True, asked=asked, requested=requested), pulls
        )
        try:
            loop.run()
        finally:  # findings are worth showing even if a write was refused
            child.result = scan_snapshot(scan.report, work.web, commit, loop)
    except UserError as error:
        if not blames_settings(error):
            raise
        child.result = snapshot("broken settings", str(error))
        work.publish(settings_check(commit, error))
        child.did("report_settings")
        return None
    if work.writes_issues and repository.has_issues and (action := update_dashboard(loop, work.login)):
        child.did(action)
    return loop
