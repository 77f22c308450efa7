import pytest

from rewriters.findings import Shape
from rewriters.front_ends import language_of
from rewriters.precedents import added_casts, likeness, may_add_casts, words

TRITON = language_of("kernel.py")
HEAD = "import triton\nimport triton.language as tl\n"


def source(body, name="kernel", head=HEAD + "@triton.jit\n", tail=""):
    lines = "".join(f"    {line}\n" for line in body.split("; "))
    return f"{head}def {name}(p, ids, stride, n):\n{lines}{tail}".encode()


def row(definition, offset="row * stride", **options):
    return source(f"row = {definition}; tl.load(p + {offset})", **options)


PID = "tl.program_id(0)"
WIDE = f"{PID}.to(tl.int64)"


@pytest.mark.parametrize(
    "cast",
    [WIDE, f"{PID}.cast(tl.int64)", f"tl.cast({PID}, tl.int64)", f"tl.cast({PID}, dtype=tl.int64)"],
)
def test_every_spelling_of_the_cast_is_recognised(cast):
    assert may_add_casts(TRITON, row(PID), row(cast))
    [added] = added_casts(TRITON, row(PID), row(cast))
    assert (added.function, added.line, added.text, added.at_definition) == ("kernel", 5, cast, True)


@pytest.mark.parametrize(
    ("index", "shape"),
    [
        (f"({PID} // n)", Shape.PROGRAM_ID),
        (f"tl.load(ids + {PID})", Shape.LOADED),
        (f"({PID} + tl.arange(0, 64))", Shape.TILE),
        ("n", Shape.ARGUMENTS),
    ],
)
def test_the_shape_is_that_of_the_index(index, shape):
    [added] = added_casts(TRITON, row(index), row(index, "row.to(tl.int64) * stride"))
    assert (added.shape, added.at_definition) == (shape, False)


def test_a_loop_variable_widened_under_a_new_name_is_a_fix():
    before = source("for i in range(n):;     tl.load(p + i * stride)")
    after = source("for i in range(n):;     wide = i.to(tl.int64);     tl.load(p + wide * stride)")
    assert [cast.shape for cast in added_casts(TRITON, before, after)] == [Shape.LOOP]


def test_the_product_is_followed_through_tuples_branches_and_pointer_updates():
    body = "b, h = {}, 0; if n:;     start = b * stride; else:;     start = 0; p += start; tl.store(p, 0)"
    assert len(added_casts(TRITON, source(body.format(PID)), source(body.format(WIDE)))) == 1


@pytest.mark.parametrize(
    "options",
    [
        {"head": "from triton import jit as compiled, language as tl\n@compiled\n"},
        {"head": "import triton as t, triton.language as tl\n@t.autotune(configs=[])\n@t.jit(debug=True)\n"},
        {"head": HEAD, "tail": "compiled = triton.jit(kernel)\n"},
    ],
)
def test_kernels_are_found_however_they_are_compiled(options):
    assert len(added_casts(TRITON, row(PID, **options), row(WIDE, **options))) == 1


@pytest.mark.parametrize(
    ("before", "after"),
    [
        pytest.param(b"", row(WIDE), id="new file"),
        pytest.param(row(PID), row(PID) + row(WIDE, name="other"), id="new kernel"),
        pytest.param(row(PID, "row"), row(WIDE), id="new arithmetic"),
        pytest.param(row(f"{PID}.cast(tl.int64)"), row(WIDE), id="respelled"),
        pytest.param(row(PID), row(PID, "(row * stride).to(tl.int64)"), id="too late"),
        pytest.param(row(PID), row(f"{WIDE}.to(tl.int32)"), id="narrowed again"),
        pytest.param(row(PID), row(f"{PID}  # TODO .to(tl.int64) against overflow"), id="comment"),
        pytest.param(row(WIDE), row(PID), id="removed"),
        pytest.param(source("tl.store(p, n * n)"), source("tl.store(p, n.to(tl.int64) * n)"), id="no index"),
        pytest.param(row(PID, head=HEAD), row(WIDE, head=HEAD), id="host function"),
        pytest.param(
            row(PID, head=HEAD + "@cute.jit\n"), row(WIDE, head=HEAD + "@cute.jit\n"), id="other jit"
        ),
        pytest.param(row(PID), row(WIDE) + b"def (", id="syntax error"),
        pytest.param(row(PID), row(WIDE) + b"\0", id="binary"),
        pytest.param(row(PID), row(WIDE + " + 1" * 900), id="too deep"),
    ],
)
def test_other_changes_add_no_cast(before, after):
    assert added_casts(TRITON, before, after) == []


def test_likeness_comes_from_the_code_as_well_as_the_name():
    [kernel] = TRITON.kernels(row(PID))
    [renamed_copy] = TRITON.kernels(row(WIDE, name="other"))
    [namesake] = TRITON.kernels(HEAD.encode() + b"@triton.jit\ndef kernel(a, b):\n    tl.load(a + b * b)\n")
    assert likeness(kernel, kernel) == 1
    assert likeness(kernel, renamed_copy) > likeness(kernel, namesake) > 0


def test_names_split_into_words():
    assert words("_llama4_applyRMSNorm_v2") == {"llama", "apply", "rms", "norm"}
