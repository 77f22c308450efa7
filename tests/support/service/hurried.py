"""`int64bot` with shorter pauses, which would be most of the tests' time."""

from bot.cli import main
from bot.github import client, limits
from bot.jobs import isolation
from bot.service import server, task, worker

client.SECONDS_BETWEEN_WRITES = client.FIRST_PAUSE_SECONDS = 0
limits.WRITE_LIMITS.clear()
worker.WATCH_RETRY_SECONDS[:] = [0]
task.PATIENCE_SECONDS = 1
server.NICENESS = 0  # or other tests would starve the jobs
isolation.PRELOAD.append(__name__)


def run():
    raise SystemExit(main())
