"""Arithmetic, comparisons and Python's built-in functions on host values."""

import ast
from collections.abc import Sequence
from functools import reduce

from rewriters.ir.graph import Guard
from rewriters.ir.polynomial import Kind, Poly, Symbol, apply, product
from rewriters.ir.tensors import MAX_RANK
from rewriters.python.host_facts import Facts
from rewriters.python.host_values import (
    Axes,
    Literal,
    Property,
    Run,
    Test,
    Thing,
    Value,
    arguments_of,
    as_counted,
    as_element,
    as_int,
    as_items,
    as_size,
    limited,
    on_all_ways,
    promoted,
    truth,
)
from rewriters.python.project import External

_CEILING_DIVISIONS = ("cdiv", "ceil_div", "ceildiv", "div_ceil", "div_up", "divup", "triton_cdiv")
_POWERS_OF_TWO = ("next_power_of_2", "next_power_of_two", "next_pow2")


def binary(operator: ast.operator, left: Value, right: Value) -> Value:
    if isinstance(operator, ast.Add) and (as_items(left) is not None or as_items(right) is not None):
        return limited([*(as_items(left) or [Run()]), *(as_items(right) or [Run()])])
    for operand in (left, right):
        if isinstance(operand, Thing) and (operand.known_layout or operand.element):
            scaled = isinstance(left, Poly) or isinstance(right, Poly)
            element = operand.element if scaled else promoted([left, right])
            is_a_fraction = isinstance(operator, ast.Div) and element and element.integer
            return Thing("", operand.known_layout, None if is_a_fraction else element)
        if not isinstance(operand, Poly | Thing):
            return Thing()
    if any(isinstance(operand, Thing) and operand.is_float for operand in (left, right)):
        return Thing()
    a, b = as_size(left), as_size(right)
    small = b.constant if b.constant is not None and 0 <= b.constant <= 64 else None
    match operator:
        case ast.Add():
            return a + b
        case ast.Sub():
            return a - b
        case ast.Mult():
            return a * b
        case ast.FloorDiv() | ast.Div():
            return _rows_of(a, b) or a // b
        case ast.LShift() if small is not None:
            return a * (1 << small)
        case ast.RShift() if small is not None:
            return a // (1 << small)
        case ast.Pow() if small is not None and (small <= 3 or a.constant is not None):
            return product([a] * small)
    return Thing()


def _rows_of(count: Poly, width: Poly) -> Poly | None:
    """`x.numel() // x.shape[-1]` counts rows, where the other axes are unknown."""
    whole, part = count.symbol, width.symbol
    if not (whole and part and whole.kind is Kind.COUNT and whole.layout and whole.layout is part.layout):
        return None
    if whole.layout.rank is not None or part.axis != -1:
        return None
    return Poly.of(Symbol(f"({whole.name} // {part.name})", layout=whole.layout, axis=0))


def negated(value: Value) -> Value:
    if (known := truth(value)) is not None:
        return Literal(not known)
    return Test(value.if_false, value.if_true, value.about_dtype) if isinstance(value, Test) else Test()


def all_of(values: Sequence[Value]) -> Value:
    undecided = [value for value in values if truth(value) is not True]
    if any(truth(value) is False for value in values) or not undecided:
        return Literal(not undecided)
    tests = [value for value in undecided if isinstance(value, Test)]
    if len(undecided) == 1:
        return undecided[0]
    if_true = tuple(guard for test in tests for guard in test.if_true)
    # Whichever part fails, the code knows of the 32-bit limit; a limit from one part alone is no fact.
    if_false = tuple(Guard(Poly.of(0), g.most) for test in tests for g in test.if_false)
    if len(tests) == len(undecided):
        if_false += tuple(on_all_ways([test.if_false for test in tests]))
    return Test(if_true, if_false, any(test.about_dtype for test in tests))


def compare(operator: ast.cmpop, left: Value, right: Value) -> Value:
    if isinstance(operator, ast.NotEq | ast.IsNot | ast.NotIn):
        opposite = {ast.NotEq: ast.Eq, ast.IsNot: ast.Is, ast.NotIn: ast.In}[type(operator)]
        return negated(compare(opposite(), left, right))
    if any(isinstance(side, Property) and side.name == "dtype" for side in (left, right)):
        return Test(about_dtype=True)
    if isinstance(operator, ast.Eq | ast.Is):
        return _equal(left, right)
    if isinstance(operator, ast.In):
        options = [as_int(item) for item in right] if isinstance(right, list) else [None]
        if options and None not in options and isinstance(left, Poly | Thing):
            return Test((Guard(as_size(left), max(o for o in options if o is not None)),))
        return Test()
    if not isinstance(left, Poly | Thing) or not isinstance(right, Poly | Thing):
        return Test()
    low, high = (left, right) if isinstance(operator, ast.Lt | ast.LtE) else (right, left)
    a, b, strict = as_size(low), as_size(high), int(isinstance(operator, ast.Lt | ast.Gt))
    if a.constant is not None and b.constant is not None:
        return Literal(a.constant + strict <= b.constant)
    return Test(_at_most(a, b - strict), _at_most(b, a - 1 + strict))


