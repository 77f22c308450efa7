"""What the standard library, the CUDA runtime and PyTorch do, as far as sizes and offsets go."""

import re
from dataclasses import replace
from functools import lru_cache

from rewriters.cuda.source import types
from rewriters.cuda.source.types import Type
from rewriters.cuda.walk.builder import Builder
from rewriters.cuda.walk.trace import Provenance, Value
from rewriters.ir.graph import Op, Source, Use
from rewriters.ir.polynomial import Poly, Symbol
from rewriters.ir.tensors import MAX_RANK, Layout
from rewriters.ranking.plausible import Role

CHECK = re.compile(r"(?i)assert|check(?!point|sum|er)|enforce|require|expects")
_DELIBERATE = re.compile(
    rb"(?i)(?:32|64)_?bit_?index|use_?(?:int)?32|is_?32_?bit|fits_?(?:in_?)?int(?:32)?\b"
)
TAKES_BYTES = re.compile(
    r"(?:cuda|hip)(?:Malloc|Memcpy|Memset|HostAlloc|HostMalloc)(?:2D)?(?:Async|Managed|Host)?"
    r"|malloc|memcpy|memset"
)
# Each takes its sizes as `size_t` or `int64_t`.
TAKES_WIDE_SIZES = re.compile(rf"{TAKES_BYTES.pattern}|calloc|discard|skipahead")
COMPARES = re.compile(r"_(?:EQ|NE|L[ET]|G[ET])$")
# Each takes its integers by value, and makes no address of them.
TAKES_NO_OFFSET = re.compile(
    r"[fs]?n?printf|(?:cu|hip|roc)rand\w*|atomic[A-Z]\w+|make_u?(?:int|float)[1-4]|abs"
    r"|_{0,2}(?:sqrt|rsqrt|sin|cos|exp2?|log2?|pow|fma|fmin|fmax|fmod)f?"
)
TAKES_FLOATS = re.compile(r"_{0,2}(?:r?sqrt|sin|cos|exp2?|log2?|pow|fabs|fma|fmin|fmax|fmod|fdivide)f")
HOLDS_ITEMS = re.compile(r"vector$|[bB]uffer")  # as many as its first argument says
MAKES_TENSOR = re.compile(r"(?:new_)?(?:empty|zeros|ones|full)")

_GROUPS = {"this_grid": "grid_group", "this_thread_block": "thread_block"}
_ALLOCATES = re.compile(r"(?i)alloc|memcpy|memset|resize|reserve|copy|fill")
_HANDLE = re.compile(r"(?:cuda|hip)[A-Z]\w+_t")
_EXTREMES = ("min", "max", "MIN", "MAX")
_CEIL_DIVIDE = re.compile(
    r"(?i)(?:aten|thc)?ceil_?div|div_?(?:ceil|up|round_?up)|cdiv|(?:integer_)?divide_(?:ceil|round_up)"
)
_SAME_VALUE = re.compile(r"__shfl\w*|shfl_sync|\w*readfirstlane|move|forward|abs|__?ldg_value")
_LOADS = re.compile(r"__ld(?:g|cg|ca|cs|cv)|\w*_LDG|atomic[A-Z]\w+")
_POINTER_METHODS = ("data_ptr", "mutable_data_ptr", "const_data_ptr", "data")
_SAME_TENSOR = ("contiguous", "value", "to", "cuda", "clone")


@lru_cache(maxsize=256)
def deliberate(code: bytes) -> str:
    """A word which shows that 32 bits were chosen on purpose, if there is one."""
    lower = code.lower()
    hinted = any(hint in lower for hint in (b"bit", b"fits", b"use32", b"use_32", b"useint32", b"use_int32"))
    return found[0].decode() if hinted and (found := _DELIBERATE.search(code)) else ""


def dispatched_type(macro: str) -> tuple[str, Type] | None:
    """The name that one of PyTorch's dispatch macros gives its arms' type, and the narrowest of those."""
    if "INDEX_TYPES" in macro:
        return "index_t", types.INT
    narrowest = types.FLOAT if macro == "AT_DISPATCH_FLOATING_TYPES" else types.SOME_FLOAT
    return ("scalar_t", narrowest) if "DISPATCH_FLOATING" in macro else None


def is_allocation(name: str) -> bool:
    return bool(_ALLOCATES.search(name) or MAKES_TENSOR.fullmatch(name))


def is_accessor(kind: Type) -> bool:
    return kind.record is None and kind.name.endswith(types.ACCESSORS)


def is_handle(kind: Type) -> bool:
    """A pointer, or one of the runtime's streams, events and textures."""
    return kind.is_pointer or _HANDLE.fullmatch(kind.name) is not None


