"""Writes a node's exact value as a polynomial over sizes, lanes and block indices."""

from dataclasses import dataclass

from rewriters.ir.graph import Node, Op, Source, Width, ancestors
from rewriters.ir.polynomial import ZERO, Kind, Poly, Symbol, apply

_FUNCTIONS = {
    Op.DIVIDE: "floor",
    Op.CEIL_DIVIDE: "cdiv",
    Op.MINIMUM: "min",
    Op.MAXIMUM: "max",
    Op.POWER_OF_TWO: "next_power_of_2",
}


@dataclass(frozen=True)
class Counter:
    """Runs from 0 to below `count`: a lane, a program id, or the round of a loop."""

    symbol: Symbol
    count: Poly
    node: Node


class Forms:
    def __init__(self) -> None:
        self.counters: dict[Symbol, Counter] = {}
        self._known: dict[Node, Poly] = {}
        self._symbols: dict[object, Symbol] = {}

    def __getitem__(self, node: Node) -> Poly:
        if node not in self._known:
            for earlier in ancestors([node]):
                if earlier not in self._known:
                    form = self._compute(earlier)
                    self._known[earlier] = self._opaque(earlier) if form is None or form.unwieldy else form
        return self._known[node]

    def rounds(self, count: Poly, node: Node) -> Poly:
        """A loop's variable and the pointers that it advances share this counter."""
        return self._counter(("rounds", count), count, node)

    def _counter(self, key: object, count: Poly, node: Node) -> Poly:
        symbol = self._symbols.setdefault(key, Symbol("index", Kind.OPEN))
        self.counters.setdefault(symbol, Counter(symbol, count, node))
        return Poly.of(symbol)

    def _opaque(self, node: Node) -> Poly:
        return Poly.of(self._symbols.setdefault(node.number, Symbol(node.name or "value", Kind.OPEN)))

    def _compute(self, node: Node) -> Poly | None:
        if node.op is Op.SIZE:
            return ZERO if node.width is Width.POINTER else node.poly
        if node.op is Op.OPEN:
            return None
        operands = [self._known[operand] for operand in node.operands]
        match node.op:
            case Op.COPY | Op.CAST:
                return operands[0]
            case Op.ADD:
                return operands[0] + operands[1]
            case Op.SUBTRACT:
                return operands[0] - operands[1]
            case Op.MULTIPLY:
                return operands[0] * operands[1]
            case Op.INDEX:
                return self._counter(node.number, operands[0], node)
            case Op.REMAINDER if node.sources == Source.PROGRAM and node.operands[1].uniform:
                return self._counter(node.number, operands[1], node)
            case Op.RANGE if all(operand.uniform for operand in node.operands):
                start, stop, step = operands
                return start + self.rounds(apply("cdiv", stop - start, step), node) * step
            case Op.CARRIED:
                return self._advanced(node, operands[0])
            case Op.MERGE if len(set(operands)) == 1:
                return operands[0]
        return apply(_FUNCTIONS[node.op], *operands) if node.op in _FUNCTIONS and node.uniform else None

    def _advanced(self, carried: Node, first: Poly) -> Poly | None:
        """`pointer += step`, once a round."""
        total = carried.next.unwrapped() if carried.next else None
        if total is None or total.op is not Op.ADD or carried.trips is None or not carried.trips.uniform:
            return None
        for same, step in (total.operands, total.operands[::-1]):
            if same.unwrapped() is carried and step.uniform:
                return first + self.rounds(self[carried.trips], carried) * self[step]
        return None


def coefficient(form: Poly, symbol: Symbol) -> Poly:
    return form.divide_terms(Poly.of(symbol))[0]
