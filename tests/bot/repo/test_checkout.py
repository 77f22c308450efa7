import pytest

from bot.errors import UserError
from bot.repo.checkout import group_by_root, scan_checkout
from bot.repo.settings import SETTINGS_PATH, Settings
from rewriters.findings import Origin, Skipped
from tests.support.command_line import FAULTY, write_files

FILES = ["a.py", "legacy/b.py", "src/c.py", "src/d_old.py", "tests/e.py", "third_party/ours/f.py"]


@pytest.mark.parametrize(
    ("settings", "paths", "expected"),
    [
        ({}, [], "a b c d"),
        ({"exclude": ("legacy", "*_old.py")}, [], "a c"),
        ({"include": ("src/",)}, ["."], "c d"),
        ({"include": ("*", "third_party/ours/")}, [], "a b c d f"),
        ({"include": ("nowhere",)}, [], ""),
        ({"exclude": ("*_old.py",)}, ["src"], "c"),
        ({"exclude": ("legacy", "*_old.py")}, ["legacy", "src/d_old.py"], "b d"),
        ({}, ["tests", "third_party", "a.py", "./a.py"], "a e f"),
    ],
)
def test_settings_narrow_a_scan_but_never_rule_out_a_named_path(tmp_path, settings, paths, expected):
    write_files(tmp_path, dict.fromkeys(FILES, ""))
    scan = scan_checkout(tmp_path, paths, settings=Settings(**settings), jobs=1)
    assert " ".join(path.split("/")[-1][0] for path in scan.targets) == expected
    assert {"a.py", "legacy/b.py"} <= set(scan.tree.paths)


def test_a_rule_can_be_turned_off(tmp_path):
    assert scan_checkout(write_files(tmp_path, {"a.py": FAULTY})).report.findings
    write_files(tmp_path, {SETTINGS_PATH: "[rules]\ntriton-offset-overflow = false"})
    assert not scan_checkout(tmp_path).report.findings


def test_assumed_sizes_win_over_the_settings(tmp_path):
    write_files(tmp_path, {"a.py": FAULTY, SETTINGS_PATH: "[sizes]\nn_tokens = 7\nhidden_size = 5120"})
    (finding,) = scan_checkout(tmp_path, assume={"n_tokens": 1_680_000}).report.findings
    assert {(size.name, size.value, size.origin) for size in finding.threshold.sizes} == {
        ("n_tokens", 1_680_000, Origin.ASSUMED),
        ("hidden_size", 5120, Origin.SETTINGS),
    }


def test_a_named_path_that_cannot_be_scanned_is_skipped_with_the_reason(tmp_path):
    write_files(tmp_path, {"outside/a.py": FAULTY, "repo/notes.md": ""})
    (tmp_path / "repo/out").symlink_to("../outside")
    report = scan_checkout(tmp_path / "repo", ["notes.md", "out"]).report
    assert not report.findings
    assert report.skipped[0].reason.startswith("not a source file (.py")
    assert report.skipped[1] == Skipped("out", "links to a place outside the checkout")


@pytest.mark.parametrize("name", ["missing.py", "a.py/b", "", "x" * 5000], ids=len)
def test_a_path_that_does_not_exist_is_an_error(tmp_path, name):
    with pytest.raises(UserError, match=r"no such file|not a directory|too long"):
        scan_checkout(write_files(tmp_path, {"a.py": ""}), [name])


def test_paths_are_grouped_by_checkout_however_they_are_spelled(tmp_path, monkeypatch):
    write_files(tmp_path, dict.fromkeys(["one/.git/HEAD", "one/src/a.py", "one/b.py", "two/c.py"], ""))
    (tmp_path / "shortcut").symlink_to("one/src")
    monkeypatch.chdir(tmp_path)
    assert group_by_root(["one/src/", "two", str(tmp_path / "one/src/a.py"), "shortcut/../b.py"]) == {
        tmp_path / "one": ["src", "src/a.py", "b.py"],
        tmp_path / "two": ["."],
    }
