"""Lines that hold `KEPT` must be reported, and no others. `IDLE` marks a comment that does nothing."""

import pytest

from rewriters import Options, Outcome, SourceTree, analyse, rewrite

PYTHON = """\
import triton
import triton.language as tl
{above}
@triton.jit{decorator}
def kernel(
    x, y, sx, sy, n, BLOCK: tl.constexpr
):{head}
    row = tl.program_id(0)
    c = tl.arange(0, BLOCK)
{body}

def run(x, y):
    n_tokens, hidden = x.shape
    kernel[(n_tokens,)](x, y, x.stride(0), y.stride(0), hidden, BLOCK=1024){launch}
"""
CPP = """\
#include <cuda_runtime.h>
{above}
template <typename T>{decorator}
__global__
void kernel(T* x, T* y,
            int sx, int hidden) {{{head}
  int row = blockIdx.x;
{body}
}}
void run(float* x, float* y, int num_tokens, int hidden_size) {{
  kernel<<<num_tokens, 256>>>(x, y, hidden_size, hidden_size);{launch}
}}
"""
LANGUAGES = {
    "k.py": (PYTHON, "    ", "#", "triton-offset-overflow", "tl.store(x + row * sx, 0)"),
    "k.cu": (CPP, "  ", "//", "cuda-offset-overflow", "x[row * sx] = 0;"),
}
LONG = {
    "k.py": ["tl.store(", "    x + row * sx + c,", "    tl.load(y + row * sy + c),", ")"],
    "k.cu": ["atomicAdd(", "    x + row * sx,", "    y[row * hidden]", ");"],
}


@pytest.fixture(params=LANGUAGES)
def path(request):
    return request.param


def source_of(path, *lines, **places):
    template, indent, mark, rule, store = LANGUAGES[path]
    places = dict.fromkeys(["above", "decorator", "head", "launch"], "") | places
    text = template.format(body="\n".join(indent + line for line in lines), **places)
    return text.replace("%", f"{mark} int64bot:").replace("RULE", rule).replace("STORE", store)


def scan(path, source, **options):
    report = analyse(SourceTree("project", [path], {path: source.encode()}), options=Options(**options))
    assert report.skipped == ()
    return report


def check(path, *lines, **places):
    source = source_of(path, *lines, **places)
    marked = [
        [n for n, line in enumerate(source.split("\n"), 1) if word in line] for word in ("KEPT", "IDLE")
    ]
    source = source.replace("KEPT", "")
    for saved in (source, "\ufeff" + source.replace("\n", "\r\n")):
        report = scan(path, saved)
        assert [[f.span.line for f in report.findings], [c.line for c in report.unused_ignores]] == marked
    return report


@pytest.mark.parametrize(
    "lines",
    [
        ["STORE  % ignore", "STORE KEPT"],
        ["STORE  % ignore: sizes are small here", "STORE KEPT"],
        ["STORE KEPT", "% ignore", "STORE", "STORE KEPT"],
        ["% ignore[RULE]", "% ignore[triton-block-mask] IDLE", "STORE"],
        ["STORE  % ignore[triton-arange-size, RULE] IDLE"],
        ["STORE KEPT % ignore[triton-block-mask] IDLE"],
        ["STORE KEPT % ignore: triton-block-mask IDLE"],
        ["STORE KEPT % disable IDLE"],
        ["% ignore IDLE", "", "STORE KEPT"],
        ["STORE KEPT", "% ignore IDLE"],
        ["STORE KEPT", 'print("% ignore");'],
    ],
    ids=" / ".join,
)
def test_a_comment_on_a_line_or_above_it(path, lines):
    check(path, *lines)


@pytest.mark.parametrize("line", [0, 3])
def test_at_either_end_of_a_statement_it_speaks_for_all_its_lines(path, line):
    check(path, *(text + "  % ignore" * (n == line) for n, text in enumerate(LONG[path])), "STORE KEPT")


def test_inside_a_statement_it_speaks_for_one_line(path):
    first, second, third, last = LONG[path]
    check(path, first, second + "  % ignore", third + " KEPT", last)
    check(path, first, second + " KEPT", "% ignore", third, last)
    check(path, first, second + " KEPT", "% ignore", third + last)
    check(path, "% ignore", *LONG[path], "STORE KEPT")


@pytest.mark.parametrize("place", ["above", "decorator", "head"])
def test_on_a_function_it_speaks_for_all_of_it(path, place):
    check(path, "STORE", *LONG[path], **{place: "% ignore" if place == "above" else "  % ignore[RULE]"})


def test_on_a_block_it_speaks_for_the_header_alone():
    check("k.py", "if n > 1:  % ignore IDLE", "    STORE KEPT")
    check("k.cu", "for (int i = 0; i < hidden; ++i) {  % ignore IDLE", "STORE KEPT", "}")
    check("k.cu", "[&] {", "STORE KEPT", "STORE /* int64bot: ignore */", "}();")
    check("k.cu", "% ignore", "#pragma unroll", "T v[] = {", "x[row * sx],", "y[row * sx]};", "STORE KEPT")


