"""Traces a kernel for one launch, or for every launch at once."""

import ast
from collections.abc import Sequence

from rewriters.findings import Options
from rewriters.ir.graph import Node, Op, Width
from rewriters.ir.polynomial import Call, Kind, Poly, Symbol
from rewriters.ir.tensors import Tensor
from rewriters.python import host_values as host
from rewriters.python.launches import Launch
from rewriters.python.modules import Function, is_constexpr
from rewriters.python.project import External, Project
from rewriters.ranking import names
from rewriters.triton.builder import Builder
from rewriters.triton.kernel import Walker
from rewriters.triton.language import width_of_type
from rewriters.triton.trace import Trace, Value
from rewriters.triton.widths import assign_widths

_SPELT_TYPES = {"i64": Width.INT64, "u64": Width.INT64, "i32": Width.INT32, "u32": Width.UINT32}


def trace_kernel(
    project: Project,
    kernel: Function,
    launch: Launch | None = None,
    options: Options | None = None,
    *,
    planning: Sequence[Launch] | None = None,
) -> Trace:
    """Without a launch, no compile-time branch is ruled out. `planning` takes all the known launches."""
    build = Builder()
    graph = build.trace.graph
    walker = Walker(project, build, launch.grid if launch else None, planning is not None)
    if launch:
        graph.launched, graph.guards, graph.grid = True, list(launch.guards), launch.grid or []
        graph.sides = _sides(graph.grid)
    scope: dict[str, Value] = {}
    tensors: dict[Node, Tensor] = {}
    for parameter in kernel.parameters:
        name = parameter.arg
        argument = launch.arguments.get(name) if launch else None
        if isinstance(argument, Poly) and argument.symbols and options and name in options.assume:
            argument = argument if argument.symbol else Poly.of(Symbol(name))
        passed = [each.arguments.get(name) for each in planning or ()]
        if passed and all(isinstance(each, Poly) and each.is_extent for each in passed):
            argument = Poly.of(Symbol(name, Kind.OPEN))  # any size, but not a negative one
        width = _declared_width(project, kernel, parameter)
        value = scope[name] = _parameter(build, name, argument, width or Width.INT32)
        if width is Width.INT32 and isinstance(value, Node) and value.poly and value.poly.symbols:
            graph.limit(value.poly, 2**31 - 1)  # the launch refuses more
        if isinstance(value, Node) and isinstance(argument, host.Thing):
            tensors[value] = argument.tensor(name)
        for given in passed:
            # A plan must hold for any signed type. An unsigned one has rules of its own.
            if isinstance(value, Node) and isinstance(given, host.Thing):
                if (element := given.element) and not element.signed and element.bytes < 8:
                    tensors[value] = Tensor(name, None, element)
                elif given.known_layout:
                    tensors.setdefault(value, Tensor(name, given.known_layout))
        match value, argument:
            case Node(number=flag), host.Test(chooses_width=True):
                walker.width_flags[flag] = True
            case Node(number=flag), host.Test(about_dtype=True) | host.Literal(False):
                walker.width_flags[flag] = False  # no size turns it on
    walker.run(kernel, scope)
    assign_widths(build.trace, tensors)
    return build.trace


def _sides(grid: Sequence[Poly]) -> list[Poly]:
    """Where it cuts two extents into tiles, each is one axis of a matrix, and neither a count of elements."""
    atoms = (atom for axis in grid if len(axis.terms) == 1 for atom in next(iter(axis.terms)))
    tiled = [atom.arguments[0] for atom in atoms if isinstance(atom, Call) and atom.function == "cdiv"]
    return tiled if len(tiled) > 1 else []


def _declared_width(project: Project, kernel: Function, parameter: ast.arg) -> Width | None:
    annotation = parameter.annotation
    if annotation is None:
        return None
    if is_constexpr(annotation):
        return Width.LITERAL
    if isinstance(annotation, ast.Constant):
        spelling = str(annotation.value)
        return _SPELT_TYPES.get(spelling) or width_of_type(External(spelling))
    definition = project.resolve(kernel.module, annotation)
    return width_of_type(definition) if isinstance(definition, External) else None


def _parameter(build: Builder, name: str, argument: host.Value | None, width: Width) -> Value:
    is_no_number = isinstance(argument, host.Literal) and not isinstance(argument.value, bool)
    if isinstance(argument, External | Function) or (isinstance(argument, host.Literal) and is_no_number):
        return argument
    if isinstance(argument, host.Kernels):
        return argument.functions[0]
    if isinstance(argument, list) and not any(isinstance(item, host.Run) for item in argument):
        return [_parameter(build, name, item, width) for item in argument]
    value = host.as_size(argument) if isinstance(argument, Poly | host.Thing | host.Literal) else None
    if value is None or (
        value.symbol and value.symbol.layout is None and names.is_stride(name) and not value.symbol.choices
    ):
        value = Poly.of(Symbol(name, Kind.STRIDE if names.is_stride(name) else Kind.SIZE))
    if value.symbol:
        build.trace.graph.aliases.setdefault(value.symbol, []).append(name)
    for symbol in value.ordered_symbols:
        build.trace.graph.aliases.setdefault(symbol, [])
    node = build.trace.graph.add(Op.SIZE, poly=value, name=name, identity=name if not value.symbols else None)
    build.trace.declared[node] = width
    if width is Width.LITERAL:
        build.trace.static.add(node)
    else:
        build.trace.parameters[node] = name
        node.elastic = True
    return node
