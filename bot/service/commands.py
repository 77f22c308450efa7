"""What maintainers tell the bot: `/int64bot rescan`, `/int64bot ignore`, and a tick on the dashboard."""

import shlex
from collections.abc import Collection, Sequence

from bot.errors import UserError
from bot.github import api
from bot.github.api import PullRequest, State
from bot.github.conversation import may_write
from bot.github.issues import find_dashboard
from bot.github.markers import is_withdrawn, reinstated
from bot.jobs.job import Job
from bot.jobs.workspace import Workspace
from bot.propose.description import fingerprints_in
from bot.publish.branch import is_our_branch
from bot.publish.ignores import PREFIX, ignore, ignored
from bot.repo.settings import load_settings
from bot.repo.units import all_findings, findings_of, is_mended, why_not_mended
from bot.service.default_branch import tend
from bot.service.naming import named_by
from bot.service.review import review
from bot.service.template_data import blames_settings, say
from rewriters.findings import Report


def obey(work: Workspace, job: Job) -> None:
    """Strangers get no answer, or anybody could make the bot post."""
    if not may_write(work.client, work.repository, job.author):
        work.child.did("deny_command", author=job.author)
        return
    verb, *arguments = shlex.split(job.command)
    pull = api.get_pull_request(work.client, work.repository, job.number)
    conversation = work.conversation(job.number) if pull or (job.number and work.writes_issues) else None
    if conversation and conversation.has_answered(job.comment, job.thread):
        return
    ours = bool(
        pull and pull.head_repository == work.repository.full_name and is_our_branch(pull.head_branch)
    )
    raised = conversation.reported(job.thread) if conversation and pull and not ours else set()
    if job.gave_up:
        answer: str | None = say("reply.md", outcome="failed")
    elif verb == "tick":
        answer = _tick(work, job.number, arguments)
    elif verb == "rescan" and not arguments:
        if pull and ours:
            review(work, pull)  # its check may be required
        answer = _rescan(work, None if ours else pull)
    elif verb == "ignore" and arguments:
        answer = _ignore_named(work, pull, ours, raised, arguments)
    elif verb == "ignore" and ours and job.thread:  # said of one line, it must not close the whole
        answer = say("reply.md", outcome="ignore what")
    elif verb == "ignore" and pull:
        answer = _refuse(work, pull) if ours else _ignore(work, pull, raised)
    else:
        answer = say("reply.md", outcome="help")
    if conversation and answer:
        conversation.answer(job.comment, job.thread, answer)
        work.child.did("reply", command=verb)


def _rescan(work: Workspace, theirs: PullRequest | None) -> str:
    if theirs and theirs.state is State.OPEN:
        return say("reply.md", outcome="reviewed", count=review(work, theirs))
    tend(work, asked=True)
    return say("reply.md", outcome="scanned", snapshot=work.child.result)


def _tick(work: Workspace, number: int, boxes: Collection[str]) -> str | None:
    """The dashboard shows what came of it, so only a failure gets an answer."""
    dashboard = find_dashboard(work.client, work.repository, work.login)
    if not (dashboard and dashboard.number == number and dashboard.is_open):
        return None
    if not (loop := tend(work, ticked=boxes)):
        return say("reply.md", outcome="scanned", snapshot=work.child.result)
    missing = [operation for operation in loop.policy.requested if not loop.pull_for(operation)]
    patches = {operation: loop.scan.rewrite([operation]) for operation in missing[:10]}
    failures = [
        {"name": each.name, "reason": None if is_mended(each, patch) else why_not_mended(each, patch)}
        for each, patch in patches.items()
    ]
    return say("reply.md", outcome="not opened", failures=failures) if failures else None


def _refuse(work: Workspace, pull: PullRequest) -> str:
    if pull.state is State.MERGED:
        return say("reply.md", outcome="nothing to ignore")
    if pull.state is not State.REFUSED:
        body = {"body": reinstated(pull.body)} if is_withdrawn(pull.body) else {}
        api.edit(work.client, work.repository, f"pulls/{pull.number}", {"state": "closed", **body})
    tend(work)  # the bot does not hear of its own closing
    return say("reply.md", outcome="refused")


def _ignore_named(
    work: Workspace, pull: PullRequest | None, ours: bool, raised: Collection[str], words: Sequence[str]
) -> str:
    """All or nothing: one word that names nothing here may mean that the rest is misread too."""
    theirs = None if ours else pull
    try:
        report = _scan(work, theirs)
    except UserError as error:
        if not blames_settings(error):
            raise
        return say("reply.md", outcome="scanned", snapshot={"commit": None, "note": str(error)})
    among = [finding for finding in all_findings(report) if not theirs or finding.fingerprint in raised]
    if pull and ours:
        # An earlier attempt at this command may have taken them out already.
        offered = fingerprints_in(pull.body) | ignored(work.remote)
        kernels = {(f.path, f.function) for f in among if f.fingerprint in offered}
        among = [finding for finding in among if (finding.path, finding.function) in kernels]
    here = set(among)
    operations = [each for each in report.operations if not here.isdisjoint(each.findings)]
    named = {word: named_by(word, operations, among) for word in words}
    if unknown := [word for word, findings in named.items() if not findings]:
        known = [{"name": each.name, "path": each.entry.path} for each in operations[:10]]
        return say("reply.md", outcome="not understood", arguments=unknown[:10], operations=known)
    findings = {finding for each in named.values() for finding in each}
    gone = [each.name for each in operations if not findings.isdisjoint(findings_of(each))]
    return _ignore(work, theirs, {finding.fingerprint for finding in findings}, gone)


def _scan(work: Workspace, theirs: PullRequest | None) -> Report:
    """Of the default branch, or of somebody's pull request with the settings of its base."""
    work.clone.check_out(work.fetch_branch(theirs.base if theirs else work.repository.default_branch))
    settings = load_settings(work.clone.root)
    if theirs:
        work.clone.check_out(work.clone.fetch(work.remote, f"refs/pull/{theirs.number}/head", "pull"))
    return work.scan(settings).report


def _ignore(
    work: Workspace, theirs: PullRequest | None, fingerprints: set[str], operations: Sequence[str] = ()
) -> str:
    if not fingerprints:
        return say("reply.md", outcome="nothing to ignore")
    ignore(work.clone.root, work.remote, work.fetch_branch(work.repository.default_branch), fingerprints)
    if theirs:
        review(work, theirs)
    else:
        tend(work)
    refs = [PREFIX + fingerprint for fingerprint in sorted(fingerprints)]
    return say("reply.md", outcome="ignored", count=len(refs), refs=refs[:10], operations=operations)
