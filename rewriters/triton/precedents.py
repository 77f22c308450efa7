"""Reads which index products of a Triton function are 32-bit, and which cast widens the others.

This is one pass over one function. It has to be quick enough for a whole history, and needs no bounds.
"""

import ast
from dataclasses import dataclass, replace

from rewriters.findings import Shape
from rewriters.precedents import Cast, Kernel, Language
from rewriters.python.modules import last_name
from rewriters.python.project import Project
from rewriters.sources import SourceTree, UnreadableSource
from rewriters.triton.casts import cast_parts

_WIDE_TYPES = {"int64", "uint64"}
_PROGRAM_IDS = {"program_id", "num_programs"}
_ADDRESS_TAKERS = ("load", "store", "atomic_", "make_block_ptr", "make_tensor_descriptor")
# Where an index mixes sources, the later one gives it its shape.
_SHAPES = (Shape.ARGUMENTS, Shape.PROGRAM_ID, Shape.LOOP, Shape.TILE, Shape.LOADED)


@dataclass(frozen=True)
class _Value:
    text: str  # with every cast taken out
    shape: Shape = Shape.ARGUMENTS
    cast: ast.Call | None = None  # what made it 64-bit
    products: frozenset[ast.AST] = frozenset()  # the multiplications that it was computed from


def kernels(source: bytes) -> list[Kernel]:
    project = Project(SourceTree("", ["kernels.py"], {"kernels.py": source}))
    try:
        compiled = project.compiled_in(module := project.module("kernels.py"))
        return [_Reader(node).kernel() for node, each in module.functions.items() if each in compiled]
    except (UnreadableSource, RecursionError):
        return []


def _combine(text: str, parts: list[_Value]) -> _Value:
    shape = max((part.shape for part in parts), key=_SHAPES.index, default=Shape.ARGUMENTS)
    cast = next((part.cast for part in parts if part.cast), None)
    return _Value(text, shape, cast, frozenset().union(*(part.products for part in parts)))


class _Reader:
    def __init__(self, function: ast.FunctionDef) -> None:
        self._function = function
        self._variables = {argument.arg: _Value(argument.arg) for argument in function.args.args}
        self._products: dict[ast.BinOp, _Value] = {}
        self._in_addresses: set[ast.AST] = set()

    def kernel(self) -> Kernel:
        self._run(self._function.body)
        narrow: set[str] = set()
        widened: dict[str, Cast] = {}
        for node, value in self._products.items():
            if node not in self._in_addresses:
                continue
            if value.cast is None:
                narrow.add(value.text)
            elif value.text not in widened:
                inside = node.lineno <= value.cast.lineno <= (node.end_lineno or node.lineno)
                widened[value.text] = Cast(
                    self._function.name, value.cast.lineno, ast.unparse(value.cast), value.shape, not inside
                )
        return Kernel(self._function.name, frozenset(self._variables), frozenset(narrow), widened)

    def _run(self, body: list[ast.stmt]) -> None:
        for statement in body:
            match statement:
                case ast.Assign(targets, value):
                    self._assign(targets[0], value)
                case ast.AnnAssign(target, _, ast.expr() as value):
                    self._assign(target, value)
                case ast.AugAssign(target, _, value):
                    self._bind(target, _combine("", [self._read(target), self._read(value)]))
                case ast.Expr(value) | ast.Return(ast.expr() as value):
                    self._read(value)
                case ast.For(target, steps, inner):
                    self._bind(target, replace(self._read(steps), shape=Shape.LOOP))
                    self._run(inner)
                case ast.While(_, inner) | ast.With(_, inner):
                    self._run(inner)
                case ast.If(_, first, second):
                    self._branch(first, second)

    def _branch(self, first: list[ast.stmt], second: list[ast.stmt]) -> None:
        before = dict(self._variables)
        self._run(first)
        after_first, self._variables = self._variables, before
        self._run(second)
        for name, value in after_first.items():
            other = self._variables.get(name, value)
            self._variables[name] = value if other is value else _combine(name, [value, other])

    def _assign(self, target: ast.expr, value: ast.expr) -> None:
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            for element, read in zip(target.elts, [self._read(part) for part in value.elts], strict=False):
                self._bind(element, read)
        else:
            self._bind(target, self._read(value))

    def _bind(self, target: ast.expr, value: _Value) -> None:
        for element in target.elts if isinstance(target, ast.Tuple) else [target]:
            if isinstance(element, ast.Name):
                # A plain copy keeps its original's name, so that `wide_row = row.to(...)` is still `row`.
                text = value.text if value.text.isidentifier() else element.id
                self._variables[element.id] = replace(value, text=text)

    def _read(self, node: ast.expr) -> _Value:
        match node:
            case ast.Name(name):
                return self._variables.get(name) or _Value(name)
            case ast.Constant(value):
                return _Value(repr(value))
            case ast.Attribute(value, attribute):
                return _Value(f"{self._read(value).text}.{attribute}")
            case ast.Subscript(value):
                return self._read(value)
            case ast.Call():
                return self._read_call(node)
            case ast.BinOp(left, ast.Mult(), right):
                factors = [self._read(left), self._read(right)]
                product = _combine(f"({' * '.join(sorted(factor.text for factor in factors))})", factors)
                self._products[node] = product
                return replace(product, products=product.products | {node})
        parts = [self._read(child) for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
        kind = type(getattr(node, "op", node)).__name__
        return _combine(f"{kind}({', '.join(part.text for part in parts)})", parts)

    def _read_call(self, call: ast.Call) -> _Value:
        if cast := cast_parts(call):
            operand, dtype = cast
            return replace(self._read(operand), cast=call if dtype in _WIDE_TYPES else None)
        name = last_name(call.func)
        arguments = [self._read(node) for node in (*call.args, *(keyword.value for keyword in call.keywords))]
        text = f"{name}({', '.join(argument.text for argument in arguments)})"
        if name.startswith(_ADDRESS_TAKERS) and arguments:
            self._in_addresses |= arguments[0].products
            return _Value(text, Shape.LOADED) if not name.startswith("make_") else _Value(text)
        if name in _PROGRAM_IDS:
            return _Value(text, Shape.PROGRAM_ID)
        return _Value(text, Shape.TILE) if name == "arange" else _combine(text, arguments)


LANGUAGE = Language(
    name="triton",
    suffixes=(".py",),
    may_hold_kernels=lambda source: b"triton" in source and b"jit" in source,
    may_widen=lambda lines: b"int64" in lines,
    kernels=kernels,
)
