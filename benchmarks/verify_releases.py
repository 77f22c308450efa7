"""Fixes everything that `scan` shows in unpacked releases, and compiles each changed kernel before and after.

python -m benchmarks.verify_releases [--python PROGRAM] [--jobs N] [--save FOLDER] [--no-machine-code]
    [FOLDER|NAME]...

A NAME is that of a pinned release, such as mamba-ssm; the default is all ten.

Exits with 1 if a patch breaks a kernel, if a 32-bit product is unaccounted for, or if a run on several
releases compiles fewer than 300 Triton kernels to machine code.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from benchmarks.releases import releases

WANTED = 300


def verified(folder: Path, args: argparse.Namespace) -> dict:
    options = ["--format", "json", "--python", args.python, "--jobs", args.jobs, "--timeout", args.timeout]
    options += ["--no-machine-code"] if args.no_machine_code else []
    command = [sys.executable, "-P", "-m", "bot.cli", "verify", *options]
    environment = os.environ | {
        "PYTHONPATH": str(Path(__file__).resolve().parents[1])
    }  # this checkout's code
    done = subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True)
    if done.returncode not in (0, 1):
        sys.exit(f"verify failed on {folder}")
    if args.save:
        (args.save / f"{folder.name}.json").write_text(done.stdout)
    return json.loads(done.stdout)


def summary(name: str, kernels: list[dict]) -> str:
    tally = Counter(kernel["status"] for kernel in kernels)
    counts = ", ".join(f"{tally[s]} {s}" for s in ("confirmed", "refuted", "broken", "not-checkable"))
    return f"{name}: {len(kernels)} changed, {sum(k['compiled'] for k in kernels)} compiled, {counts}"


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("folders", nargs="*", metavar="FOLDER|NAME")
    parser.add_argument("--no-machine-code", action="store_true", help="Triton's first IR only, and no C++")
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--jobs", default="1")
    parser.add_argument("--timeout", default="120")
    parser.add_argument("--save", type=Path)
    args = parser.parse_args()
    every: list[dict] = []
    unaccounted = 0
    folders = [dict(releases([name])).get(name, Path(name)) for name in args.folders]
    if missing := [str(folder) for folder in folders if not folder.is_dir()]:
        parser.error(f"neither a folder nor a pinned release: {', '.join(missing)}")
    for folder in (folders := folders or [folder for _, folder in releases()]):
        start = time.perf_counter()
        report = verified(folder, args)
        kernels = report["kernels"]
        for language, is_triton in (("Triton", True), ("C++", False)):
            if part := [kernel for kernel in kernels if kernel["path"].endswith(".py") == is_triton]:
                print(summary(f"{folder.name}, {language}", part))
        for each in report["unaccounted"]:
            print(f"  unaccounted: {each['path']}:{each['line']} {each['function']}: {each['expression']}")
        unaccounted += len(report["unaccounted"])
        print(f"  {time.perf_counter() - start:.0f} s", flush=True)
        every += kernels
    print(f"{summary('all', every)}; {unaccounted} products unaccounted for")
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
    too_few = len(folders) > 1 and not args.no_machine_code and compiled < WANTED
    return int(broken or unaccounted > 0 or too_few)


if __name__ == "__main__":
    sys.exit(main())
