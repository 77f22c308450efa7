"""Which autograd functions call the functions that a C++ extension binds to Python."""

import ast
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from rewriters.findings import Entry
from rewriters.python.modules import is_autograd, last_name
from rewriters.sources import SourceTree, UnreadableSource


def with_autograd_functions(tree: SourceTree, entries: list[Entry]) -> list[Entry]:
    # Every autograd function has a `forward` and a `backward`, so those names tell nothing.
    bound = {name for entry in entries for name in entry.bound_as} - {"forward", "backward"}
    callers: dict[str, set[str]] = {}
    for path in (path for path in tree.paths if bound and path.endswith(".py")):
        with suppress(UnreadableSource, SyntaxError, ValueError, RecursionError, MemoryError):
            source = tree.read(path)
            if b"Function" in source and any(name.encode() in source for name in bound):
                for owner, names in _names_by_class(source):
                    for name in names & bound:
                        callers.setdefault(name, set()).add(f"{path}:{owner}")
    return [
        replace(entry, serves=entry.serves.union(*(callers.get(name, ()) for name in entry.bound_as)))
        for entry in entries
    ]


def _names_by_class(source: bytes) -> Iterator[tuple[str, set[str]]]:
    """What each autograd function refers to, as it is named where it comes from."""
    with warnings.catch_warnings(action="ignore"):
        nodes = list(ast.walk(ast.parse(source)))
    imported = {node.asname: node.name for node in nodes if isinstance(node, ast.alias)}
    for owner in (node for node in nodes if isinstance(node, ast.ClassDef) and is_autograd(node)):
        yield owner.name, {imported.get(name, name) for name in map(last_name, ast.walk(owner))}
