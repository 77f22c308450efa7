"""What a watch list may do in other people's repositories, and in the operator's own."""

import shlex
from pathlib import Path

from bot.cli import main
from bot.publish.branch import BRANCH
from tests.support.github.kernels import faulty, fixed
from tests.support.github.operations import autograd, sharing

FILES = {"a.py": faulty("a"), "b.py": faulty("b")}
POLICY = {"CONTRIBUTING.md": "# Contributing\n\nWe close AI-generated pull requests.\n"}


def listing(name, mode):
    return f'repositories = [{{repo = "{name}", mode = "{mode}"}}]'


def test_by_default_it_only_reports_and_points_to_the_policy_and_to_open_pull_requests(once, github):
    upstream = github.create("acme/kernels", FILES | POLICY, writers={"operator"})
    upstream.commit({"a.py": fixed("a")}, "their-fix")
    upstream.open_pull("acme", upstream, "their-fix")
    run = once('repositories = ["acme/kernels"]', github.token_for("operator"))
    assert github.take_writes() == []
    assert [[pull["number"] for pull in f["pull_requests"]] for f in run.digest["findings"]] == [[1], []]
    policy = run.repository("acme/kernels")["policy"]
    assert policy["quote"] == "We close AI-generated pull requests."
    page = (run.folder / "latest.md").read_text()
    assert "CONTRIBUTING.md?plain=1#L3" in page
    assert (
        "`int64bot pr acme/kernels --fork --path=b.py --operation=b`" in page
    )  # a.py is somebody else's by now
    assert "Its description" in (html := (run.folder / "latest.html").read_text())
    assert (html.count("To send it"), html.count("already changes these lines")) == (1, 1)
    assert html.count(policy["quote"]) == 3  # beside each patch too


def test_a_findings_command_sends_the_patch_that_the_digest_shows(once, github, monkeypatch):
    upstream = github.create("acme/kernels", {"a.py": faulty("a"), "-my $ops/b.py": faulty("b")})
    run = once('repositories = [{repo = "acme/kernels", exclude = ["a.py"], sizes.hidden_size = 5.12e3}]')
    (finding,) = run.digest["findings"]
    monkeypatch.setenv("GITHUB_TOKEN", github.token_for("operator"))
    assert main([*shlex.split(finding["command"])[1:], "--yes"]) == 0
    assert github.find("operator/kernels").changed_by(BRANCH) == ["-my $ops/b.py"]
    assert "5,120" in finding["example"] and "5,120" in upstream.pulls[0].body


def test_the_command_for_an_operation_leaves_out_others_that_launch_its_kernel(once, github, capfd):
    github.create("acme/kernels", autograd("norm") | sharing("scale", "norm"))
    run = once('repositories = ["acme/kernels"]')
    shared = next(each for each in run.digest["findings"] if each["path"] == "norm_forward.py")
    assert sorted(each["name"] for each in shared["operations"]) == ["Norm", "scale"]
    for finding in [shared, *shared["operations"]]:
        assert main([*shlex.split(finding["command"])[1:], "--dry-run"]) == 0
        assert capfd.readouterr().out.endswith("\n\n" + (run.folder / finding["patch"]).read_text())


def test_a_ranges_command_asks_for_that_kind_of_fix(once, github, capfd):
    unpadded = fixed("a").replace("triton.next_power_of_2(hidden_size)", "hidden_size")
    github.create("acme/kernels", {"a.py": unpadded})
    (finding,) = once('repositories = ["acme/kernels"]\nsizes.hidden_size = 96').digest["findings"]
    assert main([*shlex.split(finding["command"])[1:], "--dry-run"]) == 0
    assert capfd.readouterr().out.endswith(Path("data/digests/kernels", finding["patch"]).read_text())


def test_fork_mode_makes_a_branch_ready_and_never_writes_upstream(once, github):
    upstream, token = github.create("acme/kernels", FILES), github.token_for("operator")
    theirs = github.fork(upstream, "stranger")
    theirs.commit({"a.py": fixed("a")}, "fix")
    rival = upstream.open_pull("stranger", theirs, "fix")
    offer = once(listing("acme/kernels", "fork"), token).repository("acme/kernels")["offer"]
    fork = github.find("operator/kernels")
    assert offer["url"] == f"{github.url}/acme/kernels/compare/main...operator:kernels:{BRANCH}?expand=1"
    assert fork.changed_by(BRANCH) == ["b.py"]
    assert github.take_writes() == [
        "POST /repos/acme/kernels/forks",
        "POST /operator/kernels.git/git-receive-pack",
    ]

    upstream.commit({"README.md": ""})
    assert once(token=token).repository("acme/kernels")["offer"] == offer and github.take_writes() == []

    # Once a person has sent it, a push would change a pull request upstream.
    sent = upstream.open_pull("operator", fork, BRANCH)
    rival.close()
    upstream.commit({"c.py": faulty("c")})
    assert once(token=token).repository("acme/kernels")["offer"]["url"].endswith(f"/pull/{sent.number}")
    assert github.take_writes() == []


def test_pull_requests_are_opened_only_in_the_operators_own_repository(once, github):
    own, foreign = (
        github.create("operator/own", FILES),
        github.create("acme/kernels", FILES, writers={"operator"}),
    )
    token = github.token_for("operator")
    run = once('mode = "pr"\nrepositories = ["operator/own", "acme/kernels"]', token)
    assert (len(own.pulls), foreign.pulls, list(foreign.branches())) == (1, [], ["main"])
    assert run.status == 1 and "operator neither owns nor administers it" in run.err
    assert run.digest["counts"]["new"] == 4 and "operator/own/pull/1\n" in run.out

    own.pulls[0].close()
    own.commit({"README.md": ""})
    assert once(listing("operator/own", "pr"), token).status == 0 and len(own.pulls) == 1


def test_an_offer_that_failed_is_made_at_the_next_run(once, github):
    github.create("acme/kernels", FILES)
    token = github.token_for("operator")
    assert "needs a token in GITHUB_TOKEN" in once(listing("acme/kernels", "fork")).err
    github.fail("POST .*/forks", 403, message="Forking is turned off")
    assert "Forking is turned off" in once(token=token).err
    assert once(token=token).repository("acme/kernels")["offer"]["kind"] == "branch"


def test_a_refused_pull_request_from_the_compare_link_is_not_offered_again(once, github, capfd, monkeypatch):
    upstream, token = github.create("acme/kernels", FILES), github.token_for("operator")
    once(listing("acme/kernels", "fork"), token)
    fork = github.find("operator/kernels")
    sent = upstream.open_pull("operator", fork, BRANCH, body="In my own words.")
    upstream.publish_pull_heads()
    sent.close()
    upstream.commit({"a.py": "# A line on top.\n" + faulty("a"), "c.py": faulty("c")})
    assert once(token=token).repository("acme/kernels")["offer"]["kind"] == "branch"
    assert fork.changed_by(BRANCH) == ["c.py"]

    monkeypatch.setenv("GITHUB_TOKEN", token)
    assert main(["pr", "acme/kernels", "--fork", "--yes"]) == 0
    assert len(upstream.pulls) == 2 and fork.changed_by(BRANCH) == ["c.py"]
    assert "/pull/1 was closed unmerged" in capfd.readouterr().err
