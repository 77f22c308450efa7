"""The limits that every caller of an inner function puts on its arguments."""

import ast
from collections.abc import Mapping
from contextlib import suppress

from rewriters.findings import Options
from rewriters.inputs import Memo
from rewriters.ir.graph import Guard
from rewriters.ir.polynomial import Poly, product
from rewriters.python.calls import Calls, declared, spellings
from rewriters.python.exports import Exports
from rewriters.python.host import Host, unknown_arguments
from rewriters.python.host_expressions import Frame
from rewriters.python.host_values import Run, Thing, Value, as_size
from rewriters.python.modules import Function
from rewriters.python.project import Project

_FURTHEST_CHECK = 3  # in calls

# A parameter, and which of its sizes is meant: an axis, all its `elements`, or its own `value`.
_Size = tuple[str, int | str]
_Limits = dict[frozenset[_Size], int]  # on products of sizes


class Checks:
    def __init__(self, project: Project, calls: Calls, exports: Exports, options: Options) -> None:
        self._project, self._calls, self._exports, self._options = project, calls, exports, options
        self._limits = Memo(project.inputs, self._limits_on)

    def guards(
        self, function: Function, scope: Mapping[str, Value], reach: int = _FURTHEST_CHECK
    ) -> list[Guard]:
        """In terms of these values for its parameters."""
        limits = self._limits[function, reach] if reach else {}
        return [
            Guard(product(_size_of(scope[name], part) for name, part in sorted(sizes, key=str)), most)
            for sizes, most in limits.items()
        ]

    def cap(self, function: Function) -> int | None:
        """The size above which it refuses to run, where that is worked out from the 32-bit limit."""
        host = Host(self._project, self._options, lambda *_: None)
        with suppress(RecursionError):
            host.run(function, unknown_arguments(function))
        limits = (guard.most for guard in host.guards if guard.value.symbol)
        return next((most for most in limits if {most, most + 1} & host.shares_of_int32), None)

    def _limits_on(self, key: tuple[Function, int]) -> _Limits:
        function, reach = key
        common: _Limits | None = None
        for caller in self._calls.callers(function) if self._is_inner(function) else ():
            for own in self._at_calls(caller, function, reach):
                common = own if common is None else {k: max(own[k], common[k]) for k in common if k in own}
                if not common:
                    return {}
        return common or {}

    def _is_inner(self, function: Function) -> bool:
        """Whether all its callers are in sight. Those of a method may be in any subclass."""
        in_a_package = self._calls.packages_around(function.module)
        if (
            function.owner
            or function.parent
            or declared(function)
            or not (function.is_private or in_a_package)
        ):
            return False
        handed_on = self._calls.is_handed_on(function.module, function.name)
        return not handed_on and not self._exports.is_exported(function)

    def _at_calls(self, caller: Function, callee: Function, reach: int) -> list[_Limits]:
        """A use that is no call, or that the walk does not come to, has no limits."""
        words = spellings(callee, caller.module)
        references = (node for nodes in caller.references for node in nodes)
        mentions = (n for n in references if callee in self._calls.mentioned_in(caller, [n], only=words))
        host = _Caller(self._project, self._options, lambda *_: None)
        host.seen = {node: [] for node in mentions}
        scope = unknown_arguments(caller)
        host.guards = self.guards(caller, scope, reach - 1)
        with suppress(RecursionError):
            host.run(caller, scope)
        if not host.seen or not all(host.seen.values()):
            return [{}]
        names = [parameter.arg for parameter in callee.parameters]
        return [
            _limits(
                dict(zip(names, given, strict=False)) | {k: keywords[k] for k in names if k in keywords}, held
            )
            for calls in host.seen.values()
            for given, keywords, held in calls
        ]


class _Caller(Host):
    seen: dict[ast.expr, list[tuple[list[Value], dict[str, Value], list[Guard]]]]

    def _apply(
        self, node: ast.Call, callee: Value, arguments: list[Value], keywords: dict[str, Value], frame: Frame
    ) -> Value:
        if node.func not in self.seen:
            return super()._apply(node, callee, arguments, keywords, frame)
        known = next((at for at, value in enumerate(arguments) if isinstance(value, Run)), None)
        self.seen[node.func].append((arguments[:known], keywords, list(self.guards)))
        return Thing()


def _size_of(value: Value, part: int | str) -> Poly:
    if part == "value" or not isinstance(value, Thing):
        return as_size(value)
    return value.layout.size(part) if isinstance(part, int) else value.layout.count()


def _limits(arguments: Mapping[str, Value], guards: list[Guard]) -> _Limits:
    sizes: dict[Poly, list[_Size]] = {}
    for name, value in arguments.items():
        if isinstance(value, Thing) and (layout := value.known_layout):
            parts: list[int | str] = ["elements", *layout.sizes]
        else:
            parts = ["value"] if isinstance(value, Poly | Thing) else []
        for part in parts:
            sizes.setdefault(_size_of(value, part), []).append((name, part))
    limits: _Limits = {}
    for value, most in sorted((guard for guard in guards if guard.value.symbols), key=lambda g: -g.most):
        limits |= {frozenset([size]): most for size in sizes.get(value, ())}
        factors = next(iter(value.terms))
        if value.terms == {factors: 1} and all(Poly.of(each) in sizes for each in factors):
            limits[frozenset(sizes[Poly.of(each)][0] for each in factors)] = most
    return limits
