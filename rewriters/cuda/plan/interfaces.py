"""Widens what several functions share: a parameter or a result, with all of its declarations."""

import re

from rewriters.cuda.plan import storage
from rewriters.cuda.plan.conversions import converted
from rewriters.cuda.plan.facts import Facts
from rewriters.cuda.plan.signatures import Head
from rewriters.cuda.plan.steps import (
    Objection,
    Parameter,
    Return,
    Retype,
    Steps,
    Use,
    may_wrap,
    narrowed,
    retyped,
)
from rewriters.cuda.plan.style import include_for
from rewriters.cuda.source import types
from rewriters.cuda.source.resolver import parameter_name
from rewriters.cuda.source.syntax import (
    Part,
    Syntax,
    child,
    declarator,
    enclosing,
    items,
    matches,
    path_of,
    text,
)
from rewriters.cuda.source.types import Sort
from rewriters.cuda.source.units import Function, Unit
from rewriters.findings import Edit


def parameter(at: Parameter) -> Steps:
    facts, kind, position = at.facts, at.facts.trace.declared[at.node], at.position
    if at.calls:  # a lambda's
        yield Retype(facts, at.node, kind.signed)
    else:
        signature, old = facts.signature, child(facts.function.parameters[position], "type")
        wide = facts.spelling.wide(signed=kind.signed)
        if signature.is_called_unseen and not kind.signed:
            raise Objection(f"`{facts.function.name}` has callers that may pass it a negative value")
        for function in signature.definitions:
            own = next(iter(function.parameters[position:]), None)
            found, inner = declarator(child(own, "declarator")), facts.of(function)
            if found.pointers or found.reference or text(child(own, "type")) != text(old):
                raise Objection(f"`{function.name}` has overloads, and a call might choose another")
            if inner.spelling.wide(signed=kind.signed) != wide or found.core is None:
                raise Objection(f"the definitions of `{function.name}` cannot be changed alike")
            yield Retype(inner, found.core, kind.signed)
        for head in signature.heads:
            yield from _in_head(facts, head, head.parameters[position:][:1], old, wide)
    for call, caller in at.calls or facts.signature.calls:
        outer = facts if caller is facts.function else facts.of(caller)
        for argument in items(child(call, "arguments"))[position : position + 1]:
            # The helper takes an unsigned parameter for what it seems to be.
            if not kind.signed and not outer.not_negative(argument):
                raise may_wrap(argument)
            yield from storage.given(outer, argument, kind)


def _in_head(facts: Facts, head: Head, parts: list[range], old: Syntax | None, wide: str) -> Steps:
    spelt = rb"\s+".join(map(re.escape, text(old).encode().split()))
    plain = re.compile(rb"(?<![\w:<])(?<!signed )(?<!long )%s(?![\w:>]|\s*[*&]|\s+(?:int|long)\b)" % spelt)
    ends = [part.start + len(head.unit.code[part.start : part.stop].partition(b"=")[0]) for part in parts]
    found = list(plain.finditer(head.unit.code, parts[0].start, ends[0])) if parts else []
    if not found or b"##" in head.unit.code[parts[0].start : parts[0].stop]:
        raise Objection(f"`{facts.function.name}` is declared with other types in `{head.unit.path}`")
    yield Edit(head.unit.path, head.unit.span(*found[-1].span()), replacement=wide)
    yield from declared_in(facts, head.unit, parts[0].start, wide)


def declared_in(facts: Facts, unit: Unit, offset: int, wide: str) -> Steps:
    """Makes sure that a type which `facts` can name is known in another place too."""
    if not types.built_in(wide.removeprefix("std::")):
        if (
            facts.project.declaring(unit, "type", wide)[1:]
            != facts.project.declaring(facts.unit, "type", wide)[1:]
        ):
            raise Objection(f"`{wide}` may not be known in `{unit.path}`")
    elif not facts.styles.is_visible(wide, unit, offset):
        yield include_for(wide, unit)


def meeting(facts: Facts, wide: str) -> Facts:
    """Of a function that gets a value of this type from another. `min` takes no two kinds of 64 bits."""
    if ("long long" in wide) != ("long long" in facts.spelling.signed) and re.search(
        rb"(?i)min|max|div", facts.function.code
    ):
        raise Objection(f"`{facts.function.name}` has another name for 64 bits than `{wide}`")
    return facts


