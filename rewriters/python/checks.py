"""What every caller of an inner function makes sure of: limits on its sizes, and facts about its tensors."""

import ast
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from rewriters.findings import Options
from rewriters.inputs import Memo
from rewriters.ir.graph import Guard
from rewriters.ir.polynomial import Poly, product
from rewriters.ir.tensors import Element
from rewriters.python.calls import Calls, declared, spellings
from rewriters.python.exports import Exports
from rewriters.python.host import Host, unknown_arguments
from rewriters.python.host_expressions import Frame
from rewriters.python.host_values import Run, Thing, Value, as_int, as_size
from rewriters.python.modules import Function, last_name
from rewriters.python.project import Project
from rewriters.ranking.importance import is_test

_FURTHEST_CHECK = 3  # in calls

# A parameter, and which of its sizes is meant: an axis, all its `elements`, or its own `value`.
_Size = tuple[str, int | str]
_Limits = dict[frozenset[_Size], int]  # on products of sizes


class _Known(NamedTuple):
    limits: _Limits
    elements: dict[str, Element]
    packed: frozenset[str]  # the contiguous ones
    origins: dict[str, str]  # the exported function's parameter that each one is

    def shared_with(self, other: "_Known") -> "_Known":
        limits = {
            key: max(most, other.limits[key]) for key, most in self.limits.items() if key in other.limits
        }
        elements = dict(self.elements.items() & other.elements.items())
        origins = dict(self.origins.items() & other.origins.items())
        return _Known(limits, elements, self.packed & other.packed, origins)


_NOTHING = _Known({}, {}, frozenset(), {})


class Checks:
    def __init__(self, project: Project, calls: Calls, exports: Exports, options: Options) -> None:
        self._project, self._calls, self._exports, self._options = project, calls, exports, options
        self._known = Memo(project.inputs, self._known_of)

    def arguments(
        self, function: Function, *, by_user: bool, reach: int = _FURTHEST_CHECK
    ) -> tuple[dict[str, Value], list[Guard]]:
        """As every caller passes them, and the limits on their sizes."""
        known = self._known[function, reach] if reach else _NOTHING
        packs_all = self._packs_its_tensors(function)
        scope = unknown_arguments(function, by_user=by_user)
        for name, tensor in scope.items():
            if isinstance(tensor, Thing):
                tensor.name = known.origins.get(name, name)
                tensor.element = known.elements.get(name, tensor.element)
                tensor.is_packed = packs_all or name in known.packed
        return scope, [
            Guard(product(_size_of(scope[name], part) for name, part in sorted(sizes, key=str)), most)
            for sizes, most in known.limits.items()
        ]

    def _packs_its_tensors(self, function: Function) -> bool:
        decorators = (getattr(each, "func", each) for each in function.node.decorator_list)
        found = (self._project.resolve(function.module, each) for each in decorators)
        return any(isinstance(each, Function) and ".contiguous()" in each.text for each in found)

    def _known_of(self, key: tuple[Function, int]) -> _Known:
        function, reach = key
        common: _Known | None = None
        for caller in self._calls.callers(function) if self._is_inner(function) else ():
            for own in self._at_calls(caller, function, reach):
                common = own.shared_with(common or own)
                if common == _NOTHING:
                    return common
        return common or _NOTHING

    def _is_inner(self, function: Function) -> bool:
        """Whether all its callers are in sight. Those of a method may be in any subclass."""
        calls, home = self._calls, function.module
        # Users call a custom op through `torch.ops`, unless it is a step that lies in a private module.
        is_hidden = home.stem.startswith("_") and function not in home.passes
        if function.owner or function.parent or (declared(function) and not is_hidden):
            return False
        is_offered = calls.is_handed_on(home, function.name) or self._exports.is_exported(function)
        return not is_offered and (function.is_private or calls.packages_around(home) > 0)

    def _at_calls(self, caller: Function, callee: Function, reach: int) -> Iterator[_Known]:
        """Nothing is known at a use that is no call, or that the walk does not come to."""
        words = spellings(callee, caller.module)
        references = (node for nodes in caller.references for node in nodes)
        mentions = (n for n in references if callee in self._calls.mentioned_in(caller, [n], only=words))
        host = _Caller(self._project, self._options, lambda *_: None)
        again = (n for nodes in callee.references for n in nodes if last_name(n) == callee.name)
        host.again = [node for node in again if self._project.resolve(callee.module, node) is callee]
        host.seen = {node: [] for node in (*mentions, *host.again)}
        scope, host.guards = self.arguments(caller, by_user=False, reach=reach - 1)
        own = self._origins(caller, reach - 1)
        with suppress(RecursionError):
            host.run(caller, scope)
        is_a_script = not caller.parameters and not any(f.parameters for f in self._calls.callers(caller))
        is_a_demo = is_a_script or is_test(caller.module.path, caller.name)  # of use from outside
        if is_a_demo or len(host.seen) == len(host.again) or not all(host.seen.values()):
            yield _NOTHING
        names = [parameter.arg for parameter in callee.parameters]
        for given, keywords, guards in chain(*host.seen.values()):
            arguments = dict(zip(names, given, strict=False)) | {
                k: keywords[k] for k in names if k in keywords
            }
            things = {name: value for name, value in arguments.items() if isinstance(value, Thing)}
            yield _Known(
                _limits(arguments, guards),
                {name: each.element for name, each in things.items() if each.element},
                frozenset(name for name, each in things.items() if each.is_packed),
                {name: each.name for name, each in things.items() if each.known_layout and each.name in own},
            )

    def _origins(self, function: Function, reach: int) -> set[str]:
        if self._exports.is_exported(function):
            return {parameter.arg for parameter in function.parameters}
        return set(self._known[function, reach].origins.values()) if reach else set()


class _Caller(Host):
    seen: dict[ast.expr, list[tuple[list[Value], dict[str, Value], list[Guard]]]]
    again: list[ast.Name | ast.Attribute]  # where the callee refers to itself

    def _apply(
        self, node: ast.Call, callee: Value, arguments: list[Value], keywords: dict[str, Value], frame: Frame
    ) -> Value:
        if node.func not in self.seen:
            return super()._apply(node, callee, arguments, keywords, frame)
        known = next((at for at, value in enumerate(arguments) if isinstance(value, Run)), None)
        self.seen[node.func].append(self.kept((arguments[:known], keywords, list(self.guards))))
        return super()._apply(node, callee, arguments, keywords, frame) if self.again else Thing()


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
    limits: _Limits = {
        frozenset([(name, "elements")]): count
        for name, value in arguments.items()
        if isinstance(value, Thing) and value.known_layout
        if (count := as_int(value.known_layout.elements()))
    }
    for value, most in sorted((guard for guard in guards if guard.value.symbols), key=lambda g: -g.most):
        limits |= {frozenset([size]): most for size in sizes.get(value, ())}
        factors = next(iter(value.terms))
        if value.terms == {factors: 1} and all(Poly.of(each) in sizes for each in factors):
            limits[frozenset(sizes[Poly.of(each)][0] for each in factors)] = most
    return limits
