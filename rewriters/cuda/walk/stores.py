"""Puts a value into a variable, a field or an array, and notes what its new holder shows of it."""

import re

from rewriters.cuda.source import types
from rewriters.cuda.source.syntax import Syntax, bare, child, last_name, operator, text
from rewriters.cuda.source.types import Type
from rewriters.cuda.walk import names, naming
from rewriters.cuda.walk.state import Walk
from rewriters.cuda.walk.trace import Frame, Value, Variable
from rewriters.ir.graph import Use


def assign(walk: Walk, target: Syntax, value: Value, frame: Frame, source: Syntax | None = None) -> Value:
    target, name = bare(target), last_name(bare(target))
    variable = frame.variable(name) if target.type == "identifier" else None
    if variable is not None:
        walk.variables[variable] = stored_value(walk, value, variable.type, name, source, frame)
        return walk.noted(target, walk.variables[variable], frame)
    if target.type not in ("identifier", "field_expression") or _is_macro(walk, text(target), frame):
        on_host = frame.observed and not frame.on_device
        stored = walk.build.converted(value, walk.evaluate(target, frame).type, source if on_host else None)
        hold(walk, array_of(target, frame), stored, frame)
        array = child(target, "argument") if on_host and not walk.trace.whole else None
        holder = walk.trace.values.get(child(array, "argument") or target)
        if (
            holder
            and stored.type.is_integer
            and (field := names.declared_field(walk, holder, last_name(array)))
        ):
            walk.build.into_field(stored, field)
        return stored
    owner = walk.evaluate(child(target, "argument"), frame) if child(target, "argument") else frame.this
    names.note_field(walk, target, owner, name, frame)
    return walk.noted(target, set_field(walk, owner, name, value, source, frame), frame)


def hold(walk: Walk, array: Variable | None, value: Value, frame: Frame) -> None:
    is_a_product = value.node in walk.build.suspect and value.type.width.narrow
    if array and is_a_product and frame.on_device and not walk.trace.whole:
        walk.held[array] = value


def array_of(element: Syntax, frame: Frame) -> Variable | None:
    return (
        frame.variable(text(element).partition("[")[0].strip())
        if element.type == "subscript_expression"
        else None
    )


def _is_macro(walk: Walk, name: str, frame: Frame) -> bool:
    return naming.is_constant(name) and bool(walk.resolver.project.macro(frame.context.place.unit, name))


def set_field(
    walk: Walk, owner: Value, name: str, value: Value, source: Syntax | None, frame: Frame
) -> Value:
    value = stored_value(walk, value, names.field_type(walk, owner, name), name, source, frame)
    walk.build.named_offset(value)
    walk.trace.leaves_the_chain |= value.node in walk.build.suspect
    if (
        frame.observed
        and source
        and value.type.is_integer
        and (field := names.declared_field(walk, owner, name))
    ):
        if value.type.bits == 32:
            walk.trace.stored_in[source] = field
        if not (walk.trace.whole or frame.on_device):
            walk.build.into_field(value, field)
        elif not frame.on_device and value.type == types.INT:  # which nothing wraps on purpose
            walk.build.sink(Use.WIDENING, value)
    if walk.trace.whole and source is not None and source.parent and operator(source.parent):
        walk.trace.handed.append(value.node)
    if owner.type.name != "dim3" and re.search("size|range|bytes|len|numel|count|num_|stride", name.lower()):
        walk.build.narrowing(value)
    if owner.type.name == "dim3":
        walk.build.graph.extents.add(value.node.number)
    if owner.thing:
        owner.thing.fields[name] = value
    return value


def stored_value(
    walk: Walk, value: Value, kind: Type, name: str, source: Syntax | None, frame: Frame
) -> Value:
    value = walk.build.converted(value, kind, source if frame.observed else None)
    if frame.observed and not value.type.is_pointer and frame.function.on_host and naming.is_count(name):
        uses = re.findall(rb"\b%s\b(\s*%%\s*\d)?" % re.escape(name.encode()), frame.function.code)[1:]
        if not (uses and all(uses)):  # or else it only tests alignment
            walk.build.sink(Use.SIZE, value, f"only its name says that `{name}` is a size")
    value = walk.build.named(value, name)
    if walk.trace.whole and frame.observed and source is not None:
        walk.trace.stored.setdefault(source, value)
    return value
