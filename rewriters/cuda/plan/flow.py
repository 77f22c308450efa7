"""Follows a value that has become 64-bit to one use, which keeps it wide or gets the 32-bit value back."""

import re
from dataclasses import replace

from rewriters.analysis.same_results import Reading
from rewriters.cuda.plan import arguments, fields, interfaces, storage
from rewriters.cuda.plan.conversions import converted
from rewriters.cuda.plan.facts import Facts
from rewriters.cuda.plan.steps import (
    ARRIVAL,
    Limit,
    Objection,
    Places,
    Steps,
    Store,
    Use,
    Widen,
    may_wrap,
    narrowed,
    narrowed_for,
    old_type,
    retyped,
    short,
    type_of_variable,
    wide_cast,
)
from rewriters.cuda.source.syntax import (
    Syntax,
    bare,
    child,
    declarator,
    enclosing,
    items,
    operator,
    sides,
    text,
)
from rewriters.cuda.source.types import Sort
from rewriters.cuda.walk import library
from rewriters.findings import Edit

_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_LOGICAL = ("&&", "||", "and", "or", "!", "not")
_IGNORE_IT = ("expression_statement", "for_statement", "do_statement", "lambda_capture_specifier")


def use(at: Use) -> Steps:
    facts, node, parent = at.facts, at.node, at.node.parent
    assert parent is not None
    outer = parent.parent if parent.type == "argument_list" else parent
    if outer is not None and (parts := facts.cast_parts(outer)):
        yield from _cast(at, outer, parts[0])
        return
    sign = operator(parent)
    match parent.type:
        case "parenthesized_expression" | "update_expression":
            yield replace(at, node=parent)
        case "comma_expression" if loop := storage.loop_around(facts, node):
            yield from (ARRIVAL, *storage.counter_of(facts, loop)) if node == loop.end else ()
        case "comma_expression":
            yield from [replace(at, node=parent)] if node == sides(parent)[1] else []
        case "binary_expression" | "unary_expression" if sign in _LOGICAL:
            pass
        case "binary_expression":
            yield from _operand(at, parent, sign)
        case "unary_expression":
            wide = sign == "+" or facts.reading(parent) is Reading.WIDE
            yield replace(at, node=parent) if wide else narrowed_for(at, parent)
        case "conditional_expression":
            yield from _arm(at, parent) if node != child(parent, "condition") else []
        case "subscript_argument_list":
            base = facts.type(child(parent.parent, "argument") or parent)
            # PyTorch's own take any index that is in bounds.
            is_an_axis = library.is_accessor(base)
            if base.sort is Sort.RECORD and (base.record or not base.element) and not is_an_axis:
                raise Objection(f"it goes to the `operator[]` of `{base.name}`, which may narrow it again")
            yield ARRIVAL
        case "new_declarator":
            yield ARRIVAL
        case "subscript_expression" | "field_expression" | "pointer_expression" if (
            sign != "&" and facts.type(node).is_unknown
        ):
            yield ARRIVAL  # it was a pointer all along
        case "init_declarator" if core := declarator(parent).core:
            yield Store(facts, node, at.signed, core)
        case "assignment_expression":
            yield from _assignment(at, parent)
        case "argument_list" | "initializer_list" | "initializer_pair" | "kernel_call_syntax":
            yield from arguments.passed(at, parent)
        case "return_statement":
            yield from interfaces.returned(at)
        case "condition_clause":
            yield from [narrowed(at)] if parent.parent and parent.parent.type == "switch_statement" else []
        case kind if kind not in _IGNORE_IT:
            raise Objection(f"it is used in `{short(parent)}`, which relies on its type")


def _cast(at: Use, cast: Syntax, specifier: Syntax) -> Steps:
    kind = at.facts.type(cast)
    if not kind.width.narrow:
        yield from converted(at, kind, cast)
    elif kind.bits == 32 and (at.facts.is_needed(cast) or fields.needing_64_bits(at.facts, cast)):
        # It was 32-bit already, so the cast chose a sign and no width.
        yield retyped(at.facts, specifier, signed=kind.signed)
        yield Use(at.facts, cast, kind.signed)
    elif kind.is_unknown:
        yield narrowed_for(at, cast)


