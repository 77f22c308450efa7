"""Decides which function a call means, and enters it where that can tell something."""

from dataclasses import replace
from functools import partial
from typing import Any

from rewriters.cuda.source import types
from rewriters.cuda.source.syntax import (
    Part,
    Syntax,
    child,
    is_in_a_branch,
    items,
    text,
)
from rewriters.cuda.source.types import Sort, Type
from rewriters.cuda.source.units import Function
from rewriters.cuda.walk import expansions, launches, library, naming
from rewriters.cuda.walk.state import Walk
from rewriters.cuda.walk.trace import Callee, Closure, Frame, Provenance, Value
from rewriters.ir.graph import Use

_DEEPEST_CALL = 24
_CALLS_OF_ONE_FUNCTION = 4
_NODES_BEFORE_HELPERS_STOP = 5000
_CALLS_WITH_A_PRODUCT = 400
_NODES_BEFORE_ALL_CALLS_STOP = 30_000


def find_callee(walk: Walk, path: list[Part], owner: Value | None, frame: Frame) -> Callee | None:
    resolver, name, context = walk.resolver, path[-1].name, frame.context
    found: list[tuple[Function, Any]]
    if owner is not None:
        kind = owner.type.element if owner.type.is_pointer and owner.type.element else owner.type
        found = resolver.members(kind, name, lambda members: members.functions)
    else:
        scope = resolver.find_type(path[:-1], context) if len(path) > 1 else None
        found = resolver.lookup(path, scope, context, "function", lambda members: members.functions)
    on_chain = [function for function in walk.chain[1:] if function.name == name]
    if on_chain and not any(function in on_chain for function, _ in found):
        # A prototype, or an object of unknown type, may stand for it; another definition may not.
        defined = any(f.body and f.is_kernel == on_chain[0].is_kernel for f, _ in found)
        found = found if defined else [(on_chain[0], {})]
    if not found:
        return None
    own = owner is None and len(path) == 1 and found[0][0].place.record is not None
    return replace(expansions.callee_of(walk, found, path[-1], frame), this=frame.this if own else owner)


def enter(walk: Walk, node: Syntax, callee: Callee, arguments: list[Value], frame: Frame) -> Value | None:
    fitting = [
        (f, launches.deduced(walk, f, b, arguments)) for f, b in callee.functions if f.takes(len(arguments))
    ]
    if not fitting:
        return None
    if frame.observed and walk.slices is None:
        walk.trace.callees[node] = [(f, walk.resolver.parameter_types(f)) for f, _ in fitting]
    defined = [pair for pair in fitting if pair[0].body is not None]
    function, bindings = next((p for p in defined if p[0] in walk.chain[1:]), (defined or fitting)[0])
    configuration = next((part for part in node.children if part.type == "kernel_call_syntax"), None)
    if frame.observed and not frame.on_device:
        arguments = hand_on(walk, node, function, arguments)
    if configuration is not None:
        shape = [walk.evaluate(part, frame) for part in configuration.named_children]
        return launches.launch(walk, node, function, bindings, shape[:2], arguments, frame)
    overloads = {(f.place.unit.path, f.syntax.start_byte): (f, b) for f, b in reversed(defined)}
    if len(overloads) > 1 and function not in walk.chain:
        # The result is not known, but an offset that goes in is an offset in whichever takes it.
        for other, bound in overloads.values():
            if _takes_a_product(walk, other, arguments) and _is_worth_entering(walk, other, arguments):
                walk.calls_of[other] += 1
                walk.run(other, bound, arguments, callee.this, frame.on_device)
    elif _is_worth_entering(walk, function, arguments):
        walk.calls_of[function] += 1
        result = walk.run(function, bindings, arguments, callee.this, frame.on_device)
        sources = items(child(node, "arguments"))
        for at, value in walk.written.items() if not walk.trace.whole else ():
            variable = frame.variable(text(sources[at])) if at < len(sources) else None
            if variable and value.type.is_integer:
                walk.variables[variable] = value
        return result
    for argument, kind in zip(arguments, walk.resolver.parameter_types(function), strict=False):
        if kind.is_wide and len(fitting) == 1:
            walk.trace.handed.append(walk.build.converted(argument, kind).node)
    results = [result_type(walk, f, walk.resolver.inside(f, b)) for f, b in fitting]
    unknown = unknown_call(walk, node, function.name, callee.this, arguments, frame)
    return walk.build.converted(unknown, types.agreed(results) or types.UNKNOWN)


