"""Walks a loop once, binding its counter and the variables that it carries."""

import re
from dataclasses import replace

from rewriters.cuda import types
from rewriters.cuda.calls import Calls
from rewriters.cuda.syntax import (
    Syntax,
    bare,
    child,
    declarator,
    matches,
    operator,
    sides,
    text,
)
from rewriters.cuda.trace import Frame, Value, Variable
from rewriters.ir.graph import Node, Op, Source, Use, facts_of

_ASSIGNED = "[(assignment_expression left: (identifier) @it) (update_expression argument: (identifier) @it)]"


class Loops(Calls):
    def _define(self, name: str, value: Value, frame: Frame, core: Syntax | None = None) -> None:
        if value.callee:
            self.leads_on.add(name)
        variable = frame.scopes[-1][name] = Variable(name, value.type)
        self.variables[variable] = value
        if frame.observed and core is not None:
            self.trace.declared[core] = value.type
            if self.trace.whole:
                self.noted(core, value, frame)

    def _condition(self, clause: Syntax | None, frame: Frame) -> Value:
        if clause is not None and clause.type == "condition_clause":
            if initialiser := child(clause, "initializer"):
                self.statement(initialiser, frame)
            clause = child(clause, "value")
            if clause is not None and clause.type == "declaration":
                self.statement(clause, frame)
                return self.build.unknown(types.BOOL)
        return self.evaluate(clause, frame)

    def _loop(self, node: Syntax, frame: Frame) -> None:
        build, facts, body = self.build, self.build.facts, child(node, "body")
        frame.scopes.append({})
        if initialiser := child(node, "initializer"):
            self.statement(initialiser, frame)
        if node.type == "for_range_loop":
            found = declarator(child(node, "declarator"))
            self.evaluate(child(node, "right"), frame)
            kind = self.resolver.declared(child(node, "type"), found, frame.context)
            self._define(found.name, build.unknown(kind, found.name), frame, found.core)
        self._macro_counter(node, frame)
        counter, trips = self._counter(node, frame)
        carried: dict[Variable, Node] = {}
        for name in dict.fromkeys(map(text, matches(node, _ASSIGNED))):
            variable = frame.variable(name)
            first = self.variables.get(variable) if variable else None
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
                self.variables[variable] = Value(first.type, head, thing=first.thing, on_chip=first.on_chip)
        if condition := child(node, "condition"):
            test = self._condition(condition, frame)
            build.facts += () if node.type == "do_statement" else tuple(facts_of(test.node))
        if body is not None:
            self.statement(body, frame)
        if update := child(node, "update"):
            self.evaluate(update, frame)
        for variable, head in carried.items():
            head.next = self.variables[variable].node
            self.variables[variable] = replace(
                self.variables[variable], node=build.add(Op.MERGE, variable.type, head, head.next)
            )
        frame.scopes.pop()
        build.facts = facts

    def _macro_counter(self, loop: Syntax, frame: Frame) -> None:
        """Binds the `i` of `KERNEL_LOOP(i, n)`, which reads `while (i, n)` here, to a grid's flat index."""
        build, listed = self.build, child(child(loop, "condition"), "value")
        if listed is None or listed.type != "comma_expression" or not frame.on_device:
            return
        counter, end = sides(listed)
        if counter.type == "identifier" and end.type != "comma_expression":
            name, count = text(counter), self.evaluate(end, frame)
            macro = self._loop_macro(loop, frame)
            declared = macro and re.search(rf"(\w+)\s+{re.escape(macro[0])}\s*=", macro[1])
            kind = (declared and types.built_in(declared[1])) or types.UNKNOWN
            self.trace.element_counts |= (
                poly.symbols if (poly := build.exact.get(count.node)) and poly.symbol else set()
            )
            self._define(name, build.index(count, Source.PROGRAM | Source.LANE, kind), frame)

    def _loop_macro(self, loop: Syntax, frame: Frame) -> tuple[str, str] | None:
        """The first parameter and the body of the macro that a loop is written with, if that is in sight."""
        unit = frame.function.place.unit
        name = re.match(rb"\w*", unit.code[loop.start_byte : loop.start_byte + 100])
        macros = self.resolver.project.macro(unit, name[0].decode()) if name else []
        return next(((macro.parameters[0], macro.body) for macro in macros if macro.parameters), None)

    def _counter(self, loop: Syntax, frame: Frame) -> tuple[Variable | None, Node | None]:
        """Binds the `i` of `for (...; i < stop; i += step)`, and gives it with the number of rounds."""
        build, condition, update = self.build, child(loop, "condition"), child(loop, "update")
        while condition is not None and operator(condition := bare(condition)) == "&&":
            condition = sides(condition)[0]
        while update is not None and update.type == "comma_expression":
            update = sides(update)[0]
        if condition is None or update is None or operator(condition) not in ("<", "<=", "!="):
            return None, None
        name = text(child(update, "left") or child(update, "argument"))
        variable = frame.variable(name)
        counts_up = operator(update) in ("++", "+=") and text(sides(condition)[0]) == name
        if not counts_up or variable not in self.variables or variable is None:
            return None, None
        start, kind = self.variables[variable], variable.type
        if not (kind.is_integer or kind.is_unknown):
            return None, None
        one = build.size(1, static=True)
        stop = self.evaluate(sides(condition)[1], frame)
        stop = build.arithmetic(Op.ADD, stop, one) if operator(condition) == "<=" else stop
        step = self.evaluate(child(update, "right"), frame) if child(update, "right") else one
        trips = build.add(Op.CEIL_DIVIDE, kind, stop.node, step.node)
        node = build.add(Op.RANGE, kind, start.node, stop.node, step.node, source=Source.LOOP, name=name)
        self.variables[variable] = Value(kind, node)
        stride = step.node.unwrapped()
        if (
            stop.type.is_wide
            and kind.is_integer
            and not kind.is_wide
            and stride.op is Op.MULTIPLY
            and stride.site
        ):
            # A 32-bit counter that strides up to a 64-bit end is the number of rounds times the stride.
            end = stop.node.unwrapped().poly
            self.trace.element_counts |= end.symbols if end and end.symbol else set()
            rounds = build.add(Op.INDEX, kind, trips, source=Source.LOOP)
            build.sink(Use.BOUND, Value(kind, build.add(Op.MULTIPLY, kind, rounds, step.node, site=update)))
        return variable, trips
