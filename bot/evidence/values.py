"""Numbers for the sizes of one launch."""

from collections.abc import Callable, Mapping

from rewriters.findings import Options
from rewriters.ir.graph import Graph
from rewriters.ir.polynomial import Atom, Poly, Symbol
from rewriters.ranking.plausible import Role
from rewriters.ranking.sizes import Sizes
from rewriters.ranking.strides import estimate_strides


class Values:
    """A size takes the value in `chosen`, else the user's, else the one that is typical of what it counts."""

    def __init__(
        self, graph: Graph, options: Options, chosen: Mapping[str, int], most: Callable[[Role], int]
    ) -> None:
        self.sizes = Sizes(graph, options)
        estimate_strides(graph, self.sizes)
        self.chosen = dict(chosen)
        self._most = most

    def number(self, poly: Poly) -> int:
        return self.formula(poly, {}).constant or 0

    def formula(self, poly: Poly, free: Mapping[str, Symbol], within: tuple[Symbol, ...] = ()) -> Poly:
        """With a number for every size but those that are named in `free`, which gives their stand-ins."""

        def replace(atom: Atom) -> Poly | None:
            if not isinstance(atom, Symbol):
                return None
            settled = self.sizes.settle(Poly.of(atom))
            if settled.symbol is not atom and atom not in within:
                return self.formula(settled, free, (*within, atom))
            spellings = [atom.name, *self.sizes.roles.names_of(atom)]
            if variable := next((free[name] for name in spellings if name in free), None):
                return Poly.of(variable)
            chosen = next((self.chosen[name] for name in spellings if name in self.chosen), None)
            if atom in self.sizes.estimates and atom not in within and not self.sizes.given(atom):
                estimate = self.formula(self.sizes.estimates[atom], free, (*within, atom))
                if estimate.symbols or chosen is None:
                    return estimate
            return Poly.of(self._default(atom) if chosen is None else chosen)

        return poly.substitute(replace)

    def _default(self, symbol: Symbol) -> int:
        if given := self.sizes.given(symbol):
            return given[0]
        typical = min(self.sizes.typical(symbol), self._most(self.sizes.role(symbol)))
        return symbol.choices[0] if symbol.choices else typical
