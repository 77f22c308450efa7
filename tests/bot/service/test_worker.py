"""Installations that come and go, GitHub's faults, and repositories that misbehave."""

import random
import time

from tests.support.github.kernels import faulty, fixed
from tests.support.service.process import until

FAULTY, CLEAN = {"a.py": faulty("a")}, {"a.py": fixed("a")}


def traces(world, repository):
    return (world.server.data / f"clones/{repository.id}").exists(), repository.full_name in world.server.get(
        "/"
    )


def test_removing_and_uninstalling_delete_clones_and_data(world):
    world.github.largest_page = 1
    kept, removed = world.create(CLEAN, "leaving/kept"), world.create(CLEAN, "leaving/removed")
    installation = world.app.install(kept, removed)
    world.tell_installation(installation, "created")
    assert traces(world, kept) == traces(world, removed) == (True, True)

    installation.repositories.remove(removed)
    world.tell_installation(installation, "removed", "installation_repositories")
    assert (traces(world, kept), traces(world, removed)) == ((True, True), (False, False))

    late = world.push_event(kept)
    del world.app.installations[installation.id]
    world.tell_installation(installation, "deleted")
    assert traces(world, kept) == (False, False)
    world.send("push", late)
    assert traces(world, kept) == (False, False)


def test_a_rename_and_a_transfer_keep_the_one_pull_request(world):
    repository = world.installed(FAULTY, "before/old-name")
    world.github.rename(repository, "before/new-name")
    world.send("repository", world.event("repository", "renamed", repository))
    assert "before/new-name" in world.server.get("/") and "old-name" not in world.server.get("/")

    late, former = world.push_event(repository), world.app.installation_of(repository)
    former.repositories.clear()
    world.github.rename(repository, "after/new-name")
    world.app.install(repository)
    world.send("repository", world.event("repository", "transferred", repository))
    world.send("push", late)
    assert traces(world, repository) == (True, True) and "before/" not in world.server.get("/")
    assert [pull.state for pull in repository.pulls] == ["open"]


def test_a_suspended_installation_is_left_alone_and_catches_up(world):
    repository = world.installed(CLEAN)
    installation = world.app.installation_of(repository)
    installation.suspended = True
    world.tell_installation(installation, "suspend")
    world.push(repository, FAULTY)
    assert not repository.pulls and ">suspended<" in world.server.get("/")

    installation.suspended = False
    world.tell_installation(installation, "unsuspend")
    assert len(repository.pulls) == 1 and ">suspended<" not in world.server.get("/")


def test_forks_archives_and_empty_or_closed_repositories_get_nothing(world):
    repositories = [
        world.github.fork(world.create(FAULTY), "acme", "a-fork"),
        world.create(FAULTY, fields={"archived": True}),
        world.create(FAULTY, fields={"has_pull_requests": False}),
        world.create({}),
    ]
    world.tell_installation(world.app.install(*repositories), "created")
    assert world.take_writes() == []
    page = world.server.get("/")
    assert all(words in page for words in ("A fork.", "Archived", "are turned off", "has no commits"))


def test_tokens_reach_one_repository_and_clones_one_host(world):
    with type(world.github)(world.server.folder / "elsewhere") as elsewhere:
        address = f"{elsewhere.url}/acme/kernels.git"
        repository = world.create(FAULTY, fields={"clone_url": address})
        world.app.install(repository, world.create(FAULTY))
        event = world.push_event(repository)
        event["repository"] |= {"clone_url": address, "url": address, "full_name": "../../elsewhere"}
        world.send("push", event)
        assert not elsewhere.requests
    grants = [request.grant for request in world.github.requests if request.grant]
    assert len(repository.pulls) == 1 and {tuple(grant.repository_ids) for grant in grants} == {
        (repository.id,)
    }


def test_the_review_of_a_strangers_code_cannot_push(world):
    repository = world.installed(CLEAN)
    world.take_writes()
    assert world.propose(repository, {"b.py": faulty("b")}).reviews
    assert {request.grant.permissions["contents"] for request in world.github.requests if request.grant} == {
        "read"
    }


