"""Whatever way an offset is written, it is read, or its function is listed as not analysed."""

import sys

import pytest

from rewriters import analyse
from tests.support.kernels import ROWS, check_marks, fixed, module, row_kernel, shown, tree_of

ROW = "row = tl.program_id(0)"
SPELLINGS = {
    "comprehension": ["starts = [x + (row + j) * stride for j in (0, 1)]  # high", "tl.store(starts[1], 0)"],
    "comprehension over a range": [
        "at = [row * stride + j for j in range(2)]  # high",
        "tl.store(x + at[1], 0)",
    ],
    "call": ["tl.store(x + tl.mul(row, stride) + cols, 0.0)  # high"],
    "shift": ["tl.store(x + (row << 12) + cols, 0.0)  # high"],
    "walrus": ["tl.store(x + (start := row * stride), start)  # high"],
    "loop over a tuple": ["for each in (row, row + 1):", "    tl.store(x + each * stride, 0.0)  # high"],
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_spelling_of_a_product_is_found_and_fixed(name):
    source = module(row_kernel(ROW, *SPELLINGS[name]))
    check_marks(source)
    assert b"int64" in fixed(source)


@pytest.mark.parametrize(
    "alias",
    [
        "import functools\njitted = functools.partial(triton.jit, do_not_specialize=['n_cols'])",
        "jitted = triton.jit(debug=False)",
        "def jitted(function):\n    return triton.jit(function)",
        "from elsewhere import jitted",
    ],
)
def test_a_kernel_is_known_under_any_decorator(alias):
    kernel = row_kernel(ROW, "tl.store(x + row * stride + cols, 0.0)  # high")
    check_marks(module(f"{alias}\n{kernel.replace('@triton.jit', '@jitted')}"))


def test_a_16_bit_index_times_a_constant_wraps_at_2_to_the_15():
    launch = "def launch(x, rows):\n    kernel[(len(rows),)](x, rows.to(torch.int16), 1024)\n"
    lines = "row = tl.load(rows + tl.program_id(0))", "tl.store(x + row * BLOCK + cols, 0.0)"
    source = module(row_kernel(*lines, signature="x, rows, BLOCK: tl.constexpr", launch=launch))
    (finding,) = shown(tree_of(source))
    assert (finding.threshold.edges[0].bits, finding.threshold.edges[0].index) == (15, 32)
    assert b"tl.program_id(0)).to(tl.int64)" in fixed(source)


def helpers(count):
    chain = "".join(f"@triton.jit\ndef f{n + 1}(*given):\n    f{n}(*given)\n" for n in range(count))
    chain = chain.replace("*given", "x, row, stride")
    first = "@triton.jit\ndef f0(x, row, stride):\n    tl.store(x + row * stride, 0.0)  # high\n"
    return module(first + chain + row_kernel(f"f{count}(*(x, tl.program_id(0)), stride)"))


def test_deep_helpers_are_followed():
    check_marks(helpers(20))


def test_helpers_too_deep_to_follow_are_listed():
    (skipped,) = analyse(tree_of(helpers(40))).skipped
    assert "was not analysed: the call on line" in skipped.reason


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        (["tl.store(x + {0: row * stride}[0], 0.0)"], "line 8 is not understood"),
        (["try:", "    tl.store(x + row * stride, 0.0)", "finally:", "    pass"], "line 8 is not understood"),
        (["tl.store(x + missing(row, stride), 0.0)"], "`missing`, which it calls, was not found"),
    ],
)
def test_code_that_is_not_understood_on_the_way_to_an_address_is_listed(lines, reason):
    source = module(row_kernel(ROW, *lines)) + "from .gone import missing\n"
    (skipped,) = analyse(tree_of(source)).skipped
    assert skipped.reason == f"`kernel` at line 5 was not analysed: {reason}"


def test_an_import_that_stands_in_for_another_is_followed():
    imports = "try:\n    from private import wipe\nexcept ImportError:\n    from public import wipe\n"
    helper = module("@triton.jit\ndef wipe(x, row, stride):\n    tl.store(x + row * stride, 0.0)  # high\n")
    check_marks(module(imports + row_kernel("wipe(x, tl.program_id(0), stride)")), public=helper)


def test_a_launch_in_a_file_with_cr_line_ends_is_found():
    kernel = row_kernel(ROW, "tl.store(x + row * stride + cols, 0.0)  # high", launch="")
    check_marks(module(kernel), host=module(f"from kernels import kernel\n{ROWS}").replace("\n", "\r"))


def test_an_assumption_bounds_only_what_follows_it():
    store = "tl.store(x + row * stride + cols, 0.0)"
    check_marks(module(row_kernel(ROW, "tl.assume(row < 1024)", store)))
    check_marks(module(row_kernel(ROW, "if n_cols > 1:", "    tl.assume(row < 1024)", f"{store}  # high")))


def test_what_is_computed_from_a_large_argument_is_wide_already():
    launch = "def launch(x):\n    kernel[(132,)](x, x.numel(), 1024)\n"
    lines = (
        "for block in range(tl.program_id(0), tl.cdiv(count, BLOCK), tl.num_programs(0)):",
        "    tl.store(x + (block * BLOCK + cols), 0.0, mask=block * BLOCK + cols < count)",
    )
    check_marks(module(row_kernel(*lines, signature="x, count, BLOCK: tl.constexpr", launch=launch)))


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="this Python reads `type` statements")
def test_newer_syntax_that_is_nested_too_deeply_for_any_parser_is_skipped():
    (skipped,) = analyse(tree_of(module("type Size = int\nf = " + "lambda: " * 20_000 + "0\n"))).skipped
    assert skipped.reason.startswith("syntax error on line 4")


def test_syntax_that_is_newer_than_this_python_is_named_as_that():
    (skipped,) = analyse(tree_of(module("type Size = int\n"))).skipped
    assert (
        skipped.reason == "the syntax on line 4 is newer than Python 3.11; run int64bot with a newer Python"
    )
