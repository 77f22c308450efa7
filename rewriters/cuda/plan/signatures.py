"""Finds all that depends on a function's signature, in every file. Only then may the signature change."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from rewriters.cuda.files import HEADER_SUFFIXES
from rewriters.cuda.plan.style import may_be_c
from rewriters.cuda.source.project import Project
from rewriters.cuda.source.syntax import (
    Syntax,
    child,
    enclosing,
    has_word,
    items,
    last_name,
    matches,
    path_of,
    text,
)
from rewriters.cuda.source.units import Function, Unit

_MOST_FILES = 120
_MOST_CALLERS = 24
_RELIED_ON = "other code relies on that signature"
_BOUND_BY_OTHERS = re.compile(rb"\b(?:virtual|override|final)\b")
_ARGUMENTS = re.compile(rb"(?:\s|\\)*(?:<[^;(){}]*?>(?:\s|\\)*)?(\(|<<<)")
_INSTANTIATES = re.compile(rb"\btemplate\s(?!\s*<)[^=()]*$")
_FOLLOWS_A_TYPE = re.compile(rb"\b(?!return\b|else\b)\w+[\s\\*&]+$")
_TAKES_ANY_KERNEL = re.compile(rb"(?:FuncSet\w+|Occupancy\w+|LaunchKernelGGL)\s*\(")
_HOLDS_IT = re.compile(rb"\bauto[\s*]+(\w+)\s*=[\s\\&]*$")
_TAKES_ADDRESSES = re.compile(rb"Launch(?:Cooperative)?Kernel\w*(?<!GGL)\s*\(")
_PUNCTUATION = re.compile(rb"[(<\[{,}\]>)]")

Call = tuple[Syntax, Function]  # with the function that it stands in


class Head(NamedTuple):
    """A prototype or an explicit instantiation, which may stand in a macro. Parts are ranges of bytes."""

    unit: Unit
    returns: range
    parameters: list[range]


@dataclass
class Signature:
    definitions: list[Function] = field(default_factory=list)  # with overloads and specialisations
    heads: list[Head] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    is_called_unseen: bool = False  # by a macro, through an `auto` variable, or from too many places
    problem: str = ""  # why it must stay as it is


def calls_in(unit: Unit, callee: Function) -> list[Call]:
    return [
        (call, caller)
        for caller in unit.functions
        if callee.name.encode() in caller.code and not caller.broken and caller.body
        for call in matches(caller.body, "(call_expression) @it")
        if last_name(call) == callee.name and child(call, "function") not in _calls_among(call)
    ]


def _calls_among(call: Syntax) -> list[Syntax]:
    """The `f(a)` of `f(a)(b)`, whose last name is the same."""
    return [part for part in items(call) if part.type == "call_expression"]


def signature_of(function: Function, project: Project) -> Signature:
    name, home = function.name, function.place.unit.path
    paths = project.naming(name, home) if name.isidentifier() else []
    if not paths or len(paths) > _MOST_FILES:
        return Signature(problem=_RELIED_ON)
    found = Signature()
    units = [project.unit(path) for path in paths]
    namesakes = [other for unit in units for other in _declared(unit, name)]
    linked = [other for other in namesakes if _links(other, function)]  # a prototype has the defaults
    counts = [n for n in range(len(function.parameters) + 1) if any(other.takes(n) for other in linked)]
    for unit in _sharing(function, units, linked, project):
        _read(unit, function, namesakes, counts, found)
    found.is_called_unseen |= any(map(may_be_c, found.definitions))  # C files are not read
    changed = [*(each.place.unit for each in found.definitions), *(head.unit for head in found.heads)]
    if any(unit.path not in project.paths for unit in changed) or not found.definitions:
        found.problem = _RELIED_ON
    elif not (found.calls or found.is_called_unseen):
        found.problem = found.problem or "its callers are not all in sight"
    elif len({caller for _, caller in found.calls}) > _MOST_CALLERS:
        del found.calls[_MOST_CALLERS // 2 :]
        found.is_called_unseen = True
    return found


def definitions_of(prototype: Function, project: Project) -> list[Function]:
    paths = project.mentioning(prototype.name, prototype.place.unit.path)[:_MOST_FILES]
    defines = re.compile(rb"\b%s\s*(?:<[^;(){}]*>\s*)?\([^;{}]*\{" % re.escape(prototype.name.encode()))
    units = (project.unit(path) for path in paths if defines.search(project.source(path)))
    return [f for unit in units for f in unit.functions if _links(f, prototype)]


def _sharing(
    function: Function, units: list[Unit], linked: list[Function], project: Project
) -> Iterator[Unit]:
    """The files in which its name means it, and no namesake."""
    declarers = {unit.path for unit in units if _declared(unit, function.name)}
    own = {function.place.unit.path}
    if any(f.body is None and f.place.unit is not function.place.unit for f in linked):
        own |= {f.place.unit.path for f in linked}
    for unit in units:
        seen = declarers.intersection(project.closure(unit.path))
        # A header that sees none may count on the file that includes it.
        declares_it = any(
            not f.body and f.takes(len(function.parameters)) for f in _declared(unit, function.name)
        )
        if (
            seen & own
            or (declares_it and unit.path in project.closure(function.place.unit.path))
            or (not seen and (unit.path.endswith(HEADER_SUFFIXES) or not _is_private(function)))
        ):
            yield unit


def _declared(unit: Unit, name: str) -> list[Function]:
    tables = (unit.members, *(record.members for record in unit.records))
    return [function for members in tables for function in members.functions.get(name, ())]


def _links(one: Function, other: Function) -> bool:
    """Whether the linker may take them for one function."""
    return (
        _is_alike(one, other)
        and len(one.parameters) == len(other.parameters)
        and (one.place.unit is other.place.unit or not (_is_private(one) or _is_private(other)))
    )


def _is_alike(one: Function, other: Function) -> bool:
    return (one.name, one.is_kernel, _owner(one)) == (other.name, other.is_kernel, _owner(other))


def _owner(function: Function) -> str:
    """Its class or its namespace."""
    place = function.place
    outer = [*place.namespace, *([place.record.name] if place.record else [])]
    return ["", *outer, *(part.name for part in path_of(function.declarator.core)[:-1])][-1]


def _is_private(function: Function) -> bool:
    unnamed = (n.type == "namespace_definition" and not child(n, "name") for n in enclosing(function.syntax))
    local = any(unnamed) or (has_word(function.syntax, "static") and not function.place.record)
    return local and not function.place.unit.path.endswith(HEADER_SUFFIXES)


def _read(
    unit: Unit, function: Function, namesakes: list[Function], counts: list[int], found: Signature
) -> None:
    """Accounts for every place in a file where the name stands. A call gives one of `counts` arguments."""
    declared = {_name_at(f.declarator.core): f for f in _declared(unit, function.name)}
    calls = calls_in(unit, function)
    called = {_name_at(child(call, "function")) for call, _ in calls}
    found.calls += [
        (call, caller)
        for call, caller in calls
        if len(items(child(call, "arguments"))) in counts
        and any(part.type == "kernel_call_syntax" for part in call.children) == function.is_kernel
    ]
    for mention in re.finditer(rb"\b%s\b" % re.escape(function.name.encode()), unit.code):
        start, code = mention.start(), unit.code
        begin = max(code.rfind(mark, 0, start) for mark in (b";", b"{", b"}")) + 1
        before, listed = code[begin:start], _ARGUMENTS.match(code, mention.end())
        head = Head(unit, range(begin, start), _listed(code, listed.end()) if listed else [])
        if other := declared.get(start):
            if other.is_kernel != function.is_kernel or not any(map(other.takes, counts)):
                continue
            if not _is_alike(other, function):
                # With no definition of its own, it may be this one under another spelling, or its base's.
                is_apart = any(f.body and _is_alike(f, other) for f in namesakes) and not _is_bound(other)
                found.problem = found.problem if is_apart else _RELIED_ON
            elif other.broken or _is_bound(other) or not listed:
                found.problem = _RELIED_ON
            elif other.body:
                found.definitions += unit.variants_of(other)
            else:
                found.heads.append(head)
        elif listed and _INSTANTIATES.search(before):
            if len(head.parameters) == len(function.parameters):
                found.heads.append(head)
            elif not any(len(other.parameters) == len(head.parameters) for other in namesakes):
                found.problem = _RELIED_ON
        elif (
            start in called
            or before.rstrip().endswith(b"#include <")
            or re.search(rb"\busing\s[^=]*$", before)
        ):
            continue
        elif not listed and function.place.record and not before.rstrip().endswith((b"::", b".", b"->")):
            continue  # a variable, since a method is named through its class or its object
        elif (listed and not _FOLLOWS_A_TYPE.search(before)) or _is_launched(function, code, before):
            found.is_called_unseen = True
        else:
            found.problem = _RELIED_ON


def _is_launched(kernel: Function, code: bytes, before: bytes) -> bool:
    """Whether it goes to what takes a kernel of any type, or to an `auto` variable that only does that."""
    if not kernel.is_kernel or _TAKES_ADDRESSES.search(code):
        return False
    if not (held := _HOLDS_IT.search(before)):
        return _TAKES_ANY_KERNEL.search(before) is not None
    uses = re.findall(rb"([^;{}]*)\b%s\b[\s\\]*(<<<|=|)" % held[1], code)
    return all(
        after == b"<<<" or _TAKES_ANY_KERNEL.search(ahead) or (after and re.search(rb"\bauto[\s*]+$", ahead))
        for ahead, after in uses
    )


def _is_bound(function: Function) -> bool:
    """By other classes, or by programs in other languages."""
    code, syntax = function.place.unit.code, function.syntax
    head = code[
        max(syntax.start_byte - 12, 0) : function.body.start_byte if function.body else syntax.end_byte
    ]
    exported = re.search(rb'extern\s*"', code[: syntax.end_byte]) and (
        any(outer.type == "linkage_specification" for outer in enclosing(syntax))
        or (not function.body and b"__cplusplus" in code)
    )
    record = function.place.record
    may_override = record and record.bases and not (function.on_device or has_word(syntax, "static"))
    return bool(
        may_override or exported or _BOUND_BY_OTHERS.search(head) or re.search(rb"_API\b|EXPORT|EXTERN", head)
    )


def _name_at(node: Syntax | None) -> int:
    """Where the last name of `a::b<c>` or `x.b` starts."""
    while inner := child(node, "field") or child(node, "name"):
        node = inner
    is_wrapped = node is not None and node.type == "dependent_name" and text(node).startswith("template")
    return _name_at(items(node)[0]) if is_wrapped else node.start_byte if node else -1


def _listed(code: bytes, start: int) -> list[range]:
    """The parts of a list in brackets, which begins at `start`."""
    parts, depth = [], 0
    for mark in _PUNCTUATION.finditer(code, start):
        if not depth and mark[0] in b",)":
            parts.append(range(start, mark.start()))
            start = mark.end()
            if mark[0] == b")":
                break
        depth += (mark[0] in b"(<[{") - (mark[0] in b")>]}")
    return parts
