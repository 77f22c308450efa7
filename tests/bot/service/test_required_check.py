"""A required check that never reports would keep everything from merging."""

from tests.support.github.kernels import faulty
from tests.support.repositories import git
from tests.support.service.world import SETTINGS


def test_the_bots_own_pull_request_and_its_merge_group_get_the_check(world):
    repository = world.installed({"a.py": faulty("a")})
    (pull,) = repository.pulls
    world.tell_pull(pull, "opened", author=world.app.login)
    assert [run["conclusion"] for run in repository.check_runs] == ["success"] and not pull.reviews
    assert repository.meets_required_check(pull.commit)

    group = world.enter_merge_queue(pull)
    assert repository.meets_required_check(group)
    world.rerun_all_checks(repository, group)
    assert repository.meets_required_check(group)


def test_rescan_brings_the_check_to_a_pull_request_of_the_bots_that_lacks_it(world):
    repository = world.installed({"a.py": faulty("a")})
    world.comment(repository.pulls[0], "/int64bot rescan")
    assert repository.meets_required_check(repository.pulls[0].commit)


def test_rerunning_all_checks_reviews_a_forks_pull_request_again(world):
    repository = world.quietly_installed({"README.md": ""})
    pull = world.propose(repository, {"a.py": faulty("a")})
    world.rerun_all_checks(repository, pull.commit)
    assert [run["conclusion"] for run in repository.check_runs] == [None, "neutral"]
    assert len(pull.reviews) == 1


def test_rerunning_all_checks_does_not_clear_broken_settings(world):
    repository = world.installed({SETTINGS: "exclud = []\n"})
    world.rerun_all_checks(repository, repository.branches()["main"])
    assert [run["conclusion"] for run in repository.check_runs] == [None, "failure"]


def test_a_review_that_fails_for_good_says_so_and_can_be_run_again(world):
    repository = world.quietly_installed({"README.md": ""})
    world.github.fail("GET .*/pulls/1$", 403, message="Blocked by an IP allow list")
    pull = world.propose(repository, {"a.py": faulty("a")})
    assert repository.meets_required_check(pull.commit)
    assert repository.check_runs[0]["output"]["title"] == "The review failed"
    assert "allow list" not in str(repository.check_runs)  # the reason is for the operator

    world.github.fail("GET .*/pulls$", 403)
    world.rerun_all_checks(repository, pull.commit)
    world.rerun_all_checks(repository, pull.commit)
    assert len(repository.check_runs) == 3 and repository.check_runs[-1]["conclusion"] == "neutral"


def test_a_review_that_fails_after_its_check_leaves_that_check(world):
    repository = world.quietly_installed({"README.md": ""})
    world.github.fail("POST .*/reviews", 403)
    world.propose(repository, {"a.py": faulty("a")})
    assert [run["conclusion"] for run in repository.check_runs] == ["neutral"]


def test_a_pull_request_without_shared_history_gets_the_check(world):
    repository = world.quietly_installed({"README.md": ""})
    orphan = git(repository.folder, "commit-tree", "-m", "Start again", "main^{tree}")
    git(repository.folder, "branch", "orphan", orphan)
    world.tell_pull(repository.open_pull("maintainer", repository, "orphan"), "opened")
    assert repository.meets_required_check(orphan)
