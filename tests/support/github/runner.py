"""Runs the steps of action.yml as GitHub's runner would, with stand-ins for the two Actions that it uses."""

import os
import re
import subprocess
import sys
from pathlib import Path

import yaml

from tests.support.repositories import ENVIRONMENT

ROOT = Path(__file__).parents[3]

# As in a container, it starts only with its libraries on the path. Its venv leads to the code under test.
_PYTHON = """#!/bin/bash
[[ :$LD_LIBRARY_PATH: == *:{home}/lib:* ]] || {{ echo 'cannot open shared object file'; exit 127; }}
case "${{0##*/}} $*" in
*"-m venv"*) mkdir -p "$4/{scripts}" && cp "$0" "$4/{scripts}/python" ;;
*"-m pip install"*) cp "$0" "${{0%/*}}/int64bot" ;;
int64bot*) exec {programs}/int64bot "$@" ;;
*) exec {programs}/python "$@" ;;
esac
"""


class Runner:
    """`context` holds what expressions can read, such as `github.event_name`."""

    def __init__(self, folder, context, *, scripts="bin", can_upload=True):
        self.folder, self.can_upload, self.uploads, self.log = folder, can_upload, [], ""
        self.action = yaml.safe_load((ROOT / "action.yml").read_text())
        self.context = {f"inputs.{name}": item["default"] for name, item in self.action["inputs"].items()}
        self.context |= context
        self.python = folder / "python/bin/python"
        self.python.parent.mkdir(parents=True)
        programs = Path(sys.executable).parent
        self.python.write_text(_PYTHON.format(home=folder / "python", scripts=scripts, programs=programs))
        self.python.chmod(0o755)
        self.environment = ENVIRONMENT | {
            "PATH": os.defpath,
            "PYTHONPATH": str(ROOT),
            "XDG_CACHE_HOME": str(folder),
            "GIT_CONFIG_GLOBAL": str(folder / "gitconfig"),
            "RUNNER_TEMP": str(folder),
            "GITHUB_ACTION_PATH": str(ROOT),
            "GITHUB_OUTPUT": str(folder / "outputs"),
        }

    def run(self, checkout):
        """Whether the job is green."""
        for step in self.action["runs"]["steps"]:
            wanted = self._value(step.get("if", "True"))
            if wanted and not self._step(step, checkout) and not self._value(step.get("continue-on-error")):
                return False
        return True

    def _step(self, step, checkout):
        if "setup-python" in step.get("uses", ""):
            self.context[f"steps.{step['id']}.outputs.python-path"] = str(self.python)
            return True
        if "uses" in step:
            self.uploads.append(self._value(step["with"]["sarif_file"]))
            return self.can_upload
        outputs = self.folder / "outputs"
        outputs.write_text("")
        variables = self.environment | {name: self._value(text) for name, text in step.get("env", {}).items()}
        command = ["bash", "-eo", "pipefail", "-c", step["run"]]
        done = subprocess.run(command, cwd=checkout, env=variables, capture_output=True, text=True)
        self.log += done.stdout + done.stderr
        for name, value in (line.split("=", 1) for line in outputs.read_text().splitlines()):
            self.context[f"steps.{step['id']}.outputs.{name}"] = value
        return done.returncode == 0

    def _value(self, expression):
        text = str(expression).strip("${} ").replace("&&", "and").replace("||", "or")
        return eval(re.sub(r"\w+\.[\w.-]+", lambda name: repr(self.context.get(name[0], "")), text))
