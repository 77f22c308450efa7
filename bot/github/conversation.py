"""What the bot says on a pull request. It reads what it has said before, so nothing is said twice."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bot.github.api import Repository, same_name
from bot.github.client import Client
from bot.github.markers import findings_in, reply_marker


@dataclass(frozen=True)
class LineComment:
    path: str
    first: int
    last: int
    body: str

    def fields(self) -> dict[str, object]:
        start = {"start_line": self.first, "start_side": "RIGHT"} if self.first < self.last else {}
        return {"path": self.path, "body": self.body, "line": self.last, "side": "RIGHT", **start}


class Conversation:
    """A `thread` is the id of the first comment in a review thread; 0 is the main conversation."""

    def __init__(self, client: Client, repository: Repository, number: int, login: str) -> None:
        self._client, self._login = client, login
        self._pull = f"/repos/{repository.full_name}/pulls/{number}"
        self._issue = f"/repos/{repository.full_name}/issues/{number}"

    def reported(self, thread: int = 0) -> set[str]:
        """The fingerprints of the findings that the bot has raised here."""
        if thread:
            said = [item for item in self._ours(f"{self._pull}/comments") if item["id"] == thread]
        else:
            said = self._ours(f"{self._pull}/reviews")
        return {fingerprint for item in said for fingerprint in findings_in(item["body"] or "")}

    def review(self, commit: str, body: str, comments: Sequence[LineComment]) -> None:
        """`body` starts with a findings marker. The review neither approves nor blocks."""
        fields = {"commit_id": commit, "event": "COMMENT", "body": body}
        self._client.write(
            "POST",
            f"{self._pull}/reviews",
            {**fields, "comments": [comment.fields() for comment in comments]},
            look=lambda: findings_in(body) <= self.reported() or None,
        )

    def has_answered(self, comment: int, thread: int) -> bool:
        said = self._ours(f"{self._pull if thread else self._issue}/comments")
        return any((item["body"] or "").startswith(reply_marker(comment)) for item in said)

    def answer(self, comment: int, thread: int, text: str) -> None:
        self._client.write(
            "POST",
            f"{self._pull}/comments/{thread}/replies" if thread else f"{self._issue}/comments",
            {"body": f"{reply_marker(comment)}\n{text.strip()}"},
            look=lambda: self.has_answered(comment, thread) or None,
        )

    def _ours(self, path: str) -> list[Any]:
        """Anybody can paste a marker, so only the author counts."""
        listed = self._client.pages(path)
        return [item for item in listed if same_name((item["user"] or {}).get("login", ""), self._login)]


def may_write(client: Client, repository: Repository, login: str) -> bool:
    reply = client.find(f"/repos/{repository.full_name}/collaborators/{login}/permission")
    # A maintainer is given as "write", a triager as "read".
    return bool(reply and reply["permission"] in ("admin", "write"))
