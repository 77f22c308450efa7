"""The data that the service's templates are filled with."""

import re
from typing import Any

from bot.github.checks import Annotation, Check
from bot.repo.results import first_failure, width, worked_example
from bot.repo.settings import SETTINGS_PATH
from bot.text.links import WebRepository
from bot.text.markdown import fenced
from bot.text.templating import OVERRIDES_FOLDER, render
from bot.text.terminal import printable
from rewriters.findings import Finding, Threshold


def say(template: str, **variables: Any) -> str:
    return render(f"service/{template}.j2", variables).strip()


def finding_data(finding: Finding, web: WebRepository, commit: str) -> dict[str, Any]:
    threshold = finding.threshold.evidence if isinstance(finding.threshold, Threshold) else finding.threshold
    return {
        "path": finding.path,
        "line": finding.span.line,
        "url": web.permalink(commit, finding.path, finding.span.line, finding.span.end_line),
        "function": finding.function,
        "expression": finding.expression,
        "bits": width(threshold) if isinstance(threshold, Threshold) else None,
        "condition": threshold.condition,
        "first_failure": first_failure(threshold),
        "example": worked_example(threshold),
        "sizes": [{"name": size.name, "value": size.value} for size in threshold.sizes],
    }


def blames_settings(error: Exception) -> bool:
    """An error in the repository's settings or templates begins with the file's name."""
    return str(error).startswith((SETTINGS_PATH, f"{OVERRIDES_FOLDER}/"))


def settings_check(commit: str, error: Exception, pull_request: int = 0, *, inherited: bool = False) -> Check:
    """`inherited`: the fault is the base branch's, and no reason to mark somebody's pull request red."""
    path = str(error).partition(":")[0]
    line = int(found[1]) if (found := re.search(r"(?:\bline |\.j2:)([1-9][0-9]{0,5})", str(error))) else 1
    title = say("settings-title.txt", path=path)
    message = say("settings-annotation.txt", problem=str(error))
    return Check(
        commit,
        "neutral" if inherited else "failure",
        title,
        say("settings.md", problem=fenced("text", printable(str(error))[:2000]), inherited=inherited),
        () if inherited else (Annotation(path, line, line, title, message, "failure"),),
        pull_request,
    )
