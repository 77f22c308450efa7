"""What the functions of `triton.language` do to indices. Methods arrive here with their tensor first."""

import ast
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from rewriters.ir.graph import Guard, Node, Op, Sink, Source, Use, Width, ancestors, facts_of
from rewriters.ir.polynomial import Kind, Poly, Symbol
from rewriters.python.modules import Function
from rewriters.python.project import External
from rewriters.ranking.plausible import Role
from rewriters.triton.builder import Builder, constant, truth
from rewriters.triton.trace import Access, Handle, Site, Value, nodes_in

WIDTHS = {
    **dict.fromkeys(["int64", "uint64"], Width.INT64),
    **dict.fromkeys(["int32", "int16", "int8", "int1", "uint16", "uint8"], Width.INT32),
    "uint32": Width.UINT32,
    "pointer_type": Width.POINTER,
}
GRID_AXIS_LIMIT = 65_535
_WIDEST_BLOCK = 2**18  # a large vocabulary. Triton's own limit is 2^20, but such blocks do not fit a GPU
_WIDEST_MATRIX = 1024  # of an operand of `tl.dot`, which must fit in shared memory

_SHORT = re.compile(r"int(8|16)$")
_BINARY = {
    "minimum": Op.MINIMUM,
    "min": Op.MINIMUM,
    "maximum": Op.MAXIMUM,
    "max": Op.MAXIMUM,
    "cdiv": Op.CEIL_DIVIDE,
    "add": Op.ADD,
    "sub": Op.SUBTRACT,
    "mul": Op.MULTIPLY,
}
_SAME_VALUES = {
    *("multiple_of", "max_contiguous", "max_constancy", "constexpr", "int", "abs", "convert_layout"),
    *("reshape", "view", "ravel", "trans", "permute", "expand_dims", "broadcast_to", "flip", "item"),
}
_HARMLESS = {"device_assert", "device_print", "static_print", "debug_barrier", "print", "len"}
_CARRYING = {"sum", "cumsum", "sort"}


class Call(NamedTuple):
    name: str
    arguments: Sequence[Value]
    keywords: Mapping[str, Value]
    site: Site

    def get(self, position: int, *names: str) -> Value | None:
        if position < len(self.arguments):
            return self.arguments[position]
        return next((self.keywords[name] for name in names if name in self.keywords), None)

    @property
    def inputs(self) -> list[Node]:
        return list(nodes_in([*self.arguments, *self.keywords.values()]))


def width_of_type(dtype: Value | None) -> Width | None:
    if not isinstance(dtype, External):
        return None
    name = dtype.name.rpartition(".")[2]
    return WIDTHS.get(name, Width.OTHER if "float" in name else None)


def _one_stride(first: Node, second: Node) -> None:
    """Strides that the kernel chooses between step along the same axis, so one estimate serves them."""
    arms = [arm.unwrapped() for arm in (first, second)]
    polys = [(arm.operands[0].unwrapped() if arm.selects else arm).poly for arm in arms]
    strides = [p.symbol for p in polys if p and p.symbol and p.symbol.kind is Kind.STRIDE]
    if len(set(strides)) == 2 and not any(stride.layout or stride.formula for stride in strides):
        strides[1].formula = Poly.of(strides[0])


