"""Evidence that people have made the same change before."""

from collections.abc import Iterable

from bot.propose.precedents.catalogue import fixes_elsewhere
from bot.propose.precedents.history import earlier_fixes
from bot.propose.precedents.memory import current_memory, remembering
from bot.propose.precedents.model import Kind, Precedent, Wanted
from bot.propose.precedents.twins import twins
from bot.text.links import WebRepository
from rewriters.findings import Finding
from rewriters.sources import SourceTree

__all__ = ["Kind", "Precedent", "find_precedents", "remembering"]

MAX_OF_A_KIND = 2
ENOUGH = 3  # the catalogue only fills the list up to this


def find_precedents(
    tree: SourceTree, findings: Iterable[Finding], repository: WebRepository | None, commit: str | None
) -> list[Precedent]:
    """A short list, best first: this repository's own fixes, twin kernels, then fixes elsewhere.

    `commit` is the tree's, if `repository` is known to have it. Nothing is fetched.
    """
    wanted = Wanted(tuple(findings))
    if not wanted.languages:
        return []
    memory = current_memory()
    found = [
        *earlier_fixes(tree.root, wanted, repository, commit, MAX_OF_A_KIND, memory),
        *twins(tree, wanted, repository, commit, memory)[:MAX_OF_A_KIND],
    ]
    cited = {precedent.commit for precedent in found}
    elsewhere = [precedent for precedent in fixes_elsewhere(wanted) if precedent.commit not in cited]
    return found + elsewhere[: min(MAX_OF_A_KIND, max(ENOUGH - len(found), 0))]
