"""Follows a value that has become 64-bit into a call, a launch or a pair of braces."""

import re

from rewriters.analysis.same_results import Reading
from rewriters.cuda.plan import fields, storage
from rewriters.cuda.plan.conversions import converted
from rewriters.cuda.plan.facts import Facts, is_ring
from rewriters.cuda.plan.signatures import definitions_of
from rewriters.cuda.plan.steps import (
    ARRIVAL,
    Objection,
    Parameter,
    Steps,
    Store,
    Use,
    Widen,
    is_one_operand,
    lifted,
    may_wrap,
    narrowed,
    narrowed_for,
    retyped,
    short,
    wide_cast,
)
from rewriters.cuda.source import types
from rewriters.cuda.source.resolver import parameter_name
from rewriters.cuda.source.syntax import (
    Syntax,
    bare,
    child,
    declarator,
    has_word,
    items,
    last_name,
    operator,
    path_of,
    text,
)
from rewriters.cuda.source.types import Type
from rewriters.cuda.source.units import Function
from rewriters.cuda.walk import library
from rewriters.ir.graph import Op

_SUM = re.compile(r"(?:[\w.]++(?!\s*\()|[\s()+*-])+")
_QUOTIENT = re.compile(r"(?:\w++(?!\s*\()|[\s()+/-])+")
_CALL = re.compile(r"::|\w\s*\(|>\(")
_FACTORS = re.compile(r"(\w*)[\s)]*\*(?=[\s(]*(\w*))")
_GIVES_OUT = re.compile(r"(?:u?int(?:32_t)?|unsigned(?: int)?)\s*[*&]")
_OF_ONE_TYPE = (Op.MINIMUM, Op.MAXIMUM, Op.CEIL_DIVIDE)


def passed(at: Use, listed: Syntax) -> Steps:
    if listed.type == "initializer_pair":
        listed = listed.parent or listed
    owner = listed.parent
    assert owner is not None
    if listed.type == "kernel_call_syntax":
        return  # a grid has 32 bits, whatever is done here
    if owner.type == "call_expression" and listed.type == "argument_list":
        yield from _called(at, owner, items(listed).index(at.node))
    else:
        yield from _constructs(at, listed, owner)


def _constructs(at: Use, listed: Syntax, owner: Syntax) -> Steps:
    facts = at.facts
    core = declarator(owner).core if owner.type == "init_declarator" else None
    kind = facts.trace.declared.get(core, types.UNKNOWN) if core else facts.type(owner)
    braces = facts.unit.source[listed.start_byte] == ord("{")
    member = facts.trace.stored.get(at.node)
    if core and kind.is_integer and not braces:
        yield Store(facts, at.node, at.signed, core)
    elif kind.is_integer or (member and not member.type.width.narrow):
        yield from _in_braces(at, member.type if member else kind, core or owner)
    elif kind.name == "dim3":
        yield from [narrowed(at, loses=False)] if braces else []
    elif (
        library.HOLDS_ITEMS.search(kind.name)
        and kind.record is None
        and not braces
        and at.node == items(listed)[0]
    ):
        yield from converted(at, types.SIZE, listed)
    elif library.MAKES_TENSOR.fullmatch(last_name(owner.parent)):
        yield from _in_braces(at, types.LONG, listed)
    elif field := fields.needing_64_bits(facts, at.node):
        yield from (field, ARRIVAL)
    elif member and facts.is_needed_once_stored(at.node):
        raise Objection(f"it is stored in a 32-bit field of `{short(owner)}`, which is an offset")
    else:
        yield from _unknown(at, listed, by_value=member is not None or kind.name == "vector type")


def _in_braces(at: Use, kind: Type, result: Syntax) -> Steps:
    """Braces refuse to change a value's sign."""
    if not kind.is_wide or not at.facts.extends(at.node):
        raise Objection(f"`{short(at.node)}` stands in braces, where its type must not change")
    yield from converted(at, kind, result)
    if at.signed != kind.signed:
        yield wide_cast(at.facts, at.node, signed=kind.signed)


