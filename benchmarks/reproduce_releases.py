"""Runs the reproductions of unpacked releases on a GPU, several at a time, before and after their fixes.

python -m benchmarks.reproduce_releases plan PLANS FOLDER [PATH...] [--assume NAME=VALUE]
python -m benchmarks.reproduce_releases run PLANS RELEASES [--only PATTERN] [--jobs N] [--seconds S]

`plan` needs no GPU. `run` looks for each planned folder by its name in RELEASES, and prints a line of JSON
for each attempt.
"""

import argparse
import json
import pickle
import re
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

from bot.cli.commands import named_size
from bot.evidence.reproductions import reproductions, run_reproduction
from bot.evidence.results import Toolchain
from bot.repo.checkout import scan_checkout
from rewriters import Confidence


def plan(args: argparse.Namespace) -> None:
    scan = scan_checkout(args.folder, args.paths, assume=dict(args.assume), jobs=1)
    shown = [finding for finding in scan.report.findings if finding.confidence.at_least(Confidence.MEDIUM)]
    planned = []
    for each in reproductions(scan, shown, set()):
        finding = each.finding
        print(finding.path, finding.function, each.reason or f"{each.sizes} {each.gpu_bytes / 2**30:.0f} GiB")
        if each.text:
            planned.append((args.folder.name, each, scan.rewrite(each.fixes(shown))))
    args.plans.mkdir(parents=True, exist_ok=True)
    (args.plans / f"{args.folder.name}.pickle").write_bytes(pickle.dumps(planned))


def run(args: argparse.Namespace) -> None:
    planned = [
        item for file in sorted(args.plans.glob("*.pickle")) for item in pickle.loads(file.read_bytes())
    ]
    chosen = [item for item in planned if re.search(args.only, f"{item[0]}/{item[1].file_name}")]
    deadline = time.monotonic() + args.seconds

    def attempt(item: tuple) -> None:
        release, each, patch = item
        if time.monotonic() > deadline or each.gpu_bytes > args.gib * 2**30:
            return
        file = Path(folder, f"test_{chosen.index(item)}.py")
        file.write_text(each.text)
        start = time.monotonic()
        ran = run_reproduction(
            file, (args.releases / release).resolve(), patch, Toolchain(sys.executable, seconds=300)
        )
        finding = each.finding
        record = {
            "release": release,
            "path": finding.path,
            "function": finding.function,
            "rule": finding.rule,
        }
        record |= {"confidence": finding.confidence, "quantity": each.quantity, "sizes": each.sizes}
        record |= {"outcome": ran.outcome, "seconds": round(time.monotonic() - start), **asdict(ran)}
        sys.stdout.write(json.dumps(record) + "\n")
        sys.stdout.flush()

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(args.jobs) as pool:
        list(pool.map(attempt, sorted(chosen, key=lambda item: item[1].gpu_bytes)))


def main() -> None:
    parser = argparse.ArgumentParser()
    commands = parser.add_subparsers(required=True)
    planning, running = commands.add_parser("plan"), commands.add_parser("run")
    for command, function in ((planning, plan), (running, run)):
        command.add_argument("plans", type=Path)
        command.set_defaults(function=function)
    planning.add_argument("folder", type=Path)
    planning.add_argument("paths", nargs="*")
    planning.add_argument("--assume", action="append", type=named_size, default=[], metavar="NAME=VALUE")
    running.add_argument("releases", type=Path)
    running.add_argument("--only", default="")
    running.add_argument("--jobs", type=int, default=8)
    running.add_argument("--gib", type=int, default=64, help="leave out those that need more")
    running.add_argument("--seconds", type=int, default=3600, help="start none after this")
    args = parser.parse_args()
    args.function(args)


if __name__ == "__main__":
    main()
