"""A required check that never reports would keep everything from merging."""

from tests.support.github.kernels import faulty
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
