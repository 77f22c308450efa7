import json
import re
import subprocess

import pytest

from bot.repo.settings import SETTINGS_PATH
from tests.support.command_line import (
    FAULTY,
    FIXED,
    INT64BOT,
    KERNEL,
    LAUNCH,
    int64bot,
    on_terminal,
    scan_json,
    write_files,
)
from tests.support.github.operations import autograd

NORM = autograd("norm")
IGNORED = NORM["norm_forward.py"].replace("+ cols\n", "+ cols  # int64bot: ignore\n")
SIZES = ["--assume", "n_tokens=1,680,000", "--assume", "hidden_size=5120"]


def paths(report):
    return [finding["path"] for finding in report["findings"]]


def test_json_has_the_promised_fields(tmp_path):
    report = scan_json(write_files(tmp_path, {"ops/scale.py": FAULTY}), *SIZES)
    (finding,) = report["findings"]
    assert (report["version"], report["skipped"]) == (1, [])
    promised = {
        "rule": "triton-offset-overflow",
        "path": "ops/scale.py",
        "line": 9,
        "end_line": 9,
        "function": "scale_kernel",
        "expression": "row * row_stride",
        "confidence": "high",
        "fixable": True,
    }
    assert {key: finding[key] for key in promised} == promised
    assert finding["fingerprint"]
    assert finding["threshold"]["edges"][0]["size"] == 419_432
    assert finding["threshold"]["example"]["true_value"] == 1_679_999 * 5_120


def test_the_exit_status_says_whether_there_are_findings(tmp_path):
    write_files(tmp_path, {"faulty.py": FAULTY, "fixed.py": FIXED})
    assert [int64bot(tmp_path, "scan", name, env={}).returncode for name in ("fixed.py", "faulty.py")] == [
        0,
        1,
    ]


def test_a_single_file_is_reported_alone_but_its_launch_is_found_in_the_checkout(tmp_path):
    host = f"import triton\nfrom ops.kernel import scale_kernel\n{LAUNCH}"
    write_files(tmp_path, {".git/HEAD": "", "ops/kernel.py": KERNEL, "host.py": host, "ops/other.py": FAULTY})
    (finding,) = scan_json(tmp_path / "ops", "kernel.py")["findings"]
    assert (finding["path"], finding["launch"]["path"]) == ("kernel.py", "../host.py")


def test_several_roots_and_odd_names_are_relative_to_the_current_directory(tmp_path):
    write_files(tmp_path, {"here/-a b.py": FAULTY, "there/日本\n.py": FAULTY})
    assert paths(scan_json(tmp_path / "here", "--", "-a b.py", "../there")) == [
        "-a b.py",
        "../there/日本\n.py",
    ]


def test_bad_files_are_skipped_and_the_scan_goes_on(tmp_path):
    bad = {
        "binary.py": b"\0\1",
        "deep.py": KERNEL + "    y = " + "(" * 500 + "1" + ")" * 500,
        "large.py": FAULTY + "#" * 2**21,
        "syntax.py": KERNEL + "def (",
    }
    root = write_files(tmp_path / "repo", {**bad, "good.py": FAULTY, "../outside.py": FAULTY})
    (root / "link.py").symlink_to("../outside.py")
    report = scan_json(root)
    assert paths(report) == ["good.py"]
    assert [file["path"] for file in report["skipped"] if file["reason"]] == sorted([*bad, "link.py"])


def test_a_url_is_cloned_and_its_paths_are_relative_to_the_repository(tmp_path):
    root = write_files(tmp_path / "upstream", {"ops/scale.py": FAULTY})
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.invalid", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "."], ["commit", "-m", "start"]):
        subprocess.run([*git, *step], cwd=root, check=True, capture_output=True)
    shown = int64bot(tmp_path, "scan", root.as_uri()).stdout
    assert "--> ops/scale.py:9:21" in shown
    assert "start = x_ptr + row * row_stride" in shown


