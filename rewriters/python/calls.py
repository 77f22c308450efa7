"""Which functions refer to which, across files; and from that, the operations that users call."""

import ast
import re
from dataclasses import dataclass

from rewriters.inputs import Memo
from rewriters.python.modules import Function, Module, last_name, references_in
from rewriters.python.project import Class, Definition, Global, Package, Project

_REGISTERS_AN_OP = re.compile(r"custom_op|triton_op|library\.impl|register_kernel")
_REGISTERS = re.compile(r"_op\b|impl|regist|dispatch|patch|export")
_FURTHEST_OPERATION = 3  # plain functions between a public launcher and an operation that it serves
_DEEPEST_CALL = 8
_MOST_USERS = 6  # that are read, to count their users in turn


@dataclass(frozen=True)
class Root:
    """An autograd function's methods, a custom op, a launcher, or a kernel that nothing launches."""

    name: str
    functions: tuple[Function, ...]
    line: int

    @property
    def module(self) -> Module:
        return self.functions[0].module


class Calls:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._mentions = Memo(project.inputs, self._mentioned_by)
        self._callers = Memo(project.inputs, self._callers_of)
        self._roots = Memo(project.inputs, self._roots_above)

    def callers(self, function: Function, *, in_tests: bool = False) -> list[Function]:
        """Those that refer to it in any way. A nested host function counts as the one around it."""
        return self._callers[function, in_tests]

    def roots(self, host: Function) -> list[Root]:
        """The nearest things that a user calls, and that lead to this host function."""
        return self._roots[host.outermost]

    def reached_from(self, root: Root, face: str) -> list[tuple[str, str]]:
        """The path and name of each kernel and helper. An unreadable file that may hold more has no name."""
        depths = dict.fromkeys([*root.functions, *root.module.named.get(face, ())], 0)
        pending = list(depths)
        for function in pending:
            on_device = self._project.is_jit(function)
            for callee in self._mentions[function] if depths[function] < _DEEPEST_CALL else ():
                if callee not in depths:
                    depths[callee] = depths[function] + (not on_device)
                    pending.append(callee)
        unread = [(path, "") for function in pending for path in self._project.unreadable_behind(function)]
        return [(f.module.path, f.name) for f in pending if self._project.is_jit(f)] + unread

    def is_handed_on(self, function: Function) -> bool:
        """Whether a module exports it, or stores it somewhere."""
        name, importing = function.name, self._project.importing(function.name)
        return any(path.endswith("__init__.py") for path in importing) or any(
            name in module.words_at_top for module in [function.module, *self._project.readable(importing)]
        )

    def is_left_over(self, root: Root) -> bool:
        """Whether it lies deep in a package, where users do not look, and no other file has a use for it."""
        module, names = root.module, [root.name.partition(".")[0]]
        folders = module.path.split("/")[:-1]
        packages = ("/".join([*folders[:depth], "__init__.py"]) for depth in range(len(folders) + 1))
        if sum(map(self._project.has, packages)) < 2 or module.path.endswith("__init__.py"):
            return False
        for name in names:
            decorators = (ast.unparse(d) for f in module.named.get(name, ()) for d in f.node.decorator_list)
            owner = module.classes.get(name)
            is_stored = name in module.words_at_top - module.globals.keys() and not module.globals_with(name)
            if is_stored or any(map(_REGISTERS.search, decorators)) or (owner and owner.decorator_list):
                return False
            names += [user for user in module.built_on(name) if user not in names]
        return not self._project.refers_to(module, names)

    def public_face(self, root: Root) -> tuple[str, int]:
        """The name that users call it by, and how many files import that or a layer around it."""
        project, name = self._project, root.name.partition(".")[0]
        wrappers = [] if name == root.functions[0].name else root.module.built_on(name)
        faces = [each for each in wrappers if not each.startswith("_") and each not in root.module.classes]
        face = max(faces, key=lambda each: len(project.importing(each)), default=root.name)
        names = {name, *wrappers}
        users = {path for each in names for path in project.importing(each)}
        for module in project.readable(sorted(users)[:_MOST_USERS]):
            layers = (layer for each in names for layer in module.built_on(each))
            users |= {path for layer in layers for path in project.importing(layer)}
        # If none of them names its module, they mean a namesake.
        is_meant = any(root.module.stem.encode() in project.tree.read(path) for path in users)
        return root.name if "." in root.name else face, len(users) * is_meant

    def _mentioned_by(self, function: Function, only: set[str] | None = None) -> list[Function]:
        """Resolving a name parses the file that it comes from, so `only` spares those that cannot matter."""
        own = {parameter.arg for parameter in function.parameters}
        found: dict[Function, None] = {}
        pending = [(function.module, references) for references in function.references]
        seen: set[Definition] = set()
        while pending:
            module, nodes = pending.pop()
            for node in nodes:
                if only and module is function.module and last_name(node) not in only:
                    continue
                if getattr(node, "id", "") not in own:
                    definition = self._definition(module, node, function.outermost.owner)
                    if isinstance(definition, Function):
                        twins = definition.module.named[definition.name]
                        found |= {f: None for f in twins if f.owner is definition.owner}
                        if definition.name == "forward" and (applied := _declared(definition)):
                            found |= dict.fromkeys(applied.functions)
                    elif isinstance(definition, Global) and definition not in seen:
                        seen.add(definition)  # a table of kernels, or one that is wrapped by hand
                        pending.append((definition.module, references_in(definition.value)))
        return [callee for callee in found if callee is not function]

    def _definition(self, module: Module, node: ast.expr, inside: ast.ClassDef | None) -> Definition:
        project = self._project
        if not isinstance(node, ast.Attribute):
            return project.resolve(module, node)
        if not isinstance(owner := project.resolve(module, node.value, inside), Package | Class):
            kernels = filter(project.is_jit, module.named.get(node.attr, ()))
            return next((kernel for kernel in kernels if kernel.owner), None)  # a method of an aggregate
        found = project.member(owner, node.attr)
        is_a_layer = isinstance(owner, Class) and isinstance(found, Class)
        return project.member(found, "forward") or project.member(found, "__call__") if is_a_layer else found

    def _callers_of(self, key: tuple[Function, bool]) -> list[Function]:
        callee, in_tests = key
        home, project = callee.module, self._project
        spellings = [callee.name, *home.globals_with(callee.name)]
        imported = spellings[bool(callee.owner) :]
        elsewhere = project.users(home, imported, in_tests=in_tests) if imported else []
        found: dict[Function, None] = {}
        for module in [home, *elsewhere]:
            aliases = {name for name, imports in module.imports.items() if imports[0].name in spellings}
            words = {*spellings, *aliases}
            words |= {held for name in words for held in module.globals_with(name) + module.fields_with(name)}
            for function in module.functions.values():
                if function.may_use(words) and callee in self._mentioned_by(function, words):
                    found[function if project.is_jit(function) else function.outermost] = None
        return list(found)

    def _roots_above(self, host: Function) -> list[Root]:
        self._roots.meanwhile(host, [])
        if declared := _declared(host):
            # A private custom op is one pass of the autograd function that calls it.
            above = self._served_by(host) if host.is_private else []
            return [root for root in above if root.functions[0].owner] or [declared]
        itself = Root(
            f"{host.owner.name}.{host.name}" if host.owner else host.name, (host,), host.node.lineno
        )
        if host.is_private:
            above = [root for caller in self.callers(host) for root in self.roots(caller)]
            above = [root for root in above if not root.name.endswith(".__init__")] or above  # a warm-up
            return list(dict.fromkeys(above)) or [itself]
        return self._served_by(host) or [itself]

    def _served_by(self, host: Function) -> list[Root]:
        served: dict[Root, None] = {}
        level = [host]
        for _ in range(_FURTHEST_OPERATION if host.owner is None else 0):
            callers = dict.fromkeys(caller for function in level for caller in self.callers(function))
            served |= dict.fromkeys(filter(None, map(_declared, callers)))
            served |= {Root(f.name, (f,), f.node.lineno): None for f in callers if _applies_with(f, host)}
            level = [caller for caller in callers if caller.owner is None and not _declared(caller)]
        return list(served)


def _applies_with(caller: Function, launcher: Function) -> bool:
    """Whether it hands the launcher to an autograd function, as one of its passes."""
    calls = (n for n in caller.nodes if isinstance(n, ast.Call)) if "apply" in caller.words else ()
    return any(last_name(c.func) == "apply" and launcher.name in map(last_name, c.args) for c in calls)


def _declared(function: Function) -> Root | None:
    """The autograd function or the custom op that it is, or is a method of."""
    owner = function.owner
    if owner and any(ast.unparse(base).endswith("Function") for base in owner.bases):
        methods = (f for f in function.module.functions.values() if f.owner is owner)
        return Root(owner.name, tuple(methods), owner.lineno)
    if any(_REGISTERS_AN_OP.search(ast.unparse(each)) for each in function.node.decorator_list):
        return Root(function.name, (function,), function.node.lineno)
    return None
