"""Evaluates the expressions of host code symbolically, following calls and noting launches."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import TypeVar

from rewriters.findings import Options
from rewriters.ir.graph import Guard
from rewriters.ir.polynomial import Poly, Symbol, apply
from rewriters.ir.tensors import MAX_RANK
from rewriters.python import host_operators as operators
from rewriters.python import host_tensors as tensors
from rewriters.python import host_views as views
from rewriters.python.host_elements import element_of_field, shown_by, stated_element
from rewriters.python.host_facts import Facts, Way, copied
from rewriters.python.host_sequences import item_of
from rewriters.python.host_values import (
    Axes,
    Closure,
    Kernels,
    Literal,
    Run,
    Test,
    Thing,
    Value,
    as_counted,
    as_int,
    as_items,
    as_size,
    carried,
    limited,
    merged,
    on_all_ways,
    truth,
)
from rewriters.python.modules import Function, Module, last_name
from rewriters.python.project import Class, Definition, External, Global, Package, Project

_T = TypeVar("_T")
_DEEPEST_CALL = 5
_MOST_STATEMENTS = 4000
_MOST_ROUNDS = 16
_INT32_MAX = Poly.of(2**31 - 1)
_VIEWS = ("view", "reshape", "flatten", "squeeze", "unsqueeze", "t", "T", "mT", "transpose", "permute")


@dataclass
class Frame:
    module: Module
    scope: dict[str, Value]
    function: Function | None = None
    returned: list[tuple[Value, Way]] = field(default_factory=list)
    jumps: list[tuple[ast.stmt, dict[str, Value]]] = field(default_factory=list)  # in its innermost loop
    mark: int = 0  # how many facts there were at its start


@dataclass(frozen=True)
class KernelCall:
    kernels: Kernels
    arguments: list[Value]
    keywords: dict[str, Value]
    frame: Frame
    line: int


def _as_view(result: Value, owner: Thing, method: str) -> Value:
    if isinstance(result, Thing) and not result.name and method in _VIEWS:
        result.viewed = owner.viewed or owner.name
    return result


class Evaluator(ABC):
    def __init__(
        self, project: Project, options: Options, on_launch: Callable[[Evaluator, KernelCall], None]
    ) -> None:
        self.project = project
        self.guards: list[Guard] = []
        self.shares_of_int32: set[int | None] = set()  # constants such as `2**31 // 16`
        self.facts = Facts()
        self._unsure = 0  # the arms and the returns that the walk has to get past
        self._launched = 0
        self._options = options
        self._on_launch = on_launch
        self._globals: dict[tuple[Module, str], Value] = {}
        self._calls: list[ast.AST] = []
        self._entered: dict[ast.AST, dict[str, Value]] = {}  # the variables that each call began with
        self._statements_left = _MOST_STATEMENTS

    @abstractmethod
    def block(self, body: Sequence[ast.stmt], frame: Frame) -> bool:
        """Walks the statements, and tells whether control can reach their end."""

    @abstractmethod
    def _assign(self, target: ast.expr, value: Value, frame: Frame) -> None: ...

    @contextmanager
    def _perhaps(self) -> Iterator[int]:
        """For code that may not run: what its checks show holds only inside it."""
        guards, mark = list(self.guards), len(self.facts)
        self._unsure += 1
        yield mark
        self._unsure -= 1
        self.guards = guards
        self.facts.take_back(mark)

    def kept(self, values: _T) -> _T:
        """As they are now, even if some check is taken back later."""
        return copied(values) if self._unsure and len(self.facts) else values

    def _way(self, mark: int) -> Way:
        return Way(list(self.guards), self.facts.since(mark))

    def _after(self, ways: Sequence[Way]) -> None:
        """Goes on with what holds whichever is taken."""
        self.guards = on_all_ways([way.guards for way in ways])
        self.facts.learn_shared(ways)

    def named(self, name: str, value: Value) -> Value:
        """Lets the variable's name stand for the value in thresholds."""
        if not name.strip("_"):
            return value
        if isinstance(value, Thing):
            value.call_it(name)
        elif isinstance(value, Poly) and value.symbols:
            value.held_by(name)
            if value.symbol is None and name in self._options.assume:
                value = Poly.of(Symbol(name))
            if value.symbol and name not in value.symbol.names:
                value.symbol.names.append(name)
            elif (bounds := (value + 1).symbol) and bounds.axis == 0:
                bounds.fences.append(name)
        return value

    def evaluate(self, node: ast.expr, frame: Frame) -> Value:
        match node:
            case ast.Constant():
                return Poly.of(node.value) if type(node.value) is int else Literal(node.value)
            case ast.Name() if node.id not in frame.scope and node.id in frame.module.local_imports:
                return self._defined(self.project.resolve(frame.module, node), node.id)
            case ast.Name():
                return frame.scope[node.id] if node.id in frame.scope else self._global(frame.module, node.id)
            case ast.Attribute(ast.Name("self"), name) if isinstance(own := frame.scope.get("self"), Thing):
                is_new, member = name not in own.members, self._attribute(own, name)
                if is_new and isinstance(member, Thing):
                    member.element = element_of_field(self.project, name, frame.function)
                return member
            case ast.Attribute():
                return self._attribute(self.evaluate(node.value, frame), node.attr)
            case ast.Subscript():
                return self._subscript(self.evaluate(node.value, frame), node.slice, frame)
            case ast.Call():
                return self._call(node, frame)
            case ast.Tuple() | ast.List() | ast.Set():
                return self._items(node.elts, frame)
            case ast.ListComp() | ast.GeneratorExp():
                return self._comprehension(node, frame)
            case ast.Dict():
                keys = [None if key is None else str(getattr(key, "value", "")) for key in node.keys]
                return self._keywords(list(zip(keys, node.values, strict=True)), frame)
            case ast.BinOp(
                left=ast.Constant(value=1),
                op=ast.LShift(),
                right=ast.Call(func=ast.Attribute(value=below, attr="bit_length")),
            ):
                return apply("next_power_of_2", as_size(self.evaluate(below, frame)) + 1)
            case ast.BinOp():
                left, right = self.evaluate(node.left, frame), self.evaluate(node.right, frame)
                result = operators.binary(node.op, left, right)
                if isinstance(node.op, ast.FloorDiv) and as_int(left) in (2**31 - 1, 2**31):
                    self.shares_of_int32.add(as_int(result))
                return result
            case ast.UnaryOp(op=ast.Not()):
                return operators.negated(self.evaluate(node.operand, frame))
            case ast.UnaryOp(op=ast.USub()):
                return operators.binary(ast.Sub(), Poly.of(0), self.evaluate(node.operand, frame))
            case ast.Compare():
                sides = [self.evaluate(side, frame) for side in (node.left, *node.comparators)]
                return operators.all_of([*map(operators.compare, node.ops, sides, sides[1:])])
            case ast.BoolOp():
                return self._boolean(node, frame)
            case ast.IfExp():
                return self._choice(node, frame)
            case ast.Lambda():
                return Closure(node, frame.scope, frame.module)
            case ast.NamedExpr():
                self._assign(node.target, self.evaluate(node.value, frame), frame)
                return frame.scope[node.target.id]
        return Thing()

    def _rounds(self, node: ast.ListComp | ast.GeneratorExp, frame: Frame) -> list[Frame] | None:
        """The variables of each round of a comprehension over a few known items."""
        loop, *inner = node.generators
        is_listed = isinstance(loop.iter, ast.Tuple | ast.List | ast.Name) and not (inner or loop.ifs)
        items = as_counted(self.evaluate(loop.iter, frame)) if is_listed else None
        if items is None or len(items) > _MOST_ROUNDS:
            return None
        rounds = [replace(frame, scope=dict(frame.scope)) for _ in items]
        for each, item in zip(rounds, items, strict=True):
            if isinstance(loop.target, ast.Name):
                each.scope[loop.target.id] = item  # whose name is not the item's
            else:
                self._assign(loop.target, item, each)
        return rounds

    def _comprehension(self, node: ast.ListComp | ast.GeneratorExp, frame: Frame) -> Value:
        if (rounds := self._rounds(node, frame)) is not None:
            return [self.evaluate(node.elt, each) for each in rounds]
        result = Thing()
        if element := stated_element(self.project, node.elt, frame.module):
            result.item = Thing("", None, element)
        return result

    def _boolean(self, node: ast.BoolOp, frame: Frame) -> Value:
        values = [self.evaluate(node.values[0], frame)]
        with self._perhaps():
            values += [self.evaluate(value, frame) for value in node.values[1:]]
        if isinstance(node.op, ast.And):
            return operators.all_of(values)
        if isinstance(values[-1], Poly):
            return values[0] if truth(values[0]) else merged(values[0], values[-1])
        return operators.negated(operators.all_of([operators.negated(value) for value in values]))

    def _choice(self, node: ast.IfExp, frame: Frame) -> Value:
        test = self.evaluate(node.test, frame)
        if (known := truth(test)) is not None:
            return self.evaluate(node.body if known else node.orelse, frame)
        arms, ways = [], []
        for arm, holds in ((node.body, True), (node.orelse, False)):
            shown = shown_by(node.test, frame.scope, lambda each: self.evaluate(each, frame), holds=holds)
            with self._perhaps() as mark:
                value = self.evaluate(arm, replace(frame, scope=frame.scope | shown) if shown else frame)
                arms.append(self.facts.as_now(value, mark))
                ways.append(self._way(mark))
        self._after(ways)
        if isinstance(test, Test) and {truth(arm) for arm in arms} == {True, False} and test.chooses_width:
            return test if truth(arms[0]) else operators.negated(test)
        return merged(*arms)

    def _global(self, module: Module, name: str) -> Value:
        if (module, name) not in self._globals:
            self._globals[module, name] = Thing(name)
            self._globals[module, name] = self._defined(self.project.lookup(module, name), name)
        return self._globals[module, name]

    def _defined(self, definition: Definition, name: str) -> Value:
        if isinstance(definition, Global):
            value = self.evaluate(definition.value, Frame(definition.module, {}))
            # A global flag is often set again at run time, so only numbers are taken at their word.
            return Thing(name) if isinstance(value, Literal) else self.named(name, value)
        if isinstance(definition, Function) and self.project.is_jit(definition):
            return Kernels(tuple(filter(self.project.is_jit, definition.module.named[definition.name])))
        is_bound = isinstance(definition, Function) and definition.is_bound
        return Thing(name) if definition is None or isinstance(definition, Class) or is_bound else definition

    def _attribute(self, owner: Value, name: str) -> Value:
        if isinstance(owner, External | Package):
            return self._defined(self.project.member(owner, name), name)
        if isinstance(owner, Thing):
            return _as_view(tensors.attribute(owner, name), owner, name)
        is_same = isinstance(owner, Kernels) or (isinstance(owner, Poly) and name == "value")
        return owner if is_same else Thing()

    def _subscript(self, owner: Value, index: ast.expr, frame: Frame) -> Value:
        if isinstance(owner, Kernels):
            return Kernels(owner.functions, self.evaluate(index, frame))
        keys = [self._key(part, frame) for part in (index.elts if isinstance(index, ast.Tuple) else [index])]
        key = keys[0] if len(keys) == 1 else None
        position = None if isinstance(key, slice) else as_int(key)
        if isinstance(owner, Axes) and position is not None and abs(position) < MAX_RANK:
            return owner[position]
        if (items := as_items(owner)) is not None:
            return item_of(items, key)
        if isinstance(owner, dict):
            if isinstance(key, Literal):
                return owner.get(str(key.value)) or Thing(str(key.value))
            kernels: list[Value] = [replace(v, grid=None) for v in owner.values() if isinstance(v, Kernels)]
            return reduce(merged, kernels) if kernels else Thing()
        if not isinstance(owner, Thing):
            return Thing()
        if isinstance(key, Literal) and isinstance(key.value, str):
            return owner.members.setdefault(key.value, Thing(key.value))
        if position is not None and owner.item:
            return owner.item
        if position is not None and not (owner.known_layout or owner.element):
            return owner.member(str(position), f"[{position}]")
        return _as_view(views.sliced(owner, keys), owner, "view")

    def _key(self, node: ast.expr, frame: Frame) -> Value | slice:
        if isinstance(node, ast.Slice):
            return slice(*(end and self.evaluate(end, frame) for end in (node.lower, node.upper, node.step)))
        return self.evaluate(node, frame)

    def _items(self, nodes: Sequence[ast.expr], frame: Frame) -> list[Value]:
        items: list[Value] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                items += as_items(self.evaluate(node.value, frame)) or [Run()]
            else:
                items.append(self.evaluate(node, frame))
        return limited(items)

    def _keywords(self, pairs: Sequence[tuple[str | None, ast.expr]], frame: Frame) -> dict[str, Value]:
        """The key `**` marks that more keywords may follow than are known."""
        keywords: dict[str, Value] = {}
        for key, node in pairs:
            value = self.evaluate(node, frame)
            keywords |= value if key is None and isinstance(value, dict) else {key or "**": value}
        return keywords

    def _call(self, node: ast.Call, frame: Frame) -> Value:
        callee = self.evaluate(node.func.value if isinstance(node.func, ast.Attribute) else node.func, frame)
        if isinstance(callee, Thing) and isinstance(node.func, ast.Subscript) and frame.function:
            # A kernel that a class holds.
            held = self.project.resolve(frame.module, node.func.value, frame.function.outermost.owner)
            if isinstance(held, Function):
                callee = self._subscript(self._defined(held, held.name), node.func.slice, frame)
        arguments = self._items(node.args, frame)
        keywords = self._keywords([(keyword.arg, keyword.value) for keyword in node.keywords], frame)
        return self._apply(node, callee, arguments, keywords, frame)

    def _apply(
        self, node: ast.Call, callee: Value, arguments: list[Value], keywords: dict[str, Value], frame: Frame
    ) -> Value:
        """`callee` is the owner, where a method is called."""
        owner = callee if isinstance(node.func, ast.Attribute) else None
        name = last_name(node.func)
        if isinstance(owner, Thing) and name == "save_for_backward":
            saved = owner.members.get("saved_tensors", arguments)
            owner.members["saved_tensors"] = merged(saved, arguments)
            return Literal(None)
        if name == "rearrange" and isinstance(first := next(iter(arguments), None), Thing):
            return views.rearranged(first, arguments[1:], keywords)
        if isinstance(owner, Thing) and owner.name != "self":
            return _as_view(tensors.method(owner, name, arguments, keywords), owner, name)
        if isinstance(owner, dict) and name == "update" and isinstance(node.func, ast.Attribute):
            added = arguments[0] if arguments and isinstance(arguments[0], dict) else {"**": Thing()}
            self._assign(node.func.value, {**owner, **(added if arguments else {}), **keywords}, frame)
            return Literal(None)
        if isinstance(owner, Thing) and (method := self._method(name, frame)):
            return self.invoke(method, [owner] * method.is_bound + arguments, keywords)
        callee = callee if owner is None else self._attribute(owner, name)
        if isinstance(callee, Kernels):
            grid = keywords.get("grid") if name == "run" else callee.grid
            if grid is not None:
                self._launched += 1
                kernels = replace(callee, grid=grid)
                self._on_launch(self, KernelCall(kernels, arguments, keywords, frame, node.lineno))
            return Thing()
        if isinstance(callee, External) and callee.name == "torch.iinfo":
            limits = Thing()
            limits.members["max"] = _INT32_MAX if arguments == [External("torch.int32")] else Thing()
            return limits
        if arguments and isinstance(arguments[0], Kernels) and not isinstance(callee, Function):
            return arguments[0]  # a decorator applied by hand
        is_torch = isinstance(callee, External) and callee.name.startswith("torch.") and name != "Size"
        if is_torch:
            return tensors.function(name, arguments, keywords)
        if name == "dict" and not arguments:
            return keywords
        if (result := operators.builtin(name, arguments)) is not None:
            return result
        result = self.invoke(callee, arguments, keywords)
        return arguments[0] if arguments and isinstance(arguments[0], Kernels) else result

    def _body(self, node: ast.Lambda | ast.FunctionDef, frame: Frame) -> None:
        """Leaves what holds on every way out."""
        if node in self._calls:  # this one stands for every deeper call
            first, scope = self._entered[node], frame.scope
            scope |= {n: self.named(n, carried(first[n], scope[n])) for n in scope if n in first}
        else:
            self._entered[node] = dict(frame.scope)
        self._calls.append(node)
        before, unsure, frame.mark = list(self.guards), self._unsure, len(self.facts)
        if isinstance(node, ast.Lambda):
            frame.returned.append((self.evaluate(node.body, frame), self._way(frame.mark)))
        goes_on = not isinstance(node, ast.Lambda) and self.block(node.body, frame)
        ways = [way for _, way in frame.returned] + [self._way(frame.mark)] * goes_on
        self.facts.take_back(frame.mark)
        self._unsure = unsure
        self._after(ways or [Way(before, [])])
        self._calls.pop()

    def _method(self, name: str, frame: Frame) -> Function | None:
        """What `self.<name>(...)` runs, unless a subclass may have its own."""
        owner = frame.function.outermost.owner if frame.function else None
        method = self.project.member(Class(frame.module, owner), name) if owner else None
        if owner is None or not isinstance(method, Function) or len(method.module.named[name]) > 1:
            return None
        sources = map(self.project.tree.read, self.project.importing(owner.name))
        return None if any(f"def {name}(".encode() in source for source in sources) else method

    def invoke(self, callee: Value, arguments: Sequence[Value], keywords: dict[str, Value]) -> Value:
        if not isinstance(callee, Function | Closure) or self._calls.count(callee.node) > 1:
            return Thing()
        if isinstance(callee, Function) and (len(self._calls) > _DEEPEST_CALL or self._statements_left < 0):
            return Thing()
        if len(self._calls) > 2 * _DEEPEST_CALL or self._statements_left < -_MOST_STATEMENTS:
            return Thing()
        signature = callee.node.args
        positional = [parameter.arg for parameter in (*signature.posonlyargs, *signature.args)]
        known = next((i for i, value in enumerate(arguments) if isinstance(value, Run)), len(arguments))
        given = dict(zip(positional, arguments[:known], strict=False)) | keywords
        defaults = callee.defaults if isinstance(callee, Function) and known == len(arguments) else {}
        scope = dict(callee.scope) if isinstance(callee, Closure) else {}
        frame = Frame(callee.module, scope, callee if isinstance(callee, Function) else None)
        outer_names = {*scope, *(value.name for value in given.values() if isinstance(value, Thing))}
        lent: list[tuple[Symbol, str]] = []
        for name in [*positional, *(parameter.arg for parameter in signature.kwonlyargs)]:
            if name not in given and name in defaults and "**" not in given:
                given[name] = self.evaluate(defaults[name], Frame(callee.module, {}))
            argument = given.get(name, Thing())
            if isinstance(argument, Poly) and argument.symbol and name not in argument.symbol.names:
                lent.append((argument.symbol, name))
            scope[name] = self.named(name, argument)
        if signature.vararg and known >= len(positional):
            scope[signature.vararg.arg] = list(arguments[len(positional) :])
        launched = self._launched
        self._body(callee.node, frame)
        if launched == self._launched:
            # What a helper calls a value, such as `lhs` or `result`, is no name for it in the caller.
            for symbol, name in lent:
                symbol.names[:] = [own for own in symbol.names if own != name]
            for result, _ in frame.returned:
                for each in result if isinstance(result, list) else [result]:
                    if isinstance(each, Thing) and (each.known_layout or each.element or each.name in scope):
                        each.forget(scope.keys() - outer_names)
        if len(frame.returned) < 2:
            return frame.returned[0][0] if frame.returned else Thing()
        (value, held), *others = [way for way in frame.returned if way[0] != Literal(False)] or frame.returned
        if not others and (isinstance(value, Test) or value == Literal(True)):
            return Test((*held.guards, *getattr(value, "if_true", ())))  # it says yes in one way only
        return reduce(merged, (value for value, _ in frame.returned))
