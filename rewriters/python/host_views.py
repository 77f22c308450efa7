"""Views of a tensor: slices, splits, new shapes and new orders of axes. They keep its strides."""

import re
from collections.abc import Mapping, Sequence

from rewriters.ir.polynomial import Poly, Symbol, product
from rewriters.ir.tensors import MAX_RANK, Layout
from rewriters.python.host_values import (
    Literal,
    Property,
    Run,
    Thing,
    Value,
    arguments_of,
    as_counted,
    as_element,
    as_int,
    as_items,
    as_size,
)
from rewriters.ranking import names
from rewriters.ranking.plausible import Role

_GROUP = re.compile(r"\(([^()]*)\)|([\w.]+)")


def sliced(tensor: Thing, indices: Sequence[Value | slice]) -> Thing:
    """A slice keeps the strides of the tensor that it is cut from. `slice(None)` stands for a whole axis."""
    sizes = tensor.known_layout.all_sizes() if tensor.known_layout else None
    cuts = list(indices)
    if sizes is not None and Literal(...) in cuts:
        at = cuts.index(Literal(...))
        cuts[at : at + 1] = [slice(None)] * (len(sizes) - len(cuts) + 1)
    if sizes is None and len(cuts) == 2 and cuts[0] == Literal(...) and isinstance(cuts[1], slice):
        return _columns(tensor, _length(cuts[1]))
    if sizes is None and len(cuts) > 1 and cuts[0] == slice(None) and isinstance(cuts[-1], slice):
        if cuts[-1] == slice(None):
            return tensor
        if not _counts_rows_by_name(tensor.layout.sizes.get(len(cuts) - 1)):  # or else more axes follow
            return _columns(tensor, _length(cuts[-1]))
    if sizes is None or len(cuts) > len(sizes) or not all(isinstance(cut, slice) for cut in cuts):
        piece = Thing("", None, tensor.element)
        if cuts and (length := _length(cuts[0])) is not None:
            _cut(piece.layout, 0, length)
        return piece
    layout = Layout("")
    for axis, size in enumerate(sizes):
        cut = cuts[axis] if axis < len(cuts) else slice(None)
        if cut == slice(None):
            layout.sizes[axis] = size
        elif (length := _length(cut)) is not None:
            _cut(layout, axis, length)
        layout.strides[axis] = tensor.layout.stride(axis)
    layout.learn_rank(len(sizes))
    if len(cuts) == len(sizes) and cuts[-1] != slice(None):
        layout.row = tensor.layout.row or (1, sizes[-1])
    return Thing("", layout, tensor.element)


def _cut(layout: Layout, axis: int, length: Poly) -> None:
    """A fixed number of rows is only a limit, since the last piece is shorter."""
    if axis == 0 and length.constant and (rows := layout.size(axis).symbol):
        rows.ceiling = length.constant
    else:
        layout.sizes[axis] = length


def _length(cut: Value | slice) -> Poly | None:
    """The most that `[start:stop]` holds."""
    if not isinstance(cut, slice) or not isinstance(cut.stop, Poly | Thing):
        return None
    stop, start = as_size(cut.stop), Poly.of(0) if cut.start is None else as_size(cut.start)
    for end in arguments_of(stop, "min") or [stop]:
        length = end - start
        if not length.symbols & start.symbols and min(length.terms.values(), default=0) > 0:
            return length
    return None


def spread(arguments: Sequence[Value]) -> list[Value]:
    """`f(a, b)` and `f((a, b))` mean the same shape."""
    if len(arguments) == 1 and (items := as_items(arguments[0])) is not None:
        return items
    return list(arguments)


def layout_of(items: Sequence[Value]) -> Layout:
    if not any(isinstance(item, Run) for item in items) and len(items) <= MAX_RANK:
        return Layout("", [as_size(item) for item in items])
    layout = Layout("")
    for back, item in enumerate(reversed(items), 1):
        if isinstance(item, Run):
            break
        layout.sizes[-back] = as_size(item)
    return layout


def reshaped(tensor: Thing, arguments: Sequence[Value]) -> Thing:
    items = spread(arguments)
    if len(arguments) == 1 and (element := as_element(arguments[0])):
        if tensor.element and tensor.element.bytes == element.bytes:
            return Thing(tensor.name, tensor.layout, element)
        sizes = tensor.layout.all_sizes() or []  # only the last axis changes
        retyped = Thing("", None, element)
        retyped.layout.sizes.update(enumerate(sizes[:-1]))
        retyped.layout.learn_rank(len(sizes) or -1)
        return retyped
    if len(arguments) == 1 and isinstance(arguments[0], Thing | Property):
        return Thing("", None, tensor.element if isinstance(items[0], Thing) else None)
    layout = layout_of(items)
    for axis in [axis for axis, size in layout.sizes.items() if size.constant == -1]:
        layout.sizes[axis] = _inferred_size(tensor.layout, layout, axis)
    rank = tensor.layout.rank or 2 + max([0, *(a for a, size in layout.sizes.items() if _counts_rows(size))])
    keeps_columns = not tensor.layout.rank and tensor.layout.sizes.get(-1) == layout.sizes.get(
        layout.axis(-1)
    )
    _within_rows(tensor.layout, layout, 0 if keeps_columns else max((layout.rank or 0) - rank, 0))
    return Thing("", layout, tensor.element)


def _counts_rows_by_name(size: Poly | None) -> bool | None:
    """None where its name says nothing."""
    role = names.role_of_size(size.symbol.names[0] if size and size.symbol and size.symbol.names else "")
    return role in (Role.BATCH, Role.SEQUENCE, Role.TOKENS) if role else None


