import pytest

from bot.errors import UserError
from bot.repo.settings import SETTINGS_PATH, PullRequestSettings, Settings, load_settings, parse_settings
from tests.support.command_line import write_files

EVERY_KEY = """\
include = ["./src"]
exclude = ["legacy/", "*_old.py"]
gpu_memory_gib = 80
line_length = 100

[rules]
triton-offset-overflow = false

[sizes]
seq_len = 420_000

[limits]
seq_len = 1e6
"batch * seq_len" = "4M"

[pull_request]
title_prefix = "[Bugfix]"
sign_off = true
max_files = 2
"""


@pytest.mark.parametrize("saved", [EVERY_KEY, "\ufeff" + EVERY_KEY.replace("\n", "\r\n")])
def test_every_key_is_read_however_the_file_was_saved(tmp_path, saved):
    assert load_settings(write_files(tmp_path, {SETTINGS_PATH: saved})) == Settings(
        include=("/src",),
        exclude=("legacy/", "*_old.py"),
        rules={"triton-offset-overflow": False},
        sizes={"seq_len": 420_000},
        limits={"seq_len": 1_000_000, "batch * seq_len": 2**22},
        gpu_memory_gib=80,
        line_length=100,
        pull_request=PullRequestSettings("[Bugfix]", sign_off=True, max_files=2),
    )


def test_no_file_and_an_empty_file_give_the_defaults(tmp_path):
    assert load_settings(tmp_path) == parse_settings(b"") == Settings()


def test_a_title_prefix_may_be_an_emoji():
    settings = parse_settings('pull_request.title_prefix = "👨\u200d🔬"'.encode())
    assert settings.pull_request.title_prefix == "👨\u200d🔬"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"exlude = []", "unknown key `exlude`; did you mean `exclude`?"),
        (b"line-length = 9", "unknown key `line-length`; did you mean `line_length`?"),
        (b"colour = 1", "unknown key `colour`; the keys are include, exclude, rules"),
        (b"[pull_request]\nsignoff = true", "unknown key `pull_request.signoff`; did you mean `sign_off`?"),
        (b"[rules]\ntriton-overflow = false", "did you mean `triton-offset-overflow`?"),
        (b"max_files = 3", "unknown key `max_files`; it belongs under [pull_request]"),
        (b"[sizes]\nline_length = 99", "`sizes.line_length`; it belongs above the first [table]"),
        (b"exclude = 'src'", "`exclude` must be a list of path patterns"),
        (b"exclude = ['src\\ops']", "write paths with `/`"),
        (b"exclude = ['[z-a]']", "`[z-a]`, which is not a valid pattern"),
        (b"sizes = 3", "`sizes` must be a table, [sizes], not 3"),
        (b"[sizes]\nn = '8x'", "`sizes.n` must be a whole number from 1 to 2^63 - 1, not '8x'"),
        (b"[limits]\nn = 8.000", "`limits.n` must be a whole number from 1 to 2^63 - 1, not 8.000"),
        (b"[limits]\nn = 0", "`limits.n` must be a whole number"),
        (b"[limits]\nn = true", "`limits.n` must be a whole number"),
        (b"[limits]\nn = 128k", 'line 2, column 8); write "128k" in quotes'),
        (b"[limits]\nbatch * seq = 128", 'write "batch * seq" in quotes'),
        (b"[limits]\nconfig.hidden = 128", "`limits.config` is a table; write a name with a dot in quotes"),
        (b"confidence = 'sure'", '`confidence` must be "high", "medium" or "low"'),
        (b"[sizes]\nn = -1", "`sizes.n` must be a whole number"),
        (b"line_length = true", "`line_length` must be a whole number from 1 to 2^63 - 1, not true"),
        (b"[pull_request]\nsign_off = 'yes'", "`pull_request.sign_off` must be true or false"),
        (b'[pull_request]\ntitle_prefix = "a\\nb"', "must be one line of text"),
        (b"\n\ninclude = [,", "line 3"),
        (b"review =\xc2\xa0true", r"'review =\xa0true'"),
        (b"\n# caf\xe9", "line 2 is not UTF-8"),
        pytest.param(b"a = " + b"[" * 5000, "nested too deeply", id="deep"),
    ],
)
def test_a_mistake_is_named(content, message):
    with pytest.raises(UserError) as raised:
        parse_settings(content)
    assert str(raised.value).startswith(f"{SETTINGS_PATH}: ")
    assert message in str(raised.value)


def test_settings_that_link_out_of_the_checkout_are_not_read(tmp_path):
    write_files(tmp_path, {"outside/int64bot.toml": "secret = 1", "repo/a.py": ""})
    (tmp_path / "repo/.github").symlink_to(tmp_path / "outside")
    with pytest.raises(UserError, match="outside the checkout"):
        load_settings(tmp_path / "repo")
