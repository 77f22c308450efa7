"""Each fix as a before and after pair, with the real compiler as the judge."""

import re
import textwrap
from dataclasses import replace

import pytest

from rewriters import SourceTree, rewrite
from tests.support.compiler import triton_ir
from tests.support.kernels import HEADER, PATH, fixed, module, only_finding, shown, tree_of

SIGNATURE = "\n@triton.jit\ndef kernel(x_ptr, index_ptr, stride, n, FLAG: tl.constexpr):\n"

# «...» is text that the fix adds.
PAIRS = {
    "program id at its definition": """
        row = tl.program_id(0)«.to(tl.int64)»  # the row
        tl.store(x_ptr + row * stride, tl.load(x_ptr + (row + 1) * stride))
        """,
    "scalar division tolerates it": """
        pid = tl.program_id(0)«.to(tl.int64)»
        tl.store(x_ptr + (pid // n * n + pid % n) * stride, 0.0)
        """,
    "loaded index": """
        row = tl.load(index_ptr + tl.program_id(0))«.to(tl.int64)»
        tl.store(x_ptr + row * stride, 0.0)
        """,
    "a cast to 32 bits may pick a key's low word, so it stays": """
        row = tl.load(index_ptr + tl.program_id(0)).to(tl.int32)
        tl.store(x_ptr + row«.to(tl.int64)» * stride, 0.0)
        """,
    "an unsigned cast may reject -1, so it stays": """
        row = tl.load(index_ptr + tl.program_id(0)).to(tl.uint32)
        if row < n:
            tl.store(x_ptr + row«.to(tl.int64)» * stride, 0.0)
        """,
    "a variable with several products, whose program id must stay": """
        pid = tl.program_id(0)
        tl.atomic_cas(index_ptr, 0, pid)
        row = «(»pid // 2«).to(tl.int64)»
        tl.store(x_ptr + row * stride, tl.load(x_ptr + (row + 1) * stride))
        """,
    "a variable that is constant in one compile-time branch": """
        row = tl.program_id(0)«.to(tl.int64)»
        if FLAG:
            row = «tl.cast(»1«, tl.int64)»
        a = tl.load(x_ptr + row * stride) + tl.load(x_ptr + (row + 1) * stride)
        tl.store(x_ptr + (row + 2) * stride, a)
        """,
    "a variable made from a loop's counter": """
        for step in range(n):
            rows = «tl.cast(»step«, tl.int64)» + tl.arange(0, 16)
            tl.store(x_ptr + rows * stride, tl.load(x_ptr + (rows + 16) * stride))
        """,
    "a scale that a loop's counter meets several times": """
        pitch = «tl.cast(»stride«, tl.int64)» * 2
        for step in range(n):
            tl.store(x_ptr + step * pitch, tl.load(x_ptr + 1 + step * pitch))
        """,
    "a scale that is declared constant stays so": """
        PITCH: tl.constexpr = 64 * 64
        for step in range(n):
            tl.store(x_ptr + «tl.cast(»step«, tl.int64)» * PITCH, 0.0)
            tl.store(index_ptr + «tl.cast(»step«, tl.int64)» * PITCH, 0)
        """,
    "a later product's cast serves an earlier one": """
        pid = tl.program_id(0)«.to(tl.int64)»
        for step in range(n):
            tl.store(x_ptr + (tl.load(index_ptr).to(tl.int32) + pid) * stride, 0.0)
        tl.store(x_ptr + pid * stride, 0.0)
        """,
    "two products in one variable": """
        row = tl.program_id(0)
        offset = «tl.cast(»0«, tl.int64)»
        if n > 2:
            offset = row«.to(tl.int64)» * stride
        if n > 3:
            offset = row«.to(tl.int64)» * stride + 1
        tl.store(x_ptr + offset, 0.0)
        """,
    "a loop's own variable is not carried into the next loop": """
        row = tl.program_id(0)«.to(tl.int64)»
        for step in range(n):
            offset = row * stride
            tl.store(x_ptr + offset, 0.0)
        for step in range(n):
            offset = step
            tl.store(index_ptr + offset, 0)
        """,
    "both compile-time branches": """
        if FLAG:
            row = tl.load(index_ptr)«.to(tl.int64)»
        else:
            row = tl.program_id(0)«.to(tl.int64)»
        tl.store(x_ptr + row * stride, 0.0)
        """,
    "one arm of a run-time branch": """
        pid = tl.program_id(0)
        other = 0
        if pid > n:
            other = pid
        tl.store(x_ptr + pid«.to(tl.int64)» * stride, other)
        """,
    "run-time conditional expression": """
        pid = tl.program_id(0)
        tl.store(x_ptr + pid«.to(tl.int64)» * stride, pid if pid > n else n)
        """,
    "loop-carried elsewhere": """
        pid = tl.program_id(0)
        total = 0
        for _ in range(n):
            total += pid
        tl.store(x_ptr + pid«.to(tl.int64)» * stride, total)
        """,
    "the product itself is loop-carried": """
        pid = tl.program_id(0)
        offset = «tl.cast(»0«, tl.int64)»
        for step in range(n):
            offset = pid«.to(tl.int64)» * stride + step
            tl.store(x_ptr + offset, 0.0)
        """,
    "while counter stays 32-bit": """
        row = tl.program_id(0)
        while row < n:
            tl.store(x_ptr + row«.to(tl.int64)» * stride, 0.0)
            row += tl.num_programs(0)
        """,
    "descriptor offset": """
        pid = tl.program_id(0)
        tile = tl.make_tensor_descriptor(x_ptr, [n, 16], [16, 1], [16, 16]).load([pid, 0])
        tl.store(x_ptr + pid«.to(tl.int64)» * stride, tl.sum(tile))
        """,
    "atomic_cas": """
        pid = tl.program_id(0)
        tl.atomic_cas(index_ptr, 0, pid)
        tl.store(x_ptr + pid«.to(tl.int64)» * stride, 0.0)
        """,
    "bitcast": """
        pid = tl.program_id(0)
        tl.store(x_ptr + pid«.to(tl.int64)» * stride, pid.to(tl.float32, bitcast=True))
        """,
    "hash that wraps on purpose": """
        pid = tl.program_id(0)
        tl.store(x_ptr + pid«.to(tl.int64)» * stride, (pid * 1103515245) >> 8)
        """,
    "random numbers stay the same": """
        pid = tl.program_id(0)
        tl.store(x_ptr + pid«.to(tl.int64)» * stride, tl.rand(7, pid))
        """,
    "harm in a branch that a launch may never take": """
        pid = tl.program_id(0)
        if FLAG:
            tl.atomic_cas(index_ptr, 0, pid)
        tl.store(x_ptr + pid«.to(tl.int64)» * stride, 0.0)
        """,
    "per-element division stays 32-bit": """
        slots = tl.program_id(0) * 64 + tl.arange(0, 64)
        tl.store(x_ptr + (slots // 2)«.to(tl.int64)» * stride + slots % 2, 0.0)
        """,
    "loop variable": """
        for row in range(n):
            tl.store(x_ptr + «tl.cast(»row«, tl.int64)» * stride, 0.0)
        """,
    "one statement for several uses, after those that need 32 bits": """
        row = tl.program_id(0)
        tl.atomic_cas(index_ptr, 0, row)
        «row = row.to(tl.int64)
        »# the comment stays with its line
        a = tl.load(x_ptr + row * stride)
        tl.store(x_ptr + (row + 1) * stride, a)
        """,
    "no such statement in a branch, which may not change a type": """
        row = tl.program_id(0)
        tl.atomic_cas(index_ptr, 0, row)
        if row < n:
            a = tl.load(x_ptr + row«.to(tl.int64)» * stride)
            tl.store(x_ptr + (row«.to(tl.int64)» + 1) * stride, a)
        """,
    "a mask over a tile in a loop stays 32-bit": """
        rows = tl.program_id(0) * 16 + tl.arange(0, 16)
        tile = x_ptr + rows[:, None]«.to(tl.int64)» * stride + tl.arange(0, 16)[None, :]
        for start in range(0, n, 16):
            tl.store(tile, 0.0, mask=rows[:, None] >= start + tl.arange(0, 16)[None, :])
        """,
    "inner and outer product": """
        pid = tl.program_id(0)
        tl.atomic_cas(index_ptr, 0, pid)
        tl.store(x_ptr + (pid«.to(tl.int64)» * stride + 1) * 2, 0.0)
        """,
    "cast inside a load that is cast": """
        row = tl.load(index_ptr + tl.program_id(0)«.to(tl.int64)» * stride)«.to(tl.int64)»
        tl.store(x_ptr + row * stride, 0.0)
        """,
}

