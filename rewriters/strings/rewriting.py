"""Applies the edits of a Python file's CUDA strings and of its Triton code, and checks the result."""

import ast
from collections.abc import Sequence
from dataclasses import replace

from rewriters.findings import BadPatch, Edit
from rewriters.python.editing import editable, spliced, with_text
from rewriters.python.files import holds_cuda
from rewriters.python.modules import Module, walk
from rewriters.strings.literals import Source, sources_in
from rewriters.triton import rewriting as triton


def rewritten(path: str, source: bytes, edits: Sequence[Edit], line_limit: int | None) -> bytes:
    if not holds_cuda(source):
        return triton.rewritten(path, source, edits, line_limit)
    module = editable(path, source)
    strings = [module.offsets(module.span(each.node)) for each in sources_in(module)]
    # Triton's edits only put text around an operand.
    own = [e for e in edits if e.replacement or any(a <= module.offsets(e.span)[0] < b for a, b in strings)]
    casts = [edit for edit in edits if edit not in own]
    if casts:
        return _with_casts(module, own, casts, line_limit)
    after = with_text(module, _wrapped(module, with_text(module, spliced(module, own)), line_limit))
    if _outline(after) != _outline(module):
        raise BadPatch("the patch changes Python code around the CUDA source")
    return after.text.encode(module.encoding)


def _with_casts(module: Module, own: Sequence[Edit], casts: Sequence[Edit], line_limit: int | None) -> bytes:
    """The strings go first. Triton's functions lie outside them, so their edits only move by whole lines."""
    source = module.text.encode(module.encoding)
    source = rewritten(module.path, source, own, line_limit) if own else source
    pairs = list(zip(module.functions, Module(module.path, source).functions, strict=True))

    def moved(edit: Edit) -> Edit:
        at = edit.span
        shift = [new.lineno - old.lineno for old, new in pairs if old.lineno <= at.line][-1]
        return replace(edit, span=replace(at, line=at.line + shift, end_line=at.end_line + shift))

    return triton.rewritten(module.path, source, list(map(moved, casts)), line_limit)


def _wrapped(before: Module, after: Module, limit: int | None) -> str:
    """Only a plain string in triple quotes takes a line break wherever C++ does."""
    from rewriters.cuda.rewriting import wrapped

    text = after.text
    for old, new in reversed(list(zip(sources_in(before), sources_in(after), strict=False))):
        if limit is not None and _is_verbatim(old, before) and _is_verbatim(new, after):
            lines = old.text.encode().splitlines(keepends=True)
            broken = wrapped(lines, new.text.encode(), limit).decode()
            text = text[: new.chars[0].start] + broken + text[new.chars[-1].end :]
    return text


def _is_verbatim(source: Source, module: Module) -> bool:
    first, last = source.chars[0], source.chars[-1]
    return len(first.quote) == 3 and module.text[first.start : last.end] == source.text


def _outline(module: Module) -> list[object]:
    """All of the file but its CUDA text, and the width of the integers that it passes."""
    sources = sources_in(module)
    inside = {node for source in sources for node in walk(source.node)}
    holes = [module.text[c.start : c.end] for source in sources for c in source.chars if not c.quote]
    kept = [node.value for node in module.nodes if isinstance(node, ast.Constant) and node not in inside]
    return [len(sources), *holes, *kept, *((type(node), getattr(node, "id", "")) for node in module.nodes)]