def _counts_rows(size: Poly) -> bool:
    if (by_name := _counts_rows_by_name(size)) is not None:
        return by_name
    symbol = size.symbol
    is_outer = symbol and symbol.axis in (0, 1) and symbol.layout and symbol.layout.name
    return bool(is_outer or (symbol and symbol.name.lower() in ("s", "t", "l")))


def _inferred_size(source: Layout, layout: Layout, axis: int) -> Poly:
    if layout.rank == 1:
        return source.count()
    others, elements = product(s for a, s in layout.sizes.items() if a != axis), source.elements()
    if layout.rank and elements and len(others.terms) == 1:
        quotient, indivisible = elements.divide_terms(others)
        if not indivisible.terms:
            return quotient
    return Poly.of(Symbol(layout=layout, axis=axis))


def strided(tensor: Thing, arguments: Sequence[Value]) -> Thing:
    """With the strides that are given. Where they are not followed, its axes may be in any order."""
    steps = [as_size(step) for step in spread(arguments[1:2]) if not isinstance(step, Run)]
    layout = layout_of(spread(arguments[:1]))
    if len(steps) < 2:
        return Thing("", None, tensor.element, from_caller=True)
    layout.learn_rank(len(steps))
    layout.strides = dict(enumerate(steps))
    return Thing("", layout, tensor.element)


def permuted(tensor: Thing, name: str, arguments: Sequence[Value]) -> Thing:
    source = tensor.layout
    if name == "t":
        source.learn_rank(2)
    axes = [1, 0] if name == "t" else [as_int(item) for item in spread(arguments)]
    known = [source.axis(axis) for axis in axes if axis is not None]
    if source.rank is None or len(known) < len(axes) or not all(0 <= axis < source.rank for axis in known):
        return Thing("", None, tensor.element)
    order = known
    if name == "transpose" and len(known) == 2:
        order = list(range(source.rank))
        order[known[0]], order[known[1]] = known[1], known[0]
    layout = Layout("", [source.size(axis) for axis in order])
    layout.strides = {new: source.stride(old) for new, old in enumerate(order)}
    return Thing("", layout, tensor.element)


def pieces(tensor: Thing, sections: Value | None, axis: int | None) -> Value:
    """Of `split`, `chunk` or `unbind`. Without a list of lengths, one piece stands for all."""
    if lengths := as_counted(sections):
        whole = sum(map(as_size, lengths), Poly.of(0))
        return [_piece(tensor, as_size(length), axis, whole) for length in lengths]
    result = Thing()
    result.item = _piece(tensor, as_size(sections), axis, None)
    return result


def _piece(tensor: Thing, length: Poly, axis: int | None, whole: Poly | None) -> Thing:
    source = tensor.layout
    if axis is None or abs(axis) >= MAX_RANK:
        return Thing("", None, tensor.element, from_caller=True)
    if axis == 0:
        return sliced(tensor, [slice(None, length)])
    if whole is not None and source.axis(axis) not in source.sizes:
        source.sizes[source.axis(axis)] = whole
    if source.rank is not None:
        return sliced(tensor, [slice(None)] * source.axis(axis) + [slice(None, length)])
    return _columns(tensor, length) if axis == -1 else Thing("", None, tensor.element, from_caller=True)


def _columns(tensor: Thing, length: Poly | None) -> Thing:
    """A part of the last axis of a tensor whose rank is not known yet."""
    layout = Layout("")
    layout.row = tensor.layout.row or (1, tensor.layout.size(-1))
    if (whole := layout.row[1].symbol) and not whole.names:
        whole.role = Role.HIDDEN  # several tensors lie side by side in it
    if length is not None:
        layout.sizes[-1] = length
    return Thing("", layout, tensor.element)


def _within_rows(source: Layout, layout: Layout, added_axes: int) -> None:
    """A new shape for columns of a wider tensor leaves the distance between its rows as it is."""
    layout.from_caller = source.from_caller
    if source.row:
        layout.row = max(source.row[0] + added_axes, 1), source.row[1]


def rearranged(tensor: Thing, arguments: Sequence[Value], given: Mapping[str, Value]) -> Thing:
    """einops' `rearrange`, with a pattern such as `b l (h p) -> b l h p`."""
    pattern = arguments[0].value if arguments and isinstance(arguments[0], Literal) else None
    sides = [[(a or b).split() for a, b in _GROUP.findall(side)] for side in str(pattern).split("->")]
    if len(sides) != 2 or "..." in str(pattern) or max(map(len, sides)) > MAX_RANK:
        return Thing("", None, tensor.element)
    (before, after), source = sides, tensor.layout
    source.learn_rank(len(before))
    sizes = {name: as_size(value) for name, value in given.items()} | {"1": Poly.of(1)}
    for axis, group in enumerate(before if source.rank == len(before) else ()):
        known = product(sizes[name] for name in group if name in sizes)
        sizes |= {name: source.size(axis) // known for name in group if name not in sizes}
    layout = Layout("", [product(sizes.get(name) or Thing(name).size for name in group) for group in after])
    if [name for group in before for name in group] == [name for group in after for name in group]:
        _within_rows(source, layout, len(after) - len(before))
    elif all(len(group) == 1 and group in before for group in after) and source.rank == len(before):
        layout.strides = {axis: source.stride(before.index(group)) for axis, group in enumerate(after)}
    return Thing("", layout, tensor.element)
