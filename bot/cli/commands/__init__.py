"""One module a command. Each has `register(subparsers)`, which sets `run(args) -> int`."""

import argparse
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from bot.repo.settings import LARGEST_SIZE

if TYPE_CHECKING:
    Subparsers: TypeAlias = argparse._SubParsersAction[Any]
else:
    Subparsers = argparse.Action

_WHOLE_NUMBER = re.compile(r"[0-9]{1,19}|[0-9]{1,3}([,_][0-9]{3}){1,6}")


def add_assume_option(parser: argparse.ArgumentParser) -> None:
    """Sets `args.assume` to a dict of sizes by name."""
    parser.add_argument(
        "--assume",
        action=_CollectSizes,
        type=_named_size,
        default={},
        metavar="NAME=VALUE",
        help="a size for the worked examples, by its name in the host code (repeatable)",
    )


def add_selection_options(parser: argparse.ArgumentParser) -> None:
    """For the commands that act on the findings that `scan` shows."""
    parser.add_argument("paths", nargs="*", metavar="PATH", help="files or folders (default: .)")
    parser.add_argument(
        "--confidence",
        choices=("high", "medium"),
        default="medium",
        help="the lowest confidence to take (default: medium)",
    )
    add_assume_option(parser)
    add_jobs_option(parser)
    add_cache_option(parser)


def add_jobs_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-j", "--jobs", type=positive, metavar="N", help="processes to use (default: one a core)"
    )


def add_cache_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--no-cache", action="store_true", help="neither use nor keep earlier results")


class _CollectSizes(argparse.Action):
    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: str | Sequence[Any] | None,
        option_string: str | None = None,
    ) -> None:
        assert isinstance(values, tuple)
        name, size = values
        namespace.assume = {**namespace.assume, name: size}


def _named_size(text: str) -> tuple[str, int]:
    name, _, value = (part.strip() for part in text.partition("="))
    if not name or not value:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, such as seq_len=8192, not {text!r}")
    return name, 0 if value == "0" else positive(value)


def positive(text: str) -> int:
    number = int(text.replace(",", "")) if _WHOLE_NUMBER.fullmatch(text) else 0
    if not 0 < number <= LARGEST_SIZE:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 to 2^63 - 1, not {text!r}")
    return number
