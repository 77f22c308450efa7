"""A repository's `.github/int64bot.toml`."""

import difflib
import os
import re
import tomllib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pathspec import GitIgnoreSpec

from bot.errors import UserError
from rewriters.cuda.casts import CAST_EXAMPLES, Cast
from rewriters.findings import RULES, Options
from rewriters.sources import SourceTree, UnreadableSource

SETTINGS_PATH = ".github/int64bot.toml"
LARGEST_SIZE = 2**63 - 1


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
    review: bool = True
    pull_request: PullRequestSettings = PullRequestSettings()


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
        return Settings(**read_table("", tomllib.loads(content.decode("utf-8-sig")), KEYS))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UserError(f"{SETTINGS_PATH}: line {line} is not UTF-8, which TOML requires") from error
    except RecursionError as error:
        raise UserError(f"{SETTINGS_PATH}: nested too deeply") from error
    except ValueError as error:
        raise UserError(f"{SETTINGS_PATH}: {error}") from error


# Takes a key's full name and its value. Returns the value to keep, or raises ValueError.
Reader = Callable[[str, object], object]


def wrong(key: str, wanted: str, value: object) -> ValueError:
    found = str(value).lower() if isinstance(value, bool) else repr(value)
    return ValueError(f"`{key}` must be {wanted}, not {found if len(found) < 60 else found[:56] + ' ...'}")


def _unknown(table: str, key: str, known: Collection[str]) -> ValueError:
    message = f"unknown key `{table}{key}`"
    if close := difflib.get_close_matches(key.lower(), known, n=1):
        return ValueError(f"{message}; did you mean `{close[0]}`?")
    if home := _home_of(key):
        return ValueError(f"{message}; it belongs {home}")
    return ValueError(f"{message}; the keys are {', '.join(known)}")


def _home_of(key: str) -> str:
    if key in KEYS:
        return "above the first [table]"
    return "under [pull_request]" if key in _PULL_REQUEST_KEYS else ""


def read_table(name: str, value: object, readers: Mapping[str, Reader]) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise wrong(name, f"a table, [{name}]", value)
    prefix = f"{name}." if name else ""
    for key in value:
        if key not in readers:
            raise _unknown(prefix, key, readers)
    return {key: readers[key](prefix + key, item) for key, item in value.items()}


def _switch(key: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise wrong(key, "true or false", value)
    return value


def _size(key: str, value: object) -> int:
    return 0 if type(value) is int and value == 0 else positive(key, value)


def positive(key: str, value: object) -> int:
    if type(value) is not int or not 0 < value <= LARGEST_SIZE:
        raise wrong(key, "a whole number from 1 to 2^63 - 1", value)
    return value


def one_line(key: str, value: object) -> str:
    if not isinstance(value, str) or re.search(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", value):
        raise wrong(key, "one line of text", value)
    return value


def _cast(key: str, value: object) -> str:
    if not isinstance(value, str) or Cast.read(value) is None:
        raise wrong(key, f"a cast to 64 bits, such as {CAST_EXAMPLES}", value)
    return value


def _patterns(key: str, value: object) -> tuple[str, ...]:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise wrong(key, 'a list of path patterns, such as ["src/ops"]', value)
    patterns = tuple("/" + item[2:] if item.startswith("./") else item for item in value)
    for pattern in patterns:
        if "\\" in pattern:
            raise ValueError(f"`{key}` has `{pattern}`; write paths with `/`")
        try:
            GitIgnoreSpec.from_lines([pattern])
        except Exception as error:  # pathspec lets the errors of `re` through, beside its own
            raise ValueError(f"`{key}` has `{pattern}`, which is not a valid pattern") from error
    return patterns


def _sizes(key: str, value: object) -> dict[str, int]:
    names = value if isinstance(value, dict) else {}
    # TOML puts a key that is appended to the file into the last table, and this one takes any name.
    for name in names:
        if _home_of(name):
            raise _unknown(f"{key}.", name, ())
    return read_table(key, value, dict.fromkeys(names, _size))


_PULL_REQUEST_KEYS: Mapping[str, Reader] = {
    "title_prefix": one_line,
    "sign_off": _switch,
    "max_files": positive,
    "max_open": positive,
}

KEYS: Mapping[str, Reader] = {
    "include": _patterns,
    "exclude": _patterns,
    "rules": lambda key, value: read_table(key, value, dict.fromkeys(RULES, _switch)),
    "sizes": _sizes,
    "gpu_memory_gib": positive,
    "line_length": positive,
    "cpp_cast": _cast,
    "review": _switch,
    "pull_request": lambda key, value: PullRequestSettings(**read_table(key, value, _PULL_REQUEST_KEYS)),
}
