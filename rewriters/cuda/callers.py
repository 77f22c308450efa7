"""Finds the ways in which a function is reached: through its callers, up to a launch."""

import re

from rewriters.cuda.macros import spellings
from rewriters.cuda.project import Project
from rewriters.cuda.units import Function
from rewriters.inputs import Memo

_LONGEST_CHAIN = 5
_MOST_CHAINS = 3
_MOST_FILES = 3


class Callers:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._callers = Memo(project.inputs, self._of)

    def chains(self, function: Function) -> list[list[Function]]:
        """Each starts at the outermost caller that can tell something of the sizes or types."""
        done: list[list[Function]] = []
        pending = [[function]]
        while pending and len(done) < _MOST_CHAINS:
            chain = pending.pop()
            first = chain[0]
            wanted = first.on_device or (
                bool(first.place.template) and (len(chain) == 1 or chain[1].on_device)
            )
            callers = self._callers[first] if wanted and len(chain) < _LONGEST_CHAIN else []
            longer = [[caller, *chain] for caller in callers if caller not in chain]
            pending += reversed(longer[:_MOST_CHAINS])
            if not longer and len(chain) > 1:
                done.append(chain)
        return done

    def _of(self, callee: Function) -> list[Function]:
        home = callee.place.unit.path
        return self._in(home, callee) or self._elsewhere(home, callee) if callee.name.isidentifier() else []

    def _elsewhere(self, home: str, callee: Function) -> list[Function]:
        mentions = [path for path in self._project.mentioning(callee.name, home) if path != home]
        including = [path for path in mentions[: 4 * _MOST_FILES] if home in self._project.closure(path)]
        return [caller for path in including[:_MOST_FILES] for caller in self._in(path, callee)]

    def _in(self, path: str, callee: Function) -> list[Function]:
        unit = self._project.unit(path)
        if unit is not callee.place.unit and any(_is_overload(f, callee) for f in unit.functions):
            return []  # it has a function of its own by that name
        names = "|".join(map(re.escape, sorted(spellings(unit, callee.name))))
        word = re.compile(rf"\b(?:{names})\b".encode())
        callers = {
            function.syntax.start_byte: function
            for function in reversed(unit.functions)
            if function.body and not _is_overload(function, callee) and word.search(function.body.text or b"")
        }
        return [callers[start] for start in sorted(callers)]


def _is_overload(function: Function, callee: Function) -> bool:
    """A launcher may well have its kernel's name."""
    return function.name == callee.name and function.is_kernel == callee.is_kernel
