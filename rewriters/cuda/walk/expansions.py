"""Walks what a macro stands for, and names the functions that a name may mean."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rewriters.cuda.source import macros, types
from rewriters.cuda.source.resolver import Deferred
from rewriters.cuda.source.syntax import (
    Part,
    Syntax,
    items,
    last_name,
)
from rewriters.cuda.source.units import Function
from rewriters.cuda.walk.state import Walk
from rewriters.cuda.walk.trace import Callee, Frame, Provenance, Value
from rewriters.ir.graph import Op

_DEEPEST_MACRO = 8
_MOST_EXPANSIONS = 60


def function_or_macro(walk: Walk, node: Syntax, path: list[Part], frame: Frame) -> Value | None:
    name = path[-1].name
    if on_chain := [function for function in walk.chain[1:] if function.name == name]:
        callee = callee_of(walk, [(function, {}) for function in on_chain], path[-1], frame)
        return replace(walk.build.unknown(types.OPAQUE), callee=callee)
    key = frame.context.place.unit, name
    if len(path) > 1 or key in walk.macro_constants:
        return walk.macro_constants.get(key) if len(path) == 1 else None
    defined = walk.resolver.project.macro(*key)
    plain = [macro for macro in defined if macro.parameters is None]
    values = [expand(walk, node, macros.expansion(macro), frame) for macro in plain[:3]]
    value = walk.build.named(walk.build.merge(values, static=True), name) if values else None
    if value and value.type.is_integer and value.static and any(macro.is_default for macro in plain):
        value = walk.build.arithmetic(
            Op.MAXIMUM, value, walk.build.fresh(name, value.type, Provenance.CONSTANT)
        )
    if value and value.static:
        walk.macro_constants[key] = value
    return value


def expand(walk: Walk, use: Syntax, block: Syntax | None, frame: Frame, line: int | None = None) -> Value:
    name = last_name(use)
    if block is None or name in walk.expanding or len(walk.expanding) > _DEEPEST_MACRO:
        return walk.build.unknown()
    walk.expansions += 1
    if walk.expansions > _MOST_EXPANSIONS * (10 if line is None else 1) and walk.expanding:
        return walk.build.unknown()
    inner = replace(
        frame, observed=False, line=frame.line or line, macro=use if frame.observed else frame.macro
    )
    walk.expanding.append(name)
    statements = items(block)
    if len(statements) == 1 and statements[0].type == "expression_statement":
        value = walk.evaluate(next(iter(items(statements[0])), None), inner)
    else:
        walk.statement(block, inner)
        value = walk.build.unknown()
    walk.expanding.pop()
    return value


def callee_of(walk: Walk, found: Sequence[tuple[Function, Any]], written: Part, frame: Frame) -> Callee:
    functions = []
    for function, outer in found[:8]:
        bindings = walk.resolver.bound(function.place, written.arguments, frame.context)
        for name, meaning in bindings.items():
            if isinstance(meaning, Deferred) and meaning.argument is not None:
                value = walk.evaluate(meaning.argument, replace(frame, observed=False))
                kind = walk.resolver.type_of(meaning.type, frame.context)
                known = value.static and (value.node in walk.build.exact or value.node.op is Op.MERGE)
                unbound = replace(meaning, argument=None)
                bindings[name] = (
                    walk.build.named(walk.build.converted(value, kind), name) if known else unbound
                )
        functions.append((function, {**outer, **bindings}))
    return Callee(tuple(functions))
