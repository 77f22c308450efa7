"""From a scanned checkout to a change with its description. Every entrance to the bot goes through here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from bot.propose.description import Description, describe
from bot.propose.precedents import Kind, find_precedents
from bot.propose.selection import Room, choose_patch
from bot.repo.checkout import Scan
from bot.repo.origin import Published
from bot.repo.units import Unit, files_of, findings_of
from rewriters.findings import Family, FileChange, Patch

if TYPE_CHECKING:
    from bot.evidence.gathering import Examiner


@dataclass(frozen=True)
class Proposal:
    scan: Scan
    patch: Patch
    description: Description


def propose(
    scan: Scan,
    published: Published,
    units: Sequence[Unit],
    room: Room | None = None,
    examiner: "Examiner | None" = None,
) -> Proposal | None:
    """Offers as many of `units` as fit, from the first on. Only an `examiner` runs the project's code."""
    rewrite = partial(examiner.rewrite, scan) if examiner else scan.rewrite
    patch = choose_patch(units, room or Room(scan.settings.pull_request.max_files), rewrite)
    if not patch.changes:
        return None
    casts = [finding for finding in patch.fixed if finding.family is Family.OVERFLOW]
    precedents = [
        replace(p, url=None) if p.kind is Kind.TWIN and p.path and published.differs(p.path) else p
        for p in (find_precedents(scan.tree, casts, published.repository, published.commit) if casts else ())
    ]
    handled = {*patch.fixed, *(declined.finding for declined in patch.declined)}
    cited = {f.path for f in handled} | {f.launch.path for f in handled if f.launch}
    cited |= files_of(*patch.fixed) | {operation.entry.path for operation in patch.operations}
    evidence, tests = examiner.evidence if examiner else None, []
    if scan.settings.pull_request.add_tests or (examiner and examiner.adds_tests):
        from bot.propose.added_tests import added_tests

        tests = added_tests(scan, patch, evidence)
    description = describe(
        tree=scan.tree,
        report=scan.report,
        patch=patch,
        remaining=[finding for finding in findings_of(*units) if finding not in handled],
        precedents=precedents,
        repository=published.repository,
        commit=None if any(map(published.differs, cited)) else published.commit,
        settings=scan.settings,
        evidence=evidence,
        tests=tests,
    )
    added = (FileChange(test.file_name, b"", test.text.encode()) for test in tests)
    return Proposal(scan, replace(patch, changes=(*patch.changes, *added)), description)
