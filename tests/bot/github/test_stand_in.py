"""The checks that the other tests lean on can fail."""

import json

import pytest
import requests

from tests.support.github import StandIn
from tests.support.github.openapi import completed, operation, statuses

PULLS = "/repos/{owner}/{repo}/pulls"


@pytest.mark.parametrize(
    ("route", "query", "body"),
    [
        (f"GET {PULLS}", {"state": "merged"}, None),
        (f"GET {PULLS}", {"branch": "main"}, None),
        (f"POST {PULLS}", {}, {"head": "a"}),
        (f"POST {PULLS}", {}, {"head": "a", "base": "b", "draft": "yes"}),
        (f"POST {PULLS}", {}, {"head": "a", "base": "b", "description": ""}),
        (f"PUT {PULLS}", {}, None),
    ],
)
def test_a_request_outside_the_description_is_caught(route, query, body):
    with pytest.raises((AssertionError, ValueError)):
        operation(route).check_request(query, body and json.dumps(body))


@pytest.mark.parametrize("fault", [{"number": "1"}, {"state": "merged"}, {"invented": 1}, {"head": None}])
def test_a_reply_outside_the_description_is_caught(fault):
    described = operation(f"POST {PULLS}")
    reply = completed(described.reply, {})
    described.check_reply(201, json.dumps(reply))
    with pytest.raises(ValueError):
        described.check_reply(201, json.dumps(reply | fault))


@pytest.mark.parametrize("status", [200, 409])
def test_a_status_outside_the_description_is_caught(status):
    if not statuses():
        pytest.skip("npm is not on PATH, so the description cannot be fetched")
    described = operation(f"POST {PULLS}")
    with pytest.raises(AssertionError, match="no such status"):
        described.check_reply(status, json.dumps(completed(described.reply, {}) if status < 300 else {}))


def test_a_violation_fails_the_test_that_caused_it(tmp_path):
    with pytest.raises(AssertionError, match="no such query parameter"), StandIn(tmp_path) as github:
        requests.get(f"{github.api_url}/user?unknown=1", timeout=30)
