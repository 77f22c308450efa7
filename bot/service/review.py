"""Reviews somebody's pull request: a check run each time, and a review for what has not been said."""

import os
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from bot.errors import Outdated, UserError
from bot.github.api import PullRequest, State, get_pull_request, open_pull_request_at
from bot.github.checks import Annotation, Check, has_check
from bot.github.client import GitHubError
from bot.github.conversation import LineComment
from bot.github.markers import findings_marker
from bot.jobs.job import Job
from bot.jobs.workspace import Workspace
from bot.propose.precedents import find_precedents
from bot.publish.ignores import ignored
from bot.repo.changes import Diff, as_it_was, gaps_brought, introduced, read_diff
from bot.repo.checkout import Scan
from bot.repo.git import git_text
from bot.repo.patches import unified_diff
from bot.repo.settings import SETTINGS_PATH, Settings, load_settings
from bot.repo.units import findings_of, is_mended, owners, why_not_mended
from bot.service.suggestions import group_by_fix, suggestion_for
from bot.service.template_data import finding_data, say, settings_check
from bot.text.markdown import fenced
from rewriters.findings import Family, Finding, Operation, Report, Skipped
from rewriters.front_ends import front_end_for

MOST_COMMENTS = 10
MOST_ANNOTATIONS = 200
_MOST_REMEMBERED = 1000  # fingerprints in one review
_LONGEST_PATCH = 2500  # characters, so that every remark fits into the review's own text if it must


@dataclass(frozen=True)
class _Remark:
    data: dict[str, Any]
    comment: LineComment | None  # None where the diff shows no line to put it on


def review(work: Workspace, pull: PullRequest) -> int | None:
    """The number of findings that the pull request introduces, or None if it was not reviewed."""
    if pull.state is not State.OPEN:
        return None
    base = work.fetch_branch(pull.base)
    work.clone.check_out(base)
    try:
        settings = load_settings(work.clone.root)
    except UserError as error:
        work.publish(settings_check(pull.head_commit, error, pull.number, inherited=True))
        return None
    if not settings.review:
        _skip(work, pull.head_commit, "off")
        return None
    # GitHub keeps the head here even when it comes from a fork, which our token could not read.
    head = work.clone.fetch(work.remote, f"refs/pull/{pull.number}/head", "pull")
    if head != pull.head_commit:
        raise Outdated("the pull request's head has just moved")
    if not (fork_point := git_text(work.clone.root, "merge-base", base, head)):
        _skip(work, head, "unrelated")
        return None
    return _Review(work, pull, settings, fork_point).run()


def check_commit(work: Workspace, job: Job) -> None:
    """A required check must report on a merge group too, and where the review has failed."""
    client, repository = work.client, work.repository
    if job.gave_up:
        pull = get_pull_request(client, repository, job.number) if job.number else None
        commit = pull.head_commit if pull else job.commit
        # It may have failed only after its check. But a re-run has cleared that.
        if commit and (job.rerun or not has_check(client, repository, work.app_id, commit)):
            _skip(work, commit, "failed")
    elif job.rerun and (pull := open_pull_request_at(client, repository, job.commit)):
        review(work, pull)
    else:
        _skip(work, job.commit, "no pull request")


def _skip(work: Workspace, commit: str, why: str) -> None:
    """GitHub counts a skipped check as met."""
    work.publish(Check(commit, "skipped", say("skipped-title.txt", why=why), say("skipped.md", why=why)))
    work.child.did("skip_check", why=why)


