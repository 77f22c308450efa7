"""Gives each obligation its verdict: proved, limited, or open with the size at which it first fails."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from rewriters.analysis.limits import declared
from rewriters.analysis.obligations import Obligation, obligations, tensor_behind
from rewriters.analysis.proofs import Proofs
from rewriters.findings import UNUSUAL, Confidence, Options, Shape, Threshold
from rewriters.ir.graph import Graph, Guard, Node, Op, Sink, Source, Use, Width, ancestors
from rewriters.ir.polynomial import ONE, Kind, Poly, Symbol, common_factor, product
from rewriters.ir.routines import Lowering
from rewriters.ir.tensors import Element, Tensor
from rewriters.ranking import names
from rewriters.ranking.doubts import Doubts
from rewriters.ranking.estimates import Bounds, View
from rewriters.ranking.plausible import DEFAULT_ELEMENT_BYTES, Role
from rewriters.ranking.sizes import Sizes, terms_of
from rewriters.ranking.strides import estimate_strides, may_be_the_outer
from rewriters.ranking.threshold import Overflow, threshold
from rewriters.ranking.witness import NoWitness, Search, Witness, with_estimates
from rewriters.ranking.wording import limit_text

_ONLY_AS_A_VIEW = "its tensor comes from the caller, and would have to be transposed or part of a wider one"

_Factors = list[tuple[Node, Poly]]


@dataclass(frozen=True)
class Open:
    """It is widened if its operation is mended. `confidence` is its say in whether that deserves to be."""

    obligation: Obligation
    shape: Shape
    threshold: Threshold
    confidence: Confidence = Confidence.HIGH
    guess: str = ""
    follows_a_count: bool = False  # it fits for as long as the host's 32-bit counts do
    limit: str = ""  # under which it may stay, should it have no fix: it spans one axis
    is_inner: bool = False  # it may stay so too: a pitch scales it, or an outer term steps over it
    values: Mapping[Symbol, int] = field(default_factory=dict)  # of its witness

    @property
    def rank(self) -> tuple[int, float]:
        return list(Confidence).index(self.confidence), self.threshold.rarity

    def passes(self, limited: "Closed") -> bool:
        """Whether its witness is beyond that limit."""
        value, known = limited.value or ONE, self.values
        return value.symbols <= known.keys() and value.evaluate(known.__getitem__) >= self.obligation.limit


@dataclass(frozen=True)
class Closed:
    """Proved, or else limited: it fits as long as `limit` holds."""

    reason: str
    limit: str = ""
    ignored: bool = False
    declared: tuple[str, ...] = ()  # the project's limits, without which it would be open
    value: Poly | None = None  # that `limit` is on


@dataclass
class Judgement:
    opened: dict[Node, Open] = field(default_factory=dict)
    closed: dict[Node, Closed] = field(default_factory=dict)


def judgement_of(lowering: Lowering, options: Options) -> Judgement:
    if __name__ not in lowering.results:
        lowering.results[__name__] = _with_limits(lowering.graph, options)
    judgement: Judgement = lowering.results[__name__]
    return judgement


def _with_limits(graph: Graph, options: Options) -> Judgement:
    """Judged without the project's limits first, which shows what rests on them."""
    plain = _with_counts(graph, replace(options, limits={}))
    if not plain.opened or not (limits := declared(graph, options.limits)):
        return plain
    result = _with_counts(replace(graph, limits=[*graph.limits, *limits]), options)
    texts = tuple(sorted(set(limits.values())))
    for node in (node for node in plain.opened if node not in result.opened):
        remaining = result.closed[node].limit if node in result.closed else ""
        plain.closed[node] = Closed("the project's limits keep it small", remaining, declared=texts)
    return Judgement(result.opened, plain.closed)


def _with_counts(graph: Graph, options: Options) -> Judgement:
    result = _judge(replace(graph, limits=[*graph.limits, *graph.counts]), options)
    if graph.counts and any(not each.limit for each in result.closed.values()):
        counted = [{symbol.name for symbol in count.value.symbols} for count in graph.counts]
        for node, verdict in _judge(graph, options).opened.items():
            follows = any(own >= {size.name for size in verdict.threshold.sizes} for own in counted)
            result.opened.setdefault(node, replace(verdict, follows_a_count=follows))
    return result


