"""`int64bot fix`: rewrites what `scan` shows."""

import argparse
from dataclasses import replace

from bot.cli.commands import Subparsers, add_selection_options
from bot.cli.scanning import results_for, tell_gaps
from bot.repo.patches import unified_diff, write_changes
from bot.repo.results import Result, rests_on
from bot.repo.units import files_of, findings_of, is_mended, why_not_mended
from bot.text.numbers import counted
from bot.text.terminal import Style, print_diff, tell
from rewriters import Operation, Patch
from rewriters.findings import FileChange, Outcome


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "fix",
        help="add the casts, in place",
        description="Mend each operation that `scan` shows, whole and in place. That can reach outside PATH.",
        epilog="Exits with 1 if something is declined or GPU code was not analysed, and with 2 on an error.",
    )
    add_selection_options(parser)
    parser.add_argument("--diff", action="store_true", help="print a patch, and change nothing")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    results = results_for(args)
    patches = [result.scan.rewrite(result.mendable()) for result in results]
    left = 0
    for result, patch in zip(results, patches, strict=True):
        if args.diff:
            print_diff(unified_diff(_as_seen_from_here(result, patch)))
        else:
            write_changes(result.scan.tree, patch.changes)
        _tell_what_was_done(result, patch, written=not args.diff)
        left += _tell_what_is_left(result, patch)

    fixed = counted(sum(len(patch.fixed) for patch in patches), "finding")
    files = counted(sum(len(patch.changes) for patch in patches), "file")
    summary = f"{'would fix' if args.diff else 'fixed'} {fixed} in {files}" + f"; {left:,} left" * bool(left)
    tell("done", summary if any(result.findings for result in results) else "nothing to fix", Style.BOLD)
    return int(tell_gaps(results) + left > 0)


def _as_seen_from_here(result: Result, patch: Patch) -> list[FileChange]:
    """`git apply` takes no `..`, so a patch that leaves the current directory is relative to its checkout."""
    changes = [replace(change, path=result.display(change.path)) for change in patch.changes]
    return list(patch.changes) if any(change.path.startswith("../") for change in changes) else changes


def _tell_what_was_done(result: Result, patch: Patch, *, written: bool) -> None:
    for change in patch.changes if written else ():
        tell("fixed", result.display(change.path), Style.NOTE)
    for operation in patch.operations:
        what = f"{_named(result, operation)}: {counted(len(operation.findings), 'finding')}"
        verb = "guard" if operation.outcome is Outcome.GUARDED else "mend"
        tell(f"{verb}ed" if written else f"would {verb}", what, Style.NOTE)
        if operation.trusted:
            tell("note", f"`{operation.name}` rests on {rests_on(operation)}", Style.NOTE)
        for path in sorted(files_of(operation).difference(result.scan.targets)):
            outside = f"{result.display(path)} is outside the paths that you named"
            tell("note", f"{outside}, but `{operation.name}` is not whole without its change", Style.NOTE)


def _tell_what_is_left(result: Result, patch: Patch) -> int:
    """Returns the number of findings."""
    declined = [operation for operation in result.operations if not is_mended(operation, patch)]
    for operation in declined:
        tell("declined", f"{_named(result, operation)}: {why_not_mended(operation, patch)}")
    reasons = {each.finding: each.reason for each in patch.declined}
    # Masks, ranges, and the sizes in 32-bit fields that hold no operation's fix back.
    apart = [f for f in result.findings if f not in result.owners and not is_mended(f, patch)]
    for finding in apart:
        place = f"{result.display(finding.path)}:{finding.span.line}"
        tell(
            "not fixed", f"{place}: `{finding.expression}`: {reasons.get(finding, finding.unfixable_reason)}"
        )
    return len(set(findings_of(*declined, *apart)).difference(patch.fixed))


def _named(result: Result, operation: Operation) -> str:
    return f"{operation.name} ({result.display(operation.entry.path)}:{operation.entry.line})"
