"""CUDA source in Python strings. The files are the tests' own, so they are run, with stand-ins for CuPy."""

import re
import textwrap
from types import SimpleNamespace

import pytest

from rewriters import Confidence, SourceTree, analyse, rewrite
from tests.support.cpp import nvcc_complaints
from tests.support.releases import release

ROWS = """
extern "C" __global__ void center(float* table, int num_rows, int num_cols) {
  int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= num_rows) return;
  float* mine = table + row * num_cols;
  for (int c = 1; c < num_cols; ++c) mine[c] -= mine[0];
}
"""
WIDE_ROWS = ROWS.replace("row * num_cols", "static_cast<long long>(row) * num_cols")
DOUBLED = ROWS.replace("{", "{{").replace("}", "}}")
CALL = "((num_rows + 127) // 128,), (128,), (table, cupy.int32(num_rows), cupy.int32(num_cols))"
FLAT = '''
SOURCE = """
extern "C" __global__ void scale(float* x, float by, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] *= by;
}
"""
'''
FLAT_CALL = "((x.size + 255) // 256,), (256,), (x, cupy.float32(by), cupy.int32(x.size))"


def module(source=f'r"""{ROWS}"""', body=f'cupy.RawKernel(SOURCE, "center")({CALL})', before=""):
    head = f"import cupy\n{textwrap.dedent(before)}\nSOURCE = {source}\n"
    body = textwrap.indent(textwrap.dedent(body), "    ")
    return f"{head}\ndef center(table):\n    num_rows, num_cols = table.shape\n{body}\n"


def tree_of(text, others=None):
    files = {"ops/rows.py": text} | (others or {})
    return SourceTree("project", files, {path: each.encode() for path, each in files.items()})


def report_of(text, others=None):
    report = analyse(tree_of(text, others))
    assert report.skipped == ()
    return report


def mended(text, others=None, limit=None):
    report = report_of(text, others)
    assert {operation.confidence for operation in report.operations} == {Confidence.HIGH}
    patch = rewrite(tree_of(text, others), report.operations, None, lambda path: limit)
    assert [each.reason for each in patch.declined] == []
    (change,) = patch.changes
    assert report_of(change.after.decode(), others).findings == ()
    return change.after.decode()


def value_of(text, name="SOURCE"):
    scope = {"cupy": SimpleNamespace()}
    exec(text.replace("import cupy", ""), scope)
    return scope[name]


def test_a_finding_has_its_place_in_the_python_file_and_the_names_of_the_launch():
    text = module()
    (operation,) = report_of(text).operations
    (finding,) = operation.findings
    lines = text.splitlines()
    assert (
        lines[finding.span.line - 1][finding.span.column - 1 : finding.span.end_column - 1]
        == "row * num_cols"
    )
    assert "RawKernel" in lines[finding.launch.line - 1]
    assert lines[operation.entry.line - 1] == "def center(table):"
    assert (finding.path, finding.launch.path, finding.rule) == (*["ops/rows.py"] * 2, "cuda-offset-overflow")
    assert finding.threshold.condition == "(num_rows - 1) * num_cols >= 2**31"
    assert report_of("\n\n" + text).findings[0].fingerprint == finding.fingerprint


