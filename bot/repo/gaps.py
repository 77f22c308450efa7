"""Which of the things that a scan skipped may be GPU code, and so fail it."""

import os
import re
from collections.abc import Iterable

from pathspec import GitIgnoreSpec

from bot.repo.settings import SETTINGS_PATH, Settings
from bot.text.numbers import counted
from rewriters.findings import Skipped
from rewriters.front_ends import FRONT_ENDS, front_end_for
from rewriters.sources import SourceTree, UnreadableSource

HOW_TO_ACCEPT = f"To accept that, add the path to `exclude` in {SETTINGS_PATH}."

_MOST_BYTES = 64 * 2**20
_PROSE = re.compile(r"(^|/)README[^/]*$|\.(md|rst|txt)$", re.IGNORECASE)
_UTF_16 = (b"\xff\xfe", b"\xfe\xff")


def accepted_paths(tree: SourceTree, skipped: Iterable[Skipped], settings: Settings) -> frozenset[str]:
    """Those that hold no GPU code, and those that were scanned in spite of `exclude`, for being named."""
    exclude = GitIgnoreSpec.from_lines(settings.exclude)
    return frozenset(
        path
        for path in {each.path for each in skipped}
        if exclude.match_file(path + "/" * os.path.isdir(tree.root / path))
        or not _may_be_gpu_code(tree, path)
    )


def gaps_sentence(count: int) -> str:
    return f"GPU code was not analysed in {counted(count, 'place')}. {HOW_TO_ACCEPT}"


def _may_be_gpu_code(tree: SourceTree, path: str) -> bool:
    """True wherever it cannot be told."""
    own = front_end_for(path)
    if not own and _PROSE.search(path):
        return False
    try:
        file = tree.locate(path)
        if not file.is_file():
            return file.is_dir()  # a pipe must not be opened
        if file.stat().st_size > _MOST_BYTES:
            return True
        content = file.read_bytes()
    except (OSError, UnreadableSource):
        return True
    # Such as macOS's `._kernel.cu`, whose name says nothing.
    binary = b"\0" in content and not content.startswith(_UTF_16)
    text = content.replace(b"\0", b"")  # which makes ASCII of UTF-16
    return any(each.wants("" if binary else path, text) for each in ([own] if own else FRONT_ENDS))
