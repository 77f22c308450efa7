"""Fixes pinned C++ releases, and has nvcc build each translation unit that changed, before and after.

python -m benchmarks.compile_releases prepare FOLDER [--confidence high] [NAME]...
python -m benchmarks.compile_releases build FOLDER [--python PROGRAM] [--only PATTERN] [--keep FILE]

`prepare` downloads and fixes. `build` needs no network, no GPU and none of the bot's parsers: only nvcc,
psutil, and a Python with PyTorch. A changed header is built through one unit that includes it.

Exits with 1 on a new error, a new warning or a function that no longer links, or with under 60 units.
"""

import argparse
import os
import pickle
import re
import shutil
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bot.evidence.libraries import remedy
from bot.evidence.nvcc import Builder, find_nvcc, unlinked
from bot.evidence.results import Toolchain

WANTED = 60
# Each release, the folders with its C++ and its build's flags, and what only `setup.py` would define.
RELEASES = {
    "mmcv": ("mmcv==2.2.0", ["mmcv/ops"], []),
    "deepspeed": ("deepspeed==0.20.3", ["csrc", "op_builder"], ["-DBF16_AVAILABLE"]),
    "points": ("torch-points-kernels==0.7.0", ["cuda"], ["-DVERSION_GE_1_3"]),
    "rwkv": ("rwkv==0.8.32", ["src/rwkv"], ["-D_N_=64"]),
    "sparse": ("torch-sparse==0.6.18", ["csrc", "third_party"], []),
}


def prepare(args):
    from benchmarks.releases import pinned
    from bot.repo.checkout import scan_checkout
    from bot.repo.results import Result
    from rewriters.findings import Confidence, Family

    shutil.rmtree(args.folder, ignore_errors=True)
    for name in args.names or RELEASES:
        (requirement, folders, _), released = RELEASES[name], args.folder / "released" / name
        for folder in folders:
            shutil.copytree(pinned(requirement) / folder, released / folder)
        scan = scan_checkout(released.resolve())
        patch = scan.rewrite(Result(scan, Confidence(args.confidence)).mendable(Family.OVERFLOW))
        for change in patch.changes:
            (file := args.folder / "changed" / name / change.path).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(change.after)
        print(f"{name}: {len(patch.operations)} operations, {len(patch.changes)} files changed", flush=True)


class Release:
    def __init__(self, changed, args, kept):
        self.name, self.builds, self.kept = changed.name, {}, kept.setdefault(changed.name, {})
        files = (file for file in sorted(changed.rglob("*")) if file.is_file() and file.suffix != ".py")
        self.patched = {file.relative_to(changed).as_posix(): file.read_bytes() for file in files}
        tools = Toolchain(args.python, seconds=args.timeout, nvcc_flags=tuple(RELEASES[self.name][2]))
        self.builder = Builder((args.folder / "released" / self.name).resolve(), tools, find_nvcc())

    def changed_units(self):
        holders = (self.builder.includes.units_with(path) for path in self.patched)
        return sorted({min(units, key=lambda unit: unit not in self.patched) for units in holders if units})

    def build(self, unit):
        start = time.monotonic()
        before = self.kept[unit] = self.kept.get(unit) or self.builder.build(unit, {})
        is_changed = not self.patched.keys().isdisjoint(self.builder.includes.reach(unit).files)
        after = self.builder.build(unit, self.patched) if is_changed and not before.error else before
        self.builds[unit] = before, after
        if before.error:
            said = f"does not build as released: {before.error}; {remedy(before.error)}"
        elif after.error:
            said = "NEW ERROR\n" + "\n".join(re.findall(r".*\berror\b.*:.*(?:\n .*){0,2}", after.said)[:4])
        else:
            said = "\n".join(["built", *(f"NEW WARNING {each}" for each in after.warnings_since(before))])
        print(f"{self.name}/{unit} ({time.monotonic() - start:.0f} s): {said}\n", end="", flush=True)
        return is_changed and not before.error, before, after


def register_gains(before, after):
    """Of each kernel, in the order of compiling, where the patch leaves their number as it is."""
    sides = [list(map(int, re.findall(r"Used (\d+) registers", side.said))) for side in (before, after)]
    return [new - old for old, new in zip(*sides, strict=True)] if len(sides[0]) == len(sides[1]) else []


def build(args):
    kept = pickle.loads(args.keep.read_bytes()) if args.keep and args.keep.exists() else {}
    releases = [Release(changed, args, kept) for changed in sorted((args.folder / "changed").iterdir())]
    results = []
    with ThreadPoolExecutor(args.jobs) as pool:
        for units_of in (Release.changed_units, lambda each: each.builder.linked_with(each.builds)):
            units = [(r, u) for r in releases for u in units_of(r) if re.search(args.only, f"{r.name}/{u}")]
            results += pool.map(lambda pair: pair[0].build(pair[1]), units[::-1])
    if args.keep:
        args.keep.write_bytes(pickle.dumps(kept))
    pairs = [(before, after) for counts, before, after in results if counts]
    errors = sum(bool(after.error) for _, after in pairs)
    warnings = sum(len(after.warnings_since(before)) for before, after in pairs if not after.error)
    loose = [f"{r.name}/{unit} calls {symbol}" for r in releases for unit, symbol, _ in unlinked(r.builds)]
    print(*(f"NO LONGER LINKS {each}" for each in loose), sep="\n")
    print(f"{len(pairs)} changed units: {errors} new errors, {warnings} new warnings, {len(loose)} unlinked")
    print(f"{sum(bool(before.error) for _, before, _ in results)} more do not build as released")
    if gains := sorted(gain for pair in pairs if not pair[1].error for gain in register_gains(*pair)):
        tail = f"{gains[len(gains) * 9 // 10]:+} at the 90th percentile, {gains[-1]:+} at most"
        print(f"registers of their {len(gains)} kernels: {statistics.median(gains):+g} at the median, {tail}")
    return int(bool(errors or warnings or loose) or len(pairs) < WANTED)


def main():
    parser = argparse.ArgumentParser()
    commands = parser.add_subparsers(required=True)
    preparing, building = commands.add_parser("prepare"), commands.add_parser("build")
    for command, function in ((preparing, prepare), (building, build)):
        command.add_argument("folder", type=Path)
        command.set_defaults(function=function)
    preparing.add_argument("names", nargs="*", metavar="NAME", help=", ".join(RELEASES))
    preparing.add_argument("--confidence", choices=("high", "medium"), default="medium")
    building.add_argument("--python", default=sys.executable)
    building.add_argument("--jobs", type=int, default=os.cpu_count())
    building.add_argument("--timeout", type=int, default=600, help="seconds for one run of nvcc")
    building.add_argument("--keep", type=Path, metavar="FILE", help="the unpatched builds, for the next run")
    building.add_argument("--only", default="", metavar="PATTERN", help="of NAME/UNIT")
    args = parser.parse_args()
    return args.function(args)


if __name__ == "__main__":
    sys.exit(main())
