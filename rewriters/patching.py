"""Applies edits in memory, and keeps those that a second analysis finds whole."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from rewriters.engine import Files
from rewriters.findings import (
    NOT_WHOLE,
    BadPatch,
    Confidence,
    Declined,
    Family,
    FileChange,
    Finding,
    Operation,
    Options,
    Patch,
    Report,
    together,
)
from rewriters.front_ends import Rewriter, front_end_for
from rewriters.sources import SourceTree, UnreadableSource

LineLimit = Callable[[str], int | None]

_MOST_ROUNDS = 4


def rewrite(
    tree: SourceTree,
    findings: Iterable[Finding | Operation],
    options: Options | None = None,
    line_limit: LineLimit | None = None,
) -> Patch:
    """Applies the edits and checks the result. An operation gets all of its edits, or none.

    `line_limit` gives the longest line that a path's formatter accepts, or None for no limit.
    """
    wanted, options, limit = list(findings), options or Options(), line_limit or (lambda path: None)
    misfits = {f.fingerprint: f for f in wanted if isinstance(f, Finding) and f.family is Family.BLOCKS}
    others = [each for each in wanted if isinstance(each, Operation) or each.family is Family.OVERFLOW]
    casts = _rewrite(tree, others, options, limit)
    if not misfits:
        return casts
    # The casts have moved the text, so the other fixes are planned again on their result.
    changes = {change.path: change for change in casts.changes}
    tree = tree.with_contents({path: change.after for path, change in changes.items()})
    again = Files(tree, options).reports(changes.keys() & {f.path for f in misfits.values()})
    current = misfits | {
        f.fingerprint: f for report in again for f in report.findings if f.fingerprint in misfits
    }
    lost = {key for key, f in misfits.items() if f.path in changes and current[key] is f}
    masks = _rewrite(tree, [f for key, f in current.items() if key not in lost], options, limit)
    for change in masks.changes:
        changes[change.path] = replace(changes.get(change.path, change), after=change.after)
    return Patch(
        tuple(changes[path] for path in sorted(changes)),
        (*casts.fixed, *(misfits[finding.fingerprint] for finding in masks.fixed)),
        (
            *casts.declined,
            *(Declined(misfits[each.finding.fingerprint], each.reason) for each in masks.declined),
            *(Declined(misfits[key], "it is not found again after the casts") for key in sorted(lost)),
        ),
        tuple(dict.fromkeys((*casts.checks, *masks.checks))),
        casts.operations,
    )


def _rewrite(
    tree: SourceTree, wanted: Sequence[Finding | Operation], options: Options, limit: LineLimit
) -> Patch:
    """For one family. A fix that fails its check takes its operation along, and the rest is tried again."""
    units = {each: each.findings if isinstance(each, Operation) else (each,) for each in wanted}
    reasons = {f: f.unfixable_reason for findings in units.values() for f in findings if not f.fixable}
    declined: dict[Finding, str] = {}
    before = Files(tree, options)
    passed: dict[str, tuple[list[Finding], FileChange]] = {}
    while True:
        for unit, findings in list(units.items()):
            failed = next((finding for finding in findings if finding in reasons), None)
            whole = f"`{unit.name}` {NOT_WHOLE}" if isinstance(unit, Operation) else ""
            if failed or (isinstance(unit, Operation) and unit.reason):
                cause = (
                    f"{failed.path}:{failed.span.line}: {reasons[failed]}"
                    if failed
                    else getattr(unit, "reason", "")
                )
                declined |= {f: reasons.get(f, f"{whole} ({cause})") for f in units.pop(unit)}
        fixed = dict.fromkeys(finding for findings in units.values() for finding in findings)
        by_path: dict[str, list[Finding]] = {}
        for finding in sorted(fixed, key=lambda finding: (finding.path, finding.span)):
            for path in sorted({finding.path, *(edit.path for edit in finding.edits)}):
                by_path.setdefault(path, []).append(finding)
        passed = {path: each for path, each in passed.items() if each[0] == by_path.get(path)}
        if len(passed) == len(by_path):
            return Patch(
                tuple(change for _, (_, change) in sorted(passed.items()) if change.after != change.before),
                tuple(sorted(fixed, key=lambda finding: (finding.path, finding.span))),
                tuple(
                    Declined(finding, reason) for finding, reason in declined.items() if finding not in fixed
                ),
                tuple(
                    dict.fromkeys(check for each in by_path.values() for check in _rewriter(each[0]).checks)
                ),
                tuple(unit for unit in units if isinstance(unit, Operation)),
            )
        changes = {path: change for path, (_, change) in passed.items()}
        tried = [path for path in by_path if path not in passed]
        for path in tried:
            try:
                changes[path] = _change(tree, path, by_path[path], limit(path))
            except (BadPatch, UnreadableSource) as error:
                reasons |= dict.fromkeys(by_path[path], str(error))
        applied = {path: by_path[path] for path in tried if path in changes}
        reasons |= _failures(before, _followed_up(before, changes, applied, limit), applied)
        passed |= {
            path: (by_path[path], changes[path]) for path in tried if reasons.keys().isdisjoint(by_path[path])
        }


def _rewriter(finding: Finding) -> Rewriter:
    front_end = front_end_for(finding.path)
    assert front_end is not None, "a front end wanted the file"
    return front_end.rewriters[finding.family]


def _change(tree: SourceTree, path: str, findings: list[Finding], line_limit: int | None) -> FileChange:
    before = tree.read(path)
    edits = [edit for edit in together(e for f in findings for e in f.edits) if edit.path == path]
    try:
        return FileChange(path, before, _rewriter(findings[0]).rewritten(path, before, edits, line_limit))
    except RecursionError as error:
        raise BadPatch("the file is nested too deeply to check") from error


def _followed_up(
    before: Files, changes: dict[str, FileChange], by_path: dict[str, list[Finding]], limit: LineLimit
) -> list[Report]:
    """Analyses the patched files. A variable that is now wide no longer bounds what is computed from it, so
    more may be open in its function, and that is widened too."""
    reports: dict[str, Report] = {}
    pending = list(by_path)
    for rounds_left in reversed(range(_MOST_ROUNDS)):
        patched = before.tree.with_contents({path: change.after for path, change in changes.items()})
        reports |= Files(patched, before.options).by_path(pending)
        new = [f for path in pending * bool(rounds_left) for f in _opened(before, reports, path, by_path)]
        pending = sorted({path for f in new for path in (f.path, *(edit.path for edit in f.edits))})
        for path in pending:
            with suppress(BadPatch):  # they are then still there, and count against the patch
                changes[path] = replace(changes[path], after=_change(patched, path, new, limit(path)).after)
    return list(reports.values())


def _opened(
    before: Files, after: dict[str, Report], path: str, by_path: dict[str, list[Finding]]
) -> list[Finding]:
    """The findings that the patch has brought to a file, and that can be mended within the patch's files."""
    functions = {finding.function for finding in by_path[path] if finding.family is Family.OVERFLOW}
    near = [
        f
        for f in (after.get(path, Report()).findings if functions else ())
        if f.family is Family.OVERFLOW
        and (f.function in functions or f.confidence.at_least(Confidence.MEDIUM))
        if f.fixable and not f.follows_a_count and all(edit.path in by_path for edit in f.edits)
    ]
    known = {f.fingerprint for report in before.reports([path] if near else []) for f in report.findings}
    return [finding for finding in near if finding.fingerprint not in known]


