"""The `int64bot` command."""

import argparse
import io
import os
import sys
import traceback
from collections.abc import Sequence
from typing import NoReturn

from bot.errors import UserError
from bot.text.terminal import Style, printable, tell

ERROR = 2
# What a shell reports for a program that SIGINT or SIGPIPE ended.
INTERRUPTED = 130
PIPE_CLOSED = 141


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message} (see `{self.prog} --help`)")


class _ShowVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> NoReturn:
        from importlib.metadata import version  # slower than a small scan

        print(f"int64bot {version('int64bot')}")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    # In here, Ctrl-C during the imports is quiet too.
    from bot.cli.commands import app, doctor, fix, pr, repro, scan, serve, verify, watch, worker

    parser = _Parser(
        prog="int64bot",
        description="Finds 32-bit offset overflow in GPU kernels, fixes it, and opens the pull request.",
    )
    parser.add_argument("--version", action=_ShowVersion, nargs=0, help="show the version and exit")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND")
    for command in (scan, fix, pr, verify, repro, watch, app, serve, worker, doctor):
        command.register(subparsers)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        parser = build_parser()
        args = parser.parse_args(argv)
        if "run" not in args:
            parser.print_help(sys.stderr)
            return ERROR
        status = int(args.run(args))
        sys.stdout.flush()
        return status
    except UserError as error:
        tell("error", str(error), Style.ERROR)
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        _drop_output()
        return PIPE_CLOSED
    except OSError as error:
        _drop_output()
        parts = (error.filename, error.strerror or error)
        tell("error", ": ".join(str(part) for part in parts if part), Style.ERROR)
    except Exception:
        # Python would exit with 1, which means "findings".
        print(printable(traceback.format_exc(), keep="\n"), end="", file=sys.stderr)
        tell("error", "this is a bug in int64bot; please report it with the lines above", Style.ERROR)
    return ERROR


def _drop_output() -> None:
    """Where stdout is what failed, Python would fail on it again as it exits."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