def _judge(graph: Graph, options: Options) -> Judgement:
    result, proofs, unproved = Judgement(), Proofs(graph), []
    addressed: set[Node] = set()
    for each in obligations(graph):
        if each.sink.use is Use.ADDRESS:
            addressed.add(each.node)
        elif each.node in addressed:
            continue  # the access knows the tensor and the mask, so it is the better judge
        if proof := proofs.proof(each):
            result.closed.setdefault(each.node, Closed(proof))
        else:
            unproved.append(each)
    if unproved:
        _Examples(graph, options).judge(unproved, result)
    return result


def narrowings(graph: Graph, options: Options) -> list[Open]:
    """The sizes that can outgrow their fields. Whether the caller keeps one small is never certain."""
    sinks = [sink for sink in graph.sinks if sink.use is Use.NARROWING]
    examples = (
        _Examples(replace(graph, limits=[*declared(graph, options.limits)]), options) if sinks else None
    )
    return [verdict for sink in sinks if examples and (verdict := examples.narrowing(sink))]


class _Examples:
    """Looks for sizes at which an obligation fails."""

    def __init__(self, graph: Graph, options: Options) -> None:
        self._graph = graph
        self._sizes = sizes = Sizes(graph, options)
        self._checks = sizes.guards
        limits = (Guard(sizes.settle(limit.value), limit.most) for limit in dict.fromkeys(graph.limits))
        sizes.guards = [*self._checks, *limits]
        for count, most in list(sizes.guards):
            # Whatever its rank is, a tensor has at least as many elements as its first axes give.
            if count.symbol and count.symbol.kind is Kind.COUNT and (layout := count.symbol.layout):
                axes = product(size for axis, size in layout.sizes.items() if axis >= 0)
                sizes.guards.append(Guard(sizes.settle(axes), most))
        estimate_strides(graph, sizes)
        self._bounds = Bounds(sizes)
        self._search = Search(sizes, self._extents)
        self._doubts = Doubts(graph, sizes, self._checks, self._search)
        self._pitches: dict[Symbol, Poly] = {}

    def judge(self, unproved: list[Obligation], result: Judgement) -> None:
        judged: set[tuple[Node, Poly, Poly, Tensor | None]] = set()
        opened = 0  # a bit for the number of each open product
        # An access that it is a term of knows its tensor, unlike one that takes its quotient.
        for each in sorted(
            unproved, key=lambda o: (o.node.op is Op.ADD, o.sink.use is Use.ADDRESS and not o.is_term)
        ):
            node, view = each.node, self._bounds.under(each.sink.facts)
            by_itself = _steps_a_loop(node) or each.sink.use is Use.COUNT
            if node.op is Op.ADD and node.ancestry & opened and not by_itself:
                continue  # it is 64-bit once that product is
            key = node, view[node].poly, view[each.total].poly, each.tensor
            if key not in judged:
                judged.add(key)
                verdict, earlier = self._verdict(each, view), result.opened.get(node)
                if isinstance(verdict, Closed):
                    result.closed[node] = verdict
                elif earlier is None or verdict.rank < earlier.rank:
                    result.opened[node] = verdict
                    opened |= 1 << node.number
        limited = {n: each for n, each in result.closed.items() if each.value and n not in result.opened}
        for node, doubtful in list(result.opened.items()):
            inputs = (each for n, each in limited.items() if node.ancestry >> n.number & 1)
            if doubtful.threshold.rarity >= UNUSUAL and (
                first := next(filter(doubtful.passes, inputs), None)
            ):
                result.closed[node] = first  # what it is computed from fails before it, so no cast here helps
                del result.opened[node]

    def _verdict(self, each: Obligation, view: View) -> Open | Closed:
        node, is_count = each.node, each.sink.use is Use.COUNT
        factors = (
            _factors(node, view)
            if node.op is Op.MULTIPLY
            else self._leading_term(node, view, is_count=is_count)
        )
        if node.op is Op.MULTIPLY and ONE in [
            view.factor(a, b).poly for a, b in (node.operands, node.operands[::-1]) if a.op is not Op.CARRIED
        ]:
            verdict: Open | Closed = Closed("it multiplies by 1")
        else:
            verdict = self._example(each, factors, view)
        if isinstance(verdict, Open):
            value = product(poly for _, poly in factors)
            confidence, guess = self._doubts.of(each, value, verdict.threshold, verdict.values)
            return replace(verdict, confidence=confidence, guess=guess)
        turned = self._sizes.transposed if self._sizes.transposed and may_be_the_outer(each) else {}
        sliced = [
            (factor, turned.get((factor.unwrapped().poly or poly).symbol) or self._pitch(factor) or poly)
            for factor, poly in factors
        ]
        swapped = [(factor, _swapped(factor, node, self._sizes) or poly) for factor, poly in factors]
        for viewed in (viewed for viewed in (sliced, swapped) if viewed != factors):
            if isinstance(wider := self._example(each, viewed, view, as_view=True), Open):
                return replace(wider, confidence=Confidence.LOW, guess=_ONLY_AS_A_VIEW)
        return verdict

    def _example(
        self, each: Obligation, factors: _Factors, view: View, *, as_view: bool = False
    ) -> Open | Closed:
        node, search = each.node, self._search
        value = product(poly for _, poly in factors)
        if value.unwieldy:
            factors = [
                (node, value := self._bounds.unknown(node, None).poly),
                (node, Poly.of(Role.HIDDEN.range.typical)),
            ]
            value *= Role.HIDDEN.range.typical
        # In `count *= shape[i]`, one factor stands for all the axes.
        repeats = any(o.next is not None and o.next.unwrapped() is node for o in node.operands)
        narrows = each.narrowed_by or each.sink.use is Use.COUNT or (repeats and node.op is Op.MULTIPLY)
        arguments = [] if narrows else [view[argument].poly for argument in _arguments(node)]
        witness = search.find(value, each.limit, arguments)
        if isinstance(witness, Witness) and view[node].poly != value and not as_view:
            # A mask may be on the product's own sum, and on none of its factors.
            masked = search.find(view[node].poly, each.limit, arguments)
            witness, value = (witness, value) if isinstance(masked, Witness) else (masked, view[node].poly)
        tensor = each.tensor
        if (
            isinstance(witness, Witness)
            and not as_view
            and each.is_term
            and tensor
            and (count := self._count(tensor))
        ):
            in_bounds = search.find(count, each.limit)
            witness, value = (witness, value) if isinstance(in_bounds, Witness) else (in_bounds, count)
        if isinstance(witness, NoWitness):
            limit = limit_text(value, each.limit, self._sizes) if witness.is_limit else ""
            return Closed(witness.reason, limit, value=with_estimates(value, self._sizes) if limit else None)
        leading = [poly for factor, poly in factors if not factor.uniform and node.op is Op.MULTIPLY]
        leading = (
            leading or [poly for _, poly in factors if witness.driver in poly.symbols][:1] or [factors[0][1]]
        )
        rest = [poly for _, poly in factors]
        for poly in leading:
            rest.remove(poly)
        rest = rest or [leading.pop()]
        total = view[each.total].poly
        if as_view or witness.driver not in total.symbols or (each.total is node and node.op is Op.MULTIPLY):
            total = value
        overflow = Overflow(
            product(leading),
            product(rest),
            total,
            each.signed,
            tensor.element if tensor else None,
            each.bits,
            tensor=tensor.name if tensor else "",
            is_term=each.is_term,
            loose=view[node].loose,
            idle=each.sink.use is Use.WIDENING and node.uniform,
            loaded=bool(node.sources & Source.LOADED),
            untyped=self._untyped(node),
            as_view=as_view,
            ends_unsigned=each.signed and not each.narrowed_by and each.total.width is Width.UINT32,
        )
        if (arithmetic := threshold(overflow, witness, self._sizes)) is None:
            return Closed("a mask keeps it small")
        one_axis = _steps_a_loop(node) and len(value.symbols) == 1 and not self._graph.counts
        limit = f"{witness.driver.name} < {arithmetic.edges[0].size:_}" if one_axis else ""
        shape = shape_of(node, each.total, [f for f, _ in factors])
        return Open(
            each,
            shape,
            arithmetic,
            limit=limit,
            is_inner=node in self._row_terms or _is_enclosed(each, view),
            values=witness.values,
        )

    def _untyped(self, value: Node) -> str:
        """The tensor or the accessor that it takes its type from, where that is not in sight."""
        leaves = (n for n in ancestors([value] * (value.width is Width.UNKNOWN)) if n.width is Width.UNKNOWN)
        labels = ((n.op, n.poly.symbol.label) for n in leaves if n.poly and n.poly.symbol)
        tensors = self._tensor_names
        return next((n for op, n in labels if (op is Op.OPEN and n in tensors) or n.endswith("()")), "")

    @cached_property
    def _tensor_names(self) -> set[str]:
        return {node.tensor.name for node in self._graph.nodes if node.tensor}

    @cached_property
    def _row_terms(self) -> set[Node]:
        """The terms of each named index that a run-time size scales in an address."""
        addresses = (sink.node for sink in self._graph.sinks if sink.use in (Use.ADDRESS, Use.ESCAPE))
        offsets = {term for each in addresses for term in terms_of(each)}
        return {
            term
            for node in offsets
            if node.op is Op.MULTIPLY
            for index, scale in (node.operands, node.operands[::-1])
            if (index.operands[0] if index.op is Op.CAST else index).name and scale.uniform and index.sources
            if (size := scale.unwrapped().poly) and size.symbols
            for term in terms_of(index)
            if term not in offsets  # which is an offset by itself too
        }

    def _leading_term(self, total: Node, view: View, *, is_count: bool) -> _Factors:
        """A sum, as the rounds of a loop times their step."""
        terms = [Poly({atoms: scale}) for atoms, scale in view[total].poly.terms.items()]
        leading = max(terms, key=self._sizes.reach, default=ONE)
        if _steps_a_loop(total) or is_count:
            return [(total, view[total].poly), (total, ONE)]
        atoms, scale = next(iter(leading.terms.items()))
        return [(total, Poly.of(atom)) for atom in atoms] + [(total, Poly.of(scale))] * (2 - bool(atoms))

    def _count(self, tensor: Tensor) -> Poly | None:
        """Of its elements, which no offset that is in bounds exceeds."""
        if tensor.layout is None or tensor.layout.is_view:
            return None
        count = self._sizes.settle(tensor.layout.count())
        vague = self._sizes.is_soft(count) or any(symbol.kind is Kind.COUNT for symbol in count.symbols)
        return None if vague else count

    def _pitch(self, factor: Node) -> Poly | None:
        """What a stride is, should the caller pass columns of a wider tensor."""
        poly = factor.unwrapped().poly
        stride = poly.symbol if poly and poly.symbol and poly.symbol.kind is Kind.STRIDE else None
        if stride is None or stride.layout is None or stride.axis is None or not stride.layout.from_caller:
            return None
        if stride not in self._pitches and (inside := stride.layout.sizes_inside(stride.axis)):
            pitch = Symbol(f"{stride.layout.name}.stride(-2)", role=Role.HIDDEN)
            self._pitches[stride] = self._sizes.settle(product(inside[:-1])) * Poly.of(pitch)
        return self._pitches.get(stride)

    def _extents(self) -> set[tuple[Poly, int]]:
        """The least size of each tensor: by its shape, or else by how far the kernel reaches into it."""
        found = set()
        for sink in (sink for sink in self._graph.sinks if sink.use is Use.ADDRESS and not sink.optional):
            if tensor := tensor_behind(sink.node):
                size = tensor.element.bytes if tensor.element else DEFAULT_ELEMENT_BYTES
                if (
                    elements := tensor.layout.elements() if tensor.layout else None
                ) and not elements.unwieldy:
                    found.add((self._sizes.settle(elements), size))
                elif not (reach := self._bounds.under(sink.facts)[sink.node]).loose:
                    found.add((reach.poly, size))
        return found

    def narrowing(self, sink: Sink) -> Open | None:
        each = Obligation(sink.node, sink.node, sink.node, sink)
        value = self._bounds.under(sink.facts)[sink.node].poly
        checked = any(guard.most <= 2**32 and guard.value.symbols & value.symbols for guard in self._checks)
        witness = Search(self._sizes, set).find(value, each.limit)
        if checked or isinstance(witness, NoWitness) or witness.stretched:
            return None
        unit = Poly.of(common_factor(value).terms.copy().popitem()[1])
        overflow = Overflow(value.divide_terms(unit)[0], unit, value, each.signed, Element(1))
        arithmetic = threshold(overflow, witness, self._sizes)
        guess = "no check was found that keeps the size within 32 bits"
        return Open(each, Shape.ARGUMENTS, arithmetic, Confidence.MEDIUM, guess) if arithmetic else None


