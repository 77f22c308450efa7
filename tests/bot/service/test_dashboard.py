"""The dashboard issue, end to end through the server process."""

import re

import cmarkgfm
import pytest

from tests.support.entrances import open_files
from tests.support.github.issues import open_issue
from tests.support.github.kernels import faulty, fixed
from tests.support.github.operations import unmendable
from tests.support.service.world import SETTINGS

ONE_AT_A_TIME = {SETTINGS: "[pull_request]\nmax_files = 1\nmax_open = 1\n"}


def kernels(*names):
    return {f"{name}.py": faulty(name) for name in names} | ONE_AT_A_TIME


def states(issue):
    sections = re.findall(r"^### (\w+)(.*?)(?=^###|\Z)", issue.body, re.MULTILINE | re.DOTALL)
    return {
        name: title for title, text in sections for name in re.findall(r"^- (?:\[ \] )?`(\w+)`", text, re.M)
    }


def test_it_lists_each_operation_and_is_written_only_on_change(world):
    repository = world.installed(kernels("a", "b") | unmendable("norm"))
    (issue,) = repository.issues
    assert states(issue) == {"a": "Open", "b": "Waiting", "Norm": "Declined"}
    assert "- `a` in `a.py` fails from 524,289 rows (4 GiB): #1\n" in issue.body
    assert re.search(r"`Norm` in `norm.py` .*: norm_backward.py:.* would reach `rand`", issue.body)
    world.take_writes()
    world.push(repository, {"b.py": "# Moved down.\n" + faulty("b")})
    assert world.take_writes() == []

    world.merge(repository.pulls[0])
    world.close(repository.pulls[1])
    world.push(repository, {"a.py": faulty("a")})
    assert repository.issues == [issue]
    assert states(issue) == {"a": "Refused", "b": "Refused", "Norm": "Declined"}
    assert "#1 was reverted" in issue.body and "#2 was closed" in issue.body


def test_what_only_the_check_of_the_patch_declines_does_not_wait(world):
    two_spellings = b"# coding: cp932\n# \x87\x90\n"  # of one character, so a rewrite would change the bytes
    repository = world.installed(kernels("a", "b", "c") | {"a.py": two_spellings + faulty("a").encode()})
    (issue,) = repository.issues
    assert states(issue) == {"a": "Declined", "b": "Open", "c": "Waiting"}
    assert re.search(r"`a` in `a.py` .*: a.py:.* does not give its bytes back", issue.body)
    body = issue.body
    world.push(repository, {"README.md": ""})  # with no room for a pull request, so none is tried
    assert issue.body == body


def test_a_tick_opens_that_operation_beyond_the_limit_for_a_writer_only(world):
    repository = world.installed(kernels("a", "b", "c"))
    (issue,) = repository.issues
    world.tick(issue, "b", author="stranger")
    assert open_files(repository) == [["a.py"]]
    world.tick(issue, "c")  # the stranger's tick is still in the text
    assert open_files(repository) == [["a.py"], ["c.py"]]
    assert states(issue) == {"a": "Open", "b": "Waiting", "c": "Open"} and not issue.comments
    world.push(repository, {"README.md": ""})
    assert open_files(repository) == [["a.py"], ["c.py"]]


@pytest.mark.parametrize("no", ["closed", "ignored", "reverted", "closed and renamed"])
def test_a_tick_takes_back_a_no_for_that_operation_alone(world, no):
    files = {"a.py": faulty("a"), "b.py": faulty("b")}
    repository = world.installed(files)
    (issue,), (pull,) = repository.issues, repository.pulls
    if no == "ignored":
        world.comment(issue, "/int64bot ignore a.py b")
        assert "Ignoring `a`, `b`" in world.answers(issue)[0]
    elif no == "reverted":
        world.merge(pull)
        world.push(repository, files)
    else:
        world.close(pull)
    path = "new/b.py" if "renamed" in no else "b.py"
    world.push(repository, {"b.py": None, path: faulty("b"), "README.md": ""})
    assert (states(issue), open_files(repository)) == ({"a": "Refused", "b": "Refused"}, [])

    world.tick(issue, "b")
    world.push(repository, {"README.md": "Later\n"})
    assert (states(issue), open_files(repository)) == ({"a": "Refused", "b": "Open"}, [[path]])


def test_a_tick_is_not_lost_to_a_scan_that_rewrites_the_issue_first(world):
    repository = world.installed(kernels("a", "b", "c"))
    gate = world.github.hold("GET .*/issues$")
    world.push(repository, {"README.md": ""}, wait=False)
    with gate:
        world.tick(repository.issues[0], "b", wait=False)
        world.tick(repository.issues[0], "c", wait=False)
    world.server.settle()
    assert sorted(open_files(repository)) == [["a.py"], ["b.py"], ["c.py"]]


