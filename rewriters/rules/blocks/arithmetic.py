"""Works out whole numbers and truth values in source, without running it."""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

from rewriters.ir.polynomial import next_power_of_two
from rewriters.rules.blocks.syntax import called

_OPERATORS: Mapping[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.BitAnd: operator.and_,
    ast.RShift: operator.rshift,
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
    "gcd": math.gcd,
    "min": min,
    "max": max,
}
_DEEPEST_NAME = 4
_LARGEST = 2**64


class _Unknown(Exception):
    pass


class Arithmetic:
    def __init__(self, values: Mapping[str, int], definitions: Mapping[str, ast.expr | None]) -> None:
        """A key of `values` is a name, or text such as `x.shape[1]`."""
        self._values, self._definitions = values, definitions

    def truth(self, test: ast.expr) -> bool | None:
        if isinstance(test, ast.BoolOp):
            decisive = isinstance(test.op, ast.Or)
            parts = [self.truth(part) for part in test.values]
            return decisive if decisive in parts else None if None in parts else not decisive
        if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            inner = self.truth(test.operand)
            return None if inner is None else not inner
        number = self.number(test)
        return None if number is None else bool(number)

    def number(self, node: ast.expr) -> int | None:
        try:
            found = self._value(node, 0)
        except (_Unknown, ArithmeticError, TypeError, ValueError, RecursionError):
            return None
        return found if isinstance(found, int) else None

    def _value(self, node: ast.expr, depth: int) -> Any:
        def of(part: ast.expr) -> Any:
            return self._value(part, depth)

        match node:
            case ast.Constant(value=int(number)):
                return number
            case ast.Name() | ast.Attribute() | ast.Subscript() | ast.Call() if (
                ast.unparse(node) in self._values
            ):
                return self._values[ast.unparse(node)]
            case ast.Name() if depth < _DEEPEST_NAME and (source := self._definitions.get(node.id)):
                return self._value(source, depth + 1)
            case ast.Tuple() | ast.List() | ast.Set():
                return {of(item) for item in node.elts}
            case ast.UnaryOp(ast.USub()):
                return -of(node.operand)
            case ast.IfExp():
                return of(node.body if of(node.test) else node.orelse)
            case ast.BinOp() if type(node.op) in _OPERATORS:
                left, right = of(node.left), of(node.right)
                if max(abs(left), abs(right)) < _LARGEST:
                    return _OPERATORS[type(node.op)](left, right)
            case ast.Compare() if all(type(op) in _OPERATORS for op in node.ops):
                sides = [of(side) for side in (node.left, *node.comparators)]
                return all(_OPERATORS[type(op)](*sides[at : at + 2]) for at, op in enumerate(node.ops))
            case ast.Call(keywords=[]) if function := _FUNCTIONS.get(called(node).lstrip("_")):
                return function(*map(of, node.args))
        raise _Unknown
