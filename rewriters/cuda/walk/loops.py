"""Walks a loop once, binding its counter and the variables that it carries."""

import re
from dataclasses import replace

from rewriters.cuda.source import types
from rewriters.cuda.source.loop_macros import macro_loop
from rewriters.cuda.source.syntax import (
    Syntax,
    bare,
    child,
    declarator,
    matches,
    operator,
    sides,
    text,
)
from rewriters.cuda.walk import names
from rewriters.cuda.walk.state import Walk
from rewriters.cuda.walk.trace import Frame, Value, Variable
from rewriters.ir.graph import Node, Op, Source, Use, Width, facts_of
from rewriters.ir.polynomial import Call, Poly, Symbol

_AXIS = re.compile(r"(?i)(?:shape|size|dim|extent|length).*[\])]$")
_ASSIGNED = "[(assignment_expression left: (identifier) @it) (update_expression argument: (identifier) @it)]"
_STEPPED_FIELDS = '(assignment_expression left: (field_expression) @it operator: ["*=" "+=" "<<="])'


def define(walk: Walk, name: str, value: Value, frame: Frame, core: Syntax | None = None) -> None:
    if value.callee:
        walk.leads_on.add(name)
    if value.node in walk.build.exact:
        walk.build.exact[value.node].held_by(name)
    variable = frame.scopes[-1][name] = Variable(name, value.type)
    walk.variables[variable] = value
    if frame.observed and core is not None:
        walk.trace.declared[core] = value.type
        if walk.trace.whole:
            walk.noted(core, value, frame)


def run_condition(walk: Walk, clause: Syntax | None, frame: Frame) -> Value:
    if clause is not None and clause.type == "condition_clause":
        if initialiser := child(clause, "initializer"):
            walk.statement(initialiser, frame)
        clause = child(clause, "value")
        if clause is not None and clause.type == "declaration":
            walk.statement(clause, frame)
            return walk.build.unknown(types.BOOL)
    return walk.evaluate(clause, frame)


def run_loop(walk: Walk, node: Syntax, frame: Frame) -> None:
    build, facts, body = walk.build, walk.build.facts, child(node, "body")
    frame.scopes.append({})
    if initialiser := child(node, "initializer"):
        walk.statement(initialiser, frame)
    if node.type == "for_range_loop":
        found = declarator(child(node, "declarator"))
        walk.evaluate(child(node, "right"), frame)
        kind = walk.resolver.declared(child(node, "type"), found, frame.context)
        define(walk, found.name, build.unknown(kind, found.name), frame, found.core)
    _macro_counter(walk, node, frame)
    counter, trips = _counter(walk, node, frame)
    carried: dict[Variable, Node] = {}
    for name in dict.fromkeys(map(text, matches(node, _ASSIGNED))):
        variable = frame.variable(name)
        first = walk.variables.get(variable) if variable else None
        if (
            variable
            and variable is not counter
            and first
            and (first.type.is_integer or first.type.is_unknown)
        ):
            head = carried[variable] = build.add(
                Op.CARRIED, first.type, first.node, source=Source.LOOP, name=name
            )
            head.trips = trips
            walk.variables[variable] = Value(first.type, head, thing=first.thing, on_chip=first.on_chip)
    for side in matches(node, _STEPPED_FIELDS) if not frame.on_device else ():
        grid = walk.evaluate(child(side, "argument"), replace(frame, observed=False))
        if grid.thing and grid.type == types.DIM3:
            grid.thing.fields[text(child(side, "field"))] = build.fresh(text(side), types.UNSIGNED)
    if condition := child(node, "condition"):
        test = run_condition(walk, condition, frame)
        build.facts += () if node.type == "do_statement" else tuple(facts_of(test.node))
    if body is not None:
        walk.statement(body, frame)
    if update := child(node, "update"):
        walk.evaluate(update, frame)
    for variable, head in carried.items():
        head.next = walk.variables[variable].node
        for axis in _axes_multiplied_into(head) if not frame.on_device else ():
            build.take_as_count(axis)
            build.sink(Use.SIZE, walk.variables[variable])
        walk.variables[variable] = replace(
            walk.variables[variable], node=build.add(Op.MERGE, variable.type, head, head.next)
        )
    frame.scopes.pop()
    build.facts = facts


