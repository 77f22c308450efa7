"""The stand-in's issues. Their numbers start far above those of pull requests, which are listed with them."""

from dataclasses import dataclass, field

from tests.support.github.routes import Refusal, require_short_body, route, user_json

ISSUES = "/repos/{owner}/{repo}/issues"
FIRST_NUMBER = 1001


@dataclass(eq=False)
class Issue:
    number: int
    base: object
    author: str
    title: str
    body: str
    state: str = "open"
    comments: list = field(default_factory=list)
    line_comments: tuple = ()


def open_issue(repository, author, title, body):
    repository.issues.append(Issue(FIRST_NUMBER + len(repository.issues), repository, author, title, body))
    return repository.issues[-1]


def find_issue(request, level="read"):
    """An issue or a pull request, each with the permission that it takes."""
    repository, number = request.repository, int(request.arguments["issue_number"])
    found = next((each for each in (*repository.pulls, *repository.issues) if each.number == number), None)
    if not found:
        raise Refusal(404, "Not Found")
    need = "issues" if isinstance(found, Issue) else "pull_requests"
    if request.grant and not request.grant.allows(f"{need}:{level}"):
        raise Refusal(403, "Resource not accessible by integration")
    return found


def issue_json(issue):
    fields = {name: getattr(issue, name) for name in ("number", "title", "body", "state")}
    return {
        **fields,
        "user": user_json(issue.author),
        **({} if isinstance(issue, Issue) else {"pull_request": {}}),
    }


@route(f"GET {ISSUES}", "issues:read")
def list_issues(request):
    repository, query = request.repository, request.query
    listed = [
        each
        for each in (*repository.pulls, *repository.issues)
        if query.get("state", "open") in ("all", each.state) and query.get("creator") in (None, each.author)
    ]
    ordered = listed if query.get("direction") == "asc" else listed[::-1]
    return 200, [issue_json(each) for each in request.page_of(ordered)]


@route(f"POST {ISSUES}", "issues:write")
def create_issue(request):
    require_short_body(request)
    if request.repository.fields.get("has_issues") is False:
        raise Refusal(410, "Issues are disabled for this repo")
    fields = request.json
    return 201, issue_json(open_issue(request.repository, request.login, fields["title"], fields["body"]))


@route(f"GET {ISSUES}/{{issue_number}}")
def get_issue(request):
    return 200, issue_json(find_issue(request))


@route(f"PATCH {ISSUES}/{{issue_number}}")
def edit_issue(request):
    issue = find_issue(request, "write")
    require_short_body(request)
    vars(issue).update(request.json)
    return 200, issue_json(issue)
