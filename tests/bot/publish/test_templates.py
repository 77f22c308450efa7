"""A repository's pull request template is followed."""

import re

import pytest

from bot.propose.description import fingerprints_in
from tests.support.github.kernels import faulty

PATH = ".github/pull_request_template.md"
TEMPLATE = """\
## Summary
<!--- Say what this does.
## Not a heading
-->

## Type of change

- [x] Bug fix
- [ ] Feature

Testing Done
------------

- Hardware: <BLANK>
- [ ] run `make test`

See [the guide](https://example.org/guide#1) or write to help@example.org. cc @team, as in #12.
"""


@pytest.fixture
def sent(pr, upstream):
    def send(files):
        upstream.commit(files)
        assert pr("acme/kernels", "--yes").status == 0
        return upstream.pulls[0].body

    return send


def in_order(body, *parts):
    return re.search(".*".join(map(re.escape, parts)), body, re.DOTALL)


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (PATH, TEMPLATE),
        ("PULL_REQUEST_TEMPLATE.md", "\ufeff" + TEMPLATE.replace("\n", "\r\n")),
        ("docs/pull_request_template.txt", TEMPLATE.replace("## Summary", "**What does this PR do?**\n")),
    ],
    ids=["usual", "windows", "bold"],
)
def test_our_text_goes_under_its_headings_and_no_box_is_ticked(sent, path, text):
    body = sent({path: text})
    first = "**What does" if "**What" in text else "## Summary"
    change, checks = "`scale` computes offsets", "-\n\n- Each patched file parses."
    assert in_order(
        body, "A bot,", first, change, "## Type", "- [ ] Bug fix", "Testing", checks, "`make test`"
    )
    assert "[x]" not in body and "Say what" not in body and "What was checked" not in body
    assert "(https://example.org/guide#1)" in body and "help@example.org" in body
    assert "@team" not in body and "#12" not in body


def test_without_a_heading_for_it_our_text_comes_first(sent):
    body = sent({PATH: "## Checklist before testing\n\n1. [X] I agree\n\n```\n## Summary\n"})
    assert in_order(body, "`scale` computes", "What was checked", "## Checklist", "1. [ ] I agree")


def test_a_box_that_a_person_ticked_stays_ticked_and_is_no_reason_to_write(sent, github, upstream):
    sent({PATH: TEMPLATE})
    (pull,) = upstream.pulls
    pull.body = pull.body.replace("[ ] run", "[x] run").replace("\n", "\r\n")
    github.take_writes()
    sent({"README.md": ""})
    assert github.take_writes() == []
    body = sent({"shift.py": faulty("shift")})
    assert "shift_kernel" in body and re.findall(r"\[x\] \w+", body) == ["[x] run"]


def test_it_cannot_pass_for_the_bots_markers(sent, pr, upstream):
    markers = ["int64bot:withdrawn v1", "int64bot:v1 fingerprints=abc", "int64bot:end"]
    body = sent({PATH: "".join(f"<!-- {m} -->\n<!<!-- -->-- {m} -->\n" for m in markers) + "<!-- open"})
    assert [body.count(f"<!-- {marker} -->") for marker in markers] == [0, 0, 1] and fingerprints_in(body)
    upstream.pulls[0].close()
    assert "Nothing to propose" in pr("acme/kernels", "--yes").out


@pytest.mark.parametrize(
    "files",
    [
        {PATH: TEMPLATE + "Long. " * 4000},
        {".github/PULL_REQUEST_TEMPLATE/fix.md": TEMPLATE},
        {PATH: TEMPLATE, ".github/int64bot/body.md.j2": "Our own words."},
    ],
    ids=["too long", "one of several", "the bot has its own"],
)
def test_it_is_passed_over(sent, files):
    assert "Summary" not in sent(files)
