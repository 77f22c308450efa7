"""`int64bot app create`."""

import html
import json
import os
import re
import subprocess
from contextlib import contextmanager

import pytest
import requests

from tests.support.command_line import INT64BOT, int64bot

CREATE = ["app", "create", "--url", "https://bot.example.invalid/"]


@contextmanager
def creating(github, folder, *options):
    environment = {**os.environ, "INT64BOT_API_URL": github.api_url, "INT64BOT_DATA_DIR": str(folder)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([*INT64BOT, *CREATE, *options], env=environment, **pipes) as process:
        try:
            yield process, re.search(r"http://\S+", process.stdout.readline())[0]
        finally:
            process.kill()


def test_a_browser_registers_the_app_and_doctor_then_finds_all_well(github, browser, tmp_path):
    folder = tmp_path / "data"
    with creating(github, folder, "--org", "acme") as (process, url):
        page = browser.new_page()
        page.goto(url)
        page.get_by_role("button").click()
        page.get_by_role("link", name="install the App").wait_for()
        assert "secret-" not in process.stdout.read() and process.wait() == 0
    assert str(github.requests[0]) == "POST /organizations/acme/settings/apps/new"
    assert github.manifest["hook_attributes"] == {"url": "https://bot.example.invalid/webhook"}
    assert (folder.stat().st_mode & 0o777, (folder / "app.json").stat().st_mode & 0o777) == (0o700, 0o600)

    environment = {"INT64BOT_DATA_DIR": str(folder)}
    assert json.loads((folder / "app.json").read_text())["api_url"] == github.api_url
    assert (
        int64bot(tmp_path, "doctor", env=environment | {"INT64BOT_API_URL": github.api_url}).returncode == 0
    )
    assert "already holds" in int64bot(tmp_path, *CREATE, env=environment).stderr


def test_a_wrong_state_is_turned_away_and_a_stale_code_is_one_line(github, tmp_path):
    with creating(github, tmp_path / "data") as (process, url):
        posted = json.loads(html.unescape(re.search(r'value="(.*)"', requests.get(url).text)[1]))
        assert not posted["public"]
        assert requests.get(f"{posted['redirect_url']}?code=theirs&state=guessed").status_code == 403
        assert not github.requests
        assert requests.get(f"{posted['redirect_url']}?code=stale&{url.partition('?')[2]}").status_code == 502
        assert (len(process.stdout.readlines()), process.wait()) == (1, 2)
    assert not (tmp_path / "data/app.json").exists()


@pytest.mark.parametrize("options", [["--url", "bot.example.invalid"], ["--org", "a/b"], ["--port", "70000"]])
def test_a_wrong_option_is_named(tmp_path, options):
    done = int64bot(tmp_path, *CREATE, *options, env={"INT64BOT_DATA_DIR": str(tmp_path)})
    assert done.returncode == 2 and options[0] in done.stderr and done.stderr.count("\n") == 1