def test_at_a_launch_or_in_a_file_with_no_kernel_it_is_reported(path):
    check(path, "STORE KEPT", launch="  % ignore IDLE")
    host = {
        "k.py": ("host.py", "x = 1  # int64bot: ignore"),
        "k.cu": ("host.cc", "int x; // int64bot: ignore"),
    }
    assert [(each.line, each.column) for each in scan(*host[path]).unused_ignores] == [(1, 8)]


def test_a_misspelt_rule_silences_nothing_and_gets_the_nearest(path):
    (unused,) = check(path, "STORE KEPT % ignore[RULEs] IDLE").unused_ignores
    assert unused.reason.endswith(f"is no rule; did you mean `{LANGUAGES[path][3]}`?")


def test_a_rule_without_its_language_gets_that_of_the_file(path):
    (unused,) = check(path, "STORE KEPT % ignore[offset-overflow] IDLE").unused_ignores
    assert unused.reason.endswith(f"did you mean `{LANGUAGES[path][3]}`?")


@pytest.mark.parametrize(
    "words", ["int64bot ignore", "int64bot-disable", "noqa: int64bot", "NOLINT(int64bot)"]
)
def test_another_tools_spelling_silences_nothing_and_gets_the_right_one(path, words):
    (unused,) = check(path, f"STORE KEPT {LANGUAGES[path][2]} {words} IDLE").unused_ignores
    assert "write `int64bot: ignore`" in unused.reason


def test_prose_that_names_the_bot_is_no_ignore_comment(path):
    check(path, f"STORE KEPT {LANGUAGES[path][2]} int64bot ignores nothing here")


def test_a_block_comment_may_have_paragraphs():
    check("k.cu", "/* int64bot: ignore", "", "Rows are few. */", "STORE", "STORE KEPT")
    check("k.cu", "/* Rows are few.", "", "int64bot: ignore IDLE */", "", "STORE KEPT")


def test_a_comment_for_a_rule_that_is_off_is_not_called_unused(path):
    report = scan(path, source_of(path, "STORE % ignore[RULE]"), rules_off=(LANGUAGES[path][3],))
    assert report.unused_ignores == ()


def test_the_rest_of_the_operation_is_mended_and_rests_on_the_comment(path):
    source = source_of(path, "STORE  % ignore", "STORE")
    (operation,) = scan(path, source).operations
    (trusted,) = operation.trusted
    assert (operation.outcome, trusted.ignored, trusted.span.line) == (
        Outcome.MENDED,
        True,
        operation.first.span.line - 1,
    )
    (change,) = rewrite(SourceTree("project", [path], {path: source.encode()}), [operation]).changes
    assert source.split("\n")[trusted.span.line - 1] in change.after.decode().split("\n")


def test_an_ignored_kernel_does_not_silence_its_launchers_count():
    source = """
        __global__ void fill(float* x, int count) {  // int64bot: ignore
          int i = blockIdx.x * blockDim.x + threadIdx.x;
          if (i < count) x[i] = 0;
        }
        void run(torch::Tensor x) {
          int count = x.numel();
          fill<<<(count + 255) / 256, 256>>>(x.data_ptr<float>(), count);
        }
    """
    (operation,) = scan("k.cu", source).operations
    assert (operation.outcome, {e.span.line for e in operation.first.edits} & {2, 3, 4}) == (
        Outcome.GUARDED,
        set(),
    )


def test_a_comment_in_another_file_keeps_its_line_and_silences_only_that():
    kernel = (
        "__global__ void fill(float* x, int count) {MARK\n  if (blockIdx.x < count) x[blockIdx.x] = 0;\n}\n"
    )
    host = '#include "k.cuh"\nvoid run(torch::Tensor x) {\n  int count = x.numel();\n'
    host += "  fill<<<count, 1>>>(x.data_ptr<float>(), count);\n}\n"

    def edited(mark):
        files = {"k.cuh": kernel.replace("MARK", mark).encode(), "run.cu": host.encode()}
        (operation,) = analyse(SourceTree("project", files, files)).operations
        return {edit.path for finding in operation.findings for edit in finding.edits}

    assert (edited(""), edited(" // int64bot: ignore")) == ({"k.cuh", "run.cu"}, {"run.cu"})


def test_cuda_in_a_string_obeys_the_comments_of_both_languages():
    def lines(cpp, python=""):
        report = scan("k.py", f'{python}\nSOURCE = """{source_of("k.cu", *cpp)}"""\n')
        return [f.span.line for f in report.findings], [c.line for c in report.unused_ignores]

    assert lines(["STORE % ignore", "STORE", "x[0] = 1; % ignore"]) == ([10], [11])
    assert lines(["STORE"], "# int64bot: ignore") == ([], [])
