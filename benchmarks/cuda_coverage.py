"""The share of C++ function bodies that the analysis reads, in unpacked releases.

python -m benchmarks.cuda_coverage FOLDER...
"""

import os
import sys
import time
from collections import Counter
from pathlib import Path

from bot.repo.discovery import list_sources
from rewriters import Options, SourceTree, analyse
from rewriters.cuda.files import SUFFIXES


def main() -> None:
    analysed = skipped = 0
    for folder in map(Path, sys.argv[1:]):
        paths = [path for path in list_sources(folder).sources if path.endswith(SUFFIXES)]
        start = time.perf_counter()
        report = analyse(SourceTree(folder, paths), options=Options(jobs=os.cpu_count() or 1))
        tally = Counter(finding.confidence.value for finding in report.findings)
        print(
            f"{folder.name}: {report.functions} analysed, {len(report.skipped)} skipped, "
            f"{tally['high']} high, {tally['medium']} medium, {time.perf_counter() - start:.0f} s"
        )
        analysed, skipped = analysed + report.functions, skipped + len(report.skipped)
    print(f"{analysed} of {analysed + skipped}: {analysed / max(analysed + skipped, 1):.1%}")


if __name__ == "__main__":
    main()
