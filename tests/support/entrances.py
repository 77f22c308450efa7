"""The command line, the App and a watch list, each as a function that deals with a repository once."""

import os
import shutil
from copy import copy
from pathlib import Path

import pytest

from bot.cli import main
from tests.support.github.state import SERIAL

OWNER = "maintainer"
first_runs = {}  # like the server that they ran on, they last for the session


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

    def after_a_first_run(files):
        """That run is made once for these files. Later tests get back all that it left, caches included."""
        key = request.param, *files.items()
        if is_new := key not in first_runs:
            run(repository := world.create(files, f"{OWNER}/kernels-{next(SERIAL)}"))
            written = [*map(copy, repository.pulls)], [*map(copy, repository.issues)]
            first_runs[key] = repository, written, tmp_path / "first run"
        repository, written, saved = first_runs[key]
        repository.pulls, repository.issues = ([*map(copy, items)] for items in written)
        kept = {"app": world.server.data / f"clones/{repository.id}", "watch": tmp_path / "data"}
        for name in {"remote", request.param} - {"cli"}:
            folder = kept.get(name, repository.folder)
            source, target = (folder, saved / name) if is_new else (saved / name, folder)
            shutil.rmtree(target, ignore_errors=True)
            shutil.copytree(source, target)
        return repository

    run.name, run.after_a_first_run = request.param, after_a_first_run
    return run


def open_files(repository):
    return [repository.changed_by(pull.commit) for pull in repository.pulls if pull.state == "open"]
