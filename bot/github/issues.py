"""The one issue that the bot keeps in a repository."""

from dataclasses import dataclass

from bot.github.api import Repository, same_name
from bot.github.client import Client


@dataclass(frozen=True)
class Issue:
    number: int
    is_open: bool
    body: str


def find_dashboard(client: Client, repository: Repository, login: str) -> Issue | None:
    """The bot opens no other issue, so this finds it even after somebody has wiped its text."""
    query = {"creator": login, "state": "all", "sort": "created", "direction": "asc"}
    for item in client.pages(f"/repos/{repository.full_name}/issues", **query):
        if not item.get("pull_request") and same_name((item["user"] or {}).get("login", ""), login):
            return Issue(item["number"], item["state"] == "open", item.get("body") or "")
    return None


def open_dashboard(client: Client, repository: Repository, login: str, title: str, body: str) -> None:
    path, fields = f"/repos/{repository.full_name}/issues", {"title": title, "body": body}
    client.write("POST", path, fields, look=lambda: find_dashboard(client, repository, login))
