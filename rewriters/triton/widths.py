"""Gives every node its width, by Triton's promotion rules."""

from collections.abc import Iterable

from rewriters.ir.graph import TRUTHS, Node, Op, Source, Use, Width, ancestors
from rewriters.ir.tensors import Tensor
from rewriters.ranking import names
from rewriters.triton.trace import Trace

_PROMOTION = [Width[name] for name in ("LITERAL", "INT32", "UINT32", "UNKNOWN", "INT64", "OTHER", "POINTER")]
_RANKS = {width: rank for rank, width in enumerate(_PROMOTION)}
_POINTER_PATH = (Op.ADD, Op.SUBTRACT, Op.COPY, Op.MERGE, Op.CARRIED, Op.MAXIMUM)


def assign_widths(trace: Trace, tensors: dict[Node, Tensor]) -> None:
    """`tensors` has what the launch says of each parameter, should it turn out to be a pointer."""
    _find_pointers(trace, tensors)
    roots: dict[Node, Tensor] = {}
    for node in trace.graph.nodes:
        node.width = _width(node, trace, roots)
        if node.width is Width.INT32 and node not in trace.declared and node not in trace.addresses:
            # A constant takes the type of the tensor beside it.
            node.bits = max((o.bits for o in node.operands if o.width is not Width.LITERAL), default=32)
        if node.width is Width.POINTER:
            inherited = (roots[operand] for operand in node.operands if operand in roots)
            root = node.tensor or (None if node.op is Op.CAST else next(inherited, None))
            if root:
                roots[node] = root
    # Only pointers matter among the arguments of a call that is not followed.
    trace.graph.sinks = [
        s for s in trace.graph.sinks if s.use is not Use.ESCAPE or s.node.width is Width.POINTER
    ]
    integers = _integers(trace) if trace.counts else set()
    for sink in trace.counts:
        given = (n for n in ancestors([sink.node]) if n.op is Op.OPEN or n in trace.parameters)
        trace.graph.sinks += [sink] * integers.issuperset(given)


def _integers(trace: Trace) -> set[Node]:
    """A parameter has no type, so only its use in an address, a range or an index's mask shows one."""
    sinks = [sink for sink in trace.graph.sinks if sink.use is Use.ADDRESS]
    pending = [sink.node for sink in sinks] + [n for n in trace.graph.nodes if n.op in (Op.RANGE, Op.INDEX)]
    masks = (fact for sink in sinks for fact in sink.facts if not fact.value.sources & Source.LOADED)
    pending += [fact.limit for fact in masks if fact.limit.unwrapped().op is Op.SIZE]
    found = set(pending)
    for node in pending:
        if node.op not in (Op.OPEN, Op.CAST, *TRUTHS):
            fresh = [operand for operand in node.operands if operand not in found]
            found.update(fresh)
            pending += fresh
    return found


def _find_pointers(trace: Trace, tensors: dict[Node, Tensor]) -> None:
    """Parameters carry no types, so a pointer is known by standing at the root of an address."""

    def mark(parameter: Node) -> None:
        trace.declared[parameter] = Width.POINTER
        parameter.tensor = tensors.get(parameter) or Tensor(trace.parameters[parameter])

    for parameter, name in trace.parameters.items():
        tensor = tensors.get(parameter)
        by_name = names.words(name).endswith(("_ptr_", "_ptrs_")) and not names.is_stride(name)
        if by_name or (tensor and (tensor.layout or tensor.element)):
            mark(parameter)
    roots: dict[Node, tuple[Node, ...]] = {}
    for node in trace.graph.nodes:
        if node in trace.parameters:
            roots[node] = (node,)
        elif trace.declared.get(node) is Width.POINTER:
            roots[node] = (node, *roots.get(node.operands[0], ()))
        elif node.op in _POINTER_PATH:
            options = [roots[operand] for operand in node.operands if operand in roots]
            if options and node.op in (Op.MERGE, Op.MAXIMUM):
                roots[node] = tuple(dict.fromkeys(root for option in options for root in option))
            elif options:
                roots[node] = max(options, key=lambda option: trace.declared[option[0]] is Width.POINTER)
    for sink in trace.graph.sinks:
        found = roots.get(sink.node, ())
        if sink.use is Use.ADDRESS or (found and trace.declared[found[0]] is Width.POINTER):
            for root in filter(trace.parameters.__contains__, found):
                mark(root)


def _promoted(widths: Iterable[Width]) -> Width:
    return max(widths, key=_RANKS.__getitem__, default=Width.OTHER)


def _width(node: Node, trace: Trace, roots: dict[Node, Tensor]) -> Width:
    if node in trace.as_wide_as:
        return _promoted([Width.INT32, *(other.width for other in trace.as_wide_as[node])])
    if node in trace.declared:
        return trace.declared[node]
    if node in trace.addresses:
        return _loaded_width(node, roots.get(trace.addresses[node]))
    if node.op in TRUTHS:
        return Width.LITERAL if node in trace.static else Width.INT32
    if node.op is Op.MERGE:
        width = _merged_width(node, trace)
    elif len(node.operands) == 1:
        width = node.operands[0].width
    else:
        width = _promoted([operand.width for operand in node.operands])
    if node.op is Op.OPEN and width is Width.POINTER:
        return Width.OTHER
    if node.op is Op.MULTIPLY and width is Width.POINTER:
        # By a flag, the parameter is a number here and a table elsewhere.
        return _promoted([Width.UNKNOWN, *(o.width for o in node.operands if o.width is not width)])
    if width is Width.LITERAL and node not in trace.static:
        value = node.unwrapped().poly
        return Width.INT64 if value is not None and abs(value.constant or 0) >= 2**32 else Width.INT32
    return width


def _loaded_width(node: Node, tensor: Tensor | None) -> Width:
    symbol = node.poly.symbol if node.poly else None
    if tensor and symbol:
        symbol.label = tensor.name
    element = tensor.element if tensor else None
    if element is None:
        return Width.UNKNOWN
    if not element.integer:
        return Width.OTHER
    if element.bytes == 8:
        return Width.INT64
    node.bits = 8 * element.bytes
    return Width.INT32 if element.signed else Width.UINT32


def _merged_width(node: Node, trace: Trace) -> Width:
    widths = [arm.width for arm in node.operands]
    if Width.POINTER in widths or Width.OTHER in widths or node in trace.dispatches:
        return _promoted(widths)
    if node in trace.joins:
        # The arms compile, so they agree, and one that is certain speaks for all.
        return _promoted([width for width in widths if width is not Width.UNKNOWN] or widths)
    varying: list[Width] = [
        arm.width for arm in node.operands if not arm.uniform and arm.width is not Width.INT64
    ]
    return min(varying or [w for w in widths if w is not Width.LITERAL] or widths, key=_PROMOTION.index)
