"""Gives each expression its type and its node. Calls and statements build on this."""

import re
from dataclasses import replace

from rewriters.cuda.source import types
from rewriters.cuda.source.syntax import (
    Syntax,
    bare,
    child,
    enclosing,
    items,
    last_name,
    operator,
    products_in,
    sides,
    text,
)
from rewriters.cuda.source.types import Sort, Type
from rewriters.cuda.source.units import is_constant
from rewriters.cuda.walk import library, names, naming, stores
from rewriters.cuda.walk.outline import LOOPS
from rewriters.cuda.walk.state import Walk
from rewriters.cuda.walk.trace import Closure, Frame, Provenance, Value
from rewriters.ir.graph import TRUTHS, Node, Op, Source, Use, ancestors, facts_of
from rewriters.ir.polynomial import ONE, Poly

_ARITHMETIC = {"+": Op.ADD, "-": Op.SUBTRACT, "*": Op.MULTIPLY, "/": Op.DIVIDE, "%": Op.REMAINDER}
_BITWISE = {"&": Op.BIT_AND, "|": Op.BIT_OR, "^": Op.BIT_OR}
_LOGICAL = {"&&": Op.BIT_AND, "and": Op.BIT_AND, "||": Op.BIT_OR, "or": Op.BIT_OR}
_NAMES = ("identifier", "qualified_identifier", "template_function", "type_identifier", "type_descriptor")


def evaluate(walk: Walk, node: Syntax | None, frame: Frame) -> Value:
    return walk.build.unknown() if node is None else walk.noted(node, _compute(walk, node, frame), frame)


def _compute(walk: Walk, node: Syntax, frame: Frame) -> Value:
    build, kind = walk.build, node.type
    if kind in _NAMES:
        return names.of_name(walk, node, frame)
    match kind:
        case "binary_expression":
            return _chain(walk, node, frame)
        case "number_literal":
            number = types.literal(text(node))
            return build.size(*number, static=True) if number else build.unknown(types.FLOAT)
        case "true" | "false":
            return build.size(int(kind == "true"), types.BOOL, static=True)
        case "null":
            return build.fresh("nullptr", types.pointer_to(types.UNKNOWN))
        case "this":
            return frame.this
        case "field_expression":
            return names.of_field(walk, node, frame)
        case "subscript_expression":
            return _subscript(walk, node, frame)
        case "call_expression":
            return walk.call(node, frame)
        case "assignment_expression":
            return _assignment(walk, node, frame)
        case "update_expression":
            target = child(node, "argument") or node.children[0]
            before, one = walk.evaluate(target, frame), build.size(1, static=True)
            stores.assign(walk, target, binary(walk, operator(node)[:1], before, one, None, frame), frame)
            return before
        case "unary_expression" | "pointer_expression":
            return _unary(walk, node, frame)
        case "conditional_expression":
            return _conditional(walk, node, frame)
        case "cast_expression":
            value = walk.evaluate(child(node, "value"), frame)
            if frame.variable(text(child(node, "type"))):  # `(a) * b`, which the parser took for a cast
                return build.unknown()
            return cast(walk, value, type_of(walk, child(node, "type"), frame), node, frame, node)
        case "compound_literal_expression":
            made = type_of(walk, child(node, "type"), frame)
            return constructed(walk, made, items(child(node, "value")), frame)
        case "initializer_list":
            return constructed(walk, types.OPAQUE, items(node), frame)
        case "sizeof_expression":
            return _size_of(walk, child(node, "type") or bare(node.named_children[-1]), frame)
        case "lambda_expression":
            closure = Closure(node, replace(frame, scopes=[dict(scope) for scope in frame.scopes]))
            frame.closures.append(closure)
            return replace(build.unknown(types.OPAQUE), callee=closure)
        case "new_expression":
            build.sink(Use.SIZE, walk.evaluate(child(child(node, "declarator"), "length"), frame))
            return build.fresh("pointer", types.pointer_to(type_of(walk, child(node, "type"), frame)))
        case "compound_statement":
            walk.statement(node, frame)
            return build.unknown()
        case "string_literal" | "concatenated_string" | "raw_string_literal":
            return build.unknown(types.OPAQUE)
    parts = [walk.evaluate(part, frame) for part in node.named_children]
    return (
        parts[-1] if parts and kind in ("parenthesized_expression", "comma_expression") else build.unknown()
    )