def _swapped(factor: Node, scaled: Node, sizes: Sizes) -> Poly | None:
    """What the heads' stride is, should the caller pass `x.transpose(1, 2)` of four axes."""
    stride = poly.symbol if (poly := factor.unwrapped().poly) else None
    layout = stride.layout if stride and stride.kind is Kind.STRIDE and stride.axis == 2 else None
    if layout and layout.from_caller and layout.rank == 4 and scaled.sources == Source.PROGRAM:
        return sizes.settle(layout.size(1) * layout.size(3))
    return None


def _steps_a_loop(total: Node) -> bool:
    """Whether it is a counter's value after the last round, which a wide step does not widen."""
    return (
        total.op is Op.ADD
        and total.operands[0].op is Op.RANGE
        and total.operands[0].operands[2] is total.operands[1]
    )


def _is_enclosed(each: Obligation, view: View) -> bool:
    """As `row * width` is by `batch * rows * width`, in one address."""

    def scales(node: Node) -> set[int]:
        return {factor.number for factor, _ in _factors(node, view) if factor.uniform}

    terms = [term for term in terms_of(each.sink.node) if term.op is Op.MULTIPLY and term.sources]
    return each.node in terms and any(scales(each.node) < scales(term) for term in terms)


def _factors(node: Node, view: View) -> _Factors:
    """The factors of a chain `a * b * c`, each with its bound."""
    factors = []
    for operand, other in (node.operands, node.operands[::-1]):
        bound = view.factor(operand, other)
        whole = operand.op is not Op.MULTIPLY or operand.uniform
        parts = [] if whole else _factors(operand, view)
        factors += parts if parts and product(p for _, p in parts) == bound.poly else [(operand, bound.poly)]
    return factors


