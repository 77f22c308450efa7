"""Adds typed values to the graph, applying C++'s promotions and conversions."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace

from rewriters.cuda.source import types
from rewriters.cuda.source.syntax import Syntax
from rewriters.cuda.source.types import Sort, Type
from rewriters.cuda.source.units import Declared
from rewriters.cuda.walk import naming
from rewriters.cuda.walk.trace import Provenance, Thing, Trace, Value
from rewriters.ir.graph import Fact, Guard, Node, Op, Sink, Source, Sources, Use, Width, ancestors
from rewriters.ir.polynomial import Call, Kind, Poly, Symbol, apply
from rewriters.ir.tensors import Element, Layout, Tensor
from rewriters.ranking.plausible import Role

MOST_BLOCKS = {"x": 2**31 - 1, "y": 65_535, "z": 65_535}

_HASH_MULTIPLIER = 2**20
_WIDEST_VECTOR = 8  # a count of larger pieces, such as blocks, fits for any tensor
EXACT: dict[Op, Callable[[Poly, Poly], Poly]] = {
    Op.ADD: operator.add,
    Op.SUBTRACT: operator.sub,
    Op.MULTIPLY: operator.mul,
    Op.DIVIDE: operator.floordiv,
    Op.CEIL_DIVIDE: lambda a, b: apply("cdiv", a, b),
    Op.MINIMUM: lambda a, b: apply("min", a, b),
    Op.MAXIMUM: lambda a, b: apply("max", a, b),
}


class Builder:
    def __init__(self, trace: Trace) -> None:
        self.trace, self.graph = trace, trace.graph
        self.facts: tuple[Fact, ...] = ()  # of the branches and loops around the current statement
        self.exact: dict[Node, Poly] = {}  # values that are a formula of sizes
        self.equalities: dict[Node, Fact] = {}  # tests such as `n == 1 || n == 3`, as the limit that they set
        self.suspect: set[Node] = set()  # values that hold a product of the function that is reported on
        self.sizeofs: dict[Node, int] = {}  # with the bytes of each, or 0 where its type is unknown
        self.elements: dict[Layout, Element] = {}  # of the tensors whose pointers were taken
        self._cut: set[Node] = set()  # those of them that a written cast has made 32-bit on purpose
        self._counts: set[Node] = set()  # casts that cut a tensor's count of elements short

    def add(
        self,
        op: Op,
        kind: Type,
        *operands: Node,
        site: Syntax | None = None,
        source: Sources = Source.NONE,
        name: str = "",
    ) -> Node:
        node = self.graph.add(op, *operands, site=site, source=source, name=name)
        node.width = kind.width
        if site is not None or not self.suspect.isdisjoint(operands):
            self.suspect.add(node)
        if not self._cut.isdisjoint(operands):
            self._cut.add(node)
        if all(operand in self.exact for operand in operands):
            if op in (Op.COPY, Op.CAST):
                self.exact[node] = self.exact[operands[0]]
            elif op in EXACT:
                poly = EXACT[op](*(self.exact[operand] for operand in operands))
                if not poly.unwieldy:
                    self.exact[node] = poly
        return node

    def size(
        self, poly: Poly | int, kind: Type = types.INT, name: str = "", *, static: bool = False
    ) -> Value:
        node = self.graph.size(poly, name)
        node.width = kind.width
        self.exact[node] = Poly.of(poly)
        for symbol in self.exact[node].ordered_symbols:
            self.graph.aliases.setdefault(symbol, [])
            self.trace.provenance.setdefault(symbol, Provenance.SIZE)
        return Value(kind, node, static)

    def constant(self, value: Value) -> int | None:
        poly = self.exact.get(value.node)
        return None if poly is None else poly.constant

    def fresh(self, label: str, kind: Type, provenance: Provenance | None = None) -> Value:
        """A value that the source does not compute: a parameter, a member, a load."""
        loaded = provenance in (Provenance.LOADED, Provenance.RESULT)
        thing = (
            None
            if kind.is_integer or kind.sort is Sort.FLOAT
            else Thing(label, provenance if loaded else None)
        )
        if kind.constant is not None:
            return self.size(kind.constant, kind, static=True)
        if not (kind.is_integer or kind.is_unknown):
            node = self.graph.add(Op.OPEN, name=label)
            node.width = kind.width
            if kind.element and kind.is_pointer:
                size = kind.element.bits // 8
                node.tensor = Tensor(label, None, Element(size) if size else None)
            return Value(kind, node, on_chip=naming.is_on_chip(label), thing=thing)
        if kind.is_integer and kind.bits < 16:
            self.graph.guessed.add(few := Symbol(label, role=Role.FEW))
            extent = self.size(2 if kind.bits == 1 else Poly.of(few))
            return self.index(extent, Source.LOADED if loaded else Source.NONE, kind)
        provenance = provenance or (Provenance.INDEX if naming.is_index(label) else Provenance.SIZE)
        if provenance in (Provenance.SIZE, Provenance.CONSTANT):
            symbol = Symbol(label)
            self.trace.provenance[symbol] = provenance
            value = self.size(Poly.of(symbol), kind, label, static=provenance is Provenance.CONSTANT)
        else:
            symbol = Symbol(label, Kind.OPEN)
            self.trace.provenance[symbol] = provenance
            source = Source.LOADED if loaded else Source.PROGRAM
            value = Value(kind, self.graph.add(Op.OPEN, poly=Poly.of(symbol), source=source, name=label))
            value.node.width = kind.width
        self.limit(Poly.of(symbol), kind)
        return Value(kind, value.node, value.static, kind.is_unknown and naming.is_on_chip(label), thing)

    def limit(self, poly: Poly, kind: Type) -> None:
        """What is held in a narrow type is no larger than that type allows."""
        if (
            kind.is_integer
            and not kind.is_wide
            and poly.symbols
            and (poly, kind.most) not in self.graph.counts
        ):
            self.graph.limit(poly, kind.most)

    def limit_count(self, poly: Poly, kind: Type) -> None:
        """As `limit`, for what the host hands on. A count or a product may yet be widened."""
        grows = _counts_elements(poly) or any(len(atoms) > 1 for atoms in poly.terms)
        if grows and kind.is_integer and kind.bits == 32:
            self.graph.counts.append(Guard(poly, kind.most))
        else:
            self.limit(poly, kind)

    def hand_on(self, value: Value) -> None:
        """Notes the counts that were cut short on the way to a value that a kernel will work with."""
        use = Use.SIZE if self.trace.whole else Use.COUNT
        cut = (node for node in ancestors([value.node]) if node in self._counts) if self._counts else ()
        for node in cut:
            if (
                node.width is Width.UINT32
                and value.node.width is Width.INT32
                and value.node.number == node.number
            ):
                node = self.add(Op.CAST, types.INT, *node.operands, site=node.site)  # the sign takes a bit
            count = self.exact[node].symbol if node in self.exact else None
            if count and count.layout and count.kind is Kind.COUNT:
                node.tensor = Tensor(count.layout.name, None, self.elements.get(count.layout))
            self.graph.sinks.append(Sink(use, node, self.facts))

    def count_in(self, size: Symbol, arguments: Sequence[Value]) -> None:
        """Notes where a count of elements, known as one only now, was cut short for these arguments."""
        for node in ancestors(value.node for value in arguments if value.type.is_integer):
            if (
                node.op is Op.CAST
                and node.site
                and node.width.narrow
                and self.exact.get(node) == Poly.of(size)
            ):
                self._counts.add(node)
                self.take_as_count(size)

    def take_as_count(self, size: Symbol) -> None:
        self.trace.element_counts.add(size)
        self.graph.limits = [limit for limit in self.graph.limits if limit.value.symbol is not size]

    def into_field(self, value: Value, field: Declared) -> None:
        known = len(self.graph.sinks)
        self.sink(Use.SIZE, value)
        self.hand_on(value)
        self.trace.in_fields |= dict.fromkeys(self.graph.sinks[known:], field)

    def unknown(self, kind: Type = types.UNKNOWN, label: str = "value") -> Value:
        return self.fresh(label, kind, Provenance.RESULT)

    def index(self, extent: Value, source: Sources, kind: Type = types.UNSIGNED) -> Value:
        return Value(kind, self.add(Op.INDEX, kind, extent.node, source=source))

    def grid_extent(self, axis: str) -> Value:
        provenance = Provenance.GRID_X if axis == "x" else Provenance.GRID_YZ
        symbol = Symbol(f"gridDim.{axis}", Kind.OPEN)
        self.trace.provenance[symbol] = provenance
        self.graph.limit(Poly.of(symbol), MOST_BLOCKS[axis])
        return self.size(Poly.of(symbol), types.UNSIGNED)

    def block_extent(self, axis: str) -> Value:
        symbol = Symbol(f"blockDim.{axis}", role=Role.TILE if axis == "x" else Role.FEW)
        return self.size(Poly.of(symbol), types.UNSIGNED, "block_size")

    def narrowing(self, stored: Value) -> None:
        """Notes a field's value that was 64-bit until it was converted without a cast."""
        node = stored.node
        while node.op is Op.COPY or (node.op is Op.CAST and node.site is None):
            node = node.operands[0]
        if stored.type.bits == 32 and node.op is Op.CAST and node.implicit and node.width.narrow:
            self.graph.sinks.append(Sink(Use.NARROWING, node, self.facts))

    def sink(self, use: Use, value: Value, guess: str = "") -> None:
        if self.trace.whole and (guess or use in (Use.ADDRESS, Use.ESCAPE)):
            self.graph.sinks += [] if guess else [Sink(use, value.node, self.facts)]
        elif use is Use.WIDENING and value.node in self._cut:
            return
        elif self.trace.whole and use is Use.WIDENING and not self.trace.target.on_host:
            return  # a kernel widens hashes too, and only a later use tells them from offsets
        elif value.node in self.suspect and not value.on_chip:
            self.graph.sinks.append(Sink(use, value.node, self.facts, guess))

    def allocation(self, size: Value, element: int) -> None:
        """`size` counts elements of so many bytes (0 if unknown). Times `sizeof(T)`, it counts `T`s."""
        node = size.node.unwrapped()
        for count, unit in (node.operands, node.operands[::-1]) if node.op is Op.MULTIPLY else ():
            if unit in self.sizeofs and size.type.is_wide:
                size, element = Value(size.type, count), self.sizeofs[unit]
        if element and not self.trace.whole:
            start = self.fresh("", types.pointer_to(types.UNKNOWN))
            start.node.tensor = Tensor("", None, Element(element))
            size = self.offset(start, size)
        self.sink(Use.SIZE, size)

    def named_offset(self, value: Value) -> None:
        """For a value that goes where it is not followed."""
        if naming.is_offset(name := value.node.name) and not value.type.is_pointer:
            self.sink(Use.ESCAPE, value, f"only its name says that `{name}` is an offset")

    def converted(
        self, value: Value, kind: Type, site: Syntax | None = None, *, written: bool = False
    ) -> Value:
        """`written` is for a cast in the source; `site` is where a 64-bit value would be cut short."""
        own = value.type
        if value.callee or (value.thing and value.thing.listed):
            return value
        if kind.is_unknown and (own.is_unknown or not own.is_integer):
            return value
        if kind.is_pointer and not own.is_pointer:
            if self.trace.whole and own.is_unknown:
                self.sink(Use.ESCAPE, value)
            return replace(self.fresh(value.node.name or "pointer", kind), on_chip=value.on_chip)
        if not (kind.is_integer or kind.is_unknown) or not (own.is_integer or own.is_unknown):
            if kind.is_pointer and (viewed := self._viewed_as(value, kind)):
                return viewed
            if kind.sort is own.sort or (kind.sort is Sort.RECORD and own.is_unknown):
                return replace(value, type=kind)
            return self.fresh(value.node.name or "value", kind, Provenance.RESULT)
        if kind.is_integer and kind.bits < 16 and not value.static:
            return value if own == kind else self.unknown(kind)
        if kind.width is own.width:
            return Value(kind, value.node, value.static, value.on_chip)
        if kind.is_wide:
            self.sink(Use.WIDENING, value)
        # Only a known type narrows: an unresolved one may be as wide as the value.
        node = self.add(Op.COPY if kind.is_unknown else Op.CAST, kind, value.node)
        if kind.is_unknown and own.is_wide:
            node.width = Width.INT64
        node.implicit, node.site = not (written and own.is_wide), site if own.is_wide else None
        if not node.implicit and kind.width.narrow and value.node in self.suspect:
            self._cut.add(node)
        if node.site and kind.bits == 32 and node in self.exact and _counts_elements(self.exact[node]):
            self._counts.add(node)
            self.suspect.add(node)
        return Value(kind, node, value.static)

    def _viewed_as(self, pointer: Value, kind: Type) -> Value | None:
        """Offsets from a pointer that was cast count its new elements, such as `float4`s."""
        size, tensor = kind.element.bits // 8 if kind.element else 0, pointer.node.tensor
        is_another = kind.element is not None and kind.element not in (types.OPAQUE, pointer.type.element)
        if tensor is None or not (size or (is_another and tensor.element)):
            return None
        if tensor.element and tensor.element.bytes == size:
            return None
        node = self.add(Op.COPY, kind, pointer.node, name=pointer.node.name)
        fewer = size >= (tensor.element.bytes if tensor.element else 2)  # so its count still bounds them
        node.tensor = Tensor(tensor.name, tensor.layout if fewer else None, Element(size) if size else None)
        return replace(pointer, type=kind, node=node)

    def arithmetic(self, op: Op, left: Value, right: Value, site: Syntax | None = None) -> Value:
        kind = types.common(left.type, right.type)
        if kind.is_pointer:
            return self._pointer_arithmetic(op, left, right)
        if not (kind.is_integer or kind.is_unknown):
            return self.unknown(kind)
        for side in (left, right):
            # `sizeof` makes a size of what it multiplies, whatever that one's type is.
            in_bytes = op is Op.MULTIPLY and side.type.is_unknown and any(map(self._is_sizeof, (left, right)))
            is_narrow = (side.type.is_integer and not side.type.is_wide) or in_bytes
            if kind.is_wide and is_narrow and op is not Op.REMAINDER:
                self.sink(Use.WIDENING, side)
        static = left.static and right.static
        numbers = [self.constant(side) for side in (left, right)]
        hashes = any(n is not None and abs(n) > _HASH_MULTIPLIER and n % 1024 for n in numbers)
        by_zero = op in (Op.DIVIDE, Op.CEIL_DIVIDE, Op.REMAINDER) and numbers[1] == 0
        if by_zero or (op is Op.MULTIPLY and hashes and not static):
            return self.unknown(kind)
        if op is Op.ADD and numbers[1] == 1 and (parts := self._one_less_divided(left.node)):
            op, (left, right) = Op.CEIL_DIVIDE, (replace(left, node=part) for part in parts)
        node = self.add(
            op, kind, left.node, right.node, site=None if static or op is not Op.MULTIPLY else site
        )
        counts = (self.exact.get(side.node) for side in (left, right))
        if op is Op.ADD and site and kind.bits == 32 and all(p and _counts_elements(p) for p in counts):
            node.site = site  # two counts that fit, and a sum that may not
            self._counts.add(node)
        if static and node in self.exact:
            return self.size(self.exact[node], kind, static=True)
        return Value(kind, node, static, on_chip=kind.is_unknown and left.on_chip)

    def _is_sizeof(self, value: Value) -> bool:
        return value.static and value.type == types.SIZE and self.trace.target.on_host

    def _one_less_divided(self, node: Node) -> tuple[Node, Node] | None:
        """The `n` and `d` of `(n - 1) / d`, to which 1 is added to round up."""
        if node.op is Op.DIVIDE and (less := node.operands[0]).op is Op.SUBTRACT and node in self.exact:
            taken = self.exact.get(less.operands[1])
            if taken is not None and taken.constant == 1 and self.exact[node].symbols:
                return less.operands[0], node.operands[1]
        return None

    def _pointer_arithmetic(self, op: Op, left: Value, right: Value) -> Value:
        base, offset = (left, right) if left.type.is_pointer else (right, left)
        if offset.type.is_pointer or op not in (Op.ADD, Op.SUBTRACT):
            return self.unknown(types.LONG)
        moved = self.offset(base, offset)
        self.sink(Use.ESCAPE, moved)
        return moved

    def offset(self, base: Value, offset: Value) -> Value:
        if not base.type.is_pointer:
            label = base.thing.label if base.thing else base.node.name
            base = replace(self.fresh(label, types.pointer_to(types.UNKNOWN)), on_chip=base.on_chip)
        return replace(base, node=self.add(Op.ADD, base.type, base.node, offset.node))

    def test(self, op: Op, *operands: Value) -> Value:
        node = self.add(op, types.OPAQUE, *(operand.node for operand in operands))
        self.suspect.discard(node)
        if op is Op.BIT_OR and all(side in self.equalities for side in node.operands):
            first, second = (self.equalities[side] for side in node.operands)
            if first.value.number == second.value.number:
                self.equalities[node] = max(first, second, key=lambda f: self.exact[f.limit].constant or 0)
        return Value(types.BOOL, node, all(operand.static for operand in operands))

    def equal(self, left: Value, right: Value) -> Value:
        test = self.test(Op.TEST, left, right)
        if left.node.number == right.node.number and left.type.is_wide != right.type.is_wide:
            narrow, wide = sorted((left, right), key=lambda side: side.type.is_wide)  # it survived the cut
            most = self.size(narrow.type.most if narrow.type.is_integer else 2**63, types.LONG, static=True)
            self.equalities[test.node] = Fact(wide.node, most.node, strict=False)
        elif self.constant(right) is not None:
            self.equalities[test.node] = Fact(left.node, right.node, strict=False)
        return test

    def merge(self, arms: Sequence[Value], *, static: bool = False) -> Value:
        first = arms[0]
        if all(arm is first for arm in arms):
            return first
        kind = first.type
        for arm in arms[1:]:
            kind = kind if arm.type == kind else types.common(kind, arm.type)
        if kind.is_pointer:
            pointers = [arm for arm in arms if arm.type.is_pointer and arm.node.name != "nullptr"] or [first]
            node = self.add(Op.MERGE, kind, *(arm.node for arm in pointers))
            return Value(kind, node, on_chip=all(arm.on_chip for arm in pointers), thing=pointers[0].thing)
        if kind == types.DIM3:  # the largest of each side would give one kernel another's grid
            return min(arms, key=self._is_fixed)
        if not (kind.is_integer or kind.is_unknown) or any(arm.callee for arm in arms):
            return next(
                (arm for arm in arms if arm.callee), first if first.type == kind else self.unknown(kind)
            )
        node = self.add(Op.MERGE, kind, *(self.converted(arm, kind).node for arm in arms))
        return Value(kind, node, static and all(arm.static for arm in arms), thing=first.thing)

    def _is_fixed(self, grid: Value) -> bool:
        sides = grid.thing.fields.values() if grid.thing else ()
        return bool(sides) and all(self.constant(side) is not None for side in sides)

    def named(self, value: Value, name: str) -> Value:
        """The value as a variable holds it. A size or an index is known by the variables that hold it."""
        if value.thing and value.thing.label in ("", "value"):
            value.thing.label = name
        if not (value.type.is_integer or value.type.is_unknown):
            if value.node.tensor and value.node.tensor.name in ("pointer", "value", "nullptr"):
                value.node.tensor = replace(value.node.tensor, name=name)
            return value
        origin = value.node.unwrapped()
        if origin.op is Op.DIVIDE and (rows := self._rows(origin, name)):
            return replace(rows, type=value.type)
        if origin.poly and (symbol := origin.poly.symbol):
            may_be_a_float = value.type.is_unknown and origin.width is not Width.UNKNOWN
            if name not in symbol.names and len(symbol.names) < 4 and not may_be_a_float:
                symbol.names.append(name)
        elif origin.poly is None:
            self._name_index(origin, name)
        if value.static and value.node in self.exact:
            return self.size(self.exact[value.node], value.type, name, static=True)
        copy = self.add(Op.COPY, value.type, value.node, name=name)
        return Value(value.type, copy, value.static, value.on_chip, value.thing, value.callee)

    def _rows(self, quotient: Node, name: str) -> Value | None:
        """A tensor's elements over its row length is a size of its own, and reads better as one."""
        count, length = (self.exact.get(operand) for operand in quotient.operands)
        if count and length and count.symbol and count.symbol.kind is Kind.COUNT and length.symbol:
            own = length.symbol.layout is count.symbol.layout
            if own or naming.counts_rows(name):
                rows = self.size(Poly.of(Symbol(name, role=naming.ROWS)), types.LONG, name)
                rows.node.width = quotient.width
                return rows
        return None

    def _name_index(self, node: Node, name: str, depth: int = 0) -> None:
        if node.op is Op.INDEX and node.sources & Source.PROGRAM:
            extent = node.operands[0].unwrapped().poly
            if extent and extent.symbol:
                self.trace.indexed_as.setdefault(extent.symbol, []).append(name)
        elif depth < 4 and node.op in (Op.ADD, Op.MULTIPLY, Op.CAST):
            for operand in node.operands:
                self._name_index(operand, name, depth + 1)


def _counts_elements(poly: Poly) -> bool:
    """Whether it is a tensor's count, or a fixed share of that. Divided by a size, it counts rows."""
    for atom in (atom for atoms in poly.terms for atom in atoms):
        if not isinstance(atom, Call):
            if atom.kind is Kind.COUNT:
                return True
        elif atom.function in ("floor", "cdiv") and 0 < (atom.arguments[1].constant or 0) <= _WIDEST_VECTOR:
            return _counts_elements(atom.arguments[0])
    return False
