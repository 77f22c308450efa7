"""Reads a request from one file, and appends a line of JSON to another for each of its jobs."""

import json
import os
import re
import signal
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from .compiler import Arguments, Compiler, Program, with_ones
from .marks import Marks
from .slicing import Project

_FLOATS = ("bfloat16", "float32")  # for tensors whose type the launch does not show
_DOT_TYPES = {"fp16": "float16", "int8": "int8", "fp8e4nv": "float8_e4m3fn"}
_ALWAYS_TRIED = 2  # variants; the others only while a product has not been seen in 32 bits
_HEAVY = 2**20  # such a program gives way to the next variant, which has small sizes
_MOST_SINGLE_ONES = 16
_LONGEST_MESSAGE = 200


def main(request_file: str, reply_file: str) -> None:
    request = json.loads(Path(request_file).read_text())

    def reply(**fields: Any) -> None:
        with open(reply_file, "a") as file:
            print(json.dumps(fields), file=file)

    try:
        compiler = Compiler(request["architecture"], machine_code=request["machine_code"])
    except ImportError as error:
        return reply(unusable=str(error))
    reply(version=compiler.version)
    for number, job in enumerate(request["jobs"]):
        try:
            trial = _Trial(compiler, request, job)
        except Exception as error:
            reply(job=number, failure=f"it cannot be loaded: {_message(error, {})}")
            continue
        # A compiler that crashes or never ends must cost only its own kernel.
        if (child := os.fork()) == 0:
            try:
                signal.alarm(request["seconds"])
                trial.run(lambda number=number, **fields: reply(job=number, **fields))
                os._exit(0)
            finally:
                os._exit(1)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status == -signal.SIGALRM:
            reply(job=number, failure=f"the compiler took more than {request['seconds']} s")
        elif status:
            reply(job=number, failure="the compiler crashed", crashed=True)
    return None