def _at_most(value: Poly, limit: Poly) -> tuple[Guard, ...]:
    if limit.constant is None:
        return ()
    if parts := arguments_of(value, "max"):
        return tuple(guard for part in parts for guard in _at_most(part, limit))
    return (Guard(value, limit.constant),)


def _equal(left: Value, right: Value) -> Value:
    if isinstance(left, Literal | External) and isinstance(right, Literal | External):
        return Literal(left == right)
    if Literal(None) in (left, right):
        other = right if left == Literal(None) else left
        return Literal(False) if as_int(other) is not None or isinstance(other, list | dict) else Test()
    if isinstance(left, Poly | Thing) and isinstance(right, Poly | Thing):
        a, b = as_size(left), as_size(right)
        if a.constant is not None and b.constant is not None:
            return Literal(a == b)
        return Test(_at_most(a, b) + _at_most(b, a))
    if isinstance(left, Axes) and (items := as_counted(right)) and len(items) <= MAX_RANK:
        left = as_counted(left) or [left[axis] for axis in range(len(items))]
    tests = (_equal(*pair) for pair in _pairs(left, right))
    return Test(tuple(guard for test in tests if isinstance(test, Test) for guard in test.if_true))


def _pairs(left: Value, right: Value) -> list[tuple[Value, Value]]:
    lefts, rights = as_counted(left) or [], as_counted(right) or []
    are_flat = len(lefts) == len(rights) and not any(isinstance(item, list) for item in lefts + rights)
    return list(zip(lefts, rights, strict=True)) if are_flat else []


def learn_equal(left: Value, right: Value, facts: Facts) -> None:
    """What `assert left == right` says about a tensor."""
    for one, other in ((left, right), (right, left)):
        if isinstance(one, Property) and one.name == "dtype":
            facts.learn_element(one.owner, as_element(other))
        elif isinstance(one, Property) and (rank := as_int(other)) is not None:
            facts.shaped(one.owner).learn_rank(rank)
        elif isinstance(one, Poly | Thing) and isinstance(other, Poly | Thing):
            _learn_size(as_size(one), as_size(other), facts)
        elif isinstance(one, Axes) and not one.strides and (items := as_counted(other)):
            facts.shaped(one.owner).learn_sizes([as_size(item) for item in items])
    for pair in _pairs(left, right):
        learn_equal(*pair, facts)


def _learn_size(size: Poly, value: Poly, facts: Facts) -> None:
    """The named or else the earlier one stands for both. Only an outermost axis grows, so it stays apart."""
    if not (own := size.symbol) or own in value.symbols:
        return
    if (other := value.symbol) and own.kind is other.kind and (own.layout or other.layout):
        facts.learn(own, equals=[*own.equals, other])
        is_alike = (own.axis == 0) == (other.axis == 0) or not (own.layout and other.layout)
        if is_alike and not own.formula and (not own.names, own.key) > (not other.names, other.key):
            facts.learn(own, formula=value)
    elif len(value.terms) > 1 or (own.layout and not own.names and value.symbols and not other):
        facts.learn(own, formula=value)


def builtin(name: str, arguments: Sequence[Value]) -> Value | None:
    """Functions that are known by their last name, whichever module has them."""
    first = arguments[0] if arguments else None
    name = name.lstrip("_")
    if name in _CEILING_DIVISIONS and len(arguments) == 2:
        return apply("cdiv", *map(as_size, arguments))
    if name in _POWERS_OF_TWO and len(arguments) == 1:
        return apply("next_power_of_2", as_size(first))
    match name, first:
        case "min" | "max", _:
            items = arguments if len(arguments) > 1 else as_items(first)
            return reduce(lambda a, b: as_size(apply(name, a, b)), map(as_size, items)) if items else Thing()
        case "int" | "bool" | "round" | "floor" | "constexpr" | "abs", Poly() | Thing() | Test() | Literal():
            return first
        case "ceil", Poly():
            return apply("cdiv", *halves) if (halves := arguments_of(first, "floor")) else first
        case "tuple" | "list" | "Size" | "set" | "frozenset", list() | Axes():
            return first
        case "zip" | "enumerate", _ if any(isinstance(a, Thing) and a.item for a in arguments):
            together = Thing()
            parts = [a.item if isinstance(a, Thing) and a.item else Thing() for a in arguments]
            together.item = parts if name == "zip" else [Thing(), parts[0]]
            return together
        case "len", Thing():
            return first.layout.size(0)
        case "len", Axes():
            return Property(first.owner, "ndim") if (axes := first.items()) is None else Poly.of(len(axes))
        case "prod", list() | Axes():
            return _product_of(as_items(first) or [])
    return None


def _product_of(items: Sequence[Value]) -> Value:
    if len(items) == 1 and isinstance(run := items[0], Run) and run.axes and not run.axes.strides:
        layout = run.axes.owner.layout
        return _rows_of(layout.count(), layout.size(-1)) or Thing() if run.leading else layout.count()
    return Thing() if any(isinstance(item, Run) for item in items) else product(map(as_size, items))
