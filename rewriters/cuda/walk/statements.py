"""Walks a function's statements, once through every branch and loop."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress, takewhile
from operator import is_not
from typing import Any

from rewriters.cuda.source import types
from rewriters.cuda.source.syntax import (
    Syntax,
    bare,
    child,
    declarator,
    has_word,
    items,
    last_name,
    operator,
    remembered,
    text,
)
from rewriters.cuda.source.types import Sort, Type
from rewriters.cuda.source.units import Function
from rewriters.cuda.walk import expressions, helpers, launches, library, loops, naming, stores
from rewriters.cuda.walk.outline import EXITS, LOOPS
from rewriters.cuda.walk.state import Walk
from rewriters.cuda.walk.trace import Closure, Frame, Provenance, Value, Variable
from rewriters.ir.graph import Fact, Op, Use, facts_of

_CALLS_OF_ONE_CLOSURE = 3
_CALLS_WITH_A_PRODUCT = 64
_NEAR_THE_32_BIT_LIMIT = 2**30


def run(
    walk: Walk,
    function: Function,
    bindings: dict[str, Any],
    arguments: Sequence[Value],
    this: Value | None,
    device: bool,
) -> Value:
    build, context = walk.build, walk.resolver.inside(function, bindings)
    for spelt in function.float_types & context.bindings.keys() if function.place.template else ():
        if (kind := walk.resolver.bound_type(context.bindings[spelt])) and kind.is_unknown:
            context = context.binding(spelt, types.SOME_FLOAT)
    own = Type(Sort.RECORD, record=context.place.record, bindings=context.bindings)
    this = replace(this, type=own) if this and this.thing else build.fresh("this", own)
    observed = function is walk.trace.target
    frame = Frame(function, context, [{}], this, device or not function.on_host, observed)
    returns = helpers.result_type(walk, function, context)
    walk.stack.append(function)
    walk.trace.entered.add(function)
    _bind_parameters(
        walk,
        function.parameters,
        arguments,
        frame,
        takes_an_index=function.name == "operator()" and frame.on_device,
    )
    frame.passed_over = _passed_over(walk, frame)
    if observed:
        walk.trace.reached, walk.trace.returns = True, returns
    for initialisers in (part for part in items(function.syntax) if part.type == "field_initializer_list"):
        for initialiser in items(initialisers):
            name, *rest = items(initialiser)
            given = [(source, walk.evaluate(source, frame)) for source in items(rest[-1] if rest else None)]
            if len(given) == 1:
                stores.set_field(walk, this, text(name), given[0][1], given[0][0], frame)
    result = build.converted(_body(walk, function.body, frame), returns)
    walk.stack.pop()
    if observed and walk.trace.whole:
        walk.trace.result = result.node
    own_variables = ((at, frame.variable(name)) for at, name in function.outputs.items())
    walk.written = {at: walk.variables[each] for at, each in own_variables if each in walk.variables and each}
    given_out = [result, *walk.written.values()]
    given_out += [field for value in given_out[1:] if value.thing for field in value.thing.fields.values()]
    if any(value.node in build.suspect for value in given_out):
        walk.trace.returns_a_product |= observed
        walk.trace.leaves_the_chain |= not walk.stack
    if observed and function.on_host and naming.is_count(function.name):
        build.sink(Use.SIZE, result, f"only its name says that `{function.name}` gives a size")
    elif observed and naming.is_offset(function.name):
        build.sink(Use.ESCAPE, result, f"only its name says that `{function.name}` gives an offset")
    return result


def _passed_over(walk: Walk, frame: Frame) -> frozenset[Syntax]:
    if walk.slices is None:
        return frozenset()
    given = frame.scopes[0].items()
    values = {name: walk.variables[variable] for name, variable in given}
    names = {name for name, value in values.items() if value.callee or value.node in walk.build.suspect}
    if frame.function in walk.chain:
        rest = walk.chain[walk.chain.index(frame.function) :]
        return walk.slices.along(rest, names | walk.leads_on, walk.aim)
    if library.CHECK.search(frame.function.name):
        return frozenset()
    outputs = set(frame.function.outputs.values()) if frame.on_device else set()
    return walk.slices.in_a_helper(frame.function, names | outputs)


def run_closure(walk: Walk, closure: Closure, arguments: Sequence[Value]) -> Value:
    closure.calls += 1
    has_a_product = any(value.node in walk.build.suspect for value in arguments)
    if closure.calls > (
        _CALLS_WITH_A_PRODUCT if has_a_product or walk.trace.whole else _CALLS_OF_ONE_CLOSURE
    ):
        walk.trace.gap = "not all calls of a lambda are followed" if has_a_product else walk.trace.gap
        return walk.build.unknown()
    frame = replace(closure.frame, scopes=[*closure.frame.scopes, {}], returned=[], closures=[])
    start, body = frame.function.syntax.start_byte, child(closure.syntax, "body") or closure.syntax
    for_the_device = (
        b"__device__" in frame.function.code[closure.syntax.start_byte - start : body.start_byte - start]
    )
    walk.trace.graph.launched |= for_the_device and not (arguments or frame.function.is_kernel)
    parameters = items(child(child(closure.syntax, "declarator"), "parameters"))
    _bind_parameters(walk, parameters, arguments, frame, takes_an_index=for_the_device)
    return _body(walk, child(closure.syntax, "body"), frame)


def _body(walk: Walk, body: Syntax | None, frame: Frame) -> Value:
    facts = walk.build.facts
    if body is not None:
        run_statement(walk, body, frame)
    for closure in frame.closures:
        if not closure.calls:
            run_closure(walk, closure, [])
    walk.build.facts = facts
    return walk.build.merge(frame.returned) if frame.returned else walk.build.unknown(types.OPAQUE)


def _bind_parameters(
    walk: Walk,
    parameters: Sequence[Syntax],
    arguments: Sequence[Value],
    frame: Frame,
    *,
    takes_an_index: bool,
) -> None:
    """With `takes_an_index`, a library calls it on the device, for each index of a range."""
    for position, parameter in enumerate(parameters):
        found = declarator(child(parameter, "declarator"))
        kind = walk.resolver.declared(child(parameter, "type"), found, frame.context)
        given = (
            arguments[position] if position < len(arguments) and "variadic" not in parameter.type else None
        )
        if given is None and len(walk.stack) > 1 and (default := child(parameter, "default_value")):
            given = walk.evaluate(default, replace(frame, observed=False))
        if kind.is_unknown and (given is None or (given.type.is_unknown and given.thing)):
            kind = _record_by_use(walk, found.name, frame) or kind
        if given is None or (given.type.is_unknown and kind.is_pointer):
            source = Provenance.ITEM if takes_an_index and len(parameters) == 1 else None
            value = replace(walk.build.fresh(found.name, kind, source), on_chip=naming.is_on_chip(found.name))
        else:
            automatic = text(child(parameter, "type")) == "auto"
            value = given if automatic else walk.build.converted(given, kind)
            value = _received(walk, value, found.name, frame)
        if walk.trace.whole and frame.observed and value.type.width.narrow:
            walk.build.suspect.add(value.node)  # a caller's fix may widen it
        loops.define(walk, found.name, value, frame, found.core)


def _received(walk: Walk, value: Value, name: str, frame: Frame) -> Value:
    if (poly := walk.build.exact.get(value.node)) is not None:
        if value.node not in walk.build.suspect:
            from_host = frame.function.is_kernel or not frame.on_device
            (walk.build.limit_count if from_host else walk.build.limit)(poly, value.type)
        if poly.symbol and name not in (aliases := walk.build.graph.aliases.setdefault(poly.symbol, [])):
            aliases.append(name)
        return value
    if value.node.op is Op.OPEN and value.node.poly and value.node.poly.symbol:
        provenance = walk.trace.provenance.get(value.node.poly.symbol)
        if provenance is Provenance.RESULT and not value.callee and not (value.thing and value.thing.fields):
            return walk.build.fresh(name, value.type)  # its name here says more than the caller could
    return walk.build.named(value, name)


def _record_by_use(walk: Walk, name: str, frame: Frame) -> Type | None:
    members = _members_used(frame.function.code).get(name, set())
    return walk.resolver.record_using(members, frame.context) if name and len(members) > 1 else None


@remembered
def _members_used(code: bytes) -> dict[str, set[str]]:
    used: dict[str, set[str]] = {}
    for owner, member in re.findall(rb"\b(\w++)\s*+\.\s*+(?=(\w++)(?!\s*[(<]))", code):
        used.setdefault(owner.decode(), set()).add(member.decode())
    return used


def run_statement(walk: Walk, node: Syntax, frame: Frame) -> bool:
    """Whether control can reach its end."""
    if node.type == "goto_statement":
        return True  # its label may be further on, where what it skipped does not hold
    if node in frame.passed_over:
        return node.type not in EXITS
    match node.type:
        case "compound_statement":
            context, reaches = frame.context, True
            frame.scopes.append({})
            for part in node.named_children:
                reaches = run_statement(walk, part, frame) and reaches
            frame.scopes.pop()
            frame.context = context
            return reaches
        case "declaration":
            _declaration(walk, node, frame)
        case "alias_declaration":
            frame.context = frame.context.binding(
                text(child(node, "name")), expressions.type_of(walk, child(node, "type"), frame)
            )
        case "type_definition":
            found = declarator(child(node, "declarator"))
            kind = walk.resolver.declared(child(node, "type"), found, frame.context)
            frame.context = frame.context.binding(found.name, kind)
        case "if_statement":
            return _branches(walk, node, frame)
        case kind if kind in LOOPS:
            loops.run_loop(walk, node, frame)
        case "switch_statement":
            _switch(walk, node, frame)
        case "return_statement":
            frame.returned += [walk.evaluate(part, frame) for part in node.named_children]
            return False
        case kind if kind in EXITS:
            return False
        case kind if kind.endswith(("_statement", "_clause")) or kind == "ERROR":
            for part in node.named_children:
                run_statement(walk, part, frame)
        case "identifier" if text(node) in walk.leads_on:  # a macro
            walk.evaluate(
                node, replace(frame, line=frame.line or frame.function.place.unit.line(node.start_byte))
            )
        case kind if kind.endswith("_expression"):
            walk.evaluate(node, frame)
    return True


def _declaration(walk: Walk, node: Syntax, frame: Frame) -> None:
    build, specifier = walk.build, child(node, "type")
    automatic = specifier is not None and specifier.type == "placeholder_type_specifier"
    base = expressions.type_of(walk, specifier, frame)
    for part in node.children_by_field_name("declarator"):
        found = declarator(part)
        kind, source = types.pointer_to(base, found.pointers), found.value or child(node, "value")
        if found.core is not None and found.core.type == "structured_binding_declarator":
            walk.evaluate(source, frame)
            for name in items(found.core):
                loops.define(walk, text(name), build.fresh(text(name), types.UNKNOWN), frame, name)
            continue
        if source is None or found.array:
            value = build.fresh(found.name, kind, Provenance.RESULT if kind.is_integer else None)
            if value.thing and found.pointers > 1 and text(specifier) == "void":
                value.thing.listed = [walk.evaluate(_pointee(item), frame) for item in items(source)]
            else:
                walk.evaluate(source, frame)
            value = replace(value, on_chip=found.array or has_word(node, "__shared__"))
            if value.thing and part.type == "array_declarator" and child(part, "declarator") == found.core:
                length = build.constant(walk.evaluate(child(part, "size"), replace(frame, observed=False)))
                length = length or launches.MOST_SHARED_BYTES * has_word(node, "__shared__")
                value.thing.length = build.size(length).node if length else None
        else:
            listed = source.type in ("argument_list", "initializer_list")
            value = (
                expressions.constructed(walk, kind, items(source), frame)
                if listed
                else walk.evaluate(source, frame)
            )
            if kind.name == "dim3" and value.type.is_integer:
                value = expressions.constructed(walk, kind, [source], frame)
            if automatic and (value.type.is_pointer or not found.pointers):
                kind = value.type
            value = _initialised(walk, value, kind, found.name, node, source, frame)
        loops.define(walk, found.name, value, frame, found.core)
        for first in filter(None, map(walk.trace.values.get, items(source) if found.array else ())):
            stores.hold(walk, frame.variable(found.name), first, frame)


def _initialised(
    walk: Walk, value: Value, kind: Type, name: str, node: Syntax, source: Syntax, frame: Frame
) -> Value:
    static = has_word(node, "constexpr") or (value.static and has_word(node, "const"))
    if static and kind.is_integer and value.node not in walk.build.exact and value.node.op is not Op.MERGE:
        return walk.build.fresh(name, kind, Provenance.CONSTANT)
    origin = value.node.poly.symbol if value.node.poly and value.node.op is Op.OPEN else None
    if (
        origin
        and not frame.on_device
        and walk.trace.provenance.get(origin) is Provenance.RESULT
        and kind.is_integer
    ):
        return walk.build.fresh(name, kind)
    if static and value.node.poly and value.node.poly.symbol:
        walk.trace.provenance[value.node.poly.symbol] = Provenance.CONSTANT
    stored = stores.stored_value(walk, replace(value, static=static), kind, name, source, frame)
    return replace(
        stored, static=static, on_chip=stored.on_chip or (kind.is_pointer and naming.is_on_chip(name))
    )


def _branches(walk: Walk, node: Syntax, frame: Frame) -> bool:
    """A whole chain of `else if`, without recursion."""
    build, outside = walk.build, walk.build.facts
    live = []
    frame.scopes.append({})
    rest: Syntax | None = node
    while rest is not None and rest.type == "if_statement" and rest not in frame.passed_over:
        condition = loops.run_condition(walk, child(rest, "condition"), frame)
        before, facts = walk.variables, build.facts
        walk.variables, build.facts = dict(before), facts + tuple(facts_of(condition.node))
        if not frame.on_device and (equality := build.equalities.get(condition.node)):
            build.facts += (equality,)
        for holds in (True, False):
            launches.guard(walk, list(facts_of(condition.node, holds)), _NEAR_THE_32_BIT_LIMIT)
        if run_statement(walk, child(rest, "consequence") or rest.children[0], frame):
            live.append((walk.variables, build.facts))
        walk.variables, build.facts = before, (facts + tuple(facts_of(condition.node, False)))[-40:]
        rest = next(iter(items(child(rest, "alternative"))), None)
    if rest is None or run_statement(walk, rest, frame):
        live.append((walk.variables, build.facts))
    frame.scopes.pop()
    build.facts = live[0][1] if len(live) == 1 else outside
    _join(walk, [variables for variables, _ in live])
    return bool(live)


def _switch(walk: Walk, node: Syntax, frame: Frame) -> None:
    chosen, cases = loops.run_condition(walk, child(node, "condition"), frame), items(child(node, "body"))
    before, facts, ends = walk.variables, walk.build.facts, []
    unseen = replace(frame, observed=False)
    labels = [walk.evaluate(child(case, "value"), unseen) for case in cases if not frame.on_device]
    known = list(takewhile(lambda label: walk.build.constant(label) is not None, labels))
    # One case may fall into the next, so only the largest label before `default` caps them.
    cap = max(known, key=lambda label: walk.build.constant(label) or 0, default=None)
    for at, case in enumerate(cases):
        capped = (Fact(chosen.node, cap.node, strict=False),) if cap and at < len(known) else ()
        walk.variables, walk.build.facts = dict(before), facts + capped
        run_statement(walk, case, frame)
        ends.append(walk.variables)
    walk.variables, walk.build.facts = before, facts
    _join(walk, [before, *ends])


def _join(walk: Walk, arms: list[dict[Variable, Value]]) -> None:
    # Later arms come first, so that a lambda still finds what was declared in the arm that made it.
    joined: dict[Variable, Value] = {}
    for arm in reversed(arms or [walk.variables]):
        joined |= arm
    for arm in arms[1:]:
        for variable in list(compress(arm, map(is_not, arm.values(), map(joined.get, arm)))):
            joined[variable] = walk.build.merge([joined[variable], arm[variable]])
    walk.variables = joined


def _pointee(node: Syntax) -> Syntax:
    """The `x` of `(void*)&x`."""
    while True:
        is_cast = node.type == "call_expression" and last_name(node).endswith("_cast")
        inner = next(iter(items(child(node, "arguments"))), None) if is_cast else child(node, "value")
        if inner is None:
            return child(node, "argument") or node if operator(node) == "&" else node
        node = bare(inner)
