"""Finds where kernels are launched, and binds their parameters, grid and guards there."""

import ast
import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from rewriters.findings import Location, Options
from rewriters.inputs import Memo
from rewriters.ir.graph import Guard
from rewriters.ir.notation import written
from rewriters.ir.polynomial import Kind, Poly, Symbol
from rewriters.python.calls import Calls, Root
from rewriters.python.checks import Checks
from rewriters.python.host import Host
from rewriters.python.host_expressions import Evaluator, Frame, KernelCall
from rewriters.python.host_values import Closure, Literal, Run, Test, Thing, Value, as_counted, as_size
from rewriters.python.modules import Function, Module, last_name, walk
from rewriters.python.project import External, Global, Project
from rewriters.ranking import names
from rewriters.ranking.plausible import Role

_TAKES_VIEWS = re.compile(r"(?:split|chunk|unbind|narrow)\(|\[(?:\.\.\.|:), ")


@dataclass(frozen=True)
class Launch:
    kernel: Function
    location: Location
    arguments: dict[str, Value]
    grid: list[Poly] | None
    guards: list[Guard]


class _Walk(NamedTuple):
    launches: list[Launch]
    cap: int | None


class Launches:
    def __init__(self, project: Project, calls: Calls, checks: Checks, options: Options) -> None:
        self._project, self._calls, self._checks, self._options = project, calls, checks, options
        self._walks = Memo(project.inputs, self._walk)
        self._of = Memo(project.inputs, self._launches_of)
        self._by_host = Memo(project.inputs, self._launches_by_host)

    def of(self, kernel: Function) -> list[Launch]:
        return self._of[kernel]

    def hosts(self, kernel: Function) -> list[Function]:
        """The host functions that refer to it, without the methods that only set it up for another."""
        hosts = self._by_host[kernel]
        launching = [host for host in hosts if hosts[host] or not host.owner]
        return launching if any(hosts.values()) else list(hosts)

    def by(self, root: Root, kernel: Function) -> list[Launch]:
        """Those that an operation makes, from as far up as each is followed. Empty unless all are."""
        calls, found = self._calls, []
        reached = calls.below(root.functions)
        for host in filter(reached.__contains__, self.hosts(kernel)):
            callers = [caller for caller in calls.callers(host) if caller in reached]
            walks = [self._walked(start, kernel) for start in callers]
            # A walk that found one way to the launcher may have missed another.
            whole = (
                self._walked(root, kernel) if len(callers) < 2 or set(callers) <= {*root.functions} else []
            )
            if not whole and not (walks and all(walks)):
                return []
            found += whole or [launch for each in walks for launch in each]
        return list(_telling(found))

    def made_by(self, function: Function) -> list[Launch]:
        return self._walks[function].launches

    def cap(self, function: Function) -> int | None:
        """The size above which it refuses to run, where that is worked out from the 32-bit limit."""
        return self._walks[function].cap

    def _walked(self, start: Root | Function | Module, kernel: Function) -> list[Launch]:
        return [launch for launch in self._walks[start].launches if launch.kernel is kernel]

    def _launches_by_host(self, kernel: Function) -> dict[Function, list[Launch]]:
        hosts = (caller for caller in self._calls.callers(kernel) if not self._project.is_jit(caller))
        return {host: self._through(host, kernel) for host in hosts}

    def _launches_of(self, kernel: Function) -> list[Launch]:
        calls, hosts = self._calls, self._by_host[kernel]
        found = [launch for launches in hosts.values() for launch in launches]
        if not found:  # it may be returned by one function, and launched by another
            starts = (start for host in hosts for start in calls.callers(host))
            found = [launch for start in starts for launch in self._walked(start, kernel)]
        if any(map(_is_launch, kernel.module.tree.body)):
            found += self._walked(kernel.module, kernel)
        return list(_telling(found)) if len(found) > 1 else found

    def _through(self, host: Function, kernel: Function) -> list[Launch]:
        """Its operations know a launcher's tensors best. A public one has other callers too."""
        walked = partial(self._walked, kernel=kernel)
        is_inner = host.is_private or (host.owner and host.name in ("forward", "backward"))
        if is_inner and (walks := list(map(walked, self._calls.roots(host)))) and all(walks):
            return [launch for found in walks for launch in found]
        own = walked(host) or [
            each for f in host.module.functions.values() if f.parent is host for each in walked(f)
        ]
        if own and not any(_is_stride(value) for launch in own for value in launch.arguments.values()):
            return own
        # Only its callers can tell whether a tensor is a view.
        splitting = [caller for caller in self._calls.callers(host) if _TAKES_VIEWS.search(caller.text)]
        starts: list[Root | Function] = [*self._calls.roots(host), *splitting]
        others = [launch for start in starts for launch in walked(start)]
        return own + [each for each in others if not own or any(map(_spans_a_view, each.arguments.values()))]

    def _walk(self, start: Root | Function | Module) -> _Walk:
        found: list[Launch] = []

        def record(host: Evaluator, call: KernelCall) -> None:
            found.extend(bind_launch(host, call, kernel) for kernel in call.kernels.functions)

        context = Thing("ctx")  # what `forward` saves in it, `backward` reads
        checked: list[Guard] = []  # by `forward`, without which no `backward` runs
        functions = start.functions if isinstance(start, Root) else [start]
        for function in sorted(functions, key=lambda f: isinstance(f, Function) and f.name != "forward"):
            host = Host(self._project, self._options, record)
            # Host code that is too deep to follow leaves the kernel without a launch, which its findings say.
            with contextlib.suppress(RecursionError):
                if isinstance(function, Module):
                    host.block(function.tree.body, Frame(function, {}))
                elif not self._project.is_jit(function):
                    scope, host.guards = self._checks.arguments(function, by_user=isinstance(start, Root))
                    if len(functions) > 1 and scope and function.name in ("forward", "backward"):
                        scope[function.parameters[0].arg] = context
                        host.guards += checked
                    host.run(function, scope)
                    checked = host.guards if function.name == "forward" else checked
        limits = (guard.most for guard in host.guards if guard.value.symbol)
        return _Walk(found, next((most for most in limits if {most, most + 1} & host.shares_of_int32), None))


