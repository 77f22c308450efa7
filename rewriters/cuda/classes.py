"""Finds the methods that share a class's buffers. To mend one of them alone only moves the failure."""

import re

from rewriters.cuda.source.project import Project
from rewriters.cuda.source.syntax import path_of, text
from rewriters.cuda.source.units import Declared, Function, Record, is_constant
from rewriters.cuda.walk.library import HOLDS_ITEMS
from rewriters.inputs import Memo

_MOST_FILES = 12


class Classes:
    def __init__(self, project: Project) -> None:
        self._project = project
        self.sharing = Memo(project.inputs, self._sharing)

    def of(self, method: Function) -> Record | None:
        """Its class, if it uses a buffer that this keeps between calls."""
        record = self._owner(method) if not method.on_device else None
        buffers = _buffers(record) if record else None
        return record if buffers and buffers.search(method.code) else None

    def _owner(self, method: Function) -> Record | None:
        for scope in path_of(method.declarator.core)[-2:-1]:
            units = self._project.declaring(method.place.unit, "type", scope.name)
            return next((r for unit in units for r in unit.records if r.name == scope.name), None)
        return method.place.record

    def _sharing(self, record: Record) -> list[Function]:
        """With its constructors, in an order that does not depend on which file asks."""
        home, project = record.place.unit.path, self._project
        defines = re.compile(rb"\b%s\s*(?:<[^;(){}]*>\s*)?::" % re.escape(record.name.encode()))
        paths = [
            path for path in project.mentioning(record.name, home) if defines.search(project.source(path))
        ]
        return [
            method
            for path in sorted({home, *paths[:_MOST_FILES]})
            for method in project.unit(path).functions
            if self._owner(method) is record and (method.name == record.name or self.of(method))
        ]


def _buffers(record: Record) -> re.Pattern[bytes] | None:
    """None for a functor, whose members are the arguments of one call."""
    names = [name for name, found in record.members.values.items() if _is_a_buffer(found[0])]
    if not (names and record.name) or "operator()" in record.members.functions:
        return None
    return re.compile(rf"\b(?:{'|'.join(map(re.escape, names))})\b".encode())


def _is_a_buffer(field: Declared) -> bool:
    kind = text(field.type).partition("<")[0]
    return bool(field.declarator.pointers or HOLDS_ITEMS.search(kind)) and not (
        field.declarator.array or is_constant(field)
    )
