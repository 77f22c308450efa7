"""Gives a call its value: as a cast, a library function, a check, a macro, a launch or a helper."""

import re
from dataclasses import replace

from rewriters.cuda.files import DEVICE_SUFFIXES
from rewriters.cuda.source import macros, types
from rewriters.cuda.source.syntax import (
    Part,
    Syntax,
    bare,
    child,
    items,
    last_name,
    operator,
    path_of,
    sides,
    text,
)
from rewriters.cuda.source.types import Type
from rewriters.cuda.walk import expansions, expressions, helpers, launches, library, names
from rewriters.cuda.walk.state import Walk
from rewriters.cuda.walk.trace import Callee, Closure, Frame, Value
from rewriters.ir.graph import Fact, Op, Use, Width, facts_of

_CASTS = ("static_cast", "reinterpret_cast", "const_cast", "dynamic_cast")
_HARDWARE_INDEX = re.compile(r"(block|workgroup|thread|workitem)_id_([xyz])$")
_WHOLE_FLOAT = re.compile(r"(\d{1,9})\.0*f?")
_ONE = re.compile(r"1\.0*f?")
_AS_FLOAT = re.compile(r"(?:static_cast<|\()?(?:float|double)[>()]")


def evaluate_call(walk: Walk, node: Syntax, frame: Frame) -> Value:
    function, sources = bare(child(node, "function") or node.children[0]), items(child(node, "arguments"))
    path, name = path_of(function), last_name(function)
    written = (path or path_of(child(function, "field")) or [Part("")])[-1]
    explicit = expressions.type_of(walk, written.arguments[0], frame) if written.arguments else None
    if name in _CASTS and explicit and len(sources) == 1:
        return expressions.cast(walk, walk.evaluate(sources[0], frame), explicit, node, frame, node)
    if name == "max" and len(path) > 1 and path[-2].name == "numeric_limits" and path[-2].arguments:
        kind = expressions.type_of(walk, path[-2].arguments[0], frame)
        return walk.build.size(kind.most, kind, static=True) if kind.is_integer else walk.build.unknown(kind)
    is_local = len(path) == 1 and frame.variable(name) is not None
    # A check can be a struct, whose constructor takes the caller's place as a default argument.
    checks = library.CHECK.search(name) and node.parent and node.parent.type == "expression_statement"
    if path and not (is_local or checks) and (made := walk.resolver.find_type(path, frame.context)):
        return expressions.constructed(walk, made, sources, frame, node)

    owner = walk.evaluate(child(function, "argument"), frame) if function.type == "field_expression" else None
    callee = walk.evaluate(function, frame).callee if is_local or not (path or owner) else None
    arguments = [walk.evaluate(source, frame) for source in sources]
    if isinstance(callee, Closure):
        return walk.run_closure(callee, arguments)
    if not frame.on_device:
        launches.launch_functors(walk, node, arguments, frame)
    if name in ("ceil", "ceilf") and sources and (quotient := _rounded_up(walk, bare(sources[0]), frame)):
        return quotient
    if hardware := _HARDWARE_INDEX.search(name) if not arguments else None:
        return names.built_in(
            walk, "blockIdx" if hardware[1] in ("block", "workgroup") else "threadIdx", hardware[2]
        )
    if "OccupancyMaxActiveBlocks" in name and sources and (blocks := frame.variable(text(sources[0])[1:])):
        walk.variables[blocks] = library.resident_blocks(walk.build, blocks.name, blocks.type)
    if frame.observed or name in walk.leads_on:
        _note_call(walk, name, arguments, frame)
    if frame.observed and not frame.on_device and path and library.takes_two(name):
        # The repository's own `cdiv` may take 32 bits.
        own = helpers.find_callee(walk, path, None, frame)
        if own and len(own.functions) == 1:
            arguments = helpers.hand_on(walk, node, own.functions[0][0], arguments)
    launched = len(walk.launches)
    known = _known(walk, node, name, owner, arguments, explicit, frame) if callee is None else None
    # A macro's own text is better evidence than the order of its arguments.
    by_order = not frame.on_device and launched == len(walk.launches) == 0
    if (by_order or not (known or frame.on_device)) and launches.launch_by_call(
        walk, node, name, arguments, frame
    ):
        return walk.build.unknown(types.OPAQUE)
    if known and walk.trace.whole and frame.observed and owner is None:
        _note_library_call(walk, node, known, helpers.find_callee(walk, path or [written], None, frame))
    if known:
        return known
    if callee is None and not is_local:
        callee = helpers.find_callee(walk, path or [written], owner, frame)
    result = helpers.enter(walk, node, callee, arguments, frame) if callee else None
    for configuration in (p for p in node.children if p.type == "kernel_call_syntax" and frame.observed):
        launches.note_launch_sizes(walk, arguments if result is None else ())
        for shared in items(configuration)[2:3]:
            launches.limit_shared_memory(walk, walk.evaluate(shared, frame))
    return result or helpers.unknown_call(walk, node, name, owner, arguments, frame)


