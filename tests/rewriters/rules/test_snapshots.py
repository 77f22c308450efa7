"""Each rule's whole diagnostic and fix. `UPDATE_SNAPSHOTS=1` writes them again, to be read in a diff."""

import os
from pathlib import Path

import pytest

from rewriters.findings import RULES
from tests.support.command_line import int64bot

SNAPSHOTS = Path(__file__).with_name("snapshots")


@pytest.mark.parametrize("rule", RULES)
def test_the_diagnostic_and_the_fix(rule, tmp_path):
    (fixture,) = SNAPSHOTS.glob(f"{rule}.*.in")
    (tmp_path / f"kernels{fixture.suffixes[0]}").write_bytes(fixture.read_bytes())
    printed = int64bot(tmp_path, "scan").stdout + int64bot(tmp_path, "fix", "--diff").stdout
    assert f"[{rule}]" in printed
    snapshot = SNAPSHOTS / f"{rule}.txt"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        snapshot.write_text(printed)
    assert printed == snapshot.read_text()
