from contextlib import closing

import pytest

from bot.github import api
from bot.github.client import Client
from bot.github.host import Host
from bot.publish import overlaps
from bot.repo.checkout import scan_checkout
from bot.repo.contribution_rules import find_policy
from bot.repo.git import temporary_clone
from tests.support.github.kernels import faulty, fixed
from tests.support.repositories import commit_files

SCALE = faulty("scale")
ID = "    row = tl.program_id(0)\n"


def test_only_pull_requests_on_a_findings_lines_overlap_wherever_the_lines_have_moved(
    github, upstream, monkeypatch
):
    changes = {
        "cast at the definition": {"scale.py": fixed("scale")},
        "cast on the next line": {"scale.py": SCALE.replace(ID, ID + "    row = row.to(tl.int64)\n")},
        "cast in the product, and moved": {
            "scale.py": None,
            "ops/scale.py": SCALE.replace("row * row_stride", "row.to(tl.int64) * row_stride"),
        },
        "deleted": {"scale.py": None},
        "another line": {"scale.py": SCALE.replace("* 2,", "* 3,")},
        "another file": {"other.py": fixed("other")},
        "only moved": {"scale.py": None, "ops/scale.py": SCALE},
        "closed": {"scale.py": fixed("scale")},
    }
    for number, (title, files) in enumerate(changes.items()):
        upstream.commit(files, f"branch-{number}")
        upstream.open_pull("stranger", upstream, f"branch-{number}", title)
    upstream.pulls[-1].close()
    upstream.commit({"scale.py": "# Two lines\n# on top.\n" + SCALE})

    client = Client(Host(github.api_url), github.token_for("sender"))
    with closing(client), temporary_clone("acme/kernels", history=True) as root:
        arguments = (
            client,
            api.get_repository(client, "acme/kernels"),
            root,
            scan_checkout(root).report.findings,
            (notes := []).append,
        )
        found = overlaps.find_overlaps(*arguments)
        assert [[pull.title for pull in pulls] for pulls in found.values()] == [list(changes)[:4]]
        assert notes == []
        monkeypatch.setattr(overlaps, "MOST_PULL_REQUESTS", 2)
        overlaps.find_overlaps(*arguments)
        assert notes[0].startswith("only the 2 open pull requests")


def test_an_unattended_pull_request_from_a_fork_does_not_repeat_an_open_one(github, upstream, pr):
    upstream.commit({"CONTRIBUTING.md": "No automated pull requests, please.\n"})
    upstream.commit({"scale.py": fixed("scale")}, "fix")
    theirs = upstream.open_pull("stranger", upstream, "fix")
    run = pr("acme/kernels", "--fork", "--yes")
    assert (run.status, github.take_writes()) == (1, []) and run.last_line.startswith("Not sent")
    assert "/pull/1 is open, and already changes" in run.err and "read CONTRIBUTING.md:1 first" in run.err
    theirs.close()
    assert pr("acme/kernels", "--fork", "--yes").last_line.startswith("Opened")


@pytest.mark.parametrize(
    ("path", "text", "line"),
    [
        ("CONTRIBUTING.md", "# AI usage\n\nTell us if you use AI tools.\n", 3),
        ("docs/source/contributing/index.rst", "Patches from bots are closed.\n", 1),
        (".github/pull_request_template.md", "- [ ] This is not LLM-generated\n", 1),
        ("AGENTS.md", "For coding agents.\nCoding agents must not open pull requests.\n", 2),
        ("AGENTS.md", "For coding agents: run make.\n", None),
        ("CONTRIBUTING.md", "Kernels for AI and LLM inference. A bot marks stale issues.\n", None),
        ("third_party/x/CONTRIBUTING.md", "No AI-generated code.\n", None),
    ],
)
def test_a_policy_is_found_and_talk_of_the_projects_subject_is_not(tmp_path, path, text, line):
    commit_files(tmp_path, {path: text})
    policy = find_policy(tmp_path)
    assert (policy and policy.line) == line
