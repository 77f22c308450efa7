"""Fixtures for running `int64bot pr` in this process, against a stand-in."""

import os
from dataclasses import dataclass

import pytest

from bot.cli import main
from tests.support.github import StandIn
from tests.support.github.kernels import faulty


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The client's pauses, recorded instead of slept."""
    seconds = []
    monkeypatch.setattr("bot.github.client.sleep", seconds.append)
    return seconds


@pytest.fixture(autouse=True)
def nobody_at_home(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")


@pytest.fixture
def github(nobody_at_home, monkeypatch, tmp_path):
    """With the token of `sender` in the environment."""
    with StandIn(tmp_path / "github") as stand_in:
        monkeypatch.setenv("INT64BOT_API_URL", stand_in.api_url)
        monkeypatch.setenv("GITHUB_TOKEN", stand_in.token_for("sender"))
        yield stand_in


@pytest.fixture
def upstream(github):
    return github.create("acme/kernels", {"scale.py": faulty("scale")}, writers={"sender"})


@dataclass
class Run:
    status: int
    out: str
    err: str

    @property
    def last_line(self):
        assert self.out, self.err
        return self.out.splitlines()[-1]

    @property
    def error(self):
        """The one line that bad input must come to."""
        (line,) = [line for line in self.err.splitlines() if not line.startswith("note: ")]
        assert self.status == 2
        return line


@pytest.fixture
def pr(capfd):
    def run(*args):
        capfd.readouterr()
        result = Run(main(["pr", *map(str, args)]), *capfd.readouterr())
        assert "secret-" not in result.out + result.err
        assert "Traceback" not in result.err, result.err
        return result

    return run
