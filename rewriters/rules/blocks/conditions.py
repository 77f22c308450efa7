"""Whether the asserts and branches on the way to a line let given sizes through."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from rewriters.python.modules import Function, Module, walk
from rewriters.rules.blocks.arithmetic import Arithmetic
from rewriters.rules.blocks.syntax import called

_CHECKS = ("static_assert", "device_assert", "assume", "_check", "_assert")


class Conditions:
    def __init__(self, function: Function, line: int) -> None:
        self._function = function
        self.tests = list(_on_the_way(function.node.body, line))

    def verdicts(self, values: Mapping[str, int]) -> Iterator[tuple[ast.expr, bool | None]]:
        """Each test, and whether these values pass it. A key is a name, or text such as `x.shape[1]`."""
        for test, wanted in self.tests:
            held = Arithmetic(values, self._definitions).truth(test)
            yield test, None if held is None else held == wanted

    @cached_property
    def _definitions(self) -> dict[str, ast.expr | None]:
        """The value of each name that gets only one."""
        own: dict[str, ast.expr | None] = dict.fromkeys(p.arg for p in self._function.parameters)
        sources: dict[ast.AST, ast.expr | None] = {}
        for node in self._function.nodes:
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
    for node in walk(statement):
        if isinstance(node, ast.IfExp) and node.lineno <= line <= (node.end_lineno or 0):
            calls = [any(isinstance(n, ast.Call) for n in walk(arm)) for arm in (node.body, node.orelse)]
            if calls[0] != calls[1]:
                yield node.test, calls[0]
