"""The connection and the schema. DBOS keeps its own tables in the same database."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from bot.errors import UserError

# Version N of the schema is what the first N of these make. Append; never edit one that was released.
MIGRATIONS: Sequence[Sequence[str]] = (
    (
        "CREATE TABLE deliveries (id TEXT PRIMARY KEY, received_at BIGINT NOT NULL)",
        "CREATE INDEX deliveries_by_age ON deliveries (received_at)",
        "CREATE TABLE waiting (job_key TEXT PRIMARY KEY)",
        "CREATE TABLE rate_limits (installation BIGINT PRIMARY KEY, ends_at BIGINT NOT NULL)",
        """CREATE TABLE repositories (
            id BIGINT PRIMARY KEY, installation BIGINT NOT NULL, full_name TEXT NOT NULL,
            suspended BOOLEAN NOT NULL, scanned_at BIGINT, snapshot TEXT)""",
        """CREATE TABLE failures (
            subject TEXT PRIMARY KEY, installation BIGINT NOT NULL, repository BIGINT NOT NULL,
            kind TEXT NOT NULL, number BIGINT NOT NULL, delivery TEXT NOT NULL, reason TEXT NOT NULL,
            attempts BIGINT NOT NULL, failed_at BIGINT NOT NULL, retry_at BIGINT)""",
    ),
)


def connect(url: str) -> sa.Engine:
    try:
        parsed = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        parsed = None
    if not parsed or parsed.drivername != "sqlite" or parsed.database in (None, "", ":memory:"):
        # The value is not repeated, since it may hold a password.
        raise UserError("INT64BOT_DATABASE_URL must look like sqlite:////PATH/TO/FILE")
    engine = sa.create_engine(parsed, connect_args={"timeout": 30}, max_overflow=-1, hide_parameters=True)
    sa.event.listen(engine, "connect", _configure_sqlite)
    return engine


def _configure_sqlite(connection: Any, record: object) -> None:
    connection.isolation_level = "IMMEDIATE"
    # With DBOS's default, a rollback journal, the status page and the webhook would block each other.
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")
    connection.execute("PRAGMA cache_size=-256")  # KiB, for each connection; the system caches too


def migrate(engine: sa.Engine, migrations: Sequence[Sequence[str]] = MIGRATIONS) -> int:
    """Brings the schema up to date, wholly or not at all, and returns its version."""
    try:
        with engine.begin() as connection:
            run = connection.exec_driver_sql
            run("CREATE TABLE IF NOT EXISTS schema_version (version BIGINT NOT NULL)")
            # A write comes first: it takes the lock, and makes sqlite3 open the transaction.
            run("INSERT INTO schema_version SELECT 0 WHERE NOT EXISTS (SELECT 1 FROM schema_version)")
            version = run("SELECT version FROM schema_version").scalar_one()
            if version > len(migrations):
                raise UserError(f"the database has schema {version}, from a newer int64bot; upgrade this one")
            for migration in migrations[version:]:
                for statement in migration:
                    run(statement)
            run(f"UPDATE schema_version SET version = {len(migrations)}")
    except sa.exc.DBAPIError as error:
        raise UserError(f"cannot use the database {engine.url}: {error.orig}") from None
    return len(migrations)