def _is_stride(value: Value) -> bool:
    return isinstance(value, Poly) and any(symbol.kind is Kind.STRIDE for symbol in value.symbols)


def _spans_a_view(value: Value) -> bool:
    strides = (s for s in value.symbols if s.kind is Kind.STRIDE) if isinstance(value, Poly) else ()
    borrowed = isinstance(value, Thing) and value.known_layout is not None and value.known_layout.is_view
    return borrowed or any(stride.layout and stride.layout.is_strided for stride in strides)


def _telling(launches: Sequence[Launch]) -> Iterator[Launch]:
    """Those that give some parameter a value that no earlier one at that place did, or that lack a limit."""
    seen: set[object] = set()
    guards: dict[Location, list[set[object]]] = {}
    for launch in launches:
        facts = {(launch.location, name, _likeness(value)) for name, value in launch.arguments.items()}
        own = set(_limits_of(launch))
        earlier = guards.setdefault(launch.location, [])
        if not facts <= seen or not any(each <= own for each in earlier):
            seen |= facts
            earlier.append(own)
            yield launch


def _limits_of(launch: Launch) -> Iterator[object]:
    yield from ((written(guard.value), guard.most) for guard in launch.guards)
    yield from ((size.name, written(size.formula)) for size in _sizes_in(launch.arguments) if size.formula)
    for name, value in launch.arguments.items():
        if isinstance(value, Thing) and (layout := value.known_layout) and layout.rank is not None:
            yield name, layout.rank
            yield from ((name, axis, size) for axis, size in layout.sizes.items() if not size.symbols)


def _sizes_in(arguments: dict[str, Value]) -> set[Symbol]:
    """Those that are passed, and those of the tensors."""
    sizes: list[Poly | None] = [each for each in arguments.values() if isinstance(each, Poly)]
    for thing in (each for each in arguments.values() if isinstance(each, Thing)):
        layout = thing.known_layout
        sizes += [layout.shape.count, *layout.sizes.values()] if layout else [thing.known_size]
    return {symbol for size in sizes if size for symbol in size.symbols}


def _likeness(value: Value) -> object:
    if isinstance(value, list):
        return tuple(map(_likeness, value))
    if isinstance(value, Thing):
        return value.element, _spans_a_view(value)
    if isinstance(value, Test):
        return value.chooses_width
    if isinstance(value, Poly):
        return written(value), _spans_a_view(value)
    return repr(value) if isinstance(value, Literal | External) else None


def _is_launch(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef | ast.Import | ast.ImportFrom | ast.Assign):
        return False
    return any(isinstance(n, ast.Call) and isinstance(n.func, ast.Subscript) for n in walk(statement))


