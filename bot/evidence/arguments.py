"""Makes up arguments for an operation, from what its code does with each parameter."""

import ast
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from bot.evidence.rehearsal import GROWING, Callee, Rehearsal, first_reach, launched_by
from bot.evidence.signatures import Argument, Signature, Sort
from bot.evidence.subjects import Subjects, Unsupported
from bot.evidence.values import Values
from rewriters.ir.polynomial import Poly, Symbol
from rewriters.ir.tensors import Layout
from rewriters.python.host import Host
from rewriters.python.host_values import ELEMENTS, Literal, Thing, Value
from rewriters.python.modules import assigned_names
from rewriters.ranking.plausible import Role

_LONGEST = {
    Role.BATCH: 2,
    Role.TOKENS: 1024,
    Role.SEQUENCE: 1024,
    Role.ELEMENTS: 1024,
    Role.VOCABULARY: 32_768,
}
_UNNAMED_AXIS = 256
_PROBE = 2**20  # a size at which to see whether a tensor grows


@dataclass(frozen=True)
class Tensor:
    shape: tuple[Poly, ...]
    dtype: str  # PyTorch's name, or "" for some float


Given = dict[str, Tensor | Poly | bool | float | str | None]


@dataclass(frozen=True)
class Call:
    """All sizes are numbers, but for the one that grows."""

    growing: Symbol
    tensor: str
    axis: int
    given: Given

    def rehearsed(self, subjects: Subjects, callee: Callee, walker: type[Host] = Host) -> list[Rehearsal]:
        values = {name: _host_value(name, value) for name, value in self.given.items()}
        return [
            Rehearsal(subjects, each, self.growing) for each in launched_by(subjects, callee, values, walker)
        ]


def _host_value(name: str, value: object) -> Value:
    if isinstance(value, Tensor):
        return Thing(name, Layout(name, value.shape), ELEMENTS[value.dtype or "bfloat16"])
    return Poly.of(value) if isinstance(value, Poly) or type(value) is int else Literal(value)


def _usual_values(callee: Callee) -> dict[str, bool | float | str | None]:
    """The defaults that the functions around an autograd function give to parameters of the same name."""
    found = {}
    for function in callee.forward.module.functions.values():
        for name, default in function.defaults.items() if callee.name in function.words else ():
            if name in assigned_names(function.node.body):  # None may stand for a value that is filled in
                continue
            with suppress(ValueError, TypeError):
                if (
                    isinstance(value := ast.literal_eval(default), int | float | str | None)
                    and value != math.inf
                ):
                    found[name] = value
    return found


