"""Puts a call around chosen products, through which their instructions can be found in the IR."""

import ast
import copy
import functools
from collections.abc import Mapping

MARK = "int64bot_mark"


def definitions(tree: ast.AST, name: str) -> list[ast.FunctionDef]:
    return [function for function in _functions(tree) if function.name == name]


@functools.lru_cache(maxsize=64)
def _functions(tree: ast.AST) -> list[ast.FunctionDef]:
    found, pending = [], [tree]
    while pending:
        node = pending.pop()
        found += [node] if isinstance(node, ast.FunctionDef) else []
        for field in ("body", "orelse", "finalbody", "handlers", "cases"):
            pending += getattr(node, field, ())
    return sorted(found, key=lambda node: node.lineno)


def products(function: ast.AST) -> list[ast.AST]:
    """Depth first, which is an order that casts do not change."""
    found: list[ast.AST] = []
    pending = [function]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.BinOp | ast.AugAssign) and isinstance(node.op, ast.Mult):
            found.append(node)
        pending += reversed(list(ast.iter_child_nodes(node)))
    return found


def marked(function: ast.FunctionDef, numbers: Mapping[int, int]) -> ast.FunctionDef:
    """A copy. `numbers` gives the mark for a product, by its place in `products`."""
    if not numbers:
        return copy.copy(function)
    function = copy.deepcopy(function)
    every = products(function)
    _Marker({every[place]: number for place, number in numbers.items()}).visit(function)
    return ast.fix_missing_locations(function)


class _Marker(ast.NodeTransformer):
    def __init__(self, numbers: Mapping[ast.AST, int]) -> None:
        self._numbers = numbers

    def visit(self, node: ast.AST) -> ast.AST:
        self.generic_visit(node)
        if node not in self._numbers:
            return node
        if isinstance(node, ast.AugAssign):
            product = ast.BinOp(node.target, node.op, node.value)
            return ast.Assign([node.target], _call(product, self._numbers[node]))
        assert isinstance(node, ast.BinOp)
        return _call(node, self._numbers[node])


def _call(product: ast.expr, number: int) -> ast.Call:
    return ast.Call(ast.Name(MARK, ast.Load()), [product, ast.Constant(number)], [])
