import pytest

from bot.publish.branch import Author, make_commit, read_commit
from rewriters.findings import FileChange
from tests.support.repositories import commit_files, git, git_bytes

AUTHOR = Author("sender", "sender@example.invalid")
PATH = "-ops/*é, b.py"
AFTER = b"\xef\xbb\xbf\tcaf\xe9 $Id$\r\nlast"


@pytest.fixture
def root(tmp_path):
    commit_files(tmp_path, {PATH: "a\n", "other.py": "b\n", ".gitattributes": "* text ident\n"})
    (tmp_path / PATH).chmod(0o755)
    commit_files(tmp_path, {})
    return tmp_path


def commit(root, message="Widen\n\nWhy.\n"):
    return read_commit(root, make_commit(root, [FileChange(PATH, b"a\n", AFTER)], message, AUTHOR, False))


def test_the_commit_has_the_exact_bytes_and_the_old_mode(root):
    made = commit(root)
    assert git_bytes(root, "cat-file", "blob", f"{made.id}:{PATH}") == AFTER
    assert git(root, "diff-tree", "-r", "HEAD", made.id).startswith(":100755 100755")
    assert (made.sealed, made.paths, git(root, "status", "--porcelain")) == (True, {PATH}, "")


def test_the_same_change_is_recognised_on_a_newer_base_until_its_file_changes(root):
    first = commit(root)
    commit_files(root, {"other.py": "c\n"})
    assert commit(root).content == first.content
    assert commit(root, "Other words").content != first.content
    commit_files(root, {PATH: "d\n"})
    assert commit(root).content != first.content


@pytest.mark.parametrize("edit", ["tree", "parent", "message", "nothing"])
def test_any_edit_breaks_the_seal_whoever_the_author_is(root, edit):
    made = commit(root).id
    message = git(root, "log", "-1", "--format=%B", made) + ("\nTested: yes" if edit == "message" else "")
    tree, parent = "HEAD" if edit == "tree" else made, "HEAD^" if edit == "parent" else "HEAD"
    edited = git(root, "commit-tree", "-p", parent, "-m", message, f"{tree}^{{tree}}")
    assert read_commit(root, edited).sealed == (edit == "nothing")


def test_a_base_that_upstream_rewrote_is_noticed(root):
    made = commit(root)
    git(root, "commit", "--amend", "--quiet", "--message", "Reworded")
    assert made.on_default_branch and not read_commit(root, made.id).on_default_branch
