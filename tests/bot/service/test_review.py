"""Other people's pull requests, end to end through the server process."""

from tests.support.gaps import TOO_MANY, USES_HELPER, helper
from tests.support.github.kernels import faulty, fixed
from tests.support.github.operations import autograd, unmendable, widened
from tests.support.github.reviews import clicked, said
from tests.support.service.world import SETTINGS

README = {"README.md": "Kernels\n"}


def annotated(run):
    return [(item["path"], item["start_line"]) for item in run["output"]["annotations"]]


def test_only_what_the_change_introduces_is_raised_and_only_once(world):
    world.github.largest_page = 1
    repository = world.quietly_installed({"old.py": faulty("old"), "moves.py": faulty("moves")})
    moved = faulty("moves").replace("moves_kernel", "renamed_kernel")
    files = {
        "old.py": "# lower\n" + faulty("old"),
        "moves.py": None,
        "ops/moved.py": moved,
        "new.py": faulty("new"),
    }
    pull = world.propose(repository, files)
    (run,), (review,), (comment,) = repository.check_runs, pull.reviews, pull.line_comments
    assert (run["head_sha"], run["conclusion"], annotated(run)) == (pull.commit, "neutral", [("new.py", 10)])
    assert review["state"] == "COMMENTED" and "**Precedent:**" in review["body"]
    assert "**fails from " in comment["body"] and "2**31" in comment["body"]
    assert clicked(pull, comment) == fixed("new")

    pull.reviews.insert(0, said("somebody", "Looks good"))
    world.amend(pull, {"new.py": "# lower\n" + faulty("new")})
    assert (len(pull.reviews), annotated(repository.check_runs[1])) == (2, [("new.py", 11)])

    world.amend(pull, {"new.py": fixed("new"), "newer.py": faulty("newer")})
    assert [item["path"] for item in pull.line_comments] == ["new.py", "newer.py"]


def test_a_fix_outside_the_diff_is_shown_whole_and_not_suggested(world):
    padded = faulty("a").replace("    cols =", "    # -\n" * 8 + "    cols =")
    repository = world.quietly_installed({"a.py": padded.replace("row * row_stride", "row")})
    (comment,) = world.propose(repository, {"a.py": padded}).line_comments
    assert comment["line"] == 18 and "```suggestion" not in comment["body"]
    assert "\n+    row = tl.program_id(0).to(tl.int64)\n" in comment["body"]


def test_a_part_of_an_operations_fix_is_never_suggested(world):
    norm, drop = autograd("norm"), unmendable("drop")
    sound = {name: widened(source) for name, source in (norm | drop).items() if "forward" in name}
    repository = world.quietly_installed(norm | drop | sound)
    pull = world.propose(repository, norm | drop)
    declined, mended = sorted(pull.line_comments, key=lambda comment: comment["path"])
    assert annotated(repository.check_runs[0]) == [("drop_forward.py", 10), ("norm_forward.py", 10)]
    assert "```" not in declined["body"] and "no safe automatic fix for all of `Drop`" in declined["body"]
    assert "```suggestion" not in mended["body"] and "all of `Norm`, with 1 more finding" in mended["body"]
    assert "+++ b/norm_backward.py" in mended["body"] and "+++ b/norm_forward.py" in mended["body"]


def test_a_new_launch_of_an_untouched_kernel_counts(world):
    kernel, launch = faulty("a").split("\n\n\ndef a(")
    imports = "import torch\nimport triton\nfrom a import a_kernel\n\n\ndef a("
    small = launch.replace("(batch_size * seq_len,)", "(1,)")
    repository = world.quietly_installed({"a.py": kernel + "\n", "host.py": imports + small})
    (comment,) = world.propose(repository, {"host.py": imports + launch}).line_comments
    assert comment["path"] == "host.py" and annotated(repository.check_runs[0]) == [("a.py", 10)]


