"""Makes a C++ compiler say how wide a product is."""

import re
from collections.abc import Collection, Sequence

from rewriters.cuda.rewriting import rewritten
from rewriters.findings import Edit, Finding, together
from rewriters.sources import SourceTree

# One of the two assertions fails wherever the product is instantiated, in host or device code.
_PROBE = """\
template <class T> INT64BOT_ANYWHERE constexpr T int64bot_width{number}(T value) {{
  static_assert(sizeof(T) >= 8, "int64bot product {number} has 32 bits");
  static_assert(sizeof(T) < 8, "int64bot product {number} has 64 bits");
  return value;
}}
struct int64bot_receiver{number} {{
  template <class T> INT64BOT_ANYWHERE constexpr operator T() const {{ return int64bot_width{number}(T()); }}
}};
template <class T> INT64BOT_ANYWHERE constexpr {type} int64bot_product{number}(T value) {{ return {value}; }}
struct int64bot_last{number} {{}};
template <class T> INT64BOT_ANYWHERE constexpr {type} operator*(T value, int64bot_last{number}) {{
  return {value};
}}
"""
_PREAMBLE = "#ifdef __CUDACC__\n#define {0} __host__ __device__\n#else\n#define {0}\n#endif\n"
_ANSWER = re.compile(r"static assertion failed\b.*int64bot product (\d+) has (\d+) bits")


def probe_header(count: int, received: Collection[int]) -> str:
    """For the numbers in `received`, the width is that of the type to which the value is converted."""
    return _PREAMBLE.format("INT64BOT_ANYWHERE") + "".join(
        _PROBE.format(number=n, type=f"int64bot_receiver{n}", value="{}")
        if n in received
        else _PROBE.format(number=n, type="T", value=f"int64bot_width{n}(value)")
        for n in range(count)
    )


def probed(tree: SourceTree, findings: Sequence[Finding], fixes: Collection[Edit]) -> dict[str, bytes]:
    """The files with each finding's product in its probe, and with these fixes."""
    probes = (edit for n, finding in enumerate(findings) for edit in _probes(finding, n, fixed=bool(fixes)))
    edits = together([*probes, *fixes])
    paths = dict.fromkeys(edit.path for edit in edits)
    return {p: rewritten(p, tree.read(p), [edit for edit in edits if edit.path == p], None) for p in paths}


def _probes(finding: Finding, number: int, *, fixed: bool) -> list[Edit]:
    end = finding.span.end_line, finding.span.end_column
    replaced = [edit for edit in finding.edits if fixed and edit.replacement and edit.path == finding.path]
    for edit in replaced:
        # `cast(a * b)` became `cast(a) * b`, so only the product's end is known.
        if (edit.span.line, edit.span.column) < end < (edit.span.end_line, edit.span.end_column):
            return [Edit(edit.path, edit.span, suffix=f" * int64bot_last{number}()")]
    # Where a variable must stay 32-bit, the fix repeats its product at the use. A loop's head is no product.
    spans = [e.span for e in replaced if "*" in e.replacement and ";" not in e.replacement] or [finding.span]
    return [Edit(finding.path, span, f"int64bot_product{number}(", ")") for span in spans]


def widths_in(diagnostics: str) -> dict[int, set[int]]:
    found: dict[int, set[int]] = {}
    for number, bits in _ANSWER.findall(diagnostics):
        found.setdefault(int(number), set()).add(int(bits))
    return found
