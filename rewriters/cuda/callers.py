"""Finds the ways in which a function is reached: through its callers, up to a launch."""

import re
from collections.abc import Callable, Iterator

from rewriters.cuda.files import HEADER_SUFFIXES
from rewriters.cuda.source.macros import spellings
from rewriters.cuda.source.project import Project
from rewriters.cuda.source.units import Function
from rewriters.cuda.walk.slicing import Chain
from rewriters.inputs import Memo

_LONGEST_CHAIN = 24
_MOST_CHAINS = 32
_MOST_FILES = 12
_CAPS_A_SIZE = re.compile(rb"(?:CHECK|ASSERTM?|assert)\s*\([^;]*?(?:<=|\s<\s)\s*(?:\d\d|[A-Z_]{3}|k[A-Z])")
_QUERY = re.compile(rb"(?:Occupancy|Func[GS]et)\w+\s*\([^;{}]*")


class Callers:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._callers = Memo(project.inputs, self._of)
        self._wrappers = Memo(project.inputs, self._wrappers_of)

    def chains(self, function: Function, may_matter: Callable[[Chain], bool]) -> Iterator[Chain | str]:
        """Each starts at the outermost caller that can tell something of the sizes or types.

        `may_matter` is asked of each as it grows. Text in place of a chain says that some are left out.
        """
        pending: list[Chain] = [(function,)]
        done = 0
        while pending:
            chain = pending.pop()
            first = chain[0]
            wanted = first.on_device or bool(first.place.template and (len(chain) == 1 or chain[1].on_device))
            # In a program of its own, `main` says how large the sizes are.
            wanted |= "main" in first.place.unit.members.functions and first.name != "main"
            callers, are_all = self._callers[first] if wanted else (self._wrappers[first], True)
            longer = [(caller, *chain) for caller in callers if caller not in chain]
            if longer and len(chain) == _LONGEST_CHAIN:
                yield f"its callers are nested more than {_LONGEST_CHAIN} deep"
                longer = []
            if not are_all:
                yield f"more than {_MOST_FILES} files use `{first.name}`"
            open_ways = [each for each in longer if may_matter(each)]
            pending += reversed(open_ways)
            if not open_ways and len(chain) > 1:
                if not (longer and first.on_device):
                    yield chain
                if (done := done + 1) == _MOST_CHAINS and pending:
                    yield f"more than {_MOST_CHAINS} chains of calls lead to it"
                    return

    def _of(self, callee: Function) -> tuple[list[Function], bool]:
        """Those in its own file come first. The flag says that these are all."""
        home = callee.place.unit.path
        if not callee.named_by.isidentifier():
            return [], True
        own = self._in(home, callee)
        if own and not home.endswith(HEADER_SUFFIXES):
            return own, True
        mentions = [path for path in self._project.mentioning(callee.named_by, home) if path != home]
        # A kernel's launch may see only its prototype.
        shown = {home, *(path for path in mentions if callee.is_kernel and self._declares(path, callee))}
        including = [path for path in mentions if not shown.isdisjoint(self._project.closure(path))]
        others = [caller for path in including[:_MOST_FILES] for caller in self._in(path, callee)]
        return own + others, len(including) <= _MOST_FILES

    def _wrappers_of(self, launcher: Function) -> list[Function]:
        """Those that hand it their tensors as pointers, if each first checks that a size is small."""
        if (
            b"Tensor" in launcher.parameter_words
            or b"<<<" not in launcher.code
            or not launcher.name.isidentifier()
        ):
            return []
        paths = self._project.mentioning(launcher.name, launcher.place.unit.path)
        callers = [each for path in paths[:_MOST_FILES] for each in self._in(path, launcher)]
        are_all = len(paths) <= _MOST_FILES and all(b"Tensor" in each.parameter_words for each in callers)
        return callers if are_all and all(_CAPS_A_SIZE.search(each.code) for each in callers) else []

    def _declares(self, path: str, kernel: Function) -> bool:
        prototype = rb"__global__[^;{}]*\b%s\s*\([^;{}]*;" % re.escape(kernel.name.encode())
        return re.search(prototype, self._project.source(path)) is not None

    def _in(self, path: str, callee: Function) -> list[Function]:
        unit = self._project.unit(path)
        if unit is not callee.place.unit and any(_is_overload(f, callee) for f in unit.functions):
            return []  # it has a function of its own by that name
        naming = reversed(unit.naming(spellings(unit, callee.named_by)))
        callers = {
            each.syntax.start_byte: each
            for each in naming
            if not (_is_overload(each, callee) or _only_asks_about(each, callee))
        }
        return [callers[start] for start in sorted(callers)]


def _only_asks_about(function: Function, callee: Function) -> bool:
    """As a query of a kernel's occupancy or attributes does, which launches nothing."""
    word = re.compile(rb"\b%s\b" % re.escape(callee.name.encode()))
    return bool(
        callee.is_kernel and word.search(function.code) and not word.search(_QUERY.sub(b"", function.code))
    )


def _is_overload(function: Function, callee: Function) -> bool:
    """A launcher may well have its kernel's name."""
    return function.named_by == callee.named_by and function.is_kernel == callee.is_kernel
