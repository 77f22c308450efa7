"""Turns the expressions of a kernel into nodes of its graph."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from rewriters.ir.graph import DIVISIONS, TRUTHS, Node, Op, Sink, Source, Use, Width
from rewriters.ir.polynomial import Kind, Poly, Symbol
from rewriters.python.host_values import Literal
from rewriters.python.modules import Function, Module, last_name, walk
from rewriters.python.project import LANGUAGE, Class, Definition, External, Global, Package, Project
from rewriters.ranking import names
from rewriters.triton.builder import Builder, constant, truth
from rewriters.triton.language import Call, Language
from rewriters.triton.trace import Gap, Site, Value, nodes_in

_DEEPEST_CALL = 32
_LONGEST_TUPLE = 256
_LOGICAL = {*TRUTHS, Op.BIT_AND, Op.BIT_OR}
_ARITHMETIC = {
    ast.Add: Op.ADD,
    ast.Sub: Op.SUBTRACT,
    ast.Mult: Op.MULTIPLY,
    ast.FloorDiv: Op.DIVIDE,
    ast.Mod: Op.REMAINDER,
    ast.BitAnd: Op.BIT_AND,
    ast.BitOr: Op.BIT_OR,
}


@dataclass
class Frame:
    function: Function
    scope: dict[str, Value]
    module: Module
    returned: list[Value] = field(default_factory=list)
    returns_at_run_time: bool = False


class Expressions(ABC):
    def __init__(self, project: Project, build: Builder, grid: Sequence[Poly] | None, planning: bool) -> None:
        """For `planning`, each expression gets a node of its own, in whose place a cast could stand."""
        self._project = project
        self._build = build
        self._trace = build.trace
        self._language = Language(build, grid)
        self._planning = planning
        self._calls: list[Function] = []
        self._inlined = 0
        self._globals: dict[tuple[Module, str], Value] = {}
        self.width_flags: dict[int, bool] = {}  # by node number: whether the launch ties the flag to a size

    @abstractmethod
    def run(self, function: Function, scope: dict[str, Value]) -> Value:
        """Walks a function's body, and gives what it returns."""

    @abstractmethod
    def _assign(self, target: ast.expr, value: Value, frame: Frame, *, static: bool = False) -> None: ...

    @abstractmethod
    def _iteration(self, node: ast.expr, frame: Frame) -> tuple[Value, Node | None, bool]:
        """The loop variable, the number of rounds, and whether the compiler unrolls them."""

    def _merged(self, arms: Sequence[Value], condition: Node, test: ast.expr, name: str = "") -> Value:
        static = condition in self._trace.static
        value = self._build.merge(arms, at_run_time=not static, name=name)
        if static and isinstance(value, Node) and value is not arms[0]:
            one_value = len({arm.number for arm in value.operands}) == 1
            undecided = self.width_flags.get(condition.number, True)
            if self._chooses_width(test, condition) or (one_value and undecided):
                self._trace.dispatches.add(value)
            elif len(arms) == 2:
                self._trace.choices[value] = condition, arms[0], arms[1]
        return value

    def _chooses_width(self, test: ast.expr, condition: Node) -> bool:
        """Whether a compile-time flag is there to turn on 64-bit indices when they are needed."""
        flag = test.operand if isinstance(test, ast.UnaryOp) else test
        tested = condition.operands[0] if condition.op is Op.NOT else condition
        by_name = isinstance(flag, ast.Name) and names.is_widening_flag(flag.id)
        return self.width_flags.get(tested.number, by_name)

    def _evaluate(self, node: ast.expr, frame: Frame) -> Value:
        value = frame.scope.get(node.id) if type(node) is ast.Name else None
        if value is None:
            value = self._compute(node, frame)
        if type(value) is Node:
            if self._planning:
                value = self._build.add(Op.COPY, value, name=value.name)
                self._trace.expressions[value] = Site(frame.function, node)
            self._trace.values.setdefault(node, []).append(value)
        return value

    def _noted(self, node: ast.AST, value: Value) -> Value:
        if isinstance(value, Node):
            self._trace.values.setdefault(node, []).append(value)
        return value

    def _compute(self, node: ast.expr, frame: Frame) -> Value:
        build = self._build
        match node:
            case ast.Name():
                return frame.scope[node.id] if node.id in frame.scope else self._global(frame, node.id)
            case ast.Constant():
                return build.literal(int(node.value)) if isinstance(node.value, int) else Literal(node.value)
            case ast.BinOp():
                left, right = self._evaluate(node.left, frame), self._evaluate(node.right, frame)
                return self._binary(node.op, left, right, Site(frame.function, node))
            case ast.Call():
                return self._call(node, frame)
            case ast.Subscript():
                return self._subscript(self._evaluate(node.value, frame), node.slice, frame)
            case ast.Attribute():
                return self._attribute(self._evaluate(node.value, frame), node.attr, frame)
            case ast.Compare():
                sides = [self._evaluate(side, frame) for side in (node.left, *node.comparators)]
                return self._compare(node.ops[0], sides[0], sides[1])
            case ast.BoolOp():
                return self._boolean(node, frame)
            case ast.UnaryOp():
                operand = self._evaluate(node.operand, frame)
                if isinstance(node.op, ast.USub):
                    return build.add(Op.SUBTRACT, build.literal(0), build.node(operand))
                if isinstance(node.op, ast.Invert):
                    if (bits := constant(operand)) is not None and bits > 1:
                        return build.literal(~bits)
                    build.demand(operand, "bit mixing")
                if isinstance(node.op, ast.Not) and (known := truth(operand)) is not None:
                    return build.literal(int(not known))
                return operand if isinstance(node.op, ast.UAdd) else build.add(Op.NOT, build.node(operand))
            case ast.IfExp():
                test = self._evaluate(node.test, frame)
                condition, known = build.node(test), truth(test)
                is_decided = condition in self._trace.static and known is not None
                if is_decided and not self._chooses_width(node.test, condition):
                    return self._evaluate(node.body if known else node.orelse, frame)
                arms = [self._evaluate(arm, frame) for arm in (node.body, node.orelse)]
                return self._merged(arms, condition, node.test)
            case ast.Tuple() | ast.List():
                return self._items(node.elts, frame)[0]
            case ast.ListComp(generators=[loop]) | ast.GeneratorExp(generators=[loop]):
                return self._comprehension(node.elt, loop, frame)
            case ast.NamedExpr():
                self._assign(node.target, self._evaluate(node.value, frame), frame)
                return frame.scope[node.target.id]
            case ast.JoinedStr():
                return Literal("text")
        return self._unread(node, frame)

    def _unread(self, node: ast.expr | ast.stmt, frame: Frame) -> Node:
        inner = walk(node)
        used = [frame.scope[n.id] for n in inner if isinstance(n, ast.Name) and n.id in frame.scope]
        self._build.demand(used, "code that is not followed")
        result = self._build.unknown(*nodes_in(used))
        if any(isinstance(part, ast.Mult | ast.LShift | ast.Call) for part in inner):
            self._trace.unread[result] = Gap(frame.function, f"line {node.lineno} is not understood")
        return result

    def _items(self, nodes: Sequence[ast.expr], frame: Frame) -> tuple[list[Value], bool]:
        """The values, and whether it is known how many there are."""
        items: list[Value] = []
        counted = True
        for node in nodes:
            value = self._evaluate(node.value if isinstance(node, ast.Starred) else node, frame)
            spread = isinstance(node, ast.Starred)
            items += value if spread and isinstance(value, list) else [value]
            counted &= not spread or isinstance(value, list)
        return items[:_LONGEST_TUPLE], counted

    def _comprehension(self, element: ast.expr, loop: ast.comprehension, frame: Frame) -> list[Value]:
        """Over anything but a tuple, one item stands for all."""
        counts = isinstance(loop.iter, ast.Call) and self._callee_name(loop.iter.func, frame)[-5:] == "range"
        items = [self._iteration(loop.iter, frame)[0]] if counts else self._evaluate(loop.iter, frame)
        results = []
        for item in items if isinstance(items, list) else [self._unknown_member(self._build.node(items))]:
            inner = replace(frame, scope=dict(frame.scope))
            self._assign(loop.target, item, inner, static=True)
            for test in loop.ifs:
                self._evaluate(test, inner)
            results.append(self._evaluate(element, inner))
        return results

    def _binary(self, operator: ast.operator, left: Value, right: Value, site: Site) -> Value:
        build = self._build
        if isinstance(left, list) and isinstance(right, list):
            return [*left, *right][:_LONGEST_TUPLE]
        a, b = build.node(left), build.node(right)
        op = _ARITHMETIC.get(type(operator))
        amount = constant(b)
        if isinstance(operator, ast.LShift | ast.RShift):
            known = amount is not None and 0 <= amount < 64
            power = build.literal(1 << (amount or 0) if known else Poly.of(Symbol(f"2**{b.name or 'shift'}")))
            build.demand(b, "the amount of a shift")
            if isinstance(operator, ast.RShift) and not known:
                return build.open(a, b)
            scale = power if b in self._trace.static else build.cast(power, Width.INT32)
            if isinstance(operator, ast.RShift):
                shifted = build.add(Op.DIVIDE, a, power)
            else:
                shifted = build.add(Op.MULTIPLY, a, scale, site=site)
            shifted.shifts = True
            return shifted
        base = constant(a) if isinstance(operator, ast.Pow) else None
        if base and amount and 0 < amount < 64 and base < 2**16:
            return build.literal(base**amount)
        if isinstance(operator, ast.BitXor) and not {a.unwrapped().op, b.unwrapped().op} & _LOGICAL:
            op = Op.BIT_OR  # which has the same type and bound
        splits = op in DIVISIONS and a.sources & ~Source.LOOP == Source.PROGRAM | Source.LANE
        if b.uniform and (splits or isinstance(operator, ast.Div)):
            self._trace.counts.append(Sink(Use.BOUND, b, build.facts))
        if isinstance(operator, ast.Div):
            self._trace.declared[quotient := build.add(Op.DIVIDE, a, b)] = Width.OTHER
            return quotient
        if op is None:
            return build.open(a, b)
        return build.add(op, a, b, site=site)

    def _compare(self, operator: ast.cmpop, left: Value, right: Value) -> Value:
        build = self._build
        if isinstance(operator, ast.Lt | ast.LtE | ast.Gt | ast.GtE):
            low, high = (left, right) if isinstance(operator, ast.Lt | ast.LtE) else (right, left)
            op = Op.LESS if isinstance(operator, ast.Lt | ast.Gt) else Op.AT_MOST
            return build.add(op, build.node(low), build.node(high))
        known = [side if isinstance(side, Literal | External) else constant(side) for side in (left, right)]
        compile_time = all(side in self._trace.static for side in (left, right) if isinstance(side, Node))
        if None not in known and compile_time and not isinstance(operator, ast.In | ast.NotIn):
            return build.literal(int((known[0] == known[1]) == isinstance(operator, ast.Eq | ast.Is)))
        test = build.add(Op.TEST, build.node(left), build.node(right))
        if isinstance(operator, ast.Is | ast.IsNot | ast.In | ast.NotIn):
            self._trace.static.add(test)
        return test

    def _boolean(self, node: ast.BoolOp, frame: Frame) -> Value:
        build, conjunction = self._build, isinstance(node.op, ast.And)
        parts = []
        for source in node.values:
            value = self._evaluate(source, frame)
            if truth(value) is None or build.node(value) not in self._trace.static:
                parts.append(build.node(value))
            elif truth(value) != conjunction:
                return value
        result = parts[0] if parts else build.literal(int(conjunction))
        for part in parts[1:]:
            result = build.add(Op.BIT_AND if conjunction else Op.BIT_OR, result, part)
            self._trace.tensors.discard(result)  # it may be the first operand alone
            build.demand(list(parts), "`and` or `or`")
        return result

    def _subscript(self, owner: Value, index: ast.expr, frame: Frame) -> Value:
        if isinstance(owner, list):
            if isinstance(index, ast.Slice) or not owner:
                return owner
            position = constant(self._evaluate(index, frame))
            if position is not None and -len(owner) <= position < len(owner):
                return owner[position]
            return self._build.merge(owner, at_run_time=False)
        node = self._build.node(owner)
        if isinstance(index, ast.Tuple | ast.Slice) or getattr(index, "value", index) is None:
            reshaped = self._build.add(Op.COPY, node, name=node.name)
            self._trace.vectors.add(reshaped)
            return reshaped
        if node in self._trace.unread:
            return node
        key = index.value if isinstance(index, ast.Constant) else ""
        return self._unknown_member(node, key if isinstance(key, str) else "")

    def _attribute(self, owner: Value, name: str, frame: Frame) -> Value:
        if isinstance(owner, External | Package):
            return self._defined(self._project.member(owner, name), name, frame)
        if isinstance(owner, Node) and name in ("T", "value"):
            return owner
        if name in ("dtype", "type", "shape", "element_ty"):
            if isinstance(owner, Node):
                self._build.demand(owner if name != "shape" else None, "code that reads its type")
            return self._build.literal(Poly.of(Symbol(name)))
        return self._unknown_member(self._build.node(owner), name)

    def _unknown_member(self, owner: Node, name: str = "") -> Node:
        """A field of an aggregate, or an item of a tuple argument."""
        label = name or owner.name or "item"
        symbol = Symbol(label, Kind.STRIDE if names.is_stride(label) else Kind.SIZE)
        node = self._trace.graph.size(Poly.of(symbol), name)
        self._trace.declared[node] = Width.UNKNOWN
        self._trace.parameters[node] = symbol.name
        if owner in self._trace.static:
            self._trace.static.add(node)
        return node

    def _global(self, frame: Frame, name: str) -> Value:
        key = frame.module, name
        if key not in self._globals:
            self._globals[key] = self._build.literal(Poly.of(Symbol(name)), name)
            if definition := self._project.lookup(*key):
                self._globals[key] = self._defined(definition, name, frame)
            elif frame.module.lacks(name):
                self._trace.fault = f"`{frame.function.name}` uses `{name}`, which is not defined"
        return self._globals[key]

    def _defined(self, definition: Definition, name: str, frame: Frame) -> Value:
        if definition is None or isinstance(definition, Class):
            return self._build.literal(Poly.of(Symbol(name)), name)
        if not isinstance(definition, Global):
            return definition
        source = definition.value
        if isinstance(source, ast.Call) and source.args and self._callee_name(source.func, frame) == "jit":
            source = source.args[0]
        value = self._compute(source, Frame(frame.function, {}, definition.module))
        if isinstance(value, Node):
            known = constant(value)
            return self._build.literal(Poly.of(Symbol(name)) if known is None else known, name)
        return value

    def _callee_name(self, node: ast.expr, frame: Frame) -> str:
        definition = self._project.resolve(frame.module, node)
        return definition.name.rpartition(".")[2] if isinstance(definition, External) else last_name(node)

    def _call(self, node: ast.Call, frame: Frame) -> Value:
        callee: Value | None = None
        arguments: list[Value] = []
        name = last_name(node.func)
        if isinstance(node.func, ast.Attribute):
            owner = self._evaluate(node.func.value, frame)
            if isinstance(owner, External | Package):
                callee = self._attribute(owner, name, frame)
            else:
                arguments.append(owner)
        elif name in frame.scope or self._project.lookup(frame.module, name):
            callee = self._evaluate(node.func, frame)
        given, counted = self._items(node.args, frame)
        arguments += given
        keywords = {keyword.arg or "**": self._evaluate(keyword.value, frame) for keyword in node.keywords}
        site = Site(frame.function, node)
        if isinstance(callee, Function) and self._project.is_jit(callee):
            shallow = self._calls.count(callee) < 2 and len(self._calls) < _DEEPEST_CALL
            if shallow and counted and "**" not in keywords:
                return self.run(callee, self._bound(callee, arguments, keywords))
            self._trace.unfollowed.add(callee)
            result = self._language.unknown(Call(name, arguments, keywords, site))
            if callee not in self._calls:  # what a recursive call does has been seen in the outer ones
                what = f"the call on line {node.lineno} is not followed"
                self._trace.unread[result] = Gap(frame.function, what)
            return result
        if isinstance(callee, External):
            name = callee.name.removeprefix(f"{LANGUAGE}.").removeprefix("math.").removeprefix("triton.")
        elif callee is not None:
            return self._language.unknown(Call(name, arguments, keywords, site))
        elif (imported := frame.module.imports.get(name)) and imported[0].level:
            result = self._language.unknown(Call(name, arguments, keywords, site))
            self._trace.unread[result] = Gap(frame.function, f"`{name}`, which it calls, was not found")
            return result
        return self._language.call(Call(name, arguments, keywords, site))

    def _bound(
        self, callee: Function, arguments: Sequence[Value], keywords: dict[str, Value]
    ) -> dict[str, Value]:
        scope = dict(zip((each.arg for each in callee.parameters), arguments, strict=False)) | keywords
        for name, default in callee.defaults.items():
            if name not in scope:
                scope[name] = self._evaluate(default, Frame(callee, {}, callee.module))
        return scope
