"""Earlier commits of a repository whose diff added such a cast."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from bot.propose.precedents.catalogue import entry_for
from bot.propose.precedents.commits import Commit, History, Modified
from bot.propose.precedents.memory import Change, Memory
from bot.propose.precedents.model import Kind, Precedent, Wanted
from bot.repo.git import GitError
from bot.text.links import WebRepository
from rewriters.front_ends import language_of
from rewriters.precedents import Cast, added_casts, may_add_casts

# The work is bounded by counts, so that the same history gives the same description on every machine.
# The time limit is the last resort.
MAX_FILES_A_COMMIT = 6
MAX_FILES_READ = 1_500
MAX_PARSED_BYTES = 4 * 2**20
SECONDS = 60.0
_BATCH = 100


@dataclass(frozen=True)
class _Fix:
    commit: Commit
    path: str
    cast: Cast
    score: float


def earlier_fixes(
    root: Path,
    wanted: Wanted,
    repository: WebRepository | None,
    commit: str | None,
    limit: int,
    memory: Memory,
) -> list[Precedent]:
    """The most relevant first. What the clone lacks, or the limits leave unread, is passed over."""
    history = History(root, commit or "HEAD", SECONDS)
    fixes: list[_Fix] = []
    with suppress(GitError):
        commits = memory.commits.get((root, commit)) if commit else None
        if commits is None:
            commits = memory.commits[root, commit or ""] = history.commits() if history.is_own() else []
        for fix in _fixes(history, commits, wanted, memory, limit):
            fixes.append(fix)  # those found before an error are kept
    best: dict[str, _Fix] = {}
    for fix in sorted(fixes, key=lambda fix: -fix.score):
        best.setdefault(fix.commit.id, fix)
    return [
        _precedent(history, fix, repository, published=bool(commit)) for fix in list(best.values())[:limit]
    ]


def _fixes(
    history: History, commits: list[Commit], wanted: Wanted, memory: Memory, limit: int
) -> Iterator[_Fix]:
    candidates = _candidates(commits, wanted)
    budget, to_beat, best = MAX_PARSED_BYTES, 0.0, dict[str, float]()
    for start in range(0, len(candidates), _BATCH):
        batch = candidates[start : start + _BATCH]
        unread = [file for _, _, file in batch if _key(file) not in memory.changes]
        blobs = history.blobs(id for file in unread for id in (file.before, file.after)) if unread else {}
        for promise, commit, file in batch:
            if _score(promise, fit=1, focus=1) <= to_beat:  # and the rest promise less
                return
            change = memory.changes.get(_key(file)) or _read_change(file, blobs, memory)
            if change.casts:
                cast = max(change.casts, key=wanted.fit)
                # 1 for a change that is little else than its casts; near 0 for a rewrite.
                focus = min(1.0, 3 * len(change.casts) / change.new_lines)
                score = _score(promise, wanted.fit(cast), focus)
                yield _Fix(commit, file.path, cast, score)
                best[commit.id] = max(score, best.get(commit.id, 0))
                to_beat = sorted(best.values())[-limit] if len(best) >= limit else 0
            budget -= change.parsed_bytes
            if budget <= 0:
                return


def _score(promise: float, fit: float, focus: float) -> float:
    return 3 * fit + promise + focus


def _read_change(file: Modified, blobs: Mapping[str, bytes], memory: Memory) -> Change:
    before, after = blobs.get(file.before), blobs.get(file.after)
    if before is None or after is None:  # a later fetch may bring it
        return Change()
    language, change = language_of(file.path), Change()
    if language and may_add_casts(language, before, after):
        # One commit's `after` is the next one's `before`.
        sparing = replace(language, kernels=partial(memory.kernels_in, language))
        new_lines = len(set(after.splitlines()) - set(before.splitlines()))
        change = Change(len(before) + len(after), new_lines, tuple(added_casts(sparing, before, after)))
    memory.changes[_key(file)] = change
    return change


def _key(file: Modified) -> str:
    return f"{file.before}:{file.after}:{file.path.rpartition('.')[2]}"


def _candidates(commits: list[Commit], wanted: Wanted) -> list[tuple[float, Commit, Modified]]:
    """The changed files worth reading, the most promising first, from names and messages alone."""
    reverted = {name for commit in commits for name in commit.reverts}
    nearness = {
        path: wanted.nearness(path)
        for path in {file.path for commit in commits for file in commit.files}
        if (language := language_of(path)) and language.name in wanted.languages
    }
    candidates = []
    for commit in commits:
        if commit.id in reverted or commit.subject in reverted or commit.title in reverted:
            continue
        files = sorted((f for f in commit.files if f.path in nearness), key=lambda f: -nearness[f.path])
        if not files:
            continue
        promise = 0.5 / len(commit.files) ** 0.5 + 0.75 * commit.hints_of_a_fix
        candidates += [(promise + 2 * nearness[f.path], commit, f) for f in files[:MAX_FILES_A_COMMIT]]
    return sorted(candidates, key=lambda candidate: -candidate[0])[:MAX_FILES_READ]


def _precedent(
    history: History, fix: _Fix, repository: WebRepository | None, *, published: bool
) -> Precedent:
    number = None
    # A commit's id is the same in every clone and fork, so the catalogue knows best where it was merged.
    if known := entry_for(fix.commit.id):
        repository, number, published = known.repository, known.pull_request, True
    else:
        with suppress(GitError):
            number = history.pull_request(fix.commit)
    return Precedent(
        Kind.HISTORY,
        summary=fix.commit.title,
        commit=fix.commit.id,
        pull_request=number,
        repository=known.repository.full_name if known else None,
        path=fix.path,
        line=fix.cast.line,
        function=fix.cast.function,
        cast=fix.cast.text,
        url=repository.commit(fix.commit.id) if repository and published else None,
        pull_request_url=repository.pull_request(number) if repository and number else None,
    )
