"""Which autograd functions call the functions that a C++ extension binds to Python."""

import ast
from dataclasses import replace

from rewriters.findings import Entry
from rewriters.python.modules import Module, is_autograd, last_name
from rewriters.sources import SourceTree, UnreadableSource


def with_autograd_functions(tree: SourceTree, entries: list[Entry]) -> list[Entry]:
    # Every autograd function has a `forward` and a `backward`, so those names tell nothing.
    bound = {name for entry in entries for name in entry.bound_as} - {"forward", "backward"}
    callers: dict[str, set[str]] = {}
    for path in (path for path in tree.paths if bound and path.endswith(".py")):
        try:
            source = tree.read(path)
            if b"Function" not in source or not any(name.encode() in source for name in bound):
                continue
            module = Module(path, source)
        except UnreadableSource:
            continue
        for owner in filter(is_autograd, module.classes.values()):
            names = set(map(last_name, ast.walk(owner)))
            names.update(each.name or "" for name in list(names) for each in module.imports.get(name, ()))
            for name in names & bound:
                callers.setdefault(name, set()).add(f"{path}:{owner.name}")
    return [
        replace(entry, serves=frozenset().union(*(callers.get(name, ()) for name in entry.bound_as)))
        for entry in entries
    ]
