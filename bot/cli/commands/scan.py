"""`int64bot scan`: reports, and changes nothing."""

import argparse
import contextlib
import json
import os
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace

from bot.cli.commands import Subparsers, add_choice_options
from bot.cli.output.json_report import json_report
from bot.cli.output.lines import concise_report, github_report
from bot.cli.output.overview import overview, rows_of
from bot.cli.output.text import command_line, text_report
from bot.cli.scanning import chosen, scanned, tell_gaps
from bot.errors import UserError
from bot.repo.checkout import group_by_root
from bot.repo.results import Result
from bot.text.numbers import counted
from bot.text.terminal import Style, Terminal, progress_line, tell

_URL = re.compile(r"[a-zA-Z][\w+.-]*://|[\w.-]+@[\w.-]+:")
_FOR_PEOPLE = ("text", "overview", "full")


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "scan",
        help="report offsets that overflow 32 bits",
        description="Report offsets that overflow 32 bits, and the size at which each does.",
        epilog="Exits with 1 if there are findings or GPU code was not analysed, and with 2 on an error.",
    )
    parser.add_argument(
        "sources", nargs="*", metavar="PATH|URL", help="files, folders or git URLs (default: .)"
    )
    parser.add_argument(
        "--format",
        choices=(*_FOR_PEOPLE, "concise", "github", "json", "sarif"),
        default="text",
        help="the default, text, is the top of the overview for a whole repository, and otherwise full",
    )
    add_choice_options(parser)
    parser.add_argument(
        "--all", action="store_const", dest="confidence", const="low", help="the same as --confidence low"
    )
    parser.add_argument(
        "--since",
        metavar="REV",
        help="show only what the work tree has introduced since it left REV, as in a pull request",
    )
    parser.add_argument("--tracked", action="store_true", help="with --since: leave untracked files out")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    if args.tracked and args.since is None:
        raise UserError("--tracked needs --since (see `int64bot scan --help`)")
    sources = list(dict.fromkeys(args.sources or ["."]))
    urls = [source for source in sources if _URL.match(source) and not os.path.lexists(source)]
    checkouts = group_by_root(source for source in sources if source not in urls)
    labels = {}
    with contextlib.ExitStack() as clones:
        for url in urls:
            from bot.repo.git import Remote, temporary_clone

            remote = Remote.named(url)  # its address holds no credentials
            if sys.stderr.isatty():
                tell("cloning", remote.url, Style.NOTE)
            clone = clones.enter_context(temporary_clone(remote, history=args.since is not None))
            label = "/".join(re.split(r"[/:]+", remote.url.rstrip("/").removesuffix(".git"))[-2:])
            checkouts[clone], labels[clone] = ["."], label if len(sources) > 1 else ""
        bases: list[list[str | None]] = []
        if args.since is not None:  # a wrong name is told before a long scan
            from bot.repo.since.base import base_commits

            bases = [base_commits(root, args.since) for root in checkouts]
        scans = {
            root: scanned(root, paths, args, keep=root not in labels) for root, paths in checkouts.items()
        }
        results = chosen([Result(scan, label=labels.get(root)) for root, scan in scans.items()], args)
        if bases:
            results = [_introduced(*pair, args.tracked) for pair in zip(results, bases, strict=True)]
        everything = all("." in paths for paths in checkouts.values()) and not (bases or args.operations)
        for line in _report(results, args, everything):
            print(line)
    sys.stdout.flush()
    for result in results if args.format not in ("concise", "github") else ():
        for each in result.scan.report.unused_ignores:
            tell("warning", f"{result.display(each.path)}:{each.line}:{each.column}: {each.reason}")
    if args.format not in _FOR_PEOPLE:
        tell_gaps(results)
    return int(any(result.findings or result.scan.gaps for result in results))


def _introduced(result: Result, bases: Sequence[str | None], tracked_only: bool) -> Result:
    from bot.repo.since.change import find_change
    from bot.repo.since.findings import narrowed

    scan = result.scan
    for base in bases:
        with progress_line("Comparing") as progress:
            change = find_change(scan.tree, base, tracked_only=tracked_only)
            scan = narrowed(scan, change, result.least, progress)
    if older := len(result.findings) - len(scan.report.findings):
        left_out = counted(older, "finding")
        tell("note", f"--since leaves out {left_out} that the change did not bring", Style.NOTE)
    return replace(result, scan=scan)


def _report(results: Sequence[Result], args: argparse.Namespace, everything: bool) -> Iterable[str]:
    match args.format:
        case "json":
            return [json.dumps(json_report(results), indent=2)]
        case "sarif":
            from bot.cli.output.sarif import sarif_log

            return [json.dumps(sarif_log(results), indent=2)]
        case "concise":
            return concise_report(results)
        case "github":
            return github_report(results)
        case "overview":
            return overview(results, Terminal(sys.stdout), args.sources, one_screen=False)
        case "text" if everything and len(rows_of(results)) > 1:
            return overview(results, Terminal(sys.stdout), args.sources, one_screen=True)
    options = [word for name in args.operations for word in ("--operation", name)]
    options += ["--confidence", args.confidence] if args.confidence else []
    paths = [source for source in args.sources if os.path.lexists(source)]
    return text_report(results, Terminal(sys.stdout), command_line("fix", *options, paths=paths))
