"""Follows calls into helpers, lambdas and macros."""

import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from rewriters.cuda import library, macros, naming, types
from rewriters.cuda.builder import Builder
from rewriters.cuda.launches import Launches
from rewriters.cuda.resolver import Deferred, Resolver
from rewriters.cuda.slicing import Slices
from rewriters.cuda.syntax import (
    Part,
    Syntax,
    bare,
    child,
    is_in_a_branch,
    items,
    last_name,
    operator,
    path_of,
    sides,
    text,
)
from rewriters.cuda.trace import Callee, Closure, Frame, Provenance, Value
from rewriters.cuda.types import Sort, Type
from rewriters.cuda.units import Function, Unit
from rewriters.ir.graph import Fact, Op, Use, Width, facts_of

_CASTS = ("static_cast", "reinterpret_cast", "const_cast", "dynamic_cast")
_HARDWARE_INDEX = re.compile(r"(block|workgroup|thread|workitem)_id_([xyz])$")
_WHOLE_FLOAT = re.compile(r"(\d{1,9})\.0*f?")
_AS_FLOAT = re.compile(r"(?:static_cast<|\()?(?:float|double)[>()]")
_DEEPEST_MACRO = 8
_DEEPEST_CALL = 24
_CALLS_OF_ONE_FUNCTION = 4
_NODES_BEFORE_HELPERS_STOP = 5000
_CALLS_WITH_A_PRODUCT = 400
_NODES_BEFORE_ALL_CALLS_STOP = 30_000
_MOST_EXPANSIONS = 60


