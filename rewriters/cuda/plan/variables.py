"""Where a function's variables are declared and used."""

import re
from bisect import bisect_left
from functools import cached_property

from rewriters.cuda.source.project import Project
from rewriters.cuda.source.syntax import Syntax, child, enclosing, items, matches, sides, text
from rewriters.cuda.walk.trace import Trace

_SCOPES = (
    *("compound_statement", "for_statement", "for_range_loop", "if_statement", "while_statement"),
    *("switch_statement", "lambda_expression", "function_definition"),
)
_WORD = re.compile(r"[A-Za-z_]\w*")
_NAME = re.compile(rb"(?<![.\w])(?<!->)[A-Za-z_]\w*")


def statement_of(core: Syntax) -> Syntax:
    return next((node for node in enclosing(core) if not node.type.endswith("declarator")), core)


def first_value(core: Syntax) -> Syntax | None:
    value = child(core.parent, "value") if core.parent and core.parent.type == "init_declarator" else None
    listed = value is not None and value.type in ("argument_list", "initializer_list")
    return next(iter(items(value)), None) if listed else value


def _scope_of(core: Syntax) -> Syntax:
    return next((node for node in enclosing(core) if node.type in _SCOPES), core)


class Variables:
    """A variable is known by its `core`: the name in its declaration."""

    def __init__(self, trace: Trace, project: Project) -> None:
        self._function, self._project = trace.target, project
        self.declarations: dict[Syntax, Syntax] = {}  # of each use
        self.uses: dict[Syntax, list[Syntax]] = {core: [] for core in trace.declared}
        self._read: set[int] = set()
        in_scope: dict[bytes | None, list[tuple[int, Syntax]]] = {}
        for name in matches(trace.target.syntax, "[(identifier) (field_identifier)] @it"):
            self._read.add(name.start_byte)
            cores = in_scope.setdefault(name.text, [])
            while cores and cores[-1][0] <= name.start_byte:
                cores.pop()
            if name in self.uses:
                cores.append((_scope_of(name).end_byte, name))
            elif cores and name.type == "identifier":
                self.declarations[name] = cores[-1][1]
                self.uses[cores[-1][1]].append(name)

    def sources(self, core: Syntax) -> list[Syntax]:
        """The values that it is given, or that are added to it."""
        writes = (use.parent for use in self.uses[core] if use.parent and use == child(use.parent, "left"))
        later = (sides(write)[1] for write in writes if write.type == "assignment_expression")
        return list(filter(None, [first_value(core), *later]))

    def is_stepped(self, core: Syntax) -> bool:
        return any(use.parent and use.parent.type == "update_expression" for use in self.uses[core])

    def is_unused(self, core: Syntax) -> bool:
        return self.uses.get(core) == [] and not self.may_have_hidden_uses(core)

    def may_have_hidden_uses(self, core: Syntax) -> bool:
        """In a macro, in `asm` or in another `#if` arm."""
        if offsets := self._unread.get(text(core)):
            scope = _scope_of(core)
            return bisect_left(offsets, scope.start_byte) < bisect_left(offsets, scope.end_byte)
        return False

    @cached_property
    def _unread(self) -> dict[str, list[int]]:
        """Where each word stands, or comes out of a macro, that is no name in the syntax tree."""
        found: dict[str, list[int]] = {}
        expanded: dict[str, set[str]] = {}
        for match in _NAME.finditer(self._function.code):
            word, offset = match[0].decode(), self._function.syntax.start_byte + match.start()
            if word not in expanded:
                expanded[word] = self._inside_macro(word)
            for name in expanded[word] if offset in self._read else (word, *expanded[word]):
                found.setdefault(name, []).append(offset)
        return found

    def _inside_macro(self, name: str) -> set[str]:
        pending, found = [name], set[str]()
        while pending:
            for macro in self._project.macro(self._function.place.unit, pending.pop()):
                new = set(_WORD.findall(macro.body)) - set(macro.parameters or ()) - found
                found |= new
                pending += sorted(new)
        return found
