"""Decides what each size of one launch counts, from its place in a shape, its names and its use."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from rewriters.ir.graph import Graph, Node, Op
from rewriters.ir.polynomial import ONE, Kind, Poly, Symbol
from rewriters.ranking import names
from rewriters.ranking.plausible import Role

_PLAIN_LETTERS = {
    **dict.fromkeys("bz", Role.BATCH),
    **dict.fromkeys("tls", Role.SEQUENCE),
    **dict.fromkeys("grw", Role.FEW),
    **dict.fromkeys("ic", Role.HIDDEN),
    "m": Role.TOKENS,
    "e": Role.EXPERTS,
    "p": Role.HEAD_SIZE,
}
_LONG_AXES = (Role.TOKENS, Role.SEQUENCE, Role.ELEMENTS, Role.PAGES)
_WIDTH_LETTERS = {"d", "k", "v", "dim", "hd"}


@dataclass(frozen=True)
class Reading:
    role: Role
    guessed: bool = False
    definite: bool = False  # its use or a whole word says so, and not a letter or a place


class Roles:
    def __init__(
        self,
        aliases: Mapping[Symbol, Sequence[str]],
        uses: Mapping[Symbol, Role],
        blocks: Collection[Symbol] = (),
        widths: Collection[Symbol] = (),
    ) -> None:
        """`aliases` are kernel parameters that receive a size; `uses` are what the kernel's use suggests."""
        self._aliases = aliases
        self._uses = uses
        self._blocks, self._widths = blocks, widths
        self._readings: dict[Symbol, Reading] = {}
        known = [name for symbol in aliases for name in self.names_of(symbol)]
        self._letters = {_letter(name) for name in known}
        self._has_four_axes = any((_rank(symbol) or 0) >= 4 for symbol in aliases)
        self._has_heads = any(names.role_of_size(name) is Role.HEADS for name in known) or any(
            self._h_counts_heads(symbol) for symbol in aliases if "h" in map(_letter, self.names_of(symbol))
        )

    def names_of(self, symbol: Symbol) -> list[str]:
        own = [symbol.label] if symbol.layout is None else []
        twins = (twin for twin in symbol.equals if twin.formula and twin.formula.symbol is symbol)
        others = (name for twin in twins for name in (*twin.names, *self._aliases.get(twin, ())))
        return [*symbol.names, *own, *self._aliases.get(symbol, ()), *others]

    def __getitem__(self, symbol: Symbol) -> Reading:
        if symbol not in self._readings:
            self._readings[symbol] = self._read(symbol)
        return self._readings[symbol]

    def decide(self, symbol: Symbol, role: Role) -> None:
        self._readings[symbol] = Reading(role, definite=True)

    def _counts_matrices(self, symbol: Symbol) -> bool:
        """The `G` or `E` of a grouped matrix product."""
        letters = set(map(_letter, self.names_of(symbol)))
        leads_a_stack = symbol.axis == 0 and _rank(symbol) == 3
        is_a_product = {"n", "k"} <= self._letters and not self._has_heads
        return bool(letters & {"g", "e"}) and symbol.kind is Kind.SIZE and (leads_a_stack or is_a_product)

    def _read(self, symbol: Symbol) -> Reading:
        if isinstance(symbol.role, Role):
            return Reading(symbol.role, definite=True)
        if symbol.kind is Kind.STRIDE:
            spellings = self.names_of(symbol)
            whole = any(map(names.is_batch_stride, spellings)) and not any(
                map(names.is_thin_tensor, spellings)
            )
            return Reading(Role.ELEMENTS if whole and symbol.layout is None else Role.HIDDEN, guessed=True)
        if symbol.kind is Kind.OPEN:
            found = (names.role_of_index(name) for name in self.names_of(symbol))
            role = next(filter(None, found), None)
            definite = role is Role.EXPERTS and any(map(names.is_an_index_of_one, self.names_of(symbol)))
            return Reading(role or Role.TOKENS, guessed=role is None, definite=definite)
        if self._counts_matrices(symbol):
            return Reading(Role.EXPERTS, definite=True)
        role = self._of_count(symbol) if symbol.kind is Kind.COUNT else self._of_size(symbol)
        if symbol in self._blocks and (role or self._uses.get(symbol)) in _LONG_AXES:
            return Reading(Role.TILE, definite=True)  # whatever it counts, one block holds all of it
        if role is None:
            return Reading(self._uses.get(symbol, Role.UNKNOWN), guessed=True)
        named = self._named(symbol, [*self.names_of(symbol), *symbol.fences[:1]]) is not None
        definite = named or symbol.kind is Kind.COUNT or symbol in self._blocks
        return Reading(role, guessed=not definite and symbol.layout is None, definite=definite)

    def _of_count(self, symbol: Symbol) -> Role:
        named = self._named(symbol, self.names_of(symbol))
        if named and named is not Role.ELEMENTS:
            return named
        thin = symbol.layout is not None and names.is_thin_tensor(symbol.layout.name)
        return Role.TOKENS if thin or self._uses.get(symbol) is Role.TOKENS else Role.ELEMENTS

    def _of_size(self, symbol: Symbol) -> Role | None:
        # Names that the size picks up later, as an argument of other functions, come last.
        own = [*symbol.names[:1], *self._aliases.get(symbol, ()), *symbol.fences[:1]]
        role = self._named(symbol, own) or self._lettered(symbol, own)
        multiples = (name for name, value in symbol.part_of if value.terms.keys() == {(symbol,)})
        every = self.names_of(symbol) or list(multiples)
        role = role or self._named(symbol, every) or self._lettered(symbol, every) or self._placed(symbol)
        if role is Role.BATCH and symbol.axis == 0 and symbol.layout and symbol.layout.rank == 2:
            # A matrix's rows are called the batch, however many tokens they are.
            columns = symbol.layout.sizes[1].symbol
            if columns and columns is not symbol and self._of_size(columns) is Role.HIDDEN:
                return Role.TOKENS
        if role is Role.HIDDEN and symbol.layout and _is_last(symbol) and not self._named(symbol, every):
            before = symbol.layout.sizes.get(symbol.layout.axis(-2), ONE).symbol
            if before and (_rank(symbol) or 3) > 2 and self._named(before, before.names) is Role.HEADS:
                return Role.HEAD_SIZE
        return role

    def _named(self, symbol: Symbol, spellings: Sequence[str]) -> Role | None:
        for name in spellings:
            if names.is_tile(name) and symbol.layout is None:
                return Role.TILE
            # A `batch_stride` steps over the batch, and does not count it.
            if (role := names.role_of_size(name)) and not names.is_stride(name):
                return role
        return None

    def _lettered(self, symbol: Symbol, spellings: Sequence[str]) -> Role | None:
        """One letter means different things in a matrix product and in attention."""
        sizes = (size.symbol for size in symbol.layout.sizes.values()) if symbol.layout else ()
        if {_letter(size.name) for size in sizes if size} == {"h", "w"}:
            return None  # a matrix's height and width
        for letter in map(_letter, spellings):
            if letter in _PLAIN_LETTERS:
                role = _PLAIN_LETTERS[letter]
                wide_last_axis = _is_last(symbol) and role in (Role.TOKENS, Role.BATCH, Role.FEW)
                return None if wide_last_axis and letter != "w" else role
            if letter == "h":
                return Role.HEADS if self._h_counts_heads(symbol) else Role.HIDDEN
            if letter in _WIDTH_LETTERS:
                if _in_thin_tensor(symbol):
                    return Role.FEW
                if self._has_heads or (_rank(symbol) or 0) >= 4:
                    return Role.HEAD_SIZE
                return Role.VOCABULARY if letter == "v" else Role.HIDDEN
            if letter == "n" and ("m" in self._letters or symbol.axis is None):
                if "m" in self._letters:
                    return Role.FEW if _in_thin_tensor(symbol) else Role.HIDDEN
                return Role.BATCH if self._has_heads and "t" in self._letters else None
        return None

    def _h_counts_heads(self, symbol: Symbol) -> bool:
        if _is_last(symbol):
            return _in_thin_tensor(symbol) or {"k", "t"} <= self._letters
        if symbol.layout is not None and (_rank(symbol) or 0) >= 3:
            return True
        sized_heads = any(
            names.role_of_size(name) is Role.HEAD_SIZE for s in self._aliases for name in self.names_of(s)
        )
        return sized_heads or bool(self._letters & {"d", "v"}) or {"k", "t"} <= self._letters

    def _placed(self, symbol: Symbol) -> Role | None:
        if symbol.layout is None or symbol.axis is None:
            return None
        rank, axis = symbol.layout.rank, symbol.layout.axis(symbol.axis)
        if axis == 0 and symbol in self._widths:
            return Role.HIDDEN  # a weight's rows are an activation's columns
        if axis == 0:
            return Role.BATCH if rank and rank >= 4 else Role.TOKENS
        if _in_thin_tensor(symbol):
            return Role.FEW
        if rank == 3 and (first := symbol.layout.sizes[0].symbol) and self._counts_matrices(first):
            return Role.HIDDEN
        if _is_last(symbol):
            like_the_others = rank is None and self._has_four_axes
            in_a_head = (rank or 0) >= 4 or (self._has_heads and rank != 2) or like_the_others
            return Role.HEAD_SIZE if in_a_head else Role.HIDDEN
        if rank is None and axis == 1 and len(symbol.layout.sizes) <= 2 and not self._has_heads:
            return Role.HIDDEN
        if self._has_heads and (axis == -2 or (rank and axis == rank - 2)):
            return None if symbol.names else Role.HEADS  # the code has another name for its heads
        return None


