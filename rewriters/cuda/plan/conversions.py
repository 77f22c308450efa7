"""Where a widened value meets a 64-bit type, a pointer or a float that was there before."""

from rewriters.cuda.plan.facts import Facts
from rewriters.cuda.plan.steps import (
    ARRIVAL,
    Objection,
    Steps,
    Use,
    cast,
    may_wrap,
    narrowed,
    short,
    wide_cast,
)
from rewriters.cuda.source.syntax import Syntax, child, declarator, enclosing, last_name, operator, sides
from rewriters.cuda.source.types import Sort, Type
from rewriters.cuda.walk import library
from rewriters.findings import Edit

_DEEPEST_COPY = 4


def converted(at: Use, kind: Type, result: Syntax) -> Steps:
    """`result` holds the converted value: an expression, or the name in a declaration.

    An unsigned -1 used to become 4294967295 here, and would now stay -1.
    """
    facts, node = at.facts, at.node
    if kind.sort is Sort.RECORD:
        raise Objection(f"it becomes a `{kind.name or short(result)}`, which may narrow it again")
    if not (kind.is_pointer or facts.extends(node) or _only_addresses(facts, result, _DEEPEST_COPY)):
        if kind.is_wide and facts.is_needed(result):
            raise may_wrap(node)
        yield narrowed(at)
        return
    if kind.sort is Sort.FLOAT and kind.bits == 32 and not facts.function.on_device:
        yield from _rounded_exactly(at, result)
    mixes = result.type in ("binary_expression", "conditional_expression") or operator(result) in ("/=", "%=")
    if mixes and kind.is_wide and kind.signed and not at.signed and not facts.indexes(result):
        yield wide_cast(facts, node, signed=True)
    yield ARRIVAL


def _rounded_exactly(at: Use, result: Syntax) -> Steps:
    """`ceil(n / 256.0f)` blocks leave out the last elements of a count that a `float` cannot hold."""
    calls = (outer for outer in enclosing(result) if outer.type == "call_expression")
    name = next((name for name in map(last_name, calls) if name in ("ceil", "ceilf")), "")
    if name == "ceilf":
        raise Objection(f"`ceilf` would round `{short(at.node)}` to 24 bits")
    if name and (parts := at.facts.cast_parts(result)):
        yield Edit(at.facts.unit.path, at.facts.unit.span_of(parts[0]), replacement="double")
    elif name:
        yield cast(at.facts, at.node, "double")


def _only_addresses(facts: Facts, node: Syntax, depth: int) -> bool:
    """There 4294967295 was out of bounds, and an unsigned check rejects both values."""
    if node.type == "assignment_expression":
        node = facts.variables.declarations.get(sides(node)[0], node)
    if node in facts.variables.uses:
        uses = [use for use in facts.variables.uses[node] if not _is_target(use)]
        hidden = facts.variables.may_have_hidden_uses(node)
        return depth > 0 and not hidden and all(_only_addresses(facts, use, depth - 1) for use in uses)
    if facts.indexes(node):
        return True
    top = facts.top_of_sum(node)
    if (parent := top.parent) is None:
        return False
    if operator(parent) in ("<", "<=", ">", ">="):
        return top == node and not facts.type(top).signed
    if parent.type == "init_declarator" and (core := declarator(parent).core):
        return _only_addresses(facts, core, depth)
    return parent.type == "argument_list" and bool(
        library.TAKES_WIDE_SIZES.fullmatch(last_name(parent.parent))
    )


def _is_target(use: Syntax) -> bool:
    return use == child(use.parent, "left") and use.parent is not None and operator(use.parent) in ("=", "+=")