def returned(at: Use) -> Steps:
    facts, function = at.facts, at.facts.function
    kind = facts.trace.returns or types.UNKNOWN
    if closure := next((node for node in enclosing(at.node) if node.type == "lambda_expression"), None):
        yield from _from_a_lambda(at, closure) if facts.is_needed(at.node) else [narrowed(at)]
    elif not kind.width.narrow and kind.sort is not Sort.RECORD:
        yield from converted(at, kind, at.node.parent or at.node)
    elif problem := why_result_stays(facts):
        raise Objection(f"`{function.name}` returns it as `{text(function.returns)}`, and {problem}")
    elif text(function.returns) != "auto" and all(
        storage.is_only_a_grid(outer, call) for call, outer in _callers(facts)
    ):
        return
    elif facts.is_offset(at.node) or any(outer.is_needed(call) for call, outer in _callers(facts)):
        yield Return(facts, function.syntax)
        if text(function.returns) == "auto":
            yield from (Use(outer, call, at.signed) for call, outer in _callers(facts))
    else:
        yield narrowed(at)


def _from_a_lambda(at: Use, closure: Syntax) -> Steps:
    """Its type is that of the one value that it returns."""
    facts, holder = at.facts, declarator(closure.parent).core
    calls = [use.parent for use in facts.variables.uses.get(holder or closure, ())]
    if (
        not calls
        or not all(call and call.type == "call_expression" for call in calls)
        or (closure.text or b"").count(b"return") != 1
        or "->" in text(child(closure, "declarator"))
    ):
        raise Objection("a lambda returns it, and its callers rely on its type")
    yield from (Use(facts, call, at.signed) for call in calls if call)


def why_result_stays(facts: Facts) -> str:
    signature = facts.signature
    others = {each.syntax.start_byte for each in signature.definitions} - {facts.function.syntax.start_byte}
    relied_on = signature.is_called_unseen or others
    return signature.problem or ("other code relies on that signature" if relied_on else "")


def _callers(facts: Facts) -> list[tuple[Syntax, Facts]]:
    """Without the calls that are seen to mean another class's function."""
    found = ((call, facts.of(caller)) for call, caller in facts.signature.calls)
    return [(call, outer) for call, outer in found if _may_mean(outer, call, facts.function)]


def _may_mean(facts: Facts, call: Syntax, function: Function) -> bool:
    *qualifier, _ = path_of(child(call, "function")) or [Part("")]
    record = function.place.record
    if (
        record
        and len(qualifier) > 1
        and qualifier[-1].arguments
        and (name := qualifier[-1].name) != record.name
    ):
        stands_in = re.compile(
            rb"using\s+%s\b|(?:struct|class)\s+%s\b[^;{]*:" % ((re.escape(name.encode()),) * 2)
        )
        homes = facts.project.naming(name, facts.unit.path)
        if not any(stands_in.search(facts.project.source(path)) for path in homes):
            return False  # another class, which is no alias of this one and no heir
    known = [callee.place.record for callee, _ in facts.trace.callees.get(call, ())]
    return not (known and function.place.record) or function.place.record in known


def result(at: Return) -> Steps:
    facts, function = at.facts, at.facts.function
    kind, specifier = facts.trace.returns or types.UNKNOWN, function.returns
    statements = matches(at.node, "(return_statement) @it")
    values = [value for statement in statements for value in items(statement)]
    callers = _callers(facts)
    if text(specifier) in map(parameter_name, function.place.template):
        # Every instantiation gives an integer, and none an unsigned one of 64 bits.
        kinds = [outer.type(call) for call, outer in callers]
        if all(each.is_integer and (each.signed or not each.is_wide) for each in kinds):
            kind, callers = types.INT, [(c, outer) for c, outer in callers if not outer.type(c).is_wide]
    if specifier is None or not (kind.bits == 32 or (text(specifier) == "auto" and len(values) == 1)):
        raise Objection(f"`{function.name}` returns it as `{text(specifier)}`, which may narrow it again")
    if function.declarator.reference or function.code.count(b"return") != len(statements):
        raise Objection(f"not all that `{function.name}` returns is in sight")
    # A caller whose walk did not enter it takes an unsigned result for what it seems to be.
    unseen = any(outer.is_leaf(call) and not outer.type(call).signed for call, outer in callers)
    for value in values:
        if unseen and not facts.not_negative(value):
            raise may_wrap(value)
        yield from storage.given(facts, value, kind) if kind.is_integer else []
    if kind.is_integer:
        edit = retyped(facts, specifier, signed=kind.signed)
        yield edit
        for head in facts.signature.heads:
            yield from _in_head(facts, head, [head.returns], specifier, edit.replacement)
        yield from (Use(meeting(outer, edit.replacement), call, kind.signed) for call, outer in callers)
