"""Chooses the casts for a function's open offsets.

The kernels that reach the function are traced once, through all their compile-time branches, and each choice
is tried out on those traces.
"""

import ast
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from rewriters.findings import Edit, Plan
from rewriters.ir.graph import Node, Op, Source
from rewriters.python.launches import Launch
from rewriters.python.modules import Function, walk
from rewriters.python.project import Project
from rewriters.triton import casts
from rewriters.triton.spread import Spread, Uses
from rewriters.triton.trace import Site
from rewriters.triton.tracing import trace_kernel

Casts = frozenset[ast.expr]
Kernels = Mapping[Function, list[Launch]]
Product = ast.expr | ast.AugAssign

_MOST_DEFINITIONS = 2
_WORTH_A_WIDE_MASK = 5  # casts saved
_FURTHEST_DEFINITION = 60  # in nodes
_FOLLOWED_BACK = (Op.COPY, Op.ADD, Op.MULTIPLY, Op.SUBTRACT, Op.DIVIDE, Op.REMAINDER, Op.MINIMUM, Op.RANGE)


@dataclass(frozen=True)
class _Trial:
    casts: Casts
    spreads: tuple[Spread, ...]  # one for each kernel
    needs_triton_3: bool

    @property
    def objection(self) -> str:
        if self.needs_triton_3:
            return "only `tl.cast` would do, and the project allows a Triton without it"
        lagging = any(spread.lagging for spread in self.spreads)
        reasons = (spread.objection for spread in self.spreads)
        return next(filter(None, reasons), "a variable would have two types" if lagging else "")

    def widens(self, values: Sequence[Node]) -> bool:
        return all(any(value in each.wide for each in self.spreads) for value in values)

    def is_plain(self, needed: "_Trial") -> bool:
        """No other edit follows from the casts, and nothing slow that the open products do not need."""
        pairs = zip(self.spreads, needed.spreads, strict=True)
        return not self.objection and all(own.slow <= least.slow and not own.narrowed for own, least in pairs)

    def is_cheap(self, needed: "_Trial") -> bool:
        pairs = zip(self.spreads, needed.spreads, strict=True)
        return self.is_plain(needed) and all(own.tiles <= least.tiles for own, least in pairs)


def _indices_in(node: Node) -> list[Node]:
    """The varying operands that it grows with, which a divisor is not."""
    are_alike = node.op in (Op.ADD, Op.MULTIPLY, Op.MINIMUM, Op.MERGE)
    return [operand for operand in node.operands[: None if are_alike else 1] if not operand.uniform]


