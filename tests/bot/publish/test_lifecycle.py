"""The rules that the end-to-end tests do not reach."""

from dataclasses import replace

import pytest

from bot.github.api import PullRequest, State
from bot.github.markers import withdrawn
from bot.publish.branch import BRANCH, Commit
from bot.publish.decision import Action, Observed
from bot.publish.lifecycle import Situation, next_step, share, standing_refusal
from bot.repo.checkout import scan_checkout
from rewriters.findings import Confidence, Report, Skipped
from tests.support.command_line import write_files
from tests.support.github.kernels import faulty

OURS = Commit("tip", sealed=True, paths=frozenset({"ops/b.py"}), content="cast")
OPEN = PullRequest(1, "url", State.OPEN, "Widen", "", "main", "acme", "acme/kernels", BRANCH, "tip")


@pytest.fixture(scope="module")
def scanned(tmp_path_factory):
    root = write_files(tmp_path_factory.mktemp("kernels"), {f"ops/{name}.py": faulty(name) for name in "abc"})
    return scan_checkout(root).report


@pytest.fixture
def findings(scanned):
    return scanned.findings


@pytest.mark.parametrize(
    ("branch", "pull", "left", "skipped", "action"),
    [
        (OURS, {}, None, None, Action.CLOSE),
        (OURS, {}, None, "other.py", Action.CLOSE),
        (OURS, {}, Confidence.LOW, None, Action.CLOSE),
        (OURS, {}, Confidence.LOW, "launch.py", Action.NOTHING_TO_OFFER),
        (OURS, {}, Confidence.MEDIUM, None, Action.NOTHING_TO_OFFER),
        (OURS, {}, None, "ops", Action.SCAN_INCOMPLETE),
        (OURS, {"base": "release"}, None, None, Action.RETARGETED),
        (OURS, {"body": withdrawn("", "Fixed")}, None, None, Action.LEAVE_TO_PEOPLE),
        (replace(OURS, merged=True), {}, None, None, Action.LEAVE_TO_PEOPLE),
        (None, {}, None, None, Action.LEAVE_TO_PEOPLE),
    ],
)
def test_it_closes_only_what_is_surely_gone_and_still_its_own(findings, branch, pull, left, skipped, action):
    report = Report(
        findings=(replace(findings[1], confidence=left),) if left else (),
        skipped=(Skipped(skipped, "unreadable"),) if skipped else (),
    )
    body = f"<!-- int64bot:v1 fingerprints={findings[1].fingerprint} -->"
    observed = Observed(branch, (replace(OPEN, **{"body": body, **pull}),))
    assert next_step(Situation(report, "main", 2), observed, None).action is action


def test_an_open_pull_request_keeps_its_files_and_never_turns_into_another(scanned):
    def paths(found, busy=()):
        offered = share(Situation(Report(operations=found), "main", 2), Observed(OURS, (OPEN,)), busy)
        return [operation.entry.path for operation in offered]

    operations = scanned.operations
    assert paths(operations) == ["ops/b.py", "ops/a.py", "ops/c.py"]
    assert paths(operations, busy={"ops/a.py"}) == ["ops/b.py", "ops/c.py"]
    assert paths(operations[::2]) == []


def test_no_pull_request_is_opened_beyond_the_limit(scanned):
    observed = Observed(other_pulls=(OPEN,))
    assert [len(share(Situation(scanned, "main", most), observed, ())) for most in (1, 2)] == [0, 3]


def test_the_last_answer_counts_whatever_its_number():
    refused = replace(OPEN, state=State.REFUSED, closed_at="2020-02")
    merged = replace(OPEN, number=2, state=State.MERGED, closed_at="2020-01")
    gone = replace(OPEN, number=3, state=State.WITHDRAWN, closed_at="2020-04")
    assert standing_refusal([refused, merged, gone, OPEN]) is refused
    assert standing_refusal([refused, replace(merged, closed_at="2020-03")]) is None


@pytest.mark.parametrize("branch", ["pulls", "other_pulls"])
def test_a_fix_that_was_reverted_or_dropped_from_a_merge_is_not_offered_again(scanned, findings, branch):
    body = f"<!-- int64bot:v1 fingerprints={findings[1].fingerprint} -->"
    observed = Observed(**{branch: (replace(OPEN, state=State.MERGED, body=body),)})
    assert share(Situation(scanned, "main", 2), observed, ()) == list(scanned.operations[::2])
