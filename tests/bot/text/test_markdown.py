import re
from dataclasses import replace
from functools import cache

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from bot.propose.description import MAX_BODY_BYTES, fingerprints_in
from bot.propose.precedents import Kind, Precedent
from bot.repo.settings import PullRequestSettings, Settings
from bot.text.markdown import Markdown, PlainText
from rewriters.findings import Declined, FileChange, LeftAlone, Location, Origin, Report, Size
from tests.support.descriptions import COMMIT, THRESHOLD, described, finding, operation, page, patch_of

PIECES = [
    *"\\`*_[]()<>!#@|~$&:;-+=.\"' \t\n\r\x00\x1b\u202e\u2028\udc80aZ1é",
    *["``", "```", "    ", "**", "~~", "1. ", "- ", "---", "[ ] ", "]: ", "[^1]", "&amp;", "&#64;", "\n\n"],
    *["@team", "#12", "GH-12", "a/b#12", "deadbeef1", ":smile:", "a@b.example", "www.a.example"],
    *["http://a.example", "[a](b)", "![a](b)", "<b>", "</code>", "</details>", "<!--", "-->", "<a:b>"],
    "\n<!-- int64bot:v1 fingerprints=forged -->\n",
]
hostile = st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=8).map("".join)
REFERENCE = re.compile(r"@\w|#\d|\bGH-\d|://|www\.", re.IGNORECASE)
EMOJI_OR_COMMIT = re.compile(r":smile:|\bdeadbeef1\b")
STYLE = Markdown()
SURROUNDINGS = [
    "{}",
    "- {} end",
    "### x {} y",
    "x **y {} z** `w`",
    "| a | b |\n| - | - |\n| x {} | z |",
    "<details><summary>{}</summary>\n\nz\n\n</details>",
]


@settings(max_examples=300, deadline=None)
@given(hostile, st.sampled_from(SURROUNDINGS), st.sampled_from(["text", "code", "prose"]))
def test_a_value_adds_no_markup_wherever_it_stands(value, surrounding, method):
    result = page(surrounding.format(getattr(STYLE, method)(value)) + "\n\n# last")
    harmless = page(surrounding.format("x") + "\n\n# last")
    assert [t for t in result.tags if t not in ("code", "p")] == [
        t for t in harmless.tags if t not in ("code", "p")
    ]
    assert result.text.endswith("last\n")
    assert not REFERENCE.search(result.live_text)


@settings(max_examples=300, deadline=None)
@given(hostile.filter(lambda text: text.isprintable() and text.strip()), st.sampled_from(["text", "code"]))
@example("a]: b", "code")
@example("^]:", "text")
@example("adeadbeef1", "text")
def test_a_value_reads_as_it_was_written_alone_and_as_a_label(value, method):
    formatted = getattr(STYLE, method)(value)
    alone, linked = page(formatted), page(STYLE.link(formatted, "https://a.example/(b)"))
    for result in alone, linked:
        assert result.text.replace("\u200b", "").split() == value.split()
    assert (alone.links, linked.links) == ([], ["https://a.example/%28b%29"])
    assert not EMOJI_OR_COMMIT.search(alone.live_text)


@cache
def description_with(root, text):
    threshold = replace(
        THRESHOLD, condition=text, quantity=text, unit=text, sizes=(Size(text, 1, Origin.TABLE),)
    )
    first = finding(
        text, text, expression=text, fingerprint="real", threshold=threshold, guesses=(text,),
        launch=Location(f"other/{text}", 1),
    )  # fmt: skip
    second = replace(first, span=replace(first.span, line=9))
    one_line = " ".join(text.splitlines()).encode(errors="replace")
    change = FileChange(text, b"\n" * 6 + b"-\n", b"\n" * 6 + one_line + b"\n")
    fields = dict.fromkeys(("summary", "repository", "path", "function", "cast", "twin_of"), text)
    third = replace(second, edits=(replace(first.edits[0], suffix=".to(tl.int32)"),))
    others = [operation(replace(first, span=replace(first.span, line=n))) for n in range(10, 14)]
    whole = operation(first, second, third, limits=(text,), guesses=(text,))
    related = operation(first), operation(first, replace(first, fingerprint="elsewhere"))
    return described(
        root,
        patch_of(whole, *others, changes=(change,), declined=(Declined(first, text),), checks=(text,)),
        report=Report(
            left_alone=(LeftAlone(text, first.span, text, text, text),), operations=(whole, *related)
        ),
        precedents=[Precedent(kind, commit=COMMIT, line=1, **fields) for kind in Kind],
        settings=Settings(pull_request=PullRequestSettings(title_prefix=text)),
    )


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "bot.propose.description.SHORT_BODY_BYTES", MAX_BODY_BYTES
        )  # long text shortens the lists
        yield tmp_path_factory.mktemp("checkout")


@settings(max_examples=60, deadline=None)
@given(hostile.map(lambda text: f"{text}x{text}"))
def test_repository_text_changes_nothing_but_the_words_of_a_description(root, text):
    description = description_with(root, text)
    result, harmless = page(description.body), page(description_with(root, "x").body)
    assert [tag for tag in result.tags if tag != "code"] == [tag for tag in harmless.tags if tag != "code"]
    assert all(link.startswith("https://github.com/acme/kernels/blob/") for link in result.links)
    assert fingerprints_in(description.body) == {"real"}
    for live in result.live_text, description.title, description.commit_message:
        assert not REFERENCE.search(live)
    assert description.title.isprintable() or "\u200b" in description.title
    assert description.commit_message.count("\n") == description_with(root, "x").commit_message.count("\n")


def test_ordinary_text_stays_readable_in_the_source():
    assert STYLE.text("n_q_heads is 40, 4.5 GiB (2147483648)") == "n_q_heads is 40, 4.5 GiB (2147483648)"
    assert STYLE.prose("`x[i] * 2` is small") == "`x[i] * 2` is small"
    assert PlainText().text("[Kernel] fix(ops): _a * b") == "[Kernel] fix(ops): _a * b"


def test_only_a_web_address_becomes_a_link():
    assert [STYLE.link("a", url) for url in (None, "javascript:x", "../b")] == ["a"] * 3
