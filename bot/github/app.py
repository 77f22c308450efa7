"""Speaks as the App itself: who it is, where it is installed, and tokens for one repository."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto
from functools import cached_property
from itertools import islice
from typing import Any

import jwt
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from bot.errors import UserError
from bot.github.client import JOB_PATIENCE_SECONDS, Client, GitHubError
from bot.github.host import Host

# GitHub sends comments on pull requests only to an App that may read issues.
PERMISSIONS: Mapping[str, str] = {
    "checks": "write",
    "contents": "write",
    "issues": "read",
    "metadata": "read",
    "pull_requests": "write",
}
_TO_REVIEW = {"checks": "write", "contents": "read", "metadata": "read", "pull_requests": "write"}
EVENTS = ("check_run", "issue_comment", "pull_request", "pull_request_review_comment", "push", "repository")
# Without these all works but the dashboard.
DASHBOARD_PERMISSIONS, DASHBOARD_EVENTS = {"issues": "write"}, ("issues",)
_HEARD = (*EVENTS, *DASHBOARD_EVENTS, "check_suite")  # an App that writes checks gets the last unasked
_MOST_DELIVERIES = 20_000  # 200 requests


class Absence(Enum):
    REMOVED = auto()
    SUSPENDED = auto()


@dataclass(frozen=True)
class Access:
    token: str = field(repr=False)
    full_name: str  # as the repository is called now
    writes_issues: bool
    app_id: str
    login: str


class App:
    """Safe to share between threads: every call has a client of its own."""

    def __init__(self, host: Host, app_id: str, private_key: str) -> None:
        self.host, self.id = host, app_id
        try:
            key = load_pem_private_key(private_key.encode(), password=None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, RSAPrivateKey):
            raise UserError("the App's private key is not an unencrypted RSA key in PEM form")
        self._key = key

    def describe(self) -> Any:
        with self._client() as client:
            return client.get("/app")

    @cached_property
    def login(self) -> str:
        return f"{self.describe()['slug']}[bot]"

    def installations(self) -> list[Any]:
        with self._client() as client:
            return list(client.pages("/app/installations"))

    def repositories(self, installation: int) -> dict[int, str]:
        """Names by id. None at all, where the App is uninstalled or suspended."""
        grant = self._mint(installation, {"permissions": {"metadata": "read"}})
        if grant is Absence.REMOVED and any(item["id"] == installation for item in self.installations()):
            raise UserError("GitHub refused a token for an installation that it still lists")
        return {} if isinstance(grant, Absence) else self._names(grant["token"])

    def failed_deliveries(
        self, since: float, is_known: Callable[[str], bool]
    ) -> Iterator[tuple[str, str, Any]]:
        """The id, event and payload of each that got no good answer, from GitHub's log of three days."""
        with self._client() as client:
            for item in islice(client.pages("/app/hook/deliveries"), _MOST_DELIVERIES):
                if datetime.fromisoformat(item["delivered_at"]).timestamp() < since:
                    return
                answered = 200 <= item["status_code"] < 300
                if not answered and item["event"] in _HEARD and not is_known(item["guid"]):
                    whole = client.get(f"/app/hook/deliveries/{int(item['id'])}")
                    yield item["guid"], item["event"], whole["request"]["payload"]

    def access(self, installation: int, repository: int, *, may_push: bool = True) -> Access | Absence:
        """A fresh token for this repository alone."""
        narrowed = {} if may_push else {"permissions": _TO_REVIEW}
        grant = self._mint(installation, {"repository_ids": [repository], **narrowed})
        # Data is deleted on this answer, and GitHub gives the same status for other reasons too.
        if grant is Absence.REMOVED and repository in self.repositories(installation):
            raise UserError("GitHub refused a token for a repository that it still lists")
        if isinstance(grant, Absence):
            return grant
        names = {item["id"]: item["full_name"] for item in grant.get("repositories") or ()}
        name = (names or self._names(grant["token"])).get(repository)
        writes_issues = grant.get("permissions", {}).get("issues") == "write"
        return Access(grant["token"], name, writes_issues, self.id, self.login) if name else Absence.REMOVED

    def _names(self, token: str) -> dict[int, str]:
        with self._client(token) as client:
            listed = client.pages("/installation/repositories", within="repositories")
            return {item["id"]: item["full_name"] for item in listed}

    def _mint(self, installation: int, scope: Mapping[str, object]) -> Any:
        path = f"/app/installations/{installation}/access_tokens"
        with self._client() as client:
            try:
                return client.write("POST", path, scope, look=lambda: None)  # a spare token does no harm
            except GitHubError as error:
                if error.status in (404, 422):
                    return Absence.REMOVED
                if error.status == 403 and "suspended" in str(error):
                    return Absence.SUSPENDED
                raise

    def _client(self, token: str | None = None) -> "closing[Client]":
        # GitHub takes 10 minutes at most, and its clock may be behind ours.
        issued = int(time.time()) - 60
        token = token or jwt.encode({"iat": issued, "exp": issued + 600, "iss": self.id}, self._key, "RS256")
        return closing(Client(self.host, token, patience=JOB_PATIENCE_SECONDS))
