"""A function's statements with the names that each reads and writes, read from the text and with no types."""

from __future__ import annotations

import re
from bisect import bisect_right
from dataclasses import dataclass, field

from rewriters.cuda.source.project import Project
from rewriters.cuda.source.syntax import Syntax, child, declarator, matches
from rewriters.cuda.source.units import Function

EXITS = ("return_statement", "break_statement", "continue_statement", "throw_statement", "goto_statement")
LOOPS = ("for_statement", "while_statement", "do_statement", "for_range_loop")
BRANCHES = ("if_statement", "switch_statement")
WORD = re.compile(rb"\b[A-Za-z_]\w*")

_SIMPLE = ("declaration", "expression_statement", "alias_declaration", "type_definition")
_STATEMENTS = f"[{' '.join(f'({kind})' for kind in (*_SIMPLE, *EXITS, *LOOPS, *BRANCHES))}] @it"
MACRO_LOOP = re.compile(rb"while\s*\(\s*(\w+)\s*,")
_MACRO_CALL = re.compile(rb"\b([A-Z][A-Z0-9_]+)\(")  # a header's launch macro may read the caller's variables
_LAUNCH = re.compile(rb"<<<|LaunchKernel")
_GIVES_A_VALUE = re.compile(rb"[=({\[]")
_WRITTEN = re.compile(
    rb"\b(\w++)(?:\s*+(?:\.|->)\s*+\w++)*+\s*+(?:(?:[-+*/%|&^]|<<|>>)?=(?!=)|\+\+|--)"
    rb"|(?:\+\+|--|[(,]\s*&)\s*(\w+)"
)


@dataclass(eq=False, slots=True)
class Step:
    """One statement, without the statements inside it."""

    syntax: Syntax
    kind: str
    parent: Step | None
    children: list[Step] = field(default_factory=list)
    text: bytes = b""
    words: set[bytes] = field(default_factory=set)
    writes: set[bytes] = field(default_factory=set)


class Outline:
    def __init__(self, function: Function, project: Project) -> None:
        self.steps: list[Step] = []
        self.readers: dict[bytes, list[Step]] = {}
        self.writers: dict[bytes, list[Step]] = {}
        self.lambdas: dict[bytes, list[Step]] = {}  # the declarations that hold one, by name
        if function.body is None:
            return
        around: list[tuple[int, Step]] = []
        for node in matches(function.body, _STATEMENTS):
            while around and around[-1][0] <= node.start_byte:
                around.pop()
            step = Step(node, node.type, around[-1][1] if around else None)
            if step.parent:
                step.parent.children.append(step)
            around.append((node.end_byte, step))
            self.steps.append(step)
        code, origin = function.body.text or b"", function.body.start_byte
        unset: set[bytes] = set()  # declared with no value, which a call may then give by reference
        for step in self.steps:
            step.text = _own_text(step, code, origin)
            step.words = function.place.unit.with_macro_words(set(WORD.findall(step.text)))
            for name in _MACRO_CALL.findall(step.text) if not function.on_device else ():
                for macro in project.macro(function.place.unit, name.decode()):
                    step.words.update(
                        WORD.findall(macro.body.encode("latin-1")) if "<<<" in macro.body else ()
                    )
            step.writes = _writes(step)
            if step.kind == "declaration" and not _GIVES_A_VALUE.search(step.text):
                unset |= step.writes
            elif step.kind == "expression_statement" and not step.writes and not _LAUNCH.search(step.text):
                step.writes = step.words & unset
            for word in step.words:
                self.readers.setdefault(word, []).append(step)
            for word in step.writes:
                self.writers.setdefault(word, []).append(step)
                if step.children and step.kind == "declaration":
                    self.lambdas.setdefault(word, []).append(step)

    def holding(self, node: Syntax) -> Step | None:
        """The innermost statement around a node."""
        at = bisect_right(self.steps, node.start_byte, key=lambda step: step.syntax.start_byte)
        step = self.steps[at - 1] if at else None
        while step and step.syntax.end_byte <= node.start_byte:
            step = step.parent
        return step


def _own_text(step: Step, code: bytes, origin: int) -> bytes:
    start, pieces = step.syntax.start_byte - origin, []
    for inner in step.children:
        pieces.append(code[start : inner.syntax.start_byte - origin])
        start = inner.syntax.end_byte - origin
    return b" ".join([*pieces, code[start : step.syntax.end_byte - origin]])


def _writes(step: Step) -> set[bytes]:
    node = step.syntax
    if step.kind == "alias_declaration":
        cores = [child(node, "name")]
    elif step.kind == "while_statement" and (counter := MACRO_LOOP.match(step.text)):
        return {counter[1]}
    elif step.kind in ("declaration", "type_definition", "for_range_loop"):
        cores = [declarator(part).core for part in node.children_by_field_name("declarator")]
    else:
        cores = []
    declared = {word for core in cores if core for word in WORD.findall(core.text or b"")}
    return declared | {target or stepped for target, stepped in _WRITTEN.findall(step.text)}
