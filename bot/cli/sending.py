"""The command line's way into the reconcile loop: show, ask, send, say what happened."""

import sys
from argparse import Namespace
from collections.abc import Collection
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from bot.cli.scanning import chosen, scanned
from bot.cli.target import Target
from bot.errors import UserError
from bot.github.client import Client
from bot.github.host import token_from_environment
from bot.propose.proposal import Proposal, propose
from bot.propose.selection import Room, candidates
from bot.publish.branch import BLOCKS_BRANCH, BRANCH, Author
from bot.publish.decision import Action, Decision
from bot.publish.delivery import Delivery
from bot.publish.holds import Why, offered_in
from bot.publish.policy import Policy, Site, Step
from bot.publish.reconcile import Reconciler
from bot.repo.checkout import Scan
from bot.repo.contribution_rules import find_policy
from bot.repo.git import check_out, git_text, head_commit, temporary_clone
from bot.repo.origin import Published, differs, has_every_object, published_as, web_repository
from bot.repo.patches import unified_diff
from bot.repo.results import Result
from bot.repo.settings import load_settings
from bot.text.terminal import Style, print_diff, printable, tell
from rewriters.findings import Confidence, Family

EXIT_NOT_SENT = 1
_HELD = {
    Why.REFUSED: "{hold.pull.url} was closed unmerged, so its changes are not offered again",
    Why.REVERTED: "a fix of {hold.pull.url} was reverted or not merged, so it is not offered again",
    Why.IGNORED: "a maintainer had the bot ignore {hold.finding.function} in {hold.finding.path}",
}


def preview(target: Target, policy: Policy, args: Namespace) -> int:
    with ExitStack() as stack:
        if root := target.checkout:
            published = published_as(root, target.host)
        else:
            root = stack.enter_context(temporary_clone(target.full_name(), history=True))
            published = Published(web_repository(target.host, target.full_name()), head_commit(root))
            _mention_rules(root)
        scan, policy = _scan(target, root, policy, args)
        units = candidates(scan.report, (), policy.family, policy.least)
        room = Room(scan.settings.pull_request.max_files, policy.chosen_by_hand)
        proposal = propose(scan, published, units, room, policy.examiner)
    _mention_the_rest(scan, policy, proposal)
    if proposal:
        _show(proposal, exact=True)
    return 0


def send(target: Target, policy: Policy, args: Namespace) -> int:
    """Works in a fresh clone of upstream, so nothing of the user's checkout can be sent or harmed."""
    full_name, ask = target.full_name(), not args.yes
    token = token_from_environment()
    if not token:
        raise UserError("sending needs a token in GITHUB_TOKEN or GH_TOKEN; --dry-run needs none")
    if ask and not (sys.stdin and sys.stdin.isatty()):
        raise UserError("there is no terminal to ask on; read the change with --dry-run, and send with --yes")
    lender = target.checkout if target.checkout and has_every_object(target.checkout) else None
    with closing(Client(target.host, token, _note)) as client:
        branch = BLOCKS_BRANCH if policy.family is Family.BLOCKS else BRANCH
        delivery = Delivery.for_token(client, full_name, fork=args.fork, branch=branch)
        pulls = delivery.pull_requests()
        with temporary_clone(delivery.remote, history=True, borrow_from=lender) as root:
            if not (base := head_commit(root)):
                raise UserError(f"{delivery.upstream.full_name} is empty")
            author = partial(_author, target.checkout or root, delivery)
            scan, policy = _scan(target, root, policy, args)
            site = Site(delivery, scan, base, author, partial(check_out, root))
            asking = replace(policy, approve=lambda step: _approve(target, loop, step, ask))
            loop: Reconciler = Reconciler(site, asking, pulls)
            return _report(loop.run(), delivery)


def _approve(target: Target, loop: Reconciler, step: Step, ask: bool) -> bool:
    site, delivery, upstream, proposal = loop.site, loop.delivery, loop.upstream, step.proposal
    others = {n: p for n, p in offered_in(loop.pulls).items() if p != step.decision.pull}
    reasons = [f"{pull.url} is still open, so its files are left out" for pull in others.values()]
    reasons += [_HELD[hold.why].format(hold=hold) for hold in loop.holds]
    for reason in dict.fromkeys(reasons):
        _note(reason)
    _mention_the_rest(
        site.scan, loop.policy, proposal, {*others, *(h.finding.fingerprint for h in loop.holds)}
    )
    if not (proposal and step.decision.writes):
        return True
    _show(proposal)
    edited = (change.path for change in proposal.patch.changes if change.before)
    if target.checkout and any(differs(target.checkout, site.commit, path) for path in edited):
        _note(f"this change is made to {upstream.default_branch} of {upstream.full_name}; your files differ")
    signed = "committed and signed off" if site.scan.settings.pull_request.sign_off else "committed"
    _note(f"from {delivery.head_owner}:{step.branch}, {signed} as {site.author()}")
    if step.decision.action is Action.OPEN and delivery.forked:
        _mention_rules(site.root)
    for url, finding in {p.url: f for f, pulls in step.overlaps.items() for p in pulls}.items():
        _note(
            f"{url} is open, and already changes the lines of the fix for {finding.path}:{finding.span.line}"
        )
    if step.overlaps and not ask:
        print("Not sent: leave those files out with --path, or decide without --yes")
        return False
    if ask and not _confirm(_question(step.decision, delivery)):
        _note("nothing was sent")
        return False
    return True