class _Trial:
    def __init__(self, compiler: Compiler, request: Mapping[str, Any], job: Mapping[str, Any]) -> None:
        self._compiler, self._job = compiler, job
        self._machine_code = request["machine_code"]
        self._marks = Marks([tuple(site) for site in job["products"]])
        self._sides = []
        for overlay in (dict[str, str](), request["patched"]):
            project = Project(request["root"], request["paths"], overlay, compiler.mark, self._marks)
            self._sides.append((project, project.function(job["kernel"])))
        self._widths: list[dict[int, set[int]]] = [{}, {}]
        self._too_wide: dict[int, str] = {}  # why a product's failing size does not compile before the patch
        self._error = ""  # the first, from before the patch
        self._broken = ""
        self._compiled: list[list[Program]] = []

    def run(self, reply: Any) -> None:
        """Replies in parts, so that a crash shows which side caused it."""
        self._reply = reply
        untried = list(self._job["variants"])
        for tried, variant in enumerate(self._job["variants"]):
            narrow = sum(any(0 < each <= 32 for each in bits) for bits in self._widths[0].values())
            seen = self._compiled and narrow == len(self._job["products"])
            heavy = all(before.weight > _HEAVY for before, _ in self._compiled)
            if self._broken or (seen and tried >= _ALWAYS_TRIED + heavy):
                break
            del untried[0]
            for floats in self._unknown_types():
                if self._compare(variant, floats):
                    self._specialise(variant, floats)
                    break
        resources = self._resources() if self._compiled else self._mended()
        if self._job["control"] and not self._compiled:
            self._check_control(mended=resources[1] is not None)
        widths = [{number: sorted(bits) for number, bits in side.items()} for side in self._widths]
        reply(
            widths=widths,
            error=self._error,
            broken=self._broken,
            resources=resources,
            too_wide=self._too_wide,
        )
        if self._job["follow"] and self._compiled:
            self._follow(untried)

    def _follow(self, variants: list[Arguments]) -> None:
        """Replies with the narrow products in addresses, and tries more flags while any has not been met."""
        found = {number for _, after in self._compiled for number in after.addressing()}
        while True:
            self._reply(addressing=[self._marks.sites[number] for number in sorted(found)])
            if not variants or len(self._compiler.met) == len(self._marks.sites):
                return
            arguments = variants.pop(0)
            for floats in _FLOATS:
                if not isinstance(after := self._front_end(1, arguments, floats), str):
                    found |= after.addressing()
                    break

    def _unknown_types(self) -> Iterator[str]:
        """To try in turn. `tl.dot` wants them to match its other operand."""
        yield from _FLOATS
        yield from (name for spelt, name in _DOT_TYPES.items() if re.search(rf"\b{spelt}\b", self._error))

    def _source(self, side: int, arguments: Arguments, floats: str) -> Any:
        self._reply(side=side)
        return self._compiler.source(*self._sides[side], arguments, self._job, floats)

    def _compare(self, arguments: Arguments, floats: str) -> bool:
        """Whether these arguments compile before the patch."""
        before = self._front_end(0, arguments, floats)
        if isinstance(before, str):
            self._error = self._error or before
            return False
        after = self._front_end(1, arguments, floats)
        if isinstance(after, str):
            self._broken = after
            return True
        self._compiled.append([before, after])
        for wide, numbers in self._job["failing"]:
            typed = {
                name: wide[name] if wide.get(name, [""])[0] == a[0] else a for name, a in arguments.items()
            }
            sides = (
                [before, after] if typed == arguments else [self._front_end(s, typed, floats) for s in (0, 1)]
            )
            self._measure(sides, numbers, f"with a 64-bit `{'`, `'.join(wide)}`")
        return True

    def _measure(self, sides: Sequence[Program | str], numbers: list[int], where: str) -> None:
        """Notes the widths of these products, in the programs that are typed as at their failing size."""
        before, after = sides
        if isinstance(before, str):
            self._too_wide |= dict.fromkeys(numbers, f"{where}: {before}")
        elif isinstance(after, str):
            self._broken = self._broken or f"{where}: {after}"
        else:
            for known, program in zip(self._widths, (before, after), strict=True):
                for number in program.widths.keys() & numbers:
                    known.setdefault(number, set()).update(program.widths[number])

    def _front_end(self, side: int, arguments: Arguments, floats: str) -> Program | str:
        """Or the compiler's message."""
        try:
            return self._compiler.front_end(self._source(side, arguments, floats))
        except Exception as error:
            return _message(error, self._sides[side][0].failures)

    def _specialise(self, arguments: Arguments, floats: str) -> None:
        """All integers at once; and one at a time if the kernel never compiled that way."""
        fixed = {*self._job["constexprs"], *self._job["never_specialised"]}
        integers = [name for name, (sort, _) in arguments.items() if sort == "integer" and name not in fixed]
        for names in [integers, *([name] for name in integers[:_MOST_SINGLE_ONES])] if integers else ():
            ones = with_ones(arguments, names)
            after = self._front_end(1, ones, floats)
            if isinstance(after, str) and not isinstance(self._front_end(0, ones, floats), str):
                which = "integers of 1" if names[1:] else f"`{names[0]}` = 1"
                self._broken = self._broken or f"with {which}: {after}"
            if self._broken or (names is integers and not isinstance(after, str)):
                return

    def _resources(self) -> list[list[int] | None]:
        """Of the first variant that becomes machine code before the patch. Empty where none is asked for."""
        self._error = ""
        lightest_first = sorted(self._compiled, key=lambda sides: max(sides[0].weight, _HEAVY))
        for programs in lightest_first[:4] if not self._broken else ():
            found: list[list[int] | None] = []
            for side, program in enumerate(programs):
                self._reply(side=side)
                try:
                    found.append(self._compiler.resources(program.source) if self._machine_code else [])
                except Exception as error:
                    self._broken, self._error = (
                        (_message(error, {}), "") if side else ("", _message(error, {}))
                    )
                    break
            if found:
                self._error = ""
                return [*found, None][:2]
        return [None, None]

    def _mended(self) -> list[list[int] | None]:
        """A kernel that did not compile before may be one that the patch is meant to mend."""
        for variant in self._job["variants"][:_ALWAYS_TRIED] if not self._job["products"] else ():
            for floats in _FLOATS:
                try:
                    source = self._compiler.front_end(self._source(1, variant, floats)).source
                    return [None, self._compiler.resources(source) if self._machine_code else []]
                except Exception:
                    continue
        return [None, None]

    def _check_control(self, *, mended: bool) -> None:
        """A kernel that compiles at a size that fits must, with the patch, compile at both."""
        for floats in _FLOATS:
            if not isinstance(self._front_end(0, self._job["control"], floats), str):
                cases = [("at a size that compiled before", self._job["control"])]
                cases += [] if mended else [("still, at the failing size", self._job["variants"][0])]
                for where, arguments in cases:
                    if isinstance(after := self._front_end(1, arguments, floats), str):
                        self._broken = self._broken or f"{where}: {after}"
                return


def _message(error: BaseException, failures: Mapping[str, str]) -> str:
    while error.__cause__ is not None and hasattr(error, "node"):
        error = error.__cause__
    text = str(getattr(error, "error_message", None) or error).strip() or type(error).__name__
    if (missing := re.search(r"(\w+) is not defined", text)) and missing[1] in failures:
        text = f"`{missing[1]}` cannot be loaded ({failures[missing[1]]})"
    return " ".join(text.split())[:_LONGEST_MESSAGE]
