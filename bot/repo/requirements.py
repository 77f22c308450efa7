"""What a repository says of the Triton that it runs on."""

import re
from contextlib import suppress
from pathlib import Path

from rewriters.sources import SourceTree, UnreadableSource

_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "requirements*.txt", "requirements/*.txt")
_LEAST = re.compile(
    rb"(?<![\w-])(triton|torch) *(?:[>=~]=|>|= *[\"'](?:[>=]=|[\^~])?) *(\d{1,4})(?:\.(\d{1,4}))?"
)


def allows_triton_2(root: Path) -> bool:
    """By its own least version, or else by PyTorch's, which brings Triton 3.0 from 2.4 on."""
    tree, least = SourceTree(root, ()), {b"triton": list[tuple[int, int]](), b"torch": []}
    for file in (file for pattern in _FILES for file in root.glob(pattern)):
        with suppress(UnreadableSource):
            for name, major, minor in _LEAST.findall(tree.read(file.relative_to(root).as_posix())):
                least[name].append((int(major), int(minor or 0)))
    if least[b"triton"]:
        return min(least[b"triton"]) < (3, 0)
    return min(least[b"torch"], default=(2, 4)) < (2, 4)
