import ast
import subprocess
import sys

import black
import pytest

from rewriters.triton.wrapping import wrap_changed_statements

LIMIT = 60


def wrap(marked, limit=LIMIT):
    """`$` stands where a cast is added. Every layout must keep the syntax tree."""
    after = marked.replace("$", ".to(tl.int64)")
    wrapped = wrap_changed_statements(marked.replace("$", ""), after, limit)
    assert ast.dump(ast.parse(wrapped.encode())) == ast.dump(ast.parse(after.encode()))
    return wrapped


def kernel(body, indent="    "):
    return "def kernel():\n" + "".join(f"{indent}{line}\n" for line in body.split("\n"))


def ruff_format(source):
    command = [sys.executable, "-m", "ruff", "format", "--isolated", f"--line-length={LIMIT}", "-"]
    return subprocess.run(command, input=source, capture_output=True, text=True, check=True).stdout


FORMATTED = kernel("""\
base = rows_ptr + tl.program_id(0)$ * row_stride + cols
rows_ptr += tl.program_id(0)$ * row_stride_in_elements
value = tl.load(rows_ptr + row$ * row_stride, mask=mask)
near = row$ * row_stride  # where the row of ours starts
tl.store(
    out_ptr + row$ * row_stride + head * head_stride,
    value,
)
for step in range(first_row$ * row_stride, last_offset):
    if row$ * row_stride + column_offset < elem_count:
        continue
    elif row$ * row_stride + column_offset < the_count:
        while row$ * row_stride + column < elem_count:
            return rows_ptr + row$ * row_stride + column""")


@pytest.mark.parametrize(
    "formatter",
    [ruff_format, lambda source: black.format_str(source, mode=black.Mode(line_length=LIMIT))],
    ids=["ruff", "black"],
)
def test_a_formatted_file_stays_formatted(formatter):
    before, after = FORMATTED.replace("$", ""), FORMATTED.replace("$", ".to(tl.int64)")
    assert formatter(before) == before
    assert wrap(FORMATTED) == formatter(after) != after


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (
            "base = rows_ptr + tl.program_id(0)$*row_stride + cols",
            "base = (rows_ptr\n        + tl.program_id(0).to(tl.int64)*row_stride\n        + cols)",
        ),
        (
            "value = tl.load(rows_ptr + row$*row_stride, mask = mask)",
            "value = tl.load(rows_ptr + row.to(tl.int64)*row_stride,\n                mask = mask)",
        ),
        (
            "tl.store(out_ptr + row$ * row_stride + head * stride,\n         value)",
            "tl.store(out_ptr + row.to(tl.int64) * row_stride\n         + head * stride,\n         value)",
        ),
        (
            "if row$*row_stride + column_offset < element_count:\n    pass",
            "if (row.to(tl.int64)*row_stride + column_offset\n    < element_count):\n    pass",
        ),
        (
            "for step in range(first_row$*row_stride, last_offset):\n    pass",
            "for step in range(first_row.to(tl.int64)*row_stride,\n                  last_offset):\n    pass",
        ),
        (
            "a_rather_long_name_for_the_offset_of_a_row = row$*stride",
            "a_rather_long_name_for_the_offset_of_a_row = (\n    row.to(tl.int64)*stride)",
        ),
        (
            "assert row$*row_stride + column_offset < count, 'far'",
            "assert (row.to(tl.int64)*row_stride + column_offset\n        < count), 'far'",
        ),
        (
            "a = 1; b = rows_ptr + row$*row_stride + -column_offset",
            "a = 1; b = (rows_ptr + row.to(tl.int64)*row_stride\n            + -column_offset)",
        ),
    ],
)
def test_any_other_style_is_broken_but_not_restyled(body, expected):
    assert wrap(kernel(body)) == kernel(expected)


LONG = "base = rows_ptr + tl.program_id(0)$ * row_stride + cols"
WRAPPED = "base = (\n    rows_ptr\n    + tl.program_id(0).to(tl.int64) * row_stride\n    + cols\n)"


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("indent", ["    ", "  ", "\t"])
def test_every_other_byte_stays(ending, indent):
    def file(statement):
        top = "\ufeff# é\u2028 \f\nx   =   [ 1,2 ]\t\n\f\n"
        return (top + kernel(statement.replace("    ", indent), indent)).rstrip("\n").replace("\n", ending)

    expected = (
        WRAPPED if indent != "  " else "base = (\n    " + LONG[7:].replace("$", ".to(tl.int64)") + "\n)"
    )
    assert wrap(file(LONG), LIMIT if indent != "  " else 64) == file(expected)


def test_a_broken_line_takes_the_ending_of_the_file():
    source = kernel("value = tl.load(rows_ptr + row$*row_stride, mask = mask)").replace("\n", "\r\n")
    wrapped = wrap(source)
    assert wrapped.count("\r\n") == wrapped.count("\n") == 3


@pytest.mark.parametrize(
    "body",
    [
        "base = row$ * stride",
        LONG + " + already_past_the_limit",
        "base = ptr + row$ * row_stride + cols  # fmt: skip",
        "base = ptr + row$ * row_stride + cols  # noqa: E501",
        "base = ptr + row$ * row_stride + cols_here  # noqa",
        f"# fmt: off\n{LONG}\n# fmt: on",
        f"# yapf: disable\nif x:\n    {LONG[:-7]}",
    ],
)
def test_a_line_that_fits_or_may_be_long_is_left_alone(body):
    assert wrap(kernel(body)) == kernel(body).replace("$", ".to(tl.int64)")


@pytest.mark.parametrize("above", ["# fmt: off\nx = 1\n# fmt: on", "if x:\n    # fmt: off\n    x = 1"])
def test_wrapping_resumes_where_fmt_off_ends(above):
    assert wrap(kernel(f"{above}\n{LONG}")) == kernel(f"{above}\n{WRAPPED}")


def test_a_pragma_does_not_hide_that_the_code_outgrew_the_limit():
    source = kernel(LONG + "  # type: ignore")
    assert wrap(source) == ruff_format(source.replace("$", ".to(tl.int64)"))


def test_quotes_are_not_restyled():
    assert "'.ca'" in wrap(kernel("x = tl.load(ptr + row$ * stride, cache_modifier='.ca')"))


def test_strings_are_never_broken():
    wrapped = wrap(kernel("print(f'{first + second} and {third + fourth}', row$*n)"))
    assert "f'{first + second} and {third + fourth}',\n" in wrapped


def test_a_module_named_ruff_in_the_current_directory_is_not_run(tmp_path, monkeypatch):
    (tmp_path / "ruff.py").write_text("open('ran', 'w')")
    monkeypatch.chdir(tmp_path)
    assert wrap(kernel(LONG)) == kernel(WRAPPED)
    assert not (tmp_path / "ran").exists()
