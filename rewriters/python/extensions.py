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


def with_python_callers(tree: SourceTree, entries: list[Entry]) -> list[Entry]:
    bound = {name for entry in entries for name in entry.bound_as}
    callers: dict[str, set[str]] = {}
    used: set[str] = set()
    for path in (path for path in tree.paths if bound and path.endswith(".py")):
        with suppress(UnreadableSource, SyntaxError, ValueError, RecursionError, MemoryError):
            source = tree.read(path)
            found = {name for name in bound if name.encode() in source}
            used |= {name for name in found - used if _is_used(name, source)}
            # Every autograd function has a `forward` and a `backward`, so those names tell nothing.
            if b"Function" in source and (found := found - {"forward", "backward"}):
                for owner, names in _names_by_class(source):
                    for name in names & found:
                        callers.setdefault(name, set()).add(f"{path}:{owner}")
    entries = [
        replace(entry, serves=entry.serves.union(*(callers.get(name, ()) for name in entry.bound_as)))
        for entry in entries
    ]
    # A package that wraps its extension leaves out what it does not offer.
    is_wrapped = 2 * len(used) > len(bound)
    return [
        replace(entry, confidence=Confidence.MEDIUM, doubt=f"no Python file calls `{entry.bound_as[0]}`")
        if is_wrapped and entry.bound_as and used.isdisjoint(entry.bound_as) and not entry.doubt
        else entry
        for entry in entries
    ]


def _is_used(name: str, source: bytes) -> bool:
    """As an attribute, a call, an import or a string."""
    word = re.escape(name.encode())
    return bool(re.search(rb"[.\"']%s\b|\b%s\s*[(,)]|import\s[\w\s,(]*\b%s\b" % (word, word, word), source))


def _names_by_class(source: bytes) -> Iterator[tuple[str, set[str]]]:
    """What each autograd function refers to, as it is named where it comes from."""
    with warnings.catch_warnings(action="ignore"):
        nodes = list(ast.walk(ast.parse(source)))
    imported = {node.asname: node.name for node in nodes if isinstance(node, ast.alias)}
    for owner in (node for node in nodes if isinstance(node, ast.ClassDef) and is_autograd(node)):
        yield owner.name, {imported.get(name, name) for name in map(last_name, ast.walk(owner))}
