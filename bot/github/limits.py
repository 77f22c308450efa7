"""How fast jobs may write to GitHub, by its secondary rate limits, and how long they wait for it."""

from dataclasses import dataclass

PATIENCE_SECONDS = 10  # a longer wait puts the job back in the queue, so that it holds no worker


@dataclass(frozen=True)
class Limit:
    writes: int
    seconds: int
    visible_only: bool = False  # git's objects are no content until a branch leads to them


WRITE_LIMITS = [Limit(10, 10), Limit(500, 3600, visible_only=True)]
