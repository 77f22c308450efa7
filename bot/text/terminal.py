"""Writing to a terminal or a pipe. Scanned text never reaches a terminal as anything but text."""

import contextlib
import os
import sys
import time
import unicodedata
from collections.abc import Callable, Iterator
from enum import StrEnum
from typing import TextIO

PROGRESS_AFTER_SECONDS = 1.0
_MANY_FILES = 100  # announced at once, since reading them all comes before the first is done


class Style(StrEnum):
    PLAIN = ""
    BOLD = "1"
    DIM = "2"
    RED = "31"
    GREEN = "32"
    CYAN = "36"
    ERROR = "1;31"
    WARNING = "1;33"
    NOTE = "1;36"
    GUTTER = "1;34"


def printable(text: str, keep: str = "") -> str:
    """Spells out control, direction and other invisible characters, except those in `keep`."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)


def columns(text: str) -> int:
    """How many terminal cells a printable text takes."""
    if text.isascii():
        return len(text)
    visible = (c for c in text if unicodedata.category(c) not in ("Mn", "Me"))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in visible)


class Terminal:
    """Paints text for one stream: in colour and folded on a terminal, plain otherwise."""

    def __init__(self, stream: TextIO) -> None:
        interactive = stream.isatty() and os.environ.get("TERM") != "dumb"
        self.colour = not os.environ.get("NO_COLOR") and (interactive or bool(os.environ.get("FORCE_COLOR")))
        self.width = (os.get_terminal_size(stream.fileno()).columns or None) if interactive else None

    def paint(self, text: str, style: Style = Style.PLAIN) -> str:
        text = printable(text)
        return f"\x1b[{style}m{text}\x1b[0m" if self.colour and style and text else text


def tell(label: str, message: str, style: Style = Style.WARNING) -> None:
    """One line on stderr."""
    terminal = Terminal(sys.stderr)
    print(terminal.paint(f"{label}:", style), terminal.paint(message), file=sys.stderr)


def print_diff(diff: bytes) -> None:
    """Exact bytes for a pipe, which may lead to `git apply`; harmless text for a terminal."""
    sys.stdout.flush()
    if not sys.stdout.isatty():
        sys.stdout.buffer.write(diff)
        return
    terminal = Terminal(sys.stdout)
    styles = {"+": Style.GREEN, "-": Style.RED, "@": Style.CYAN}
    for line in diff.decode(errors="backslashreplace").split("\n")[:-1]:
        style = Style.BOLD if line.startswith(("--- ", "+++ ")) else styles.get(line[:1], Style.PLAIN)
        print(terminal.paint(line.removesuffix("\r").expandtabs(4), style))


@contextlib.contextmanager
def progress_line(label: str = "Scanning") -> Iterator[Callable[[int, int], None]]:
    """Gives a `progress(done, total)` that draws on stderr, if that is a terminal and the run is long."""
    width = Terminal(sys.stderr).width
    next_draw = time.monotonic() + PROGRESS_AFTER_SECONDS
    drawn = False

    def progress(done: int, total: int) -> None:
        nonlocal next_draw, drawn
        if width is None or (time.monotonic() < next_draw and (done or total < _MANY_FILES)):
            return
        next_draw, drawn = time.monotonic() + 0.1, True
        bar = "=" * (24 * done // max(total, 1))
        line = f"{label} [{bar:24}] {done:,}/{total:,} files" if done else f"{label} {total:,} files"
        print(f"\r{line[: width - 1]}\x1b[K", end="", file=sys.stderr, flush=True)

    try:
        yield progress
    finally:
        if drawn:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
