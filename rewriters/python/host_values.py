"""The values of host code, as far as they can be known without running it."""

from __future__ import annotations

import ast
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from rewriters.ir.graph import Guard
from rewriters.ir.polynomial import Call, Kind, Poly, Symbol, apply
from rewriters.ir.tensors import MAX_RANK, Element, Layout, Tensor
from rewriters.python.modules import Function, Module
from rewriters.python.project import External, Package

ELEMENTS = {
    **dict.fromkeys(["int64", "long", "LongTensor"], Element(8, integer=True)),
    **dict.fromkeys(["int32", "int", "IntTensor"], Element(4, integer=True)),
    **dict.fromkeys(["int16", "short"], Element(2, integer=True)),
    **dict.fromkeys(["int8", "uint8", "bool", "char", "byte"], Element(1, integer=True)),
    **{f"uint{8 * size}": Element(size, integer=True, signed=False) for size in (2, 4, 8)},
    **dict.fromkeys(["float64", "double"], Element(8)),
    **dict.fromkeys(["float32", "float"], Element(4)),
    **dict.fromkeys(["float16", "half", "bfloat16"], Element(2)),
    **dict.fromkeys(["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"], Element(1)),
    **dict.fromkeys(["float8_e8m0fnu", "float4_e2m1fn_x2"], Element(1)),
}


class Thing:
    """A value of unknown type. It becomes a tensor, or a size, by being used as one."""

    def __init__(
        self,
        name: str = "",
        layout: Layout | None = None,
        element: Element | None = None,
        *,
        from_caller: bool = False,
    ) -> None:
        self.name = name
        self.viewed = ""  # the variable that a nameless view is taken from
        self.is_float = False
        self.is_device = "device" in name
        self.is_packed = False  # shown to be contiguous, which is more than that no view was seen
        self.is_allocated = False  # by the code in sight, with sizes that it chose
        self._from_caller = from_caller
        self.known_layout = layout
        self.element = element
        self.item: Value | None = None  # what a loop over it gives
        self.members: dict[str, Value] = {}
        self.known_size: Poly | None = None
        self._names = [name] if name.isidentifier() else []

    @property
    def layout(self) -> Layout:
        if self.known_layout is None:
            self.known_layout = Layout(self.name)
            self.known_layout.from_caller = self._from_caller and not self.is_packed
        return self.known_layout

    @property
    def size(self) -> Poly:
        if self.known_size is None:
            symbol = Symbol(self.name or "size")
            symbol.names = self._names
            self.known_size = Poly.of(symbol)
        return self.known_size

    def packed(self) -> Thing:
        """As `.contiguous()` returns it."""
        if self.is_packed:
            return self
        twin = Thing(self.name, self.layout.packed(), self.element)
        twin.viewed, twin.is_packed, twin.is_allocated = self.viewed, True, self.is_allocated
        return twin

    def call_it(self, variable: str) -> None:
        if variable not in self._names:
            self._names.append(variable)
        self.is_device |= "device" in variable
        if not self.name.isidentifier():
            self.name, self.viewed = variable, ""
        if self.known_layout and not self.known_layout.name:
            self.known_layout.name = variable

    def forget(self, variables: Collection[str]) -> None:
        """These names mean nothing outside a helper."""
        self._names[:] = [name for name in self._names if name not in variables]
        if self.name in variables:
            self.name = ""
        if self.known_layout and self.known_layout.name in variables:
            self.known_layout.name = ""

    def member(self, name: str, spelling: str) -> Value:
        if name not in self.members:
            self.members[name] = Thing(self.name + spelling if self.name else name * name.isidentifier())
        return self.members[name]

    def tensor(self, name: str) -> Tensor:
        return Tensor(self.viewed or self.name or name, self.known_layout, self.element)


@dataclass(frozen=True)
class Literal:
    """None, a truth value, a string or a float."""

    value: object


@dataclass(frozen=True)
class Axes:
    """`x.shape` or `x.stride()`, whose length may be unknown."""

    owner: Thing
    strides: bool = False

    def __getitem__(self, axis: int) -> Poly:
        return self.owner.layout.stride(axis) if self.strides else self.owner.layout.size(axis)

    def items(self) -> list[Value] | None:
        rank = self.owner.layout.rank
        return None if rank is None else [self[axis] for axis in range(rank)]


@dataclass(frozen=True)
class Run:
    """Any number of items inside a sequence: `*x.shape[:-1]`."""

    axes: Axes | None = None
    leading: bool = False  # all the axes but the last


@dataclass(frozen=True)
class Property:
    """`x.dtype` or `x.ndim`, not yet known: comparing it teaches something about `x`."""

    owner: Thing
    name: str


