"""Applies every fix to the pinned releases, in memory, then fixes again, and asks each project's formatter.

python -m benchmarks.fix_releases [RELEASE | CHECKOUT]...

A file counts as unformatted if its formatter accepted it before and does not now. Where a release does not
ship its formatter's settings, the first usual style that accepts the file is taken, and its line length is
given to the bot. clang-format must be on the PATH.
"""

import ast
import subprocess
import sys
from functools import partial
from itertools import chain
from pathlib import Path

from benchmarks.releases import releases
from bot.repo.checkout import scan_checkout
from bot.repo.clang_format import laid_out
from bot.repo.formatter import line_limit
from rewriters import Confidence, analyse, rewrite

_LENGTHS = (88, 120, 100, 127, 80, 79, 119)


def formatted(folder, path, length, source):
    if path.endswith(".py"):
        quotes = ["--config", "format.quote-style='preserve'"]
        line = [sys.executable, "-m", "ruff", "format", "--isolated", *quotes, f"--line-length={length}", "-"]
    else:
        line = ["clang-format", f"--assume-filename={folder / path}", "--style=file", "--fallback-style=none"]
    return subprocess.run(line, input=source, capture_output=True).stdout


def accepted_length(tree, path):
    """The line length at which the file is formatted, if there is one."""
    source, stated = tree.read(path), line_limit(tree, path)
    lengths = [stated] if stated else _LENGTHS if path.endswith(".py") else []
    return next((n for n in lengths if formatted(tree.root, path, n, source) == source), None)


def limit_of(tree, lengths, path):
    return lengths[path] or line_limit(tree, path)


def main():
    checkouts = [(path.name, path.resolve()) for path in map(Path, sys.argv[1:]) if path.is_dir()]
    for name, folder in chain(releases(sys.argv[1:]), checkouts):
        scan = scan_checkout(folder)
        shown = [f for f in scan.report.findings if f.confidence.at_least(Confidence.MEDIUM)]
        lengths = {path: accepted_length(scan.tree, path) for path in {f.path for f in shown}}
        patch = rewrite(scan.tree, shown, scan.options, partial(limit_of, scan.tree, lengths))
        after = {change.path: laid_out(scan.tree, change).after for change in patch.changes}
        for path in filter(lambda path: path.endswith(".py"), after):
            ast.parse(after[path], path)
        tree = scan.tree.with_contents(after)
        report = analyse(tree, lengths, scan.options)
        unparsed = {file.path for file in report.skipped} - {file.path for file in scan.report.skipped}
        again = rewrite(
            tree, [f for f in report.findings if f.confidence.at_least(Confidence.MEDIUM)], scan.options
        )
        checked = [path for path in after if lengths[path]]
        unformatted = [p for p in checked if formatted(folder, p, lengths[p], after[p]) != after[p]]
        print(
            f"{name}: {len(patch.fixed)} fixed in {len(after)} files, {len(patch.declined)} declined;",
            f"{len(unparsed)} no longer parse; a second fix changes {len(again.changes)};",
            f"{len(unformatted)} of {len(checked)} unformatted",
            *unformatted,
            *(f"again:{change.path}" for change in again.changes),
            flush=True,
        )


if __name__ == "__main__":
    main()
