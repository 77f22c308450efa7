"""Brings a repository to the wanted state: scan the default branch, then observe, decide and act."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from itertools import count
from urllib.parse import quote

from bot.errors import UserError
from bot.github import api
from bot.github.api import PullRequest, State
from bot.github.markers import reinstated, withdrawn
from bot.jobs.job import Outdated
from bot.jobs.workspace import Visit
from bot.propose.description import fingerprints_in
from bot.propose.proposal import Proposal, Published, propose
from bot.propose.selection import Room
from bot.publish.branch import BRANCH, Author, numbered_branch, remote_tip
from bot.publish.decision import Action, Decision, Observed, Wanted
from bot.publish.delivery import Delivery, our_pull_requests
from bot.publish.ignores import ignored
from bot.publish.lifecycle import Situation, is_revived, next_step, share, standing_refusal
from bot.publish.signing import signed
from bot.repo.changes import renames
from bot.repo.checkout import Scan
from bot.repo.git import git_text
from bot.repo.settings import load_settings
from bot.service.snapshot import scan_snapshot, snapshot
from bot.service.template_data import blames_settings, say, settings_check
from rewriters import SUFFIXES


def reconcile(visit: Visit, *, asked: bool = False) -> None:
    """`asked`: a maintainer called for it, which lets the backlog go on after a refusal."""
    repository, root = visit.repository, visit.clone.root
    # Read before the fetch, so that whatever shows as merged is in what we scan.
    pulls = our_pull_requests(visit.client, repository) if repository.takes_pull_requests else []
    if not remote_tip(root, visit.remote, repository.default_branch):
        visit.journal.snapshot = snapshot("empty")
        return
    commit = visit.fetch_branch(repository.default_branch)
    visit.clone.check_out(commit)
    try:
        scan = visit.scan(load_settings(root))
        if not repository.takes_pull_requests:
            visit.journal.snapshot = scan_snapshot(
                "pull requests off", scan.report, visit.web, commit, (), {}
            )
            return
        Round(visit, scan, commit, pulls, asked).run()
    except UserError as error:
        if not blames_settings(error):
            raise
        visit.journal.snapshot = snapshot("broken settings", str(error))
        visit.publish(settings_check(commit, error))
        visit.journal.did("report_settings")


class Round:
    """One pass over the bot's branches, for one scan."""

    def __init__(self, visit: Visit, scan: Scan, commit: str, pulls: list[PullRequest], asked: bool) -> None:
        self.visit, self.scan, self.commit, self.pulls = visit, scan, commit, pulls
        self.root = visit.clone.root
        refused = self._refused_under_earlier_names()
        visit.client.renew_token()  # the scan may have been long
        refusal = None if asked else standing_refusal(pulls)
        self.situation = Situation(
            scan.report,
            visit.repository.default_branch,
            scan.settings.pull_request.max_open,
            frozenset(ignored(self.root, visit.remote) | refused),
            self._changed(self._tip_at_closing(refusal), commit) if refusal else None,
        )
        self.actions: dict[int, str] = {}  # by pull request

    def run(self) -> None:
        try:
            # Open pull requests come first, since closing one makes room.
            taken = sorted(pull.head_branch for pull in self.pulls if pull.state is State.OPEN)
            kept = [branch for branch in taken if self._settle(branch) is not Action.CLOSE]
            slots = self.situation.max_open
            for branch in map(numbered_branch, count(1)):
                # A person's work on a branch with no open pull request stays, and takes no slot.
                if branch in kept or self._settle(branch) is not Action.LEAVE_TO_PEOPLE:
                    slots -= 1
                if slots <= 0:
                    break
                # Pull requests are looked for up to the first numbered branch that never had one.
                if branch != BRANCH and all(pull.head_branch != branch for pull in self.pulls):
                    break
        finally:  # findings are worth showing even if a write was refused
            self.visit.journal.snapshot = scan_snapshot(
                "scanned", self.scan.report, self.visit.web, self.commit, self.pulls, self.actions
            )

    def _settle(self, branch: str) -> Action:
        visit = self.visit
        delivery = Delivery(visit.client, visit.repository, branch)
        observed = self._observe(delivery)
        if (pull := observed.open_pull) and is_revived(pull, self.scan.report):
            api.edit_pull_request(
                visit.client, visit.repository, pull.number, {"body": reinstated(pull.body)}
            )
            visit.journal.did("reinstate", branch=branch)
            observed = self._observe(delivery)
        units = share(self.situation, observed, self._files_of(observed.other_pulls))
        offered = fingerprints_in(observed.open_pull.body) if observed.open_pull else ()
        room = Room(self.scan.settings.pull_request.max_files, offered=offered)
        proposal = propose(self.scan, Published(visit.web, self.commit), units, room)
        wanted = delivery.prepare(self.root, self.commit, proposal, self._author) if proposal else None
        decision = self._decide(observed, wanted)
        if decision.writes:
            observed = self._observe(delivery)  # people may have acted while the patch was checked
            decision = self._decide(observed, wanted)
        if decision.writes:
            self._write(delivery, observed, decision, wanted, proposal)
            self._update(our_pull_requests(visit.client, visit.repository))
        action = decision.action.name.lower()
        if decision.pull:
            self.actions[decision.pull.number] = action
        visit.journal.did(action, branch=branch)
        return decision.action

    def _decide(self, observed: Observed, wanted: Wanted | None) -> Decision:
        branch = observed.branch if observed.open_pull else None
        changed = self._changed(f"{branch.id}^", self.commit) if branch else ()
        return next_step(self.situation, observed, wanted, changed)

    def _write(
        self,
        delivery: Delivery,
        observed: Observed,
        decision: Decision,
        wanted: Wanted | None,
        proposal: Proposal | None,
    ) -> None:
        client, repository = self.visit.client, self.visit.repository
        if decision.action is Action.CLOSE:
            assert decision.pull
            body = withdrawn(decision.pull.body, say("withdrawn.md", commit=self.commit))
            api.edit_pull_request(client, repository, decision.pull.number, {"state": "closed", "body": body})
            return
        assert wanted and proposal
        if decision.push:
            commit = signed(
                client, repository, self.visit.remote, self.root, wanted.commit, proposal.patch.changes
            )
            wanted = replace(wanted, commit=commit)
        delivery.act(self.root, observed, decision, wanted)

    def _observe(self, delivery: Delivery) -> Observed:
        observed = delivery.observe(self.root)
        self._update([*observed.pulls, *observed.other_pulls])
        if observed.open_pull and (branch := observed.branch):
            paths = self._with_later_names(branch.paths, f"{branch.id}^")
            return replace(observed, branch=replace(branch, paths=paths))
        return observed

    def _with_later_names(self, paths: Iterable[str], since: str) -> frozenset[str]:
        names = set(paths)
        for _, earlier in reversed(renames(self.root, since, self.commit)):
            names |= {later for later in earlier if earlier[later] in names}
        return frozenset(names)

    def _refused_under_earlier_names(self) -> set[str]:
        """A fingerprint holds the file's name, so a renamed file is scanned as it was before."""
        pulls = sorted((p for p in self.pulls if p.state is State.REFUSED), key=lambda pull: pull.number)
        refused = {fingerprint for pull in pulls for fingerprint in fingerprints_in(pull.body)}
        findings, found = self.scan.report.findings, set[str]()
        if refused <= {finding.fingerprint for finding in findings}:
            return found
        names = {finding.path: finding.path for finding in findings if finding.fixable}
        for commit, earlier in renames(self.root, pulls[0].base_commit, self.commit):
            if not (
                moved := {
                    path: earlier[name]
                    for path, name in names.items()
                    if earlier.get(name, "").endswith(SUFFIXES)
                }
            ):
                continue
            names |= moved
            self.visit.clone.check_out(f"{commit}^")
            before = self.visit.scan(self.scan.settings, sorted(moved.values())).report.findings
            self.visit.clone.check_out(self.commit)
            known = {(f.path, f.function, f.expression) for f in before if f.fingerprint in refused}
            found |= {
                f.fingerprint for f in findings if (moved.get(f.path), f.function, f.expression) in known
            }
        return found

    def _update(self, pulls: list[PullRequest]) -> None:
        if _answered(pulls) != _answered(self.pulls):
            raise Outdated("a pull request was merged, closed or reopened during the scan")
        self.pulls = pulls

    def _files_of(self, pulls: Iterable[PullRequest]) -> set[str]:
        """What the open ones change, with what people have committed to them."""
        files: set[str] = set()
        for pull in pulls:
            if pull.state is State.OPEN:
                tip = self.visit.clone.fetch(self.visit.remote, f"refs/heads/{pull.head_branch}", "other")
                fork_point = git_text(self.root, "merge-base", self.commit, tip) or f"{tip}^"
                files |= self._with_later_names(self._changed(fork_point, tip), fork_point)
        return files

    def _tip_at_closing(self, pull: PullRequest) -> str:
        """By commit dates, since git keeps no record of when a commit was pushed."""
        options = ("-1", "--first-parent", f"--before={pull.closed_at}", "--end-of-options")
        tip = git_text(self.root, "rev-list", *options, f"{pull.base_commit}..{self.commit}", "--")
        return tip or pull.base_commit

    def _changed(self, old: str, new: str) -> frozenset[str]:
        """Nothing, where history was rewritten and `old` is gone."""
        names = git_text(
            self.root, "diff", "--name-only", "--no-renames", "-z", "--end-of-options", old, new, "--"
        )
        return frozenset(filter(None, (names or "").split("\0")))

    @cached_property
    def _author(self) -> Author:
        client = self.visit.client
        user = api.parse_user(client, client.get(f"/users/{quote(self.visit.login)}"))
        return Author(user.login, user.private_email)


def _answered(pulls: Iterable[PullRequest]) -> set[int]:
    return {pull.number for pull in pulls if pull.state in (State.MERGED, State.REFUSED)}