def _called(at: Use, call: Syntax, position: int) -> Steps:
    facts, name, listed = at.facts, last_name(call), child(call, "arguments") or call
    callees, value = facts.trace.callees.get(call, []), facts.value(call)
    kinds = [each[position] for _, each in callees if position < len(each)]
    macros = facts.project.macro(facts.unit, name)
    op = value.node.op if value and call in facts.trace.library else None
    # Only a definition in sight, or PyTorch's, shows that a rounding division takes any type.
    generic = all(kind.is_unknown for kind in kinds) and (
        op is not Op.CEIL_DIVIDE or kinds or macros or text(call).startswith(("at::", "THC"))
    )
    if op in _OF_ONE_TYPE and generic:
        yield from _of_one_type(at, call, items(listed)[1 - position], ordered=op is not Op.CEIL_DIVIDE)
    elif name.startswith("__shfl") and value and (own := facts.value(at.node)) and value.node is own.node:
        yield Use(facts, call, at.signed)
    elif (library.TAKES_WIDE_SIZES.fullmatch(name) and not ("memset" in name.lower() and position == 1)) or (
        name in ("resize", "reserve") and position == 0 and not callees
    ):
        yield ARRIVAL
    elif facts.type(call).name == "dim3":
        return
    elif name == "assert":
        yield narrowed(at, loses=False)
    elif library.TAKES_FLOATS.fullmatch(name) and not callees:
        yield from converted(at, types.FLOAT, call)
    elif kinds and len(kinds) == len(callees):
        yield from _helper(at, call, position, [function for function, _ in callees], kinds)
    elif (parameters := _parameters_of_lambda(facts, call)) and position < len(parameters):
        yield from _lambda(at, call, parameters[position], position)
    elif factors_of_macro(facts, call) is not None or _counts_blocks(facts, call):
        yield Use(facts, call, at.signed)
    elif library.COMPARES.search(name) or (macros and not library.CHECK.search(name)):
        raise Objection(f"it is passed to the macro `{name}`, which is not followed")
    elif facts.is_needed(call):
        yield narrowed_for(at, call)
    elif library.TAKES_NO_OFFSET.fullmatch(name) or library.CHECK.search(name):
        yield narrowed(at, loses=not (name.endswith("printf") or library.CHECK.search(name)))
    else:
        yield from _unknown(at, listed, by_value=name.startswith("__"))


def _of_one_type(at: Use, call: Syntax, other: Syntax, *, ordered: bool) -> Steps:
    """`min` and its like deduce one type from both arguments."""
    facts, kind = at.facts, at.facts.type(call)
    explicit = path_of(child(call, "function"))[-1].arguments
    if kind.is_wide and (explicit or facts.type(other).is_wide):
        yield from converted(at, kind, call)
        return
    reading = facts.reading(call, as_order=ordered)
    takes_both = facts.type(other).is_integer and facts.extends(other) and reading is Reading.WIDE
    if len(explicit) == 1 and kind == types.INT and takes_both and facts.is_needed(call):
        yield from (retyped(facts, explicit[0], signed=True), Use(facts, call, True), ARRIVAL)
        return
    if explicit or reading is Reading.NARROW or not (kind.is_integer or facts.indexes(call)):
        yield narrowed_for(at, call)
        return
    # A macro's operators convert their operands themselves.
    macros = facts.project.macro(facts.unit, last_name(call))
    converts = bool(macros) and not any(_CALL.search(macro.body) for macro in macros)
    signed = at.signed if converts and not ordered and reading is Reading.WIDE else kind.signed
    if at.signed != signed:
        yield wide_cast(facts, at.node, signed=signed)
    computed = is_ring(bare(other)) and not facts.is_static(other) and facts.reading(other) is Reading.WIDE
    if computed or not facts.extends(other):
        yield Widen(facts, other)
    elif not converts:
        yield lifted(facts, other, signed=signed)
    yield from (Use(facts, call, signed), ARRIVAL)


