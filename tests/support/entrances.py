"""The command line, the App and a watch list, each as a function that deals with a repository once."""

import os
from pathlib import Path

import pytest

from bot.cli import main
from tests.support.github.state import SERIAL

OWNER = "maintainer"


@pytest.fixture(params=["cli", "app", "watch"])
def entrance(request, world, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("INT64BOT_API_URL", world.github.api_url)
    monkeypatch.setenv("INT64BOT_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("PYTHONSAFEPATH", "1")  # which `watch` sets
    monkeypatch.setattr("bot.github.client.SECONDS_BETWEEN_WRITES", 0)
    monkeypatch.setattr("bot.jobs.pacing.WRITE_LIMITS", [])

    def run(repository):
        monkeypatch.setenv("GITHUB_TOKEN", world.github.token_for(OWNER))  # `watch` drops it
        repository.commit({"README.md": f"{next(SERIAL)}\n"})  # a watch list passes over an idle one
        if request.param == "cli":
            assert main(["pr", repository.full_name, "--yes"]) in (0, 1)
        elif request.param == "watch":
            Path("own.toml").write_text(f'mode = "pr"\nrepositories = ["{repository.full_name}"]')
            assert main(["watch", "own.toml", "--once"]) == 0
        else:
            if not any(repository in each.repositories for each in world.app.installations.values()):
                world.app.install(repository)
            world.push(repository, {})

    run.name = request.param
    return run


def open_files(repository):
    return [repository.changed_by(pull.commit) for pull in repository.pulls if pull.state == "open"]
