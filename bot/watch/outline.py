"""Arranges a digest for people: by operation, the first few of each kind, and the next steps."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from bot.watch.digest import STATUSES, Digest, problems
from bot.watch.progress import FIRST_SCAN

MOST_SHOWN = {"new": 25, "open": 15, "fixed": 50, "dropped": 50}
_MOST_FINDINGS = 4  # named for one operation

Item = dict[str, Any]


def outline(digest: Digest) -> dict[str, Any]:
    operations = _operations(digest["findings"])
    by_status = {status: [each for each in operations if each["status"] == status] for status in STATUSES}
    # A repository that has just been added must not bury the news of the others.
    by_status["new"].sort(key=lambda operation: operation["reason"] == FIRST_SCAN)
    repositories = [_repository(item, operations, digest["trend"]) for item in digest["repositories"]]
    return {
        **{key: digest[key] for key in ("name", "run", "trend", "fixes")},
        **{
            status: {"shown": found[: MOST_SHOWN[status]], "more": len(found[MOST_SHOWN[status] :])}
            for status, found in by_status.items()
        },
        "counts": {status: len(found) for status, found in by_status.items()},
        "time": digest["started_at"][:16].replace("T", " ") + " UTC",
        "outcomes": Counter(sorted(item["outcome"] for item in repositories)),
        "all_first": all(operation["reason"] == FIRST_SCAN for operation in by_status["new"]),
        "problems": problems(digest),
        "repositories": repositories,
        "policies": {item["address"]: item["policy"] for item in repositories},
    }


def _operations(findings: Iterable[Mapping[str, Any]]) -> list[Item]:
    """By rank, so that the repositories take turns."""
    groups: dict[object, list[Mapping[str, Any]]] = {}
    for finding in findings:
        # A mask or a range goes by its kernel. It needs no large tensor, so it comes first.
        kernel = {"name": finding["function"], "path": finding["path"], "rank": 0, "outcome": None}
        for owner in finding.get("operations") or [kernel]:
            part = {**finding, **owner, "finding": finding}
            groups.setdefault((finding["address"], owner["path"], owner["name"]), []).append(part)
    return sorted(map(_operation, groups.values()), key=lambda o: (o["confidence"] != "high", o["rank"]))


def _operation(group: Sequence[Mapping[str, Any]]) -> Item:
    """It is new if one of its findings is, and fixed only if all are."""
    left = [finding for finding in group if finding["status"] in ("new", "open")] or group
    telling = min(left, key=lambda finding: ("new", "open", "dropped", "fixed").index(finding["status"]))
    mended = next((finding for finding in left if finding["patch"]), left[0])
    pulls = {pull["number"]: pull for finding in left for pull in finding["pull_requests"]}
    return {
        **telling,
        "count": len(left),
        "findings": [part["finding"] for part in left[:_MOST_FINDINGS]],
        **{key: mended.get(key) for key in ("patch", "description", "command")},
        "fix": mended["patch"] and mended["patch"].rpartition("/")[2].removesuffix(".patch"),
        "no_fix": next((finding["no_fix"] for finding in left if finding["no_fix"]), None),
        "pull_requests": list(pulls.values()),
    }


def _repository(item: Mapping[str, Any], operations: Sequence[Item], trend: Sequence[Item]) -> Item:
    own = [each for each in operations if each["address"] == item["address"]]
    present = [each for each in own if each["status"] in ("new", "open")]
    unclaimed = (each["command"] for each in present if not each["pull_requests"])
    counts = (run["repositories"].get(item["address"]) for run in trend)
    return {
        **item,
        "operations": present,
        "counts": {status: sum(each["status"] == status for each in own) for status in STATUSES},
        "history": [count for count in counts if count is not None],
        "command": next(filter(None, unclaimed), None),
    }
