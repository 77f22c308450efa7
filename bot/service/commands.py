"""`/int64bot rescan` and `/int64bot ignore`."""

from bot.github import api
from bot.github.api import PullRequest, State
from bot.github.conversation import may_write
from bot.github.markers import is_withdrawn, reinstated
from bot.jobs.job import Job
from bot.jobs.workspace import Workspace
from bot.publish.branch import is_our_branch
from bot.publish.ignores import PREFIX, ignore
from bot.service.default_branch import tend
from bot.service.review import review
from bot.service.template_data import say


def obey(work: Workspace, job: Job) -> None:
    """Strangers get no answer, or anybody could make the bot post."""
    if not may_write(work.client, work.repository, job.author):
        work.journal.did("deny_command", author=job.author)
        return
    if not job.number:  # on an issue, where the App may not write
        if job.command == "rescan":
            tend(work, asked=True)
        return
    conversation = work.conversation(job.number)
    if conversation.has_answered(job.comment, job.thread):
        return
    pull = api.get_pull_request(work.client, work.repository, job.number)
    ours = pull.head_repository == work.repository.full_name and is_our_branch(pull.head_branch)
    if job.command == "rescan":
        answer = _rescan(work, pull, ours)
    elif job.command == "ignore":
        answer = _refuse(work, pull) if ours else _ignore(work, pull, conversation.reported(job.thread))
    else:
        answer = say("reply.md", outcome="help")
    conversation.answer(job.comment, job.thread, answer)
    work.journal.did("reply", command=job.command)


def _rescan(work: Workspace, pull: PullRequest, ours: bool) -> str:
    if ours or pull.state is not State.OPEN:
        tend(work, asked=True)
        return say("reply.md", outcome="scanned", snapshot=work.journal.snapshot)
    return say("reply.md", outcome="reviewed", count=review(work, pull))


def _refuse(work: Workspace, pull: PullRequest) -> str:
    if pull.state is State.MERGED:
        return say("reply.md", outcome="nothing to ignore")
    if pull.state is not State.REFUSED:
        body = {"body": reinstated(pull.body)} if is_withdrawn(pull.body) else {}
        api.edit_pull_request(work.client, work.repository, pull.number, {"state": "closed", **body})
    tend(work)  # the bot does not hear of its own closing
    return say("reply.md", outcome="refused")


def _ignore(work: Workspace, pull: PullRequest, fingerprints: set[str]) -> str:
    if not fingerprints:
        return say("reply.md", outcome="nothing to ignore")
    ignore(work.clone.root, work.remote, work.fetch_branch(work.repository.default_branch), fingerprints)
    review(work, pull)
    refs = [PREFIX + fingerprint for fingerprint in sorted(fingerprints)]
    return say("reply.md", outcome="ignored", count=len(refs), refs=refs[:10])
