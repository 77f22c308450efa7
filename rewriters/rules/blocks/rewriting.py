"""Applies the edits of the rules for blocks, and checks that only masks and ranges changed."""

import ast
import re
from collections.abc import Sequence

from rewriters.findings import BadPatch, Edit
from rewriters.python.editing import editable, spliced, with_text
from rewriters.python.modules import LINE_END
from rewriters.rules.blocks.syntax import called
from rewriters.triton.wrapping import wrap_changed_statements

_PADDED_SIZE = re.compile(r"\w+_padded_*: [\w.]+ = triton\.next_power_of_2\(", re.IGNORECASE)


def rewritten(path: str, source: bytes, edits: Sequence[Edit], line_limit: int | None) -> bytes:
    module = editable(path, source)
    text = spliced(module, edits)
    if not _only_grew(module.tree, with_text(module, text).tree):
        raise BadPatch("the patch changes more than masks and ranges")
    if line_limit is not None:
        with_new_lines = spliced(module, [edit for edit in edits if LINE_END.search(edit.prefix)])
        if len(LINE_END.findall(with_new_lines)) == len(LINE_END.findall(text)):
            text = wrap_changed_statements(with_new_lines, text, line_limit)
    return text.encode(module.encoding)


def _only_grew(old: object, new: object) -> bool:
    """Equal, but for a term added to a compared side, a narrower mask, an `other`, or a padded extent."""
    if isinstance(old, list) and isinstance(new, list):
        kept = [item for item in new if not _is_padded_size(item)] if len(new) > len(old) else new
        return len(old) == len(kept) and all(_only_grew(a, b) for a, b in zip(old, kept, strict=True))
    if not isinstance(old, ast.AST) or type(old) is not type(new):
        return type(old) is type(new) and old == new
    if isinstance(old, ast.Compare) and isinstance(new, ast.Compare) and len(old.ops) == len(new.ops) == 1:
        sides = zip((old.left, *old.comparators), (new.left, *new.comparators), strict=True)
        same_test = type(old.ops[0]) is type(new.ops[0])
        return same_test and all(_only_grew(a, b) or _has_one_more_term(a, b) for a, b in sides)
    if isinstance(old, ast.Call) and isinstance(new, ast.Call) and ast.dump(old.func) == ast.dump(new.func):
        if called(old) == "arange":
            return _only_grew(old.args[:1], new.args[:1])
        if called(old) in ("load", "store") or called(old).startswith("atomic_"):
            return _only_masked(old, new)
    return all(_only_grew(getattr(old, name, None), getattr(new, name, None)) for name in old._fields)


def _is_padded_size(statement: object) -> bool:
    return isinstance(statement, ast.AnnAssign) and bool(_PADDED_SIZE.match(ast.unparse(statement)))


def _has_one_more_term(old: ast.expr, new: ast.expr) -> bool:
    def terms(node: ast.expr) -> list[object]:
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
            return [*terms(node.left), type(node.op), ast.dump(node.right)]
        return [ast.dump(node)]

    added = terms(new)
    return added[1:2] == [ast.Add] and added[2:] == terms(old)


def _only_masked(old: ast.Call, new: ast.Call) -> bool:
    def parts(call: ast.Call) -> dict[object, ast.expr]:
        at = 1 if called(call) == "load" else 2
        placed: dict[object, ast.expr] = {
            "mask" if position == at else position: arg for position, arg in enumerate(call.args)
        }
        return {**placed, **{keyword.arg: keyword.value for keyword in call.keywords}}

    before, after = parts(old), parts(new)
    if not before.keys() <= after.keys() <= {*before, "mask", "other"}:
        return False
    for key, part in before.items():
        now = after[key]
        while not _only_grew(part, now):
            if key != "mask" or not isinstance(now, ast.BinOp) or not isinstance(now.op, ast.BitAnd):
                return False
            now = now.left
    return True
