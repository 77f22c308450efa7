"""Reads a request from one file, and appends a line of JSON to another for each of its jobs."""

import json
import os
import re
import signal
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from .compiler import Arguments, Compiler, with_ones
from .slicing import Project

_FLOATS = ("bfloat16", "float32")  # for tensors whose type the launch does not show
_DOT_TYPES = {"fp16": "float16", "int8": "int8", "fp8e4nv": "float8_e4m3fn"}
_ALWAYS_TRIED = 2  # variants; the others only while a product has not been seen
_MOST_SINGLE_ONES = 16
_LONGEST_MESSAGE = 200


def main(request_file: str, reply_file: str) -> None:
    request = json.loads(Path(request_file).read_text())

    def reply(**fields: Any) -> None:
        with open(reply_file, "a") as file:
            print(json.dumps(fields), file=file)

    try:
        compiler = Compiler(request["architecture"])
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
        self._sides = []
        for overlay in (dict[str, str](), request["patched"]):
            project = Project(request["root"], request["paths"], overlay, compiler.mark)
            for number, (path, name, which, place) in enumerate(job["products"]):
                project.marks.setdefault((path, name, which), {})[place] = number
            self._sides.append((project, project.function(job["kernel"])))
        self._widths: list[dict[int, set[int]]] = [{}, {}]
        self._error = ""  # the first, from before the patch
        self._broken = ""
        self._compiled: list[list[Any]] = []

    def run(self, reply: Any) -> None:
        """Replies in parts, so that a crash shows which side caused it."""
        self._reply = reply
        for tried, variant in enumerate(self._job["variants"]):
            seen = self._compiled and len(self._widths[0]) == len(self._job["products"])
            if self._broken or (seen and tried >= _ALWAYS_TRIED):
                break
            for floats in self._unknown_types():
                if self._compare(variant, floats):
                    self._specialise(variant, floats)
                    break
        resources = self._resources() if self._compiled else self._mended()
        widths = [{number: sorted(bits) for number, bits in side.items()} for side in self._widths]
        compiled = len(self._compiled)
        reply(widths=widths, error=self._error, broken=self._broken, resources=resources, variants=compiled)

    def _unknown_types(self) -> Iterator[str]:
        """To try in turn. `tl.dot` wants them to match its other operand."""
        yield from _FLOATS
        yield from (name for spelt, name in _DOT_TYPES.items() if re.search(rf"\b{spelt}\b", self._error))

    def _source(self, side: int, arguments: Arguments, floats: str) -> Any:
        self._reply(side=side)
        return self._compiler.source(*self._sides[side], arguments, self._job, floats)

    def _compare(self, arguments: Arguments, floats: str, note: str = "") -> bool:
        """Whether these arguments compile before the patch."""
        sources, widths = [], []
        for side in (0, 1):
            try:
                sources.append(self._source(side, arguments, floats))
                widths.append(self._compiler.widths(sources[side]))
            except Exception as error:
                message = _message(error, self._sides[side][0].failures)
                if side:
                    self._broken = self._broken or note + message
                self._error = self._error or ("" if side else message)
                return bool(side)
        self._compiled.append(sources)
        for side in (0, 1) if not note else ():
            for number, bits in widths[side].items():
                self._widths[side].setdefault(number, set()).update(bits)
        return True

    def _specialise(self, arguments: Arguments, floats: str) -> None:
        fixed = {*self._job["constexprs"], *self._job["never_specialised"]}
        integers = [name for name, (sort, _) in arguments.items() if sort == "integer" and name not in fixed]
        if integers and not self._compare(with_ones(arguments, integers), floats, "with integers of 1: "):
            for name in integers[:_MOST_SINGLE_ONES]:
                self._compare(with_ones(arguments, [name]), floats, f"with `{name}` = 1: ")

    def _resources(self) -> list[list[int] | None]:
        """Of the first variant that becomes machine code before the patch."""
        self._error = ""
        for sources in self._compiled[:4] if not self._broken else ():
            found: list[list[int] | None] = []
            for side, source in enumerate(sources):
                self._reply(side=side)
                try:
                    found.append(self._compiler.resources(source))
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
                    return [None, self._compiler.resources(self._source(1, variant, floats))]
                except Exception:
                    continue
        return [None, None]


def _message(error: BaseException, failures: Mapping[str, str]) -> str:
    while error.__cause__ is not None and hasattr(error, "node"):
        error = error.__cause__
    text = str(getattr(error, "error_message", None) or error).strip() or type(error).__name__
    if (missing := re.search(r"(\w+) is not defined", text)) and missing[1] in failures:
        text = f"`{missing[1]}` cannot be loaded ({failures[missing[1]]})"
    return " ".join(text.split())[:_LONGEST_MESSAGE]
