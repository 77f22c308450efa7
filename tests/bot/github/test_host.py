import pytest

from bot.errors import UserError
from bot.github.host import Host, parse_full_name


@pytest.mark.parametrize(
    ("api_url", "web_url"),
    [
        ("", "https://github.com"),
        ("https://api.acme.ghe.com/", "https://acme.ghe.com"),
        ("https://api.example.invalid:8443/api/v3", "https://api.example.invalid:8443"),
        ("https://example.invalid/git/api/v1", "https://example.invalid/git"),
    ],
)
def test_the_web_address_follows_from_the_api(monkeypatch, api_url, web_url):
    monkeypatch.setenv("INT64BOT_API_URL", api_url)
    assert Host.from_environment().web_url == web_url


@pytest.mark.parametrize("url", ["example.invalid", "https://me:secret@example.invalid", "http://a:port"])
def test_a_bad_api_address_is_refused_and_not_repeated(monkeypatch, url):
    monkeypatch.setenv("INT64BOT_API_URL", url)
    with pytest.raises(UserError) as caught:
        Host.from_environment()
    assert url not in str(caught.value)


@pytest.mark.parametrize(
    "address",
    [
        "https://github.com/a-b/c.d",
        "https://me:secret@GitHub.com/a-b/c.d.git/",
        "git@github.com:a-b/c.d.git",
        "ssh://git@ssh.github.com:443/a-b/c.d.git",
    ],
)
def test_every_spelling_of_a_remote_gives_the_same_name(address):
    assert Host().repository_at(address) == "a-b/c.d"


@pytest.mark.parametrize(
    "url",
    ["https://github.com.example.invalid/a/b", "https://github.com@example.invalid/a/b", "/github.com/a/b"],
)
def test_a_look_alike_is_another_host(url):
    assert not Host().serves(url) and not Host().repository_at(url)


def test_the_token_needs_the_same_scheme_and_port():
    assert Host().serves("https://github.com/a/b")
    assert not Host().serves("http://github.com/a/b") and not Host().serves("https://github.com:8/a/b")


@pytest.mark.parametrize("text", ["a", "a/b/c", "./a", "../a", "a/..", "-a/b", "a/b?c", "a/b\n"])
def test_these_are_no_repository_names(text):
    assert parse_full_name(text) is None
