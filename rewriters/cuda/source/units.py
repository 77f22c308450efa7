"""One parsed file: what it declares, its functions, and what in it could not be read."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

from rewriters.cuda.source.prepass import Prepared, Variant, prepare
from rewriters.cuda.source.syntax import (
    Declarator,
    Syntax,
    child,
    declarator,
    has_word,
    items,
    parse,
    path_of,
    remembered,
    text,
)
from rewriters.findings import Span
from rewriters.inputs import Inputs

_RECORDS = ("struct_specifier", "class_specifier", "union_specifier")
_CONTAINERS = ("translation_unit", "declaration_list", "field_declaration_list", "linkage_specification")
_DEFINE = re.compile(rb"#[ \t]*define(?:.*\\\r?\n)*.*")
_KERNEL = re.compile(rb"__global__|_GLOBAL\b|_KERNEL\s")
_DEVICE = re.compile(rb"__device__|_device_inline|DEVICE|\b_?H?DI\b|DINLINE")
_MACRO_CALL = re.compile(rb"([A-Z]\w+)\(\s*$")
_BUILT_IN = re.compile(rb"\b(?:threadIdx|blockIdx)\b")
_CALLED = re.compile(rb"(?<![.>])\b([A-Za-z_]\w*)\s*[(<]")
_METHOD = re.compile(rb"(?:\.|->|::)\s*(?:template\s+)?([A-Za-z_]\w*)\s*[(<]")
_TYPE = re.compile(rb"\b[A-Z]\w*[a-z]\w*|\b\w+(?=<)")
_SHORT_HELPER_BYTES = 700
_RETURNS_AN_OBJECT = re.compile(rb"return\s+(?:\w+::)*(?:make|generate|transform)_(?!int|uint|unsigned)")
_FRACTION = rb"\s*-?(?:\d*\.\d*[1-9]|\d+e-\d)"
_MAKES_A_FRACTION = re.compile(rb"\((\w+)\)%s|\b(\w+)>?\(%s|\b(\w+) \w+ =%s" % ((_FRACTION,) * 3))
_BODY_OR_BRACE = re.compile(rb"\)\s*(?:const\s*)?(?:noexcept\s*)?\{|[{}]")


@dataclass(eq=False, slots=True)
class Place:
    """Where something is declared."""

    unit: Unit
    namespace: tuple[str, ...] = ()
    record: Record | None = None
    template: tuple[Syntax, ...] = ()  # its own template parameters


@dataclass(eq=False, slots=True)
class Declared:
    """An alias, a variable, a field or an enumerator."""

    place: Place
    statement: Syntax
    type: Syntax | None
    declarator: Declarator
    value: Syntax | None = None


@dataclass(eq=False)
class Members:
    types: dict[str, list[Declared | Record]] = field(default_factory=dict)
    values: dict[str, list[Declared]] = field(default_factory=dict)
    functions: dict[str, list[Function]] = field(default_factory=dict)


@dataclass(eq=False)
class Record:
    place: Place
    name: str
    bases: list[Syntax]
    members: Members = field(default_factory=Members)


class Names(NamedTuple):
    """What the words of a body seem to be, before any is looked up."""

    functions: frozenset[bytes]
    types: frozenset[bytes]
    methods: frozenset[bytes]


@dataclass(eq=False)
class Function:
    place: Place
    syntax: Syntax
    declarator: Declarator
    _body: Syntax | None

    @property
    def body(self) -> Syntax | None:
        """None for a prototype."""
        self.place.unit.note(f"body {self.name}")
        return self._body

    @property
    def is_defined(self) -> bool:
        return self._body is not None

    def names(self) -> Names:
        self.place.unit.note(f"calls {self.name}")
        return self._names

    @cached_property
    def _names(self) -> Names:
        body = (self._body.text if self._body else None) or b""
        return Names(*(frozenset(pattern.findall(body)) for pattern in (_CALLED, _TYPE, _METHOD)))

    @cached_property
    def name(self) -> str:
        return self.declarator.name or "(unnamed)"

    @property
    def named_by(self) -> str:
        """What its users write. A functor's call operator goes by its class."""
        return self.place.record.name if self.name == "operator()" and self.place.record else self.name

    @cached_property
    def parameters(self) -> list[Syntax]:
        listed = items(child(self.declarator.function, "parameters"))
        return [parameter for parameter in listed if text(parameter) != "void"]

    def takes(self, count: int) -> bool:
        kinds = [parameter.type for parameter in self.parameters]
        required = kinds.count("parameter_declaration")
        return required <= count and (count <= len(kinds) or "variadic_parameter_declaration" in kinds)

    @cached_property
    def parameter_words(self) -> frozenset[bytes]:
        """Its parameters' names, among other words."""
        listed = child(self.declarator.function, "parameters")
        return frozenset(re.findall(rb"\w+", listed.text or b"") if listed else ())

    @cached_property
    def gives_a_scalar_quickly(self) -> bool:
        """Whether it is a short helper, and no factory of tuples or other objects."""
        body = (self._body.text if self._body else None) or b""
        variadic = any("variadic" in parameter.type for parameter in self.parameters)
        return len(body) < _SHORT_HELPER_BYTES and not variadic and not _RETURNS_AN_OBJECT.search(body)

    @cached_property
    def float_types(self) -> set[str]:
        """The types to which it converts a fraction, as in `T(0.5)`."""
        return {b"".join(names).decode() for names in _MAKES_A_FRACTION.findall(self.code)}

    @cached_property
    def outputs(self) -> dict[int, str]:
        """The parameters that it can write to by reference, by position."""
        found = ((declarator(child(each, "declarator")), each) for each in self.parameters)
        return {i: d.name for i, (d, each) in enumerate(found) if d.reference and not has_word(each, "const")}

    @cached_property
    def returns(self) -> Syntax | None:
        trailing = [part for part in items(self.declarator.function) if part.type == "trailing_return_type"]
        return trailing[0].named_children[0] if trailing else child(self.syntax, "type")

    @property
    def code(self) -> bytes:
        """As written, with every `#if` arm."""
        self.place.unit.note(f"body {self.name}")
        return self._code

    @cached_property
    def _code(self) -> bytes:
        return self.place.unit._prepared.code[self.syntax.start_byte : self.syntax.end_byte]

    @cached_property
    def _head(self) -> bytes:
        code, start = self.place.unit._prepared.code, self.syntax.start_byte
        earliest = max(start - 400, 0)
        defined = (each.end() for each in _DEFINE.finditer(code, earliest, start))
        begin = max(earliest, *defined, *(code.rfind(mark, earliest, start) for mark in (b";", b"}", b"{")))
        return code[begin : (self.declarator.core or self.syntax).start_byte]

    @cached_property
    def is_kernel(self) -> bool:
        call = _MACRO_CALL.search(self._head)
        macros = self.place.unit.prepared.macros.get(call[1].decode(), []) if call else []
        return bool(_KERNEL.search(self._head)) or any("__global__" in macro.body for macro in macros)

    @cached_property
    def on_device(self) -> bool:
        return self.is_kernel or bool(_DEVICE.search(self._head) or _BUILT_IN.search(self._code))

    @property
    def on_host(self) -> bool:
        return not self.on_device or b"__host__" in self._head or b"HOST_DEVICE" in self._head

    @property
    def broken(self) -> bool:
        return any(part is not None and part.has_error for part in (self.body, self.declarator.function))


