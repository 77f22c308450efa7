"""Which Python code calls the functions that a C++ extension binds."""

import ast
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from rewriters.findings import Confidence, Entry
from rewriters.python.modules import is_autograd, last_name
from rewriters.sources import SourceTree, UnreadableSource

_LIMIT = re.compile(rb"2 ?\*\* ?31\b|1 ?<< ?31\b|\bINT(?:32)?_MAX\b|int32\)\.max|214748364[78]")
_BINDS = re.compile(rb'\b(?:def|impl|op)\s*\(\s*"(?:\w+::)?(\w+)[(."]')
_BINDING_MACRO = re.compile(rb"#\s*define\s+(\w+)\((?:.*\\\r?\n)*.*\b(?:def|impl|op)\s*\(\s*#")


def with_python_callers(tree: SourceTree, entries: list[Entry]) -> list[Entry]:
    bound = {name for entry in entries for name in entry.bound_as}
    if not bound:
        return entries
    callers: dict[str, set[str]] = {}
    for path, source in _sources(tree, in_python=True):
        # Every autograd function has a `forward` and a `backward`, so those names tell nothing.
        found = _held(bound - {"forward", "backward"}, source) if b"Function" in source else set()
        for owner, names in _names_by_class(source) if found else ():
            for name in names & found:
                callers.setdefault(name, set()).add(f"{path}:{owner}")
    entries = [
        replace(entry, serves=entry.serves.union(*(callers.get(name, ()) for name in entry.bound_as)))
        for entry in entries
    ]
    checked = _checked_first(tree, bound)
    entries = [
        replace(each, confidence=Confidence.MEDIUM, doubt="its Python caller checks sizes against 32 bits")
        if each.bound_as and checked.issuperset(map(_stem, each.bound_as)) and not each.doubt
        else each
        for each in entries
    ]
    used = _used(tree, bound)
    left_out = [e for e in entries if e.bound_as and used.isdisjoint(e.bound_as) and not e.doubt]
    if not (left_out and _is_wrapped(tree)):
        return entries
    return [
        replace(entry, confidence=Confidence.MEDIUM, doubt=f"no Python file calls `{entry.bound_as[0]}`")
        if entry in left_out
        else entry
        for entry in entries
    ]


def _checked_first(tree: SourceTree, bound: set[str]) -> set[str]:
    """The stems of those whose callers all assert the 32-bit limit, or are called after that."""
    checkers = {
        function.name
        for _, source in _sources(tree, in_python=True)
        if _LIMIT.search(source) and (lines := source.splitlines())
        for function in _functions(source)
        for test in _refusing_tests(function)
        if any(map(_LIMIT.search, lines[test.lineno - 1 : test.end_lineno]))
    }
    callers: dict[str, set[str]] = {}
    for _, source in _sources(tree, in_python=True) if checkers else ():
        for function in _functions(source) if _held(bound, source) else ():
            for call in (node for node in ast.walk(function) if isinstance(node, ast.Call)):
                callers.setdefault(last_name(call.func), set()).add(function.name)
    checked = checkers.union(*(callers.get(name, ()) for name in checkers))
    checked |= {name for name, own in callers.items() if name.startswith("_") and own <= checked}
    return {_stem(name) for name in bound & callers.keys() if callers[name] <= checked}


def _stem(name: str) -> str:
    """A backward pass gets no sizes that its forward pass has refused."""
    return name.replace("backward", "forward").replace("bwd", "fwd")


def _refusing_tests(function: ast.FunctionDef) -> Iterator[ast.expr]:
    for node in ast.walk(function):
        if isinstance(node, ast.Assert) or (
            isinstance(node, ast.If) and isinstance(node.body[-1], ast.Raise)
        ):
            yield node.test


def _functions(source: bytes) -> list[ast.FunctionDef]:
    return [node for node in _nodes(source) if isinstance(node, ast.FunctionDef)]


def _nodes(source: bytes) -> list[ast.AST]:
    with (
        suppress(SyntaxError, ValueError, RecursionError, MemoryError),
        warnings.catch_warnings(action="ignore"),
    ):
        return list(ast.walk(ast.parse(source)))
    return []


def _is_wrapped(tree: SourceTree) -> bool:
    """Whether Python uses half of what the whole tree binds, and so leaves out what it does not offer."""
    bound: set[str] = set()
    for _, source in _sources(tree, in_python=False):
        bound.update(map(bytes.decode, _BINDS.findall(source)))
        for macro in _BINDING_MACRO.findall(source):
            bound.update(map(bytes.decode, re.findall(rb"(?<!define )\b%s\(\s*(\w+)" % macro, source)))
    return 2 * len(_used(tree, bound)) >= len(bound) > 0


def _sources(tree: SourceTree, *, in_python: bool) -> Iterator[tuple[str, bytes]]:
    for path in (path for path in tree.paths if path.endswith(".py") == in_python):
        with suppress(UnreadableSource):
            yield path, tree.read(path)


def _held(names: set[str], source: bytes) -> set[str]:
    return {name for name in names if name.encode() in source}


def _used(tree: SourceTree, names: set[str]) -> set[str]:
    used: set[str] = set()
    for _, source in _sources(tree, in_python=True):
        used |= {name for name in _held(names - used, source) if _is_used(name, source)}
    return used


def _is_used(name: str, source: bytes) -> bool:
    """As an attribute, a call, an import or a string."""
    word = re.escape(name.encode())
    return bool(re.search(rb"[.\"']%s\b|\b%s\s*[(,)]|import\s[\w\s,(]*\b%s\b" % (word, word, word), source))


def _names_by_class(source: bytes) -> Iterator[tuple[str, set[str]]]:
    """What each autograd function refers to, as it is named where it comes from."""
    nodes = _nodes(source)
    imported = {node.asname: node.name for node in nodes if isinstance(node, ast.alias)}
    for owner in (node for node in nodes if isinstance(node, ast.ClassDef) and is_autograd(node)):
        yield owner.name, {imported.get(name, name) for name in map(last_name, ast.walk(owner))}
