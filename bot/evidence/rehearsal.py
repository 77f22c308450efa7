"""Follows one call of an operation through its source, to see how far its kernels would reach."""

import ast
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from bot.evidence.subjects import Subject, Subjects, Unsupported
from bot.evidence.usage import roots_of
from bot.evidence.values import Values
from rewriters.ir.graph import Op, Source, Use, ancestors
from rewriters.ir.polynomial import Kind, Poly, Symbol
from rewriters.python.host import Host
from rewriters.python.host_expressions import Evaluator, Frame, KernelCall
from rewriters.python.host_values import Literal, Thing, Value, as_items, truth
from rewriters.python.launches import Launch, bind_launch
from rewriters.python.modules import Function
from rewriters.ranking.estimates import Bounds
from rewriters.triton.tracing import trace_kernel

GROWING = "the size that grows"  # its label, which no variable can share
_GRID_LIMITS = (2**31 - 1, 65_535, 65_535)


@dataclass(frozen=True)
class Callee:
    """A function of a module, or an autograd function."""

    forward: Function
    backward: Function | None = None

    @property
    def name(self) -> str:
        return self.forward.owner.name if self.forward.owner else self.forward.name

    @property
    def takes_context(self) -> bool:
        setups = self.forward.module.named.get("setup_context", ())
        return self.forward.owner is not None and all(each.owner is not self.forward.owner for each in setups)

    @property
    def required(self) -> list[ast.arg]:
        own = self.forward.parameters[self.takes_context :]
        return [parameter for parameter in own if parameter.arg not in self.forward.defaults]


class StrictHost(Host):
    """Raises Unsupported where the arguments are sure to make the host code raise."""

    def evaluate(self, node: ast.expr, frame: Frame) -> Value:
        value = super().evaluate(node, frame)
        match node:
            case ast.Attribute(ast.Name(name)) if frame.scope.get(name) == Literal(None):
                _refuse(node, frame)
            case ast.Call(ast.Attribute(ast.Name(name), "view" | "reshape")):
                tensors = (each for each in (frame.scope.get(name), value) if isinstance(each, Thing))
                if _differ([[each.layout.elements()] for each in tensors]):
                    _refuse(node, frame)
        return value

    def _assume(self, test: ast.expr, frame: Frame, *, holds: bool = True) -> None:
        if isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq if holds else ast.NotEq):
            sides = (self.evaluate(side, frame) for side in (test.left, test.comparators[0]))
            if _differ([as_items(side) or [side] for side in sides]):
                _refuse(test, frame)
        if truth(self.evaluate(test, frame)) is (not holds):
            _refuse(test, frame)
        super()._assume(test, frame, holds=holds)


def _differ(shapes: Sequence[Sequence[Value | None]]) -> bool:
    sizes = (size for shape in shapes for size in shape)
    known = all(isinstance(size, Poly) and all(s.label == GROWING for s in size.symbols) for size in sizes)
    return known and any(shape != shapes[0] for shape in shapes)


def _refuse(node: ast.expr, frame: Frame) -> None:
    raise Unsupported(f"the arguments that were tried would fail at {frame.module.path}:{node.lineno}")


def launched_by(
    subjects: Subjects, callee: Callee, given: Mapping[str, Value], walker: type[Host] = Host
) -> list[Subject]:
    """Forward and backward, through every branch that the arguments leave open."""
    launches: list[Launch] = []

    def record(host: Evaluator, call: KernelCall) -> None:
        launches.extend(bind_launch(host, call, kernel) for kernel in call.kernels.functions)

    project, options, context = subjects.project, subjects.options, Thing("ctx")
    host = walker(project, options, record)
    returned = host.invoke(callee.forward, [context] * callee.takes_context, dict(given))
    if callee.backward:
        outputs = returned if isinstance(returned, list) else [returned]
        seeds = [Thing("", each.layout.packed(), each.element) for each in outputs if isinstance(each, Thing)]
        host.invoke(callee.backward, [context, *seeds], {})
    return [
        Subject(each.kernel, each, trace_kernel(project, each.kernel, each, options)) for each in launches
    ]


