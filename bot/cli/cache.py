"""Where the command line keeps a checkout's results between scans."""

import contextlib
import hashlib
import os
import time
from pathlib import Path

_KEPT_SECONDS = 30 * 24 * 3600


def cache_for(root: Path) -> Path | None:
    """In the user's cache folder, never in the checkout, whose content is untrusted."""
    home = os.environ.get("XDG_CACHE_HOME", "")
    home = home if os.path.isabs(home) else os.path.expanduser("~/.cache")
    if not os.path.isabs(home):
        return None
    folder = Path(home, "int64bot", "results", hashlib.sha256(os.fsencode(root)).hexdigest()[:24])
    if not os.path.isdir(folder):
        _drop_old(folder.parent)
    return folder


def _drop_old(parent: Path) -> None:
    with contextlib.suppress(OSError):
        for folder in os.scandir(parent):
            if folder.stat(follow_symlinks=False).st_mtime < time.time() - _KEPT_SECONDS:
                import shutil

                shutil.rmtree(folder, ignore_errors=True)
