"""One issue that lists every operation with its state. It is written only when it would read differently."""

import hashlib
from typing import Any

from bot.github.api import edit
from bot.github.issues import find_dashboard, open_dashboard
from bot.github.markers import BODY_LIMIT, DASHBOARD, box_marker, is_withdrawn, withdrawn
from bot.publish.holds import holds_on
from bot.publish.reconcile import Reconciler
from bot.repo.results import first_failure
from bot.text.markdown import Formatted
from bot.text.templating import render
from rewriters.findings import Confidence, Operation, Outcome

_ROW_LIMITS = (200, 100, 50, 20, 5)  # of each state, as many as fit


def box_of(operation: Operation) -> str:
    """Names its box from one scan to the next."""
    name = f"{operation.entry.path}\0{operation.name}"
    return hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:12]


def update_dashboard(loop: Reconciler, login: str) -> str | None:
    """What it did, if anything. One that a person closed stays closed."""
    client, repository = loop.client, loop.upstream
    issue = find_dashboard(client, repository, login)
    if not loop.scan.settings.dashboard:
        if not (issue and issue.is_open):
            return None
        body = withdrawn("", render("service/dashboard-off.md.j2", {}))
        edit(client, repository, f"issues/{issue.number}", {"state": "closed", "body": body})
        return "close_dashboard"
    operations = loop.scan.report.operations
    sure = (each for each in operations if each.confidence is Confidence.HIGH)
    rows = [standing(each, loop) | {"box": Formatted(box_marker(box_of(each)))} for each in sure]
    unsure = sum(operation.confidence is Confidence.MEDIUM for operation in operations)
    variables = {"rows": rows, "unsure": unsure, "unread": len(loop.scan.gaps)}
    for most in _ROW_LIMITS:
        body = f"{DASHBOARD}\n{render('service/dashboard.md.j2', {**variables, 'most': most}).strip()}"
        if len(body.encode()) <= BODY_LIMIT:
            break
    if not issue:
        if rows:
            open_dashboard(client, repository, login, render("service/dashboard-title.txt.j2", {}), body)
        return "open_dashboard" if rows else None
    if issue.body.replace("\r\n", "\n").strip() == body or not (issue.is_open or is_withdrawn(issue.body)):
        return None
    reopen = {} if issue.is_open else {"state": "open"}
    edit(client, repository, f"issues/{issue.number}", {"body": body, **reopen})
    return "update_dashboard"


def standing(operation: Operation, loop: Reconciler | None) -> dict[str, Any]:
    """It names no commit and no line of its own, or every push would change the dashboard."""
    pull, holds = (loop.pull_for(operation), holds_on(operation, loop.holds)) if loop else (None, [])
    reason = operation.reason or (loop.failing_the_check.get(operation) if loop else None)
    if operation.confidence is not Confidence.HIGH and not pull:
        state = "unsure"
    elif reason:
        state = "declined"
    elif holds and not pull:
        state, pull = "refused", holds[0].pull
    else:
        state = "open" if pull else "waiting"
    return {
        "name": operation.name,
        "path": operation.entry.path,
        "fails_from": first_failure(operation.first.threshold),
        "state": state,
        "guarded": operation.outcome is Outcome.GUARDED,
        "why": reason or (holds[0].why.value if holds else ""),
        "pull": pull and pull.number,
    }
