"""What the stand-in knows, and what people do to it."""

import itertools
import os
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path

from tests.support.repositories import ENVIRONMENT, git, git_bytes

SERIAL = itertools.count(1)  # ids, and the seconds of a clock that never shows one time twice

# As GitHub treats a token without the `workflow` scope.
WORKFLOW_HOOK = """#!/bin/sh
while read old new ref; do
  if [ -n "$(git rev-list "$new" --not --all -- .github/workflows)" ]; then
    echo 'refusing to allow a Personal Access Token to create or update workflow without `workflow` scope' >&2
    exit 1
  fi
done
"""
# Whatever the push holds. It counts down the pushes in `refusals`.
REFUSING_HOOK = """#!/bin/sh
[ -s refusals ] || exit 0
head -n 1 refusals >&2
tail -n +2 refusals > rest && mv rest refusals
exit 1
"""
WORKFLOW_TIMEOUT = (
    "Unable to determine if workflow can be created or updated due to timeout; "
    "`workflows` scope may be required."
)


@dataclass(eq=False)
class Repository:
    full_name: str
    folder: Path
    id: int
    parent: "Repository | None" = None
    writers: set = field(default_factory=set)
    private: bool = False
    default_branch: str = "main"
    fields: dict = field(default_factory=dict)  # more of the API's reply, such as `archived`
    unready_for: int = 0  # git requests that fail while a new fork is being copied
    pulls: list = field(default_factory=list)
    issues: list = field(default_factory=list)
    check_runs: list = field(default_factory=list)

    @property
    def owner(self):
        return self.full_name.split("/")[0]

    @property
    def name(self):
        return self.full_name.split("/")[1]

    @property
    def source(self):
        return self.parent.source if self.parent else self

    def may_push(self, login):
        return login == self.owner or login in self.writers

    def add_hook(self, name, script):
        hook = self.folder / "hooks" / name
        hook.parent.mkdir(exist_ok=True)
        hook.write_text(script)
        hook.chmod(0o755)

    def refuse_pushes(self, *reasons):
        """One push for each reason."""
        (self.folder / "refusals").write_text("".join(f"{reason}\n" for reason in reasons))
        self.add_hook("update", REFUSING_HOOK)

    def meets_required_check(self, commit):
        conclusions = [run["conclusion"] for run in self.check_runs if run["head_sha"] == commit]
        return bool(conclusions) and conclusions[-1] in ("success", "neutral", "skipped")

    def branches(self):
        """From the files, since every reply about a pull request asks, and nothing here packs refs."""
        heads = self.folder / "refs/heads"
        files = (path for path in sorted(heads.rglob("*")) if path.is_file() and path.suffix != ".lock")
        return {str(path.relative_to(heads)): path.read_text().strip() for path in files}

    def read(self, revision, path):
        return git_bytes(self.folder, "cat-file", "blob", f"{revision}:{path}")

    def changed_by(self, revision):
        return git(self.folder, "diff-tree", "-r", "--name-only", "--no-commit-id", revision).splitlines()

    @contextmanager
    def editing(self, branch=None):
        """A person's clone, force-pushed at the end."""
        branch = branch or self.default_branch
        with tempfile.TemporaryDirectory() as work:
            git(work, "clone", "--quiet", "--template=", self.folder, ".")
            if branch != self.default_branch:
                git(work, "checkout", "--quiet", *([] if branch in self.branches() else ["-b"]), branch)
            yield Path(work)
            git(self.folder, "fetch", "--quiet", work, f"+HEAD:refs/heads/{branch}")

    def commit(self, files, branch=None, message="Change files"):
        """A new branch starts from the default one. A content of None deletes the file."""

        def data(content):
            content = content.encode() if isinstance(content, str) else content
            return b"data %d\n%s\n" % (len(content), content)

        branch, tips = branch or self.default_branch, self.branches()
        parent = tips.get(branch, tips.get(self.default_branch))
        who = f"maintainer <maintainer@example.invalid> {int(time.time())} +0000"
        script = f"commit refs/heads/{branch}\ncommitter {who}\n".encode() + data(f"{message}\n")
        script += f"from {parent}\n".encode() if parent else b""
        for name, content in files.items():
            path = b'"%s"' % b"".join(b"\\%03o" % byte for byte in os.fsencode(name))
            script += b"D %s\n" % path if content is None else b"M 644 inline %s\n%s" % (path, data(content))
        subprocess.run(
            ["git", "fast-import", "--quiet"], input=script, cwd=self.folder, env=ENVIRONMENT, check=True
        )
        return self.branches()[branch]

    def open_pull(self, author, head, branch, title="Add a kernel", body="", base_branch=None):
        base_branch = base_branch or self.default_branch
        pull = Pull(len(self.pulls) + 1, author, self, base_branch, head, branch, title, body)
        pull.base_commit = self.branches()[base_branch]
        self.pulls.append(pull)
        return pull

    def publish_pull_heads(self):
        """As GitHub keeps refs/pull/N/head, for pull requests from forks too."""
        for pull in self.pulls:
            tip = pull.state == "open" and pull.head.branches().get(pull.head_branch)
            published = self.folder / f"refs/pull/{pull.number}/head"
            if tip and not (published.exists() and published.read_text().strip() == tip):
                refspec = f"+refs/heads/{pull.head_branch}:refs/pull/{pull.number}/head"
                git(self.folder, "fetch", "--quiet", pull.head.folder, refspec)


