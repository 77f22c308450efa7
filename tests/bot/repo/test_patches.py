import os
import subprocess

import pytest

from bot.errors import UserError
from bot.repo.patches import unified_diff, write_changes
from rewriters import SourceTree
from rewriters.findings import FileChange
from tests.support.command_line import write_files

CONTENTS = [b"a\nX\nb\n", b"a\r\nX\r\nb\r\n", b"a\rX\rb\r", b"a\nX", b"\xef\xbb\xbfX\n\xe9\x0c\x0b\x85\n-- b"]
NAMES = ["ops/a.py", "with space.py", 'quo"te\\.py', "new\nline\t.py", "-日本.py", "[a]*.py"]


def test_git_applies_the_diff_to_the_byte(tmp_path):
    files = {f"{n}/{name}": content for n, content in enumerate(CONTENTS) for name in NAMES}
    changes = [FileChange(path, content, content.replace(b"X", b"Y")) for path, content in files.items()]
    write_files(tmp_path, files)
    subprocess.run(
        ["git", "apply"], input=unified_diff(changes), cwd=tmp_path, check=True, capture_output=True
    )
    assert [(tmp_path / change.path).read_bytes() for change in changes] == [c.after for c in changes]


def write(root, *names):
    write_changes(SourceTree(root, ()), [FileChange(name, b"old", b"new") for name in names])


@pytest.mark.parametrize("mode", [0o755, 0o600, 0o444])
def test_a_file_is_replaced_whole_and_keeps_its_mode(tmp_path, mode):
    file = write_files(tmp_path, {"a.py": "old"}) / "a.py"
    file.chmod(mode)
    with file.open() as opened_before:
        write(tmp_path, "a.py")
        assert opened_before.read() == "old"
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("new", mode)
    assert os.listdir(tmp_path) == ["a.py"]


def test_nothing_is_written_if_a_file_changed_since_it_was_read(tmp_path):
    write_files(tmp_path, {"a.py": "old", "b.py": "edited"})
    with pytest.raises(UserError, match=r"b\.py changed during the scan"):
        write(tmp_path, "a.py", "b.py")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"a.py": "old", "b.py": "edited"}


def test_nothing_is_written_if_a_file_is_gone(tmp_path):
    write_files(tmp_path, {"a.py": "old"})
    with pytest.raises(UserError, match=r"cannot write b\.py: No such file"):
        write(tmp_path, "a.py", "b.py")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"a.py": "old"}


@pytest.mark.parametrize("path", ["link.py", "folder/a.py", "../outside/a.py"])
def test_nothing_outside_the_checkout_is_written(tmp_path, path):
    write_files(tmp_path, {"outside/a.py": "old", "repo/b.py": ""})
    (tmp_path / "repo/link.py").symlink_to("../outside/a.py")
    (tmp_path / "repo/folder").symlink_to("../outside")
    with pytest.raises(UserError, match="outside the checkout"):
        write(tmp_path / "repo", path)
    assert (tmp_path / "outside/a.py").read_text() == "old"


def test_a_link_inside_the_checkout_stays_a_link(tmp_path):
    write_files(tmp_path, {"a.py": "old"})
    (tmp_path / "link.py").symlink_to("a.py")
    write(tmp_path, "link.py")
    assert (tmp_path / "link.py").is_symlink()
    assert (tmp_path / "a.py").read_text() == "new"


def test_a_common_line_between_two_changes_is_not_shown_as_changed():
    before = b"".join(b"line %d\n}\n" % n for n in range(200))
    after = before.replace(b"line 50\n", b"wide 50\n").replace(b"line 51\n", b"wide 51\n")
    diff = unified_diff([FileChange("a.cu", before, after)])
    assert b"-line 50\n+wide 50\n }\n-line 51\n+wide 51\n" in diff
