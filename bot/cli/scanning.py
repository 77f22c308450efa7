"""From the options that the commands share to the results that they act on."""

import gc
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bot.cli.cache import cache_for
from bot.errors import UserError
from bot.repo.checkout import Scan, group_by_root, scan_checkout
from bot.repo.gaps import gaps_sentence
from bot.repo.results import Result
from bot.text.names import did_you_mean
from bot.text.terminal import progress_line, tell
from rewriters import SUFFIXES, Confidence
from rewriters.analysis.limits import factors
from rewriters.ranking.plausible import Role

_OBJECTS_BETWEEN_COLLECTIONS = 200_000  # most of what a scan makes lives to its end


def results_for(args: Namespace) -> list[Result]:
    """One for each checkout that the paths lie in. Says what was skipped."""
    checkouts = group_by_root(args.paths or ["."]).items()
    results = chosen([Result(scanned(root, inside, args)) for root, inside in checkouts], args)
    for result in results:
        for file in result.scan.report.skipped:
            tell("skipped", f"{result.display(file.path)}: {file.reason}")
    return results


def scanned(root: Path, paths: Sequence[str], args: Namespace, *, keep: bool = True, **more: Any) -> Scan:
    """`keep` is false for a temporary clone, whose results no later scan would find."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    cache, assume = cache_for(root) if keep and not args.no_cache else None, dict(args.assume)
    with progress_line() as progress:
        scan = scan_checkout(
            root, paths, assume=assume, progress=progress, jobs=args.jobs, cache=cache, **more
        )
    _tell_idle_names(scan, whole="." in paths)
    _tell_missing_files(scan, whole="." in paths)
    return scan


def _tell_missing_files(scan: Scan, *, whole: bool) -> None:
    """Code that was never looked at would otherwise pass for clean."""
    for pattern in scan.idle_includes if whole else ():
        tell("warning", f"include: no source file matches `{pattern}`")
    if not (scan.targets or scan.report.skipped or scan.passed_over):
        by_settings = whole and scan.tree.paths
        why = "the settings leave out every file" if by_settings else f"no file ends in {', '.join(SUFFIXES)}"
        tell("warning", f"nothing was scanned: {why}")


def _tell_idle_names(scan: Scan, *, whole: bool) -> None:
    """A misspelt name would otherwise do nothing, in silence. The settings are for more than one path."""
    options, known = scan.options, scan.report.size_names
    roles = {role.name.lower() for role in Role}  # a guess, which may choose an example and prove nothing
    tables = [("--assume", list(options.assume), known | roles)]
    if whole and known:
        limited = [name for key in options.limits for name in factors(key)]
        tables += [("[sizes]", list(options.sizes), known | roles), ("[limits]", limited, known)]
    for table, names, among in tables:
        for name in (name for name in dict.fromkeys(names) if name not in among):
            tell("warning", f"{table}: no size is named `{name}`{did_you_mean(name, known)}")
    for name, size in {**options.sizes, **options.assume}.items():
        if size > options.limits.get(name, size):
            tell("warning", f"the example {name}={size:,} is not used, since [limits] rules it out")


def chosen(results: Sequence[Result], args: Namespace, usual: Confidence | None = None) -> list[Result]:
    """As `--operation` and `--confidence` narrow them."""
    operations = [operation for result in results for operation in result.scan.report.operations]
    surest = {each.name: each.confidence for each in sorted(operations, key=lambda o: o.rank, reverse=True)}
    for name in (name for name in args.operations if name not in surest):
        hint = did_you_mean(name, surest) or "; `int64bot scan --format overview` lists them"
        raise UserError(f"no operation that can overflow is named `{name}`{hint}")
    narrowed = []
    for result in results:
        wanted = [usual or result.scan.settings.confidence, *(surest[name] for name in args.operations)]
        least = Confidence(args.confidence or max(wanted, key=list(Confidence).index))
        narrowed.append(Result(result.scan.only(args.operations), least, result.label))
    return narrowed


def tell_gaps(results: Sequence[Result]) -> int:
    """Says in how many places GPU code was not analysed, if in any, and returns that."""
    if count := sum(len(result.scan.gaps) for result in results):
        tell("incomplete", gaps_sentence(count))
    return count
