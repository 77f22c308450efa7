"""Check runs, each published once however often a job is repeated."""

import hashlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, Literal

from bot.github.api import Repository
from bot.github.client import Client

NAME = "int64bot"
ANNOTATIONS_A_REQUEST = 50


@dataclass(frozen=True)
class Annotation:
    path: str
    start_line: int
    end_line: int
    title: str
    message: str
    annotation_level: Literal["warning", "failure"] = "warning"


@dataclass(frozen=True)
class Check:
    commit: str
    conclusion: Literal["success", "neutral", "failure", "skipped"]
    title: str
    summary: str
    annotations: tuple[Annotation, ...] = ()
    pull_request: int = 0
    occasion: str = ""  # sets a run that somebody asked for apart from the last, which may say the same


def pull_request_of(external_id: str) -> int | None:
    """Which pull request a check run was for. GitHub does not say so where it is from a fork."""
    version, _, rest = external_id.partition(":")
    number = rest.partition(":")[0]
    return int(number) if version == "v1" and number.isdecimal() and len(number) < 10 else None


def has_check(client: Client, repository: Repository, app_id: str, commit: str) -> bool:
    return any(run["conclusion"] for run in _newest_runs(client, repository, app_id, commit))


def publish_check(client: Client, repository: Repository, app_id: str, check: Check) -> None:
    """Writes nothing if the commit's newest run says the same. Finishes a run that was cut short."""
    path = f"/repos/{repository.full_name}/check-runs"
    digest = hashlib.sha256(ascii(check).encode()).hexdigest()[:16]
    external_id = f"v1:{check.pull_request}:{digest}"

    def output(start: int) -> dict[str, object]:
        batch = check.annotations[start : start + ANNOTATIONS_A_REQUEST]
        return {"title": check.title, "summary": check.summary, "annotations": list(map(asdict, batch))}

    def published(more_than: int = -1) -> Any:
        runs = _newest_runs(client, repository, app_id, check.commit)
        same = (run for run in runs if run["external_id"] == external_id)
        return next((run for run in same if run["output"]["annotations_count"] > more_than), None)

    fields = {"name": NAME, "head_sha": check.commit, "external_id": external_id, "status": "completed"}
    run = published() or client.write(
        "POST", path, {**fields, "conclusion": check.conclusion, "output": output(0)}, published
    )
    # GitHub appends whatever it is sent, so its count says where to go on.
    done = max(run["output"]["annotations_count"], ANNOTATIONS_A_REQUEST)
    for start in range(done, len(check.annotations), ANNOTATIONS_A_REQUEST):
        client.write("PATCH", f"{path}/{run['id']}", {"output": output(start)}, partial(published, start))


def _newest_runs(client: Client, repository: Repository, app_id: str, commit: str) -> Iterator[Any]:
    path = f"/repos/{repository.full_name}/commits/{commit}/check-runs"
    return client.pages(path, within="check_runs", check_name=NAME, app_id=app_id)
