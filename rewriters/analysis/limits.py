"""What a project declares that its sizes never exceed, as guards of one launch."""

import itertools
import re
from collections.abc import Mapping

from rewriters.ir.graph import Graph, Guard, Op
from rewriters.ir.polynomial import Poly, Symbol, product

_MOST_MATCHES = 256


def declared(graph: Graph, limits: Mapping[str, int]) -> dict[Guard, str]:
    """Each with its text. A key is a name that the source gives a size, or a product of such names."""
    sizes = named_sizes(graph) if limits else {}
    found = {}
    for key, most in limits.items():
        matches = itertools.product(*(sizes.get(name, ()) for name in factors(key)))
        for value in map(product, itertools.islice(matches, _MOST_MATCHES)):
            if value.symbols:
                found[Guard(value, most)] = f"{key} <= {most:,}"
    return found


def factors(key: str) -> list[str]:
    return [name.strip() for name in key.split("*")]


def _equal_to(symbol: Symbol) -> list[Symbol]:
    found = [symbol]
    for each in found:
        found += [other for other in dict.fromkeys(each.equals) if other not in found]
    return found


def named_sizes(graph: Graph) -> dict[str, dict[Poly, None]]:
    """The values that go by each name: of a variable, of a parameter, of a field, or as in `x.shape[0]`."""
    polys = [node.poly for node in graph.nodes if node.poly]
    named = [(node.name, node.poly) for node in graph.nodes if node.op is Op.SIZE and node.poly]
    symbols = list(dict.fromkeys(symbol for poly in (*polys, *graph.grid) for symbol in poly.ordered_symbols))
    seen = set(symbols)
    for symbol in symbols:
        names = [n for s in _equal_to(symbol) for n in (s.name, s.label, *s.names, *graph.aliases.get(s, ()))]
        names += [field for name in names if (field := re.split(r"\.|->", name)[-1]).isidentifier()]
        named += [*((name, Poly.of(symbol)) for name in names), *symbol.part_of]
        # A stride or a count is made of its tensor's sizes, which the kernel may never be given.
        parts = [*(symbol.layout.sizes.values() if symbol.layout else ()), *filter(None, [symbol.formula])]
        new = dict.fromkeys(each for part in parts for each in part.ordered_symbols if each not in seen)
        symbols += new
        seen.update(new)
    sizes: dict[str, dict[Poly, None]] = {}
    for name, value in named:
        if name:
            sizes.setdefault(name, {})[value] = None
    return sizes
