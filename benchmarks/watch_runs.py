"""Times `int64bot watch --once` over local clones: first, unchanged, after a faulty commit and its fix.

python -m benchmarks.watch_runs --keep FOLDER CLONE...
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.command_line import INT64BOT
from tests.support.github.kernels import faulty
from tests.support.repositories import commit_files, git

MIB = 2**20


def run(label, folder):
    environment = {**os.environ, "INT64BOT_DATA_DIR": str(folder / "data")}
    command = [*INT64BOT, "watch", folder / "kernels.toml", "--once", "--output", folder / "digests"]
    start, cpu, peak = time.perf_counter(), sum(os.times()[2:4]), 0
    with psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
        seen = {}
        while process.poll() is None:
            with suppress(psutil.Error):
                family = process.children(recursive=True)
                peak = max(peak, sum(member.memory_full_info().pss for member in [process, *family]))
                # The forkserver outlives the command, so the system's count would leave its children out.
                seen |= {
                    p.pid: sum(p.cpu_times()[:4])
                    for p in process.children()
                    if "forkserver" in p.cmdline()[-1]
                }
            with suppress(psutil.TimeoutExpired):
                process.wait(1)
    seconds, cpu = time.perf_counter() - start, sum(os.times()[2:4]) - cpu + sum(seen.values())
    digest = json.loads((folder / "digests/latest.json").read_text())
    scanned = sum(item["outcome"] == "scanned" for item in digest["repositories"])
    print(
        f"{label}: {seconds:.1f} s, {cpu:.0f} CPU s, peak {peak / MIB:.0f} MiB, {scanned} scanned, "
        f"{digest['counts']}, load average {os.getloadavg()[0]:.1f}",
        flush=True,
    )
    return digest


def size(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / MIB


def measure(folder, clones):
    entries = []
    for clone in clones:  # copies, since one gets commits
        copy = folder / "upstream" / clone.name
        git(folder, "clone", "--quiet", "--bare", "--shared", clone.resolve(), copy)
        git(copy, "config", "remote.origin.url", git(clone, "config", "--default=", "remote.origin.url"))
        entries.append(f"./upstream/{clone.name}")
    (folder / "kernels.toml").write_text(f"repositories = {json.dumps(entries)}\n")
    first = run("first", folder)
    patched = sum(bool(finding["patch"]) for finding in first["findings"])
    print(f"  with a patch: {patched} of {len(first['findings'])}")
    run("unchanged", folder)

    work = folder / "work"
    git(folder, "clone", "--quiet", entries[0], work)
    commit_files(work, {"added_for_the_benchmark.py": faulty("added")})
    git(work, "push", "--quiet")
    (new,) = (finding for finding in run("faulty commit", folder)["findings"] if finding["status"] == "new")
    git(work, "apply", folder / "digests" / new["patch"])
    commit_files(work, {})
    git(work, "push", "--quiet")
    (gone,) = (finding for finding in run("its patch", folder)["findings"] if finding["status"] == "fixed")
    print(f"  new: {new['function']}, fixed: {gone['function']}")
    database = (folder / "data/int64bot.sqlite").stat().st_size / MIB
    print(
        f"MiB: clones {size(folder / 'data/clones'):.0f}, database {database:.0f}, "
        f"digests {size(folder / 'digests'):.0f}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", nargs="+", type=Path, metavar="CLONE")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="a new folder to work in, and to leave")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = (args.keep or Path(temporary, "watch")).resolve()
        folder.mkdir()
        measure(folder, args.clones)


if __name__ == "__main__":
    main()
