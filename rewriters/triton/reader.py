"""Presents the Triton functions of a tree to the scanner."""

import ast
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from rewriters.analysis.obligations import obligations
from rewriters.analysis.proofs import Proofs
from rewriters.findings import Confidence, Edit, Entry, Location, Options, Plan, Skipped
from rewriters.ignores import Ignores
from rewriters.inputs import Memo
from rewriters.ir.graph import Node, TooComplex
from rewriters.ir.routines import NO_LAUNCH, Lowering, Spelling
from rewriters.python.calls import Calls, Root, declared
from rewriters.python.checks import Checks
from rewriters.python.exports import Exports
from rewriters.python.launches import Launch, Launches
from rewriters.python.modules import Function
from rewriters.python.project import Project
from rewriters.ranking.importance import is_aside, is_test
from rewriters.ranking.judge import judgement_of
from rewriters.sources import SourceTree
from rewriters.triton.casts import operands_of, without_casts
from rewriters.triton.planner import Planner, Product
from rewriters.triton.trace import Trace
from rewriters.triton.tracing import trace_kernel

_MOST_KEPT_NODES = 100_000  # of kernels whose helpers may be in the files that follow


class Traced(NamedTuple):
    kernel: Function
    launch: Launch | None
    trace: Trace


class Reader:
    def __init__(self, tree: SourceTree, options: Options) -> None:
        self.project = Project(tree)
        self.inputs = self.project.inputs
        self.options = options
        self.forget()

    @property
    def parsed_bytes(self) -> int:
        return self.project.parsed_bytes

    def forget(self) -> None:
        self.project.forget()
        self.calls = Calls(self.project)
        self.exports = Exports(self.project, self.calls)
        checks = Checks(self.project, self.calls, self.exports, self.options)
        self.launches = Launches(self.project, self.calls, checks, self.options)
        self.lowerings = Memo(self.inputs, self._lowerings)
        self.unproved_by = Memo(self.inputs, self._unproved_by)
        self._checked_limits = Memo(self.inputs, self._checked_limit)
        self._nodes = 0
        self.entries = Memo(self.inputs, self._entry)

    def prepare(self) -> None:
        _ = self.project.importers

    def routines(self, path: str) -> tuple[list["Kernel"], list[Skipped]]:
        if self._nodes > _MOST_KEPT_NODES:
            self.lowerings.clear()
            self._nodes = 0
        return [Kernel(self, f) for f in self.project.jit_functions(self.project.module(path))], []

    def ignores(self, path: str) -> Ignores:
        return self.project.module(path).ignores

    def kernels_reaching(
        self, function: Function, *, in_tests: bool = False
    ) -> tuple[list[Function], set[Function]]:
        """The launched or uncalled functions among it and its callers; and all of those."""
        kernels, order = [], [function]
        for callee in order:
            callers = list(filter(self.project.is_jit, self.calls.callers(callee, in_tests=in_tests)))
            if not callers or self.launches.of(callee):
                kernels.append(callee)
            order += [caller for caller in callers if caller not in order]
        return kernels or [function], set(order)

    def is_dead(self, function: Function) -> bool:
        if not function.is_private or function.owner or self.calls.callers(function):
            return False
        return not self.calls.is_handed_on(function.module, function.name)

    def roots(self, kernel: Function) -> list[Root]:
        inner = (root for host in self.launches.hosts(kernel) for root in self.calls.roots(host))
        roots = dict.fromkeys(root for each in inner for root in self.exports.serving(each))
        return list(roots) or [Root(kernel.name, (kernel,), kernel.node.lineno)]

    def _lowerings(self, kernel: Function) -> list[Lowering] | str:
        """Or why there are none."""
        launches: list[Launch | None] = [*self.launches.of(kernel)]
        # A kernel that is handed to another package is an operation by itself.
        is_launched = launches or (
            not self.calls.callers(kernel) and self.calls.is_handed_on(kernel.module, kernel.name)
        )
        doubt = "" if is_launched else NO_LAUNCH
        try:
            traces = [
                Traced(kernel, each, trace_kernel(self.project, kernel, each, self.options))
                for each in launches or [None]
            ]
        except TooComplex as error:
            return str(error)
        self._nodes += sum(len(each.trace.graph.nodes) for each in traces)
        return [
            Lowering(t.trace.graph, t.launch.location if t.launch else None, t.trace.fault or doubt, detail=t)
            for t in traces
        ]

    def _unproved_by(self, key: tuple[Root, Function]) -> dict[Location, set[ast.AST]] | None:
        """What each of an operation's launches of a kernel runs and does not prove. None if that is all."""
        root, kernel = key
        if set(self.launches.hosts(kernel)) <= set(root.functions):
            return None
        found: dict[Location, set[ast.AST]] = {}
        for launch in self.launches.by(root, kernel):
            try:
                graph = trace_kernel(self.project, kernel, launch, self.options).graph
            except TooComplex:
                return None
            proofs = Proofs(graph)
            sites = (each.node.site.node for each in obligations(graph) if not proofs.proof(each))
            found.setdefault(launch.location, set()).update(sites)
        return found or None

    def _entry(self, root: Root) -> Entry:
        back_ends = tuple(map(self._whole, self.exports.back_ends(root)))
        return replace(self._whole(root), back_ends=back_ends)

    def _whole(self, root: Root) -> Entry:
        first, path, doubt = root.functions[0], root.module.path, ""
        on_device = self.project.is_jit(first)
        returns = on_device and any(isinstance(n, ast.Return) and n.value for n in first.nodes)
        if is_test(path, root.name if not first.parameters or "pytest" in root.module.imports else ""):
            doubt = f"only `{root.name}` reaches it, which is named like a test"
        elif returns and not self.launches.of(first):
            doubt = "no caller of this helper was found"
        elif self.is_dead(first) and (on_device or not first.node.decorator_list):
            doubt = f"nothing calls `{root.name}`"
        confidence = Confidence.LOW if doubt else Confidence.HIGH
        name, users = self.calls.public_face(root)
        if not (doubt or users or on_device) and self.calls.is_left_over(root):
            confidence, doubt = Confidence.MEDIUM, f"no other file uses `{name}`"
        elif not (doubt or on_device) and (cap := self._cap(root, is_used=users > 0)):
            confidence, doubt = Confidence.MEDIUM, f"it refuses a size above {cap:,}, to stay within 32 bits"
        reached = tuple(dict.fromkeys(self.calls.reached_from(root, name)))
        name = self.exports.alias(root, name)
        entry = Entry(name, path, root.line, reached, confidence, doubt, is_aside(path) or on_device, users)
        if on_device or first.owner or declared(first) or self.exports.is_exported(first):
            return entry
        return replace(entry, serves=self.calls.steps_served(first))

    def _cap(self, root: Root, *, is_used: bool) -> int | None:
        """Its own; or, for a step of a backward pass, that of the forward pass before it."""
        first = root.functions[0]
        others = () if is_used else dict.fromkeys(root.module.passes.values())
        forwards = [first, *(each[0] for each in others if first in self.calls.below(each))]
        return self.launches.cap(first) or next(
            filter(None, (self._checked_limits[f] for f in forwards)), None
        )

    def _checked_limit(self, forward: Function) -> int | None:
        """The 32-bit limit, if a forward pass checks it and has nothing open after that."""
        launches = self.launches.made_by(forward) if declared(forward) else []
        limits = [max((g.most for g in each.guards if g.most <= 2**31), default=0) for each in launches]
        if min(limits, default=0) < 2**31 - 1:
            return None
        with suppress(TooComplex):
            traces = (trace_kernel(self.project, each.kernel, each, self.options) for each in launches)
            if not any(judgement_of(Lowering(each.graph, None, ""), self.options).opened for each in traces):
                return limits[0]
        return None


