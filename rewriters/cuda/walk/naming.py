"""What C++ names suggest, where they differ from Python's. The shared model reads the rest."""

import re
from functools import lru_cache

from rewriters.cuda.walk.trace import Provenance, Trace
from rewriters.ir.graph import Graph, Node, Op, Source, Use, Width, ancestors
from rewriters.ir.polynomial import Call, Kind, Poly, Symbol
from rewriters.ranking import names
from rewriters.ranking.plausible import Role
from rewriters.ranking.roles import Reading, Roles
from rewriters.ranking.sizes import pitches, terms_of

ROWS = Role.TOKENS

_MOST_TILES = Role.TOKENS.range.most // Role.TILE.range.large
_TILE_INDEX = r"^_bm_$|_[mn]_block_|_(block|tile)_m_|_(tile|chunk)_(idx|id|index)_"

_Table = list[tuple[re.Pattern[str], Reading]]


def _table(*rows: tuple[str, Role, bool]) -> _Table:
    return [(re.compile(pattern), Reading(role, guessed)) for pattern, role, guessed in rows]


# Each is matched against `names.words`, and the first match wins. The last column says that it is a guess.
_STRIDES = _table(
    (r"_(smem|shared|sram|lds|tile|warp|thread|lane)_", Role.TILE, True),
    (r"_(batch|expert|sample)_|_stride_[bh]_$", Role.ELEMENTS, True),
    (r"_(row|token|tok|page|block|seq|entry)_|_stride_[mn]_$|^_ld[a-dm]?_$", Role.HIDDEN, False),
    (r"_(head|h)_", Role.HEAD_SIZE, True),
    (r"_(col|dim|d|dstate|width|elem|element)_stride_|_stride_(col|d|dim)_$", Role.FEW, True),
    (r"", Role.HIDDEN, True),
)
_SIZES = _table(
    (r"_(row|token)_(len|length|size|bytes|width|dim)_|_(per|in)_(row|token|col)_", Role.HIDDEN, False),
    (r"_(inner|emb|model|out|output|in|input)_(dim|size)_|_actual_[nk]_", Role.HIDDEN, False),
    (
        r"_outer_(size|dim)_|_actual_m_|_n_?(samples|queries|points)_|_num_(samples|queries|points)_",
        Role.TOKENS,
        False,
    ),
    (r"_(n|num)_?threads_|_block_dim_|_threads_per_", Role.TILE, False),
    (r"_(d?hw|hxw|spatial|n?pixels|voxels)_|_(plane|image|img)_size_", Role.TOKENS, True),
    (r"_lengths_\w", Role.TOKENS, True),
    (r"^_d_rounded_$", Role.HEAD_SIZE, False),
    (r"^_((max|in|out|input|output)_)?(len|length)_$", Role.HIDDEN, True),
)
_INDICES = _table(
    (r"^_bidb_$|^_b_(idx|id)_$", Role.BATCH, False),
    (r"^_bidh_$|^_h_(idx|id)_$", Role.HEADS, False),
    (r"^_bn_$|_(col|cols|dim|channel|hidden|feature|vec)_|_tile_n_", Role.UNKNOWN, True),
    (r"_(permuted|expanded|source)_(idx|index|row|token)_", Role.TOKENS, False),
    (_TILE_INDEX, Role.TOKENS, True),
)
_MAYBE_SMALL = re.compile(r"_(states?|d?weights?|workspace|mask)_|stride_?[1-9]_")
_SMALL_INDEX = re.compile(r"_(lane|warp|wave|wavefront|warpgroup|wg|thread|tid|tidx|stage|local)_")
_SMALL_CONSTANT = re.compile(
    r"_(tiles|packs|iters|stages|lanes|vecs?|rows|ilp|unroll)_|_per_|^_k?_?(vec|pack)_"
)
_INDEX = re.compile(
    r"_(idx|index|id|ix|row|token|tok|pos|offset|start|page|slot|bid[bhx]?|b[mn]|[mn]_block|lane|tid|tidx)_$"
)
_ON_CHIP = re.compile(r"_(s?mem|shmem|shm|shared|sram|lds|frag|regs?)_|^_(s|sh|tile)_[a-z]")
_POINTER = re.compile(r"_(ptr|pointer|data)_$|^_(p|ptr)_[a-z]")
_COUNT = re.compile(r"_(size|sz|n?bytes|numel|total|count|elements|elems|nelem|nelems)_")
_OFFSET = re.compile(r"_(offset|offs?)_")
_RANDOM = re.compile(r"_(rng|philox|seed|rand)_")
_CAPACITY = re.compile(r"_(bytes|capacity|workspace|buffer)_")
_EXTENTS = re.compile(r"_(lengths|strides|shape|sizes|dims|extents)_$")


