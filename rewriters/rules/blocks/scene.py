"""One kernel under one launch, as the rules for blocks see it."""

import ast
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from rewriters.findings import Confidence, Edit, Location, Misfit, Options, Origin, Size
from rewriters.ir.graph import Op, Width
from rewriters.ir.polynomial import Kind, Poly, Symbol
from rewriters.ir.routines import NO_LAUNCH
from rewriters.python.launches import Launch
from rewriters.python.modules import Function, walk
from rewriters.python.project import Project
from rewriters.ranking.sizes import Sizes
from rewriters.rules.blocks.conditions import Conditions, around_line
from rewriters.rules.blocks.forms import Forms
from rewriters.rules.blocks.walk_through import WalkThrough
from rewriters.triton.trace import Site, Trace

_FURTHEST = 4096

Case = Mapping[Symbol, Size]


@dataclass(frozen=True)
class Fault:
    rule: str
    function: Function
    node: ast.expr
    confidence: Confidence
    misfit: Misfit
    launch: Location | None
    guesses: tuple[str, ...] = ()
    edits: tuple[Edit, ...] = ()
    objection: str = ""


class Scene:
    def __init__(
        self, project: Project, kernel: Function, launch: Launch | None, trace: Trace, options: Options
    ) -> None:
        self.project, self.kernel, self.launch, self.trace = project, kernel, launch, trace
        self.location = launch.location if launch else None
        self.forms = Forms()
        self._options = options

    @cached_property
    def sizes(self) -> Sizes:
        return Sizes(self.trace.graph, self._options)

    def names_of(self, symbol: Symbol) -> list[str]:
        return [*symbol.names, symbol.name, *self.trace.graph.aliases.get(symbol, ())]

    def name_of(self, symbol: Symbol) -> str:
        """Its name in the host code, unless that is no name."""
        return next(
            (name for name in self.names_of(symbol) if name.isidentifier() and name != "size"), symbol.name
        )

    def supplied(self, symbol: Symbol) -> list[Size]:
        """The values that the user, or else the source, gives it. A role's value is too loose for this."""
        for values, origin in (
            (self._options.assume, Origin.ASSUMED),
            (self._options.sizes, Origin.SETTINGS),
        ):
            for name in self.names_of(symbol):
                if name in values:
                    return [Size(name, values[name], origin)]
        return [Size(self.name_of(symbol), value, Origin.SOURCE) for value in dict.fromkeys(symbol.choices)]

    def guessed(self, symbol: Symbol, value: int) -> Size:
        return Size(self.name_of(symbol), value, Origin.TABLE)

    def doubts(self, case: Case, site: Site) -> list[str] | None:
        """Why these sizes might not get to the site; None if they cannot."""
        if self.launch and any(
            guard.value.symbols
            and guard.value.symbols <= case.keys()
            and value(guard.value, case) > guard.most
            for guard in self.launch.guards
        ):
            return None
        doubts = [] if self.launch else [NO_LAUNCH]
        on_host = {name: size.value for symbol, size in case.items() for name in (*symbol.names, symbol.name)}
        parameters = dict(self._parameters(case))
        if self._launcher and self.location:
            walk = WalkThrough(self._launcher, self.location.line, on_host)
            if any(parameters.get(name, passed) != passed for name, passed in walk.arguments(self.kernel)):
                return None
            doubts += [f"`{ast.unparse(call)}` may rule these sizes out" for call in walk.unread]
            on_host = walk.sources | on_host
        for test, passed in self._host.verdicts(on_host) if self._host else ():
            if passed is False:
                return None
            if passed is None and _mentions(test, on_host) and _may_be_about_fit(test):
                doubts.append(f"the launch's check `{ast.unparse(test)}` may rule these sizes out")
        in_kernel = parameters if site.function is self.kernel else {}
        for test, passed in Conditions(site.function, site.node.lineno).verdicts(in_kernel):
            if passed is False:
                return None
            nodes = self.trace.values.get(test, ())
            undecided = any(node.uniform and node.unwrapped().op is not Op.LESS for node in nodes)
            if passed is None and undecided and not all(self.forms[n].constant is not None for n in nodes):
                doubts.append(f"`{ast.unparse(test)}` may keep these sizes from this line")
        if site.function is not self.kernel:
            doubts.append("the conditions around this helper's call were not read")
        return doubts

    @cached_property
    def _launcher(self) -> Function | None:
        location = self.location
        return around_line(self.project.module(location.path), location.line) if location else None

    @cached_property
    def _host(self) -> Conditions | None:
        return Conditions(self._launcher, self.location.line) if self._launcher and self.location else None

    def _parameters(self, case: Case) -> Iterator[tuple[str, int]]:
        wanted = {parameter.arg for parameter in self.kernel.parameters}
        for node in self.trace.graph.nodes:
            if node.op is Op.SIZE and node.name in wanted and node.poly is not None:
                wanted.remove(node.name)
                if self.forms[node].symbols <= case.keys() and node.width is not Width.POINTER:
                    yield node.name, value(self.forms[node], case)


def value(poly: Poly, case: Case) -> int:
    return poly.evaluate(lambda symbol: case[symbol].value)


def fitting(case: Case, fits: Callable[[Case], bool]) -> tuple[int, ...]:
    """The values of the first size, next below and next above its own, at which the block fits."""
    if not case:
        return ()
    symbol, size = next(iter(case.items()))
    ways = (
        range(size.value - 1, max(size.value - _FURTHEST, 0), -1),
        range(size.value + 1, size.value + _FURTHEST),
    )
    tried = ((n for n in way if fits({**case, symbol: replace(size, value=n)})) for way in ways)
    below, above = (list(islice(each, 2)) for each in tried)
    return tuple([*below[:1], *above][:2])


def is_size(poly: Poly) -> bool:
    return all(symbol.kind is not Kind.OPEN for symbol in poly.symbols)


def written_case(case: Case) -> str:
    return ", ".join(f"{size.name} = {size.value:,}" for size in case.values())


def _mentions(test: ast.expr, names: Collection[str]) -> bool:
    return any(isinstance(node, ast.Name) and node.id in names for node in walk(test))


def _may_be_about_fit(test: ast.expr) -> bool:
    return any(isinstance(node, ast.Mod | ast.BitAnd | ast.Call | ast.In | ast.NotIn) for node in walk(test))
