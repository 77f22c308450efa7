"""Real git repositories for tests, made without the code under test."""

import os
import subprocess
from pathlib import Path

ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_PARAMETERS": "'maintenance.auto=false' 'receive.autogc=false'",  # a process each time
    "GIT_AUTHOR_NAME": "maintainer",
    "GIT_AUTHOR_EMAIL": "maintainer@example.invalid",
    "GIT_COMMITTER_NAME": "maintainer",
    "GIT_COMMITTER_EMAIL": "maintainer@example.invalid",
}


def git_bytes(folder, *args):
    done = subprocess.run(["git", *map(str, args)], cwd=folder, env=ENVIRONMENT, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def git(folder, *args):
    return git_bytes(folder, *args).decode().strip()


def commit_files(folder, files, message="Change files"):
    """Creates the repository if need be. A content of None deletes the file."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    if not Path(folder, ".git").exists():
        git(folder, "init", "--quiet", "--template=", "--initial-branch=main")
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.unlink()
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--allow-empty", "--message", message)
    return git(folder, "rev-parse", "HEAD")


def snapshot(folder):
    """Every file's bytes and mode, .git included."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mode) for path in files}
