"""Which functions refer to which, across files; and from that, the operations that users call."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from rewriters.inputs import Memo
from rewriters.python.modules import Function, Module, is_autograd, last_name, references_in
from rewriters.python.project import Class, Definition, Global, Package, Project
from rewriters.ranking.importance import is_test

_REGISTERS_AN_OP = re.compile(r"custom_op|triton_op|library\.impl|register_kernel")
_HAS_A_GRADIENT = re.compile(r"@[^\n]*custom_(?:vjp|jvp|gradient)")  # JAX; its passes are nested in it
_REGISTERS = re.compile(r"_op\b|impl|regist|dispatch|patch|export")
_FURTHEST_OPERATION = 3  # plain functions between a public launcher and an operation that it serves
_DEEPEST_CALL = 8
_MOST_STEPS = 4  # a function with more launchers is a model, and they are unrelated
_MOST_USERS = 6  # that are read, to count their users in turn


@dataclass(frozen=True)
class Root:
    """An autograd function's methods, a custom op, a launcher, or a kernel that nothing launches."""

    name: str
    functions: tuple[Function, ...]
    line: int

    @staticmethod
    def of(function: Function) -> "Root":
        name = f"{function.owner.name}.{function.name}" if function.owner else function.name
        return Root(name, (function,), function.node.lineno)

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

    def below(self, functions: Iterable[Function]) -> list[Function]:
        """These, and all that they lead to."""
        depths = dict.fromkeys(functions, 0)
        pending = list(depths)
        for function in pending:
            on_device = self._project.is_jit(function)
            for callee in self._mentions[function] if depths[function] < _DEEPEST_CALL else ():
                if callee not in depths:
                    depths[callee] = depths[function] + (not on_device)
                    pending.append(callee)
        return pending

    def reached_from(self, root: Root, face: str) -> list[tuple[str, str]]:
        """The path and name of each kernel and helper. An unreadable file that may hold more has no name."""
        reached = self.below([*root.functions, *root.module.named.get(face, ())])
        unread = [(path, "") for function in reached for path in self._project.unreadable_behind(function)]
        return [(f.module.path, f.name) for f in reached if self._project.is_jit(f)] + unread

    def is_handed_on(self, home: Module, name: str) -> bool:
        """Whether a module exports it, or stores it somewhere."""
        is_exported = any(path.endswith("__init__.py") for path in self._project.importing(name))
        return is_exported or any(
            words & each.words_outside_bodies for each, words in self._known_as(home, name)
        )

    def _is_in_a_definition(self, function: Function) -> bool:
        """Whether a default, a decorator or a class body takes it, so that its calls are not followed."""
        known = () if function.owner else self._known_as(function.module, function.name)
        return any(words & each.words_outside_bodies - each.words_at_top for each, words in known)

    def _known_as(self, home: Module, name: str) -> Iterator[tuple[Module, set[str]]]:
        for module in [home, *self._project.users(home, [name])]:
            yield module, {name, *(own for own, imports in module.imports.items() if imports[0].name == name)}

    def packages_around(self, module: Module) -> int:
        folders = module.path.split("/")[:-1]
        packages = ("/".join([*folders[:depth], "__init__.py"]) for depth in range(len(folders) + 1))
        return sum(map(self._project.has, packages))

    def is_left_over(self, root: Root) -> bool:
        """Whether no other file has a use for it, and it lies deep in a package or is a spare variant."""
        module, names = root.module, [root.name.partition(".")[0]]
        # A folder inside a package needs no `__init__.py` to be one.
        is_loose = not self._project.has(f"{module.path.rpartition('/')[0]}/__init__.py".lstrip("/"))
        is_deep = self.packages_around(module) > (not is_loose) and not module.path.endswith("__init__.py")
        if not (is_deep or _is_passed_over(root)):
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
        for each in wrappers:  # a factory's class may be some private steps away from its public function
            if all(wrapper.startswith("_") for wrapper in wrappers):
                wrappers += [user for user in root.module.built_on(each) if user not in wrappers]
        faces = [each for each in wrappers if not each.startswith("_") and each not in root.module.classes]
        face = max(faces, key=lambda each: len(project.importing(each)), default=root.name)
        names = {name, *wrappers}
        users = {path for each in names for path in project.importing(each)}
        naming = {path for path in users if root.module.stem.encode() in project.tree.read(path)}
        read = project.readable(sorted(users, key=lambda path: (path not in naming, path))[:_MOST_USERS])
        if strangers := {each.path for each in read if project.means_a_namesake(each, names, root.module)}:
            users = (naming | {each.path for each in read}) - strangers
        for module in (each for each in read if each.path in users):
            layers = (layer for each in names for layer in module.built_on(each))
            users |= {path for layer in layers for path in project.importing(layer)}
        return root.name if "." in root.name else face, len(users) * bool(naming)

    def steps_served(self, launcher: Function) -> frozenset[str]:
        """Each tensor that a caller of a few launchers hands to this one, with that caller's place."""
        served: set[str] = set()
        for caller in self.callers(launcher):
            calls = [node for node in caller.nodes if isinstance(node, ast.Call)]
            words = spellings(launcher, caller.module)
            tensors = {
                ast.unparse(argument)
                for call in calls
                if last_name(call.func) in words
                for name, argument in _bound(launcher, call)
                if re.search(rf"\b{name}\.(?:stride|shape|size)\b", launcher.text)
            }
            steps = sum(map(self._launches, self._mentions[caller])) if tensors else 0
            if 1 < steps <= _MOST_STEPS and not is_test(caller.module.path, caller.name):
                served |= {f"{caller.module.path}:{caller.node.lineno}:{each}" for each in tensors}
        return frozenset(served)

    def _launches(self, function: Function) -> bool:
        return any(map(self._project.is_jit, self._mentions[function])) if "](" in function.text else False

    def _mentioned_by(self, function: Function, only: set[str] | None = None) -> list[Function]:
        """Resolving a name parses the file that it comes from, so `only` spares those that cannot matter."""
        return self.mentioned_in(function, *function.references, only=only)

    def mentioned_in(
        self, function: Function, *references: Iterable[ast.expr], only: set[str] | None = None
    ) -> list[Function]:
        """What these of its references stand for."""
        own = {parameter.arg for parameter in function.parameters}
        found: dict[Function, None] = {}
        pending = [(function.module, nodes, False) for nodes in references]
        seen: set[Definition] = set()
        while pending:
            module, nodes, in_a_table = pending.pop()
            for node in nodes:
                if only and module is function.module and last_name(node) not in only:
                    continue
                if getattr(node, "id", "") not in own:
                    definition = self._definition(module, node, function.outermost.owner)
                    if isinstance(definition, Function):
                        twins = definition.module.named[definition.name]
                        found |= {f: None for f in twins if f.owner is definition.owner}
                        found |= dict.fromkeys(definition.module.passes.get(definition, ()))
                        if definition.name == "forward" and (applied := declared(definition)):
                            found |= dict.fromkeys(applied.functions)
                    elif isinstance(definition, Global) and definition not in seen:
                        seen.add(definition)  # a table of kernels, or one that is wrapped by hand
                        pending.append((definition.module, references_in(definition.value), True))
                    elif isinstance(definition, Class) and in_a_table:
                        members = (
                            self._project.member(definition, name) for name in _methods_called(function)
                        )
                        found |= {member: None for member in members if isinstance(member, Function)}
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
        imported = _names_at_home(callee)[bool(callee.owner) :]
        elsewhere = project.users(home, imported, in_tests=in_tests) if imported else []
        found: dict[Function, None] = {}
        for module in [home, *elsewhere]:
            words = spellings(callee, module)
            for function in module.functions.values():
                if function.may_use(words) and callee in self._mentioned_by(function, words):
                    found[function if project.is_jit(function) else function.outermost] = None
        return list(found)

    def _roots_above(self, host: Function) -> list[Root]:
        self._roots.meanwhile(host, [])
        if own := declared(host):
            # A custom op is one pass of what calls it, if it is private or serves a registered backward.
            passes = host.module.passes
            above = self._served_by(host) if host.is_private or (passes and host not in passes) else []
            return [root for root in above if len(root.functions) > 1 or root.functions[0].owner] or [own]
        if host.is_private:
            above = [root for caller in self.callers(host) for root in self.roots(caller)]
            above = [root for root in above if not root.name.endswith(".__init__")] or above  # a warm-up
            above += [Root.of(host)] * self._is_in_a_definition(host)
            return list(dict.fromkeys(above)) or [Root.of(host)]
        return self._served_by(host) or [Root.of(host)]

    def _served_by(self, host: Function) -> list[Root]:
        served: dict[Root, None] = {}
        level = [host]
        for _ in range(_FURTHEST_OPERATION if host.owner is None else 0):
            callers = dict.fromkeys(caller for function in level for caller in self.callers(function))
            served |= {root: None for f in callers if declared(f) for root in self.roots(f)}
            served |= {Root.of(f): None for f in callers if _applies_with(f, host)}
            level = [caller for caller in callers if caller.owner is None and not declared(caller)]
        return list(served)


