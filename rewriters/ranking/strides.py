"""Estimates strides that the launch does not give, from how far the kernel walks the axes inside them."""

from collections.abc import Iterator

from rewriters.ir.graph import Graph, Op, Use
from rewriters.ir.polynomial import ONE, Atom, Call, Kind, Poly, Symbol, product
from rewriters.ranking import names
from rewriters.ranking.estimates import Bounds
from rewriters.ranking.plausible import Role
from rewriters.ranking.sizes import Sizes

# Where nothing gives the order of axes. Tokens and heads come in either order, so each may enclose the other.
_DEPTH = {
    Role.BATCH: 0,
    Role.PAGES: 0,
    Role.EXPERTS: 0,
    Role.ELEMENTS: 1,
    Role.TOKENS: 1,
    Role.SEQUENCE: 1,
    Role.BLOCKS: 1,
    Role.VOCABULARY: 2,
}


def estimate_strides(graph: Graph, sizes: Sizes) -> None:
    given = (sizes.settle(node.poly) for node in graph.nodes if node.op is Op.SIZE and node.poly)
    if not any(symbol.kind is Kind.STRIDE for poly in given for symbol in poly.symbols):
        return
    bounds = Bounds(sizes)
    estimates: dict[Symbol, Poly] = {}
    for sink in graph.sinks:
        if sink.use is Use.ADDRESS:
            offset = bounds.under(sink.facts, extents=True)[sink.node].poly
            for stride, estimate in _estimates(offset, sizes):
                if stride not in estimates or sizes.reach(estimate) > sizes.reach(estimates[stride]):
                    estimates[stride] = estimate
    sizes.estimates = {
        stride: estimate
        for stride, estimate in estimates.items()
        if graph.launched or _is_convincing(stride, estimate, sizes)
    }


def _is_convincing(stride: Symbol, estimate: Poly, sizes: Sizes) -> bool:
    """With no launch in sight, touching a few elements says too little: a whole row may follow them."""
    spans_a_row = any(sizes.role(s) not in (Role.FEW, Role.UNKNOWN) for s in estimate.symbols)
    return spans_a_row or any(map(names.is_thin_tensor, sizes.roles.names_of(stride)))


def _estimates(offset: Poly, sizes: Sizes) -> Iterator[tuple[Symbol, Poly]]:
    strides = [symbol for symbol in offset.ordered_symbols if symbol.kind is Kind.STRIDE]
    extents = {}
    for stride in strides:
        index, offset = offset.divide_terms(Poly.of(stride))
        extents[stride] = leading_extent(index, sizes)
    for stride in strides:
        inner = [extents[other] for other in strides if _encloses(stride, other, extents, sizes)]
        estimate = product(inner) * leading_extent(offset, sizes)
        yield stride, estimate


def leading_extent(index: Poly, sizes: Sizes) -> Poly:
    """The leading term of `index + 1`, without the padding that tiles add."""
    terms = [
        Poly({monomial: factor})
        for monomial, factor in (index + 1).terms.items()
        if factor > 0 and not any(s.kind is Kind.STRIDE for atom in monomial for s in atom.symbols)
    ]
    # A loaded start and a known length stand for the same axis, and the length is the better evidence.
    leading = max(
        terms, key=lambda term: (sizes.reach(term) * (1 if term.is_open else 4), term.key), default=ONE
    )
    return unpadded(leading.substitute(_without_power))


def unpadded(term: Poly) -> Poly:
    """`cdiv(n, BLOCK) * BLOCK` gives `n`."""
    for atom in next(iter(term.terms), ()):
        if (
            isinstance(atom, Call)
            and atom.function in ("cdiv", "floor")
            and len(atom.arguments[1].terms) == 1
        ):
            rest, indivisible = term.divide_terms(Poly.of(atom) * atom.arguments[1])
            if not indivisible.terms:
                atoms, scale = max(atom.arguments[0].terms.items(), key=lambda t: (t[1] > 0, len(t[0])))
                return unpadded(rest * Poly({atoms: scale}))
    return term


def _without_power(atom: Atom) -> Poly | None:
    padded = (
        isinstance(atom, Call) and atom.function == "next_power_of_2" and len(atom.arguments[0].terms) == 1
    )
    return atom.arguments[0] if padded and isinstance(atom, Call) else None


def _encloses(outer: Symbol, inner: Symbol, extents: dict[Symbol, Poly], sizes: Sizes) -> bool:
    if outer is inner:
        return False
    if outer.layout and outer.layout is inner.layout and outer.axis is not None and inner.axis is not None:
        first, second = outer.layout.axis(outer.axis), outer.layout.axis(inner.axis)
        return (first < 0, first) < (second < 0, second)

    def depth(stride: Symbol) -> int:
        return min((_DEPTH.get(sizes.role(s), 2) for s in extents[stride].symbols), default=2)

    return (depth(outer), outer.key) < (depth(inner), inner.key)