class Rehearsal:
    """One launch, in which all sizes are numbers but the one that grows. Its formulas are in that one."""

    def __init__(self, subjects: Subjects, subject: Subject, growing: Symbol) -> None:
        assert subject.launch
        self.launch, self._trace, self._growing = subject.launch, subject.trace, growing
        self._values = Values(self._trace.graph, subjects.options, {}, lambda role: 2**31)
        self._bounds = Bounds(self._values.sizes)
        self._sinks = [sink for sink in self._trace.graph.sinks if sink.use is Use.ADDRESS]
        self._formulas: dict[Poly, Poly] = {}

    def number(self, poly: Poly, size: int) -> int:
        """0 if it depends on a shape that was lost on the way."""
        if poly not in self._formulas:
            loaded = {
                symbol for symbol in poly.symbols if symbol.kind is Kind.OPEN
            }  # a test's integers are 0
            known = poly.substitute(lambda atom: Poly.of(0) if atom in loaded else None)
            is_lost = any(symbol.layout for symbol in self._values.sizes.settle(known).symbols)
            self._formulas[poly] = self._values.formula(known * int(not is_lost), {GROWING: self._growing})
        return self._formulas[poly].evaluate(lambda _: size)

    def happens(self, size: int) -> bool:
        return all(self.number(guard.value, size) <= guard.most for guard in self._values.sizes.guards)

    def largest(self, products: Iterable[ast.AST]) -> Iterator[Poly]:
        """Of each of those products that is a part of an address here."""
        nodes = {node for product in products for node in self._trace.values.get(product, ())}
        for sink in self._sinks if nodes else ():
            own = nodes.intersection(ancestors([sink.node]))
            yield from (self._bounds.under(sink.facts)[node].poly for node in own)

    def reach(self, size: int) -> dict[Thing, int]:
        """How many elements of each tensor its accesses need."""
        counts: dict[Thing, int] = {}
        for sink in self._sinks:
            count = self.number(self._bounds.under(sink.facts)[sink.node].poly, size)
            for tensor in (self.launch.arguments.get(root.name) for root in roots_of(sink.node)):
                if isinstance(tensor, Thing) and (count or sink.node.uniform):
                    counts[tensor] = max(counts.get(tensor, 1), count + 1)
        return counts

    def check(self, size: int) -> None:
        """Raises Unsupported if the launch would fail, or do nothing, for another reason than an overflow."""
        trace, name = self._trace, self.launch.kernel.name
        grid = zip(self.launch.grid or (), _GRID_LIMITS, strict=False)
        if any(self.number(axis, size) > most for axis, most in grid):
            raise Unsupported(f"the grid of `{name}` would be too large")
        absent = {name for name, value in self.launch.arguments.items() if value == Literal(None)}
        sums = (
            n for n in ast.walk(self.launch.kernel.node) if isinstance(n, ast.BinOp) and n in trace.values
        )
        for needed in absent.intersection(getattr(each.left, "id", "") for each in sums):
            raise Unsupported(f"no value is known for `{needed}` of `{name}`")
        ends = [node for node in trace.graph.nodes if node.op is Op.RANGE]
        counted = Source.PROGRAM | Source.LANE | Source.LOOP
        ends += [fact.limit for sink in self._sinks for fact in sink.facts if fact.value.sources & counted]
        for address in (trace.addresses[node] for node in ancestors(ends) if node in trace.addresses):
            for root in roots_of(address):
                raise Unsupported(
                    f"`{root.name}` holds lengths or offsets, which only the project can fill in"
                )


def first_reach(name: str, rehearsals: Iterable[Rehearsal], size: int) -> int:
    """Into the tensor of that name, by the first kernel that gets it. 0 if none does."""
    return next((n for each in rehearsals for t, n in each.reach(size).items() if t.name == name), 0)
