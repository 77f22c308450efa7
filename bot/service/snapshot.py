"""What the status page shows of a repository. It is stored, so its readers must do without a new field."""

from typing import Any, Literal

from bot.github.api import State
from bot.publish.dashboard import standing
from bot.publish.reconcile import Reconciler
from bot.text.links import WebRepository
from rewriters.findings import Confidence, Family, Report
from rewriters.version import analyser_digest

MOST_OPERATIONS = 100
MOST_PULL_REQUESTS = 20

Condition = Literal["scanned", "archived", "fork", "empty", "broken settings", "pull requests off"]


def snapshot(condition: Condition, note: str = "") -> dict[str, Any]:
    counts = {"high": 0, "medium": 0, "skipped": 0}
    return {"condition": condition, "note": note, "commit": None, "count": counts, "pulls": []}


def scan_snapshot(report: Report, web: WebRepository, commit: str, loop: Reconciler | None) -> dict[str, Any]:
    pulls, steps = (loop.pulls, loop.steps) if loop else ([], [])
    actions = {s.decision.pull.number: s.decision.action.name.lower() for s in steps if s.decision.pull}
    findings = [finding for finding in report.findings if finding.confidence.at_least(Confidence.MEDIUM)]
    operations = [each for each in report.operations if each.confidence.at_least(Confidence.MEDIUM)]
    sure = sum(each.confidence is Confidence.HIGH for each in operations)
    high = sum(finding.confidence is Confidence.HIGH for finding in findings)
    listed = sorted(pulls, key=lambda pull: (pull.state is not State.OPEN, -pull.number))
    return snapshot("scanned" if loop else "pull requests off") | {
        "commit": commit,
        "analyser": analyser_digest(),
        "count": {
            "operations": sure,
            "unsure": len(operations) - sure,
            "high": high,
            "medium": len(findings) - high,
            "blocks": sum(finding.family is Family.BLOCKS for finding in findings),
            "skipped": len(report.skipped),
        },
        "operations": [
            standing(each, loop)
            | {"url": web.permalink(commit, each.entry.path, each.entry.line), "doubts": each.guesses[:1]}
            for each in operations[:MOST_OPERATIONS]
        ],
        "pulls": [
            {"number": p.number, "title": p.title, "state": p.state.value, "action": actions.get(p.number)}
            for p in listed[:MOST_PULL_REQUESTS]
        ],
    }
