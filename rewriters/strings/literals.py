"""The C++ that a Python file's strings hold, with the place in the file of each of its characters."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from rewriters.python.modules import LINE_END, Module

_CPP = re.compile(
    r"__(?:global|device)__|<<<.{1,400}>>>|\b(?:torch|at)::Tensor\b"
    r"|\btypedef .{1,400};|\busing \w+ *=|#define "
)
_OPENING = re.compile(r"""(?:[\s\\]|#.*)*+([a-zA-Z]{0,2})('''|\"\"\"|'|")""")
_ESCAPE = re.compile(r"\\(?:\r\n|N\{[^}]*\}|x..|u.{4}|U.{8}|[0-7]{1,3}|[\r\n\\'\"abfnrtv])")
_FIELD = r"\{\{|\}\}|\{[\w.\[\]]*(?:![rsa])?(?::[^{}\n;]*)?\}"
_PERCENT = r"%%|%(?:\(\w+\))?[-+#0-9.]*[sdifegrux]"
_OTHER_FIELD = r"\$\{[^{}\n]+\}|\$[A-Za-z_]\w*|\{\{ *[A-Za-z_][\w.]* *\}\}|\{%.{0,400}?%\}"
_MARK = re.compile(r"[<@#_{]*[A-Za-z]\w*[>@#}]*")
_COMMENT = re.compile(r'//[^\r\n]*|/\*.*?(?:\*/|\Z)|"(?:\\.|[^"\\\n])*"?', re.S)
_BODY_OR_BRACE = re.compile(r"\)\s*(?:const\s*)?\{|[{}]")
_KERNEL = re.compile(r"__global__(?:[\s\w]|(?<=_)\([^()]*\)){0,400}?\b(?!__)(\w+)\s*\(([^(){};]*)\)\s*\{")


class Char(NamedTuple):
    text: str  # a hole's is what stands in for it
    start: int  # in the file's text
    end: int
    quote: str = ""  # empty for a hole, which Python fills in at run time
    doubled: str = ""  # the signs that are written twice here


class Kernel(NamedTuple):
    name: str
    parameters: tuple[range, ...]


@dataclass(eq=False)
class Source:
    """One string, or a sum of strings. Its text is ASCII, so that its columns are offsets too."""

    node: ast.expr
    variable: str
    chars: list[Char]
    open_code: list[int]  # where Python fills in whole statements

    @cached_property
    def text(self) -> str:
        return "".join(char.text for char in self.chars).encode("ascii", "replace").decode()

    @cached_property
    def code(self) -> str:
        return _COMMENT.sub(lambda found: " " * len(found[0]), self.text)

    @cached_property
    def is_template(self) -> bool:
        return not all(char.quote for char in self.chars)

    @cached_property
    def kernels(self) -> list[Kernel]:
        found = []
        for head in _KERNEL.finditer(self.code):
            listed = re.compile(r"[^,\s](?:<[^<>]*>|[^,])*(?<!\s)").finditer(self.code, *head.span(2))
            found.append(Kernel(head[1], tuple(range(*each.span()) for each in listed)))
        return found

    @cached_property
    def bodies(self) -> list[range]:
        found, depth, start = [], 0, 0
        for sign in _BODY_OR_BRACE.finditer(self.code):
            if depth:
                depth += -1 if sign[0] == "}" else 1
                found += [range(start, sign.end())] * (not depth)
            elif sign[0].startswith(")"):
                depth, start = 1, sign.start()
        return found

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *(end.end() for end in LINE_END.finditer(self.text))]


def sources_in(module: Module) -> list[Source]:
    """In the file's order. Docstrings are left out, and so are pieces whose braces do not match."""
    found = []
    for node, variable in _strings(module.tree):
        parts = _summands(node)
        if _CPP.search("".join(map(_words, parts))):
            chars = [char for part in parts for char in _chars(module, part)]
            source = _filled(node, variable, _with_fields(module, node, variable, chars))
            if source.code.count("{") == source.code.count("}"):
                found.append(source)
    return sorted(found, key=lambda source: source.chars[0].start)


def _strings(tree: ast.AST) -> Iterator[tuple[ast.expr, str]]:
    pending = [(tree, "")]
    while pending:
        node, variable = pending.pop()
        if isinstance(node, ast.expr) and any(map(_words, parts := _summands(node))):
            yield node, variable
            pending += [(part, variable) for part in parts if not _words(part)]
        elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
            if isinstance(node, ast.Assign | ast.AnnAssign):
                variable = getattr(node.targets[0] if isinstance(node, ast.Assign) else node.target, "id", "")
            pending += [(child, variable) for child in ast.iter_child_nodes(node)]


