"""What a run found, as data. Without the fixes' texts this is the JSON digest: no field may change or go.

A later release renders a stored one, so the pages must do without any field that is added.
"""

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, TypeAlias

from bot.text.numbers import read_size
from bot.watch.entries import Entry
from bot.watch.progress import FIRST_SCAN
from bot.watch.records import Outcome, Owner, Record, State

VERSION = 1
STATUSES = ("new", "open", "fixed", "dropped")
PATCHES = "patches"

Digest: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Result:
    entry: Entry
    outcome: Outcome
    error: str | None
    state: State | None  # after a failure, that of the last good scan

    @property
    def records(self) -> list[Record]:
        return [*self.state["findings"], *self.state["gone"]] if self.state else []


def build_digest(
    name: str,
    run: int,
    started_at: int,
    finished_at: int,
    results: Sequence[Result],
    earlier: Sequence[Mapping[str, Any]],
) -> Digest:
    results = sorted(results, key=lambda result: (result.entry.name.lower(), result.entry.address))
    repositories = [_repository(result) for result in results]
    counts = _counts([record for result in results for record in result.records])
    present = {r["address"]: r["counts"]["new"] + r["counts"]["open"] for r in repositories if r["commit"]}
    first_scan = sum(record["reason"] == FIRST_SCAN for result in results for record in result.records)
    summary = {"run": run, "started_at": _iso(started_at), **counts, "first_scan": first_scan}
    return {
        "version": VERSION,
        "name": name,
        "run": run,
        "started_at": _iso(started_at),
        "finished_at": _iso(finished_at),
        "counts": counts,
        "repositories": repositories,
        "findings": _ranked(results),
        "trend": [*earlier, {**summary, "repositories": present}],
        "fixes": {name: fix for r in results if r.state for name, fix in r.state["fixes"].items()},
    }


def problems(digest: Digest) -> list[tuple[str, str]]:
    """Each repository where the run did less than the list asks for, with the reason."""
    return [
        (item["name"], item["error"] or item["offer"]["note"])
        for item in digest["repositories"]
        if item["error"] or (item["offer"] and item["offer"]["kind"] == "failed")
    ]


def _repository(result: Result) -> dict[str, Any]:
    entry, state = result.entry, dict(result.state or {})
    return {
        "address": entry.address,
        "name": entry.name,
        "full_name": entry.full_name,
        "branch": entry.branch,
        "mode": entry.mode,
        "outcome": result.outcome,
        "error": result.error,
        "scanned_at": _iso(result.state["scanned_at"]) if result.state else None,
        **{key: state.get(key) for key in ("url", "commit", "commit_url", "policy", "offer")},
        **{key: state.get(key, []) for key in ("skipped", "notes")},
        "counts": _counts(result.records),
    }


def _ranked(results: Sequence[Result]) -> list[dict[str, Any]]:
    findings = (_finding(result.entry, record) for result in results for record in result.records)
    return sorted(
        findings, key=lambda f: (f["confidence"] != "high", f["tensor_bytes"] or 0, f["path"], f["line"])
    )


def _finding(entry: Entry, record: Record) -> dict[str, Any]:
    operations = record.get("operations", [])
    own = next((each for each in operations if each["fix"] == record["fix"]), None)
    return {
        "repository": entry.name,
        "address": entry.address,
        **_with_files(record, _command(entry, record, own)),
        "first_seen": _iso(record["first_seen"]),
        "operations": [_with_files(each, _command(entry, record, each)) for each in operations],
    }


def _with_files(item: Record | Owner, command: str) -> dict[str, Any]:
    fix = item["fix"]
    return {
        **{key: value for key, value in item.items() if key != "fix"},
        "patch": f"{PATCHES}/{fix}.patch" if fix else None,
        "description": f"{PATCHES}/{fix}.md" if fix else None,
        "command": command if command and fix and item["confidence"] == "high" else None,
    }


def _command(entry: Entry, record: Record, operation: Owner | None) -> str:
    """Sends the patch. `pr` knows nothing of the list, and by itself would choose other operations."""
    if not entry.full_name or entry.branch or entry.mode == "pr":
        return ""
    options = [f"--path={(operation or record)['path']}"]  # other files may have one of that name
    options += [f"--operation={operation['name']}"] if operation else []
    options += ["--fixes=blocks"] if record["tensor_bytes"] is None else []
    sizes = entry.settings.get("sizes", {})
    options += [f"--assume={name}={read_size(str(size))}" for name, size in sizes.items()]
    return shlex.join(["int64bot", "pr", entry.full_name, "--fork", *options])


def _counts(records: Sequence[Record]) -> dict[str, int]:
    tally = Counter[str](record["status"] for record in records)
    return {status: tally[status] for status in STATUSES}


def _iso(moment: int) -> str:
    return f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%dT%H:%M:%SZ}"
