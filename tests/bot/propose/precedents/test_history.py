import os
import subprocess

import pytest

from bot.propose.precedents import Kind, catalogue, find_precedents, history
from rewriters.sources import SourceTree
from tests.support.descriptions import CAST, REPOSITORY, finding, kernel_source


class Project:
    def __init__(self, root):
        self.root = root

    def git(self, *args):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        command = ["git", *identity, *args]
        return subprocess.check_output(command, cwd=self.root, env=environment, text=True).strip()

    def commit(self, message, **files):
        for name, text in files.items():
            (self.root / f"{name}.py").write_text(text)
        self.git("add", ".")
        self.git("commit", "-qm", message, "--allow-empty")
        return self.git("rev-parse", "HEAD")

    def fix(self, message, name="norm"):
        return self.commit(message, **{name: kernel_source(name, CAST)})

    def clone(self, *options):
        self.git("config", "uploadpack.allowFilter", "true")
        self.git("clone", "-q", *options, self.root.as_uri(), "../clone")
        return Project(self.root.parent / "clone")

    def fixes(self, repository=REPOSITORY, published=True):
        commit = self.git("rev-parse", "HEAD") if published else None
        found = find_precedents(SourceTree(self.root, ()), [finding()], repository, commit)
        return [precedent for precedent in found if precedent.kind is Kind.HISTORY]


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    project = Project(tmp_path / "project")
    project.git("init", "-qb", "main")
    project.commit("Add kernels", **{name: kernel_source(name) for name in ("norm", "scale_columns", "gelu")})
    return project


def test_a_commit_that_added_the_cast_is_cited_whatever_its_message(project):
    commit = project.fix("Tidy up (#41)")
    [fix] = project.fixes()
    assert (fix.commit, fix.summary, fix.path, fix.line) == (commit, "Tidy up", "norm.py", 7)
    assert fix.cast == "tl.program_id(0).to(tl.int64)"
    assert fix.pull_request_url == "https://redirect.github.com/acme/kernels/pull/41"
    assert fix.url == f"https://github.com/acme/kernels/commit/{commit}"


def test_talk_of_overflow_and_kernels_born_with_the_cast_are_not_fixes(project):
    project.commit("Fix int32 overflow (#1)", norm=kernel_source("norm") + "LIMIT = 'int64'\n")
    project.commit("Fix int32 overflow (#2)", born=kernel_source("born", CAST))
    project.commit("Fix int32 overflow (#3)", gelu=kernel_source("gelu") + kernel_source("added", CAST))
    assert project.fixes() == []


@pytest.mark.parametrize(
    ("message", "number"),
    [
        ("Cast, fixes #3", None),
        ("Cast (fixes #3)", None),
        ("Cast\n\nCloses #3 (#4)", None),
        ("Cast (upstream/project#3)", None),
        ("Cast, fixes #3 (#4)", 4),
        ("Cast (#3) (#4)", 4),
    ],
)
def test_only_a_squash_suffix_is_a_pull_request(project, message, number):
    project.fix(message)
    assert [fix.pull_request for fix in project.fixes()] == [number]


def test_a_merged_branch_has_the_number_of_its_own_merge(project):
    project.fix("Cast on main", "gelu")
    project.git("switch", "-qc", "topic")
    project.fix("Cast on a branch")
    for number, branch in (7, "topic"), (8, "later"):
        project.git("switch", "-qC", branch)
        project.commit("More")
        project.git("switch", "-q", "main")
        project.git("merge", "-q", "--no-ff", "-m", f"Merge pull request #{number} from a/{branch}", branch)
    numbers = {fix.summary: fix.pull_request for fix in project.fixes()}
    assert numbers == {"Cast on a branch": 7, "Cast on main": None}


def test_a_reverted_fix_is_no_precedent(project):
    project.git("revert", "--no-edit", project.fix("Cast"))
    assert project.fixes() == []


