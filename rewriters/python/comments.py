"""Reads the ignore comments of a Python file."""

import ast
import io
import tokenize
from collections.abc import Iterable, Sequence

from rewriters.ignores import Comment, Ignores, Scope

_NO_CODE = (tokenize.NL, tokenize.INDENT, tokenize.DEDENT, tokenize.ENDMARKER)


def ignores_in(lines: Sequence[str], functions: Iterable[ast.FunctionDef]) -> Ignores:
    comments, statements = [], [list[int]()]
    for token in tokenize.generate_tokens(io.StringIO("\n".join(lines)).readline):
        if token.type == tokenize.COMMENT:
            comments.append(Comment(token.start[0], token.start[1] + 1, token.string))
        elif token.type == tokenize.NEWLINE:
            statements.append([])
        elif token.type not in _NO_CODE:
            statements[-1] += (token.start[0], token.end[0])
    ends = {each[0]: each[-1] for each in statements if each}
    scopes = []
    for node in functions:
        first, last = min([node.lineno, *(d.lineno for d in node.decorator_list)]), node.end_lineno or 0
        scopes.append(Scope(node.name, range(first, ends.get(node.lineno, 0) + 1), range(first, last + 1)))
    return Ignores(comments, [each for each in statements if each], scopes, lines)