# Uses of `pid` that rule out widening it where it is defined.
FUSSY_USES = {
    "both arms overwrite an earlier value": "a = 0\nif pid > n:\n    a = pid\nelse:\n    a = pid + 1",
    "a small hash multiplier": "a = (pid * 1664525 + 1013904223) % 1021",
    "a hash by an argument": "a = (pid * n) & 255",
    "shifts that cut bits off": "a = (pid << 8) >> 8",
    "carried, of a type from elsewhere": (
        "a = tl.zeros([], index_ptr.dtype.element_ty)\nfor i in range(n):\n    a += pid"
    ),
    "join": "a = tl.sum(tl.join(tl.program_id(1), pid))",
    "inverted": "a = 0\nfor i in range(n):\n    a = ~pid",
    "positional bitcast": "a = tl.cast(pid, tl.float32, None, True)",
}
for name, use in FUSSY_USES.items():
    store = "tl.store(x_ptr + pid«.to(tl.int64)» * stride, a)"
    PAIRS[name] = f"pid = tl.program_id(0)\n{use}\n{store}\n"


def sides(marked):
    source = HEADER + SIGNATURE + textwrap.indent(textwrap.dedent(marked).lstrip("\n"), "    ")
    source = source.replace("import torch\n", "")
    source = re.sub(r"\bn\b", "n_rows", source)
    return re.sub("(?s)«.*?»", "", source), re.sub("[«»]", "", source)


