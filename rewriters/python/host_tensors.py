"""What PyTorch's functions and tensor methods do to sizes, strides and element types."""

from collections.abc import Mapping, Sequence

from rewriters.ir.polynomial import Call, Poly, Symbol, product
from rewriters.ir.tensors import MAX_RANK, Element, Layout
from rewriters.python.host_values import (
    ELEMENTS,
    Axes,
    Literal,
    Property,
    Run,
    Thing,
    Value,
    as_element,
    as_int,
    as_items,
    as_size,
)

_ALLOCATORS = ("empty", "zeros", "ones", "full", "rand", "randn")
_SAME_TENSOR = ("detach", "cuda", "cpu", "requires_grad_", "zero_", "fill_", "copy_", "pin_memory")
_LONG_RESULTS = ("argsort", "argmax", "argmin", "nonzero", "bincount", "randperm", "randint", "multinomial")
_LONG = ELEMENTS["int64"]


def attribute(tensor: Thing, name: str) -> Value:
    if name == "shape":
        return Axes(tensor)
    if name == "ndim" and tensor.layout.rank is not None:
        return Poly.of(tensor.layout.rank)
    if name in ("dtype", "ndim"):
        return Property(tensor, name)
    if name == "T":
        return method(tensor, "t", [], {})
    return tensor if name == "data" else tensor.member(name, f".{name}")


