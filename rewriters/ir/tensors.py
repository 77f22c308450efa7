"""What host code reveals about a tensor: its sizes, strides and element type."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from rewriters.ir.polynomial import Kind, Poly, Symbol, product

MAX_RANK = 8


@dataclass
class Extents:
    rank: int | None
    sizes: dict[int, Poly]
    count: Poly | None = None


class Layout:
    """Sizes and strides, learnt bit by bit. Until the rank is known, axes may count from either end."""

    def __init__(self, name: str, sizes: Sequence[Poly] | None = None) -> None:
        self.name = name
        self.shape = Extents(None if sizes is None else len(sizes), dict(enumerate(sizes or ())))
        self.strides: dict[int, Poly] = {}
        self.from_caller = False  # as the user passed it, and so perhaps a view
        self.row: tuple[int, Poly] | None = (
            None  # its last so many axes lie within a wider row of this length
        )

    @property
    def rank(self) -> int | None:
        return self.shape.rank

    @property
    def sizes(self) -> dict[int, Poly]:
        return self.shape.sizes

    def axis(self, axis: int) -> int:
        return axis + self.rank if axis < 0 and self.rank else axis

    def size(self, axis: int) -> Poly:
        axis = self.axis(axis)
        if axis not in self.sizes:
            self.sizes[axis] = Poly.of(Symbol(layout=self, axis=axis))
        return self.sizes[axis]

    def stride(self, axis: int) -> Poly:
        axis = self.axis(axis)
        if axis not in self.strides:
            symbol = Symbol(kind=Kind.STRIDE, layout=self, axis=axis)
            self.strides[axis] = Poly.of(symbol)
        return self.strides[axis]

    def count(self) -> Poly:
        if self.shape.count is None:
            self.shape.count = Poly.of(Symbol(kind=Kind.COUNT, layout=self))
        return self.shape.count

    def learn_rank(self, rank: int) -> None:
        if self.rank is None and 0 <= rank <= MAX_RANK:
            self.shape.rank = rank
            for axis in [axis for axis in self.sizes if axis < 0]:
                self.sizes.setdefault(axis + rank, self.sizes.pop(axis))
            for axis in range(rank):
                self.size(axis)

    def learn_sizes(self, sizes: Sequence[Poly]) -> None:
        if self.rank is None:
            for axis, size in enumerate(sizes):
                if axis - len(sizes) not in self.sizes:
                    self.sizes.setdefault(axis, size)
            self.learn_rank(len(sizes))

    def all_sizes(self) -> list[Poly] | None:
        return None if self.rank is None else [self.sizes[axis] for axis in range(self.rank)]

    def sizes_inside(self, axis: int) -> list[Poly] | None:
        """The sizes whose product is the axis's stride when the tensor is contiguous, if all are known."""
        axis = self.axis(axis)
        end = 0 if axis < 0 else self.rank
        if end is None or any(inner not in self.sizes for inner in range(axis + 1, end)):
            return None
        if self.row and axis < end - self.row[0]:
            return [*(self.sizes[inner] for inner in range(axis + 1, end - self.row[0])), self.row[1]]
        return [self.sizes[inner] for inner in range(axis + 1, end)]

    @property
    def is_view(self) -> bool:
        """Whether its strides are those of another tensor."""
        borrowed = (s.layout is not self for stride in self.strides.values() for s in stride.symbols)
        return self.row is not None or any(borrowed)

    @property
    def is_strided(self) -> bool:
        """Whether it is not known to be contiguous."""
        return self.from_caller or self.is_view

    def packed(self) -> Layout:
        """Of a contiguous tensor with the same sizes, which it goes on learning together with this one."""
        if not self.is_strided:
            return self
        twin = Layout(self.name)
        twin.shape = self.shape
        return twin

    def elements(self) -> Poly | None:
        sizes = self.all_sizes()
        return None if sizes is None else product(sizes)


@dataclass(frozen=True)
class Element:
    bytes: int
    integer: bool = False
    signed: bool = True


@dataclass(frozen=True)
class Tensor:
    name: str
    layout: Layout | None = None
    element: Element | None = None
