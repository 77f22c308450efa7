import io
from dataclasses import replace

import pytest

from bot.cli.output.text import text_report
from bot.text.terminal import Terminal
from rewriters import Confidence
from rewriters.findings import Edit, Example, Skipped
from tests.support.results import THRESHOLD, finding, result, span_of

SOURCE = """\
def kernel():
    row = tl.program_id(0)
    x += row * x_stride

    y += row * y_stride
"""


def text(*results):
    return "".join(f"{line}\n" for line in text_report(results, Terminal(io.StringIO())))


def test_products_with_one_threshold_and_one_fix_are_explained_once():
    findings = [finding(SOURCE, f"row * {name}_stride", "tl.program_id(0)") for name in "xy"]
    expected = """\
high[triton-offset-overflow]: 2 products can overflow 32 bits in kernel
 --> k.py:3:10
3 |     x += row * x_stride
  |          ^^^^^^^^^^^^^^ fails from 419,432 rows (4 GiB)
  :
5 |     y += row * y_stride
  |          ^^^^^^^^^^^^^^
  = when: (tokens - 1) * hidden >= 2**31
  = example: 1,679,999 × 5,120 = 8,601,594,880, which wraps to 11,660,288 (16.02 GiB)
  = sizes: tokens=1,680,000 (--assume); hidden=5,120 (plausible sizes); 2-byte elements (dtype not seen)
  = launch: k.py:9
fix: multiply in 64 bits
2 -     row = tl.program_id(0)
2 +     row = tl.program_id(0).to(tl.int64)

Scanned 1 file with 1 GPU function: 2 findings (confidence: 2 high).
`int64bot fix` rewrites 2.
"""
    assert text(result(SOURCE, *findings)) == expected


def test_what_differs_stands_under_its_own_product():
    doubts = {"confidence": Confidence.MEDIUM, "guesses": ("dtype unseen",), "unfixable_reason": "a bitcast"}
    shown = text(
        result(SOURCE, finding(SOURCE, "row * x_stride"), finding(SOURCE, "row * y_stride", **doubts))
    )
    first, second = shown.split("--> k.py:5:10")
    assert "guess" not in first
    assert "= confidence: medium\n  = guess: dtype unseen\n  = no fix: a bitcast\n" in second
    assert shown.count("when:") == 1


@pytest.mark.parametrize(
    ("source", "product", "expected"),
    [
        ("\tx =\ta * b", "a * b", "1 |     x =    a * b\n  |            ^^^^^ "),
        ("f('日本', 行 * b)", "行 * b", "1 | f('日本', 行 * b)\n  |           ^^^^^^ "),
        ("f('e\u0301', a * b)", "a * b", "\n  |        ^^^^^ "),
        ("f('\x1b', a * b)", "a * b", "1 | f('\\x1b', a * b)\n  |           ^^^^^ "),
        (
            "x = (a\n     * b) + c",
            "a\n     * b",
            "1 | x = (a\n  |      ^\n2 |      * b) + c\n  |      ^^^ fails",
        ),
    ],
    ids=["tabs", "wide", "combining", "control", "two lines"],
)
def test_the_underline_stands_under_the_product(source, product, expected):
    assert expected in text(result(source, finding(source, product)))


@pytest.mark.parametrize(("encoding", "ending"), [("utf-8-sig", "\r\n"), ("latin-1", "\r")])
def test_encodings_and_line_endings_do_not_move_the_underline(encoding, ending):
    source = "#\x0c\né = a * b\n"
    saved = source.replace("\n", ending).encode(encoding)
    assert "2 | é = a * b\n  |     ^^^^^ " in text(result(saved, finding(source, "a * b")))


def test_an_endless_line_is_cut_around_the_product():
    source = f"x = {'c + ' * 5000}a * b{' + d' * 5000}"
    shown = text(result(source, finding(source, "a * b", "a")))
    assert max(map(len, shown.split("\n"))) < 320
    assert "c + a.to(tl.int64) * b + d" in shown


def test_scanned_text_cannot_control_the_terminal():
    nasty = "\x1b]0;x\x07\x9b\u202e"
    source, path = f"a * b  # {nasty}", f"{nasty}\n\udcff.py"
    threshold = replace(THRESHOLD, condition=nasty, unit=nasty)
    found = finding(source, "a * b", "a", path, function=nasty, guesses=(nasty,), threshold=threshold)
    shown = text(result(source, found, path=path, skipped=[Skipped(path, nasty)]))
    assert shown.replace("\n", "").isprintable()
    assert r"--> \x1b]0;x\x07\x9b\u202e\n\udcff.py:1:1" in shown


def test_casts_that_meet_are_nested_properly():
    source = "x = a * b * c"
    edits = (
        Edit("k.py", span_of("a", source), "inner(", ")"),
        Edit("k.py", span_of("a * b", source), "outer[", "]"),
        Edit("k.py", span_of("b", source), replacement="B"),
    )
    assert "1 + x = outer[inner(a) * B] * c\n" in text(result(source, finding(source, "a * b", edits=edits)))


def test_an_example_that_fits_is_not_said_to_wrap():
    threshold = replace(THRESHOLD, example=Example(3, 4, 12, 12, 32))
    shown = text(result(SOURCE, finding(SOURCE, "row * x_stride", threshold=threshold)))
    assert "3 × 4 = 12, which still fits" in shown


def test_a_clean_scan_says_what_it_skipped_and_hid():
    hidden = finding(SOURCE, "row * x_stride", confidence=Confidence.LOW)
    assert text(result(SOURCE, hidden, skipped=[Skipped("b.py", "a binary file")])).splitlines() == [
        "skipped: b.py: a binary file",
        "Scanned 1 file with 1 GPU function: no findings.",
        "GPU code was not analysed in 1 place. "
        "To accept that, add the path to `exclude` in .github/int64bot.toml.",
        "`--all` shows 1 of low confidence.",
    ]
