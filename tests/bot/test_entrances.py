"""The rules of a pull request's life, as one table, through the command line, the App and a watch list."""

import re
from dataclasses import dataclass

import pytest

from bot.propose.description import fingerprints_in
from bot.publish.branch import BRANCH
from bot.publish.ignores import PREFIX
from tests.support.entrances import entrance, open_files  # noqa: F401
from tests.support.github.kernels import faulty, fixed
from tests.support.repositories import git
from tests.support.service.world import SETTINGS

A, B = {"a.py": faulty("a")}, {"b.py": faulty("b")}
BACKLOG = A | B | {SETTINGS: "[pull_request]\nmax_files = 1\nmax_open = 1\n"}
RUN = "run"


def push(files, branch=None):
    return lambda repository: repository.commit(files, branch)


def close(repository):
    repository.pulls[0].close()


def merge(repository):
    repository.pulls[0].merge()


def retarget(repository):
    repository.commit({"NOTES": "\n"}, "release")
    repository.pulls[0].base_branch = "release"


def ignore(repository):
    (fingerprint,) = fingerprints_in(repository.pulls[0].body)
    git(repository.folder, "update-ref", PREFIX + fingerprint, "main")


def forget(repository):
    repository.pulls[0].body = re.sub("<!-- int64bot:v1 .*?-->", "", repository.pulls[0].body)


def reopen(repository):
    assert repository.pulls[0].reopen()


def somebody_fixes_b(repository):
    repository.commit({"b.py": fixed("b")}, "theirs")
    repository.open_pull("colleague", repository, "theirs").title = "theirs"


def they_give_up(repository):
    repository.pulls[-1].close()


@dataclass
class Rule:
    """After a first run on `files`, and `story`, and another run: the bot's pull requests and their files."""

    story: list
    after: list
    files: dict = None
    cli: list = None  # where a person's command is meant to differ
    writes: bool = True


def opened(*files):
    return list(files)


RULES = {
    "nothing changed": Rule([], [opened("a.py")], writes=False),
    "more findings": Rule([push(B)], [opened("a.py", "b.py")]),
    "fewer findings": Rule([push({"b.py": fixed("b")})], [opened("a.py")], A | B),
    "its file is renamed": Rule([push({"a.py": None, "ops/a.py": faulty("a")})], [opened("ops/a.py")]),
    "fixed upstream": Rule([push({"a.py": fixed("a")})], ["closed"], cli=[opened("a.py")]),
    "unreadable is not fixed": Rule(
        [push({"a.py": faulty("a") + "def ("} | B)], [opened("a.py"), opened("b.py")], cli=[opened("a.py")]
    ),
    "a person committed": Rule(
        [push({"t.py": ""}, BRANCH), push({"a.py": "# New\n" + faulty("a")})], [opened("t.py")], writes=False
    ),
    "retargeted": Rule([retarget, push({"a.py": "# New\n" + faulty("a")})], [opened("a.py")], writes=False),
    "merged": Rule([merge], ["merged", opened("b.py")], BACKLOG),
    "reverted": Rule([merge, push(A)], ["merged"], writes=False),
    "refused": Rule([close, push({"a.py": "# Moved down\n" + faulty("a")})], ["closed"], writes=False),
    "refused, then renamed": Rule(
        [close, push({"a.py": None, "ops/a.py": faulty("a")})], ["closed"], writes=False
    ),
    "refused, and new code": Rule([close, push(B)], ["closed", opened("b.py")]),
    "refused, so the backlog waits": Rule([close], ["closed"], BACKLOG, cli=["closed", opened("b.py")]),
    "reopened after the next batch": Rule([close, push(B), RUN, reopen], [opened("a.py"), opened("b.py")]),
    "a refusal is undone": Rule([close, RUN, forget], ["closed", opened("a.py")]),
    "ignored": Rule(
        [ignore, push({"a.py": faulty("a") + "\n"} | B)], ["closed", opened("b.py")], cli=[opened("b.py")]
    ),
    "somebody else is on it": Rule([push(B), somebody_fixes_b, RUN], [opened("a.py")], writes=False),
    "they gave up": Rule([push(B), somebody_fixes_b, RUN, they_give_up], [opened("a.py", "b.py")]),
    "no more than max_open": Rule([push({"c.py": faulty("c")})], [opened("a.py")], BACKLOG),
}


@pytest.mark.parametrize("name", RULES)
def test_the_rule_holds(world, entrance, name):  # noqa: F811
    rule = RULES[name]
    repository = entrance.after_a_first_run(rule.files or A)
    assert len(open_files(repository)) == 1
    for step in rule.story:
        (entrance if step is RUN else step)(repository)
    world.take_writes()
    entrance(repository)

    assert [
        repository.changed_by(pull.commit) if pull.state == "open" else "merged" if pull.merged else "closed"
        for pull in repository.pulls
        if pull.title != "theirs"
    ] == ((entrance.name == "cli" and rule.cli) or rule.after)
    assert rule.writes or [write for write in world.take_writes() if "/issues" not in write] == []
