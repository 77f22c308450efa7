"""Puts a description under the headings of the repository's pull request template."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

from markdown_it import MarkdownIt

from bot.text.markdown import without_references
from rewriters.sources import SourceTree, UnreadableSource

MAX_BYTES = 20_000
_CHECKS = "### What was checked"  # where the shipped bodies turn from the change to its checks
_FOR_CHANGE = re.compile(
    r"summar|descri|purpose|overview|motivat|\bwhat\b|\bwhy\b|\bchanges\b", re.IGNORECASE
)
_FOR_CHECKS = re.compile(r"\btest|verif|validat", re.IGNORECASE)
_NOT_FOR_TEXT = re.compile(r"check ?list|\b(types?|kind) of\b|\bbefore\b", re.IGNORECASE)
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_TICKED = re.compile(r"^([ \t>]*(?:(?:[-*+]|\d+[.)])[ \t]+)+)\[[xX]\]", re.MULTILINE)


def find_template(tree: SourceTree) -> str:
    """The one that GitHub would fill in, made inert. Empty where there is none, or it is too long."""
    for folder in (".github", ".", "docs"):
        with suppress(OSError, UnreadableSource):
            for name in sorted(os.listdir(tree.locate(folder))):
                if re.fullmatch(r"pull_request_template(\.md|\.txt)?", name, re.IGNORECASE):
                    with suppress(UnreadableSource):  # a folder of this name holds choices, and no default
                        text = _inert(tree.read(f"{folder}/{name}").decode("utf-8-sig", errors="replace"))
                        return text if len(text.encode()) <= MAX_BYTES else ""
    return ""


def filled(template: str, body: str) -> str:
    """All of the template stays. Without a heading for the change, the description stands above it."""
    lines = template.split("\n")
    headings = [(end, title) for end, title in _headings(template) if not _NOT_FOR_TEXT.search(title)]
    checks_at = next((end for end, title in headings if _FOR_CHECKS.search(title)), None)
    change_at = next((end for end, title in headings if end != checks_at and _FOR_CHANGE.search(title)), 0)
    change, _, checks = body.partition(f"\n{_CHECKS}\n") if checks_at else (body, "", "")
    for place, text in sorted({checks_at or 0: checks, change_at: change}.items(), reverse=True):
        if text:
            lines.insert(place, f"\n{text.strip()}\n")
    return "\n".join(lines).strip()


def _inert(text: str) -> str:
    """Its comments could pass for the bot's markers, its mentions would ping, and a tick would be a claim."""
    text = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", "\n".join(text.splitlines()))
    text = _COMMENT.sub("", text).replace("<!--", "&lt;!--")
    return re.sub(r"\n{3,}", "\n\n", without_references(_TICKED.sub(r"\1[ ]", text))).strip()


def _headings(template: str) -> Iterator[tuple[int, str]]:
    """The line after each, and its words. A paragraph that is all bold serves as one too."""
    tokens = MarkdownIt().parse(template)
    for token, inline in pairwise(tokens):
        is_bold = token.type == "paragraph_open" and re.fullmatch(r"\*\*[^*\n]+\*\*:?", inline.content)
        if token.map and not token.level and (token.type == "heading_open" or is_bold):
            yield token.map[1], inline.content
