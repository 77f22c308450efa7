"""Fixes everything that `scan` shows in unpacked releases, and compiles each changed kernel before and after.

python -m benchmarks.verify_releases [--python PROGRAM] [--jobs N] [--save FOLDER] FOLDER...

Exits with 1 if a patch breaks a kernel, or if fewer than 300 Triton kernels were compiled.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

WANTED = 300


def verified(folder: Path, args: argparse.Namespace) -> list[dict]:
    options = ["--format", "json", "--python", args.python, "--jobs", args.jobs, "--timeout", args.timeout]
    command = [sys.executable, "-P", "-m", "bot.cli", "verify", *options]
    done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True)
    if done.returncode not in (0, 1):
        sys.exit(f"verify failed on {folder}")
    if args.save:
        (args.save / f"{folder.name}.json").write_text(done.stdout)
    return json.loads(done.stdout)["kernels"]


def summary(name: str, kernels: list[dict]) -> str:
    tally = Counter(kernel["status"] for kernel in kernels)
    counts = ", ".join(f"{tally[s]} {s}" for s in ("confirmed", "refuted", "broken", "not-checkable"))
    return f"{name}: {len(kernels)} changed, {sum(k['compiled'] for k in kernels)} compiled, {counts}"


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--jobs", default="1")
    parser.add_argument("--timeout", default="120")
    parser.add_argument("--save", type=Path)
    args = parser.parse_args()
    every: list[dict] = []
    for folder in args.folders:
        start = time.perf_counter()
        kernels = verified(folder, args)
        for language, is_triton in (("Triton", True), ("C++", False)):
            if part := [kernel for kernel in kernels if kernel["path"].endswith(".py") == is_triton]:
                print(summary(f"{folder.name}, {language}", part))
        print(f"  {time.perf_counter() - start:.0f} s", flush=True)
        every += kernels
    print(summary("all", every))
    reasons = (k["reason"] for k in every if k["status"] == "not-checkable")
    for reason, count in Counter(
        re.sub("`[^`]*`", "...", r).partition(":")[0] for r in reasons
    ).most_common():
        print(f"  {count} not checkable: {reason}")
    for kernel in (kernel for kernel in every if kernel["status"] in ("broken", "refuted")):
        print(f"  {kernel['status']}: {kernel['path']} {kernel['function']}: {kernel['reason']}")
    pairs = [(k["before"], k["after"]) for k in every if k["before"] and k["after"]]
    if gains := sorted(after["registers"] - before["registers"] for before, after in pairs):
        spills = sum(not before["spill_bytes"] and after["spill_bytes"] > 0 for before, after in pairs)
        tail = f"{gains[len(gains) * 9 // 10]:+} at the 90th percentile, {gains[-1]:+} at most"
        print(f"registers: {statistics.median(gains):+g} at the median, {tail}; {spills} start to spill")
    broken = any(kernel["status"] == "broken" for kernel in every)
    # A C++ template counts as compiled even where nothing instantiates it.
    compiled = sum(kernel["compiled"] for kernel in every if kernel["path"].endswith(".py"))
    return int(broken or compiled < WANTED)


if __name__ == "__main__":
    sys.exit(main())
