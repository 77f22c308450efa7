"""Loads a kernel by running only the statements that it needs, so the project need not be installed."""

import __future__

import ast
import builtins
import functools
import importlib
import linecache
import os
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from .marks import MARK, Marks, definitions

# Projects pass these through modules that put a dummy in their place where there is no GPU.
_ALWAYS_REAL = {"triton": "triton", "tl": "triton.language"}
_LIBRARIES = ("triton", "torch", "numpy", "math", "os", "sys", "typing", "functools", "logging", "enum")


class Project:
    def __init__(
        self, root: str, paths: Sequence[str], overlay: Mapping[str, str], mark: object, marks: Marks
    ) -> None:
        self.root, self.overlay, self.mark, self.marks = root, overlay, mark, marks
        self.failures: dict[str, str] = {}  # why a global name has no value
        self._paths = set(paths)
        self._stems: set[str] = set()
        self._modules: dict[str, Namespace] = {}
        for path in paths:
            stem = path.removesuffix(".py")
            while stem and stem not in self._stems:
                self._stems.add(stem)
                stem = stem.rpartition("/")[0]

    def function(self, place: Sequence[Any]) -> Any:
        path, name, number = place
        namespace = self.namespace(path.removesuffix(".py").removesuffix("/__init__"))
        return namespace.jit(definitions(namespace.tree, name)[number])

    def namespace(self, stem: str) -> "Namespace":
        if stem not in self._modules:
            files = (f"{stem}.py", f"{stem}/__init__.py".lstrip("/"))
            path = next((file for file in files if file in self._paths), None)
            tree = _parsed(Path(self.root, self.overlay.get(path, path))) if path else ast.parse("")
            self._modules[stem] = Namespace(self, stem, path or files[1], tree)
        return self._modules[stem]

    def inside(self, stem: str, name: str) -> types.ModuleType | None:
        inner = f"{stem}/{name}".lstrip("/")
        return self.namespace(inner).module if inner in self._stems else None

    def imported(self, importer: str, dotted: str, level: int = 0) -> Any:
        parts = dotted.split(".") if dotted else []
        if level:
            return self.namespace("/".join(importer.split("/")[:-level] + parts)).module
        if parts[0] not in _LIBRARIES:
            tail = "/".join(parts)
            fitting = [stem for stem in self._stems if stem == tail or stem.endswith(f"/{tail}")]
            if not fitting and parts[0] == os.path.basename(self.root):  # the root is the package itself
                fitting = [stem for stem in ["/".join(parts[1:])] if stem in self._stems or not stem]
            # A folder inside a package is not importable by its own name.
            fitting = [
                s for s in fitting if f"{s.removesuffix(tail)}__init__.py" not in self._paths or s == tail
            ]
            if fitting:
                nearest = max(sorted(fitting), key=lambda stem: len(os.path.commonpath([stem, importer])))
                return self.namespace(nearest).module
        return importlib.import_module(dotted)


