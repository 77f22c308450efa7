"""Runs the real command on small projects."""

import contextlib
import fcntl
import io
import json
import os
import pty
import struct
import subprocess
import sys
import termios

from bot.cli import main

INT64BOT = [sys.executable, "-P", "-m", "bot.cli"]

KERNEL = """\
import triton
import triton.language as tl


@triton.jit
def scale_kernel(x_ptr, row_stride, hidden_size, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    cols = tl.arange(0, BLOCK)
    start = x_ptr + row * row_stride
    x = tl.load(start + cols, mask=cols < hidden_size)
    tl.store(start + cols, x * 2, mask=cols < hidden_size)
"""
LAUNCH = """

def scale(x):
    n_tokens, hidden_size = x.shape
    scale_kernel[(n_tokens,)](x, x.stride(0), hidden_size, BLOCK=triton.next_power_of_2(hidden_size))
"""
FAULTY = KERNEL + LAUNCH
FIXED = FAULTY.replace("tl.program_id(0)", "tl.program_id(0).to(tl.int64)")
SHORT_INDEX = FAULTY.replace("id(0)", "id(0).to(tl.int16)").replace("row * row_stride", "row * 64")


def write_files(root, files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def int64bot(cwd, *args, env=None, text=True):
    """In this process, to pay for imports once. With `env`, or if it starts others, it gets its own."""
    if env is not None or args[0] not in ("scan", "fix", "pr", "verify", "repro"):
        environment = {**os.environ, **(env or {})}
        return subprocess.run([*INT64BOT, *args], cwd=cwd, env=environment, capture_output=True, text=text)
    out, err = streams = [io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2)]
    with contextlib.chdir(cwd), contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main([os.fspath(arg) for arg in args])
    written = [stream.buffer.getvalue() for stream in streams]
    return subprocess.CompletedProcess(args, status, *(each.decode() if text else each for each in written))


def scan_json(cwd, *args):
    done = int64bot(cwd, "scan", "--format", "json", *args)
    assert done.returncode in (0, 1), done.stderr
    return json.loads(done.stdout)


def on_terminal(command, cwd, env=None, width=100):
    """All that a command writes to a real pseudo-terminal."""
    screen, device = pty.openpty()
    fcntl.ioctl(device, termios.TIOCSWINSZ, struct.pack("4H", 24, width, 0, 0))
    environment = {**os.environ, "TERM": "xterm", **(env or {})}
    with subprocess.Popen(command, cwd=cwd, env=environment, stdout=device, stderr=device):
        os.close(device)
        output = b""
        with contextlib.suppress(OSError):  # how Linux says that the other side has closed
            while chunk := os.read(screen, 65536):
                output += chunk
    os.close(screen)
    return output.decode().replace("\r\n", "\n")
