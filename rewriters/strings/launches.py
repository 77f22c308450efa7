"""Finds where Python launches the kernels of a file's strings, with the grid, the block and the arguments."""

import ast
import contextlib
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from rewriters.findings import Options
from rewriters.ir.graph import Guard
from rewriters.python import host_tensors as tensors
from rewriters.python.host import Host, unknown_arguments
from rewriters.python.host_expressions import Frame
from rewriters.python.host_values import Kernels, Thing, Value, as_counted, as_items
from rewriters.python.modules import Function, Module, last_name
from rewriters.python.project import Project

_INTEGER = re.compile(r"u?int(?:32|64|c|p|_)|c_u?(?:int(?:32|64)?|longlong)|c_size_t")
_SAME_ARRAY = ("asarray", "ascontiguousarray", "asanyarray", "as_tensor", "from_dlpack")
_NEW_ARRAY = re.compile(r"(?:empty|zeros|ones|full)(?:_like)?")
_SLOTS = ("grid", "block", "args")


@dataclass(frozen=True, eq=False)
class Launch:
    expression: str  # the kernel's name, with its template arguments where they are constant
    module: Module
    call: ast.Call
    grid: Value
    block: Value
    arguments: list[Value]
    guards: list[Guard]
    way: tuple[ast.AST, ...]  # the functions that lead to the call
    start: Function | None  # the first of them

    @property
    def kernel(self) -> str:
        return self.expression.partition("<")[0]

    @property
    def written(self) -> list[ast.expr]:
        """Its arguments, if the call itself lists them."""
        listed = [*self.call.args[2:3], *(each.value for each in self.call.keywords if each.arg == "args")]
        items = listed[0].elts if listed and isinstance(listed[0], ast.Tuple | ast.List) else []
        return [] if any(isinstance(item, ast.Starred) for item in items) else items


def launches_of(project: Project, options: Options, home: Module, kernels: Collection[str]) -> list[Launch]:
    makers = (f.outermost.name for f in home.functions.values() if not f.words.isdisjoint(kernels))
    handles = {*home.globals, *makers}
    starts: list[Function | Module] = [home, *home.functions.values()]
    for user in project.users(home, handles):
        starts += [f for f in user.functions.values() if not handles.isdisjoint(f.words)]
    stored: dict[str, Value] = {}
    found = [launch for start in starts for launch in _Walk(project, options, kernels, stored).of(start)]
    if stored:  # by one function, for another that may stand before it
        found = [launch for start in starts for launch in _Walk(project, options, kernels, stored).of(start)]
    return [launch for launch in found if not any(_says_more(other, launch) for other in found)]


def _says_more(one: Launch, other: Launch) -> bool:
    """Anybody may call a public function. A private one gets what its callers give it."""
    if one.call is not other.call or one.expression != other.expression or len(one.way) == len(other.way):
        return False
    inner, outer = sorted((one, other), key=lambda launch: len(launch.way))
    if inner.start is None or outer.way[-len(inner.way) :] != inner.way:
        return False
    return (inner.start.is_private or inner.start.parent is not None) == (one is outer)


def _key(node: ast.expr) -> str:
    """What a store and a later load of it have in common."""
    if isinstance(node, ast.Subscript):
        return f"{_key(node.value)}[{node.slice.value if isinstance(node.slice, ast.Constant) else ''!r}]"
    return f".{node.attr}" if isinstance(node, ast.Attribute) else getattr(node, "id", "")