def test_a_tick_that_cannot_be_obeyed_is_answered(world):
    repository = world.installed(kernels("a"))
    repository.commit({"notes.md": "Mine\n"}, repository.pulls[0].head_branch)
    world.push(repository, {"a.py": faulty("a") + faulty("b")})
    (issue,) = repository.issues
    world.tick(issue, "b")
    assert len(repository.pulls) == 1 and states(issue)["b"] == "Waiting"
    assert "- `b`: an open pull request of the bot's has one of its files" in world.answers(issue)[0]


def test_a_copy_in_somebody_elses_issue_is_no_dashboard(world):
    repository = world.installed(kernels("a", "b"))
    world.tick(open_issue(repository, "stranger", "Look", repository.issues[0].body), "b")
    assert open_files(repository) == [["a.py"]]


def test_closing_it_is_respected_and_the_setting_turns_it_off_and_on(world):
    repository = world.installed({"a.py": faulty("a")})
    (issue,) = repository.issues
    world.push(repository, {SETTINGS: "dashboard = false\n"})
    assert issue.state == "closed"
    world.push(repository, {SETTINGS: None, "a.py": fixed("a")})
    assert issue.state == "open" and "No operation is known to fail" in issue.body

    issue.state, body = "closed", issue.body
    world.push(repository, {"b.py": faulty("b")})
    assert (repository.issues, issue.state, issue.body) == ([issue], "closed", body)
    assert open_files(repository) == [["b.py"]]

    issue.state = "open"
    reopened = {"body": issue.body, "user": {"type": "Bot"}}
    world.send("issues", world.event("issues", "reopened", repository, issue=reopened))
    assert states(issue) == {"b": "Open"}


def test_it_is_opened_as_soon_as_the_permission_is_accepted(world):
    repository = world.create({"a.py": faulty("a")})
    installation = world.app.install(repository)
    installation.permissions["issues"] = "read"
    world.tell_installation(installation, "created")
    installation.permissions["issues"] = "write"
    world.tell_installation(installation, "new_permissions_accepted")
    assert [states(issue) for issue in repository.issues] == [{"a": "Open"}]


@pytest.mark.parametrize("why", ["no permission", "no issues", "turned off", "nothing to list"])
def test_without_one_all_else_works_and_nothing_is_tried(world, why):
    files = {"a.py": fixed("a") if why == "nothing to list" else faulty("a")}
    files |= {SETTINGS: "dashboard = false\n"} if why == "turned off" else {}
    repository = world.create(files, fields={"has_issues": why != "no issues"})
    installation = world.app.install(repository)
    if why == "no permission":
        installation.permissions["issues"] = "read"
        world.comment(open_issue(repository, "maintainer", "Crash", ""), "/int64bot rescan")
    else:
        world.push(repository, {})
    assert len(repository.pulls) == (why != "nothing to list")
    assert [write for write in world.take_writes() if "/issues" in write] == []


def test_a_lost_answer_opens_no_second_one(world):
    world.github.fail("POST .*/issues$", 502, after_effect=True)
    assert len(world.installed(kernels("a")).issues) == 1


def test_a_files_name_stays_text(world):
    name = "@team #1\n- [x] <img src=x> <!-- int64bot:withdrawn v1 -->.py"
    (issue,) = world.installed({name: faulty("a")}).issues
    html = cmarkgfm.github_flavored_markdown_to_html(issue.body)
    assert states(issue) == {"a": "Open"}
    assert not re.search("@team|<img|<input|<!-- int64bot:withdrawn", html + issue.body)


def test_a_long_list_is_cut_to_what_github_takes(world):
    files = {f"{'deep/' * 40}{'long_' * 40}{n}.py": faulty(f"op{n}") for n in range(160)}
    (issue,) = world.installed(files | ONE_AT_A_TIME).issues
    assert "### Waiting (159)" in issue.body and "- and 59 more" in issue.body


def test_an_operation_that_can_only_be_guarded_is_marked(world):
    source = """
__global__ void scale(float* x, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[library::offset(x, i)] = 0;
}
void run(torch::Tensor t) {
  scale<<<(t.numel() + 255) / 256, 256>>>(t.data_ptr<float>(), t.numel());
}
"""
    (issue,) = world.installed({"scale.cu": source, "a.py": faulty("a")}).issues
    assert re.findall(r"^- `(\w+)`.*\*\*Guarded:", issue.body, re.MULTILINE) == ["run"]
