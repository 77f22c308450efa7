"""A real PostgreSQL on loopback, in a temporary folder."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg

PASSWORD = "secret-of-the-database"


def find_programs():
    """The folder with `initdb`, or None. Distributions keep it off PATH."""
    named = os.environ.get("INT64BOT_TEST_POSTGRESQL")
    if found := shutil.which("initdb", path=named):
        return Path(found).resolve().parent
    places = ("usr/lib/postgresql/*/bin", "usr/pgsql-*/bin", "opt/homebrew/opt/postgresql*/bin")
    installed = (file.parent for place in places for file in Path("/").glob(f"{place}/initdb"))
    cached = Path(__file__).parents[2] / ".cache/postgresql/bin"
    return max(installed, default=cached if cached.exists() else None)


class PostgreSQL:
    """A context manager. Unless `durable`, it does not wait for the disk."""

    def __init__(self, programs, durable=False, parent=None):
        self.programs, self.durable, self.parent = programs, durable, parent

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="int64bot-postgresql-", dir=self.parent))
        (self.folder / "password").write_text(PASSWORD)
        self.user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        if self.user:
            shutil.chown(self.folder, self.user)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        options = ("--username=bot", "--pwfile=password", "--auth=password", "--encoding=UTF8", "--no-locale")
        self._run("initdb", *options, "--no-sync")
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k {self.folder} -c fsync={'on' if self.durable else 'off'}"
        self._run("pg_ctl", "start", "--wait", "--log=log", "--options", options)

    def stop(self):
        self._run("pg_ctl", "stop", "--mode=immediate")

    def is_running(self):
        return (self.folder / "data/postmaster.pid").exists()

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def _url(self, name):
        return f"postgresql://bot:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def _run(self, program, *args):
        command = [self.programs / program, *args, "--pgdata=data"]
        done = subprocess.run(command, cwd=self.folder, user=self.user, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
