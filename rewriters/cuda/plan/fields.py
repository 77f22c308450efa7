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
from rewriters.findings import Edit, Span

_MOST_FILES = 40
_MOST_FUNCTIONS = 60
_READERS_TRIED = 8
_PACKED = re.compile(rb"__cplusplus|pragma\s+pack|packed")
_PINS = (
    rb'extern\s*"|static_assert\s*\(\s*sizeof|sizeof\s*\(\s*(?:struct\s+)?NAME\b|\bauto[\s&]*\['
    rb"|[(<](?:const\s+)?NAME\s*\*\s*[>)]|union[^}]*\bNAME\b"
)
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
    users = project.naming(field.place.record.name, home) if field.place.record else []
    beside = {header for path in users if home in project.closure(path) for header in project.closure(path)}
    folder = home.rpartition("/")[0] if home.endswith(HEADER_SUFFIXES) else None
    paths = [
        path
        for path in project.naming(field.declarator.name, home)
        if home in project.closure(path)
        or (path.endswith(HEADER_SUFFIXES) and (path in beside or path.rpartition("/")[0] == folder))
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
    name = re.escape(field.declarator.name.encode())
    record = re.escape(field.place.record.name.encode() if field.place.record else b"")
    # A macro may compare it with a constant, which is the same in any width.
    member = re.compile(rb"(?:\.|->|\b%s\s*::)\s*(%s)\b(?!\s*[<>=!]=?\s*[A-Z0-9_]+\s*[&|)])" % (record, name))
    if any(
        (unit, m.start(1)) not in read or b"::" in m[0] for unit in units for m in member.finditer(unit.code)
    ):
        return False
    return not _is_named_bare(facts, field)


def _is_named_bare(facts: Facts, field: Declared) -> bool:
    """In another field's first value, or in a macro that its record's methods use."""
    record = field.statement.parent or field.statement
    texts = list(map(text, matches(record, "(field_declaration default_value: (_) @it)")))
    for word in set(re.findall(r"\b[A-Z]\w+", text(record))):
        texts += [macro.body for macro in facts.project.macro(field.place.unit, word)]
    return field.declarator.name in re.findall(r"\w+", " ".join(texts))


def _has_a_free_layout(facts: Facts, field: Declared) -> bool:
    """Not where C, a second definition, a buffer of bytes or a union shares it."""
    record, unit, statement = field.place.record, field.place.unit, field.statement
    if record is None or not record.name or unit.path not in facts.project.paths:
        return False
    in_a_union = any(outer.type == "union_specifier" for outer in enclosing(statement))
    if (
        in_a_union
        or _PACKED.search(unit.code)
        or any(p.type == "bitfield_clause" for p in statement.children)
    ):
        return False
    pinned = re.compile(_PINS.replace(b"NAME", re.escape(record.name.encode())))
    users = [facts.project.unit(path) for path in facts.project.naming(record.name, unit.path)[:_MOST_FILES]]
    twins = (r for user in users for r in user.records if r.name == record.name and r is not record)
    return not any(pinned.search(user.code) for user in users) and not any(
        field.declarator.name in twin.members.values for twin in twins
    )


def type_of(field: Declared) -> tuple[str, Span]:
    """What its retyping replaces."""
    return field.place.unit.path, _before(field, _position(field))


def _position(field: Declared) -> int:
    cores = [declarator(part).core for part in field.statement.children_by_field_name("declarator")]
    return cores.index(field.declarator.core)


def _before(field: Declared, position: int) -> Span:
    """The type, or the comma, before one of the names in its declaration."""
    unit, start = field.place.unit, field.statement.children_by_field_name("declarator")[position].start_byte
    if not position:
        return unit.span_of(field.type or field.statement)
    comma = unit.code.rindex(b",", 0, start)
    if unit.source[comma + 1 : start].strip():
        raise Objection(f"`{field.declarator.name}` shares its declaration with a comment")
    return unit.span(comma, start)


def _retyped(field: Declared, wide: str) -> Iterator[Edit]:
    """`int a, b, c;` is split around it, since its neighbours keep their type and their order."""
    unit, specifier, at = field.place.unit, field.type, _position(field)
    if specifier is None or field.declarator.pointers or field.declarator.reference:
        raise Objection(f"`{field.declarator.name}` is no plain field")
    words = unit.code[field.statement.start_byte : specifier.start_byte].decode(errors="replace")
    apart = f";{unit.gap_before(field.statement)}{words}"
    yield Edit(unit.path, _before(field, at), replacement=f"{apart}{wide} " if at else wide)
    if at + 1 < len(field.statement.children_by_field_name("declarator")):
        place = unit.path, _before(field, at + 1)
        yield Edit(*place, replacement=f"{apart}{text(specifier)} ", spared_by=(place,))