class _Walk(Host):
    """A kernel's name stands for the kernel, and so does the result of a call that is given the name."""

    def __init__(
        self, project: Project, options: Options, kernels: Collection[str], stored: dict[str, Value]
    ) -> None:
        super().__init__(project, options, lambda host, call: None)
        self._kernels, self._stored = kernels, stored
        self._found: list[Launch] = []
        self._start: Function | None = None

    def of(self, start: Function | Module) -> list[Launch]:
        with contextlib.suppress(RecursionError):  # the kernel's findings then say that it has no launch
            if isinstance(start, Module):
                self.block(start.tree.body, Frame(start, {}))
            elif not self.project.is_jit(start):
                self._start = start
                self.run(start, unknown_arguments(start))
        return self._found

    def evaluate(self, node: ast.expr, frame: Frame) -> Value:
        match node:
            case ast.Constant(str()) | ast.JoinedStr() if names := tuple(self._named_by(node)):
                return Kernels((), names=names)
            case ast.JoinedStr([ast.FormattedValue(head), *_]):
                return value if _names(value := self.evaluate(head, frame)) else Thing()
            case (
                ast.BinOp(ast.Constant(str()) as head) | ast.Subscript(slice=ast.Constant(str()) as head)
            ) if _names(value := self.evaluate(head, frame)):
                return value
            case ast.Name() | ast.Attribute() | ast.Subscript() if (key := _key(node)) in self._stored:
                return frame.scope.get(key) or self._stored[key]
        return super().evaluate(node, frame)

    def _named_by(self, node: ast.expr) -> Iterator[str]:
        parts = node.values if isinstance(node, ast.JoinedStr) else [node]
        spelt = "".join(str(part.value) if isinstance(part, ast.Constant) else "{}" for part in parts)
        if found := re.fullmatch(r"(?:\w+::)*((?:\w|\{\}){1,200})(<.*)?", spelt):
            arguments = found[2] if re.fullmatch(r"<[\w\s,:]+>", found[2] or "") else ""
            head, hole, tail = found[1].partition("{}")
            tail = tail.rpartition("{}")[2]
            for name in self._kernels:
                if (head or tail) and name.startswith(head) and name.endswith(tail) if hole else name == head:
                    yield name + arguments

    def _assign(self, target: ast.expr, value: Value, frame: Frame) -> None:
        is_local = isinstance(target, ast.Name) and target.id not in frame.module.globals
        if _names(value) and not is_local and (key := _key(target)):
            names = dict.fromkeys(_names(self._stored.get(key)) + _names(value))
            self._stored[key] = Kernels((), names=tuple(names))
        super()._assign(target, value, frame)

    def _attribute(self, owner: Value, name: str) -> Value:
        if isinstance(owner, Thing) and owner.name != "self" and name in ("size", "ptr"):
            return owner if name == "ptr" else owner.layout.count()
        return super()._attribute(owner, name)

    def _apply(
        self, node: ast.Call, callee: Value, arguments: list[Value], keywords: dict[str, Value], frame: Frame
    ) -> Value:
        name = last_name(node.func)
        is_method = isinstance(node.func, ast.Attribute)
        kernel = self._stored.get(f".{name}") if is_method else callee
        if _names(kernel):
            self._launch(_names(kernel), node, dict(zip(_SLOTS, arguments, strict=False)) | keywords, frame)
            return Thing()
        if arguments and (_INTEGER.fullmatch(name) or name in _SAME_ARRAY):
            return arguments[0]
        if arguments and _NEW_ARRAY.fullmatch(name):
            is_shape = as_items(arguments[0]) is not None or not ast.unparse(node.func).startswith("torch")
            return tensors.function(name, arguments[:1] if is_shape else arguments, keywords)
        if is_method and (name in ("data_ptr", "astype", "copy") or _names(callee)):
            return callee
        result = super()._apply(node, callee, arguments, keywords, frame)
        given = [value for value in (*arguments, *keywords.values()) if _names(value)]
        return given[0] if given and not _names(result) else result

    def _launch(self, names: Sequence[str], call: ast.Call, given: dict[str, Value], frame: Frame) -> None:
        grid, block, listed = (given.get(slot, Thing()) for slot in _SLOTS)
        if (arguments := as_counted(listed)) is not None:
            self._launched += 1
            alike = frame.module, call, grid, block, arguments, [*self.guards], (*self._calls,), self._start
            self._found += [Launch(name, *alike) for name in names]


def _names(value: Value | None) -> tuple[str, ...]:
    return value.names if isinstance(value, Kernels) else ()
