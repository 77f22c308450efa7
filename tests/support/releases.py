"""Pinned releases from PyPI, downloaded when first needed. Nothing in them is run.

`python -m tests.support.releases NAME==VERSION` prints the folder.
"""

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

CACHE = Path(__file__).resolve().parents[2] / ".cache" / "releases"


def release(requirement):
    """The unpacked wheel of `name==version`. Tests share it, so copy it before changing it."""
    folder = CACHE / requirement.replace("==", "-")
    if folder.exists():
        return folder
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        download = [sys.executable, "-m", "pip", "download", "--quiet", "--disable-pip-version-check"]
        only_this_wheel = ["--no-deps", "--only-binary", ":all:", "--ignore-requires-python"]
        subprocess.run([*download, *only_this_wheel, "--dest", scratch, requirement], check=True)
        (wheel,) = Path(scratch).glob("*.whl")
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(Path(scratch, "unpacked"))
        try:
            Path(scratch, "unpacked").rename(folder)
        except OSError:
            if not folder.exists():  # else a parallel test was quicker
                raise
    return folder


if __name__ == "__main__":
    print(release(sys.argv[1]))
