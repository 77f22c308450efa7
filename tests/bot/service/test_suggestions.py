import pytest
from markdown_it import MarkdownIt

from bot.repo.changes import Diff
from bot.service.suggestions import Suggestion, group_by_fix, suggestion_for
from bot.service.template_data import fenced
from rewriters.findings import Edit, FileChange, Patch, Span
from tests.support.descriptions import finding, operation

BEFORE = b"one\ntwo\nthree\nfour\nfive\n"
WHOLE = [range(1, 6)]


def suggest(after, hunks=WHOLE, before=BEFORE, more=()):
    return suggestion_for(
        Patch((FileChange("a", before, after), *more)), Diff({}, frozenset(), {"a": hunks}, {})
    )


def test_a_fix_in_two_places_is_one_block_or_none():
    after = BEFORE.replace(b"two", b"2").replace(b"four", b"4")
    assert suggest(after) == Suggestion("a", 2, 4, "2\nthree\n4")
    assert suggest(after, [range(1, 3), range(4, 6)]) is None
    assert suggest(after, [range(3, 6)]) is None
    assert suggest(after, more=[FileChange("b", b"1", b"2")]) is None


@pytest.mark.parametrize("line", range(6))
def test_an_inserted_line_is_anchored_to_a_real_one(line):
    lines = BEFORE.decode().splitlines()
    wanted = [*lines[:line], "new", *lines[line:]]
    found = suggest("\n".join([*wanted, ""]).encode())
    lines[found.first - 1 : found.last] = found.text.split("\n")
    assert lines == wanted and found.first <= found.last <= 5


def test_only_text_that_markdown_carries_is_suggested():
    assert suggest(b"1\r\ntwo\r\n", before=b"one\r\ntwo\r\n") == Suggestion("a", 1, 1, "1")
    assert suggest(BEFORE.replace(b"two", b"caf\xe9")) is suggest(BEFORE.replace(b"two", b"a\rb")) is None


def test_code_cannot_close_its_block():
    code = "x = 1\n````\n@somebody\n```"
    (token,) = MarkdownIt().parse(fenced("suggestion", code))
    assert (token.info, token.content) == ("suggestion", code + "\n")


def test_operations_whose_blocks_would_overlap_are_fixed_together():
    def editing(name, *lines):
        edits = [Edit("a", Span(n, 1, n, 2), "(", ")") for n in lines]
        return operation(*[finding(edits=(edit,)) for edit in edits] or [finding(edits=())], name=name)

    operations = [editing("a", 2), editing("b", 9), editing("c", 4), editing("d", 1, 5), editing("e")]
    assert ["".join(each.name for each in group) for group in group_by_fix(operations)] == ["acd", "b", "e"]
