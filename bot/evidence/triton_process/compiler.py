"""Drives Triton's compiler, from version 3.4 on, with no GPU."""

import functools
import importlib
import inspect
import math
import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from .flow import PRODUCTS, Flow
from .slicing import Project

_ELEMENTS = {"bfloat16": "bf16", "float8_e4m3fn": "fp8e4nv"}
_ALIGNED = [["tt.divisibility", 16]]
_ARITHMETIC = re.compile(
    r"^ *%\S+ = (arith\.(?:mul|shl|add|sub)[if]) [^{:]*(\{.*?\})? : (?:tensor<[\dx]*)?[a-z]+(\d+)",
    re.MULTILINE,
)

Arguments = Mapping[str, list[Any]]


class Program(NamedTuple):
    source: Any
    widths: dict[int, set[int]]  # the bits of each marked multiplication in the first IR; 0 for floats
    weight: int  # the lanes of all its operations, with which the time for machine code grows
    addressing: Callable[[], set[int]]  # finds the marked products of 32 bits or fewer that reach an address


class Compiler:
    def __init__(self, architecture: int, *, machine_code: bool) -> None:
        self._triton = importlib.import_module("triton")
        self.version: str = self._triton.__version__
        if [int(part) for part in re.findall(r"\d+", self.version)[:2]] < [3, 4]:
            raise ImportError(f"Triton {self.version} is too old")
        self._ir = importlib.import_module("triton._C.libtriton").ir
        self._target = importlib.import_module("triton.backends.compiler").GPUTarget("cuda", architecture, 32)
        self._backend = self._triton.compiler.make_backend(self._target)
        self._marking = False
        self.met: set[int] = set()  # the marks that any compilation has passed, those of constants too
        # Hashes all of Triton, once, so that no forked process has to.
        for module in (self._triton.runtime.cache, self._triton.compiler.compiler) if machine_code else ():
            getattr(module, "triton_key", str)()

        def mark(value: Any, number: Any, _semantic: Any = None) -> Any:
            self.met.add(number := getattr(number, "value", number))
            if self._marking and hasattr(value, "handle"):
                label = self._ir.make_attr([1], value.handle.get_context())
                value.handle.set_attr(f"int64bot.product{number}", label)
            return value

        self.mark = self._triton.language.core.builtin(mark)

    def source(
        self, project: Project, kernel: Any, arguments: Arguments, job: Mapping[str, Any], floats: str
    ) -> Any:
        """Specialised as the launcher would: an integer that equals 1 becomes a constant."""
        signature, constants, hints = {}, {}, {}
        for position, parameter in enumerate(kernel.params):
            name = parameter.name
            sort, value = arguments[name]
            specialised = name not in job["never_specialised"] and sort == "integer"
            run_time = sort in ("pointer", "integer", "tuple") or isinstance(value, bool | float)
            declared = getattr(parameter, "annotation_type", "")
            constant = name in job["constexprs"] and sort != "pointer"
            if constant or not run_time or (specialised and value == 1 and not declared):
                signature[name], constants[name] = "constexpr", self._constant(project, sort, value)
                continue
            signature[name] = (sort != "pointer" and declared) or _type(sort, value, floats)
            if sort == "pointer" or (specialised and value % 16 == 0):
                hints[position,] = _ALIGNED
        return self._triton.compiler.ASTSource(kernel, signature, constants, hints)

    def _constant(self, project: Project, sort: str, value: Any) -> Any:
        if sort == "tuple":
            return tuple(self._constant(project, *item) for item in value)
        if sort == "library":
            return functools.reduce(getattr, value.split(".")[1:], self._triton)
        return project.function(value) if sort == "function" else value

    def front_end(self, source: Any) -> "Program":
        options = self._backend.parse_options({"sanitize_overflow": False})
        context = self._ir.context()
        self._ir.load_dialects(context)
        self._backend.load_dialects(context)
        parts = [options, self._backend.get_codegen_implementation(options), self._backend.get_module_map()]
        if "target" in inspect.signature(source.make_ir).parameters:
            parts.insert(0, self._target)
        self._marking = True
        try:
            module = source.make_ir(*parts, context)
        finally:
            self._marking = False
        if not module.verify():
            raise RuntimeError("the IR is not valid")
        found: dict[int, set[int]] = {}
        narrow: list[list[int]] = []  # the marks of each product; none for a wide one
        for name, labels, bits in _ARITHMETIC.findall(text := str(module)):
            numbers = [int(number) for number in re.findall(r"int64bot\.product(\d+)", labels)]
            for number in numbers:
                found.setdefault(number, set()).add(int(bits) if name.endswith("i") else 0)
            narrow += [numbers if 1 < int(bits) <= 32 else []] if name in PRODUCTS else []

        module.context = context  # which must live as long

        def addressing() -> set[int]:
            reaching = zip(narrow, Flow(module).products_in_addresses(), strict=True)
            return {number for numbers, reaches in reaching if reaches for number in numbers}

        shapes = Counter(re.findall(r"tensor<((?:\d+x)+)", text))
        lanes = sum(count * math.prod(map(int, shape.split("x")[:-1])) for shape, count in shapes.items())
        return Program(source, found, lanes, addressing)

    def resources(self, source: Any) -> list[int]:
        """Compiles to machine code. Gives a thread's registers, and its bytes of stack, where spills go."""
        widest = max([v for v in source.constants.values() if type(v) is int], default=0)
        options = {"num_warps": 16 if widest > 4096 else 4}
        binary = self._triton.compile(source, target=self._target, options=options).asm["cubin"]
        with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
            file.write(binary)
            file.flush()
            command = [self._triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", file.name]
            listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        return [max(map(int, re.findall(rf"\b{field}:(\d+)", listing))) for field in ("REG", "STACK")]


def _type(sort: str, value: Any, floats: str) -> Any:
    if sort == "tuple":
        return tuple(_type(inner, item, floats) for inner, item in value)
    if sort == "pointer":
        element = value or floats
        return "*" + _ELEMENTS.get(
            element, element.replace("float", "fp").replace("uint", "u").replace("int", "i")
        )
    if sort == "integer":
        return "i32" if abs(value) < 2**31 else "i64"
    return "u1" if isinstance(value, bool) else "fp32"


def with_ones(arguments: Arguments, names: Collection[str]) -> Arguments:
    return {name: ["integer", 1] if name in names else argument for name, argument in arguments.items()}
