"""Walks a kernel and the helpers that it calls, once through every branch, into a data-flow graph."""

import ast
from collections.abc import Sequence

from rewriters.ir.graph import Fact, Guard, Node, Op, Source, TooComplex, Width, facts_of
from rewriters.ir.polynomial import Kind
from rewriters.python.host_values import Literal
from rewriters.python.modules import Function, assigned_names, is_constexpr
from rewriters.triton.builder import constant, truth
from rewriters.triton.kernel_expressions import Expressions, Frame
from rewriters.triton.trace import Site, Value

_LONGEST_UNROLLED_LOOP = 256
_MOST_FLAGS = 16
_DEEPEST_CHOICE = 3
_MOST_CALLS = 3000


class Walker(Expressions):
    def run(self, function: Function, scope: dict[str, Value]) -> Value:
        self._inlined += 1
        if self._inlined > _MOST_CALLS:
            raise TooComplex("a kernel is too large once its helpers are inlined")
        frame = Frame(function, scope, function.module)
        self._calls.append(function)
        facts = self._build.facts
        self._block(function.node.body, frame)
        self._build.facts = facts
        self._calls.pop()
        return self._build.merge(frame.returned or [Literal(None)], at_run_time=frame.returns_at_run_time)

    def _block(self, body: Sequence[ast.stmt], frame: Frame) -> bool:
        """Whether control can reach the block's end."""
        for statement in body:
            match statement:
                case ast.Assign():
                    value = self._evaluate(statement.value, frame)
                    for target in statement.targets:
                        self._assign(target, value, frame)
                case ast.AnnAssign(value=ast.expr() as source):
                    static = is_constexpr(statement.annotation)
                    self._assign(statement.target, self._evaluate(source, frame), frame, static=static)
                case ast.AugAssign():
                    left, right = (self._evaluate(e, frame) for e in (statement.target, statement.value))
                    result = self._binary(statement.op, left, right, Site(frame.function, statement))
                    self._assign(statement.target, self._noted(statement, result), frame)
                case ast.Expr():
                    self._evaluate(statement.value, frame)
                case ast.If() if not self._branch(statement, frame):
                    return False
                case ast.For() | ast.While():
                    self._loop(statement, frame)
                case ast.With():
                    self._block(statement.body, frame)
                case ast.Return():
                    frame.returned.append(self._evaluate(statement.value or ast.Constant(None), frame))
                    return False
                case ast.Assert():
                    self._evaluate(statement.test, frame)
                case ast.Try() | ast.Match() | ast.ClassDef():
                    self._unread(statement, frame)
        return True

    def _assign(self, target: ast.expr, value: Value, frame: Frame, *, static: bool = False) -> None:
        build, trace = self._build, self._trace
        if isinstance(target, ast.Tuple | ast.List):
            if not isinstance(value, list) or len(value) != len(target.elts):
                value = [build.open(build.node(value)) for _ in target.elts]
            for inner, item in zip(target.elts, value, strict=True):
                self._assign(inner, item, frame)
        elif not isinstance(target, ast.Name):
            build.demand(value, "a field or an element")
        elif not isinstance(value, Node):
            frame.scope[target.id] = value
        else:
            _name_origin(value, target.id)
            variable = frame.scope[target.id] = build.add(Op.COPY, value, name=target.id)
            if not static:
                # An assignment turns even a literal into a run-time value.
                trace.static.discard(variable)

    def _branch(self, node: ast.If, frame: Frame) -> bool:
        build = self._build
        test = self._evaluate(node.test, frame)
        condition = build.node(test)
        static = condition in self._trace.static
        chooses_width = static and self._chooses_width(node.test, condition)
        if static and not chooses_width and (known := truth(test)) is not None:
            return self._block(node.body if known else node.orelse, frame)
        before, facts, returns = frame.scope, build.facts, len(frame.returned)
        live: list[tuple[dict[str, Value], tuple[Fact, ...]]] = []
        starts, optional = [], build.optional
        build.optional |= static
        for body, holds in ((node.body, True), (node.orelse, False)):
            starts.append(self._scope_where(before, condition, holds))
            frame.scope, build.facts = dict(starts[-1]), facts + tuple(facts_of(condition, holds))
            if self._block(body, frame):
                live.append((frame.scope, build.facts))
            for name, value in before.items() if not static else ():
                # The compiler holds each arm to the type from before the branch, even if no arm keeps it.
                if (now := frame.scope.get(name, value)) is not starts[-1][name]:
                    build.merge([value, now], at_run_time=True, name=name)
        build.optional = optional
        # Triton goes on compiling after an early return in a compile-time branch, so the types must agree.
        frame.returns_at_run_time |= (bool(live) or not static) and len(frame.returned) > returns
        frame.scope, build.facts = live[0] if len(live) == 1 else (dict(before), facts)
        if len(live) == 2:
            for name in live[0][0] | live[1][0]:
                arms = [scope[name] for scope, _ in live if name in scope]
                if name not in before or any(a is not s[name] for a, s in zip(arms, starts, strict=False)):
                    frame.scope[name] = self._merged(arms, condition, node.test, name)
        return bool(live)

    def _scope_where(self, scope: dict[str, Value], condition: Node, holds: bool) -> dict[str, Value]:
        """A variable that an earlier test of the same compile-time flag chose has only that arm's value."""
        choices = self._trace.choices
        chosen = [name for name, value in scope.items() if isinstance(value, Node) and value in choices]
        flags = _flags_of(condition, holds) if chosen else set()
        return scope | {name: self._value_where(scope[name], flags, _DEEPEST_CHOICE) for name in chosen}

    def _value_where(self, value: Value, flags: set[tuple[int, bool]], depth: int) -> Value:
        if not depth or not isinstance(value, Node) or value not in self._trace.choices:
            return value
        condition, *arms = self._trace.choices[value]
        then, otherwise = (self._value_where(arm, flags, depth - 1) for arm in arms)
        for arm, holds in ((then, True), (otherwise, False)):
            if _flags_of(condition, holds) <= flags:
                return arm
        if then is arms[0] and otherwise is arms[1]:
            return value
        merged = self._build.merge([then, otherwise], at_run_time=False, name=value.name)
        if isinstance(merged, Node) and merged is not then:
            self._trace.choices[merged] = condition, then, otherwise
        return merged

    def _loop(self, node: ast.For | ast.While, frame: Frame) -> None:
        build, trace = self._build, self._trace
        rounds = self._iteration(node.iter, frame) if isinstance(node, ast.For) else None
        variable, trips, unrolled = rounds or (None, None, False)
        outside = list(frame.scope)
        carried: dict[str, Node] = {}
        for name in assigned_names(node.body):
            if isinstance(first := frame.scope.get(name), Node):
                head = build.add(Op.CARRIED, first, source=Source.LOOP, name=name)
                carried[name], frame.scope[name], head.trips = head, head, trips
                if not unrolled:
                    trace.joins.add(carried[name])
            elif isinstance(first, list):
                build.demand(first, "a tuple that a loop carries")
        facts = build.facts
        if isinstance(node, ast.While):
            build.facts += tuple(facts_of(build.node(self._evaluate(node.test, frame))))
        elif variable is not None:
            self._assign(node.target, variable, frame, static=True)
        before = dict(frame.scope)
        self._block(node.body, frame)
        build.facts = facts
        for name, value in frame.scope.items():
            if isinstance(before.get(name), list) and value is not before[name]:
                build.demand(value, "a tuple that a loop carries")
        for name, head in carried.items():
            head.next = build.node(frame.scope[name])
        if not unrolled:
            frame.scope = {name: frame.scope[name] for name in outside}

    def _iteration(self, node: ast.expr, frame: Frame) -> tuple[Value, Node | None, bool]:
        build = self._build
        name = self._callee_name(node.func, frame) if isinstance(node, ast.Call) else ""
        if not isinstance(node, ast.Call) or name not in ("range", "static_range") or not node.args:
            items = self._evaluate(node, frame)
            listed = isinstance(items, list) and items
            item = build.merge(listed, at_run_time=False) if listed else build.open(build.node(items))
            return item, None, True
        given = [build.node(self._evaluate(argument, frame)) for argument in node.args[:3]]
        start, stop = given[:2] if len(given) > 1 else (build.literal(0), given[0])
        given += [build.node(self._evaluate(k.value, frame)) for k in node.keywords if k.arg == "step"]
        step = given[-1] if len(given) > min(len(node.args), 2) else build.literal(1)
        variable = build.add(Op.RANGE, start, stop, step, source=Source.LOOP)
        # Triton's interpreter makes it a Python int, so `.to` is not safe on it.
        self._trace.tensors.discard(variable)
        if name == "static_range":
            self._trace.static.add(variable)
            self._trace.declared[variable] = Width.LITERAL
            if (rounds := stop.unwrapped().poly) and constant(step) == 1 and not build.facts:
                self._trace.graph.guards.append(Guard(rounds, _LONGEST_UNROLLED_LOOP))
        length = build.add(Op.SUBTRACT, stop, start)
        trips = start if (constant(step) or 0) < 0 else build.add(Op.CEIL_DIVIDE, length, step)
        return variable, trips, name == "static_range"


def _flags_of(condition: Node, holds: bool) -> set[tuple[int, bool]]:
    """The parts that a condition comes to, by node number, each with its truth."""
    flags: set[tuple[int, bool]] = set()
    pending = [(condition, holds)]
    while pending and len(flags) < _MOST_FLAGS:
        node, true = pending.pop()
        node = node.unwrapped()
        if node.op is Op.NOT:
            pending.append((node.operands[0], not true))
        elif node.op is (Op.BIT_AND if true else Op.BIT_OR) and len(pending) < _MOST_FLAGS:
            pending += [(operand, true) for operand in set(node.operands)]
        else:
            flags.add((node.number, true))
    return flags | {(node.number, true) for node, true in pending}


def _name_origin(value: Node, name: str) -> None:
    """A loaded value, or a program id with no launch, is known by the first variable that holds it."""
    origin = value.unwrapped()
    if origin.op is Op.INDEX and origin.sources == Source.PROGRAM:
        origin = origin.operands[0]
    symbol = origin.poly.symbol if origin.poly else None
    if symbol and symbol.kind is Kind.OPEN and not origin.name:
        origin.name = name
        if origin.op is Op.OPEN:
            symbol.names.append(name)
        else:
            symbol.names += [symbol.label, name]
