"""The things that we read from GitHub and write to it, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from bot.github.client import Client, GitHubError
from bot.github.markers import is_withdrawn


@dataclass(frozen=True)
class User:
    login: str
    name: str
    private_email: str


@dataclass(frozen=True)
class Repository:
    full_name: str
    clone_url: str = ""
    default_branch: str = "main"
    archived: bool = False
    can_push: bool = True
    takes_pull_requests: bool = True
    collaborators_only: bool = False
    ancestors: tuple[str, ...] = ()  # what it was forked from, nearest first
    is_fork: bool = False
    is_admin: bool = False
    has_issues: bool = True

    @classmethod
    def parse(cls, data: Mapping[str, Any]) -> "Repository":
        return cls(
            full_name=data["full_name"],
            clone_url=data["clone_url"],
            default_branch=data["default_branch"],
            archived=bool(data.get("archived") or data.get("disabled")),
            can_push=(data.get("permissions") or {}).get("push", True),
            takes_pull_requests=data.get("has_pull_requests", True),
            collaborators_only=data.get("pull_request_creation_policy") == "collaborators_only",
            ancestors=tuple(data[key]["full_name"] for key in ("parent", "source") if data.get(key)),
            is_fork=bool(data.get("fork")),
            is_admin=bool((data.get("permissions") or {}).get("admin")),
            has_issues=data.get("has_issues", True),
        )

    @property
    def owner(self) -> str:
        return self.full_name.partition("/")[0]

    @property
    def name(self) -> str:
        return self.full_name.partition("/")[2]


class State(StrEnum):
    OPEN = "open"
    MERGED = "merged"
    REFUSED = "closed"
    WITHDRAWN = "withdrawn"  # closed by the bot itself, which is nobody's refusal


@dataclass(frozen=True)
class PullRequest:
    number: int
    url: str
    state: State
    title: str
    body: str
    base: str
    head_owner: str
    head_repository: str | None  # None once the fork is deleted
    head_branch: str
    head_commit: str
    base_commit: str = ""
    closed_at: str = ""
    draft: bool = False

    @classmethod
    def parse(cls, data: Mapping[str, Any]) -> "PullRequest":
        head = data["head"]
        repository = (head.get("repo") or {}).get("full_name")
        # The label outlives a deleted fork on GitHub, and a deleted branch on Gitea.
        owner, _, branch = (head.get("label") or head["ref"]).rpartition(":")
        state = State.MERGED if data.get("merged_at") else State(data["state"])
        body = data.get("body") or ""
        return cls(
            number=data["number"],
            url=data["html_url"],
            state=State.WITHDRAWN if state is State.REFUSED and is_withdrawn(body) else state,
            title=data["title"],
            body=body,
            base=data["base"]["ref"],
            head_owner=repository.partition("/")[0] if repository else owner,
            head_repository=repository,
            head_branch=branch,
            head_commit=head["sha"],
            base_commit=data["base"]["sha"],
            closed_at=data.get("closed_at") or "",
            draft=bool(data.get("draft")),
        )


def same_name(one: str, other: str) -> bool:
    return one.lower() == other.lower()


def get_user(client: Client) -> User | None:
    """None for the token of an App or a workflow, which stands for no person."""
    try:
        data = client.get("/user")
    except GitHubError as error:
        if error.status == 403:
            return None
        raise
    return parse_user(client, data)


def parse_user(client: Client, data: Mapping[str, Any]) -> User:
    login = data["login"]
    return User(login, data.get("name") or login, f"{data['id']}+{login}@users.noreply.{client.host.name}")


def get_repository(client: Client, full_name: str) -> Repository | None:
    """Follows a rename or a transfer, so the name may differ from the one asked for."""
    data = client.find(f"/repos/{full_name}")
    return Repository.parse(data) if data else None


def get_pull_request(client: Client, base: Repository, number: int) -> PullRequest | None:
    """None for an issue."""
    data = client.find(f"/repos/{base.full_name}/pulls/{number}")
    return PullRequest.parse(data) if data else None


def open_pull_request_at(client: Client, base: Repository, commit: str) -> PullRequest | None:
    """Where the commit is a fork's, neither events nor check runs name its pull request."""
    listed = client.pages(f"/repos/{base.full_name}/pulls", state="open", sort="updated", direction="desc")
    return next((PullRequest.parse(data) for data in listed if data["head"]["sha"] == commit), None)


def pull_requests_from(client: Client, base: Repository, owner: str, branch: str) -> list[PullRequest]:
    """In any state, newest first."""
    listed = client.pages(f"/repos/{base.full_name}/pulls", state="all", head=f"{owner}:{branch}")
    # A server that cannot apply the filter lists everything.
    pulls = [PullRequest.parse(data) for data in listed]
    ours = [pull for pull in pulls if pull.head_branch == branch and same_name(pull.head_owner, owner)]
    return sorted(ours, key=lambda pull: -pull.number)


def open_pull_request(
    client: Client, base: Repository, head: Repository, branch: str, title: str, body: str
) -> str:
    """Its address. If another run opened one from this branch meanwhile, that one's."""

    def look() -> dict[str, str] | None:
        pulls = pull_requests_from(client, base, head.owner, branch)
        return next(({"html_url": pull.url} for pull in pulls if pull.state is State.OPEN), None)

    source = branch if head.full_name == base.full_name else f"{head.owner}:{branch}"
    fields = {"title": title, "body": body, "head": source, "base": base.default_branch}
    try:
        reply = client.write("POST", f"/repos/{base.full_name}/pulls", fields, look)
    except GitHubError as error:
        if error.status not in (409, 422) or not (reply := look()):
            raise
    return str(reply["html_url"])


def edit(client: Client, base: Repository, item: str, fields: Mapping[str, str]) -> None:
    """`item` is such as "pulls/7" or "issues/8"."""
    path = f"/repos/{base.full_name}/{item}"

    def look() -> Any:
        now = client.get(path)
        return now if all(now[key] == value for key, value in fields.items()) else None

    client.write("PATCH", path, fields, look)
