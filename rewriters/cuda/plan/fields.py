"""Widens a field of a record, with every place in the tree that reads or writes it."""

import re
from collections.abc import Iterator

from rewriters.cuda.files import HEADER_SUFFIXES
from rewriters.cuda.plan import storage
from rewriters.cuda.plan.facts import Facts
from rewriters.cuda.plan.interfaces import declared_in, meeting
from rewriters.cuda.plan.steps import Field, Objection, Steps, Use, may_wrap
from rewriters.cuda.source.syntax import Syntax, child, declarator, enclosing, items, matches, sides, text
from rewriters.cuda.source.units import Declared, Function, Unit
from rewriters.findings import Edit

_MOST_FILES = 40
_MOST_FUNCTIONS = 60
_READERS_TRIED = 8
_NAMES = "[(field_identifier) (identifier)] @it"


def is_worked_with(facts: Facts, field: Declared) -> bool:
    """Whether a kernel makes an address or a bound of it."""
    functions = [function for function in _naming(facts, field) if function.on_device][:_READERS_TRIED]
    return any(
        inner.is_needed(use.parent or use if field.declarator.array else use)
        for inner in map(facts.of, functions)
        for use in _uses(inner, field)
    )


def needing_64_bits(facts: Facts, source: Syntax) -> Field | None:
    """The task for the field that a value is stored in, if an address or a bound depends on that."""
    field = facts.trace.stored_in.get(source)
    needed = field and (facts.is_needed_once_stored(source) or is_worked_with(facts, field))
    return Field(facts, field.statement, field) if field and needed else None


def widened(at: Field) -> Steps:
    facts, field, name = at.facts, at.field, at.field.declarator.name
    unit, kind = field.place.unit, facts.resolver.type_of(field.type, facts.resolver.context(field.place))
    functions = _naming(facts, field)
    if (
        kind.bits != 32
        or not _has_a_free_layout(facts, field)
        or not _is_all_in_sight(facts, field, functions)
    ):
        raise Objection(f"it is stored in the field `{name}`, whose type other code relies on")
    wide = "int64_t" if kind.signed else "uint64_t"
    yield from _retyped(field, wide)
    yield from declared_in(facts, unit, field.statement.start_byte, wide)
    for inner in map(facts.of, functions):
        for use in _uses(inner, field):
            if source := _source(use):
                if not kind.signed and not inner.not_negative(source):
                    raise may_wrap(source)
                yield from storage.given(inner, source, kind)
            if use.type not in ("field_designator", "field_initializer"):
                yield Use(meeting(inner, wide), use, kind.signed)


def _source(use: Syntax) -> Syntax | None:
    """What is stored there, if anything is."""
    if use.type == "field_initializer":
        return next(iter(items(items(use)[-1])), None)
    if use.type == "field_designator":
        return child(use.parent, "value")
    is_target = use.parent is not None and use.parent.type == "assignment_expression"
    return sides(use.parent)[1] if is_target and use.parent and sides(use.parent)[0] == use else None


def _units(facts: Facts, field: Declared) -> list[Unit]:
    """Those that see the record, and the headers that may count on an includer for it."""
    project, home = facts.project, field.place.unit.path
    folder = home.rpartition("/")[0] if home.endswith(HEADER_SUFFIXES) else None
    paths = [
        path
        for path in project.naming(field.declarator.name, home)
        if home in project.closure(path)
        or (path.endswith(HEADER_SUFFIXES) and path.rpartition("/")[0] == folder)
    ]
    return [project.unit(path) for path in paths[: _MOST_FILES + 1]]


def _naming(facts: Facts, field: Declared) -> list[Function]:
    name = re.escape(field.declarator.name.encode())
    member, word = re.compile(rb"(?:\.|->)\s*%s\b" % name), re.compile(rb"\b%s\b" % name)
    return [
        function
        for unit in _units(facts, field)
        for function in unit.functions
        if member.search(function.code)
        or (word.search(function.code) and facts.resolver.inside(function).place.record)
    ]


def _uses(facts: Facts, field: Declared) -> Iterator[Syntax]:
    """Also those whose object has a type that is not in sight."""
    for name in matches(facts.function.syntax, _NAMES):
        if text(name) != field.declarator.name or name.parent is None:
            continue
        if name.type == "field_identifier":
            if facts.trace.fields.get(name.parent, field) is field:
                yield name.parent
        elif facts.trace.fields.get(name) is field:
            yield name


def _is_all_in_sight(facts: Facts, field: Declared, functions: list[Function]) -> bool:
    units = _units(facts, field)
    if len(units) > _MOST_FILES or len(functions) > _MOST_FUNCTIONS or any(f.broken for f in functions):
        return False
    if any(function.place.unit.path not in facts.project.paths for function in functions):
        return False
    read = {(f.place.unit, name.start_byte) for f in functions for name in matches(f.syntax, _NAMES)}
    record = re.escape(field.place.record.name.encode() if field.place.record else b"")
    member = re.compile(
        rb"(?:\.|->|\b%s\s*::)\s*(%s)\b" % (record, re.escape(field.declarator.name.encode()))
    )
    return all(
        (unit, found.start(1)) in read and b"::" not in found[0]
        for unit in units
        for found in member.finditer(unit.code)
    )


def _has_a_free_layout(facts: Facts, field: Declared) -> bool:
    """Not where C, a file, a buffer of bytes or a union shares it."""
    record, unit, statement = field.place.record, field.place.unit, field.statement
    if record is None or not record.name or unit.path not in facts.project.paths:
        return False
    if re.search(rb'extern\s*"|__cplusplus|pragma\s+pack|packed', unit.code) or b":" in (
        statement.text or b""
    ).replace(b"::", b""):
        return False
    if any(outer.type == "union_specifier" for outer in enclosing(statement)):
        return False
    name = re.escape(record.name.encode())
    pinned = re.compile(
        rb"sizeof\s*\(\s*(?:struct\s+)?%s\b|[(<](?:const\s+)?%s\s*\*\s*[>)]|union[^}]*\b%s\b"
        % (name, name, name)
    )
    paths = facts.project.naming(record.name, unit.path)
    return not any(pinned.search(facts.project.source(path)) for path in paths)


def _retyped(field: Declared, wide: str) -> Iterator[Edit]:
    """`int a, b, c;` is split around it, since its neighbours keep their type and their order."""
    unit, specifier = field.place.unit, field.type
    parts = field.statement.children_by_field_name("declarator")
    if specifier is None or field.declarator.pointers or field.declarator.reference:
        raise Objection(f"`{field.declarator.name}` is no plain field")
    at = [declarator(part).core for part in parts].index(field.declarator.core)
    before = unit.code[field.statement.start_byte : specifier.start_byte].decode(errors="replace")
    if at == 0:
        yield Edit(unit.path, unit.span_of(specifier), replacement=wide)
    for position, kind in ((at, wide), (at + 1, text(specifier))):
        if 0 < position < len(parts):
            start = parts[position].start_byte
            comma = unit.code.rindex(b",", 0, start)
            if unit.source[comma + 1 : start].strip():
                raise Objection(f"`{field.declarator.name}` shares its declaration with a comment")
            gap = unit.gap_before(field.statement)
            yield Edit(unit.path, unit.span(comma, start), replacement=f";{gap}{before}{kind} ")
