"""Indexing and unpacking of host tuples, some of which hold a shape of unknown length."""

import ast
from collections.abc import Sequence

from rewriters.ir.polynomial import Poly
from rewriters.ir.tensors import MAX_RANK, Layout
from rewriters.python.host_values import Axes, Run, Thing, Value, as_counted, as_int, as_items


def item_of(items: list[Value], key: Value | slice | None) -> Value:
    runs = [index for index, item in enumerate(items) if isinstance(item, Run)]
    if isinstance(key, slice):
        ends = [None if end is None else as_int(end) for end in (key.start, key.stop, key.step)]
        if sum(end is None for end in ends) != (key.start, key.stop, key.step).count(None):
            return [Run()]
        if not runs:
            return items[slice(*ends)] if ends[2] != 0 else [Run()]
        axes = items[0].axes if len(items) == 1 and isinstance(items[0], Run) else None
        start, stop, _ = ends
        if axes and not start and stop is not None and 0 < stop < MAX_RANK:
            return [axes[axis] for axis in range(stop)]
        if axes and start is not None and -MAX_RANK < start < 0 and stop is None:
            return [axes[axis] for axis in range(start, 0)]
        return [Run(axes if ends == [None, -1, None] else None, leading=True)]
    position = as_int(key)
    if position is None or not -len(items) <= position < len(items):
        return Thing()
    clear = not runs or (position < runs[0] if position >= 0 else position + len(items) > runs[-1])
    return items[position] if clear else Thing()


def unpacked(targets: Sequence[ast.expr], value: Value) -> list[Value]:
    if isinstance(value, Thing) and value.item:
        return [value.item for _ in targets]
    if isinstance(value, Thing) and "indices" in value.members and len(targets) == 2:
        return [value.member("values", ".values"), value.members["indices"]]
    items = as_items(value) or [Run()]
    star = next((index for index, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
    runs = [item for item in items if isinstance(item, Run)]
    if star is None and len(runs) == 1 and (axes := runs[0].axes) and not runs[0].leading:
        layout: Layout = axes.owner.layout
        layout.learn_rank(len(targets) - len(items) + 1)
        at = items.index(runs[0])
        items = [*items[:at], *(axes.items() or runs), *items[at + 1 :]]
    if star is None:
        return items if len(items) == len(targets) and as_counted(items) else [Thing() for _ in targets]
    positions = [*range(star), None, *range(star + 1 - len(targets), 0)]
    if isinstance(value, Axes):
        return [[Run()] if position is None else value[position] for position in positions]
    return [[Run()] if position is None else item_of(items, Poly.of(position)) for position in positions]


def without_conflict(targets: Sequence[ast.expr], value: Value, scope: dict[str, Value]) -> Value:
    """Branches often read one tensor in two layouts. The second reading starts afresh, for its arm alone."""
    shape = _shape_in(value)
    if shape is None or (known := shape.owner.layout.all_sizes()) is None:
        return value
    if any(isinstance(target, ast.Starred) for target in targets):
        return value
    spelt = [getattr(target, "id", "") for target in targets]
    same_rank = isinstance(value, list) or len(known) == len(spelt)
    held = [size.symbol.names if size.symbol else [] for size in known]
    moved = any(
        name in others and name not in own for name, own in zip(spelt, held, strict=False) for others in held
    )
    if same_rank and not moved:
        return value
    fresh = Thing(shape.owner.name, None, shape.owner.element, from_caller=shape.owner.layout.from_caller)
    for name, old in scope.items():
        if isinstance(old, Thing) and old.known_layout is shape.owner.layout and old.name == fresh.name:
            scope[name] = fresh
    return [Run(Axes(fresh)), *value[len(known) :]] if isinstance(value, list) else Axes(fresh)


def _shape_in(value: Value) -> Axes | None:
    """The shape itself, or the one that a tuple starts with."""
    if isinstance(value, Axes):
        return None if value.strides else value
    first = value[0].symbol if isinstance(value, list) and value and isinstance(value[0], Poly) else None
    layout = first.layout if first else None
    sizes = layout.all_sizes() if layout else None
    if layout and sizes and len(sizes) > 1 and isinstance(value, list) and value[: len(sizes)] == sizes:
        return Axes(Thing(layout.name, layout))
    return None
