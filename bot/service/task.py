"""The child's side of a job. It has a token for one repository, and neither the key nor the database."""

from contextlib import closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from bot.errors import UserError
from bot.github import api
from bot.github.app import Access
from bot.github.client import Client
from bot.github.host import Host
from bot.github.limits import PATIENCE_SECONDS
from bot.jobs.clones import Clone, with_clone
from bot.jobs.environment import Limits
from bot.jobs.failures import Failure
from bot.jobs.isolation import Ask, out_of_memory
from bot.jobs.job import Job, Kind
from bot.jobs.logs import hidden, log_context, start_logging
from bot.jobs.workspace import Journal, Visit
from bot.propose.precedents import remembering
from bot.publish.branch import remote_tip
from bot.publish.reconcile import reconcile
from bot.repo.git import Remote
from bot.service.commands import obey
from bot.service.review import review
from bot.service.snapshot import snapshot


@dataclass(frozen=True)
class Task:
    job: Job
    access: Access
    host: Host
    app_id: str
    login: str
    clones: Path
    limits: Limits
    forks: frozenset[str]
    settled_commit: str | None = None  # with the default branch here, there is nothing to do


def run_task(task: Task, ask: Ask) -> dict[str, Any]:
    journal = Journal(lambda message, fields: ask({"message": message, "fields": fields}))
    failure = None
    start_logging()  # for a library's warning
    try:
        client = Client(
            task.host,
            task.access.token,
            journal.note,
            renew=lambda: ask("token"),
            pace=lambda path: ask({"write": path}),
            patience=PATIENCE_SECONDS,
        )
        with closing(client), log_context(delivery=task.job.delivery), hidden(task.access.token):
            _visit(task, client, journal)
    except Exception as error:
        failure = asdict(Failure.of(out_of_memory(task.limits) if isinstance(error, MemoryError) else error))
    return {"actions": journal.actions, "snapshot": journal.snapshot, "failure": failure}


def _visit(task: Task, client: Client, journal: Journal) -> None:
    job, repository = task.job, api.get_repository(client, task.access.full_name)
    if not repository:
        raise UserError(f"{task.access.full_name} is not to be found")
    # No reply has a say in where git goes.
    repository = replace(repository, clone_url=task.host.clone_url(repository.full_name), can_push=True)
    if repository.archived or (repository.is_fork and repository.full_name.lower() not in task.forks):
        journal.snapshot = snapshot("archived" if repository.archived else "fork")
        return
    if task.settled_commit and task.settled_commit == _tip(client, repository):
        return
    occasion = job.delivery if job.rerun else ""

    def work(clone: Clone) -> None:
        with remembering(clone.precedents):
            _work(Visit(client, repository, clone, task.app_id, task.login, journal, occasion), job)

    with_clone(task.clones, job.repository, task.limits.clone_bytes, work)


def _work(visit: Visit, job: Job) -> None:
    if job.kind is Kind.SCAN:
        reconcile(visit)
    elif job.kind is Kind.REVIEW:
        review(visit, api.get_pull_request(visit.client, visit.repository, job.number))
    else:
        obey(visit, job)


def _tip(client: Client, repository: api.Repository) -> str | None:
    """Asked away from the cache, so that an idle repository's clone does not count as used."""
    remote = Remote.on(client.host, repository.clone_url, client.token)
    with TemporaryDirectory() as folder:
        return remote_tip(Path(folder), remote, repository.default_branch)