def bind_launch(host: Evaluator, call: KernelCall, kernel: Function) -> Launch:
    parameters = [parameter.arg for parameter in kernel.parameters]
    free = [name for name in parameters if name not in call.keywords]
    arguments = _positional(free, call.arguments)
    complete = len(arguments) >= len(call.arguments) and "**" not in call.keywords
    arguments |= {name: value for name, value in call.keywords.items() if name in parameters}
    tuned = _tuned_values(host.project, kernel)
    frame = Frame(kernel.module, {})
    heuristics = _heuristics(host, kernel, frame)
    for name in (name for name in parameters if name not in arguments and name not in heuristics):
        if name in kernel.defaults and name not in tuned and complete:
            arguments[name] = host.evaluate(kernel.defaults[name], frame)
        elif tuned.get(name) or (complete and (tuned or len(kernel.node.decorator_list) > 1)):
            # What a whole launch leaves out comes from a tuner, whether or not its table is in sight.
            symbol = Symbol(name, role=Role.TILE)
            symbol.choices = tuned.get(name, ())
            arguments[name] = Poly.of(symbol)
        else:
            arguments[name] = Thing(name)
    for name, rule in heuristics.items():
        arguments[name] = host.invoke(rule, [arguments], {})
    for name, value in arguments.items():
        if isinstance(value, Thing) and not value.name:
            viewed = value.viewed
            value.call_it(name)
            value.viewed = viewed

    grid = call.kernels.grid
    if isinstance(grid, Closure | Function):
        grid = host.invoke(grid, [arguments], {})
    sizes = None if (axes := as_counted(grid)) is None else list(map(as_size, axes))
    bound = host.kept((arguments, sizes, _without_namesakes(host.guards, _sizes_in(arguments))))
    return Launch(kernel, Location(call.frame.module.path, call.line), *bound)


def _without_namesakes(guards: Sequence[Guard], sizes: set[Symbol]) -> list[Guard]:
    """A limit on a variable's earlier value would pass for one on the size that now has its name."""
    own = sizes.union(*(size.equals for size in sizes))
    taken = {size.name for size in sizes}
    return [guard for guard in guards if all(s in own or s.name not in taken for s in guard.value.symbols)]


def _positional(parameters: Sequence[str], values: Sequence[Value]) -> dict[str, Value]:
    """Up to the first starred argument whose length cannot be told."""
    bound: list[Value] = []
    for value in values:
        if not isinstance(value, Run):
            bound.append(value)
            continue
        count = _strides_of_one_tensor(parameters[len(bound) :])
        if not (value.axes and value.axes.strides and count) or value.leading:
            break
        bound += [value.axes[axis] for axis in range(count)]
    return dict(zip(parameters, bound, strict=False))


def _strides_of_one_tensor(parameters: Sequence[str]) -> int:
    """How many parameters `*x.stride()` fills: `stride_qb, stride_qh` share a stem that `stride_kb` lacks."""
    if len(parameters) < 2 or not all(map(names.is_stride, parameters[:2])):
        return int(bool(parameters) and names.is_stride(parameters[0]))
    stem = "".join(
        a for a, _ in takewhile(lambda pair: pair[0] == pair[1], zip(*parameters[:2], strict=False))
    )
    if not re.sub("strides?|_", "", stem):
        return 0
    same = [name.startswith(stem) and names.is_stride(name) for name in parameters]
    return [*same, False].index(False)


def _heuristics(host: Evaluator, kernel: Function, frame: Frame) -> dict[str, Value]:
    rules: dict[str, Value] = {}
    for decorator in (d for d in kernel.node.decorator_list if isinstance(d, ast.Call)):
        if host.project.resolve(kernel.module, decorator.func) == External("triton.heuristics"):
            for argument in [*decorator.args, *(keyword.value for keyword in decorator.keywords)]:
                if isinstance(table := host.evaluate(argument, frame), dict):
                    rules |= table
    return rules


def _tuned_values(project: Project, kernel: Function) -> dict[str, tuple[int, ...]]:
    """The parameters that `triton.Config`s set, with their values unless some are computed."""
    sources: list[ast.AST] = list(kernel.node.decorator_list)
    for node in [node for decorator in sources for node in walk(decorator)]:
        if isinstance(node, ast.Name) and node.id not in kernel.module.imports:
            definition = project.lookup(kernel.module, node.id)
            if isinstance(definition, Global | Function):
                sources.append(definition.value if isinstance(definition, Global) else definition.node)
    nodes = [node for source in sources for node in walk(source)]
    loops = (node for node in nodes if isinstance(node, ast.comprehension | ast.For))
    lists = {last_name(n.target): n.iter.elts for n in loops if isinstance(n.iter, ast.List | ast.Tuple)}
    values: dict[str, list[object]] = {}
    for node in nodes:
        if isinstance(node, ast.Call) and last_name(node.func) == "Config":
            tables = [*node.args[:1], *(k.value for k in node.keywords if k.arg == "kwargs")]
            for table in (table for table in tables if isinstance(table, ast.Dict)):
                for key, value in zip(table.keys, table.values, strict=True):
                    options = lists.get(getattr(value, "id", "."), [value])
                    values.setdefault(str(getattr(key, "value", "")), []).extend(
                        option.value if isinstance(option, ast.Constant) else None for option in options
                    )
    return {
        name: tuple(v for v in found if isinstance(v, int)) if all(isinstance(v, int) for v in found) else ()
        for name, found in values.items()
    }
