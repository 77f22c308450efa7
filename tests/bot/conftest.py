import shutil
from contextlib import ExitStack

import pytest

from bot.jobs.database import connect, migrate
from tests.support.github import StandIn
from tests.support.postgresql import PostgreSQL, find_programs
from tests.support.service.process import Server
from tests.support.service.world import World


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    with StandIn(folder / "github") as github, Server(github, folder) as server:
        server.settle()
        yield server


@pytest.fixture
def world(shared_server):
    """One server for all such tests. Each makes its own repositories."""
    earlier = shared_server.log_file.stat().st_size
    shared_server.github.take_writes()
    yield World(shared_server)
    print(shared_server.log_file.read_text()[earlier:][-6000:])
    shared_server.github.largest_page = 100
    shared_server.github.verify()


@pytest.fixture
def github(tmp_path):
    with StandIn(tmp_path / "github") as stand_in:
        yield stand_in


@pytest.fixture
def own_world(github, tmp_path):
    """For a test that stops the server, or needs its own settings."""

    def start(**settings):
        server = servers.enter_context(Server(github, tmp_path, **settings))
        servers.callback(lambda: print(server.log_file.read_text()[-6000:]))
        server.settle()
        return World(server)

    with ExitStack() as servers:
        yield start


@pytest.fixture(scope="session")
def postgresql():
    if not (programs := find_programs()):
        pytest.skip("PostgreSQL is not installed; name the folder of `initdb` in INT64BOT_TEST_POSTGRESQL")
    with PostgreSQL(programs) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def engine(request, tmp_path):
    is_file = request.param == "sqlite"
    engine = connect(
        f"sqlite:///{tmp_path}/db" if is_file else request.getfixturevalue("postgresql").new_database()
    )
    migrate(engine)
    yield engine
    engine.dispose()


@pytest.fixture(scope="module")
def browser():
    names = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")  # the lightest first
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("Chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    # Nothing but loopback can be looked up, so the browser calls nobody.
    quiet = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program, args=quiet)
        yield chromium
        chromium.close()
