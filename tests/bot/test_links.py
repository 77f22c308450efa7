import pytest

from bot.links import WebRepository

ACME = WebRepository("https://github.com", "acme", "kernels.cu")


@pytest.mark.parametrize(
    "remote",
    [
        "https://github.com/acme/kernels.cu",
        "https://user:secret@github.com/acme/kernels.cu.git/",
        "git@github.com:acme/kernels.cu.git",
        "ssh://git@ssh.github.com:443/acme/kernels.cu",
    ],
)
def test_a_github_remote_is_recognised_without_its_credentials(remote):
    assert WebRepository.from_remote(remote) == ACME


@pytest.mark.parametrize(
    "remote",
    [
        "",
        "/srv/github.com/acme/kernels",
        "https://git.example/acme/kernels",
        "https://github.com.example/acme/kernels",
        "https://github.com/acme",
    ],
)
def test_any_other_remote_has_no_known_pages(remote):
    assert WebRepository.from_remote(remote) is None


def test_a_permalink_names_the_commit_and_quotes_the_path():
    page = "https://github.com/acme/kernels.cu/blob/abc"
    assert ACME.permalink("abc", "a b/(c)#.py", 3, 3) == f"{page}/a%20b/%28c%29%23.py#L3"
    assert ACME.permalink("abc", "\udcff.py", 3, 5) == f"{page}/%FF.py#L3-L5"


def test_a_pull_request_is_linked_only_where_that_leaves_no_backlink():
    assert ACME.pull_request(7) == "https://redirect.github.com/acme/kernels.cu/pull/7"
    assert WebRepository("https://git.example", "acme", "kernels").pull_request(7) is None
