"""Makes an expression 64-bit: finds the operand to cast, or the variable to retype."""

import re
from itertools import takewhile

from rewriters.analysis.same_results import Reading
from rewriters.cuda.casts import is_wide_cast
from rewriters.cuda.plan import arguments, interfaces, storage
from rewriters.cuda.plan.facts import Facts, is_ring
from rewriters.cuda.plan.steps import (
    ARRIVAL,
    Factor,
    Limit,
    Objection,
    Return,
    Scaled,
    Step,
    Steps,
    Use,
    Widen,
    lifted,
    may_wrap,
    retyped,
    short,
)
from rewriters.cuda.source.syntax import (
    Syntax,
    bare,
    child,
    declarator,
    enclosing,
    is_product,
    items,
    last_name,
    operator,
    products_in,
    sides,
    text,
)
from rewriters.cuda.walk import library
from rewriters.findings import Edit
from rewriters.ir.graph import Source

_TAKE_ANY_EXPRESSION = ("init_declarator", "subscript_argument_list", "argument_list", "return_statement")


def widen(at: Widen) -> Steps:
    facts, node = at.facts, bare(at.node)

    def lacking(parts: list[Syntax]) -> list[Widen]:
        found = (part for part in parts if not facts.extends(part) or (at.reach and facts.grows(part)))
        scales = is_product(node) and not at.reach and facts.is_offset(node)
        return [
            (Factor if scales and bare(part) in facts.variables.declarations else Widen)(
                facts, part, at.reach
            )
            for part in found
        ]

    if facts.is_static(node):
        raise may_wrap(node)
    if (core := facts.variables.declarations.get(node)) is not None:
        yield storage.local(facts, core)
        reached = facts.variables.sources(core) if at.reach else []
        yield from (Widen(facts, source, True) for source in reached if facts.grows(source))
        yield from (Widen(facts, source) for source in reached if _spans_the_grid(facts, source))
    elif is_ring(node):
        if facts.reading(node) is not Reading.WIDE:
            raise Objection(f"`{short(node)}` is not shown to be an offset, and may wrap on purpose")
        yield from lacking(items(node)) or _cast_an_operand(facts, node)
    elif parts := facts.cast_parts(node):
        kind = facts.type(node)
        if kind.bits != 32 or not (facts.is_offset(node) or facts.type(parts[1]).width.narrow):
            raise Objection(f"`{short(node)}` cuts its value short")
        yield from (retyped(facts, parts[0], signed=kind.signed), Use(facts, node, kind.signed))
        yield from lacking([parts[1]])
    elif node.type == "conditional_expression":
        arms = items(node)[1:]
        negative = [arm for arm in arms if not facts.not_negative(arm)]
        yield from lacking(arms) or _cast(facts, (negative or arms)[0])
    elif operator(node) in ("/", ">>", "<<") and facts.reading(node) is Reading.WIDE:
        yield from lacking([sides(node)[0]]) or _cast(facts, sides(node)[0])
    elif node in facts.trace.library and (inside := lacking(items(child(node, "arguments")))):
        if facts.reading(node, as_order=True) is Reading.NARROW:
            raise may_wrap(node)
        yield from inside
    elif facts.project.macro(facts.unit, last_name(node)):
        if not (factors := arguments.factors_of_macro(facts, node)):
            raise Objection(f"it is computed inside the macro `{last_name(node)}`")
        for factor in factors:
            signed = facts.type(node).signed or facts.spelling.prefers_signed
            yield from (lifted(facts, factor, signed=signed), Use(facts, factor, signed))
    elif facts.extends(node):
        yield from _cast(facts, node)
    elif (helper := _helper_of(facts, node)) and not interfaces.why_result_stays(helper):
        yield Return(helper, helper.function.syntax)
    else:
        raise may_wrap(node)


def _spans_the_grid(facts: Facts, step: Syntax) -> bool:
    """Such a step overflows along with the first index."""
    spans = is_product(step) and "gridDim.x" in map(text, items(step))
    return spans and facts.type(step).width.narrow and facts.reading(step) is Reading.WIDE


def sign_extended(at: Factor) -> Steps:
    """Where its variable cannot widen. As an `int` it has its true value, below zero too."""
    facts, name = at.facts, bare(at.node)
    outer, inner = (
        facts.spelling.cast(kind).around(bracketed=False) for kind in (facts.spelling.signed, "int")
    )
    yield Edit(facts.unit.path, facts.unit.span_of(name), outer[0] + inner[0], inner[1] + outer[1])
    yield from (Use(facts, name, True), Limit(f"{text(name)} < 2**31"))


def _helper_of(facts: Facts, call: Syntax) -> Facts | None:
    """The one function that computes a call's value, if that is a part of an offset."""
    callees = [callee for callee, _ in facts.trace.callees.get(call, ())]
    followed = len(callees) == 1 and facts.is_offset(call) and not facts.is_leaf(call)
    return facts.of(callees[0]) if followed and text(callees[0].returns) != "auto" else None


def _cast_an_operand(facts: Facts, node: Syntax) -> Steps:
    """The first run-time operand. Those before it are left to the compiler."""
    operands = [side for side in items(node) if facts.value(side) and not facts.is_static(side)]
    products = [side for side in operands if holds_a_product(facts, side)]
    if not (is_product(node) or all(map(facts.is_small, operands))):
        products = [side for side in products if not facts.is_small(side)]
    certain = [side for side in operands if facts.type(side).is_integer]
    if not operands:
        raise Objection("its factors were not followed")
    if products and (products[0] == items(node)[0] or not (is_product(node) and is_product(products[0]))):
        yield Widen(facts, products[0])
    elif certain:
        yield from _moved_cast(facts, node) or [Scaled(facts, node, certain[0])]
    elif facts.indexes(node) and not facts.may_be_compile_time(node):
        yield from _cast(facts, operands[0])
    else:
        yield from _times_one(facts, node)