def _summands(node: ast.expr) -> list[ast.expr]:
    parts = []
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        parts.append(node.right)
        node = node.left
    return [node, *reversed(parts)]


def _words(node: ast.expr) -> str:
    if isinstance(node, ast.JoinedStr):
        return " ".join(map(_words, node.values))
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def _chars(module: Module, node: ast.expr) -> Iterator[Char]:
    text, (at, end) = module.text, module.offsets(module.span(node))
    if not _words(node):
        yield Char(_stand_in(module, re.sub(r"^str\((.*)\)$", r"\1", text[at:end])), at, end)
        return
    while opening := _OPENING.match(text, at, end):
        prefix, quote, at = opening[1].lower(), opening[2], opening.end()
        doubled = "{}" * ("f" in prefix)
        while at < end and not text.startswith(quote, at):
            sign, after = text[at], at + 1
            if sign == "\\" and "r" not in prefix and (escape := _ESCAPE.match(text, at)):
                sign, after = ast.literal_eval(f'"""{escape[0]} """')[:-1], escape.end()
            elif sign == "\\" and text[after] in "\\'\"":
                yield Char(sign, at, after, quote, doubled)
                sign, at, after = text[after], after, after + 1
            elif sign in doubled and text[after] == sign:
                after += 1
            elif sign in doubled:
                while after < end and text.count("{", at, after) > text.count("}", at, after):
                    after += 1
                yield Char(_stand_in(module, text[at + 1 : after - 1]), at, after)
                sign = ""
            if sign:
                yield Char(sign, at, after, quote, doubled)
            at = after
        at += len(quote)


def _stand_in(module: Module, expression: str) -> str:
    """The value of a module's constant, or else a name."""
    value = getattr(module.globals.get(expression), "value", None)
    is_plain = type(value) in (int, str) and re.fullmatch(r"[\w ]{1,40}", str(value))
    return str(value) if is_plain and module.bindings[expression] == 1 else _name_for(expression)


def _name_for(hole: str) -> str:
    """Ends in `_`, which no keyword does."""
    return "_".join(re.findall(r"[A-Za-z_]\w*", hole) or ["value"])[:60] + "_"


def _fields_of(module: Module, string: ast.expr, variable: str, text: str) -> tuple[str, str]:
    """The pattern of a template's holes, and the signs that it doubles."""
    if "{{" in text and not re.search("[{}]", re.sub(_FIELD, "", text)):
        return _FIELD, "{}"
    fields, doubled = [_OTHER_FIELD], ""
    for node in module.nodes:
        match node:
            case ast.BinOp(left, ast.Mod()) if left is string or getattr(left, "id", None) == variable:
                fields[0], doubled = _PERCENT, "%"
            case ast.Call(ast.Attribute(attr="replace"), [ast.Constant(str(old)), _]) if _MARK.fullmatch(old):
                fields.append(rf"(?<!\w){re.escape(old)}(?!\w)")
    return "|".join(fields), doubled


def _with_fields(module: Module, string: ast.expr, variable: str, chars: list[Char]) -> list[Char]:
    """The holes of `str.format`, `%`, `str.replace`, `string.Template` and Jinja."""
    text = "".join(char.text if char.quote else "_" for char in chars)
    pattern, doubled = _fields_of(module, string, variable, text)
    chars = [char._replace(doubled=char.doubled + doubled) for char in chars] if doubled else chars
    for field in reversed(list(re.finditer(pattern, text))):
        first, end = chars[field.start()], chars[field.end() - 1].end
        name = field[0] if field[0].isidentifier() else _name_for(field[0])
        is_sign = field[0] in ("{{", "}}", "%%")
        chars[field.start() : field.end()] = [
            first._replace(end=end) if is_sign else Char(name, first.start, end)
        ]
    return chars


def _filled(node: ast.expr, variable: str, chars: list[Char]) -> Source:
    """One character an item. A hole that stands where a statement would is left blank."""
    source, text = Source(node, variable, [], []), "".join(char.text[0] for char in chars)
    for at, char in enumerate(chars):
        if char.quote:
            source.chars.append(char)
            continue
        before, after = text[max(at - 200, 0) : at], text[at + 1 : at + 200]
        begins = re.search(r"(?:^|[\n;{})]|\belse)[ \t]*\Z", before) and not before.rstrip().endswith(
            (*"=(,+-*",)
        )
        if at in (0, len(chars) - 1) or (begins and re.match(r"[ \t]*(?:[\r\n;}]|//|\Z)", after)):
            source.open_code.append(len(source.chars))
            char = char._replace(text=" ")
        source.chars += [char._replace(text=letter) for letter in char.text]
    return source
