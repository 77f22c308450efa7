"""The options of the commands that run a project's code."""

import argparse
import os
import re
import shlex
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from bot.cli.commands import positive
from bot.errors import UserError

if TYPE_CHECKING:
    from bot.evidence.results import Toolchain

RUNS_CODE = "This runs the project's code, in a child process with limits and none of your credentials."


def add_toolchain_options(parser: argparse.ArgumentParser, *, compilers: bool) -> None:
    group = parser.add_argument_group("running the project's code")
    group.add_argument(
        "--python", metavar="PROGRAM", help="the Python with Triton and PyTorch (default: this one)"
    )
    group.add_argument(
        "--timeout", type=_seconds, default=300, metavar="SECONDS", help="for each kernel (default: 300)"
    )
    parser.set_defaults(arch=90, compile_commands=None, nvcc_flags="")
    if compilers:
        group.add_argument("--arch", type=_architecture, default=90, metavar="sm_NN", help="(default: sm_90)")
        group.add_argument(
            "--compile-commands", type=Path, metavar="FILE", help="(default: in the root, or in build/)"
        )
        group.add_argument("--nvcc-flags", default="", metavar="FLAGS", help='as in --nvcc-flags="-Isrc -DX"')


def toolchain_from(args: argparse.Namespace) -> "Toolchain":
    from bot.evidence.build_flags import with_absolute_paths
    from bot.evidence.results import Toolchain

    python = shutil.which(args.python or sys.executable)
    if python is None:
        raise UserError(f"--python: {args.python} is not a program")
    if args.compile_commands and not args.compile_commands.is_file():
        raise UserError(f"--compile-commands: {args.compile_commands} is not a file")
    try:
        flags = with_absolute_paths(shlex.split(args.nvcc_flags), Path.cwd())
    except ValueError as error:
        raise UserError(f"--nvcc-flags: {str(error).lower()}") from error
    jobs = args.jobs or min(os.cpu_count() or 1, 4)  # each may take 8 GiB
    return Toolchain(
        os.path.abspath(python), args.arch, args.timeout, jobs, args.compile_commands, tuple(flags)
    )


def _seconds(text: str) -> int:
    return min(positive(text), 10**6)


def _architecture(text: str) -> int:
    if not (match := re.fullmatch(r"(?:sm_?)?([0-9]{2,3})", text)):
        raise argparse.ArgumentTypeError(f"expected an architecture such as sm_90, not {text!r}")
    return int(match[1])
