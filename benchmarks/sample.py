"""Draws high-confidence overflow findings from the pinned releases at random, half in each language.

python -m benchmarks.sample SEED [--size N]

It prints a row a finding, to be read against its launch site and labelled in the first column.
"""

import argparse
import random

from benchmarks.releases import releases
from benchmarks.scanning import findings

COLUMNS = ("label", "reason", "release", "place", "launch", "expression", "fails from")


def row(name, found):
    launch, threshold = found["launch"], found["threshold"]
    others = [f"{s['name']}={s['value']}" for s in threshold["sizes"] if s["name"] != threshold["quantity"]]
    return (
        "",
        "",
        name,
        f"{found['path']}:{found['line']}",
        f"{launch['path']}:{launch['line']}" if launch else "",
        found["expression"],
        " ".join([f"{threshold['quantity']}={threshold['edges'][0]['size']}", *others]),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("seed", type=int)
    parser.add_argument("--size", type=int, default=100)
    args = parser.parse_args()
    sure = [
        (name, found)
        for name, folder in releases()
        for found in findings(name, folder)
        if found["confidence"] == "high" and found["rule"].endswith("overflow")
    ]
    print(*COLUMNS, sep="\t")
    for language in ("triton", "cuda"):
        rows = sorted(row(name, found) for name, found in sure if found["rule"].startswith(language))
        for drawn in sorted(random.Random(args.seed).sample(rows, args.size // 2)):
            print(*drawn, sep="\t")


if __name__ == "__main__":
    main()
