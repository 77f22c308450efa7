"""Finds the overflowing products of one C++ file."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

from rewriters.cuda.callers import Callers
from rewriters.cuda.casts import without_casts
from rewriters.cuda.planner import Plan, Planner
from rewriters.cuda.project import Project
from rewriters.cuda.resolver import Resolver
from rewriters.cuda.slicing import Slices
from rewriters.cuda.style import Styles
from rewriters.cuda.syntax import Syntax, enclosing, forget_readings, last_name, matches, products_in
from rewriters.cuda.trace import Trace
from rewriters.cuda.units import Function, Unit
from rewriters.cuda.walker import trace_chain
from rewriters.cuda.weighing import weighed
from rewriters.findings import GIB, Confidence, Finding, LeftAlone, Location, Options, Report, Skipped
from rewriters.fingerprints import fingerprint
from rewriters.ir.graph import Node, Op, Source, TooComplex, Use, Width, ancestors
from rewriters.ranking.judge import NO_LAUNCH, Verdict, judge
from rewriters.ranking.plausible import Role
from rewriters.sources import SourceTree

OFFSET_RULE, SIZE_RULE, NARROWING_RULE = "cuda-offset-overflow", "cuda-size-overflow", "cuda-narrow-size"

_IGNORE = re.compile(rb"(?://|/\*).*int64bot:\s*ignore\b")
_MAY_MULTIPLY = re.compile(rb"\*(?!\s*[>),])")
_FIRST_CHAINS = 3
_MOST_LAUNCHES = 32
_USES = "[(call_expression) (identifier)] @it"
_VAGUE_CALLERS = "its callers do not say what their sizes count"
_ARITHMETIC = ("binary_expression", "parenthesized_expression", "conditional_expression")


@dataclass
class _Judged:
    """What all the ways to a function together say of its products."""

    overflows: dict[Syntax, tuple[Verdict, Location | None]] = field(default_factory=dict)
    narrowings: dict[Syntax, Verdict] = field(default_factory=dict)
    safe: dict[Syntax, str] = field(default_factory=dict)
    wide: frozenset[Syntax] = frozenset()  # expressions that are 64-bit for every caller that was followed
    gap: str = ""  # why a product that was found safe may not be


class Scanner:
    def __init__(self, tree: SourceTree, options: Options) -> None:
        self.project = Project(tree)
        self.inputs = self.project.inputs
        self._options = options
        self._start()

    @property
    def parsed_bytes(self) -> int:
        return self.project.parsed_bytes

    def forget(self) -> None:
        self.project.forget()
        forget_readings()
        self._start()

    def _start(self) -> None:
        self._resolver = Resolver(self.project)
        self._callers = Callers(self.project)
        self._slices = Slices(self.project)
        self._styles = Styles(self._resolver, self._options.cpp_cast)
        self._planner = Planner(self._resolver, self._styles)

    def prepare(self) -> None:
        """Reads what every file's scan needs, so that worker processes inherit it."""
        for path in self.project.paths:
            self.project.source(path)
        self.inputs.take()

    def scan(self, path: str) -> Report:
        try:
            return self._scan(self.project.unit(path))
        except RecursionError:
            return Report(skipped=(Skipped(path, "nested too deeply"),))
        except Exception as error:  # one odd file must not cost the user all the others
            return Report(skipped=(Skipped(path, f"a fault in int64bot ({error!r}); please report it"),))
        finally:
            self._planner = Planner(self._resolver, self._styles)
            self._resolver.forget()

    def _scan(self, unit: Unit) -> Report:
        findings: dict[object, Finding] = {}
        left_alone: dict[object, LeftAlone] = {}
        unread = {unit.line(offset): "code" for offset in unit.unread}
        gaps: dict[int, Skipped] = {}
        identities = _Identities(unit)
        for function in unit.functions:
            line = unit.line(function.syntax.start_byte)
            try:
                judged = self._judge(function)
                found = list(self._findings(function, judged, identities))
            except (RecursionError, TooComplex):
                unread[line] = f"`{function.name}`, which is too complex,"
                continue
            if function.broken and _MAY_MULTIPLY.search(function.code):
                unread[line] = f"`{function.name}`"
            elif judged.gap:
                gaps[line] = Skipped(
                    unit.path,
                    f"`{function.name}` at line {line} was not analysed in full: {judged.gap}",
                    line,
                )
            for finding in found:
                findings.setdefault((finding.span, finding.rule), finding)
            left_alone |= {item.span: item for item in _left_alone(function, judged)} if found else {}
        bodies = {unit.line(function.syntax.start_byte) for function in unit.functions}
        return Report(
            tuple(sorted(findings.values(), key=lambda finding: (finding.span, finding.rule))),
            tuple(left_alone.values()),
            (*_skipped(unit, unread), *gaps.values()),
            functions=len(bodies - unread.keys() - gaps.keys()),
        )

    def _judge(self, function: Function) -> _Judged:
        judged = _Judged()
        if self._slices.seeds(function) is None:
            return judged
        alone = trace_chain(self._resolver, [function], self._slices)
        if not alone.graph.sinks and not alone.returns_a_product:
            judged.gap = alone.gap
            return judged
        used = 0
        for sink in alone.graph.sinks:
            used |= sink.node.ancestry
        cut_short = 0  # what feeds a conversion from 64 bits to 32
        for node in alone.graph.nodes:
            if node.op is Op.CAST and node.implicit and node.site and node.width.narrow:
                cut_short |= node.ancestry
        narrow = {
            node.site
            for node in alone.graph.nodes
            if node.op is Op.MULTIPLY
            and node.site
            and (node.width is not Width.INT64 or cut_short >> node.number & 1)
            and (alone.returns_a_product or used >> node.number & 1 or node.sources & Source.LOOP)
            and not _stays_in_a_block(node)
        }
        gaps = [alone.gap]
        walks = self._walk(self._callers.chains(function) if narrow else [], gaps)
        traces = list(islice(walks, _FIRST_CHAINS))
        wide = [frozenset(node for node, value in t.values.items() if value.type.is_wide) for t in traces]
        judged.wide = frozenset.intersection(*wide) if wide else frozenset()
        unsure: list[set[Syntax]] = [self._add(judged, trace) for trace in traces or [alone]]
        # Further callers matter only to the products that are safe with these.
        while narrow - judged.overflows.keys() and (trace := next(walks, None)):
            further = _Judged()
            self._add(further, trace)
            judged.overflows = further.overflows | judged.overflows
        if traces and (open_questions := set().union(*unsure) - judged.overflows.keys()):
            # Callers whose names say less than the function's own are no evidence that it is safe.
            own = _Judged()
            self._add(own, alone)
            for site in open_questions & own.overflows.keys():
                verdict = own.overflows[site][0]
                if verdict.confidence is not Confidence.LOW:
                    guesses = [_VAGUE_CALLERS, *(guess for guess in verdict.guesses if guess != NO_LAUNCH)]
                    verdict = replace(verdict, confidence=Confidence.MEDIUM, guesses=tuple(guesses))
                    judged.overflows[site] = verdict, None
        judged.gap = alone.gap
        if any(gaps) and (left := narrow - judged.overflows.keys()):
            # What the function shows with no caller holds for those that were not followed.
            own = _Judged()
            if left & self._add(own, alone) or not left <= own.safe.keys() - own.overflows.keys():
                judged.gap = max(gaps)
        return judged

    def _walk(self, chains: Iterable[list[Function] | str], gaps: list[str]) -> Iterator[Trace]:
        """A chain is found by names alone. Where the walk does not get through, its start may be wrong."""
        tried, later = set(), []
        for found in chains:
            if isinstance(found, str):
                gaps.append(found)
                continue
            chain = tuple(found)
            while len(chain) > 1 and chain not in tried:
                tried.add(chain)
                trace = trace_chain(self._resolver, chain, self._slices)
                gaps.append(trace.gap)
                if trace.reached:
                    yield trace
                    later += [(chain, turn) for turn in range(1, len(trace.sizes))]
                    break
                chain = () if chain[1].on_device else chain[1:]
        if len(later) > _MOST_LAUNCHES:
            gaps.append(f"more than {_MOST_LAUNCHES} different launches lead to it")
        for chain, turn in later[:_MOST_LAUNCHES]:
            yield trace_chain(self._resolver, chain, self._slices, turn)

    def _add(self, judged: _Judged, trace: Trace) -> set[Syntax]:
        """Adds what one walk says. Gives the products that it could not tell about."""
        judgement = judge(trace.graph, self._options)
        for node, reason in judgement.safe.items():
            judged.safe.setdefault(node.site, reason)
        for node, verdict in judgement.overflows.items():
            earlier = judged.overflows.get(node.site)
            if verdict.use is Use.NARROWING:
                judged.narrowings.setdefault(node.site, verdict)
            elif verdict.threshold.edges[0].tensor_bytes > self._options.gpu_memory_gib * GIB:
                judged.safe[node.site] = f"its tensor would not fit in {self._options.gpu_memory_gib} GiB"
            elif (verdict := weighed(verdict, trace)) and (earlier is None or verdict.rank < earlier[0].rank):
                judged.overflows[node.site] = verdict, trace.launch
        return {node.site for node in judgement.unsure if node.width.narrow}

    def _findings(self, function: Function, judged: _Judged, identities: "_Identities") -> Iterator[Finding]:
        for product, parts in _outermost(list(judged.overflows)).items():
            # Parts are in the order of their ends, so among equals the whole product speaks.
            verdict, launch = min(
                (judged.overflows[p] for p in reversed(parts)), key=lambda found: found[0].rank[0]
            )
            if verdict.narrowed_by and not verdict.narrowed_by.implicit:
                plan = Plan(objection="the result is cast to 32 bits again before it is used")
            else:
                # Not every caller is followed, so an unattended fix relies on none.
                wide = frozenset() if verdict.confidence is Confidence.HIGH else judged.wide
                plan = self._planner.plan(function, parts, wide)
            is_size = verdict.use is Use.SIZE or (not function.on_device and verdict.tensor is None)
            rule = SIZE_RULE if is_size else OFFSET_RULE
            yield from _finding(rule, function, product, verdict, launch, plan, identities)
        for site, verdict in judged.narrowings.items():
            if not any(site.start_byte <= p.start_byte < site.end_byte for p in judged.overflows):
                plan = Plan(objection="a cast cannot help: widen the field, or check or clamp the size")
                yield from _finding(NARROWING_RULE, function, site, verdict, None, plan, identities)


