"""The connection and the schema. DBOS keeps its own tables in the same database."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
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
    (
        "CREATE TABLE workers (name TEXT PRIMARY KEY, lease_ends_ms BIGINT NOT NULL)",
        "CREATE TABLE timers (name TEXT PRIMARY KEY, fired_ms BIGINT NOT NULL)",
        "CREATE TABLE writes (installation BIGINT NOT NULL, at_ms BIGINT NOT NULL, visible BOOLEAN NOT NULL)",
        "CREATE INDEX writes_by_age ON writes (installation, at_ms)",
        "CREATE TABLE watch_lists (name TEXT PRIMARY KEY, digest TEXT)",
        """CREATE TABLE watch_runs (
            watch_list TEXT NOT NULL, number BIGINT NOT NULL, started_at BIGINT NOT NULL, summary TEXT,
            PRIMARY KEY (watch_list, number))""",
        """CREATE TABLE watched (
            watch_list TEXT NOT NULL, address TEXT NOT NULL, run BIGINT NOT NULL, listed_at BIGINT NOT NULL,
            entry TEXT NOT NULL, outcome TEXT, error TEXT, state TEXT, PRIMARY KEY (watch_list, address))""",
    ),
)
_MIGRATION_LOCK = 0x696E743634626F74
# A lost server or a frozen client must show as an error well within a worker's lease.
_POSTGRESQL_OPTIONS = {
    "application_name": "int64bot",
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
}
# Machines' clocks differ, so what they share goes by the database's.
_CLOCK_MS = {
    "sqlite": "CAST((julianday('now') - 2440587.5) * 86400000 AS BIGINT)",
    "postgresql": "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)",
}

Rows = Sequence[sa.Row[Any]]
Sql = Callable[..., Rows]


@contextmanager
def opened(url: str) -> Iterator[sa.Engine]:
    """With its schema up to date."""
    engine = connect(url)
    try:
        migrate(engine)
        yield engine
    finally:
        engine.dispose()


def execute(connection: sa.Connection, statement: str, /, **values: object) -> Rows:
    """`CLOCK_MS` in a statement is the database's time, and `:now` is this machine's, in seconds."""
    text = sa.text(statement.replace("CLOCK_MS", _CLOCK_MS[connection.dialect.name]))
    result = connection.execute(text, {"now": int(time.time()), **values})
    return result.all() if result.returns_rows else ()


@contextmanager
def transaction(engine: sa.Engine, /, **shared: object) -> Iterator[Sql]:
    """Gives `execute`, with the values that its statements share."""
    with engine.begin() as connection:
        yield partial(execute, connection, **shared)


def query(engine: sa.Engine, statement: str, /, **values: object) -> Rows:
    """A transaction of one statement."""
    with transaction(engine) as sql:
        return sql(statement, **values)


def connect(url: str) -> sa.Engine:
    try:
        parsed = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        parsed = None
    if parsed and parsed.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
        parsed = parsed.set(drivername="postgresql+psycopg", query={**_POSTGRESQL_OPTIONS, **parsed.query})
        engine = sa.create_engine(
            parsed, pool_size=5, max_overflow=10, pool_pre_ping=True, hide_parameters=True
        )
        sa.event.listen(engine, "connect", _configure_postgresql)
        return engine
    if not parsed or parsed.drivername != "sqlite" or parsed.database in (None, "", ":memory:"):
        # The value is not repeated, since it may hold a password.
        raise UserError(
            "INT64BOT_DATABASE_URL must look like postgresql://USER:PASSWORD@HOST/NAME or sqlite:////PATH"
        )
    engine = sa.create_engine(parsed, connect_args={"timeout": 30}, max_overflow=-1, hide_parameters=True)
    sa.event.listen(engine, "connect", _configure_sqlite)
    return engine


def storable(text: str) -> str:
    """Neither database takes half a surrogate pair, and PostgreSQL takes no NUL."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def _configure_postgresql(connection: Any, record: object) -> None:
    # Or a worker that freezes inside a transaction would keep its locks from the one that takes over.
    connection.execute("SET idle_in_transaction_session_timeout = '30s'")
    connection.commit()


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
            if engine.dialect.name == "postgresql":  # for processes that start together
                run(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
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
        place, reason = engine.url.set(query={}), " ".join(str(error.orig).split())
        raise UserError(f"cannot use the database {place}: {reason}") from None
    return len(migrations)
