"""Gives names and members their values: variables, constants, template arguments, the hardware's indices."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from rewriters.cuda import naming, types
from rewriters.cuda.builder import Builder
from rewriters.cuda.resolver import Context, Deferred, Resolver
from rewriters.cuda.syntax import Part, Syntax, child, last_name, path_of, remembered, text
from rewriters.cuda.trace import Frame, Provenance, Thing, Value, Variable
from rewriters.cuda.types import Type
from rewriters.cuda.units import Declared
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


class Lookups(ABC):
    def __init__(self, resolver: Resolver, build: Builder) -> None:
        self.resolver, self.build, self.trace = resolver, build, build.trace
        self.variables: dict[Variable, Value] = {}
        self.hardware: dict[str, Value] = {}  # `blockIdx.x` and its like, in the current launch
        self._constants: dict[object, Value] = {}
        self._constant_depth = 0

    @abstractmethod
    def evaluate(self, node: Syntax | None, frame: Frame) -> Value: ...

    @abstractmethod
    def function_or_macro(self, node: Syntax, path: list[Part], frame: Frame) -> Value | None: ...

    def name(self, node: Syntax, frame: Frame) -> Value:
        path = path_of(node) or [Part(text(node))]
        name, context = path[-1].name, frame.context
        if len(path) == 1:
            if (variable := frame.variable(name)) and variable in self.variables:
                return self.variables[variable]
            if name in context.bindings:
                return self._template_argument(name, context.bindings[name], frame)
            if spelt := _HIP_BUILT_IN.fullmatch(name):
                return self.built_in(spelt[1][0].lower() + spelt[1][1:], spelt[2])
            if name in _LIMITS or name == "warpSize":
                kind = _LIMITS.get(name)
                return self.build.size(kind.most if kind else 32, kind or types.INT, static=True)
        owner = self.resolver.find_type(path[:-1], context) if len(path) > 1 else None
        found = self.resolver.lookup(path, owner, context, "value", lambda members: members.values)
        if found and found[0][0].statement.type == "field_declaration" and not is_constant(found[0][0]):
            self.note_field(node, frame.this, name, frame)
            return self.member(frame.this, name, frame)
        if found:
            return self._declared_constant(name, found, frame)
        if meaning := self.function_or_macro(node, path, frame):
            return meaning
        if len(path) > 1 or naming.is_constant(name):
            # It may come from a base class that is a template parameter.
            inherited = self.resolver.lookup(path, types.UNKNOWN, context, "value", lambda m: m.values)
            if context.place.record and inherited and all(is_constant(found) for found, _ in inherited):
                return self._declared_constant(name, inherited, frame)
            return self._unresolved_constant(name, types.UNKNOWN)
        return self.member(frame.this, name, frame)

    def _template_argument(self, name: str, meaning: object, frame: Frame) -> Value:
        if isinstance(meaning, Value):
            return meaning
        if not isinstance(meaning, Deferred):
            return self.build.unknown(types.OPAQUE)
        kind = self.resolver.type_of(meaning.type, meaning.context)
        return self._constant(meaning, name, kind, meaning.argument, meaning.context, frame)

    def _declared_constant(
        self, name: str, found: list[tuple[Declared, Mapping[str, Any]]], frame: Frame
    ) -> Value:
        values = []
        for declared, bindings in found[:3]:
            context = self.resolver.context(declared.place, bindings)
            kind = self.resolver.declared(declared.type, declared.declarator, context)
            kind = types.INT if declared.statement.type == "enumerator" else kind
            source = declared.value if is_constant(declared) else None
            values.append(
                self._constant((declared, *map(id, bindings.values())), name, kind, source, context, frame)
            )
        if len({self.build.constant(value) for value in values}) == 1:
            return values[0]
        return self._unresolved_constant(
            name, types.agreed([value.type for value in values]) or types.UNKNOWN
        )

    def _constant(
        self, key: object, name: str, kind: Type, source: Syntax | None, context: Context, frame: Frame
    ) -> Value:
        if key not in self._constants:
            if source is not None and self._constant_depth < _DEEPEST_CONSTANT:
                self._constant_depth += 1
                there = replace(frame, context=context, scopes=[{}], observed=False, macro=None)
                value = self.build.converted(self.evaluate(source, there), kind)
                self._constant_depth -= 1
                kind = value.type
                if value.static and (value.node in self.build.exact or value.node.op is Op.MERGE):
                    self._constants[key] = self.build.named(value, name)
            self._constants.setdefault(key, self._unresolved_constant(name, kind))
        return self._constants[key]

    def _unresolved_constant(self, name: str, kind: Type) -> Value:
        if name.endswith(("WARP_SIZE", "WarpSize")):
            return self.build.size(32, kind if kind.is_integer else types.INT, name, static=True)
        if (name, kind) not in self._constants:
            self._constants[name, kind] = replace(
                self.build.fresh(name, kind, Provenance.CONSTANT), static=True
            )
        return self._constants[name, kind]

    def field(self, node: Syntax, frame: Frame) -> Value:
        owner, name = child(node, "argument"), last_name(child(node, "field"))
        if text(owner) in ("blockIdx", "threadIdx", "blockDim", "gridDim") and name in ("x", "y", "z"):
            return self.built_in(text(owner), name)
        if (
            (group := _COOPERATIVE.get(last_name(owner)))
            and text(owner).endswith("()")
            and name in tuple("xyz")
        ):
            return self.built_in(group, name)
        holder = self.evaluate(owner, frame)
        self.note_field(node, holder, name, frame)
        return self.member(holder, name, frame)

    def declared_field(self, owner: Value, name: str) -> Declared | None:
        found = self.resolver.members(_record_of(owner), name, lambda members: members.values)
        return found[0][0] if len(found) == 1 else None

    def note_field(self, use: Syntax, owner: Value, name: str, frame: Frame) -> None:
        if self.trace.whole and frame.observed and (field := self.declared_field(owner, name)):
            self.trace.fields[use] = field

    def built_in(self, variable: str, axis: str) -> Value:
        """With no launch in sight, a grid is open and a block has an ordinary size."""
        build, key = self.build, f"{variable}.{axis}"
        if key not in self.hardware:
            if variable in ("blockIdx", "threadIdx"):
                extent = self.built_in("gridDim" if variable == "blockIdx" else "blockDim", axis)
                value = build.index(extent, Source.PROGRAM if variable == "blockIdx" else Source.LANE)
            elif variable == "gridDim":
                value = build.grid_extent(axis)
            else:
                value = build.block_extent(axis)
            self.hardware[key] = value
        return self.hardware[key]

    def of_group(self, group: str, method: str) -> Value | None:
        """A cooperative group's ranks and sizes, along its first axis. A grid's are 64-bit."""
        build, on_grid = self.build, group == "grid_group"
        if group not in ("grid_group", "thread_block") or method not in _RANKS_AND_SIZES:
            return None
        block, thread = _RANKS_AND_SIZES[method]
        if not on_grid:
            return self.built_in(thread, "x") if thread else None
        whole = build.converted(self.built_in(block, "x"), types.SIZE)
        if thread:
            whole = build.arithmetic(Op.MULTIPLY, whole, self.built_in("blockDim", "x"))
        return build.arithmetic(Op.ADD, whole, self.built_in(thread, "x")) if thread == "threadIdx" else whole

    def member(self, owner: Value, name: str, frame: Frame) -> Value:
        thing = owner.thing or Thing("")
        if name not in thing.fields:
            label = f"{thing.label}.{name}" if thing.label not in ("", "this", "value") else name
            found = self.resolver.members(_record_of(owner), name, lambda members: members.values)
            if found and is_constant(found[0][0]):
                return self._declared_constant(name, found, frame)
            kind = self.field_type(owner, name)
            provenance = Provenance.LOADED if thing.loaded and name in ("x", "y", "z", "w") else None
            value = self.build.fresh(label, kind, provenance)
            if self.trace.whole and kind.is_integer and kind.bits == 32:
                self.build.suspect.add(value.node)  # another function's fix may widen it
            if value.thing and name in ("shape", "sizes"):
                value.thing.layout = self.layout(thing)
            in_place = bool(found) and found[0][0].declarator.array
            thing.fields[name] = replace(value, on_chip=value.on_chip or owner.on_chip or in_place)
        return thing.fields[name]

    @staticmethod
    def layout(thing: Thing) -> Layout:
        thing.layout = thing.layout or Layout(thing.label)
        return thing.layout

    def field_type(self, owner: Value, name: str) -> Type:
        if owner.type.name in ("dim3", "vector type") and owner.type.element:
            return owner.type.element
        kind = self.resolver.member_type(_record_of(owner), name)
        return types.pointer_to(types.UNKNOWN) if kind.is_unknown and naming.is_pointer(name) else kind


def _record_of(owner: Value) -> Type:
    return owner.type.element if owner.type.is_pointer and owner.type.element else owner.type


@remembered
def is_constant(declared: Declared) -> bool:
    """Whether it is a constant of the program, and no part of an object."""
    statement = declared.statement
    words = (b"static", b"constexpr") if declared.place.record else (b"const", b"constexpr")
    return statement.type == "enumerator" or any(part.text in words for part in statement.children[:4])