@pytest.mark.parametrize("name", PAIRS)
def test_fix(name):
    before, after = sides(PAIRS[name])
    assert fixed(before).decode() == after


@pytest.mark.parametrize("name", PAIRS)
def test_the_compiler_accepts_the_fix_and_multiplies_in_64_bits(name, tmp_path):
    before, _ = sides(PAIRS[name])
    after = fixed(before).decode()
    wide_multiply, wide_divide = r"arith\.muli .*i64", r"arith\.(div|rem)[su]i .*xi64"
    for flag in (False, True):
        assert not re.search(wide_multiply, triton_ir(before, tmp_path, FLAG=flag))
        ir = triton_ir(after, tmp_path, FLAG=flag)
        assert re.search(wide_multiply, ir)
        assert not re.search(wide_divide, ir)
    # An argument that equals 1 becomes a Python int, which has no `.to`.
    assert "tt.store" in triton_ir(after, tmp_path, FLAG=True, stride=1, n_rows=1)


def test_a_block_pointers_offsets_stay_32_bit():
    before, after = sides("""
        pid = tl.program_id(0)
        block = tl.make_block_ptr(x_ptr + pid«.to(tl.int64)» * stride, (n,), (1,), (pid,), (16,), (0,))
        tl.store(tl.advance(block, (16,)), 0.0)
        """)
    assert fixed(before).decode() == after


def test_a_cast_in_a_helper_must_suit_every_caller():
    helper = module("@triton.jit\ndef start(stride):\n    return tl.program_id(0) * stride\n")
    helper += "@triton.jit\ndef first(x, stride):\n    tl.store(x + start(stride), 0.0)\n"
    fussy = module(
        "from kernels import start\n@triton.jit\ndef second(p):\n    tl.atomic_cas(p, 0, start(2))\n"
    )
    assert b"tl.program_id(0).to(tl.int64) * stride" in fixed(helper)
    (finding,) = shown(tree_of(helper, fussy=fussy))
    assert (finding.fixable, finding.unfixable_reason) == (False, "a 64-bit value would reach `atomic_cas`")


