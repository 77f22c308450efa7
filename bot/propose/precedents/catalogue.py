"""The shipped list of merged fixes in public projects."""

import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from bot.propose.precedents.model import Kind, Precedent, Wanted
from bot.text.links import GITHUB, WebRepository
from rewriters.findings import Shape


@dataclass(frozen=True)
class Entry:
    language: str
    shape: Shape
    repository: WebRepository
    commit: str
    pull_request: int | None
    topics: frozenset[str]
    summary: str

    def precedent(self) -> Precedent:
        return Precedent(
            Kind.CATALOGUE,
            summary=self.summary,
            commit=self.commit,
            pull_request=self.pull_request,
            repository=self.repository.full_name,
            url=self.repository.commit(self.commit),
            pull_request_url=self.repository.pull_request(self.pull_request) if self.pull_request else None,
        )


@cache
def entries() -> tuple[Entry, ...]:
    text = files("bot.propose.precedents").joinpath("catalogue.toml").read_text("utf-8")
    return tuple(
        Entry(
            language=fix["language"],
            shape=Shape(fix["shape"]),
            repository=WebRepository(GITHUB, *fix["repository"].split("/")),
            commit=fix["commit"],
            pull_request=fix.get("pull_request"),
            topics=frozenset(fix["topics"]),
            summary=fix["summary"],
        )
        for fix in tomllib.loads(text)["fix"]
    )


def entry_for(commit: str) -> Entry | None:
    return next((entry for entry in entries() if entry.commit == commit), None)


def fixes_elsewhere(wanted: Wanted) -> list[Precedent]:
    """Fixes of the same shape in the same language, those of the most similar kernels first."""
    shapes = {finding.shape for finding in wanted.findings}
    same = [entry for entry in entries() if entry.language in wanted.languages and entry.shape in shapes]
    same.sort(key=lambda entry: -len(entry.topics & wanted.topics))
    return [entry.precedent() for entry in same]
