"""One parsed Python file: its text, its functions, and what its global names stand for."""

from __future__ import annotations

import ast
import builtins
import io
import re
import subprocess
import sys
import tokenize
import warnings
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from rewriters.findings import Span
from rewriters.ignores import Ignores
from rewriters.python.comments import ignores_in
from rewriters.sources import UnreadableSource

_PROSE = re.compile(r'""".*?"""|#[^\n]*', re.S)
_SIMPLE = frozenset([ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr, ast.Return, ast.Assert])
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
LINE_END = re.compile(r"\r\n|\r|\n")


@dataclass(frozen=True)
class Import:
    module: str
    level: int = 0
    name: str | None = None


@dataclass(eq=False)
class Function:
    module: Module
    node: ast.FunctionDef
    owner: ast.ClassDef | None = None  # of a method
    parent: Function | None = None  # of a nested function

    @property
    def outermost(self) -> Function:
        return self.parent.outermost if self.parent else self

    @property
    def is_private(self) -> bool:
        return self.name.startswith("_") and not self.name.endswith("__")

    @property
    def is_bound(self) -> bool:
        return self.owner is not None and "staticmethod" not in map(last_name, self.node.decorator_list)

    @property
    def name(self) -> str:
        return self.node.name

    @cached_property
    def parameters(self) -> list[ast.arg]:
        arguments = self.node.args
        return [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs]

    @cached_property
    def defaults(self) -> dict[str, ast.expr]:
        arguments = self.node.args
        positional = [*arguments.posonlyargs, *arguments.args]
        pairs = [
            *zip(reversed(positional), reversed(arguments.defaults), strict=False),
            *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
        ]
        return {parameter.arg: default for parameter, default in pairs if default is not None}

    @cached_property
    def text(self) -> str:
        return "\n".join(self.module.lines[self.node.lineno - 1 : self.node.end_lineno])

    @cached_property
    def nodes(self) -> list[ast.AST]:
        return walk(self.node)

    @cached_property
    def references(self) -> list[list[ast.Name | ast.Attribute]]:
        """Those of each statement of its body."""
        return list(map(references_in, self.node.body))

    def may_use(self, names: set[str]) -> bool:
        return any(name in self.text for name in names) and not names.isdisjoint(self.words)

    @cached_property
    def words(self) -> frozenset[str]:
        """The names that it may use, outside comments and docstrings."""
        return frozenset(re.findall(r"\w+", _PROSE.sub("", self.text).partition("(")[2]))


def decode(source: bytes) -> tuple[str, str]:
    """The text and the encoding that gives these bytes back."""
    try:
        encoding, _ = tokenize.detect_encoding(io.BytesIO(source).readline)
        return source.decode(encoding), encoding
    except (SyntaxError, ValueError, LookupError) as error:
        raise UnreadableSource("not valid text in its declared encoding") from error


