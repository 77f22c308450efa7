"""One launch with numbers for all its arguments, and what it would touch."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property

from bot.evidence.intervals import Interval, Intervals
from bot.evidence.signatures import Argument, Arguments, Sort
from bot.evidence.subjects import Subject, Unsupported
from bot.evidence.usage import roots_of
from rewriters.ir.graph import Fact, Node, Op, Source, Use, ancestors
from rewriters.ir.polynomial import Poly
from rewriters.ir.tensors import Element
from rewriters.python import host_values as host
from rewriters.python.modules import Function
from rewriters.python.project import External, Project
from rewriters.ranking.plausible import DEFAULT_ELEMENT_BYTES
from rewriters.triton.tracing import trace_kernel

_SUMS = (Op.ADD, Op.MULTIPLY, Op.SUBTRACT, Op.CARRIED)


class Trial:
    def __init__(
        self,
        project: Project,
        subject: Subject,
        arguments: Arguments,
        number: Callable[[Poly], int],
        contents: Mapping[str, Interval],
    ) -> None:
        launch = subject.launch
        assert launch is not None and launch.grid is not None
        self.grid = [number(axis) for axis in launch.grid]
        bound = {name: _host_value(name, argument, number) for name, argument in arguments.items()}
        concrete = replace(launch, arguments=bound, grid=[Poly.of(axis) for axis in self.grid], guards=[])
        self.trace = trace_kernel(project, subject.kernel, concrete)
        self._contents = contents
        self._views: dict[tuple[Fact, ...], Intervals] = {}

    def under(self, facts: tuple[Fact, ...] = ()) -> Intervals:
        if facts not in self._views:
            self._views[facts] = Intervals(self.trace, self._contents, facts)
        return self._views[facts]

    @cached_property
    def reach(self) -> dict[str, int]:
        """How many elements each tensor needs."""
        counts: dict[str, int] = {}
        for sink in (sink for sink in self.trace.graph.sinks if sink.use in (Use.ADDRESS, Use.ESCAPE)):
            roots, offsets = list(roots_of(sink.node)), self.under(sink.facts)[sink.node]
            if not roots:
                raise Unsupported("the kernel uses an address that is no argument's")
            if offsets is None or sink.use is Use.ESCAPE:
                raise Unsupported(f"how far the kernel reaches into `{roots[0].name}` cannot be worked out")
            for root in roots:
                counts[root.name] = max(counts.get(root.name, 1), offsets.high + 1)
        return counts

    @cached_property
    def wrapped(self) -> list[Node]:
        """The 32-bit values on the way to an address or a mask's limit that reach 2^31."""
        found = []
        for sink in (sink for sink in self.trace.graph.sinks if sink.use in (Use.ADDRESS, Use.BOUND)):
            view = self.under(sink.facts)
            for node in _feeding(sink.node):
                if node.op in _SUMS and node.width.narrow:
                    found += [node] if (values := view[node]) and values.high >= 2**31 else []
        return [node for node in dict.fromkeys(found) if not _has_wide_argument(node)]

    @cached_property
    def steps(self) -> int:
        """Programs times the rounds of the longest loop."""
        rounds = [1]
        for node in (node for node in self.trace.graph.nodes if node.op is Op.RANGE):
            values, step = self.under()[node], self.under()[node.operands[2]]
            if values and step:
                rounds.append((values.high - values.low) // max(abs(step.low), 1) + 1)
        return math.prod(self.grid) * max(rounds)

    @cached_property
    def widest_block(self) -> int:
        return max((lanes.high for _, n in self.trace.ranges if (lanes := self.under()[n])), default=1)

    def addresses_in(self, tensor: str) -> list[Node]:
        addresses = (access.address for access in self.trace.accesses)
        return [address for address in addresses if any(root.name == tensor for root in roots_of(address))]

    def loaded_lengths(self) -> list[str]:
        """The tensors whose contents end a loop or bound a mask of counted lanes."""
        graph = self.trace.graph
        ends = [node for node in graph.nodes if node.op is Op.RANGE]
        counted = Source.PROGRAM | Source.LANE | Source.LOOP
        ends += [fact.limit for sink in graph.sinks for fact in sink.facts if fact.value.sources & counted]
        return self.tensors_behind(ends)

    def tensors_behind(self, nodes: list[Node]) -> list[str]:
        """Once for each load."""
        loads = (self.trace.addresses[node] for node in ancestors(nodes) if node in self.trace.addresses)
        return [root.name for address in loads for root in roots_of(address)]


def _feeding(sink: Node) -> list[Node]:
    """Not through a remainder or a bit mask, where wrapping may be meant."""
    found, pending = {sink: None}, [sink]
    while pending:
        node = pending.pop()
        for operand in node.operands if node.op not in (Op.OPEN, Op.REMAINDER, Op.BIT_AND) else ():
            if operand not in found:
                found[operand] = None
                pending.append(operand)
    return list(found)


def _has_wide_argument(node: Node) -> bool:
    """An argument from 2^31 on arrives as 64-bit, and widens what is computed from it."""
    pending, seen = [node], {node}
    while pending:
        node = pending.pop()
        if node.op is Op.SIZE and node.poly and (node.poly.constant or 0) >= 2**31:
            return True
        fresh = set(node.operands) - seen if node.op not in (Op.INDEX, Op.OPEN) else set()
        seen |= fresh
        pending += fresh
    return False


def element_of(pointer: Argument) -> Element:
    return host.ELEMENTS.get(str(pointer.value), Element(DEFAULT_ELEMENT_BYTES))


def _host_value(name: str, argument: Argument, number: Callable[[Poly], int]) -> host.Value:
    value = argument.value
    if isinstance(value, Poly):
        return Poly.of(number(value))
    if isinstance(value, tuple):
        return [_host_value(name, item, number) for item in value]
    if isinstance(value, Function):
        return value
    if argument.sort is Sort.POINTER:
        return host.Thing(name, None, element_of(argument))
    return External(str(value)) if argument.sort is Sort.LIBRARY else host.Literal(value)