def test_a_related_file_ranks_first_then_a_focused_fix(project):
    project.fix("Related", "scale_columns")
    project.fix("Focused", "norm")
    project.commit("Sweeping", gelu=kernel_source("gelu", CAST) + "".join(f"A{n} = 1\n" for n in range(50)))
    assert [fix.summary for fix in project.fixes()] == ["Related", "Focused"]


def test_the_same_form_of_cast_ranks_first(project):
    project.fix("At the definition")
    project.commit("At the use", gelu=kernel_source("gelu").replace("row *", f"row{CAST} *"))
    assert [fix.summary for fix in project.fixes()] == ["At the definition", "At the use"]


def test_nothing_is_linked_that_is_not_known_to_be_on_the_web(project):
    project.fix("Cast (#41)")
    [fix] = project.fixes(repository=None)
    assert (fix.pull_request, fix.url, fix.pull_request_url) == (41, None, None)
    assert [fix.url for fix in project.fixes(published=False)] == [None]


def test_the_catalogue_supplies_the_address_of_a_commit_that_it_knows(project, monkeypatch):
    commit = project.fix("Cast (#41)")
    entry = catalogue.Entry("triton", finding().shape, REPOSITORY, commit, 41, frozenset(), "Cast")
    monkeypatch.setattr(catalogue, "entries", lambda: (entry,))
    [fix] = find_precedents(SourceTree(project.root, ()), [finding()], None, None)
    assert (fix.kind, fix.pull_request_url) == (Kind.HISTORY, REPOSITORY.pull_request(41))


def test_a_shallow_clone_gives_the_fixes_that_it_has(project):
    project.fix("Too old", "gelu")
    project.fix("Recent")
    assert [fix.summary for fix in project.clone("--depth=2").fixes()] == ["Recent"]


@pytest.mark.parametrize(("omitted", "expected"), [("blob:none", ["Present"]), ("tree:0", [])])
def test_a_partial_clone_is_searched_without_fetching(project, omitted, expected):
    project.fix("Absent", "gelu")
    project.fix("Present")
    clone = project.clone(f"--filter={omitted}")
    clone.git("show", "HEAD^:norm.py")
    objects = clone.git("count-objects", "-v")
    assert [fix.summary for fix in clone.fixes()] == expected
    assert clone.git("count-objects", "-v") == objects


def test_a_missing_blob_hides_only_its_own_commit(project):
    project.fix("Whole", "gelu")
    project.fix("Damaged")
    blob = project.git("rev-parse", "HEAD^:norm.py")
    (project.root / ".git/objects" / blob[:2] / blob[2:]).unlink()
    assert [fix.summary for fix in project.fixes()] == ["Whole"]


def test_a_sparse_checkout_has_the_whole_history(project):
    project.fix("Cast")
    project.git("sparse-checkout", "set", "--no-cone", "/gelu.py")
    assert [fix.summary for fix in project.fixes()] == ["Cast"]


def test_a_folder_does_not_borrow_the_history_of_the_checkout_around_it(project):
    project.fix("Cast")
    (project.root / "unpacked").mkdir()
    assert Project(project.root / "unpacked").fixes() == []


def test_odd_names_and_messages_do_not_derail_the_search(project):
    project.commit("Add", **{':a\n"b"': kernel_source()})
    project.commit(":100644 100644 \x01\n\nbody", **{':a\n"b"': kernel_source(cast=CAST)})
    assert [fix.path for fix in project.fixes()] == [':a\n"b".py']


@pytest.mark.parametrize(
    ("limit", "value", "expected"),
    [("MAX_FILES_READ", 1, ["Fix overflow"]), ("MAX_PARSED_BYTES", 1, ["Fix overflow"]), ("SECONDS", 0, [])],
)
def test_the_search_stops_at_its_limits_with_the_likeliest_read(project, monkeypatch, limit, value, expected):
    project.fix("Fix overflow")
    project.fix("Tidy up", "gelu")
    monkeypatch.setattr(history, limit, value)
    assert [fix.summary for fix in project.fixes()] == expected
