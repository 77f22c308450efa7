"""The one way from a scan to pull requests: for each branch observe, choose, propose, decide and act."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from bot.errors import Outdated, UserError
from bot.github import api
from bot.github.api import PullRequest, State
from bot.github.client import RateLimited
from bot.github.markers import Text, reinstated, withdrawn
from bot.propose.description import fingerprints_in
from bot.propose.proposal import Proposal, propose
from bot.propose.selection import Room, candidates
from bot.publish.branch import BRANCH, fetch_tip, make_commit, numbered_branches, read_commit
from bot.publish.decision import Action, Decision, Observed, Wanted, decide
from bot.publish.holds import Why, holds_on, lift, offered_in, read_holds
from bot.publish.lifecycle import Situation, is_revived, next_step, share, standing_refusal
from bot.publish.overlaps import find_overlaps
from bot.publish.policy import Policy, Site, Step
from bot.publish.signing import signed
from bot.repo.changes import changed_paths, tip_before, with_later_names
from bot.repo.git import git_text
from bot.repo.origin import Published, web_repository
from bot.repo.units import Unit, files_of, findings_of, is_mended, why_not_mended
from bot.text.templating import render
from rewriters.findings import Finding

_NEXT_IN_LINE = 3


class Reconciler:
    """`pulls` are the bot's, read before the fetch, so that whatever shows as merged is in the scan."""

    def __init__(self, site: Site, policy: Policy, pulls: list[PullRequest]) -> None:
        self.site, self.policy, self.pulls = site, policy, pulls
        self.delivery, self.scan, self.root = site.delivery, site.scan, site.root
        self.client, self.upstream = self.delivery.client, self.delivery.upstream
        self.client.renew_token()  # the scan may have been long
        self.holds = read_holds(site, pulls)
        self.steps: list[Step] = []

    def run(self) -> Step:
        """Returns the last step."""
        if lifted := [hold for unit in self.policy.requested for hold in holds_on(unit, self.holds)]:
            lift(self.site, lifted)
            self.holds = [hold for hold in self.holds if hold not in lifted]
        self._refresh()
        if not self.policy.tends:
            return self._settle(next(self._branches()))
        # Open pull requests come first, since closing one makes room.
        for branch in sorted(self._taken()):
            self._settle(branch)
        for operation in self.policy.requested:
            if not self.pull_for(operation):
                self._open_one([operation])
        while len(self._taken()) < self.scan.settings.pull_request.max_open and self._open_one():
            pass
        return self.steps[-1]

    def pull_for(self, unit: Unit) -> PullRequest | None:
        """The open one that has all its kernels. A long description lists only one finding of each."""
        offered, findings = offered_in(self.pulls), findings_of(unit)
        found = {(f.path, f.function): offered[f.fingerprint] for f in findings if f.fingerprint in offered}
        whole = found.keys() == {(f.path, f.function) for f in findings}
        return next(iter(found.values())) if whole else None

    @cached_property
    def failing_the_check(self) -> dict[Unit, str]:
        """Why those at the head of the backlog get no pull request. To check all of it would take long."""
        failing, passed = dict[Unit, str](), 0
        for unit in candidates(self.scan.report, {hold.finding.fingerprint for hold in self.holds}):
            if passed < _NEXT_IN_LINE and not self.pull_for(unit):
                if is_mended(unit, patch := self.scan.rewrite([unit])):
                    passed += 1
                else:
                    failing[unit] = why_not_mended(unit, patch)
        return failing

    def _taken(self) -> set[str]:
        return {pull.head_branch for pull in self.pulls if pull.state is State.OPEN}

    def _branches(self) -> Iterator[str]:
        """But for those of refusals: GitHub cannot reopen a pull request whose branch was used again."""
        for branch in numbered_branches(self.delivery.first_branch):
            pulls = self.delivery.pulls_from(branch, self.pulls)
            is_refused = pulls and pulls[0].state is State.REFUSED and fingerprints_in(pulls[0].body)
            if not is_refused or offered_in(pulls):
                yield branch

    def _open_one(self, only: Sequence[Unit] = ()) -> bool:
        for branch in self._branches():
            if branch in self._taken():
                continue
            action = self._settle(branch, only).decision.action
            # A person's work on a branch with no open pull request stays, and takes no slot. But pull
            # requests are looked for only up to the first numbered branch that never had one.
            used = branch == BRANCH or any(pull.head_branch == branch for pull in self.pulls)
            if action is not Action.LEAVE_TO_PEOPLE or not used:
                break
        if action is Action.OPEN and branch not in self._taken():  # the next would take its branch
            raise Outdated("GitHub does not list the new pull request yet; run it again")
        return action is Action.OPEN

    def _settle(self, branch: str, only: Sequence[Unit] = ()) -> Step:
        observed = self._observe(branch)
        pull = observed.open_pull
        if pull and self.policy.tends and is_revived(pull, self.scan.report):
            self._edit(pull, body=reinstated(pull.body))
            self.site.did("reinstate", branch=branch)
            self._refresh()
            observed = self._observe(branch)
        if pull and not self.policy.opens:
            return self._record(Step(branch, Decision(Action.LEAVE_TO_PEOPLE, pull)))

        units = share(self._situation, observed, self._files_of(observed.other_pulls))
        step, wanted = self._plan(branch, observed, [unit for unit in units if unit in only or not only])
        if self.policy.approve and not self.policy.approve(step):
            return self._record(replace(step, decision=Decision(Action.NOT_APPROVED, step.decision.pull)))
        if step.decision.writes:
            # People may have acted while the patch was checked. After a crash from here on, a rerun finishes.
            self.delivery.make_head()
            self._refresh()
            observed = self._observe(branch)
            step = replace(step, decision=self._decide(observed, wanted))
        if step.decision.writes:
            step = replace(step, url=self._act(step, observed, wanted))
            if self.policy.tends:
                self._refresh()
        return self._record(step)

    def _plan(self, branch: str, observed: Observed, units: list[Unit]) -> tuple[Step, Wanted | None]:
        policy, pull = self.policy, observed.open_pull
        staying = fingerprints_in(pull.body) if pull else set()
        files = observed.branch.paths if pull and observed.branch else frozenset()
        # What was asked for, and shares a file with this pull request, can go into no other.
        staying |= {
            f.fingerprint for unit in policy.requested if files_of(unit) & files for f in unit.findings
        }
        room = Room(self.scan.settings.pull_request.max_files, policy.chosen_by_hand, staying)
        published = Published(web_repository(self.client.host, self.upstream.full_name), self.site.commit)
        proposal = propose(self.scan, published, units, room, policy.examiner)
        wanted = self._commit(proposal) if proposal else None
        step = Step(branch, self._decide(observed, wanted), proposal)
        if not (proposal and step.decision.writes):
            return step, wanted

        # Comparing costs a fetch of every open pull request, so it is done only for what is about to be new.
        new = [unit for unit in units if files_of(unit).isdisjoint(files) and unit not in policy.requested]
        added = set(findings_of(*new)).intersection(proposal.patch.fixed)
        overlaps = {f: pulls for f, pulls in self._overlaps.items() if f in added} if added else {}
        if overlaps and not policy.approve:
            waiting = [unit for unit in new if not self._overlaps.keys().isdisjoint(findings_of(unit))]
            return self._plan(branch, observed, [unit for unit in units if unit not in waiting])
        return replace(step, overlaps=overlaps), wanted

    def _commit(self, proposal: Proposal) -> Wanted:
        text, skipped = proposal.description, self.scan.report.skipped
        sign_off = self.scan.settings.pull_request.sign_off
        made = make_commit(
            self.root, proposal.patch.changes, text.commit_message, self.site.author(), sign_off
        )
        return Wanted(
            commit=read_commit(self.root, made),
            text=Text(text.title, text.body, self.site.commit),
            base_branch=self.upstream.default_branch,
            fingerprints=frozenset(finding.fingerprint for finding in proposal.patch.fixed),
            unread=frozenset(each.path for each in skipped if not each.line),
            partly_read=frozenset(each.path for each in skipped if each.line),
        )

    def _decide(self, observed: Observed, wanted: Wanted | None) -> Decision:
        if not self.policy.tends:
            return decide(observed, wanted)
        branch = observed.branch if observed.open_pull and not wanted else None
        changed = changed_paths(self.root, f"{branch.id}^", self.site.commit) if branch else ()
        return next_step(self._situation, observed, wanted, changed)

    def _act(self, step: Step, observed: Observed, wanted: Wanted | None) -> str | None:
        decision, delivery = step.decision, self.delivery
        if decision.pull and decision.action is Action.CLOSE:
            ignored = not self._situation.ignored.isdisjoint(fingerprints_in(decision.pull.body))
            reason = render("service/withdrawn.md.j2", {"commit": self.site.commit, "ignored": ignored})
            self._edit(decision.pull, state="closed", body=withdrawn(decision.pull.body, reason))
            return None
        assert wanted and step.proposal
        if decision.push:
            commit, changes = wanted.commit, step.proposal.patch.changes
            if self.policy.tends:
                commit = signed(self.client, self.upstream, self.root, commit, changes)
            delivery.push(self.root, step.branch, commit, observed.branch, self.site.commit)
        if decision.action is Action.OPEN and self.policy.opens:
            return delivery.open(step.branch, wanted.text)
        if decision.pull and decision.edits:
            self._edit(decision.pull, **decision.edits)
        return None

    def _edit(self, pull: PullRequest, **fields: str) -> None:
        api.edit(self.client, self.upstream, f"pulls/{pull.number}", fields)

    def _record(self, step: Step) -> Step:
        self.steps.append(replace(step, url=step.decision.pull.url) if step.decision.pull else step)
        self.site.did(step.decision.action.name.lower(), branch=step.branch)
        return self.steps[-1]

    def _refresh(self) -> None:
        pulls = self.delivery.pull_requests()
        if _answered(pulls) != _answered(self.pulls):
            raise Outdated("a pull request was merged, closed or reopened during the scan; run it again")
        self.pulls = pulls

    def _observe(self, name: str) -> Observed:
        observed = self.delivery.observe(self.root, name, self.pulls)
        if observed.open_pull and (branch := observed.branch):
            paths = with_later_names(self.root, branch.paths, f"{branch.id}^", self.site.commit)
            return replace(observed, branch=replace(branch, paths=paths))
        return observed

    def _files_of(self, pulls: Iterable[PullRequest]) -> set[str]:
        """What the open ones change, with what people have committed to them."""
        files: set[str] = set()
        for pull in (pull for pull in pulls if pull.state is State.OPEN):
            here = pull.head_repository == self.upstream.full_name
            ref = f"refs/heads/{pull.head_branch}" if here else f"refs/pull/{pull.number}/head"
            tip = fetch_tip(self.root, self.delivery.remote, ref)
            start = git_text(self.root, "merge-base", self.site.commit, tip) or f"{tip}^"
            files |= with_later_names(
                self.root, changed_paths(self.root, start, tip), start, self.site.commit
            )
        return files

    @cached_property
    def _situation(self) -> Situation:
        policy, commit, changed = self.policy, self.site.commit, None
        if policy.tends and not policy.asked and (refusal := standing_refusal(self.pulls)):
            then = tip_before(self.root, refusal.closed_at, refusal.base_commit, commit)
            changed = changed_paths(self.root, then, commit)
        said_no = [hold for hold in self.holds if hold.why is not Why.REVERTED]
        unwanted = (unit for unit in self.scan.report.operations if holds_on(unit, said_no))
        return Situation(
            self.scan.report,
            self.upstream.default_branch,
            policy,
            held=frozenset(hold.finding.fingerprint for hold in self.holds),
            ignored=frozenset(f.fingerprint for f in findings_of(*unwanted, *(h.finding for h in said_no))),
            changed_since_refusal=changed,
        )

    @cached_property
    def _overlaps(self) -> dict[Finding, list[PullRequest]]:
        findings = findings_of(*candidates(self.scan.report, (), self.policy.family, self.policy.least))
        try:
            return find_overlaps(
                self.client, self.upstream, self.root, findings, self.client.notify, self.pulls
            )
        except RateLimited:
            raise
        except UserError as error:
            self.client.notify(f"open pull requests were not compared: {error}")
            return {}


def _answered(pulls: Iterable[PullRequest]) -> set[int]:
    return {pull.number for pull in pulls if pull.state in (State.MERGED, State.REFUSED)}
