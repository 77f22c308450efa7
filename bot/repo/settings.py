"""A repository's `.github/int64bot.toml`."""

import codecs
import os
import re
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from pathlib import Path
from typing import Any

from bot.errors import UserError
from rewriters.findings import Confidence, Options
from rewriters.sources import SourceTree, UnreadableSource

SETTINGS_PATH = ".github/int64bot.toml"
_NEEDS_QUOTES = re.compile(r"(?<==) *[0-9][0-9.]* ?(?:[kKmMgG]\b|[,^*][0-9,* ]+)|^[\w. ]+[*\[(][^=]*(?==)")


@dataclass(frozen=True)
class PullRequestSettings:
    title_prefix: str = ""
    sign_off: bool = False
    max_files: int = 5
    max_open: int = 2
    add_tests: bool = False


@dataclass(frozen=True)
class Settings:
    include: tuple[str, ...] = ()  # .gitignore patterns; none means every file
    exclude: tuple[str, ...] = ()
    rules: Mapping[str, bool] = field(default_factory=dict)  # a rule that is not listed is on
    sizes: Mapping[str, int] = field(default_factory=dict)
    limits: Mapping[str, int] = field(default_factory=dict)
    gpu_memory_gib: int = Options.gpu_memory_gib
    line_length: int | None = None
    cpp_cast: str = ""
    confidence: Confidence = Confidence.MEDIUM
    review: bool = True
    dashboard: bool = True
    pull_request: PullRequestSettings = PullRequestSettings()

    def under(self, table: Mapping[str, Any]) -> "Settings":
        """With a file's keys on top. Tables are merged, and `exclude` adds up. Raises ValueError."""
        from bot.repo.schema import SettingsTable, validated

        given = validated(SettingsTable, table)
        given["pull_request"] = replace(self.pull_request, **given.get("pull_request", {}))
        given["exclude"] = (*self.exclude, *given.get("exclude", ()))
        given |= {key: {**getattr(self, key), **given.get(key, {})} for key in ("rules", "sizes", "limits")}
        return replace(self, **given)


def load_settings(root: Path) -> Settings:
    """The settings of the checkout at `root`, or the defaults where it has none."""
    if not os.path.lexists(Path(root, SETTINGS_PATH)):
        return Settings()
    try:
        return parse_settings(SourceTree(root, ()).read(SETTINGS_PATH))
    except UnreadableSource as error:
        raise UserError(f"{SETTINGS_PATH}: {error}") from error


def parse_settings(content: bytes) -> Settings:
    try:
        return Settings().under(parse_toml(content, Decimal))  # which tells 8.000 from 8
    except ValueError as error:
        raise UserError(f"{SETTINGS_PATH}: {error}") from error


def parse_toml(content: bytes, parse_float: Callable[[str], object] = float) -> dict[str, Any]:
    """Raises ValueError, with the line and what may be wrong with it."""
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # as PowerShell's `>` writes
    try:
        text = content.decode("utf-16" if is_wide else "utf-8-sig")
        return tomllib.loads(text, parse_float=parse_float)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8, which TOML requires") from error
    except tomllib.TOMLDecodeError as error:
        number = re.search(r"line (\d+)", str(error))
        wrong = text.split("\n")[int(number[1]) - 1 if number else -1].removesuffix("\r")
        wrong = re.sub(r"//.*@", "//***@", wrong)  # an address may hold a password
        bare = _NEEDS_QUOTES.search(wrong)
        hint = f'; write "{bare[0].strip()}" in quotes' if bare else f": {wrong[:80]!r}" * bool(wrong)
        raise ValueError(f"{error}{hint}") from None
    except RecursionError as error:
        raise ValueError("nested too deeply") from error
