"""Presents the C++ functions of a tree to the scanner."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from itertools import islice

from rewriters.cuda.callers import Callers
from rewriters.cuda.casts import without_casts
from rewriters.cuda.comments import ignores_in
from rewriters.cuda.entries import Entries
from rewriters.cuda.plan.guards import first_on_the_way, guard
from rewriters.cuda.plan.planner import Planner
from rewriters.cuda.plan.style import Styles
from rewriters.cuda.source.project import Project
from rewriters.cuda.source.resolver import Resolver
from rewriters.cuda.source.syntax import (
    Syntax,
    arithmetic_around,
    child,
    enclosing,
    forget_readings,
    is_in_a_branch,
    is_product,
    items,
    last_name,
    matches,
    products_in,
)
from rewriters.cuda.source.units import Function, Unit
from rewriters.cuda.walk import library
from rewriters.cuda.walk.slicing import Aim, Chain, Slices
from rewriters.cuda.walk.trace import Provenance, Trace
from rewriters.cuda.walk.walker import trace_chain
from rewriters.findings import Confidence, Edit, Entry, Options, Plan, Skipped
from rewriters.ignores import MARK, Ignores
from rewriters.inputs import Memo
from rewriters.ir.graph import Node, Op, Source, Use, Width, ancestors
from rewriters.ir.routines import NO_LAUNCH, Lowering, Spelling
from rewriters.ranking.judge import judgement_of
from rewriters.ranking.plausible import Role
from rewriters.sources import SourceTree

_MAY_MULTIPLY = re.compile(rb"[\w)\]](?:\s+\*\s|\s*\*=|\*[\w(])|[)\]]\s*\*")  # and no `T* p` or `T *p`
_FIRST_CHAINS = 3
_MOST_LAUNCHES = 32
_STATEMENTS = ("declaration", "expression_statement", "return_statement", "alias_declaration")
_USES = "[(call_expression) (identifier)] @it"


class Reader:
    def __init__(self, tree: SourceTree, options: Options) -> None:
        self.project, self.options = Project(tree), options
        self.inputs = self.project.inputs
        self.ignores = cache(self._ignores)
        self.forget()

    @property
    def parsed_bytes(self) -> int:
        return self.project.parsed_bytes // 3  # its trees take a third of the memory of Python's

    def forget(self) -> None:
        self.project.forget()
        forget_readings()
        self.resolver = Resolver(self.project)
        self.callers = Callers(self.project)
        self.entries = Entries(self.project)
        self.slices = Slices(self.project)
        self.enters = Memo(self.inputs, self._enters)
        self.styles = Styles(self.resolver, self.options.cpp_cast)

    def prepare(self) -> None:
        for path in self.project.paths:
            self.project.source(path)
        self.inputs.take()

    def routines(self, path: str) -> tuple[Iterator["Body"], list[Skipped]]:
        self.resolver.forget()
        unit, planner = self.project.unit(path), Planner(self.resolver, self.styles)
        starts: dict[str, dict[str, set[int]]] = {}
        return (Body(self, planner, starts, function) for function in unit.functions), list(_unread(unit))

    def walk(self, chain: Chain, aim: Aim, turn: int = 0) -> Trace:
        return trace_chain(self.resolver, chain, self.slices, turn, aim=aim)

    def _enters(self, call: Chain) -> bool:
        """With a resolver of its own, so that the answer holds for every file."""
        return trace_chain(Resolver(self.project), call, self.slices, aim=Aim.ENTRY).reached

    def _ignores(self, path: str) -> Ignores:
        unit = self.project.unit(path)
        return ignores_in(unit) if MARK.search(unit.source) else Ignores()


class Body:
    """A function, as one set of `#if` arms has it."""

    def __init__(
        self, reader: Reader, planner: Planner, starts: dict[str, dict[str, set[int]]], function: Function
    ) -> None:
        """`starts` is the file's: where each product stands, by its function's name and its text."""
        self._reader, self._planner, self._starts, self._function = reader, planner, starts, function
        self._unit = function.place.unit
        self.path, self.name = self._unit.path, function.name
        self.line = self._unit.line(function.syntax.start_byte)
        self._gaps: list[str] = []  # of the ways to it
        self._chains: list[Chain] = []
        self._unused: set[Chain] = set()  # along which its products come to no use

    def lowerings(self) -> list[Lowering]:
        return self._lowerings

    def gap(self) -> str:
        if self._function.broken and _MAY_MULTIPLY.search(self._unsure_code()):
            return "a part of it could not be parsed"
        if self._alone is None:
            return ""
        left = self._narrow - self._opened(self._lowerings) if any(self._gaps) else set()
        # What it shows with no caller holds for those that were not followed.
        closed = judgement_of(self._lowered(self._alone), self._reader.options) if left else None
        if closed and left - ({node.site for node in closed.closed} - {node.site for node in closed.opened}):
            return max(self._gaps)
        return self._alone.gap

    def _unsure_code(self) -> bytes:
        """All of a function with a product worth a walk. Else the statements that hold its parse errors."""
        errors = matches(self._function.syntax, "[(ERROR) (MISSING)] @it") if self._alone is None else []
        holders = [next((n for n in enclosing(each) if n.type in _STATEMENTS), None) for each in errors]
        sure = holders and all(holders)
        return b" ".join(holder.text or b"" for holder in holders if holder) if sure else self._function.code

    def entries(self) -> list[Entry]:
        return [self._reader.entries.of(chain) for chain in self._chains or [(self._function,)]]

    def syntax_of(self, node: Node) -> Syntax:
        site: Syntax = node.site
        return site

    def around(self, syntax: Syntax) -> Iterator[Syntax]:
        return arithmetic_around(syntax)

    def spelling(self, syntax: Syntax) -> Spelling:
        unit = self._unit
        if self.name not in self._starts:
            starts = self._starts[self.name] = {}
            for namesake in (other for other in unit.functions if other.name == self.name):
                macros = [n for n in matches(namesake.syntax, _USES) if last_name(n)[:1].isupper()]
                for product in products_in(namesake.syntax) + macros:
                    starts.setdefault(without_casts(unit.written(product)), set()).add(product.start_byte)
        bare = without_casts(text := unit.written(syntax))
        earlier = sum(start < syntax.start_byte for start in self._starts[self.name].get(bare, ()))
        if bare not in self._starts[self.name]:  # a count, which is no product
            namesakes = {other.syntax.byte_range for other in unit.functions if other.name == self.name}
            before = (unit.code[start : min(end, syntax.start_byte)] for start, end in namesakes)
            earlier = sum(code.count(syntax.text or b"") for code in before)
        return Spelling(unit.span_of(syntax), text, (bare, earlier))

    def ignores(self, path: str) -> Ignores:
        return self._reader.ignores(path)

    def rule_for(self, *, is_size: bool, in_a_tensor: bool) -> str:
        on_host = not (self._function.on_device or in_a_tensor)
        return "cuda-size-overflow" if is_size or on_host else "cuda-offset-overflow"

    def plan(self, parts: Sequence[Syntax]) -> Plan:
        in_order = sorted(parts, key=lambda part: (part.end_byte, -part.start_byte))
        return self._planner.plan(self._function, in_order)

    def widened_by(self, edits: set[Edit]) -> set[Syntax]:
        return self._planner.widened_by(edits)

    def guard(self, syntax: Syntax, limit: int) -> tuple[Edit, ...]:
        if self._function.on_device or self._function.broken or self._alone is None:
            return ()
        values, sinks = self._alone.values, self._alone.graph.sinks
        counts = [sink.node for sink in sinks if sink.use is Use.COUNT]
        own = {node.number for node in counts if node.site == syntax}
        if own & self._alone.wide_in_a_branch and not is_in_a_branch(syntax):
            return ()  # that branch may work at any size
        equals = [node.site for node in counts if node.number in own]
        if not equals and syntax in values:
            number = values[syntax].node.number
            equals = [
                each for each, value in values.items() if value.node.number == number and is_product(each)
            ]
        syntax = first_on_the_way(equals, syntax)
        if syntax in values and not values[syntax].type.is_wide:  # it may be a cast of the count
            operands = (*items(child(syntax, "arguments")), child(syntax, "value"))
            syntax = next((o for o in operands if o in values and values[o].type.is_wide), syntax)
        is_wide = syntax in values and values[syntax].type.is_wide
        spelling = self._reader.styles.spelling(self._function)
        cast = None if is_wide else spelling.cast(spelling.signed)
        return guard(self._reader.project, self._function, syntax, limit, cast)

    @cached_property
    def _alone(self) -> Trace | None:
        """With no caller. None where nothing in it is worth a walk."""
        worth_it = self._reader.slices.seeds[self._function] is not None
        return self._reader.walk((self._function,), Aim.PRODUCTS) if worth_it else None

    def _lowered(self, trace: Trace) -> Lowering:
        """Who reads a field is costly to find out, so it is asked only of a value that may overflow."""
        lowering = _lowering(trace)
        while trace.in_fields:
            opened = judgement_of(lowering, self._reader.options).opened
            idle = {
                sink
                for sink in (each.obligation.sink for each in opened.values())
                if (field := trace.in_fields.get(sink))
                and not self._planner.is_worked_with(self._function, field)
            }
            if not idle:
                break
            trace.graph.sinks = [sink for sink in trace.graph.sinks if sink not in idle]
            lowering = _lowering(trace)
        return lowering

    @cached_property
    def _narrow(self) -> set[Syntax]:
        """The products that some caller could make overflow."""
        assert self._alone is not None
        graph, used, cut_short = self._alone.graph, 0, 0
        for sink in graph.sinks:
            used |= sink.node.ancestry
        for node in graph.nodes:
            if node.op is Op.CAST and node.implicit and node.site and node.width.narrow:
                cut_short |= node.ancestry  # it feeds a conversion from 64 bits to 32
        returned = self._alone.returns_a_product
        return self._alone.macro_counters | {
            node.site
            for node in (graph.nodes if graph.sinks or returned else ())
            if node.op is Op.MULTIPLY
            and node.site
            and (node.width is not Width.INT64 or cut_short >> node.number & 1)
            and (returned or used >> node.number & 1 or node.sources & Source.LOOP)
            and not _stays_in_a_block(node)
        }

    @cached_property
    def _lowerings(self) -> list[Lowering]:
        if self._alone is None:
            return []
        self._gaps.append(self._alone.gap)
        self._unused = set() if self._alone.graph.sinks else {(self._function,)}
        walks = map(self._lowered, self._walks() if self._narrow else ())
        found = list(islice(walks, _FIRST_CHAINS))
        # Further callers matter only to the products that these leave closed.
        left = self._narrow - self._opened(found)
        while left and (further := next(walks, None)):
            found.append(further)
            left -= self._opened([further])
        return found or [self._lowered(self._alone)]

    def _opened(self, lowerings: Sequence[Lowering]) -> set[Syntax]:
        return {node.site for each in lowerings for node in judgement_of(each, self._reader.options).opened}

    def _walks(self) -> Iterator[Trace]:
        """A chain is found by names alone. Where the walk does not get through, its start may be wrong."""
        reader, tried, later = self._reader, set(), []
        aim = Aim.RESULT if self._alone and self._alone.returns_a_product else Aim.PRODUCTS
        for chain in reader.callers.chains(self._function, self._may_matter):
            if isinstance(chain, str):
                self._gaps.append(chain)
                continue
            while len(chain) > 1 and chain not in tried:
                tried.add(chain)
                trace = reader.walk(chain, aim)
                self._gaps.append(trace.gap)
                if trace.reached:
                    self._chains.append(chain)
                    yield trace
                    later += [(chain, turn) for turn in range(1, len(trace.sizes))]
                    break
                chain = () if chain[1].on_device else chain[1:]
        if len(later) > _MOST_LAUNCHES:
            self._gaps.append(f"more than {_MOST_LAUNCHES} different launches lead to it")
        for chain, turn in later[:_MOST_LAUNCHES]:
            yield reader.walk(chain, aim, turn)

    def _may_matter(self, chain: Chain) -> bool:
        """Whether its first call is made, and a product can come to a use by it."""
        reader, (caller, callee) = self._reader, chain[:2]
        if not reader.slices.calls_at_run_time(caller, callee):
            return False
        # A method's name says little: it may be another class's.
        if callee.place.record and not callee.is_kernel and not reader.enters[caller, callee]:
            return False
        if chain[1:] in self._unused and not callee.is_kernel:
            if any(kind.is_unknown for kind in reader.resolver.parameter_types(caller)):
                return True  # it may be a pointer or a lambda
            trace = reader.walk(chain, Aim.RESULT)
            if trace.reached and not (trace.graph.sinks or trace.gap):
                self._unused.add(chain)
                return trace.leaves_the_chain
        return True


def _lowering(trace: Trace) -> Lowering:
    """With the reason, if the code gives one, why it may not deserve a pull request."""
    graph = trace.graph
    untyped = any(node.site is not None and node.width is Width.UNKNOWN for node in graph.nodes)
    if sign := trace.deliberate or (untyped and library.deliberate(trace.target.place.unit.code)):
        return Lowering(
            graph, trace.launch, f"`{sign}` suggests that 32 bits are chosen on purpose", Confidence.LOW
        )
    if trace.capacity:
        return Lowering(
            graph, trace.launch, f"a check holds it to `{trace.capacity}`, whose value is not visible"
        )
    if graph.launched and _rests_on_an_open_grid(trace):
        return Lowering(graph, trace.launch, "the launch's grid is not understood")
    return Lowering(graph, trace.launch, "" if graph.launched else NO_LAUNCH)


def _rests_on_an_open_grid(trace: Trace) -> bool:
    extents = {
        s for s, source in trace.provenance.items() if source in (Provenance.GRID_X, Provenance.GRID_YZ)
    }
    narrow = (node for node in trace.graph.nodes if node.site and node.width.narrow) if extents else ()
    return any(node.poly and node.poly.symbols & extents for node in ancestors(narrow))


def _stays_in_a_block(product: Node) -> bool:
    """Made of threads' indices and constants alone, so that no caller could make it large."""
    leaves = (node for node in ancestors([product]) if node.op in (Op.SIZE, Op.OPEN))
    return all(
        node.poly is not None and all(symbol.role in (Role.TILE, Role.FEW) for symbol in node.poly.symbols)
        for node in leaves
    )


def _unread(unit: Unit) -> Iterator[Skipped]:
    unread = {unit.line(offset): "code" for offset in unit.unread}
    for macros in unit.macros.values():
        for macro in macros:
            if re.search(r"__(?:global|device)__", macro.body) and re.search(r"\{.*\w\s\*\s\w", macro.body):
                unread[unit.line(macro.offset)] = "a function inside a macro"
    for line, what in sorted(unread.items()):
        yield Skipped(unit.path, f"{what} at line {line} could not be analysed", line)
    if not unit.prepared.complete:
        yield Skipped(unit.path, "it has more `#if` arms than are followed")