@pytest.mark.parametrize(
    "source",
    [
        f'r"""{ROWS}"""',
        f"'''\\\n\\n{ROWS[1:]}'''",
        repr(ROWS),
        "(\n" + "".join(f"    {line!r}  # 'é'\n" for line in ROWS.splitlines(keepends=True)) + ")",
        f'f"""{DOUBLED.replace("float", "{KIND}")}"""',
        f'f"""{DOUBLED.replace("float", "{KIND.lower()}")}"""',
        f'"""{DOUBLED.replace("float", "{kind}")}""".format(kind=KIND)',
        f'"""{ROWS.replace("float", "%(kind)s")}""" % dict(kind=KIND)',
        f'string.Template("""{ROWS.replace("float", "${kind}")}""").substitute(kind=KIND)',
        f'"""{ROWS.replace("float", "@REAL@")}""".replace("@REAL@", KIND)',
        '"""' + ROWS.replace("float", '""" + KIND + """') + '"""',
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_each_kind_of_string_gives_the_mended_source(source, newline):
    text = module(source, before='import string\nKIND = "float"').replace("\n", newline)
    assert value_of(text) == ROWS
    assert value_of(mended(text)) == WIDE_ROWS


@pytest.mark.parametrize(
    ("before", "body"),
    [
        ("", f'cupy.RawModule(code=SOURCE).get_function("center")({CALL})'),
        (
            "def _go(k, *args):\n    k((args[1],), (1,), args)",
            '_go(cupy.RawKernel(SOURCE, "center"), table, *table.shape)',
        ),
        (
            "",
            'cupy.RawKernel(SOURCE, name="center")((num_rows,), block=(1,), args=(table, *table.shape))',
        ),
        ('@cupy.memoize()\ndef _get():\n    return cupy.RawKernel(SOURCE, "center")', f"_get()({CALL})"),
        ("def _go(name, g, b, a):\n    cupy.RawKernel(SOURCE, name)(g, b, a)", f'_go("center", {CALL})'),
        (
            'class K:\n    def __init__(self):\n        self.run = cupy.RawKernel(SOURCE, "center")',
            f"K().run({CALL})",
        ),
        (
            'TABLE = {}\ndef load():\n    TABLE["rows"] = cupy.RawKernel(SOURCE, "center")',
            f'TABLE["rows"]({CALL})',
        ),
        ('_k = None\ndef load():\n    global _k\n    _k = cupy.RawKernel(SOURCE, "center")', f"_k({CALL})"),
    ],
)
def test_ways_to_a_launch(before, body):
    text = module(body=body, before=before)
    assert mended(text) == text.replace(ROWS, WIDE_ROWS)


def test_a_launch_in_another_file_names_the_operation():
    user = module("None", f"KERNEL({CALL})", "from ops.rows import KERNEL")
    text = f'import cupy\nSOURCE = """{ROWS}"""\nKERNEL = cupy.RawKernel(SOURCE, "center")\n'
    (operation,) = report_of(text, {"ops/api.py": user}).operations
    assert (operation.entry.path, operation.first.launch.path) == ("ops/api.py", "ops/api.py")
    assert WIDE_ROWS in mended(text, {"ops/api.py": user})


@pytest.mark.parametrize(
    ("name", "found"), [('"center<int>"', 1), ('"center<long long>"', 0), ('f"center<{kind}>"', 1)]
)
def test_a_name_expression_gives_the_template_arguments(name, found):
    source = ROWS.replace('extern "C"', "template <typename I>").replace("int num_cols", "I num_cols")
    text = module(f'"""{source}"""', f"cupy.RawModule(code=SOURCE).get_function({name})({CALL})")
    if "{" in name:
        text = text.replace("I num_cols", "int num_cols")
    assert len(report_of(text).findings) == found


def test_what_python_checks_or_fixes_keeps_it_quiet():
    launch = f'cupy.RawKernel(SOURCE, "center")({CALL})'
    for check in (
        "assert num_rows * num_cols < 2**31",
        "assert table.size < 2**31",
        "num_rows = num_cols = 64",
    ):
        assert report_of(module(body=f"{check}\n{launch}")).findings == (), check


def test_a_kernel_with_no_launch_is_not_high():
    (finding,) = report_of(module(body="pass")).findings
    assert finding.confidence is Confidence.MEDIUM


@pytest.mark.parametrize("count", ["cupy.int32(x.size)", "x.size"])
def test_a_count_is_widened_in_the_kernel_and_in_python_together(count, tmp_path):
    call = FLAT_CALL.replace("cupy.int32(x.size)", count)
    after = mended(
        f'import cupy{FLAT}def scale(x, by):\n    k = cupy.RawKernel(SOURCE, "scale")\n    k({call})\n'
    )
    assert "float by, long long n)" in after and f"{count.replace('32', '64')}))" in after
    assert not nvcc_complaints(tmp_path, value_of(after))


@pytest.mark.parametrize(
    ("more", "others"),
    [
        ("def again(x, rest):\n    KERNEL((1,), (1,), rest)", None),
        ("def again(x, n):\n    KERNEL((1,), (1,), (x, x, n))", None),
        ("def again(name):\n    return cupy.RawKernel(SOURCE, name)", None),
        ("register(KERNEL)", None),
        ("", {"other.py": "from ops.rows import KERNEL\nregister(KERNEL)"}),
    ],
)
def test_a_parameter_stays_where_another_launch_may_pass_32_bits(more, others):
    text = f'import cupy{FLAT}KERNEL = cupy.RawKernel(SOURCE, "scale")\n'
    text += f"def scale(x, by):\n    KERNEL({FLAT_CALL})\n"
    assert "cupy.int64" in mended(text)
    report = report_of(f"{text}{more}\n", others)
    assert "it widens a kernel's parameter" in next(o.reason for o in report.operations if o.name == "scale")
    assert not any(edit.replacement == "int64" for finding in report.findings for edit in finding.edits)


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("row * num_cols", "order[{first} + row] * num_cols", "text that Python fills in"),
        ("  for (int c", "  {prologue}\n  for (int c", "Python fills in statements"),
    ],
)
def test_what_python_fills_in_is_never_changed(old, new, reason):
    source = DOUBLED.replace(old, new).replace("  if (row", "  const int* order = (int*)table;\n  if (row")
    (finding,) = report_of(module(f'f"""{source}"""')).findings
    assert not finding.fixable and reason in finding.unfixable_reason


