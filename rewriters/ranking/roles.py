"""Decides what each size of one launch counts, from its place in a shape, its names and its use."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from rewriters.ir.polynomial import Kind, Symbol
from rewriters.ranking import names
from rewriters.ranking.plausible import Role

_PLAIN_LETTERS = {
    "b": Role.BATCH,
    "z": Role.BATCH,
    "t": Role.SEQUENCE,
    "l": Role.SEQUENCE,
    "s": Role.SEQUENCE,
    "m": Role.TOKENS,
    "e": Role.EXPERTS,
    "g": Role.FEW,
    "r": Role.FEW,
    "w": Role.FEW,
    "p": Role.HEAD_SIZE,
    "i": Role.HIDDEN,
    "c": Role.HIDDEN,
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
    ) -> None:
        """`aliases` are kernel parameters that receive a size; `uses` are what the kernel's use suggests."""
        self._aliases = aliases
        self._uses = uses
        self._blocks = blocks
        self._readings: dict[Symbol, Reading] = {}
        known = [name for symbol in aliases for name in self.names_of(symbol)]
        self._letters = {_letter(name) for name in known}
        self._has_four_axes = any((_rank(symbol) or 0) >= 4 for symbol in aliases)
        self._has_heads = any(names.role_of_size(name) is Role.HEADS for name in known) or any(
            self._h_counts_heads(symbol) for symbol in aliases if "h" in map(_letter, self.names_of(symbol))
        )

    def names_of(self, symbol: Symbol) -> list[str]:
        own = [symbol.label] if symbol.layout is None else []
        return [*symbol.names, *own, *self._aliases.get(symbol, ())]

    def __getitem__(self, symbol: Symbol) -> Reading:
        if symbol not in self._readings:
            self._readings[symbol] = self._read(symbol)
        return self._readings[symbol]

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
            return Reading(role or Role.TOKENS, guessed=role is None)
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
        every = self.names_of(symbol)
        role = role or self._named(symbol, every) or self._lettered(symbol, every) or self._placed(symbol)
        if role is Role.BATCH and symbol.axis == 0 and symbol.layout and symbol.layout.rank == 2:
            # A matrix's rows are called the batch, however many tokens they are.
            columns = symbol.layout.sizes[1].symbol
            if columns and columns is not symbol and self._of_size(columns) is Role.HIDDEN:
                return Role.TOKENS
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
        if axis == 0:
            return Role.BATCH if rank and rank >= 4 else Role.TOKENS
        if _in_thin_tensor(symbol):
            return Role.FEW
        if _is_last(symbol):
            like_the_others = rank is None and self._has_four_axes
            in_a_head = (rank or 0) >= 4 or (self._has_heads and rank != 2) or like_the_others
            return Role.HEAD_SIZE if in_a_head else Role.HIDDEN
        if rank is None and axis == 1 and len(symbol.layout.sizes) <= 2 and not self._has_heads:
            return Role.HIDDEN
        if self._has_heads and (axis == -2 or (rank and axis == rank - 2)):
            return Role.HEADS
        return None


def _letter(name: str) -> str:
    """`N`, `_N`, `n_padded` and `N_dim` all give `n`."""
    parts = [p for p in names.words(name).split("_") if p and p not in ("pad", "padded", "pow2", "size")]
    if len(parts) == 2 and parts[1] == "dim" and len(parts[0]) == 1:
        return parts[0]
    return "_".join(parts)


def _rank(symbol: Symbol) -> int | None:
    return symbol.layout.rank if symbol.layout else None


def _is_last(symbol: Symbol) -> bool:
    rank = _rank(symbol)
    return symbol.axis == -1 or (rank is not None and rank > 1 and symbol.axis == rank - 1)


def _in_thin_tensor(symbol: Symbol) -> bool:
    return symbol.layout is not None and symbol.axis != 0 and names.is_thin_tensor(symbol.layout.name)
