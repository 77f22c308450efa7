"""A small disk of our own, which can be filled. It is a tmpfs that only its process can see."""

import errno
import os
import shutil
import subprocess
from contextlib import contextmanager


def with_disk(folder, mebibytes, command):
    """`command`, with the disk mounted on `folder`. Others reach it under /proc/PID/root."""
    as_user = [] if os.geteuid() == 0 else ["--map-current-user", "--keep-caps"]
    script = f'mkdir -p "$0" && mount -t tmpfs -o size={mebibytes}m,mode=755 small "$0" && exec "$@"'
    return ["unshare", "--mount", *as_user, "sh", "-c", script, str(folder), *command]


def can_mount(folder):
    works = shutil.which("unshare") and subprocess.run(with_disk(folder, 1, ["true"])).returncode == 0
    return bool(works)


@contextmanager
def full(folder):
    """Gives a function that takes up whatever has been freed since."""
    assert folder.stat().st_dev != folder.parent.stat().st_dev, "this is not a disk of our own"

    def fill():
        try:
            while True:
                filler.write(bytes(2**20))
        except OSError as error:
            assert error.errno == errno.ENOSPC

    with (folder / "filler").open("wb", buffering=0) as filler:
        fill()
        try:
            yield fill
        finally:
            (folder / "filler").unlink()
