from dataclasses import replace

import pytest

from bot.repo.changes import introduced, read_diff
from bot.repo.checkout import scan_checkout
from rewriters import Confidence, Report
from tests.support.github.kernels import faulty, fixed
from tests.support.github.operations import autograd
from tests.support.repositories import commit_files

A = faulty("a")


@pytest.mark.parametrize(
    ("before", "after", "lines"),
    [
        ({"a.py": fixed("a")}, {"a.py": A}, [10]),
        ({"a.py": A}, {"a.py": A.replace("row * row_stride", "(row*row_stride)")}, []),
        ({"a.py": A}, {"a.py": A.replace("a_kernel", "b_kernel")}, []),
        ({"a.py": A}, {"a.py": A.replace("row ", "token ")}, []),
        ({"a.py": A, "b.py": "# b\n" * 99}, {"a.py": "", "b.py": "# b\n" * 99 + A}, []),
        ({"a.py": A}, {"a.py": faulty("b") + A}, [10]),
        (
            {"a.py": A},
            {"a.py": A.replace("    cols =", "    tl.store(x_ptr + row * row_stride, 0)\n    cols =")},
            [9],
        ),
        ({"a.py": A + "def ("}, {"a.py": A}, []),
        ({"a.py": A}, {"ö \n.py": faulty("b")}, [10]),
    ],
    ids=[
        "cast removed",
        "reformatted",
        "renamed",
        "variable renamed",
        "moved",
        "copied",
        "twin",
        "unparsed",
        "odd name",
    ],
)
def test_only_a_new_overflow_is_introduced(tmp_path, before, after, lines):
    old = commit_files(tmp_path, before)
    report = scan_checkout(tmp_path).report
    diff = read_diff(tmp_path, old, commit_files(tmp_path, after))
    found = scan_checkout(tmp_path).report.findings
    assert found and [finding.span.line for finding in introduced(report, found, diff)] == lines


def test_an_old_finding_is_not_new_for_sharing_a_new_ones_confidence(tmp_path):
    commit = commit_files(tmp_path, autograd("norm"))
    new, old = found = scan_checkout(tmp_path).report.findings
    before = Report((replace(old, confidence=Confidence.LOW),))
    assert introduced(before, found, read_diff(tmp_path, commit, commit)) == [new]
