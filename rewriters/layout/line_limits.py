"""Finds the longest line that a repository's formatters and linters accept."""

import configparser
import re
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

import editorconfig
import yaml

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
    ]
    return next(filter(None, candidates), None) or _editorconfig(tree, PurePosixPath(path))


def _clang_format(tree: SourceTree, folders: list[PurePosixPath]) -> int | None:
    for folder in folders:
        text = _text(tree, folder / ".clang-format") or _text(tree, folder / "_clang-format")
        # A file has one document for all languages, and others that lie over it.
        documents = (each for each in _yaml(text) if each.get("Language", "Cpp") == "Cpp")
        style = {key: value for each in documents for key, value in each.items() if isinstance(value, str)}
        if style.get("DisableFormat", "").lower() == "true":
            return None
        if "ColumnLimit" in style:
            return _stated(style, "ColumnLimit")
        if text and (base := style.get("BasedOnStyle", "").lower()) != "inheritparentconfig":
            return _CLANG_STYLES.get(base, 80)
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
    hooks: dict[str, int | None] = {}
    repositories = (each for document in _yaml(config) for each in _listed(document, "repos", dict))
    for hook in (hook for repository in repositories for hook in _listed(repository, "hooks", dict)):
        command = [word for word in (hook.get("entry"), *_listed(hook, "args", str)) if isinstance(word, str)]
        argument = _LENGTH_ARGUMENT.search(" ".join(command))
        if isinstance(hook.get("id"), str):
            hooks.setdefault(hook["id"], int(argument[1]) if argument else None)
    return hooks


def _editorconfig(tree: SourceTree, file: PurePosixPath) -> int | None:
    """The library reads a copy, since it would follow links and go on above the checkout."""
    texts = {folder: text for folder in file.parents if (text := _text(tree, folder / ".editorconfig"))}
    if not texts:
        return None
    with TemporaryDirectory() as top:
        Path(top, ".editorconfig").write_text("root = true\n")
        Path(top, "copy", file.parent).mkdir(parents=True)
        for folder, text in texts.items():
            Path(top, "copy", folder, ".editorconfig").write_text(text, encoding="utf-8")
        try:
            return _stated(editorconfig.get_properties(f"{top}/copy/{file}"), "max_line_length")
        except (editorconfig.EditorConfigError, re.error, RecursionError, ValueError):
            return None


def _listed(table: _Table, key: str, kind: type) -> list[Any]:
    value = table.get(key)
    return [item for item in value if isinstance(item, kind)] if isinstance(value, list) else []


def _yaml(text: str) -> list[_Table]:
    """Its documents, with every scalar as text. LLVM's reader takes tabs, which YAML does not."""
    try:
        documents = yaml.load_all(text.replace("\t", " "), yaml.BaseLoader)
        return [document for document in documents if isinstance(document, dict)]
    except (yaml.YAMLError, RecursionError):
        return []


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
        parser.read_string(text)
        return {name: dict(parser[name]) for name in parser.sections()}

    return _parsed(parse, _text(tree, file))
