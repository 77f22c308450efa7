"""Follows given sizes through a launching function, which may choose its blocks to suit them."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence

from rewriters.python.modules import Function, assigned_names, walk
from rewriters.rules.blocks.arithmetic import Arithmetic
from rewriters.rules.blocks.syntax import called

_MOST_ROUNDS = 64
_CHECKER = re.compile("check|assert|valid|verify|require|ensure", re.IGNORECASE)


class WalkThrough:
    def __init__(self, launcher: Function, line: int, given: Mapping[str, int]) -> None:
        """A name has its given value wherever it gets one that cannot be worked out."""
        self._launcher, self._line, self._given = launcher, line, given
        self._values = {p.arg: given[p.arg] for p in launcher.parameters if p.arg in given}
        self._arithmetic = Arithmetic(self._values, {})
        self._rounds = 0
        self.sources: dict[str, int] = {}  # what the given names were read from, such as `x.shape[1]`
        self.unread: list[ast.expr] = []  # calls that may check the sizes, or pad a tensor to them
        self._block(launcher.node.body)

    def arguments(self, kernel: Function) -> Iterator[tuple[str, int]]:
        """Those of the launch that could be worked out."""
        calls = (node for node in self._launcher.nodes if isinstance(node, ast.Call))
        call = next((c for c in calls if c.lineno == self._line and isinstance(c.func, ast.Subscript)), None)
        if call is None:
            return
        spread = any(isinstance(each, ast.Starred) for each in call.args)
        placed = zip((p.arg for p in kernel.parameters), [] if spread else call.args, strict=False)
        for name, source in (*placed, *((keyword.arg, keyword.value) for keyword in call.keywords)):
            if name and (number := self._arithmetic.number(source)) is not None:
                yield name, number

    def _block(self, body: Sequence[ast.stmt]) -> None:
        for statement in body:
            if statement.lineno > self._line:
                return
            if self._line > (statement.end_lineno or 0):
                self._step(statement)
            elif isinstance(statement, ast.If):
                in_body = self._line <= (statement.body[-1].end_lineno or 0)
                self._block(statement.body if in_body else statement.orelse)
            elif isinstance(statement, ast.With | ast.Try):
                self._block(statement.body)
            else:
                self._forget(statement)

    def _step(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign([target], source) | ast.AnnAssign(target, _, ast.expr() as source):
                self._assign(target, source)
            case ast.AugAssign(ast.Name() as target):
                self._assign(target, ast.BinOp(target, statement.op, statement.value))
            case ast.If() if (held := self._arithmetic.truth(statement.test)) is not None:
                self._block(statement.body if held else statement.orelse)
            case ast.While() if not any(isinstance(n, ast.Break | ast.Continue) for n in walk(statement)):
                while self._rounds < _MOST_ROUNDS and self._arithmetic.truth(statement.test):
                    self._rounds += 1
                    self._block(statement.body)
                if self._arithmetic.truth(statement.test) is not False:
                    self._forget(statement)
            case ast.Expr(ast.Call() as call) if _CHECKER.search(called(call)):
                undecided = not call.args or self._arithmetic.truth(call.args[0]) is None
                if self._has_a_size(call) and (undecided or not isinstance(call.args[0], ast.Compare)):
                    self.unread.append(call)
            case _:
                self._forget(statement)

    def _assign(self, target: ast.expr, source: ast.expr) -> None:
        number = self._arithmetic.number(source)
        if isinstance(target, ast.Name) and number is not None:
            self._values[target.id] = number
            return
        if isinstance(source, ast.Call) and called(source) == "pad" and self._has_a_size(source):
            self.unread.append(source)
        for name in (n.id for n in walk(target) if isinstance(n, ast.Name)):
            self._values.pop(name, None)
        parts = target.elts if isinstance(target, ast.Tuple | ast.List) else [target]
        for position, part in enumerate(parts):
            if isinstance(part, ast.Name) and part.id in self._given:
                self._values[part.id] = self._given[part.id]
                texts = [ast.unparse(source)] if part is target else _axis(source, parts, position)
                self.sources |= dict.fromkeys(texts, self._given[part.id])

    def _forget(self, statement: ast.stmt) -> None:
        for name in assigned_names([statement]):
            self._values.pop(name, None)

    def _has_a_size(self, call: ast.Call) -> bool:
        return any(isinstance(node, ast.Name) and node.id in self._given for node in walk(call))


def _axis(shape: ast.expr, names: Sequence[ast.expr], position: int) -> list[str]:
    """The other spellings of one name in `a, b = x.shape`."""
    match shape:
        case ast.Attribute(owner, "shape") | ast.Call(ast.Attribute(owner, "size"), []):
            ends = (position, names[:position]), (position - len(names), names[position:])
            axes = [axis for axis, between in ends if not any(isinstance(n, ast.Starred) for n in between)]
            return [f"{ast.unparse(owner)}.{form}" for a in axes for form in (f"shape[{a}]", f"size({a})")]
    return []
