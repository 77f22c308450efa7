"""`int64bot worker`: its options. The work is in bot.service, which is slow to import."""

import argparse

from bot.cli.commands import Subparsers
from bot.cli.commands.serve import add_address_options


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "worker",
        help="run one more worker for the service",
        description="Run jobs from the database that INT64BOT_DATABASE_URL names, beside any other workers.",
        epilog="Without the App's credentials it takes only the jobs of watch lists.",
    )
    add_address_options(parser, default_port=None)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from bot.jobs.environment import load_config

    config = load_config(app="if set")

    from bot.service.server import Role, serve

    serve(config, Role(args.host, args.port))
    return 0
