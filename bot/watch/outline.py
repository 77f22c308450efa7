"""Arranges a digest for people: findings by kernel, the first few of each kind, and the next steps."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from bot.watch.digest import Digest, problems
from bot.watch.progress import FIRST_SCAN
from rewriters.findings import GIB

MOST_NEW, MOST_GONE, MOST_OPEN = 25, 50, 15
_MOST_PRODUCTS = 4  # named for one kernel

Item = dict[str, Any]


def outline(digest: Digest) -> dict[str, Any]:
    findings = digest["findings"]

    def kernels(*statuses: str) -> list[Item]:
        return _by_kernel(finding for finding in findings if finding["status"] in statuses)

    # A repository that has just been added must not bury the news of the others.
    new = sorted(kernels("new"), key=lambda kernel: kernel["reason"] == FIRST_SCAN)
    present = kernels("new", "open")
    repositories = [_repository(item, present, digest["trend"]) for item in digest["repositories"]]
    outcomes = [item["outcome"] for item in repositories]
    return {
        **{key: digest[key] for key in ("name", "run", "counts", "trend", "fixes")},
        "time": digest["started_at"][:16].replace("T", " ") + " UTC",
        "outcomes": {outcome: outcomes.count(outcome) for outcome in dict.fromkeys(sorted(outcomes))},
        "all_first": all(kernel["reason"] == FIRST_SCAN for kernel in new),
        "problems": problems(digest),
        "new": _first(new, MOST_NEW),
        "fixed": _first(kernels("fixed"), MOST_GONE),
        "dropped": _first(kernels("dropped"), MOST_GONE),
        "open": _first(kernels("open"), MOST_OPEN),
        "repositories": repositories,
        "policies": {item["address"]: item["policy"] for item in repositories},
    }


def _by_kernel(findings: Iterable[Mapping[str, Any]]) -> list[Item]:
    """In the order of each kernel's first finding, which speaks for it."""
    groups: dict[object, list[Mapping[str, Any]]] = {}
    for finding in findings:
        groups.setdefault((finding["address"], finding["path"], finding["function"]), []).append(finding)
    # Most fail at the same few sizes, as they are shown. There the repositories take turns.
    turns, ranked = Counter[object](), []
    for kernel in map(_kernel, groups.values()):
        size = kernel["confidence"] != "high", round((kernel["tensor_bytes"] or 0) / GIB, 2)
        turns[size, kernel["address"]] += 1
        ranked.append(((size, turns[size, kernel["address"]]), kernel))
    return [kernel for _, kernel in sorted(ranked, key=lambda pair: pair[0])]


def _kernel(group: Sequence[Mapping[str, Any]]) -> Item:
    mended = next((finding for finding in group if finding["patch"]), group[0])
    pulls = {pull["number"]: pull for finding in group for pull in finding["pull_requests"]}
    return {
        **group[0],
        "count": len(group),
        "products": group[:_MOST_PRODUCTS],
        "unmended": sum(not finding["patch"] for finding in group),
        "patch": mended["patch"],
        "description": mended["description"],
        "command": mended.get("command"),
        "fix": mended["patch"] and mended["patch"].rpartition("/")[2].removesuffix(".patch"),
        "no_fix": next((finding["no_fix"] for finding in group if finding["no_fix"]), None),
        "pull_requests": list(pulls.values()),
    }


def _first(kernels: Sequence[Item], most: int) -> Item:
    return {"shown": kernels[:most], "more": len(kernels[most:]), "kernels": len(kernels)}


def _repository(item: Mapping[str, Any], present: Sequence[Item], trend: Sequence[Mapping[str, Any]]) -> Item:
    own = [kernel for kernel in present if kernel["address"] == item["address"]]
    unclaimed = (kernel["command"] for kernel in own if not kernel["pull_requests"])
    return {
        **item,
        "kernels": own,
        "total": item["counts"]["new"] + item["counts"]["open"],
        "history": [
            run["repositories"][item["address"]] for run in trend if item["address"] in run["repositories"]
        ],
        "command": next(filter(None, unclaimed), None),
    }
