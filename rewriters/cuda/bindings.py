"""Follows a launcher's callers up to the function that is bound to Python."""

import re

from rewriters.cuda.files import HEADER_SUFFIXES
from rewriters.cuda.source.macros import spellings
from rewriters.cuda.source.project import Project
from rewriters.cuda.source.syntax import path_of
from rewriters.cuda.source.units import Function, Unit
from rewriters.inputs import Memo

_MOST_FILES = 12  # a name that more files use is a library's, or is common
_MOST_CALLERS = 16
_MODULES = ("PYBIND11_MODULE", "TORCH_LIBRARY", "TORCH_LIBRARY_FRAGMENT", "TORCH_LIBRARY_IMPL")
_QUOTED = rb'("[^"\n]*")(?:\s*"[^"\n]*")*\s*,'
# A name in quotes, and then the function itself or a lambda that calls it.
_BINDS = _QUOTED + (
    rb'(?:[^;{}"]{0,200}?\b%(name)s\s*(?:<[^;(){}]*>\s*)?[,)]'
    rb"|\s*\[[^\]]*\]\s*\([^;{}]*\{(?:[^{}]|\{[^{}]*\}){0,2000}?\b%(name)s\s*[(<])"
)
_REGISTERS = rb"(?:%s)\([^;{}]{0,200}?\b%s\s*(?:<[^;(){}]*>\s*)?[,)]"
_NAMES_ITS_ARGUMENT = re.compile(r"\b(?:def|impl|op)\s*\(\s*#")
AUTOGRAD = ("forward", "backward")


class Bindings:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._callers = Memo(project.inputs, self._callers_of)

    def nearest(self, launcher: Function) -> list[Function]:
        """The bound functions that are the fewest calls away from it."""
        level, seen = [launcher], {launcher}
        while level and len(seen) <= _MOST_CALLERS:
            if bound := list(filter(self._is_bound, level)):
                return bound
            level = list(dict.fromkeys(c for f in level for c in self._callers[f] if c not in seen))
            seen.update(level)
        return []

    def is_left_out(self, launcher: Function) -> bool:
        """Whether the tree has bindings, and nothing but functions that are left out too names it."""
        functions = [launcher]
        for function in functions:
            if len(functions) > _MOST_CALLERS or self._may_be_used_unseen(function):
                return False
            functions += (caller for caller in self._callers[function] if caller not in functions)
        return any(self._project.mentioning(word, launcher.place.unit.path) for word in _MODULES)

    def names(self, function: Function) -> tuple[str, ...]:
        """Those that it is bound under."""
        found, name = [], re.escape(function.name.encode())
        for unit in self._units_handing_on(function):
            for bound in re.finditer(_BINDS % {b"name": name}, unit.code):
                quoted = re.match(rb'"(?:\w+::)?(\w+)[(."]', unit.source[slice(*bound.span(1))])
                found += [quoted[1].decode()] if quoted else []
            macros = [own for own, each in unit.macros.items() if _NAMES_ITS_ARGUMENT.search(each[0].body)]
            if macros and re.search(_REGISTERS % ("|".join(macros).encode(), name), unit.code):
                found.append(function.name)
        return tuple(dict.fromkeys(found))

    def _units_handing_on(self, function: Function) -> list[Unit]:
        """Parsing is costly, so a file must first show a sign of a binding."""
        name, sources = re.escape(function.name.encode()), self._project.source
        sign = re.compile(rb"\b%s\s*(?:<[^;(){}]*>\s*)?[,)]|\.def\s*\(" % name)
        paths = [] if _is_autograd(function) else self._files(function)
        return [self._project.unit(path) for path in paths if sign.search(sources(path))]

    def _files(self, function: Function) -> list[str]:
        is_named = function.name.isidentifier()
        paths = self._project.mentioning(function.name, function.place.unit.path) if is_named else []
        return paths if len(paths) <= _MOST_FILES else []

    def _is_bound(self, function: Function) -> bool:
        registers = re.compile(_REGISTERS % (rb"(?:REGISTER|EXPORT)\w*", re.escape(function.name.encode())))
        units = self._units_handing_on(function)
        return any(registers.search(unit.code) for unit in units) or bool(self.names(function))

    def _callers_of(self, callee: Function) -> list[Function]:
        if callee.place.record and _is_autograd(callee):
            applies = re.compile(rb"\b%s\s*::\s*apply\b" % re.escape(callee.place.record.name.encode()))
            return [each for each in callee.place.unit.functions if applies.search(each.code)]
        callers: dict[tuple[str, int], Function] = {}
        for unit in map(self._project.unit, self._files(callee)):
            namesakes = [f for f in unit.functions if f.name == callee.name]
            if namesakes and unit is not callee.place.unit and not _is_method(callee):
                continue  # it has a function of its own by that name
            names = "|".join(map(re.escape, sorted(spellings(unit, callee.name))))
            before = r"[.>]" if _is_method(callee) and unit is not callee.place.unit else r"(?<![.>])"
            call = re.compile(rf"{before}\b(?:{names})\s*[(<]".encode())
            for function in unit.functions:
                is_other = function.name != callee.name or _is_method(function) != _is_method(callee)
                if (
                    is_other
                    and function.body
                    and call.search(function.body.text or b"")
                    and not is_hidden(callee, function)
                ):
                    callers.setdefault((unit.path, function.syntax.start_byte), function)
        return [function for function in callers.values() if not function.on_device]

    def _may_be_used_unseen(self, function: Function) -> bool:
        """As a header's, a constructor or C's, or where it is named other than in a declaration or a call."""
        units, name = list(map(self._project.unit, self._files(function))), function.name
        word, record = re.compile(rb"\b%s\b" % re.escape(name.encode())), function.place.record
        is_named_once = sum(len(word.findall(unit.code)) for unit in units) == 1
        is_offered = record or function.place.unit.path.endswith(HEADER_SUFFIXES)
        if not units or (is_offered and not is_named_once) or (record and record.bases):
            return True
        if (
            name in ("main", *(part.name for part in path_of(function.declarator.core)[:-1]))
            or name.isupper()
        ):
            return True
        for unit in units:
            if re.search(rb'##|extern\s*"|\bvirtual\b|\boverride\b', unit.code) or "include/" in unit.path:
                return True
            callers = (each for each in self._callers[function] if each.place.unit is unit)
            tables = (unit.members, *(record.members for record in unit.records))
            known = len({f.syntax.start_byte for table in tables for f in table.functions.get(name, ())})
            if len(word.findall(unit.code)) > known + sum(len(word.findall(f.code)) for f in callers):
                return True
        return False


def is_hidden(callee: Function, caller: Function) -> bool:
    """Whether the caller's namespace declares that name too, and the call names no other."""
    own, name = caller.place.namespace, callee.name
    if not own or callee.place.namespace in (own, ()) or _is_method(callee):
        return False
    namesakes = caller.place.unit.members.functions.get(name, ())
    return any(f.place.namespace == own for f in namesakes) and b"::%s" % name.encode() not in caller.code


def _is_autograd(function: Function) -> bool:
    """Whether it is a half of a C++ autograd function, which its users reach by `apply`."""
    return function.name in AUTOGRAD and b"AutogradContext" in function.parameter_words


def _is_method(function: Function) -> bool:
    return function.place.record is not None or len(path_of(function.declarator.core)) > 1
