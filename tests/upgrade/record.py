"""Records what a release leaves behind, for `test_upgrade.py`. In a checkout of that release:

PYTHONPATH=. python PATH/TO/record.py FOLDER
"""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.command_line import INT64BOT
from tests.support.github import StandIn
from tests.support.github.kernels import KERNEL, faulty
from tests.support.repositories import git
from tests.support.service.process import Server
from tests.support.service.world import SETTINGS, World

CUDA = """\
__global__ void clear(float* out, int hidden_size) {
  int token = blockIdx.x;
  out[token * hidden_size + threadIdx.x] = 0;
}
void launch(torch::Tensor out) {
  int hidden_size = out.size(-1);
  int num_tokens = out.numel() / hidden_size;
  clear<<<num_tokens, 256>>>(out.data_ptr<float>(), hidden_size);
}
"""
ONE_EACH = {SETTINGS: "[pull_request]\nmax_files = 1\nmax_open = 9\n"}
PULL_FIELDS = ("author", "head_branch", "title", "body", "state", "merged", "base_commit", "closed_at")


def kernels(*names):
    return {f"{name}.py": faulty(name) for name in names}


def halves(name):
    """One operation whose kernels are in two files, and so in two pull requests."""
    kernel, _, launcher = KERNEL.partition("\n\n\ndef NAME(")
    files = {f"{name}_{n}.py": kernel.replace("NAME", f"{name}_{n}") + "\n" for n in (1, 2)}
    *head, launch = f"def {name}({launcher}".splitlines(keepends=True)
    imports = [f"from {name}_{n} import {name}_{n}_kernel\n" for n in (1, 2)]
    launches = [launch.replace("NAME", f"{name}_{n}") for n in (1, 2)]
    return files | {f"{name}.py": "".join(["import torch\nimport triton\n", *imports, *head, *launches])}


def pull_of(repository, path):
    return next(pull for pull in repository.pulls if repository.changed_by(pull.commit) == [path])


def record(folder, scratch):
    with StandIn(scratch / "github") as github, Server(github, scratch, forked=False) as server:
        world = World(server)
        files = kernels("merged", "reverted", "refused", "open") | halves("split") | {"refused.cu": CUDA}
        installed = world.installed(files | ONE_EACH, "maintainer/installed")
        for path in ("refused.py", "refused.cu"):
            world.close(pull_of(installed, path))
        for path in ("merged.py", "reverted.py"):
            world.merge(pull_of(installed, path))
        world.push(installed, kernels("reverted"))
        theirs = world.propose(installed, kernels("ignored"))
        world.comment(theirs, "/int64bot ignore")
        world.merge(theirs)

        watched = github.create("maintainer/watched", kernels("refused", "open") | ONE_EACH)
        (scratch / "kernels.toml").write_text('mode = "pr"\nrepositories = ["maintainer/watched"]')
        server.kill()
        environment = server.environment | {"GITHUB_TOKEN": github.token_for("maintainer")}
        subprocess.run(
            [*INT64BOT, "watch", "kernels.toml", "--once"], cwd=scratch, env=environment, check=True
        )
        pull_of(watched, "refused.py").close()

        pulls = {}
        for repository in (installed, watched):
            pulls[repository.name] = [
                {"last_commit": pull.commit, **{name: getattr(pull, name) for name in PULL_FIELDS}}
                for pull in repository.pulls
            ]
            for pull in repository.pulls:  # as on GitHub, where a closed one keeps its commit
                git(
                    repository.folder,
                    "fetch",
                    "--quiet",
                    pull.head.folder,
                    f"+{pull.commit}:refs/pull/{pull.number}/head",
                )
            git(
                repository.folder,
                "bundle",
                "create",
                "--quiet",
                folder / f"{repository.name}.bundle",
                "--all",
            )
        state = {"installation": github.app.installation_of(installed).id, "url": github.url, "pulls": pulls}
        (folder / "github.json").write_text(json.dumps(state, indent=1) + "\n")
        dump = sqlite3.connect(server.data / "int64bot.sqlite").iterdump()
        (folder / "database.sql").write_text("\n".join(dump) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        record(Path(os.path.abspath(sys.argv[1])), Path(temporary))
