"""A child process with all that it starts, to be measured and ended as one."""

import os
import signal
from contextlib import suppress

import psutil


class Family:
    """A process group, and every descendant that was seen, since one may leave the group, as git does."""

    def __init__(self, pid: int) -> None:
        self._group, self._known = pid, set[psutil.Process]()
        with suppress(psutil.Error):
            self._known.add(psutil.Process(pid))

    def _members(self) -> set[psutil.Process]:
        found: set[psutil.Process] = set()
        for process in sorted(self._known, key=lambda known: known.pid):  # parents mostly come first
            with suppress(psutil.Error):
                if process not in found and process.is_running():
                    found.update([process, *process.children(recursive=True)])
        self._known = found
        return found

    def resident_bytes(self) -> int:
        total = 0
        for process in self._members():
            with suppress(psutil.Error):
                memory = process.memory_info()
                total += memory.rss - getattr(memory, "shared", 0)  # the system can drop mapped files
        return total

    def kill(self) -> None:
        """A member that calls this goes last."""
        for process in self._members() - {psutil.Process()}:
            with suppress(psutil.Error):
                process.kill()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._group, signal.SIGKILL)