@dataclass(frozen=True)
class Test:
    """An undecided condition, with the limits that follow from either outcome."""

    if_true: tuple[Guard, ...] = ()
    if_false: tuple[Guard, ...] = ()
    about_dtype: bool = False

    @property
    def chooses_width(self) -> bool:
        return any(guard.most >= 2**29 for guard in self.if_true + self.if_false)


@dataclass(frozen=True, eq=False)
class Closure:
    node: ast.Lambda | ast.FunctionDef
    scope: dict[str, Value]
    module: Module


@dataclass(frozen=True)
class Kernels:
    """One of these kernels; with its grid once it has been subscripted."""

    functions: tuple[Function, ...]
    grid: Value | None = field(default=None, compare=False)
    names: tuple[str, ...] = ()  # of those that are CUDA source in a string


Value = (
    Poly | Thing | Literal | Axes | Run | Property | Test | Closure | Kernels | Function | External | Package
    | list["Value"] | dict[str, "Value"]
)  # fmt: skip


def limited(items: list[Value]) -> list[Value]:
    return items if len(items) < 500 else [Run()]


def as_size(value: Value | None) -> Poly:
    if isinstance(value, Poly):
        return Thing().size if value.unwieldy else value
    if isinstance(value, Literal) and isinstance(value.value, bool | float) and abs(value.value) < 2**63:
        return Poly.of(int(value.value))
    return (value if isinstance(value, Thing) else Thing()).size


def as_int(value: Value | None) -> int | None:
    return value.constant if isinstance(value, Poly) else None


def as_items(value: Value | None) -> list[Value] | None:
    if isinstance(value, Axes):
        return value.items() or [Run(value)]
    return value if isinstance(value, list) else None


def as_counted(value: Value | None) -> list[Value] | None:
    """Its items, if it is known how many there are."""
    items = as_items(value)
    return None if items is None or any(isinstance(item, Run) for item in items) else items


def arguments_of(size: Poly, function: str) -> tuple[Poly, ...]:
    """If it is one call of that function."""
    calls = (atom for atoms in size.terms for atom in atoms if isinstance(atom, Call))
    return next((c.arguments for c in calls if c.function == function and size == Poly.of(c)), ())


def as_element(value: Value | None) -> Element | None:
    if isinstance(value, Property) and value.name == "dtype":
        return value.owner.element
    return ELEMENTS.get(value.name.rpartition(".")[2]) if isinstance(value, External) else None


def promoted(operands: Sequence[Value], *, of_one_rank: bool = False) -> Element | None:
    """The type of a sum of these, where all are whole numbers and one is a tensor."""
    numbers = [each for each in operands if not (isinstance(each, Poly) and each.is_extent)]
    integers = [
        (each.element, each.known_layout)
        for each in numbers
        if isinstance(each, Thing) and each.element and each.element.integer and each.element.signed
    ]
    if not 0 < len(integers) == len(numbers):
        return None
    widest = max((element for element, _ in integers), key=lambda element: element.bytes)
    # A tensor without axes does not widen one that has some.
    shapes = [layout.sizes for element, layout in integers if layout and element == widest]
    narrower = [layout for element, layout in integers if element != widest]
    are_alike = all(layout and any(layout.sizes is shape for shape in shapes) for layout in narrower)
    return widest if of_one_rank or are_alike or any(shapes) else None


def truth(value: Value) -> bool | None:
    if isinstance(value, Literal):
        return bool(value.value)
    constant = as_int(value)
    return None if constant is None else bool(constant)


def on_all_ways(ways: Sequence[Sequence[Guard]]) -> list[Guard]:
    """The limits that hold whichever way is taken, each at its loosest."""
    if all(way == ways[0] for way in ways):
        return list(ways[0])
    tightest = [dict(sorted(way, key=lambda guard: -guard.most)) for way in ways]
    shared = (value for value in tightest[0] if all(value in way for way in tightest))
    return [Guard(value, max(way[value] for way in tightest)) for value in shared]


