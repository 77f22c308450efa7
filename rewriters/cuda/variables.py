"""Where a local variable is declared and used."""

import re

from rewriters.cuda.project import Project
from rewriters.cuda.syntax import Syntax, enclosing, matches, text
from rewriters.cuda.trace import Trace

_SCOPES = ("compound_statement", "for_statement", "for_range_loop", "if_statement", "lambda_expression")
_WORD = re.compile(r"[A-Za-z_]\w*")


def statement_of(core: Syntax) -> Syntax:
    return next((node for node in enclosing(core) if not node.type.endswith("declarator")), core)


def scope_of(core: Syntax) -> Syntax:
    return next((node for node in enclosing(core) if node.type in (*_SCOPES, "function_definition")), core)


def declaration_of(use: Syntax, trace: Trace, name: bytes | None = None) -> Syntax | None:
    """What a name, by default the use's own, means at that place."""
    earlier = [
        core
        for core in trace.declared
        if core.text == (name or use.text) and core.start_byte < use.start_byte < scope_of(core).end_byte
    ]
    return max(earlier, key=lambda core: core.start_byte, default=None)


def uses_of(core: Syntax, trace: Trace, project: Project) -> list[Syntax] | None:
    """None where a macro, `asm` or another `#if` arm may hide a use."""
    unit, scope, name = trace.target.place.unit, scope_of(core), text(core)
    identifiers = matches(scope, "(identifier) @it")
    named = [node for node in identifiers if node.text == core.text and node.start_byte > core.start_byte]
    code = unit.code[core.end_byte : scope.end_byte].decode("latin-1")
    if len(re.findall(rf"(?<![.\w])(?<!->){re.escape(name)}\b", code)) > len(named):
        return None
    words = list(dict.fromkeys(_WORD.findall(code)))
    seen = set(words)
    for word in words:
        for macro in project.macro(unit, word):
            inside = set(_WORD.findall(macro.body)) - set(macro.parameters or ())
            if name in inside:
                return None
            words += sorted(inside - seen)
            seen |= inside
    return [use for use in named if use not in trace.declared and declaration_of(use, trace) == core]
