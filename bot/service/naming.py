"""What the arguments of `/int64bot ignore` name."""

import posixpath
from collections.abc import Collection, Sequence

from bot.repo.units import findings_of
from rewriters.findings import Finding, Operation


def named_by(word: str, operations: Sequence[Operation], among: Collection[Finding]) -> list[Finding]:
    """The findings of a file, a folder, a kernel or an operation. `among` are those spoken of here."""
    path = posixpath.normpath(word).lstrip("/")

    def is_there(other: str) -> bool:
        return f"{other}/".startswith(f"{path}/")

    direct = [finding for finding in among if is_there(finding.path) or finding.function == word]
    chosen = [each for each in operations if each.name == word or is_there(each.entry.path)]
    # A kernel that other operations launch too stays, unless there is nothing else to go by.
    shared = set(findings_of(*(each for each in operations if each not in chosen)))
    for operation in chosen:
        own = [finding for finding in operation.findings if finding in among]
        direct += [finding for finding in own if finding not in shared] or own
    return list(dict.fromkeys(direct))