class Language:
    def __init__(self, build: Builder, grid: Sequence[Poly] | None) -> None:
        self._build = build
        self._grid = grid
        self._extents: dict[int, Node] = {}
        self._blocks: dict[Node, tuple[Node, ...]] = {}  # the sides of what a handle loads

    def call(self, call: Call) -> Value:
        build, name, first = self._build, call.name, call.get(0, "input", "x", "pointer")
        if name in ("program_id", "num_programs"):
            return self._grid_axis(call)
        if name in ("to", "cast") and isinstance(first, Node):
            return self._cast(first, call)
        if re.match(r"(load|store)($|_tensor)|advance$|atomic_", name):
            return self._memory(call)
        if name in ("make_block_ptr", "make_tensor_descriptor", "_experimental_make_tensor_descriptor"):
            return self._handle(call)
        if name in _SAME_VALUES and first is not None:
            return first if name not in ("expand_dims", "broadcast_to") else self._vector(build.node(first))
        if name in _BINARY and len(call.arguments) >= 2 and not self._is_reduction(call):
            result = build.node(first)
            for other in call.arguments[1 : None if name in ("min", "max") else 2]:
                result = build.add(_BINARY[name], result, build.node(other), site=call.site)
            return result
        match name:
            case "arange":
                start, end = build.node(call.get(0, "start")), build.node(call.get(1, "end"))
                extent = end if constant(start) == 0 else build.add(Op.SUBTRACT, end, start)
                lanes = build.index(extent, Source.LANE, identity="lanes")
                self._limit([extent], _WIDEST_BLOCK)
                build.trace.ranges.append((call.site, extent))
                return lanes if extent is end else build.add(Op.ADD, start, lanes)
            case "min" | "max" | "argmin" | "argmax" if isinstance(first, Node):
                reduced = build.add(Op.COPY, first)
                return reduced if name in ("min", "max") else build.open(width=Width.INT32, label="column")
            case "where":
                arms = build.node(call.get(1, "x")), build.node(call.get(2, "y"))
                chosen = build.add(Op.MAXIMUM, *arms, source=build.node(first).sources)
                chosen.selects = True
                _one_stride(*arms)
                return self._vector(chosen) if first in build.trace.vectors else chosen
            case "full" | "zeros" | "zeros_like":
                return self._filled(call)
            case "floor" | "ceil" if isinstance(first, Node):
                build.trace.declared[rounded := build.add(Op.CAST, first)] = Width.OTHER
                return rounded
            case "next_power_of_2":
                return build.add(Op.POWER_OF_TWO, build.node(first))
            case "dot":
                for operand in nodes_in(list(call.arguments[:2])):
                    self._limit(self._sides_of(operand), _WIDEST_MATRIX)
            case "pointer_type":
                return External("triton.language.pointer_type")
            case "assume" if isinstance(first, Node):
                build.facts += tuple(facts_of(first))
                return first
            case "static_assert" if isinstance(first, Node) and not build.facts:
                for fact in facts_of(first):
                    size, most = fact.value.unwrapped().poly, constant(fact.limit)
                    if size is not None and most is not None:
                        build.trace.graph.guards.append(Guard(size, most - fact.strict))
                return first
            case "swizzle2d" if len(call.arguments) >= 4:
                sides = [build.node(side) for side in call.arguments[2:4]]
                build.demand(list(call.arguments), "`swizzle2d`")
                swizzled = [build.index(side, Source.PROGRAM) for side in sides]
                build.trace.as_wide_as |= dict.fromkeys(swizzled, call.inputs)
                return list(swizzled)
        if name in _CARRYING and isinstance(first, Node) and call.get(3, "dtype") is None:
            return build.open(first, label=first.name)
        return self.unknown(call) if name not in _HARMLESS else build.node(None)

    def unknown(self, call: Call) -> Node:
        """Nothing is known of the callee, so it may well insist on 32 bits."""
        build = self._build
        inputs = call.inputs
        given = (*call.arguments, *call.keywords.values())
        build.trace.unfollowed.update(value for value in given if isinstance(value, Function))
        build.demand(list(inputs), f"`{call.name}`" if call.name.isidentifier() else "a call")
        for node in inputs:
            build.access(node, use=Use.ESCAPE)
        static = all(node in build.trace.static for node in inputs)
        if inputs and static:
            return build.literal(Poly.of(Symbol(call.name)))
        return build.unknown(*inputs)

    def _limit(self, extents: Iterable[Node], most: int) -> None:
        for extent in map(Node.unwrapped, extents):
            held = extent.operands[0].unwrapped() if extent.op is Op.POWER_OF_TWO else extent
            if held.op is Op.SIZE and held.poly and held.poly.symbols:
                self._build.trace.graph.limit(held.poly, most)

    def _sides_of(self, tile: Node) -> Sequence[Node]:
        """Of a tile as it was loaded."""
        loaded = tile.unwrapped()
        if (address := self._build.trace.addresses.get(loaded)) is None:
            return self._blocks.get(loaded, ())
        lanes = (n for n in ancestors([address]) if (n.op, n.sources) == (Op.INDEX, Source.LANE))
        return [node.operands[0] for node in lanes]

    def _is_reduction(self, call: Call) -> bool:
        """`tl.max(x, 0)` reduces along an axis; Python's `max(x, 0)` compares."""
        spelt = call.site.node.func if isinstance(call.site.node, ast.Call) else None
        return call.name in ("min", "max") and isinstance(spelt, ast.Attribute)

    def _vector(self, operand: Node) -> Node:
        node = self._build.add(Op.COPY, operand)
        self._build.trace.vectors.add(node)
        return node

    def _grid_axis(self, call: Call) -> Node:
        build = self._build
        axis = min(max(constant(call.get(0, "axis")) or 0, 0), 2)
        if axis not in self._extents:
            if self._grid is None:
                extent = Poly.of(Symbol(f"grid[{axis}]", Kind.OPEN))
            else:
                extent = self._grid[axis] if axis < len(self._grid) else Poly.of(1)
            if axis:
                build.trace.graph.guards.append(Guard(extent, GRID_AXIS_LIMIT))
            elif self._grid:
                build.trace.graph.limit(extent, 2**31 - 1)
            self._extents[axis] = build.trace.graph.size(extent)
        if call.name == "program_id":
            return build.index(self._extents[axis], Source.PROGRAM, call.site, identity=axis)
        if self._grid is None:
            programs = Poly.of(Symbol("num_programs", role=Role.PROCESSORS))
            return build.cast(build.literal(programs), Width.INT32)
        return build.cast(self._extents[axis], Width.INT32)

    def _cast(self, operand: Node, call: Call) -> Node:
        build = self._build
        width = width_of_type(dtype := call.get(1, "dtype"))
        bitcast = call.get(3, "bitcast")
        if bitcast is not None and truth(bitcast) is not False:
            build.demand(operand, "a bitcast")
            return build.open(operand, width=width) if width else build.unknown(operand)
        result = build.cast(operand, width)
        if isinstance(dtype, External) and (short := _SHORT.search(dtype.name)):
            result.bits = int(short[1])
        return result

    def _filled(self, call: Call) -> Node:
        build = self._build
        full = call.name == "full"
        value = build.node(call.get(1, "value")) if full else build.literal(0)
        if call.name == "zeros_like":
            return build.add(Op.MINIMUM, build.node(call.get(0, "input")), value)
        filled = build.cast(value, width_of_type(call.get(2 if full else 1, "dtype")))
        return filled if call.get(0, "shape") == [] else self._vector(filled)

    def _memory(self, call: Call) -> Value:
        build, address = self._build, call.get(0, "pointer", "base", "desc")
        others = [*call.arguments[1:], *call.keywords.values()]
        offsets = call.get(1, "offsets")
        by_offsets = "tensor" in call.name or call.name == "advance" or isinstance(offsets, list)
        if isinstance(address, Handle) or by_offsets:
            build.demand(offsets if by_offsets else None, "the offsets of a block pointer or descriptor")
            if call.name == "advance" and address:
                return address
            self._blocks[tile := build.unknown()] = address.sides if isinstance(address, Handle) else ()
            return self._vector(tile)
        pointer = build.node(address)
        if call.name == "atomic_cas":
            build.demand(others, "`atomic_cas`")
        mask = call.get(1 if call.name == "load" else 2, "mask") if call.name != "atomic_cas" else None
        build.access(pointer, mask)
        for stored in nodes_in([other for other in others if other is not mask]):
            build.trace.declared[build.add(Op.CAST, stored)] = Width.OTHER  # to the tensor's type
        build.trace.accesses.append(Access(call.site, pointer, mask, build.facts))
        loaded = build.open(pointer, site=call.site)
        build.trace.addresses[loaded] = pointer
        build.trace.tensors.add(loaded)
        return loaded

    def _handle(self, call: Call) -> Handle:
        build = self._build
        base = build.node(call.get(0, "base"))
        shape, strides = call.get(1, "shape"), call.get(2, "strides")
        if call.name == "make_block_ptr":
            build.demand(call.get(3, "offsets"), "the offsets of a block pointer")
            # The offset of any other block is one axis's index.
            if base.uniform and [constant(stride) for stride in nodes_in(strides)] == [1]:
                flat = nodes_in(call.get(3, "offsets"))
                build.trace.graph.sinks += [Sink(Use.BOUND, offset, build.facts) for offset in flat]
        else:
            build.demand(shape, "the shape of a tensor descriptor")
        # The far corner, which the hardware reaches in 64 bits, shows how large the axes are.
        corner = base
        for size, stride in zip(nodes_in(shape), nodes_in(strides), strict=False):
            last = build.cast(build.index(size, Source.LANE | Source.LOOP), Width.INT64)
            corner = build.add(Op.ADD, corner, build.add(Op.MULTIPLY, last, stride))
        build.access(corner)
        sides = tuple(nodes_in(call.get(4 if call.name == "make_block_ptr" else 3, "block_shape")))
        self._limit(sides, _WIDEST_BLOCK)
        return Handle(base, sides)
