"""Presents a Python file's strings to the C++ front end as files, and puts what it finds back in place."""

import ast
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

from rewriters.findings import (
    Confidence,
    Edit,
    Entry,
    Finding,
    Location,
    Options,
    Report,
    Skipped,
    Span,
    Threshold,
)
from rewriters.fingerprints import fingerprint
from rewriters.python.modules import Module, walk
from rewriters.scanner import Scanner
from rewriters.sources import SourceTree
from rewriters.strings.launchers import launcher
from rewriters.strings.launches import Launch, launches_of
from rewriters.strings.literals import Kernel, Source, sources_in
from rewriters.strings.parameters import KERNEL_NAME, Declined, passing_wide
from rewriters.triton.reader import Reader

_COMPILES = re.compile("RawKernel|RawModule|load_inline")
_IN_A_HEAD = re.compile(r"[^;{=]*\)\s*(?:const\s*)?[{;]")
_LINKAGE = re.compile(r'extern *"C"(?=(\s*\{)|\s*__global__)')


@dataclass
class _File:
    """A string, followed by a launcher for each launch from Python."""

    source: Source
    lines: list[str] = field(default_factory=list)
    # For each added line: its launch, and the position of the argument that it holds, if it holds one.
    added: dict[int, tuple[Launch, Kernel, int]] = field(default_factory=dict)

    def text(self) -> str:
        """Without C linkage where Python launches, since `parameters` answers for those callers."""

        def blanked(linkage: re.Match[str]) -> str:
            return ("namespace" * bool(linkage[1])).ljust(len(linkage[0]))

        own = _LINKAGE.sub(blanked, self.source.text) if self.added else self.source.text
        return "\n".join([own, *self.lines])

    def offset(self, line: int, column: int) -> int:
        starts = self.source.line_starts
        return starts[line - 1] + column - 1 if line <= len(starts) else len(self.source.text) + 1


