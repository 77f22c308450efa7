"""Times whole scans beside ast-grep, which must be on the PATH, and the other speed targets.

python -m benchmarks.speed CHECKOUT... [--runs N] [--memory FOLDER]

Rescans change five files of each checkout, one at a time, and restore them. One file and growth are timed on
the first checkout.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import psutil

from benchmarks.scanning import command, findings

PATTERN = "$P + $A * $B"


def seconds(line, folder, environment=None):
    start = time.perf_counter()
    done = subprocess.run(line, cwd=folder, env=environment, capture_output=True)
    if done.returncode > 1:
        sys.exit(f"{line[0]} failed: {done.stderr.decode()[-300:]}")
    return time.perf_counter() - start


def scan(folder, *arguments):
    line, environment = command("scan", "--format", "json", *arguments)
    return seconds(line, folder, environment)


def medians(runs, **timers):
    """In turns, so that a busy spell of the machine falls on all alike."""
    rounds = [{name: timer() for name, timer in timers.items()} for _ in range(runs)]
    return {name: statistics.median(taken[name] for taken in rounds) for name in timers}


def with_findings(folder):
    """The files that have findings, from the fewest to the most."""
    paths = [found["path"] for found in findings("", folder)]
    return sorted(set(paths), key=lambda path: (paths.count(path), path))


def rescans(folder, paths):
    """What a change costs depends on who reads the file, so several are tried, evenly spread."""
    files = [folder / paths[len(paths) * tenth // 10] for tenth in (1, 3, 5, 7, 9)]
    originals, taken = {file: file.read_bytes() for file in files}, []
    try:
        for file, before in originals.items():
            file.write_bytes(b"\n" + before)
            taken.append(scan(folder))
    finally:
        for file, before in originals.items():
            file.write_bytes(before)
    return sorted(taken)


def compare(folder, runs):
    paths = with_findings(folder)
    taken = medians(
        runs,
        ours=lambda: scan(folder, "--no-cache"),
        ast_grep=lambda: seconds(["ast-grep", "run", "-p", PATTERN, "--json=stream", "."], folder),
    )
    ours = taken.pop("ours")
    print(
        f"{folder.name}: {ours:.2f} s;",
        f"ast-grep {taken['ast_grep']:.2f} s ({ours / taken['ast_grep']:.2f} times that);",
        "rescans, as a share of a cold scan:",
        *(f"{rescan / ours:.0%}" for rescan in rescans(folder, paths)),
        flush=True,
    )


def one_file(folder, runs):
    found = with_findings(folder)
    for is_python in (True, False):
        if paths := [path for path in found if path.endswith(".py") == is_python]:
            path = paths[len(paths) // 2]
            taken = medians(
                5 * runs,
                ours=partial(scan, folder, path, "--no-cache"),
                bare=lambda: seconds([sys.executable, "-c", "pass"], folder),
            )
            print(f"{path}: {taken['ours']:.3f} s; the target is {5 * taken['bare'] + 0.3:.3f} s", flush=True)


def growth(folder, runs):
    with tempfile.TemporaryDirectory() as scratch:
        for copy in range(10):
            shutil.copytree(folder, Path(scratch, f"copy{copy}"), ignore=shutil.ignore_patterns(".git"))
        taken = medians(
            runs,
            one=lambda: scan(Path(scratch, "copy0"), "--no-cache"),
            ten=lambda: scan(scratch, "--no-cache"),
        )
    print(f"ten copies of {folder.name}: {taken['ten'] / taken['one']:.1f} times as long as one", flush=True)


def memory(folder):
    line, environment = command("scan", "--format", "json", "--no-cache")
    process, start, peak = (
        psutil.Popen(line, cwd=folder, env=environment, stdout=subprocess.DEVNULL),
        time.time(),
        0,
    )
    while process.poll() is None:
        try:
            # Proportional, so that what forked workers share counts once.
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_full_info().pss for member in family))
        except psutil.Error:
            pass  # one of them has just ended
        time.sleep(0.5)
    print(f"{folder.name}: {peak / 2**20:.0f} MiB in all processes, {time.time() - start:.0f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkouts", nargs="*", type=Path, metavar="CHECKOUT")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--memory", type=Path, metavar="FOLDER")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        os.environ["XDG_CACHE_HOME"] = cache
        for folder in args.checkouts:
            compare(folder.resolve(), args.runs)
        for folder in args.checkouts[:1]:
            one_file(folder.resolve(), args.runs)
            growth(folder.resolve(), 1)
        if args.memory:
            memory(args.memory)


if __name__ == "__main__":
    main()