def _arguments(node: Node) -> list[Node]:
    """The values whose type it takes, and which get the type that their size needs."""
    found = {node: None}
    pending = [node]
    while pending and len(found) < 200:
        if (each := pending.pop()).op not in (Op.INDEX, Op.OPEN, Op.CAST, Op.MERGE):
            pending += [operand for operand in each.operands if operand not in found]
            found |= dict.fromkeys(each.operands)
    direct = (o for o in node.operands if o.unwrapped().op in (Op.SIZE, Op.RANGE) or o.width is Width.LITERAL)
    return [*direct, *(each for each in found if each.elastic)]


def shape_of(node: Node, total: Node, factors: list[Node]) -> Shape:
    sources = node.sources
    scales = [factor.unwrapped() for factor in factors if factor.uniform]
    if not sources:
        return Shape.ARGUMENTS
    if sources & Source.LOADED and not sources & Source.PROGRAM:
        return Shape.LOADED
    if scales and all(names.is_tile(s.name) for s in scales) and total.sources & Source.LANE:
        return Shape.FLAT_INDEX
    shapes = (Source.LOADED, Shape.LOADED), (Source.LANE, Shape.TILE), (Source.LOOP, Shape.LOOP)
    return next((shape for source, shape in shapes if sources & source), Shape.PROGRAM_ID)
