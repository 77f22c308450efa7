"""Refuses the sizes at which a host's value is cut short, where that value cannot be widened."""

import re
from collections import Counter

from rewriters.cuda.casts import Cast
from rewriters.cuda.source.project import Project
from rewriters.cuda.source.syntax import Syntax, child, enclosing, matches, operator, sides
from rewriters.cuda.source.units import Function, Unit
from rewriters.findings import Edit

# A statement such as `SOME_CHECK(a < b, "...");`, which takes a condition and perhaps a message.
_CHECK = re.compile(
    rb'[;{}]\s*(\w*(?:CHECK|ENFORCE|EXPECTS|ASSERTM?))\([^;,"]*(?:[<=!>]=| [<>] )[^;,"]*(?:(,)\s*"|\)(?=;))'
)
_NEVER_RETURNS = re.compile(rb"(?i)noreturn[^;{}#]{0,200}?\bvoid\s+(\w+)\s*\(")
_PYTORCH = re.compile(rb"\b(?:torch|at)::Tensor\b|\bAT_DISPATCH_")
_ACCESSOR = re.compile(rb"(?:\.|->)(?:numel|nbytes|size|stride|element_size|value)$")
_BLOCKS = ("compound_statement", "case_statement")
_STATEMENTS = ("declaration", "expression_statement", "return_statement")


def guard(
    project: Project, function: Function, value: Syntax, limit: int, widening: Cast | None
) -> tuple[Edit, ...]:
    """A check before the statement that computes `value`. None if that could refuse a size that worked.

    `widening` is for a value that is computed in 32 bits.
    """
    while value.parent and value.parent.type == "binary_expression" and operator(value.parent) in ("+", "-"):
        value = value.parent
    unit, statement = function.place.unit, _statement_of(value)
    macro, takes_a_message = _check_macro(function, project)
    if not (macro and statement and _has_no_effect(value) and (widening is None or _is_a_chain(value))):
        return ()
    spelt, above = unit.written(value), unit.code[: statement.start_byte].rstrip().splitlines()[-1]
    if "#" in spelt or re.match(rb"\s*#\s*pragma", above):  # a pragma belongs to its statement
        return ()
    first = value
    while widening and first.type == "binary_expression":
        first = sides(first)[0]
    before, after = widening.around(bracketed=False) if widening else ("", "")
    before, after = ("", "LL") if widening and unit.written(first).isdigit() else (before, after)
    exact = spelt.replace(unit.written(first), f"{before}{unit.written(first)}{after}", 1)
    exact = (
        f"({exact})" if value.type == "conditional_expression" or re.search("[<&|^]|[^-]>", spelt) else exact
    )
    bits = limit.bit_length() - 1
    at, gap = unit.span(statement.start_byte, statement.start_byte), unit.gap_before(statement)
    in_a_block = statement.parent is not None and statement.parent.type in _BLOCKS
    indent = gap + " " * (len(macro) + 1) if in_a_block and gap != " " else " "
    message = f',{indent}"{spelt} must be less than 2^{bits}"' * takes_a_message
    check = f"{macro}({exact} < (1LL << {bits}){message});"
    if in_a_block:
        return (Edit(unit.path, at, prefix=check + gap),)
    return (Edit(unit.path, unit.span_of(statement), prefix=f"{{ {check} ", suffix=" }"),)


def first_on_the_way(equals: list[Syntax], value: Syntax) -> Syntax:
    """The first of the equal values that is computed whenever this one is, so that one guard serves both."""
    around = set(enclosing(value))
    statements = ((each, _statement_of(each)) for each in sorted(equals, key=lambda each: each.start_byte))
    blocks = (
        (each, statement.parent)
        for each, statement in statements
        if statement and each.start_byte <= value.start_byte
    )
    return next(
        (each for each, block in blocks if block in around and block and block.type in _BLOCKS), value
    )


def _statement_of(value: Syntax) -> Syntax | None:
    """None where the statement may run without computing the value, or declares what the value reads."""
    for outer in enclosing(value):
        if outer.type in _STATEMENTS:
            alone = len(outer.children_by_field_name("declarator")) < 2 or not any(
                re.search(rb"\b%s\s*=" % re.escape(name.text or b""), outer.text or b"")
                for name in matches(value, "(identifier) @it")
            )
            parent = outer.parent.type if outer.parent else ""
            braced = outer.type != "declaration" and parent in ("if_statement", "else_clause")
            return outer if alone and (parent in _BLOCKS or braced) else None
        skips = outer.type == "binary_expression" and outer.children[1].type in ("&&", "||")
        if skips or outer.type in ("conditional_expression", *_BLOCKS):
            return None
    return None


def _has_no_effect(value: Syntax) -> bool:
    calls = (child(call, "function") for call in matches(value, "(call_expression) @it"))
    changes = matches(value, "[(assignment_expression) (update_expression) (string_literal)] @it")
    return not changes and all(_ACCESSOR.search((call and call.text) or b"") for call in calls)


def _is_a_chain(value: Syntax) -> bool:
    """Whether all of its products begin with its first factor, so that a 64-bit one makes it exact."""
    parts = []
    while value.type == "binary_expression" and operator(value) in ("*", "+", "-"):
        value, last = sides(value)
        parts.append(last)
    return not any(b"*" in (part.text or b"") for part in (value, *parts))


def _check_macro(function: Function, project: Project) -> tuple[str, bool]:
    """PyTorch's, or else the one that the file uses most among those that are seen to stop the program.

    The flag says that it takes a message.
    """
    unit = function.place.unit
    if _PYTORCH.search(function.code):
        return "TORCH_CHECK", True
    calls = _CHECK.findall(unit.prepared.always[: function.syntax.end_byte])
    used = Counter((name.decode(), bool(comma)) for name, comma in calls)
    by_use = sorted(used, key=lambda check: (check[1], used[check]), reverse=True)
    return next((check for check in by_use if _stops(check[0], unit, project)), ("", False))


def _stops(name: str, unit: Unit, project: Project) -> bool:
    """Whether its one definition throws or exits where its first argument does not hold."""
    macros = project.macro(unit, name)
    if len(macros) != 1 or not macros[0].parameters or re.search(rb"undef\s+%s\b" % name.encode(), unit.code):
        return False
    body, holds = macros[0].body, re.escape(macros[0].parameters[0])
    inner = [project.macro(unit, word) for word in re.findall(r"\w+", body)]
    # One with several definitions may do nothing in some builds.
    words = set(re.findall(r"\w+", " ".join([body, *(each[0].body for each in inner if len(each) == 1)])))
    negates = re.search(rf"\bif\s*\(\s*!\s*\(\s*{holds}\s*\)\s*\)", body)
    if not negates or "return" in words:
        return False
    declared = (
        found for path in project.closure(unit.path) for found in _NEVER_RETURNS.findall(project.source(path))
    )
    return bool(words & {"throw", "abort", "exit"}) or any(found.decode() in words for found in declared)
