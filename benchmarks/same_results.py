"""Do generated kernels compute the same after their fix, at small sizes? Exits with 1 if any does not.

python -m benchmarks.same_results [--count N] [--lang LANGUAGE...] [--seed S] [--bot REVISION] [--show N]

Kernels have the seeds S, S + 1 and so on, so `--seed S --count 1` repeats one.
REVISION is a git revision, whose bot makes the fixes. Without it, the work tree's does.
"""

import argparse
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.findings_diff import exported
from benchmarks.scanning import HERE
from tests.support.generated.comparison import LANGUAGES, harmed, trials

BATCH = 500


def compare(language, seeds, bot, show):
    """Prints the counts and the smallest kernels that differ, and returns how many do."""
    start = time.monotonic()
    batches = (seeds[first : first + BATCH] for first in range(0, len(seeds), BATCH))
    done = [trial for batch in batches for trial in trials(language, batch, bot)]
    different = harmed(done)
    for trial in different[:show]:
        print(trial, end="\n\n")
    print(
        f"{language}: {len(done)} generated, {sum(trial.rewritten for trial in done)} rewritten, "
        f"{sum(bool(trial.declined) for trial in done)} with a finding declined, "
        f"{len(different)} different, in {time.monotonic() - start:.0f} s"
    )
    for harm, count in Counter(trial.harm.partition(":")[0] for trial in different).most_common():
        print(f"{count:8} {harm}")
    return len(different)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--count", type=int, default=10_000, help="kernels in each language")
    parser.add_argument("--lang", nargs="+", choices=LANGUAGES, default=list(LANGUAGES))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--bot", metavar="REVISION")
    parser.add_argument("--show", type=int, default=3, help="differing kernels to print")
    args = parser.parse_args()
    seeds = range(args.seed, args.seed + args.count)
    with tempfile.TemporaryDirectory() as scratch:
        bot = exported(args.bot, Path(scratch)) if args.bot else HERE
        different = [compare(language, seeds, bot, args.show) for language in args.lang]
    return 1 if any(different) else 0


if __name__ == "__main__":
    sys.exit(main())
