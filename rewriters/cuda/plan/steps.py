"""What a plan is made of. Each task gives edits and further tasks, or raises `Objection`.

A task depends on no plan that it is part of. So plans share their work, and the edits of any set of plans
fit together. Every 64-bit value that they make is exact: the whole number that the old code meant. It is
signed wherever the old value was, unless it goes straight to an address or a variable.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from rewriters.cuda.plan.facts import Facts, is_ring
from rewriters.cuda.plan.variables import statement_of
from rewriters.cuda.source.syntax import (
    Syntax,
    bare,
    child,
    declarator,
    is_product,
    items,
    last_name,
    operator,
    sides,
    text,
)
from rewriters.cuda.source.units import Declared, Function
from rewriters.findings import Edit, Span

_BINDS_LOOSELY = ("binary_expression", "conditional_expression", "assignment_expression", "comma_expression")


class Objection(Exception):
    """The message says why the edit would do harm, or be half a fix."""


@dataclass(frozen=True)
class Task:
    facts: Facts
    node: Syntax


@dataclass(frozen=True)
class Use(Task):
    """The expression has become 64-bit, and what uses it must compute what it did."""

    signed: bool


@dataclass(frozen=True)
class Store(Use):
    """As `Use`, where it goes into this variable."""

    core: Syntax


@dataclass(frozen=True)
class Widen(Task):
    """The expression must become 64-bit. With `reach`, so must the indices that it is made of."""

    reach: bool = False


@dataclass(frozen=True)
class Factor(Widen):
    """As `Widen`, for an unsigned index that a stride scales. It may have wrapped below zero."""


@dataclass(frozen=True)
class Scaled(Task):
    """The product gets a cast, unless one new type for its index can spare several."""

    operand: Syntax  # to cast


@dataclass(frozen=True)
class Retype(Task):
    """The variable becomes 64-bit. One that is `deduced` does so through its first value."""

    signed: bool
    deduced: bool = False


@dataclass(frozen=True)
class Parameter(Task):
    """The parameter becomes 64-bit, for all of its function's callers."""

    position: int
    calls: tuple[tuple[Syntax, Function], ...] = ()  # of a lambda


@dataclass(frozen=True)
class Field(Task):
    """The field becomes 64-bit."""

    field: Declared


@dataclass(frozen=True)
class Return(Task):
    """The function's result becomes 64-bit."""


class Lift(NamedTuple):
    """A cast to 64 bits, which a plan leaves out if it retypes that variable."""

    edit: Edit
    variable: Syntax | None


class Cut(Edit):
    """A cast back to 32 bits, which keeps a result as it was: right at small sizes, and wrapped at large."""


class Limit(NamedTuple):
    """What must hold of a value that stays 32-bit."""

    text: str


class Arrival:
    """The wide value has come to a use that needed it. A plan with none mends nothing."""


ARRIVAL = Arrival()
Step = Edit | Lift | Limit | Task | Arrival
Steps = Iterator[Step]
Places = tuple[tuple[str, Span], ...]


def cast(facts: Facts, node: Syntax, kind: str) -> Edit:
    if any(not is_one_operand(macro.body) for macro in facts.project.macro(facts.unit, last_name(node))):
        raise Objection(f"the macro `{last_name(node)}` has no brackets, so a cast would regroup it")
    before, after = facts.spelling.cast(kind).around(bracketed=node.type == "parenthesized_expression")
    if node.type in _BINDS_LOOSELY and not after:
        before, after = f"{before}(", ")"
    return Edit(facts.unit.path, facts.unit.span_of(node), before, after)


def wide_cast(facts: Facts, node: Syntax, *, signed: bool) -> Edit:
    return cast(facts, node, facts.spelling.wide(signed=signed))


def lifted(facts: Facts, node: Syntax, *, signed: bool) -> Lift:
    edit, core = wide_cast(facts, node, signed=signed), facts.variables.declarations.get(bare(node))
    # A product is 64-bit as soon as either factor is.
    factors = [*items(node.parent)] if node.parent and is_product(node.parent) else [node]
    for each in factors:  # and so is a sum
        if is_ring(inner := bare(each)):
            factors += (term for term in items(inner) if facts.type(term).signed == signed)
        elif operator(inner) == "/" and facts.type(inner).signed == signed:
            factors += sides(inner)[:1]
    cores = (facts.variables.declarations.get(bare(factor)) for factor in factors)
    return Lift(replace(edit, spared_by=sum((type_of_variable(facts, each) for each in cores), ())), core)


def type_of_variable(facts: Facts, core: Syntax | None) -> Places:
    """What its retyping replaces. Nothing where its declaration may be split."""
    listed = core.parent if core else None
    if listed and listed.type == "comma_expression" and (loop := listed.parent and listed.parent.parent):
        return ((facts.unit.path, facts.unit.span(loop.start_byte, sides(listed)[1].start_byte)),)  # a macro
    statement = statement_of(core) if core else None
    kind = child(statement, "type")
    parts = statement.children_by_field_name("declarator") if statement else []
    together = len(parts) == 1 or all(facts.may_be_large(declarator(part).core or part) for part in parts)
    return ((facts.unit.path, facts.unit.span_of(kind)),) if kind and together else ()


def retyped(facts: Facts, specifier: Syntax, *, signed: bool) -> Edit:
    if re.search(r"\b(?:const|volatile|decltype)\b", text(specifier)):
        raise Objection(f"the type `{text(specifier)}` cannot simply be replaced")
    span = facts.unit.span_of(specifier)
    return Edit(facts.unit.path, span, replacement=facts.spelling.wide(signed=signed))


def old_type(facts: Facts, node: Syntax) -> str:
    kind = facts.type(node)
    if not kind.is_integer or kind.bits != 32:
        raise Objection(f"`{short(node)}` would have to be narrowed again, and its type is not visible")
    return "int" if kind.signed else "unsigned"


def narrowed(at: Task, *, loses: bool = True) -> Edit:
    """Gives the 32-bit value back. Nothing is lost where it fits, or where only its low bits matter."""
    edit = cast(at.facts, at.node, old_type(at.facts, at.node))
    return Cut(edit.path, edit.span, edit.prefix, edit.suffix) if loses else edit


def narrowed_for(at: Task, user: Syntax) -> Edit:
    """As `narrowed`, unless the user's result is an offset or a bound, which would stay wrapped."""
    if at.facts.is_needed(user):
        raise Objection(f"`{short(user)}` gives an offset or a bound, and may differ in 64 bits")
    return narrowed(at)


def may_wrap(node: Syntax) -> Objection:
    return Objection(f"`{short(node)}` is unsigned, and may rely on wrapping at 32 bits")


def short(node: Syntax) -> str:
    spelt = " ".join(text(node).split()).replace('" "', '"..."')
    return spelt if len(spelt) <= 60 else f"{spelt[:57]}..."


def is_one_operand(body: str) -> bool:
    """A name, a call, or something in one pair of brackets."""
    depth = 0
    for sign in body:
        depth += (sign == "(") - (sign == ")")
        if not depth and not (sign.isalnum() or sign in "_.:)"):
            return False
    return True
