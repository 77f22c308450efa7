"""`int64bot scan`: reports, and changes nothing."""

import argparse
import contextlib
import difflib
import gc
import json
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from bot.cli.cache import cache_for
from bot.cli.commands import Subparsers, add_assume_option, add_cache_option, add_jobs_option
from bot.cli.output.json_report import json_report
from bot.cli.output.text import text_report
from bot.errors import UserError
from bot.repo.checkout import Scan, group_by_root, scan_checkout
from bot.repo.gaps import gaps_sentence
from bot.repo.results import Result
from bot.text.numbers import counted
from bot.text.terminal import Style, Terminal, progress_line, tell
from rewriters import Confidence

_OBJECTS_BETWEEN_COLLECTIONS = 200_000  # most of what a scan makes lives to its end
_URL = re.compile(r"[a-zA-Z][\w+.-]*://|[\w.-]+@[\w.-]+:")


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
    parser.add_argument("--format", choices=("text", "json", "sarif"), default="text", help="(default: text)")
    parser.add_argument("--all", action="store_true", help="show findings of low confidence too")
    parser.add_argument(
        "--since",
        metavar="REV",
        help="show only what the work tree has introduced since it left REV, as in a pull request",
    )
    parser.add_argument("--tracked", action="store_true", help="with --since: leave untracked files out")
    add_assume_option(parser)
    add_jobs_option(parser)
    add_cache_option(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    if args.tracked and args.since is None:
        raise UserError("--tracked needs --since (see `int64bot scan --help`)")
    least = Confidence.LOW if args.all else Confidence.MEDIUM
    sources = list(dict.fromkeys(args.sources or ["."]))
    urls = [source for source in sources if _URL.match(source) and not os.path.lexists(source)]
    checkouts = group_by_root(source for source in sources if source not in urls)
    results = [Result(_shown(root, inside, least, args), least) for root, inside in checkouts.items()]
    with contextlib.ExitStack() as clones:
        for url in urls:
            from bot.repo.git import Remote, temporary_clone

            remote = Remote.named(url)  # its address holds no credentials
            if sys.stderr.isatty():
                tell("cloning", remote.url, Style.NOTE)
            clone = clones.enter_context(temporary_clone(remote, history=args.since is not None))
            scan = _shown(clone, (), least, argparse.Namespace(**vars(args) | {"no_cache": True}))
            label = "/".join(re.split(r"[/:]+", remote.url.rstrip("/").removesuffix(".git"))[-2:])
            results.append(Result(scan, least, label if len(sources) > 1 else ""))
        _print(results, args.format)
    if args.format != "text":
        tell_gaps(results)
    _mention_unused_sizes(results, args.assume)
    return int(any(result.findings or result.scan.gaps for result in results))


def scan_paths(paths: Sequence[str], args: argparse.Namespace) -> Iterator[Scan]:
    """One scan for each checkout that the paths lie in."""
    for root, inside in group_by_root(paths).items():
        yield _scan(root, inside, args)


def tell_gaps(results: Sequence[Result]) -> int:
    """Says in how many places GPU code was not analysed, if in any, and returns that."""
    if count := sum(len(result.scan.gaps) for result in results):
        tell("incomplete", gaps_sentence(count))
    return count


def _scan(root: Path, paths: Sequence[str], args: argparse.Namespace) -> Scan:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    cache = None if args.no_cache else cache_for(root)
    with progress_line() as progress:
        return scan_checkout(root, paths, assume=args.assume, progress=progress, jobs=args.jobs, cache=cache)


def _shown(root: Path, paths: Sequence[str], least: Confidence, args: argparse.Namespace) -> Scan:
    if args.since is None:
        return _scan(root, paths, args)
    from bot.repo.since.base import base_commits
    from bot.repo.since.change import find_change
    from bot.repo.since.findings import narrowed

    bases = base_commits(root, args.since)  # a wrong name is told before a long scan
    scan = whole = _scan(root, paths, args)
    for base in bases:
        with progress_line("Comparing") as progress:
            scan = narrowed(scan, find_change(scan.tree, base, tracked_only=args.tracked), least, progress)
    if older := len(Result(whole, least).findings) - len(scan.report.findings):
        tell(
            "note",
            f"--since leaves out {counted(older, 'finding')} that the change did not bring",
            Style.NOTE,
        )
    return scan


def _print(results: Sequence[Result], output_format: str) -> None:
    if output_format == "json":
        print(json.dumps(json_report(results), indent=2))
    elif output_format == "sarif":
        from bot.cli.output.sarif import sarif_log

        print(json.dumps(sarif_log(results), indent=2))
    else:
        for line in text_report(results, Terminal(sys.stdout)):
            print(line)
    sys.stdout.flush()


def _mention_unused_sizes(results: Sequence[Result], assumed: Mapping[str, int]) -> None:
    """A misspelt name would otherwise give an example that silently ignores it."""
    findings = [finding for result in results for finding in result.scan.report.findings]
    used = {size.name for finding in findings for size in finding.threshold.sizes}
    unused = [name for name in assumed if name not in used]
    if unused and any(result.findings for result in results):
        candidates = sorted(used - assumed.keys())
        close = [match for name in unused for match in difflib.get_close_matches(name, candidates, n=1)]
        hint = f"; did you mean {', '.join(close)}?" if close else ""
        tell("note", f"--assume: no finding has a size named {', '.join(unused)}{hint}", Style.NOTE)