def merged(first: Value, second: Value) -> Value:
    """One value for the two that the arms of a branch give: the larger size, and what two tensors share."""
    if first is second or (
        type(first) is type(second) and not isinstance(first, list | dict) and first == second
    ):
        return first
    for one, other in ((first, second), (second, first)):
        if other == Literal(None):
            return one if isinstance(one, Thing | Kernels | Closure | list) else Thing()
    if isinstance(first, Kernels) and isinstance(second, Kernels):
        names = tuple(dict.fromkeys(first.names + second.names))
        return Kernels(tuple(dict.fromkeys(first.functions + second.functions)), first.grid, names)
    if isinstance(first, list) and isinstance(second, list) and len(first) == len(second):
        return [merged(a, b) for a, b in zip(first, second, strict=True)]
    if isinstance(first, dict) and isinstance(second, dict):
        both = {key: merged(first[key], second[key]) for key in first if key in second}
        return {**first, **second, **both}
    if any(s.kind is Kind.STRIDE for side in (first, second) if isinstance(side, Poly) for s in side.symbols):
        return Thing()  # each arm has a layout of its own, and the largest of each stride fits neither
    if isinstance(first, Poly) and isinstance(second, Poly):
        return _merged_sizes(first, second)
    if isinstance(first, Thing) and isinstance(second, Thing):
        result = Thing(first.name or second.name, _merged_layouts(first, second))
        result.element = first.element if first.element == second.element else None
        result.is_packed = first.is_packed and second.is_packed
        return result
    for one, other in ((first, second), (second, first)):
        if isinstance(one, Poly) and isinstance(other, Thing):
            return other if all(symbol.choices for symbol in one.symbols) else one
        if isinstance(one, Kernels | Closure) or (isinstance(one, Test) and one.chooses_width):
            return one
    return Thing()


def carried(first: Value, later: Value) -> Value:
    """For any round of a loop or a recursion: a size that changes once may go on changing."""
    either = merged(first, later)
    if either is first and (isinstance(first, Thing) or first == later):
        return first
    if not (isinstance(first, Thing) and isinstance(later, Thing) and isinstance(either, Thing)):
        return either if isinstance(either, Kernels | Closure | Test) else Thing()
    own, others = first.known_layout or Layout(""), later.known_layout or Layout("")
    if not (shared := either.known_layout) or own.sizes is others.sizes:
        return either
    layout = either.known_layout = _without_sizes(shared)
    layout.sizes.update(own.sizes.items() & others.sizes.items() if own.rank == others.rank else ())
    if own.rank is not None and own.rank == others.rank:
        layout.learn_rank(own.rank)
    return either


def _merged_layouts(first: Thing, second: Thing) -> Layout | None:
    for one, other in ((first, second), (second, first)):
        if other.known_layout and as_int(other.known_layout.elements()) in (0, 1):
            return one.known_layout  # the other only fills a pointer's place
    best = max(first, second, key=_how_well_known)
    # `if x.stride(-1) != 1: x = x.contiguous()` leaves a view as it is.
    best = next((t for t in (first, second) if t.known_layout and t.known_layout.is_strided), best)
    own, others = best.known_layout, (second if best is first else first).known_layout or Layout("")
    if own is None or own.sizes is others.sizes or (own.rank and own.all_sizes() == others.all_sizes()):
        return own
    # A default that is allocated with an input's sizes shows which sizes a caller has to pass.
    are_one = len({first.name, second.name} - {""}) < 2  # another variable's tensor may only fill the place
    is_a_default = best.is_allocated and others.rank is None and are_one
    if is_a_default and all(size.symbols for size in own.sizes.values()):
        return own
    layout = _without_sizes(own)
    for axis, size in own.sizes.items():
        if own.rank == others.rank and axis in others.sizes:
            layout.sizes[axis] = as_size(merged(size, others.sizes[axis]))
        elif is_a_default and size.symbols:
            layout.sizes[axis] = size
        elif size.symbol and (fresh := layout.size(axis).symbol):
            fresh.names, fresh.role = list(size.symbol.names), size.symbol.role
    if own.rank is not None and (others.rank == own.rank or (others.rank is None and are_one)):
        layout.learn_rank(own.rank)
    return layout


def _without_sizes(known: Layout) -> Layout:
    layout = Layout("")
    layout.from_caller, layout.row = known.from_caller, known.row
    layout.strides = dict(known.strides) if known.is_view else {}
    return layout


def _how_well_known(tensor: Thing) -> int:
    layout = tensor.known_layout
    return -1 if layout is None else MAX_RANK if layout.rank is not None else len(layout.sizes)


def _merged_sizes(first: Poly, second: Poly) -> Poly:
    if first.constant is not None and second.constant is not None:
        # Not a constant: as a flag, it must not decide a branch of the kernel.
        choice = Symbol("size")
        choice.choices = (first.constant, second.constant)
        return Poly.of(choice)
    if first.symbol and second.symbol and first.symbol.layout and first.symbol.layout is second.symbol.layout:
        return first  # two orders of one tensor's axes
    if first.symbol and second.symbol and first.symbol.names[:1] == second.symbol.names[:1] != []:
        return first  # two shapes that are unpacked into one name
    if first.constant in (0, 1) or second.constant in (0, 1):
        return first if first.symbols else second
    return as_size(apply("max", first, second))
