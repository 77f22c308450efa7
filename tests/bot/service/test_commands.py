"""Commands in comments, end to end through the server process."""

import pytest

from bot.repo.checkout import scan_checkout
from bot.service.naming import named_by
from tests.support.command_line import write_files
from tests.support.entrances import open_files
from tests.support.github.kernels import faulty, fixed
from tests.support.github.operations import autograd, sharing
from tests.support.github.reviews import said
from tests.support.repositories import git
from tests.support.service.world import ONE_FILE_EACH, SETTINGS


def test_only_people_with_write_access_are_obeyed(world):
    files = {"a.py": faulty("a"), "b.py": faulty("b"), SETTINGS: ONE_FILE_EACH[SETTINGS] + "max_open = 1\n"}
    repository = world.installed(files)
    (pull,) = repository.pulls
    world.take_writes()
    world.comment(pull, "/int64bot ignore", author="stranger")
    assert world.take_writes() == [] and world.actions(repository)[-1] == "deny_command"

    event = world.comment(pull, "Not now.\r\n/int64bot ignore\r\n")
    world.send("issue_comment", event)  # under another delivery id
    assert [item.state for item in repository.pulls] == ["closed"] and len(world.answers(pull)) == 1

    world.comment(pull, "/int64bot rescan")
    assert repository.changed_by(repository.pulls[1].commit) == ["b.py"]
    assert "2 operations that can fail on a large tensor, and 1 open pull request" in world.answers(pull)[1]


def test_an_ignored_finding_stays_ignored_after_the_merge_until_its_ref_is_deleted(world):
    repository = world.quietly_installed({"README.md": ""})
    pull = world.propose(repository, {"a.py": faulty("a"), "b.py": faulty("b")})
    world.comment(pull, "/int64bot ignore", thread=pull.line_comments[0])
    assert [item["path"] for item in repository.check_runs[-1]["output"]["annotations"]] == ["b.py"]

    world.merge(pull)
    assert repository.changed_by(repository.pulls[1].commit) == ["b.py"]

    ref = git(repository.folder, "for-each-ref", "--format=%(refname)", "refs/int64bot")
    assert ref in world.answers(pull)[0]
    git(repository.folder, "update-ref", "-d", ref)
    world.push(repository, {})
    assert repository.changed_by(repository.pulls[1].commit) == ["a.py", "b.py"]


def test_an_unknown_command_gets_help_and_the_bot_does_not_answer_itself(world):
    pull = world.propose(world.quietly_installed({"README.md": ""}), {"README.md": "More\n"})
    world.comment(pull, "/int64bot please")
    (answer,) = world.answers(pull)
    assert "`/int64bot rescan`" in answer
    echo = world.comment(pull, "/int64bot rescan", author=world.app.login)
    assert world.server.deliver("issue_comment", echo) == "ignored"


@pytest.mark.parametrize("by_hand", [False, True])
def test_what_the_bot_withdrew_can_be_reopened_and_refused(world, by_hand):
    repository = world.installed({"a.py": faulty("a")})
    (pull,) = repository.pulls
    world.push(repository, {"a.py": fixed("a")})
    pull.state = "open"
    if by_hand:
        world.push(repository, {"a.py": faulty("a")})
        world.close(pull)
    else:
        repository.commit({"a.py": faulty("a")})
        world.comment(pull, "/int64bot ignore")
    assert [item.state for item in repository.pulls] == ["closed"]


@pytest.mark.parametrize("word", ["ops/norm_backward.py", "./ops/norm.py", "Norm", "norm_forward_kernel"])
def test_a_file_a_kernel_or_its_name_stands_for_an_operation(tmp_path, word):
    write_files(tmp_path / "ops", autograd("norm") | {"a.py": faulty("a")})
    report = scan_checkout(tmp_path).report
    assert {each.operation for each in named_by(word, report.operations, report.findings)} == {"Norm"}


@pytest.mark.parametrize("argument", ["ops/norm_backward.py", "`Norm`"])
def test_ignore_with_an_argument_takes_only_that_operation_out(world, argument):
    files = autograd("norm") | {"a.py": faulty("a")}
    repository = world.installed({f"ops/{path}": text for path, text in files.items()})
    (pull,) = repository.pulls
    assert len(repository.changed_by(pull.commit)) == 3
    world.comment(pull, f"/int64bot ignore {argument}")
    assert open_files(repository) == [["ops/a.py"]] and repository.pulls == [pull]
    assert "Ignoring `Norm`, and nothing else" in world.answers(pull)[0]


def test_an_operation_is_ignored_without_the_kernel_that_another_needs(world):
    repository = world.installed(autograd("norm") | sharing("scale", "norm"))
    world.comment(repository.pulls[0], "/int64bot ignore Norm")
    assert open_files(repository) == [["norm_forward.py", "scale.py"]]


def test_ignoring_part_of_its_only_operation_closes_it(world):
    repository = world.installed(autograd("norm"))
    world.comment(repository.pulls[0], "/int64bot ignore norm_forward.py")
    assert open_files(repository) == [] and "refused or ignored" in repository.pulls[0].body


def test_an_argument_that_is_not_understood_is_answered_and_changes_nothing(world):
    settings = ONE_FILE_EACH[SETTINGS] + "max_open = 1\n"
    repository = world.installed({"a.py": faulty("a"), "b.py": faulty("b"), SETTINGS: settings})
    (pull,) = repository.pulls
    world.take_writes()
    commands = ["ignore a.py @everyone", "ignore b.py", "ignore this for now", "ignore a.p", "rescan a.py"]
    for command in commands:
        world.comment(pull, f"/int64bot {command}")
    assert set(world.take_writes()) == {f"POST /repos/{repository.full_name}/issues/1/comments"}
    answers = world.answers(pull)
    assert sum("Nothing was changed" in answer for answer in answers) == len(commands)
    assert "- `a` in `a.py`" in answers[0] and "@everyone" not in answers[0]


def test_on_somebody_elses_pull_request_it_ignores_only_what_is_named(world):
    repository = world.quietly_installed({"README.md": ""})
    pull = world.propose(repository, {"my ops/a.py": faulty("a"), "my ops2/b.py": faulty("b")})
    world.comment(pull, "/int64bot ignore `my ops/`")
    assert [item["path"] for item in repository.check_runs[-1]["output"]["annotations"]] == ["my ops2/b.py"]


def test_ignore_alone_on_one_line_of_the_bots_pull_request_closes_nothing(world):
    (pull,) = world.installed({"a.py": faulty("a"), "b.py": faulty("b")}).pulls
    pull.line_comments.append(said("maintainer", "This one stays small."))
    world.comment(pull, "/int64bot ignore", thread=pull.line_comments[0])
    assert pull.state == "open" and "Nothing was changed" in world.answers(pull)[0]


def test_an_ignore_that_is_cut_short_still_gets_a_true_answer(world):
    repository = world.installed({"a.py": faulty("a"), "b.py": faulty("b")})
    world.github.fail("PATCH .*/issues/1001", 502, times=4)  # after the pull request has lost the operation
    world.comment(repository.pulls[0], "/int64bot ignore a.py")
    assert open_files(repository) == [["b.py"]] and "Ignoring `a`" in world.answers(repository.pulls[0])[0]


def test_a_command_that_fails_for_good_is_answered(world):
    (pull,) = world.installed({"a.py": faulty("a")}).pulls
    world.github.fail("PATCH .*/pulls/1", 403)
    world.comment(pull, "/int64bot ignore")
    assert pull.state == "open" and "This command failed" in world.answers(pull)[0]