def takes_two(name: str) -> bool:
    return name in _EXTREMES or bool(_CEIL_DIVIDE.fullmatch(name))


def resident_blocks(build: Builder, name: str, kind: Type) -> Value:
    """How many blocks one processor holds at a time."""
    blocks = Poly.of(Symbol(name, role=Role.FEW))
    build.graph.limit(blocks, 32)
    return build.size(blocks, kind, name)


def function(build: Builder, name: str, arguments: list[Value], explicit: Type | None) -> Value | None:
    """`explicit` is the first template argument. None for a function that is not known here."""
    numbers = all(value.type.is_integer or value.type.is_unknown for value in arguments)
    if len(arguments) == 2 and numbers and takes_two(name):
        op = {"min": Op.MINIMUM, "max": Op.MAXIMUM}.get(name.lower(), Op.CEIL_DIVIDE)
        left, right = (build.converted(value, explicit) if explicit else value for value in arguments)
        return build.arithmetic(op, left, right)
    if len(arguments) == 1 and numbers and (wide := types.by_name(name)):
        return build.converted(arguments[0], wide)
    if arguments and _SAME_VALUE.fullmatch(name):
        return arguments[1 if name.startswith("__shfl") and "sync" in name and len(arguments) > 1 else 0]
    if arguments and _LOADS.fullmatch(name) and (address := arguments[0]).type.element:
        build.sink(Use.ADDRESS, address)
        return build.fresh(
            address.thing.label if address.thing else "value", address.type.element, Provenance.LOADED
        )
    if arguments and TAKES_FLOATS.fullmatch(f"{name}f"):
        return build.unknown(types.SOME_FLOAT)
    if name in _GROUPS and len(arguments) < 2:
        return build.fresh(name, Type(types.Sort.RECORD, name=_GROUPS[name]))
    if name in ("__lane_id", "get_lane_id", "laneId"):
        return build.index(build.size(64), Source.LANE, types.INT)
    return None


def data_of(build: Builder, tensor: Value, layout: Layout, element: Type | None) -> Value:
    pointer = build.fresh(layout.name, types.pointer_to(element or tensor.type.element or types.UNKNOWN))
    if pointer.node.tensor and pointer.node.tensor.element:
        build.elements[layout] = pointer.node.tensor.element
    if "Accessor32" in tensor.type.name and pointer.node.tensor:
        build.graph.limit(layout.count(), types.INT.most)
        pointer.node.tensor = replace(pointer.node.tensor, layout=layout)
    return replace(pointer, on_chip=tensor.on_chip)


def method(
    build: Builder, owner: Value, layout: Layout, name: str, arguments: list[Value], explicit: Type | None
) -> Value | None:
    """The accessors of a tensor, with PyTorch's types."""
    axis = build.constant(arguments[0]) if len(arguments) == 1 else None
    if name in ("size", "stride") and axis is not None and abs(axis) < MAX_RANK:
        kind = types.INT if "Accessor32" in owner.type.name else types.LONG
        return build.size(layout.size(axis) if name == "size" else layout.stride(axis), kind)
    if name in ("size", "stride") and arguments:
        return build.fresh(
            f"{layout.name}.{name}({arguments[0].node.name or 'dim'})", types.LONG, Provenance.SIZE
        )
    if name in ("packed_accessor32", "packed_accessor64"):
        if name.endswith("32"):  # it throws on a larger tensor
            build.graph.limit(layout.count(), types.INT.most)
        kind = Type(types.Sort.RECORD, element=explicit, name=f"PackedTensorAccessor{name[-2:]}")
        return replace(owner, type=kind)
    if name == "request":
        return build.fresh(layout.name, Type(types.Sort.RECORD, name="buffer_info"))
    if name == "numel":
        return build.size(layout.count(), types.LONG)
    if name == "nbytes":
        return build.size(layout.count() * 2, types.SIZE)
    if name in ("element_size", "itemsize"):
        return build.size(2, types.LONG)
    if name in ("sizes", "shape") and not arguments:
        sizes = build.fresh(layout.name, Type(types.Sort.RECORD, element=types.LONG, name="array"))
        if sizes.thing:
            sizes.thing.layout = layout
        return sizes
    if name in _POINTER_METHODS and not arguments:
        return data_of(build, owner, layout, explicit)
    if name == "size" and owner.type.element and owner.type.record is None:
        return build.fresh(f"{layout.name}.size()", types.SIZE, Provenance.SIZE)
    return owner if name in _SAME_TENSOR else None
