"""`int64bot doctor`: its options."""

import argparse

from bot.cli.commands import Subparsers
from bot.text.terminal import printable

EXIT_UNWELL = 1


def register(subparsers: Subparsers) -> None:
    summary = "check the App's credentials and permissions, the database and git"
    subparsers.add_parser(
        "doctor", help=summary, description=f"Run before `serve`, to {summary}."
    ).set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from bot.service.doctor import examine

    status = 0
    for subject, well, detail in examine():
        print(printable(f"{'ok' if well else 'FAIL':<5}{subject:<14}{detail}"), flush=True)
        status = status if well else EXIT_UNWELL
    return status
