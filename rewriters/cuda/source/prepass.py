"""Blanks what the grammar cannot read. Every byte keeps its offset, and every line its number."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

MAX_VARIANTS = 16

Range = tuple[int, int]

_SPACES = bytes(byte if byte in b"\r\n" else 32 for byte in range(256))
COMMENT_OR_LITERAL = re.compile(
    rb"""//(?:\\\r?\n|[^\n])* | /\*.*?(?:\*/|\Z)
    | "(?<=R")(\w{0,16})\(.*?(?:\)\1"|\Z) | "(?:\\.|[^"\\\n])*"?
    | '(?<![0-9a-fA-F]')(?:\\.|[^'\\\n]){1,10}'""",
    re.VERBOSE | re.DOTALL,
)
_LONE_RETURN = re.compile(rb"\r(?!\n)")
DIRECTIVE = re.compile(rb"^[ \t]*#[ \t]*(\w*)((?:\\\r?\n|[^\n])*)", re.MULTILINE)
_GUARD = re.compile(rb"\s*#[ \t]*ifndef\s+(\w+)\s*#[ \t]*define\s+\1\b")
_DEFINITION = re.compile(rb"\s*(\w+)(?:\(([^()]*)\))?(.*)", re.DOTALL)
_BRACKET = re.compile(rb"[()]")
_QUALIFIER = re.compile(
    rb"""(?=[_at\[\\])(?: \b(?:
      (?P<call>__launch_bounds__|__attribute__|__align__|__declspec|alignas|_Pragma|__pragma|__cluster_dims__
        |__maxnreg__|__builtin_align__|(?:__asm__|__asm|asm)(?:\s+(?:volatile|__volatile__))?)\s*\(
    | __(?:host|device|global|forceinline|noinline|inline|restrict|grid_constant|managed|tile)__\b
    | __[a-z]+_(?:device_|host_)+(?:inline_)?_(?=\s+\w)
    | __(?:restrict|forceinline|inline)\b
    | template(?<=::template)(?=\s+operator)
    ) | \[\[[\w\s:,()"]*\]\] | \\(?=\r?\n))""",
    re.VERBOSE,
)
_MACRO = re.compile(rb"\b_{0,2}[A-Z](?:[A-Z0-9_]+|[A-Z_]{5,40}[a-z]{1,2})\b")
_QUALIFYING_NAME = re.compile(
    rb"(?:^|_)(?:DEVICE|HOST|(?:FORCE|NO|D)?INLINE|GLOBAL|KERNEL|API|EXPORT|RESTRICT|UNROLL|CONSTEXPR|UNUSED"
    rb"|BOUNDS(?:_\d)?|ALIGN(?:ED|AS)?|CONSTANT|NOEXCEPT|H?DI?|LDS_ADDR|EXTERN|FUNCTION|PREFIX|NODISCARD)_*$"
)
_KEYWORD = re.compile(
    rb"\s*(?:void|static|inline|constexpr|int|float|bool|auto|unsigned|for|if|while|template|typename|struct"
    rb"|class|explicit|using|namespace|return|friend|extern|typedef)\b"
)
_TWO_WORDS = re.compile(rb"\s+(?!const\b)[A-Za-z_][\w:]*(?:\s*<|[\s*&]+[A-Za-z_])")
_WORD = re.compile(rb"\s+[A-Za-z_~]")
_NEXT_BLANK = re.compile(rb"[\r\n]*[ \t]")
_NEXT_STATEMENT = re.compile(rb"[ \t]*\r?\n\s*(?:[A-Za-z_}]|\Z)")
# `dim3 grid(a, b);` and `vector<T> v(n * m);` would be read as declarations of functions.
_CONSTRUCTED = (rb"dim3(?<!\wdim3)(?:\s+const)?", rb"vector<ITEM>", rb"uffer(?<=[bB]uffer)<ITEM>")
_CONSTRUCTIONS = [
    re.compile(k.replace(b"ITEM", rb"[\w\s:*<>,]{1,80}") + rb"\s+\w+\s*\(") for k in _CONSTRUCTED
]
_PARAMETER = re.compile(rb"\w[\s&]+[A-Za-z_]|^\s*$")
# Valid code that the grammar lacks, and what stands in its place.
_FILLINGS = (
    (re.compile(rb"typename(?=\s+\w+(?:<[^;(){}]{0,200}>)?::[\w:\s]{1,200}[({])"), b""),
    (re.compile(rb"typename(?=\s+[\w:]{1,200}<[^;{}]{0,200}>::\w+\{\})"), b""),
    (re.compile(rb"if [A-Z_]{0,40}(?:CONSTEXPR|LIKELY)\w*(?= *\()"), b"if"),
    (re.compile(rb"template(?<=[.>]template)(?= \w+\()"), b""),
    (re.compile(rb"[A-Z][A-Z_]{0,40}(?:_ADDRESS_SPACE(?=\*)|INLINE(?= \{))"), b""),
    (re.compile(rb"Py_(?:BEGIN|END)_ALLOW_THREADS"), b""),
    (re.compile(rb"= ?\{ ?\}(?=\s*[,)])"), b"=0"),
    (re.compile(rb"\*(?=\.\.\. ?\w)"), b""),
    (re.compile(rb"operator(?:\+\+|--)(?=\(\);)"), b"step"),
    (re.compile(rb"__builtin_bit_cast\([\w:\s]+,"), b"bit_cast("),
)
_LONGEST_DISPATCH = 20_000
_PUNCTUATION = re.compile(rb"[(){},;<=]")
_NESTED_DISPATCH = re.compile(rb"\s*[A-Z_]*(?:SWITCH|DISPATCH)\w*\([^\[{]{0,2000};\s*\)")
_LONGEST_CALL_WITH_TYPES = 200
# The grammar takes no such keyword as an argument, so in a macro's arguments `float` becomes `$loat`.
_KEYWORD_TYPES = ["float", "double", "int", "bool", "char", "size_t"]
_KEYWORD_TYPES += [f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_TYPE_ARGUMENT = re.compile(
    rb"(?:[A-Z0-9]\(|,)\s*(?:(?:const|volatile|signed) )?(%s)(?=\s*[,)])(?![\w\s,:]*>)"
    % "|".join(_KEYWORD_TYPES).encode()
)
_QUALIFIED_ARGUMENT = re.compile(rb"(?:const|volatile|signed)(?= \w+,)")
_ELSE_OR_CALL = re.compile(rb"\s+(?:(?:else|break|default)\b|(?:[A-Z][A-Z0-9_]+|__sync\w+)\()")
_CALL_OR_ELSE = re.compile(rb"\s*(?:(else)\b|_{0,2}[A-Z]\w+(?=\())")
_COUNTER_AND_END = re.compile(rb"\([a-z]\w*,[^,]+\)")
_LOOP = re.compile(rb"\s*\{")
_KERNEL_HEAD = re.compile(r"__global__\s+void\s+(\w+)\s*(\([^(){};]*\))$")


@dataclass(frozen=True)
class Macro:
    parameters: tuple[str, ...] | None  # None for one that takes no arguments
    body: str
    offset: int
    is_default: bool = False  # under `#ifndef` of its own name, so the build may give another


@dataclass
class _Arm:
    start: int
    end: int = 0
    dead: bool = False
    lacks: str = ""  # the macro of its `#ifndef`
    shown: bool = False
    groups: list[list[_Arm]] = field(default_factory=list)

    def pending(self) -> bool:
        """Whether it, or an arm inside it, is in no variant yet."""
        return not self.dead and (not self.shown or any(arm.pending() for g in self.groups for arm in g))


@dataclass(frozen=True)
class Variant:
    """The file with one arm of each `#if`."""

    text: bytes
    new: tuple[Range, ...]  # the arms that no earlier variant has


@dataclass(frozen=True)
class Prepared:
    code: bytes  # without comments and the insides of literals, and otherwise as written
    variants: tuple[Variant, ...]
    macros: dict[str, list[Macro]]
    always: bytes  # the code and the `#include` lines that no condition but an include guard encloses
    complete: bool  # false where some arm is in no variant


def blanked(text: bytes) -> bytes:
    return text.translate(_SPACES)


def without_comments(source: bytes) -> bytes:
    def blank(match: re.Match[bytes]) -> bytes:
        text = match[0]
        if text.startswith(b"/"):
            return blanked(text).replace(b" \n", b"\\\n") if b"\\\n" in text else blanked(text)
        if match[1] is not None:
            return b'"(' + blanked(text[2:-2]) + b')"' if len(text) > 3 else text
        return text if len(text) < 3 or text[0] == ord("'") else b'"' + _string_filling(text[1:-1]) + b'"'

    return COMMENT_OR_LITERAL.sub(blank, _LONE_RETURN.sub(b"\n", source).replace(b"\xef\xbb\xbf", b"   "))


def _string_filling(inside: bytes) -> bytes:
    return blanked(inside).replace(b" \r\n", b"\\\r\n").replace(b" \n", b"\\\n")


def prepare(source: bytes) -> Prepared:
    code = without_comments(source)
    text = bytearray(code)
    macros: dict[str, list[Macro]] = {}
    always = bytearray(code)
    root = _Arm(0, len(code))
    open_arms = [root]
    for match in DIRECTIVE.finditer(code):
        text[match.start() : match.end()] = blanked(match[0])
        word, rest = match[1], match[2]
        end = match.start() + len(match[0].rstrip()) if word == b"include" else match.start()
        always[match.start() : match.end()] = source[match.start() : end] + blanked(code[end : match.end()])
        if word == b"define" and (definition := _DEFINITION.match(rest.replace(b"\\\r\n", b"\\\n"))):
            name, listed, body = (part.decode("latin-1") for part in definition.groups(b""))
            parameters = None if definition[2] is None else tuple(re.findall(r"[\w.]+", listed))
            macro = Macro(
                parameters, body.replace("\\\n", " ").strip(), match.start(), name == open_arms[-1].lacks
            )
            macros.setdefault(name, []).append(macro)
        elif word in (b"if", b"ifdef", b"ifndef"):
            arm = _Arm(match.end(), len(code), dead=rest.strip() == b"0")
            arm.lacks = rest.strip().decode("latin-1") * (word == b"ifndef")
            open_arms[-1].groups.append([arm])
            open_arms.append(arm)
        elif word.startswith((b"el", b"endif")) and len(open_arms) > 1:
            open_arms.pop().end = match.start()
            if word != b"endif":
                open_arms[-1].groups[-1].append(arm := _Arm(match.end(), len(code)))
                open_arms.append(arm)
    guard = root.groups[0][0] if root.groups and _GUARD.match(code) else root
    for arm in (
        arm for outer in (root, guard) for group in outer.groups for arm in group if arm is not guard
    ):
        always[arm.start : arm.end] = blanked(code[arm.start : arm.end])
    _write_heads_out(text, macros)
    _end_launches(text, macros)
    _blank_own_qualifiers(text, macros)
    readable = plain(bytes(text))
    variants: list[Variant] = []
    while root.pending() and len(variants) < MAX_VARIANTS:
        variants.append(_next_variant(readable, root))
    return Prepared(code, tuple(variants), macros, bytes(always), complete=not root.pending())


def _write_heads_out(text: bytearray, macros: dict[str, list[Macro]]) -> None:
    """`DEFINE(name, ...) {` gets the parameters of the kernel that the macro declares, if they fit there."""
    for name, (macro, *others) in macros.items():
        head = _KERNEL_HEAD.search(macro.body) if macro.parameters and not others else None
        if head and macro.parameters and head[1] == macro.parameters[0]:
            listed = re.sub(r"\b[A-Z_]{3,}\b ", "", head[2]).encode("latin-1")
            for use in re.finditer(
                rb"\b%s\(\s*(\w+)([^(){};\n]*\))\s*\{" % name.encode("latin-1"), bytes(text)
            ):
                if len(listed) <= len(use[2]) and len(name) >= 4:
                    text[use.start() : use.start(1)] = b"void" + blanked(
                        use[0][4 : use.start(1) - use.start()]
                    )
                    text[use.start(2) : use.end(2)] = listed.ljust(len(use[2]))


def _end_launches(text: bytearray, macros: dict[str, list[Macro]]) -> None:
    """A macro that launches a kernel and takes no arguments gets the semicolon that it lacks."""
    for name, (macro, *_) in macros.items():
        if macro.parameters is None and "<<<" in macro.body:
            for use in re.finditer(rb"[ \t](%s)(?=\s+[\w}])" % name.encode("latin-1"), bytes(text)):
                text[use.start() : use.end()] = use[1] + b";"


def _blank_own_qualifiers(text: bytearray, macros: dict[str, list[Macro]]) -> None:
    """Whatever its name, a macro that stands for `noexcept` or for nothing hides no code."""
    for name, definitions in macros.items():
        bodies = {each.body if each.parameters is None else None for each in definitions}
        if "noexcept" in bodies and bodies <= {"noexcept", ""}:
            text[:] = re.sub(rb"\b%s\b" % name.encode("latin-1"), b" " * len(name), text)


def _next_variant(readable: bytes, root: _Arm) -> Variant:
    text, new, pending = bytearray(readable), [], [root]
    while pending:
        arm = pending.pop()
        if not arm.shown:
            new.append((arm.start, arm.end))
        arm.shown = True
        for group in arm.groups:
            live = [other for other in group if not other.dead]
            chosen = next((other for other in live if other.pending()), live[0] if live else None)
            for other in group:
                if other is chosen:
                    pending.append(other)
                else:
                    text[other.start : other.end] = blanked(readable[other.start : other.end])
    return Variant(bytes(text), tuple(new))


def restored(argument: str) -> str:
    """A macro's argument as it was written."""
    return next((kind for kind in _KEYWORD_TYPES if argument == f"${kind[1:]}"), argument)


def plain(code: bytes) -> bytes:
    """Without qualifiers, attributes and the macros that stand for them."""
    text = bytearray(code)
    closing = _closing_brackets(code)
    for match in _QUALIFIER.finditer(code):
        end = closing.get(match.end() - 1, match.end() - 1) + 1 if match["call"] else match.end()
        text[match.start() : end] = blanked(code[match.start() : end])
    for offset, replacement in list(_repairs(bytes(text), closing)):
        text[offset : offset + len(replacement)] = replacement
    return bytes(text)


def _closing_brackets(code: bytes) -> dict[int, int]:
    closing, opened = {}, []
    for match in _BRACKET.finditer(code):
        if match[0] == b"(":
            opened.append(match.start())
        elif opened:
            closing[opened.pop()] = match.start()
    return closing


def _repairs(code: bytes, closing: dict[int, int]) -> Iterator[tuple[int, bytes]]:
    for match in _MACRO.finditer(code):
        yield from _macro_repair(code, match, closing)
    for match in re.finditer(rb"decltype\(", code):  # `decltype(a){}` makes an object
        if (end := closing.get(match.end() - 1)) and code[end + 1 : end + 3] in (b"{}", b"()"):
            yield match.start(), b"unknown" + blanked(code[match.start() + 7 : end + 1])
    for match in (match for pattern in _CONSTRUCTIONS for match in pattern.finditer(code)):
        start = match.end() - 1
        end = closing.get(start)
        if end and code[end + 1 : end + 2] in (b";", b",") and not _PARAMETER.search(code[start + 1 : end]):
            yield from ((start, b"{"), (end, b"}"))
    for pattern, filling in _FILLINGS:
        for match in pattern.finditer(code):
            yield match.start(), filling + blanked(match[0][len(filling) :])


def _macro_repair(
    code: bytes, match: re.Match[bytes], closing: dict[int, int]
) -> Iterator[tuple[int, bytes]]:
    start, end = match.span()
    called = end in closing
    end = closing[end] + 1 if called else end
    if called and re.search(b"SWITCH|DISPATCH", match[0]) and (block := list(_as_block(code, start, end))):
        yield from block
        return
    if called and code[max(start - 4, 0) : start].lstrip() == b"if ":
        yield start, blanked(match[0])  # the macro brings the brackets, and its arguments are the condition
        return
    if called and (qualifier := _QUALIFIED_ARGUMENT.match(code, match.end() + 1)):
        yield qualifier.start(), blanked(qualifier[0])
    if called:
        last = min(end, start + _LONGEST_CALL_WITH_TYPES)
        yield from ((found.start(1), b"$") for found in _TYPE_ARGUMENT.finditer(code, start, last))
    if code[end : end + 1] not in (b" ", b"\t", b"\r", b"\n"):
        return
    qualifies = bool(_QUALIFYING_NAME.search(match[0]) and _WORD.match(code, end))
    if qualifies and not called and len(match[0]) > 2:
        yield start, blanked(match[0])
        return
    before = code[max(start - 400, 0) : start].rstrip()[-1:]
    starts_statement = before in (b"", b";", b"{", b"}", b")")
    if called and before == b"}":
        yield from _without_else(code, end, closing)
    if called and before in (b"(", b",") and _WORD.match(code, end) and code[end - 2 : end] == b"))":
        yield start, blanked(code[start:end])  # it stands for a cast
    follows_label = before == b":" or code[max(start - 400, 0) : start].rstrip().endswith(b"else")
    ends = _NEXT_STATEMENT.match(code, end) or _ELSE_OR_CALL.match(code, end)
    ends = ends or (_LOOP.match(code, end) if b"CHECK" in match[0] else None)
    loops = b"_LOOP" in match[0] or (len(match[0]) > 4 and _COUNTER_AND_END.fullmatch(code, match.end(), end))
    if (
        called
        and starts_statement
        and loops
        and (_LOOP.match(code, end) or (b"_LOOP" in match[0] and _WORD.match(code, end)))
        and code[start - 1 : start] in b" \t"
    ):
        yield start, b"while" + blanked(match[0][5:])
    elif called and (starts_statement or follows_label) and not qualifies and ends:
        # The arguments may be code, so the macro stays, and gets the semicolon that it lacks.
        if space := _NEXT_BLANK.match(code, end):
            yield space.end() - 1, b";"
        elif not re.search(rb"[{*]", code[start:end]):  # or else it stays an error, and is listed
            yield start, (b";" if follows_label else b" ") + blanked(code[start + 1 : end])
    elif qualifies and called:
        yield start, blanked(code[start:end])
    elif len(match[0]) > 3 and (starts_statement or before in (b">", b":")):
        alone = starts_statement and b"_" in match[0] and _NEXT_STATEMENT.match(code, end)
        if _KEYWORD.match(code, end) or _TWO_WORDS.match(code, end) or alone:
            yield start, blanked(code[start:end])


def _without_else(code: bytes, end: int, closing: dict[int, int]) -> Iterator[tuple[int, bytes]]:
    """In `if (a) {} CASE(1) CASE(2) else {}` each macro is an `else if`. They are read as statements."""
    while found := _CALL_OR_ELSE.match(code, end):
        if found[1]:
            yield found.start(1), blanked(found[1])
            return
        end = closing.get(found.end(), len(code)) + 1


def _as_block(code: bytes, start: int, end: int) -> Iterator[tuple[int, bytes]]:
    """`DISPATCH(type, T, first(); second();)` becomes a block of its statements."""
    if end - start > _LONGEST_DISPATCH:
        return
    opening, depth, header = code.index(b"(", start), 0, True
    first = opening
    for mark in _PUNCTUATION.finditer(code, opening + 1, end - 1):
        depth += (mark[0] in b"({") - (mark[0] in b")}")
        header &= bool(depth) or mark[0] not in b"<=}"
        if not depth and header and mark[0] == b",":
            first = mark.start()
        elif not depth and mark[0] == b";":
            break
    else:
        if not _NESTED_DISPATCH.match(code, first + 1):
            return
    yield start, b"{" + blanked(code[start + 1 : first + 1])
    yield end - 1, b";}" if code[end : end + 1] == b";" else b"}"
