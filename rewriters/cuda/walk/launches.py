"""Enters a kernel from its launch, with the grid, the block and the arguments that the host gives it."""

import re
from collections.abc import Sequence
from typing import Any

from rewriters.cuda.source import types
from rewriters.cuda.source.syntax import Syntax, bare, child, declarator, items, last_name, text
from rewriters.cuda.source.types import Type
from rewriters.cuda.source.units import Function
from rewriters.cuda.walk import naming
from rewriters.cuda.walk.builder import EXACT, MOST_BLOCKS
from rewriters.cuda.walk.state import Walk
from rewriters.cuda.walk.trace import Callee, Frame, Provenance, Value
from rewriters.findings import Location
from rewriters.ir.graph import TRUTHS, Fact, Guard, Node, Op, Use
from rewriters.ir.polynomial import Call, Poly
from rewriters.ranking.sizes import terms_of

_LAUNCHES = re.compile("(?i)launch")
_LAUNCHES_DIRECTLY = re.compile(r"Launch\w*Kernel")
_STREAM = re.compile(r"(?i)stream(\(\))?$")
_DEEPEST_FORMULA = 40
MOST_SHARED_BYTES = 2**20  # of one block; no GPU has a third of that


class TurnOver(Exception):
    """The launch that a further walk was made for is done. The first walk has counted the others."""


def guard(walk: Walk, facts: Sequence[Fact], least: int = 0) -> None:
    """Constant limits on sizes, from `least` up, that hold wherever the walk goes on."""
    for fact in facts:
        value, limit = walk.build.exact.get(fact.value), walk.build.exact.get(fact.limit)
        wraps_itself = fact.value in walk.build.suspect and fact.value.width.narrow
        if value and limit and value.symbols and (limit.constant or 0) > least and not wraps_itself:
            walk.build.graph.guards.append(Guard(value, (limit.constant or 0) - fact.strict))
        elif value and limit and limit.symbol and naming.is_capacity(limit.symbol.name):
            walk.trace.capacity = limit.symbol.name if len(value.symbols) > 1 else walk.trace.capacity


def deduced(
    walk: Walk, function: Function, explicit: dict[str, Any], arguments: list[Value]
) -> dict[str, Any]:
    bindings, generic = dict(explicit), walk.resolver.context(function.place).bindings
    for parameter, argument in zip(function.parameters, arguments, strict=False):
        name, kind = text(child(parameter, "type")), argument.type
        for _ in range(declarator(child(parameter, "declarator")).pointers):
            kind = kind.element if kind.is_pointer and kind.element else types.UNKNOWN
        if isinstance(generic.get(name), Type) and "variadic" not in parameter.type:
            bindings.setdefault(name, kind)
    return walk.resolver.with_defaults(function.place, bindings)


def launch(
    walk: Walk,
    node: Syntax,
    kernel: Function,
    bindings: dict[str, Any],
    shape: Sequence[Value],
    arguments: Sequence[Value],
    frame: Frame,
) -> Value:
    build = walk.build
    if frame.observed and shape:
        _note_thread_count(walk, shape[0], shape[-1], arguments)
    note_launch_sizes(walk, [*shape, *arguments] if frame.observed else ())
    # A walk takes the launches of one set of sizes, since a check before one says nothing of another.
    kinds = map(walk.resolver.bound_type, bindings.values())
    widths = tuple(kind.width for kind in kinds if kind and kind.is_integer)
    is_new = kernel in walk.chain and kernel not in walk.stack and _is_its_turn(walk, shape, arguments)
    if is_new and widths not in walk.launches:
        walk.launches.add(widths)
        walk.hardware = {}
        for variable, value in zip(("gridDim", "blockDim"), shape, strict=False):
            _bind_extents(walk, variable, value)
        unit = frame.function.place.unit
        walk.trace.launch = walk.trace.launch or Location(unit.path, frame.line or unit.line(node.start_byte))
        build.graph.launched = bool(shape)
        guard(walk, build.facts)
        facts, build.facts = build.facts, ()
        walk.run(kernel, bindings, [_as_argument(walk, value) for value in arguments], None, True)
        build.facts = facts
        if walk.trace.turn:
            raise TurnOver
    return build.unknown(types.OPAQUE)


