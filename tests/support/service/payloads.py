"""Octokit's example payloads."""

import copy
import functools

import pytest

from tests.support.npm import npm_json


@functools.cache
def examples():
    """Pairs of event and payload. None at all, without npm."""
    events = npm_json("@octokit/webhooks-examples@7.6.1", "api.github.com/index.json") or ()
    return [(event["name"], item) for event in events for item in event["examples"]]


def payload(event, action=None, **fields):
    """Octokit's example with `fields` laid over it."""
    if not examples():
        pytest.skip("npm is not on PATH, so Octokit's payloads cannot be fetched")
    example = next((item for name, item in examples() if (name, item.get("action")) == (event, action)), {})
    return _overlaid(copy.deepcopy(example), {**fields, "action": action} if action else fields)


def _overlaid(below, above):
    if not (isinstance(below, dict) and isinstance(above, dict)):
        return above
    return below | {key: _overlaid(below.get(key), value) for key, value in above.items()}