class _Identities:
    """Each expression's text without layout or casts, and which of its function's equal ones it is."""

    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        self._starts: dict[str, dict[str, set[int]]] = {}

    def of(self, function: Function, node: Syntax) -> tuple[str, int]:
        spelt = without_casts(self._unit.written(node))
        if function.name not in self._starts:
            starts = self._starts[function.name] = {}
            for namesake in (other for other in self._unit.functions if other.name == function.name):
                macros = [n for n in matches(namesake.syntax, _USES) if last_name(n)[:1].isupper()]
                for product in products_in(namesake.syntax) + macros:
                    starts.setdefault(without_casts(self._unit.written(product)), set()).add(
                        product.start_byte
                    )
        return spelt, sum(start < node.start_byte for start in self._starts[function.name].get(spelt, ()))


def _finding(
    rule: str,
    function: Function,
    node: Syntax,
    verdict: Verdict,
    launch: Location | None,
    plan: Plan,
    identities: _Identities,
) -> Iterator[Finding]:
    unit = function.place.unit
    span = unit.span_of(node)
    if not any(map(_IGNORE.search, unit.lines[span.line - 1 : span.end_line])):
        yield Finding(
            rule=rule,
            path=unit.path,
            span=span,
            function=function.name,
            expression=unit.written(node),
            confidence=verdict.confidence,
            fingerprint=fingerprint(rule, unit.path, function.name, *identities.of(function, node)),
            shape=verdict.shape,
            threshold=verdict.threshold,
            launch=launch,
            guesses=verdict.guesses,
            edits=plan.edits,
            unfixable_reason=plan.objection,
        )