def cast_in(at: Scaled) -> Steps:
    return _cast(at.facts, at.operand)


def shared_index(at: Scaled) -> tuple[Syntax, int] | None:
    """A variable of it that is set once and that several products scale, with their number."""
    facts = at.facts
    for factor in map(bare, items(at.node) if is_product(at.node) else ()):
        for term in items(factor) if operator(factor) in ("+", "-") else [factor]:
            core, value = facts.variables.declarations.get(term), facts.value(term)
            is_outer = value is not None and value.node.sources & (Source.PROGRAM | Source.LOADED)
            if core and is_outer and storage.is_set_once(facts, core):
                products = {_product_scaling(use) for use in facts.variables.uses[core]} - {None}
                # A product in its own value takes a cast too, so it must spare more.
                if len(products) > 1 + any(map(products_in, facts.variables.sources(core))):
                    return core, len(products)
    return None


def _product_scaling(use: Syntax) -> Syntax | None:
    return next(filter(is_product, takewhile(is_ring, enclosing(use))), None)


def holds_a_product(facts: Facts, operand: Syntax) -> bool:
    """The `b * h + y` of `(b * h + y) * w` is as large as the whole where `w` is 1."""
    node = bare(operand)
    if not is_ring(node) or facts.is_static(node) or facts.reading(node) is not Reading.WIDE:
        return False
    varies = not facts.is_small(node) and facts.grows(node)
    return is_product(operand) or (
        varies and (is_product(node) or any(holds_a_product(facts, s) for s in items(node)))
    )


def _cast(facts: Facts, operand: Syntax) -> Steps:
    signed, inner = _is_signed(facts, operand), bare(operand)
    # The `int` of `(int)blockIdx.x` is better changed than wrapped.
    plain = inner.type == "cast_expression" and re.fullmatch(r"blockIdx\.[xyz]", text(child(inner, "value")))
    if plain and (kind := child(inner, "type")) and facts.type(inner).bits == 32:
        signed = facts.type(inner).signed
        yield retyped(facts, kind, signed=signed)
    else:
        yield lifted(facts, operand, signed=signed)
    yield Use(facts, operand, signed)


def _is_signed(facts: Facts, operand: Syntax) -> bool:
    """The house's type where the sign makes no difference, and else the sign of what the value meets."""
    top, house = facts.top_of_sum(operand), facts.spelling.prefers_signed
    parent, kind = top.parent, facts.type(top)
    if parent is None or facts.indexes(operand):
        return house
    if kind.is_wide:
        return kind.signed or house
    if parent.type == "argument_list" and library.TAKES_WIDE_SIZES.fullmatch(last_name(parent.parent)):
        return house
    holder = declarator(parent).core if parent.type == "init_declarator" else None
    if parent.type == "assignment_expression" and operator(parent) in ("=", "+=", "-="):
        holder = sides(parent)[0]
    if holder is not None:
        return facts.type(holder).signed
    wide = [facts.type(side) for side in items(parent) if facts.type(side).is_wide]
    if parent.type == "binary_expression":
        return kind.signed or (bool(wide) and wide[0].signed)
    return kind.signed or (house and parent.parent not in facts.trace.library)


def _moved_cast(facts: Facts, product: Syntax) -> list[Step]:
    """`int64_t(a * b)` becomes `int64_t(a) * b`, where nothing around it binds tighter than `*`."""
    unit, listed = facts.unit, product.parent
    call = listed.parent if listed and listed.type == "argument_list" and is_product(product) else None
    if listed is None or call is None or call.parent is None or call.parent.type == "unary_expression":
        return []
    first, second = sides(product)
    loose = call.parent.type in _TAKE_ANY_EXPRESSION or operator(call.parent) in ("+", "-", "=", "+=")
    if (
        not (loose and is_wide_cast(text(call)) and facts.type(call).is_wide and facts.extends(product))
        or first.type == "binary_expression"
        or not all(facts.type(side).is_integer and not _is_macro(facts, side) for side in (first, second))
        or listed.end_byte != product.end_byte + 1
    ):
        return []
    last = unit.span(second.end_byte - 1, listed.end_byte)
    kept = unit.source[second.end_byte - 1 : second.end_byte].decode(errors="replace")
    return [
        Edit(unit.path, unit.span_of(first), suffix=")"),
        Edit(unit.path, last, replacement=kept),
        ARRIVAL,
    ]


def _is_macro(facts: Facts, node: Syntax) -> bool:
    return bool(facts.project.macro(facts.unit, last_name(node)))


def _times_one(facts: Facts, node: Syntax) -> Steps:
    """For factors of unknown type. A cast would cut a fraction off, or make a constant a run-time value."""
    first = items(node)[0]
    if not is_product(node) or first.type == "binary_expression":
        raise Objection(f"the types in `{short(node)}` are not visible")
    one = "1".join(facts.spelling.cast(facts.spelling.wide(signed=True)).around(bracketed=False))
    if facts.may_be_compile_time(node):
        # The comma in its template arguments would split a macro's argument.
        in_macro = any(re.fullmatch("assert|[A-Z0-9_]+", last_name(outer)) for outer in enclosing(node))
        if in_macro or not (one := facts.spelling.constant_one):
            raise Objection(
                "its factors may be compile-time values, which a cast would turn into run-time ones"
            )
    yield Edit(facts.unit.path, facts.unit.span_of(first), prefix=f"{one} * ")
    yield Use(facts, node, True)