def test_a_terminal_gets_colour_and_folded_lines_and_a_pipe_neither(tmp_path):
    write_files(tmp_path, {"a.py": FAULTY})
    coloured = on_terminal([*INT64BOT, "scan"], tmp_path, width=76)
    plain = on_terminal([*INT64BOT, "scan"], tmp_path, {"NO_COLOR": "1"}, width=76)
    assert "\x1b[1;31m" in coloured
    assert "\x1b[1" not in plain + int64bot(tmp_path, "scan").stdout
    assert max(len(line) for line in plain.split("\n") if line.startswith("  ")) <= 76


def test_a_misspelt_size_is_pointed_out(tmp_path):
    done = int64bot(write_files(tmp_path, {"a.py": FAULTY}), "scan", "--format=json", "--assume=n_token=9")
    assert done.stderr == "warning: --assume: no size is named `n_token`; did you mean `n_tokens`?\n"
    assert json.loads(done.stdout)["findings"]


def test_a_json_scan_of_one_file_imports_no_slow_library(tmp_path):
    write_files(tmp_path, {"a.py": FAULTY})
    done = int64bot(tmp_path, "scan", "--format=json", "a.py", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = set(re.findall(r"\| +(\w+)", done.stderr))
    assert "rewriters" in imported
    assert not imported & {"libcst", "github", "git", "jinja2"}


def test_past_both_edges_the_users_sizes_get_both(tmp_path):
    done = int64bot(write_files(tmp_path, {"scale.py": FAULTY}), "scan", "scale.py", *SIZES)
    assert (done.returncode, done.stderr) == (1, "")
    assert (
        "= edges: the sign flips at 2^31 from index 419,431 (419,432 rows); "
        "it wraps at 2^32 from index 838,861 (838,862 rows)\n"
        "  = sizes: n_tokens=1,680,000 hidden_size=5,120 (--assume); 2-byte elements (dtype not seen)\n"
    ) in done.stdout


def test_results_are_kept_outside_the_checkout_unless_refused(tmp_path, monkeypatch):
    root = write_files(tmp_path / "project", {"scale.py": FAULTY})
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    fresh = scan_json(root, "--no-cache")
    assert not (tmp_path / "cache").exists()
    assert scan_json(root) == scan_json(root) == fresh
    assert [file.name for file in (tmp_path / "cache").rglob("*.results")] == ["triton.results"]
    assert [file.name for file in root.iterdir()] == ["scale.py"]
    write_files(root, {"scale.py": FIXED})
    assert paths(scan_json(root)) == []


def test_names_in_the_settings_that_do_nothing_are_pointed_out_on_a_whole_repository(tmp_path):
    settings = "[sizes]\nhiden_size = 64\nn_tokens = 1e6\nheads = 8\n[limits]\nn_tokens = '4k'\ntokens = 9\n"
    write_files(tmp_path, {"a.py": FAULTY, SETTINGS_PATH: settings})
    done = int64bot(tmp_path, "scan")
    assert done.stderr.splitlines() == [
        "warning: [sizes]: no size is named `hiden_size`; did you mean `hidden_size`?",
        "warning: [limits]: no size is named `tokens`; did you mean `n_tokens`?",
        "warning: the example n_tokens=1,000,000 is not used, since [limits] rules it out",
    ]
    assert (done.returncode, done.stdout.splitlines()[-1]) == (
        0,
        "The limits n_tokens <= 4,096 rule out 1 line.",
    )
    assert "no size is named" not in int64bot(tmp_path, "scan", "a.py").stderr


@pytest.mark.parametrize(
    ("files", "said", "proposed"),
    [
        (
            {"norm_forward.py": IGNORED},
            "ignoring norm_forward.py:10",
            "comments:** the arithmetic at `norm_forward.py:10` stays 32-bit. If that overflows,",
        ),
        (
            {"norm.py": NORM["norm.py"].replace("n_tokens", "rows", 2), SETTINGS_PATH: "limits.rows = '8k'"},
            "the limit `rows <= 8,192`",
            "`[limits]`:** some arithmetic stays 32-bit, and is right only while <code>rows &lt;= 8,192",
        ),
    ],
    ids=["a comment", "a limit"],
)
def test_every_output_says_what_a_cure_rests_on(tmp_path, files, said, proposed):
    write_files(tmp_path, NORM | files)
    assert f"= rests on: {said}\n" in int64bot(tmp_path, "scan").stdout
    assert f"rests on {said}." in int64bot(tmp_path, "scan", "--format=sarif").stdout
    (operation,) = scan_json(tmp_path)["operations"]
    assert len(operation["declared_limits"] + operation["ignored"]) == 1
    assert proposed in int64bot(tmp_path, "pr", ".", "--dry-run").stdout
    assert f"note: `Norm` rests on {said}\n" in int64bot(tmp_path, "fix").stderr


def test_an_example_that_still_fits_is_shown_by_scan_and_never_by_a_pull_request(tmp_path):
    write_files(tmp_path, {"a.py": FAULTY, SETTINGS_PATH: "[sizes]\nn_tokens = '4k'\nhidden_size = 5120"})
    assert "4,095 × 5,120 = 20,966,400, which still fits" in int64bot(tmp_path, "scan").stdout
    body = int64bot(tmp_path, "pr", ".", "--dry-run").stdout
    assert "524,287 × 5,120 = 2,684,349,440, which wraps" in body and "419,432 rows" in body


def test_an_unused_ignore_comment_is_reported_and_fails_nothing(tmp_path):
    write_files(tmp_path, {"a.py": FIXED.replace("BLOCK)\n", "BLOCK)  # int64bot: ignore\n", 1)})
    reason = "this ignore comment silences no finding"
    text, concise = (int64bot(tmp_path, "scan", f"--format={name}") for name in ("text", "concise"))
    assert (text.returncode, text.stderr) == (0, f"warning: a.py:8:33: {reason}\n")
    assert concise.stdout == f"a.py:8:33: warning[unused-ignore] {reason}\n"
    assert scan_json(tmp_path)["unused_ignores"] == [
        {"path": "a.py", "line": 8, "column": 33, "reason": reason}
    ]


def test_confidence_comes_from_the_option_and_else_from_the_settings(tmp_path):
    unseen = KERNEL.replace("scale_", "other_")
    write_files(tmp_path, {"launched.py": FAULTY, "unseen.py": unseen, SETTINGS_PATH: 'confidence = "high"'})
    assert paths(scan_json(tmp_path)) == ["launched.py"]
    assert paths(scan_json(tmp_path, "--confidence=medium")) == ["launched.py", "unseen.py"]
    assert paths(scan_json(tmp_path, "--operation=other_kernel")) == ["unseen.py"]
    assert int64bot(tmp_path, "fix").returncode == 0 and (tmp_path / "unseen.py").read_text() == unseen
    done = int64bot(tmp_path, "scan")
    assert done.returncode == 0 and "`--confidence medium` shows 1 of medium confidence." in done.stdout


@pytest.mark.parametrize(
    ("files", "said"),
    [
        (
            {"ops/a.py": FIXED, SETTINGS_PATH: 'include = ["ops/", "scr/", "!x"]'},
            "no source file matches `scr/`",
        ),
        ({"ops/a.py": FAULTY, SETTINGS_PATH: 'exclude = ["ops/"]'}, "the settings leave out every file"),
        ({"A.PY": FAULTY}, "nothing was scanned: no file ends in .py"),
    ],
    ids=["a misspelt include", "all excluded", "no source"],
)
def test_code_that_was_never_looked_at_does_not_pass_in_silence(tmp_path, files, said):
    done = int64bot(write_files(tmp_path, files), "scan")
    (warning,) = done.stderr.splitlines()
    assert done.returncode == 0 and said in warning