def parse(text: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except SyntaxError as error:
        if "too many" in error.msg:
            raise UnreadableSource("nested too deeply") from error
        if _is_newer_python(text):
            version = "{}.{}".format(*sys.version_info)
            advice = f"newer than Python {version}; run int64bot with a newer Python"
            raise UnreadableSource(f"the syntax on line {error.lineno} is {advice}") from error
        raise UnreadableSource(f"syntax error on line {error.lineno}: {error.msg}") from error
    except (RecursionError, MemoryError) as error:
        raise UnreadableSource("nested too deeply") from error
    except ValueError as error:
        raise UnreadableSource(f"cannot be parsed: {error}") from error


def _is_newer_python(text: str) -> bool:
    """LibCST knows the newest grammar, whichever Python runs it. It runs apart: deep nesting kills it."""
    command = [
        sys.executable,
        "-P",
        "-c",
        "import libcst, sys; libcst.parse_module(sys.stdin.buffer.read().decode())",
    ]
    return not subprocess.run(command, input=text.encode(errors="replace"), capture_output=True).returncode


class Module:
    def __init__(self, path: str, source: bytes) -> None:
        self.path = path
        self.text, self.encoding = decode(source)
        self.tree = parse(self.text)
        self.functions: dict[ast.FunctionDef, Function] = {}
        self.named: dict[str, list[Function]] = {}
        self.imports: dict[str, list[Import]] = {}  # several where one stands in for another that fails
        self.local_imports: dict[str, list[tuple[ast.FunctionDef, Import]]] = {}
        self.star_imports: list[Import] = []
        self.globals: dict[str, ast.expr] = {}
        self.classes: dict[str, ast.ClassDef] = {}
        self._at_top: list[ast.AST] = []
        for statement, scope in statements_in(self.tree.body):
            if scope is None or type(statement) not in _SIMPLE:
                self._bind(statement, scope)

    def _bind(self, statement: ast.AST, scope: ast.AST | None) -> None:
        if scope is None and type(statement) in _SIMPLE:
            self._at_top.append(statement)
        match statement:
            case ast.FunctionDef():
                owner = scope if isinstance(scope, ast.ClassDef) else None
                parent = self.functions[scope] if isinstance(scope, ast.FunctionDef) else None
                function = self.functions[statement] = Function(self, statement, owner, parent)
                self.named.setdefault(statement.name, []).append(function)
            case ast.ClassDef():
                self.classes[statement.name] = statement
            case ast.Import():
                for alias in statement.names:
                    head = alias.name.partition(".")[0]
                    imported = Import(alias.name if alias.asname else head)
                    self.imports.setdefault(alias.asname or head, []).append(imported)
            case ast.ImportFrom():
                for alias in statement.names:
                    source = statement.module or "", statement.level
                    if alias.name == "*":
                        self.star_imports.append(Import(*source))
                    else:
                        name, imported = alias.asname or alias.name, Import(*source, alias.name)
                        self.imports.setdefault(name, []).append(imported)
                        if isinstance(scope, ast.FunctionDef):
                            self.local_imports.setdefault(name, []).append((scope, imported))
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                _keep(self.globals, name, statement.value)

    @cached_property
    def fields(self) -> dict[ast.AST, dict[str, ast.expr]]:
        """What each class's body assigns, and what its methods assign to `self`."""
        found: dict[ast.AST, dict[str, ast.expr]] = {}
        for owner in self.classes.values():
            own = found[owner] = {}
            for statement, scope in statements_in(owner.body):
                match statement:
                    case ast.Assign([ast.Name(name)], value) if scope is None:
                        _keep(own, name, value)
                    case ast.Assign([ast.Attribute(ast.Name("self"), name)], value):
                        _keep(own, name, value)
        return found

    @cached_property
    def stores(self) -> dict[str, list[ast.expr]]:
        """All that is assigned to each attribute of any object, or registered as a buffer, but for `None`.

        A field that a class declares may be given anything. A name that is computed is listed as `*`.
        """
        found: dict[str, list[ast.expr]] = {}
        for statement, scope in statements_in(self.tree.body):
            match statement:
                case ast.AnnAssign(ast.Name(name) as field) if isinstance(scope, ast.ClassDef):
                    found.setdefault(name, []).append(field)
                case ast.Assign(value=ast.Constant(None)) | ast.AnnAssign(value=ast.Constant(None)):
                    pass
                case ast.Assign(value=value) | ast.AnnAssign(value=ast.expr() as value):
                    for target in (
                        statement.targets if isinstance(statement, ast.Assign) else [statement.target]
                    ):
                        for each in getattr(target, "elts", [target]):
                            if isinstance(each, ast.Attribute) or isinstance(scope, ast.ClassDef):
                                held = getattr(each, "value", each) if last_name(each) == "data" else each
                                for name in {last_name(each), last_name(held)}:
                                    found.setdefault(name, []).append(value if each is target else target)
                case ast.Expr(
                    ast.Call(ast.Attribute(attr="register_buffer"), [key, value, *_])
                    | ast.Call(ast.Name("setattr"), [_, key, value])
                ):
                    found.setdefault(str(key.value) if isinstance(key, ast.Constant) else "*", []).append(
                        value
                    )
        return found

    @cached_property
    def lines(self) -> list[str]:
        return LINE_END.split(self.text) if "\r" in self.text else self.text.split("\n")

    @cached_property
    def nodes(self) -> list[ast.AST]:
        return walk(self.tree)

    @cached_property
    def bindings(self) -> Counter[str]:
        """How often each name is assigned or taken as a parameter, in any scope."""
        stored = (n.id for n in self.nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
        return Counter([*stored, *(node.arg for node in self.nodes if isinstance(node, ast.arg))])

    def offers(self, name: str) -> bool:
        """Whether it is public, and not just imported by a function for its own use."""
        inside = [each for each, _ in self.local_imports.get(name, ()) if each.name != "__getattr__"]
        is_local = 0 < len(inside) == len(self.imports.get(name, ()))
        return not name.startswith("_") and (name in self.named or not is_local)

    def lacks(self, name: str) -> bool:
        """Whether nothing can have defined it."""
        tables = self.imports, self.named, self.classes, vars(builtins)
        return not (self.star_imports or any(name in each for each in tables) or name in self.bindings)

    @cached_property
    def words_at_top(self) -> frozenset[str]:
        """The names and strings in the statements outside its functions and classes."""
        nodes = (node for statement in self._at_top for node in walk(statement))
        return frozenset(
            str(node.value) if isinstance(node, ast.Constant) else last_name(node) for node in nodes
        )

    @cached_property
    def words_outside_bodies(self) -> frozenset[str]:
        """Those at its top, and the names that its class bodies, defaults and decorators read."""
        nodes: list[ast.AST] = [self.tree]
        for node in nodes:
            is_a_function = isinstance(node, ast.FunctionDef)
            nodes += (
                n for n in ast.iter_child_nodes(node) if not (is_a_function and isinstance(n, ast.stmt))
            )
        read = (node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Load))
        return self.words_at_top.union(map(last_name, read))

    def globals_with(self, name: str) -> list[str]:
        """Those whose value is made from that name: a table of kernels, or one that is wrapped by hand."""
        return _made_from(self.globals, name) if name in self.words_at_top else []

    def holds(self, owner: ast.ClassDef, name: str) -> bool:
        """Whether the class's body makes that function a member."""
        return any(isinstance(each, ast.Assign) and last_name(each.value) == name for each in owner.body)

    @cached_property
    def passes(self) -> dict[Function, tuple[Function, ...]]:
        """A function and those that `op.register_autograd(...)` or `op.defvjp(...)` gives it, under each."""
        found: dict[Function, tuple[Function, ...]] = {}
        for statement in self._at_top:
            match statement:
                case ast.Expr(ast.Call(ast.Attribute(ast.Name(op), "register_autograd" | "defvjp"), given)):
                    names = (op, *map(last_name, given)) if op in self.named else ()
                    passes = tuple(f for name in names for f in self.named.get(name, ()) if not f.owner)
                    found |= dict.fromkeys(passes, passes)
        return found

    def fields_with(self, name: str) -> list[str]:
        held = self.classes and name in self.text and re.search(rf"= *[\w.]*\b{name} *[\r\n#]", self.text)
        return [own for fields in self.fields.values() for own in _made_from(fields, name)] if held else []

    @property
    def stem(self) -> str:
        """The last part of the name that it is imported by."""
        return self.path.removesuffix(".py").removesuffix("/__init__").rpartition("/")[2]

    def built_on(self, name: str) -> list[str]:
        """Its functions, classes and globals that use that name."""
        users = (f.outermost for f in self.functions.values() if f.may_use({name}))
        holders = [f.owner.name if f.owner else f.name for f in users]
        return [each for each in dict.fromkeys([*holders, *self.globals_with(name)]) if each != name]

    def span(self, node: ast.expr | ast.stmt) -> Span:
        assert node.end_lineno is not None and node.end_col_offset is not None
        start = self._column(node.lineno, node.col_offset)
        return Span(node.lineno, start, node.end_lineno, self._column(node.end_lineno, node.end_col_offset))

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in LINE_END.finditer(self.text))]

    def offsets(self, span: Span) -> tuple[int, int]:
        starts = self._line_starts
        return starts[span.line - 1] + span.column - 1, starts[span.end_line - 1] + span.end_column - 1

    def span_between(self, start: int, end: int) -> Span:
        starts = self._line_starts
        first, last = bisect_right(starts, start), bisect_right(starts, end)
        return Span(first, start - starts[first - 1] + 1, last, end - starts[last - 1] + 1)

    def _column(self, line: int, utf8_offset: int) -> int:
        return len(self.lines[line - 1].encode()[:utf8_offset].decode()) + 1

    @cached_property
    def ignores(self) -> Ignores:
        return ignores_in(self.lines, self.functions) if "int64bot" in self.text.lower() else Ignores()

    def source_of(self, node: ast.expr | ast.stmt) -> str:
        return LINE_END.sub("\n", self.text[slice(*self.offsets(self.span(node)))])


