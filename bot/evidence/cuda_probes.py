"""Makes a C++ compiler say how wide a product is, and reads what nvcc prints."""

import re
from collections.abc import Collection, Mapping, Sequence

from rewriters.cuda.files import HEADER_SUFFIXES, SUFFIXES
from rewriters.cuda.rewriting import rewritten
from rewriters.findings import Edit, Finding
from rewriters.sources import SourceTree, UnreadableSource

# One of the two assertions fails wherever the product is instantiated, in host or device code.
_PROBE = """\
template <class T> INT64BOT_ANYWHERE constexpr T int64bot_product{number}(T value) {{
  static_assert(sizeof(T) >= 8, "int64bot product {number} has 32 bits");
  static_assert(sizeof(T) < 8, "int64bot product {number} has 64 bits");
  return value;
}}
struct int64bot_last{number} {{}};
template <class T> INT64BOT_ANYWHERE constexpr T operator*(T value, int64bot_last{number}) {{
  return int64bot_product{number}(value);
}}
"""
_PREAMBLE = """\
#ifdef __CUDACC__
#define INT64BOT_ANYWHERE __host__ __device__
#else
#define INT64BOT_ANYWHERE
#endif
"""
_ANSWER = re.compile(r"static assertion failed\b.*int64bot product (\d+) has (\d+) bits")
_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*["<](?:[^">\n]*/)?([^">/\n]+)[">]', re.M)
_ENTRY = re.compile(
    r"Compiling entry function '(\w+)'.*?(\d+) bytes spill stores.*?Used (\d+) registers", re.S
)


def probe_header(count: int) -> str:
    return _PREAMBLE + "".join(_PROBE.format(number=number) for number in range(count))


def probed(tree: SourceTree, findings: Sequence[Finding], fixes: Collection[Edit]) -> dict[str, bytes]:
    """The files with each finding's product in its probe, and with these fixes."""
    probes = (edit for n, finding in enumerate(findings) for edit in _probes(finding, n, fixed=bool(fixes)))
    edits = sorted({*probes, *fixes})
    paths = dict.fromkeys(edit.path for edit in edits)
    return {p: rewritten(p, tree.read(p), [edit for edit in edits if edit.path == p], None) for p in paths}


def _probes(finding: Finding, number: int, *, fixed: bool) -> list[Edit]:
    end = finding.span.end_line, finding.span.end_column
    replaced = [edit for edit in finding.edits if fixed and edit.replacement and edit.path == finding.path]
    for edit in replaced:
        # `cast(a * b)` became `cast(a) * b`, so only the product's end is known.
        if (edit.span.line, edit.span.column) < end < (edit.span.end_line, edit.span.end_column):
            return [Edit(edit.path, edit.span, suffix=f" * int64bot_last{number}()")]
    # Where a variable must stay 32-bit, the fix repeats its product at the use.
    spans = [edit.span for edit in replaced if "*" in edit.replacement] or [finding.span]
    return [Edit(finding.path, span, f"int64bot_product{number}(", ")") for span in spans]


def widths_in(diagnostics: str) -> dict[int, set[int]]:
    found: dict[int, set[int]] = {}
    for number, bits in _ANSWER.findall(diagnostics):
        found.setdefault(int(number), set()).add(int(bits))
    return found


def resources_in(diagnostics: str, function: str) -> tuple[int, int] | None:
    """The most registers and spilled bytes among a kernel's instantiations, from `ptxas -v`."""
    name = function.rpartition("::")[2]
    used = [
        (int(registers), int(spilled))
        for symbol, spilled, registers in _ENTRY.findall(diagnostics)
        if symbol == name or f"{len(name)}{name}" in symbol
    ]
    return (max(each[0] for each in used), max(each[1] for each in used)) if used else None


def includers(tree: SourceTree) -> dict[str, list[str]]:
    """For a file's name, the files that include something of that name."""
    found: dict[str, list[str]] = {}
    for path in (path for path in (*tree.paths, *tree.others) if path.endswith(SUFFIXES)):
        try:
            for name in set(_INCLUDE.findall(tree.read(path))):
                found.setdefault(name.decode(errors="replace"), []).append(path)
        except UnreadableSource:
            continue
    return found


def units_with(path: str, included_by: Mapping[str, Sequence[str]]) -> list[str]:
    """The translation units that hold a file, the nearest first."""
    reached = [path]
    for file in reached:
        reached += [other for other in included_by.get(file.rpartition("/")[2], ()) if other not in reached]
    return [file for file in reached if not file.endswith(HEADER_SUFFIXES)]
