"""The REST operations. Each returns (status, reply); required fields that it leaves out are filled in."""

import zlib

from tests.support.repositories import git

ROUTES, NEEDS = {}, {}


class Refusal(Exception):
    def __init__(self, status, message, detail=None):
        self.status = status
        self.reply = {"message": message, "documentation_url": ""}
        if detail:
            self.reply["errors"] = [{"resource": "PullRequest", "code": "custom", "message": detail}]


def route(name, needs="metadata:read"):
    """`needs` is the permission that an installation's token must have, or "app" for a JWT, or "nothing"."""
    NEEDS[name] = needs
    return lambda handler: ROUTES.setdefault(name, handler)


def user_json(login):
    return {"login": login, "id": zlib.crc32(login.encode())}


def repository_json(request, repository, full=False):
    data = {
        "id": repository.id,
        "name": repository.name,
        "full_name": repository.full_name,
        "owner": user_json(repository.owner),
        "has_issues": True,
        "private": repository.private,
        "fork": bool(repository.parent),
        "default_branch": repository.default_branch,
        "html_url": f"{request.github.url}/{repository.full_name}",
        "clone_url": f"{request.github.url}/{repository.full_name}.git",
        **repository.fields,
    }
    if full:
        push = repository.may_push(request.login) and not request.login.endswith("[bot]")
        data["permissions"] = {"admin": False, "pull": True, "push": push}
    if full and repository.parent:
        data["parent"] = repository_json(request, repository.parent)
        data["source"] = repository_json(request, repository.source)
    return data


def pull_json(request, pull):
    def side(repository, branch, commit):
        label = f"{repository.owner}:{branch}"
        return {"label": label, "ref": branch, "sha": commit, "repo": repository_json(request, repository)}

    return {
        "number": pull.number,
        "html_url": f"{request.github.url}/{pull.base.full_name}/pull/{pull.number}",
        "state": pull.state,
        "title": pull.title,
        "body": pull.body,
        "user": user_json(pull.author),
        "merged_at": "2020-01-01T00:00:00Z" if pull.merged else None,
        "head": side(pull.head, pull.head_branch, pull.commit),
        "base": side(pull.base, pull.base_branch, pull.base_commit),
        "closed_at": pull.closed_at if pull.state == "closed" else None,
        "draft": pull.draft,
    }


def find_pull(request):
    try:
        return request.repository.pulls[int(request.arguments["pull_number"]) - 1]
    except IndexError:
        raise Refusal(404, "Not Found") from None


def require_person(request):
    if request.login.endswith("[bot]"):
        raise Refusal(403, "Resource not accessible by integration")


def require_short_body(request):
    if len(request.json.get("body", "")) > 65_536:
        raise Refusal(422, "Validation Failed", "body is too long (maximum is 65536 characters)")


@route("GET /user")
def get_user(request):
    require_person(request)
    return 200, user_json(request.login)


@route("GET /repos/{owner}/{repo}")
def get_repository(request):
    return 200, repository_json(request, request.repository, full=True)


@route("POST /repos/{owner}/{repo}/forks")
def create_fork(request):
    require_person(request)
    github, parent = request.github, request.repository
    owned = (r for r in github.repositories.values() if r.owner == request.login)
    fork = next((r for r in owned if r.source is parent.source), None)
    if not fork:
        fork = github.fork(parent, request.login, request.json.get("name"))
        fork.unready_for = github.new_forks_unready_for
    return 202, repository_json(request, fork, full=True)


@route("POST /repos/{owner}/{repo}/merge-upstream")
def sync_fork(request):
    fork, branch = request.repository, request.json["branch"]
    if not fork.may_push(request.login):
        raise Refusal(403, "Resource not accessible by personal access token")
    with fork.editing(branch) as work:
        git(work, "pull", "--quiet", "--no-rebase", "--no-edit", fork.parent.folder, branch)
    return 200, {"message": "Successfully fetched and merged from upstream"}


@route("GET /repos/{owner}/{repo}/pulls", "pull_requests:read")
def list_pulls(request):
    state, head = request.query.get("state", "open"), request.query.get("head")
    pulls = [
        pull
        for pull in reversed(request.repository.pulls)
        if state in ("all", pull.state)
        and head in (None, f"{pull.head.owner}:{pull.head_branch}")
        and request.query.get("base") in (None, pull.base_branch)
    ]
    return 200, [pull_json(request, pull) for pull in request.page_of(pulls)]


@route("POST /repos/{owner}/{repo}/pulls", "pull_requests:write")
def create_pull(request):
    base, fields = request.repository, request.json
    require_short_body(request)
    if base.fields.get("archived"):
        raise Refusal(403, "Repository was archived so is read-only.")
    if request.token in request.github.fine_grained and not base.may_push(request.login):
        raise Refusal(403, "Resource not accessible by personal access token")
    owner, _, branch = fields["head"].rpartition(":")
    network = (r for r in request.github.repositories.values() if r.source is base.source)
    head = next((r for r in network if r.owner == (owner or base.owner)), None)
    if not head or branch not in head.branches() or fields["base"] not in base.branches():
        raise Refusal(422, "Validation Failed", "head or base is invalid")
    if any(p.state == "open" and (p.head, p.head_branch) == (head, branch) for p in base.pulls):
        raise Refusal(422, "Validation Failed", f"A pull request already exists for {head.owner}:{branch}.")
    pull = base.open_pull(
        request.login, head, branch, fields["title"], fields.get("body", ""), fields["base"]
    )
    return 201, pull_json(request, pull)


@route("GET /repos/{owner}/{repo}/pulls/{pull_number}", "pull_requests:read")
def get_pull(request):
    return 200, pull_json(request, find_pull(request))


@route("PATCH /repos/{owner}/{repo}/pulls/{pull_number}", "pull_requests:write")
def edit_pull(request):
    pull = find_pull(request)
    require_short_body(request)
    if request.login != pull.author and not pull.base.may_push(request.login):
        raise Refusal(403, "Must have admin rights to Repository.")
    pull.title, pull.body = request.json.get("title", pull.title), request.json.get("body", pull.body)
    if request.json.get("state") == "closed":
        pull.close()
    elif request.json.get("state") == "open" and pull.state != "open" and not pull.reopen():
        raise Refusal(422, "Validation Failed", "state cannot be changed. The branch was force-pushed.")
    return 200, pull_json(request, pull)