def _rounded_up(walk: Walk, quotient: Syntax, frame: Frame) -> Value | None:
    """`ceil((float)n / block)` and its like, where whole numbers are divided as floats."""
    operands = []
    for side in map(bare, sides(quotient) if operator(quotient) == "/" else ()):
        if whole := _WHOLE_FLOAT.fullmatch(text(side)):
            operands.append(walk.build.size(int(whole[1]), static=True))
            continue
        others = [f for f in sides(side) if not _ONE.fullmatch(text(f))] if operator(side) == "*" else []
        if len(others) == 1:
            side = others[0]
        elif _AS_FLOAT.match(text(side)):
            side = child(side, "value") or next(iter(items(child(side, "arguments"))), side)
        operands.append(walk.trace.values.get(side) or walk.evaluate(side, replace(frame, observed=False)))
    whole_numbers = operands and all(operand.type.is_integer for operand in operands)
    return walk.build.arithmetic(Op.CEIL_DIVIDE, operands[0], operands[1]) if whole_numbers else None


def _note_library_call(walk: Walk, node: Syntax, result: Value, own: Callee | None) -> None:
    """The repository may have a `min` of its own, whose parameters have types."""
    if result.node.op in (Op.MINIMUM, Op.MAXIMUM, Op.CEIL_DIVIDE) and library.takes_two(last_name(node)):
        walk.trace.library.add(node)
    # nvcc has a global `min` for each type of integer, so another can only be for other compilers or types.
    is_cudas = last_name(node) in ("min", "max") and walk.trace.target.place.unit.path.endswith(
        DEVICE_SUFFIXES
    )
    places = [function.place for function, _ in own.functions] if own else []
    if own and (not is_cudas or any(place.namespace or place.record or place.template for place in places)):
        walk.trace.callees[node] = [(f, walk.resolver.parameter_types(f)) for f, _ in own.functions]


def _note_call(walk: Walk, name: str, arguments: list[Value], frame: Frame) -> None:
    for argument in arguments if name not in ("printf", "min", "max") else ():
        walk.build.named_offset(argument)
    if (frame.function.on_host and library.is_allocation(name)) or library.TAKES_WIDE_SIZES.fullmatch(name):
        for argument in arguments:
            if not argument.type.is_pointer:
                walk.build.allocation(argument, int(bool(library.TAKES_BYTES.fullmatch(name))))
            elif (
                argument.node.op is Op.ADD
                and (length := argument.node.operands[1]).uniform
                and not walk.trace.whole
            ):
                walk.build.sink(Use.SIZE, replace(argument, node=length))  # as in `copy(p, p + n, to)`


def _known(
    walk: Walk,
    node: Syntax,
    name: str,
    owner: Value | None,
    arguments: list[Value],
    explicit: Type | None,
    frame: Frame,
) -> Value | None:
    """Library functions, checks and macros."""
    build = walk.build
    if owner is not None:
        if of_group := names.of_group(walk, owner.type.name, name):
            return of_group
        if owner.thing is None or (owner.type.record and not _is_tensor(walk, owner.type, name)):
            return None
        layout = names.layout_of(owner.thing)
        for rank in path_of(child(child(node, "function"), "field"))[-1:] if "accessor" in name else ():
            for digits in filter(str.isdigit, map(text, rank.arguments[1:2])):
                layout.learn_rank(int(digits))
        return library.method(build, owner, layout, name, arguments, explicit)
    if library.CHECK.search(name) and arguments and name not in walk.leads_on:
        if name.endswith(("_LE", "_LT")) and len(arguments) > 1:
            launches.guard(walk, [Fact(arguments[0].node, arguments[1].node, strict=name.endswith("_LT"))])
        launches.guard(walk, facts := tuple(facts_of(arguments[0].node)))
        build.facts += tuple(
            fact for fact in facts if fact.value.width is Width.INT64 and fact.value not in build.exact
        )
        if equality := build.equalities.get(arguments[0].node):
            launches.guard(walk, [equality], least=0 if equality.value.width is Width.INT64 else 1)
        for argument in arguments[:2] if library.COMPARES.search(name) else ():
            build.sink(Use.SIZE, argument)
        own = walk.resolver.project.macro(frame.context.place.unit, name) if name.isupper() else []
        if (name.isupper() and not (own and "numel" in own[0].body)) or name == "assert":
            return helpers.unknown_call(walk, node, name, None, arguments, frame)
    if known := library.function(build, name, arguments, explicit):
        return known
    defined = walk.resolver.project.macro(frame.context.place.unit, name) if name[:1].isupper() else []
    callees = [value.callee for value in arguments if value.callee]
    if defined and defined[0].parameters is not None and not any(isinstance(c, Closure) for c in callees):
        computes = len(defined[0].body) < 200 and not re.search("[;{]", defined[0].body)
        computes |= bool(library.CHECK.search(name))
        computes |= frame.observed and frame.on_device and macros.multiplies(defined[0])
        if computes or ((name in walk.leads_on or callees) and not walk.launches):
            block = macros.expansion(defined[0], [text(source) for source in items(child(node, "arguments"))])
            return expansions.expand(
                walk, node, block, frame, frame.function.place.unit.line(node.start_byte)
            )
    return None


def _is_tensor(walk: Walk, kind: Type, method: str) -> bool:
    """By its name, or as a record whose `numel`, or `size` and `stride`, give 64 bits like PyTorch's."""
    names = [method] if method == "numel" else ["size", "stride"]
    found = [walk.resolver.members(kind, name, lambda m: m.functions)[:1] for name in names]
    results = [helpers.result_type(walk, f, walk.resolver.inside(f, b)) for first in found for f, b in first]
    return kind.name == "Tensor" or (len(results) == len(names) and all(result.is_wide for result in results))