class Namespace(dict[str, Any]):
    """A module's globals, each of which is defined when it is first asked for."""

    def __init__(self, project: Project, stem: str, path: str, tree: ast.Module) -> None:
        name = stem.replace("/", ".") or "project"
        super().__init__(
            __name__=name, __file__=os.path.join(project.root, path), __builtins__=vars(builtins)
        )
        self[MARK] = project.mark
        self.project, self.stem, self.path, self.tree = project, stem, path, tree
        self.module = types.ModuleType(name)
        vars(self.module)["__getattr__"] = self._attribute
        self._tried: set[str] = set()

    def __missing__(self, name: str) -> Any:
        if name not in self._tried:
            self._tried.add(name)
            try:
                self._define(name)
            except Exception as error:
                self.project.failures[name] = f"{type(error).__name__}: {error}"
        if name not in self:
            raise KeyError(name)
        return self.get(name)

    def _attribute(self, name: str) -> Any:
        if not name.startswith("__"):
            with suppress(KeyError):
                return self[name]
            if inner := self.project.inside(self.stem, name):
                return inner
        raise AttributeError(self.project.failures.get(name) or f"{self.path} has no {name}")

    def _define(self, name: str) -> None:
        if name in _ALWAYS_REAL:
            self[name] = importlib.import_module(_ALWAYS_REAL[name])
            return
        self._run(self.tree.body, name)
        for statement in self.tree.body if name not in self else ():
            if isinstance(statement, ast.ImportFrom) and statement.names[0].name == "*":
                with suppress(AttributeError, ImportError):
                    source = self.project.imported(self.path, statement.module or "", statement.level)
                    self[name] = getattr(source, name)

    def _run(self, body: Sequence[ast.stmt], name: str) -> None:
        for statement in (statement for statement in body if name in _bound_by(statement)):
            if isinstance(statement, ast.If):
                self._branch(statement, name)
            elif isinstance(statement, ast.Try):
                try:
                    self._run([*statement.body, *statement.orelse], name)
                except Exception:
                    self._run([inner for handler in statement.handlers[:1] for inner in handler.body], name)
                    if name not in self:
                        raise
            elif isinstance(statement, ast.Import | ast.ImportFrom):
                self[name] = self._import(statement, name)
            elif isinstance(statement, ast.FunctionDef) and _is_jit(statement):
                self[name] = self.jit(statement)
            else:
                self._execute(statement)
                if isinstance(statement, ast.FunctionDef) and _is_probe(statement):
                    self[name] = _false_on_failure(self[name])

    def _branch(self, branch: ast.If, name: str) -> None:
        """A test may need a GPU or a missing package, so any arm that gives the name a value will do."""
        try:
            holds = bool(eval(compile(ast.Expression(branch.test), self.path, "eval"), self))
        except Exception:
            holds = False
        taken, other = (branch.body, branch.orelse) if holds else (branch.orelse, branch.body)
        try:
            self._run(taken, name)
        except Exception:
            if not any(name in _bound_by(statement) for statement in other):
                raise
        if name not in self:
            self._run(other, name)

    def _import(self, statement: ast.Import | ast.ImportFrom, name: str) -> Any:
        alias = next(a for a in statement.names if (a.asname or a.name.partition(".")[0]) == name)
        if isinstance(statement, ast.Import):
            module = self.project.imported(self.path, alias.name)
            return module if alias.asname else self.project.imported(self.path, name)
        source = self.project.imported(self.path, statement.module or "", statement.level)
        try:
            return getattr(source, alias.name)
        except AttributeError:
            if "__getattr__" in vars(source) and source.__spec__ is None:
                raise
            return importlib.import_module(f"{statement.module}.{alias.name}")

    def jit(self, node: ast.FunctionDef) -> Any:
        """Without autotuners and heuristics, since every constexpr is given."""
        which = definitions(self.tree, node.name).index(node)
        original = definitions(_parsed(Path(self.project.root, self.path)), node.name)[which]
        copy = self.project.marks.marked((self.path, node.name, which), node, original)
        copy.decorator_list = []
        for parameter in copy.args.args:  # Triton looks these up, and makes no use of them
            if parameter.annotation and ast.unparse(parameter.annotation).startswith("torch."):
                parameter.annotation = None
        return importlib.import_module("triton").jit(self._execute(copy, keep=False))

    def _execute(self, statement: ast.stmt, *, keep: bool = True) -> Any:
        # Triton and class bodies read globals in ways that pass `__missing__` by.
        if not keep or isinstance(statement, ast.ClassDef) or "constexpr_function" in _decorators(statement):
            for name in _used_by(statement):
                with suppress(KeyError):
                    self[name]
        text = ast.unparse(statement) + "\n"
        file = f"{self.path}-{statement.lineno}-{id(self)}.py"
        linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
        code = compile(text, file, "exec", __future__.annotations.compiler_flag, dont_inherit=True)
        if keep:
            return exec(code, self)
        assert isinstance(statement, ast.FunctionDef)
        scope: dict[str, Any] = {}
        exec(code, self, scope)
        return scope[statement.name]


@functools.lru_cache(maxsize=64)
def _parsed(file: Path) -> ast.Module:
    return ast.parse(file.read_bytes())


def _decorators(statement: ast.stmt) -> list[str]:
    named = (getattr(decorator, "func", decorator) for decorator in getattr(statement, "decorator_list", ()))
    return [ast.unparse(decorator).rpartition(".")[2] for decorator in named]


def _is_jit(function: ast.FunctionDef) -> bool:
    return any("jit" in name for name in _decorators(function))


def _is_probe(function: ast.FunctionDef) -> bool:
    """Such as `is_hip()`, which asks about a GPU or a package that may not be there."""
    asks = function.name.lstrip("_").startswith(("is_", "has_"))
    return asks and not function.args.args and "constexpr_function" not in _decorators(function)


def _false_on_failure(probe: Callable[..., Any]) -> Callable[..., Any]:
    def answer(*arguments: Any, **keywords: Any) -> Any:
        try:
            return probe(*arguments, **keywords)
        except Exception:
            return False

    return answer


def _used_by(statement: ast.stmt) -> list[str]:
    nodes = list(ast.walk(statement))
    own = {node.arg for node in nodes if isinstance(node, ast.arg)}
    own |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return list(dict.fromkeys(n.id for n in nodes if isinstance(n, ast.Name) and n.id not in own))


def _bound_by(statement: ast.AST) -> Iterator[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        yield statement.name
    elif isinstance(statement, ast.Import | ast.ImportFrom):
        yield from (alias.asname or alias.name.partition(".")[0] for alias in statement.names)
    elif isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign):
        for target in statement.targets if isinstance(statement, ast.Assign) else [statement.target]:
            stored = (node for node in ast.walk(target) if isinstance(node, ast.Name))
            yield from (node.id for node in stored if isinstance(node.ctx, ast.Store))
    elif isinstance(statement, ast.If | ast.Try | ast.ExceptHandler):
        for child in ast.iter_child_nodes(statement):
            yield from _bound_by(child)
