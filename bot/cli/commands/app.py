"""`int64bot app create`: its options."""

import argparse

from bot.cli.commands import Subparsers
from bot.cli.commands.serve import port


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("app", help="set up the GitHub App", description="Set up the GitHub App.")
    create = parser.add_subparsers(metavar="ACTION", required=True).add_parser(
        "create",
        help="register a new App",
        description="Register a new App in your browser, and store its credentials in the data directory.",
        epilog="For GitHub Enterprise Server, set INT64BOT_API_URL.",
    )
    create.add_argument(
        "--url", required=True, help="the address at which GitHub will reach `int64bot serve`"
    )
    create.add_argument("--org", help="the organisation that will own the App (default: your account)")
    create.add_argument("--name", default="int64bot", help="GitHub lets you change it (default: %(default)s)")
    create.add_argument("--public", action="store_true", help="let any account install it")
    create.add_argument("--port", type=port, default=0, metavar="N", help="for the page on this machine")
    create.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from bot.service.registration import manifest, register_app

    register_app(manifest(args.name, args.url, public=args.public), args.org, args.port)
    return 0
