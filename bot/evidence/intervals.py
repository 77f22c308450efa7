"""The least and the greatest value of each node, once every argument is a number."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from bot.evidence.usage import roots_of
from rewriters.ir.graph import Fact, Node, Op, Width, ancestors
from rewriters.ir.polynomial import next_power_of_two
from rewriters.triton.trace import Trace

_TRUTH_VALUES = (Op.LESS, Op.AT_MOST, Op.NOT, Op.TEST)


class Interval(NamedTuple):
    low: int
    high: int

    @staticmethod
    def around(values: Iterable[int]) -> "Interval":
        listed = list(values)
        return Interval(min(listed), max(listed))


class Intervals:
    """Under the masks and branches of one access. A pointer counts elements from its tensor's start."""

    def __init__(self, trace: Trace, contents: Mapping[str, Interval], facts: Iterable[Fact] = ()) -> None:
        """`contents` are the values in the integer tensors, by parameter."""
        self._trace, self._contents = trace, contents
        self._known: dict[Node, Interval | None] = {}
        self._facts: dict[int, list[Fact]] = {}
        for fact in facts:
            self._facts.setdefault(fact.value.number, []).append(fact)
            self._facts.setdefault(fact.limit.number, []).append(fact)

    def __getitem__(self, node: Node) -> Interval | None:
        """None where it depends on something that is not followed."""
        for earlier in ancestors([node]) if node not in self._known else ():
            if earlier not in self._known:
                self._known[earlier] = None  # until it is worked out, should a loop or a mask lead back here
                self._known[earlier] = own = self._compute(earlier)
                self._known[earlier] = own and self._masked(earlier, own)
        return self._known[node]

    def _masked(self, node: Node, own: Interval) -> Interval:
        low, high = own
        for fact in self._facts.get(node.number, ()):
            is_smaller = fact.value.number == node.number
            other = Intervals(self._trace, self._contents)[fact.limit if is_smaller else fact.value]
            if other and is_smaller:
                high = min(high, other.high - fact.strict)
            elif other:
                low = max(low, other.low + fact.strict)
        return Interval(min(low, high), high)

    def _compute(self, node: Node) -> Interval | None:
        if node.op in _TRUTH_VALUES:
            return Interval(0, 1)
        if node.op is Op.SIZE:
            number = 0 if node.width is Width.POINTER else node.poly.constant if node.poly else None
            return None if number is None else Interval(number, number)
        if node.op is Op.OPEN:
            held = [self._contents.get(r.name) for r in roots_of(self._trace.addresses.get(node, node))]
            return (
                Interval.around(end for each in held if each for end in each) if held and all(held) else None
            )
        operands = [known for operand in node.operands if (known := self._known[operand])]
        if len(operands) < len(node.operands):
            return None
        a, b = operands[0], operands[-1]
        match node.op:
            case Op.COPY | Op.CAST:
                return a
            case Op.INDEX:
                return Interval(0, a.high - 1)
            case Op.ADD | Op.BIT_OR:
                return Interval(a.low + b.low, a.high + b.high)
            case Op.SUBTRACT:
                return self._difference(node, a, b)
            case Op.MULTIPLY:
                return Interval.around(x * y for x in a for y in b)
            case Op.DIVIDE if b.low > 0:
                return Interval.around(x // y for x in a for y in b)
            case Op.CEIL_DIVIDE if b.low > 0:
                return Interval.around(-(-x // y) for x in a for y in b)
            case Op.REMAINDER if b.high > 0:
                return a if a.low >= 0 and a.high < b.low else Interval(0, min(max(a.high, 0), b.high - 1))
            case Op.MINIMUM:
                return Interval(min(a.low, b.low), min(a.high, b.high))
            case Op.BIT_AND:
                return Interval(0, min(a.high, b.high) if min(a.low, b.low) >= 0 else max(a.high, b.high))
            case Op.MAXIMUM | Op.MERGE:  # `tl.where` is traced as a maximum
                return Interval.around(end for operand in operands for end in operand)
            case Op.POWER_OF_TWO:
                return Interval(next_power_of_two(a.low), next_power_of_two(a.high))
            case Op.RANGE:
                return _rounds(*operands)
            case Op.CARRIED:
                return self._carried(node, a)
        return None

    def _difference(self, node: Node, left: Interval, right: Interval) -> Interval:
        """`x - x // n * n` is a remainder."""
        whole, multiple = node.operands[0], node.operands[1].unwrapped()
        for quotient, divisor in (
            (multiple.operands, multiple.operands[::-1]) if multiple.op is Op.MULTIPLY else ()
        ):
            division = quotient.unwrapped()
            parts = [operand.number for operand in division.operands]
            if (
                division.op is Op.DIVIDE
                and parts == [whole.number, divisor.number]
                and (size := self[divisor])
            ):
                return Interval(0, min(left.high, size.high - 1))
        return Interval(left.low - right.high, left.high - right.low)

    def _carried(self, node: Node, first: Interval) -> Interval | None:
        if node.next is None or node.next.number == node.number:
            return first
        one_round = Intervals(self._trace, self._contents)
        one_round._known = {
            **{n: v for n, v in self._known.items() if n.serial < node.serial},
            node: Interval(0, 0),
        }
        step = one_round[node.next]
        if step is None or not node.next.ancestry >> node.number & 1:
            return step and Interval.around([*first, *step])
        trips = self[node.trips] if node.trips else None
        if trips is None:
            return None
        later = max(trips.high - 1, 0)
        return Interval(first.low + later * min(step.low, 0), first.high + later * max(step.high, 0))


def _rounds(start: Interval, stop: Interval, step: Interval) -> Interval:
    if step.high < 0:
        return Interval(min(stop.low + 1, start.high), start.high)
    last = max(stop.high - 1, start.low)
    if start.low == start.high and step.low == step.high > 0:
        last -= (last - start.low) % step.low
    return Interval(start.low, last)