class Planner:
    def __init__(
        self,
        project: Project,
        function: Function,
        kernels: Kernels,
        callers: set[Function],
        least: tuple[int, int],
    ) -> None:
        """`kernels` reach `function` through `callers`, which include it. `least` is Triton's version."""
        self._project, self._function = project, function
        self._least = (3, 0) if "tl.cast(" in function.module.text else least
        traces = [trace_kernel(project, kernel, planning=launches) for kernel, launches in kernels.items()]
        self._unfollowed = any(trace.unfollowed & callers for trace in traces)
        # Of any other function, not every caller was traced.
        editable = {function} | {kernel for kernel in kernels if kernel.module is function.module}
        editable -= {caller for caller in editable if casts.language_name(project, caller) is None}
        self._editable = editable
        self._uses = list(map(Uses, traces))
        uncastable = {site for uses in self._uses for site in uses.uncastable}
        for uses in self._uses:
            uses.find_refusals(lambda site: site.function in editable and site not in uncastable)
        self._owners: dict[ast.expr, Function] = {}  # of casts, where that may be a caller
        self._rebound: dict[ast.AST, Edit] = {}  # the reads of variables that get a statement of their own
        self._open: set[Product] = set()
        self._origins_of: dict[Node, Casts | None] = {}
        self._tried = cache(self._try)
        self._widened_by: dict[Node, _Trial] = {}
        self._edits: dict[Casts, set[Edit]] = {}

    def share_casts(self, groups: Sequence[Sequence[Product]]) -> None:
        """Chooses the casts at definitions for all the function's open products, before any gets its own.

        The precedented form comes first: the program id, or the load, is widened where it gets its name.
        """
        groups = [group for group in groups if self._function in self._editable and self._left(group)]
        self._open = {product for group in groups for product in group}
        seeds = (each.value if isinstance(each, ast.AugAssign) else each for each in self._open)
        needed = self._tried(frozenset(seeds))
        for group in groups:
            origins = [self._origins(v, uses) for product in group for uses, v in self._values(product)]
            chosen = frozenset().union(*filter(None, origins))
            left = None not in origins and 0 < len(chosen) <= _MOST_DEFINITIONS and self._left(group)
            if left and (trial := self._tried(chosen)).is_cheap(needed) and trial.widens(left):
                self._keep(trial)
        owners = {value: at for at, group in enumerate(groups) for value in self._left(group)}

        def saving(trial: _Trial) -> int:
            reached = {owners[value] for each in trial.spreads for value in each.wide if value in owners}
            needs = (self._left(groups[at]) for at in reached)
            return sum(bool(values) and trial.widens(values) for values in needs) - len(trial.casts)

        for group in filter(self._left, groups):
            # A definition that holds an open product will be wide through that product's own cast.
            waiting = {product for other in groups if self._left(other) for product in other}
            found = dict.fromkeys(self._definitions(group))
            trials = (self._tried(each) for each in found if all(waiting.isdisjoint(walk(c)) for c in each))
            fitting = (each for each in trials if each.is_plain(needed) and each.widens(self._left(group)))
            worthy = (each for each in fitting if each.is_cheap(needed) or saving(each) >= _WORTH_A_WIDE_MASK)
            best = max(worthy, key=saving, default=None)
            if best and saving(best) + self._comes_free(best, group) > 0:
                self._keep(best)
        self._share_rebindings(list(filter(self._left, groups)), needed)

    def _share_rebindings(self, groups: Sequence[Sequence[Product]], needed: _Trial) -> None:
        """One `x = x.to(tl.int64)` stands for a cast at each of several uses of a variable."""
        uses: dict[str, dict[ast.Name, Sequence[Product]]] = {}
        for group in groups:
            for node in next(self._at_uses(group, frozenset())).casts:
                variable = node.value if isinstance(node, ast.Subscript) else node
                if isinstance(variable, ast.Name) and node not in self._owners:
                    uses.setdefault(variable.id, {})[variable] = group
        for own in uses.values():
            first = min(own, key=lambda node: (node.lineno, node.col_offset))
            served = [group for group in own.values() if self._left(group)]
            cast = self._cast(Site(self._function, first), "int64")
            if len(served) > 1 and (found := casts.rebinding(self._function, first, cast)):
                edit, reads = found
                trial = self._tried(reads)
                is_whole = all(trial.widens(self._narrow(group)) for group in served)
                is_static = any(v in uses.trace.static for read in reads for uses, v in self._values(read))
                if is_whole and trial.is_cheap(needed) and not is_static:
                    self._rebound |= dict.fromkeys(reads, edit)
                    self._keep(trial)

    def _comes_free(self, trial: _Trial, group: Sequence[Product]) -> bool:
        """Whether it widens other products too, all scalars, which lifts their limits at no cost."""
        others = [
            node in uses.trace.vectors
            for uses, spread in zip(self._uses, trial.spreads, strict=True)
            for node in spread.wide
            if node.op is Op.MULTIPLY and node.site and node.site.node not in group
        ]
        return bool(others) and not any(others)

    def plan(self, products: Sequence[Product]) -> Plan:
        """`products` is the reported expression, then those inside it that are open too."""
        if self._function not in self._editable:
            return Plan(objection="the file has no name for `triton.language`")
        if not all(map(self._values, products)):
            return Plan(objection="the kernel could not be followed to this product without its launch")
        if self._unfollowed:
            return Plan(objection="this helper is also used in a way that is not followed")
        if any(value in uses.trace.static for uses, value in self._values(products[0])):
            return Plan(objection="some caller needs this product at compile time")
        narrow = self._narrow(products)
        earlier = {self._widened_by[value].casts for value in narrow if value in self._widened_by}
        if earlier and not self._left(products):
            return Plan(tuple(sorted({edit for chosen in earlier for edit in self._edits[chosen]})))
        objection = "no cast makes the product 64-bit"
        for trial in self._at_uses(products, frozenset().union(*earlier)):
            objection = trial.objection or objection
            if not trial.objection and trial.widens(narrow):
                return Plan(tuple(sorted(self._keep(trial))))
        return Plan(objection=objection)

    def widened_by(self, edits: set[Edit]) -> set[ast.AST]:
        """The arithmetic that is 64-bit after these of the planned edits, in every kernel and branch."""
        trial = self._tried(frozenset().union(*(each for each, own in self._edits.items() if own <= edits)))
        sites = {node.site.node for spread in trial.spreads for node in spread.wide if node.site}
        return {site for site in sites if trial.widens(self._narrow([site]))}

    def _narrow(self, products: Sequence[Product]) -> list[Node]:
        values = (pair for product in products for pair in self._values(product))
        return [value for uses, value in values if value not in uses.wide and value not in uses.trace.static]

    def _left(self, products: Sequence[Product]) -> list[Node]:
        """The values that no cast so far widens."""
        return [value for value in self._narrow(products) if value not in self._widened_by]

    def _definitions(self, products: Sequence[Product]) -> Iterator[Casts]:
        """For each variable that the products are made from, nearest first, the casts that widen it."""
        for uses, product in self._values(products[0])[:1]:
            nodes = [product]
            for node in nodes:
                site = uses.trace.expressions.get(node)
                if site and site.function is self._function and isinstance(site.node, ast.Name):
                    chosen = self._making_wide(node.operands[0], uses)
                    own = all(self._owners[each] is self._function for each in chosen)
                    if chosen and own and all(map(self._takes_a_cast, chosen)):
                        yield chosen
                if node.op in (*_FOLLOWED_BACK, Op.MERGE) and len(nodes) < _FURTHEST_DEFINITION:
                    parts = _indices_in(node) + list(node.operands) * (node is product.unwrapped())
                    nodes += [each for each in dict.fromkeys(parts) if each not in nodes]

    def _takes_a_cast(self, node: ast.expr) -> bool:
        """Not straight after a cast to 32 bits, nor in a declaration that may be a `constexpr`."""
        typed = (each for each in self._function.nodes if isinstance(each, ast.AnnAssign))
        return "int32" not in ast.unparse(node) and not any(node in walk(each) for each in typed)

    def _at_uses(self, products: Sequence[Product], earlier: Casts) -> Iterator[_Trial]:
        for inside_sums in (True, False):
            trial = self._tried(earlier)
            for product in sorted(products, key=lambda product: len(walk(product))):
                if not trial.widens([v for uses, v in self._values(product) if v not in uses.wide]):
                    trial = self._completed(trial.casts | self._at_use(product, inside_sums))
            yield trial

    def _try(self, chosen: Casts) -> _Trial:
        seeds = (
            [value for node in chosen for value in uses.trace.values.get(node, ())] for uses in self._uses
        )
        # `tl.full([], ...)` takes no block.
        plain = (node for node in chosen if (2, 2) <= self._least < (3, 0) and not self._has_methods(node))
        needs_3 = any(value in uses.trace.vectors for node in plain for uses, value in self._values(node))
        return _Trial(chosen, tuple(map(Uses.spread, self._uses, seeds)), needs_3)

    def _completed(self, chosen: Casts) -> _Trial:
        """Where a variable would have two types, its other values are widened too."""
        while True:
            trial = self._tried(chosen)
            pairs = zip(self._uses, trial.spreads, strict=True)
            more = {
                node for uses, s in pairs for arm in s.lagging[:1] for node in self._making_wide(arm, uses)
            }
            if more <= chosen:
                return trial
            chosen |= more

    def _keep(self, trial: _Trial) -> set[Edit]:
        sites = {Site(self._owners.get(node, self._function), node): "int64" for node in trial.casts}
        for uses, spread in zip(self._uses, trial.spreads, strict=True):
            sites |= {uses.trace.expressions[node]: "int32" for node in spread.narrowed}
        edits = self._edits[trial.casts] = {
            self._rebound.get(site.node) or self._cast(site, dtype) for site, dtype in sites.items()
        }
        for spread in trial.spreads:
            for node in spread.wide:
                self._widened_by.setdefault(node, trial)
        return edits

    def _cast(self, site: Site, dtype: str) -> Edit:
        has_methods = self._has_methods(site.node)
        return casts.wrapping(self._project, site, dtype, has_methods=has_methods, least=self._least)

    def _values(self, node: ast.AST) -> list[tuple[Uses, Node]]:
        return [(uses, value) for uses in self._uses for value in uses.trace.values.get(node, ())]

    def _has_methods(self, node: ast.AST) -> bool:
        return all(value in uses.trace.tensors for uses, value in self._values(node))

    def _origins(self, node: Node, uses: Uses, depth: int = 0) -> Casts | None:
        """Expressions of this function whose widening makes `node` wide."""
        if node in uses.wide:
            return frozenset()
        if node in self._origins_of or depth > 160:
            return self._origins_of.get(node)
        result: Casts | None = None
        if node in uses.trace.addresses or (node.op, node.sources) == (Op.INDEX, Source.PROGRAM):
            if node.site is not None and node.site.function is self._function:
                result = frozenset([node.site.node])
        elif node.op is Op.MERGE:
            arms = [self._origins(arm, uses, depth + 1) for arm in node.operands]
            result = None if None in arms else frozenset().union(*filter(None, arms))
        elif node.op in _FOLLOWED_BACK:
            found = (self._origins(operand, uses, depth + 1) for operand in _indices_in(node))
            result = next(filter(None, found), None)
        self._origins_of[node] = result
        return result

    def _at_use(self, product: Product, inside_sums: bool) -> Casts:
        if isinstance(product, ast.AugAssign):
            # A running offset is best made wide where it starts.
            starts = (
                self._making_wide(v.operands[0], uses) for uses, v in self._values(product) if v.operands
            )
            return frozenset().union(*starts) if inside_sums else frozenset([product.value])
        return frozenset([self._index_in(product, inside_sums)])

    def _index_in(self, node: ast.expr, inside_sums: bool = True, *, outermost: bool = True) -> ast.expr:
        """The first varying operand, which is widened before anything is added to it or multiplied by it."""
        operands = casts.operands_of(node, sums=inside_sums or outermost)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.FloorDiv) and node.left in self._open:
            operands = [node.left]  # whose own cast serves the quotient too
        if not operands:
            return node

        def preference(operand: ast.expr) -> tuple[bool, bool]:
            values = self._values(operand)
            return all(v.uniform for _, v in values), all(v in uses.trace.static for uses, v in values)

        return self._index_in(min(operands, key=preference), inside_sums, outermost=False)

    def _making_wide(self, value: Node, uses: Uses) -> Casts:
        """The expressions that gave a variable this value."""
        found, pending, seen = set(), [value], set()
        while pending:
            if (node := pending.pop()) in seen or node in uses.wide:
                continue
            seen.add(node)
            site = uses.trace.expressions.get(node)
            read = node is value and site is not None and isinstance(site.node, ast.Name | ast.Subscript)
            read &= node.unwrapped().op is Op.CARRIED
            if site and site.function in self._editable and isinstance(site.node, ast.expr) and not read:
                found.add(index := self._index_in(site.node))
                self._owners[index] = site.function
            else:
                pending += node.operands if node.op is Op.MERGE else node.operands[:1]
        return frozenset(found)
