"""Tells values that may rely on 32-bit wrap-around, whose results a wider type would change at any size."""

import re

from rewriters.cuda import naming
from rewriters.cuda.trace import Provenance, Trace, Value
from rewriters.ir.graph import Node, Op, Source, Use, Width, ancestors
from rewriters.ranking import names

_SIGNED_NAME = re.compile(r"_(d[xyzijhw]|delta|shift|dir|direction|step|sign|off|offs|offset|diff|pad)_")
_EXTENT_NAME = re.compile(r"^_([a-z]|dim|width|height|size|len|count)_$")
_OPAQUE = (Op.INDEX, Op.LESS, Op.AT_MOST, Op.NOT, Op.TEST)
_LARGEST_INT = 2**31 - 1


def may_have_wrapped(value: Value, trace: Trace) -> bool:
    """Whether an unsigned 32-bit value may stand for a negative one, as `threadIdx.x + dx` may."""
    return value.type.width is Width.UINT32 and may_be_negative(value, trace)


def may_be_negative(value: Value, trace: Trace) -> bool:
    pending, seen = [(value.node, False)], set()
    while pending:
        node, is_factor = pending.pop()
        if (node, is_factor) in seen or node.op in _OPAQUE:
            continue
        seen.add((node, is_factor))
        if node.op in (Op.SIZE, Op.OPEN):
            if _is_doubtful(node, trace, is_factor=is_factor):
                return True
        elif node.op is Op.SUBTRACT:
            return True
        else:
            scales = node.op in (Op.MULTIPLY, Op.DIVIDE, Op.CEIL_DIVIDE, Op.REMAINDER)
            passes = is_factor and node.op in (Op.COPY, Op.CAST)
            # A counter that goes up is no smaller than where it starts.
            operands = node.operands[:1] if node.op is Op.RANGE else node.operands
            pending += [(operand, scales or passes) for operand in operands]
            pending += [(node.next, False)] if node.next else []
    return False


def _is_doubtful(leaf: Node, trace: Trace, *, is_factor: bool) -> bool:
    if leaf.poly is None:
        return True
    if leaf.poly.constant is not None:
        return not 0 <= leaf.poly.constant <= _LARGEST_INT
    for symbol in leaf.poly.symbols:
        provenance, known = trace.provenance.get(symbol), [*symbol.names, symbol.name]
        if provenance in (None, Provenance.CONSTANT, Provenance.GRID_X, Provenance.GRID_YZ):
            continue
        if provenance is Provenance.RESULT and not any(map(naming.is_index, known)):
            return True
        if any(_SIGNED_NAME.search(names.words(name)) for name in known) and leaf.width is not Width.UINT32:
            return True
        counts = any(
            names.role_of_size(name) or naming.is_index(name) or _EXTENT_NAME.search(names.words(name))
            for name in known
        )
        is_term_of_any_sign = not is_factor and (not counts or provenance is Provenance.LOADED)
        if is_term_of_any_sign and leaf.width is not Width.UINT32:
            return True
    return False


def may_hold_a_marker(value: Value) -> bool:
    """Whether it is unsigned and made from a loaded signed index, which is often -1 for "none"."""
    loads = (node for node in ancestors([value.node]) if node.op is Op.OPEN and node.sources & Source.LOADED)
    return value.type.width is Width.UINT32 and any(node.width is not Width.UINT32 for node in loads)


def is_near_a_limit(value: Value) -> bool:
    """A constant such as `0xffffffffu` or `~0u`, which marks a value rather than bounding it."""
    poly = value.node.unwrapped().poly
    number = poly.constant if poly else None
    if value.node.unwrapped().op is Op.OPEN:
        return value.static
    return number is not None and abs(number) >= _LARGEST_INT


def ends_in_an_offset(product: Node, trace: Trace) -> bool:
    """Otherwise a product may be a hash, which wraps on purpose."""
    if trace.offset_parts is None:
        trace.offset_parts = {node.number for node in _offset_parts(trace)}
    return product.number in trace.offset_parts


def _offset_parts(trace: Trace) -> set[Node]:
    pending = [sink.node for sink in trace.graph.sinks if sink.use in (Use.ADDRESS, Use.ESCAPE, Use.SIZE)]
    seen = set()
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            if node.op not in (*_OPAQUE, Op.OPEN, Op.REMAINDER, Op.BIT_AND, Op.BIT_OR):
                pending += [*node.operands, *([node.next] if node.next else [])]
    return seen
