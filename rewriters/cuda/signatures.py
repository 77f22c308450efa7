"""Whether a helper's signature may change: only if every user of it is in sight."""

import re

from rewriters.cuda.project import Project
from rewriters.cuda.style import may_be_c
from rewriters.cuda.syntax import Syntax, has_word, last_name, matches
from rewriters.cuda.units import Function

_BOUND_BY_OTHERS = re.compile(rb"\b(?:virtual|override|final|extern)\b")


def calls_in_file(callee: Function) -> list[tuple[Syntax, Function]]:
    """Each with the function that it stands in."""
    return [
        (call, caller)
        for caller in callee.place.unit.functions
        if callee.name.encode() in caller.code and not caller.broken and caller.body
        for call in matches(caller.body, "(call_expression) @it")
        if last_name(call) == callee.name
    ]


def why_fixed(callee: Function, calls: list[tuple[Syntax, Function]], project: Project) -> str:
    """Empty if `calls` are all of its uses."""
    unit = callee.place.unit
    mentions = len(re.findall(rb"\b%s\b" % re.escape(callee.name.encode()), unit.code))
    if (
        callee.body is None
        or callee.broken
        or mentions != len({call.start_byte for call, _ in calls}) + 1
        or _BOUND_BY_OTHERS.search(unit.code, callee.syntax.start_byte - 12, callee.body.start_byte)
        or project.is_named_outside(callee.name, unit.path)
    ):
        return "other code relies on that signature"
    # C files are not read.
    if not calls or may_be_c(callee) or not (callee.on_device or has_word(callee.syntax, "static", "inline")):
        return "its callers are not all in sight"
    return ""
