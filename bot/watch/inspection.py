"""The child's side of a watched repository: fetch, scan, compare with last time, and offer."""

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from bot.errors import UserError
from bot.github import api
from bot.github.host import Host
from bot.jobs.child import Child
from bot.jobs.clones import Clone, with_clone
from bot.jobs.workspace import Workspace, scan_clone
from bot.propose.precedents import remembering
from bot.publish.overlaps import find_overlaps
from bot.repo.checkout import Scan
from bot.repo.contribution_rules import find_policy
from bot.repo.git import Remote, git_text
from bot.repo.origin import Published, published_as, web_repository, web_repository_at
from bot.repo.results import Result, when_it_strikes, worked_example
from bot.repo.settings import load_settings
from bot.repo.units import owners
from bot.text.links import WebRepository
from bot.watch.entries import Entry, clone_name
from bot.watch.fixes import Fixes, prepare_fixes
from bot.watch.offers import keep_pull_requests, push_to_fork
from bot.watch.progress import UNREAD, Evidence, compare
from bot.watch.records import VERSION, Offer, Owner, Policy, Record, State, settled_key, short_hash
from rewriters.findings import Confidence, Family, Finding, Operation
from rewriters.sources import UnreadableSource
from rewriters.version import analyser_digest

_SHARE_FOR_FIXES = 0.7  # of the job's time; patches that do not fit wait for the next run


def inspect(child: Child, entry: Entry, last: State | None) -> None:
    deadline = time.monotonic() + _SHARE_FOR_FIXES * child.limits.seconds

    def work(clone: Clone) -> State:
        with remembering(clone.precedents):
            return _Inspection(child, entry, last, clone).run(deadline)

    child.result = with_clone(child.clones, clone_name(entry.address), child.limits.clone_bytes, work)


@dataclass
class _Heard:
    overlaps: dict[Finding, list[api.PullRequest]] = field(default_factory=dict)
    offer: Offer | None = None
    notes: list[str] = field(default_factory=list)
    complete: bool = True


