"""Runs the examples of the README and the manual, whichever they are, on a small repository.

The output in a block that opens with "```console exact" must be the real one; `...` stands for any lines.
"""

import re
import shlex
import tomllib
from pathlib import Path

import pytest
import yaml

from bot.cli import build_parser
from bot.github.host import Host
from bot.repo.settings import parse_settings
from bot.watch.watch_list import load_watch_list
from tests.support.command_line import FAULTY, FIXED, int64bot, write_files
from tests.support.github.kernels import faulty
from tests.support.github.operations import autograd
from tests.support.repositories import commit_files, git

ROOT = Path(__file__).parents[1]
BLOCKS = [
    (f"{page.stem}-{number}", kind, text)
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")))
    for number, (kind, text) in enumerate(re.findall(r"^```(.*)\n((?s:.*?))^```", page.read_text(), re.M), 1)
]
CUDA = "__global__ void fill(float* x, int hidden_size) { x[blockIdx.x * hidden_size] = 0; }\n"


def blocks(*kinds, holding=""):
    chosen = [block for block in BLOCKS if block[1] in kinds and re.search(holding, block[2], re.M)]
    assert chosen
    return pytest.mark.parametrize(("kind", "text"), [pytest.param(*rest, id=name) for name, *rest in chosen])


@pytest.fixture
def repository(tmp_path):
    commit_files(root := tmp_path / "kernels", {"scale.py": FAULTY, **autograd("norm")})
    git(root, "update-ref", "refs/remotes/origin/main", "HEAD")
    return root


def commands_in(kind, text):
    """Each as its words, with the output that the page shows."""
    text = text.replace("\\\n", " ")
    shown = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.M)
    for line, output in shown if kind.startswith("console") else ((line, "") for line in text.splitlines()):
        for command in re.split(r" (?:&&|\|\|?|;) ", line.partition(" #")[0]):
            words = shlex.split(command.partition(" > ")[0], comments=True)
            yield [word for word in words if not re.match("[A-Z0-9_]+=", word) or word != words[0]], output


def run_offline(words, repository):
    """With a kernel wherever it names one. None if it needs a server, a compiler or a GPU."""
    args = vars(build_parser().parse_args(words))
    paths = [*args.get("sources", ()), *args.get("paths", ())]
    previews = args.get("dry_run") and args["target"] == "." and not (args["verify"] or args["repro"])
    if not (words[0] in ("scan", "fix") or previews) or any(":" in path for path in paths):
        return None
    for path in (path for path in paths if not (repository / path).exists()):
        file = path if Path(path).suffix else f"{path}/kernel.py"
        write_files(repository, {file: faulty("kernel") if file.endswith(".py") else CUDA})
    for name in set(args["operations"]) - {"scale", "Norm"}:
        place = repository / (paths or ["."])[0]
        with open(place / f"{name}.py" if place.is_dir() else place, "a") as file:
            file.write(faulty(name))
    done = int64bot(repository, *words)
    assert done.returncode in (0, 1) and (done.stdout or done.stderr or args["since"]), done.stderr
    return done


@blocks("sh", "bash", "console", "console exact", holding=r"^(\$ )?(int64bot|make|python -m) ")
def test_commands_are_understood_and_run_where_they_need_nothing_else(kind, text, repository):
    for words, output in commands_in(kind, text):
        match words:
            case ["int64bot", *rest] if "--help" not in rest and "--version" not in rest:
                done = run_offline(rest, repository)
                if kind == "console exact":
                    pattern = re.escape(output).replace(re.escape("...\n"), r"(?:.*\n)*")
                    assert re.fullmatch(pattern, done.stdout + done.stderr), done.stdout + done.stderr
            case ["make", target]:
                assert f"\n{target}:" in (ROOT / "Makefile").read_text()
            case ["python", "-m", module, *_] if module.startswith(("benchmarks.", "tests.")):
                assert (ROOT / f"{module.replace('.', '/')}.py").is_file()


@blocks("toml")
def test_settings_and_watch_lists_load(kind, text, tmp_path):
    if "repositories" in tomllib.loads(text):
        assert load_watch_list(write_files(tmp_path, {"list.toml": text}) / "list.toml", Host()).entries
    else:
        assert parse_settings(text.encode()) != parse_settings(b"")


@blocks("python", holding="^from rewriters import")
def test_the_api_mends_a_kernel(kind, text, repository, monkeypatch):
    monkeypatch.chdir(repository)
    exec(text, {})
    assert (repository / "scale.py").read_text() == FIXED


@blocks("yaml", holding="^repos:")
def test_the_hooks_run_with_their_arguments(kind, text, repository):
    entries = {
        hook["id"]: hook["entry"] for hook in yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    }
    git(write_files(repository, {"new.py": faulty("new")}), "add", "new.py")
    for hook in yaml.safe_load(text)["repos"][0]["hooks"]:
        done = run_offline([*entries[hook["id"]].split()[1:], *hook.get("args", ())], repository)
        assert done.returncode == 1 and "new_kernel" in done.stdout
