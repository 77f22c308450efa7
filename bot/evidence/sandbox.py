"""Runs a command that executes a scanned project's code: within limits, and without our credentials.

This contains accidents. It is no defence against hostile code, which can still open files and sockets.
"""

import os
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

from bot.errors import UserError
from bot.processes import Family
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
    memory_bytes: int = 8 * 2**30  # resident, of all processes with their output: CUDA reserves far more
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
    with (
        tempfile.TemporaryDirectory(prefix="int64bot-home-", ignore_cleanup_errors=True) as home,
        tempfile.TemporaryFile() as stdout,
        tempfile.TemporaryFile() as stderr,
    ):
        try:
            child = subprocess.Popen(
                command,
                cwd=cwd or home,
                env={**_environment(home), **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise UserError(f"cannot run {command[0]}: {getattr(error, 'strerror', error)}") from error
        with child:
            family = Family(child.pid)
            try:
                exceeded = _supervise(child, family, [stdout, stderr], limits)
            finally:
                family.kill()
        return Outcome(child.returncode, _tail(stdout, limits), _tail(stderr, limits), exceeded, limits)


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
    child: subprocess.Popen[bytes], family: Family, outputs: Sequence[IO[bytes]], limits: Limits
) -> Exceeded | None:
    deadline = time.monotonic() + limits.seconds
    while time.monotonic() < deadline:
        with suppress(subprocess.TimeoutExpired):
            child.wait(_WATCH_SECONDS)
            return None
        if family.resident_bytes() + sum(map(_size, outputs)) > limits.memory_bytes:
            return "memory"
    return "time"


def _size(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size


def _tail(file: IO[bytes], limits: Limits) -> str:
    start = max(_size(file) - limits.output_bytes, 0)
    return os.pread(file.fileno(), _size(file) - start, start).decode(errors="replace")
