"""`int64bot pr`: its options. The work is in bot.github, which is slow to import."""

import argparse

from bot.commands import Subparsers, add_assume_option


def register(subparsers: Subparsers) -> None:
    summary = "open or update a pull request with the high-confidence fixes"
    parser = subparsers.add_parser(
        "pr",
        help=summary,
        description=f"{summary.capitalize()}. It shows the change and asks before it sends anything.",
        epilog="The token comes from GITHUB_TOKEN or GH_TOKEN. For GitHub Enterprise, set INT64BOT_API_URL.",
    )
    parser.add_argument("target", metavar="OWNER/REPO|PATH", help="a repository, or a checkout of one")
    parser.add_argument("--fork", action="store_true", help="send from your fork, creating it if need be")
    parser.add_argument(
        "--path",
        action="append",
        default=[],
        dest="paths",
        metavar="P",
        help="only this file or folder of the repository (repeatable)",
    )
    add_assume_option(parser)
    parser.add_argument("--dry-run", action="store_true", help="print title, body and diff, and send nothing")
    parser.add_argument("-y", "--yes", action="store_true", help="send without asking")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from bot.github.session import preview, send
    from bot.github.target import resolve_target

    target = resolve_target(args.target, args.paths)
    if args.dry_run:
        return preview(target, args.assume)
    return send(target, args.assume, fork=args.fork, ask=not args.yes)
