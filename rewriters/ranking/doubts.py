"""The reasons that the code gives to think that an open value stays small."""

from collections.abc import Mapping
from dataclasses import dataclass

from rewriters.analysis.obligations import Obligation
from rewriters.findings import REMOTE, Confidence, Threshold
from rewriters.ir.graph import Graph, Guard, Op, Use, Width
from rewriters.ir.polynomial import Kind, Poly, Symbol
from rewriters.ranking.plausible import Role
from rewriters.ranking.sizes import Sizes
from rewriters.ranking.witness import Search

_DELIBERATE_LIMIT = 2**30


@dataclass(frozen=True)
class Doubts:
    graph: Graph
    sizes: Sizes
    checks: list[Guard]  # the source's own, without what types and hardware allow
    search: Search

    def of(
        self, each: Obligation, value: Poly, threshold: Threshold, witness: Mapping[Symbol, int]
    ) -> tuple[Confidence, str]:
        own = each.tensor.layout if each.tensor else None
        deliberate = [guard for guard in self.checks if _DELIBERATE_LIMIT <= guard.most <= 2**32]
        # Checks of its factors one by one only make their casts safe.
        by_factors = len(value.symbols & {guard.value.symbol for guard in deliberate}) > 1
        for guard in deliberate if not by_factors else ():
            symbols = guard.value.symbols
            stride = guard.value.symbol is not None and guard.value.symbol.kind is Kind.STRIDE
            if any(s.kind is Kind.COUNT or (self.sizes.roles[s].guessed and not stride) for s in symbols):
                guess = "the launch checks a size against the 32-bit limit, which may cover this product"
                other = own is not None and all(s.kind is Kind.COUNT and s.layout is not own for s in symbols)
                return Confidence.MEDIUM if other else Confidence.LOW, guess
        guess = each.sink.guess
        is_held = (each.tensor and each.is_term) or each.sink.use is Use.WIDENING  # or meant to be large
        if each.narrowed_by and not each.narrowed_by.implicit:
            guess = "the result is cast to 32 bits, which may be deliberate"
        elif self._only_counts_threads(each, value):
            guess = "it fails only on a grid of 2^31 threads, and the grid's size is not understood"
        elif self.search.fails_at_everyday_sizes(value, 2**31):
            guess = "by this bound it would fail at everyday sizes, so the bound may be wrong"
        elif each.sink.use is not Use.COUNT and (full := self._nearly_full(witness)):
            guess = guess or f"it fails only where `{full}` nearly fills its own 32-bit type"
        elif threshold.untyped.endswith("()") and not threshold.tensor:
            guess = guess or f"the type of `{threshold.untyped}` is not in sight, and may be 64-bit already"
        elif threshold.rarity >= REMOTE and not is_held:
            guess = guess or "no tensor in sight is that large, and its sizes are unlikely to occur together"
        return Confidence.MEDIUM if guess else Confidence.HIGH, guess

    def _nearly_full(self, witness: Mapping[Symbol, int]) -> str:
        for value, most in self.graph.limits:
            size = self.sizes.settle(value).symbol
            if size and size.kind is Kind.SIZE and most >= 2**31 - 1 and witness.get(size, 0) > 0.99 * most:
                return size.name
        return ""

    def _only_counts_threads(self, each: Obligation, value: Poly) -> bool:
        """Blocks times their threads, where nothing ties the blocks to a tensor or to a 64-bit size."""
        blocks, graph = self.sizes.programs, self.graph
        if blocks is None or blocks.layout or blocks.kind is Kind.COUNT or each.node.op is not Op.MULTIPLY:
            return False
        by_threads = any(o.unwrapped().number in graph.extents for o in each.node.operands)
        others = (self.sizes.role(symbol) for symbol in value.symbols - {blocks})
        limits = (fact.limit for sink in graph.sinks for fact in sink.facts)
        ends = (node.operands[1] for node in graph.nodes if node.op is Op.RANGE)
        is_wide = any(limit.width is Width.INT64 for limit in (*limits, *ends))
        return by_threads and blocks in value.symbols and set(others) <= {Role.TILE} and not is_wide