@pytest.mark.parametrize(
    ("other_use", "reason"),
    [
        ("tl.arange(0, scaled(2, 16))", "at compile time"),
        ("scaled(*stride)", "not followed"),
        ("tl.reduce(tl.arange(0, 4), 0, scaled)", "not followed"),
    ],
)
def test_a_helper_with_another_kind_of_use_is_declined(other_use, reason):
    finding = only_finding(f"""
        @triton.jit
        def scaled(index, stride):
            return index * stride

        @triton.jit
        def kernel(x, stride):
            tl.store(x + scaled(tl.program_id(0), stride), {other_use})
        """)
    assert (finding.fixable, reason in finding.unfixable_reason) == (False, True)


FLAT = """
@triton.jit
def kernel(x, count, width, stride, BLOCK: tl.constexpr):
    offsets = tl.program_id(0){} * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + offsets // width * stride + offsets % width, {}, mask=offsets < count)

def launch(x):
    n_rows, n_cols = x.shape
    kernel[(triton.cdiv(x.numel(), 256),)](x, x.numel(), n_cols, x.stride(0), 256)
"""


@pytest.mark.parametrize(
    ("use", "kept"),
    [
        ("0.0", "0.0"),
        ("tl.rand(7, offsets)", "tl.rand(7, offsets.to(tl.int32))"),
        ("offsets * 1103515245 > 0", "offsets.to(tl.int32) * 1103515245 > 0"),
        ("offsets << 4", "offsets.to(tl.int32) << 4"),
    ],
)
def test_a_flat_index_that_overflows_is_divided_in_64_bits_and_narrowed_for_an_odd_use(use, kept):
    assert fixed(module(FLAT.format("", use))).decode() == module(FLAT.format(".to(tl.int64)", kept))


def test_a_value_whose_type_is_not_in_sight_is_not_cast_back():
    finding = only_finding("""
        @triton.jit
        def kernel(x, rows, stride):
            offset = tl.load(rows + tl.program_id(0)) * stride
            tl.store(x + offset, tl.rand(7, offset))
        """)
    assert (finding.fixable, finding.unfixable_reason) == (False, "a 64-bit value would reach `rand`")


def test_a_helper_is_not_changed_under_a_caller_in_the_tests():
    helper = module("@triton.jit\ndef start(stride):\n    return tl.program_id(0) * stride\n")
    helper += "@triton.jit\ndef first(x, stride):\n    tl.store(x + start(stride), 0.0)\n"
    test = module("from kernels import start\n@triton.jit\ndef k(p):\n    tl.atomic_cas(p, 0, start(2))\n")
    files = {PATH: helper.encode(), "tests/test_it.py": test.encode()}
    (finding,) = shown(SourceTree("project", [PATH], files, others=files))
    assert (finding.fixable, finding.unfixable_reason) == (False, "a 64-bit value would reach `atomic_cas`")


def test_each_kernel_gets_the_cast_of_its_own_language():
    loop = (
        "def {}(x, stride, n_rows):\n    for row in range(n_rows):\n        {}.store(x + {} * stride, 0.0)\n"
    )
    imports = "from triton.experimental import gluon\nfrom triton.experimental.gluon import language as gl\n"

    def source(in_gluon, in_triton):
        kernels = (
            f"@gluon.jit\n{loop.format('a', 'gl', in_gluon)}@triton.jit\n{loop.format('b', 'tl', in_triton)}"
        )
        return module(imports + kernels)

    expected = source("gl.to_tensor(row).to(gl.int64)", "tl.cast(row, tl.int64)")
    assert fixed(source("row", "row")).decode() == expected


def test_the_cast_uses_the_files_own_name_for_the_language():
    before, after = (
        side.replace(" as tl", " as lang").replace("tl.", "lang.") for side in sides(PAIRS["loop variable"])
    )
    assert fixed(before).decode() == after


FORMS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "mixed line ends": lambda text: text.replace("\n", "\r\n", 3).encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "latin-1": lambda text: ("# coding: latin-1\n" + text.replace("row =", "größe = 'é'; row =")).encode(
        "latin-1"
    ),
    "wide characters": lambda text: text.replace("row =", "行 = '😀\u2028'; row =").encode(),
    "form feed, no final newline": lambda text: text.replace("\n@", "\n\f\n@").rstrip().encode(),
    "comment inside": lambda text: text.replace("id(0)", "id(  # axis\r\n  0 )").encode(),
    "backslash": lambda text: text.replace("tl.program_id", "tl \\\n .program_id").encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_other_byte_stays(form):
    before, after = map(FORMS[form], sides(PAIRS["program id at its definition"]))
    assert fixed(before) == after


