import pytest

from bot.jobs.job import Job, Kind
from bot.publish.branch import BRANCH
from bot.service.events import MalformedEvent, job_for

PERSON, BOT = {"login": "maintainer", "type": "User"}, {"login": "any[bot]", "type": "Bot"}


def job(event, **fields):
    common = {"installation": {"id": 1}, "repository": {"id": 2, "default_branch": "main"}, "sender": PERSON}
    return job_for(event, common | fields)


def pull(branch, repository=2, **fields):
    return {"number": 3, "head": {"ref": branch, "repo": repository and {"id": repository}}, **fields}


@pytest.mark.parametrize(
    ("event", "fields", "kind"),
    [
        ("push", {"ref": "refs/heads/main"}, Kind.SCAN),
        ("push", {"ref": "refs/heads/main", "installation": None}, None),
        ("push", {"ref": "refs/tags/main"}, None),
        ("push", {"ref": f"refs/heads/{BRANCH}", "sender": BOT}, None),
        ("pull_request", {"action": "opened", "pull_request": pull("feature")}, Kind.REVIEW),
        ("pull_request", {"action": "synchronize", "pull_request": pull("feature", None)}, Kind.REVIEW),
        ("pull_request", {"action": "opened", "pull_request": pull(BRANCH, 9)}, Kind.REVIEW),
        (
            "pull_request",
            {"action": "edited", "pull_request": pull("a"), "changes": {"base": {"ref": {}}}},
            Kind.REVIEW,
        ),
        ("pull_request", {"action": "edited", "pull_request": pull("a"), "changes": {"title": {}}}, None),
        ("pull_request", {"action": "closed", "pull_request": pull("feature")}, None),
        ("pull_request", {"action": "opened", "pull_request": pull(BRANCH), "sender": BOT}, Kind.REVIEW),
        (
            "pull_request",
            {"action": "synchronize", "pull_request": pull(f"{BRANCH}-2"), "sender": BOT},
            Kind.REVIEW,
        ),
        ("pull_request", {"action": "closed", "pull_request": pull(BRANCH), "sender": BOT}, None),
        (
            "pull_request",
            {"action": "closed", "pull_request": pull(BRANCH, merged=True), "sender": BOT},
            Kind.SCAN,
        ),
        ("pull_request", {"action": "reopened", "pull_request": pull(f"{BRANCH}-2")}, Kind.SCAN),
        ("check_run", {"action": "rerequested", "check_run": {"external_id": "v1:3:ab"}}, Kind.REVIEW),
        ("check_run", {"action": "rerequested", "check_run": {"external_id": "v1:0:ab"}}, Kind.SCAN),
        ("check_run", {"action": "rerequested", "check_run": {"external_id": ""}}, None),
        ("check_run", {"action": "completed", "check_run": {"external_id": "v1:3:ab"}}, None),
        (
            "check_run",
            {"action": "rerequested", "check_run": {"conclusion": "skipped", "head_sha": "a" * 40}},
            Kind.CHECK,
        ),
        ("check_suite", {"action": "requested", "check_suite": {"head_sha": "a" * 40}}, None),
        ("merge_group", {"action": "checks_requested", "merge_group": {"head_sha": "a" * 40}}, Kind.CHECK),
        ("merge_group", {"action": "destroyed", "merge_group": {"head_sha": "a" * 40}}, None),
        ("push", {"ref": "refs/heads/gh-readonly-queue/main/pr-3", "after": "0" * 40, "deleted": True}, None),
        ("repository", {"action": "unarchived"}, Kind.SCAN),
        ("star", {"action": "created"}, None),
    ],
)
def test_each_event_has_its_job(event, fields, kind):
    found = job(event, **fields)
    assert (found and found.kind) == kind


@pytest.mark.parametrize(
    ("text", "command"),
    [
        ("/int64bot rescan", "rescan"),
        ("Thanks.\r\n  /Int64bot  IGNORE. It is small.", "ignore"),
        ("/int64bot ignore `ops/a.py`, Norm.\r\nThanks", "ignore ops/a.py Norm"),
        ("/int64bot ignore: ops/a.py", "ignore ops/a.py"),
        ("/int64bot ignore .", "ignore ."),
        ("/int64bot ignore a\x00b", "ignore 'a\\x00b'"),
        ('/int64bot ignore `my ops/a.py`, "it\'s.py"', """ignore 'my ops/a.py' 'it'"'"'s.py'"""),
        ("/int64bot ignore ops/a.py. It stays small.", "ignore ops/a.py"),
        ("/int64bot ignore a.py\r\n/int64bot ignore b.py", "ignore a.py b.py"),
        ("/int64bot ignore\n/int64bot ignore b.py", "help"),
        ("/int64bot rescan\n/int64bot rescan", "rescan"),
        pytest.param("/int64bot ignore " + "a " * 2000, "help", id="too long"),
        ("/int64bot\r\n", "help"),
        ("/int64bot ignored", "help"),
        ("/int64bots ignore", None),
        ("Try /int64bot ignore", None),
        ("> /int64bot ignore", None),
        ("    /int64bot ignore", None),
        ("```\n/int64bot ignore\n```", None),
        ("<!--\n/int64bot ignore\n-->", None),
        ("```\ncode\n```\n/int64bot rescan", "rescan"),
    ],
)
def test_a_command_starts_a_line_and_is_not_quoted(text, command):
    fields = {"issue": {"number": 3, "pull_request": {}}, "comment": {"id": 4, "body": text}}
    found = job("issue_comment", action="created", **fields)
    assert (found and found.command) == command
    assert job("issue_comment", action="edited", **fields) is None


def test_a_commit_is_only_ever_a_hash():
    with pytest.raises(MalformedEvent, match="head_sha"):
        job("check_suite", action="rerequested", check_suite={"head_sha": "../../issues"})


def test_a_stored_job_can_still_be_read():
    stored = {"version": 1, "kind": "review", "installation": 1, "repository": 2, "number": 3, "newer": True}
    assert Job.from_json(stored) == Job(Kind.REVIEW, 1, 2, 3)
