"""True upper bounds, from constants, types, guards, assumptions and hardware limits alone."""

import math
from collections.abc import Iterable

from rewriters.analysis.obligations import Obligation
from rewriters.analysis.offsets import aligns
from rewriters.ir.graph import TRUTHS, Fact, Graph, Node, Op, Width
from rewriters.ir.polynomial import Atom, Call, Poly, next_power_of_two

_DEEPEST = 100


class Proofs:
    def __init__(self, graph: Graph) -> None:
        self._ceilings: dict[Poly, float] = {}
        for value, most in (*graph.guards, *graph.limits):
            self._ceilings[value] = min(most, self._ceilings.get(value, math.inf))
        self._known: dict[tuple[Fact, ...], dict[Node, float]] = {}

    def proof(self, obligation: Obligation) -> str:
        """Why it fits its type; empty where that is not shown."""
        most = self._most(obligation.node, obligation.sink.facts)
        if most < obligation.limit:
            return f"it is at most {int(most):,}"
        divided = dividend_of(obligation.node)
        if divided and divided[0].width is obligation.node.width and not obligation.narrowed_by:
            return "it is no larger than the value that was divided"
        tensor = obligation.tensor
        if tensor and (layout := tensor.layout) and not layout.is_view and obligation.is_term:
            # An offset that is in bounds is less than its tensor's size.
            counts = filter(None, (layout.count(), layout.elements()))
            if min(map(self._of_poly, counts)) <= obligation.limit:
                return f"`{tensor.name}` has at most 2^{obligation.limit.bit_length() - 1} elements"
        return ""

    def _most(self, node: Node, facts: tuple[Fact, ...], depth: int = 0) -> float:
        """Of its magnitude; a mask or an assumption is taken to keep an index from going below zero too."""
        known = self._known.setdefault(facts, {})
        if node not in known:
            known[node] = math.inf  # a limit may be given in terms of what it limits
            most = self._computed(node, facts, depth + 1) if depth < _DEEPEST else math.inf
            for fact in (fact for fact in facts if fact.value.number == node.number and depth < _DEEPEST):
                most = min(most, self._most(fact.limit, facts, depth + 1) - fact.strict)
            known[node] = most
        return known[node]

    def _computed(self, node: Node, facts: tuple[Fact, ...], depth: int) -> float:
        if node.op in TRUTHS:
            return 1
        if node.op is Op.SIZE and node.poly is not None:
            return self._of_poly(node.poly)
        if node.op in (Op.SIZE, Op.OPEN, Op.CARRIED):
            return 2**node.bits if node.bits < 32 and node.width is not Width.UNKNOWN else math.inf
        operands = [self._most(operand, facts, depth) for operand in node.operands]
        match node.op:
            case Op.INDEX:
                return operands[0] - 1
            case Op.ADD | Op.SUBTRACT | Op.BIT_OR:
                return sum(operands)
            case Op.MULTIPLY:
                return _product(operands)
            case Op.DIVIDE | Op.CEIL_DIVIDE:
                divisor = node.operands[1].unwrapped().poly
                return operands[0] / max(abs(divisor.constant or 1) if divisor else 1, 1) + 1
            case Op.BIT_AND if aligns(node):
                return max(operands)
            case Op.REMAINDER | Op.MINIMUM | Op.BIT_AND:
                return min(operands)
            case Op.POWER_OF_TWO:
                return 2 * operands[0]
            case Op.RANGE:
                return max(operands[:2])
        return max(operands)

    def _of_poly(self, poly: Poly) -> float:
        if poly.constant is not None:
            return abs(poly.constant)
        terms = (abs(scale) * _product(map(self._of_atom, atoms)) for atoms, scale in poly.terms.items())
        return min(sum(terms), self._ceilings.get(poly, math.inf))

    def _of_atom(self, atom: Atom) -> float:
        guarded = self._ceilings.get(Poly.of(atom), math.inf)
        if not isinstance(atom, Call):
            return min(guarded, max(atom.choices, default=math.inf), atom.ceiling or math.inf)
        arguments = [self._of_poly(argument) for argument in atom.arguments]
        if atom.function == "next_power_of_2":
            return min(guarded, next_power_of_two(int(arguments[0])) if arguments[0] < 2**62 else math.inf)
        if atom.function in ("min", "max"):
            return min(guarded, (min if atom.function == "min" else max)(arguments))
        return min(guarded, arguments[0] / max(atom.arguments[1].constant or 1, 1) + 1)


def dividend_of(multiple: Node) -> tuple[Node, Node] | None:
    """The `x` and the `n` of `x // n * n`."""
    if (multiple := multiple.unwrapped()).op is Op.MULTIPLY:
        for quotient, divisor in (multiple.operands, multiple.operands[::-1]):
            division = quotient.unwrapped()
            if division.op is Op.DIVIDE and division.operands[1].number == divisor.number:
                return division.operands[0], divisor
    return None


def _product(factors: Iterable[float]) -> float:
    values = [min(factor, 2.0**100) for factor in factors]
    result = math.prod(values)
    return result if result < 2.0**99 else math.inf
