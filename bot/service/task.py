"""The child's side of one of the App's jobs."""

from collections.abc import Collection
from dataclasses import replace

from bot.errors import UserError
from bot.github import api
from bot.github.app import Access
from bot.jobs.child import Child
from bot.jobs.clones import Clone, with_clone
from bot.jobs.job import Job, Kind
from bot.jobs.logs import log_context
from bot.jobs.workspace import Workspace
from bot.propose.precedents import remembering
from bot.publish.branch import remote_of, remote_tip
from bot.service.commands import obey
from bot.service.default_branch import tend
from bot.service.review import check_commit, review
from bot.service.snapshot import snapshot


def run_task(child: Child, job: Job, access: Access, forks: Collection[str], settled: str | None) -> None:
    """With the default branch at `settled`, there is nothing to do."""

    def in_clone(clone: Clone) -> None:
        with remembering(clone.precedents):
            app = access.login, access.app_id, access.writes_issues
            _dispatch(Workspace(child, client, repository, clone, *app, job.delivery * job.rerun), job)

    with child.client() as client, log_context(delivery=job.delivery):
        if not (found := api.get_repository(client, access.full_name)):
            raise UserError(f"{access.full_name} is not to be found")
        # No reply has a say in where git goes.
        repository = replace(found, clone_url=child.host.clone_url(found.full_name), can_push=True)
        if repository.archived or (repository.is_fork and repository.full_name.lower() not in forks):
            child.result = snapshot("archived" if repository.archived else "fork")
        # Asked away from the cache, so that an idle repository's clone does not count as used.
        elif not settled or settled != remote_tip(remote_of(client, repository), repository.default_branch):
            with_clone(child.clones, job.repository, child.limits.clone_bytes, in_clone)


def _dispatch(work: Workspace, job: Job) -> None:
    if job.kind is Kind.SCAN:
        tend(work)
    elif job.kind is Kind.COMMAND:
        obey(work, job)
    elif job.kind is Kind.CHECK:
        check_commit(work, job)
    elif pull := api.get_pull_request(work.client, work.repository, job.number):
        review(work, pull)
