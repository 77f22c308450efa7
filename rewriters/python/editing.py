"""What the fixes of a Python file have in common: its text comes back as it went in, but for the edits."""

from collections.abc import Sequence

from rewriters.findings import BadPatch, Edit
from rewriters.python.modules import Module
from rewriters.sources import UnreadableSource


def editable(path: str, source: bytes) -> Module:
    module = Module(path, source)
    if module.text.encode(module.encoding) != source:
        raise BadPatch("the file's encoding does not give its bytes back")
    return module


def with_text(module: Module, text: str) -> Module:
    try:
        return Module(module.path, text.encode(module.encoding))
    except UnreadableSource as error:
        raise BadPatch(f"the patched file does not parse ({error})") from error


def spliced(module: Module, edits: Sequence[Edit]) -> str:
    splices = []
    for edit in edits:
        if edit.span.end_line > len(module.lines):
            raise BadPatch("the file has changed since it was analysed")
        start, end = module.offsets(edit.span)
        # Where edits meet, inner ones close first, then outer ones open, and a replacement comes last.
        splices += [(start, 1, -end, start, edit.prefix), (end, 0, -start, end, edit.suffix)]
        splices += [(start, 2, 0, end, edit.replacement)] if edit.replacement else []
    pieces, done = [], 0
    for start, _, _, end, new in sorted(splices):
        if start < done:
            raise BadPatch("two of the file's fixes change the same text")
        pieces += [module.text[done:start], new]
        done = end
    return "".join([*pieces, module.text[done:]])