def _stays_in_a_block(product: Node) -> bool:
    """Made of threads' indices and constants alone, so that no caller could make it large."""
    leaves = (node for node in ancestors([product]) if node.op in (Op.SIZE, Op.OPEN))
    return all(
        node.poly is not None and all(symbol.role in (Role.TILE, Role.FEW) for symbol in node.poly.symbols)
        for node in leaves
    )


def _outermost(products: list[Syntax]) -> dict[Syntax, list[Syntax]]:
    """`a * b * c` is one product to a reader: each that is inside no other, with all its parts."""
    groups: dict[Syntax, list[Syntax]] = {}
    known = set(products)
    for product in sorted(products, key=lambda node: (node.end_byte, -node.start_byte)):
        outer = product
        for node in enclosing(product):
            if node.type not in _ARITHMETIC:
                break
            outer = node if node in known else outer
        groups.setdefault(outer, []).append(product)
    return groups


def _left_alone(function: Function, judged: _Judged) -> Iterator[LeftAlone]:
    unit = function.place.unit
    for product, parts in _outermost([*{*judged.safe, *judged.overflows}]).items():
        if judged.overflows.keys().isdisjoint(parts):
            yield LeftAlone(
                unit.path, unit.span_of(product), function.name, unit.written(product), judged.safe[product]
            )


def _skipped(unit: Unit, unread: dict[int, str]) -> Iterator[Skipped]:
    for macros in unit.prepared.macros.values():
        for macro in macros:
            if re.search(r"__(?:global|device)__", macro.body) and re.search(r"\{.*\w\s\*\s\w", macro.body):
                unread[unit.line(macro.offset)] = "a function inside a macro"
    for line, what in sorted(unread.items()):
        yield Skipped(unit.path, f"{what} at line {line} could not be analysed", line)
    if not unit.prepared.complete:
        yield Skipped(unit.path, "it has more `#if` arms than are followed")