def widths_in(graph: Graph) -> set[Symbol]:
    """The sizes that a matrix of the launch has as its columns: by its shape, or by a mask on that axis."""
    layouts = (node.tensor.layout for node in graph.nodes if node.tensor and node.tensor.layout)
    found: list[Poly | None] = [layout.size(1) for layout in layouts if layout.rank == 2]
    products = (node.operands for node in graph.nodes if node.op is Op.MULTIPLY)
    columns = {a.number for pair in products for a, b in (pair, pair[::-1]) if _steps_over_columns(b)}
    facts = (fact for sink in graph.sinks for fact in sink.facts)
    found += [fact.limit.unwrapped().poly for fact in facts if fact.value.number in columns]
    return {size.symbol for size in found if size and size.symbol}


def _steps_over_columns(factor: Node) -> bool:
    poly = factor.unwrapped().poly
    stride = poly.symbol if poly else None
    if stride is None or stride.kind is not Kind.STRIDE or stride.layout is None:
        return False
    return stride.axis == 1 and stride.layout.strides.keys() == {0, 1} and stride.layout.rank in (2, None)


@lru_cache(maxsize=8192)
def _letter(name: str) -> str:
    """`N`, `_N`, `N1`, `total_N`, `n_padded`, `N_dim` and `N_q` all give `n`."""
    bare = re.sub(r"_(pad|padded|pow2|size|total)(?=_)", "", names.words(name)).strip("_")
    return bare[0] if re.fullmatch(r"[mnk]\d+|._(?:dim|q|k|v|kv)", bare) else bare


def _rank(symbol: Symbol) -> int | None:
    return symbol.layout.rank if symbol.layout else None


def _is_last(symbol: Symbol) -> bool:
    rank = _rank(symbol)
    return symbol.axis == -1 or (rank is not None and rank > 1 and symbol.axis == rank - 1)


def _in_thin_tensor(symbol: Symbol) -> bool:
    return symbol.layout is not None and symbol.axis != 0 and names.is_thin_tensor(symbol.layout.name)