def _keep(values: dict[str, ast.expr], name: str, value: ast.expr | None) -> None:
    """A `None` stands in for the real value where Triton is missing, or until it is set."""
    if value and not (name in values and isinstance(value, ast.Constant) and value.value is None):
        values[name] = value


def _made_from(values: dict[str, ast.expr], name: str) -> list[str]:
    return [own for own, value in values.items() if name in map(last_name, walk(value))]


def statements_in(body: list[ast.stmt]) -> Iterator[tuple[ast.AST, ast.AST | None]]:
    """Every statement in source order, with the function or class around it."""
    pending: list[tuple[ast.AST, ast.AST | None]] = [(statement, None) for statement in reversed(body)]
    while pending:
        node, scope = entry = pending.pop()
        yield entry
        if type(node) not in _SIMPLE:
            for field in ("cases", "finalbody", "orelse", "handlers", "body"):
                if children := getattr(node, field, None):
                    pending += [
                        (child, node if isinstance(node, _SCOPES) else scope) for child in reversed(children)
                    ]


def assigned_names(body: list[ast.stmt]) -> list[str]:
    found: dict[str, None] = {}
    for statement, _ in statements_in(body):
        targets = list(getattr(statement, "targets", None) or [getattr(statement, "target", None)])
        for target in targets:
            if isinstance(target, ast.Name):
                found[target.id] = None
            elif isinstance(target, ast.Tuple | ast.List):
                targets += [item.value if isinstance(item, ast.Starred) else item for item in target.elts]
    return list(found)


def walk(root: ast.AST) -> list[ast.AST]:
    """As `ast.walk`, without `Load` and `Store`, in a third of its time."""
    nodes = [root]
    for node in nodes:
        if type(node) is not ast.Name and type(node) is not ast.Constant:
            for field in node._fields:
                if type(value := getattr(node, field, None)) is list:
                    nodes += [item for item in value if isinstance(item, ast.AST)]
                elif isinstance(value, ast.AST) and field != "ctx":
                    nodes.append(value)
    return nodes


def references_in(root: ast.AST) -> list[ast.Name | ast.Attribute]:
    return [node for node in walk(root) if isinstance(node, (ast.Name, ast.Attribute))]


def is_autograd(owner: ast.ClassDef) -> bool:
    return any(last_name(base).endswith("Function") for base in owner.bases)


def last_name(node: ast.AST) -> str:
    """The `b` of `a.b` and of `b`."""
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def is_constexpr(annotation: ast.expr) -> bool:
    spelling = annotation.attr if isinstance(annotation, ast.Attribute) else ast.unparse(annotation)
    return "constexpr" in spelling
