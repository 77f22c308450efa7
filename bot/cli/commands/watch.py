"""`int64bot watch`: its options. The work is in bot.watch, which is slow to import."""

import argparse
import time
from pathlib import Path

from bot.cli.commands import Subparsers
from bot.cli.commands.serve import add_address_options
from bot.errors import UserError
from bot.text.terminal import printable


def register(subparsers: Subparsers) -> None:
    summary = "scan a list of repositories on a schedule, and write digests"
    parser = subparsers.add_parser(
        "watch",
        help=summary,
        description=f"{summary.capitalize()}. It needs no App, and by default only reports.",
        epilog='The smallest list is: repositories = ["OWNER/REPO"]. '
        "With --once it exits with 1 if a repository failed, and with 2 on an error.",
    )
    parser.add_argument("file", type=Path, metavar="FILE", help="the watch list, in TOML")
    how = parser.add_mutually_exclusive_group()
    how.add_argument("--once", action="store_true", help="run now and exit, as from cron")
    how.add_argument("--check", action="store_true", help="only read the list, and show what it says")
    parser.add_argument(
        "--output", type=Path, metavar="DIR", help="for the digests (default: in the data directory)"
    )
    add_address_options(parser, default_port=None)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from bot.jobs.environment import load_config
    from bot.watch.watch_list import load_watch_list

    if args.port is not None and (args.once or args.check):
        raise UserError("--port is for a watch that keeps running (see `int64bot watch --help`)")
    config = load_config(app="unused")
    watch_list = load_watch_list(args.file, config.host)
    if args.check:
        for entry in watch_list.entries:
            print(printable(f"{entry.mode:<7}{entry.name}  {entry.url}"))
        due = time.gmtime(watch_list.schedule.next_after(time.time()))
        print(f"Schedule: {watch_list.schedule.cron}, next at {time.strftime('%Y-%m-%d %H:%M', due)} UTC.")
        return 0
    if args.once:
        from bot.watch.once import run_once

        return run_once(config, watch_list, args.output)

    from bot.service.server import Role, serve

    serve(config, Role(args.host, args.port, watch_list=args.file, output=args.output))
    return 0
