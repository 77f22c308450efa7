"""Mutates C++ source, and runs the pre-pass, the analysis and the fix on it. Stops at a crash or a hang.

python -m benchmarks.cuda_fuzz FOLDER... [--runs N] [--seed N]
"""

import argparse
import faulthandler
import random
import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from rewriters import SourceTree, analyse, rewrite
from rewriters.cuda.files import DEVICE_SUFFIXES
from rewriters.cuda.source.prepass import prepare

LARGEST_SEED_BYTES = 12_000
HANG_SECONDS = 30
FRAGMENTS = [
    *(bytes([byte]) for byte in b"(){}[]<>;,*&\"'\\#\n\r\xff0"),
    *(b"\n#if A\n", b"\n#else\n", b"\n#endif\n", b"\n#define ", b"/*", b"//", b'R"(', b"::", b"<<<", b">>>"),
    *(b" template ", b" auto ", b"static_cast<>", b" * blockIdx.x", b" / 0", b"-1", b"9" * 30, b"X_SWITCH("),
]


def mutants(sources: Sequence[bytes], seed: int, count: int) -> Iterator[bytes]:
    draw = random.Random(seed)
    for _ in range(count):
        tokens = re.findall(rb"\w+|\s+|.", draw.choice(sources), re.DOTALL)
        words = [token for token in tokens if token[:1].isalnum()] or FRAGMENTS
        for _ in range(draw.randint(1, 8)):
            at, other = draw.randrange(len(tokens) + 1), draw.randrange(len(tokens) + 1)
            inserted = [[], [draw.choice(FRAGMENTS)], [draw.choice(words)], tokens[other : other + 20]]
            tokens[at : at + draw.choice([0, 1, 1, 5])] = draw.choice(inserted)
        yield b"".join(tokens)


def check(source: bytes) -> int:
    """The number of findings. Raises where the pre-pass moves a byte, or the analysis fails."""
    for variant in prepare(source).variants:
        assert len(variant.text) == len(source), "the pre-pass changed the length"
    tree = SourceTree(".", ["self.cuh"], {"self.cuh": source})
    report = analyse(tree)
    assert not [file for file in report.skipped if "a fault in int64bot" in file.reason], report.skipped
    findings = report.findings
    rewrite(tree, findings, line_limit=lambda path: 80)
    return len(findings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    files = sorted(
        f for folder in args.folders for suffix in DEVICE_SUFFIXES for f in folder.rglob(f"*{suffix}")
    )
    small = [file.read_bytes() for file in files if file.stat().st_size <= LARGEST_SEED_BYTES]
    sources = [source for source in small if b"blockIdx" in source]
    findings, slowest = 0, 0.0
    for number, mutant in enumerate(mutants(sources, args.seed, args.runs)):
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        start = time.perf_counter()
        try:
            findings += check(mutant)
        except Exception as error:
            error.add_note(f"mutant {number} of seed {args.seed}")
            raise
        slowest = max(slowest, time.perf_counter() - start)
    print(
        f"{args.runs} mutants of {len(sources)} files: no crash, {findings} findings, slowest {slowest:.1f} s"
    )


if __name__ == "__main__":
    main()