def type_of(walk: Walk, node: Syntax | None, frame: Frame) -> Type:
    inner = child(node, "type") if node and node.type == "type_descriptor" else node
    if inner is not None and inner.type == "decltype" and items(inner)[:1] and "*" not in text(node):
        return walk.evaluate(inner.named_children[0], replace(frame, observed=False)).type
    return walk.resolver.type_of(node, frame.context)


def cast(walk: Walk, value: Value, kind: Type, node: Syntax, frame: Frame, whole: Syntax | None) -> Value:
    """`node` is where a 64-bit value is cut short. `whole` is the cast, if it is an expression."""
    result = walk.build.converted(value, kind, node if frame.observed else None, written=True)
    if walk.trace.whole and frame.observed and whole is not None:
        walk.trace.casts.add(whole)
        if result.node is value.node and kind.width.narrow:  # its uses are not its operand's
            result = replace(result, node=walk.build.add(Op.COPY, kind, value.node))
    return replace(result, type=kind) if kind.is_unknown else result


def _size_of(walk: Walk, operand: Syntax, frame: Frame) -> Value:
    kind = type_of(walk, operand, frame)
    # An element of unknown size is taken to have 2 bytes, as everywhere in the model.
    size = walk.build.size(max(kind.bits // 8, 0) or 2, types.SIZE, static=True)
    walk.build.sizeofs[size.node] = max(kind.bits // 8, 0)
    return size


def _subscript(walk: Walk, node: Syntax, frame: Frame, *, address: bool = False) -> Value:
    build, base = walk.build, walk.evaluate(child(node, "argument"), frame)
    index = walk.evaluate(next(iter(items(child(node, "indices"))), None), frame)
    label = base.thing.label if base.thing else base.node.name
    if kernel := next((item for item in (base.thing.listed if base.thing else ()) if item.callee), None):
        return kernel  # of a table, whose kernels take the same arguments
    if base.thing and base.thing.length and frame.observed and index.node.op is Op.RANGE:
        _cap_by_array(walk, node, index.node, base.thing.length)
    tensor = base.thing if library.is_accessor(base.type) else None
    if base.thing and base.thing.layout and not tensor and (axis := build.constant(index)) is not None:
        return build.size(base.thing.layout.size(axis), base.type.element or types.UNKNOWN)
    place = build.offset(
        library.data_of(build, base, names.layout_of(tensor), None) if tensor else base, index
    )
    rows = node.parent is not None and node.parent.type == "subscript_expression"
    kind = base.type.element or types.UNKNOWN
    if not rows and library.is_handle(kind):  # a table of them has an entry for each device, layer or tensor
        place = replace(place, on_chip=True)
    build.sink(Use.ESCAPE if address else Use.ADDRESS, place)
    if tensor and rows and not address:
        return base  # of one axis fewer
    if address:
        return replace(place, type=types.pointer_to(kind))
    if walk.held and not rows and (own := stores.array_of(node, frame)) and own in walk.held:
        return walk.held[own]
    spelt = f"{label}[{text(child(node, 'indices'))[1:-1].strip()}]"
    if base.thing and (not frame.on_device or (naming.holds_extents(label) and not kind.is_pointer)):
        if spelt not in base.thing.fields:
            base.thing.fields[spelt] = build.fresh(spelt, kind, Provenance.SIZE)
        return base.thing.fields[spelt]
    scratch = base.on_chip and "." not in text(child(node, "argument"))  # an argument's array is input
    label = spelt if kind.is_pointer else label
    loaded = build.fresh(label, kind, Provenance.RESULT if scratch else Provenance.LOADED)
    # A row of an array of arrays is where the array is; what a table of pointers holds is elsewhere.
    return replace(loaded, on_chip=base.on_chip and rows)


def _cap_by_array(walk: Walk, element: Syntax, counter: Node, length: Node) -> None:
    """A loop that visits a local or shared array at each round has no more rounds than that holds."""
    graph, inside = walk.build.graph, True
    for outer in enclosing(element):
        test = walk.trace.values.get(child(child(outer, "condition"), "value") or outer)
        # Only a test of the thread's own place, which some thread passes at any size.
        holds = test and test.node.sources & Source.PROGRAM and not test.node.sources & Source.LOOP
        if outer.type in ("conditional_expression", "switch_statement") or (
            outer.type == "if_statement" and not holds
        ):
            return
        if inside and outer.type in LOOPS:
            if re.search(rb"\b(?:break|continue|return|goto)\b|^[^{]*&&", outer.text or b""):
                return
            inside = counter.name not in map(text, items(child(outer, "condition")))
    start, stop, step = counter.operands
    tests = (node for node in graph.nodes if node.op in TRUTHS and node.uniform)
    if any(test.ancestry >> stop.number & 1 for test in tests):
        return  # a test of the bound may send the larger sizes another way
    if stop in walk.build.suspect and stop not in walk.build.exact and not walk.trace.whole:
        # No limit can be put on what has no formula, so the length takes its place.
        graph.sinks = [sink for sink in graph.sinks if sink.use is not Use.BOUND or sink.node is not stop]
        counter.operands = (start, length, step) if length.serial < counter.serial else counter.operands
    ends = [stop]
    for end in ends:
        if end.unwrapped().op is Op.MERGE:
            ends += end.unwrapped().operands
        elif (
            (poly := walk.build.exact.get(end))
            and poly.symbols
            and (walk.build.exact.get(step) == ONE or step.name == "block_size")
        ):
            graph.limit(poly, walk.build.exact[length].constant or 0)


def _unary(walk: Walk, node: Syntax, frame: Frame) -> Value:
    build, sign, operand = walk.build, operator(node), bare(child(node, "argument") or node.children[-1])
    if sign == "&" and operand.type == "subscript_expression":
        return _subscript(walk, operand, frame, address=True)
    value = walk.evaluate(operand, frame)
    if sign == "&":
        if (variable := frame.variable(text(operand))) and variable.type.is_integer:
            walk.variables[variable] = build.fresh(variable.name, variable.type, Provenance.RESULT)
        pointer = build.fresh(last_name(operand), types.pointer_to(value.type))
        return value if value.callee else replace(pointer, thing=value.thing, on_chip=value.on_chip)
    if sign == "*":
        if value is frame.this:
            return value
        build.sink(Use.ADDRESS, value)
        label = value.thing.label if value.thing else "value"
        return build.fresh(label, value.type.element or types.UNKNOWN, Provenance.LOADED)
    if sign in ("!", "not"):
        return build.test(Op.NOT, value)
    if sign == "-":
        return build.arithmetic(Op.SUBTRACT, build.size(0, static=True), value)
    kind = types.promoted(value.type)
    if sign == "~" and kind.is_integer and (number := build.constant(value)) is not None:
        return build.size(~number if kind.signed else kind.most - number, kind, static=value.static)
    return build.converted(value, kind) if sign == "+" else replace(build.unknown(kind), static=value.static)


def _conditional(walk: Walk, node: Syntax, frame: Frame) -> Value:
    build, facts = walk.build, walk.build.facts
    condition, arms = walk.evaluate(child(node, "condition"), frame), []
    for field, holds in (("consequence", True), ("alternative", False)):
        build.facts = facts + tuple(facts_of(condition.node, holds))
        arms.append(walk.evaluate(child(node, field), frame))
    build.facts = facts
    test, numbers = condition.node, [arm.node.number for arm in arms]
    compared = [side.number for side in test.operands] if test.op in (Op.LESS, Op.AT_MOST) else []
    if compared in (numbers, numbers[::-1]) and all(arm.type.is_integer for arm in arms):
        return build.arithmetic(Op.MINIMUM if compared == numbers else Op.MAXIMUM, arms[0], arms[1])
    if compared and not walk.trace.whole and _takes_the_rest(test, arms[0].node, arms[1].node):
        return build.arithmetic(Op.MINIMUM, arms[0], arms[1])
    merged = build.merge(arms, static=condition.static)
    known = build.constant(condition) if condition.static else None
    return merged if known is None else build.converted(arms[not known], merged.type)


def _takes_the_rest(test: Node, first: Node, second: Node) -> bool:
    """`start + tile <= n ? tile : n - start`, or the other way round: the lesser of the two."""
    for (end, length), tile, rest in ((test.operands, first, second), (test.operands[::-1], second, first)):
        if (end := end.unwrapped()).op is Op.ADD and (rest := rest.unwrapped()).op is Op.SUBTRACT:
            whole, start = (operand.number for operand in rest.operands)
            if whole == length.number and {o.number for o in end.operands} == {tile.number, start}:
                return True
    return False


def _chain(walk: Walk, node: Syntax, frame: Frame) -> Value:
    """Without recursion along the left, where a long sum is deep."""
    spine = []
    while node.type == "binary_expression":
        spine.append(node)
        node = sides(node)[0]
    value = walk.evaluate(node, frame)
    for step in reversed(spine):
        sign, facts = operator(step), walk.build.facts
        if _LOGICAL.get(sign) is Op.BIT_AND:
            walk.build.facts += tuple(facts_of(value.node))
        right = walk.ends.pop(operand := sides(step)[1], None) or walk.evaluate(operand, frame)
        walk.build.facts = facts
        value = walk.noted(step, binary(walk, sign, value, right, step, frame), frame)
    return value


def binary(walk: Walk, sign: str, left: Value, right: Value, node: Syntax | None, frame: Frame) -> Value:
    build = walk.build
    if sign in _ARITHMETIC:
        if sign == "+" and left.type.is_unknown and left.thing and naming.is_pointer(left.thing.label):
            left = build.fresh(left.thing.label, types.pointer_to(types.UNKNOWN))
        if sign in "/%" and right.node.uniform and left.node.sources == Source.PROGRAM | Source.LANE:
            build.sink(Use.BOUND, right)  # a flat index is split by it, and with one batch is no larger
        if sign == "/" and frame.observed and not frame.on_device and _rounds_up(left.node, right.node):
            build.sink(Use.SIZE, left)  # it counts blocks, wherever the launch is hidden
        if sign == "/" and node and Sort.FLOAT in (left.type.sort, right.type.sort):
            _note_counts_averaged_over(walk, sides(node)[1])
        return build.arithmetic(_ARITHMETIC[sign], left, right, _site(node, frame))
    if sign in _BITWISE:
        result = build.arithmetic(_BITWISE[sign], left, right)
        return replace(build.unknown(result.type), static=result.static) if sign == "^" else result
    if sign in _LOGICAL:
        return build.test(_LOGICAL[sign], left, right)
    if sign in ("<<", ">>"):
        kind, amount = types.promoted(left.type), build.constant(right)
        if amount is None or not 0 <= amount < 64:
            return replace(build.unknown(kind), static=left.static and right.static)
        power = build.size(1 << amount, kind, static=True)
        shifted = build.arithmetic(
            Op.MULTIPLY if sign == "<<" else Op.DIVIDE, left, power, _site(node, frame)
        )
        shifted.node.shifts = True
        return shifted
    for side, other in ((left, right), (right, left)):
        fits = sign == "==" and other.type == types.INT and other.node not in build.suspect
        if fits and _is_checked(node) and not _counts_a_tensor(side):
            continue  # wherever the check is meant to pass, it equals a value that fits
        if not frame.on_device or side.node.uniform:
            build.sink(Use.BOUND if frame.on_device else Use.SIZE, side)
        elif other.type.is_wide and side.type.is_integer and not side.type.is_wide:
            build.sink(Use.WIDENING, side)
            end = build.exact.get(other.node)
            if end and end.symbol and side.node.sources == Source.PROGRAM | Source.LANE:
                walk.trace.element_counts.add(end.symbol)
    if sign not in ("<", "<=", ">", ">="):
        return build.equal(left, right) if sign == "==" else build.test(Op.TEST, left, right)
    low, high = (left, right) if "<" in sign else (right, left)
    return build.test(Op.AT_MOST if "=" in sign else Op.LESS, low, high)


def _rounds_up(dividend: Node, divisor: Node) -> bool:
    """`(count + block - 1) / block`."""
    terms = dividend.operands[0].operands if dividend.op is Op.SUBTRACT else ()
    return any(term.number == divisor.number for term in terms)


def _note_counts_averaged_over(walk: Walk, divisor: Syntax) -> None:
    """A formula of sizes, alone or among floats. What a call or another integer makes of it may be a hash."""
    pending = [divisor]
    for part in pending:
        if (value := walk.trace.values.get(part)) and value.type == types.INT:
            if value.node in walk.build.exact:
                walk.build.sink(Use.BOUND, value)
        elif part.type != "call_expression" or last_name(part) in ("static_cast", "float", "double"):
            pending += part.named_children if not (value and value.type.is_integer) else ()


def _counts_a_tensor(size: Value) -> bool:
    """A wrapped product of a tensor's extents lets a tensor of the wrong size pass."""
    polys = (node.poly for node in ancestors([size.node]) if node.poly)
    return any(symbol.layout for poly in polys for symbol in poly.symbols)


def _is_checked(test: Syntax | None) -> bool:
    call = test.parent.parent if test and test.parent and test.parent.type == "argument_list" else None
    return call is not None and library.CHECK.search(last_name(call)) is not None


def _site(product: Syntax | None, frame: Frame) -> Syntax | None:
    """In a macro's expansion: the product among its arguments that this is, or else the macro's use."""
    if frame.observed or frame.macro is None or product is None:
        return product if frame.observed else None
    return next((p for p in products_in(frame.macro) if p.text == product.text), frame.macro)


def _assignment(walk: Walk, node: Syntax, frame: Frame) -> Value:
    target, source = sides(node)
    value = walk.evaluate(source, frame)
    if (sign := operator(node)[:-1]) != "":
        value = binary(walk, sign, walk.evaluate(target, frame), value, node, frame)
    return stores.assign(walk, target, value, frame, source)


def constructed(
    walk: Walk, kind: Type, arguments: list[Syntax], frame: Frame, call: Syntax | None = None
) -> Value:
    """`T(a, b)` and `T{a, b}`."""
    build = walk.build
    sources = [child(a, "value") or a if a.type == "initializer_pair" else a for a in arguments]
    values = [walk.evaluate(source, frame) for source in sources]
    if kind.constant is not None or kind.name == "constant":
        return replace(build.fresh("constant", kind, Provenance.CONSTANT), static=True)
    if kind.sort is not Sort.RECORD and len(values) == 1:
        return cast(walk, values[0], kind, sources[0], frame, call)
    if len(values) == 1 and values[0].type == kind:
        return values[0]
    if kind.is_integer and not values:
        return build.size(0, kind, static=True)
    made = build.fresh("value", kind)
    if kind.name == "dim3" and made.thing:
        axes = [*values, *[build.size(Poly.of(1))] * 3]
        made.thing.fields = {
            axis: build.converted(v, types.UNSIGNED) for axis, v in zip("xyz", axes, strict=False)
        }
        build.graph.extents.update(value.node.number for value in values)
    elif library.HOLDS_ITEMS.search(kind.name) and values:
        build.allocation(values[0], kind.element.bits // 8 if kind.element else 0)
    elif made.thing and [value.type.name for value in values[:2]] == ["dim3", "dim3"]:
        made.thing.fields = {"gridDim": values[0], "blockDim": values[1]}  # a launch's configuration
    members = kind.record.members if kind.record else None
    if members and frame.observed and not frame.on_device and any(value.type.is_pointer for value in values):
        for constructor in (f for f in members.functions.get(kind.name, ())[:4] if f.takes(len(values))):
            for source, value, own in zip(
                sources, values, walk.resolver.parameter_types(constructor), strict=False
            ):
                if own.is_integer and value.type.is_integer:
                    build.hand_on(build.converted(value, own, source))
    aggregate = members and kind.record and kind.name not in members.functions and not kind.record.bases
    order = [n for n, found in members.values.items() if not is_constant(found[0])] if members else []
    for position, (argument, source, value) in enumerate(zip(arguments, sources, values, strict=True)):
        if argument.type == "initializer_pair":
            stores.set_field(
                walk, made, text(child(argument, "designator")).lstrip("."), value, source, frame
            )
        elif aggregate and position < len(order):
            stores.set_field(walk, made, order[position], value, source, frame)
    return made
