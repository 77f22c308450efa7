from datetime import UTC, datetime
from pathlib import Path

import pytest

from bot.cli import main
from bot.errors import UserError
from bot.github.host import Host
from bot.repo.settings import PullRequestSettings, Settings
from bot.watch.schedule import Schedule
from bot.watch.watch_list import load_watch_list

ONE = 'repositories = ["acme/kernels"]\n'


def load(text):
    Path("list.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_watch_list(Path("list.toml"), Host())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_list_from_windows_reads_the_same(encoding):
    text = f'# für\nschedule = "0 6 * * 1"\n{ONE}'
    assert load(text.replace("\n", "\r\n").encode(encoding)) == load(text)


@pytest.mark.parametrize(
    "spelling",
    [
        "Acme/Kernels",
        " acme/kernels.git ",
        "https://github.com/acme/kernels",
        "https://www.github.com/acme/kernels.git/",
        "https://github.com/acme/kernels?tab=readme#top",
        "http://github.com/acme/kernels",
        "github.com/acme/kernels",
    ],
)
def test_every_spelling_is_the_same_repository(spelling):
    (entry,) = load(f'repositories = ["{spelling}"]').entries
    assert (entry.address, entry.mode) == ("github.com/acme/kernels", "report")
    assert entry.url.lower() == "https://github.com/acme/kernels.git"


@pytest.mark.parametrize(
    ("address", "name", "full_name"),
    [
        ("git@github.com:acme/kernels.git", "acme/kernels", "acme/kernels"),
        ("ssh://git@git.example.org:2222/acme/kernels.git", "acme/kernels", None),
        ("https://git.example.org/group/acme/kernels.git", "acme/kernels", None),
        ("file:///srv/acme/kernels", "acme/kernels", None),
        ("/srv/kernels.git", "kernels", None),
    ],
)
def test_other_addresses_go_to_git_as_they_are(address, name, full_name):
    (entry,) = load(f'repositories = ["{address}"]').entries
    assert (entry.url, entry.name, entry.full_name) == (address, name, full_name)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f'schedule = "0 25 * * *"\n{ONE}', "`schedule` '0 25 * * *' has '25' for the hour"),
        (f'schedule = "0 6 * * mo"\n{ONE}', "'mo' for the day of the week"),
        (f'schedule = "0 R(1-5) * * *"\n{ONE}', "'R(1-5)' for the hour"),
        (f'schedule = "0 0 30 2 *"\n{ONE}', "names a day that never comes"),
        (f'schedule = "daily"\n{ONE}', 'five cron fields, such as "0 6 * * 1", or one of @hourly'),
        (f"schedule = 6\n{ONE}", "not 6"),
        (f'timezone = "Paris"\n{ONE}', "`timezone` must be a zone"),
        (f'shedule = "@daily"\n{ONE}', "unknown key `shedule`; did you mean `schedule`?"),
        ('[[repo]]\nname = "a/b"', "did you mean `repositories`?"),
        ('[repositories]\nrepo = "a/b"', "or [[repositories]] for each"),
        (
            '[[repositories]]\nrepo = "a/b"\nexclud = []',
            "repository 1 (a/b): unknown key `exclud`; did you mean",
        ),
        ('[[repositories]]\nrepo = "a/b"\nschedule = "@daily"', "it belongs above the first [table]"),
        (f'{ONE}[sizes]\nschedule = "@daily"', "`schedule` is inside [sizes]"),
        ('repositories = [{repo = "a/b", mode = "push"}]', '`mode` must be "report" or "fork" or "pr"'),
        ('repositories = [{repo = "/srv/a", mode = "fork"}]', "needs a repository on github.com"),
        ('repositories = [{repo = "a/b", mode = "fork", branch = "x"}]', "leave `branch` out"),
        ('repositories = [{repo = "a/b", branch = "a:b"}]', "`branch` must be a branch's name"),
        ('repositories = [{mode = "fork"}]', "repository 1: `repo` is missing"),
        ('repositories = ["a/b", "c/d", "https://github.com/A/b.git"]', "repositories 1 and 3 are both A/b"),
        ('repositories = ["a/b", "kernels"]', "repository 2 must be OWNER/REPO, a git URL, or a path"),
        ('repositories = ["a/b", 3]', "repository 2 must be"),
        ('repositories = ["https://github.com/a/b/tree/main/src"]', "is a page, not a repository"),
        ('repositories = ["https://github.com/a/b/pull/3"]', "is a page, not a repository"),
        ('repositories = ["https://me:secret-1@example.org/a/b"]', "has credentials in its address"),
        ("keep =\xa01", "line 1, column 7): 'keep =\\xa01'"),
        ("repositories = [https://me:secret-1@example.org/a]", "https://***@example.org"),
        ("", "it lists nothing"),
        ("repositories = [\n  a/b\n]", "line 2"),
        (b"# \xfc\n", "line 1 is not UTF-8"),
    ],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(UserError) as caught:
        load(text)
    assert str(caught.value).startswith("list.toml: ") and message in str(caught.value)
    assert "secret-" not in str(caught.value)


def test_no_two_entries_have_one_name():
    listed = ["/srv/a/repo", "/srv/b/repo", "/srv/c", "https://one.example/x/y", "https://two.example/x/y"]
    names = [entry.name for entry in load(f"repositories = {listed}").entries]
    assert names == ["a/repo", "b/repo", "c", "one.example/x/y", "two.example/x/y"]


def test_an_entry_lies_over_the_list_and_that_over_the_repositorys_own_settings():
    (entry,) = load("""
        exclude = ["list"]
        sizes = {heads = 8, seq_len = 1}
        pull_request = {max_files = 2}
        [[repositories]]
        repo = "a/b"
        exclude = ["entry"]
        include = ["src"]
        sizes.seq_len = 2
    """).entries
    own = Settings(
        ("own",), ("own",), sizes={"heads": 1, "vocab": 3}, pull_request=PullRequestSettings("[x]")
    )
    assert own.under(entry.settings) == Settings(
        include=("src",),
        exclude=("own", "list", "entry"),
        sizes={"heads": 8, "seq_len": 2, "vocab": 3},
        pull_request=PullRequestSettings("[x]", max_files=2),
    )


def test_a_schedule_keeps_local_time_when_the_clocks_change():
    saturday = datetime(2025, 3, 29, 5, 0, tzinfo=UTC).timestamp()
    sunday = Schedule("0 6 * * *", "Europe/Paris").next_after(saturday)
    assert datetime.fromtimestamp(sunday, UTC) == datetime(2025, 3, 30, 4, 0, tzinfo=UTC)


@pytest.mark.parametrize(
    ("cron", "hours"), [("30 2 * * *", [0.5, 25.5]), ("@hourly", [1, 2]), ("30 * * * *", [0.5, 1.5])]
)
def test_an_hour_that_comes_twice_starts_a_daily_run_once(cron, hours):
    schedule, two_in_paris = Schedule(cron, "Europe/Paris"), datetime(2025, 10, 26, tzinfo=UTC).timestamp()
    first = schedule.next_after(two_in_paris)
    assert [(due - two_in_paris) / 3600 for due in (first, schedule.next_after(first + 1))] == hours


def test_check_reads_the_list_and_writes_nothing(capsys):
    Path("list.toml").write_text(ONE)
    assert main(["watch", "list.toml", "--check"]) == 0
    assert capsys.readouterr().out.startswith("report acme/kernels  http://127.0.0.1:9/acme/kernels.git\n")
    assert main(["watch", "other.toml"]) == 2
    assert capsys.readouterr().err == "error: other.toml: no such file or directory\n"
    assert not Path("data").exists()
