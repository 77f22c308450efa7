"""Finds the longest line that a repository's formatters and linters accept."""

import configparser
import re
import tomllib
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Any

from rewriters.sources import SourceTree, UnreadableSource

_DEFAULTS = {"ruff": 88, "black": 88, "yapf": 79}
_HOOKS = {"ruff-format": "ruff", "black": "black", "black-jupyter": "black", "yapf": "yapf"}
_YAPF_STYLES = {"google": 80, "chromium": 80, "facebook": 80, "yapf": 80}
_CLANG_STYLES = {"microsoft": 120, "gnu": 79, "webkit": None}
_LENGTH_ARGUMENT = re.compile(r"(?:--(?:max-)?line-length|(?<![\w-])-l|column_limit)[\s=:,'\"-]*(\d{2,4})\b")

_Table = dict[str, Any]


def line_limit(tree: SourceTree, path: str) -> int | None:
    """The limit that applies to `path`, or None where the repository has none.

    A formatter counts before a linter, which often leaves slack, and a linter before the editor's settings.
    """
    folders = list(PurePosixPath(path).parents)
    if not path.endswith(".py"):
        return _clang_format(tree, folders)
    hooks = _hooks(_text(tree, PurePosixPath(".pre-commit-config.yaml")))
    running = {_HOOKS[hook]: limit for hook, limit in reversed(hooks.items()) if hook in _HOOKS}
    configured: dict[str, int | None] = {}
    for folder in folders:
        for tool, limit in _configured(tree, folder):
            configured[tool] = configured.get(tool) or limit

    # pre-commit says which formatter really runs; another's settings may be left over.
    for tool, limit in running.items():
        return limit or configured.get(tool) or _DEFAULTS[tool]
    candidates = [
        *(limit for tool, limit in configured.items() if tool in _DEFAULTS),
        *(_DEFAULTS[tool] for tool in configured if tool in _DEFAULTS),
        hooks.get("flake8"),
        configured.get("flake8"),
        *(_editorconfig(tree, folder, path) for folder in folders),
    ]
    return next(filter(None, candidates), None)


def _clang_format(tree: SourceTree, folders: list[PurePosixPath]) -> int | None:
    for folder in folders:
        style = _text(tree, folder / ".clang-format") or _text(tree, folder / "_clang-format")
        if re.search(r"(?mi)^DisableFormat:\s*true", style):
            return None
        if stated := re.search(r"(?m)^ColumnLimit:[ \t'\"]*(\d{1,4})\b", style):
            return int(stated[1]) or None
        base = re.search(r"(?m)^BasedOnStyle:[ \t'\"]*(\w+)", style)
        if style and (name := base[1].lower() if base else "") != "inheritparentconfig":
            return _CLANG_STYLES.get(name, 80)
    return None


def _configured(tree: SourceTree, folder: PurePosixPath) -> Iterator[tuple[str, int | None]]:
    """The tools that have settings in a folder, each with the limit that they state."""
    for name in (".ruff.toml", "ruff.toml"):
        if ruff := _toml(tree, folder / name):
            yield "ruff", _ruff_limit(tree, folder, ruff)
    tools = _subtable(_toml(tree, folder / "pyproject.toml"), "tool")
    if "black" in tools:
        yield "black", _stated(_subtable(tools, "black"), "line-length")
    if ruff := _subtable(tools, "ruff"):
        limit = _ruff_limit(tree, folder, ruff)
        if limit or "format" in ruff:  # without either, ruff may serve as a linter only
            yield "ruff", limit
    setup = _ini(tree, folder / "setup.cfg")
    for yapf in (_ini(tree, folder / ".style.yapf").get("style"), tools.get("yapf"), setup.get("yapf")):
        if isinstance(yapf, dict):
            style = str(yapf.get("based_on_style")).lower()
            yield "yapf", _stated(yapf, "column-limit") or _YAPF_STYLES.get(style)
    for file in (_ini(tree, folder / ".flake8"), setup, _ini(tree, folder / "tox.ini"), tools):
        for section in ("flake8", "pycodestyle"):
            yield "flake8", _stated(_subtable(file, section), "max-line-length")


def _ruff_limit(tree: SourceTree, folder: PurePosixPath, ruff: _Table) -> int | None:
    for _ in range(8):  # `extend` can form a cycle
        limit, base = _stated(ruff, "line-length"), ruff.get("extend")
        if limit or not isinstance(base, str) or not base.isprintable():
            return limit
        file = folder / base
        folder, ruff = file.parent, _toml(tree, file)
        if file.name == "pyproject.toml":
            ruff = _subtable(_subtable(ruff, "tool"), "ruff")
    return None


def _hooks(config: str) -> dict[str, int | None]:
    """The ids of the pre-commit hooks, each with the limit in its arguments."""
    parts = re.split(r"(?m)^[ \t-]*id:[ '\"]*([\w-]+)", re.sub(r"(?m)(^|[ \t])#.*", "", config))
    hooks: dict[str, int | None] = {}
    for hook, body in zip(parts[1::2], parts[2::2], strict=True):
        argument = _LENGTH_ARGUMENT.search(body)
        hooks.setdefault(hook, int(argument[1]) if argument else None)
    return hooks


def _editorconfig(tree: SourceTree, folder: PurePosixPath, path: str) -> int | None:
    file = PurePosixPath(path).relative_to(folder)
    limit = None
    for pattern, section in _ini(tree, folder / ".editorconfig").items():
        subject = str(file) if "/" in pattern else file.name
        if "max_line_length" in section and any(fnmatchcase(subject, glob) for glob in _globs(pattern)):
            limit = _stated(section, "max-line-length")
    return limit


def _globs(pattern: str) -> list[str]:
    """`**/*.{py,pyi}` as the plain globs that fnmatch takes."""
    head, _, rest = pattern.lstrip("/").replace("**/", "*").partition("{")
    choices, _, tail = rest.partition("}")
    return [head + choice + tail for choice in choices.split(",")]


def _stated(table: _Table, key: str) -> int | None:
    value = str(table.get(key, table.get(key.replace("-", "_"))))
    digits = re.match(r"\d{2,4}\b", value)
    return int(digits[0]) if digits else None


def _subtable(table: _Table, key: str) -> _Table:
    value = table.get(key)
    return value if isinstance(value, dict) else {}


def _text(tree: SourceTree, file: PurePosixPath) -> str:
    try:
        return tree.read(str(file)).decode("utf-8-sig", errors="replace")
    except UnreadableSource:
        return ""


def _parsed(parse: Callable[[str], _Table], text: str) -> _Table:
    """Another tool's broken settings are that tool's to report."""
    try:
        return parse(text)
    except (ValueError, RecursionError, configparser.Error):
        return {}


def _toml(tree: SourceTree, file: PurePosixPath) -> _Table:
    return _parsed(tomllib.loads, _text(tree, file))


def _ini(tree: SourceTree, file: PurePosixPath) -> _Table:
    def parse(text: str) -> _Table:
        parser = configparser.ConfigParser(interpolation=None, strict=False)
        parser.read_string("[preamble]\n" + text)  # .editorconfig has keys before its first section
        return {name: dict(parser[name]) for name in parser.sections()}

    return _parsed(parse, _text(tree, file))
