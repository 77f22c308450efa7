"""`int64bot` with shorter pauses, which would be most of the tests' time."""

from bot.github import client

# The process that jobs are forked from imports this too, and has no use for the server's slow imports.
client.SECONDS_BETWEEN_WRITES = client.FIRST_PAUSE_SECONDS = 0
client.JOB_PATIENCE_SECONDS = 1


def run():
    from bot.cli import main
    from bot.jobs import child, isolation, pacing
    from bot.service import server, worker

    pacing.WRITE_LIMITS.clear()
    child.RETRY_SECONDS[0] = 0
    worker.WATCH_RETRY_SECONDS[:] = [0]
    server.NICENESS = 0  # or other tests would starve the jobs
    isolation.PRELOAD.insert(0, __name__)
    raise SystemExit(main())