@lru_cache(maxsize=8192)
def is_index(name: str) -> bool:
    return bool(_INDEX.search(words := names.words(name))) and not re.search(
        "_(per|max|num|stride|in)_", words
    )


@lru_cache(maxsize=8192)
def is_on_chip(name: str) -> bool:
    return bool(_ON_CHIP.search(names.words(name).replace("_mem_", "_")))


@lru_cache(maxsize=8192)
def is_pointer(name: str) -> bool:
    return bool(_POINTER.search(names.words(name)))


@lru_cache(maxsize=8192)
def is_count(name: str) -> bool:
    return bool(_COUNT.search(names.words(name)))


@lru_cache(maxsize=8192)
def is_offset(name: str) -> bool:
    return bool(_OFFSET.search(words := names.words(name))) and not _RANDOM.search(words)


def is_capacity(name: str) -> bool:
    return bool(_CAPACITY.search(names.words(name)))


def holds_extents(name: str) -> bool:
    return bool(_EXTENTS.search(names.words(name)))


@lru_cache(maxsize=8192)
def is_constant(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Z][A-Z0-9_]{2,}|k[A-Z]\w*", name))


def is_thin(name: str) -> bool:
    """In C++ kernels, a bias or a delta with strides of its own is as large as the activations."""
    words = names.words(name)
    full = re.search("_(bias|delta)_", words) and re.search("_(attn|stride|ptr)_", words)
    return names.is_thin_tensor(name) and not full


def counts_rows(name: str) -> bool:
    return names.role_of_size(name) in (Role.TOKENS, Role.BATCH) or name in ("m", "M")


