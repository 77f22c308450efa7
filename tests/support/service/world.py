"""What people do on GitHub, each with the event that it sends. Unless told not to, it waits for the bot."""

from tests.support.github.reviews import said
from tests.support.github.state import SERIAL
from tests.support.service.payloads import payload

SETTINGS = ".github/int64bot.toml"
ONE_FILE_EACH = {SETTINGS: "[pull_request]\nmax_files = 1\n"}


class World:
    def __init__(self, server):
        self.server, self.github, self.app = server, server.github, server.github.app

    def create(self, files, name=None, **attributes):
        return self.github.create(
            name or f"acme/kernels-{next(SERIAL)}", files, writers={"maintainer"}, **attributes
        )

    def installed(self, files, name=None, wait=True, **attributes):
        repository = self.create(files, name, **attributes)
        self.tell_installation(self.app.install(repository), "created", wait=wait)
        return repository

    def quietly_installed(self, files, name=None):
        """As if the App had been there all along."""
        repository = self.create(files, name)
        self.app.install(repository)
        return repository

    def tell_installation(self, installation, action, event="installation", wait=True):
        self.send(event, payload(event, action, installation={"id": installation.id}), wait)

    def push(self, repository, files, wait=True):
        commit = repository.commit(files) if files else None
        self.send("push", self.push_event(repository), wait)
        return commit

    def push_event(self, repository, **fields):
        return self.event(
            "push", None, repository, **{"ref": f"refs/heads/{repository.default_branch}", **fields}
        )

    def merge(self, pull, wait=True):
        pull.merge()
        self.tell_pull(pull, "closed", wait=False)
        self.push(pull.base, {}, wait)

    def close(self, pull):
        pull.close()
        self.tell_pull(pull, "closed")

    def propose(self, repository, files, wait=True, draft=False):
        """A stranger's pull request, from a fork that the App cannot see."""
        author = f"stranger-{next(SERIAL)}"
        fork = self.github.fork(repository, author)
        fork.private = True
        fork.commit(files, "feature")
        pull = repository.open_pull(author, fork, "feature")
        pull.draft = draft
        self.tell_pull(pull, "opened", wait)
        return pull

    def amend(self, pull, files):
        pull.head.commit(files, pull.head_branch)
        self.tell_pull(pull, "synchronize")

    def tell_pull(self, pull, action, wait=True, author="maintainer"):
        head = {"ref": pull.head_branch, "sha": pull.commit, "repo": {"id": pull.head.id}}
        fields = {"number": pull.number, "merged": pull.merged, "head": head}
        sent = self.event("pull_request", action, pull.base, author, pull_request=fields)
        self.send("pull_request", sent, wait)

    def enter_merge_queue(self, pull):
        """The group's commit. An App without the permission for merge queues hears only of the push."""
        branch = f"gh-readonly-queue/{pull.base_branch}/pr-{pull.number}-{pull.base_commit}"
        commit = pull.base.commit({"merged.md": pull.title}, branch)
        self.send("push", self.push_event(pull.base, ref=f"refs/heads/{branch}", after=commit, deleted=False))
        return commit

    def rerun_all_checks(self, repository, commit):
        """GitHub clears the suite. For a fork's commit, it names neither branch nor pull request."""
        for run in repository.check_runs:
            if run["head_sha"] == commit:
                run |= {"status": "queued", "conclusion": None}
        branch = next((name for name, tip in repository.branches().items() if tip == commit), None)
        suite = {"head_sha": commit, "head_branch": branch, "pull_requests": []}
        self.send("check_suite", self.event("check_suite", "rerequested", repository, check_suite=suite))

    def comment(self, pull, text, author="maintainer", thread=None, wait=True):
        comment = said(author, text, **({"in_reply_to_id": thread["id"]} if thread else {}))
        (pull.line_comments if thread else pull.comments).append(comment)
        event, key = ("pull_request_review_comment", "pull_request") if thread else ("issue_comment", "issue")
        fields = {key: {"number": pull.number, "pull_request": {}}, "comment": comment}
        sent = self.event(event, "created", pull.base, author, **fields)
        self.send(event, sent, wait)
        return sent

    def tick(self, issue, *names, author="maintainer", wait=True):
        before = issue.body
        for name in names:
            assert f"- [ ] `{name}`" in before, before
            issue.body = issue.body.replace(f"- [ ] `{name}`", f"- [x] `{name}`")
        issue.body = "\r\n".join(issue.body.splitlines())  # as a browser saves it
        fields = {"number": issue.number, "body": issue.body, "updated_at": str(next(SERIAL))}
        edit = {"issue": fields, "changes": {"body": {"from": before}}}
        self.send("issues", self.event("issues", "edited", issue.base, author, **edit), wait)

    def answers(self, pull):
        everything = [*pull.comments, *(item for item in pull.line_comments if "in_reply_to_id" in item)]
        return [item["body"] for item in everything if item["user"]["login"] == self.app.login]

    def event(self, name, action, repository, author="maintainer", **fields):
        """The example's names and addresses stay in it: the service must not use them."""
        return payload(
            name,
            action,
            installation={"id": self.app.installation_of(repository).id},
            repository={"id": repository.id, "default_branch": repository.default_branch},
            sender={"login": author, "type": "Bot" if author.endswith("[bot]") else "User"},
            **fields,
        )

    def send(self, event, sent, wait=True):
        assert self.server.deliver(event, sent) in ("queued", "ignored")
        if wait:
            self.server.settle()

    def take_writes(self):
        """Those that change a repository."""
        return [write for write in self.github.take_writes() if not write.endswith("/access_tokens")]

    def actions(self, repository):
        return [entry["action"] for entry in self.server.logged("action", repository=repository.id)]
