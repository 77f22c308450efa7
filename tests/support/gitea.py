"""A real Gitea on loopback: `gitea` on PATH, or the program that INT64BOT_TEST_GITEA names."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import requests

CONFIGURATION = """
RUN_USER = {user}
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[log]
LEVEL = Warn
"""


def find_gitea():
    return os.environ.get("INT64BOT_TEST_GITEA") or shutil.which("gitea")


class Gitea:
    def __init__(self, program, folder, port):
        self.url = f"http://127.0.0.1:{port}"
        self.api_url = f"{self.url}/api/v1"
        # Gitea refuses to run as root.
        account = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
        settings = Path(folder, "app.ini")
        settings.write_text(CONFIGURATION.format(user=account.pw_name, folder=folder, port=port))
        # The program may lie under a folder that the account cannot enter.
        self.command = [shutil.copy(program, folder), "--config", str(settings)]
        self.options = {
            "cwd": folder,
            "env": {"PATH": os.environ["PATH"], "HOME": folder, "USER": account.pw_name},
        }
        if os.geteuid() == 0:
            self.options |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
            for path in (folder, settings):
                os.chown(path, account.pw_uid, account.pw_gid)

    def token_for(self, login):
        user = ["--username", login, "--email", f"{login}@example.invalid", "--random-password"]
        create = ["admin", "user", "create", *user, "--must-change-password=false", "--access-token"]
        output = subprocess.run(
            [*self.command, *create], **self.options, capture_output=True, check=True
        ).stdout
        return output.decode().partition("Access token was successfully created... ")[2].split()[0]

    def wait_for_commit(self, full_name, commit):
        """Gitea digests a push in the background, and until then calls the repository empty."""
        for _ in range(600):
            known = requests.get(f"{self.api_url}/repos/{full_name}/branches/main", timeout=60)
            if (
                commit in known.text
                and requests.get(f"{self.api_url}/repos/{full_name}/pulls", timeout=60).ok
            ):
                return
            time.sleep(0.1)
        raise AssertionError(f"Gitea never saw {commit}")

    def call(self, token, verb, path, **body):
        headers = {"Authorization": f"token {token}"}
        reply = requests.request(verb, self.api_url + path, headers=headers, json=body or None, timeout=60)
        assert reply.ok, reply.text
        return reply.json()


@contextmanager
def running_gitea(program):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory(prefix="gitea-") as folder, tempfile.TemporaryFile() as log:
        gitea = Gitea(program, folder, port)
        server = subprocess.Popen([*gitea.command, "web"], **gitea.options, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + 120
            while server.poll() is None and time.monotonic() < deadline:
                with suppress(requests.RequestException):
                    if requests.get(f"{gitea.api_url}/version", timeout=5).ok:
                        break
                time.sleep(0.1)
            else:
                log.seek(0)
                raise AssertionError(f"Gitea did not start:\n{log.read().decode()}")
            yield gitea
        finally:
            server.kill()
            server.wait()
