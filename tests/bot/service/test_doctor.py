"""`int64bot doctor`, and the settings that it reads."""

from dataclasses import astuple

import pytest

from bot.cli import main
from bot.jobs.environment import load_config, store_credentials
from tests.support.github.apps import pem, private_key
from tests.support.service.process import app_environment


@pytest.fixture
def failures(github, tmp_path, monkeypatch, capsys):
    def run(**changes):
        for name, value in changes.items():
            monkeypatch.setenv(f"INT64BOT_{name.upper()}", str(value))
        status, lines = main(["doctor"]), capsys.readouterr().out.splitlines()
        failed = [" ".join(line.split()[1:]) for line in lines if line.startswith("FAIL")]
        assert status == bool(failed) and lines[-1].split()[1] == "git" and "secret-" not in str(lines)
        return failed

    for name, value in app_environment(github, tmp_path).items():
        monkeypatch.setenv(name, value)
    return run


def test_missing_permissions_and_events_are_named(github, failures):
    installation = github.app.install(github.create("acme/kernels"))
    assert failures() == []
    github.app.permissions["contents"] = "read"
    github.app.events.remove("push")
    del installation.permissions["checks"]
    assert failures() == [
        "permissions add contents: write, the push event in the App's settings",
        "installations acme has yet to accept checks: write",
    ]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"app_id": "1"}, "refused App 1"),
        ({"app_id": "int64bot"}, "must be the App's number"),
        (
            {"private_key_file": "secret-key-pasted-here"},
            "cannot read the file that INT64BOT_PRIVATE_KEY_FILE",
        ),
        ({"private_key_file": __file__}, "not an unencrypted RSA key"),
        ({"job_seconds": "0"}, "INT64BOT_JOB_SECONDS must be a whole number from 1"),
        ({"database_url": "mysql://me:secret-word@host/db"}, "INT64BOT_DATABASE_URL must look like"),
        ({"database_url": "sqlite:////no/such/folder/db"}, "cannot use the database"),
    ],
)
def test_a_wrong_setting_is_named(failures, change, words):
    (failure,) = failures(**change)
    assert words in failure


def test_the_key_of_another_app_is_refused(failures, tmp_path):
    (tmp_path / "key.pem").write_text(pem(private_key("another")))
    assert failures() == ["credentials 127.0.0.1 refused App 4242: check the id, the key and the clock"]


def test_an_old_git_is_named(failures, tmp_path, monkeypatch):
    (tmp_path / "git").write_text("#!/bin/sh\necho git version 2.30.9\n")
    (tmp_path / "git").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    assert failures() == ["git git version 2.30.9 is too old; install 2.31 or later"]


def test_stored_credentials_stay_with_their_host_and_must_be_private(failures, monkeypatch):
    given = load_config()
    given.data_dir.mkdir()
    file = given.data_dir / "app.json"
    store_credentials(file, given.host, *astuple(given.credentials))
    for name in ("APP_ID", "PRIVATE_KEY_FILE", "WEBHOOK_SECRET", "API_URL"):
        monkeypatch.delenv(f"INT64BOT_{name}")
    assert load_config() == given
    file.chmod(0o644)
    assert "chmod 600" in failures()[0]
    file.write_text("{")
    assert "is damaged" in failures()[0]
