"""Chooses the casts for a function's overflowing products.

Each choice is tried out by tracing every kernel that reaches the function again, through all its
compile-time branches, as if the casts were there. It is kept if the product is then 64-bit and no harm shows.
"""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rewriters.findings import Edit
from rewriters.ir.graph import Node, Op, Source
from rewriters.python.modules import Function
from rewriters.python.project import Project
from rewriters.triton import casts
from rewriters.triton.harms import Harm, harms, surely_wide
from rewriters.triton.trace import Trace
from rewriters.triton.tracing import trace_kernel

Casts = frozenset[ast.expr]
Product = ast.expr | ast.AugAssign

_MOST_DEFINITIONS = 2
_MOST_COMPANIONS = 4
_FOLLOWED_BACK = (Op.COPY, Op.ADD, Op.MULTIPLY, Op.SUBTRACT, Op.DIVIDE, Op.REMAINDER, Op.MINIMUM, Op.RANGE)


@dataclass(frozen=True)
class Plan:
    edits: tuple[Edit, ...] = ()
    objection: str = ""


class Planner:
    def __init__(
        self, project: Project, function: Function, kernels: Sequence[Function], callers: set[Function]
    ) -> None:
        """`kernels` reach `function` through `callers`, which include it."""
        self._callers = callers
        self._project = project
        self._function = function
        self._kernels = kernels
        self._language = casts.language_name(project, function.module)
        self._traces: dict[Casts, list[Trace]] = {}
        self._wide_values: dict[int, set[Node]] = {}
        self._chosen: list[Casts] = []

    def plan(self, products: Sequence[Product]) -> Plan:
        """`products` is the reported product, then those inside it that overflow too."""
        if self._language is None:
            return Plan(objection="the file has no name for `triton.language`")
        if not all(self._values(product, frozenset()) for product in products):
            return Plan(objection="the kernel could not be followed to this product without its launch")
        if any(trace.unfollowed & self._callers for trace in self._traced(frozenset())):
            return Plan(objection="this helper is also used in a way that is not followed")
        if any(value in trace.static for trace, value in self._values(products[0], frozenset())):
            return Plan(objection="some caller needs this product at compile time")
        objection = "no cast makes the product 64-bit"
        for attempt in self._attempts(products):
            if attempt and self._widens(attempt, products):
                harm = self._harm(attempt)
                if harm is None:
                    return self._keep(attempt)
                objection = harm.reason
        completed = self._with_companions(self._at_use(products))
        return (
            self._keep(completed)
            if completed and self._widens(completed, products)
            else Plan(objection=objection)
        )

    def _attempts(self, products: Sequence[Product]) -> Iterator[Casts]:
        yield from list(self._chosen)
        yield from self._at_definition(products)
        yield self._at_use(products)

    def _keep(self, chosen: Casts) -> Plan:
        if chosen not in self._chosen:
            self._chosen.append(chosen)
        return Plan(tuple(sorted(self._edit(node) for node in chosen)))

    def _traced(self, attempt: Casts) -> list[Trace]:
        if attempt not in self._traces:
            self._traces[attempt] = [trace_kernel(self._project, k, casts=attempt) for k in self._kernels]
        return self._traces[attempt]

    def _values(self, node: ast.AST, attempt: Casts) -> list[tuple[Trace, Node]]:
        return [(trace, value) for trace in self._traced(attempt) for value in trace.values.get(node, ())]

    def _widens(self, attempt: Casts, products: Sequence[Product]) -> bool:
        values = [pair for product in products for pair in self._values(product, attempt)]
        return all(value in self._wide(trace) or value in trace.static for trace, value in values)

    def _wide(self, trace: Trace) -> set[Node]:
        if id(trace) not in self._wide_values:
            self._wide_values[id(trace)] = surely_wide(trace)
        return self._wide_values[id(trace)]

    def _harm(self, attempt: Casts) -> Harm | None:
        return next((harm for trace in self._traced(attempt) for harm in harms(trace)), None)

    def _at_definition(self, products: Sequence[Product]) -> Iterator[Casts]:
        """The precedented form: widen the program id, or the load, where it first gets a name."""
        needed: set[ast.expr] = set()
        for product in products:
            for trace, value in self._values(product, frozenset()):
                origins = self._origins(value, trace, {})
                if origins is None:
                    return
                needed |= origins
        if 0 < len(needed) <= _MOST_DEFINITIONS:
            yield frozenset(needed)

    def _origins(
        self, node: Node, trace: Trace, known: dict[Node, Casts | None], depth: int = 0
    ) -> Casts | None:
        """Expressions of this function whose widening makes `node` wide."""
        if node in self._wide(trace):
            return frozenset()
        if node in known or depth > 80:
            return known.get(node)
        result: Casts | None = None
        is_origin = node in trace.addresses or (node.op, node.sources) == (Op.INDEX, Source.PROGRAM)
        if is_origin:
            if node.site is not None and node.site.function is self._function:
                result = frozenset([node.site.node])
        elif node.op is Op.MERGE:
            arms = [self._origins(arm, trace, known, depth + 1) for arm in node.operands]
            result = None if None in arms else frozenset().union(*filter(None, arms))
        elif node.op in _FOLLOWED_BACK:
            operands = node.operands if node.op in (Op.ADD, Op.MULTIPLY, Op.MINIMUM) else node.operands[:1]
            found = (
                self._origins(operand, trace, known, depth + 1) for operand in operands if not operand.uniform
            )
            result = next(filter(None, found), None)
        known[node] = result
        return result

    def _at_use(self, products: Sequence[Product]) -> Casts:
        chosen: Casts = frozenset()
        for product in sorted(products, key=lambda product: len(list(ast.walk(product)))):
            if not chosen or not self._widens(chosen, [product]):
                chosen |= {self._index_in(product)}
        return chosen

    def _index_in(self, node: Product) -> ast.expr:
        """The first varying operand, which is widened before anything is added to it or multiplied by it."""
        if isinstance(node, ast.AugAssign):
            return node.value
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult | ast.Add | ast.Sub):

            def preference(operand: ast.expr) -> tuple[bool, bool]:
                values = self._values(operand, frozenset())
                return all(v.uniform for _, v in values), all(v in trace.static for trace, v in values)

            return self._index_in(min(node.left, node.right, key=preference))
        return node

    def _with_companions(self, attempt: Casts) -> Casts | None:
        """Where a variable would have two types, its other definitions are widened too."""
        for _ in range(_MOST_COMPANIONS):
            found = [(trace, harm) for trace in self._traced(attempt) for harm in harms(trace)]
            if not found:
                return attempt
            trace, harm = found[0]
            sites = [trace.definitions.get(_first_value(arm)) for arm in harm.narrow_arms]
            own = [site.node for site in sites if site and site.function is self._function]
            more = {self._index_in(node) for node in own}
            if not more - attempt:
                return None
            attempt |= more
        return None

    def _edit(self, node: ast.expr) -> Edit:
        assert self._language is not None
        values = self._values(node, frozenset())
        module = self._function.module
        return casts.wrapping(
            module, node, self._language, has_methods=all(v in t.tensors for t, v in values)
        )


def _first_value(node: Node) -> Node:
    while node.op is Op.CARRIED:
        node = node.operands[0]
    return node
