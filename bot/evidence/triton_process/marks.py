"""Puts a call around products, through which their instructions can be found in the IR."""

import ast
import copy
import difflib
import functools
from collections.abc import Mapping, Sequence

MARK = "int64bot_mark"

Place = tuple[str, str, int]  # a file, a function's name, and which of that name
Site = tuple[str, str, int, int]  # and a position in that function's `arithmetic`, before the patch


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


def arithmetic(function: ast.FunctionDef) -> list[ast.expr | ast.stmt]:
    """The products, shifts and sums of its body. Depth first, which is an order that casts do not change."""
    found: list[ast.expr | ast.stmt] = []
    pending: list[ast.AST] = [*reversed(function.body)]
    while pending:
        node = pending.pop()
        is_sum = isinstance(getattr(node, "op", None), ast.Add | ast.Sub)
        if isinstance(node, ast.expr | ast.stmt) and (is_sum or _is_product(node)):
            found.append(node)
        pending += reversed(list(ast.iter_child_nodes(node)))
    return found


def _is_product(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return getattr(node.func, "attr", getattr(node.func, "id", "")) == "mul"
    return isinstance(getattr(node, "op", None), ast.Mult | ast.LShift)


class Marks:
    """Numbers the `chosen` sites, and then every product. The patch does not change a site's number."""

    def __init__(self, chosen: Sequence[Site]) -> None:
        self.sites = list(chosen)
        self._numbers = {site: number for number, site in enumerate(chosen)}

    def marked(self, place: Place, function: ast.FunctionDef, original: ast.FunctionDef) -> ast.FunctionDef:
        """A copy."""
        function = copy.deepcopy(function)
        numbers: dict[ast.AST, int] = {}
        for node, position in _positions(arithmetic(function), arithmetic(original)).items():
            site = (*place, position)
            if _is_product(node) and site not in self._numbers:
                self._numbers[site] = len(self.sites)
                self.sites.append(site)
            if site in self._numbers:
                numbers[node] = self._numbers[site]
        _Marker(numbers).visit(function)
        return ast.fix_missing_locations(function)


def _positions(nodes: Sequence[ast.AST], originals: Sequence[ast.AST]) -> dict[ast.AST, int]:
    """Where a patch adds arithmetic, the rest is told by its operators and names."""
    if len(nodes) == len(originals):
        return {node: position for position, node in enumerate(nodes)}
    matcher = difflib.SequenceMatcher(None, [*map(_gist, nodes)], [*map(_gist, originals)], autojunk=False)
    return {
        nodes[start + step]: position + step
        for _, start, end, position, last in matcher.get_opcodes()
        if end - start == last - position
        for step in range(end - start)
    }


def _gist(node: ast.AST) -> tuple[type, frozenset[str]]:
    names = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
    modules = {
        getattr(each.value, "id", "")
        for each in ast.walk(node)
        if isinstance(each, ast.Attribute) and each.attr == "int64"
    }
    return type(getattr(node, "op", None)), frozenset(names - modules)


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
        assert isinstance(node, ast.expr)
        return _call(node, self._numbers[node])


def _call(product: ast.expr, number: int) -> ast.Call:
    return ast.Call(ast.Name(MARK, ast.Load()), [product, ast.Constant(number)], [])
