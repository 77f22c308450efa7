"""Gives names and members their values: variables, constants, template arguments, the hardware's indices."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from rewriters.cuda.source import types
from rewriters.cuda.source.resolver import Context, Deferred
from rewriters.cuda.source.syntax import Part, Syntax, child, last_name, path_of, text
from rewriters.cuda.source.types import Type
from rewriters.cuda.source.units import Declared, is_constant
from rewriters.cuda.walk import naming
from rewriters.cuda.walk.state import Walk
from rewriters.cuda.walk.trace import Frame, Provenance, Thing, Value
from rewriters.ir.graph import Op, Source
from rewriters.ir.tensors import Layout

_LIMITS = {
    **dict.fromkeys(("INT_MAX", "INT32_MAX"), types.INT),
    **dict.fromkeys(("UINT_MAX", "UINT32_MAX"), types.UNSIGNED),
}
_COOPERATIVE = {"group_index": "blockIdx", "thread_index": "threadIdx", "group_dim": "blockDim"}
_COOPERATIVE |= {"block_index": "blockIdx", "dim_blocks": "gridDim", "dim_threads": "blockDim"}
_RANKS_AND_SIZES = {
    "thread_rank": ("blockIdx", "threadIdx"),
    "block_rank": ("blockIdx", ""),
    "num_blocks": ("gridDim", ""),
    **dict.fromkeys(("size", "num_threads"), ("gridDim", "blockDim")),
}
_HIP_BUILT_IN = re.compile(r"hip(BlockIdx|ThreadIdx|BlockDim|GridDim)_([xyz])")
_DEEPEST_CONSTANT = 8


def of_name(walk: Walk, node: Syntax, frame: Frame) -> Value:
    path = path_of(node) or [Part(text(node))]
    name, context = path[-1].name, frame.context
    if len(path) == 1:
        if (variable := frame.variable(name)) and variable in walk.variables:
            return walk.variables[variable]
        if name in context.bindings:
            return _template_argument(walk, name, context.bindings[name], frame)
        if spelt := _HIP_BUILT_IN.fullmatch(name):
            return built_in(walk, spelt[1][0].lower() + spelt[1][1:], spelt[2])
        if name in _LIMITS or name == "warpSize":
            kind = _LIMITS.get(name)
            return walk.build.size(kind.most if kind else 32, kind or types.INT, static=True)
    owner = walk.resolver.find_type(path[:-1], context) if len(path) > 1 else None
    found = walk.resolver.lookup(path, owner, context, "value", lambda members: members.values)
    if found and found[0][0].statement.type == "field_declaration" and not is_constant(found[0][0]):
        note_field(walk, node, frame.this, name, frame)
        return member(walk, frame.this, name, frame)
    if found:
        return _declared_constant(walk, name, found, frame)
    if meaning := walk.function_or_macro(node, path, frame):
        return meaning
    # Capitals that nothing declares are a macro from the command line, unless they may be a member.
    is_defined_outside = (
        len(name) > 1 and name.isupper() and not (context.place.record or frame.variable(name))
    )
    if len(path) > 1 or naming.is_constant(name) or is_defined_outside:
        # It may come from a base class that is a template parameter.
        inherited = walk.resolver.lookup(path, types.UNKNOWN, context, "value", lambda m: m.values)
        if context.place.record and inherited and all(is_constant(found) for found, _ in inherited):
            return _declared_constant(walk, name, inherited, frame)
        return _unresolved_constant(walk, name, types.UNKNOWN)
    return member(walk, frame.this, name, frame)


def _template_argument(walk: Walk, name: str, meaning: object, frame: Frame) -> Value:
    if isinstance(meaning, Value):
        return meaning
    if not isinstance(meaning, Deferred):
        return walk.build.unknown(types.OPAQUE)
    kind = walk.resolver.type_of(meaning.type, meaning.context)
    return _constant(walk, meaning, name, kind, meaning.argument, meaning.context, frame)


def _declared_constant(
    walk: Walk, name: str, found: list[tuple[Declared, Mapping[str, Any]]], frame: Frame
) -> Value:
    values = []
    for declared, bindings in found[:3]:
        context = walk.resolver.context(declared.place, bindings)
        kind = walk.resolver.declared(declared.type, declared.declarator, context)
        kind = types.INT if declared.statement.type == "enumerator" else kind
        if kind.is_integer and not is_constant(declared):
            # A global variable, as in `__constant__` memory, holds whatever the host has put there.
            values.append(walk.globals.setdefault(declared, walk.build.fresh(name, kind)))
            continue
        source = declared.value if is_constant(declared) else None
        key = declared, *map(id, bindings.values())
        values.append(_constant(walk, key, name, kind, source, context, frame))
    if len({walk.build.constant(value) for value in values}) == 1:
        return values[0]
    return _unresolved_constant(walk, name, types.agreed([value.type for value in values]) or types.UNKNOWN)


def _constant(
    walk: Walk, key: object, name: str, kind: Type, source: Syntax | None, context: Context, frame: Frame
) -> Value:
    if key not in walk.constants:
        if source is not None and walk.constant_depth < _DEEPEST_CONSTANT:
            walk.constant_depth += 1
            there = replace(frame, context=context, scopes=[{}], observed=False, macro=None)
            value = walk.build.converted(walk.evaluate(source, there), kind)
            walk.constant_depth -= 1
            kind = value.type
            if value.static and (value.node in walk.build.exact or value.node.op is Op.MERGE):
                walk.constants[key] = walk.build.named(value, name)
        walk.constants.setdefault(key, _unresolved_constant(walk, name, kind))
    return walk.constants[key]


def _unresolved_constant(walk: Walk, name: str, kind: Type) -> Value:
    if name.endswith(("WARP_SIZE", "WarpSize")):
        return walk.build.size(32, kind if kind.is_integer else types.INT, name, static=True)
    if (name, kind) not in walk.constants:
        walk.constants[name, kind] = replace(walk.build.fresh(name, kind, Provenance.CONSTANT), static=True)
    return walk.constants[name, kind]


def of_field(walk: Walk, node: Syntax, frame: Frame) -> Value:
    owner, name = child(node, "argument"), last_name(child(node, "field"))
    if text(owner) in ("blockIdx", "threadIdx", "blockDim", "gridDim") and name in ("x", "y", "z"):
        return built_in(walk, text(owner), name)
    if (group := _COOPERATIVE.get(last_name(owner))) and text(owner).endswith("()") and name in tuple("xyz"):
        return built_in(walk, group, name)
    holder = walk.evaluate(owner, frame)
    note_field(walk, node, holder, name, frame)
    return member(walk, holder, name, frame)


def declared_field(walk: Walk, owner: Value, name: str) -> Declared | None:
    found = walk.resolver.members(_record_of(owner), name, lambda members: members.values)
    return found[0][0] if len(found) == 1 else None


def note_field(walk: Walk, use: Syntax, owner: Value, name: str, frame: Frame) -> None:
    if walk.trace.whole and frame.observed and (field := declared_field(walk, owner, name)):
        walk.trace.fields[use] = field


def built_in(walk: Walk, variable: str, axis: str) -> Value:
    """With no launch in sight, a grid is open and a block has an ordinary size."""
    build, key = walk.build, f"{variable}.{axis}"
    if key not in walk.hardware:
        if variable in ("blockIdx", "threadIdx"):
            extent = built_in(walk, "gridDim" if variable == "blockIdx" else "blockDim", axis)
            value = build.index(extent, Source.PROGRAM if variable == "blockIdx" else Source.LANE)
        elif variable == "gridDim":
            value = build.grid_extent(axis)
        else:
            value = build.block_extent(axis)
        walk.hardware[key] = value
    if variable.endswith("Dim"):
        build.graph.extents.add(walk.hardware[key].node.number)
    return walk.hardware[key]


def of_group(walk: Walk, group: str, method: str) -> Value | None:
    """A cooperative group's ranks and sizes, along its first axis. A grid's are 64-bit."""
    build, on_grid = walk.build, group == "grid_group"
    if group not in ("grid_group", "thread_block") or method not in _RANKS_AND_SIZES:
        return None
    block, thread = _RANKS_AND_SIZES[method]
    if not on_grid:
        return built_in(walk, thread, "x") if thread else None
    whole = build.converted(built_in(walk, block, "x"), types.SIZE)
    if thread:
        whole = build.arithmetic(Op.MULTIPLY, whole, built_in(walk, "blockDim", "x"))
    return build.arithmetic(Op.ADD, whole, built_in(walk, thread, "x")) if thread == "threadIdx" else whole


def member(walk: Walk, owner: Value, name: str, frame: Frame) -> Value:
    thing = owner.thing or Thing("")
    if name not in thing.fields:
        label = f"{thing.label}.{name}" if thing.label not in ("", "this", "value") else name
        found = walk.resolver.members(_record_of(owner), name, lambda members: members.values)
        if found and is_constant(found[0][0]):
            return _declared_constant(walk, name, found, frame)
        kind = field_type(walk, owner, name)
        provenance = thing.origin if name in ("x", "y", "z", "w") else None
        value = walk.build.fresh(label, kind, provenance)
        if walk.trace.whole and kind.is_integer and kind.bits == 32:
            walk.build.suspect.add(value.node)  # another function's fix may widen it
        if value.thing and name in ("shape", "sizes"):
            value.thing.layout = layout_of(thing)
        in_place = bool(found) and found[0][0].declarator.array
        thing.fields[name] = replace(value, on_chip=value.on_chip or owner.on_chip or in_place)
    return thing.fields[name]


def layout_of(thing: Thing) -> Layout:
    thing.layout = thing.layout or Layout(thing.label)
    return thing.layout


def field_type(walk: Walk, owner: Value, name: str) -> Type:
    if owner.type.name in ("dim3", "vector type") and owner.type.element:
        return owner.type.element
    if owner.type.name == "buffer_info" and name in ("size", "shape", "strides"):  # pybind11's
        return types.LONG if name == "size" else Type(types.Sort.RECORD, element=types.LONG, name="array")
    kind = walk.resolver.member_type(_record_of(owner), name)
    return types.pointer_to(types.UNKNOWN) if kind.is_unknown and naming.is_pointer(name) else kind


def _record_of(owner: Value) -> Type:
    return owner.type.element if owner.type.is_pointer and owner.type.element else owner.type
