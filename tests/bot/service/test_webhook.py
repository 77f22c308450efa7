"""`POST /webhook` on the real server."""

import json
import socket
import sqlite3
from collections import Counter
from contextlib import closing
from http.client import HTTPResponse
from urllib.parse import urlencode, urlsplit

import psutil
import pytest

from bot.service.webhook import LARGEST_BODY
from tests.support.github.kernels import fixed
from tests.support.service.payloads import examples

PUSH = {
    "ref": "refs/heads/main",
    "installation": {"id": 10**9},
    "repository": {"id": 1, "default_branch": "main"},
}


@pytest.mark.parametrize("signature", [None, "", "sha256=" + "0" * 64, "sha256=é", "sha1=abc"])
def test_a_bad_signature_is_refused_before_the_body_is_parsed(world, signature):
    headers = world.server.headers("push", b"{") | {"X-Hub-Signature-256": signature}
    assert world.server.post(b"{", headers).status_code == 401


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{",
        b"[]",
        b"\xff\xfe\xff",
        b"[" * 100_000,
        b"payload=",
        {**PUSH, "repository": None},
        {**PUSH, "ref": 1},
        {**PUSH, "installation": {"id": "1"}},
        {**PUSH, "installation": {"id": 2**63}},
    ],
    ids=lambda body: str(body)[:20],
)
def test_a_malformed_body_gets_400(world, body):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    assert world.server.post(body, world.server.headers("push", body)).status_code == 400


def test_a_delivery_needs_its_id(world):
    headers = world.server.headers("ping", b"{}") | {"X-GitHub-Delivery": None}
    assert world.server.post(b"{}", headers).status_code == 400


def test_an_unknown_event_is_acknowledged_at_the_largest_size(world):
    body = b"{}".ljust(LARGEST_BODY)
    reply = world.server.post(body, world.server.headers("invented_next_year", body))
    assert (reply.status_code, reply.json()) == (200, {"result": "ignored"})


def test_a_body_announced_as_too_large_is_refused_before_it_is_sent(world):
    with socket.create_connection(("127.0.0.1", urlsplit(world.server.url).port)) as connection:
        connection.sendall(
            b"POST /webhook HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n" % (LARGEST_BODY + 1)
        )
        reply = HTTPResponse(connection)
        reply.begin()
        assert reply.status == 413


def test_a_chunked_body_that_grows_too_large_is_not_held_in_memory(world):
    server, sizes = psutil.Process(world.server.process.pid), []

    def chunks():
        for _ in range(60):
            sizes.append(server.memory_info().rss)
            yield bytes(2**20)

    assert world.server.post(chunks(), world.server.headers("push", b"")).status_code == 413
    assert max(sizes) - sizes[0] < LARGEST_BODY / 2


def test_a_redelivery_does_nothing_twice_and_a_form_is_read_too(world):
    repository = world.quietly_installed({"a.py": fixed("a")})
    body = urlencode({"payload": json.dumps(world.push_event(repository))}).encode()
    headers = world.server.headers("push", body) | {"Content-Type": "application/x-www-form-urlencoded"}
    for expected in ((202, "queued"), (200, "duplicate")):
        reply = world.server.post(body, headers)
        assert (reply.status_code, reply.json()["result"]) == expected
        world.server.settle()
    (started,) = world.server.logged("job started", repository=repository.id)
    assert started["delivery"] == headers["X-GitHub-Delivery"]


def test_a_delivery_that_could_not_be_enqueued_is_not_remembered(own_world):
    world = own_world()  # a sweep follows, which would disturb other tests
    with closing(sqlite3.connect(world.server.data / "int64bot.sqlite", timeout=60)) as database:
        database.execute(
            "CREATE TRIGGER full BEFORE INSERT ON workflow_status BEGIN SELECT RAISE(FAIL, 'full'); END"
        )
        try:
            assert world.server.deliver("push", PUSH, "while-full") == "not_stored"
        finally:
            database.execute("DROP TRIGGER full")
    assert world.server.deliver("push", PUSH, "while-full") == "queued"
    world.server.settle()


@pytest.mark.skipif("not examples()", reason="npm is not on PATH, so Octokit's payloads cannot be fetched")
def test_every_example_of_octokit_is_accepted(world):
    stranger = {"installation": {"id": 10**9}}
    results = Counter((event, world.server.deliver(event, sent | stranger)) for event, sent in examples())
    world.server.settle()
    assert results.total() == 329 and {result for _, result in results} == {"queued", "ignored"}
    assert {event for event, result in results if result == "queued"} == {
        "check_suite",
        "merge_group",
        "installation",
        "installation_repositories",
        "pull_request",
        "push",
        "repository",
    }
