"""A server that we did not write, so that the stand-in cannot share our misreadings."""

import pytest

from bot.publish.branch import BRANCH
from tests.support.gitea import find_gitea, running_gitea
from tests.support.github.kernels import faulty
from tests.support.repositories import commit_files, git


@pytest.mark.skipif(not find_gitea(), reason="needs `gitea` on PATH, or INT64BOT_TEST_GITEA")
def test_forks_opens_updates_and_takes_no_for_an_answer(pr, tmp_path, monkeypatch):
    with running_gitea(find_gitea()) as gitea:
        maintainer, sender = gitea.token_for("acme"), gitea.token_for("sender")
        monkeypatch.setenv("INT64BOT_API_URL", gitea.api_url)
        monkeypatch.setenv("GITHUB_TOKEN", sender)
        gitea.call(maintainer, "POST", "/user/repos", name="kernels", default_branch="main")
        pulls = "/repos/acme/kernels/pulls"

        def publish(name):
            commit = commit_files(tmp_path / "work", {f"{name}.py": faulty(name)})
            header = f"http.extraHeader=Authorization: token {maintainer}"
            git(tmp_path / "work", "-c", header, "push", f"{gitea.url}/acme/kernels.git", "main")
            gitea.wait_for_commit("acme/kernels", commit)
            return commit

        def send():
            return pr("acme/kernels", "--fork", "--yes")

        publish("scale")
        assert "add --fork" in pr("acme/kernels", "--yes").error
        assert send().last_line == f"Opened {gitea.url}/acme/kernels/pulls/1"
        assert [file["filename"] for file in gitea.call(maintainer, "GET", f"{pulls}/1/files")] == [
            "scale.py"
        ]
        assert send().last_line.startswith("Already up to date")

        head = publish("shift")
        assert send().last_line.startswith("Updated")
        (pull,) = gitea.call(maintainer, "GET", f"{pulls}?state=all")
        assert "shift_kernel" in pull["body"]
        assert (pull["head"]["repo"]["full_name"], pull["head"]["ref"]) == ("sender/kernels", BRANCH)
        assert gitea.call(sender, "GET", "/repos/sender/kernels/branches/main")["commit"]["id"] == head

        gitea.call(maintainer, "PATCH", f"{pulls}/1", state="closed")
        assert send().last_line.startswith("Nothing to propose")

        other = gitea.token_for("other")
        gitea.call(other, "POST", "/repos/acme/kernels/forks", name="renamed")
        monkeypatch.setenv("GITHUB_TOKEN", other)
        assert send().last_line.startswith("Opened")
        assert gitea.call(other, "GET", f"{pulls}/2")["head"]["repo"]["full_name"] == "other/renamed"