def assign_roles(trace: Trace) -> None:
    """Gives each symbol the role that its names and its use suggest, and notes which are guesses."""
    graph = trace.graph
    shared, spans = Roles(graph.aliases, {}), pitches(graph.sinks)
    scales, flat = _scales(graph, spans), _flat_extents(graph)
    strided = _strided(graph) | _ends_of_rows(graph, scales) if trace.target.on_device else set()
    readings: dict[Symbol, Reading | None] = {}
    for symbol, provenance in trace.provenance.items():
        if symbol.role is None:
            known = shared.names_of(symbol)
            indices = trace.indexed_as.get(symbol, [])
            if provenance is Provenance.CONSTANT:
                readings[symbol] = _of_constant(known, shared[symbol])
            elif symbol in trace.element_counts and (shared[symbol].guessed or _is_lettered(symbol, known)):
                readings[symbol] = Reading(Role.ELEMENTS, guessed=True)
            elif _counts_the_grids_blocks(symbol, shared[symbol].role, graph):
                readings[symbol] = Reading(Role.TOKENS, guessed=True)
            elif symbol.axis and not shared[symbol].definite and any(symbol in g.symbols for g in graph.grid):
                readings[symbol] = _first(_SIZES, known) or Reading(Role.UNKNOWN, guessed=True)
            elif provenance is Provenance.SIZE and symbol in strided and shared[symbol].role is Role.UNKNOWN:
                readings[symbol] = _first(_SIZES, known) or Reading(Role.TOKENS, guessed=True)
            elif provenance is Provenance.SIZE:
                readings[symbol] = _of_size(symbol, known, indices, shared[symbol], symbol in scales)
            elif symbol in flat:
                readings[symbol] = Reading(Role.ELEMENTS, guessed=True)
            else:
                readings[symbol] = _of_index(provenance, [*indices, *known], symbol in strided)
    roles = {symbol: (readings.get(symbol) or shared[symbol]).role for symbol in trace.provenance}
    # Where nothing counts tokens or heads, a batch is the rows of a matrix.
    plain_matrix = {Role.SEQUENCE, Role.ELEMENTS, Role.HEADS, Role.PAGES}.isdisjoint(roles.values())
    plain_matrix &= len({p.symbol for p in spans if p.symbol and roles.get(p.symbol) is Role.UNKNOWN}) < 2
    for symbol, reading in readings.items():
        if plain_matrix and roles[symbol] is Role.BATCH:
            reading = Reading(Role.TOKENS, guessed="_batch_" not in names.words(symbol.name))
        first = [*trace.indexed_as.get(symbol, ()), symbol.name][0]
        if symbol.kind is Kind.OPEN and re.search(_TILE_INDEX, names.words(first)):
            if _counts_flat_chunks(symbol, trace):
                reading = Reading(Role.ELEMENTS, guessed=True)
            else:
                graph.limit(Poly.of(symbol), _MOST_TILES)
        if reading is not None:
            symbol.role = reading.role
            if trace.provenance[symbol] is Provenance.CONSTANT:
                graph.constants.add(symbol)
            # A launch whose grid could not be followed may well tie it to the other sizes.
            unbound = trace.provenance[symbol] in (Provenance.GRID_X, Provenance.GRID_YZ) and graph.launched
            if reading.guessed or unbound:
                graph.guessed.add(symbol)


def _counts_the_grids_blocks(symbol: Symbol, role: Role, graph: Graph) -> bool:
    """Though its name suggests a cache's blocks, or one block's size."""
    in_grid = role is Role.PAGES and any(symbol in axis.symbols for axis in graph.grid)
    return in_grid or (role is Role.TILE and Poly.of(symbol) in graph.grid)


def _is_lettered(symbol: Symbol, known: list[str]) -> bool:
    return symbol.kind is Kind.SIZE and all(len(name) == 1 for name in known)


def _first(table: _Table, known: list[str]) -> Reading | None:
    return next(
        (found for name in known for pattern, found in table if pattern.search(names.words(name))), None
    )


def _of_constant(known: list[str], shared: Reading) -> Reading:
    if any(_SMALL_CONSTANT.search(names.words(name)) for name in known):
        return Reading(Role.FEW)
    if not shared.guessed and (not shared.role.range.grows or shared.role is Role.EXPERTS):
        return shared
    return Reading(Role.FEW, guessed=True)


def _of_size(
    symbol: Symbol, known: list[str], indices: list[str], shared: Reading, scales_an_index: bool
) -> Reading | None:
    telling = next((name for name in known if names.is_stride(name) or names.role_of_size(name)), "")
    if names.is_stride(telling):
        strides = [name for name in known if names.is_stride(name)]
        thin = any(is_thin(name.replace(".", "_")) for name in strides)
        reading = Reading(Role.FEW, guessed=True) if thin else _first(_STRIDES, strides)
        outer = scales_an_index and not thin and not any(_MAYBE_SMALL.search(names.words(n)) for n in strides)
        if reading and outer and reading.role in (Role.HIDDEN, Role.ELEMENTS):
            reading = Reading(reading.role)  # what an outer index is scaled by spans a row at least
        estimated = symbol.kind is Kind.STRIDE and reading and reading.role is not Role.ELEMENTS
        return None if estimated and reading and (reading.guessed or not outer) else reading
    if symbol.kind is not Kind.SIZE:
        return None
    if reading := _first(_SIZES, known):
        return Reading(
            reading.role, reading.guessed and not (scales_an_index and reading.role is Role.HIDDEN)
        )
    by_index = next(filter(None, map(names.role_of_index, indices)), None)
    if by_index is Role.TOKENS and shared.role is Role.BATCH:
        return Reading(by_index)  # a matrix's rows are often called its batch
    # What a letter means in a language model's Triton says nothing of the `w` of an image.
    if not shared.guessed and not (shared.role is Role.FEW and _is_lettered(symbol, known) and known):
        return None
    if by_index:
        return Reading(by_index)
    return Reading(Role.HIDDEN, guessed=True) if scales_an_index and not indices else None


