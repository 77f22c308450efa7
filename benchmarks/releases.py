"""The pinned releases that accuracy is measured on. They are downloaded when first needed."""

import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.support.releases import CACHE, release

WHEELS = ["liger-kernel==0.8.1", "fla-core==0.6.2", "megatron-core==0.16.1", "gsplat==1.5.3", "sglang==1.0.1"]
ARCHIVES = [
    "mamba-ssm==2.3.2.post1",
    "causal-conv1d==1.7.0",
    "deepspeed==0.20.3",
    "flash-attn==2.8.3.post2",
    "vllm==0.35.0",
]
# Small PyTorch extensions, which `compile_releases` and `cure` build.
EXTENSIONS = [
    "mmcv==2.2.0",
    "rwkv==0.8.32",
    "torch-points-kernels==0.7.0",
    "torch-sparse==0.6.18",
]
# Submodules, and a second copy of the release's own files. A checkout has neither.
COPIES = {"flash-attn": ["csrc/cutlass", "csrc/composable_kernel"], "deepspeed": ["deepspeed/ops/csrc"]}


def releases(names=()):
    """Each release's name and folder: of all, or of those that `names` has."""
    for requirement in [*WHEELS, *ARCHIVES]:
        name = requirement.partition("==")[0]
        if not names or name in names:
            yield name, pinned(requirement)


def pinned(requirement):
    """The folder of `name==version`: its source archive if a list above says so, or else its wheel."""
    return _archive(requirement) if requirement in ARCHIVES + EXTENSIONS else release(requirement)


def _archive(requirement):
    folder = CACHE / requirement.replace("==", "-")
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            # Unlike pip, unearth does not run `setup.py`.
            download = [sys.executable, "-m", "unearth", "--no-binary", requirement, "--download", scratch]
            subprocess.run(download, check=True, stdout=subprocess.DEVNULL)
            with tarfile.open(next(Path(scratch).glob("*.tar.gz"))) as archive:
                archive.extractall(Path(scratch, "unpacked"), filter="data")
            unpacked = next(Path(scratch, "unpacked").iterdir())
            for copy in COPIES.get(requirement.partition("==")[0], ()):
                shutil.rmtree(unpacked / copy)
            unpacked.rename(folder)
    return folder
