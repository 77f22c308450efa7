import pytest
import sqlalchemy as sa

from bot.errors import UserError
from bot.service.database import MIGRATIONS, connect, migrate
from bot.service.jobs import Job, Kind
from bot.service.store import Store

NEXT = ("ALTER TABLE repositories ADD COLUMN note TEXT",)


@pytest.fixture
def engine(tmp_path):
    engine = connect(f"sqlite:///{tmp_path}/db")
    migrate(engine)
    yield engine
    engine.dispose()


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
    store.record_failure(Job(Kind.SCAN, 1, 2), "recent \udcff", 10)
    store.prune()
    assert [row["reason"] for row in store.failures()] == ["recent \\udcff"]