class Calls(Launches):
    def __init__(
        self, resolver: Resolver, build: Builder, chain: Sequence[Function], slices: Slices | None
    ) -> None:
        """`chain` leads from the function where the walk starts to the one that is reported on."""
        super().__init__(resolver, build, chain)
        self.slices = slices
        self._entered: Counter[Function] = Counter()
        self.written: dict[int, Value] = {}  # what the last call left in its reference parameters
        self._seen: set[object] = set()
        self._expanding: list[str] = []
        self._expansions = 0
        self._macro_constants: dict[tuple[Unit, str], Value] = {}
        self.leads_on = {
            spelling
            for caller, callee in pairwise(chain)
            for spelling in macros.spellings(caller.place.unit, callee.named_by)
        }

    @abstractmethod
    def run_closure(self, closure: Closure, arguments: Sequence[Value]) -> Value: ...

    def function_or_macro(self, node: Syntax, path: list[Part], frame: Frame) -> Value | None:
        name = path[-1].name
        if on_chain := [function for function in self.chain[1:] if function.name == name]:
            callee = self._callee([(function, {}) for function in on_chain], path[-1], frame)
            return replace(self.build.unknown(types.OPAQUE), callee=callee)
        key = frame.context.place.unit, name
        if len(path) > 1 or key in self._macro_constants:
            return self._macro_constants.get(key) if len(path) == 1 else None
        defined = self.resolver.project.macro(*key)
        plain = [macro for macro in defined if macro.parameters is None]
        values = [self._expand(node, macros.expansion(macro), frame) for macro in plain[:3]]
        value = self.build.named(self.build.merge(values, static=True), name) if values else None
        if value and value.static:
            self._macro_constants[key] = value
        return value

    def _expand(self, use: Syntax, block: Syntax | None, frame: Frame, line: int | None = None) -> Value:
        name = last_name(use)
        if block is None or name in self._expanding or len(self._expanding) > _DEEPEST_MACRO:
            return self.build.unknown()
        self._expansions += 1
        if self._expansions > _MOST_EXPANSIONS * (10 if line is None else 1) and self._expanding:
            return self.build.unknown()
        inner = replace(
            frame, observed=False, line=frame.line or line, macro=use if frame.observed else frame.macro
        )
        self._expanding.append(name)
        statements = items(block)
        if len(statements) == 1 and statements[0].type == "expression_statement":
            value = self.evaluate(next(iter(items(statements[0])), None), inner)
        else:
            self.statement(block, inner)
            value = self.build.unknown()
        self._expanding.pop()
        return value

    def call(self, node: Syntax, frame: Frame) -> Value:
        function, sources = bare(child(node, "function") or node.children[0]), items(child(node, "arguments"))
        path, name = path_of(function), last_name(function)
        written = (path or path_of(child(function, "field")) or [Part("")])[-1]
        explicit = self.type_of(written.arguments[0], frame) if written.arguments else None
        if name in _CASTS and explicit and len(sources) == 1:
            return self.cast(self.evaluate(sources[0], frame), explicit, node, frame, node)
        if name == "max" and len(path) > 1 and path[-2].name == "numeric_limits" and path[-2].arguments:
            kind = self.type_of(path[-2].arguments[0], frame)
            return (
                self.build.size(kind.most, kind, static=True) if kind.is_integer else self.build.unknown(kind)
            )
        is_local = len(path) == 1 and frame.variable(name) is not None
        # A check can be a struct, whose constructor takes the caller's place as a default argument.
        checks = library.CHECK.search(name) and node.parent and node.parent.type == "expression_statement"
        if path and not (is_local or checks) and (made := self.resolver.find_type(path, frame.context)):
            return self.constructed(made, sources, frame, node)

        owner = (
            self.evaluate(child(function, "argument"), frame) if function.type == "field_expression" else None
        )
        callee = self.evaluate(function, frame).callee if is_local or not (path or owner) else None
        arguments = [self.evaluate(source, frame) for source in sources]
        if isinstance(callee, Closure):
            return self.run_closure(callee, arguments)
        if not frame.on_device:
            self._launch_functors(node, arguments, frame)
        if name in ("ceil", "ceilf") and sources and (quotient := self._rounded_up(bare(sources[0]), frame)):
            return quotient
        if hardware := _HARDWARE_INDEX.search(name) if not arguments else None:
            return self.built_in(
                "blockIdx" if hardware[1] in ("block", "workgroup") else "threadIdx", hardware[2]
            )
        if frame.observed or name in self.leads_on:
            self._note_call(name, arguments, frame)
        launches = len(self._launches)
        known = self._known(node, name, owner, arguments, explicit, frame) if callee is None else None
        # A macro's own text is better evidence than the order of its arguments.
        by_order = not frame.on_device and launches == len(self._launches) == 0
        if (by_order or not (known or frame.on_device)) and self._launch_by_call(
            node, name, arguments, frame
        ):
            return self.build.unknown(types.OPAQUE)
        if known and self.trace.whole and frame.observed and owner is None:
            self._note_library_call(node, known, self._find(path or [written], None, frame))
        if known:
            return known
        if callee is None and not is_local:
            callee = self._find(path or [written], owner, frame)
        result = self._enter(node, callee, arguments, frame) if callee else None
        if result is None and frame.observed and any(p.type == "kernel_call_syntax" for p in node.children):
            self._note_launch_sizes(arguments)
        return result or self._unknown_call(node, name, owner, arguments, frame)

    def _rounded_up(self, quotient: Syntax, frame: Frame) -> Value | None:
        """`ceil((float)n / block)` and its like, where whole numbers are divided as floats."""
        operands = []
        for side in map(bare, sides(quotient) if operator(quotient) == "/" else ()):
            if whole := _WHOLE_FLOAT.fullmatch(text(side)):
                operands.append(self.build.size(int(whole[1]), static=True))
                continue
            if _AS_FLOAT.match(text(side)):
                side = child(side, "value") or next(iter(items(child(side, "arguments"))), side)
            operands.append(
                self.trace.values.get(side) or self.evaluate(side, replace(frame, observed=False))
            )
        whole_numbers = operands and all(operand.type.is_integer for operand in operands)
        return self.build.arithmetic(Op.CEIL_DIVIDE, operands[0], operands[1]) if whole_numbers else None

    def _note_library_call(self, node: Syntax, result: Value, own: Callee | None) -> None:
        """The repository may have a `min` of its own, whose parameters have types."""
        if result.node.op in (Op.MINIMUM, Op.MAXIMUM, Op.CEIL_DIVIDE) and library.takes_two(last_name(node)):
            self.trace.library.add(node)
        if own:
            self.trace.callees[node] = [(f, self.resolver.parameter_types(f)) for f, _ in own.functions]

    def _note_call(self, name: str, arguments: list[Value], frame: Frame) -> None:
        for argument in arguments if name not in ("printf", "min", "max") else ():
            self.build.named_offset(argument)
        if (frame.function.on_host and library.is_allocation(name)) or library.TAKES_WIDE_SIZES.fullmatch(
            name
        ):
            for argument in arguments:
                if not argument.type.is_pointer:
                    self.build.sink(Use.SIZE, argument)

    def _known(
        self,
        node: Syntax,
        name: str,
        owner: Value | None,
        arguments: list[Value],
        explicit: Type | None,
        frame: Frame,
    ) -> Value | None:
        """Library functions, checks and macros."""
        build = self.build
        if owner is not None:
            if of_group := self.of_group(owner.type.name, name):
                return of_group
            if owner.thing is None or (owner.type.record and not self._is_tensor(owner.type, name)):
                return None
            return library.method(build, owner, self.layout(owner.thing), name, arguments, explicit)
        if library.CHECK.search(name) and arguments and name not in self.leads_on:
            if name.endswith(("_LE", "_LT")) and len(arguments) > 1:
                self.guard([Fact(arguments[0].node, arguments[1].node, strict=name.endswith("_LT"))])
            self.guard(facts := tuple(facts_of(arguments[0].node)))
            build.facts += tuple(
                fact for fact in facts if fact.value.width is Width.INT64 and fact.value not in build.exact
            )
            if equality := build.equalities.get(arguments[0].node):
                self.guard([equality], least=0 if equality.value.width is Width.INT64 else 1)
            for argument in arguments[:2] if library.COMPARES.search(name) else ():
                build.sink(Use.SIZE, argument)
            own = self.resolver.project.macro(frame.context.place.unit, name) if name.isupper() else []
            if (name.isupper() and not (own and "numel" in own[0].body)) or name == "assert":
                return self._unknown_call(node, name, None, arguments, frame)
        if known := library.function(build, name, arguments, explicit):
            return known
        defined = self.resolver.project.macro(frame.context.place.unit, name) if name[:1].isupper() else []
        callees = [value.callee for value in arguments if value.callee]
        if defined and defined[0].parameters is not None and not any(isinstance(c, Closure) for c in callees):
            computes = len(defined[0].body) < 200 and not re.search("[;{]", defined[0].body)
            computes |= bool(library.CHECK.search(name))
            computes |= frame.observed and frame.on_device and macros.multiplies(defined[0])
            if computes or ((name in self.leads_on or callees) and not self._launches):
                block = macros.expansion(
                    defined[0], [text(source) for source in items(child(node, "arguments"))]
                )
                return self._expand(node, block, frame, frame.function.place.unit.line(node.start_byte))
        return None

    def _is_tensor(self, kind: Type, method: str) -> bool:
        """By its name, or as a record whose `numel`, or `size` and `stride`, give 64 bits like PyTorch's."""
        names = [method] if method == "numel" else ["size", "stride"]
        found = [self.resolver.members(kind, name, lambda m: m.functions)[:1] for name in names]
        results = [self.result_type(f, self.resolver.inside(f, b)) for first in found for f, b in first]
        return kind.name == "Tensor" or (
            len(results) == len(names) and all(result.is_wide for result in results)
        )

    def _find(self, path: list[Part], owner: Value | None, frame: Frame) -> Callee | None:
        resolver, name, context = self.resolver, path[-1].name, frame.context
        found: list[tuple[Function, Any]]
        if owner is not None:
            kind = owner.type.element if owner.type.is_pointer and owner.type.element else owner.type
            found = resolver.members(kind, name, lambda members: members.functions)
        else:
            scope = resolver.find_type(path[:-1], context) if len(path) > 1 else None
            found = resolver.lookup(path, scope, context, "function", lambda members: members.functions)
        on_chain = [function for function in self.chain[1:] if function.name == name]
        if on_chain and not any(function in on_chain for function, _ in found):
            # A prototype, or an object of unknown type, may stand for it; another definition may not.
            defined = any(f.body and f.is_kernel == on_chain[0].is_kernel for f, _ in found)
            found = found if defined else [(on_chain[0], {})]
        if not found:
            return None
        own = owner is None and len(path) == 1 and found[0][0].place.record is not None
        return replace(self._callee(found, path[-1], frame), this=frame.this if own else owner)

    def _callee(self, found: Sequence[tuple[Function, Any]], written: Part, frame: Frame) -> Callee:
        functions = []
        for function, outer in found[:8]:
            bindings = self.resolver.bound(function.place, written.arguments, frame.context)
            for name, meaning in bindings.items():
                if isinstance(meaning, Deferred) and meaning.argument is not None:
                    value = self.evaluate(meaning.argument, replace(frame, observed=False))
                    kind = self.resolver.type_of(meaning.type, frame.context)
                    known = value.static and (value.node in self.build.exact or value.node.op is Op.MERGE)
                    unbound = replace(meaning, argument=None)
                    bindings[name] = (
                        self.build.named(self.build.converted(value, kind), name) if known else unbound
                    )
            functions.append((function, {**outer, **bindings}))
        return Callee(tuple(functions))

    def _enter(self, node: Syntax, callee: Callee, arguments: list[Value], frame: Frame) -> Value | None:
        fitting = [
            (f, self._deduced(f, b, arguments)) for f, b in callee.functions if f.takes(len(arguments))
        ]
        if not fitting:
            return None
        if frame.observed and self.slices is None:
            self.trace.callees[node] = [(f, self.resolver.parameter_types(f)) for f, _ in fitting]
        defined = [pair for pair in fitting if pair[0].body is not None]
        function, bindings = next((p for p in defined if p[0] in self.chain[1:]), (defined or fitting)[0])
        configuration = next((part for part in node.children if part.type == "kernel_call_syntax"), None)
        if frame.observed and not frame.on_device:
            arguments = self._hand_on(node, function, arguments)
        if configuration is not None:
            shape = [self.evaluate(part, frame) for part in configuration.named_children]
            return self._launch(node, function, bindings, shape[:2], arguments, frame)
        overloads = {(f.place.unit.path, f.syntax.start_byte): (f, b) for f, b in reversed(defined)}
        if len(overloads) > 1 and function not in self.chain:
            # The result is not known, but an offset that goes in is an offset in whichever takes it.
            for other, bound in overloads.values():
                if self._takes_a_product(other, arguments) and self._is_worth_entering(other, arguments):
                    self._entered[other] += 1
                    self.run(other, bound, arguments, callee.this, frame.on_device)
        elif self._is_worth_entering(function, arguments):
            self._entered[function] += 1
            result = self.run(function, bindings, arguments, callee.this, frame.on_device)
            sources = items(child(node, "arguments"))
            for at, value in self.written.items() if not self.trace.whole else ():
                variable = frame.variable(text(sources[at])) if at < len(sources) else None
                if variable and value.type.is_integer:
                    self.variables[variable] = value
            return result
        for argument, kind in zip(arguments, self.resolver.parameter_types(function), strict=False):
            if kind.is_wide and len(fitting) == 1:
                self.trace.handed.append(self.build.converted(argument, kind).node)
        results = [self.result_type(f, self.resolver.inside(f, b)) for f, b in fitting]
        unknown = self._unknown_call(node, function.name, callee.this, arguments, frame)
        return self.build.converted(unknown, types.agreed(results) or types.UNKNOWN)

    def _hand_on(self, call: Syntax, callee: Function, arguments: list[Value]) -> list[Value]:
        """The arguments as the callee takes them. A kernel, or a function of pointers, uses a count."""
        sources, kinds = items(child(call, "arguments")), self.resolver.parameter_types(callee)
        works, taken = callee.is_kernel or any(value.type.is_pointer for value in arguments), list(arguments)
        for at, (source, argument, kind) in enumerate(zip(sources, arguments, kinds, strict=False)):
            if kind.is_wide and argument.type.is_wide and is_in_a_branch(call):
                self.trace.wide_in_a_branch.add(argument.node.number)
            elif kind.is_integer and argument.type.is_integer and kind.bits == 32:
                taken[at] = self.build.converted(argument, kind, source)
                if works:
                    self.build.hand_on(taken[at])
                if works and callee.body is None:
                    self.build.sink(Use.SIZE, taken[at])
            if works and kind.is_wide and not argument.type.is_wide:
                self.build.hand_on(argument)
        return taken

    def result_type(self, function: Function, context: Any) -> Type:
        return types.pointer_to(
            self.resolver.type_of(function.returns, context), function.declarator.pointers
        )

    def _takes_a_product(self, function: Function, arguments: list[Value]) -> bool:
        bound = (a for a, p in zip(arguments, function.parameters, strict=False) if "variadic" not in p.type)
        return any(value.node in self.build.suspect and value.type.width.narrow for value in bound)

    def _is_new(self, function: Function, arguments: list[Value]) -> bool:
        """Whether no earlier call had these integers."""
        key = function, *(value.node.number for value in arguments if value.type.is_integer)
        new = key not in self._seen
        self._seen.add(key)
        return new

    def _is_worth_entering(self, function: Function, arguments: list[Value]) -> bool:
        if function.body is None or function in self.stack:
            return False
        nodes, calls = len(self.build.graph.nodes), self._entered[function]
        if function in self.chain or self._takes_a_product(function, arguments):
            if len(self.stack) > _DEEPEST_CALL:
                self.trace.gap = f"its helpers are nested more than {_DEEPEST_CALL} deep"
            elif calls >= _CALLS_WITH_A_PRODUCT or nodes > _NODES_BEFORE_ALL_CALLS_STOP:
                self.trace.gap = f"not all of its calls of `{function.name}` are followed"
            else:
                return (
                    function not in self.chain
                    or calls < _CALLS_OF_ONE_FUNCTION
                    or self._is_new(function, arguments)
                )
            return False
        if any(map(self._is_kernel_on_chain, arguments)) and not self._launches:
            return calls < _CALLS_OF_ONE_FUNCTION
        if function.broken or nodes > _NODES_BEFORE_HELPERS_STOP or len(self.stack) > _DEEPEST_CALL:
            return False
        if any(value.node in self.build.suspect and not value.type.is_pointer for value in arguments):
            return calls < _CALLS_OF_ONE_FUNCTION * 4
        if library.CHECK.search(function.name) and b"numel" in function.code:
            return calls < _CALLS_OF_ONE_FUNCTION * 4
        if len(self.stack) >= len(self.chain) + 2 or not function.gives_a_scalar_quickly:
            return False
        kind = self.result_type(function, self.resolver.inside(function))
        small = (arguments[at].type for at in function.outputs if at < len(arguments))
        gives_out = function.on_device and any(
            each.is_integer or each.name == "vector type" for each in small
        )
        return gives_out or kind.sort in (Sort.INTEGER, Sort.UNKNOWN, Sort.POINTER)

    def _unknown_call(
        self, node: Syntax, name: str, owner: Value | None, arguments: list[Value], frame: Frame
    ) -> Value:
        build = self.build
        if self.trace.whole and not library.TAKES_NO_OFFSET.fullmatch(name):
            memory = owner is not None or any(value.type.is_pointer or value.thing for value in arguments)
            self.trace.handed += [value.node for value in arguments if memory]
        for argument in arguments:
            if isinstance(argument.callee, Closure) and not argument.callee.calls:
                own = argument.callee.frame
                if dispatched := library.dispatched_type(name):
                    own.context = own.context.binding(*dispatched)
                self.run_closure(argument.callee, [])
        if arguments or (owner is None and frame.on_device):
            return build.unknown(label=name if naming.is_pointer(name) or naming.is_index(name) else "value")
        # An accessor gives the same size each time.
        thing = owner.thing if owner else None
        label = f"{thing.label}.{name}()" if thing and thing.label not in ("", "this") else f"{name}()"
        value = build.fresh(label, types.UNKNOWN, None if naming.is_index(name) else Provenance.SIZE)
        return thing.fields.setdefault(f"{name}()", value) if thing else value
