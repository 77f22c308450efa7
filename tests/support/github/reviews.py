"""The stand-in's check runs, reviews and comments."""

import re

from tests.support.github.issues import find_issue
from tests.support.github.routes import Refusal, find_pull, require_short_body, route, user_json
from tests.support.github.state import SERIAL
from tests.support.repositories import git_bytes

REPOSITORY = "/repos/{owner}/{repo}"
PULL = REPOSITORY + "/pulls/{pull_number}"


def said(login, body, **more):
    return {"id": next(SERIAL), "user": user_json(login), "body": body, **more}


def hunks(pull, commit, path):
    """The ranges of the new side that the pull request's diff shows."""
    pull.base.publish_pull_heads()
    diff = git_bytes(pull.base.folder, "diff", "--find-renames", f"{pull.base_branch}...{commit}")
    sections = diff.decode(errors="replace").split("\ndiff --git ")
    section = next((text for text in sections if f"\n+++ b/{path}\n" in text), "")
    found = re.findall(r"^@@ \S+ \+(\d+)(?:,(\d+))? @@", section, re.MULTILINE)
    return [range(int(start), int(start) + int(count or 1)) for start, count in found]


def clicked(pull, comment):
    """The file as it is once the comment's suggestion is committed."""
    lines = pull.head.read(pull.commit, comment["path"]).decode().split("\n")
    text = re.search(r"^(`{3,})suggestion\n(.*?)\n\1$", comment["body"], re.MULTILINE | re.DOTALL)[2]
    lines[comment.get("start_line", comment["line"]) - 1 : comment["line"]] = [text]
    return "\n".join(lines)


def check_run_json(run):
    output = {key: run["output"][key] for key in ("title", "summary")}
    return {**run, "output": {**output, "annotations_count": len(run["output"]["annotations"])}}


@route(f"POST {REPOSITORY}/check-runs", "checks:write")
def create_check_run(request):
    run = {"id": next(SERIAL), **request.json}
    request.repository.check_runs.append(run)
    return 201, check_run_json(run)


@route(f"PATCH {REPOSITORY}/check-runs/{{check_run_id}}", "checks:write")
def update_check_run(request):
    (run,) = (r for r in request.repository.check_runs if r["id"] == int(request.arguments["check_run_id"]))
    run["output"]["annotations"] += request.json["output"]["annotations"]
    return 200, check_run_json(run)


@route(f"GET {REPOSITORY}/commits/{{ref}}/check-runs", "checks:read")
def list_check_runs(request):
    wanted = request.arguments["ref"], request.query["check_name"]
    runs = [
        run for run in reversed(request.repository.check_runs) if (run["head_sha"], run["name"]) == wanted
    ]
    runs = runs if request.query.get("filter") == "all" else runs[:1]
    return 200, {"total_count": len(runs), "check_runs": [*map(check_run_json, request.page_of(runs))]}


@route(f"GET {PULL}/reviews", "pull_requests:read")
def list_reviews(request):
    return 200, request.page_of(find_pull(request).reviews)


@route(f"POST {PULL}/reviews", "pull_requests:write")
def create_review(request):
    pull, fields = find_pull(request), request.json
    require_short_body(request)
    for comment in fields["comments"]:
        ends = comment.get("start_line", comment["line"]), comment["line"]
        if not any(set(ends) <= set(hunk) for hunk in hunks(pull, fields["commit_id"], comment["path"])):
            raise Refusal(422, "Unprocessable Entity")
    pull.line_comments += [said(request.login, **comment) for comment in fields["comments"]]
    pull.reviews.append(said(request.login, fields["body"], state=f"{fields['event']}ED"))
    return 200, pull.reviews[-1]


@route(f"GET {PULL}/comments", "pull_requests:read")
def list_line_comments(request):
    return 200, request.page_of(find_pull(request).line_comments)


@route(f"POST {PULL}/comments/{{comment_id}}/replies", "pull_requests:write")
def reply_in_thread(request):
    pull, first = find_pull(request), int(request.arguments["comment_id"])
    assert any(item["id"] == first and "in_reply_to_id" not in item for item in pull.line_comments)
    pull.line_comments.append(said(request.login, request.json["body"], in_reply_to_id=first))
    return 201, pull.line_comments[-1]


@route(f"GET {REPOSITORY}/issues/{{issue_number}}/comments")
def list_comments(request):
    return 200, request.page_of(find_issue(request).comments)


@route(f"POST {REPOSITORY}/issues/{{issue_number}}/comments")
def create_comment(request):
    comments = find_issue(request, "write").comments
    comments.append(said(request.login, request.json["body"]))
    return 201, comments[-1]


@route(f"GET {REPOSITORY}/collaborators/{{username}}/permission")
def get_permission(request):
    return 200, {
        "permission": "write" if request.repository.may_push(request.arguments["username"]) else "read"
    }
