"""A person at a terminal sends a pull request: show, ask, send, say what happened."""

import sys
from collections.abc import Collection, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from bot.cli.target import Target
from bot.errors import UserError
from bot.github.api import State
from bot.github.client import Client
from bot.github.host import token_from_environment
from bot.propose.proposal import Proposal, Published, propose
from bot.propose.selection import Room, candidates
from bot.publish.branch import BLOCKS_BRANCH, BRANCH, Author
from bot.publish.decision import Action, Decision, decide
from bot.publish.delivery import Delivery
from bot.publish.outsiders import mention_policy, mention_rivals, not_to_offer
from bot.repo.checkout import Scan, scan_checkout
from bot.repo.git import git_text, head_commit, temporary_clone
from bot.repo.origin import differs, has_every_object, published_as, web_repository
from bot.repo.patches import unified_diff
from bot.repo.settings import load_settings
from bot.repo.units import all_findings
from bot.text.terminal import Style, print_diff, printable, progress_line, tell
from rewriters.findings import Confidence, Family

if TYPE_CHECKING:
    from bot.evidence.gathering import Examiner

EXIT_NOT_SENT = 1


@dataclass(frozen=True)
class Request:
    assume: Mapping[str, int]
    family: Family
    least: Confidence
    examiner: "Examiner | None"


def preview(target: Target, request: Request) -> int:
    if target.checkout:
        published = published_as(target.checkout, target.host)
        proposal = _propose(target, _scan(target, target.checkout, request), published, request)
    else:
        with temporary_clone(target.full_name(), history=True) as root:
            published = Published(web_repository(target.host, target.full_name()), head_commit(root))
            proposal = _propose(target, _scan(target, root, request), published, request)
            mention_policy(root, _note)
    if proposal:
        _show(proposal, exact=True)
    return 0


def send(target: Target, request: Request, *, fork: bool, ask: bool) -> int:
    """Works in a fresh clone of upstream, so nothing of the user's checkout can be sent or harmed."""
    full_name = target.full_name()
    token = token_from_environment()
    if not token:
        raise UserError("sending needs a token in GITHUB_TOKEN or GH_TOKEN; --dry-run needs none")
    if ask and not (sys.stdin and sys.stdin.isatty()):
        raise UserError("there is no terminal to ask on; read the change with --dry-run, and send with --yes")
    lender = target.checkout if target.checkout and has_every_object(target.checkout) else None
    with closing(Client(target.host, token, _note)) as client:
        branch = BLOCKS_BRANCH if request.family is Family.BLOCKS else BRANCH
        delivery = Delivery.for_token(client, full_name, fork=fork, branch=branch)
        with temporary_clone(delivery.remote(delivery.upstream), history=True, borrow_from=lender) as root:
            return _deliver(target, delivery, root, request, ask)


def _deliver(target: Target, delivery: Delivery, root: Path, request: Request, ask: bool) -> int:
    upstream, base = delivery.upstream, head_commit(root)
    if not base:
        raise UserError(f"{upstream.full_name} is empty")
    observed = delivery.observe(root)
    published = Published(web_repository(target.host, upstream.full_name), base)
    scan = _scan(target, root, request)
    withheld = not_to_offer(delivery, root, observed, all_findings(scan.report))
    proposal = _propose(target, scan, published, request, withheld)
    for pull in sorted(set(withheld.values()), key=lambda pull: pull.number):
        fate = "is still open" if pull.state is State.OPEN else "was closed unmerged"
        _note(f"{pull.url} {fate}, so its changes are not offered again")
    if not proposal:
        return _report(decide(observed, None), delivery)

    author = _author(target.checkout or root, delivery)
    wanted = delivery.prepare(root, base, proposal, author)
    decision = decide(observed, wanted)
    if not decision.writes:
        return _report(decision, delivery)
    _show(proposal)
    if target.checkout and any(differs(target.checkout, base, c.path) for c in proposal.patch.changes):
        _note(f"this change is made to {upstream.default_branch} of {upstream.full_name}; your files differ")
    signed = "committed and signed off" if proposal.scan.settings.pull_request.sign_off else "committed"
    _note(f"from {delivery.head_owner}:{delivery.branch}, {signed} as {author}")
    if decision.action is Action.OPEN and delivery.forked:
        mention_policy(root, _note)
        if mention_rivals(delivery, root, proposal, _note) and not ask:
            print("Not sent: leave those files out with --path, or decide without --yes")
            return EXIT_NOT_SENT
    if ask and not _confirm(_question(decision, delivery)):
        _note("nothing was sent")
        return EXIT_NOT_SENT
    outcome = delivery.send(root, wanted)
    return _report(outcome.decision, delivery, outcome.url)


def _scan(target: Target, root: Path, request: Request) -> Scan:
    # The user's own copy of the settings counts, so that an outsider can add a title prefix or a sign-off.
    settings = load_settings(target.checkout or root)
    with progress_line() as progress:
        scan = scan_checkout(root, target.paths, assume=request.assume, settings=settings, progress=progress)
    for skipped in scan.report.skipped:
        tell("skipped", f"{skipped.path}: {skipped.reason}")
    return scan


def _propose(
    target: Target, scan: Scan, published: Published, request: Request, withheld: Collection[str] = ()
) -> Proposal | None:
    units = candidates(scan.report, withheld, request.family, request.least)
    room = Room(scan.settings.pull_request.max_files, chosen_by_hand=bool(set(target.paths) - {"."}))
    proposal = propose(scan, published, units, room, request.examiner)
    for each in request.examiner.evidence.dropped if request.examiner else ():
        tell("dropped", f"{each.finding.path}:{each.finding.span.line}: {each.reason}")
    if request.family is Family.OVERFLOW and candidates(scan.report, withheld, Family.BLOCKS):
        _note(
            "there are fixes to masks or ranges too; `--fixes blocks` offers them in their own pull request"
        )
    if not proposal:
        others = "; `int64bot scan` shows the findings" if scan.report.findings else ""
        sure = "high" if request.least is Confidence.HIGH else "high or medium"
        new = " new" if withheld else ""
        print(f"Nothing to propose: nothing{new} of {sure} confidence can be mended whole{others}.")
    return proposal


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
    first = "Open" if delivery.head else "Fork it, and open"
    return f"{first} this pull request on {delivery.upstream.full_name}?"


def _confirm(question: str) -> bool:
    print(f"{printable(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _report(decision: Decision, delivery: Delivery, url: str | None = None) -> int:
    url = url or (decision.pull.url if decision.pull else "")
    branch = f"{delivery.head_owner}:{delivery.branch}"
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
    }[decision.action]
    if line:
        print(printable(line))
    return status


def _note(message: str) -> None:
    tell("note", message, Style.NOTE)
