from dataclasses import replace

from bot.proposal import candidates, choose_patch
from rewriters.findings import Confidence, Declined
from tests.support.descriptions import finding, patch_of


def failing_at(tensor_bytes, path, function="f", **changes):
    plain = finding(path, function, **changes)
    edge = replace(plain.threshold.edges[0], tensor_bytes=tensor_bytes)
    return replace(plain, threshold=replace(plain.threshold, edges=(edge,)))


def rewriting(declines=()):
    def rewrite(findings):
        declined = tuple(Declined(f, "narrows again") for f in findings if f in declines)
        return patch_of(*(f for f in findings if f not in declines), declined=declined)

    return rewrite


def test_candidates_are_sure_and_fixable_and_the_smallest_tensor_comes_first():
    large, small = failing_at(9, "a.py"), failing_at(4, "b.py")
    unsure, unfixable = failing_at(1, "c.py", confidence=Confidence.MEDIUM), failing_at(1, "d.py", edits=())
    assert candidates([large, small, unsure, unfixable]) == [small, large]


def test_a_refused_edit_does_not_return_under_another_finding():
    refused, same_cast, other = finding("a.py"), finding("a.py", fingerprint="new"), finding("b.py")
    assert candidates([refused, same_cast, other], {refused.fingerprint}) == [other]


def test_a_chosen_file_gets_all_its_fixes():
    first, second, late = finding("a.py"), finding("b.py"), finding("a.py", "late")
    assert choose_patch([first, second, late], 1, rewriting()).fixed == (first, late)


def test_a_declined_file_gives_its_place_to_the_next():
    a, b, c, d = (finding(f"{name}.py") for name in "abcd")
    patch = choose_patch([a, b, c, d], 2, rewriting(declines=[a]))
    assert patch.fixed == (b, c)
    assert [item.finding for item in patch.declined] == [a]
    assert not choose_patch([a, b], 1, rewriting(declines=[a, b])).changes


def test_an_edit_in_a_helpers_file_counts_towards_the_limit():
    helper, plain = finding("helper.py"), finding("b.py")
    spanning = finding("a.py", edits=(*finding("a.py").edits, *helper.edits))
    assert choose_patch([spanning, plain], 2, rewriting()).fixed == (spanning,)
