"""`int64bot fix`: rewrites what `scan` shows."""

import argparse
from dataclasses import replace

from bot.commands import Subparsers, add_selection_options
from bot.commands.scan import scan_paths, tell_gaps
from bot.numbers import counted
from bot.output.results import Result
from bot.output.terminal import Style, print_diff, tell
from bot.patches import unified_diff, write_changes
from rewriters import Confidence, Patch
from rewriters.findings import FileChange


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "fix",
        help="add the casts, in place",
        description="Rewrite what `scan` shows, in place.",
        epilog="Exits with 1 if a finding has no fix or GPU code was not analysed, and with 2 on an error.",
    )
    add_selection_options(parser)
    parser.add_argument("--diff", action="store_true", help="print a patch, and change nothing")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    results = [Result(scan, Confidence(args.confidence)) for scan in scan_paths(args.paths or ["."], args)]
    patches = [result.scan.rewrite(result.mendable()) for result in results]
    left = 0
    for result, patch in zip(results, patches, strict=True):
        if args.diff:
            print_diff(unified_diff(_as_seen_from_here(result, patch)))
        else:
            write_changes(result.scan.tree, patch.changes)
            for change in patch.changes:
                tell("fixed", result.display(change.path), Style.NOTE)
        left += _tell_what_is_left(result, patch)

    fixed = counted(sum(len(patch.fixed) for patch in patches), "finding")
    files = counted(sum(len(patch.changes) for patch in patches), "file")
    summary = f"{'would fix' if args.diff else 'fixed'} {fixed} in {files}" + (
        f"; {left:,} left" if left else ""
    )
    tell("done", summary if any(result.findings for result in results) else "nothing to fix", Style.BOLD)
    return int(tell_gaps(results) + left > 0)


def _as_seen_from_here(result: Result, patch: Patch) -> list[FileChange]:
    """`git apply` takes no `..`, so a patch that leaves the current directory is relative to its checkout."""
    changes = [replace(change, path=result.display(change.path)) for change in patch.changes]
    return list(patch.changes) if any(change.path.startswith("../") for change in changes) else changes


def _tell_what_is_left(result: Result, patch: Patch) -> int:
    for file in result.scan.report.skipped:
        tell("skipped", f"{result.display(file.path)}: {file.reason}")
    left = [(finding, finding.unfixable_reason) for finding in result.findings if not finding.fixable]
    left += [(declined.finding, declined.reason) for declined in patch.declined]
    for finding, reason in left:
        tell(
            "not fixed",
            f"{result.display(finding.path)}:{finding.span.line}: `{finding.expression}`: {reason}",
        )
    return len(left)
