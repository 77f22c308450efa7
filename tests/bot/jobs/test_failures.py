import logging

import pytest

from bot.github.client import GitHubError, NoAnswer, RateLimited
from bot.jobs import logs
from bot.jobs.child import Failure
from bot.jobs.isolation import OverLimit


@pytest.mark.parametrize(
    ("error", "delays"),
    [
        (NoAnswer("502"), [1, 300, None]),
        (KeyError("bug"), [1, 300, None]),
        (RateLimited(900), [900, 900, 900]),
        (GitHubError("no permission", 403), [None, None, None]),
        (OverLimit("too slow"), [None, None, None]),
    ],
)
def test_a_failure_is_tried_again_only_while_that_may_help(error, delays):
    assert [Failure.of(error).retry_in(earlier) for earlier in (0, 3, 6)] == delays


def test_a_logged_failure_is_one_line_with_its_delivery_and_no_token(caplog):
    caplog.handler.setFormatter(logs.JsonFormatter())
    with logs.hidden('to"ken'), logs.log_context(delivery="d-1"):
        logs.log("job failed", logging.ERROR, reason='bad\nto"ken')
    assert caplog.text.endswith('"message": "job failed", "delivery": "d-1", "reason": "bad\\n***"}\n')
