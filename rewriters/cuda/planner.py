"""Plans the edits that make one product 64-bit, or says why none is safe."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from rewriters.cuda.casts import Cast, is_wide_cast
from rewriters.cuda.flow import Flow, Objection
from rewriters.cuda.project import Project
from rewriters.cuda.style import Styles
from rewriters.cuda.syntax import (
    Syntax,
    bare,
    child,
    enclosing,
    is_product,
    last_name,
    matches,
    operator,
    products_in,
    sides,
    text,
)
from rewriters.cuda.trace import Trace
from rewriters.cuda.units import Function
from rewriters.cuda.variables import declaration_of
from rewriters.findings import Edit

_LONGEST_REPEATED = 70
_MOST_REPETITIONS = 3
_COMPILE_TIME_NUMBER = re.compile(r"\b(?:\w*[nN]umber|Int|\w*constant)\s*<|\b_\d+\s*\{")
_TAKE_ANY_EXPRESSION = ("init_declarator", "subscript_argument_list", "argument_list", "return_statement")
_HARDWARE = ("blockIdx", "threadIdx", "blockDim", "gridDim")
_TAKE_VALUES = ("min", "max", "printf", "assert", "static_cast")
_IMPURE = """[(call_expression) (subscript_expression) (pointer_expression) (update_expression)
  (assignment_expression)] @it"""


@dataclass(frozen=True)
class Plan:
    edits: tuple[Edit, ...] = ()
    objection: str = ""


class Planner:
    def __init__(self, project: Project, styles: Styles, trace_of: Callable[[Function], Trace]) -> None:
        """`trace_of` walks a function with no caller, since an edit must hold for every instantiation."""
        self._project, self._styles, self._trace_of = project, styles, trace_of

    def plan(self, function: Function, products: list[Syntax], wide: frozenset[Syntax]) -> Plan:
        """`products` are the parts of one expression that overflow; what is in `wide` counts as 64-bit."""
        if function.broken:
            return Plan(objection="a part of the function could not be parsed")
        objections = []
        for at_uses in (False, True):
            for cast, signed in self._styles.choices(function):
                flow = Flow(self._project, self._trace_of, cast.type, signed=signed)
                flow.known_wide = wide
                flow.fallback = partial(self._widen_at_uses, flow, cast) if at_uses else None
                try:
                    for product in _innermost(products):
                        self._widen(product, function, cast, flow)
                except Objection as objection:
                    objections.append((at_uses, not signed, str(objection)))
                else:
                    if flow.edits:
                        return Plan(tuple(sorted({*flow.edits, *self._styles.include(function, cast)})))
        # What stands against the plainest fix with a signed type is the real obstacle.
        reasons = [reason for *_, reason in sorted(objections, key=lambda found: found[:2])]
        return Plan(objection=reasons[0] if reasons else "it is narrowed outside this function")

    def _widen(self, product: Syntax, function: Function, cast: Cast, flow: Flow) -> None:
        if flow.type_of(product, function).is_wide:
            while product.parent and product.parent.type in ("binary_expression", "parenthesized_expression"):
                product = product.parent
            flow.follow(product, function)
        elif product.type == "assignment_expression":
            flow.follow(sides(product)[1], function)
        elif moved := self._moved_cast(product, function, flow):
            flow.edits |= moved
        else:
            edit, widened = self._cast(product, function, cast, flow)
            flow.edits.add(edit)
            flow.follow(widened, function)

    def _moved_cast(self, product: Syntax, function: Function, flow: Flow) -> set[Edit]:
        """`int64_t(a * b)` becomes `int64_t(a) * b`, where nothing around it binds tighter than `*`."""
        unit, (first, second), listed = function.place.unit, sides(product), product.parent
        call = listed.parent if listed and listed.type == "argument_list" else None
        if listed is None or call is None or call.parent is None or first.type == "binary_expression":
            return set()
        if not is_wide_cast(text(call)) or not flow.type_of(call, function).is_wide:
            return set()
        loose = call.parent.type in _TAKE_ANY_EXPRESSION or operator(call.parent) in ("+", "-", "=", "+=")
        for side in (first, second):
            flow.require_unwrapped(side, function)
        plain = all(
            flow.type_of(side, function).is_integer and "-" not in text(side) for side in (first, second)
        )
        if (
            not loose
            or not plain
            or call.parent.type == "unary_expression"
            or listed.end_byte != product.end_byte + 1
        ):
            return set()
        last = unit.span(second.end_byte - 1, listed.end_byte)
        kept = unit.source[second.end_byte - 1 : second.end_byte].decode(errors="replace")
        return {Edit(unit.path, unit.span_of(first), suffix=")"), Edit(unit.path, last, replacement=kept)}

    def _cast(self, product: Syntax, function: Function, cast: Cast, flow: Flow) -> tuple[Edit, Syntax]:
        """The cast of the chain's first run-time factor, and that factor."""
        unit, values = function.place.unit, self._trace_of(function).values
        while is_product(left := sides(product)[0]) and not (left in values and values[left].static):
            product = left
        factors = [side for side in sides(product) if side in values and not values[side].static]
        certain = [side for side in factors if values[side].type.is_integer]
        if not factors:
            raise Objection("its factors were not followed")
        factor = (certain or factors)[0]
        if not certain:
            if _COMPILE_TIME_NUMBER.search(function.code.decode(errors="replace")):
                return self._by_constant(product, function, cast), product
            self._require_integer(product, function)
        flow.require_unwrapped(factor, function)
        if any(not _is_one_operand(macro.body) for macro in self._project.macro(unit, last_name(factor))):
            raise Objection(f"the macro `{last_name(factor)}` has no brackets, so a cast would regroup it")
        self._require_one_type(factor, function)
        if (narrow := _narrow_cast_type(factor)) is not None:
            return Edit(unit.path, unit.span_of(narrow), replacement=cast.type), factor
        compound = factor.type == "binary_expression"
        before, after = cast.around(bracketed=factor.type == "parenthesized_expression")
        if compound and not after:
            before, after = f"{before}(", ")"
        return Edit(unit.path, unit.span_of(factor), before, after), factor

    def _by_constant(self, product: Syntax, function: Function, cast: Cast) -> Edit:
        constant, unit = self._styles.wide_constant(function, cast), function.place.unit
        # The comma in its template arguments would split a macro's argument.
        in_macro = any(re.fullmatch("assert|[A-Z0-9_]+", last_name(node)) for node in enclosing(product))
        if not constant or in_macro or sides(product)[0].type == "binary_expression":
            raise Objection(
                "its factors may be compile-time values, which a cast would turn into run-time ones"
            )
        return Edit(unit.path, unit.span_of(product), prefix=f"{constant} * ")

    def _require_integer(self, product: Syntax, function: Function) -> None:
        """A cast would cut the fraction off a factor that turned out to be no integer."""
        values = self._trace_of(function).values
        for node in enclosing(product):
            if node.type == "subscript_argument_list" or (node in values and values[node].type.is_pointer):
                return
            if node.type not in ("binary_expression", "parenthesized_expression"):
                break
        if not re.search(r"(?i)idx|index|_id\b|row|stride|size|num|count|len", text(product)):
            raise Objection("the types of its factors are not visible")

    def _widen_at_uses(
        self, flow: Flow, cast: Cast, core: Syntax, uses: list[Syntax], function: Function
    ) -> None:
        """Leaves a variable as it is, and writes its value out in 64 bits wherever it is an offset."""
        unit, value = function.place.unit, child(core.parent, "value")
        offsets = [use for use in uses if self._is_offset(use, function)]
        if value is None or not 0 < len(offsets) <= _MOST_REPETITIONS or matches(value, _IMPURE):
            raise Objection("its value cannot be repeated")
        if not all(use in offsets or _is_only_read(use) or _in_braces(use) for use in uses):
            raise Objection("other arithmetic would still use its wrapped value")
        self._require_same_meaning(value, offsets, function, flow)
        values = self._trace_of(function).values
        narrow = [
            p
            for p in products_in(value)
            if p in values and not values[p].static and not values[p].type.is_wide
        ]
        spelt = unit.source[value.start_byte : value.end_byte]
        if (
            not spelt.isascii()
            or b"\n" in spelt
            or len(spelt) > _LONGEST_REPEATED
            or b"/" in spelt
            or b"%" in spelt
        ):
            raise Objection("its value is too long to repeat")
        written, column = spelt.decode(), unit.span_of(value).column
        edits = {self._cast(product, function, cast, flow)[0] for product in _innermost(narrow)}
        for span, insert in sorted((s for edit in edits for s in edit.splices()), reverse=True):
            written = written[: span.column - column] + insert + written[span.end_column - column :]
        flow.edits -= edits
        for use in offsets:
            alone = use.parent is not None and use.parent.type == "subscript_argument_list"
            term = use.parent is not None and operator(use.parent) == "+" and is_product(value)
            flow.edits.add(
                Edit(unit.path, unit.span_of(use), replacement=written if alone or term else f"({written})")
            )
            flow.follow(use, function)

    def _require_same_meaning(
        self, value: Syntax, places: list[Syntax], function: Function, flow: Flow
    ) -> None:
        """Each name in it is the hardware's, or a local integer that nothing changes, hides or captures."""
        trace, changed = self._trace_of(function), Objection("its value may change before it is used")
        if any(node.type == "lambda_expression" for place in places for node in enclosing(place)):
            raise changed
        for name in matches(value, "(identifier) @it"):
            if text(name) in _HARDWARE or (name in trace.values and trace.values[name].static):
                continue
            core = declaration_of(name, trace)
            if core is None or not trace.declared[core].is_integer or text(core.parent).startswith("&"):
                raise changed
            if any(declaration_of(place, trace, name.text) != core for place in places):
                raise changed
            for use in flow.uses(core, function):
                if not (_is_only_read(use) or (use.parent and use.parent.type == "binary_expression")):
                    raise changed

    def _require_one_type(self, factor: Syntax, function: Function) -> None:
        """The function is parsed once for each `#if` arm, and a factor may be an integer in only one."""
        kinds = {
            value.type.is_integer or value.type.is_unknown
            for other in function.place.unit.functions
            if other.syntax.start_byte <= factor.start_byte < other.syntax.end_byte
            for node, value in self._trace_of(other).values.items()
            if node.byte_range == factor.byte_range
        }
        if False in kinds:
            raise Objection(f"`{text(factor)}` is no integer in another `#if` arm")

    def _is_offset(self, use: Syntax, function: Function) -> bool:
        values = self._trace_of(function).values
        for node in enclosing(use):
            if node.type == "subscript_argument_list":
                return True
            if node.type != "parenthesized_expression" and operator(node) not in ("+", "-", "*", "+="):
                return False
            if node in values and values[node].type.is_pointer:
                return True
        return False


