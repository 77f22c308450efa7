"""Marks the bot's part of a pull request, so that an update keeps what people wrote."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass

from bot.errors import UserError

BODY_LIMIT = 65_536
DASHBOARD = "<!-- int64bot:dashboard v1 -->"

_WITHDRAWN = "<!-- int64bot:withdrawn v1 -->"
_FINDINGS = re.compile(r"<!-- int64bot:review v1 fingerprints=([0-9a-f,]*) -->")
_TICKED = re.compile(r"^- \[[xX]\] .*<!-- int64bot:box v1 ([0-9a-f]{12}) -->\r?$", re.MULTILINE)
_BOX = re.compile(r"\[(?P<mark>[ xX])\] (?P<label>[^\r\n]+)")
_SECTION = re.compile(
    r"^<!-- int64bot:begin v1 title=(?P<title>\w+) text=(?P<text>\w+) -->.*^<!-- int64bot:end -->",
    re.DOTALL | re.MULTILINE,
)


@dataclass(frozen=True)
class Text:
    """What the bot has to say about `commit`."""

    title: str
    body: str
    commit: str

    @property
    def section(self) -> str:
        begin = f"<!-- int64bot:begin v1 title={_digest(self.title)} text={self._digest} -->"
        return f"{begin}\n\n{self.body.strip()}\n\n<!-- int64bot:end -->"

    @property
    def _digest(self) -> str:
        return _digest(without_commit(f"{self.title}\n{self.body}", self.commit))

    def edits(self, title: str, body: str, new_change: bool) -> dict[str, str]:
        """The fields to write to a pull request that now has this title and body."""
        sent = _SECTION.search(body)
        if not sent:
            return {"body": _within_limit(f"{body}\n\n{self.section}".lstrip())} if new_change else {}
        if sent["text"] == self._digest and not new_change:
            return {}
        # The boxes of a pull request template lie inside the bot's text, and people tick them.
        ticked = {box["label"] for box in _BOX.finditer(sent[0]) if box["mark"] != " "}
        section = _BOX.sub(lambda b: b[0].replace("[ ]", "[x]", b["label"] in ticked), self.section)
        fields = {"body": _within_limit(body[: sent.start()] + section + body[sent.end() :])}
        if sent["title"] == _digest(title):  # else a person, or the repository's automation, chose it
            fields["title"] = self.title
        return {key: new for key, new in fields.items() if new != {"title": title, "body": body}[key]}


def has_section(body: str) -> bool:
    """False once somebody has wiped the bot's text, and for a description that a person wrote."""
    return _SECTION.search(body) is not None


def withdrawn(body: str, reason: str) -> str:
    """The description with which the bot closes its own pull request."""
    return f"{_WITHDRAWN}\n{reason.strip()}\n\n{body}"[:BODY_LIMIT]


def is_withdrawn(body: str) -> bool:
    return _WITHDRAWN in body


def reinstated(body: str) -> str:
    """The description with which the next closing counts as a refusal."""
    return body.replace(_WITHDRAWN, "")


def findings_marker(fingerprints: Iterable[str]) -> str:
    """Says which findings a review, or one of its comments, speaks of."""
    return f"<!-- int64bot:review v1 fingerprints={','.join(fingerprints)} -->"


def findings_in(body: str) -> set[str]:
    marker = _FINDINGS.match(body)
    return set(filter(None, marker[1].split(","))) if marker else set()


def reply_marker(comment: int) -> str:
    return f"<!-- int64bot:reply v1 comment={comment} -->"


def box_marker(box: str) -> str:
    return f"<!-- int64bot:box v1 {box} -->"


def ticked_in(body: str) -> set[str]:
    """The boxes of a dashboard that are ticked."""
    return set(_TICKED.findall(body)) if body.startswith(DASHBOARD) else set()


def without_commit(text: str, commit: str) -> str:
    """Permalinks name the newest commit, and that alone is no reason to write."""
    return re.sub(rf"\b{commit[:7]}[0-9a-f]*", "", text)


def _digest(text: str) -> str:
    return hashlib.sha256(text.strip().encode(errors="backslashreplace")).hexdigest()[:12]


def _within_limit(body: str) -> str:
    if len(body) > BODY_LIMIT:
        raise UserError(f"with what people added, the description would pass {BODY_LIMIT:,} characters")
    return body