def _failures(files: Files, after: list[Report], by_path: dict[str, list[Finding]]) -> dict[Finding, str]:
    """The fixes that the second analysis objects to, with the reason."""
    meant = {finding.fingerprint: finding for findings in by_path.values() for finding in findings}
    found = [finding for report in after for finding in report.findings]
    skipped = [each for report in after for each in report.skipped]
    others = [f for f in found if f.fingerprint not in meant and f.confidence.at_least(Confidence.MEDIUM)]
    others = [finding for finding in others if not finding.follows_a_count]
    before = files.reports({f.path for f in others} | {each.path for each in skipped})
    known = {finding.fingerprint for report in before for finding in report.findings}
    # A function that could not be read before is no fault of the patch.
    newly = Counter(each.path for each in skipped) - Counter(
        s.path for report in before for s in report.skipped
    )
    failures = {
        finding: f"the patched file cannot be analysed: {each.reason}"
        for each in skipped
        for finding in by_path[each.path] * (each.path in newly)
    }
    for new in (finding for finding in others if finding.fingerprint not in known):
        near = [finding for finding in by_path[new.path] if finding.function == new.function] or by_path[
            new.path
        ]
        failures |= dict.fromkeys(near, f"the patch would make `{new.expression}` {_fault(new)}")
    for left in (finding for finding in found if finding.fingerprint in meant):
        failures[meant[left.fingerprint]] = f"`{left.expression}` still {_fault(left)}s after the patch"
    return failures


def _fault(finding: Finding) -> str:
    return "overflow" if finding.family is Family.OVERFLOW else "fail"