class Unit:
    """To hold one is to depend on its outline. What reads a body, the text or a position notes that too."""

    def __init__(self, path: str, source: bytes, inputs: Inputs | None = None) -> None:
        self.path, self._source, self._prepared = path, source, prepare(source)
        self._inputs = inputs or Inputs()
        self.note = partial(self._inputs.part, path)
        self.macros = self._prepared.macros
        self.members = Members()
        self.records: list[Record] = []
        self.functions: list[Function] = []  # with a body; one that spans `#if` arms, once for each variant
        self.unread: set[int] = set()  # offsets of function bodies that the parser did not recognise
        self._known_records: dict[int, Record] = {}
        for variant in self._prepared.variants:
            self._index(variant)

    @property
    def prepared(self) -> Prepared:
        self.note("file")
        return self._prepared

    @property
    def source(self) -> bytes:
        self.note("file")
        return self._source

    @property
    def code(self) -> bytes:
        return self.prepared.code

    def naming(self, names: set[str]) -> list[Function]:
        """The functions whose bodies hold one of these words."""
        self._inputs.noted.update(f"word {name}" for name in names)
        word = re.compile(rf"\b(?:{'|'.join(map(re.escape, names))})\b".encode())
        return [
            each
            for each in self.functions
            if each._body and word.search(each._body.text or b"") and each.body
        ]

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer(rb"\r\n?|\n", self.source))]

    @cached_property
    def _macro_words(self) -> dict[bytes, set[bytes]]:
        return {
            name.encode("latin-1"): {w for m in macros for w in re.findall(rb"\w+", m.body.encode("latin-1"))}
            for name, macros in self.macros.items()
        }

    def with_macro_words(self, words: set[bytes]) -> set[bytes]:
        """Adds the words that the file's own macros among them expand to."""
        macros = self._macro_words
        pending = list(macros.keys() & words) if macros else []
        while pending:
            new = macros[pending.pop()] - words
            words |= new
            pending += macros.keys() & new
        return words

    def line(self, offset: int) -> int:
        self.note("file")
        return bisect_right(self._line_starts, offset)

    def span(self, start: int, end: int) -> Span:
        return Span(*self._position(start), *self._position(end))

    def span_of(self, node: Syntax) -> Span:
        return self.span(node.start_byte, node.end_byte)

    def _position(self, offset: int) -> tuple[int, int]:
        line = self.line(offset)
        before = self.source[self._line_starts[line - 1] : offset].decode(errors="surrogateescape")
        return line, len(before.removeprefix("\ufeff")) + 1

    @property
    def newline(self) -> str:
        return "\r\n" if b"\r\n" in self.source else "\n"

    def gap_before(self, node: Syntax) -> str:
        """The line break and the indentation before it, or a space where it does not begin its line."""
        start = self._line_starts[self.line(node.start_byte) - 1]
        indent = self.source[start : node.start_byte]
        newline = b"\r\n" if self.source.endswith(b"\r\n", 0, start) else self.source[start - 1 : start]
        return " " if indent.strip() else (newline + indent).decode()

    @cached_property
    def _by_start(self) -> dict[int, list[Function]]:
        found: dict[int, list[Function]] = {}
        for function in self.functions:
            found.setdefault(function.syntax.start_byte, []).append(function)
        return found

    def variants_of(self, function: Function) -> list[Function]:
        return self._by_start[function.syntax.start_byte]

    def written(self, node: Syntax) -> str:
        """On one line, without comments."""
        return " ".join(self.code[node.start_byte : node.end_byte].decode(errors="replace").split())

    def _index(self, variant: Variant) -> None:
        pending = [(parse(variant.text), Place(self))]
        while pending:
            node, place = pending.pop()
            if any(start < node.end_byte and node.start_byte < end for start, end in variant.new):
                pending += reversed(list(self._visit(node, place)))

    def _visit(self, node: Syntax, place: Place) -> Iterator[tuple[Syntax, Place]]:
        kind = node.type
        members = place.record.members if place.record else self.members
        if kind in _CONTAINERS or kind in ("ERROR", "friend_declaration", "labeled_statement"):
            if kind == "ERROR":
                self._note_unread(node)
            yield from ((part, place) for part in node.named_children)
        elif kind == "namespace_definition":
            inner = (*place.namespace, *re.findall(r"\w+", text(child(node, "name"))))
            yield from ((part, Place(self, inner)) for part in items(child(node, "body")))
        elif kind == "template_declaration":
            generic = replace(place, template=(*place.template, *items(child(node, "parameters"))))
            yield from ((part, generic) for part in node.named_children[1:])
        elif kind in _RECORDS:
            yield from self._record(node, place, members)
        elif kind == "enum_specifier":
            for item in items(child(node, "body")):
                declared = Declared(place, item, None, declarator(child(item, "name")), child(item, "value"))
                members.values.setdefault(declared.declarator.name, []).append(declared)
        elif kind == "alias_declaration":
            alias = Declared(place, node, child(node, "type"), Declarator(None))
            members.types.setdefault(text(child(node, "name")), []).append(alias)
        elif kind in ("function_definition", "declaration", "field_declaration", "type_definition"):
            if (specifier := child(node, "type")) and child(specifier, "body"):
                yield specifier, place
            self._declare(node, place, members)
        elif node.named_child_count:
            self._note_unread(node)

    def _record(self, node: Syntax, place: Place, members: Members) -> Iterator[tuple[Syntax, Place]]:
        if (body := child(node, "body")) is None:
            return
        if node.start_byte not in self._known_records:
            named = path_of(child(node, "name") or child(node.parent, "declarator"))
            clauses = [part for part in node.named_children if part.type == "base_class_clause"]
            bases = [base for clause in clauses for base in items(clause) if path_of(base)]
            record = self._known_records[node.start_byte] = Record(
                place, named[-1].name if named else "", bases
            )
            self.records.append(record)
            members.types.setdefault(record.name, []).append(record)
        yield body, Place(self, place.namespace, self._known_records[node.start_byte])

    def _declare(self, node: Syntax, place: Place, members: Members) -> None:
        specifier, body = child(node, "type"), child(node, "body")
        for part in node.children_by_field_name("declarator"):
            found = declarator(part)
            if node.type == "type_definition":
                # A record without a name is already known by the typedef's.
                if not child(specifier, "body") or text(child(specifier, "name")) not in ("", found.name):
                    members.types.setdefault(found.name, []).append(Declared(place, node, specifier, found))
            elif found.function or part.type == "operator_cast":
                function = Function(place, node, found, body)
                members.functions.setdefault(function.name, []).append(function)
                if body is not None:
                    self.functions.append(function)
                    return
            else:
                value = found.value or child(node, "default_value")
                members.values.setdefault(found.name, []).append(
                    Declared(place, node, specifier, found, value)
                )
        if body is not None or node.has_error:
            self._note_unread(node, skip=specifier)

    def _note_unread(self, node: Syntax, skip: Syntax | None = None) -> None:
        code = bytearray(node.text or b"")
        if code.startswith(b"concept"):
            return
        read = [p for p in node.named_children if p == skip or (node.is_error and _is_indexed(p))]
        for part in read:
            start, end = part.start_byte - node.start_byte, part.end_byte - node.start_byte
            code[start:end] = b" " * (end - start)
        depth = 0
        for match in _BODY_OR_BRACE.finditer(code):
            if depth:
                depth += -1 if match[0] == b"}" else 1
            elif match[0].startswith(b")"):
                self.unread.add(node.start_byte + match.start())
                depth = 1


def _is_indexed(node: Syntax) -> bool:
    return node.type in ("function_definition", "template_declaration", "namespace_definition", *_RECORDS)


@remembered
def is_constant(declared: Declared) -> bool:
    """Whether it is a constant of the program, and no part of an object."""
    statement = declared.statement
    words = (b"static", b"constexpr") if declared.place.record else (b"const", b"constexpr")
    return statement.type == "enumerator" or any(part.text in words for part in statement.children[:4])
