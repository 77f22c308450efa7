"""Writes a digest to disk, and deletes old ones. It touches no file with a name of another form."""

import json
import os
import re
import uuid
from pathlib import Path

from bot.errors import UserError
from bot.watch.digest import PATCHES, Digest
from bot.watch.pages import html_page, markdown_page
from bot.watch.watch_list import WatchList

LATEST = "latest"
_FORMATS = ("md", "html", "json")  # the last one stands for all
_OF_A_RUN = re.compile(r"\d{4}-\d\d-\d\d-run-(\d+)")
_OF_A_FIX = re.compile(r"[0-9a-f]{16}\.(?:patch|md)")
SERVED = re.compile(rf"(?:{LATEST}|{_OF_A_RUN.pattern})\.(?:json|md|html)|{PATCHES}/{_OF_A_FIX.pattern}")


def folder_for(watch_list: WatchList, data_dir: Path, chosen: Path | None = None) -> Path:
    """Made at once, since a run would be in vain without it."""
    folder = Path(os.path.abspath(chosen or watch_list.output or data_dir / "digests" / watch_list.name))
    try:
        (folder / PATCHES).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"cannot write digests in {folder}: {str(error.strerror).lower()}") from None
    if not os.access(folder, os.W_OK):
        raise UserError(f"cannot write digests in {folder}: permission denied")
    return folder


def has_digest(folder: Path, digest: Digest) -> bool:
    """After the loss of a database the runs are numbered anew, so a file's name does not settle it."""
    try:
        written = json.loads((folder / f"{_stem(digest)}.json").read_bytes())
    except (FileNotFoundError, ValueError):
        return False
    return bool(written["finished_at"] == digest["finished_at"])


def write_digest(folder: Path, digest: Digest, keep: int) -> None:
    for name, fix in digest["fixes"].items():
        if not (folder / PATCHES / f"{name}.md").exists():
            _write(folder / PATCHES / f"{name}.patch", fix["patch"].encode(errors="surrogateescape"))
            text = f"# {fix['title']}\n\n{fix['description']}"
            _write(folder / PATCHES / f"{name}.md", text.encode(errors="backslashreplace"))
    public = {key: value for key, value in digest.items() if key != "fixes"}
    texts = markdown_page(digest), html_page(digest), json.dumps(public, indent=1) + "\n"
    for stem in (LATEST, _stem(digest)):
        for suffix, text in zip(_FORMATS, texts, strict=True):
            _write(folder / f"{stem}.{suffix}", text.encode(errors="backslashreplace"))
    _prune(folder, keep)


def _stem(digest: Digest) -> str:
    return f"{digest['started_at'][:10]}-run-{digest['run']}"


def _prune(folder: Path, keep: int) -> None:
    runs = [
        (file.stem[:10], int(m[1]), file)
        for file in folder.glob("*.json")
        if (m := _OF_A_RUN.fullmatch(file.stem))
    ]
    files = [file for _, _, file in sorted(runs, reverse=True)]
    if not files[keep:]:
        return
    unused = set().union(*map(_cited, files[keep:])).difference(*map(_cited, files[:keep]))
    for name in unused:
        (folder / PATCHES / name).unlink(missing_ok=True)
    for file in files[keep:]:
        for suffix in _FORMATS:
            file.with_suffix(f".{suffix}").unlink(missing_ok=True)


def _cited(file: Path) -> set[str]:
    try:
        return set(re.findall(rf'"{PATCHES}/({_OF_A_FIX.pattern})"', file.read_text(errors="replace")))
    except FileNotFoundError:  # another process shares the folder
        return set()


def _write(file: Path, content: bytes) -> None:
    """A reader sees all of it or none."""
    draft = file.with_name(f".{uuid.uuid4().hex}")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
