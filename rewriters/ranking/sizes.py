"""The sizes of one launch: what each counts, how large it may get, and what the user said of it."""

from collections.abc import Iterable, Iterator, Mapping

from rewriters.analysis.limits import declared
from rewriters.findings import Options, Origin
from rewriters.ir.graph import DIVISIONS, Graph, Guard, Node, Op, Sink, Source, Use, ancestors
from rewriters.ir.polynomial import ONE, Atom, Call, Kind, Poly, Symbol, product
from rewriters.ranking import names
from rewriters.ranking.plausible import Role
from rewriters.ranking.roles import Roles, widths_in

_THIN = (Role.HEADS, Role.FEW, Role.EXPERTS, Role.TILE)


class Sizes:
    def __init__(self, graph: Graph, options: Options) -> None:
        self.options = options
        self.roles = Roles(graph.aliases, _roles_by_use(graph), _blocks(graph), widths_in(graph))
        self.guessed, self._constants = graph.guessed, graph.constants
        self.estimates: dict[Symbol, Poly] = {}  # of strides, from how the kernel walks the tensor
        self.transposed: dict[Symbol | None, Poly] = {}  # of unit strides, with the axes in the other order
        self._block_of: dict[Symbol, Poly] = {}
        self._ceilings: dict[Symbol, int] = {}
        self._floors = dict(_least_constants(graph))
        self._by_name: dict[str, Symbol] = {}
        self._settled: dict[Poly, Poly] = {}
        self._declared: list[Guard] = []
        # Other limits of 0 or 1 test a flag, a remainder or a unit stride.
        self.guards = [
            Guard(self.settle(guard.value), guard.most)
            for guard in graph.guards
            if guard.most > 1 or (guard.most == 1 and _is_axis(guard.value))
        ]
        self._declared = [Guard(self.settle(value), most) for value, most in declared(graph, options.limits)]
        # Every size is at least 1, so a limit on a product is one on each factor.
        factors = [Guard(Poly.of(s), most) for value, most in self._declared for s in _factors(value)]
        of_blocks = (Guard(self.settle(value), most) for value, most in graph.limits if 1 < most <= 1024)
        for guard in (*self.guards, *factors, *of_blocks):
            if symbol := guard.value.symbol:
                self._ceilings[symbol] = min(max(guard.most, 1), self._ceilings.get(symbol, guard.most + 1))
        self._find_block_indices(graph)
        self.programs = self.settle(graph.grid[0]).symbol if graph.grid else None
        rows = (symbol for extent in (*_rows(graph), *graph.sides) for symbol in self.settle(extent).symbols)
        self.sides = {self.settle(side) for side in graph.sides}
        self._flat = self.settle(graph.grid[0]).symbols.difference(rows) if graph.grid else frozenset()
        ranges = (node for node in graph.nodes if node.op is Op.RANGE)
        loops = (
            n.operands[1] for n in ranges if n.width.narrow or n.operands[1].unwrapped().op is Op.MULTIPLY
        )
        extents = [*graph.grid, *(node.poly for node in ancestors(loops) if node.op is Op.SIZE and node.poly)]
        self._pitches = {symbol for poly in pitches(graph.sinks) for symbol in self.settle(poly).symbols}
        facts = dict.fromkeys(fact for sink in graph.sinks for fact in sink.facts)
        extents += pitches(
            sink for sink in graph.sinks if sink.use in (Use.SIZE, Use.WIDENING) and sink.node.uniform
        )
        # In a term that no index varies, one of the sizes is the index.
        terms = (term for sink in graph.sinks if sink.use is Use.ADDRESS for term in terms_of(sink.node))
        extents += pitches(
            Sink(Use.ADDRESS, t) for t in terms if t.op is Op.MULTIPLY and t.uniform and t.site
        )
        for value, limit, _ in facts:
            poly = limit.unwrapped().poly
            if poly and (poly.symbol in self._pitches or value.sources & Source.PROGRAM):
                extents.append(poly)
        self._walked = {symbol for extent in extents for symbol in _lengths(self.settle(extent))}

    def role(self, symbol: Symbol) -> Role:
        return self.roles[symbol].role

    def is_guessed(self, symbol: Symbol) -> bool:
        return self.roles[symbol].guessed or symbol in self.guessed

    def given(self, symbol: Symbol) -> tuple[int, Origin] | None:
        """The user's value: for one of the size's names, else for everything of its role."""
        if not self.options.assume and not self.options.sizes:
            return None
        own = [*self.roles.names_of(symbol), symbol.name]
        if symbol.kind is not Kind.STRIDE and symbol not in self._block_of:
            own.append(self.role(symbol).name.lower())
        sources: list[tuple[Mapping[str, int], Origin]] = [
            (self.options.assume, Origin.ASSUMED),
            (self.options.sizes, Origin.SETTINGS),
        ]
        found = ((v[name], origin) for v, origin in sources for name in own if v.get(name))
        return next((each for each in found if self.within_limits({symbol: each[0]})), None)

    def within_limits(self, values: Mapping[Symbol, int], others: Iterable[Guard] = ()) -> bool:
        """Whether the project's declared limits, and any others, allow these sizes."""
        known = (guard for guard in (*self._declared, *others) if guard.value.symbols <= values.keys())
        return all(value.evaluate(values.__getitem__) <= most for value, most in known)

    def typical(self, symbol: Symbol) -> int:
        return self._limited(symbol, self.role(symbol).range.typical)

    def large(self, symbol: Symbol) -> int:
        return self._limited(symbol, self.role(symbol).range.large)

    def most(self, symbol: Symbol, role: Role | None = None) -> int:
        return self._limited(symbol, (role or self.role(symbol)).range.most)

    def widest(self, symbol: Symbol) -> int:
        """For a row at its longest, and any other size that is merely large."""
        is_long = self.role(symbol) is Role.HIDDEN or self._is_unnamed_extent(symbol)
        return self.most(symbol) if is_long else self.large(symbol)

    def unsplit_rows(self, value: Poly) -> dict[Symbol, int]:
        """Where a batch is not split into heads, only a letter says that its last axis is a head's."""
        roles = {symbol: self.roles[symbol] for symbol in value.ordered_symbols}
        if {Role.BATCH, Role.HEADS} & {each.role for each in roles.values()} != {Role.BATCH}:
            return {}
        widths = [s for s, each in roles.items() if each.role is Role.HEAD_SIZE and not each.definite]
        return {symbol: self._limited(symbol, Role.HIDDEN.range.typical) for symbol in widths[:1]}

    def spans_planes(self, value: Poly) -> bool:
        """As the offset into a batch of images does."""
        return sum(map(self._is_unnamed_extent, value.symbols)) > 1

    def _is_unnamed_extent(self, symbol: Symbol) -> bool:
        """Of unknown meaning, but an axis's length or a pitch, and no mere factor such as a dilation."""
        is_extent = symbol.layout is not None or symbol in self._pitches
        return self.role(symbol) is Role.UNKNOWN and (is_extent or symbol.kind is not Kind.SIZE)

    def may_count(self, symbol: Symbol, value: Poly) -> Role | None:
        """The most that a size may count in this value. None where something definite is known of it."""
        if symbol in self._constants:
            return None
        reading = self.roles[symbol]
        if symbol.axis == 0 and reading.role is Role.TOKENS and self._spans_its_matrix(symbol, value):
            return Role.ROWS
        if self._may_count_any_rows(symbol):
            # Nodes or points are many more than tokens, in a row of as few numbers.
            others = value.symbols - {symbol}
            if others and all(self.role(s) not in _THIN or not self.roles[s].definite for s in others):
                return Role.ROWS
        if symbol.axis == 0 and reading.role is Role.FEW and reading.definite:
            return Role.EXPERTS  # no name spares the outermost axis: "groups" may be a stack of weights
        if reading.role is Role.BLOCKS and (symbol.axis == 0 or symbol is self.programs):
            return Role.PAGES  # nor where it counts the blocks of a sparse tensor
        if (reading.definite and symbol not in self.guessed) or symbol.kind is Kind.STRIDE or symbol.choices:
            return None
        inner = symbol.layout is not None and symbol.axis != 0
        walked = symbol.kind is Kind.OPEN or symbol.layout is not None or symbol in self._walked
        is_unknown = reading.role is Role.UNKNOWN or (reading.guessed and symbol in self._walked)
        if not walked or (inner and not is_unknown):
            return None
        flat = value.evaluate(lambda other: 2**30 if other is symbol else self.typical(other)) < 3 * 2**29
        whole = flat and not inner and symbol.kind is not Kind.OPEN and symbol in self._flat
        return (
            Role.ELEMENTS if whole and (not symbol.layout or (symbol.layout.rank or 1) == 1) else Role.TOKENS
        )

    def _may_count_any_rows(self, symbol: Symbol) -> bool:
        """An outermost axis or a loaded index, where no word says what it counts."""
        reading = self.roles[symbol]
        if symbol.kind is Kind.OPEN:
            return reading.role is Role.TOKENS and self.is_guessed(symbol)
        is_extent = reading.role is Role.UNKNOWN and symbol.layout is None and symbol in self._walked
        return is_extent or (symbol.axis == 0 and reading.role is Role.TOKENS and not reading.definite)

    def _spans_its_matrix(self, rows: Symbol, value: Poly) -> bool:
        """Whether the value is the rows times their width, where that is more than a few numbers."""
        if rows.layout is None or rows.layout.rank not in (2, None):
            return False
        pitch = rows.layout.strides.get(0)
        walked = self.estimates.get(pitch.symbol, ONE) if pitch and pitch.symbol else ONE
        width = self.settle(rows.layout.size(1)) if rows.layout.rank else walked
        thin = any(self.role(each) in (Role.HEADS, Role.FEW, Role.EXPERTS) for each in width.symbols)
        leading = Poly.of(rows) * width
        return not thin and (width.constant or 32) >= 32 and leading.terms.items() <= value.terms.items()

    def _limited(self, symbol: Symbol, value: int) -> int:
        if symbol.choices:
            return max(symbol.choices)
        if symbol in self._block_of:
            value = max(value // max(self._block_of[symbol].evaluate(self.large), 1), 1)
        value = min(value, self._ceilings.get(symbol, value), symbol.ceiling or value)
        return max(value, self._floors.get(symbol, 1))

    def reach(self, poly: Poly) -> int:
        """With every size at its most: good for comparing bounds, and no witness."""
        return poly.evaluate(self._reach)

    def _reach(self, symbol: Symbol) -> int:
        given = self.given(symbol)
        most = self.reach(self.estimates[symbol]) if symbol in self.estimates else self.most(symbol)
        return max(most, given[0]) if given else most

    def is_soft(self, poly: Poly) -> bool:
        """Whether the bound rests on a size that the source does not tie down."""
        return any(s.kind is Kind.OPEN or self.roles[s].guessed for s in poly.symbols)

    def settle(self, poly: Poly) -> Poly:
        """In sizes alone: strides and counts of known shapes multiplied out, and min and max decided."""
        if poly.symbols and poly not in self._settled:
            self._settled[poly] = poly  # a shape that is given in terms of itself stays as it is
            self._settled[poly] = poly.substitute(self._settle_atom)
        return self._settled.get(poly, poly)

    def _settle_atom(self, atom: Atom) -> Poly | None:
        if isinstance(atom, Call):
            if atom.function not in ("min", "max"):
                return None
            return (min if atom.function == "min" else max)(atom.arguments, key=self.reach)
        if atom.formula and not self._given_by_name(atom):
            return self.settle(atom.formula)
        if atom.layout and atom.kind is not Kind.SIZE and not self._given_by_name(atom):
            parts = atom.layout.all_sizes() if atom.axis is None else atom.layout.sizes_inside(atom.axis)
            if parts is not None:
                settled = [self.settle(part) for part in parts]
                told = atom.layout.row or not any(self._is_anonymous(part) for part in settled)
                if told and not product(settled).unwieldy:
                    return product(settled)
        if atom.kind is Kind.OPEN:
            return None
        # Two shapes unpacked into one name are one size to the reader, so they are one here.
        return Poly.of(self._by_name.setdefault(atom.name, atom))

    def _given_by_name(self, symbol: Symbol) -> bool:
        return any(name in self.options.assume for name in [*self.roles.names_of(symbol), symbol.name])

    def _is_anonymous(self, size: Poly) -> bool:
        return size.symbol is not None and not self.roles.names_of(size.symbol)

    def _find_block_indices(self, graph: Graph) -> None:
        """An open index that is multiplied by a tile's size counts tiles, so it runs that much less far."""
        for node in graph.nodes:
            if node.op is not Op.MULTIPLY:
                continue
            for index, tile in (node.operands, node.operands[::-1]):
                size = tile.unwrapped()
                if size.op is Op.SIZE and size.poly and names.is_tile(size.name) and not index.uniform:
                    value = self.settle(size.poly)
                    if self.reach(value) > 4096 or any(s.kind is Kind.OPEN for s in value.symbols):
                        continue
                    for leaf in terms_of(index):
                        symbol = leaf.poly.symbol if leaf.poly else None
                        if symbol and symbol.kind is Kind.OPEN:
                            self._block_of.setdefault(symbol, value)


def terms_of(index: Node) -> Iterator[Node]:
    """The values that an index is a plain sum of."""
    pending, seen = [index], set()
    while pending:
        node = pending.pop()
        if node not in seen:
            seen.add(node)
            if node.op in (Op.ADD, Op.COPY, Op.CAST, Op.MERGE, Op.INDEX):
                pending += node.operands
            yield node


def pitches(sinks: Iterable[Sink]) -> list[Poly]:
    """The sizes that scale the terms of an address or a size, with no clamp or division by a size between."""
    pending = [(sink.node, False) for sink in sinks if sink.use not in (Use.BOUND, Use.MASK)]
    seen, found = set(), []
    while pending:
        entry = node, is_factor = pending.pop()
        if entry not in seen:
            seen.add(entry)
            found += [node.poly] if is_factor and node.op is Op.SIZE and node.poly else []
            divisor = node.operands[1].unwrapped().poly if node.op in (Op.DIVIDE, Op.CEIL_DIVIDE) else None
            if divisor and not divisor.symbols:
                pending.append((node.operands[0], is_factor))
            elif node.op in (Op.MULTIPLY, Op.COPY, Op.CAST, Op.MERGE, Op.CARRIED, Op.ADD) or (
                node.op is Op.SUBTRACT and node.operands[1].uniform  # or else the two may all but cancel
            ):
                inputs = filter(None, (*node.operands, node.next))
                pending += [(operand, is_factor or node.op is Op.MULTIPLY) for operand in inputs]
    return found


def _least_constants(graph: Graph) -> Iterator[tuple[Symbol, int]]:
    """The build gives `THREADS` a value at which `THREADS / 512` is a size."""
    polys = (node.poly for node in graph.nodes if node.poly) if graph.constants else ()
    for atom in (atom for poly in polys for atoms in poly.terms for atom in atoms):
        if isinstance(atom, Call) and atom.function == "floor":
            symbol, divisor = atom.arguments[0].symbol, atom.arguments[1].constant
            if symbol and divisor and symbol in graph.constants:
                yield symbol, divisor


def _rows(graph: Graph) -> Iterator[Poly]:
    """The extents of the programs' indices that a pitch scales. Those count rows, and no elements."""
    for node in (node for node in graph.nodes if node.op is Op.MULTIPLY and node.sources & Source.PROGRAM):
        for index, scale in (node.operands, node.operands[::-1]):
            size = scale.unwrapped()
            is_small = size.poly is None or all(s.role in (Role.TILE, Role.FEW) for s in size.poly.symbols)
            if size.op is Op.SIZE and not is_small and not names.is_tile(size.name):
                parts = ancestors([index])
                if not any(part.op in DIVISIONS for part in parts):
                    extents = (part.operands[0].poly for part in parts if part.op is Op.INDEX)
                    yield from filter(None, extents)


def _lengths(extent: Poly) -> set[Symbol]:
    """Without the paddings and strides of a formula such as `(length + 2 * pad - taps) // step`."""
    found = set(extent.symbols)
    for atom in (atom for atoms in extent.terms for atom in atoms if isinstance(atom, Call)):
        axes = {symbol for symbol in atom.symbols if symbol.layout}
        inner = atom.arguments[0]
        if axes and sum(map(bool, inner.terms)) > 1:
            found -= atom.symbols - axes
        found -= inner.symbols - _lengths(inner)
    return found


def _factors(value: Poly) -> list[Symbol]:
    atoms, scale = next(iter(value.terms.items()), ((), 0))
    is_product = len(value.terms) == 1 and scale > 0
    return [atom for atom in atoms if isinstance(atom, Symbol) and is_product]


def _is_axis(poly: Poly) -> bool:
    return poly.symbol is not None and poly.symbol.kind is Kind.SIZE


def _roles_by_use(graph: Graph) -> dict[Symbol, Role]:
    """For sizes with no telling name or place: one program each means rows, a lane mask means columns."""
    uses: dict[Symbol, Role] = {}
    if graph.grid and graph.grid[0].symbol:
        uses[graph.grid[0].symbol] = Role.TOKENS
    products = [node.operands for node in graph.nodes if node.op is Op.MULTIPLY]
    scaled = {operand.number for operands in products for operand in operands}
    by_a_row = {
        operand.number for operands in products if not any(map(_is_a_few, operands)) for operand in operands
    }
    for fact in (fact for sink in graph.sinks for fact in sink.facts):
        limit = fact.limit.unwrapped().poly
        if limit and limit.symbol:
            if limit.symbol.kind is Kind.COUNT and fact.value.number not in by_a_row:
                continue  # the `3 * i` of points leaves a count of elements what it is
            if fact.value.sources & Source.PROGRAM and fact.value.number in scaled:
                uses.setdefault(limit.symbol, Role.TOKENS)
            elif fact.value.sources & Source.LANE:
                uses.setdefault(limit.symbol, Role.HIDDEN)
    return uses


def _is_a_few(factor: Node) -> bool:
    poly = factor.unwrapped().poly
    return poly is not None and 0 < (poly.constant or 0) <= Role.FEW.range.large


def _blocks(graph: Graph) -> set[Symbol]:
    """The sizes that have one lane each."""
    lanes = (node for node in graph.nodes if node.op is Op.INDEX and node.sources == Source.LANE)
    return {poly.symbol for node in lanes if (poly := node.operands[0].unwrapped().poly) and poly.symbol}
