"""What is shipped for operators. A checker that is not on PATH is skipped; `.ci/run` installs them all."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from bot.cli import build_parser
from bot.github.host import Host
from bot.service.registration import manifest
from bot.watch.watch_list import load_watch_list
from rewriters import SUFFIXES
from tests.support.github.kernels import faulty, fixed
from tests.support.github.runner import Runner
from tests.support.repositories import ENVIRONMENT, commit_files, git

ROOT = Path(__file__).parents[1]
DEPLOY = ROOT / "deploy"
# The installed command may belong to another checkout.
COMMAND = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "PYTHONPATH": str(ROOT)}


def check(program, *args, cwd=ROOT, **variables):
    if not shutil.which(program):
        pytest.skip(f"{program} is not on PATH")
    done = subprocess.run(
        [program, *args], cwd=cwd, env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize(
    "command",
    [
        "hadolint Dockerfile",
        "shellcheck deploy/github/scan.sh deploy/github/environment.sh",
        "check-jsonschema --builtin-schema vendor.github-actions action.yml",
        "kubernetes-validate --strict deploy/kubernetes/web.yaml deploy/kubernetes/worker.yaml",
        "pre-commit validate-manifest .pre-commit-hooks.yaml",
    ],
    ids=lambda command: command.split()[0],
)
def test_its_checker_accepts_it(command, tmp_path):
    assert "WARN" not in check(*command.split(), PRE_COMMIT_HOME=str(tmp_path))


def test_actionlint_accepts_the_workflows_with_the_action_that_they_use(tmp_path):
    example = (DEPLOY / "github/scan.yml").read_text().replace("OWNER/int64bot@main", "./")
    files = {"action.yml": (ROOT / "action.yml").read_text(), ".github/workflows/scan.yml": example}
    commit_files(tmp_path, files | {".github/workflows/watch.yml": (DEPLOY / "github/watch.yml").read_text()})
    assert check("actionlint", cwd=tmp_path) == ""


def test_compose_gives_every_process_one_database():
    secrets = {"DATABASE_PASSWORD": "word", "OPERATOR_TOKEN": "token"}
    services = json.loads(check("docker-compose", "config", "--format=json", cwd=DEPLOY, **secrets))[
        "services"
    ]
    urls = {services[name]["environment"]["INT64BOT_DATABASE_URL"] for name in ("web", "worker")}
    assert urls == {"postgresql://int64bot:word@database/int64bot"}


def test_systemd_accepts_the_units(tmp_path):
    for unit in (DEPLOY / "systemd").iterdir():
        text = unit.read_text().replace("/opt/int64bot/bin/int64bot", sys.executable)  # it must exist
        (tmp_path / unit.name.replace("@", "@1")).write_text(text)
    assert check("systemd-analyze", "verify", *tmp_path.iterdir()) == ""


def test_every_command_line_and_variable_is_one_that_the_bot_knows():
    texts = [file.read_text() for file in (ROOT / "Dockerfile", *DEPLOY.rglob("*.*")) if file.suffix != ".sh"]
    text = "\n".join(texts)
    lists = re.findall(r"^(?:CMD| +command:| +args:) (\[.*\])$", text, re.MULTILINE)
    lines = re.findall(r"(?:bin/|run: )int64bot (.*)", text)
    commands = [*map(yaml.safe_load, lists), *map(shlex.split, lines)]
    assert len(commands) == 9 and all(build_parser().parse_args(command).run for command in commands)
    known = (ROOT / "bot/jobs/environment.py").read_text()
    names = re.findall(r"INT64BOT_(\w+)", text)
    assert [name for name in names if not re.search(rf'\("{name}"|\n    {name.lower()}: .* = ', known)] == []


def test_the_manifest_is_the_one_that_app_create_sends():
    shipped = json.loads((DEPLOY / "github/app-manifest.json").read_text())
    assert shipped == manifest("int64bot", "https://bot.example.org")


def test_the_example_list_only_reports():
    entries = load_watch_list(DEPLOY / "watch.toml", Host()).entries
    assert len(entries) == 20 and {entry.mode for entry in entries} == {"report"}


def test_the_hook_refuses_only_a_commit_that_brings_a_finding(tmp_path):
    hook = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())[0]
    assert all(re.search(hook["files"], f"a{suffix}") for suffix in SUFFIXES)
    git(tmp_path, "init", "--quiet")
    (tmp_path / ".git/hooks/pre-commit").write_text(f"#!/bin/sh\nexec {hook['entry']}\n")
    (tmp_path / ".git/hooks/pre-commit").chmod(0o755)

    def commit(files, *options):
        for name, content in files.items():
            (tmp_path / name).write_text(content)
        git(tmp_path, "add", *files)
        environment = ENVIRONMENT | COMMAND | {"XDG_CACHE_HOME": str(tmp_path / ".git/cache")}
        command = ["git", "commit", "--message=Change", *options]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    assert commit({"first.py": fixed("first")}).returncode == 0
    assert commit({"old.py": faulty("old")}, "--no-verify").returncode == 0
    (tmp_path / "scratch.py").write_text(faulty("scratch"))
    assert commit({"old.py": "# A comment.\n" + faulty("old")}).returncode == 0
    refused = commit({"new.py": faulty("new")})
    assert refused.returncode == 1 and "new_kernel" in refused.stderr and "old_kernel" not in refused.stderr
    refused = commit({"new.py": fixed("new") + "def ("})
    assert refused.returncode == 1 and "`exclude`" in refused.stderr


def test_the_action_in_a_shallow_checkout_of_a_pull_request(tmp_path):
    origin, work = tmp_path / "origin", tmp_path / "work"
    commit_files(origin, {"my ops/old.py": faulty("old")})
    git(origin, "checkout", "--quiet", "-b", "feature")
    commit_files(origin, {"my ops/new.py": faulty("new")})
    git(origin, "checkout", "--quiet", "main")
    commit_files(origin, {"later.py": faulty("later")})
    git(origin, "checkout", "--quiet", "-b", "merge")
    git(origin, "merge", "--quiet", "--no-edit", "feature")
    git(tmp_path, "clone", "--quiet", "--depth=1", origin.as_uri(), work)

    said = []

    def step(**variables):
        outputs = tmp_path / "outputs"
        outputs.write_text("")
        runner = {
            "RUNNER_TEMP": str(tmp_path),
            "GITHUB_OUTPUT": str(outputs),
            "XDG_CACHE_HOME": str(tmp_path),
        }
        inputs = {"PATHS": ".", "SINCE": "auto", "FAIL": "auto", "GITHUB_BASE_REF": "", **variables}
        environment = ENVIRONMENT | COMMAND | runner | inputs
        done = subprocess.run([DEPLOY / "github/scan.sh"], cwd=work, env=environment, capture_output=True)
        said[:] = done.stdout.decode().splitlines()
        return done.returncode, dict(line.split("=", 1) for line in outputs.read_text().splitlines())

    status, outputs = step(GITHUB_BASE_REF="main")
    (result,) = json.loads(Path(outputs["sarif"]).read_text())["runs"][0]["results"]
    assert (status, outputs["fail"]) == (0, "true")
    assert result["locations"][0]["logicalLocations"][0]["name"] == "new_kernel"
    status, outputs = step(PATHS="my ops\n")
    assert (status, outputs["findings"], outputs["fail"]) == (0, "2", "false")
    assert step(PATHS="missing") == (2, {})
    (work / "unlaunched.py").write_text(faulty("unlaunched").partition("\n\n\ndef")[0])
    counts = [step(PATHS="unlaunched.py", CONFIDENCE=level)[1]["findings"] for level in ("", "high")]
    assert counts == ["1", "0"]

    (work / "my ops/a,\nb.py").write_text(fixed("unread") + "def (")
    status, outputs = step(PATHS="my ops")
    assert (status, outputs["findings"], outputs["not-analysed"], outputs["fail"]) == (0, "2", "1", "true")
    assert said[-1].startswith("::error file=my ops/a%2C%0Ab.py,line=1::Not analysed: ")
    assert step(FAIL="false")[1]["fail"] == "false"


@pytest.mark.parametrize("scripts", ["bin", "Scripts"])
def test_the_action_in_a_container_judges_a_merge_group_by_what_it_introduces(scripts, tmp_path):
    base = commit_files(tmp_path / "work", {"old.py": faulty("old")})
    commit_files(tmp_path / "work", {"new.py": faulty("new")})
    if os.geteuid() == 0:
        shutil.chown(tmp_path / "work", "nobody")
    event = {"github.event_name": "merge_group", "github.event.merge_group.base_sha": base}
    runner = Runner(tmp_path / "runner", event, scripts=scripts)
    assert not runner.run(tmp_path / "work")
    assert (runner.context.get("steps.scan.outputs.findings"), runner.uploads) == ("1", []), runner.log


@pytest.mark.parametrize(("inputs", "green"), [({}, True), ({"inputs.upload": "true"}, False)])
def test_without_code_scanning_the_action_fails_only_if_told_to_upload(inputs, green, tmp_path):
    commit_files(tmp_path / "work", {"a.py": fixed("a")})
    runner = Runner(tmp_path / "runner", {"github.event_name": "push", **inputs}, can_upload=False)
    assert (runner.run(tmp_path / "work"), len(runner.uploads)) == (green, 1), runner.log


def test_the_shipped_workflow_can_be_required_and_can_upload_from_a_private_repository():
    workflow = yaml.load((DEPLOY / "github/scan.yml").read_text(), yaml.BaseLoader)
    assert {"pull_request", "merge_group"} <= workflow["on"].keys()
    assert workflow["permissions"] == {"actions": "read", "contents": "read", "security-events": "write"}


def test_the_image_and_the_workflows_ship_one_python():
    text = "".join(
        (ROOT / name).read_text() for name in ("Dockerfile", "action.yml", "deploy/github/watch.yml")
    )
    assert re.findall(r'(?:FROM python:|python-version: ")([\d.]+)', text) == ["3.15"] * 4
