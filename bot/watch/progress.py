"""What is new, what was fixed, and what only looks so. Nothing here reads or writes."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from bot.repo.matching import Marks, pair_up
from bot.watch.records import Owner, Record, State, Status

FIRST_SCAN, BY_COMMIT, BY_ANALYSIS, UNREAD = "first scan", "commit", "settings or analyser", "not analysed"


@dataclass(frozen=True)
class Evidence:
    """What the new scan and the clone tell about the time since the last scan."""

    same_analysis: bool
    changed: Collection[str] | None  # None where the old commit is gone
    doubtful: Collection[str]  # fingerprints of findings that are not sure enough to be listed
    is_unread: Callable[[Record], bool]
    is_left_out: Callable[[Record], bool]  # by the settings, or by a comment
    is_removed: Callable[[Record], bool]


def compare(
    last: State | None, found: Sequence[Record], evidence: Evidence
) -> tuple[list[Record], list[Record]]:
    """The findings that are there, and those that have gone since the last digest."""
    if not last:
        return [_marked(record, "new", FIRST_SCAN) for record in found], []
    # One that went and came back between two digests is no news.
    known = [*last["findings"], *last["gone"]]
    twins = pair_up([*map(_marks, known)], [*map(_marks, found)])
    added = [record for index, record in enumerate(found) if index not in twins]
    missing = [known[index] for index in sorted(set(range(len(known))) - set(twins.values()))]
    present = [_carried(known[old], found[new]) for new, old in sorted(twins.items())]
    present += [_marked(r, "new", BY_COMMIT if _by_commit(r, evidence) else BY_ANALYSIS) for r in added]
    gone = []
    for record in missing:
        if record["status"] in ("fixed", "dropped"):
            gone.append(record)
        elif evidence.is_unread(record):
            present.append(
                _without_fix(_marked(record, record["status"], UNREAD), "its file could not be analysed")
            )
        elif record["status"] != "new":  # else nobody has heard of it
            gone.append(_without_fix(_marked(record, *_fate(record, evidence)), None))
    return present, gone


def _fate(record: Record, evidence: Evidence) -> tuple[Status, str | None]:
    if evidence.is_removed(record):
        return "fixed", "removed"
    if evidence.is_left_out(record):
        return "dropped", "left out"
    if record["fingerprint"] in evidence.doubtful:
        return "dropped", "less sure"
    return ("fixed", BY_COMMIT) if _by_commit(record, evidence) else ("dropped", BY_ANALYSIS)


def _by_commit(record: Record, evidence: Evidence) -> bool:
    return evidence.same_analysis or evidence.changed is None or record["path"] in evidence.changed


def _carried(old: Record, new: Record) -> Record:
    record = _marked(new, "new", old["reason"]) if old["status"] == "new" else _marked(new, "open", None)
    record["first_seen"] = old["first_seen"]
    return record


def _marked(record: Record, status: Status, reason: str | None) -> Record:
    return {**record, "status": status, "reason": reason}


def _without_fix(record: Record, why: str | None) -> Record:
    operations: list[Owner] = [{**each, "fix": None, "no_fix": why} for each in record.get("operations", ())]
    return {**record, "operations": operations, "fix": None, "no_fix": why, "pull_requests": []}


def _marks(record: Record) -> Marks:
    place = record["rule"], record["path"], record["function"]
    return Marks(*place, record["expression"], record["fingerprint"], record["condition"])
