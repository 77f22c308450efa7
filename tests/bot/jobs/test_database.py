from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from bot.errors import UserError
from bot.jobs.database import MIGRATIONS, connect, migrate
from bot.jobs.job import Job, Kind
from bot.jobs.lease import Lease, worker_name
from bot.jobs.pacing import Limit, book_write
from bot.jobs.store import Store

NEXT = ("ALTER TABLE repositories ADD COLUMN note TEXT",)


def test_a_migration_runs_once_keeps_the_data_and_stops_an_older_release(engine):
    Store(engine).serve(1, 2, "acme/kernels")
    assert migrate(engine, [*MIGRATIONS, NEXT]) == migrate(engine, [*MIGRATIONS, NEXT]) == len(MIGRATIONS) + 1
    assert [(row["full_name"], row["note"]) for row in Store(engine).repositories()] == [
        ("acme/kernels", None)
    ]
    with pytest.raises(UserError, match="from a newer int64bot"):
        migrate(engine)


def test_a_migration_that_fails_leaves_nothing_behind(engine):
    with pytest.raises(UserError, match="cannot use the database"):
        migrate(engine, [*MIGRATIONS, (*NEXT, "NONSENSE")])
    assert "note" not in [column["name"] for column in sa.inspect(engine).get_columns("repositories")]
    assert migrate(engine) == len(MIGRATIONS)


def test_old_failures_are_pruned_and_recent_ones_kept(engine, monkeypatch):
    store = Store(engine)
    with monkeypatch.context() as patch:
        patch.setattr("time.time", lambda: 1000)
        store.record_failure(Job(Kind.SCAN, 1, 1), "old", None)
    store.record_failure(Job(Kind.SCAN, 1, 2), "recent \udcff\0", 10)
    store.prune()
    assert [row.reason for row in store.failures()] == ["recent \\udcff\\x00"]


def test_processes_that_start_together_migrate_once(postgresql):
    url = postgresql.new_database().replace("postgresql://", "postgres://")
    engines = [connect(url) for _ in range(6)]
    with ThreadPoolExecutor(len(engines)) as pool:
        assert set(pool.map(migrate, engines)) == {len(MIGRATIONS)}
    for engine in engines:
        engine.dispose()


def test_a_refusal_gives_the_reason_and_not_the_password(postgresql):
    with pytest.raises(UserError, match="password authentication failed") as caught:
        migrate(connect(postgresql.new_database().replace("secret-of", "secret-not-of")))
    assert "secret-" not in str(caught.value)


def test_writes_of_one_installation_share_their_limits(engine, monkeypatch):
    monkeypatch.setattr("bot.jobs.pacing.WRITE_LIMITS", [Limit(2, 8), Limit(3, 3600, visible_only=True)])

    def book(installation, what):
        return book_write(engine, installation, f"/repos/acme/git/{what}")

    with ThreadPoolExecutor(4) as pool:
        waits = sorted(pool.map(book, [1] * 4, ["pulls"] * 4))
    assert waits[:2] == [0, 0] and 0 < waits[2] <= 8 and 3500 < waits[3] <= 3600
    assert 0 < book(1, "git/trees") <= 8
    assert book(2, "pulls") == 0


def test_a_lease_that_has_lapsed_never_revives_its_jobs(engine, monkeypatch):
    lease, other = Lease(engine, "one", 60), Lease(engine, "other", 60)
    lease.renew()
    term = lease.term
    lease.renew()
    assert lease.term is term and not term.is_set() and other.living() == {"one"}

    later = term.ends + 1
    monkeypatch.setattr("bot.jobs.lease._now", lambda: later)
    lease.renew()
    assert term.is_set() and not lease.term.is_set()
    lease.release()
    assert other.living() == set()


def test_a_workers_name_is_its_own_and_comes_back(tmp_path):
    with worker_name(tmp_path) as first, worker_name(tmp_path) as second:
        assert first != second
    with worker_name(tmp_path) as again:
        assert again == first
