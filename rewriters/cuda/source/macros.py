"""Expands a macro as text, so that the constants and launches inside macros can be followed."""

import re
from collections.abc import Sequence
from functools import lru_cache

from rewriters.cuda.source.prepass import Macro, plain, restored
from rewriters.cuda.source.syntax import Syntax, child, parse
from rewriters.cuda.source.units import Unit

_LONGEST_EXPANSION = 20_000
_OPTIONAL = re.compile(r"__VA_OPT__\(([^()]*)\)")
_PRODUCT = re.compile(r"[\w)\]](?:\s+\*\s+|\*)[\w(]")  # and no `T* p` or `T *p`
_TOKEN = re.compile(r"(?<!#)#(?!#)\s*\w+|\w+")


def expansion(macro: Macro, arguments: Sequence[str] = ()) -> Syntax | None:
    """The expanded text as a block of statements."""
    arguments = [restored(argument) for argument in arguments]
    fixed = [name for name in macro.parameters or () if "." not in name]
    given = dict(zip(fixed, arguments, strict=False)) | {"__VA_ARGS__": ", ".join(arguments[len(fixed) :])}
    if len(macro.body) * max(map(len, given.values())) > 100 * _LONGEST_EXPANSION:
        return None
    body = _OPTIONAL.sub(lambda found: found[1] if given["__VA_ARGS__"] else "", macro.body)
    body = _TOKEN.sub(lambda word: '""' if word[0][0] == "#" else given.get(word[0], word[0]), body)
    return _block(re.sub(r"\s*##\s*", "", body)) if len(body) <= _LONGEST_EXPANSION else None


@lru_cache(maxsize=2048)
def _block(body: str) -> Syntax | None:
    root = parse(plain(f"void f() {{ {body}; }}".encode()))
    return child(root.named_children[0], "body") if root.named_children else None


def multiplies(macro: Macro) -> bool:
    return _PRODUCT.search(macro.body) is not None


def spellings(unit: Unit, name: str) -> set[str]:
    """A name, and the file's macros that expand to something with that name in it."""
    found, size = {name}, 0
    while size < len(found):
        size, word = len(found), re.compile(rf"\b(?:{'|'.join(map(re.escape, found))})\b")
        found |= {own for own, macros in unit.macros.items() if any(word.search(m.body) for m in macros)}
    return found