class Program:
    def __init__(self, reader: Reader, module: Module, options: Options) -> None:
        self._reader, self._module, self._options = reader, module, options
        self._is_an_extension = "load_inline" in module.text and "cupy" not in module.text
        self._files: dict[str, _File] = {}
        seen: Counter[str] = Counter()
        for source in sources_in(module):
            # A finding's fingerprint has this path, so it is named after what is least likely to change.
            name = source.variable or next((kernel.name for kernel in source.kernels), "source")
            is_header = not re.search("__global__|<<<|::Tensor", source.code)
            self._files[f"{module.path}/{name}_{seen[name]}.{'cuh' if is_header else 'cu'}"] = _File(source)
            seen[name] += 1
        names = {kernel.name: None for file in self._files.values() for kernel in file.source.kernels}
        self._launches = launches_of(reader.project, options, module, names) if names else []
        self._launchers: dict[str, Launch] = {}
        for path, file in self._files.items():
            self._add_lines(path, file)

    def report(self, scanner_for: Callable[[SourceTree, Options], Scanner]) -> Report:
        texts = {path: file.text() for path, file in self._files.items()}
        rest = f"{self._module.path}/rest.h"
        contents = {
            path: text.encode(errors="replace") for path, text in (texts | {rest: self._rest()}).items()
        }
        # NVRTC has no `int64_t`. No other habit is followed, since each string is compiled by itself.
        wide = "int64_t" if self._is_an_extension else "long long"
        options = replace(self._options, cpp_cast=f"static_cast<{wide}>")
        scanner = scanner_for(SourceTree(self._reader.project.tree.root, texts, contents, [rest]), options)
        reports = [scanner.scan(path) for path in texts]
        findings: dict[tuple[Span, str], Finding] = {}
        for found in (self._finding(each) for report in reports for each in report.findings):
            if found:
                findings.setdefault((found.span, found.rule), found)
        return Report(
            findings=tuple(findings.values()),
            left_alone=tuple(
                replace(each, path=self._module.path, span=span)
                for report in reports
                for each in report.left_alone
                if (span := self._span(each.path, each.span))
            ),
            skipped=tuple(self._skipped(each for report in reports for each in report.skipped)),
            unused_ignores=tuple(
                replace(each, path=self._module.path, line=self._line(each.path, each.line), column=1)
                for report in reports
                for each in report.unused_ignores
            ),
            size_names=frozenset().union(*(report.size_names for report in reports)),
            functions=max(sum(report.functions for report in reports) - len(self._launchers), 0),
            entries=tuple(e for report in reports for each in report.entries for e in self._entries(each)),
        )

    def _add_lines(self, path: str, file: _File) -> None:
        """Which strings Python joins is not followed: each sees those without kernels, or else all."""
        source = file.source
        shared = (p for p, other in self._files.items() if not (source.kernels and other.source.kernels))
        file.lines += [_including(p) for p in shared if p != path and path.endswith(".cu")]
        for launch in self._launches:
            for kernel in source.kernels:
                if (kernel.name, len(kernel.parameters)) == (launch.kernel, len(launch.arguments)):
                    self._launchers[name := f"from_python_{len(self._launchers)}"] = launch
                    lines = launcher(name, launch, [source.code[p.start : p.stop] for p in kernel.parameters])
                    for position, line in enumerate(lines, len(kernel.parameters) + 1 - len(lines)):
                        file.lines.append(line)
                        file.added[len(source.line_starts) + len(file.lines)] = launch, kernel, position
                    break

    def _rest(self) -> str:
        """The words of other text that may call a string's functions, whose signatures then stay."""
        module, own = self._module, {n for file in self._files.values() for n in walk(file.source.node)}
        launched = {launch.kernel for launch in self._launches}
        own |= {node.value for node in module.nodes if isinstance(node, ast.Expr)}  # docstrings
        strings = (n.value for n in module.nodes if isinstance(n, ast.Constant) and n not in own)
        variables = filter(None, (file.source.variable for file in self._files.values()))
        users = self._reader.project.users(module, variables, in_tests=True)
        texts = [text for text in strings if isinstance(text, str)]
        lookups = {text for text in texts if (name := KERNEL_NAME.fullmatch(text)) and name[1] in launched}
        words = re.findall(r"\w+", " ".join([*{*texts} - lookups, *(user.text for user in users)]))
        return "\n".join([*map(_including, self._files), *(f"{word};" for word in sorted(set(words)))])

    def _span(self, path: str, span: Span) -> Span | None:
        """None for one in a launcher."""
        file = self._files[path]
        start, end = file.offset(span.line, span.column), file.offset(span.end_line, span.end_column)
        return self._between(file.source, start, end) if end <= len(file.source.text) else None

    def _between(self, source: Source, start: int, end: int) -> Span:
        first = source.chars[min(start, len(source.chars) - 1)].start
        return self._module.span_between(first, source.chars[end - 1].end if end > start else first)

    def _line(self, path: str, line: int) -> int:
        if added := self._files[path].added.get(line):
            return added[0].call.lineno
        span = self._span(path, Span(max(line, 1), 1, max(line, 1), 1))
        return span.line if span else self._files[path].source.node.lineno

    def _prose(self, path: str, text: str) -> str:
        text = re.sub(r"(?<=\bline )\d+", lambda line: str(self._line(path, int(line[0]))), text)
        return re.sub(r"(?<=\.py)/\w+_\d+\.cuh?(?::\d+)?", "", text)

    def _finding(self, found: Finding) -> Finding | None:
        file, home = self._files[found.path], self._module
        if span := self._span(found.path, found.span):
            placed = replace(found, span=span)
            names = "|".join(re.findall(r"\w+", found.expression))
            declared = re.finditer(rf"\w(?=\s+(?:{names})\b)", file.source.code)
            if found.confidence is Confidence.HIGH and not all(
                file.source.chars[d.start()].quote for d in declared
            ):
                guesses = (*found.guesses, "Python fills in the type of an operand")
                placed = replace(placed, confidence=Confidence.MEDIUM, guesses=guesses)
        else:
            _, kernel, position = file.added[found.span.line]
            if position not in range(len(kernel.parameters)):
                return None  # Python computes the grid, and does not wrap
            parameter = kernel.parameters[position]
            span = self._between(file.source, parameter.start, parameter.stop)
            text = " ".join(file.source.code[parameter.start : parameter.stop].split())
            mark = fingerprint(found.rule, found.path, kernel.name, str(position), 0)
            placed = replace(found, span=span, expression=text, function=kernel.name, fingerprint=mark)
            placed = replace(placed, launch=Location(found.path, found.span.line))
        if "torch" not in home.imports and isinstance(placed.threshold, Threshold):
            placed = replace(placed, threshold=_with_array_sizes(placed.threshold))
        if at := placed.launch:
            added = self._files[at.path].added.get(at.line)
            at = Location((added[0].module if added else home).path, self._line(at.path, at.line))
        try:
            edits, reason = self._edits(found.edits), self._prose(found.path, found.unfixable_reason)
        except Declined as declined:
            edits, reason = (), str(declined)
        try:
            guard = self._edits(found.guard) if found.function not in self._launchers else ()
        except Declined:
            guard = ()
        reason = reason or "Python computes it, and the kernel takes 32 bits" * (not edits)
        return replace(placed, path=home.path, launch=at, edits=edits, guard=guard, unfixable_reason=reason)

    def _edits(self, edits: Iterable[Edit]) -> tuple[Edit, ...]:
        return tuple(dict.fromkeys(placed for edit in edits for placed in self._edit(edit)))

    def _edit(self, edit: Edit) -> Iterator[Edit]:
        if (span := self._span(edit.path, edit.span)) is None:
            return  # Python's arithmetic is wide already
        file, at = self._files[edit.path], edit.span
        start, end = file.offset(at.line, at.column), file.offset(at.end_line, at.end_column)
        source = file.source
        chars = source.chars[start : max(end, start + 1)]
        if not all(char.quote for char in chars):
            raise Declined("the fix would change text that Python fills in")
        if any(start in body and hole in body for body in source.bodies for hole in source.open_code):
            raise Declined("Python fills in statements of this function, which may use the widened value")
        is_a_variable = not any(start in body for body in source.bodies) and not _IN_A_HEAD.match(
            source.code, start
        )
        if edit.replacement and is_a_variable and not self._is_an_extension:
            raise Declined("it widens a field or a global, whose layout Python may rely on")
        added, quote = edit.prefix + edit.suffix + edit.replacement, chars[0].quote
        unsafe = "\\" if len(quote) == 3 else f"\\\r\n{quote}"
        if len({char[3:] for char in chars}) > 1 or any(sign in added for sign in unsafe):
            raise Declined("the fix cannot be written in this kind of string")
        twice = {ord(sign): sign * 2 ** chars[0].doubled.count(sign) for sign in chars[0].doubled}
        prefix, suffix, new = (text.translate(twice) for text in (edit.prefix, edit.suffix, edit.replacement))
        yield Edit(self._module.path, span, prefix, suffix, new)
        for kernel in source.kernels:
            for position in (n for n, parameter in enumerate(kernel.parameters) if start in parameter):
                own = [launch for launch in self._launches if launch.kernel == kernel.name]
                namesakes = [
                    k for f in self._files.values() for k in f.source.kernels if k.name == kernel.name
                ]
                if own and len(namesakes) > 1:
                    raise Declined("it widens a parameter of one of several kernels with this name")
                if own or not re.search(rf"\b{kernel.name}\s*(?:<[^;]*)?<<<", source.code):
                    yield from passing_wide(
                        self._reader.project, self._module, self._launches, kernel.name, position
                    )

    def _skipped(self, skipped: Iterable[Skipped]) -> Iterator[Skipped]:
        """A template that this file does not compile may be a code generator's, and need not be C++ yet."""
        for each in skipped:
            file = self._files[each.path]
            if file.added or not file.source.is_template or _COMPILES.search(self._module.text):
                reason = self._prose(each.path, each.reason)
                yield Skipped(self._module.path, reason, self._line(each.path, each.line), each.function)

    def _entries(self, entry: Entry) -> Iterator[Entry]:
        path, launch = self._module.path, self._launchers.get(entry.name)
        functions = tuple(
            dict.fromkeys((path, name) for _, name in entry.functions if name not in self._launchers)
        )
        if launch is None or launch.start is None:
            name, line = launch.kernel if launch else entry.name, self._line(entry.path, entry.line)
            yield replace(entry, name=name, path=path, line=line, functions=functions, users=0)
            return
        for root in self._reader.calls.roots(launch.start):
            own = self._reader.entries[root]
            yield replace(own, functions=own.functions + functions)


def _including(path: str) -> str:
    return f'#include "{path.rpartition("/")[2]}"'


def _with_array_sizes(threshold: Threshold) -> Threshold:
    def spelt(text: str) -> str:
        return text.replace(".numel()", ".size")

    sizes = tuple(replace(size, name=spelt(size.name)) for size in threshold.sizes)
    return replace(
        threshold, condition=spelt(threshold.condition), quantity=spelt(threshold.quantity), sizes=sizes
    )