class _Review:
    def __init__(self, work: Workspace, pull: PullRequest, settings: Settings, fork_point: str) -> None:
        self.work, self.pull, self.settings, self.fork_point = work, pull, settings, fork_point
        self.head, self.root = pull.head_commit, work.clone.root
        self.diff: Diff = read_diff(self.root, fork_point, self.head)
        self.unwanted: Collection[str] = ()

    def run(self) -> int:
        work = self.work
        work.clone.check_out(self.head)
        scan = work.scan(self.settings) if self.diff.hunks else None
        findings = self._introduced(scan) if scan else []
        gaps = self._gaps(scan) if scan else []
        work.publish(self._broken_settings() or self._check(findings, gaps))
        work.child.did("check", findings=len(findings))
        if scan and findings and not self.pull.draft:
            said = work.conversation(self.pull.number).reported()
            if fresh := [finding for finding in findings if finding.fingerprint not in said]:
                self._send_review(scan, fresh)
        return len(findings)

    def _introduced(self, scan: Scan) -> list[Finding]:
        # A changed launch can make a kernel in an untouched file overflow.
        untouched = {f.path for f in scan.report.findings if self.diff.bears_on(f)} - self.diff.hunks.keys()
        suspects = [f for f in scan.report.findings if f.path in untouched or f.path in self.diff.hunks]
        paths = self.diff.old_paths | untouched
        before = as_it_was(scan.report, suspects, paths, self._before) if suspects else Report()
        findings = [f for f in introduced(before, suspects, self.diff) if f.family is Family.OVERFLOW]
        if not findings:
            return []
        self.work.client.renew_token()
        self.unwanted = ignored(self.work.remote)
        return [finding for finding in findings if finding.fingerprint not in self.unwanted]

    def _gaps(self, scan: Scan) -> list[Skipped]:
        languages = {front_end_for(path) for path in (*self.diff.hunks, *self.diff.old_paths)}
        gaps = [gap for gap in scan.gaps if front_end_for(gap.path) in languages]
        before = self._before({gap.path for gap in gaps} - self.diff.hunks.keys())
        return gaps_brought(before, gaps, self.diff.hunks)

    def _before(self, paths: Collection[str]) -> Report:
        if not paths:
            return Report()
        self.work.clone.check_out(self.fork_point)
        there = sorted(path for path in paths if os.path.lexists(self.root / path))  # the diff has no links
        report = self.work.scan(self.settings, there).report if there else Report()
        self.work.clone.check_out(self.head)
        return report

    def _broken_settings(self) -> Check | None:
        """The pull request's own settings are never obeyed, but it is told before it breaks them."""
        if not git_text(self.root, "diff", "--name-only", self.fork_point, self.head, "--", SETTINGS_PATH):
            return None
        try:
            load_settings(self.root)
        except UserError as error:
            return settings_check(self.head, error, self.pull.number)
        return None

    def _check(self, findings: Sequence[Finding], gaps: Sequence[Skipped]) -> Check:
        listed = [finding_data(finding, self.work.web, self.head) for finding in findings[:MOST_ANNOTATIONS]]
        unread = [asdict(gap) for gap in gaps]
        annotations = tuple(
            Annotation(
                finding.path,
                finding.span.line,
                finding.span.end_line,
                say("annotation-title.txt", finding=data)[:255],
                say("annotation.txt", finding=data),
            )
            for finding, data in zip(findings, listed, strict=False)
        ) + tuple(
            Annotation(
                gap.path, gap.line or 1, gap.line or 1, say("gap-title.txt"), say("gap.txt", file=data)
            )
            for gap, data in zip(gaps, unread[: MOST_ANNOTATIONS - len(listed)], strict=False)
        )
        variables = {"count": len(findings), "findings": listed[:20], "unread": unread[:20]}
        title, summary = say("check-title.txt", **variables), say("check.md", **variables)
        conclusion: Any = "neutral" if findings or unread else "success"
        return Check(self.head, conclusion, title, summary[:65_000], annotations, self.pull.number)

    def _send_review(self, scan: Scan, findings: Sequence[Finding]) -> None:
        owner, new = owners(scan.report.operations), set(findings)
        operations = map(self._without_ignored, dict.fromkeys(owner[finding] for finding in findings))
        groups = [(each, [f for f in findings_of(*each) if f in new]) for each in group_by_fix(operations)]
        remarks = [self._remark(scan, *group) for group in groups[:MOST_COMMENTS]]
        precedents = find_precedents(scan.tree, findings, self.work.web, self.head)[:1]
        marker = findings_marker(finding.fingerprint for finding in findings[:_MOST_REMEMBERED])

        def send(in_body: Sequence[_Remark], comments: Sequence[LineComment]) -> None:
            text = say(
                "review.md",
                count=len(findings),
                remarks=[remark.data for remark in in_body],
                more=len(new.difference(*(own for _, own in groups[:MOST_COMMENTS]))),
                precedents=[asdict(precedent) for precedent in precedents],
            )
            self.work.conversation(self.pull.number).review(self.head, f"{marker}\n{text}", comments)

        comments = [remark.comment for remark in remarks if remark.comment]
        try:
            send([remark for remark in remarks if not remark.comment], comments)
        except GitHubError as error:
            if error.status != 422 or not comments:
                raise
            send(remarks, [])  # GitHub's diff is not ours, or it shows none for so large a file
        self.work.child.did("review", findings=len(findings))

    def _without_ignored(self, operation: Operation) -> Operation:
        """Ignoring a finding is the maintainer's word that it is safe."""
        kept = tuple(finding for finding in operation.findings if finding.fingerprint not in self.unwanted)
        return replace(operation, findings=kept)

    def _remark(self, scan: Scan, operations: Sequence[Operation], group: Sequence[Finding]) -> _Remark:
        """Speaks of the new findings in `group`, but its fix is that of the whole operations."""
        patch = scan.rewrite(operations)
        declined = [why_not_mended(each, patch) for each in operations if not is_mended(each, patch)]
        whole = b"" if declined else unified_diff(patch.changes)
        text = whole.decode(errors="replace").replace("\r", "").rstrip("\n")
        data = {
            "finding": finding_data(group[0], self.work.web, self.head),
            "others": [finding_data(finding, self.work.web, self.head) for finding in group[1:5]],
            "declined": declined[0] if declined else None,
            "operations": [operation.name for operation in operations[:5]],
            "older": len(findings_of(*operations)) - len(group),
            "patch": fenced("diff", text) if 0 < len(text) <= _LONGEST_PATCH else None,
            "suggestion": None,
        }
        suggestion = None if declined else suggestion_for(patch, self.diff)
        place = (suggestion.path, suggestion.first, suggestion.last) if suggestion else self._anchor(group)
        if not place:
            return _Remark(data, None)
        block = fenced("suggestion", suggestion.text) if suggestion else None
        marker = findings_marker(finding.fingerprint for finding in group[:_MOST_REMEMBERED])
        body = say("comment.md", remark=data | {"suggestion": block})
        return _Remark(data, LineComment(*place, f"{marker}\n{body}"))

    def _anchor(self, group: Sequence[Finding]) -> tuple[str, int, int] | None:
        places = [(finding.path, finding.span.line) for finding in group]
        places += [(edit.path, edit.span.line) for finding in group for edit in finding.edits]
        places += [(finding.launch.path, finding.launch.line) for finding in group if finding.launch]
        return next(((path, line, line) for path, line in places if self.diff.shows(path, line, line)), None)