def _of_index(provenance: Provenance, known: list[str], strided: bool) -> Reading:
    on_grid = provenance in (Provenance.GRID_X, Provenance.GRID_YZ)
    for name in known:
        if not on_grid and _SMALL_INDEX.search(names.words(name)):
            return Reading(Role.TILE if "thread" in name or "tid" in name else Role.FEW)
        if not on_grid and not is_index(name) and (size := _as_size(name)):
            return size
        if reading := _first(_INDICES, [name]):
            return reading
        if role := names.role_of_index(name):
            # A page's number is loaded. What is computed is a tile's.
            role = Role.TOKENS if role is Role.PAGES and provenance is Provenance.RESULT else role
            return Reading(role, guessed=provenance is Provenance.RESULT)
    if provenance in (Provenance.GRID_X, Provenance.LOADED, Provenance.ITEM):
        return Reading(Role.TOKENS, guessed=True)
    return Reading(Role.TOKENS if on_grid or strided else Role.UNKNOWN, guessed=True)


def _as_size(name: str) -> Reading | None:
    """For a size that is loaded, or that a call returns."""
    if reading := _first(_STRIDES if names.is_stride(name) else _SIZES, [name]):
        return reading
    role = None if names.role_of_index(name) else names.role_of_size(name)
    if re.search(r"^_d_|_(bytes|width|dim)_$", names.words(name)):
        role = role or Role.HIDDEN
    return role and Reading(role, guessed=True)


def _scales(graph: Graph, spans: list[Poly]) -> set[Symbol]:
    """The sizes that alone scale a block's or a loaded index: such a size is taken for a row's length."""
    products = [node for node in graph.nodes if node.op is Op.MULTIPLY and node.site is not None]
    inner = {operand for node in products for operand in node.operands}
    found, sides, scaling = set(), set(), {symbol for poly in spans for symbol in poly.symbols}
    for node in products:
        for index, scale in (node.operands, node.operands[::-1]):
            is_stride = names.is_stride(scale.name) and not _is_small_stride(scale.name)
            for size in _in_other_units(scale):
                if is_stride and index.sources & ~Source.LANE:
                    found.add(size)
                elif (
                    (size in scaling or not graph.sinks)
                    and index.sources & (Source.PROGRAM | Source.LOADED)
                    and (node not in inner or names.is_stride(size.name))
                ):
                    found.add(size)
                    if not names.is_stride(size.name):
                        sides |= {each for inside in _unnamed_scales(index) for each in (inside, size)}
    return found - sides


def _in_other_units(scale: Node, depth: int = 4) -> list[Symbol]:
    """The `n` of `n`, or of `n / sizeof(T)` on the host or in the kernel, in each arm of a choice."""
    node = scale.unwrapped()
    unit = node.operands[1].unwrapped().poly if node.op is Op.DIVIDE else None
    if depth and (node.op is Op.MERGE or (unit and unit.constant)):
        return [size for part in node.operands for size in _in_other_units(part, depth - 1)]
    size = node.poly if node.uniform or depth == 4 else None
    atom = next(iter(next(iter(size.terms), ())), None) if size else None
    if isinstance(atom, Call) and size == Poly.of(atom) and atom.function == "floor":
        size = atom.arguments[0] if atom.arguments[1].constant else None
    return [size.symbol] if size and size.symbol else []


