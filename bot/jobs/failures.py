"""Whether a job that failed is tried again, and when."""

import traceback
from dataclasses import dataclass

from bot.errors import UserError
from bot.github.client import GitHubError, RateLimited
from bot.jobs.clones import TooLarge
from bot.jobs.isolation import OverLimit
from bot.jobs.job import Outdated

# The first is short, since most failures are races that are over by then.
RETRY_SECONDS = (1, 10, 60, 300, 1800, 7200)


@dataclass(frozen=True)
class Failure:
    reason: str
    lasting: bool = False  # another attempt would fail too
    rate_limited_for: float = 0
    trace: str = ""  # of a bug

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        if isinstance(error, RateLimited):
            return cls(str(error), rate_limited_for=max(error.seconds, 1))
        if isinstance(error, UserError | Outdated):
            refused = isinstance(error, GitHubError) and error.status in (403, 410, 451)
            return cls(str(error), lasting=refused or isinstance(error, OverLimit | TooLarge))
        return cls(f"{type(error).__name__}: {error}", trace="".join(traceback.format_exception(error)))

    def retry_in(self, earlier_failures: int) -> float | None:
        if self.rate_limited_for:
            return self.rate_limited_for
        if self.lasting or earlier_failures >= len(RETRY_SECONDS):
            return None
        return RETRY_SECONDS[earlier_failures]
