"""Carries out the Dockerfile without Docker, in a chroot of a fresh Debian, and then starts the result.

sudo python -m tests.support.image    It needs debootstrap and micromamba, and takes some minutes.
"""

import json
import os
import shlex
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from tests.support.github import StandIn
from tests.support.github.kernels import faulty
from tests.support.service.process import REPOSITORY_ROOT, app_environment, until

PYTHON, DEBIAN = "3.15", "trixie"
BASE = f"python:{PYTHON}-slim-{DEBIAN}"


@dataclass
class Stage:
    root: Path
    variables: dict = field(default_factory=lambda: {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"})
    said: dict = field(default_factory=dict)  # the instructions that only describe the image

    def start(self, command, **variables):
        user = f"--userspec={self.said.get('USER', '0:0')}"
        inside = [shutil.which("chroot"), user, self.root, "env", f"--chdir={self.said.get('WORKDIR', '/')}"]
        return subprocess.Popen([*inside, *command], env=self.variables | variables)


def build(folder):
    subprocess.run(
        ["debootstrap", "--variant=minbase", "--include=ca-certificates", DEBIAN, folder / "base"], check=True
    )
    # Stands in for the Python that the base image has in /usr/local.
    create = ["micromamba", "create", "--yes", "--quiet", "--always-copy", "--relocate-prefix", "/usr/local"]
    subprocess.run([*create, "-p", folder / "python", "-c", "conda-forge", f"python={PYTHON}"], check=True)
    parts = [folder / "python" / name for name in ("bin", "lib", "ssl")]
    subprocess.run(["cp", "-a", *parts, folder / "base/usr/local"], check=True)
    if bundle := os.environ.get("PIP_CERT"):  # behind a proxy with its own authority
        shutil.copy(bundle, folder / "base/tmp/bundle.pem")
    extra = {"DEBIAN_FRONTEND": "noninteractive"} | ({"PIP_CERT": "/tmp/bundle.pem"} if bundle else {})
    text = (REPOSITORY_ROOT / "Dockerfile").read_text().replace("\\\n", "")
    stages = {}
    for line in (line for line in text.splitlines() if line and not line.startswith("#")):
        instruction, _, rest = line.partition(" ")
        words = rest.split()
        if instruction == "FROM":
            assert words[0] == BASE
            stage = stages[words[-1]] = Stage(folder / f"stage-{len(stages)}")
            subprocess.run(["cp", "-a", folder / "base", stage.root], check=True)
        elif instruction == "RUN":
            assert stage.start(["sh", "-c", rest], **extra).wait() == 0, line
        elif instruction == "COPY":
            source = stages[words.pop(0)[7:]].root if words[0].startswith("--from=") else REPOSITORY_ROOT
            target = f"{stage.root}{words[-1]}"
            os.makedirs(os.path.dirname(target), exist_ok=True)
            subprocess.run(["cp", "-a", *(f"{source}/{name}" for name in words[:-1]), target], check=True)
        elif instruction == "ENV":
            stage.variables |= dict(word.split("=", 1) for word in shlex.split(rest))
        else:
            stage.said[instruction] = rest
    return stage


def try_out(image, folder):
    entry, health = (
        json.loads(image.said["ENTRYPOINT"]),
        json.loads(image.said["HEALTHCHECK"].split("CMD")[1]),
    )
    command = [word.replace("0.0.0.0", "127.0.0.1") for word in json.loads(image.said["CMD"])]
    with StandIn(folder / "github") as github:
        variables = app_environment(github, image.root / "run/secrets")
        variables |= {"INT64BOT_PRIVATE_KEY_FILE": "/run/secrets/key.pem"}
        del variables["INT64BOT_DATA_DIR"]
        repository = github.create("acme/kernels", {"a.py": faulty("a")})
        github.app.install(repository)
        server = image.start([*entry, *command], **variables)
        try:
            until(lambda: repository.pulls or server.poll() is not None, "the pull request")
            assert repository.pulls and image.start(health).wait() == 0
        finally:
            server.terminate()
        assert server.wait() == 0
    print(f"As user {image.said['USER']} it opened a pull request, passed its health check and stopped.")


def main():
    with tempfile.TemporaryDirectory() as name:
        image = build(Path(name))
        # What a container's runtime provides: psutil reads /proc, and process pools need /dev/shm.
        (image.root / "dev/shm").chmod(0o1777)
        subprocess.run(["mount", "-t", "proc", "proc", image.root / "proc"], check=True)
        try:
            try_out(image, Path(name))
        finally:
            subprocess.run(["umount", image.root / "proc"], check=True)


if __name__ == "__main__":
    main()
