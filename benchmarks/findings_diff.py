"""The findings that were gained and lost between two versions of the bot, on the pinned releases.

python -m benchmarks.findings_diff OLD [NEW] [--only RELEASE...]

OLD and NEW are git revisions. Without NEW, the work tree is the new version.
"""

import argparse
import io
import subprocess
import tarfile
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.releases import releases
from benchmarks.scanning import HERE, findings


def exported(revision, folder):
    archive = subprocess.run(["git", "archive", revision], cwd=HERE, check=True, stdout=subprocess.PIPE)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder


def changes(old, new):
    """What changed, and the finding: its newer form where there is one."""
    before, after = ({found["fingerprint"]: found for found in version} for version in (old, new))
    for key in sorted(before | after, key=lambda key: _place(after.get(key) or before[key])):
        was, now = before.get(key), after.get(key)
        if was is None or now is None:
            yield f"{'gained' if now else 'lost'} {(now or was)['confidence']}", now or was
        elif was["confidence"] != now["confidence"]:
            yield f"{was['confidence']} to {now['confidence']}", now
        elif was["fixable"] != now["fixable"]:
            yield "now fixable" if now["fixable"] else "no longer fixable", now
        elif was["threshold"].get("edges") != now["threshold"].get("edges"):
            yield "another threshold", now


def _place(finding):
    return finding["path"], finding["line"], finding["column"], finding["rule"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("old")
    parser.add_argument("new", nargs="?")
    parser.add_argument("--only", nargs="+", default=(), metavar="RELEASE")
    args = parser.parse_args()
    tally = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        old = exported(args.old, Path(scratch, "old"))
        new = exported(args.new, Path(scratch, "new")) if args.new else HERE
        for name, folder in releases(args.only):
            for change, found in changes(findings(name, folder, old), findings(name, folder, new)):
                tally[change] += 1
                print(
                    f"{change:18} {name}/{found['path']}:{found['line']}  {found['expression']}", flush=True
                )
    print(", ".join(f"{count} {change}" for change, count in tally.most_common()) or "no change")


if __name__ == "__main__":
    main()