class _Inspection:
    def __init__(self, child: Child, entry: Entry, last: State | None, clone: Clone) -> None:
        self.child, self.entry, self.last, self.clone, self.root = child, entry, last, clone, clone.root
        self.remote = Remote.on(child.host, entry.url, child.token)
        self.commit = clone.fetch(self.remote, entry.ref, "default")
        clone.check_out(self.commit)
        self.web = self._web()
        self.now = int(time.time())

    def run(self, deadline: float) -> State:
        entry, web, commit = self.entry, self.web, self.commit
        scan = scan_clone(self.clone, load_settings(self.root).under(entry.settings))
        result = Result(scan, Confidence(entry.confidence))
        shown, operations = result.findings, result.operations
        analysis = short_hash([analyser_digest(), asdict(scan.settings), entry.confidence])
        basis = short_hash([analysis, entry.url])
        # Before the patches: they can wait for the next run, but a job that passes its limit loses all.
        heard = self._hear_from_github(scan, shown)
        fixes = prepare_fixes(scan, Published(web, commit), operations, shown, self.last, basis, deadline)
        records = list(self._records(operations, shown, fixes, heard))
        findings, gone = compare(self.last, records, self._evidence(scan, shown, analysis))
        complete = fixes.complete and heard.complete
        return {
            "version": VERSION,
            "settled": settled_key(entry, commit, bool(self.child.token)) if complete else None,
            "analysis": analysis,
            "commit": commit,
            "url": f"{web.base_url}/{web.full_name}" if web else None,
            "commit_url": web.commit(commit) if web else None,
            "scanned_at": self.now,
            "findings": findings,
            "gone": gone,
            "fixes": fixes.by_id,
            "skipped": [{"path": item.path, "reason": item.reason} for item in scan.report.skipped],
            "policy": self._policy(),
            "offer": heard.offer,
            "notes": heard.notes,
        }

    def _hear_from_github(self, scan: Scan, shown: Sequence[Finding]) -> _Heard:
        heard = _Heard()
        try:
            self._consult_github(scan, shown, heard)
        except UserError as error:  # the findings are worth having all the same
            heard.complete = False
            reason = self.remote.redact(str(error))
            if self.entry.mode == "report":
                heard.notes.append(f"open pull requests were not compared: {reason}")
            else:
                heard.offer = {"kind": "failed", "url": None, "note": reason}
                self.clone.check_out(self.commit)  # the offer may have ended on an older commit
        return heard

    def _consult_github(self, scan: Scan, shown: Sequence[Finding], heard: _Heard) -> None:
        entry, host, token = self.entry, self.child.host, self.child.token
        if entry.mode != "report" and not token:
            raise UserError(f'`mode = "{entry.mode}"` needs a token in GITHUB_TOKEN or GH_TOKEN')
        if not (token and entry.full_name) or entry.branch or (entry.mode == "report" and not shown):
            return
        with self.child.client() as client:
            repository = api.get_repository(client, entry.full_name)
            if not repository:
                raise UserError(f"the token cannot see {entry.full_name}")
            repository = replace(repository, clone_url=host.clone_url(repository.full_name))
            work = Workspace(self.child, client, repository, self.clone)
            if entry.mode == "pr":
                heard.offer = keep_pull_requests(work, scan, self.commit)
            heard.overlaps = find_overlaps(client, repository, self.root, shown, heard.notes.append)
            if entry.mode == "fork":
                heard.offer = push_to_fork(work, scan, self.commit)

    def _web(self) -> WebRepository | None:
        entry, host = self.entry, self.child.host
        if entry.full_name:
            return web_repository(host, entry.full_name)
        if not os.path.isabs(entry.url):
            return web_repository_at(Host(), entry.url)
        if git_text(entry.url, "rev-parse", "--is-bare-repository") == "true":  # a mirror has its commits
            return web_repository_at(host, git_text(entry.url, "config", "--get", "remote.origin.url") or "")
        published = published_as(Path(entry.url), host)
        return published.repository if published.commit == self.commit else None

    def _link(self, path: str, line: int, end_line: int | None = None) -> str | None:
        return self.web.permalink(self.commit, path, line, end_line) if self.web else None

    def _policy(self) -> Policy | None:
        if not (found := find_policy(self.root)):
            return None
        url = self._link(found.path, found.line)
        # GitHub's rendered Markdown has no line numbers.
        url = url and url.replace("#L", "?plain=1#L")
        return {"path": found.path, "line": found.line, "quote": found.quote, "url": url}

    def _records(
        self, operations: Sequence[Operation], shown: Sequence[Finding], fixes: Fixes, heard: _Heard
    ) -> Iterator[Record]:
        first, part_of = owners(operations), dict[Finding, list[Owner]]()
        for rank, operation in enumerate(operations, 1):
            path, line = operation.entry.path, operation.entry.line
            owner: Owner = {
                "name": operation.name,
                "path": path,
                "line": line,
                "url": self._link(path, line),
                "rank": rank,
                "fails": when_it_strikes(operation.first),
                "outcome": operation.outcome.value,
                "confidence": operation.confidence.value,
                "fix": fixes.of.get(operation),
                "no_fix": fixes.why_none.get(operation),
            }
            for finding in operation.findings:
                part_of.setdefault(finding, []).append(owner)
        for finding in shown:
            span, unit = finding.span, first.get(finding, finding)
            overflows, pulls = finding.family is Family.OVERFLOW, heard.overlaps.get(finding, ())
            yield {
                "status": "new",
                "reason": None,
                "first_seen": self.now,
                "fingerprint": finding.fingerprint,
                "operations": part_of.get(finding, []),
                "rule": finding.rule,
                "confidence": finding.confidence.value,
                "path": finding.path,
                "line": span.line,
                "end_line": span.end_line,
                "url": self._link(finding.path, span.line, span.end_line),
                "function": finding.function,
                "expression": finding.expression,
                "condition": finding.threshold.condition,
                "fails": when_it_strikes(finding),
                "example": worked_example(finding.threshold),
                "tensor_bytes": finding.overflow.edges[0].tensor_bytes if overflows else None,
                "fix": fixes.of.get(unit),
                "no_fix": fixes.why_none.get(unit),
                "pull_requests": [{"number": pull.number, "url": pull.url} for pull in pulls],
            }

    def _evidence(self, scan: Scan, shown: Sequence[Finding], analysis: str) -> Evidence:
        last, targets = self.last, set(scan.targets)
        options = ("--name-only", "--no-renames", "-z")
        changed = git_text(self.root, "diff", *options, last["commit"], self.commit, "--") if last else None
        texts = {path: _text(scan, path) for path in {r["path"] for r in last["findings"]}} if last else {}
        present = {path for path in texts if os.path.lexists(self.root / path)}

        old_gaps = {(item["path"], item["reason"]) for item in last["skipped"]} if last else set()

        def is_unread(record: Record) -> bool:
            # A function that was skipped when the finding was made cannot be the one that holds it.
            gaps = (
                item.path
                for item in scan.report.skipped
                if not item.line or record["reason"] == UNREAD or (item.path, item.reason) not in old_gaps
            )
            return any(map(Path(record["path"]).is_relative_to, gaps))

        def is_left_out(record: Record) -> bool:
            lines = texts[record["path"]].splitlines()
            silenced = any("int64bot: ignore" in line and record["expression"] in line for line in lines)
            trusted = (each for each in scan.report.left_alone if each.on_trust)
            silenced |= (record["path"], record["expression"]) in ((e.path, e.expression) for e in trusted)
            return (
                silenced or record["path"] not in targets or not scan.settings.rules.get(record["rule"], True)
            )

        def is_removed(record: Record) -> bool:
            name = record["function"].replace(":", ".").rpartition(".")[2]
            text = texts[record["path"]]
            return record["path"] not in present or (name.isidentifier() and name not in text)

        return Evidence(
            same_analysis=bool(last and last["analysis"] == analysis),
            changed=None if changed is None else set(changed.split("\0")),
            doubtful={f.fingerprint for f in scan.report.findings} - {f.fingerprint for f in shown},
            is_unread=is_unread,
            is_left_out=is_left_out,
            is_removed=is_removed,
        )


def _text(scan: Scan, path: str) -> str:
    try:
        return scan.tree.read(path).decode(errors="replace")
    except UnreadableSource:
        return ""