def test_settings_come_from_the_base_branch(world):
    repository = world.quietly_installed({SETTINGS: 'exclude = ["draft.py"]\n'})
    files = {
        SETTINGS: 'exclude = ["a.py"]\nreview = false\n',
        "a.py": faulty("a"),
        "draft.py": faulty("draft"),
    }
    pull = world.propose(repository, files)
    assert [comment["path"] for comment in pull.line_comments] == ["a.py"]

    world.amend(pull, {SETTINGS: "exclud = []\n"})
    assert repository.check_runs[-1]["conclusion"] == "failure"
    assert "did you mean `exclude`" in repository.check_runs[-1]["output"]["summary"]

    repository.commit({SETTINGS: "review = false\n"})
    world.take_writes()
    world.amend(pull, {"b.py": faulty("b")})
    assert world.take_writes() == [f"POST /repos/{repository.full_name}/check-runs"]
    assert repository.check_runs[-1]["output"]["title"] == "Reviews are turned off"
    assert repository.meets_required_check(pull.commit)


def test_a_draft_gets_only_the_check_and_a_pasted_marker_silences_nothing(world):
    repository = world.quietly_installed(README)
    first = world.propose(repository, {"a.py": faulty("a")})
    pull = world.propose(repository, {"a.py": faulty("a")}, draft=True)
    assert (len(repository.check_runs), pull.reviews) == (2, [])

    pull.reviews.append(said(pull.author, first.reviews[0]["body"]))
    pull.draft = False
    world.tell_pull(pull, "ready_for_review")
    assert (len(repository.check_runs), len(pull.line_comments)) == (2, 1)


def test_where_github_refuses_the_anchors_the_review_still_says_it_all(world):
    world.github.fail("POST .*/reviews", 422)
    pull = world.propose(world.quietly_installed(README), {"a.py": faulty("a")})
    (review,) = pull.reviews
    assert "+    row = tl.program_id(0).to(tl.int64)" in review["body"] and not pull.line_comments


def test_many_findings_are_all_annotated_once_and_few_are_commented_on(world):
    world.github.fail("PATCH .*/check-runs", 502, after_effect=True)
    repository = world.quietly_installed(README)
    pull = world.propose(repository, {f"k{number}.py": faulty(f"k{number}") for number in range(55)})
    (run,) = repository.check_runs
    assert len(annotated(run)) == len(set(annotated(run))) == 55
    assert len(pull.line_comments) == 10 and "45 more" in pull.reviews[0]["body"]


def test_a_change_without_kernels_gets_a_green_check_and_no_words(world):
    repository = world.quietly_installed({"a.py": faulty("a")})
    pull = world.propose(repository, README)
    assert ([run["conclusion"] for run in repository.check_runs], pull.reviews) == (["success"], [])

    pressed = {"external_id": repository.check_runs[0]["external_id"]}
    world.send("check_run", world.event("check_run", "rerequested", repository, check_run=pressed))
    assert [run["head_sha"] for run in repository.check_runs] == [pull.commit] * 2


def test_gpu_code_that_was_not_analysed_is_not_green(world):
    old = {"kernel.py": USES_HELPER, "helper.py": helper(1), "old.py": faulty("old") + "def ("}
    repository = world.quietly_installed(old)
    pull = world.propose(repository, {"icon.h": "\0", "fine.py": fixed("fine")})
    world.amend(pull, {"new.py": faulty("new") + "def (", "helper.py": helper(TOO_MANY)})
    clean, run = repository.check_runs
    assert (clean["conclusion"], run["conclusion"]) == ("success", "neutral")
    assert {path for path, _ in annotated(run)} - {"helper.py"} == {"kernel.py", "new.py"}
    assert "`exclude`" in run["output"]["summary"]


CUDA = """\
#include <torch/extension.h>

__global__ void scale_kernel(float* x, int hidden_size) {
  int row = blockIdx.x;
  x[row * hidden_size + threadIdx.x] *= 2;
}

void scale(torch::Tensor x) {
  int num_tokens = x.size(0);
  int hidden_size = x.size(1);
  scale_kernel<<<num_tokens, 256>>>(x.data_ptr<float>(), hidden_size);
}
"""


def test_a_suggestion_in_another_language_ends_its_finding(world):
    repository = world.quietly_installed(README)
    pull = world.propose(repository, {"scale.cu": CUDA})
    (comment,) = pull.line_comments
    world.amend(pull, {"scale.cu": clicked(pull, comment)})
    assert [run["conclusion"] for run in repository.check_runs] == ["neutral", "success"]
