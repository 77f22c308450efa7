"""From a scanned checkout to a change with its description. Every entrance to the bot goes through here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from bot.propose.description import Description, describe
from bot.propose.precedents import Kind, find_precedents
from bot.propose.selection import Room, choose_patch
from bot.repo.checkout import Scan
from bot.repo.units import Unit, files_of, findings_of
from bot.text.links import WebRepository
from rewriters.findings import Family, Patch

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
    description = describe(
        tree=scan.tree,
        report=scan.report,
        patch=patch,
        remaining=[finding for finding in findings_of(*units) if finding not in handled],
        precedents=precedents,
        repository=published.repository,
        commit=None if any(map(published.differs, cited)) else published.commit,
        settings=scan.settings,
        evidence=examiner.evidence if examiner else None,
    )
    return Proposal(scan, patch, description)
