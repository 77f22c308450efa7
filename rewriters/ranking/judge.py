"""Follows each sink back to its 32-bit products, and judges every one of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from rewriters.findings import Confidence, Options, Shape, Threshold
from rewriters.ir.graph import Graph, Guard, Node, Op, Sink, Source, Use, Width, ancestors
from rewriters.ir.polynomial import ONE, Kind, Poly, Symbol, common_factor, product
from rewriters.ir.tensors import Element, Tensor
from rewriters.ranking import names
from rewriters.ranking.estimates import Bounds, View
from rewriters.ranking.plausible import Role
from rewriters.ranking.sizes import Sizes
from rewriters.ranking.strides import estimate_strides
from rewriters.ranking.threshold import Overflow, threshold
from rewriters.ranking.witness import NoWitness, Search, Witness

NO_LAUNCH = "no launch of this kernel was found"

# A remainder or a mask wraps on purpose in hashes, and a comparison gives no offset.
_NOT_FOLLOWED = (Op.OPEN, Op.REMAINDER, Op.BIT_AND, Op.LESS, Op.AT_MOST, Op.NOT, Op.TEST, Op.INDEX)
_NO_RUN_TIME_INTEGER = (Width.LITERAL, Width.OTHER)
_ADDITIVE = (Op.ADD, Op.COPY)
_DELIBERATE_LIMIT = 2**30


@dataclass(frozen=True)
class Verdict:
    """A product that overflows."""

    node: Node
    confidence: Confidence
    shape: Shape
    threshold: Threshold
    guesses: tuple[str, ...]
    narrowed_by: Node | None  # a cast to 32 bits between the product and its use
    use: Use = Use.ADDRESS
    tensor: Tensor | None = None
    stretched: bool = False
    driver: tuple[Symbol, Role] | None = None  # the size that grows, unless the user gave it

    @property
    def rank(self) -> tuple[int, int]:
        return list(Confidence).index(self.confidence), self.threshold.edges[0].tensor_bytes


@dataclass
class Judgement:
    overflows: dict[Node, Verdict] = field(default_factory=dict)
    safe: dict[Node, str] = field(default_factory=dict)
    unsure: set[Node] = field(default_factory=set)  # safe only if sizes of unknown meaning are small


class _Product(NamedTuple):
    node: Node
    carrier: Node  # the largest 32-bit sum that it is a term of
    narrowed_by: Node | None


def judge(graph: Graph, options: Options, is_narrow: Callable[[Node], bool] = lambda _: False) -> Judgement:
    """`is_narrow` may know that a value whose type is not visible has 32 bits."""
    narrows = any(node.op is Op.CAST and node.width.narrow for node in graph.nodes)
    suspects = 0  # a bit for the number of each product that may be 32-bit
    for node in graph.nodes:
        if node.site is not None and node.op is Op.MULTIPLY and (narrows or node.width.narrow):
            suspects |= 1 << node.number
        elif node.next is not None:
            suspects |= 1 << node.number  # its next value is not among its ancestors
    sinks = [sink for sink in graph.sinks if sink.node.ancestry & suspects or sink.use is Use.NARROWING]
    return _Judge(graph, options, is_narrow).run(sinks, suspects) if sinks else Judgement()


class _Judge:
    def __init__(self, graph: Graph, options: Options, is_narrow: Callable[[Node], bool]) -> None:
        self.graph = graph
        self._is_narrow = is_narrow
        self.sizes = Sizes(graph, options)
        self.checks = self.sizes.guards
        limits = (Guard(self.sizes.settle(limit.value), limit.most) for limit in dict.fromkeys(graph.limits))
        self.sizes.guards = [*self.checks, *limits]
        estimate_strides(graph, self.sizes)
        self.bounds = Bounds(self.sizes)
        self.search = Search(self.sizes, [node.tensor for node in graph.nodes if node.tensor])

    def run(self, sinks: list[Sink], suspects: int) -> Judgement:
        result = Judgement()
        addressed: set[Node] = set()
        judged: set[tuple[Node, Poly, Poly, Tensor | None]] = set()
        for sink in sorted(sinks, key=lambda sink: (bool(sink.guess), sink.use.value)):
            view = self.bounds.under(sink.facts)
            if sink.use is Use.NARROWING:
                if verdict := self._narrowing(sink, view):
                    result.overflows.setdefault(sink.node, verdict)
                continue
            tensor = tensor_of(sink.node)
            for found in _products(sink.node, suspects):
                if sink.use is Use.ADDRESS:
                    addressed.add(found.node)
                elif found.node in addressed:
                    continue  # the access knows the tensor and the mask, so it is the better judge
                key = found.node, view[found.node].poly, view[found.carrier].poly, tensor
                if key in judged:
                    continue
                judged.add(key)
                outcome = self._judge(found, sink, view, tensor)
                earlier = result.overflows.get(found.node)
                if isinstance(outcome, NoWitness):
                    result.safe.setdefault(found.node, outcome.reason)
                    if outcome.for_want_of_size and any(map(self._is_guessed, key[1].symbols)):
                        result.unsure.add(found.node)
                elif earlier is None or outcome.rank < earlier.rank:
                    result.overflows[found.node] = outcome
        return result

    def _judge(self, found: _Product, sink: Sink, view: View, tensor: Tensor | None) -> Verdict | NoWitness:
        node = found.node
        signed = (found.narrowed_by or node).width is not Width.UINT32
        limit = 2 ** (node.bits - signed)
        factors = _factors(node, view)
        value = product(poly for _, poly in factors)
        if value.unwieldy:
            return NoWitness("its bound is too involved to follow")
        operands = [view.factor(a, b).poly for a, b in (node.operands, node.operands[::-1])]
        if ONE in operands:
            return NoWitness("it multiplies by 1")
        arguments = [
            poly for poly, operand in zip(operands, node.operands, strict=True) if _is_argument(operand)
        ]
        arguments += [view[argument].poly for argument in _elastic_inputs(node)]
        witness = self.search.find(value, limit, [] if found.narrowed_by else arguments)
        if isinstance(witness, NoWitness):
            return witness
        capped = view[node].poly  # a mask may be on the product's own sum, and on none of its factors
        if capped != value and isinstance(masked := self.search.find(capped, limit), NoWitness):
            return masked
        if objection := self._tensor_objection(tensor, limit):
            return NoWitness(objection)

        varying = [poly for factor, poly in factors if not factor.uniform]
        leading = (
            varying or [poly for _, poly in factors if witness.driver in poly.symbols][:1] or [factors[0][1]]
        )
        rest = [poly for _, poly in factors]
        for poly in leading:
            rest.remove(poly)
        if not rest:
            rest = [leading.pop()]
        total = view[found.carrier]
        summed = total.poly if found.carrier is not node and witness.driver in total.poly.symbols else value
        overflow = Overflow(
            product(leading), product(rest), summed, signed, tensor.element if tensor else None, node.bits
        )
        arithmetic = threshold(overflow, witness, self.sizes)
        if arithmetic is None:
            return NoWitness("a mask keeps it small")
        guesses = tuple(dict.fromkeys(self._guesses(found, view, value, witness, limit)))
        guesses += (sink.guess,) if sink.guess else ()
        doubts = tuple(self._doubts(sink))
        return Verdict(
            node,
            Confidence.LOW if doubts else Confidence.MEDIUM if guesses else Confidence.HIGH,
            shape_of(node, found.carrier, [factor for factor, _ in factors]),
            arithmetic,
            doubts + guesses,
            found.narrowed_by,
            sink.use,
            tensor,
            witness.stretched,
            None if self.sizes.given(witness.driver) else (witness.driver, self.sizes.role(witness.driver)),
        )

    def _narrowing(self, sink: Sink, view: View) -> Verdict | None:
        """A size that can outgrow its field. Whether the caller keeps it small is never certain."""
        value, signed = view[sink.node].poly, sink.node.width is not Width.UINT32
        checked = any(guard.most <= 2**32 and guard.value.symbols & value.symbols for guard in self.checks)
        unlimited = Sizes(replace(self.graph, limits=[]), self.sizes.options)
        witness = Search(unlimited, []).find(value, 2**31 if signed else 2**32)
        if checked or isinstance(witness, NoWitness) or witness.stretched:
            return None
        unit = common_factor(value).terms.copy().popitem()[1]
        count = value.divide_terms(Poly.of(unit))[0]
        arithmetic = threshold(Overflow(count, Poly.of(unit), value, signed, Element(1)), witness, unlimited)
        guess = "no check was found that keeps the size within 32 bits"
        if arithmetic is None:
            return None
        return Verdict(
            sink.node, Confidence.MEDIUM, Shape.ARGUMENTS, arithmetic, (guess,), sink.node, sink.use
        )

    def _tensor_objection(self, tensor: Tensor | None, limit: int) -> str:
        """An offset that is in bounds is no larger than its tensor."""
        if tensor is None or tensor.layout is None:
            return ""
        count = self.sizes.settle(tensor.layout.count())
        if any(guard.value == count and guard.most <= limit for guard in self.sizes.guards):
            return f"the launch checks the size of `{tensor.name}`"
        if (
            tensor.layout.is_view
            or self.sizes.is_soft(count)
            or any(s.kind is Kind.COUNT for s in count.symbols)
        ):
            return ""
        if isinstance(self.search.find(count, limit), NoWitness):
            return f"`{tensor.name}` is a small tensor"
        return ""

    def _guesses(
        self, found: _Product, view: View, value: Poly, witness: Witness, limit: int
    ) -> Iterator[str]:
        if not self.graph.launched:
            yield NO_LAUNCH
        if found.node.width is Width.UNKNOWN:
            unknown = [
                n for n in ancestors([found.node]) if n.op in (Op.OPEN, Op.SIZE) and n.width is Width.UNKNOWN
            ]
            doubtful = [n for n in unknown if not self._is_narrow(n)]
            if doubtful or not unknown:
                name = next((f"`{n.name}`" for n in doubtful if n.name), "a factor")
                yield f"{name} is taken to be 32-bit; its type is not visible"
        if found.narrowed_by and not found.narrowed_by.implicit:
            yield "the result is cast to 32 bits, which may be deliberate"
        if view[found.node].loose:
            yield "the index's bound is an overestimate"
        if self.search.fails_at_everyday_sizes(value, 2**31):
            yield "by this bound it would fail at everyday sizes, so the bound may be wrong"
        if self.search.is_at_the_fringe(witness):
            yield f"it takes more {self.sizes.role(witness.driver).range.unit} than is typical"
        if (
            self._splits
            and self.sizes.role(witness.driver) is Role.TOKENS
            and not self.sizes.given(witness.driver)
        ):
            yield f"the launch splits its work by `{self._splits[0].name}`, which is mostly done for few rows"
        if witness.stretched:
            yield "it takes a model that is larger than is typical"
        guessed = [
            symbol
            for symbol in sorted(witness.values, key=lambda symbol: symbol.key)
            if self._is_guessed(symbol)
        ]
        if guessed and not self.search.holds_without(guessed, value, witness, limit):
            yield from (f"the range of `{symbol.name}` is a guess" for symbol in guessed)

    @cached_property
    def _splits(self) -> list[Symbol]:
        """Work is split to fill the GPU, so launchers stop splitting long before a size is large."""
        tensors = {node.poly.symbol for node in self.graph.nodes if node.poly and node.width is Width.POINTER}
        return [
            symbol
            for symbol in (
                *self.graph.aliases,
                *(s for axis in self.graph.grid for s in axis.ordered_symbols),
            )
            if symbol not in tensors
            and any(map(names.counts_splits, self.sizes.roles.names_of(symbol)))
            and self.sizes.role(symbol) is Role.FEW
            and not self.sizes.given(symbol)
        ]

    def _is_guessed(self, symbol: Symbol) -> bool:
        guessed = symbol in self.graph.guessed or (self.graph.launched and self.sizes.roles[symbol].guessed)
        return guessed and not self.sizes.given(symbol)

    def _doubts(self, sink: Sink) -> Iterator[str]:
        for guard in self.checks:
            opaque = any(
                s.kind in (Kind.COUNT, Kind.STRIDE) or self.sizes.roles[s].guessed
                for s in guard.value.symbols
            )
            if opaque and _DELIBERATE_LIMIT <= guard.most <= 2**32:
                yield "the launch checks a size against the 32-bit limit, which may cover this product"
                return


def _products(root: Node, suspects: int) -> Iterator[_Product]:
    pending: list[tuple[Node, Node | None, Node | None]] = [(root, None, None)]
    seen = set()
    while pending:
        node, carrier, narrowed_by = pending.pop()
        if not node.ancestry & suspects or node in seen:
            continue
        if node.op in _NOT_FOLLOWED or node.width in _NO_RUN_TIME_INTEGER:
            continue
        seen.add(node)
        if node.op is Op.MULTIPLY and node.site is not None:
            if node.width.narrow:
                yield _Product(node, carrier or node, narrowed_by)
            elif narrowed_by and node.width is Width.INT64:
                yield _Product(node, node, narrowed_by)
        if node.op is Op.CAST and node.width.narrow:
            narrowed_by = node
        elif node.op in (Op.DIVIDE, Op.CEIL_DIVIDE, Op.SUBTRACT, Op.MINIMUM):
            narrowed_by = None  # what is narrowed is the smaller result
        carrier = (carrier or node) if node.op in _ADDITIVE and node.width.narrow else None
        operands = node.operands[:1] if node.op in (Op.DIVIDE, Op.CEIL_DIVIDE) else node.operands
        pending += [(operand, carrier, narrowed_by) for operand in operands]
        if node.next is not None:
            pending.append((node.next, None, narrowed_by))


def _factors(node: Node, view: View) -> list[tuple[Node, Poly]]:
    """The factors of a chain `a * b * c`, each with its bound."""
    factors = []
    for operand, other in (node.operands, node.operands[::-1]):
        bound = view.factor(operand, other)
        whole = operand.op is not Op.MULTIPLY or operand.uniform
        parts = [] if whole else _factors(operand, view)
        factors += parts if parts and product(p for _, p in parts) == bound.poly else [(operand, bound.poly)]
    return factors


def _elastic_inputs(node: Node) -> list[Node]:
    """The arguments whose type it takes."""
    found = [node]
    for each in found:
        if each.op not in (Op.INDEX, Op.OPEN, Op.CAST, Op.MERGE) and len(found) < 200:
            found += [operand for operand in each.operands if operand not in found]
    return [each for each in found if each.elastic]


def _is_argument(node: Node) -> bool:
    """Such a value takes the type that its size needs: an argument, or a loop that runs up to one."""
    return node.unwrapped().op in (Op.SIZE, Op.RANGE) or node.width is Width.LITERAL


def tensor_of(address: Node) -> Tensor | None:
    node: Node | None = address
    while node is not None and node.tensor is None:
        node = next((operand for operand in node.operands if operand.width is Width.POINTER), None)
    return node.tensor if node is not None and address.width is Width.POINTER else None


def shape_of(node: Node, carrier: Node, factors: list[Node]) -> Shape:
    sources = node.sources
    scales = [factor.unwrapped() for factor in factors if factor.uniform]
    if not sources:
        return Shape.ARGUMENTS
    if sources & Source.LOADED and not sources & Source.PROGRAM:
        return Shape.LOADED
    if scales and all(names.is_tile(s.name) for s in scales) and carrier.sources & Source.LANE:
        return Shape.FLAT_INDEX
    for source, shape in (
        (Source.LOADED, Shape.LOADED),
        (Source.LANE, Shape.TILE),
        (Source.LOOP, Shape.LOOP),
    ):
        if sources & source:
            return shape
    return Shape.PROGRAM_ID
