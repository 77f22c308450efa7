"""One module a command. Each has `register(subparsers)`, which sets `run(args) -> int`."""

import argparse
from typing import Any, TypeAlias

from bot.text.numbers import A_SIZE, read_size
from rewriters import Confidence

Subparsers: TypeAlias = "argparse._SubParsersAction[Any]"


def add_choice_options(parser: argparse.ArgumentParser, usual: str = "the settings', or medium") -> None:
    """For every command that acts on findings."""
    parser.add_argument(
        "--operation",
        action="append",
        default=[],
        dest="operations",
        metavar="NAME",
        help="only this operation, as `scan` names it, whatever its confidence (repeatable)",
    )
    parser.add_argument(
        "--confidence",
        choices=[each.value for each in Confidence],
        help=f"the lowest confidence to take (default: {usual})",
    )
    parser.add_argument(
        "--assume",
        action="append",
        type=named_size,
        default=[],
        metavar="NAME=VALUE",
        help="a size for the worked examples, by its name in the code, as in seq_len=128k (repeatable)",
    )
    parser.add_argument(
        "-j", "--jobs", type=positive, metavar="N", help="processes to use (default: one a core)"
    )
    parser.add_argument("--no-cache", action="store_true", help="neither use nor keep earlier results")


def add_selection_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="files or folders (default: .)")
    add_choice_options(parser)


def named_size(text: str) -> tuple[str, int]:
    name, _, value = (part.strip() for part in text.partition("="))
    if not name or not value:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, such as seq_len=8192, not {text!r}")
    return name, 0 if value == "0" else positive(value)


def positive(text: str) -> int:
    if number := read_size(text):
        return number
    raise argparse.ArgumentTypeError(f"expected {A_SIZE}, not {text!r}")
