"""A ready patch and description for each operation, and for the blocks of each file."""

import hashlib
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace

from bot.jobs.child import Failure
from bot.propose.proposal import propose
from bot.propose.selection import Room
from bot.repo.checkout import Scan
from bot.repo.origin import Published
from bot.repo.patches import unified_diff
from bot.repo.units import Unit, files_of, findings_of, is_mended, why_not_mended
from bot.watch.records import Fix, State, short_hash
from rewriters.findings import Family, Finding, Operation


@dataclass
class Fixes:
    by_id: dict[str, Fix] = field(default_factory=dict)
    of: dict[Unit, str] = field(default_factory=dict)
    why_none: dict[Unit, str] = field(default_factory=dict)
    complete: bool = True


def prepare_fixes(
    scan: Scan,
    published: Published,
    operations: Sequence[Operation],
    findings: Sequence[Finding],
    last: State | None,
    basis: str,
    deadline: float,
) -> Fixes:
    """By rank, until the deadline. A fix is made again only if `basis` or its files change."""
    fixes, blocks = Fixes(), dict[object, list[Unit]]()
    for finding in (each for each in findings if each.family is Family.BLOCKS):
        if finding.fixable:
            blocks.setdefault((finding.path, finding.confidence), []).append(finding)
        else:
            fixes.why_none[finding] = finding.unfixable_reason
    fixes.why_none |= {each: each.reason for each in operations if each.reason}
    earlier = {record["fingerprint"]: record["no_fix"] for record in last["findings"]} if last else {}
    whole: list[list[Unit]] = [[each] for each in operations if not each.reason]
    for units in [*blocks.values(), *whole]:
        name, declined = _name(scan, units, basis), dict[Unit, str]()
        if last and (fix := last["fixes"].get(name)):
            # It may mend only some of a file's blocks.
            declined = {
                u: why for u in units if isinstance(u, Finding) and (why := earlier.get(u.fingerprint))
            }
        elif time.monotonic() < deadline:
            try:
                fix, declined = _make(scan, published, units)
            except (MemoryError, OSError):
                raise
            except Exception as error:  # such as a broken template, which must not hide every finding
                fix, declined = None, dict.fromkeys(units, Failure.of(error).reason)
        else:
            fix, declined = None, dict.fromkeys(units, "time ran out; the next run goes on")
            fixes.complete = False
        fixes.why_none |= declined
        if fix:
            fixes.by_id[name] = fix
            fixes.of |= {unit: name for unit in units if unit not in declined}
    return fixes


def _make(scan: Scan, published: Published, units: Sequence[Unit]) -> tuple[Fix | None, dict[Unit, str]]:
    # So that the description speaks of these, and not of all that other patches deal with.
    operations = tuple(each for each in scan.report.operations if each in units)
    alone = replace(scan.report, findings=tuple(findings_of(*units)), operations=operations)
    room = Room(len(files_of(*units)), chosen_by_hand=True)
    proposal = propose(replace(scan, report=alone), published, units, room)
    patch = proposal.patch if proposal else scan.rewrite(units)
    declined = {unit: why_not_mended(unit, patch) for unit in units if not is_mended(unit, patch)}
    if not proposal:
        return None, declined
    text = proposal.description
    diff = unified_diff(patch.changes).decode(errors="surrogateescape")
    return {"title": text.title, "description": text.body, "patch": diff}, declined


def _name(scan: Scan, units: Sequence[Unit], basis: str) -> str:
    digests = [hashlib.sha256(scan.tree.read(path)).hexdigest() for path in sorted(files_of(*units))]
    return short_hash([basis, list(map(asdict, units)), digests])
