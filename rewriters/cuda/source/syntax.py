"""tree-sitter's syntax trees, and the readings of them that every other module needs."""

from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from itertools import takewhile
from typing import NamedTuple, TypeVar, cast

import tree_sitter
import tree_sitter_cuda

Syntax = tree_sitter.Node

_NAMES = ("identifier", "field_identifier", "type_identifier", "namespace_identifier", "primitive_type")
_ARITHMETIC = ("binary_expression", "parenthesized_expression", "conditional_expression")
_TEMPLATES = ("template_type", "template_function", "template_method")
_PRODUCTS = """[(binary_expression operator: "*") (assignment_expression operator: "*=")
  (binary_expression operator: "<<" right: (number_literal))] @it"""

_Reading = TypeVar("_Reading", bound=Callable[..., object])
_cache_clearers: list[Callable[[], None]] = []


def remembered(reading: _Reading) -> _Reading:
    """Caches a reading of syntax. A node keeps its whole tree alive, so `forget_readings` must follow."""
    cached = lru_cache(maxsize=16_384)(reading)
    _cache_clearers.append(cached.cache_clear)
    return cast(_Reading, cached)


def forget_readings() -> None:
    for clear in _cache_clearers:
        clear()


@cache
def _grammar() -> tree_sitter.Language:
    return tree_sitter.Language(tree_sitter_cuda.language())


@cache
def _query(pattern: str) -> tree_sitter.Query:
    return tree_sitter.Query(_grammar(), pattern)


def parse(code: bytes) -> Syntax:
    return tree_sitter.Parser(_grammar()).parse(code).root_node


@remembered
def matches(root: Syntax, pattern: str) -> list[Syntax]:
    """What a query captures as `@it`, in the order of the source, outer ones first. The list is shared."""
    found = tree_sitter.QueryCursor(_query(pattern)).captures(root).get("it", [])
    return sorted(found, key=lambda node: (node.start_byte, -node.end_byte))


def products_in(root: Syntax) -> list[Syntax]:
    """With shifts by a number, which multiply too."""
    return matches(root, _PRODUCTS)


def text(node: Syntax | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def child(node: Syntax | None, field: str) -> Syntax | None:
    return node.child_by_field_name(field) if node else None


def items(node: Syntax | None) -> list[Syntax]:
    return node.named_children if node else []


def operator(node: Syntax) -> str:
    sign = node.child_by_field_name("operator")
    return sign.type if sign else ""


def sides(node: Syntax) -> tuple[Syntax, Syntax]:
    left, right = child(node, "left"), child(node, "right")
    return left or (node.children or [node])[0], right or (node.children or [node])[-1]


def bare(node: Syntax) -> Syntax:
    """Without the brackets around it."""
    while node.type == "parenthesized_expression" and node.named_child_count == 1:
        node = node.named_children[0]
    return node


def is_product(node: Syntax) -> bool:
    return node.type == "binary_expression" and operator(node) == "*"


def enclosing(node: Syntax) -> Iterator[Syntax]:
    while node.parent is not None:
        node = node.parent
        yield node


def arithmetic_around(node: Syntax) -> Iterator[Syntax]:
    """The expressions that it is an operand of, from the inside out."""
    return takewhile(lambda outer: outer.type in _ARITHMETIC, enclosing(node))


def is_in_a_branch(node: Syntax) -> bool:
    return any(outer.type == "if_statement" for outer in enclosing(node))


class Part(NamedTuple):
    """One step of `a::b<c>::d`."""

    name: str
    arguments: tuple[Syntax, ...] = ()


@remembered
def path_of(node: Syntax | None) -> list[Part]:
    """Empty for what is no name. The list is shared, so leave it as it is."""
    parts: list[Part] = []
    while node is not None:
        if node.type in _NAMES or node.type in ("operator_name", "destructor_name", "operator_cast"):
            return [*parts, Part(text(node))]
        if node.type in _TEMPLATES:
            named = path_of(child(node, "name")) or [Part("")]
            return [*parts, *named[:-1], Part(named[-1].name, tuple(items(child(node, "arguments"))))]
        if node.type == "qualified_identifier":
            scope = child(node, "scope")
            parts += (path_of(scope) or [Part(text(scope))]) if scope else []
            node = child(node, "name")
        elif node.type in ("dependent_type", "dependent_name") and node.named_children:
            node = node.named_children[0]
        elif node.type == "type_descriptor" and child(node, "declarator") is None:
            node = child(node, "type")
        else:
            break
    return []


@remembered
def last_name(node: Syntax | None) -> str:
    """Of a name, a member or a call: `size` for `x.size(0)`."""
    while node is not None and node.type in ("field_expression", "call_expression"):
        node = child(node, "field") or child(node, "function")
    path = path_of(node)
    return path[-1].name if path else ""


class Declarator(NamedTuple):
    core: Syntax | None  # the name, or a structured binding
    pointers: int = 0
    array: bool = False
    reference: bool = False
    function: Syntax | None = None
    value: Syntax | None = None

    @property
    def name(self) -> str:
        return last_name(self.core)


@remembered
def declarator(node: Syntax | None) -> Declarator:
    pointers, array, reference, function, value = 0, False, False, None, None
    while node is not None and node.type.endswith("declarator"):
        kind = node.type.removeprefix("abstract_")
        if kind == "structured_binding_declarator":
            break
        if kind == "init_declarator":
            value = child(node, "value")
        elif kind == "function_declarator":
            function = node
        pointers += kind in ("pointer_declarator", "array_declarator")
        array |= kind == "array_declarator"
        reference |= kind == "reference_declarator"
        wraps = kind in ("reference_declarator", "parenthesized_declarator", "variadic_declarator")
        node = child(node, "declarator") or (node.named_children[-1] if wraps and items(node) else None)
    return Declarator(node, pointers, array, reference, function, value)


def has_word(declaration: Syntax, *words: str) -> bool:
    """Whether a specifier such as `constexpr` or `__shared__` stands in the declaration."""
    return any(part.end_byte - part.start_byte < 14 and text(part) in words for part in declaration.children)