@dataclass(eq=False)
class Pull:
    number: int
    author: str
    base: Repository
    base_branch: str
    head: Repository
    head_branch: str
    title: str
    body: str
    state: str = "open"
    merged: bool = False
    last_commit: str = ""
    base_commit: str = ""
    closed_at: str | None = None
    draft: bool = False
    reviews: list = field(default_factory=list)
    line_comments: list = field(default_factory=list)
    comments: list = field(default_factory=list)

    @property
    def commit(self):
        if self.state == "open":
            self.last_commit = self.head.branches().get(self.head_branch, self.last_commit)
        return self.last_commit

    def close(self):
        self.last_commit, self.state = self.commit, "closed"
        self.closed_at = f"{datetime(2020, 1, 1) + timedelta(seconds=next(SERIAL)):%Y-%m-%dT%H:%M:%SZ}"

    def reopen(self):
        """False where GitHub answers 422: the branch was force-pushed or recreated, or has another."""
        tip = self.head.branches().get(self.head_branch)
        rivals = (p for p in self.base.pulls if (p.head, p.head_branch) == (self.head, self.head_branch))
        if not tip or self.last_commit not in git(self.head.folder, "rev-list", tip):
            return False
        if self.merged or any(pull.state == "open" for pull in rivals):
            return False
        self.state = "open"
        return True

    def merge(self):
        """Squashes, and keeps the branch."""
        with self.base.editing(self.base_branch) as work:
            git(work, "pull", "--quiet", "--squash", "--no-rebase", self.head.folder, self.head_branch)
            git(work, "commit", "--quiet", "--message", f"{self.title} (#{self.number})")
        self.close()
        self.merged = True


class State:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.repositories = {}  # by lower-case name; a renamed one is also under its old name
        self.tokens = {}  # to the login; that of an App ends in [bot]
        self.grants = {}  # an installation's tokens, to what they reach
        self.fine_grained = set()  # such tokens cannot write where their user is no member
        self.commit_emails = {}  # by login, where it is not the private address
        self.app = None
        self.new_forks_unready_for = 0
        self.largest_page = 100

    def token_for(self, login):
        token = f"secret-{len(self.tokens)}-token"
        self.tokens[token] = login
        return token

    def sees(self, request, repository):
        if request.grant:
            return request.grant.reaches(repository)
        return not repository.private or repository.may_push(request.login)

    def find(self, full_name):
        return self.repositories.get(full_name.lower())

    def create(self, full_name, files=None, **attributes):
        number = len(self.repositories) + 1
        repository = Repository(full_name, self.folder / f"{number}.git", number, **attributes)
        repository.folder.mkdir(parents=True)
        git(repository.folder, "init", "--quiet", "--bare", "--template=", "-b", repository.default_branch)
        self.repositories[full_name.lower()] = repository
        if files:
            repository.commit(files, message="Add kernels")
        return repository

    def fork(self, parent, owner, name=None):
        name = name or parent.name
        name += "-1" if self.find(f"{owner}/{name}") else ""
        fork = self.create(f"{owner}/{name}", parent=parent, default_branch=parent.default_branch)
        git(
            fork.folder, "fetch", "--quiet", parent.folder, f"{parent.default_branch}:{parent.default_branch}"
        )
        fork.add_hook("pre-receive", WORKFLOW_HOOK)
        return fork

    def rename(self, repository, full_name):
        repository.full_name = full_name
        self.repositories[full_name.lower()] = repository
