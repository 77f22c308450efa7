"""Requests to GitHub's REST API: time-outs, rate limits, paging, and writes that never happen twice."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import count
from time import monotonic, sleep, time
from typing import Any, TypeVar
from urllib.parse import parse_qs

from github import Github
from requests import RequestException, Timeout
from requests.exceptions import SSLError

from bot.errors import UserError
from bot.github.host import Host

API_VERSION = "2022-11-28"
ATTEMPTS = 4
FIRST_PAUSE_SECONDS = 1.0
TIMEOUT_SECONDS = 30
SECONDS_BETWEEN_WRITES = 1.0
LONGEST_WAIT_SECONDS = 300
JOB_PATIENCE_SECONDS = 10  # a longer wait puts a job back in the queue, so that it holds no worker
_FINE_GRAINED = (
    ". A fine-grained token needs to write contents and pull requests, and works only for its own "
    "account or organisation: for anybody else's repository, use a classic token with `public_repo`"
)

T = TypeVar("T")


class GitHubError(UserError):
    """GitHub refused, so the request had no effect."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class RateLimited(GitHubError):
    def __init__(self, seconds: float) -> None:
        super().__init__(f"GitHub's rate limit is used up; try again in {seconds / 60 + 0.5:.0f} min")
        self.seconds = seconds


class NoAnswer(UserError):
    """The request may or may not have had its effect."""