def _unnamed_scales(index: Node) -> set[Symbol]:
    """The `h` of `(b * h + y) * w`. Two such sizes are the sides of a plane, and neither is a long row."""
    factors = (
        o.unwrapped().poly for t in terms_of(index) if t.op is Op.MULTIPLY and t.sources for o in t.operands
    )
    symbols = (poly.symbol for poly in factors if poly and poly.symbol and poly.symbol.kind is Kind.SIZE)
    return {symbol for symbol in symbols if not symbol.role and not names.role_of_size(symbol.name)}


def _strided(graph: Graph) -> set[Symbol]:
    """The terms of the indices that a stride scales: such a term is taken to count rows."""
    found = set()
    for node in graph.nodes:
        if node.op is Op.MULTIPLY and node.site is not None:
            for index, scale in (node.operands, node.operands[::-1]):
                if names.is_stride(scale.name) and not _is_small_stride(scale.name):
                    leaves = (term for term in terms_of(index) if term.op in (Op.OPEN, Op.SIZE))
                    found |= {leaf.poly.symbol for leaf in leaves if leaf.poly and leaf.poly.symbol}
    return found


def _ends_of_rows(graph: Graph, lengths: set[Symbol]) -> set[Symbol]:
    """The `n` of `if (row < n) x[row * length]`, where the grid does not show that it counts rows."""
    rows = {
        index.number
        for node in graph.nodes
        if node.op is Op.MULTIPLY and node.site is not None
        for index, scale in (node.operands, node.operands[::-1])
        if index.sources & Source.PROGRAM and not lengths.isdisjoint(_in_other_units(scale))
    }
    ends = {f.limit.unwrapped() for sink in graph.sinks for f in sink.facts if f.value.number in rows}
    sizes = (o.unwrapped().poly for end in ends for o in (end.operands if end.op is Op.MINIMUM else [end]))
    return {size.symbol for size in sizes if size and size.symbol and size.symbol.kind is Kind.SIZE}


def _is_small_stride(name: str) -> bool:
    reading = _first(_STRIDES, [name])
    return is_thin(name) or (reading is not None and reading.role not in (Role.HIDDEN, Role.ELEMENTS))


def _counts_flat_chunks(index: Symbol, trace: Trace) -> bool:
    """Whether a loaded index times a run-time chunk size is all of an offset, and so counts elements."""
    for sink in trace.graph.sinks:
        offset = sink.node.operands[-1] if sink.node.width is Width.POINTER and sink.node.operands else None
        if offset is not None and offset.op is Op.MULTIPLY:
            symbols = [poly.symbol if (poly := side.unwrapped().poly) else None for side in offset.operands]
            kinds = {trace.provenance.get(symbol) for symbol in symbols if symbol}
            tiled = any(symbol and names.is_tile(symbol.name) for symbol in symbols)
            if index in symbols and tiled and kinds == {Provenance.LOADED, Provenance.SIZE}:
                return True
    return False


def _flat_extents(graph: Graph) -> set[Symbol]:
    """Grids whose flat thread index is widened, and that no loop strides over: they cover many elements."""
    widened = [sink.node for sink in graph.sinks if sink.use is Use.WIDENING]
    strided = {
        operand.unwrapped()
        for node in graph.nodes
        if node.op is Op.MULTIPLY
        for operand in node.operands
        if operand.uniform
    }
    extents: set[Symbol] = set()
    for node in ancestors(widened):
        if node.op is Op.MULTIPLY and node.width is Width.UINT32 and _is_term_of(node, widened):
            for index, block in (node.operands, node.operands[::-1]):
                if index.op is Op.INDEX and block.name == "block_size" and index.operands[0] not in strided:
                    extents |= index.operands[0].poly.symbols if index.operands[0].poly else set()
    return extents


def _is_term_of(term: Node, sums: list[Node]) -> bool:
    return any(total is term or (total.op is Op.ADD and term in total.operands) for total in sums)