def hand_on(walk: Walk, call: Syntax, callee: Function, arguments: list[Value]) -> list[Value]:
    """The arguments as the callee takes them. A kernel, or a function of pointers, uses a count."""
    sources, kinds = items(child(call, "arguments")), walk.resolver.parameter_types(callee)
    works, taken = callee.is_kernel or any(value.type.is_pointer for value in arguments), list(arguments)
    for at, (source, argument, kind) in enumerate(zip(sources, arguments, kinds, strict=False)):
        if kind.is_wide and argument.type.is_wide and is_in_a_branch(call):
            walk.trace.wide_in_a_branch.add(argument.node.number)
        elif kind.is_integer and argument.type.is_integer and kind.bits == 32:
            taken[at] = walk.build.converted(argument, kind, source)
            if works:
                walk.build.hand_on(taken[at])
            if works and callee.body is None:
                walk.build.sink(Use.SIZE, taken[at])
        if works and kind.is_wide and not argument.type.is_wide:
            walk.build.hand_on(argument)
    return taken


def result_type(walk: Walk, function: Function, context: Any) -> Type:
    return types.pointer_to(walk.resolver.type_of(function.returns, context), function.declarator.pointers)


def _takes_a_product(walk: Walk, function: Function, arguments: list[Value]) -> bool:
    bound = (a for a, p in zip(arguments, function.parameters, strict=False) if "variadic" not in p.type)
    return any(value.node in walk.build.suspect and value.type.width.narrow for value in bound)


def _is_new(walk: Walk, function: Function, arguments: list[Value]) -> bool:
    """Whether no earlier call had these integers."""
    key = function, *(value.node.number for value in arguments if value.type.is_integer)
    new = key not in walk.seen
    walk.seen.add(key)
    return new


def _is_worth_entering(walk: Walk, function: Function, arguments: list[Value]) -> bool:
    if function.body is None or function in walk.stack:
        return False
    nodes, calls = len(walk.build.graph.nodes), walk.calls_of[function]
    if function in walk.chain or _takes_a_product(walk, function, arguments):
        if len(walk.stack) > _DEEPEST_CALL:
            walk.trace.gap = f"its helpers are nested more than {_DEEPEST_CALL} deep"
        elif calls >= _CALLS_WITH_A_PRODUCT or nodes > _NODES_BEFORE_ALL_CALLS_STOP:
            walk.trace.gap = f"not all of its calls of `{function.name}` are followed"
        else:
            return (
                function not in walk.chain
                or calls < _CALLS_OF_ONE_FUNCTION
                or _is_new(walk, function, arguments)
            )
        return False
    if any(map(partial(launches.is_kernel_on_chain, walk), arguments)) and not walk.launches:
        return calls < _CALLS_OF_ONE_FUNCTION
    if function.broken or nodes > _NODES_BEFORE_HELPERS_STOP or len(walk.stack) > _DEEPEST_CALL:
        return False
    if any(value.node in walk.build.suspect and not value.type.is_pointer for value in arguments):
        return calls < _CALLS_OF_ONE_FUNCTION * 4
    if library.CHECK.search(function.name) and b"numel" in function.code:
        return calls < _CALLS_OF_ONE_FUNCTION * 4
    if len(walk.stack) >= len(walk.chain) + 2 or not function.gives_a_scalar_quickly:
        return False
    kind = result_type(walk, function, walk.resolver.inside(function))
    small = (arguments[at].type for at in function.outputs if at < len(arguments))
    gives_out = function.on_device and any(each.is_integer or each.name == "vector type" for each in small)
    return gives_out or kind == types.DIM3 or kind.sort in (Sort.INTEGER, Sort.UNKNOWN, Sort.POINTER)


def unknown_call(
    walk: Walk, node: Syntax, name: str, owner: Value | None, arguments: list[Value], frame: Frame
) -> Value:
    build = walk.build
    if walk.trace.whole and not library.TAKES_NO_OFFSET.fullmatch(name):
        memory = owner is not None or any(value.type.is_pointer or value.thing for value in arguments)
        walk.trace.handed += [value.node for value in arguments if memory]
    for argument in arguments:
        if isinstance(argument.callee, Closure) and not argument.callee.calls:
            own = argument.callee.frame
            if dispatched := library.dispatched_type(name):
                own.context = own.context.binding(*dispatched)
            walk.run_closure(argument.callee, [])
    if arguments or (owner is None and frame.on_device):
        return build.unknown(label=name if naming.is_pointer(name) or naming.is_index(name) else "value")
    # An accessor gives the same size each time.
    thing = owner.thing if owner else None
    label = f"{thing.label}.{name}()" if thing and thing.label not in ("", "this") else f"{name}()"
    value = build.fresh(label, types.UNKNOWN, None if naming.is_index(name) else Provenance.SIZE)
    return thing.fields.setdefault(f"{name}()", value) if thing else value
