"""Tells what a change to a file touches, so that results which read only its other parts are kept."""

from collections.abc import Iterator
from typing import Any

from rewriters.cuda.plan.style import casts_in
from rewriters.cuda.source.declared import KINDS, declared
from rewriters.cuda.source.project import INCLUDE
from rewriters.cuda.source.units import Unit
from rewriters.inputs import changed_words


def differences(path: str, before: bytes, now: bytes) -> Iterator[str]:
    for kind in KINDS:
        yield from (f"declaration {kind} {n.decode()}" for n in declared(before, kind) ^ declared(now, kind))
    both = _parts(Unit(path, before)), _parts(Unit(path, now))
    for part in both[0] | both[1]:
        old, new = (parts.get(part, []) for parts in both)
        if old != new:
            yield f"{part} {path}"
            if part.startswith("body"):
                yield from changed_words(b" ".join(old[::2]), b" ".join(new[::2]))


def _parts(unit: Unit) -> dict[str, list[Any]]:
    """None of them holds a position. The outline is all that can be known without entering a function."""
    outside = bytearray(unit.code)
    outline: list[Any] = [
        (name, m.parameters, m.body) for name, macros in unit.macros.items() for m in macros
    ]
    parts = {"includes": INCLUDE.findall(unit.source), "casts": [*casts_in(unit.source).items()]}
    for each in unit.functions:
        body = each.body or each.syntax
        outside[body.start_byte : body.end_byte] = b" " * (body.end_byte - body.start_byte)
        outline.append((each.name, each.is_kernel, each.on_device, each.on_host, each.gives_a_scalar_quickly))
        parts.setdefault(f"body {each.name}", []).extend((body.text, each.code))
        parts.setdefault(f"calls {each.name}", []).append(each.names())
    return parts | {"outline": [*outline, outside.split()]}