def function(name: str, arguments: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
    """The result of `torch.<name>(...)`."""
    first = arguments[0] if arguments else None
    element = as_element(keywords.get("dtype"))
    if name in _ALLOCATORS:
        return _allocated(arguments[:1] if name == "full" else arguments, keywords, element)
    if name.endswith("_like") and isinstance(first, Thing):
        return Thing("", first.layout, element if "dtype" in keywords else first.element)
    if name == "arange":
        layout = Layout("", [as_size(first)]) if len(arguments) == 1 else None
        return Thing("", layout, element if "dtype" in keywords else _LONG)
    if isinstance(first, Thing):
        return method(first, name, arguments[1:], keywords)
    return Thing("", None, element or (_LONG if name in _LONG_RESULTS and "dtype" not in keywords else None))


def method(tensor: Thing, name: str, arguments: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
    axis = as_int(arguments[0] if arguments else keywords.get("dim"))
    match name:
        case "size" | "stride":
            axes = Axes(tensor, strides=name == "stride")
            if not arguments and not keywords:
                return axes
            return axes[axis] if axis is not None and abs(axis) < MAX_RANK else Thing()
        case "numel" | "nelement":
            return tensor.layout.count()
        case "dim" | "ndimension":
            return attribute(tensor, "ndim")
        case "element_size":
            return Poly.of(tensor.element.bytes) if tensor.element else tensor.member(name, f".{name}()")
        case "contiguous" | "clone":
            layout = tensor.layout
            packed = Layout(layout.name, layout.all_sizes()) if layout.is_view else None
            return Thing(tensor.name, packed, tensor.element) if packed else tensor
        case "to" | "type" | "type_as":
            return _converted(tensor, [*arguments, *keywords.values()])
        case "view" | "reshape":
            return _reshaped(tensor, arguments)
        case "flatten" | "ravel" if not arguments and not keywords:
            return _reshaped(tensor, [Poly.of(-1)])
        case "split" if arguments and isinstance(arguments[0], Poly | Thing):
            pieces = Thing()
            if as_int(arguments[1] if len(arguments) > 1 else keywords.get("dim", Poly.of(0))) == 0:
                pieces.item = sliced(tensor, [slice(None, as_size(arguments[0]))])
            return pieces
        case "t" | "transpose" | "permute":
            return _permuted(tensor, name, arguments)
        case "unsqueeze" if axis is not None and (sizes := tensor.layout.all_sizes()) is not None:
            sizes.insert(axis if axis >= 0 else len(sizes) + 1 + axis, Poly.of(1))
            return Thing("", Layout("", sizes), tensor.element)
        case "flatten" | "unflatten" | "squeeze" | "unsqueeze" | "expand" | "repeat" | "repeat_interleave":
            return Thing("", None, tensor.element)
    if name in ELEMENTS:
        return Thing(tensor.name, tensor.layout, ELEMENTS[name])
    if name.removeprefix("new_") in _ALLOCATORS:
        element = as_element(keywords["dtype"]) if "dtype" in keywords else tensor.element
        return _allocated(arguments[:1] if name == "new_full" else arguments, keywords, element)
    if name in _SAME_TENSOR:
        return tensor
    if "dtype" in keywords:
        return Thing("", None, as_element(keywords["dtype"]))
    promoted = name in ("cumsum", "sum") and tensor.element is not None and tensor.element.integer
    return Thing("", None, _LONG if promoted or name in _LONG_RESULTS else None)


def sliced(tensor: Thing, indices: Sequence[Value | slice]) -> Thing:
    """A slice keeps the strides of the tensor that it is cut from. `slice(None)` stands for a whole axis."""
    sizes = tensor.known_layout.all_sizes() if tensor.known_layout else None
    cuts = list(indices)
    if sizes is not None and Literal(...) in cuts:
        at = cuts.index(Literal(...))
        cuts[at : at + 1] = [slice(None)] * (len(sizes) - len(cuts) + 1)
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
    lone = next(iter(stop.terms), ())
    lesser = len(lone) == 1 and isinstance(lone[0], Call) and lone[0].function == "min" and lone[0].arguments
    for end in lesser or [stop]:
        length = end - start
        if not length.symbols & start.symbols and min(length.terms.values(), default=0) > 0:
            return length
    return None


def _spread(arguments: Sequence[Value]) -> list[Value]:
    """`f(a, b)` and `f((a, b))` mean the same shape."""
    if len(arguments) == 1 and (items := as_items(arguments[0])) is not None:
        return items
    return list(arguments)


def _allocated(arguments: Sequence[Value], keywords: Mapping[str, Value], element: Element | None) -> Thing:
    given = arguments or [keywords.get("size", Run())]
    items = _spread(given)
    if len(items) == 1 and isinstance(items[0], Run) and items[0].axes and not items[0].leading:
        return Thing("", items[0].axes.owner.layout, element)
    if len(given) == 1 and isinstance(given[0], Thing) and "shape" in given[0].name.lower():
        return Thing("", None, element)
    return Thing("", _layout_of(items), element)


def _layout_of(items: Sequence[Value]) -> Layout:
    if not any(isinstance(item, Run) for item in items) and len(items) <= MAX_RANK:
        return Layout("", [as_size(item) for item in items])
    layout = Layout("")
    for back, item in enumerate(reversed(items), 1):
        if isinstance(item, Run):
            break
        layout.sizes[-back] = as_size(item)
    return layout


def _converted(tensor: Thing, arguments: Sequence[Value]) -> Thing:
    element = tensor.element
    for argument in arguments:
        if as_element(argument) or isinstance(argument, Property):
            element = as_element(argument)
        elif isinstance(argument, Thing) and "device" not in argument.name:
            element = argument.element
    return Thing(tensor.name, tensor.layout, element)


def _reshaped(tensor: Thing, arguments: Sequence[Value]) -> Thing:
    items = _spread(arguments)
    if len(arguments) == 1 and (as_element(arguments[0]) or isinstance(arguments[0], Thing | Property)):
        return Thing(
            "", None, as_element(arguments[0]) or (tensor.element if isinstance(items[0], Thing) else None)
        )
    layout = _layout_of(items)
    for axis in [axis for axis, size in layout.sizes.items() if size.constant == -1]:
        layout.sizes[axis] = _inferred_size(tensor.layout, layout, axis)
    return Thing("", layout, tensor.element)


def _inferred_size(source: Layout, layout: Layout, axis: int) -> Poly:
    if layout.rank == 1:
        return source.count()
    others, elements = product(s for a, s in layout.sizes.items() if a != axis), source.elements()
    if layout.rank and elements and len(others.terms) == 1:
        quotient, indivisible = elements.divide_terms(others)
        if not indivisible.terms:
            return quotient
    return Poly.of(Symbol(layout=layout, axis=axis))


def _permuted(tensor: Thing, name: str, arguments: Sequence[Value]) -> Thing:
    source = tensor.layout
    if name == "t":
        source.learn_rank(2)
    axes = [1, 0] if name == "t" else [as_int(item) for item in _spread(arguments)]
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