def _macro_counter(walk: Walk, node: Syntax, frame: Frame) -> None:
    """Binds the `i` of `KERNEL_LOOP(i, n)` to a grid's flat index."""
    build, loop = walk.build, macro_loop(node, frame.function.place.unit, walk.resolver.project)
    if loop and frame.on_device:
        count = walk.evaluate(loop.end, frame)
        if (poly := build.exact.get(count.node)) and poly.symbol:
            walk.trace.element_counts.add(poly.symbol)
        build.sink(Use.BOUND, count)
        index = build.index(count, Source.PROGRAM | Source.LANE, loop.kind)
        if walk.trace.whole:
            build.test(Op.LESS, index, count)
        elif (
            loop.strides_over_the_grid and loop.kind.bits == 32 and frame.observed and not count.type.is_wide
        ):
            step = build.arithmetic(
                Op.MULTIPLY, names.built_in(walk, "blockDim", "x"), names.built_in(walk, "gridDim", "x")
            )
            counter = build.add(Op.RANGE, loop.kind, index.node, count.node, step.node, source=Source.LOOP)
            walk.trace.macro_counters.add(loop.counter)
            _note_step(walk, loop.counter, counter, counter, count, step)
        define(walk, text(loop.counter), index, frame, loop.counter)


def _counter(walk: Walk, loop: Syntax, frame: Frame) -> tuple[Variable | None, Node | None]:
    """Binds the `i` of `for (...; i < stop; i += step)`, and gives it with the number of rounds."""
    build, condition, update = walk.build, child(loop, "condition"), child(loop, "update")
    while condition is not None and operator(condition := bare(condition)) == "&&":
        condition = sides(condition)[0]
    while update is not None and update.type == "comma_expression":
        update = sides(update)[0]
    if condition is None or update is None or operator(condition) not in ("<", "<=", "!="):
        return None, None
    name = text(child(update, "left") or child(update, "argument"))
    variable = frame.variable(name)
    counts_up = operator(update) in ("++", "+=") and text(sides(condition)[0]) == name
    if not counts_up or variable not in walk.variables or variable is None:
        return None, None
    start, kind = walk.variables[variable], variable.type
    if not (kind.is_integer or kind.is_unknown):
        return None, None
    one = build.size(1, static=True)
    stop = walk.ends[sides(condition)[1]] = walk.evaluate(sides(condition)[1], frame)
    stop = build.arithmetic(Op.ADD, stop, one) if operator(condition) == "<=" else stop
    step = walk.evaluate(child(update, "right"), frame) if child(update, "right") else one
    trips = build.add(Op.CEIL_DIVIDE, kind, stop.node, step.node)
    node = build.add(Op.RANGE, kind, start.node, stop.node, step.node, source=Source.LOOP, name=name)
    walk.variables[variable] = Value(kind, node)
    stride = step.node.unwrapped()
    if kind.is_integer and not kind.is_wide and stride.op is Op.MULTIPLY and stride.site and frame.observed:
        _note_step(walk, update, node, trips, stop, step)
    return variable, trips


def _note_step(walk: Walk, update: Syntax, counter: Node, trips: Node, stop: Value, step: Value) -> None:
    """A 32-bit counter that strides over the grid must hold its value after the last round too."""
    build, kind = walk.build, types.INT if counter.width is Width.INT32 else types.UNSIGNED
    length = build.exact.get(step.node)
    if stop.type.is_wide:
        end = stop.node.unwrapped().poly
        if end and end.symbol and not (end.symbol.layout and (end.symbol.layout.rank or 1) > 1):
            walk.trace.element_counts.add(end.symbol)
        rounds = build.add(Op.INDEX, kind, trips, source=Source.LOOP)
        build.sink(Use.BOUND, Value(kind, build.add(Op.MULTIPLY, kind, rounds, step.node, site=update)))
    elif length and build.graph.grid and (sizes := _grow_with(build.graph.grid[0])) == length.symbols:
        # The grid covers all the work, so that one step doubles the counter.
        walk.trace.element_counts |= sizes if len(sizes) == 1 else set()
        build.sink(Use.BOUND, Value(kind, build.add(Op.ADD, kind, counter, step.node, site=update)))


def _axes_multiplied_into(head: Node) -> set[Symbol]:
    """The size in `count *= shape[i]` stands for all the axes."""
    step = (head.next or head).unwrapped()
    factors = [each.unwrapped() for each in step.operands] if step.op is Op.MULTIPLY else []
    sizes = (each.poly.symbol for each in factors if each.op is Op.SIZE and each.poly and head in factors)
    return {size for size in sizes if size and _AXIS.search(size.name)}


def _grow_with(blocks: Poly) -> frozenset[Symbol] | None:
    """The sizes that a grid grows with. None where it is capped, or is the hardware's."""
    capped = any(
        isinstance(atom, Call) and atom.function == "min" for atoms in blocks.terms for atom in atoms
    )
    return None if capped or blocks.is_open else blocks.symbols or None
