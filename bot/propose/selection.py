"""Which operations go into one pull request."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from bot.repo.units import Unit, all_findings, files_of, findings_of, homes_of, is_mended
from rewriters.findings import (
    REMOTE,
    UNUSUAL,
    Basis,
    Confidence,
    Declined,
    Family,
    Finding,
    Operation,
    Patch,
    Report,
    Shape,
)
from rewriters.front_ends import front_end_for

# Small pull requests merge. No limit ever splits an operation, or keeps out the first.
MOST_OF_A_FILE, MOST_LINES = 4, 40
MOST_OPERATIONS, FEW_LINES = 3, 12  # where they are in different files
_MOST_STEPS = 16  # what calls more is a dispatcher, whose operations are its callees
_PASS = re.compile(r"(?i)_?(?:forward|backward|[fb]wd|(?<=_)[fb]w\b)")


@dataclass(frozen=True)
class Room:
    """What one pull request holds."""

    max_files: int
    chosen_by_hand: bool = False  # a person named the paths, so all there belongs together
    offered: Collection[str] = ()  # fingerprints that the open pull request has; their operations stay


def candidates(
    report: Report,
    withheld: Collection[str] = (),
    family: Family = Family.OVERFLOW,
    least: Confidence = Confidence.HIGH,
) -> list[Unit]:
    """What a pull request may fix, by rank. One finding that is `withheld` keeps its operations out."""
    # One cast can fix several products, so a new finding may ask for the very edit that was refused.
    refused = {edit for f in all_findings(report) if f.fingerprint in withheld for edit in f.edits}
    blocks = (finding for finding in report.findings if finding.family is Family.BLOCKS)
    declined = [each for each in report.operations if each.reason and each.confidence is Confidence.HIGH]
    whole = [
        o for o in report.operations if not (o.reason or any(_are_passes(o, other) for other in declined))
    ]
    whole = [o for o in whole if not _is_a_step(o, report.operations)]
    units: Sequence[Unit] = (
        sorted(whole, key=_turn)
        if family is Family.OVERFLOW
        else sorted(blocks, key=lambda finding: finding.seriousness)
    )
    return [
        unit
        for unit in units
        if unit.confidence.at_least(least)
        and all(finding.fixable and not refused.issuperset(finding.edits) for finding in findings_of(unit))
    ]


def _is_a_step(inner: Operation, operations: Sequence[Operation]) -> bool:
    """A C++ launcher that no binding offers. Mended alone, it would leave its caller broken."""
    entry = inner.entry
    return not (entry.bound_as or entry.path.endswith(".py")) and any(
        outer.confidence is Confidence.HIGH
        and {*inner.findings} < {*outer.findings}
        and len({finding.function for finding in outer.findings}) <= _MOST_STEPS
        for outer in operations
        if entry.functions[0] in outer.entry.functions
    )


def _turn(operation: Operation) -> tuple[object, ...]:
    """By rank, but what is plain to check goes before what is much used: a first pull request earns trust."""
    return *operation.standing, _doubts(operation)


def _is_used(operation: Operation) -> bool:
    return bool(operation.entry.users or operation.entry.bound_as)


def _doubts(operation: Operation) -> int:
    """In steps that double: casts for unusual sizes, or of an index whose range the source does not show."""
    needed = {edit for f in operation.findings if f.overflow.rarity < UNUSUAL for edit in f.edits}
    unusual = len({f.edits for f in operation.findings if not needed.issuperset(f.edits)})
    unseen = sum(finding.shape in (Shape.LOADED, Shape.LOOP) for finding in operation.findings)
    return (unusual // 2 + 2 * unseen).bit_length()


def choose_patch(units: Sequence[Unit], room: Room, rewrite: Callable[[list[Unit]], Patch]) -> Patch:
    """Fixes the first units that fit. One that is declined makes room for the next."""
    declined: dict[Finding, Declined] = {}
    chosen = _fitting(units, room)
    while chosen:
        patch = rewrite(chosen)
        declined |= {item.finding: item for item in patch.declined}
        failed = {unit for unit in chosen if not is_mended(unit, patch)}
        units = [u for u in units if not any(u is other or _are_passes(u, other) for other in failed)]
        mended, chosen = set(chosen) - failed, _fitting(units, room)
        if set(chosen) == mended:
            return replace(patch, declined=tuple(d for f, d in declined.items() if f not in patch.fixed))
    return Patch()


def _fitting(units: Sequence[Unit], room: Room) -> list[Unit]:
    if not units:
        return []
    units = sorted(units, key=lambda unit: -_share_offered(unit, room))
    lead_files = files_of(units[0])
    # What shares a file with the first could be in no other open pull request.
    rest = sorted(units[1:], key=lambda u: (-_share_offered(u, room), lead_files.isdisjoint(files_of(u))))
    rest.sort(key=lambda unit: not (_are_passes(unit, units[0]) or _are_copies(unit, units[0])))
    chosen, findings = [units[0]], set(findings_of(units[0]))
    for unit in rest:
        pair = [unit, *(u for u in rest if _are_passes(u, unit) and u not in chosen)]
        added = [finding for finding in findings_of(*pair) if finding not in findings]
        if _are_passes(unit, units[0]) or any(_are_copies(unit, each) for each in chosen):
            fits = True
        else:
            stays = any(finding.fingerprint in room.offered for finding in added)
            fits = len(files_of(*findings, *added)) <= max(room.max_files, len(lead_files))
            fits &= room.chosen_by_hand or stays or _belongs(pair, chosen, rest)
        if added and fits:
            chosen += (each for each in pair if each not in chosen)
            findings.update(added)
    return chosen


def _share_offered(unit: Unit, room: Room) -> float:
    """Of its kernels. An operation that only shares one with the pull request's own comes after those."""
    findings = findings_of(unit)
    offered = {(f.path, f.function) for f in findings if f.fingerprint in room.offered}
    return len(offered) / len({(f.path, f.function) for f in findings})


