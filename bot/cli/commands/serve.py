"""`int64bot serve`: its options. The work is in bot.service, which is slow to import."""

import argparse
from pathlib import Path

from bot.cli.commands import Subparsers


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "serve",
        help="run the GitHub App's webhook service",
        description="Run the GitHub App's webhook service, with a worker in the same process.",
        epilog="It needs the credentials that `int64bot app create` stores, or INT64BOT_APP_ID, "
        "INT64BOT_PRIVATE_KEY_FILE and INT64BOT_WEBHOOK_SECRET.",
    )
    add_address_options(parser, default_port=8000)
    parser.add_argument("--watch", type=Path, metavar="FILE", help="run this watch list on its schedule too")
    parser.add_argument("--no-worker", action="store_true", help="leave all jobs to `int64bot worker`")
    parser.set_defaults(run=run)


def add_address_options(parser: argparse.ArgumentParser, default_port: int | None) -> None:
    about = "(default: %(default)s)" if default_port else "serve health, metrics and the status page here"
    parser.add_argument("--host", default="127.0.0.1", metavar="H", help="(default: %(default)s)")
    parser.add_argument("--port", type=port, default=default_port, metavar="N", help=about)


def port(text: str) -> int:
    if not 0 <= int(text) <= 65_535:
        raise ValueError(text)
    return int(text)


def run(args: argparse.Namespace) -> int:
    from bot.jobs.environment import load_config

    config = load_config()  # before the slow imports, so that a mistake is told at once

    from bot.service.server import Role, serve

    serve(config, Role(args.host, args.port, webhook=True, works=not args.no_worker, watch_list=args.watch))
    return 0
