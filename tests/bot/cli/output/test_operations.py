"""Every output names the operation, and gives the same first failing size for it."""

import json
import re

from tests.support.command_line import SHORT_INDEX, int64bot, scan_json, write_files
from tests.support.github.operations import autograd, unmendable


def test_json_and_sarif_list_the_operations_and_each_finding_has_its_own(tmp_path):
    report = scan_json(write_files(tmp_path, autograd("norm") | unmendable("drop")))
    (run,) = json.loads(int64bot(tmp_path, "scan", "--format=sarif").stdout)["runs"]
    assert run["properties"]["operations"] == report["operations"]
    for findings in report["findings"], [result["properties"] for result in run["results"]]:
        outcomes = [(each["operation"], each["outcome"]) for each in findings]
        assert outcomes == [("Drop", "declined")] * 2 + [("Norm", "mended")] * 2
    drop, norm = sorted(report["operations"], key=lambda operation: operation["name"])
    assert "a 64-bit value would reach `rand`" in drop["reason"]
    assert [norm[key] for key in ("path", "line", "confidence", "reason")] == ["norm.py", 6, "high", None]
    assert sorted(norm["fingerprints"]) == sorted(each["fingerprint"] for each in report["findings"][2:])


def test_the_first_failing_size_is_the_same_everywhere_though_it_is_in_another_file(tmp_path):
    files = autograd("norm")
    files["norm.py"] = files["norm.py"].replace("grad.stride(0)", "2 * hidden_size")
    write_files(tmp_path, files)
    (operation,) = scan_json(tmp_path, "norm_forward.py")["operations"]
    first = operation["first_failure"]
    assert (first["path"], first["size"], first["unit"]) == ("norm_backward.py", 262_145, "rows")
    text, sarif, pull_request = (
        int64bot(tmp_path, *command.split(), "norm_forward.py").stdout
        for command in ("scan", "scan --format=sarif", "pr . --dry-run --path")
    )
    assert "= operation: Norm, which fails from 262,145 rows" in text
    assert "a part of `Norm`, which fails from 262,145 rows" in sarif
    assert re.findall("fails from .*", pull_request) == ["fails from 2^31 elements in one tensor"]
    assert re.findall(r"first overflows at `\w+` = ([\d,]+)", pull_request) == ["262,145"]


def test_a_16_bit_overflow_is_not_called_one_of_32(tmp_path):
    write_files(tmp_path, {"a.py": SHORT_INDEX})
    text = int64bot(tmp_path, "scan", "--assume", "n_tokens=4096").stdout
    assert "can overflow 16 bits" in text and "flips at 2^15" in text and "2^3" not in text
    assert "`row * 64` overflows 16 bits" in int64bot(tmp_path, "scan", "--format=sarif").stdout