def _helper(at: Use, call: Syntax, position: int, callees: list[Function], kinds: list[Type]) -> Steps:
    facts, name, kind = at.facts, last_name(call), kinds[0]
    parameters = [callee.parameters[position] for callee in callees]
    for parameter in parameters:
        by_reference = declarator(child(parameter, "declarator")).reference and not has_word(
            parameter, "const"
        )
        if by_reference and storage.may_be_written_through(facts, at.node):
            raise Objection(f"`{name}` takes `{short(at.node)}` by reference")
    if all(other == kind for other in kinds) and not kind.width.narrow:
        yield from converted(at, kind, child(call, "arguments") or call)
        return
    defined = [callee for callee in callees if callee.body] or definitions_of(callees[0], facts.project)
    if not defined:
        yield from [narrowed_for(at, call)] if facts.is_needed(call) else []
        yield from _unknown(at, child(call, "arguments") or call, by_value=True)
        return
    cores = [(facts.of(c), declarator(child(c.parameters[position], "declarator")).core) for c in defined]
    inner, core = next(((inner, core) for inner, core in cores if core and inner.is_needed(core)), cores[0])
    if all(core is None or each.variables.is_unused(core) for each, core in cores):
        yield from [] if kind.bits == 32 and len(callees) == 1 else [narrowed(at, loses=False)]
    elif not (facts.is_needed(call) or (core and inner.is_needed(core)) or _is_a_size_for(at, inner)):
        yield narrowed(at)
    elif kind.is_unknown and len(defined) == 1 and _takes_any_integer(facts, call, defined[0], position):
        yield from _deduced_together(at, call, defined[0], position)
    elif inner.signature.problem or core is None or kind.bits != 32:
        problem = inner.signature.problem or "its type must stay"
        raise Objection(f"it is passed to `{name}` as 32 bits, and {problem}")
    else:
        yield Parameter(inner, core, position)


def _is_a_size_for(at: Use, callee: Facts) -> bool:
    """Whether a kernel gets it as a size, or a helper splits it into indices, whatever becomes of those."""
    if callee.function.is_kernel:
        return at.facts.is_offset(at.node) and not callee.signature.problem
    return at.facts.is_offset(at.node) and any(_GIVES_OUT.match(text(p)) for p in callee.function.parameters)


def _takes_any_integer(facts: Facts, call: Syntax, callee: Function, position: int) -> bool:
    """Whether the call deduces the parameter's type, and the body is one formula with no bit tricks."""
    deduced = text(child(callee.parameters[position], "type")) in map(parameter_name, callee.place.template)
    body = text(callee.body)
    plain = re.fullmatch(r"\{\s*return\b[\w\s.()?:=!<>+*/-]*;\s*\}", body) and not re.search("<<|>>", body)
    casts_only = all(types.built_in(name) for name in re.findall(r"(\w+)\(", body) if name != "return")
    explicit = "<" in text(child(call, "function"))
    return bool(deduced and plain and casts_only and not explicit and facts.is_offset(call))


def _deduced_together(at: Use, call: Syntax, callee: Function, position: int) -> Steps:
    """All the arguments that give the type become 64-bit, and so does the result."""
    facts, kinds = at.facts, [text(child(parameter, "type")) for parameter in callee.parameters]
    if text(callee.returns) not in (kinds[position], "auto"):
        raise Objection(f"`{callee.name}` returns it as `{text(callee.returns)}`")
    for kind, argument in zip(kinds, items(child(call, "arguments")), strict=False):
        if kind == kinds[position] and not facts.extends(argument):
            raise may_wrap(argument)
        if kind == kinds[position] and argument != at.node:
            computed = is_ring(bare(argument)) and not facts.is_static(argument)
            yield Widen(facts, argument) if computed else lifted(facts, argument, signed=at.signed)
    yield from (Use(facts, call, at.signed), ARRIVAL)


def _parameters_of_lambda(facts: Facts, call: Syntax) -> list[Syntax]:
    core = facts.variables.declarations.get(child(call, "function") or call)
    value = child(core.parent, "value") if core and storage.is_deduced(core) else None
    return items(child(child(value, "declarator"), "parameters")) if value else []


