"""What a repository says of the Triton that it runs on."""

import re
from contextlib import suppress
from pathlib import Path

from rewriters.sources import SourceTree, UnreadableSource

_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "requirements*.txt", "requirements/*.txt")
_LEAST = re.compile(
    rb"(?<![\w-])(triton|torch) *(?:[>=~]=|>|= *[\"'](?:[>=]=|[\^~])?) *(\d{1,4})(?:\.(\d{1,4}))?"
)


def least_triton(root: Path) -> tuple[int, int]:
    """Its own least version, or else PyTorch's, which brings Triton 2.x with 2.x, and 3.0 from 2.4 on."""
    tree, least = SourceTree(root, ()), {b"triton": list[tuple[int, int]](), b"torch": []}
    for file in (file for pattern in _FILES for file in root.glob(pattern)):
        with suppress(UnreadableSource):
            for name, major, minor in _LEAST.findall(tree.read(file.relative_to(root).as_posix())):
                least[name].append((int(major), int(minor or 0)))
    by_torch = [version for version in least[b"torch"] if version < (2, 4)]
    return min([*(least[b"triton"] or by_torch), (3, 0)])
