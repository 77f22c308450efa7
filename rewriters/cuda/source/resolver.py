"""Looks names up by C++'s scopes, and turns the spelling of a type into a `Type`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from rewriters.cuda.source import types
from rewriters.cuda.source.project import Project
from rewriters.cuda.source.syntax import (
    Declarator,
    Part,
    Syntax,
    child,
    declarator,
    items,
    path_of,
    remembered,
    text,
)
from rewriters.cuda.source.types import Sort, Type
from rewriters.cuda.source.units import Declared, Function, Members, Place, Record, Unit
from rewriters.inputs import Memo

_DEEPEST_ALIAS = 12
_STEPS_FOR_A_TYPE = 300
_SAME_TYPE = re.compile(r"(?:remove_(?:cv|const|reference|cvref)|decay|type_identity)_t")
_CONTAINERS = re.compile(r"(?:\w*_u?)?vector|[aA]rray|span|ArrayRef|(?:unique|shared)_ptr")
_CONSTANTS = ("integral_constant", "constant", "Int", "C")

Item = TypeVar("Item", bound=Declared | Record | Function)


@dataclass(eq=False, slots=True)
class Context:
    """What a name can mean at one place. A binding is a type, a `Deferred` or the walker's value."""

    place: Place
    bindings: Mapping[str, Any]

    def binding(self, name: str, meaning: object) -> Context:
        return Context(self.place, {**self.bindings, name: meaning})


@dataclass(eq=False, slots=True)
class Deferred:
    """A template parameter that is a value: its declared type, and its argument if that is known."""

    type: Syntax | None
    argument: Syntax | None
    context: Context


@dataclass(eq=False, slots=True)
class LazyType:
    """A template argument that is a type. Few of them are ever looked at."""

    argument: Syntax
    context: Context
    resolved: Type | None = None


@remembered
def parameter_name(parameter: Syntax) -> str:
    if is_type_parameter(parameter):
        names = [part for part in parameter.named_children if part.type == "type_identifier"]
        return text(child(parameter, "name") or (names[0] if names else None))
    return declarator(child(parameter, "declarator")).name


@remembered
def is_type_parameter(parameter: Syntax) -> bool:
    return "type_parameter" in parameter.type or parameter.type.startswith("template_template")