def launch_functors(walk: Walk, call: Syntax, arguments: Sequence[Value], frame: Frame) -> None:
    """An object with a call operator for the device is handed on to be called there, for each index."""
    following = walk.chain[walk.chain.index(frame.function) + 1 :] if frame.function in walk.chain else ()
    for method in (f for f in following[:1] if f.name == "operator()" and f not in walk.trace.entered):
        for functor in (value for value in arguments if value.type.record is method.place.record):
            unit = frame.function.place.unit
            walk.trace.launch = Location(unit.path, frame.line or unit.line(call.start_byte))
            walk.build.graph.launched = True
            guard(walk, walk.build.facts)
            walk.run(method, dict(functor.type.bindings), [], functor, True)


def _is_its_turn(walk: Walk, shape: Sequence[Value], arguments: Sequence[Value]) -> bool:
    grid = [axis for value in shape[:1] for axis in (value.thing.fields.values() if value.thing else [value])]
    sizes = tuple(walk.build.exact.get(value.node) for value in (*grid, *arguments) if value.type.is_integer)
    caps = ((walk.build.exact.get(fact.value), walk.build.exact.get(fact.limit)) for fact in walk.build.facts)
    checks = frozenset(
        (size, most) for size, most in caps if size and size.symbols and most and most.constant
    )
    return walk.trace.sizes.setdefault((sizes, checks), len(walk.trace.sizes)) == walk.trace.turn


def launch_by_call(walk: Walk, node: Syntax, name: str, arguments: list[Value], frame: Frame) -> bool:
    """Whether the call launches a kernel that it is given, in one of the usual orders of arguments."""
    at = next((i for i, value in enumerate(arguments) if _kernel_in(value)), None)
    if at is None or (found := _kernel_in(arguments[at])) is None:
        return False
    (kernel, bindings), before, rest = found, arguments[:at], arguments[at + 1 :]
    wanted = len(kernel.parameters)
    packed = next((value.thing.listed for value in rest if value.thing and value.thing.listed), [])
    settings = (value.thing.fields for value in (*before[:1], *rest[:1]) if value.thing)
    configured = next((fields for fields in settings if "gridDim" in fields), {})
    if len(packed) == wanted and len(rest) > 2:  # (kernel, grid, block, pointers to the arguments, ...)
        shape, given = rest[:2], packed
    elif len(rest) < wanted:
        return False
    elif "gridDim" in configured:  # (configuration, kernel, arguments...), or the kernel first
        shape, given = [configured[f] for f in ("gridDim", "blockDim") if f in configured], rest
    elif not _LAUNCHES.search(name):  # launcher(grid, block, ...)(kernel, arguments...)
        shape, given = [walk.evaluate(source, frame) for source in _configuration(node)], rest
    else:  # (kernel, grid, block, ..., arguments...) or (grid, block, ..., kernel, arguments...)
        shape, given = rest[:2] if len(rest) >= wanted + 2 else before[:2], rest
    if not all(map(_may_be_extents, shape)):
        shape = []
    if not shape and not _LAUNCHES_DIRECTLY.search(name):
        return False
    given = given[len(given) - wanted :]
    if not packed and _STREAM.search(text(items(child(node, "arguments"))[-1])):
        return False  # the kernel's arguments are somewhere else
    launch(walk, node, kernel, deduced(walk, kernel, bindings, given), shape, given, frame)
    return True


def is_kernel_on_chain(walk: Walk, value: Value) -> bool:
    return (found := _kernel_in(value)) is not None and found[0] in walk.chain


def _bind_extents(walk: Walk, variable: str, extents: Value) -> None:
    build = walk.build
    one = build.size(1)
    is_object = extents.thing and (extents.thing.fields or not extents.type.is_unknown)
    flat = {"x": extents} | (
        {} if extents.type.is_unknown and variable == "gridDim" else {"y": one, "z": one}
    )
    known = extents.thing.fields if extents.thing and is_object else flat
    for axis, value in known.items():
        if axis in MOST_BLOCKS and (poly := _formula(walk, value.node)) is not None:
            name = "block_size" if variable == "blockDim" else ""
            walk.hardware[f"{variable}.{axis}"] = build.size(poly, types.UNSIGNED, name)
            if poly.symbols:
                build.graph.limit(poly, MOST_BLOCKS[axis] if variable == "gridDim" else 1024)
            if (variable, axis) == ("gridDim", "x"):
                build.graph.grid = [poly]


