"""Finds where a repository's contribution guide speaks of bots or AI. A person must read what it says."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from bot.repo.git import git_text
from rewriters.sources import SourceTree, UnreadableSource

# The most authoritative first.
_GUIDES = [
    re.compile(pattern + r"(\.(md|rst|txt|adoc))?", re.IGNORECASE)
    for pattern in (
        r"(\.github/|docs?/)?(ai|llm|bot)[-_][\w-]*(policy|guidelines)",
        r"(\.github/|docs?/)?contributing",
        r"docs?/([\w-]+/){0,3}(contribut\w+|contribut\w+/[\w-]+)",
        r"(\.github/|docs?/)?pull_request_template(/[\w-]+)?",
        r"agents",
    )
]
# "AI" and "LLM" alone would match what most of these projects are for.
_SPEAKS_OF_IT = re.compile(
    r"\b(AI|LLM|machine|model|bot|agent)[- ](generated|assisted|assistance|authored|written|slop)\b"
    r"|\bAI[- ](tools?|tooling|agents?|assistants?|coding|usage|policy|disclosure|contributions?)\b"
    r"|\b(use of|usage of|using|generated (by|with)|written (by|with)|assisted by) (an? )?(generative )?AI\b"
    r"|\b(generated (by|with)|written (by|with)) (an? )?(LLM|language model)s?\b"
    r"|\b(code|coding|autonomous)[- ](agents?|assistants?)\b|\b(ChatGPT|Copilot)\b"
    r"|\b(automated|unattended|bot) (pull requests?|PRs?|contributions?|submissions?|accounts?)\b"
    r"|\b(from|by|no) bots\b|\bbots (are|may|must|will)\b",
    re.IGNORECASE,
)
_ABOUT_SENDING = re.compile(r"pull request|\bPRs?\b|contribut", re.IGNORECASE)
_MOST_GUIDES = 50


@dataclass(frozen=True)
class Policy:
    path: str
    line: int
    quote: str


def find_policy(root: Path) -> Policy | None:
    listing = git_text(root, "ls-tree", "-r", "-z", "--name-only", "HEAD") or ""
    paths = listing.split("\0")
    guides = dict.fromkeys(path for guide in _GUIDES for path in paths if guide.fullmatch(path))
    for path in list(guides)[:_MOST_GUIDES]:
        try:
            lines = os.fsdecode(SourceTree(root, ()).read(path)).split("\n")
        except UnreadableSource:
            continue
        found = [(number, line) for number, line in enumerate(lines, 1) if _SPEAKS_OF_IT.search(line)]
        if _GUIDES[-1].fullmatch(path):  # all of it addresses AI, and mostly about how to build
            found = [(number, line) for number, line in found if _ABOUT_SENDING.search(line)]
        # A sentence tells more than the heading above it.
        for number, line in sorted(found, key=lambda item: item[1].lstrip().startswith("#")):
            quote = " ".join(line.strip(" \t\r#>*-").split())
            return Policy(path, number, quote if len(quote) <= 240 else quote[:239] + "…")
    return None
