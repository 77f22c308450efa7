"""What PyTorch's functions and tensor methods do to sizes, strides and element types."""

from collections.abc import Mapping, Sequence

from rewriters.ir.polynomial import Poly
from rewriters.ir.tensors import MAX_RANK, Element, Layout
from rewriters.python import host_views as views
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
    as_size,
    promoted,
)

_ALLOCATORS = ("empty", "zeros", "ones", "full", "rand", "randn")
_SAME_TENSOR = ("detach", "cuda", "cpu", "requires_grad_", "zero_", "fill_", "copy_", "pin_memory")
_LONG_RESULTS = (
    "argsort", "argmax", "argmin", "argwhere", "nonzero", "count_nonzero", "bincount", "bucketize",
    "searchsorted", "randperm", "randint", "multinomial",
)  # fmt: skip
_SAME_ELEMENT = (
    "flatten", "unflatten", "squeeze", "unsqueeze", "expand", "expand_as", "view_as", "reshape_as", "repeat",
    "repeat_interleave", "tile", "gather", "index_select", "masked_fill", "narrow", "flip", "roll", "pad",
)  # fmt: skip
_STAYS_PACKED = ("view", "reshape", "flatten", "squeeze", "unsqueeze", "to", "type", "type_as", *ELEMENTS)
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
    if name == "mT":
        return method(tensor, "transpose", [Poly.of(-2), Poly.of(-1)], {})
    return tensor if name == "data" else tensor.member(name, f".{name}")


def function(name: str, arguments: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
    """The result of `torch.<name>(...)`."""
    first = arguments[0] if arguments else None
    keywords = _with_hidden_type(arguments, keywords)
    element = as_element(keywords.get("dtype"))
    if name in _ALLOCATORS:
        if name != "full" and "dtype" not in keywords:
            element = ELEMENTS["float32"]
        elif "dtype" not in keywords:
            element = (
                _LONG if any(isinstance(each, Poly) and each.is_extent for each in arguments[1:]) else None
            )
        return _allocated(arguments[:1] if name == "full" else arguments, keywords, element).packed()
    if name.endswith("_like") and isinstance(first, Thing):
        like = Thing("", first.layout.packed(), element if "dtype" in keywords else first.element)
        like.is_packed, like.is_allocated = first.is_packed, True
        return like
    if name in ("cat", "concat", "stack") and isinstance(first, list):
        return Thing("", None, promoted(first, of_one_rank=True)).packed()
    if name == "where" and len(arguments) == 3:
        return Thing("", None, promoted(arguments[1:]))
    if name == "arange":
        layout = Layout("", [as_size(first)]) if len(arguments) == 1 else None
        return Thing("", layout, element if "dtype" in keywords else _LONG)
    if name.endswith("Tensor") and name in ELEMENTS:
        return Thing("", None, ELEMENTS[name])
    if isinstance(first, Thing):
        return method(first, name, arguments[1:], keywords)
    is_long = name in _LONG_RESULTS and keywords.keys().isdisjoint(["dtype", "out_int32"])
    return Thing("", None, _LONG if is_long else element)


def method(tensor: Thing, name: str, arguments: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
    result = _result_of(tensor, name, arguments, _with_hidden_type(arguments, keywords))
    if isinstance(result, Thing) and (name == "pad" or (tensor.is_packed and name in _STAYS_PACKED)):
        result.is_packed = True
    return result


def _with_hidden_type(arguments: Sequence[Value], keywords: Mapping[str, Value]) -> Mapping[str, Value]:
    """Keywords that are not known may hold any `dtype`."""
    may_hide = "**" in keywords and not any(map(as_element, arguments))
    return {"dtype": Thing(), **keywords} if may_hide else keywords


def _result_of(tensor: Thing, name: str, arguments: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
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
            return tensor.packed()
        case "to" | "type" | "type_as":
            return _converted(
                tensor, [*arguments, *(keywords[key] for key in ("dtype", "other") if key in keywords)]
            )
        case "view" | "reshape":
            return views.reshaped(tensor, arguments)
        case "flatten" | "ravel" if not arguments and not keywords:
            return views.reshaped(tensor, [Poly.of(-1)])
        case "split" | "chunk" | "unbind" | "tensor_split":
            along = as_int([*arguments[name != "unbind" :], keywords.get("dim", Poly.of(0))][0])
            if name != "split":
                return views.pieces(tensor, None, along if along == -1 else None)
            return views.pieces(tensor, [*arguments, keywords.get("split_size_or_sections")][0], along)
        case "as_strided":
            return views.strided(tensor, arguments)
        case "t" | "transpose" | "permute":
            return views.permuted(tensor, name, arguments)
        case "unsqueeze" if axis is not None and (sizes := tensor.layout.all_sizes()) is not None:
            sizes.insert(axis if axis >= 0 else len(sizes) + 1 + axis, Poly.of(1))
            return Thing("", Layout("", sizes), tensor.element)
        case "clamp" | "clamp_min" | "clamp_max" | "clip" | "minimum" | "maximum":
            return Thing("", None, promoted([tensor, *arguments, *keywords.values()]))
        case "sort" | "topk" | "max" | "min" if name in ("sort", "topk") or axis is not None:
            pair, values, indices = Thing(), Thing("", None, tensor.element), Thing("", None, _LONG)
            pair.members = {"values": values, "0": values, "indices": indices, "1": indices}
            return pair
    if name in _SAME_ELEMENT:
        return Thing("", None, tensor.element)
    if name in ELEMENTS:
        return Thing(tensor.name, tensor.layout, ELEMENTS[name])
    if name.removeprefix("new_") in _ALLOCATORS:
        element = as_element(keywords["dtype"]) if "dtype" in keywords else tensor.element
        return _allocated(arguments[:1] if name == "new_full" else arguments, keywords, element).packed()
    if name in _SAME_TENSOR:
        return tensor
    if "dtype" in keywords:
        return Thing("", None, as_element(keywords["dtype"]))
    if "out_int32" in keywords:
        return Thing("", None, ELEMENTS["int32"] if keywords["out_int32"] == Literal(True) else None)
    adds_up = name in ("cumsum", "sum") and tensor.element is not None and tensor.element.integer
    return Thing("", None, _LONG if adds_up or name in _LONG_RESULTS else None)


def _allocated(arguments: Sequence[Value], keywords: Mapping[str, Value], element: Element | None) -> Thing:
    given = arguments or [keywords.get("size", Run())]
    items = views.spread(given)
    tensor = Thing("", None, element)
    tensor.is_allocated = True
    if len(items) == 1 and isinstance(items[0], Run) and items[0].axes and not items[0].leading:
        tensor.known_layout = items[0].axes.owner.layout.packed()
    elif not (len(given) == 1 and isinstance(given[0], Thing) and "shape" in given[0].name.lower()):
        tensor.known_layout = views.layout_of(items)
    return tensor


def _converted(tensor: Thing, arguments: Sequence[Value]) -> Thing:
    element = tensor.element
    for argument in arguments:
        if as_element(argument) or isinstance(argument, Property | Run):
            element = as_element(argument)
        elif isinstance(argument, Thing) and not argument.is_device:
            element = argument.element
    return Thing(tensor.name, tensor.layout, element)
