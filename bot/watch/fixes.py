"""A ready patch and description for each operation, and for the blocks of each file."""

import hashlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from bot.jobs.child import Failure
from bot.propose.proposal import propose
from bot.propose.selection import Room
from bot.repo.checkout import Scan
from bot.repo.origin import Published
from bot.repo.patches import unified_diff
from bot.repo.units import Unit, files_of, findings_of, owners
from bot.watch.records import Fix, State, short_hash
from rewriters.findings import Finding


@dataclass
class Fixes:
    by_id: dict[str, Fix] = field(default_factory=dict)
    of: dict[Finding, str] = field(default_factory=dict)
    why_none: dict[Finding, str] = field(default_factory=dict)
    complete: bool = True


def prepare_fixes(
    scan: Scan,
    published: Published,
    findings: Sequence[Finding],
    last: State | None,
    basis: str,
    deadline: float,
) -> Fixes:
    """By rank, until the deadline. A fix is made again only if `basis` or its files change."""
    fixes, groups = Fixes(), dict[object, list[Finding]]()
    operations = owners(scan.report.operations)
    for finding in sorted(findings, key=lambda f: operations[f].rank if f in operations else ()):
        if finding.fixable:
            owner = operations[finding].entry if finding in operations else finding.path
            groups.setdefault((owner, finding.confidence), []).append(finding)
        else:
            fixes.why_none[finding] = finding.unfixable_reason
    earlier = {record["fingerprint"]: record for record in last["findings"]} if last else {}
    for group in groups.values():
        units = list(dict.fromkeys(operations.get(finding, finding) for finding in group))
        name = _name(scan, units, basis)
        if last and name in last["fixes"] and all(f.fingerprint in earlier for f in group):
            fix: Fix | None = last["fixes"][name]
            declined = {f: why for f in group if (why := earlier[f.fingerprint]["no_fix"])}
        elif time.monotonic() < deadline:
            try:
                fix, declined = _make(scan, published, units)
            except (MemoryError, OSError):
                raise
            except Exception as error:  # such as a broken template, which must not hide every finding
                fix, declined = None, dict.fromkeys(group, Failure.of(error).reason)
        else:
            fix, declined = None, dict.fromkeys(group, "time ran out; the next run goes on")
            fixes.complete = False
        fixes.why_none |= {finding: declined[finding] for finding in group if finding in declined}
        if fix:
            fixes.by_id[name] = fix
            fixes.of |= {finding: name for finding in group if finding not in declined}
    return fixes


def _make(scan: Scan, published: Published, units: list[Unit]) -> tuple[Fix | None, dict[Finding, str]]:
    # So that the description speaks of these, and not of all that other patches deal with.
    operations = tuple(each for each in scan.report.operations if each in units)
    alone = replace(scan.report, findings=tuple(findings_of(*units)), operations=operations)
    room = Room(len(files_of(*units)), chosen_by_hand=True)
    proposal = propose(replace(scan, report=alone), published, units, room)
    patch = proposal.patch if proposal else scan.rewrite(units)
    declined = {item.finding: item.reason for item in patch.declined}
    if not proposal:
        return None, declined
    text = proposal.description
    diff = unified_diff(patch.changes).decode(errors="surrogateescape")
    return {"title": text.title, "description": text.body, "patch": diff}, declined


def _name(scan: Scan, units: Sequence[Unit], basis: str) -> str:
    digests = [hashlib.sha256(scan.tree.read(path)).hexdigest() for path in sorted(files_of(*units))]
    return short_hash([basis, repr(units), digests])
