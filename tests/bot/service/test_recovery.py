"""Nothing is lost to a missed event, a passing refusal, or what an earlier job left behind."""

import pytest

from tests.support.github.kernels import faulty, fixed

FAULTY, FIXED = {"a.py": faulty("a")}, {"a.py": fixed("a")}


@pytest.mark.parametrize(("status", "times"), [(422, 1), (404, 2)])
def test_a_refused_token_is_not_taken_for_an_uninstall(world, status, times):
    repository = world.installed(FIXED)
    world.github.fail("POST .*/access_tokens", status, times=times)
    world.push(repository, FAULTY)
    assert len(repository.pulls) == 1
    assert repository.full_name in world.server.get("/")
