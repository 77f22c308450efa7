"""Follows the values of Triton's first IR back from the addresses that they reach."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

PRODUCTS = ("arith.muli", "arith.shli")
_ACCESS = re.compile(r"load|store|atomic|\.descriptor_|inline_asm|extern")
# Their results are not made of their operands' digits.
_FRESH = ("arith.cmp", "tt.load", "tt.atomic", "tt.descriptor_load", "tt.descriptor_gather", "tt.histogram")


class _Op(NamedTuple):
    name: str
    operands: list[int]
    results: list[int]
    regions: list[int]
    symbol: str  # the function that it defines or calls


class Flow:
    """Values and regions go by their ids."""

    def __init__(self, module: Any) -> None:
        self._ops: list[_Op] = []
        self._inside: dict[int, list[_Op]] = defaultdict(list)  # by region
        self._blocks: dict[int, dict[int, list[int]]] = defaultdict(dict)  # by region, each one's arguments
        module.walk(self._read)
        self._sources: dict[int, list[int]] = defaultdict(list)
        self._varying: set[int] = set()  # whatever its sources are
        self._returned: dict[int, tuple[int, list[int]]] = {}  # for a call's result: the call, and the values
        self._passed: dict[int, dict[int, int]] = defaultdict(dict)  # for a parameter, by call
        self._functions = {op.symbol: op.regions[0] for op in self._ops if op.name == "tt.func"}
        for number, op in enumerate(self._ops):
            self._link(number, op)

    def products_in_addresses(self) -> list[bool]:
        """For each multiplication or left shift, in the order of the text. False for one of constants."""
        # The first IR still holds pointers that nothing uses.
        used = set(
            self._behind(value for op in self._ops if _ACCESS.search(op.name) for value in op.operands)
        )
        pointers = (op for op in self._ops if used.intersection(op.results))
        reached = set(self._behind(value for op in pointers for value in _offsets(op)))
        return [
            op.results[0] in reached and any(map(self._varies, self._behind(op.operands)))
            for op in self._ops
            if op.name in PRODUCTS
        ]

    def _read(self, operation: Any) -> None:
        name = operation.get_name()
        symbol = operation.get_str_attr("sym_name") if name == "tt.func" else ""
        op = _Op(
            name,
            [operation.get_operand(n).id() for n in range(operation.get_num_operands())],
            [operation.get_result(n).id() for n in range(operation.get_num_results())],
            [operation.get_region(n).id() for n in range(operation.get_num_regions())],
            operation.get_flat_symbol_ref_attr("callee") if name == "tt.call" else symbol,
        )
        self._ops.append(op)
        if (block := operation.get_block()) is not None:
            region = block.get_parent().id()
            self._inside[region].append(op)
            if block.id() not in self._blocks[region]:
                arguments = [block.get_argument(n).id() for n in range(block.get_num_arguments())]
                self._blocks[region][block.id()] = arguments

    def _entry(self, region: int) -> list[int]:
        return next(iter(self._blocks[region].values()), [])

    def _handed(self, region: int, terminator: str) -> list[list[int]]:
        return [op.operands for op in self._inside[region] if op.name == terminator]

    def _join(self, targets: list[int], *lists: list[int]) -> None:
        for values in (values for values in lists if len(values) == len(targets)):
            for target, value in zip(targets, values, strict=True):
                self._sources[target].append(value)

    def _link(self, number: int, op: _Op) -> None:
        if op.name == "tt.call":
            body = self._functions[op.symbol]
            for parameter, value in zip(self._entry(body), op.operands, strict=True):
                self._passed[parameter][number] = value
            for position, result in enumerate(op.results):
                self._returned[result] = number, [each[position] for each in self._handed(body, "tt.return")]
        elif op.name == "tt.func":
            # The bindings do not say where a branch leads, so it may be any block that takes as many values.
            for arguments in list(self._blocks[op.regions[0]].values())[1:]:
                self._join(arguments, *self._handed(op.regions[0], "cf.br"))
        elif op.name == "scf.for":
            start, _, step, *initial = op.operands
            counter, *carried = self._entry(op.regions[0])
            self._sources[counter] += [start, step]
            self._join(carried, initial, *self._handed(op.regions[0], "scf.yield"))
            self._join(op.results, carried)
            self._varying.update([counter, *carried])
        elif op.name == "scf.while":
            test, body = op.regions
            self._join(self._entry(test), op.operands, *self._handed(body, "scf.yield"))
            for targets in (self._entry(body), op.results):
                self._join(targets, *(values[1:] for values in self._handed(test, "scf.condition")))
            self._varying.update(self._entry(test))
        elif op.name == "scf.if":
            self._join(op.results, *(each for arm in op.regions for each in self._handed(arm, "scf.yield")))
        elif op.name == "arith.constant" or op.name == "ub.poison":
            self._sources[op.results[0]] = op.results
        elif not op.name.startswith(_FRESH):
            # A reduction or a scan also gives what its combining function does.
            combined = [value for region in op.regions for value in self._inside[region][-1].operands]
            for value in (*op.results, *(value for region in op.regions for value in self._entry(region))):
                self._sources[value] += [*op.operands, *combined]

    def _varies(self, value: int) -> bool:
        derived = self._sources[value] or value in self._returned or value in self._passed
        return value in self._varying or not derived

    def _behind(self, values: Iterable[int]) -> Iterator[int]:
        """A function is left by the call that entered it, so two uses of `tl.cdiv` do not mix."""
        pending: list[tuple[int, tuple[int, ...]]] = [(value, ()) for value in values]
        seen = set()
        while pending:
            value, calls = state = pending.pop()
            if state in seen:
                continue
            seen.add(state)
            yield value
            pending += [(source, calls) for source in self._sources[value]]
            if value in self._returned:
                call, returned = self._returned[value]
                pending += [(each, (*calls, call)) for each in returned]
            passed = self._passed.get(value, {})
            pending += [(each, calls[:-1]) for call, each in passed.items() if calls[-1:] in ((), (call,))]


def _offsets(op: _Op) -> list[int]:
    if op.name in ("tt.addptr", "tt.int_to_ptr"):
        return op.operands[-1:]
    # After the base come the shape, the strides and, for a block pointer, coordinates.
    lists = {"tt.make_tensor_ptr": 3, "tt.make_tensor_descriptor": 2}.get(op.name)
    rank = len(op.operands) // lists if lists and len(op.operands) > lists else 0
    return op.operands[1 + rank : 1 + 2 * rank]
