"""From a package's inner launchers up to the functions that it exports, which are what users call."""

import ast
from collections.abc import Callable, Iterator, Sequence

from rewriters.inputs import Memo
from rewriters.python.calls import Calls, Root, declared
from rewriters.python.modules import Function, references_in
from rewriters.python.project import Project

_FURTHEST_EXPORT = 4  # in calls


class Exports:
    def __init__(self, project: Project, calls: Calls) -> None:
        self._project, self._calls = project, calls
        self._above = Memo(project.inputs, self._exports_above)

    def serving(self, root: Root) -> list[Root]:
        """The nearest exported functions that lead to an inner root, or else the root itself."""
        first = root.functions[0]
        is_inner = first.owner is None and (first.is_private or not declared(first))
        return (is_inner and self._above[first]) or [root]

    def back_ends(self, root: Root) -> list[Root]:
        """The launchers that a plain function chooses among, if no call of it runs two of them."""
        function, calls = root.functions[0], self._calls
        if function.owner or declared(function) or self._project.is_jit(function):
            return []

        def launchers(node: ast.AST) -> list[Root]:
            roots = (declared(f) or Root.of(f) for f in calls.mentioned_in(function, references_in(node)))
            return [each for each in dict.fromkeys(roots) if calls.reached_from(each, "")]

        found = launchers(function.node)
        if len(found) < 2 or any(self._project.is_jit(each.functions[0]) for each in found):
            return []
        return found if _most_on_a_path(function.node.body, lambda node: len(launchers(node))) == 1 else []

    def alias(self, root: Root, face: str) -> str:
        """The one public function that runs a private one, or an autograd function's wrapper, and no more."""
        if face.startswith("_") and not root.functions[0].owner:
            return self._public_caller(root.functions[0]) or face
        calls, own = self._calls, {*self._calls.reached_from(root, face)}
        wrappers = root.module.named.get(face, ()) if root.functions[0].owner else ()
        above = (each for wrapper in wrappers for each in self._above[wrapper])
        alike = {each.name for each in above if {*calls.reached_from(each, "")} == own}
        return alike.pop() if len(alike) == 1 else face

    def _public_caller(self, function: Function) -> str:
        project, calls = self._project, self._calls
        # A package looks its back ends up by name, in a function of that name.
        package = f"{function.module.path.rpartition('/')[0]}/__init__.py"
        fronts = [
            f
            for m in project.readable(filter(project.has, [package]))
            for f in m.named.get(function.name, ())
        ]
        callers = {caller for each in (function, *fronts) for caller in calls.callers(each)} - {*fronts}
        public = [caller for caller in callers if not caller.is_private]
        if len(public) != 1 or public[0].owner:
            return ""
        others = {*calls.reached_from(Root.of(public[0]), "")} - {*calls.reached_from(Root.of(function), "")}
        return "" if others else public[0].name

    def _exports_above(self, launcher: Function) -> list[Root]:
        found: list[Function] = []
        seen, level = {launcher}, [launcher]
        for _ in range(_FURTHEST_EXPORT + 1):
            found += filter(self.is_exported, level)
            callers = (
                caller
                for callee in level
                for caller in (self._calls.callers(callee) if callee not in found else ())
                if caller.owner is None and callee not in self._calls.mentioned_in(caller, _stored_by(caller))
            )
            level = [caller for caller in dict.fromkeys(callers) if caller not in seen]
            seen.update(level)
        return [] if launcher in found else [Root.of(f) for f in found if not self._builds_a_model(f)]

    def is_exported(self, function: Function) -> bool:
        """Whether a package's `__init__` defines it or imports it, as a public name."""
        project, home = self._project, function.module
        paths = [home.path, *project.importing(function.name), *project.importing(home.stem)]
        for package in project.readable(path for path in paths if path.endswith("__init__.py")):
            aliases = (name for name, imports in package.imports.items() if imports[0].name == function.name)
            public = (name for name in (function.name, *aliases) if package.offers(name))
            if any(project.lookup(package, name) is function for name in public):
                return True
        return False

    def _builds_a_model(self, function: Function) -> bool:
        """What makes or runs layers is an application, with many operations in it."""
        classes = (
            self._project.resolve(function.module, n) for n in function.nodes if isinstance(n, ast.Call)
        )
        forwards = (self._project.member(each, "forward") for each in classes)
        return any(isinstance(each, Function) and each.is_bound for each in forwards)


def _stored_by(function: Function) -> Iterator[ast.expr]:
    """What it puts in an object for others to call, as a patch does."""
    for node in function.nodes:
        match node:
            case ast.Assign([ast.Attribute() | ast.Subscript()], value):
                yield value
            case ast.Call(ast.Name("setattr"), [_, _, value]):
                yield value


def _most_on_a_path(body: Sequence[ast.stmt], count: Callable[[ast.AST], int], after: int = 0) -> int:
    for statement in reversed(body):
        if isinstance(statement, ast.If):
            after = max(_most_on_a_path(arm, count, after) for arm in (statement.body, statement.orelse))
        else:
            after = count(statement) + (0 if isinstance(statement, ast.Return | ast.Raise) else after)
    return after
