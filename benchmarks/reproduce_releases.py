"""Writes the tests of pinned releases' operations, and runs them on a GPU before and after their fixes.

python -m benchmarks.reproduce_releases prepare FOLDER NAME==VERSION...
python -m benchmarks.reproduce_releases run FOLDER [--only PATTERN] [--jobs N] [--gib N]

`prepare` takes the Triton operations of high confidence, and needs no GPU. `run` prints a line for each test.
"""

import argparse
import pickle
import re
import shutil
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.cure_operations import all_but_sources
from bot.evidence.reproductions import reproductions
from bot.evidence.results import Toolchain
from bot.evidence.runs import run_reproduction
from bot.repo.checkout import scan_checkout


def prepare(args):
    from benchmarks.releases import pinned

    for requirement in args.requirements:
        root = shutil.copytree(pinned(requirement), args.folder / requirement, ignore=all_but_sources)
        scan = scan_checkout(root.resolve())
        sure = (each for each in scan.report.operations if each.confidence == "high" and not each.reason)
        tests = list(reproductions(scan, (op for op in sure if op.first.rule.startswith("triton-")), set()))
        planned = [(requirement, test, scan.rewrite([test.operation])) for test in tests if test.text]
        (args.folder / f"{requirement}.pickle").write_bytes(pickle.dumps(planned))
        print(f"{requirement}: {len(planned)} tests for {len(tests)} operations")


def run(args):
    def attempt(release, test, patch):
        ran = run_reproduction(test, (args.folder / release).resolve(), patch, Toolchain(sys.executable))
        details = "; ".join(side.detail or side.outcome for side in (ran.before, ran.after) if side)
        print(f"{ran.outcome}: {release}/{test.file_name}: {details}\n", end="", flush=True)
        return ran.outcome.value

    files = sorted(args.folder.glob("*.pickle"))
    planned = (item for file in files for item in pickle.loads(file.read_bytes()))
    named = (item for item in planned if re.search(args.only, f"{item[0]}/{item[1].file_name}"))
    chosen = [item for item in named if item[1].gpu_bytes <= args.gib * 2**30]
    with ThreadPoolExecutor(args.jobs) as pool:
        print(dict(Counter(pool.map(lambda item: attempt(*item), chosen))))


def main():
    parser = argparse.ArgumentParser()
    commands = parser.add_subparsers(required=True)
    preparing, running = commands.add_parser("prepare"), commands.add_parser("run")
    for command, function in ((preparing, prepare), (running, run)):
        command.add_argument("folder", type=Path)
        command.set_defaults(function=function)
    preparing.add_argument("requirements", nargs="+", metavar="NAME==VERSION")
    running.add_argument("--only", default="", metavar="PATTERN", help="of NAME==VERSION/FILE")
    running.add_argument("--jobs", type=int, default=1, help="they share the GPU's memory")
    running.add_argument("--gib", type=int, default=64, help="leave out those that need more")
    args = parser.parse_args()
    args.function(args)


if __name__ == "__main__":
    main()
