"""One repository of a watch list: where it is, what may be done there, and the operator's settings for it."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from bot.github.host import Host, is_network_address, parse_full_name


@dataclass(frozen=True)
class Place:
    url: str  # for git; it holds no credentials
    identity: str  # the same for every spelling
    name: str
    full_name: str | None = None  # OWNER/REPO, if it is on the configured GitHub


@dataclass(frozen=True)
class Entry:
    """Stored as JSON for other workers and later releases: give a new field a default."""

    address: str  # its history is kept under this
    name: str
    url: str
    full_name: str | None = None
    branch: str | None = None
    mode: str = "report"
    confidence: str = "high"
    settings: Mapping[str, Any] = field(default_factory=dict)  # as in a repository's own file

    @property
    def ref(self) -> str:
        return f"refs/heads/{self.branch}" if self.branch else "HEAD"

    def to_json(self) -> str:
        return json.dumps(asdict(self), sort_keys=True)

    @classmethod
    def from_json(cls, text: str) -> "Entry":
        data = json.loads(text)
        return cls(**{item.name: data[item.name] for item in fields(cls) if item.name in data})


def clone_name(address: str) -> str:
    return f"watched-{hashlib.sha256(address.encode(errors='surrogateescape')).hexdigest()[:16]}"


def layered(below: Mapping[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    """Tables are merged and `exclude` adds up. Any other key replaces the one below."""
    merged = {**below, **above}
    for key in below.keys() & above.keys():
        if isinstance(below[key], dict):
            merged[key] = below[key] | above[key]
        elif key == "exclude":
            merged[key] = below[key] + above[key]
    return merged


def locate(text: str, host: Host, folder: Path) -> Place:
    """From OWNER/REPO, a git URL or a path, which starts at `folder`. Raises ValueError."""
    if text.startswith((".", "/", "~")):
        path = os.path.abspath(folder / os.path.expanduser(text))
        return Place(path, _bare(path), _bare(path).rpartition("/")[2] or path)
    if re.match(r"https?://[^/]*@|[\w+]+://[^/]*:[^/]*@", text, re.IGNORECASE):
        # The value is not repeated, nor stored, since it would end up in every digest.
        raise ValueError(
            "has credentials in its address; use GITHUB_TOKEN, an SSH key or a credential helper"
        )
    if re.match(rf"(www\.)?({re.escape(host.name)}|{re.escape(Host().name)})/", text, re.IGNORECASE):
        text = f"https://{text}"
    if full_name := parse_full_name(text):
        return _on_host(host, full_name, host.clone_url(full_name))
    is_web = text.lower().startswith(("http://", "https://"))
    if not (text.startswith("file:///") or is_network_address(text)) or re.search(r"^-|\s", text):
        raise ValueError(f"must be OWNER/REPO, a git URL, or a path that starts with ./ or /, not {text!r}")
    if is_web:
        text = re.split("[?#]", text)[0].rstrip("/")
    # Another port of the same machine is another server.
    same_server = not is_web or urlsplit(text).port == urlsplit(host.web_url).port
    if same_server and (full_name := host.repository_at(text)):
        return _on_host(host, full_name, host.clone_url(full_name) if is_web else text)
    if is_web and re.search(r"://[^/]+/[^/]+/.+?/((tree|blob|commits?|pull|issues)/|(pulls|issues)$)", text):
        raise ValueError(f"is a page, not a repository: {text!r}; shorten it, and set `branch` or `include`")
    return Place(text, _bare(text), "/".join(re.split("[/:]+", _bare(text))[-2:]))


def _on_host(host: Host, full_name: str, url: str) -> Place:
    return Place(url, f"{host.name}/{full_name}".lower(), full_name, full_name)


def _bare(url: str) -> str:
    return url.rstrip("/").removesuffix(".git").rstrip("/")
