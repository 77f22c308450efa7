"""Walks host code symbolically, once through every branch, up to the kernel launches in it."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from rewriters.ir.graph import Guard
from rewriters.ir.notation import written
from rewriters.ir.polynomial import Poly, Symbol
from rewriters.python import host_operators as operators
from rewriters.python.host_elements import shown_by
from rewriters.python.host_expressions import Evaluator, Frame
from rewriters.python.host_facts import Way
from rewriters.python.host_sequences import unpacked, without_conflict
from rewriters.python.host_values import (
    ELEMENTS,
    Closure,
    Kernels,
    Literal,
    Test,
    Thing,
    Value,
    as_element,
    as_items,
    carried,
    merged,
    truth,
)
from rewriters.python.modules import Function, assigned_names, last_name


class _End(NamedTuple):
    """What holds at the end of one way through a statement."""

    scope: dict[str, Value]
    way: Way


class Host(Evaluator):
    def run(self, function: Function, scope: dict[str, Value]) -> None:
        self._body(function.node, Frame(function.module, scope, function))

    def block(self, body: Sequence[ast.stmt], frame: Frame) -> bool:
        return all(self._statement(statement, frame) for statement in body)

    def _statement(self, node: ast.stmt, frame: Frame) -> bool:
        self._statements_left -= 1
        match node:
            case ast.Assign() | ast.AnnAssign() if node.value is not None:
                value = self.evaluate(node.value, frame)
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    self._assign(target, value, frame)
            case ast.AugAssign():
                left, right = self.evaluate(node.target, frame), self.evaluate(node.value, frame)
                self._assign(node.target, operators.binary(node.op, left, right), frame)
            case ast.Expr(ast.Call(ast.Attribute(attr="_check" | "_assert"), [test, *_])):
                self._assume(test, frame)
            case ast.Expr():
                self.evaluate(node.value, frame)
            case ast.Assert():
                self._assume(node.test, frame)
            case ast.If():
                return self._branch(node, frame)
            case ast.For() | ast.While():
                return self._loop(node, frame)
            case ast.With(items) if any(
                last_name(getattr(item.context_expr, "func", item)) == "suppress" for item in items
            ):
                return self._join([self._arm(body, (), frame) for body in (node.body, [])], frame)
            case ast.With():
                return self.block(node.body, frame)
            case ast.Try():
                return self._try(node, frame)
            case ast.Match():
                bodies = [*(case.body for case in node.cases), []]
                return self._join([self._arm(body, (), frame) for body in bodies], frame)
            case ast.FunctionDef():
                function = frame.module.functions[node]
                jit = self.project.is_jit(function)
                frame.scope[node.name] = (
                    Kernels((function,)) if jit else Closure(node, frame.scope, frame.module)
                )
            case ast.Return():
                value = self.evaluate(node.value, frame) if node.value else Literal(None)
                if isinstance(node.value, ast.Name):
                    value = self._as_checked(value, node.value.id, frame)
                frame.returned.append((value, self._way(frame.mark)))
                self._unsure += 1
                return False
            case ast.Continue() | ast.Break():
                frame.jumps.append((node, dict(frame.scope)))
                return False
            case ast.Raise():
                return False
        return True

    def _assume(self, test: ast.expr, frame: Frame, *, holds: bool = True) -> None:
        match test:
            case ast.BoolOp() if isinstance(test.op, ast.And) == holds:
                for part in test.values:
                    self._assume(part, frame, holds=holds)
            case ast.Compare(ops=[ast.Eq() | ast.Is() | ast.NotEq() | ast.IsNot() as operator, *more]) if (
                isinstance(operator, ast.Eq | ast.Is) == holds
                and all(type(o) is type(operator) for o in more)
            ):
                sides = [self.evaluate(side, frame) for side in (test.left, *test.comparators)]
                for side in sides[:-1]:
                    operators.learn_equal(side, sides[-1], self.facts)
                    if isinstance(outcome := operators.compare(ast.Eq(), side, sides[-1]), Test):
                        self.guards += outcome.if_true
            case ast.UnaryOp(ast.Not(), operand):
                self._assume(operand, frame, holds=not holds)
            case ast.Call(ast.Attribute(owner, "is_contiguous"), [], []) if holds:
                if isinstance(tensor := self.evaluate(owner, frame), Thing):
                    self.facts.learn(tensor.layout, from_caller=False)
                    self.facts.learn(tensor, is_packed=True)
            case ast.Call(ast.Name("all"), [ast.GeneratorExp() | ast.ListComp() as each]) if holds:
                for inner in self._rounds(each, frame) or ():
                    self._assume(each.elt, inner)
            case ast.Compare(ast.Attribute(owner, "dtype"), [ast.In() | ast.NotIn() as operator], [listed]):
                tensor, types = self.evaluate(owner, frame), as_items(self.evaluate(listed, frame)) or []
                if isinstance(tensor, Thing) and isinstance(operator, ast.In) == holds:
                    elements = set(map(as_element, types))
                    self.facts.learn_element(tensor, elements.pop() if len(elements) == 1 else None)
            case _ if isinstance(outcome := self.evaluate(test, frame), Test):
                self.guards += outcome.if_true if holds else outcome.if_false

    def _branch(self, node: ast.If, frame: Frame) -> bool:
        if not node.orelse and isinstance(node.body[-1], ast.Raise):
            self._assume(node.test, frame, holds=False)
            return True
        test = self.evaluate(node.test, frame)
        if (known := truth(test)) is not None:
            return self.block(node.body if known else node.orelse, frame)
        test = test if isinstance(test, Test) else Test()
        arms = []
        for body, guards, holds in ((node.body, test.if_true, True), (node.orelse, test.if_false, False)):
            shown = shown_by(node.test, frame.scope, lambda each: self.evaluate(each, frame), holds=holds)
            arms.append(self._arm(body, guards, frame, shown))
        return self._join(arms, frame)

    def _try(self, node: ast.Try, frame: Frame) -> bool:
        """A handler starts from anywhere in the body, so none of the body's checks holds in it."""
        end = self._arm([*node.body, *node.orelse], (), frame)
        self._join([end, self._arm([], (), frame)], frame)
        goes_on = self._join([end, *(self._arm(each.body, (), frame) for each in node.handlers)], frame)
        return self.block(node.finalbody, frame) and goes_on

    def _join(self, arms: Sequence[_End | None], frame: Frame) -> bool:
        """Goes on with what holds after every arm that has an end, and tells whether one has."""
        if not (live := [arm for arm in arms if arm]):
            return False
        self._after([arm.way for arm in live])
        for name in dict.fromkeys(name for arm in live for name in arm.scope):
            values = [arm.scope[name] for arm in live if name in arm.scope]
            frame.scope[name] = self.named(name, reduce(merged, values)) if len(values) > 1 else values[0]
        return True

    def _arm(
        self,
        body: Sequence[ast.stmt],
        guards: Sequence[Guard],
        frame: Frame,
        known: dict[str, Value] | None = None,
    ) -> _End | None:
        """What holds at the arm's end, if it has one. Leaves variables, guards and facts as it found them."""
        scope, end = dict(frame.scope), None
        with self._perhaps() as mark:
            self.guards = [*self.guards, *guards]
            frame.scope.update(known or {})
            if self.block(body, frame):
                after = {
                    k: v if v is scope.get(k) else self.facts.as_now(v, mark) for k, v in frame.scope.items()
                }
                end = _End(after, self._way(mark))
        frame.scope.clear()
        frame.scope.update(scope)
        return end

    def _loop(self, node: ast.For | ast.While, frame: Frame) -> bool:
        """Walks the body again for as long as a round changes a variable that none has changed yet."""
        scope, names, outer = frame.scope, assigned_names([node]), frame.jumps
        bound = [name for name in names if scope.get(name, Literal(None)) != Literal(None)]
        changed = [name for name in names if not isinstance(scope.get(name), Thing)]
        scope |= {name: Thing(name) for name in changed}
        if isinstance(node, ast.For):
            rounds = self.evaluate(node.iter, frame)
            self._assign(node.target, (isinstance(rounds, Thing) and rounds.item) or Thing(), frame)
        while True:
            frame.jumps = []
            end = self._arm(node.body, (), frame)
            ends = [each for jump, each in frame.jumps if isinstance(jump, ast.Continue)]
            ends += [end.scope] if end else []
            fresh = [n for n in bound if n not in changed and any(each[n] is not scope[n] for each in ends)]
            self._carry(bound, ends, frame)
            if not fresh or self._statements_left <= 0:
                break
            changed += fresh
        breaks = [each for jump, each in frame.jumps if isinstance(jump, ast.Break)]
        frame.jumps = outer
        for name in dict.fromkeys(name for each in ends + breaks for name in each if name not in bound):
            values = [each[name] for each in ends + breaks if name in each]
            scope[name] = reduce(merged, [each for each in values if each is not scope.get(name)] or values)
        if not breaks:
            return self.block(node.orelse, frame)
        self._join([self._arm(body, (), frame) for body in (node.orelse, [])], frame)
        self._carry(bound, breaks, frame)
        return True

    def _carry(self, names: Sequence[str], ends: Sequence[dict[str, Value]], frame: Frame) -> None:
        for name in names:
            values = (end[name] for end in ends)
            frame.scope[name] = self.named(name, reduce(carried, values, frame.scope[name]))

    def _as_checked(self, value: Value, name: str, frame: Frame) -> Value:
        """A search returns its loop's variable under a test, and the limit goes out with the value."""
        loops = (node for node in frame.function.nodes if isinstance(node, ast.For)) if frame.function else ()
        if not (isinstance(value, Thing) and any(last_name(loop.target) == name for loop in loops)):
            return value
        found = Symbol("size")
        found.ceiling = min(
            (most for size, most in self.guards if size == value.size and most > 0), default=None
        )
        return Poly.of(found) if found.ceiling else value

    def _assign(self, target: ast.expr, value: Value, frame: Frame) -> None:
        match target:
            case ast.Name():
                frame.scope[target.id] = self.named(target.id, _readable(target.id, value))
            case ast.Tuple() | ast.List():
                value = without_conflict(target.elts, value, frame.scope)
                for inner, item in zip(target.elts, unpacked(target.elts, value), strict=True):
                    self._assign(inner.value if isinstance(inner, ast.Starred) else inner, item, frame)
            case ast.Attribute() if isinstance(owner := self.evaluate(target.value, frame), Thing):
                owner.members[target.attr] = value
            case ast.Subscript(value=ast.Name(id=name), slice=ast.Constant(value=str(key))):
                if isinstance(mapping := frame.scope.get(name), dict):
                    frame.scope[name] = {**mapping, key: value}


def unknown_arguments(function: Function, *, by_user: bool = False) -> dict[str, Value]:
    scope: dict[str, Value] = {}
    for parameter in function.parameters:
        name, hint = parameter.arg, parameter.annotation
        annotation = (hint.attr if isinstance(hint, ast.Attribute) else ast.unparse(hint)) if hint else ""
        # Only `IntTensor` is believed: `LongTensor` is commonly written for indices of either width.
        element = ELEMENTS["IntTensor"] if "IntTensor" in annotation else None
        thing = scope[name] = Thing(name, None, element, from_caller=by_user)
        default = getattr(function.defaults.get(name), "value", None)
        thing.is_float = annotation == "float" or isinstance(default, float)
    return scope


def _readable(name: str, value: Value) -> Value:
    """Arithmetic on a result that is not followed says less than the name of its variable."""
    if not isinstance(value, Poly) or value.symbol:
        return value
    unnamed = {s for s in value.symbols if s.label == "size" and not (s.names or s.choices)}
    known = {s for s in value.symbols - unnamed if s.name != name}
    return Thing(name) if unnamed and not known and "min(" not in written(value) else value
