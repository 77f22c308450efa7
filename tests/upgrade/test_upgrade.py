"""What the release c0cdb55 left on GitHub and in its database carries on. `record.py` made the fixtures."""

import json
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.command_line import INT64BOT
from tests.support.entrances import open_files
from tests.support.github import StandIn
from tests.support.github.kernels import faulty
from tests.support.github.state import Pull
from tests.support.repositories import git
from tests.support.service.process import Server
from tests.support.service.world import World

RECORDED = Path(__file__).parent / "c0cdb55"


@pytest.fixture
def server(tmp_path):
    """Not started yet. Its database and its GitHub are as that release left them."""
    state = json.loads((RECORDED / "github.json").read_text())
    with StandIn(tmp_path / "github") as github:
        server = Server(github, tmp_path)
        for name, pulls in state["pulls"].items():
            repository = github.create(f"maintainer/{name}")
            git(repository.folder, "fetch", "--quiet", RECORDED / f"{name}.bundle", "refs/*:refs/*")
            for number, fields in enumerate(pulls, 1):
                fields["body"] = fields["body"].replace(state["url"], github.url)
                repository.pulls.append(
                    Pull(number, base=repository, base_branch="main", head=repository, **fields)
                )
        installation = github.app.install(github.find("maintainer/installed"))
        installation.id, installation.permissions["issues"] = state["installation"], "read"
        github.app.installations = {installation.id: installation}
        server.data.mkdir()
        with closing(sqlite3.connect(server.data / "int64bot.sqlite")) as database:
            database.executescript((RECORDED / "database.sql").read_text().replace(state["url"], github.url))
        yield server


def run(server, *arguments):
    environment = server.environment | {"GITHUB_TOKEN": server.github.token_for("maintainer")}
    done = subprocess.run(
        [*INT64BOT, *arguments], cwd=server.folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


OPEN = [["open.py"], ["split_1.py"], ["split_2.py"]]


def test_the_app_opens_its_database_and_forgets_and_doubles_nothing(server):
    repository = server.github.find("maintainer/installed")
    before = [(pull.state, pull.merged) for pull in repository.pulls]
    gate = server.github.hold("GET /repos/maintainer/installed$")
    with server:
        world = World(server)
        world.push(repository, {"README.md": ""}, wait=False)
        with gate:  # no scan has ended yet
            assert "overflow in refused_kernel" in server.get("/")
        server.settle()
        assert [(pull.state, pull.merged) for pull in repository.pulls] == before
        assert open_files(repository) == OPEN and "`open` fails from" in repository.pulls[1].body

        world.app.installation_of(repository).permissions["issues"] = "write"
        world.push(repository, {"new.py": faulty("new")})
        assert open_files(repository) == [*OPEN, ["new.py"]]
        refused = repository.issues[0].body.partition("### Refused")[2]
        assert all(
            f"`{path}`" in refused for path in ("refused.py", "refused.cu", "reverted.py", "ignored.py")
        )
        assert repository.pulls[2].reopen()


def test_the_command_line_offers_none_of_it_again(server):
    done = run(server, "pr", "maintainer/installed", "--yes")
    assert "Nothing to propose" in done.stdout
    assert [
        done.stderr.count(words) for words in ("closed unmerged", "reverted", "ignore ", "still open")
    ] == [2, 1, 1, 3]
    assert server.github.take_writes() == []


def test_a_watch_list_keeps_its_history_and_its_pull_requests(server):
    repository = server.github.find("maintainer/watched")
    repository.commit({"refused.py": "# Changed since.\n" + faulty("refused"), "new.py": faulty("new")})
    (server.folder / "kernels.toml").write_text('mode = "pr"\nrepositories = ["maintainer/watched"]')
    run(server, "watch", "kernels.toml", "--once")
    digest = json.loads((server.data / "digests/kernels/latest.json").read_text())
    assert [each["run"] for each in digest["trend"]] == [1, 2]
    statuses = {finding["path"]: finding["status"] for finding in digest["findings"]}
    assert statuses == {"open.py": "open", "refused.py": "open", "new.py": "new"}
    assert (len(repository.pulls), open_files(repository)) == (3, [["open.py"], ["new.py"]])
