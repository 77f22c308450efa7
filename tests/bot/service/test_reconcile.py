"""The life of the bot's pull requests, end to end through the server process."""

import shutil
from datetime import UTC, datetime

from bot.publish.branch import BRANCH
from bot.repo.git import run_git
from tests.support.entrances import open_files
from tests.support.github.kernels import faulty, fixed
from tests.support.github.operations import autograd, widened
from tests.support.repositories import git
from tests.support.service.world import ONE_FILE_EACH, SETTINGS

UNPARSABLE = "import triton\n\n@triton.jit\ndef scale_kernel(:\n"


def kernels(*names):
    return {f"{name}.py": faulty(name) for name in names}


def dashboard_edit(repository):
    return f"PATCH /repos/{repository.full_name}/issues/{repository.issues[0].number}"


def _committed_at(seconds):
    person = {"NAME": "Maintainer", "EMAIL": "maintainer@example.com", "DATE": f"{seconds} +0000"}
    return {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in person.items()}


def test_install_opens_two_and_the_next_batch_follows_a_merge(own_world):
    world = own_world(hurried=False)  # as released, with nothing set but the credentials
    gate = world.github.hold("POST .*/git/commits")
    repository = world.installed(kernels("a", "b", "c") | ONE_FILE_EACH, wait=False, private=True)
    with gate:
        assert "secret-" not in str(world.server.job().environ())
    world.server.settle()
    first, second = repository.pulls
    assert [pull.head_branch for pull in repository.pulls] == [BRANCH, f"{BRANCH}-2"]
    assert open_files(repository) == [["a.py"], ["b.py"]]
    assert repository.read(BRANCH, "a.py").decode() == fixed("a")
    assert "gpgsig" in git(repository.folder, "cat-file", "commit", BRANCH)
    untouched = second.commit

    world.merge(first)
    assert open_files(repository) == [["b.py"], ["c.py"]]
    assert (len(repository.pulls), second.commit) == (3, untouched)
    assert (world.server.data / "operator-token").stat().st_mode & 0o777 == 0o600
    stored = b"".join(file.read_bytes() for file in world.server.data.rglob("*") if file.is_file())
    assert b"secret-" not in stored


def test_it_is_updated_in_place_rebased_and_otherwise_left_unwritten(world):
    repository = world.installed(kernels("a"))
    (pull,) = repository.pulls
    world.take_writes()
    world.push(repository, {"README.md": "Kernels\n"})
    assert world.take_writes() == []

    world.push(repository, kernels("b"))
    assert open_files(repository) == [["a.py", "b.py"]] and "b_kernel" in pull.body

    conflicting = faulty("a").replace(
        "    row = tl.program_id(0)\n", "    row = tl.program_id(0)  # one each\n"
    )
    base = world.push(repository, {"a.py": conflicting})
    assert git(repository.folder, "rev-parse", f"{BRANCH}^") == base
    assert b"tl.program_id(0).to(tl.int64)  # one each" in repository.read(BRANCH, "a.py")
    assert repository.pulls == [pull]
    assert [a for a in world.actions(repository) if a != "nothing_to_offer"] == [
        "open",
        "open_dashboard",
        "up_to_date",
        "update",
        "update_dashboard",
        "rebase",
    ]


def test_an_open_half_fix_is_finished_and_not_doubled_whatever_max_files_says(world):
    files = autograd("norm")
    half = files | {"norm_backward.py": widened(files["norm_backward.py"])}
    repository = world.installed(half | ONE_FILE_EACH)
    assert open_files(repository) == [["norm_forward.py"]]
    world.push(repository, files)
    assert (len(repository.pulls), open_files(repository)) == (1, [["norm_backward.py", "norm_forward.py"]])


def test_it_is_closed_when_fixed_upstream_but_only_after_a_complete_scan(world):
    repository = world.installed(kernels("scale"))
    (pull,) = repository.pulls
    world.take_writes()
    world.push(repository, {"scale.py": UNPARSABLE})
    assert (world.take_writes(), pull.state) == ([dashboard_edit(repository)], "open")
    assert "Not analysed" in repository.issues[0].body

    world.push(repository, {"scale.py": fixed("scale")})
    assert pull.state == "closed" and "Closed by the bot" in pull.body

    world.push(repository, kernels("scale"))  # the bot's own closing was no refusal
    assert open_files(repository) == [["scale.py"]] and len(repository.pulls) == 2


def test_a_branch_that_a_person_committed_to_is_left_alone(world):
    repository = world.installed(kernels("a"))
    theirs = repository.commit({"b.py": "# on its way\n"}, BRANCH)
    world.take_writes()
    world.push(repository, {"a.py": fixed("a"), **kernels("b")})
    assert world.take_writes() == [dashboard_edit(repository)]
    assert (repository.branches()[BRANCH], repository.pulls[0].state) == (theirs, "open")
    assert "a person has taken it over" in world.server.get("/")


def test_a_refusal_holds_even_when_the_database_is_lost(own_world):
    world = own_world()
    repository = world.installed(kernels("a", "b") | {SETTINGS: ONE_FILE_EACH[SETTINGS] + "max_open = 1\n"})
    world.close(repository.pulls[0])
    assert open_files(repository) == []  # a no is not answered with the next batch

    world.server.kill()
    shutil.rmtree(world.server.data)
    git(repository.folder, "branch", "--delete", "--force", BRANCH)
    repository.commit({"a.py": "# moved down\n\n" + faulty("a"), **kernels("c")})
    world.server.start()  # no event tells it of the repository
    world.server.settle()
    assert open_files(repository) == [["c.py"]]

    world.merge(repository.pulls[1])
    assert open_files(repository) == [["b.py"]]


