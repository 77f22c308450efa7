"""`int64bot pr`: its options. The work is in bot.publish, which is slow to import."""

import argparse
from dataclasses import replace

from bot.cli.commands import Subparsers, add_choice_options
from bot.cli.commands.toolchain import RUNS_CODE, add_toolchain_options, toolchain_from
from bot.text.terminal import Style, tell
from rewriters.findings import Family


def register(subparsers: Subparsers) -> None:
    summary = "open or update a pull request that mends whole operations"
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
        help="only the operations in this file or folder of the repository (repeatable)",
    )
    add_choice_options(parser, usual="high")
    parser.add_argument("--dry-run", action="store_true", help="print title, body and diff, and send nothing")
    parser.add_argument("-y", "--yes", action="store_true", help="send without asking")
    parser.add_argument(
        "--fixes",
        choices=("overflow", "blocks"),
        default="overflow",
        help="casts, or masks and ranges: each has its own pull request (default: overflow)",
    )
    parser.add_argument(
        "--verify",
        action="store_true",
        help=f"compile the kernels, and drop the fixes that fail. {RUNS_CODE}",
    )
    parser.add_argument("--repro", action="store_true", help="likewise run them on a GPU, and offer a test")
    parser.add_argument("--add-tests", action="store_true", help="commit a test for each Triton operation")
    add_toolchain_options(parser, compilers=True)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from bot.cli.sending import preview, send
    from bot.cli.target import resolve_target
    from bot.publish.policy import Policy

    target = resolve_target(args.target, args.paths)
    examiner = None
    if args.verify or args.repro or args.add_tests:
        from bot.evidence.gathering import Examiner

        tools = replace(toolchain_from(args), build_root=target.checkout)
        examiner = Examiner(tools, compiles=args.verify, runs=args.repro, adds_tests=args.add_tests)
    if args.verify or args.repro:
        tell("note", RUNS_CODE, Style.NOTE)
    policy = Policy(
        family=Family(args.fixes),
        chosen_by_hand=bool(set(target.paths) - {"."} or args.operations),
        examiner=examiner,
    )
    return (preview if args.dry_run else send)(target, policy, args)
