"""Estimates strides that the launch does not give, from how far the kernel walks the axes inside them."""

from collections.abc import Iterator

from rewriters.analysis.obligations import Obligation, tensors_behind
from rewriters.ir.graph import Graph, Node, Op, Source, Use, Width, ancestors
from rewriters.ir.polynomial import ONE, Atom, Call, Kind, Poly, Symbol, product
from rewriters.ranking import names
from rewriters.ranking.estimates import Bounds
from rewriters.ranking.plausible import Role
from rewriters.ranking.sizes import Sizes

# Where nothing gives the order of axes. Tokens and heads come in either order, so each may enclose the other.
_DEPTH = {
    **dict.fromkeys([Role.BATCH, Role.PAGES, Role.EXPERTS], 0),
    **dict.fromkeys([Role.ELEMENTS, Role.TOKENS, Role.SEQUENCE, Role.BLOCKS], 1),
}


def estimate_strides(graph: Graph, sizes: Sizes) -> None:
    """Also notes what a matrix's unit stride is in the other order, where the launch allows either."""
    given = dict.fromkeys(node.poly for node in graph.nodes if node.op is Op.SIZE and node.poly)
    strides = [poly.symbol for poly in given if poly.symbol and poly.symbol.kind is Kind.STRIDE]
    units = {guard.value.symbol for guard in graph.guards if guard.most == 1}
    for stride in (stride for stride in strides if stride not in units):
        layout = stride.layout
        if layout and layout.from_caller and layout.rank == 2 and stride.axis != 0:
            sizes.transposed[stride] = sizes.settle(layout.size(0))
    if not any(symbol.kind is Kind.STRIDE for poly in given for symbol in sizes.settle(poly).symbols):
        return
    bounds = Bounds(sizes)
    estimates: dict[Symbol, Poly] = {}
    for sink in graph.sinks:
        if sink.use is Use.ADDRESS and not _changes_tensor(sink.node):
            offset = bounds.under(sink.facts, extents=True)[sink.node].poly
            _find_places_in_pages(offset, sizes)
            for stride, estimate in _estimates(offset, sizes, units):
                if stride not in estimates or sizes.reach(estimate) > sizes.reach(estimates[stride]):
                    estimates[stride] = estimate
    for quotient in (quotient for poly in given for quotient in poly.quotients):
        if divided := quotient.arguments[0].symbol:
            estimates.pop(divided, None)  # it counts rows then, and the kernel's walk says nothing of it
    sizes.estimates = {
        stride: _by_its_shape(stride, estimate, sizes)
        for stride, estimate in estimates.items()
        if (graph.launched and not _may_skip_a_row(stride, estimate, sizes))
        or _is_convincing(stride, estimate, sizes)
    }


def _changes_tensor(address: Node) -> bool:
    """Its terms are then those of several tensors, and none lies inside another."""
    return len(tensors_behind(address)) > 1 and any(node.next for node in ancestors([address]))


def _by_its_shape(stride: Symbol, estimate: Poly, sizes: Sizes) -> Poly:
    """The axes known to lie inside it, where those have the same sizes: a walk may cover only a part."""
    if stride.layout is None or stride.axis is None or stride.axis < 0:
        return estimate
    known = sizes.settle(product(size for axis, size in stride.layout.sizes.items() if axis > stride.axis))
    return known if known.symbols == estimate.symbols != frozenset() else estimate


def may_be_the_outer(each: Obligation) -> bool:
    """Of a tile's two axes. An author who widened one has shown which that is."""
    moves = each.node.sources & Source.LANE and each.node.sources & (Source.PROGRAM | Source.LOOP)
    terms = [node for node in ancestors([each.sink.node] if moves else []) if node.op is Op.MULTIPLY]
    is_a_tile = sum(bool(term.sources & Source.LANE) for term in terms) > 1
    return is_a_tile and all(term.width is not Width.INT64 for term in terms)


def _find_places_in_pages(offset: Poly, sizes: Sizes) -> None:
    """A loaded position beside a loaded page lies within that page."""
    loaded = [symbol for symbol in offset.symbols if symbol.kind is Kind.OPEN]
    if any(names.is_an_index_of_one(name) for s in loaded if sizes.role(s) is Role.PAGES for name in s.names):
        for position in (symbol for symbol in loaded if sizes.role(symbol) is Role.SEQUENCE):
            sizes.roles.decide(position, Role.TILE)


def _may_skip_a_row(stride: Symbol, estimate: Poly, sizes: Sizes) -> bool:
    """One element at each step of a tensor of which the launch shows nothing else."""
    layout = stride.layout
    if estimate != ONE or stride.axis != 0 or layout is None or layout.rank or len(layout.strides) > 1:
        return False
    rows = layout.sizes.get(0, ONE).symbol
    return rows is not None and not sizes.roles[rows].definite and not names.is_thin_tensor(layout.name)


def _is_convincing(stride: Symbol, estimate: Poly, sizes: Sizes) -> bool:
    """With no launch in sight, touching a few elements says too little: a whole row may follow them."""
    spans_a_row = any(sizes.role(s) not in (Role.FEW, Role.UNKNOWN) for s in estimate.symbols)
    return spans_a_row or any(map(names.is_thin_tensor, sizes.roles.names_of(stride)))


def _estimates(offset: Poly, sizes: Sizes, units: set[Symbol | None]) -> Iterator[tuple[Symbol, Poly]]:
    strides = [symbol for symbol in offset.ordered_symbols if symbol.kind is Kind.STRIDE]
    extents = {}
    for stride in strides:
        index, offset = offset.divide_terms(Poly.of(stride))
        extents[stride] = leading_extent(index, sizes)
    if len(strides) == 2 and units.isdisjoint(strides) and leading_extent(offset, sizes) == ONE:
        for stride, other in (strides, strides[::-1]):
            if _encloses(other, stride, extents, sizes) and (not stride.layout or stride.layout.from_caller):
                sizes.transposed[stride] = extents[other]
    # The terms with no stride are the innermost axis, but for the axes that they step over whole.
    stepped_over = {stride for stride in strides if _is_a_multiple(offset, extents[stride])}
    for stride in strides:
        inner = [other for other in strides if _encloses(stride, other, extents, sizes)]
        if stride in stepped_over:
            yield stride, product(extents[other] for other in inner)
        else:
            beside = product(extents[other] for other in inner if other not in stepped_over)
            yield stride, beside * leading_extent(offset, sizes)


def _is_a_multiple(offset: Poly, extent: Poly) -> bool:
    is_a_product = len(extent.terms) == 1 and extent.constant is None
    return is_a_product and bool(offset.terms) and not offset.divide_terms(extent)[1].terms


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
    # An address that mixes the strides of two tensors takes them to be laid out alike.
    if outer.layout and inner.layout and outer.axis is not None and inner.axis is not None:
        first, second = outer.layout.axis(outer.axis), inner.layout.axis(inner.axis)
        return (first < 0, first) < (second < 0, second)

    def depth(stride: Symbol) -> int:
        return min((_DEPTH.get(sizes.role(s), 2) for s in extents[stride].symbols), default=2)

    counts_heads = any(sizes.role(s) is Role.HEADS for s in extents[outer].symbols)
    return (counts_heads and depth(inner) == 1) or (depth(outer), outer.key) < (depth(inner), inner.key)