def _belongs(units: Sequence[Unit], chosen: Sequence[Unit], rest: Sequence[Unit]) -> bool:
    """What overflows in the same files goes along, as do a folder's plainest fixes, by whole files."""
    unit, lead = units[0], chosen[0]
    if not (isinstance(unit, Operation) and isinstance(lead, Operation)):
        return True
    is_lesser = _is_used(lead) > _is_used(unit) or _doubts(unit) > _doubts(lead) + 1
    if is_lesser or _kind(unit) != _kind(lead):
        return False
    if homes_of(unit) <= homes_of(*chosen):
        return len(chosen) < MOST_OF_A_FILE and _lines(*chosen, *units) <= MOST_LINES
    joined = {*chosen, *units, *(other for other in rest if homes_of(other) <= homes_of(*units))}
    is_plain = all(
        isinstance(each, Operation) and each.first.overflow.basis is Basis.SIZES and not each.limits
        for each in joined
    )
    is_short = len(joined) <= MOST_OPERATIONS and _lines(*joined) <= FEW_LINES
    return _folder(unit) == _folder(lead) and is_plain and is_short


def _folder(operation: Operation) -> PurePosixPath:
    return PurePosixPath(operation.entry.path).parent


def _kind(operation: Operation) -> tuple[object, ...]:
    entry = operation.entry
    return front_end_for(entry.path), entry.aside, operation.confidence, operation.rarity >= REMOTE


def _are_passes(one: Unit, other: Unit) -> bool:
    """Of one operation, which C++ binds as several functions: forward and backward, or their steps."""
    if not (isinstance(one, Operation) and isinstance(other, Operation)) or one.name == other.name:
        return False
    if one.entry.serves & other.entry.serves:
        return True
    return _folder(one) == _folder(other) and _PASS.sub("", one.name) == _PASS.sub("", other.name)


def _are_copies(one: Unit, other: Unit) -> bool:
    """Such as a CUDA operation and its HIP twin, which a maintainer would not review twice."""
    if not (isinstance(one, Operation) and isinstance(other, Operation)) or one.name != other.name:
        return False
    first, second = ({(f.function, f.expression) for f in each.findings} for each in (one, other))
    return 2 * len(first & second) > len(first | second) and _is_used(one) == _is_used(other)


def _lines(*units: Unit) -> int:
    return len({(edit.path, edit.span.line) for finding in findings_of(*units) for edit in finding.edits})