def _arm(at: Use, choice: Syntax) -> Steps:
    kind = at.facts.type(choice)
    if not kind.width.narrow:
        yield from converted(at, kind, choice)
        return
    for arm in items(choice)[1:]:
        if arm != at.node and not at.facts.extends(arm):
            yield Widen(at.facts, arm)
    yield replace(at, node=choice)


def _operand(at: Use, user: Syntax, sign: str) -> Steps:
    facts, (left, right) = at.facts, sides(user)
    other = right if at.node == left else left
    kind = facts.type(other)
    if kind.is_pointer or facts.type(user).is_pointer:
        yield ARRIVAL
    elif sign in ("<<", ">>") and at.node == right:
        if sign == ">>" and not kind.is_integer:
            raise Objection(f"`{short(user)}` may write to it")
        yield narrowed(at)
    elif kind.sort is Sort.RECORD:
        raise Objection(f"it is used in `{short(user)}`, whose operator may narrow it again")
    elif kind.sort is Sort.FLOAT and kind.bits < 32 and "long long" in facts.spelling.signed:
        yield narrowed(at)  # PyTorch's halves have operators for `int` and `int64_t` alone
    elif sign in _COMPARISONS and kind.sort is not Sort.FLOAT:
        yield from _compared(at, user, other)
    elif not kind.width.narrow and sign not in ("<<", ">>"):
        yield from converted(at, kind, user)
    elif sign == "&" and facts.is_leaf(other) and facts.not_negative(other) and kind.is_integer:
        if not facts.type(at.node).is_integer:
            yield replace(at, node=user)
        elif not _starts_an_int(facts, user):
            yield narrowed(at, loses=False)
    elif facts.reading(user) is not Reading.WIDE:
        hashes = sign == "%" and at.node == left  # what it selects stays in range
        yield narrowed(at) if hashes else narrowed_for(at, user)
    elif sign == "%" and facts.type(user).is_integer and _stays_narrow(facts, other):
        if _starts_an_int(facts, user) or _takes_either_width(facts, user):
            yield ARRIVAL
        else:
            yield from _narrowed_result(at, user, _type_of(facts, other))
    elif facts.extends(other):
        yield replace(at, node=user)
        yield from [ARRIVAL] if sign in ("/", ">>") else []
    elif facts.is_needed(user) or facts.is_offset(user):
        yield from (Widen(facts, other), replace(at, node=user))
    else:
        yield narrowed(at)


def _starts_an_int(facts: Facts, value: Syntax) -> bool:
    """As in `int c = i % n`, which narrows it as a cast would."""
    holder = _outside_brackets(value)
    found = declarator(holder) if holder.type == "init_declarator" else None
    if not (found and found.core) or found.reference:
        return False
    return not storage.is_deduced(found.core) and facts.type(found.core) == facts.type(value)


def _takes_either_width(facts: Facts, value: Syntax) -> bool:
    """Whether its user is a pointer, a `float` or a `double`, or a test against a small constant."""
    user = _outside_brackets(value)
    if user.type == "subscript_argument_list":
        return facts.type(child(user.parent, "argument") or user).is_pointer
    if user.type != "binary_expression":
        return False
    if operator(user) in _COMPARISONS:
        return re.fullmatch(r"\d{1,9}", text(sides(user)[1])) is not None
    return any(
        kind.is_pointer or (kind.sort is Sort.FLOAT and kind.bits >= 32)
        for kind in map(facts.type, sides(user))
    )


def _outside_brackets(value: Syntax) -> Syntax:
    return next(outer for outer in enclosing(value) if outer.type != "parenthesized_expression")


def _type_of(facts: Facts, leaf: Syntax) -> Places:
    if field := facts.trace.fields.get(bare(leaf)):
        return (fields.type_of(field),)
    return type_of_variable(facts, facts.variables.declarations.get(bare(leaf)))


def _stays_narrow(facts: Facts, leaf: Syntax) -> bool:
    """Whether no fix widens it, or one that does can be told by its edit."""
    if not facts.is_leaf(leaf):
        return facts.is_static(leaf)
    is_held = bare(leaf) in facts.variables.declarations or bare(leaf).type == "field_expression"
    return bool(_type_of(facts, leaf)) or not is_held or text(leaf).startswith(("blockDim.", "gridDim."))


