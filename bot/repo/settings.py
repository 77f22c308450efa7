"""A repository's `.github/int64bot.toml`."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bot.errors import UserError
from rewriters.findings import Confidence, Options
from rewriters.sources import SourceTree, UnreadableSource

SETTINGS_PATH = ".github/int64bot.toml"


@dataclass(frozen=True)
class PullRequestSettings:
    title_prefix: str = ""
    sign_off: bool = False
    max_files: int = 5
    max_open: int = 2


@dataclass(frozen=True)
class Settings:
    include: tuple[str, ...] = ()  # .gitignore patterns; none means every file
    exclude: tuple[str, ...] = ()
    rules: Mapping[str, bool] = field(default_factory=dict)  # a rule that is not listed is on
    sizes: Mapping[str, int] = field(default_factory=dict)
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
        given["rules"] = {**self.rules, **given.get("rules", {})}
        given["sizes"] = {**self.sizes, **given.get("sizes", {})}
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
        return Settings().under(tomllib.loads(content.decode("utf-8-sig")))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UserError(f"{SETTINGS_PATH}: line {line} is not UTF-8, which TOML requires") from error
    except RecursionError as error:
        raise UserError(f"{SETTINGS_PATH}: nested too deeply") from error
    except ValueError as error:
        raise UserError(f"{SETTINGS_PATH}: {error}") from error
