"""Runs a command that executes a scanned project's code: within limits, and without our credentials.

This contains accidents. It is no defence against hostile code, which can still open files and sockets.
"""

import os
import selectors
import signal
import site
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal

import psutil

from bot.errors import UserError
from bot.text.numbers import gib

# What compilers, interpreters and GPU drivers need to find their parts. Nothing else is passed on.
INHERITED = (
    *("PATH", "LANG", "LC_ALL", "LC_CTYPE", "LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "CC", "CXX"),
    *("PYTHONPATH", "VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_ROOT", "PYENV_VERSION"),
    *("CUDA_HOME", "CUDA_PATH", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "NVCC_CCBIN"),
    *("ROCM_PATH", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"),
    *("TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH", "TRITON_CUOBJDUMP_PATH", "TRITON_LIBCUDA_PATH"),
)
_WATCH_SECONDS = 0.25

Exceeded = Literal["time", "memory"]


@dataclass(frozen=True)
class Limits:
    seconds: float = 600
    memory_bytes: int = 8 * 2**30  # resident, all processes together: CUDA and LLVM reserve far more
    output_bytes: int = 2**20  # how much is kept of the end of each stream


@dataclass(frozen=True)
class Outcome:
    status: int  # negative for a signal
    stdout: str
    stderr: str
    exceeded: Exceeded | None
    limits: Limits

    @property
    def ok(self) -> bool:
        return self.status == 0 and self.exceeded is None

    @property
    def ending(self) -> str:
        """How it ended, as words to follow the program's name."""
        if self.exceeded == "time":
            return f"took more than {self.limits.seconds:g} s"
        if self.exceeded == "memory":
            return f"needed more than {gib(self.limits.memory_bytes)} of memory"
        if self.status < 0:
            return f"was ended by a signal ({signal.strsignal(-self.status) or -self.status})"
        return f"exited with status {self.status}"


def run(
    command: Sequence[str | Path],
    limits: Limits,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> Outcome:
    """`env` adds variables. HOME, which is also the default `cwd`, is empty, and is removed afterwards."""
    with tempfile.TemporaryDirectory(prefix="int64bot-home-", ignore_cleanup_errors=True) as home:
        try:
            child = subprocess.Popen(
                command,
                cwd=cwd or home,
                env={**_environment(home), **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise UserError(f"cannot run {command[0]}: {getattr(error, 'strerror', error)}") from error
        with child, selectors.DefaultSelector() as pipes:
            family = _Family(child.pid)
            stdout, stderr = (_Tail(pipe, pipes, limits) for pipe in (child.stdout, child.stderr))
            try:
                exceeded = _supervise(child, family, pipes, limits)
            finally:
                family.kill()
            deadline = time.monotonic() + 1  # a process that got away may write for ever
            while _read(pipes, 0) and time.monotonic() < deadline:
                pass
        return Outcome(child.returncode, stdout.text(), stderr.text(), exceeded, limits)


def _environment(home: str) -> dict[str, str]:
    return {
        "PYENV_ROOT": os.path.expanduser("~/.pyenv"),  # these two would otherwise follow HOME
        "PYTHONUSERBASE": site.getuserbase(),
        **{name: os.environ[name] for name in INHERITED if name in os.environ},
        "HOME": home,
        "TMPDIR": home,
        "PYTHONDONTWRITEBYTECODE": "1",  # leave the checkout as it is
    }


def _supervise(
    child: subprocess.Popen[bytes], family: "_Family", pipes: selectors.BaseSelector, limits: Limits
) -> Exceeded | None:
    started = looked = time.monotonic()
    while child.poll() is None:
        if pipes.get_map():
            _read(pipes, _WATCH_SECONDS)
        else:
            with suppress(subprocess.TimeoutExpired):
                child.wait(_WATCH_SECONDS)
        now = time.monotonic()
        if now - started > limits.seconds and child.poll() is None:
            return "time"
        if now - looked >= _WATCH_SECONDS:
            looked = now
            if family.resident_bytes() > limits.memory_bytes:
                return "memory"
    return None


class _Tail:
    """The end of what comes through a pipe."""

    def __init__(self, pipe: IO[bytes] | None, pipes: selectors.BaseSelector, limits: Limits) -> None:
        assert pipe is not None
        self._kept = bytearray()
        self._size = limits.output_bytes
        pipes.register(pipe, selectors.EVENT_READ, self)

    def add(self, data: bytes) -> None:
        self._kept += data
        del self._kept[: max(0, len(self._kept) - self._size)]

    def text(self) -> str:
        return self._kept.decode(errors="replace")


def _read(pipes: selectors.BaseSelector, seconds: float) -> bool:
    ready = pipes.select(seconds) if pipes.get_map() else []
    for key, _ in ready:
        if data := os.read(key.fd, 2**16):
            key.data.add(data)
        else:
            pipes.unregister(key.fileobj)
    return bool(ready)


class _Family:
    """A process group, and every descendant that was seen, since one may leave the group."""

    def __init__(self, pid: int) -> None:
        self._group = pid
        self._known = {psutil.Process(pid)}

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
        members = self._members()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._group, signal.SIGKILL)
        for process in members:
            with suppress(psutil.Error):
                process.kill()
