"""A ready patch and description for each file with findings."""

import hashlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from bot.checkout import Scan
from bot.patches import unified_diff
from bot.proposal import Published, propose_from
from bot.service.failures import Failure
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
    """The most serious first, until the deadline. A fix is made again only if `basis` or its files change."""
    fixes, groups = Fixes(), dict[object, list[Finding]]()
    for finding in sorted(findings, key=lambda finding: finding.seriousness):
        if finding.fixable:
            groups.setdefault((finding.path, finding.family, finding.confidence), []).append(finding)
        else:
            fixes.why_none[finding] = finding.unfixable_reason
    earlier = {record["fingerprint"]: record for record in last["findings"]} if last else {}
    for group in groups.values():
        name = _name(scan, group, basis)
        if last and name in last["fixes"] and all(f.fingerprint in earlier for f in group):
            fix: Fix | None = last["fixes"][name]
            declined = {f: why for f in group if (why := earlier[f.fingerprint]["no_fix"])}
        elif time.monotonic() < deadline:
            try:
                fix, declined = _make(scan, published, group)
            except (MemoryError, OSError):
                raise
            except Exception as error:  # such as a broken template, which must not hide every finding
                fix, declined = None, dict.fromkeys(group, Failure.of(error).reason)
        else:
            fix, declined = None, dict.fromkeys(group, "time ran out; the next run goes on")
            fixes.complete = False
        fixes.why_none |= declined
        if fix:
            fixes.by_id[name] = fix
            fixes.of |= {finding: name for finding in group if finding not in declined}
    return fixes


def _make(scan: Scan, published: Published, group: list[Finding]) -> tuple[Fix | None, dict[Finding, str]]:
    # So that the description speaks of this file, and not of all that other patches deal with.
    alone = replace(scan.report, findings=tuple(f for f in scan.report.findings if f.path == group[0].path))
    proposal = propose_from(replace(scan, report=alone), published, group)
    patch = proposal.patch if proposal else scan.rewrite(group)
    declined = dict.fromkeys(group, "its fix needs more files than `max_files`")
    declined |= {item.finding: item.reason for item in patch.declined}
    if not proposal:
        return None, declined
    text = proposal.description
    diff = unified_diff(patch.changes).decode(errors="surrogateescape")
    left = {finding: why for finding, why in declined.items() if finding not in patch.fixed}
    return {"title": text.title, "description": text.body, "patch": diff}, left


def _name(scan: Scan, group: Sequence[Finding], basis: str) -> str:
    paths = sorted({edit.path for finding in group for edit in finding.edits})
    return short_hash([basis, repr(group), [hashlib.sha256(scan.tree.read(p)).hexdigest() for p in paths]])
