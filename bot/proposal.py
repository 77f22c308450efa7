"""From a scanned checkout to a change with its description. Every entrance to the bot goes through here."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from bot.checkout import Scan
from bot.description import Description, describe
from bot.links import WebRepository
from bot.precedents import Kind, find_precedents
from rewriters.findings import Confidence, Declined, Family, Finding, Patch

if TYPE_CHECKING:
    from bot.evidence.gathering import Examiner


@dataclass(frozen=True)
class Published:
    """Where a reader can see the checkout. No line is linked in a file that `differs` from `commit`."""

    repository: WebRepository | None = None
    commit: str | None = None
    differs: Callable[[str], bool] = lambda path: False


@dataclass(frozen=True)
class Proposal:
    scan: Scan
    patch: Patch
    description: Description


def propose(
    scan: Scan,
    published: Published,
    withheld: Collection[str] = (),
    family: Family = Family.OVERFLOW,
    examiner: "Examiner | None" = None,
) -> Proposal | None:
    """None if there is nothing to offer. Findings whose fingerprints are `withheld` are left out."""
    return propose_from(scan, published, candidates(scan.report.findings, withheld, family), examiner)


def propose_from(
    scan: Scan, published: Published, findings: Sequence[Finding], examiner: "Examiner | None" = None
) -> Proposal | None:
    """Offers as many of `findings` as fit, from the first on. Only an `examiner` runs the project's code."""
    rewrite = partial(examiner.rewrite, scan) if examiner else scan.rewrite
    patch = choose_patch(findings, scan.settings.pull_request.max_files, rewrite)
    if not patch.changes:
        return None
    casts = [finding for finding in patch.fixed if finding.family is Family.OVERFLOW]
    precedents = [
        replace(p, url=None) if p.kind is Kind.TWIN and p.path and published.differs(p.path) else p
        for p in (find_precedents(scan.tree, casts, published.repository, published.commit) if casts else ())
    ]
    handled = {*patch.fixed, *(declined.finding for declined in patch.declined)}
    cited = {f.path for f in handled} | {f.launch.path for f in handled if f.launch}
    description = describe(
        tree=scan.tree,
        report=scan.report,
        patch=patch,
        remaining=[finding for finding in findings if finding not in handled],
        precedents=precedents,
        repository=published.repository,
        commit=None if any(map(published.differs, cited)) else published.commit,
        settings=scan.settings,
        evidence=examiner.evidence if examiner else None,
    )
    return Proposal(scan, patch, description)


def candidates(
    findings: Sequence[Finding], withheld: Collection[str] = (), family: Family = Family.OVERFLOW
) -> list[Finding]:
    """What a pull request may fix, the most serious first."""
    # One cast can fix several products, so a new finding may ask for the very edit that was refused.
    refused = {edit for finding in findings if finding.fingerprint in withheld for edit in finding.edits}
    sure = (f for f in findings if f.confidence is Confidence.HIGH and f.fixable and f.family is family)
    return sorted((f for f in sure if not refused.issuperset(f.edits)), key=lambda f: f.seriousness)


def choose_patch(
    findings: Sequence[Finding], max_files: int, rewrite: Callable[[list[Finding]], Patch]
) -> Patch:
    """Fixes the first findings that fit in `max_files`. One that is declined makes room for the next."""
    declined: dict[Finding, Declined] = {}
    while chosen := _fitting((f for f in findings if f not in declined), max_files):
        patch = rewrite(chosen)
        declined |= {item.finding: item for item in patch.declined}
        rest = _fitting((f for f in findings if f not in declined), max_files)
        if set(rest) <= set(chosen):
            return replace(patch, declined=tuple(declined.values()))
    return Patch()


def _fitting(findings: Iterable[Finding], max_files: int) -> list[Finding]:
    chosen, files = [], set[str]()
    for finding in findings:
        needed = files | {edit.path for edit in finding.edits}
        if len(needed) <= max_files:
            chosen.append(finding)
            files = needed
    return chosen
