"""The commit that a change is compared with."""

import os
from pathlib import Path

from bot.errors import UserError
from bot.repo.git import GitError, git_text, head_commit, run_git

_DEEPEN = "run `git fetch --unshallow`, or give actions/checkout `fetch-depth: 0`"


def base_commits(root: Path, revision: str) -> list[str | None]:
    """Where the work tree left `revision`, as in a pull request. None stands for no files at all.

    There are two only for HEAD during a merge, whose work tree grows from both parents.
    """
    shallow = _is_shallow(root)
    head = head_commit(root)
    if head is None and revision == "HEAD":
        return [None]  # the first commit is about to be made
    wanted = _commit(root, revision)
    if wanted is None:
        advice = f"it is shallow, so {_DEEPEN}" if shallow else "check the name, or fetch it"
        raise UserError(f"--since: this clone has no commit {revision!r}; {advice}")
    parents = [commit for commit in (head, _commit(root, "MERGE_HEAD")) if commit]
    if wanted == head:
        return list(parents)
    base = git_text(root, "merge-base", wanted, *parents) if parents else None
    if base:
        return [base]
    if shallow:
        raise UserError(f"--since: this shallow clone ends before HEAD meets {revision!r}; {_DEEPEN}")
    raise UserError(f"--since: HEAD and {revision!r} have no commit in common")


def _is_shallow(root: Path) -> bool:
    if not os.path.lexists(root / ".git"):
        raise UserError(f"--since: {root} is not in a git checkout")
    try:
        shallow, _, prefix = run_git(root, "rev-parse", "--is-shallow-repository", "--show-prefix").partition(
            b"\n"
        )
    except GitError as error:
        raise UserError(f"--since: {error}") from None
    if prefix.strip():  # git passed over a broken `.git`, and found one further up
        raise UserError(f"--since: {root / '.git'} is not a git repository")
    return shallow == b"true"


def _commit(root: Path, revision: str) -> str | None:
    # In two steps, since a suffix would become part of a name such as `:/subject`.
    name = git_text(root, "rev-parse", "--verify", "--quiet", "--end-of-options", revision)
    if not name or not name.isalnum():  # `^main` is answered with `^HASH`
        return None
    return git_text(root, "rev-parse", "--verify", "--quiet", f"{name}^{{commit}}")