def test_a_type_that_python_chooses_is_a_doubt():
    (finding,) = report_of(module(f'f"""{DOUBLED.replace("int row", "{index} row")}"""')).findings
    assert finding.confidence is Confidence.MEDIUM


def test_strings_share_their_helpers_but_not_their_kernels():
    header = 'HEADER = "typedef long long count;\\n"\n'
    header += 'OTHER = """#include <cstdint>\n__global__ void center() {}"""'
    assert (
        report_of(module(f'HEADER + """{ROWS.replace("int row", "count row")}"""', before=header)).findings
        == ()
    )
    assert WIDE_ROWS in mended(module(before=header))


def test_prose_and_pieces_are_no_source():
    text = f'"""{ROWS}"""\nimport cupy\nHEAD = "__global__ void k(float* x, int n) {{ x[n * n] = 0;"\n'
    assert report_of(text).findings == ()


def test_load_inline():
    text = textwrap.dedent('''
        from torch.utils.cpp_extension import load_inline
        CUDA = """
        #include <torch/extension.h>
        __global__ void scale_kernel(float* x, int n) {
          int i = blockIdx.x * blockDim.x + threadIdx.x;
          if (i < n) x[i] *= 2;
        }
        void scale(torch::Tensor x) {
          int n = x.numel();
          scale_kernel<<<(n + 255) / 256, 256>>>(x.data_ptr<float>(), n);
        }
        """
        ops = load_inline("ops", "void scale(torch::Tensor x);", cuda_sources=CUDA, functions=["scale"])
    ''')
    assert [operation.name for operation in report_of(text).operations] == ["scale"]
    assert re.findall(r"int64_t (\w)\b", mended(text)) == ["n", "i", "n"]


def test_triton_and_a_string_in_one_file_within_the_line_limit():
    triton = textwrap.dedent("""
        import triton
        import triton.language as tl
        @triton.jit
        def clear_kernel(x_ptr, stride):
            tl.store(x_ptr + tl.program_id(0) * stride, 0)
        def clear(x):
            clear_kernel[(x.shape[0],)](x, x.stride(0))
    """)
    after = mended(module() + triton, limit=60)
    assert "tl.int64" in after
    source = value_of(after.partition("import triton")[0])
    assert source != WIDE_ROWS and source.split() == WIDE_ROWS.split()


def test_a_release_is_mended_and_compiles(tmp_path):
    path = "rapids_singlecell/squidpy_gpu/_moransi.py"
    tree = SourceTree(release("rapids-singlecell==0.12.6"), [path])
    (change,) = rewrite(tree, analyse(tree).operations).changes
    (source,) = (
        s for s in change.after.decode().split('"""') if "static_cast<long long>(i) * n_features" in s
    )
    assert not nvcc_complaints(tmp_path, source)


def test_a_comment_in_either_language_ignores_a_line():
    assert report_of(module().replace("* num_cols;", "* num_cols;  // int64bot: ignore")).findings == ()
    lines = (f"{line!r}{'  # int64bot: ignore' * ('mine =' in line)}\n" for line in ROWS.splitlines(True))
    assert report_of(module(f"({''.join(lines)})")).findings == ()


def test_a_helper_keeps_its_signature_where_other_text_may_call_it():
    helper = "__device__ int start(int row, int n) { return row * n; }"
    text = module(f'"""{helper}{ROWS.replace("row * num_cols", "start(row, num_cols)")}"""')
    assert "long long start(" in mended(text)
    other = {"other.py": 'from ops.rows import SOURCE\nMORE = SOURCE + "auto f = &start;"'}
    for report in (report_of(text, other), report_of(text + 'MORE = "auto f = &start;"')):
        assert [finding.fixable for finding in report.findings] == [False]


def test_a_field_that_python_lays_out_is_never_widened():
    source = "struct Slot { int at; };" + ROWS.replace("float* table", "float* table, Slot* slots")
    source = source.replace(
        "table + row * num_cols;", "table; slots->at = row * num_cols; mine += slots->at;"
    )
    text = module(f'"""{source}"""').replace("(table, cupy", "(table, slots, cupy")
    patch = rewrite(tree_of(text), report_of(text).operations)
    assert patch.declined and not patch.changes


def test_a_count_is_widened_in_a_block_of_c_linkage():
    source = FLAT.replace('"C"', '"C" {\n').replace("}\n", "}}\n")
    after = mended(f'import cupy{source}def scale(x, by):\n    cupy.RawKernel(SOURCE, "scale")({FLAT_CALL})')
    assert 'extern "C" {' in after and "long long n" in after and "cupy.int64" in after
