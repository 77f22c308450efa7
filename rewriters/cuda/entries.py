"""The operation that a C++ function is a part of: its binding, class or launcher, with all that it names."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rewriters.cuda.bindings import AUTOGRAD, Bindings, is_hidden
from rewriters.cuda.classes import Classes
from rewriters.cuda.files import HEADER_SUFFIXES
from rewriters.cuda.plan.signatures import definitions_of
from rewriters.cuda.source.project import Project
from rewriters.cuda.source.syntax import has_word, path_of
from rewriters.cuda.source.units import Function, Record
from rewriters.findings import Confidence, Entry
from rewriters.inputs import Memo
from rewriters.ir.routines import NO_LAUNCH
from rewriters.ranking.importance import is_aside, is_test

_MOST_FUNCTIONS = 150  # past the nearest ones come a library's, which report their own operations


class Entries:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._bindings = Bindings(project)
        self._classes = Classes(project)
        self._wholes = Memo(project.inputs, self._whole)
        self._roots = Memo(project.inputs, self._entry)
        self._launchers = Memo(project.inputs, self._around)
        self._methods = Memo(project.inputs, self._device_methods)
        self._named: Memo[Function, list[Function]] = Memo(
            project.inputs, lambda function: list(self._named_by(function))
        )

    def of(self, chain: Sequence[Function]) -> Entry:
        """`chain` leads from a caller to the function."""
        launcher = next((function for function in reversed(chain) if not function.on_device), chain[0])
        entry = self._launchers[launcher]
        return replace(
            entry,
            functions=tuple(dict.fromkeys([*entry.functions, *map(_place, chain[chain.index(launcher) :])])),
        )

    def _around(self, launcher: Function) -> Entry:
        own = self._roots[launcher]
        bound = [] if launcher.on_device else self._bindings.nearest(launcher)
        root = min(bound, key=lambda each: len(self._roots[each].functions), default=None)
        for record in filter(None, map(self._classes.of, filter(None, (root, launcher)))):
            if whole := self._wholes[record]:
                more = self._roots[root or launcher].functions + own.functions
                return replace(whole, functions=tuple(dict.fromkeys(whole.functions + more)))
        if root:
            entry = self._roots[root]
            return replace(
                entry,
                functions=tuple(dict.fromkeys(entry.functions + own.functions)),
                aside=is_aside(entry.path) or own.aside,
                bound_as=self._bindings.names(root),
            )
        if not (own.doubt or launcher.on_host):  # a helper's other callers say nothing for it
            return replace(own, confidence=Confidence.MEDIUM, doubt=NO_LAUNCH)
        if not (own.doubt or launcher.on_device) and self._bindings.is_left_out(launcher):
            return replace(own, confidence=Confidence.MEDIUM, doubt=f"no binding reaches `{own.name}`")
        return own

    def _whole(self, record: Record) -> Entry | None:
        """A class, if several of its methods share its buffers and one of them reaches the GPU."""
        methods = self._classes.sharing[record]
        if len({method.name for method in methods} - {record.name, f"~{record.name}"}) < 2:
            return None
        parts = [self._roots[method] for method in methods]
        if not (first := next((part for part in parts if not (part.aside or part.doubt)), None)):
            return None
        return replace(
            first,
            name=record.name,
            functions=tuple(dict.fromkeys(place for part in parts for place in part.functions)),
            users=len(self._project.mentioning(record.name, first.path)) - 1,
            bound_as=tuple(
                dict.fromkeys(name for method in methods for name in self._bindings.names(method))
            ),
        )

    def _entry(self, root: Function) -> Entry:
        unit, doubt = root.place.unit, ""
        reached = self._reached_from(root)
        if is_test(unit.path, "" if root.parameters else root.name):
            doubt = f"only `{root.name}` reaches it, which is named like a test"
        elif any(is_test("", name) for name in root.place.namespace):
            doubt = f"only `{root.name}` reaches it, whose namespace is named like a test"
        elif self._is_never_built(root):
            doubt = f"nothing calls `{root.name}`"
        is_called_by_name = root.place.record is None and root.name != "main"
        spelt = [part.name for part in path_of(root.declarator.core)] or [root.name]
        owner = root.place.record.name if root.place.record else ""
        if not owner and re.fullmatch("[a-z]+", "::".join(spelt)):  # one word leans on its namespace
            owner = "".join(root.place.namespace[-1:])
        return Entry(
            "::".join(filter(None, [owner, *spelt])),
            unit.path,
            unit.line(root.syntax.start_byte),
            tuple(dict.fromkeys(map(_place, reached))),
            Confidence.LOW if doubt else Confidence.HIGH,
            doubt,
            aside=is_aside(unit.path) or root.on_device or not any(each.on_device for each in reached),
            users=len(self._project.mentioning(root.name, unit.path)) - 1 if is_called_by_name else 0,
        )

    def _reached_from(self, root: Function) -> dict[Function, None]:
        """An object that one function makes goes to others, whose parameters need not name its type."""
        reached, order, called = {root: None}, [root], set[bytes]()
        waiting: list[Function] = []
        for function in order:
            called |= function.names().methods
            waiting += self._methods[function]
            found = [*self._named[function], *(each for each in waiting if each.name.encode() in called)]
            waiting = [each for each in waiting if each.name.encode() not in called]
            fresh = [each for each in dict.fromkeys(found) if each not in reached]
            reached |= dict.fromkeys(fresh)
            order += fresh[: max(_MOST_FUNCTIONS - len(order), 0)]
        return reached

    def _is_never_built(self, root: Function) -> bool:
        """A static function or a launcher's template that nothing names, in a file that no other includes."""
        unit, name = root.place.unit, re.compile(rb"\b%s\b" % re.escape(root.name.encode()))
        if root.place.record or unit.path.endswith(HEADER_SUFFIXES) or not root.name.isidentifier():
            return False
        in_macro = any(name.search(m.body.encode("latin-1")) for ms in unit.macros.values() for m in ms)
        others = self._project.mentioning(root.name, unit.path)
        is_included = any(unit.path in self._project.closure(path)[1:] for path in others)
        if (
            in_macro
            or b"##" in unit.code
            or any(len(name.findall(variant.text)) > 1 for variant in unit.prepared.variants)
        ):
            return False
        return (has_word(root.syntax, "static") and not is_included) or (
            bool(root.place.template)
            and not root.on_device
            and self._project.naming(root.name, unit.path) == [unit.path]
        )

    def _named_by(self, function: Function) -> Iterator[Function]:
        """What it calls or launches; and what a functor that it names does when it is called."""
        unit = function.place.unit
        called = unit.with_macro_words(set(function.names().functions))
        for word in sorted(called):
            name, record = word.decode(errors="replace"), function.place.record
            tables = [record.members] if record else []
            tables += [other.members for other in self._project.declaring(unit, "function", name)]
            found = [f for table in tables for f in table.functions.get(name, ())]
            if (
                found
                and not function.on_device
                and not any(f.is_defined for f in found)
                and _takes_memory(found[0])
            ):
                found = definitions_of(found[0], self._project)
            yield from (f for f in found if f.is_defined and not is_hidden(f, function))
        ways = ("operator()", *(AUTOGRAD if b"apply" in called else ()))
        for record in self._records_named_by(function):
            yield from (f for way in ways for f in record.members.functions.get(way, ()) if f.is_defined)

    def _device_methods(self, function: Function) -> list[Function]:
        tables = (record.members.functions for record in self._records_named_by(function))
        return [f for table in tables for fs in table.values() for f in fs if f.is_defined and f.on_device]

    def _records_named_by(self, function: Function) -> Iterator[Record]:
        if function.on_device and not function.place.record:
            return
        for word in sorted(function.names().types):
            name = word.decode(errors="replace")
            units = self._project.declaring(function.place.unit, "type", name)
            yield from (record for unit in units for record in unit.records if record.name == name)


def _takes_memory(function: Function) -> bool:
    return any(
        re.search(rb"\*|Tensor|Params|Args", parameter.text or b"") for parameter in function.parameters
    )


def _place(function: Function) -> tuple[str, str]:
    return function.place.unit.path, function.name
