"""Finds the cast or the declaration with which somebody made a product 64-bit."""

from rewriters.cuda.casts import is_wide_cast
from rewriters.cuda.source.syntax import Syntax, bare, child, is_product, sides, text
from rewriters.cuda.walk.trace import Trace
from rewriters.ir.graph import Node
from rewriters.precedents import Cast
from rewriters.ranking.judge import shape_of


def widening_of(product: Node, trace: Trace) -> Cast | None:
    factor: Syntax = product.site
    while is_product(left := sides(factor)[0]):
        factor = left
    for side in map(bare, sides(factor)):
        written = side if side.type != "binary_expression" and is_wide_cast(text(side)) else None
        if found := written or _wide_declaration(side, trace):
            unit, total = trace.target.place.unit, trace.values.get(product.site.parent)
            shape = shape_of(product, total.node if total else product, list(product.operands))
            spelt = unit.written(found).rstrip(";")
            return Cast(trace.target.name, unit.line(found.start_byte), spelt, shape, written is None)
    return None


def _wide_declaration(use: Syntax, trace: Trace) -> Syntax | None:
    """`int64_t row = blockIdx.x`, where the value is 32-bit or a cast of one."""
    for core, kind in trace.declared.items():
        if core.text == use.text and kind.is_wide and core.parent and (value := child(core.parent, "value")):
            known = trace.values.get(value)
            if known and (not known.type.is_wide or is_wide_cast(text(value))):
                return core.parent.parent
    return None