class Kernel:
    """A kernel or one of its helpers."""

    def __init__(self, reader: Reader, function: Function) -> None:
        self._reader, self.function, self.project = reader, function, reader.project
        self.path, self.name, self.line = function.module.path, function.name, function.node.lineno
        kernels = reader.kernels_reaching(function)[0]
        # What only a dead kernel would ask of a helper is no part of the fix for a live one.
        self._kernels = [
            kernel for kernel in kernels if reader.launches.of(kernel) or not reader.is_dead(kernel)
        ] or kernels

    def lowerings(self) -> list[Lowering]:
        found = (self._reader.lowerings[kernel] for kernel in self._kernels)
        return [lowering for each in found if not isinstance(each, str) for lowering in each]

    def gap(self) -> str:
        for kernel in self._kernels:
            failure = self._reader.lowerings[kernel]
            # A helper's file says so too, unless its kernel stands beside it.
            is_beside = kernel is not self.function and kernel.module is self.function.module
            if isinstance(failure, str) and not is_beside:
                return failure
        gaps = (gap for lowering in self.lowerings() for gap in lowering.detail.trace.gaps())
        return next((gap.what for gap in gaps if gap.function is self.function), "")

    def entries(self) -> list[Entry]:
        roots = {kernel: self._reader.roots(kernel) for kernel in self._kernels}
        return [
            self._entry(root, [kernel for kernel in roots if root in roots[kernel]])
            for root in dict.fromkeys(root for each in roots.values() for root in each)
        ]

    def _entry(self, root: Root, kernels: list[Function]) -> Entry:
        """With what only other operations do in this function."""
        reader, own = self._reader, set[ast.AST]()
        others = {each.launch for each in self.lowerings() if each.launch}
        for kernel in kernels:
            ways = reader.unproved_by[root, kernel]
            own.update(*ways.values() if ways else [self._opened])
            others.difference_update(ways or (launch.location for launch in reader.launches.of(kernel)))
        lacks = frozenset((self.path, self.spelling(part).span) for part in self._opened if part not in own)
        return replace(reader.entries[root], lacks=lacks, others=frozenset(others))

    @cached_property
    def _opened(self) -> dict[Product, None]:
        nodes = (n for each in self.lowerings() for n in judgement_of(each, self._reader.options).opened)
        return dict.fromkeys(filter(None, map(self.syntax_of, nodes)))

    def syntax_of(self, node: Node) -> Product | None:
        return node.site.node if node.site.function is self.function else None

    def around(self, syntax: Product) -> Iterator[ast.AST]:
        while (outer := self._outer.get(syntax)) is not None:
            yield (syntax := outer)

    def spelling(self, syntax: Product) -> Spelling:
        module = self.function.module
        text = module.source_of(syntax) if syntax.lineno == syntax.end_lineno else ast.unparse(syntax)
        return Spelling(module.span(syntax), text, self._identities[syntax])

    def ignores(self, path: str) -> Ignores:
        return self._reader.ignores(path)

    def rule_for(self, *, is_size: bool, in_a_tensor: bool) -> str:
        return "triton-offset-overflow"

    def plan(self, parts: Sequence[Product]) -> Plan:
        planner = self._planner
        return planner.plan(parts) if planner else Plan(objection="a caller is too large to follow")

    def widened_by(self, edits: set[Edit]) -> set[ast.AST]:
        return self._planner.widened_by(edits) if edits and self._planner else set()

    def guard(self, syntax: Product, limit: int) -> tuple[Edit, ...]:
        return ()  # Python's integers do not wrap

    @cached_property
    def _planner(self) -> Planner | None:
        kernels, callers = self._reader.kernels_reaching(self.function, in_tests=True)
        launches = {kernel: self._reader.launches.of(kernel) for kernel in kernels}
        try:
            planner = Planner(
                self.project, self.function, launches, callers, self._reader.options.least_triton
            )
        except TooComplex:
            return None
        opened = self._opened
        groups: dict[ast.AST, list[Product]] = {}
        for part in sorted(opened, key=lambda part: (part.lineno, part.col_offset)):
            groups.setdefault([part, *filter(opened.__contains__, self.around(part))][-1], []).append(part)
        planner.share_casts(list(groups.values()))
        return planner

    @cached_property
    def _outer(self) -> dict[ast.AST, Product]:
        """A load's address is a computation of its own."""
        sums = (node for node in self.function.nodes if isinstance(node, ast.BinOp))
        return {operand: node for node in sums for operand in (node.left, node.right)}

    @cached_property
    def _identities(self) -> dict[ast.AST, tuple[str, int]]:
        """Functions of one name are counted through."""
        namesakes = filter(self.project.is_jit, self.function.module.named[self.name])
        arithmetic = [
            node
            for function in namesakes
            for node in function.nodes
            if isinstance(node, ast.BinOp | ast.AugAssign)
            or (isinstance(node, ast.Call) and operands_of(node, sums=True))
        ]
        seen: Counter[str] = Counter()
        identities: dict[ast.AST, tuple[str, int]] = {}
        for node in sorted(arithmetic, key=lambda node: (node.lineno, node.col_offset)):
            text = ast.unparse(node)
            text = ast.unparse(without_casts(node)) if "int64" in text else text
            identities[node] = text, seen[text]
            seen[text] += 1
        return identities
