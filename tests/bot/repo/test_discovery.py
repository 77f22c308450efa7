import subprocess

import pytest

from bot.repo.discovery import list_sources, root_for
from tests.support.command_line import write_files


def project(root, *names, **contents):
    return write_files(root, {**dict.fromkeys(names, ""), **contents})


def sources(root, *named):
    return sorted(list_sources(root, named).sources)


def test_ignore_files_mean_what_they_mean_to_git(tmp_path):
    names = "a.py top.py gen_a.py gen_keep.py local.py build/b.py src/top.py src/gen_b.py src/own.py"
    more = "src/deep/own.py src/build/c.py docs/x/y/z.py docs/keep.py out/keep.py #x.py lib.py/in.py"
    project(tmp_path, *names.split(), *more.split())
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    ignores = (
        "\ufeff/top.py\r\ngen_*\n!gen_keep.py\nbuild/\ndocs/**/z.py\nout\n!out/keep.py\n\\#x.py\n[z-a]\n!\n"
    )
    files = {".gitignore": ignores, "src/.gitignore": "/own.py\n!gen_b.py\n", ".git/info/exclude": "local.py"}
    write_files(tmp_path, files)
    git = ["git", "-c", "core.excludesFile=", "ls-files", "--others", "--exclude-standard", "*.py"]
    expected = subprocess.check_output(git, cwd=tmp_path, text=True).split()
    assert "src/gen_b.py" in expected
    assert sources(tmp_path) == expected


def test_a_tracked_file_is_not_ignored_and_the_checkout_s_file_monitor_is_not_run(tmp_path):
    project(tmp_path, "lib/ours.py", "lib/built.py", "gen_ours.py", "gen_built.py", "tests/gen_a.py")
    write_files(tmp_path, {".gitignore": "lib/\ngen_*"})
    add = ["add", "--force", "lib/ours.py", "gen_ours.py", "tests"]
    for step in (["init", "-q"], add, ["config", "core.fsmonitor", "touch ran; false"]):
        subprocess.run(["git", *step], cwd=tmp_path, check=True)
    assert sources(tmp_path) == ["gen_ours.py", "lib/ours.py"]
    assert not (tmp_path / "ran").exists()


def test_gitignore_counts_outside_a_checkout_too(tmp_path):
    write_files(tmp_path, {".gitignore": "gen/", "gen/a.py": "", "b.py": ""})
    assert sources(tmp_path) == ["b.py"]


@pytest.mark.parametrize(
    "folder",
    ["tests", "src/test", "op_tests", "third_party", "3rdparty", "_vendor", ".tox", "x/site-packages"],
)
def test_tests_and_vendored_code_are_skipped_unless_named(tmp_path, folder):
    project(tmp_path, f"{folder}/a.py", f"{folder}/b.py", "latest/c.py")
    assert sources(tmp_path) == ["latest/c.py"]
    everything = sorted([f"{folder}/a.py", f"{folder}/b.py", "latest/c.py"])
    assert sources(tmp_path, folder) == sources(tmp_path, f"{folder}/a.py") == everything


def test_tests_and_vendored_code_are_listed_apart(tmp_path):
    others = ["sub/b.cu", "tests/a.py", "tests/deep/b.py", "third_party/lib/tests/c.h"]
    never = [
        "tests/.cache/a.py",
        "tests/node_modules/a.py",
        "tests/out/a.py",
        "tests/env/a.py",
        "vendor/a.py",
    ]
    project(tmp_path, ".git/HEAD", "sub/.git", "tests/env/pyvenv.cfg", "tests/notes.md", *others, *never)
    write_files(tmp_path, {".gitignore": "out/\n/vendor"})
    assert (sources(tmp_path), sorted(list_sources(tmp_path).others)) == ([], others)
    assert sorted(list_sources(tmp_path, ["tests"]).others) == [others[0], others[-1]]


def test_environments_and_submodules_are_known_by_their_contents(tmp_path):
    project(tmp_path, "py/pyvenv.cfg", "py/a.py", "sub/.git", "sub/b.py", "env/c.py")
    assert sources(tmp_path) == ["env/c.py", "sub/b.py"]  # a folder of clones
    project(tmp_path, ".git/HEAD")
    assert sources(tmp_path) == ["env/c.py"]


def test_a_named_folder_is_listed_though_it_is_ignored(tmp_path):
    write_files(tmp_path, {".gitignore": "build/", "build/lib/a.py": ""})
    assert sources(tmp_path, "build") == ["build/lib/a.py"]


def test_links_are_not_followed_and_give_no_file_twice(tmp_path):
    root = project(tmp_path, "repo/a.py", "outside/b.py") / "repo"
    for name, target in {
        "loop": ".",
        "alias.py": "a.py",
        "out": "../outside",
        "b.py": "../outside/b.py",
    }.items():
        (root / name).symlink_to(target)
    assert sources(root) == ["a.py", "b.py"]  # reading the second is refused, with the reason


@pytest.mark.parametrize(
    ("files", "cwd", "path", "root"),
    [
        (["repo/.git/HEAD"], "repo/ops", "repo/ops/a.py", "repo"),
        (["repo/.git/HEAD"], "other", "repo/ops", "repo"),
        (["repo/.github/int64bot.toml"], ".", "repo/ops/a.py", "repo"),
        ([], "repo", "repo/ops/a.py", "repo"),
        ([], "other", "repo/ops/a.py", "repo/ops"),
        ([], ".", "repo", "repo"),
    ],
)
def test_the_root_is_the_checkout_or_else_the_nearest_sensible_folder(
    tmp_path, monkeypatch, files, cwd, path, root
):
    project(tmp_path, "repo/ops/a.py", "other/b.py", *files)
    monkeypatch.chdir(tmp_path / cwd)
    assert root_for(tmp_path / path) == tmp_path / root


def test_a_release_in_an_ignored_folder_is_no_part_of_the_checkout(tmp_path, monkeypatch):
    write_files(tmp_path, {".git/HEAD": "", ".gitignore": "/cache/", "cache/wheel/ops/a.py": ""})
    monkeypatch.chdir(tmp_path / "cache/wheel")
    assert root_for(tmp_path / "cache/wheel/ops/a.py") == tmp_path / "cache/wheel"
