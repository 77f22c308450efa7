"""Keeps all of an installation's jobs, on every worker, within GitHub's secondary limits on writes."""

from typing import Any

import sqlalchemy as sa

from bot.github.limits import PATIENCE_SECONDS, WRITE_LIMITS
from bot.jobs.database import clock

OPERATOR = -1  # stands for an installation where the token is the operator's own


class Pacing:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine

    def book(self, installation: int, path: str) -> float:
        """The seconds until the write may be made. Beyond a job's patience, nothing is booked."""
        visible = path.split("/")[4:5] != ["git"]  # /repos/OWNER/REPO/git/...
        with self._engine.begin() as connection:

            def run(statement: str, **values: object) -> sa.CursorResult[Any]:
                return connection.execute(sa.text(statement), {"id": installation, **values})

            # This write locks the installation's row, so bookings come one after another.
            run("""INSERT INTO rate_limits VALUES (:id, 0)
                ON CONFLICT (installation) DO UPDATE SET ends_at = rate_limits.ends_at""")
            turn = now = int(run(f"SELECT {clock(self._engine)}").scalar_one())
            for limit in (limit for limit in WRITE_LIMITS if visible or not limit.visible_only):
                oldest = run(
                    """SELECT at_ms FROM writes WHERE installation = :id AND (visible OR :all)
                    ORDER BY at_ms DESC LIMIT 1 OFFSET :newer""",
                    all=not limit.visible_only,
                    newer=limit.writes - 1,
                ).scalar()
                turn = max(turn, (oldest or 0) + 1000 * limit.seconds)
            if turn - now <= 1000 * PATIENCE_SECONDS:
                run("INSERT INTO writes VALUES (:id, :turn, :visible)", turn=turn, visible=visible)
            return (turn - now) / 1000

    def prune(self) -> None:
        longest = max((limit.seconds for limit in WRITE_LIMITS), default=0)
        with self._engine.begin() as connection:
            statement = f"DELETE FROM writes WHERE at_ms < {clock(self._engine)} - :ms"
            connection.execute(sa.text(statement), {"ms": 1000 * longest})
