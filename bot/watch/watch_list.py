"""Reads a watch list. A mistake is named, with the repository that it is in."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator

from bot.errors import UserError
from bot.github.host import Host
from bot.repo.schema import OneLine, Positive, ScanTable, must_be, validated
from bot.repo.settings import parse_toml
from bot.watch.entries import Entry, layered, locate
from bot.watch.schedule import Schedule, read_cron, read_zone

_NO_BRANCH = re.compile(r"^$|^-|[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{")


class _SharedTable(ScanTable, total=False):
    mode: Annotated[Literal["report", "fork", "pr"], must_be('"report" or "fork" or "pr"')]
    confidence: Annotated[Literal["high", "medium"], must_be('"high" or "medium"')]


class _ListTable(_SharedTable, total=False):
    repositories: list[Any]
    schedule: Annotated[str, PlainValidator(read_cron)]
    timezone: Annotated[str, PlainValidator(read_zone)]
    name: Annotated[
        str, Field(pattern=r"^\w[\w.-]{0,99}$"), must_be("a word of letters, digits, dots and dashes")
    ]
    output: OneLine
    keep: Positive


class _EntryTable(_SharedTable, total=False):
    repo: OneLine
    name: OneLine
    branch: Annotated[str, must_be("a branch's name", lambda name: not _NO_BRANCH.search(name))]


_SHARED_KEYS = _SharedTable.__annotations__.keys()


@dataclass(frozen=True)
class WatchList:
    name: str  # its history is kept under this
    entries: tuple[Entry, ...]
    schedule: Schedule
    output: Path | None
    keep: int  # runs whose digests stay on disk


def load_watch_list(file: Path, host: Host) -> WatchList:
    try:
        return _read(parse_toml(file.read_bytes()), file, host)
    except OSError as error:
        raise UserError(f"{file}: {str(error.strerror).lower()}") from error
    except ValueError as error:
        raise UserError(f"{file}: {error}") from error


def _read(data: dict[str, Any], file: Path, host: Host) -> WatchList:
    for key, value in data.items():
        if isinstance(value, dict):
            _require_none_misplaced(value, f"[{key}]")
        if key in ("repo", "repos", "repository"):
            raise ValueError(f"unknown key `{key}`; did you mean `repositories`?")
    if not isinstance(data.get("repositories", []), list):
        raise ValueError(
            '`repositories` must be a list: write repositories = ["OWNER/REPO"], or [[repositories]] for each'
        )
    top = validated(_ListTable, data)
    if not top.get("repositories"):
        raise ValueError('it lists nothing; add `repositories = ["OWNER/REPO"]`')
    defaults = {key: value for key, value in data.items() if key in _SHARED_KEYS}
    entries: dict[str, Entry] = {}
    for number, item in enumerate(top["repositories"], 1):
        entry = _entry(number, item, defaults, host, file.parent)
        if entry.address in entries:
            earlier = list(entries).index(entry.address) + 1
            raise ValueError(f"repositories {earlier} and {number} are both {entry.name}")
        entries[entry.address] = entry
    return WatchList(
        name=top.get("name") or re.sub(r"[^\w.-]+", "-", file.stem).strip(".")[:100] or "watch",
        entries=_told_apart([*entries.values()]),
        schedule=Schedule(top.get("schedule", Schedule.cron), top.get("timezone", Schedule.zone)),
        output=file.parent / os.path.expanduser(top["output"]) if top.get("output") else None,
        keep=top.get("keep", 30),
    )


def _entry(number: int, item: object, defaults: Mapping[str, Any], host: Host, folder: Path) -> Entry:
    table = {"repo": item} if isinstance(item, str) else item
    where = f"repository {number}"
    if not isinstance(table, dict):
        raise ValueError(f'{where} must be "OWNER/REPO", a URL, or a table with `repo`')
    try:
        place = locate(table["repo"].strip(), host, folder) if isinstance(table.get("repo"), str) else None
    except ValueError as error:
        raise ValueError(f"{where} {error}") from None
    try:
        _require_none_misplaced(table.keys() - {"name"}, "[[repositories]]")
        own = validated(_EntryTable, table)
        if not place:
            raise ValueError("`repo` is missing")
        settings = layered(defaults, {key: table[key] for key in table if key in _SHARED_KEYS})
        mode, confidence = settings.pop("mode", Entry.mode), settings.pop("confidence", Entry.confidence)
        branch = own.get("branch", "").removeprefix("refs/heads/") or None
        if mode != "report" and not place.full_name:
            raise ValueError(
                f'`mode = "{mode}"` needs a repository on {host.name}; set `mode = "report"` here'
            )
        if mode != "report" and branch:
            raise ValueError(f'`mode = "{mode}"` works on the default branch; leave `branch` out')
    except ValueError as error:
        raise ValueError(f"{where}{f' ({place.name})' if place else ''}: {error}") from None
    address = f"{place.identity}#{branch}" if branch else place.identity
    name = own.get("name") or (f"{place.name} ({branch})" if branch else place.name)
    return Entry(address, name, place.url, place.full_name, branch, mode, confidence, settings)


def _told_apart(entries: Sequence[Entry]) -> tuple[Entry, ...]:
    """Those that share a name, as a/repo and b/repo do, go by their addresses from where these differ."""
    namesakes: dict[str, list[list[str]]] = {}
    for entry in entries:
        namesakes.setdefault(entry.name, []).append(entry.address.split("/"))

    def renamed(entry: Entry) -> Entry:
        folders = zip(*(parts[:-1] for parts in namesakes[entry.name]), strict=False)
        shared = [*takewhile(lambda names: len(set(names)) == 1, folders)]
        return replace(entry, name="/".join(entry.address.split("/")[len(shared) :]))

    return tuple(renamed(entry) if len(namesakes[entry.name]) > 1 else entry for entry in entries)


def _require_none_misplaced(keys: Any, table: str) -> None:
    """TOML puts a key that is appended to the file into the last table."""
    for key in keys:
        if key in _ListTable.__annotations__.keys() - _SHARED_KEYS:
            raise ValueError(f"`{key}` is inside {table}; it belongs above the first [table]")
