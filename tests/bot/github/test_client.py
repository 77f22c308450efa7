import os
import threading
from contextlib import closing

import pytest

from bot.github.client import Client, GitHubError, NoAnswer, RateLimited
from bot.github.host import Host


@pytest.fixture
def client(github):
    with closing(Client(Host(github.api_url), os.environ["GITHUB_TOKEN"])) as client:
        yield client


def test_obeys_retry_after(client, github, waits):
    github.fail("GET /user", 403, headers={"Retry-After": 7})
    assert (client.get("/user")["login"], waits) == ("sender", [7])


def test_waits_for_the_reset_when_nothing_remains(client, github, waits, monkeypatch):
    monkeypatch.setattr("bot.github.client.time", lambda: 1000)
    github.fail("GET /user", 403, headers={"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": 1030})
    assert (client.get("/user")["login"], waits) == ("sender", [31])


@pytest.mark.parametrize(("status", "message"), [(429, "Slow down"), (403, "A secondary rate limit")])
def test_backs_off_from_a_minute_without_a_hint(client, github, waits, status, message):
    github.fail("GET /user", status, message=message, times=2)
    assert (client.get("/user")["login"], waits) == ("sender", [60, 120])


def test_does_not_sit_out_a_long_limit(client, github, waits):
    github.fail("GET /user", 429, headers={"Retry-After": 2400})
    with pytest.raises(RateLimited, match="40 min"):
        client.get("/user")
    assert waits == []


def test_a_refusal_is_no_rate_limit_and_never_shows_the_token(client, github, waits):
    headers = {"X-RateLimit-Remaining": 4999, "X-RateLimit-Reset": 2**31}
    github.fail("GET /user", 403, headers=headers, message=f"No\naccess for {client.token}")
    with pytest.raises(GitHubError, match=r"No access for \*\*\*$"):
        client.get("/user")
    assert waits == []


def test_pauses_between_writes(client, github, upstream, waits, monkeypatch):
    monkeypatch.setattr("bot.github.client.monotonic", lambda: 5.0)
    for _ in range(2):
        client.write("POST", "/repos/acme/kernels/forks", {}, look=lambda: None)
    assert waits == [1]


def test_a_server_that_stalls_times_out(github, monkeypatch):
    monkeypatch.setattr("bot.github.client.TIMEOUT_SECONDS", 1)
    monkeypatch.setattr("bot.github.client.ATTEMPTS", 1)
    released = threading.Event()
    github.before("GET /user", lambda: released.wait(60))
    with pytest.raises(NoAnswer, match="did not answer"):
        Client(Host(github.api_url), "secret-any").get("/user")
    released.set()


def test_a_redirect_to_another_host_is_not_followed(client, github):
    github.fail("GET /user", 301, headers={"Location": github.api_url.replace("127.0.0.1", "localhost")})
    with pytest.raises(GitHubError, match="redirects elsewhere"):
        client.get("/user")
    assert len(github.requests) == 1
