import os

import pytest

from bot.jobs.clones import cached_clone, evict
from bot.repo.git import Remote
from tests.support.repositories import commit_files

LIMIT = 2**30


def fill(cache, repository, size, used_at=0):
    with cached_clone(cache, repository, LIMIT) as clone:
        (clone.root / "data").write_bytes(bytes(size))
    os.utime(cache / f"{repository}/size", (used_at, used_at))


def test_the_clone_used_longest_ago_goes_first_but_never_one_in_use(tmp_path):
    for repository, used_at in ((1, 30), (2, 10), (3, 20), (4, 0)):
        fill(tmp_path, repository, 10_000, used_at)
    with cached_clone(tmp_path, 4, LIMIT):
        assert 20_000 < evict(tmp_path, 25_000) < 25_000
    assert sorted(os.listdir(tmp_path)) == ["1", "3", "4"]


@pytest.mark.parametrize("killed", [False, True])
def test_a_clone_is_kept_unless_its_last_job_was_killed(tmp_path, killed):
    fill(tmp_path, 1, 1)
    if killed:
        (tmp_path / "1/size").unlink()
    with cached_clone(tmp_path, 1, LIMIT) as clone:
        assert (clone.root / "data").exists() != killed


def test_a_checkout_leaves_nothing_of_the_last_and_follows_no_link(tmp_path):
    source, outside = tmp_path / "source", tmp_path / "outside"
    outside.mkdir()
    source.mkdir()
    (source / "ops").symlink_to(outside)
    first = commit_files(source, {"gone.py": ""})
    (source / "ops").unlink()
    second = commit_files(
        source, {"gone.py": None, "ops/a.py": "a\r\n", ".gitattributes": "*.txt eol=crlf\n"}
    )
    with cached_clone(tmp_path / "cache", 1, LIMIT) as clone:
        assert clone.fetch(Remote(str(source)), "refs/heads/main", "default") == second
        for commit in (first, second):
            clone.check_out(commit)
        assert (clone.root / "ops/a.py").read_bytes() == b"a\r\n" and not (clone.root / "gone.py").exists()
    assert not os.listdir(outside)
