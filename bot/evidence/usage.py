"""What a kernel does with each parameter, which is all that tells its type where the launch does not."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from rewriters.ir.graph import Node, Op, Use, Width, ancestors
from rewriters.triton.trace import Trace

_INTEGER_OPERATORS = (ast.FloorDiv, ast.Mod, ast.LShift, ast.RShift, ast.BitAnd, ast.BitOr, ast.BitXor)
_TAKE_A_SHAPE = (
    "zeros",
    "full",
    "reshape",
    "view",
    "broadcast_to",
    "make_block_ptr",
    "make_tensor_descriptor",
)
_WORDS = {"input_precision": "tf32", "cache_modifier": "", "eviction_policy": ""}
_TAKE_A_SEED = ("rand", "randn", "randint", "rand4x", "randint4x", "randn4x")
_ONLY_ON_INTEGERS = ("atomic_xchg", "atomic_cas", "atomic_and", "atomic_or", "atomic_xor")
_TYPE_POSITION = {"to": 0, "cast": -1, "zeros": 1, "full": 2, "pointer_type": 0}


@dataclass
class Usage:
    pointer: bool = False
    whole: bool = False  # as an integer; of a pointer, that what it holds is
    indexes: bool = False  # it, or what it holds, decides an address, a mask or a loop
    tested: bool = False  # as a truth value
    optional: bool = False  # compared with None
    dtype: bool = False
    addresses: bool = False  # of a pointer, that what it holds is cast to a pointer
    word: str | None = None  # of an option such as `input_precision`, one that is valid
    items: int = 0  # of a tuple
    compared_with: list[int | str] = field(default_factory=list)


def roots_of(address: Node) -> Iterator[Node]:
    """The pointer parameters that an address may start from."""
    pending, seen = [address], set()
    while pending:
        node = pending.pop()
        if node not in seen and node.width is Width.POINTER:
            seen.add(node)
            pending += node.operands
            if node.op is Op.SIZE:
                yield node


class Usages:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._found: dict[str, Usage] = defaultdict(Usage)
        self._whole: list[Node] = []
        self._shapes: list[Node] = []

    def read(self) -> dict[str, Usage]:
        """By the name of the kernel's parameter."""
        trace = self._trace
        for node, name in trace.parameters.items():
            self._found[name].pointer |= node.width is Width.POINTER
        for function in dict.fromkeys(node.site.function for node in trace.graph.nodes if node.site):
            for syntax in ast.walk(function.node):
                self._read(syntax)
        sinks = [sink for sink in trace.graph.sinks if sink.use in (Use.ADDRESS, Use.ESCAPE)]
        limits = [sink.node for sink in trace.graph.sinks if sink.use is Use.BOUND]
        loops = [node for node in trace.graph.nodes if node.op in (Op.RANGE, Op.INDEX)]
        offsets = [demand.node for demand in trace.demands if "block pointer" in demand.reason]
        facts = [f for sink in sinks for f in sink.facts]
        counted = {node.number for node in loops}
        # A comparison of data with data is no use as an index.
        sides = [s for f in facts for s in f[:2] if any(f.value.ancestry >> n & 1 for n in counted)]
        uniform = [limit for limit in limits if limit in trace.static]
        for usage in self._feeding(
            [*(s.node for s in sinks), *loops, *offsets, *sides, *uniform, *self._shapes]
        ):
            usage.indexes = usage.whole = True
        for usage in self._feeding(self._whole):
            usage.whole = True
        return self._found

    def _feeding(self, nodes: Iterable[Node]) -> Iterator[Usage]:
        pending, seen = list(nodes), set()
        while pending:
            node = pending.pop()
            if node in seen or node.op in (Op.LESS, Op.AT_MOST, Op.TEST):
                continue
            seen.add(node)
            if node in self._trace.addresses:
                yield from self._pointers([self._trace.addresses[node]])
            elif node.op is Op.SIZE and node.width is not Width.POINTER:
                yield self._found[node.name]
            elif node.op is not Op.OPEN and not (node.op is Op.CAST and self._converts_data(node)):
                pending += [*node.operands, *filter(None, [node.next])]

    def _pointers(self, addresses: Iterable[Node]) -> list[Usage]:
        return [self._found[root.name] for address in addresses for root in roots_of(address)]

    def _converts_data(self, cast: Node) -> bool:
        return any(node.width is Width.OTHER for node in ancestors([cast]))

    def _nodes(self, syntax: ast.AST) -> list[Node]:
        if isinstance(syntax, ast.Tuple | ast.List):
            return [node for item in syntax.elts for node in self._nodes(item)]
        return self._trace.values.get(syntax, [])

    def _plain(self, syntax: ast.AST) -> list[Usage]:
        """Of the parameters that the expression is, with nothing done to them."""
        roots = (node.unwrapped() for node in self._nodes(syntax))
        return [self._found[root.name] for root in roots if root.op is Op.SIZE and root.name]

    def _read(self, syntax: ast.AST) -> None:
        match syntax:
            case ast.If() | ast.IfExp() | ast.While():
                self._tested([syntax.test])
            case ast.BoolOp():
                self._tested(syntax.values)
            case ast.UnaryOp(op=ast.Not()):
                self._tested([syntax.operand])
            case ast.BinOp() if isinstance(syntax.op, _INTEGER_OPERATORS):
                self._whole += self._nodes(syntax.left) + self._nodes(syntax.right)
            case ast.Compare(ops=[ast.Eq() | ast.NotEq() | ast.Is() | ast.IsNot() | ast.In() | ast.NotIn()]):
                other = syntax.comparators[0]
                for option in other.elts if isinstance(other, ast.Tuple | ast.List) else [other]:
                    self._compared(syntax.left, option)
            case ast.Subscript(slice=ast.Constant(value=int(position))):
                for usage in self._plain(syntax.value):
                    usage.items = max(usage.items, position + 1)
            case ast.Call():
                self._call(syntax, getattr(syntax.func, "attr", getattr(syntax.func, "id", "")))

    def _tested(self, tests: Iterable[ast.expr]) -> None:
        for usage in (usage for test in tests for usage in self._plain(test)):
            usage.tested = True

    def _compared(self, subject: ast.expr, option: ast.expr) -> None:
        known = [node.unwrapped().poly for node in self._nodes(option)[:1]]
        value = option.value if isinstance(option, ast.Constant) else known and known[0] and known[0].constant
        for usage in self._plain(subject):
            if isinstance(option, ast.Constant) and value is None:
                usage.optional = True
            elif isinstance(value, int | str) and value not in usage.compared_with:
                usage.compared_with.append(value)

    def _call(self, call: ast.Call, name: str) -> None:
        types = [keyword.value for keyword in call.keywords if keyword.arg in ("dtype", "out_dtype")]
        if name in _TYPE_POSITION and len(call.args) > max(_TYPE_POSITION[name], 0):
            types.append(call.args[_TYPE_POSITION[name]])
        for usage in (usage for spelt in types for usage in self._plain(spelt)):
            usage.dtype = True
        for keyword in call.keywords:
            for usage in self._plain(keyword.value) if keyword.arg in _WORDS else ():
                usage.word = _WORDS[keyword.arg or ""]
        if name in _ONLY_ON_INTEGERS and call.args:
            for usage in self._pointers(self._nodes(call.args[0])):
                usage.whole = True
        if name in ("to", "cast") and any("pointer_type" in ast.unparse(spelt) for spelt in types):
            operand = call.args[0] if call.args[1:] else getattr(call.func, "value", call)
            loads = (self._trace.addresses.get(node.unwrapped()) for node in self._nodes(operand))
            for usage in self._pointers(filter(None, loads)):
                usage.addresses = True
        if name in _TAKE_A_SHAPE:
            given = [*call.args, *(keyword.value for keyword in call.keywords)]
            self._shapes += [n for a in given if isinstance(a, ast.Tuple | ast.List) for n in self._nodes(a)]
        if name in ("histogram", "xor_sum") and call.args:
            self._whole += self._nodes(call.args[0])
        if name in _TAKE_A_SEED:
            self._whole += [node for argument in call.args[:2] for node in self._nodes(argument)]
