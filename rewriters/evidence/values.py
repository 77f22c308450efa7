"""Numbers for the sizes of one launch."""

from collections.abc import Collection, Mapping

from rewriters.findings import Options
from rewriters.model.graph import Graph
from rewriters.model.polynomial import Atom, Kind, Poly, Symbol
from rewriters.model.sizes import Sizes
from rewriters.model.strides import estimate_strides


class Values:
    """A size takes the value in `chosen`, else the user's, else the one that is typical of what it counts."""

    def __init__(self, graph: Graph, options: Options, chosen: Mapping[str, int], most: int = 2**31) -> None:
        self.sizes = Sizes(graph, options)
        estimate_strides(graph, self.sizes)
        self.chosen = dict(chosen)
        self._most = most

    def number(self, poly: Poly) -> int:
        return self.formula(poly, ()).constant or 0

    def formula(self, poly: Poly, free: Collection[str], within: tuple[Symbol, ...] = ()) -> Poly:
        """With a number for every size but those that are named in `free`."""

        def replace(atom: Atom) -> Poly | None:
            if not isinstance(atom, Symbol):
                return None
            settled = self.sizes.settle(Poly.of(atom))
            spelt = self.sizes.estimates.get(atom) if settled.symbol is atom else settled
            if settled.symbol is atom and atom.name in free:
                return None
            if settled.symbol is atom and atom.kind is not Kind.STRIDE and atom.name in self.chosen:
                return Poly.of(self.chosen[atom.name])
            if spelt is not None and atom not in within and not self._is_given(atom):
                return self.formula(spelt, free, (*within, atom))
            return Poly.of(self.chosen.get(atom.name, self._default(atom)))

        return poly.substitute(replace)

    def _is_given(self, symbol: Symbol) -> bool:
        return symbol.kind is Kind.STRIDE and self.sizes.given(symbol) is not None

    def _default(self, symbol: Symbol) -> int:
        if given := self.sizes.given(symbol):
            return given[0]
        return symbol.choices[0] if symbol.choices else min(self.sizes.typical(symbol), self._most)
