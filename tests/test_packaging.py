"""The project as users install it: away from this checkout, with its templates."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support.command_line import FAULTY, write_files

PROJECT = Path(__file__).parents[1]
SHIPPED = ("bot", "rewriters", "templates", "pyproject.toml", "README.md", "LICENSE", ".gitignore")


def run(*command, cwd=None):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def as_wheel(source):
    run(sys.executable, "-m", "build", "--no-isolation", source)  # by way of the source archive
    (wheel,) = source.glob("dist/*.whl")
    return wheel


def as_git_url(source):
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.invalid", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "."], ["commit", "-m", "start"]):
        run(*git, *step, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [as_wheel, as_git_url])
def test_the_installed_command_writes_a_pull_request(tmp_path, package):
    source, environment = tmp_path / "source", tmp_path / "environment"
    source.mkdir()
    for name in SHIPPED:
        (shutil.copytree if (PROJECT / name).is_dir() else shutil.copy)(PROJECT / name, source / name)
    venv.create(environment, symlinks=True)
    # Lends the dependencies. The .pth files there, which lead to this checkout, are not read.
    (packages,) = environment.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed", "--no-compile"]
    run(environment / "bin/python", "-m", "pip", "install", *options, package(source), cwd=tmp_path)
    shutil.rmtree(source)

    work = write_files(tmp_path / "work", {"scale.py": FAULTY})
    assert run(environment / "bin/python", "-c", "import bot; print(bot.__file__)", cwd=work).startswith(
        str(packages)
    )
    assert run(environment / "bin/int64bot", "--version", cwd=work).startswith("int64bot 0.")
    shown = run(environment / "bin/int64bot", "pr", ".", "--dry-run", cwd=work)
    assert "+    row = tl.program_id(0).to(tl.int64)" in shown
    assert "scale_kernel" in shown.partition("--- a/scale.py")[0]
    assert list(packages.glob("int64bot-*.dist-info/licenses/LICENSE"))
