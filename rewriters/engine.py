"""Scans the files of a source tree, and puts their findings together by operation."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path

from rewriters.analysis.operations import operations
from rewriters.cache import Cache
from rewriters.findings import Entry, Family, Options, Report, Skipped
from rewriters.front_ends import FRONT_ENDS, front_end_for
from rewriters.ignores import MARK
from rewriters.pool import Task, scan_all
from rewriters.python.extensions import with_python_callers
from rewriters.sources import SourceTree, UnreadableSource

SUFFIXES = tuple(suffix for front_end in FRONT_ENDS for suffix in front_end.suffixes)

Progress = Callable[[int, int], None]


def analyse(
    tree: SourceTree,
    targets: Iterable[str] | None = None,
    options: Options | None = None,
    progress: Progress | None = None,
    *,
    cache: str | os.PathLike[str] | None = None,
    within: Iterable[str] | None = None,
    kernels_elsewhere: bool = False,
) -> Report:
    """Findings in `targets` (default: every file). Helpers and launches are read from the whole tree.

    An operation with a finding there is followed into the other files of `within` (default: every file).
    `kernels_elsewhere` scans all of those, to find the targets' operations that have no finding in them.
    `progress` is called with the number of files done and the number to do. `cache` is a folder for this
    tree alone, in which results are kept for the next call.
    """
    files = Files(tree, options or Options(), None if cache is None else Path(cache))
    wanted = set(tree.paths if targets is None else targets)
    own = files.reports(wanted, progress)
    beyond = set(tree.paths if within is None else within) - wanted
    entries = _entries_for(own, files.reports(beyond, progress) if kernels_elsewhere else [], wanted)
    entries = with_python_callers(files.tree, entries)
    reports = [*own, *files.reports(beyond & {path for entry in entries for path, _ in entry.functions})]
    files.save()

    members = {function for entry in entries for function in entry.functions}
    left_alone = [
        each
        for report in reports
        for each in report.left_alone
        if (each.path, each.function) in members or (each.on_trust and each.path in wanted)
    ]
    found = [finding for report in reports for finding in report.findings]
    skipped = [each for report in reports for each in report.skipped]
    whole = operations(entries, found, left_alone, skipped)
    if back_ends := [entry for each in whole if each.reason for entry in each.entry.back_ends]:
        distinct = {(entry.path, entry.name): entry for entry in (*back_ends, *entries)}
        whole = operations(distinct.values(), found, left_alone, skipped)
    shared = {(f.path, f.span, f.rule): f for operation in whole for f in operation.findings}
    findings = (
        shared.get((f.path, f.span, f.rule), None if f.follows_a_count else f)
        for report in own
        for f in report.findings
    )
    return Report(
        findings=tuple(finding for finding in findings if finding),
        left_alone=tuple(left_alone),
        skipped=tuple(sorted(each for report in own for each in report.skipped)),
        functions=sum(report.functions for report in own),
        operations=tuple(whole),
        unused_ignores=tuple(each for report in own for each in report.unused_ignores),
        size_names=frozenset().union(*(report.size_names for report in reports)),
    )


def _entries_for(reports: list[Report], others: list[Report], wanted: set[str]) -> list[Entry]:
    """Those in the wanted files. A kernel that only others have a use for brings in the foremost of them."""
    merged: dict[tuple[str, str], Entry] = {}
    for entry in (entry for report in (*reports, *others) for entry in report.entries):
        # Overloads are one operation, and each file knows the ways to its own functions best.
        known = merged.get((entry.path, entry.name), entry)
        merged[entry.path, entry.name] = replace(
            known,
            functions=tuple(dict.fromkeys(known.functions + entry.functions)),
            lacks=known.lacks | entry.lacks,
            others=known.others | entry.others,
        )
    entries = list(merged.values())
    chosen = [entry for entry in entries if entry.path in wanted]
    found = (f for report in reports for f in report.findings if f.family is Family.OVERFLOW)
    missing = {(f.path, f.function) for f in found}.difference(*(e.functions for e in chosen if not e.doubt))
    entries.sort(key=lambda e: (bool(e.doubt), e.path not in wanted, e.aside, -e.users, len(e.functions)))
    for entry in entries:
        if not missing.isdisjoint(entry.functions):
            chosen += [entry] * (entry.path not in wanted)
            missing.difference_update(entry.functions)
    return chosen


class Files:
    """Each file's own report, in which a finding does not yet have its operation's confidence."""

    def __init__(self, tree: SourceTree, options: Options, folder: Path | None = None) -> None:
        self.tree, self.options, self._folder = tree.snapshot(), options, folder
        self._scanner = cache(lambda front_end: front_end.scanner(self.tree, options))
        self._caches: dict[str, Cache] = {}
        self._done: dict[str, Report] = {}

    def reports(self, paths: Iterable[str], progress: Progress | None = None) -> list[Report]:
        return list(self.by_path(paths, progress).values())

    def by_path(self, paths: Iterable[str], progress: Progress | None = None) -> dict[str, Report]:
        """In order, and without the files that hold no GPU code."""
        ordered, tasks = sorted(paths), {}
        for path in (path for path in ordered if path not in self._done):
            front_end, kept = front_end_for(path), self._cache(path)
            try:
                if kept and (report := kept.get(path)):
                    self._done[path] = report
                elif front_end and front_end.wants(path, source := self.tree.read(path)):
                    tasks[path] = Task(self._scanner(front_end), len(source))
                elif front_end and MARK.search(source):
                    self._done[path] = self._scanner(front_end).scan(path, comments_only=True)
            except UnreadableSource as error:
                self._done[path] = Report(skipped=(Skipped(path, str(error)),))
        for done, (path, report, notes) in enumerate(scan_all(tasks, self.options.jobs), 1):
            self._done[path] = report
            if kept := self._cache(path):
                kept.put(path, report, notes)
            if progress:
                progress(done, len(tasks))
        return {path: self._done[path] for path in ordered if path in self._done}

    def save(self) -> None:
        for kept in self._caches.values():
            kept.save()

    def _cache(self, path: str) -> Cache | None:
        if self._folder is None or (front_end := front_end_for(path)) is None:
            return None
        if front_end.name not in self._caches:
            self._caches[front_end.name] = Cache(self._folder, front_end, self.tree, self.options)
        return self._caches[front_end.name]
