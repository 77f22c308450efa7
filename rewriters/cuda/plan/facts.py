"""What the planner may ask about the expressions of one function, in terms of their syntax."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from rewriters.analysis.same_results import Reading, SameResults
from rewriters.cuda.plan import signatures
from rewriters.cuda.plan.style import Spelling, Styles
from rewriters.cuda.plan.variables import Variables, statement_of
from rewriters.cuda.source import types
from rewriters.cuda.source.resolver import Resolver
from rewriters.cuda.source.syntax import Syntax, bare, child, items, last_name, operator, path_of, text
from rewriters.cuda.source.types import Type
from rewriters.cuda.source.units import Function
from rewriters.cuda.walk.trace import Provenance, Trace, Value
from rewriters.ir.graph import Node, Op, Source, Use, Width, ancestors
from rewriters.ranking.sizes import terms_of

_COMPILE_TIME_NUMBER = re.compile(rb"\b(?:\w*[nN]umber|Int|\w*constant)\s*<|\b_\d+\s*\{")
_AT_RUN_TIME = (Provenance.LOADED, Provenance.GRID_X, Provenance.GRID_YZ)
_LEAVES = (Op.SIZE, Op.OPEN, Op.INDEX)
_CHOICES = (Op.COPY, Op.CAST, Op.MERGE, Op.CARRIED, Op.MINIMUM, Op.MAXIMUM)
_SMALL = (Op.REMAINDER, Op.BIT_AND)
_ORDERS = (Op.LESS, Op.AT_MOST)
_ENDS_A_TRAIL = (*_LEAVES, *_ORDERS, Op.REMAINDER, Op.TEST, Op.NOT)


class Facts:
    """An expression in a lambda has a value for each call, and an answer holds for all of them."""

    def __init__(
        self,
        trace: Trace,
        resolver: Resolver,
        styles: Styles,
        of: Callable[[Function], Facts],
    ) -> None:
        self.trace, self.resolver, self.project, self.of = trace, resolver, resolver.project, of
        self.styles = styles
        self.function, self.unit = trace.target, trace.target.place.unit
        self.variables = Variables(trace, self.project)
        self._same = SameResults(trace.graph)

    @cached_property
    def spelling(self) -> Spelling:
        return self.styles.spelling(self.function)

    @cached_property
    def signature(self) -> signatures.Signature:
        return signatures.signature_of(self.function, self.project)

    def may_be_compile_time(self, node: Syntax) -> bool:
        """In code with numbers that are types, unless a thread's index or a load has a part in it."""
        leaves = (leaf.poly.symbol for leaf in ancestors(self._nodes(node)) if leaf.poly)
        varies = any(self.trace.provenance.get(leaf) in _AT_RUN_TIME for leaf in leaves if leaf)
        return not varies and _COMPILE_TIME_NUMBER.search(self.function.code) is not None

    @cached_property
    def integer_types(self) -> set[str]:
        """The spelling of each type that has a variable which is used as only integers are."""
        return {
            text(child(statement_of(core), "type"))
            for core, uses in self.variables.uses.items()
            if any(self.indexes(use) or (use.parent and operator(use.parent) == "%") for use in uses)
        }

    def value(self, node: Syntax) -> Value | None:
        return self.trace.values.get(node) or self.trace.values.get(bare(node))

    def _nodes(self, node: Syntax) -> list[Node]:
        first = self.value(node)
        return [value.node for value in (first, *self.trace.repeats.get(node, ()))] if first else []

    def type(self, node: Syntax) -> Type:
        value = self.value(node) or self.value(self.variables.declarations.get(node, node))
        return value.type if value else types.UNKNOWN

    def is_static(self, node: Syntax) -> bool:
        return (value := self.value(node)) is not None and value.static

    def reading(self, user: Syntax, *, as_order: bool = False) -> Reading:
        """`as_order` is for `==`, `min` and `max`, which keep their result wherever `<` does."""
        nodes = [node.unwrapped() for node in self._nodes(user)]
        on_the_host = not (self.function.on_device or as_order) and self.type(user) == types.INT
        if on_the_host and is_ring(user) and nodes and not any(map(self._same.mixes_bits, nodes)):
            return Reading.WIDE  # a signed overflow is undefined, and a launcher makes no hashes
        found = {self._same.reading(replace(n, op=Op.LESS) if as_order else n) for n in nodes}
        if not found or Reading.NARROW in found:
            return Reading.NARROW
        return Reading.UNSIGNED if Reading.UNSIGNED in found else Reading.WIDE

    def extends(self, node: Syntax) -> bool:
        is_extent = self.type(child(bare(node), "argument") or node).name == "dim3"
        return is_extent or all(map(self._same.extends, self._nodes(node)))

    def not_negative(self, node: Syntax) -> bool:
        return all(map(self._same.not_negative, self._nodes(node))) and self.value(node) is not None

    def is_offset(self, node: Syntax) -> bool:
        return any(map(self._same.is_offset, self._nodes(node)))

    def is_leaf(self, node: Syntax) -> bool:
        """Whether it is computed by no arithmetic in sight, so that no fix makes it 64-bit."""
        return all(value.unwrapped().op in _LEAVES for value in self._nodes(node))

    def keeps_in_bounds(self, offset: Syntax, limit: Syntax) -> bool:
        """Whether `offset < limit` holds at an address that is made of `offset`, or of a term of it."""
        pairs = zip(self._nodes(offset), self._nodes(limit), strict=False)
        return all((value.number, most.number) in self._checks for value, most in pairs)

    @cached_property
    def _checks(self) -> set[tuple[int, int]]:
        found = set()
        for sink in self.trace.graph.sinks:
            for value, limit, _ in sink.facts:
                terms = value.operands if value.op is Op.ADD else ()
                if any(
                    sink.node.ancestry >> n.number & 1 for n in (value, *terms) if n is value or n.sources
                ):
                    found.add((value.number, limit.number))
        return found

    def may_hold_a_marker(self, node: Syntax) -> bool:
        """Whether unsigned data is among the values that a choice or a branch gives it."""
        pending, seen = self._nodes(node), set()
        while pending:
            if (value := pending.pop()).op in (Op.OPEN, Op.SIZE) and value.width is Width.UINT32:
                return True
            if value not in seen and value.op in _CHOICES:
                seen.add(value)
                pending += [*value.operands, *([value.next] if value.next else [])]
        return False

    def is_data(self, node: Syntax) -> bool:
        """Whether it may use all of its bits: a load, an argument, a hash or a marker."""
        if self.is_static(node):
            return not self.not_negative(node)
        found = [value.unwrapped() for value in self._nodes(node)]
        joins_indices = (n.op is Op.BIT_OR and n.sources == Source.PROGRAM | Source.LANE for n in found)
        if found and all(joins_indices) and self.is_offset(node):
            return False
        return any(n.op in (Op.SIZE, Op.OPEN, Op.BIT_OR) or not self._same.is_exact(n) for n in found)

    def is_computed_out_of_sight(self, index: Syntax) -> bool:
        """Whether a thread's index is added to what a call gives that is not followed."""
        sums = [value for value in self._nodes(index) if value.width.narrow and value.sources & Source.LANE]
        terms = (term for value in sums for term in terms_of(value) if term.op is Op.OPEN and term.poly)
        symbols = (term.poly.symbol for term in terms if term.poly and term.name == "value")
        return any(self.trace.provenance.get(symbol) is Provenance.RESULT for symbol in symbols if symbol)

    def is_small(self, node: Syntax) -> bool:
        """Whether it is a leaf, a remainder or a short count, a share of one, or a thread's own index."""
        nodes = [value.unwrapped() for value in self._nodes(node)]
        nodes = [n.operands[0].unwrapped() if n.op is Op.DIVIDE else n for n in nodes]
        return self.is_static(node) or all(
            n.op in (*_LEAVES, *_SMALL)
            or _is_capped(n)
            or (n.sources == Source.LANE and n not in self._holding_a_size)
            for n in nodes
        )

    def may_be_large(self, core: Syntax) -> bool:
        """Of a variable that shares its declaration."""
        if core not in self.variables.uses:
            return False
        values = self.variables.sources(core)
        fits = len(values) < 2 and all(map(self.is_small, values)) and not self.variables.is_stepped(core)
        return not (fits and all(map(self.extends, self.variables.uses[core])))

    def grows(self, node: Syntax) -> bool:
        """Whether it is a 32-bit index that the grid or a loop drives up."""
        driven = any(value.sources & (Source.PROGRAM | Source.LOOP) for value in self._nodes(node))
        return driven and self.type(node).width.narrow and not self.is_small(node)

    def is_needed(self, node: Syntax) -> bool:
        """Whether an address, a size or a bound would go wrong if this value wrapped."""
        return not self._needed.isdisjoint(self._nodes(node))

    def where_cut_short(self, wide: Syntax) -> list[Syntax]:
        """The sums that it is a term of, and that a 32-bit variable takes although an offset needs them."""
        own = set(self._nodes(wide)) if self.type(wide).is_wide else set()
        stores = (
            (source, value) for source, value in self.trace.stored.items() if own and value.type.bits == 32
        )
        return [
            s
            for s, value in stores
            if value.node in self._needed and not own.isdisjoint(terms_of(value.node))
        ]

    def is_needed_once_stored(self, source: Syntax) -> bool:
        stored = self.trace.stored.get(source)
        return stored.node in self._needed if stored else self.is_needed(source)

    @cached_property
    def _holding_a_size(self) -> set[Node]:
        found: set[Node] = set()
        for node in self.trace.graph.nodes:
            if (node.op is Op.SIZE and node.poly and node.poly.symbols) or (
                node.op is not Op.INDEX and not found.isdisjoint(node.operands)
            ):
                found.add(node)
        return found

    @cached_property
    def _needed(self) -> set[Node]:
        graph = self.trace.graph
        pending = [sink.node for sink in graph.sinks if sink.use is not Use.WIDENING] + self.trace.handed
        for node in graph.nodes:
            pending += node.operands if node.op in _ORDERS else ()
        found: set[Node] = set()
        while pending:
            node = pending.pop()
            # What is multiplied or mixed and gives no offset is a hash, which is right when it wraps.
            mixed = node.op in (Op.MULTIPLY, Op.OPEN, Op.BIT_AND, Op.BIT_OR)
            if node not in found and (not mixed or self._same.is_offset(node) or self._is_scaled(node)):
                found.add(node)
                if node.op not in _ENDS_A_TRAIL:
                    pending += [*node.operands, *([node.next] if node.next else [])]
        return found

    def _is_scaled(self, node: Node) -> bool:
        constants = [side.poly.constant for side in node.operands if side.poly]
        return node.op is Op.MULTIPLY and any(c is not None and abs(c) <= 64 for c in constants)

    def cast_parts(self, node: Syntax | None) -> tuple[Syntax, Syntax] | None:
        """The type and the operand of a cast, in any of its three forms."""
        if node is None or node not in self.trace.casts:
            return None
        if node.type == "cast_expression":
            kind, operand = child(node, "type"), child(node, "value")
        else:
            kind, operand = child(node, "function"), items(child(node, "arguments"))[0]
            kind = path_of(kind)[-1].arguments[0] if last_name(kind).endswith("_cast") else kind
        return (kind, operand) if kind and operand else None

    def top_of_sum(self, node: Syntax) -> Syntax:
        """The whole sum or product that it is a part of, up to a pointer."""
        while (parent := node.parent) is not None and is_ring(parent) and not self.type(parent).is_pointer:
            node = parent
        return node

    def indexes(self, node: Syntax) -> bool:
        """Whether it is a term or a factor of a subscript, or of what is added to a pointer."""
        parent = self.top_of_sum(node).parent
        return parent is not None and (
            parent.type == "subscript_argument_list"
            or (operator(parent) in ("+", "-", "+=", "-=") and self.type(parent).is_pointer)
        )


def _is_capped(value: Node) -> bool:
    """A small constant, a minimum with one, or a counter from one leaf up to either."""
    node = value.unwrapped()
    if node.op is Op.RANGE:
        return node.operands[0].unwrapped().op in _LEAVES and _is_capped(node.operands[1])
    if node.op is Op.MINIMUM:
        return any(map(_is_capped, node.operands))
    return node.op is Op.SIZE and node.poly is not None and 0 < (node.poly.constant or 0) <= 2**16


def is_ring(node: Syntax) -> bool:
    """Its low 32 bits come from its operands' low 32 bits alone, whatever their signs."""
    return node.type == "parenthesized_expression" or (
        node.type in ("binary_expression", "unary_expression") and operator(node) in ("+", "-", "*")
    )
