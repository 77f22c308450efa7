"""What the status page shows of a repository. It is stored, so a change of shape needs a migration."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from bot.github.api import PullRequest, State
from bot.service.template_data import finding_data
from bot.text.links import WebRepository
from rewriters.findings import Confidence, Report

MOST_FINDINGS = 100
MOST_PULL_REQUESTS = 20

Condition = Literal["scanned", "archived", "fork", "empty", "broken settings", "pull requests off"]


def snapshot(condition: Condition, note: str = "") -> dict[str, Any]:
    counts = {"high": 0, "medium": 0, "skipped": 0}
    return {
        "condition": condition,
        "note": note,
        "commit": None,
        "count": counts,
        "findings": [],
        "pulls": [],
    }


def scan_snapshot(
    condition: Condition,
    report: Report,
    web: WebRepository,
    commit: str,
    pulls: Iterable[PullRequest],
    actions: Mapping[int, str],
) -> dict[str, Any]:
    shown = [finding for finding in report.findings if finding.confidence.at_least(Confidence.MEDIUM)]
    shown.sort(key=lambda finding: finding.seriousness)
    high = sum(finding.confidence is Confidence.HIGH for finding in shown)
    listed = sorted(pulls, key=lambda pull: (pull.state is not State.OPEN, -pull.number))
    return snapshot(condition) | {
        "commit": commit,
        "count": {"high": high, "medium": len(shown) - high, "skipped": len(report.skipped)},
        "findings": [finding_data(finding, web, commit) for finding in shown[:MOST_FINDINGS]],
        "pulls": [
            {"number": p.number, "title": p.title, "state": p.state.value, "action": actions.get(p.number)}
            for p in listed[:MOST_PULL_REQUESTS]
        ],
    }
