"""Keeps all of an installation's jobs, on every worker, within GitHub's secondary limits on writes."""

from typing import NamedTuple

import sqlalchemy as sa

from bot.github.client import JOB_PATIENCE_SECONDS
from bot.jobs.database import query, transaction

OPERATOR = -1  # stands for an installation where the token is the operator's own


class Limit(NamedTuple):
    writes: int
    seconds: int
    visible_only: bool = False  # git's objects are no content until a branch leads to them


WRITE_LIMITS = [Limit(10, 10), Limit(500, 3600, visible_only=True)]


def book_write(engine: sa.Engine, installation: int, path: str) -> float:
    """The seconds until the write may be made. Beyond a job's patience, nothing is booked."""
    visible = path.split("/")[4:5] != ["git"]  # /repos/OWNER/REPO/git/...
    with transaction(engine, id=installation) as sql:
        # This write locks the installation's row, so bookings come one after another.
        sql("""INSERT INTO rate_limits VALUES (:id, 0)
            ON CONFLICT (installation) DO UPDATE SET ends_at = rate_limits.ends_at""")
        turn = now = int(sql("SELECT CLOCK_MS")[0][0])
        for limit in (limit for limit in WRITE_LIMITS if visible or not limit.visible_only):
            oldest = sql(
                """SELECT at_ms FROM writes WHERE installation = :id AND (visible OR :all)
                ORDER BY at_ms DESC LIMIT 1 OFFSET :newer""",
                all=not limit.visible_only,
                newer=limit.writes - 1,
            )
            turn = max([turn, *(row.at_ms + 1000 * limit.seconds for row in oldest)])
        if turn - now <= 1000 * JOB_PATIENCE_SECONDS:
            sql("INSERT INTO writes VALUES (:id, :turn, :visible)", turn=turn, visible=visible)
        return (turn - now) / 1000


def prune_writes(engine: sa.Engine) -> None:
    longest = max((limit.seconds for limit in WRITE_LIMITS), default=0)
    query(engine, "DELETE FROM writes WHERE at_ms < CLOCK_MS - :ms", ms=1000 * longest)