def _narrowed_result(at: Use, remainder: Syntax, other: Places) -> Steps:
    """It fits 32 bits while the `other` operand does. The cast is put on the operands, inside any other."""
    facts, (left, right) = at.facts, sides(remainder)
    before, after = facts.spelling.cast(old_type(facts, remainder)).around(bracketed=False)
    yield Edit(facts.unit.path, facts.unit.span_of(left), before if after else f"{before}(", spared_by=other)
    yield Edit(facts.unit.path, facts.unit.span_of(right), suffix=")", spared_by=other)
    yield ARRIVAL


def _compared(at: Use, test: Syntax, other: Syntax) -> Steps:
    facts, node = at.facts, at.node
    own, kind = facts.type(node), facts.type(other)
    yield ARRIVAL
    if kind.is_wide:
        if kind.signed and not facts.extends(node):
            raise may_wrap(node)
        if at.signed != kind.signed and not (at.signed and own.signed):
            yield wide_cast(facts, node, signed=kind.signed)
        return
    reading = facts.reading(test, as_order=True)
    # In 32 bits, -1 equals an unsigned marker. A limit that keeps an offset in bounds is no marker.
    equality = operator(test) in ("==", "!=")
    if kind.signed:
        meets_a_marker = facts.may_hold_a_marker(node) and not facts.not_negative(other)
    else:
        meets_a_marker = facts.is_data(other) and (equality or not facts.keeps_in_bounds(node, other))
    differs = reading is Reading.NARROW or meets_a_marker
    if differs and not (kind.is_integer and not kind.signed and facts.not_negative(node)):
        if not equality:
            raise Objection(f"`{short(test)}` mixes signs, and may differ in 64 bits")
        yield narrowed(at)
        return
    # Another fix may make the other side 64-bit, and unsigned.
    would_warn = not own.signed and not kind.signed and not facts.is_leaf(other)
    if at.signed and (reading is Reading.UNSIGNED or would_warn):
        yield wide_cast(facts, node, signed=False)
    if node == sides(test)[1] and facts.is_offset(other) and facts.is_computed_out_of_sight(other):
        raise Objection(f"it bounds `{short(other)}`, which is computed in 32 bits out of sight")
    if facts.grows(other):
        yield Widen(facts, other, reach=True)
    elif not facts.extends(other) and not facts.not_negative(node):
        yield Widen(facts, other)
    elif equality and operator(other) == "*" and kind.width.narrow and not facts.is_small(other):
        yield Widen(facts, other)  # two equal products wrap together


def _assignment(at: Use, assignment: Syntax) -> Steps:
    facts, (target, source) = at.facts, sides(assignment)
    sign, kind = operator(assignment)[:-1], facts.type(target)
    if at.node == target:
        yield from _updated(at, assignment) if sign else storage.given(facts, source, kind)
        yield replace(at, node=assignment)
    elif sign and kind.width.narrow and facts.reading(assignment) is not Reading.WIDE:
        yield narrowed_for(at, assignment)
    elif core := facts.variables.declarations.get(target):
        yield Store(facts, source, at.signed, core)
    elif not kind.width.narrow and kind.sort is not Sort.RECORD:
        yield from converted(at, kind, assignment)
    elif field := fields.needing_64_bits(facts, source):
        yield from (field, ARRIVAL)
    elif not sign and facts.type(child(target, "argument") or target).name == "dim3":
        return  # a grid has 32 bits, whatever is done here
    elif storage.is_in_memory(target):
        yield narrowed(at)
        if operator(bare(source)) == "/":  # one axis's index
            yield Limit(f"{short(source)} < 2**{32 - kind.signed}")
    else:
        raise Objection(f"it is stored in `{short(target)}`, whose type other code relies on")


def _updated(at: Use, assignment: Syntax) -> Steps:
    """`a += b` and its like, where `a` is 64-bit now. The old value cannot be given back to them."""
    facts, source = at.facts, sides(assignment)[1]
    kind = facts.type(source)
    same = facts.reading(assignment) is Reading.WIDE and kind.sort is not Sort.FLOAT
    if not same or (kind.is_wide and not facts.is_offset(assignment)):
        raise Objection(f"`{short(assignment)}` may rely on wrapping at 32 bits")
    if not facts.extends(source):
        yield Widen(facts, source)
