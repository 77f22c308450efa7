import re

import pytest

from bot.propose.precedents import find_precedents
from bot.propose.precedents.catalogue import entries, entry_for
from rewriters.findings import Shape
from rewriters.sources import SourceTree
from tests.support.descriptions import finding


def precedents(root, *findings):
    return find_precedents(SourceTree(root, ()), findings, None, None)


def test_every_entry_names_a_commit_of_its_own():
    assert len({entry.commit for entry in entries()}) == len(entries())
    assert all(re.fullmatch("[0-9a-f]{40}", entry.commit) for entry in entries())
    assert {entry.language for entry in entries()} == {"triton", "cuda"}


@pytest.mark.parametrize("shape", [Shape.PROGRAM_ID, Shape.LOADED, Shape.TILE, Shape.LOOP])
def test_a_project_without_history_gets_fixes_of_the_same_shape_and_language(tmp_path, shape):
    cited = [entry_for(precedent.commit) for precedent in precedents(tmp_path, finding(shape=shape))]
    assert [(entry.language, entry.shape) for entry in cited] == [("triton", shape)] * 2


def test_the_fix_of_the_most_similar_kernel_comes_first(tmp_path):
    rope, *_ = precedents(tmp_path, finding("my_rope.py", "rotate"))
    conv, *_ = precedents(tmp_path, finding("a.py", "causal_conv_fwd"))
    assert rope.pull_request_url == "https://redirect.github.com/linkedin/Liger-Kernel/pull/804"
    assert (conv.repository, conv.pull_request) == ("fla-org/flash-linear-attention", 783)


def test_no_findings_have_no_precedents(tmp_path):
    assert precedents(tmp_path) == []
