"""Open pull requests that already change the lines of a finding.

Their diffs are made in our own clone: asking GitHub for each would use up the rate limit.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import islice
from pathlib import Path

from bot.github.api import PullRequest, Repository
from bot.github.client import Client
from bot.publish.branch import remote_of
from bot.repo.git import Remote, git_text, run_git
from rewriters.findings import Finding
from rewriters.sources import MAX_FILE_BYTES

MOST_PULL_REQUESTS = 500


def find_overlaps(
    client: Client,
    repository: Repository,
    root: Path,
    findings: Sequence[Finding],
    note: Callable[[str], None],
    but: Sequence[PullRequest] = (),
) -> dict[Finding, list[PullRequest]]:
    """`root` has the default branch checked out, with its history."""
    if not findings or not repository.takes_pull_requests:
        return {}
    query = {"state": "open", "sort": "updated", "direction": "desc", "base": repository.default_branch}
    listed = list(
        islice(client.pages(f"/repos/{repository.full_name}/pulls", **query), MOST_PULL_REQUESTS + 1)
    )
    known = {pull.number for pull in but}
    pulls = [PullRequest.parse(item) for item in listed[:MOST_PULL_REQUESTS] if item["number"] not in known]
    if len(listed) > MOST_PULL_REQUESTS:
        note(f"only the {MOST_PULL_REQUESTS} open pull requests that were updated last were compared")
    return changed_in(root, remote_of(client, repository), pulls, findings, kept_under="refs/fetched/open")


def changed_in(
    root: Path, remote: Remote, pulls: Sequence[PullRequest], findings: Sequence[Finding], kept_under: str
) -> dict[Finding, list[PullRequest]]:
    """The pull requests that change each finding's lines. Their heads replace the refs `kept_under`."""
    numbered = {pull.number: pull for pull in pulls}
    heads = _fetch(root, remote, list(numbered), kept_under)
    lines = {finding: _lines_of(finding) for finding in findings}
    paths = {path for places in lines.values() for path, _ in places}
    found: dict[Finding, list[PullRequest]] = {}
    for number, head in sorted(heads.items()):
        changed = set(_changed_lines(root, head, paths))
        for finding in (finding for finding in findings if not changed.isdisjoint(lines[finding])):
            found.setdefault(finding, []).append(numbered[number])
    return found


def _fetch(root: Path, remote: Remote, numbers: list[int], kept_under: str) -> dict[int, str]:
    # As patterns, since a plain name fails the whole fetch where GitHub has not made its ref yet.
    if wanted := "".join(f"+refs/pull/{n}/head*:{kept_under}/{n}/head*\n" for n in numbers):
        options = ("--quiet", "--no-tags", "--stdin")
        run_git(root, "fetch", *options, "--", remote.url, stdin=wanted.encode(), remote=remote)
    listing = run_git(root, "for-each-ref", "--format=%(refname) %(objectname)", kept_under).decode()
    kept = dict(line.split() for line in listing.splitlines())
    names = {number: f"{kept_under}/{number}/head" for number in numbers}
    if closed := "".join(f"delete {ref}\n" for ref in kept.keys() - names.values()):
        run_git(root, "update-ref", "--stdin", stdin=closed.encode())
    return {number: kept[name] for number, name in names.items() if name in kept}


def _lines_of(finding: Finding) -> set[tuple[str, int]]:
    spans = [(finding.path, finding.span), *((edit.path, edit.span) for edit in finding.edits)]
    return {(path, line) for path, span in spans for line in range(span.line, span.end_line + 1)}


def _changed_lines(root: Path, head: str, paths: set[str]) -> Iterator[tuple[str, int]]:
    """As they are numbered in HEAD, which may have moved on since the pull request left it."""
    options = ("--raw", "--no-abbrev", "--find-renames", "-z")
    fields = iter((git_text(root, "diff", *options, f"HEAD...{head}", "--") or "").split("\0")[:-1])
    for record in fields:
        _, _, old, new, status = record.split()
        path = next(fields)
        if status[0] in "RC":
            next(fields)
        if path not in paths or status[0] not in "MRD":
            continue
        before, after = _lines(root, old), [] if status == "D" else _lines(root, new)
        touched: set[int] = set()
        for kind, start, end, _, _ in SequenceMatcher(None, before, after).get_opcodes():
            if kind != "equal":  # a cast on a line of its own follows the line that it widens
                touched.update(range(start, end) if start < end else [start - 1])
        now = _stripped((root / os.fsdecode(path)).read_bytes())
        for start, moved, size in SequenceMatcher(None, before, now).get_matching_blocks():
            yield from ((path, moved + step + 1) for step in range(size) if start + step in touched)


def _lines(root: Path, blob: str) -> list[bytes]:
    size = git_text(root, "cat-file", "-s", blob)  # None for a submodule
    return _stripped(run_git(root, "cat-file", "blob", blob)) if size and int(size) <= MAX_FILE_BYTES else []


def _stripped(content: bytes) -> list[bytes]:
    """A line that is only indented anew is still there to be fixed."""
    return [line.strip() for line in content.split(b"\n")]
