"""What people have already said no to. It is all read from GitHub, so it holds for every entrance."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from bot.github import api
from bot.github.api import PullRequest, State
from bot.github.markers import has_section
from bot.propose.description import fingerprints_in, without_fingerprints
from bot.publish.ignores import ignored, unignore
from bot.publish.overlaps import changed_in
from bot.publish.policy import Site
from bot.repo.changes import renames
from bot.repo.checkout import scan_checkout
from bot.repo.units import Unit, all_findings, findings_of
from rewriters import SUFFIXES
from rewriters.findings import Finding


class Why(StrEnum):
    REFUSED = "refused"
    REVERTED = "reverted"  # the finding outlived its merged fix
    IGNORED = "ignored"


@dataclass(frozen=True)
class Hold:
    finding: Finding
    why: Why
    recorded_as: str  # the fingerprint that GitHub has, which for a renamed file is an earlier one
    pull: PullRequest | None = None


def read_holds(site: Site, pulls: Sequence[PullRequest]) -> list[Hold]:
    delivery, findings = site.delivery, all_findings(site.scan.report)
    present = {finding.fingerprint: finding for finding in findings}
    refused = [pull for pull in pulls if pull.state is State.REFUSED]
    holds = list(_refused_under_earlier_names(site, refused))
    offered_again = offered_in(pulls)
    for pull in pulls:
        for name in sorted(fingerprints_in(pull.body) & present.keys()):
            if pull.state is State.REFUSED:
                holds.append(Hold(present[name], Why.REFUSED, name, pull))
            elif pull.state is State.MERGED and name not in offered_again:
                holds.append(Hold(present[name], Why.REVERTED, name, pull))

    # One that a person opened from a fork's compare link lists no fingerprints, so its lines speak for it.
    unmarked = [p for p in refused if not (has_section(p.body) or fingerprints_in(p.body))]
    if delivery.forked and unmarked:
        on_lines = changed_in(site.root, delivery.remote, unmarked, findings, "refs/fetched/refused")
        holds += [Hold(f, Why.REFUSED, f.fingerprint, found[0]) for f, found in on_lines.items()]
    names = sorted(ignored(delivery.remote) & present.keys())
    return holds + [Hold(present[name], Why.IGNORED, name) for name in names]


def offered_in(pulls: Iterable[PullRequest]) -> dict[str, PullRequest]:
    """The open ones, by the fingerprints that they fix."""
    return {name: pull for pull in pulls if pull.state is State.OPEN for name in fingerprints_in(pull.body)}


def holds_on(unit: Unit, holds: Sequence[Hold]) -> list[Hold]:
    """One cast can fix several products, so a hold on another finding may keep this unit's out."""
    held = {edit for hold in holds for edit in hold.finding.edits}
    edits = {edit for f in findings_of(unit) if held.issuperset(f.edits) for edit in f.edits}
    return [hold for hold in holds if not edits.isdisjoint(hold.finding.edits)]


def lift(site: Site, holds: Sequence[Hold]) -> None:
    delivery = site.delivery
    unignore(site.root, delivery.remote, [hold.recorded_as for hold in holds if hold.why is Why.IGNORED])
    for pull in dict.fromkeys(hold.pull for hold in holds if hold.pull):
        body = without_fingerprints(pull.body, {hold.recorded_as for hold in holds})
        api.edit(delivery.client, delivery.upstream, f"pulls/{pull.number}", {"body": body})


def _refused_under_earlier_names(site: Site, pulls: Sequence[PullRequest]) -> Iterator[Hold]:
    """A fingerprint holds the file's name, so a renamed file is scanned as it was before."""
    refused = {name: pull for pull in pulls for name in fingerprints_in(pull.body)}
    findings = all_findings(site.scan.report)
    if refused.keys() <= {finding.fingerprint for finding in findings}:
        return
    names = {finding.path: finding.path for finding in findings if finding.fixable}
    first = min(pulls, key=lambda pull: pull.number)
    for commit, earlier in renames(site.root, first.base_commit, site.commit):
        moved = {
            now: earlier[name] for now, name in names.items() if earlier.get(name, "").endswith(SUFFIXES)
        }
        if not moved:
            continue
        names |= moved
        site.check_out(f"{commit}^")
        before = scan_checkout(site.root, sorted(moved.values()), settings=site.scan.settings, jobs=1)
        site.check_out(site.commit)
        known = {
            (f.path, f.function, f.expression): f.fingerprint
            for f in before.report.findings
            if f.fingerprint in refused
        }
        for finding in findings:
            if name := known.get((moved.get(finding.path, ""), finding.function, finding.expression)):
                yield Hold(finding, Why.REFUSED, name, refused[name])
