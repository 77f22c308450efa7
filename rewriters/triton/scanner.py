"""Finds the overflowing products of one Python file."""

import ast
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from rewriters.findings import Confidence, Finding, LeftAlone, Location, Options, Plan, Report, Skipped
from rewriters.fingerprints import fingerprint
from rewriters.inputs import Memo
from rewriters.ir.graph import Node, Op, TooComplex, ancestors
from rewriters.python.launches import Launch, Launches
from rewriters.python.modules import Function, Module
from rewriters.python.project import Project
from rewriters.ranking.judge import Judgement, Verdict, judge
from rewriters.rules.blocks.findings import block_faults, block_findings
from rewriters.rules.blocks.scene import Fault
from rewriters.sources import SourceTree, UnreadableSource
from rewriters.triton.casts import operands_of, without_casts
from rewriters.triton.planner import Planner, Product
from rewriters.triton.trace import Gap
from rewriters.triton.tracing import trace_kernel
from rewriters.triton.weighing import weighed

RULE = "triton-offset-overflow"


class _Launched(NamedTuple):
    judgement: Judgement
    location: Location | None
    faults: list[Fault]
    gaps: list[Gap]


@dataclass
class _Judged:
    """What all launches together say of one function's products."""

    overflows: dict[Product, tuple[Verdict, Location | None]] = field(default_factory=dict)
    safe: dict[Product, str] = field(default_factory=dict)


class Scanner:
    def __init__(self, tree: SourceTree, options: Options) -> None:
        self.project = Project(tree)
        self.inputs = self.project.inputs
        self._options = options
        self.forget()

    @property
    def parsed_bytes(self) -> int:
        return self.project.parsed_bytes

    def forget(self) -> None:
        self.project.forget()
        self.launches = Launches(self.project, self._options)
        self._callers = Memo(self.inputs, self._callers_of)
        self._judgements = Memo(self.inputs, self._judged_launches)

    def prepare(self) -> None:
        """Builds what every file's scan needs, so that worker processes inherit it."""
        _ = self.project.importers, self.project.conventions

    def scan(self, path: str) -> Report:
        try:
            return self._scan(self.project.module(path))
        except (UnreadableSource, TooComplex) as error:
            return Report(skipped=(Skipped(path, str(error)),))
        except RecursionError:
            return Report(skipped=(Skipped(path, "nested too deeply"),))
        except Exception as error:  # one odd file must not cost the user all the others
            return Report(skipped=(Skipped(path, f"a fault in int64bot ({error!r}); please report it"),))

    def _scan(self, module: Module) -> Report:
        functions = self.project.jit_functions(module)
        findings: list[Finding] = []
        left_alone: list[LeftAlone] = []
        skipped: list[Skipped] = []
        seen: Counter[tuple[str, str]] = Counter()
        for function in functions:
            kernels, _ = self.kernels_reaching(function)
            launches = [each for kernel in kernels for each in self._judgements[kernel]]
            findings += block_findings(function, (fault for each in launches for fault in each.faults))
            judged = self._judge(function, kernels)
            if found := list(self._findings(function, judged, seen)):
                findings += found
                left_alone += _left_alone(function, judged)
            gaps = [gap for each in launches for gap in each.gaps if gap.function is function]
            for gap in gaps[:1]:
                reason = f"`{function.name}` at line {function.node.lineno} was not analysed: {gap.what}"
                skipped.append(Skipped(module.path, reason, function.node.lineno))
        findings.sort(key=lambda finding: finding.span)
        return Report(tuple(findings), tuple(left_alone), tuple(skipped), len(functions) - len(skipped))

    def kernels_reaching(
        self, function: Function, *, in_tests: bool = False
    ) -> tuple[list[Function], set[Function]]:
        """The launched or uncalled functions among it and its callers; and all of those."""
        kernels, order = [], [function]
        for callee in order:
            callers = self._callers[callee, in_tests]
            if not callers or self.launches.of(callee):
                kernels.append(callee)
            order += [caller for caller in callers if caller not in order]
        return kernels or [function], set(order)

    def _callers_of(self, key: tuple[Function, bool]) -> list[Function]:
        callee, in_tests = key
        callers = []
        for module in [callee.module, *self.project.users(callee.module, [callee.name], in_tests=in_tests)]:
            aliases = {name for name, imports in module.imports.items() if imports[0].name == callee.name}
            if any(self.project.lookup(module, name) is not callee for name in aliases):
                continue
            if module is not callee.module and callee.name in module.named:
                continue
            spellings = aliases | {callee.name}
            jit = self.project.jit_functions(module)
            callers += [function for function in jit if function is not callee and spellings & function.words]
        return callers

    def _judge(self, function: Function, kernels: list[Function]) -> _Judged:
        judged = _Judged()
        for kernel in kernels:
            for judgement, location, *_ in self._judgements[kernel]:
                for node, reason in judgement.safe.items():
                    if node.site.function is function:
                        judged.safe.setdefault(node.site.node, reason)
                for node, verdict in judgement.overflows.items():
                    earlier = judged.overflows.get(node.site.node)
                    if node.site.function is function and (earlier is None or verdict.rank < earlier[0].rank):
                        judged.overflows[node.site.node] = verdict, location
        return judged

    def _judged_launches(self, kernel: Function) -> list[_Launched]:
        launches: list[Launch | None] = [*self.launches.of(kernel)]
        judged = []
        for launch in launches or [None]:
            try:
                trace = trace_kernel(self.project, kernel, launch, self._options)
            except TooComplex as error:
                return [_Launched(Judgement(), None, [], [Gap(kernel, str(error))])]
            faults = block_faults(self.project, kernel, launch, trace, self._options)
            judgement = weighed(judge(trace.graph, self._options, self._loads_int32), trace, launch)
            judged.append(_Launched(judgement, launch.location if launch else None, faults, trace.gaps()))
        return judged

    def _loads_int32(self, loaded: Node) -> bool:
        symbol = loaded.poly.symbol if loaded.poly and loaded.op is Op.OPEN else None
        return symbol is not None and self.project.conventions.is_int32(symbol.label)

    def _findings(
        self, function: Function, judged: _Judged, seen: Counter[tuple[str, str]]
    ) -> Iterator[Finding]:
        module = function.module
        groups = _outermost(list(judged.overflows))
        if not groups:
            return
        identities = _identities(function, seen)
        kernels, callers = self.kernels_reaching(function, in_tests=True)
        planner = Planner(self.project, function, {k: self.launches.of(k) for k in kernels}, callers)
        plans = _plans(groups, judged, planner)
        for product, plan in plans.items():
            if any(map(module.ignores, [module.span(product), *(edit.span for edit in plan.edits)])):
                continue
            verdict, launch = judged.overflows[product]
            if launch is None and _is_helper(function) and not self._callers[function, False]:
                guess = "no caller of this helper was found"
                verdict = replace(verdict, confidence=Confidence.LOW, guesses=(guess,))
            yield Finding(
                rule=RULE,
                path=module.path,
                span=module.span(product),
                function=function.name,
                expression=_one_line(module, product),
                confidence=verdict.confidence,
                fingerprint=fingerprint(RULE, module.path, function.name, *identities[product]),
                shape=verdict.shape,
                threshold=verdict.threshold,
                launch=launch,
                guesses=verdict.guesses,
                edits=plan.edits,
                unfixable_reason=plan.objection,
            )