def test_a_line_that_the_cast_makes_too_long_is_wrapped():
    before, after = sides(PAIRS["loaded index"])
    padded = before.replace("row", "the_row_that_we_want")
    limit = max(len(line) for line in padded.splitlines() if "tl.load" in line)
    wrapped = fixed(padded, limit).decode()
    assert len(wrapped.splitlines()) > len(after.splitlines())
    assert all(len(line) <= limit for line in wrapped.splitlines() if not line.startswith("def"))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"span": "elsewhere"}, "still overflows"),
        ({"suffix": ".to(tl.int32)"}, "still overflows"),
        ({"suffix": ".to(tl.float32)"}, "more than casts"),
        ({"suffix": ".to(tl.int64).abs()"}, "more than casts"),
        ({"span": "moved"}, "has changed"),
    ],
)
def test_a_patch_that_fails_its_check_is_dropped_and_reported(change, reason):
    tree = tree_of(sides(PAIRS["loaded index"])[0])
    (finding,) = shown(tree)
    (edit,) = finding.edits
    if "span" in change:
        moved = replace(edit.span, column=edit.span.column - 1)
        inner = replace(edit.span, column=edit.span.end_column - 17, end_column=edit.span.end_column - 1)
        change = {"span": moved if change["span"] == "moved" else inner}
    patch = rewrite(tree, [replace(finding, edits=(replace(edit, **change),))])
    assert (patch.changes, patch.fixed, patch.checks) == ((), (), ())
    assert reason in patch.declined[0].reason


def test_the_edits_as_plain_text_give_the_same_file():
    before, after = sides(PAIRS["the product itself is loop-carried"])
    lines = before.split("\n")
    edits = {edit for finding in shown(tree_of(before), [PATH]) for edit in finding.edits}
    for span, text in sorted((splice for edit in edits for splice in edit.splices()), reverse=True):
        line = lines[span.line - 1]
        lines[span.line - 1] = line[: span.column - 1] + text + line[span.end_column - 1 :]
    assert "\n".join(lines) == after


def test_a_size_that_every_launch_takes_from_a_shape_is_not_negative():
    source = module("""
        @triton.jit
        def kernel(x, used, width, BLOCK: tl.constexpr):
            offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
            tl.store(x + offsets, 0.0, mask=offsets < tl.load(used) * width)

        def launch(x, used):
            kernel[(triton.cdiv(x.numel(), 1024),)](x, used, x.shape[1], 1024)
    """)
    assert b"tl.program_id(0).to(tl.int64)" in fixed(source)


def test_a_scalar_is_widened_where_it_is_defined_if_that_lifts_other_limits():
    source = module("""
        @triton.jit
        def kernel(x, scales, n_cols, n_chunks, BLOCK: tl.constexpr):
            program = tl.program_id(0)
            row = program // n_chunks
            chunk = program % n_chunks
            scale = tl.load(scales + row * 2)
            block = tl.make_block_ptr(x + row * n_cols, (n_cols,), (1,), (chunk * BLOCK,), (BLOCK,), (0,))
            tl.store(block, tl.load(block) * scale)

        def launch(x, scales):
            n_rows, n_cols = x.shape
            kernel[(n_rows * 4,)](x, scales, n_cols, 4, 1024)
    """)
    after = fixed(source)
    assert b"row = (program // n_chunks).to(tl.int64)" in after
    assert after.count(b"int64") == 1


def test_a_definition_gets_no_second_cast_around_a_product_that_has_one():
    source = module("""
        @triton.jit
        def kernel(x, y, n_tokens, step, width):
            for i in range(n_tokens):
                row = i * step // 128
                first = tl.load(x + row * width)
                tl.store(y + row * (width + 1), first)

        def launch(x, y, n_tokens, hidden_size):
            kernel[(4,)](x, y, n_tokens, hidden_size, hidden_size)
    """)
    assert fixed(source).count(b"int64") == 1
