"""Tells one build of the analysis from another, which a version number does not between releases."""

import hashlib
import sys
from functools import cache
from pathlib import Path


@cache
def analyser_digest() -> str:
    """Changes with any file of the analysis, and with Python's minor version, whose parser it uses."""
    package = Path(__file__).parent
    digest = hashlib.sha256(repr(sys.version_info[:2]).encode())
    for file in sorted(package.rglob("*.py")):
        digest.update(file.relative_to(package).as_posix().encode() + b"\0" + file.read_bytes())
    return digest.hexdigest()
