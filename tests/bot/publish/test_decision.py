from dataclasses import replace

import pytest

from bot.errors import UserError
from bot.github.api import PullRequest, State
from bot.github.markers import BODY_LIMIT, Text
from bot.publish.branch import Commit
from bot.publish.decision import Action, Observed, Wanted, decide

# As stored in pull requests that are already out there.
STORED = "<!-- int64bot:v1 fingerprints=f1 -->"
TEXT = Text("Widen", f"{STORED}\nAt {'a' * 40} (aaaaaaa).", "a" * 40)
NEW_TEXT = replace(TEXT, title="Widen more", body=f"{STORED}\nMore.")
OURS = Commit("tip", sealed=True, paths=frozenset({"a.py"}), content="cast")
OLDER, THEIRS = replace(OURS, content="older"), replace(OURS, sealed=False, content="tip")
WANTED = Wanted(replace(OURS, id="new"), TEXT, "main", frozenset({"f1"}))
OPEN = PullRequest(1, "url", State.OPEN, "Widen", TEXT.section, "main", "me", "me/r", "branch", "tip")
REFUSED, MERGED = replace(OPEN, state=State.REFUSED), replace(OPEN, state=State.MERGED)


@pytest.mark.parametrize(
    ("branch", "pull", "action", "push"),
    [
        (None, None, Action.OPEN, True),
        (OURS, None, Action.OPEN, False),
        (OLDER, None, Action.OPEN, True),
        (OURS, OPEN, Action.UP_TO_DATE, False),
        (OURS, replace(OPEN, title="Theirs", body="All rewritten"), Action.UP_TO_DATE, False),
        (OLDER, OPEN, Action.REBASE, True),
        (OLDER, replace(OPEN, body=OPEN.body.replace("=f1", "=f0")), Action.UPDATE, True),
        (OURS, replace(OPEN, state=State.WITHDRAWN), Action.OPEN, False),
        (replace(OURS, on_default_branch=False), OPEN, Action.REBASE, True),
        (OLDER, replace(OPEN, base="release"), Action.RETARGETED, False),
        (THEIRS, None, Action.LEAVE_TO_PEOPLE, False),
        (THEIRS, OPEN, Action.LEAVE_TO_PEOPLE, False),
        (THEIRS, replace(REFUSED, body=""), Action.LEAVE_TO_PEOPLE, False),
        (THEIRS, replace(MERGED, head_commit="earlier"), Action.LEAVE_TO_PEOPLE, False),
        (THEIRS, MERGED, Action.OPEN, True),
        (replace(THEIRS, merged=True), None, Action.OPEN, True),
        (None, REFUSED, Action.ALREADY_ANSWERED, False),
        (OURS, replace(REFUSED, body="No thanks"), Action.ALREADY_ANSWERED, False),
    ],
)
def test_each_state_has_its_action(branch, pull, action, push):
    decision = decide(Observed(branch, (pull,) if pull else ()), WANTED)
    assert (decision.action, decision.push) == (action, push)


def test_what_is_open_from_the_other_branch_is_not_offered_twice():
    assert decide(Observed(other_pulls=(OPEN,)), WANTED).action is Action.ALREADY_ANSWERED
    assert decide(Observed(other_pulls=(MERGED,)), WANTED).action is Action.OPEN


def test_nothing_to_offer_writes_nothing():
    assert not decide(Observed(OURS, (OPEN,)), None).writes


def test_newer_permalinks_alone_are_no_edit():
    newer = Text("Widen", TEXT.body.replace("a" * 40, "b" * 40).replace("a" * 7, "b" * 7), "b" * 40)
    assert newer.edits("Widen", TEXT.section.replace("\n", "\r\n"), new_change=False) == {}


def test_the_title_follows_until_somebody_changes_it():
    assert NEW_TEXT.edits("Widen", TEXT.section, False) == {"title": "Widen more", "body": NEW_TEXT.section}
    assert NEW_TEXT.edits("[Tag] Widen", TEXT.section, False) == {"body": NEW_TEXT.section}


def test_a_rewritten_description_is_added_to_but_never_cut():
    assert NEW_TEXT.edits("Widen", "Mine", new_change=True) == {"body": f"Mine\n\n{NEW_TEXT.section}"}
    with pytest.raises(UserError, match="65,536"):
        NEW_TEXT.edits("Widen", "x" * BODY_LIMIT, new_change=True)


def test_a_skipped_function_holds_an_update_back_only_if_a_finding_has_vanished():
    wanted = replace(WANTED, partly_read=OURS.paths)
    assert decide(Observed(OLDER, (OPEN,)), wanted).action is Action.REBASE
    fewer = replace(wanted, fingerprints=frozenset({"f2"}))
    assert decide(Observed(OLDER, (OPEN,)), fewer).action is Action.SCAN_INCOMPLETE