def _is_only_read(name: Syntax) -> bool:
    """An argument may be taken by reference, unless the function is known not to."""
    listed = name.parent
    if listed is None or listed.type != "argument_list":
        return False
    return last_name(listed.parent) in _TAKE_VALUES


def _in_braces(name: Syntax) -> bool:
    return name.parent is not None and name.parent.type == "initializer_list"


def _is_one_operand(body: str) -> bool:
    """A name, a call, or something in one pair of brackets."""
    previous = None
    while body != previous:
        previous, body = body, re.sub(r"\([^()]*\)", "_", body)
    return bool(re.fullmatch(r"[\w.:]+", body))


def _innermost(products: list[Syntax]) -> list[Syntax]:
    """Those that no other's cast makes 64-bit: a product is as wide as any of its factors."""
    return [p for p in products if not any(other != p and _feeds(other, p) for other in products)]


def _feeds(inner: Syntax, outer: Syntax) -> bool:
    for node in enclosing(inner):
        if node == outer:
            return True
        if node.type not in ("binary_expression", "parenthesized_expression", "conditional_expression"):
            break
    return False


def _narrow_cast_type(factor: Syntax) -> Syntax | None:
    """The `int` of `(int)blockIdx.x`, which is better changed than wrapped."""
    factor = bare(factor)
    plain = re.fullmatch(r"blockIdx\.[xyz]", text(child(factor, "value")))
    return child(factor, "type") if factor.type == "cast_expression" and plain else None