class Resolver:
    def __init__(self, project: Project) -> None:
        self.project = project
        self._depth = self._steps = 0
        self._unbound: dict[Place, dict[str, Any]] = {}
        self._in_namespaces = Memo(project.inputs, self._namespace_members)
        self._bases: dict[object, tuple[list[Type], object]] = {}
        self._signatures: dict[Function, list[Type]] = {}
        self._homes: dict[Function, Place] = {}
        self._instances: dict[object, tuple[Type, object]] = {}

    def forget(self) -> None:
        """Between files, so that what the limits on depth cut off does not depend on the files before."""
        self._instances.clear()
        self._bases.clear()
        self._signatures.clear()

    def context(self, place: Place, known: Mapping[str, Any] | None = None) -> Context:
        """Template parameters that `known` does not bind are unresolved, and hide their namesakes outside."""
        if place not in self._unbound:
            self._unbound[place] = self._parameters_around(place)
        return Context(place, {**self._unbound[place], **known} if known else self._unbound[place])

    @staticmethod
    def _parameters_around(place: Place) -> dict[str, Any]:
        bindings: dict[str, Any] = {}
        context = Context(place, bindings)
        outer: Place | None = place
        while outer is not None:
            for parameter in outer.template:
                name = parameter_name(parameter)
                unresolved = Type(Sort.UNKNOWN, name=name)
                unbound = Deferred(child(parameter, "type"), None, context)
                bindings.setdefault(name, unresolved if is_type_parameter(parameter) else unbound)
            outer = outer.record.place if outer.record else None
        return bindings

    def inside(self, function: Function, known: Mapping[str, Any] | None = None) -> Context:
        """A method that is defined outside its class still sees the class's members."""
        context = self.context(function.place, known)
        qualifier = path_of(function.declarator.core)[:-1]
        if qualifier and (owner := self.named(qualifier, context).record):
            if function not in self._homes:
                self._homes[function] = replace(function.place, record=owner)
            return self.context(self._homes[function], known)
        return context

    def bound(self, place: Place, arguments: Sequence[Syntax], caller: Context) -> dict[str, Any]:
        """The template parameters of `place` that explicit arguments bind."""
        return {
            parameter_name(parameter): LazyType(argument, caller)
            if is_type_parameter(parameter)
            else Deferred(child(parameter, "type"), argument, caller)
            for parameter, argument in zip(place.template, arguments, strict=False)
            if "variadic" not in parameter.type
        }

    def with_defaults(self, place: Place, bindings: dict[str, Any]) -> dict[str, Any]:
        for parameter in place.template:
            default = child(parameter, "default_type") or child(parameter, "default_value")
            if default is not None and parameter_name(parameter) not in bindings:
                only = Place(place.unit, place.namespace, place.record, (parameter,))
                bindings |= self.bound(only, [default], self.context(place, bindings))
        return bindings

    def parameter_types(self, function: Function) -> list[Type]:
        if function not in self._signatures:
            context = self.inside(function)
            self._signatures[function] = [
                self.declared(child(parameter, "type"), declarator(child(parameter, "declarator")), context)
                for parameter in function.parameters
            ]
        return self._signatures[function]

    def declared(self, specifier: Syntax | None, found: Declarator, context: Context) -> Type:
        return types.pointer_to(self.type_of(specifier, context), found.pointers)

    def type_of(self, node: Syntax | None, context: Context) -> Type:
        self._steps = self._steps + 1 if self._depth else 0
        if node is None or self._depth > _DEEPEST_ALIAS or self._steps > _STEPS_FOR_A_TYPE:
            return types.UNKNOWN
        self._depth += 1
        try:
            if node.type == "type_descriptor":
                return self.declared(child(node, "type"), declarator(child(node, "declarator")), context)
            if node.type in ("primitive_type", "sized_type_specifier"):
                return types.built_in(text(node)) or types.UNKNOWN
            named = child(node, "name") if node.type.endswith("_specifier") else node
            return self.named(path, context) if (path := path_of(named)) else types.UNKNOWN
        finally:
            self._depth -= 1

    def named(self, path: Sequence[Part], context: Context) -> Type:
        name = path[-1].name
        return self.find_type(path, context) or types.by_name(name) or Type(Sort.UNKNOWN, name=name)

    def find_type(self, path: Sequence[Part], context: Context) -> Type | None:
        """None where the name is not known to be a type."""
        *qualifier, last = path
        if not qualifier and last.name in context.bindings:
            return self.bound_type(context.bindings[last.name])
        owner = self.find_type(qualifier, context) if qualifier else None
        if owner is None and (known := types.built_in(last.name) or self._library_type(last, context)):
            return known
        found = self.lookup(path, owner, context, "type", lambda members: members.types)
        if not found and not qualifier:
            macros = self.project.macro(context.place.unit, last.name)
            spelt = [types.built_in(macro.body) for macro in macros]
            if spelt and all(spelt):
                return types.agreed([kind for kind in spelt if kind])
        kinds = [self._instance(item, bindings, last, context) for item, bindings in found[:4]]
        return types.agreed(kinds) or self._foreign_type(last, context)

    def bound_type(self, meaning: object) -> Type | None:
        if type(meaning) is LazyType:
            meaning.resolved = meaning.resolved or self.type_of(meaning.argument, meaning.context)
            return meaning.resolved
        return meaning if type(meaning) is Type else None

    def _library_type(self, part: Part, context: Context) -> Type | None:
        if not part.arguments:
            return None
        if _SAME_TYPE.fullmatch(part.name):
            return self.type_of(part.arguments[0], context)
        if part.name == "conditional_t":
            return types.agreed([self.type_of(argument, context) for argument in part.arguments[1:]])
        if part.name in _CONSTANTS:
            return self._constant(part.arguments, context)
        return None

    def _constant(self, arguments: Sequence[Syntax], context: Context) -> Type | None:
        """`integral_constant<T, v>` and its like: an integer whose value is part of its type."""
        node: Syntax | None = arguments[-1]
        kind = self.type_of(arguments[0], context) if len(arguments) == 2 else None
        for _ in range(_DEEPEST_ALIAS):
            meaning = context.bindings.get(text(node))
            if node is not None and text(node).startswith("static_cast") and node.type == "call_expression":
                kind = kind or self.type_of(path_of(child(node, "function"))[-1].arguments[0], context)
                node = next(iter(items(child(node, "arguments"))), None)
            elif isinstance(meaning, Deferred):
                kind = kind or self.type_of(meaning.type, context)
                node, context = meaning.argument, meaning.context
        value, own = types.literal(text(node)) or (None, types.INT)
        kind = kind or own
        return replace(kind, name="constant", constant=value) if kind.is_integer or kind.is_unknown else None

    def _foreign_type(self, part: Part, context: Context) -> Type | None:
        if part.name in ("Tensor", "TensorView") and not part.arguments:
            return types.TENSOR
        if part.name in ("grid_group", "thread_block"):
            return Type(Sort.RECORD, name=part.name)
        if part.arguments and (_CONTAINERS.fullmatch(part.name) or part.name.endswith(types.ACCESSORS)):
            return Type(Sort.RECORD, element=self.type_of(part.arguments[0], context), name=part.name)
        if "Accessor" in part.name and part.arguments:
            return Type(Sort.RECORD, name=part.name)
        return Type(Sort.RECORD, element=types.LONG, name="array") if part.name == "IntArrayRef" else None

    def _instance(
        self, item: Declared | Record, outer: Mapping[str, Any], part: Part, caller: Context
    ) -> Type:
        if part.arguments and item.place.template:
            given = {**outer, **self.bound(item.place, part.arguments, caller)}
            return self._bound_instance(item, self.with_defaults(item.place, given))
        key = item, *map(id, outer.values())
        if key not in self._instances:
            self._instances[key] = (
                self._bound_instance(item, outer),
                outer,
            )  # kept, so that no id is used again
        return self._instances[key][0]

    def _bound_instance(self, item: Declared | Record, bindings: Mapping[str, Any]) -> Type:
        if isinstance(item, Record):
            return Type(Sort.RECORD, name=item.name, record=item, bindings=bindings)
        return self.declared(item.type, item.declarator, self.context(item.place, bindings))

    def lookup(
        self,
        path: Sequence[Part],
        owner: Type | None,
        context: Context,
        kind: str,
        table: Callable[[Members], Mapping[str, Sequence[Item]]],
    ) -> list[tuple[Item, Mapping[str, Any]]]:
        """The declarations that a name may mean, each with its class's template arguments.

        `owner` is the type that the path's qualifier names, if it names one.
        """
        name, unit = path[-1].name, context.place.unit
        if owner is not None:
            if owner.record or kind == "function" or name in ("type", "value", "value_type"):
                return self.members(owner, name, table)
            # A template parameter's member: what every record in sight means by that name.
            records = self.project.records_with(unit, name)
            return [(item, {}) for record in records for item in table(record.members).get(name, ())]
        record = context.place.record if len(path) == 1 else None
        while record is not None:
            own = Type(Sort.RECORD, record=record, bindings=context.bindings)
            if found := self.members(own, name, table):
                return found
            record = record.place.record
        qualifier = tuple([part.name for part in path[:-1]])
        return self._in_namespaces[unit, context.place.namespace, qualifier, name, kind]

    def _namespace_members(
        self, key: tuple[Unit, tuple[str, ...], tuple[str, ...], str, str]
    ) -> list[tuple[Any, Mapping[str, Any]]]:
        unit, namespace, qualifier, name, kind = key
        for nearby in (False, True):
            units = self.project.declaring(unit, kind, name, nearby=nearby)
            candidates = [
                item for other in units for item in getattr(other.members, f"{kind}s").get(name, ())
            ]
            if visible := _visible(candidates, qualifier, namespace, nearby):
                return [(item, {}) for item in visible]
        return []

    def members(
        self, owner: Type, name: str, table: Callable[[Members], Mapping[str, Sequence[Item]]]
    ) -> list[tuple[Item, Mapping[str, Any]]]:
        for kind in self.lineage(owner):
            if kind.record and (found := table(kind.record.members).get(name)):
                return [(item, kind.bindings) for item in found]
        return []

    def lineage(self, owner: Type) -> Iterator[Type]:
        """The record, then its bases."""
        order = [owner]
        for kind in order:
            yield kind
            if kind.record and kind.record.bases and len(order) < _DEEPEST_ALIAS:
                order += self._bases_of(kind.record, kind.bindings)

    def _bases_of(self, record: Record, bindings: Mapping[str, Any]) -> list[Type]:
        key = record, id(bindings)
        if key not in self._bases:
            context = self.context(record.place, bindings)
            self._bases[key] = [], bindings  # a base that names the record's own members ends here
            self._bases[key] = [self.type_of(base, context) for base in record.bases], bindings
        return self._bases[key][0]

    def record_using(self, members: set[str], context: Context) -> Type | None:
        """For a template parameter with no instantiation in sight: the record that has all these members."""
        telling = min(members, key=lambda name: (-len(name), name))
        units = dict.fromkeys(r.place.unit for r in self.project.records_with(context.place.unit, telling))
        kinds = [Type(Sort.RECORD, name=r.name, record=r) for unit in units for r in unit.records]
        fitting = [kind for kind in kinds if all(self.members(kind, n, lambda m: m.values) for n in members)]
        widths = {tuple(self.member_type(kind, name).width for name in sorted(members)) for kind in fitting}
        return fitting[0] if len(widths) == 1 else None

    def member_type(self, owner: Type, name: str) -> Type:
        kinds = [
            self.declared(found.type, found.declarator, self.context(found.place, bindings))
            for found, bindings in self.members(owner, name, lambda members: members.values)
        ]
        return types.agreed(kinds) or types.UNKNOWN


def _visible(
    candidates: list[Item], qualifier: Sequence[str], namespace: Sequence[str], strict: bool
) -> list[Item]:
    """Those of the innermost enclosing namespace; else any that a `using namespace` could bring in."""
    for depth in range(len(namespace), -1, -1):
        wanted = (*namespace[:depth], *qualifier)
        if found := [item for item in candidates if item.place.namespace == wanted]:
            return found
    if strict:
        return []
    return [item for item in candidates if not qualifier or qualifier[-1] in item.place.namespace]
