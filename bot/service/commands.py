"""`/int64bot rescan` and `/int64bot ignore`."""

from bot.github import api
from bot.github.api import PullRequest, State
from bot.github.conversation import may_write
from bot.github.markers import is_withdrawn, reinstated
from bot.jobs.job import Job
from bot.jobs.workspace import Visit
from bot.publish.branch import is_our_branch
from bot.publish.ignores import PREFIX, ignore
from bot.publish.reconcile import reconcile
from bot.service.review import review
from bot.service.template_data import say


def obey(visit: Visit, job: Job) -> None:
    """Strangers get no answer, or anybody could make the bot post."""
    if not may_write(visit.client, visit.repository, job.author):
        visit.journal.did("deny_command", author=job.author)
        return
    if not job.number:  # on an issue, where the App may not write
        if job.command == "rescan":
            reconcile(visit, asked=True)
        return
    conversation = visit.conversation(job.number)
    if conversation.has_answered(job.comment, job.thread):
        return
    pull = api.get_pull_request(visit.client, visit.repository, job.number)
    ours = pull.head_repository == visit.repository.full_name and is_our_branch(pull.head_branch)
    if job.command == "rescan":
        answer = _rescan(visit, pull, ours)
    elif job.command == "ignore":
        answer = _refuse(visit, pull) if ours else _ignore(visit, pull, conversation.reported(job.thread))
    else:
        answer = say("reply.md", outcome="help")
    conversation.answer(job.comment, job.thread, answer)
    visit.journal.did("reply", command=job.command)


def _rescan(visit: Visit, pull: PullRequest, ours: bool) -> str:
    if ours or pull.state is not State.OPEN:
        reconcile(visit, asked=True)
        return say("reply.md", outcome="scanned", snapshot=visit.journal.snapshot)
    return say("reply.md", outcome="reviewed", count=review(visit, pull))


def _refuse(visit: Visit, pull: PullRequest) -> str:
    if pull.state is State.MERGED:
        return say("reply.md", outcome="nothing to ignore")
    if pull.state is not State.REFUSED:
        body = {"body": reinstated(pull.body)} if is_withdrawn(pull.body) else {}
        api.edit_pull_request(visit.client, visit.repository, pull.number, {"state": "closed", **body})
    reconcile(visit)  # the bot does not hear of its own closing
    return say("reply.md", outcome="refused")


def _ignore(visit: Visit, pull: PullRequest, fingerprints: set[str]) -> str:
    if not fingerprints:
        return say("reply.md", outcome="nothing to ignore")
    ignore(visit.clone.root, visit.remote, visit.fetch_branch(visit.repository.default_branch), fingerprints)
    review(visit, pull)
    refs = [PREFIX + fingerprint for fingerprint in sorted(fingerprints)]
    return say("reply.md", outcome="ignored", count=len(refs), refs=refs[:10])
