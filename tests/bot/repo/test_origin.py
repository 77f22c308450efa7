import pytest

from bot.github.host import Host
from bot.repo.origin import differs, find_origin, published_as
from bot.text.links import WebRepository
from tests.support.repositories import commit_files, git

KERNELS = WebRepository("https://github.com", "acme", "kernels")


@pytest.fixture
def work(tmp_path):
    commit_files(tmp_path / "work", {"a.py": "a\n", "b.py": "b\n"})
    git(tmp_path / "work", "remote", "add", "origin", "https://me:secret@github.com/acme/kernels.git")
    git(tmp_path / "work", "update-ref", "refs/remotes/origin/main", "HEAD")
    return tmp_path / "work"


def test_upstream_comes_before_origin_and_credentials_are_dropped(work):
    assert published_as(work, Host()).repository == KERNELS
    git(work, "remote", "add", "upstream", "git@github.com:first/kernels")
    assert published_as(work, Host()).repository.owner == "first"


def test_an_unknown_host_or_no_remote_gets_no_links(work):
    git(work, "remote", "set-url", "origin", "https://example.invalid/acme/kernels")
    assert published_as(work, Host()).repository is None
    git(work, "remote", "remove", "origin")
    assert published_as(work, Host()).repository is None


@pytest.mark.parametrize("as_url", [False, True])
def test_links_name_the_newest_commit_that_was_pushed_all_the_way(work, tmp_path, as_url):
    pushed = git(work, "rev-parse", "HEAD")
    commit_files(work, {"a.py": "local\n"})
    git(tmp_path, "clone", "--quiet", work.as_uri() if as_url else work, "copy")
    commit_files(tmp_path / "copy", {"c.py": "c\n"})
    published = published_as(tmp_path / "copy", Host())
    assert (published.repository, published.commit) == (KERNELS, pushed)
    assert [published.differs(name) for name in ("a.py", "b.py", "c.py")] == [True, False, True]


def test_clones_that_name_each_other_lead_nowhere(work, tmp_path):
    git(tmp_path, "clone", "--quiet", work, "copy")
    git(work, "remote", "set-url", "origin", "../copy")
    assert find_origin(work) is None


def test_line_endings_move_no_line_but_a_hidden_edit_does(work):
    (work / "a.py").write_bytes(b"a\r\n")
    git(work, "update-index", "--assume-unchanged", "b.py")
    (work / "b.py").write_bytes(b"\nb\n")
    assert [differs(work, "HEAD", name) for name in ("a.py", "b.py")] == [False, True]