def test_an_expired_token_is_replaced(world):
    def expire():
        world.github.tokens.update(dict.fromkeys(world.github.grants))

    world.github.before("POST .*/pulls$", expire)
    repository = world.installed(FAULTY)
    assert len(repository.pulls) == 1 and not world.server.logged("job failed", repository=repository.id)


def test_a_short_rate_limit_is_waited_out(world):
    world.github.fail("POST .*/pulls$", 403, message="secondary rate limit", headers={"Retry-After": "1"})
    world.github.fail("POST .*/access_tokens", 429, headers={"Retry-After": "0"})
    assert len(world.installed(FAULTY).pulls) == 1


def test_a_long_rate_limit_pauses_its_installation_alone(world):
    limited, sibling = world.create(FAULTY), world.create(CLEAN)
    world.app.install(limited, sibling)
    reset, arrivals = time.time() + 3, []
    world.github.fail(f"GET /repos/{limited.full_name}$", 403, headers={"Retry-After": "3"})
    world.github.before(f"GET /repos/{sibling.full_name}$", lambda: arrivals.append(time.time()))
    world.push(limited, {}, wait=False)
    until(lambda: world.server.logged("job ended", repository=limited.id, result="postponed"))
    world.push(sibling, {}, wait=False)
    other = world.installed(FAULTY)
    assert len(other.pulls) == len(limited.pulls) == 1
    assert not world.server.logged("job ended", repository=other.id, result="postponed")
    assert arrivals[0] >= reset


def test_a_502_after_each_kind_of_write_repeats_nothing(world):
    def lose(*patterns):
        for pattern in patterns:
            world.github.fail(pattern, 502, after_effect=True)

    lose("/access_tokens", "/git/trees", "/git/commits", "POST .*receive-pack", "POST .*/pulls$")
    repository = world.installed(FAULTY)
    (ours,) = repository.pulls

    lose("PATCH .*/pulls/1", "PATCH .*/issues/")
    world.push(repository, {"b.py": faulty("b")})
    lose("PATCH .*/pulls/1", "PATCH .*/issues/")
    world.push(repository, {**CLEAN, "b.py": None})
    assert ours.body.count("Closed by the bot") == ours.body.count("int64bot:begin") == 1
    edited = [write.split("/")[-2] for write in world.take_writes() if write.startswith("PATCH")]
    assert edited == ["pulls", "issues"] * 2

    lose("POST .*/check-runs", "POST .*/reviews")
    theirs = world.propose(repository, {"c.py": faulty("c")})
    assert len(repository.check_runs) == len(theirs.reviews) == len(theirs.line_comments) == 1

    lose("POST .*/issues/2/comments", "POST .*/replies", "POST .*receive-pack")
    world.comment(theirs, "/int64bot rescan")
    world.comment(theirs, "/int64bot ignore", thread=theirs.line_comments[0])
    assert len(world.answers(theirs)) == 2 and repository.pulls == [ours, theirs]


def test_a_repository_that_hangs_stalls_no_other(world):
    gate = world.github.hold("/slow/kernels.git/")
    slow = world.installed(FAULTY, "slow/kernels", wait=False)
    with gate:
        world.push(slow, {}, wait=False)
        quick = world.installed(FAULTY, wait=False)
        until(lambda: quick.pulls)
    world.server.settle()
    assert len(slow.pulls) == 1


def test_a_clone_over_the_limit_fails_with_the_reason_and_the_cache_keeps_its_size(own_world):
    world = own_world(clone_mib=2, cache_mib=1, forks="Own/Wanted")
    heavy = world.installed({"weights": random.Random(0).randbytes(3 * 2**20)}, wait=False)
    bomb = world.installed({"zeros": bytes(3 * 2**20)})
    assert world.server.get("/").count("would pass the limit of 2 MiB") == 2
    assert traces(world, heavy) == traces(world, bomb) == (False, True)

    older, newer = (world.installed({"data": bytes(700_000)}) for _ in range(2))
    assert (traces(world, older), traces(world, newer)) == ((False, True), (True, True))

    world.push(bomb, {"zeros": None})
    assert world.server.metric("int64bot_failing_jobs") == 1

    fork = world.github.fork(world.create(FAULTY), "own", "wanted")
    world.tell_installation(world.app.install(fork), "created")
    assert len(fork.pulls) == 1