class Arguments:
    def __init__(self, subjects: Subjects, callee: Callee) -> None:
        self._subjects, self._callee = subjects, callee
        self._fixed = _usual_values(callee)
        self._things = {parameter.arg: Thing(parameter.arg) for parameter in callee.required}
        launched = launched_by(subjects, callee, self._things)
        if not launched:
            raise Unsupported("with its default arguments, no launch of a kernel was found")
        graph = launched[0].trace.graph
        self._values = Values(graph, subjects.options, {}, lambda role: _LONGEST.get(role, 2**31))
        self._uses: dict[str, Argument] = {}  # what the kernels take each parameter for
        self._sizes: set[Symbol] = set()
        for subject in reversed(launched):
            for name, options in Signature(subject).options.items():
                value = subject.launch and subject.launch.arguments.get(name)
                self._uses |= {value.name: options[-1]} if isinstance(value, Thing) else {}
                self._sizes |= value.symbols if isinstance(value, Poly) else set()
        self._sorts = {parameter.arg: self._sort(parameter) for parameter in callee.required}

    def _sort(self, parameter: ast.arg) -> Argument:
        name, hint = parameter.arg, ast.unparse(parameter.annotation) if parameter.annotation else ""
        thing, use = self._things[name], self._uses.get(name)
        tests = (
            node.test for node in ast.walk(self._callee.forward.node) if isinstance(node, ast.If | ast.IfExp)
        )
        is_float = hint == "float" or (use is not None and use.value == 0.5)
        if name in self._fixed and not (is_float and self._fixed[name] is None):
            return Argument(Sort.CONSTANT, self._fixed[name])
        if is_float:
            return Argument(Sort.CONSTANT, 1e-5 if "eps" in name else 0.5)
        if (
            hint == "bool"
            or (use and use.value is True)
            or name in (getattr(test, "id", "") for test in tests)
        ):
            return Argument(Sort.CONSTANT, False)
        if use and use.sort in (Sort.POINTER, Sort.CONSTANT):
            return use
        if thing.known_layout or "Tensor" in hint:
            return Argument(Sort.POINTER, "")
        (size,) = thing.size.symbols
        # A block's size must suit the tensors in a way that only the caller knows.
        is_plain = self._values.sizes.role(size) is not Role.UNKNOWN and "block" not in name.lower()
        if is_plain and ((use and use.sort is Sort.INTEGER) or size in self._sizes):
            return Argument(Sort.INTEGER, thing.size)
        raise Unsupported(f"no value is known for its parameter `{name}`")

    def calls(self) -> Iterator[Call]:
        """One for each long axis of the two best known tensors, as the one that grows."""
        tensors = [name for name, argument in self._sorts.items() if argument.sort is Sort.POINTER]
        for name in sorted(tensors[:2], key=lambda name: self._things[name].layout.rank is None):
            layout = self._things[name].layout
            axes = [0, *layout.sizes, *layout.strides]
            layout.learn_rank(max(2, max(axes) + 1 + (min(axes) < 0), 1 - min(axes)))
            is_weight = name != tensors[0] and layout.rank == 1 and not self._sorts[name].value
            for axis, size in enumerate(() if is_weight else layout.all_sizes() or ()):
                if size.symbol and (not axis or self._values.sizes.role(size.symbol) is Role.SEQUENCE):
                    yield self._call(name, axis, size.symbol)

    def _call(self, tensor: str, axis: int, size: Symbol) -> Call:
        growing, first = Symbol(GROWING, role=Role.ELEMENTS), self._things[tensor].layout
        free = dict.fromkeys([size.name, *self._values.sizes.roles.names_of(size)], growing)
        leading = self._shape(first, free, ())
        given: Given = {}
        unshaped = {}
        for name, argument in self._sorts.items():
            layout, value = self._things[name].layout, argument.value
            if argument.sort is not Sort.POINTER:
                assert isinstance(value, Poly | int | float | str | None)
                given[name] = self._values.formula(value, free) if isinstance(value, Poly) else value
            elif layout.rank is None and {*layout.sizes, *layout.strides} <= {0, -1}:
                unshaped[name] = self._shape(layout, free, leading)[-1] if -1 in layout.sizes else leading[-1]
                given[name] = Tensor((unshaped[name],), str(value))
            else:
                given[name] = Tensor(self._shape(layout, free, leading), str(value))
        call = Call(growing, tensor, axis, given)
        rehearsals = call.rehearsed(self._subjects, self._callee) if unshaped else []
        for name, width in unshaped.items():
            has_rows = 0 in self._things[name].layout.strides
            shape = _reached(name, rehearsals, (*leading[:-1], width), has_rows=has_rows)
            given[name] = Tensor(shape, str(self._sorts[name].value))
        return call

    def _shape(self, layout: Layout, free: Mapping[str, Symbol], like: Sequence[Poly]) -> tuple[Poly, ...]:
        """An axis that nothing names is as long as that of `like`."""
        sizes, rank, shape = self._values.sizes, layout.rank or len(like), []
        for axis in range(rank):
            size = layout.sizes.get(axis) or layout.sizes.get(axis - rank) or layout.size(axis)
            own = size.symbol if size.symbol and size.symbol.name not in free else None
            if own and len(like) == rank and not own.formula and not sizes.roles.names_of(own):
                shape.append(like[axis])
            elif own and axis and sizes.role(own) is Role.UNKNOWN and not sizes.given(own):
                shape.append(Poly.of(self._values.chosen.setdefault(own.name, _UNNAMED_AXIS)))
            else:
                shape.append(self._values.formula(size, free))
        return tuple(shape)


def _reached(
    name: str, rehearsals: Sequence[Rehearsal], like: tuple[Poly, ...], *, has_rows: bool
) -> tuple[Poly, ...]:
    """The shape of a tensor that only the kernels know: a vector, or the first so many axes of `like`."""
    count, later = (first_reach(name, rehearsals, size) for size in (_PROBE, 2 * _PROBE))
    if count and count == later:
        return (Poly.of(count),)
    if has_rows and count > _PROBE:  # as a vector, each row would start one element after the last
        return like
    for rank in range(len(like), 0, -1):
        if 0.9 < count / math.prod(size.evaluate(lambda _: _PROBE) for size in like[:rank]) < 1.1:
            return like[:rank]
    raise Unsupported(f"the shape of `{name}` is not known")
