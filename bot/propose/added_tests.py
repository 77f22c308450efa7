"""The tests that a pull request adds to the repository, where that is asked for."""

import os
from dataclasses import replace
from pathlib import Path

from bot.evidence.gathering import Evidence
from bot.evidence.reproductions import Reproduction, reproductions
from bot.repo.checkout import Scan
from rewriters.findings import Patch


def added_tests(scan: Scan, patch: Patch, evidence: Evidence | None) -> list[Reproduction]:
    """Each `file_name` is a path in the checkout, at which there is no file. Nothing is run."""
    root = scan.tree.root
    folder = next((name for name in ("tests", "test") if _is_own_folder(root / name)), "tests")
    if os.path.lexists(root / folder) and not _is_own_folder(root / folder):
        return []
    ran = evidence.reproductions if evidence else ()
    unusable = {test.operation for test, run in ran if run.before.outcome == "error"}
    in_main_line = (each for each in patch.operations if not each.entry.aside)  # others may not be for CUDA
    written = reproductions(scan, in_main_line, {file.name for file in (root / folder).glob("*")})
    usable = (test for test in written if test.text and test.operation not in unusable)
    return [replace(test, file_name=f"{folder}/{test.file_name}") for test in usable]


def _is_own_folder(path: Path) -> bool:
    """Not a link, nor a submodule, which is empty until it is fetched."""
    return path.is_dir() and not path.is_symlink() and any(path.iterdir()) and not (path / ".git").exists()