def _bound(function: Function, call: ast.Call) -> list[tuple[str, ast.expr]]:
    by_place = zip((parameter.arg for parameter in function.parameters), call.args, strict=False)
    return [*by_place, *((keyword.arg, keyword.value) for keyword in call.keywords if keyword.arg)]


def _names_at_home(function: Function) -> list[str]:
    home, name = function.module, function.name
    holders = [owner.name for owner in home.classes.values() if home.holds(owner, name)]
    return [name, *holders, *home.globals_with(name)]


def spellings(function: Function, module: Module) -> set[str]:
    """The names by which a module may come to it."""
    words = set(_names_at_home(function))
    words |= {name for name, imports in module.imports.items() if imports[0].name in words}
    for _ in range(2):  # a table may be made from a list
        words |= {held for w in words for held in module.globals_with(w) + module.fields_with(w)}
    return words


def _is_passed_over(root: Root) -> bool:
    """Whether it is `scale_v1` in a module that says `scale = scale_v2`."""
    chosen = {alias: last_name(value) for alias, value in root.module.globals.items()}
    variants = {
        name for alias, name in chosen.items() if name.startswith(alias) and root.name.startswith(alias)
    }
    return root.name not in variants and not variants.isdisjoint(root.module.named)


def _methods_called(function: Function) -> list[str]:
    """On something that it has looked up: the `run` of `table[key].run(x)`, or of `chosen.run(x)`."""
    callees = (node.func for node in function.nodes if isinstance(node, ast.Call))
    return [callee.attr for callee in callees if isinstance(callee, ast.Attribute)]


def _applies_with(caller: Function, launcher: Function) -> bool:
    """Whether it hands the launcher to an autograd function, as one of its passes."""
    calls = (n for n in caller.nodes if isinstance(n, ast.Call)) if "apply" in caller.words else ()
    return any(last_name(c.func) == "apply" and launcher.name in map(last_name, c.args) for c in calls)


def declared(function: Function) -> Root | None:
    """The autograd function or the custom op that it is, is a pass of, or is the factory of."""
    owner = function.owner
    if owner and is_autograd(owner):
        methods = (f for f in function.module.functions.values() if f.owner is owner)
        return Root(owner.name, tuple(methods), owner.lineno)
    if passes := function.module.passes.get(function):
        return Root(passes[0].name, passes, passes[0].node.lineno)
    if any(_REGISTERS_AN_OP.search(ast.unparse(each)) for each in function.node.decorator_list):
        return Root.of(function)
    return Root.of(function) if _HAS_A_GRADIENT.search(function.text) else None
