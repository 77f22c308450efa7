"""The rules, by the languages that they read."""

from collections.abc import Callable, Iterable

from rewriters.findings import Finding, LeftAlone, Options
from rewriters.ir.routines import Routine

Rule = Callable[[Routine, Options], Iterable[Finding | LeftAlone]]

RULES: dict[str, list[Rule]] = {}


def rule(*languages: str) -> Callable[[Rule], Rule]:
    """A front end lists the modules of its rules, and the scanner imports them."""

    def register(check: Rule) -> Rule:
        for language in languages:
            RULES.setdefault(language, []).append(check)
        return check

    return register