def _scan(target: Target, root: Path, policy: Policy, args: Namespace) -> tuple[Scan, Policy]:
    # The user's own copy of the settings counts, so that an outsider can add a title prefix or a sign-off.
    settings, keep = load_settings(target.checkout or root), root == target.checkout
    scan = scanned(root, target.paths, args, keep=keep, settings=settings, kernels_elsewhere=True)
    (result,) = chosen([Result(scan, label="")], args, usual=Confidence.HIGH)
    for skipped in scan.report.skipped:
        tell("skipped", f"{skipped.path}: {skipped.reason}")
    for operation in (each for each in result.operations if each.reason and args.operations):
        tell("declined", f"{operation.name}: {operation.reason}")
    return result.scan, replace(policy, least=result.least)


def _mention_rules(root: Path) -> None:
    if rule := find_policy(root):
        _note(f'read {rule.path}:{rule.line} first, which speaks of bots or AI: "{rule.quote}"')


def _mention_the_rest(
    scan: Scan, policy: Policy, proposal: Proposal | None, withheld: Collection[str] = ()
) -> None:
    evidence = policy.examiner and policy.examiner.evidence
    for each in evidence.dropped if evidence else ():
        tell("dropped", f"{each.finding.path}:{each.finding.span.line}: {each.reason}")
    if policy.family is Family.OVERFLOW and candidates(scan.report, withheld, Family.BLOCKS):
        _note(
            "there are fixes to masks or ranges too; `--fixes blocks` offers them in their own pull request"
        )
    if not proposal:
        others = "; `int64bot scan` shows the findings" if scan.report.findings else ""
        sure = " or ".join(each for each in Confidence if each.at_least(policy.least))
        new = " new" if withheld else ""
        print(f"Nothing to propose: nothing{new} of {sure} confidence can be mended whole{others}.")


def _author(folder: Path, delivery: Delivery) -> Author:
    """As the user's own commits, which is what a sign-off must match."""
    name, email = (git_text(folder, "config", "--get", key) for key in ("user.name", "user.email"))
    if name and email:
        return Author(name, email)
    if delivery.user:
        return Author(delivery.user.name, delivery.user.private_email)
    return Author("int64bot", "int64bot@noreply.invalid")


def _show(proposal: Proposal, exact: bool = False) -> None:
    # Zero-width spaces are what keeps a name in the description from becoming a mention.
    for text in (proposal.description.title, proposal.description.body):
        print(printable(text.strip(), keep="\n\t\u200b"), end="\n\n")
    diff = unified_diff(proposal.patch.changes)
    if exact or sys.stdout.isatty():
        print_diff(diff)
    else:  # the pipe may end on the screen of the person who is asked
        print(printable(diff.decode(errors="backslashreplace").replace("\r\n", "\n"), keep="\n\t"), end="")
    sys.stdout.flush()


def _question(decision: Decision, delivery: Delivery) -> str:
    if decision.pull:
        return f"Update {decision.pull.url}?"
    first = "Fork it, and open" if delivery.forked and not delivery.fork else "Open"
    return f"{first} this pull request on {delivery.upstream.full_name}?"


def _confirm(question: str) -> bool:
    print(f"{printable(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _report(step: Step, delivery: Delivery) -> int:
    url, branch = step.url or "", f"{delivery.head_owner}:{step.branch}"
    line, status = {
        Action.OPEN: (f"Opened {url}", 0),
        Action.UPDATE: (f"Updated {url}", 0),
        Action.REBASE: (f"Updated {url}", 0),
        Action.UP_TO_DATE: (f"Already up to date: {url}", 0),
        Action.NOTHING_TO_OFFER: (url and f"Still open, and left as it is: {url}", 0),
        Action.ALREADY_ANSWERED: (f"Not sent: this change was already offered in {url}", 0),
        Action.LEAVE_TO_PEOPLE: (
            f"Not sent: somebody committed to {branch}. Merge or delete that branch first. {url}".strip(),
            EXIT_NOT_SENT,
        ),
        Action.RETARGETED: (f"Not sent: somebody moved {url} to another base branch", EXIT_NOT_SENT),
        Action.SCAN_INCOMPLETE: (
            f"Not sent: the scan skipped a file that is changed in {url}",
            EXIT_NOT_SENT,
        ),
        Action.NOT_APPROVED: ("", EXIT_NOT_SENT),
    }[step.decision.action]
    if line:
        print(printable(line))
    return status


def _note(message: str) -> None:
    tell("note", message, Style.NOTE)
