"""Whether the asserts and branches on the way to a line let given sizes through."""

import ast
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from rewriters.model.polynomial import next_power_of_two
from rewriters.triton.modules import Function, Module

_OPERATORS: Mapping[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.BitAnd: operator.and_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}
_FUNCTIONS: Mapping[str, Callable[..., Any]] = {
    "next_power_of_2": lambda n: n and next_power_of_two(n),
    "is_power_of_2": lambda n: n > 0 and not n & (n - 1),
    "is_power_of_two": lambda n: n > 0 and not n & (n - 1),
    "cdiv": lambda a, b: -(-a // b),
    "constexpr": lambda value: value,
    "min": min,
    "max": max,
}
_CHECKS = ("static_assert", "_check", "_assert")
_DEEPEST_NAME = 4
_LARGEST = 2**64


class _Unknown(Exception):
    pass


class Conditions:
    def __init__(self, function: Function, line: int) -> None:
        self._function = function
        self.tests = list(_on_the_way(function.node.body, line))

    def verdicts(self, values: Mapping[str, int]) -> Iterator[tuple[ast.expr, bool | None]]:
        """Each test, and whether these values pass it. A key is a name, or text such as `x.shape[1]`."""
        for test, wanted in self.tests:
            held = self._truth(test, values)
            yield test, None if held is None else held == wanted

    def _truth(self, test: ast.expr, values: Mapping[str, int]) -> bool | None:
        if isinstance(test, ast.BoolOp):
            decisive = isinstance(test.op, ast.Or)
            parts = [self._truth(part, values) for part in test.values]
            return decisive if decisive in parts else None if None in parts else not decisive
        if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            inner = self._truth(test.operand, values)
            return None if inner is None else not inner
        try:
            return bool(self._value(test, values, 0))
        except (_Unknown, ArithmeticError, TypeError, RecursionError):
            return None

    def _value(self, node: ast.expr, values: Mapping[str, int], depth: int) -> Any:
        def of(part: ast.expr) -> Any:
            return self._value(part, values, depth)

        match node:
            case ast.Constant(value=int(number)):
                return number
            case ast.Name() | ast.Attribute() | ast.Subscript() | ast.Call() if ast.unparse(node) in values:
                return values[ast.unparse(node)]
            case ast.Name() if depth < _DEEPEST_NAME and (source := self._definitions.get(node.id)):
                return self._value(source, values, depth + 1)
            case ast.Tuple() | ast.List() | ast.Set():
                return {of(item) for item in node.elts}
            case ast.BinOp() if type(node.op) in _OPERATORS:
                left, right = of(node.left), of(node.right)
                if max(abs(left), abs(right)) < _LARGEST:
                    return _OPERATORS[type(node.op)](left, right)
            case ast.Compare() if all(type(op) in _OPERATORS for op in node.ops):
                sides = [of(side) for side in (node.left, *node.comparators)]
                return all(_OPERATORS[type(op)](*sides[at : at + 2]) for at, op in enumerate(node.ops))
            case ast.Call() if function := _FUNCTIONS.get(called(node).lstrip("_")):
                return function(*map(of, node.args))
        raise _Unknown

    @cached_property
    def _definitions(self) -> dict[str, ast.expr | None]:
        """The value of each name that gets only one."""
        own: dict[str, ast.expr | None] = dict.fromkeys(p.arg for p in self._function.parameters)
        sources: dict[ast.AST, ast.expr | None] = {}
        for node in ast.walk(self._function.node):
            if isinstance(node, ast.Assign | ast.AnnAssign):
                sources[node.targets[0] if isinstance(node, ast.Assign) else node.target] = node.value
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                own[node.id] = None if node.id in own else sources.get(node)
        return {**self._function.module.globals, **own}


def around_line(module: Module, line: int) -> Function | None:
    """The outermost function."""
    return next(
        (f for f in module.functions.values() if f.node.lineno <= line <= (f.node.end_lineno or 0)), None
    )


def called(call: ast.Call) -> str:
    return call.func.attr if isinstance(call.func, ast.Attribute) else getattr(call.func, "id", "")


def _on_the_way(body: Sequence[ast.stmt], line: int) -> Iterator[tuple[ast.expr, bool]]:
    for statement in body:
        if statement.lineno > line:
            return
        inside = line <= (statement.end_lineno or 0)
        match statement:
            case ast.If() if inside:
                in_body = line <= (statement.body[-1].end_lineno or 0)
                if line >= statement.body[0].lineno:
                    yield statement.test, in_body
                    yield from _on_the_way(statement.body if in_body else statement.orelse, line)
            case ast.For() | ast.While() | ast.With() | ast.Try() | ast.FunctionDef() if inside:
                yield from _on_the_way(statement.body, line)
            case _ if inside:
                yield from _choices(statement, line)
            case ast.If(body=[*_, ast.Raise() | ast.Return() | ast.Continue()]):
                yield statement.test, False
            case ast.Assert():
                yield statement.test, True
            case ast.Expr(ast.Call(args=[test, *_]) as call) if called(call) in _CHECKS:
                yield test, True


def _choices(statement: ast.stmt, line: int) -> Iterator[tuple[ast.expr, bool]]:
    """`a if test else b` on that line, where one arm alone has a call."""
    for node in ast.walk(statement):
        if isinstance(node, ast.IfExp) and node.lineno <= line <= (node.end_lineno or 0):
            calls = [any(isinstance(n, ast.Call) for n in ast.walk(arm)) for arm in (node.body, node.orelse)]
            if calls[0] != calls[1]:
                yield node.test, calls[0]