class Client:
    """For one job: it is not thread-safe. `notify` is told of every long wait.

    `renew` gives a token in place of one that has expired. A wait beyond `patience` raises RateLimited.
    `pace` is given the path before each write, and says how long to wait: for jobs that share a limit.
    """

    def __init__(
        self,
        host: Host,
        token: str,
        notify: Callable[[str], None] = lambda message: None,
        renew: Callable[[], str] | None = None,
        pace: Callable[[str], float] | None = None,
        patience: float = LONGEST_WAIT_SECONDS,
    ) -> None:
        self.host, self.token, self.notify = host, token, notify
        self._renew, self._pace, self._patience = renew, pace, patience
        # PyGithub's own retry repeats a POST without looking, and so posts it many times.
        self._requester = Github(
            base_url=host.api_url,
            user_agent="int64bot",
            timeout=TIMEOUT_SECONDS,
            retry=None,
            seconds_between_requests=None,
            seconds_between_writes=None,
        ).requester
        self._next_write = 0.0

    def close(self) -> None:
        self._requester.close()

    def get(self, path: str) -> Any:
        return self.persist(lambda: self._request("GET", path))[1]

    def find(self, path: str) -> Any:
        """None where there is no such thing, or the token cannot see it."""
        try:
            return self.get(path)
        except GitHubError as error:
            if error.status == 404:
                return None
            raise

    def renew_token(self) -> None:
        if self._renew:
            self.token = self._renew()

    def pages(self, path: str, within: str | None = None, **query: str) -> Iterator[Any]:
        """Every item of a list, which some replies hold `within` a field.

        Of a link only a cursor is taken, so no reply can say where the token goes next.
        """
        parameters: dict[str, Any] = {**query, "per_page": 100}
        while True:
            headers, reply = self.persist(lambda: self._request("GET", path, dict(parameters)))
            yield from (items := reply[within] if within else reply)
            if not (items and (link := re.search(r'<([^>]*)>; rel="next"', headers.get("link", "")))):
                return
            cursor = parse_qs(link[1].partition("?")[2]).get("cursor")
            parameters.update({"cursor": cursor[0]} if cursor else {"page": parameters.get("page", 1) + 1})

    def write(self, verb: str, path: str, body: Mapping[str, object] | None, look: Callable[[], Any]) -> Any:
        """Where the answer is lost, `look` gives what the write made, or None if it must be repeated."""
        return self.persist(lambda: self._request(verb, path, body=body)[1], look)

    def persist(self, attempt: Callable[[], T], look: Callable[[], T | None] = lambda: None) -> T:
        for number in count(1):
            try:
                return attempt()
            except NoAnswer:
                sleep(FIRST_PAUSE_SECONDS * 2 ** (number - 1))
                if (result := look()) is not None:
                    return result
                if number == ATTEMPTS:
                    raise
        raise AssertionError

    def wait(self, seconds: float) -> None:
        sleep(seconds)

    def _request(
        self,
        verb: str,
        path: str,
        parameters: dict[str, Any] | None = None,
        body: Mapping[str, object] | None = None,
    ) -> tuple[dict[str, Any], Any]:
        for number in count(1):
            status, headers, text = self._exchange(verb, path, parameters, body)
            if status == 401 and self._renew:
                self.renew_token()
                status, headers, text = self._exchange(verb, path, parameters, body)
            seconds = _rate_limit_wait(status, headers, text, number)
            if seconds is None:
                break
            if seconds > self._patience or number == ATTEMPTS:
                raise RateLimited(seconds)
            self.notify(f"waiting {seconds:.0f} s for GitHub's rate limit")
            sleep(seconds)
        if status >= 500:
            raise NoAnswer(f"{self.host.api_url} answers with error {status}; try again later")
        if status == 401:
            raise GitHubError(f"{self.host.name} refused the token: it is wrong, expired or revoked", status)
        try:
            reply = json.loads(text or "{}")
        except ValueError:
            reply = None
        if not isinstance(reply, dict | list):
            raise GitHubError(f"{self.host.api_url} is not GitHub's API ({status}); check INT64BOT_API_URL")
        if status >= 300:
            reason = _reason(reply).replace(self.token, "***") if self.token else _reason(reply)
            if "not accessible by personal access token" in reason:
                reason += _FINE_GRAINED
            raise GitHubError(f"{self.host.name} refused {verb} {path} ({status}): {reason}", status)
        return headers, reply

    def _await_turn(self, path: str) -> None:
        pause = self._pace(path) if self._pace else self._next_write - monotonic()
        if self._pace and pause > self._patience:
            raise RateLimited(pause)
        if pause > 0:
            sleep(pause)

    def _exchange(
        self, verb: str, path: str, parameters: dict[str, Any] | None, body: Mapping[str, object] | None
    ) -> tuple[int, dict[str, Any], str]:
        if verb != "GET":
            self._await_turn(path)
        headers = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": API_VERSION}
        if self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        try:
            return self._requester.requestJson(verb, path, parameters, headers, body)
        except SSLError:
            raise GitHubError(f"cannot make a trusted TLS connection to {self.host.api_url}") from None
        except Timeout:
            raise NoAnswer(f"{self.host.api_url} did not answer within {TIMEOUT_SECONDS} s") from None
        except RequestException:
            raise NoAnswer(f"cannot reach {self.host.api_url}; check the network") from None
        except RuntimeError:  # PyGithub's way to refuse a redirect to another host
            raise GitHubError(f"{self.host.api_url} redirects elsewhere; check INT64BOT_API_URL") from None
        finally:
            if verb != "GET":
                self._next_write = monotonic() + SECONDS_BETWEEN_WRITES


def _rate_limit_wait(status: int, headers: Mapping[str, str], text: str, attempt: int) -> float | None:
    if status not in (403, 429):
        return None
    if headers.get("retry-after", "").isdecimal():
        return float(headers["retry-after"])
    # Every reply names the reset time, so it counts only when nothing remains.
    if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdecimal():
        return max(float(headers["x-ratelimit-reset"]) - time(), 0) + 1
    if status == 429 or "rate limit" in text.lower():
        return 60.0 * 2.0 ** (attempt - 1)
    return None


def _reason(reply: Any) -> str:
    if not isinstance(reply, dict):
        return "no reason given"
    details = [
        error.get("message") or f"{error.get('field')} is {error.get('code')}"
        if isinstance(error, dict)
        else error
        for error in reply.get("errors") or ()
    ]
    return " ".join("; ".join(map(str, details or [reply.get("message") or "no reason given"])).split())