def _plans(groups: dict[Product, list[Product]], judged: _Judged, planner: Planner) -> dict[Product, Plan]:
    verdicts = {product: judged.overflows[product][0] for product in groups}
    plans: dict[Product, Plan] = {}
    for product in sorted(groups, key=lambda p: (verdicts[p].rank[0], p.lineno, p.col_offset)):
        if verdicts[product].narrowed_by:
            plans[product] = Plan(objection="the result is cast to 32 bits again before it is used")
        else:
            plans[product] = planner.plan([product, *groups[product]])
    unfixed = {product: verdicts[product].rank[1] for product, plan in plans.items() if not plan.edits}
    for product, verdict in verdicts.items() if unfixed else ():
        inputs = [node.site.node for node in ancestors([verdict.node]) if node.site]
        # A cast is pointless if the index has wrapped by about the same size anyway.
        spoilt = [p for p in inputs if p is not product and p in unfixed and unfixed[p] < 2 * verdict.rank[1]]
        if spoilt and plans[product].edits:
            plans[product] = Plan(
                objection=f"its index comes from line {spoilt[0].lineno}, which has no safe fix"
            )
    return plans


def _is_helper(function: Function) -> bool:
    return any(isinstance(node, ast.Return) and node.value for node in ast.walk(function.node))


def _parts(product: Product) -> Iterator[Product]:
    """The arithmetic inside a product. A load's address is a computation of its own."""
    pending: list[ast.AST] = [product]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.BinOp):
            pending += [node.left, node.right]
            if node is not product:
                yield node


def _outermost(products: list[Product]) -> dict[Product, list[Product]]:
    """`a * b * c` is one product to a reader: each that is inside no other, with those inside it."""
    known = set(products)
    groups = {product: [part for part in _parts(product) if part in known] for product in products}
    inner = {part for parts in groups.values() for part in parts}
    return {product: parts for product, parts in groups.items() if product not in inner}


def _identities(function: Function, seen: Counter[tuple[str, str]]) -> dict[ast.AST, tuple[str, int]]:
    """Each product's text without layout or casts, and which of the function's equal products it is."""
    products = [
        node
        for node in ast.walk(function.node)
        if isinstance(node, ast.BinOp | ast.AugAssign)
        or (isinstance(node, ast.Call) and operands_of(node, sums=True))
    ]
    identities: dict[ast.AST, tuple[str, int]] = {}
    for product in sorted(products, key=lambda node: (node.lineno, node.col_offset)):
        text = ast.unparse(product)
        text = ast.unparse(without_casts(product)) if "int64" in text else text
        identities[product] = text, seen[function.name, text]
        seen[function.name, text] += 1
    return identities


def _one_line(module: Module, product: Product) -> str:
    return module.source_of(product) if product.lineno == product.end_lineno else ast.unparse(product)


def _left_alone(function: Function, judged: _Judged) -> Iterator[LeftAlone]:
    module = function.module
    for product in sorted(_outermost([*judged.safe, *judged.overflows]), key=module.span):
        if product not in judged.overflows:
            text = _one_line(module, product)
            yield LeftAlone(module.path, module.span(product), function.name, text, judged.safe[product])