def test_a_merge_during_a_scan_does_not_get_the_same_fix_offered_again(world):
    repository = world.installed(kernels("a"))
    gate = world.github.hold(r"GET /users/")  # the scan is over, and nothing is written yet
    world.push(repository, kernels("b"), wait=False)
    with gate:
        repository.pulls[0].merge()
    world.server.settle()
    assert open_files(repository) == [["b.py"]]


def test_a_burst_is_one_scan_and_a_push_during_it_is_not_dropped(world):
    repository = world.quietly_installed(kernels("a"))
    gate = world.github.hold("upload-pack fetch", after_effect=True)
    world.push(repository, {}, wait=False)
    with gate:
        for _ in range(20):
            world.push(repository, {}, wait=False)
        world.push(repository, kernels("b"), wait=False)
    world.server.settle()
    assert len(world.server.logged("job started", repository=repository.id)) == 2
    assert open_files(repository) == [["a.py", "b.py"]]


def test_broken_settings_are_reported_once_and_nothing_is_opened(world):
    repository = world.installed(kernels("a") | {SETTINGS: "\nexclude = [oops]\n"})
    world.push(repository, {})
    (run,) = repository.check_runs
    assert (run["head_sha"], run["conclusion"]) == (repository.branches()["main"], "failure")
    assert [(item["path"], item["start_line"]) for item in run["output"]["annotations"]] == [(SETTINGS, 2)]
    assert not repository.pulls and list(repository.branches()) == ["main"]

    world.push(repository, {SETTINGS: None})
    assert open_files(repository) == [["a.py"]]


def test_a_file_that_is_not_utf8_gets_a_signed_and_signed_off_commit(world):
    def latin(source):
        return f"# coding: latin-1\n# café\n{source}".encode("latin-1")

    repository = world.installed({"a.py": latin(faulty("a")), SETTINGS: "[pull_request]\nsign_off = true\n"})
    assert repository.read(BRANCH, "a.py") == latin(fixed("a"))
    commit = git(repository.folder, "cat-file", "commit", BRANCH)
    author = git(repository.folder, "log", "-1", "--format=%an <%ae>", BRANCH)
    assert "gpgsig" in commit and commit.endswith(f"Signed-off-by: {author}")


def test_a_sign_off_matches_the_author_even_if_the_server_has_another_address(world, monkeypatch):
    monkeypatch.setitem(world.github.commit_emails, world.app.login, "bot@example.invalid")
    repository = world.installed({"a.py": faulty("a"), SETTINGS: "[pull_request]\nsign_off = true\n"})
    author, message = git(repository.folder, "log", "-1", "--format=%an <%ae>%n%B", BRANCH).split("\n", 1)
    assert message.endswith(f"Signed-off-by: {author}")


def test_where_the_server_will_not_sign_the_commit_goes_unsigned(world):
    world.github.fail("POST .*/git/commits", 422)
    repository = world.installed(kernels("a"))
    assert open_files(repository) == [["a.py"]]
    assert "gpgsig" not in git(repository.folder, "cat-file", "commit", BRANCH)


def test_it_is_not_closed_when_its_kernel_moves_into_a_file_that_cannot_be_read(world):
    repository = world.installed(kernels("a"))
    world.push(repository, {"a.py": None, "ops/a.py": faulty("a") + "\ndef (:\n"})
    assert [pull.state for pull in repository.pulls] == ["open"]
    assert "scan_incomplete" in world.actions(repository)


def test_only_a_change_after_the_refusal_takes_a_file_out_of_the_backlog(world):
    repository = world.installed(kernels("a", "b") | {SETTINGS: ONE_FILE_EACH[SETTINGS] + "max_open = 1\n"})
    (pull,) = repository.pulls
    earlier = repository.commit({"b.py": "# before\n" + faulty("b")})
    seconds = int(git(repository.folder, "log", "-1", "--format=%ct", earlier))
    pull.close()
    pull.closed_at = f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"
    world.tell_pull(pull, "closed")
    assert open_files(repository) == []

    with repository.editing() as work:
        (work / "b.py").write_text("# after\n" + faulty("b"))
        git(work, "add", "b.py")
        run_git(work, "commit", "--message", "Later", env=_committed_at(seconds + 60))
    world.push(repository, {})
    assert open_files(repository) == [["b.py"]]


def test_a_persons_commit_on_a_closed_pull_requests_branch_takes_no_slot(world):
    repository = world.installed(kernels("a") | {SETTINGS: "[pull_request]\nmax_open = 1\n"})
    theirs = repository.commit({"notes.txt": "Mine\n"}, BRANCH)
    repository.pulls[0].close()
    world.push(repository, kernels("c"))
    assert open_files(repository) == [["c.py"]]
    assert (repository.pulls[1].head_branch, repository.branches()[BRANCH]) == (f"{BRANCH}-2", theirs)


def test_an_open_pull_request_and_a_refusal_both_follow_a_renamed_file(world):
    repository = world.installed(kernels("a"))
    (pull,) = repository.pulls
    world.push(repository, {"a.py": None, "ops/a.py": faulty("a")})
    assert (repository.pulls, open_files(repository)) == ([pull], [["ops/a.py"]])

    pull.close()
    repository.commit({"ops/a.py": None, "src/a.py": faulty("a")})
    world.push(repository, {"src/a.py": None, "lib/a.py": faulty("a"), **kernels("b")})
    assert open_files(repository) == [["b.py"]]
