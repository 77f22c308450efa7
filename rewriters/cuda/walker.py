"""Walks a function, once through every branch and loop, into the shared data-flow graph."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from rewriters.cuda import library, naming, types
from rewriters.cuda.builder import Builder
from rewriters.cuda.launches import TurnOver
from rewriters.cuda.loops import Loops
from rewriters.cuda.outline import EXITS, LOOPS
from rewriters.cuda.resolver import Resolver
from rewriters.cuda.slicing import Slices
from rewriters.cuda.syntax import (
    Syntax,
    bare,
    child,
    declarator,
    has_word,
    items,
    last_name,
    operator,
    text,
)
from rewriters.cuda.trace import Closure, Frame, Provenance, Trace, Value, Variable
from rewriters.cuda.types import Sort, Type
from rewriters.cuda.units import Function
from rewriters.ir.graph import Op, Use, facts_of

_CALLS_OF_ONE_CLOSURE = 3
_CALLS_WITH_A_PRODUCT = 64
_NEAR_THE_32_BIT_LIMIT = 2**30


def trace_chain(
    resolver: Resolver,
    chain: Sequence[Function],
    slices: Slices | None = None,
    turn: int = 0,
    bindings: dict[str, Any] | None = None,
) -> Trace:
    """Walks the first function of `chain` and the calls that lead on to the last, which is reported on.

    Without `slices`, no statement is passed over.
    """
    trace = Trace(chain[-1], turn=turn, whole=slices is None)
    with suppress(TurnOver):
        Walker(resolver, Builder(trace), chain, slices).run(
            chain[0], bindings or {}, [], None, chain[0].on_device
        )
    # Host code needs no launch: its sizes have the names that its author gave them.
    target = trace.target
    trace.graph.launched |= not target.on_device or (target.on_host and naming.is_count(target.name))
    for function in chain:
        if sign := library.deliberate(function.code):
            trace.deliberate = sign
    if trace.graph.sinks or trace.returns_a_product or slices is None:
        naming.assign_roles(trace)
    return trace


class Walker(Loops):
    def run(
        self,
        function: Function,
        bindings: dict[str, Any],
        arguments: Sequence[Value],
        this: Value | None,
        device: bool,
    ) -> Value:
        build, context = self.build, self.resolver.inside(function, bindings)
        for name in function.float_types & context.bindings.keys() if function.place.template else ():
            if (kind := self.resolver.bound_type(context.bindings[name])) and kind.is_unknown:
                context = context.binding(name, types.SOME_FLOAT)
        own = Type(Sort.RECORD, record=context.place.record, bindings=context.bindings)
        this = replace(this, type=own) if this and this.thing else build.fresh("this", own)
        observed = function is self.trace.target
        frame = Frame(function, context, [{}], this, device or not function.on_host, observed)
        returns = self.result_type(function, context)
        self.stack.append(function)
        self.trace.entered.add(function)
        self._bind_parameters(
            function.parameters,
            arguments,
            frame,
            takes_an_index=function.name == "operator()" and frame.on_device,
        )
        frame.passed_over = self._passed_over(frame)
        if observed:
            self.trace.reached, self.trace.returns = True, returns
        for initialisers in (
            part for part in items(function.syntax) if part.type == "field_initializer_list"
        ):
            for initialiser in items(initialisers):
                name, *rest = items(initialiser)
                given = [
                    (source, self.evaluate(source, frame)) for source in items(rest[-1] if rest else None)
                ]
                if len(given) == 1:
                    self.set_field(this, text(name), given[0][1], given[0][0], frame)
        result = build.converted(self._body(function.body, frame), returns)
        self.stack.pop()
        if observed and self.trace.whole:
            self.trace.result = result.node
        own_variables = ((at, frame.variable(name)) for at, name in function.outputs.items())
        self.written = {
            at: self.variables[each] for at, each in own_variables if each in self.variables and each
        }
        given_out = [result, *self.written.values()]
        given_out += [
            field for value in given_out[1:] if value.thing for field in value.thing.fields.values()
        ]
        self.trace.returns_a_product |= observed and any(value.node in build.suspect for value in given_out)
        if observed and function.on_host and naming.is_count(function.name):
            build.sink(Use.SIZE, result, f"only its name says that `{function.name}` gives a size")
        elif observed and naming.is_offset(function.name):
            build.sink(Use.ESCAPE, result, f"only its name says that `{function.name}` gives an offset")
        return result

    def _passed_over(self, frame: Frame) -> frozenset[Syntax]:
        if self.slices is None:
            return frozenset()
        if frame.observed:
            return self.slices.around_products(frame.function)
        given = frame.scopes[0].items()
        values = {name: self.variables[variable] for name, variable in given}
        names = {name for name, value in values.items() if value.callee or value.node in self.build.suspect}
        if frame.function in self.chain:
            return self.slices.around(frame.function, names | self.leads_on)
        if library.CHECK.search(frame.function.name):
            return frozenset()
        outputs = set(frame.function.outputs.values()) if frame.on_device else set()
        return self.slices.around(frame.function, names | outputs, for_result=True)

    def run_closure(self, closure: Closure, arguments: Sequence[Value]) -> Value:
        closure.calls += 1
        has_a_product = any(value.node in self.build.suspect for value in arguments)
        if closure.calls > (
            _CALLS_WITH_A_PRODUCT if has_a_product or self.trace.whole else _CALLS_OF_ONE_CLOSURE
        ):
            self.trace.gap = "not all calls of a lambda are followed" if has_a_product else self.trace.gap
            return self.build.unknown()
        frame = replace(closure.frame, scopes=[*closure.frame.scopes, {}], returned=[], closures=[])
        head, body = closure.syntax.start_byte, child(closure.syntax, "body") or closure.syntax
        for_the_device = b"__device__" in frame.function.place.unit.code[head : body.start_byte]
        self.trace.graph.launched |= for_the_device and not (arguments or frame.function.is_kernel)
        parameters = items(child(child(closure.syntax, "declarator"), "parameters"))
        self._bind_parameters(parameters, arguments, frame, takes_an_index=for_the_device)
        return self._body(child(closure.syntax, "body"), frame)

    def _body(self, body: Syntax | None, frame: Frame) -> Value:
        facts = self.build.facts
        if body is not None:
            self.statement(body, frame)
        for closure in frame.closures:
            if not closure.calls:
                self.run_closure(closure, [])
        self.build.facts = facts
        return self.build.merge(frame.returned) if frame.returned else self.build.unknown(types.OPAQUE)

    def _bind_parameters(
        self, parameters: Sequence[Syntax], arguments: Sequence[Value], frame: Frame, *, takes_an_index: bool
    ) -> None:
        """With `takes_an_index`, a library calls it on the device, for each index of a range."""
        for position, parameter in enumerate(parameters):
            found = declarator(child(parameter, "declarator"))
            kind = self.resolver.declared(child(parameter, "type"), found, frame.context)
            given = (
                arguments[position]
                if position < len(arguments) and "variadic" not in parameter.type
                else None
            )
            if kind.is_unknown and (given is None or (given.type.is_unknown and given.thing)):
                kind = self._record_by_use(found.name, frame) or kind
            if given is None or (given.type.is_unknown and kind.is_pointer):
                source = Provenance.ITEM if takes_an_index and len(parameters) == 1 else None
                value = replace(
                    self.build.fresh(found.name, kind, source), on_chip=naming.is_on_chip(found.name)
                )
            else:
                automatic = text(child(parameter, "type")) == "auto"
                value = given if automatic else self.build.converted(given, kind)
                value = self._received(value, found.name, frame)
            if self.trace.whole and frame.observed and value.type.width.narrow:
                self.build.suspect.add(value.node)  # a caller's fix may widen it
            self._define(found.name, value, frame, found.core)

    def _received(self, value: Value, name: str, frame: Frame) -> Value:
        if (poly := self.build.exact.get(value.node)) is not None:
            if value.node not in self.build.suspect:
                from_host = frame.function.is_kernel or not frame.on_device
                (self.build.limit_count if from_host else self.build.limit)(poly, value.type)
            if poly.symbol and name not in (aliases := self.build.graph.aliases.setdefault(poly.symbol, [])):
                aliases.append(name)
            return value
        if value.node.op is Op.OPEN and value.node.poly and value.node.poly.symbol:
            provenance = self.trace.provenance.get(value.node.poly.symbol)
            if (
                provenance is Provenance.RESULT
                and not value.callee
                and not (value.thing and value.thing.fields)
            ):
                return self.build.fresh(name, value.type)  # its name here says more than the caller could
        return self.build.named(value, name)

    def _record_by_use(self, name: str, frame: Frame) -> Type | None:
        used = re.findall(rb"\b%s\s*\.\s*(\w+)\b(?!\s*[(<])" % re.escape(name.encode()), frame.function.code)
        members = {member.decode() for member in used}
        return self.resolver.record_using(members, frame.context) if name and len(members) > 1 else None

    def statement(self, node: Syntax, frame: Frame) -> bool:
        """Whether control can reach its end."""
        if node in frame.passed_over:
            return node.type not in EXITS
        match node.type:
            case "compound_statement":
                context, reaches = frame.context, True
                frame.scopes.append({})
                for part in node.named_children:
                    reaches = self.statement(part, frame) and reaches
                frame.scopes.pop()
                frame.context = context
                return reaches
            case "declaration":
                self._declaration(node, frame)
            case "alias_declaration":
                frame.context = frame.context.binding(
                    text(child(node, "name")), self.type_of(child(node, "type"), frame)
                )
            case "type_definition":
                found = declarator(child(node, "declarator"))
                kind = self.resolver.declared(child(node, "type"), found, frame.context)
                frame.context = frame.context.binding(found.name, kind)
            case "if_statement":
                return self._branches(node, frame)
            case kind if kind in LOOPS:
                self._loop(node, frame)
            case "switch_statement":
                self._switch(node, frame)
            case "return_statement":
                frame.returned += [self.evaluate(part, frame) for part in node.named_children]
                return False
            case kind if kind in EXITS:
                return False
            case kind if kind.endswith(("_statement", "_clause")) or kind == "ERROR":
                for part in node.named_children:
                    self.statement(part, frame)
            case kind if kind.endswith("_expression"):
                self.evaluate(node, frame)
        return True

    def _declaration(self, node: Syntax, frame: Frame) -> None:
        build, specifier = self.build, child(node, "type")
        automatic = specifier is not None and specifier.type == "placeholder_type_specifier"
        base = self.type_of(specifier, frame)
        for part in node.children_by_field_name("declarator"):
            found = declarator(part)
            kind, source = types.pointer_to(base, found.pointers), found.value or child(node, "value")
            if found.core is not None and found.core.type == "structured_binding_declarator":
                self.evaluate(source, frame)
                for name in items(found.core):
                    self._define(text(name), build.fresh(text(name), types.UNKNOWN), frame, name)
                continue
            if source is None or found.array:
                value = build.fresh(found.name, kind, Provenance.RESULT if kind.is_integer else None)
                if value.thing and found.pointers > 1 and text(specifier) == "void":
                    value.thing.listed = [self.evaluate(_pointee(item), frame) for item in items(source)]
                else:
                    self.evaluate(source, frame)
                value = replace(value, on_chip=found.array or has_word(node, "__shared__"))
                if kind.name == "dim3":
                    value = self.constructed(kind, [], frame)
            else:
                listed = source.type in ("argument_list", "initializer_list")
                value = (
                    self.constructed(kind, items(source), frame) if listed else self.evaluate(source, frame)
                )
                if kind.name == "dim3" and value.type.is_integer:
                    value = self.constructed(kind, [source], frame)
                if automatic and (value.type.is_pointer or not found.pointers):
                    kind = value.type
                value = self._initialised(value, kind, found.name, node, source, frame)
            self._define(found.name, value, frame, found.core)

    def _initialised(
        self, value: Value, kind: Type, name: str, node: Syntax, source: Syntax, frame: Frame
    ) -> Value:
        static = has_word(node, "constexpr") or (value.static and has_word(node, "const"))
        if (
            static
            and kind.is_integer
            and value.node not in self.build.exact
            and value.node.op is not Op.MERGE
        ):
            return self.build.fresh(name, kind, Provenance.CONSTANT)
        origin = value.node.poly.symbol if value.node.poly and value.node.op is Op.OPEN else None
        if (
            origin
            and not frame.on_device
            and self.trace.provenance.get(origin) is Provenance.RESULT
            and kind.is_integer
        ):
            return self.build.fresh(name, kind)
        if static and value.node.poly and value.node.poly.symbol:
            self.trace.provenance[value.node.poly.symbol] = Provenance.CONSTANT
        stored = self.stored(replace(value, static=static), kind, name, source, frame)
        return replace(
            stored, static=static, on_chip=stored.on_chip or (kind.is_pointer and naming.is_on_chip(name))
        )

    def _branches(self, node: Syntax, frame: Frame) -> bool:
        """A whole chain of `else if`, without recursion."""
        build, outside = self.build, self.build.facts
        live = []
        frame.scopes.append({})
        rest: Syntax | None = node
        while rest is not None and rest.type == "if_statement" and rest not in frame.passed_over:
            condition = self._condition(child(rest, "condition"), frame)
            before, facts = self.variables, build.facts
            self.variables, build.facts = dict(before), facts + tuple(facts_of(condition.node))
            for holds in (True, False):
                self.guard(list(facts_of(condition.node, holds)), _NEAR_THE_32_BIT_LIMIT)
            if self.statement(child(rest, "consequence") or rest.children[0], frame):
                live.append((self.variables, build.facts))
            self.variables, build.facts = before, (facts + tuple(facts_of(condition.node, False)))[-40:]
            rest = next(iter(items(child(rest, "alternative"))), None)
        if rest is None or self.statement(rest, frame):
            live.append((self.variables, build.facts))
        frame.scopes.pop()
        build.facts = live[0][1] if len(live) == 1 else outside
        self._join([variables for variables, _ in live])
        return bool(live)

    def _switch(self, node: Syntax, frame: Frame) -> None:
        self._condition(child(node, "condition"), frame)
        before, facts, ends = self.variables, self.build.facts, []
        for case in items(child(node, "body")):
            self.variables, self.build.facts = dict(before), facts
            self.statement(case, frame)
            ends.append(self.variables)
        self.variables, self.build.facts = before, facts
        self._join([before, *ends])

    def _join(self, arms: list[dict[Variable, Value]]) -> None:
        # Later arms come first, so that a lambda still finds what was declared in the arm that made it.
        self.variables = {
            variable: value for arm in reversed(arms or [self.variables]) for variable, value in arm.items()
        }
        for arm in arms[1:]:
            for variable, value in arm.items():
                if self.variables[variable] is not value:
                    self.variables[variable] = self.build.merge([self.variables[variable], value])


def _pointee(node: Syntax) -> Syntax:
    """The `x` of `(void*)&x`."""
    while True:
        is_cast = node.type == "call_expression" and last_name(node).endswith("_cast")
        inner = next(iter(items(child(node, "arguments"))), None) if is_cast else child(node, "value")
        if inner is None:
            return child(node, "argument") or node if operator(node) == "&" else node
        node = bare(inner)
