"""The title, body and commit message of a pull request."""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from bot.errors import UserError
from bot.propose.precedents import Precedent
from bot.propose.template_data import Data, Variables
from bot.repo.settings import Settings
from bot.text.links import WebRepository
from bot.text.markdown import PlainText
from rewriters.findings import Family, Finding, Patch, Report
from rewriters.sources import SourceTree, UnreadableSource

if TYPE_CHECKING:
    from bot.evidence.gathering import Evidence
    from bot.evidence.reproductions import Reproduction

# GitHub takes 65,536 characters in a body and 256 in a title. Bytes are never fewer, however it counts.
MAX_BODY_BYTES = 65_000
MAX_TITLE_BYTES = 250
MAX_MARKER_BYTES = 40_000
_LIST_LIMITS = (100, 30, 10, 6, 4, 3, 1)
# What a maintainer will read. With the title and the bot's other comments it stays under 8,000.
SHORT_BODY_BYTES = 7_500
_SHORT_MARKER_BYTES = 3_000

_MARKER = re.compile(r"^<!-- int64bot:v1 fingerprints=([\w.~%,-]*) -->\r?$", re.MULTILINE | re.ASCII)
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@dataclass(frozen=True)
class Description:
    title: str
    body: str
    commit_message: str  # without a sign-off


def describe(
    *,
    tree: SourceTree,
    report: Report,
    patch: Patch,
    remaining: Sequence[Finding],
    precedents: Sequence[Precedent],
    repository: WebRepository | None,
    commit: str | None,
    settings: Settings,
    evidence: "Evidence | None" = None,
    tests: "Sequence[Reproduction]" = (),
) -> Description:
    """Raises UserError where a template of the repository's own is broken."""
    from bot.propose.pull_request_template import filled, find_template
    from bot.text.templating import OVERRIDES_FOLDER, render

    variables = Variables(report, patch, remaining, precedents, repository, commit, evidence, tests)
    kind = "blocks-" if variables.family is Family.BLOCKS else ""
    longest = variables.with_lists_up_to(_LIST_LIMITS[0])
    title = _title(tree, f"{kind}title.txt.j2", longest, settings.pull_request.title_prefix)

    # These come first, where nothing that a template leaves open can hide them.
    head = f"{_marker(_remembered(patch.fixed))}\n{render('notice.md.j2', {})}\n\n"
    is_overridden = os.path.lexists(tree.root / OVERRIDES_FOLDER / f"{kind}body.md.j2")
    template = "" if is_overridden else find_template(tree)
    most = MAX_BODY_BYTES - len(template.encode())
    if not evidence and not is_overridden:
        most = min(most, SHORT_BODY_BYTES + max(len(head) - _SHORT_MARKER_BYTES, 0))
    for limit in _LIST_LIMITS:
        body = head + _render(tree, f"{kind}body.md.j2", variables.with_lists_up_to(limit))
        if len(body.encode()) <= most:
            break
    body = _cut_at_a_line(body, f"\n\n{render('cut.md.j2', {})}", most)
    if template:
        body = head + filled(template, body.removeprefix(head))

    message = f"{title}\n\n" + _render(tree, f"{kind}commit.txt.j2", longest)
    message = _cut_at_a_line(message, "", MAX_BODY_BYTES)
    return Description(title, body.rstrip() + "\n", message.rstrip() + "\n")


def fingerprints_in(body: str | None) -> set[str]:
    """The findings that a pull request of ours proposed to fix. Empty for anybody else's."""
    marker = _MARKER.search(body or "")
    return {unquote(word) for word in marker[1].split(",") if word} if marker else set()


def without_fingerprints(body: str, unwanted: Collection[str]) -> str:
    kept = _marker(sorted(fingerprints_in(body).difference(unwanted)))
    return _MARKER.sub(lambda _: kept, body, count=1)


def _remembered(findings: Iterable[Finding]) -> list[str]:
    """Any one finding stands for its operations. So a long list keeps one a kernel, and more as they fit."""
    firsts: dict[object, str] = {}
    others = []
    for finding in sorted(findings, key=lambda finding: finding.seriousness):
        kernel = (finding.path, finding.function) if finding.family is Family.OVERFLOW else finding
        if firsts.setdefault(kernel, finding.fingerprint) != finding.fingerprint:
            others.append(finding.fingerprint)
    room = _SHORT_MARKER_BYTES - sum(len(word) + 1 for word in firsts.values())
    used = accumulate(len(word) + 1 for word in others)
    return [*firsts.values(), *(word for word, total in zip(others, used, strict=True) if total <= room)]


def _marker(fingerprints: Iterable[str]) -> str:
    listed = ",".join(quote(word, safe="").replace("--", "-%2D") for word in dict.fromkeys(fingerprints))
    if len(listed) > MAX_MARKER_BYTES:
        listed = listed[:MAX_MARKER_BYTES].rpartition(",")[0]
    return f"<!-- int64bot:v1 fingerprints={listed} -->"


def _title(tree: SourceTree, name: str, variables: Data, prefix: str) -> str:
    from bot.text.templating import OVERRIDES_FOLDER

    words = _render(tree, name, variables).split()
    if not words:
        raise UserError(f"{OVERRIDES_FOLDER}/{name}: the title is empty")
    title = " ".join([*PlainText().text(prefix).split(), *words]).encode()
    if len(title) > MAX_TITLE_BYTES:
        return title[: MAX_TITLE_BYTES - 3].decode(errors="ignore") + "…"
    return title.decode()


def _render(tree: SourceTree, name: str, variables: Data) -> str:
    from bot.text.templating import OVERRIDES_FOLDER, render, render_override

    path = f"{OVERRIDES_FOLDER}/{name}"
    if not os.path.lexists(tree.root / path):
        return re.sub(r"\n{3,}", "\n\n", render(name, variables)).strip()
    try:
        source = tree.read(path).decode("utf-8-sig")
    except UnreadableSource as error:
        raise UserError(f"{path}: {error}") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path}: not UTF-8") from error
    text = render_override(name, source, variables).encode(errors="replace").decode()
    return _CONTROLS.sub("", text).strip()


def _cut_at_a_line(text: str, note: str, most: int) -> str:
    """Never inside a line: half of a code span or an escape would no longer protect its text."""
    content = text.encode()
    if len(content) <= most:
        return text
    return content[: most - len(note.encode())].rpartition(b"\n")[0].decode() + note