def _formula(walk: Walk, node: Node, depth: int = 0) -> Poly | None:
    """What the host computed. A step that is not followed is a size."""
    if (poly := walk.build.exact.get(node)) is not None or depth > _DEEPEST_FORMULA:
        return poly
    if node.unwrapped().op in TRUTHS:
        return Poly.of(1)  # as in `n / block + (n % block != 0)`
    if node.op in (Op.REMAINDER, Op.BIT_AND) and (most := walk.build.exact.get(node.operands[1])):
        return most
    if node.op is Op.MERGE and node.operands[0].op is Op.CARRIED:
        node = node.operands[0]  # what a loop has summed or multiplied up
    if node not in walk.formulas:
        followed = node.op in (Op.COPY, Op.CAST, Op.MERGE) or node.op in EXACT
        parts = [_formula(walk, operand, depth + 1) for operand in node.operands] if followed else []
        known = [part for part in parts if part is not None]
        if node.op not in EXACT:
            # The kernel's own compile-time choices are taken at their largest too.
            numbers = len(known) == len(parts) and not any(part.symbols for part in known)
            poly = (
                max(known, key=lambda p: p.constant or 0) if known and (numbers or len(parts) == 1) else None
            )
        elif len(known) == len(parts) and known[-1].constant != 0:
            poly = EXACT[node.op](*known)
        if (poly is None or poly.unwieldy) and node.op in (Op.COPY, Op.CARRIED) and node.name:
            poly = walk.build.exact.get(walk.build.fresh(node.name, types.INT, Provenance.SIZE).node)
        walk.formulas[node] = None if poly is None or poly.unwieldy else poly
    return walk.formulas[node]


def _as_argument(walk: Walk, value: Value) -> Value:
    """To a kernel, what the host computed is one size."""
    poly = walk.build.exact.get(value.node)
    if poly is None or value.thing or value.callee:
        return value
    walk.build.limit_count(poly, value.type)
    return walk.build.size(poly, value.type)


def _note_thread_count(walk: Walk, grid: Value, block: Value, arguments: Sequence[Value]) -> None:
    """A 64-bit size that gets a thread for each of its items counts elements, unless it is an axis."""
    extents = (each.thing.fields.get("x", each) if each.thing else each for each in (grid, block))
    blocks, threads = (_formula(walk, extent.node) for extent in extents)
    quotients = [
        atom for atoms in (blocks.terms if blocks else ()) for atom in atoms if isinstance(atom, Call)
    ]
    shares = [
        each for outer in quotients for each in _inner_calls(outer) if each.function in ("cdiv", "floor")
    ]
    for share in (share for share in shares if share.arguments[1] == threads):
        if len(sizes := share.arguments[0].symbols) == 1 and not (size := next(iter(sizes))).layout:
            walk.build.count_in(size, arguments)


def note_launch_sizes(walk: Walk, values: Sequence[Value]) -> None:
    """A product that the host hands to a kernel, or makes a grid of, is a size whatever its name."""
    for value in values:
        axes = value.thing.fields.values() if value.thing and value.type.name == "dim3" else [value]
        for size in axes:
            if size.type.is_integer:
                walk.build.sink(Use.SIZE, size)
                walk.build.hand_on(size)


def limit_shared_memory(walk: Walk, size: Value) -> None:
    for term in terms_of(size.node):
        if (poly := walk.build.exact.get(term)) and poly.symbols:
            walk.build.graph.limit(poly, MOST_SHARED_BYTES)


def _inner_calls(call: Call) -> list[Call]:
    """Itself, and what it caps."""
    capped = call.arguments if call.function == "min" else ()
    return [
        call,
        *(atom for poly in capped for atoms in poly.terms for atom in atoms if isinstance(atom, Call)),
    ]


def _kernel_in(value: Value) -> tuple[Function, dict[str, Any]] | None:
    functions = value.callee.functions if isinstance(value.callee, Callee) else ()
    return next((pair for pair in functions if pair[0].is_kernel), None)


def _may_be_extents(value: Value) -> bool:
    return value.type.is_integer or value.type.is_unknown or value.type.name == "dim3"


def _configuration(call: Syntax) -> list[Syntax]:
    """The `grid, block` of `Launch(grid, block, ...).option(...)(kernel, ...)`."""
    node = child(call, "function")
    while node is not None and (node := bare(node)).type in ("call_expression", "field_expression"):
        if node.type == "call_expression" and _LAUNCHES.search(last_name(child(node, "function"))):
            return items(child(node, "arguments"))[:2]
        node = child(node, "function") or child(node, "argument")
    return []