def _lambda(at: Use, call: Syntax, declaration: Syntax, position: int) -> Steps:
    facts, found = at.facts, declarator(child(declaration, "declarator"))
    if found.reference or found.core not in facts.trace.declared or found.core is None:
        raise Objection(f"`{last_name(call)}` may take `{short(at.node)}` by reference")
    kind, holder = facts.trace.declared[found.core], facts.variables.declarations[call.children[0]]
    calls = [
        use.parent
        for use in facts.variables.uses[holder]
        if use.parent and use == child(use.parent, "function")
    ]
    if not kind.width.narrow:
        yield from converted(at, kind, found.core)
    elif not facts.is_needed(found.core):
        yield narrowed(at)
    elif storage.is_deduced(found.core) or kind.bits != 32 or len(calls) < len(facts.variables.uses[holder]):
        raise Objection(f"it is passed to `{last_name(call)}` as 32 bits, and its type must stay")
    else:
        yield Parameter(facts, found.core, position, tuple((each, facts.function) for each in calls))


def factors_of_macro(facts: Facts, call: Syntax) -> list[Syntax] | None:
    """One argument for each product, of a macro that only adds and multiplies and is right in 64 bits."""
    macros, given = facts.project.macro(facts.unit, last_name(call)), items(child(call, "arguments"))
    names, body = (macros[0].parameters or (), macros[0].body) if len(macros) == 1 else ((), "")
    if not _SUM.fullmatch(body) or not is_one_operand(body) or len(names) != len(given):
        return None
    by_name = dict(zip(names, given, strict=True))
    regrouped = (
        n for n, value in by_name.items() if operator(value) and body.count(f"({n})") < _count(n, body)
    )
    is_integer = facts.type(call).is_integer or facts.indexes(call)
    if any(regrouped) or not all(_count(name, body) for name in names) or not is_integer:
        return None
    if facts.type(call).is_wide or facts.reading(call) is not Reading.WIDE or not facts.extends(call):
        return None
    pairs = ([by_name[n] for n in pair if n in by_name] for pair in _FACTORS.findall(body))
    return [factor for pair in pairs for factor in [f for f in pair if not facts.is_static(f)][:1]]


def _counts_blocks(facts: Facts, call: Syntax) -> bool:
    """Whether it is a macro such as `(n + 255) / 256`, which stands alone and gives a size."""
    macros = facts.project.macro(facts.unit, last_name(call))
    divides = len(macros) == 1 and _QUOTIENT.fullmatch(macros[0].body) is not None
    alone = call.parent is not None and call.parent.type in (
        "kernel_call_syntax",
        "argument_list",
        "init_declarator",
    )
    return divides and alone and facts.type(call) == types.INT and facts.is_offset(call)


def _count(name: str, body: str) -> int:
    return re.findall(r"\w+", body).count(name)


def _unknown(at: Use, listed: Syntax, *, by_value: bool) -> Steps:
    """Code that is not in sight gets the 32-bit value, unless it could change it or make an address of it."""
    user = short(listed.parent or listed)
    if not by_value and storage.may_be_written_through(at.facts, at.node):
        raise Objection(f"`{user}` may take `{short(at.node)}` by reference")
    owner = child(child(listed.parent, "function"), "argument")
    others = [
        child(item, "value") or item if item.type == "initializer_pair" else item for item in items(listed)
    ]
    if owner is not None or any(_may_be_memory(at.facts, other) for other in others):
        raise Objection(f"`{user}` takes 32 bits, and may use them as an offset or a size")
    yield narrowed(at)


def _may_be_memory(facts: Facts, node: Syntax) -> bool:
    if "string" in node.type or (
        operator(node) == "&" and child(node, "argument") in facts.variables.declarations
    ):
        return False
    kind = facts.type(node)
    return not (kind.is_integer or kind.sort is types.Sort.FLOAT or facts.is_static(node))
