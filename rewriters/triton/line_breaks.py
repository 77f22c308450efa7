"""Breaks the long lines of one Python statement at the fewest places, keeping its style."""

import keyword
import re
import tokenize
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

TAB_WIDTH = 4

_UNBREAKABLE_TOKENS = 4  # with the closing bracket: `(tl.int64)`, `[:, None]`
_MOST_BREAKS = 12  # a statement that needs more is generated code
_BY_BINDING = (",", "for if else", "or", "and", "< <= > >= == !=", "|", "^", "&", "<< >>", "+ -", "* / // %")
_RANK = {text: rank for rank, group in enumerate(_BY_BINDING) for text in group.split()}
_AFTER_BRACKET = len(_BY_BINDING)
_ASSIGNMENT = re.compile(r"([-+*/%@&|^]|//|\*\*|<<|>>)?=")
_LAYOUT = ("INDENT", "DEDENT", "NL", "NEWLINE", "COMMENT", "ENDMARKER")


def split_lines(text: str) -> list[str]:
    """With their endings. Unlike `str.splitlines`, only where Python ends a line."""
    return re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", text)


def ending_of(line: str) -> str:
    return line[len(line.rstrip("\r\n")) :]


def width(line: str) -> int:
    text = line.rstrip("\r\n").expandtabs(TAB_WIDTH)
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text if not unicodedata.combining(c))


def tokens_of(lines: Sequence[str]) -> list[tokenize.TokenInfo]:
    plain = (line.rstrip("\r\n") + "\n" for line in lines)
    return list(tokenize.generate_tokens(lambda: next(plain, "")))


def code_tokens(tokens: Sequence[tokenize.TokenInfo]) -> list[tokenize.TokenInfo]:
    return [token for token in tokens if tokenize.tok_name[token.type] not in _LAYOUT]


@dataclass(frozen=True)
class _Break:
    cost: tuple[int, int]  # the bracket depth, then how tightly the operator binds
    head: str
    tail: str


def break_lines(
    lines: Sequence[str], too_long: Collection[int], limit: int, indent_step: str, ending: str
) -> list[list[str]]:
    """Layouts in which the `too_long` rows fit, best first. Added parentheses can change the meaning."""
    long_before = {line for row, line in enumerate(lines) if row not in too_long and width(line) > limit}
    results = []
    for layout in (list(lines), *_parenthesised(lines, indent_step, ending)):
        costs: list[tuple[int, int]] = []
        while len(costs) <= _MOST_BREAKS:
            rows = (row for row, line in enumerate(layout) if width(line) > limit and line not in long_before)
            row = next(rows, None)
            if row is None:
                results.append((max(costs, default=(1, _AFTER_BRACKET)), len(layout), layout))
                break
            fitting = [each for each in _breaks(layout, row, indent_step) if width(each.head) <= limit]
            if not fitting:
                break
            best = min(fitting, key=lambda each: (each.cost, -len(each.head)))
            layout[row : row + 1] = [best.head + ending, best.tail]
            costs.append(best.cost)
    return [layout for *_, layout in sorted(results, key=lambda result: result[:2])]


def _nested(lines: Sequence[str]) -> Iterator[tuple[tokenize.TokenInfo, tuple[int, ...]]]:
    """Each token with the indices of the brackets that are open before it. An f-string is opaque."""
    brackets: list[int] = []
    in_string = 0
    for index, token in enumerate(code_tokens(tokens_of(lines))):
        kind = tokenize.tok_name[token.type]
        yield token, () if in_string else tuple(brackets)
        in_string += kind.endswith("STRING_START") - kind.endswith("STRING_END")
        if kind == "OP" and token.string in ("(", "[", "{"):
            brackets.append(index)
        elif kind == "OP" and token.string in (")", "]", "}"):
            brackets.pop()


def _breaks(lines: Sequence[str], row: int, indent_step: str) -> Iterator[_Break]:
    """Inside brackets: after an opening one or a comma, or before a binary operator."""
    nested = list(_nested(lines))
    tokens = [token for token, _ in nested]
    held = Counter(bracket for _, brackets in nested for bracket in brackets)
    line = lines[row]
    for index, (token, brackets) in enumerate(nested):
        previous = tokens[index - 1]
        if not brackets or not previous.end[0] == token.start[0] == row + 1 or token.string in ")]}":
            continue
        if held[brackets[-1]] <= _UNBREAKABLE_TOKENS:
            continue
        if brackets[-1] == index - 1:
            rank, margin = _AFTER_BRACKET, line[: len(line) - len(line.lstrip())] + indent_step
        elif previous.string == "," or (
            token.string != "," and token.string in _RANK and _is_operand(previous)
        ):
            rank = _RANK["," if previous.string == "," else token.string]
            first_row, first_column = tokens[brackets[-1] + 1].start
            margin = _blank(lines[first_row - 1][:first_column])
        else:
            continue
        tail = margin + line[token.start[1] :]
        if width(tail) < width(line):
            yield _Break((len(brackets), rank), line[: previous.end[1]], tail)


def _is_operand(token: tokenize.TokenInfo) -> bool:
    if token.type == tokenize.OP:
        return token.string in (")", "]", "}")
    return not keyword.iskeyword(token.string) or token.string in ("True", "False", "None")


def _blank(text: str) -> str:
    """White space as wide as `text`, with the same indentation."""
    code = text.lstrip()
    return text[: len(text) - len(code)].rpartition("\f")[2] + " " * width(code)


def _parenthesised(lines: Sequence[str], indent_step: str, ending: str) -> Iterator[list[str]]:
    """With parentheses around the statement's value: first in place, then with the value on a new line."""
    nested = list(_nested(lines))
    words = [token.string if not brackets else "" for token, brackets in nested]
    start = int(keyword.iskeyword(words[0]))
    if words[0] == "for":
        start = words.index("in") + 1
    start = max([start, *(index + 1 for index, word in enumerate(words) if _ASSIGNMENT.fullmatch(word))])
    stop = len(words) - (words[-1] == ":")
    if words[0] == "assert" and "," in words:
        stop = words.index(",")
    if start >= stop:
        return
    (first_row, first_column), (last_row, last_column) = nested[start][0].start, nested[stop - 1][0].end
    begin = len("".join(lines[: first_row - 1])) + first_column
    end = len("".join(lines[: last_row - 1])) + last_column
    text = "".join(lines)
    yield split_lines(f"{text[:begin]}({text[begin:end]}){text[end:]}")
    if first_row == last_row:
        margin = ending + _blank(lines[0][: nested[0][0].start[1]])
        yield split_lines(f"{text[:begin]}({margin}{indent_step}{text[begin:end]}){text[end:]}")
