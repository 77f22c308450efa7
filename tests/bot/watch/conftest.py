import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from bot.cli import main
from tests.support.github import StandIn


@pytest.fixture(autouse=True)
def _own_machine(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("INT64BOT_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setenv("INT64BOT_API_URL", "http://127.0.0.1:9/api/v3")  # for tests that make no request
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("PYTHONSAFEPATH", "1")  # which the command sets
    monkeypatch.setattr("bot.jobs.pacing.WRITE_LIMITS", [])


@pytest.fixture
def github(monkeypatch, tmp_path):
    with StandIn(tmp_path / "github") as stand_in:
        monkeypatch.setenv("INT64BOT_API_URL", stand_in.api_url)
        yield stand_in


@dataclass
class Run:
    status: int
    out: str
    err: str
    folder: Path

    def __post_init__(self):
        file = self.folder / "latest.json"
        self.digest = json.loads(file.read_text()) if file.exists() else None

    def repository(self, name):
        return next(item for item in self.digest["repositories"] if item["name"] == name)

    @property
    def outcomes(self):
        return {item["name"]: item["outcome"] for item in self.digest["repositories"]}

    @property
    def news(self):
        """By function, all that is not merely still open."""
        return {
            finding["function"]: (finding["status"], finding["reason"])
            for finding in self.digest["findings"]
            if finding["reason"]
        }


@pytest.fixture
def once(capfd, monkeypatch, tmp_path):
    """Runs a list, by default the last one again."""

    def run(text=None, token=None):
        if text is not None:
            Path("kernels.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        if token:
            monkeypatch.setenv("GITHUB_TOKEN", token)
        capfd.readouterr()
        status = main(["watch", "kernels.toml", "--once"])
        result = Run(status, *capfd.readouterr(), tmp_path / "data/digests/kernels")
        assert "Traceback" not in result.err, result.err
        written = [file.read_bytes() for file in result.folder.glob("*.*")]
        assert not any(b"secret-" in content for content in [*written, (result.out + result.err).encode()])
        return result

    return run
